"""The parameters for which setting the score to zero does not give the estimate."""

from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from symmle.algebra.breakpoints import find_nonsmooth_arguments
from symmle.algebra.equations.roots import estimate_product_sign
from symmle.algebra.numeric import evaluate_at_point
from symmle.algebra.reductions import SampleMaximum, SampleMinimum
from symmle.algebra.simplification.factoring import factor_expression
from symmle.declaration.declaration import Declaration
from symmle.theory.density import derive_log_density

_PERIOD_POINT_COUNT = 4
"""The number of test points at which periodicity is checked."""
_PERIOD_TOLERANCE = 1e-9
"""The period is a float, so the shifted log-density has rounding error."""


class Regularity(NamedTuple):
    """The irregular parameters by cause, each in the declared order."""

    integer_params: tuple[sp.Symbol, ...]
    nonsmooth_params: tuple[sp.Symbol, ...]
    """The log-likelihood has a kink or a jump wherever one of these meets an observation."""
    support_params: tuple[sp.Symbol, ...]
    """The support depends on these."""

    @property
    def is_regular(self) -> bool:
        return not (self.integer_params or self.nonsmooth_params or self.support_params)


class SupportEndpoint(NamedTuple):
    """An endpoint of the support that depends on the parameters."""

    position: sp.Expr
    extreme: sp.Expr
    """The sample minimum or maximum, which the endpoint cannot pass."""
    inward_sign: int
    """The direction towards the data: 1 for a lower endpoint, -1 for an upper endpoint."""

    @property
    def constraint(self) -> sp.Basic:
        return sp.Le(*(self.position, self.extreme)[:: self.inward_sign], evaluate=False)


def find_dependent_endpoints(declaration: Declaration) -> list[SupportEndpoint]:
    """Return the endpoints of the support that depend on the parameters."""
    return [
        endpoint
        for x, support in zip(declaration.variables, declaration.supports, strict=True)
        for endpoint in (
            SupportEndpoint(support.lower, SampleMinimum(x), 1),
            SupportEndpoint(support.upper, SampleMaximum(x), -1),
        )
        if endpoint.position.has(*declaration.params)
    ]


@lru_cache(maxsize=256)
def analyze_regularity(declaration: Declaration) -> Regularity:
    """Return the parameters that are integers, have kinks or determine the support."""
    breakpoint_symbols = set().union(
        *(function.free_symbols for function in find_parameter_switching_functions(declaration))
    )
    support_symbols = set().union(*(support.free_symbols for support in declaration.supports))
    if declaration.condition is not None:
        support_symbols |= declaration.condition.free_symbols
    return Regularity(
        integer_params=tuple(
            p
            for p, domain in zip(declaration.params, declaration.domains, strict=True)
            if domain.integer
        ),
        nonsmooth_params=tuple(p for p in declaration.params if p in breakpoint_symbols),
        support_params=tuple(p for p in declaration.params if p in support_symbols),
    )


@lru_cache(maxsize=256)
def find_parameter_switching_functions(declaration: Declaration) -> tuple[sp.Expr, ...]:
    """Return the expressions in the parameters at whose zeros the log-density changes formula."""
    arguments = find_nonsmooth_arguments(derive_log_density(declaration))
    functions = (_extract_sign_changing_factors(argument, declaration) for argument in arguments)
    return tuple(
        sorted({z for z in functions if z.has(*declaration.params)}, key=sp.default_sort_key)
    )


@lru_cache(maxsize=1024)
def find_period(declaration: Declaration, param: sp.Symbol) -> tuple[float, float] | None:
    """Return the bounds of the domain of `param`, if its length is a period of the density."""
    formula, domain = (
        derive_log_density(declaration),
        declaration.domains[declaration.params.index(param)],
    )
    is_trigonometric = any(
        function.has(param) for function in formula.atoms(sp.sin, sp.cos, sp.tan)
    )
    if not is_trigonometric or not domain.is_bounded or domain.free_symbols or domain.integer:
        return None
    lower, upper = float(domain.lower), float(domain.upper)
    for point in declaration.region.points[:_PERIOD_POINT_COUNT]:
        shifted = evaluate_at_point(formula, point | {param: point[param] + upper - lower})
        if not abs(shifted - evaluate_at_point(formula, point)) < _PERIOD_TOLERANCE:
            return None
    return lower, upper


def _extract_sign_changing_factors(expression: sp.Expr, declaration: Declaration) -> sp.Expr:
    """Return the factors that depend on the data and can change sign: x - mu of (x - mu)/sigma."""
    factors = sp.Mul.make_args(factor_expression(expression))
    return sp.Mul(
        *(
            factor
            for factor in factors
            if (factor.has(*declaration.variables) or not declaration.variables)
            and estimate_product_sign(factor, declaration.region) is None
        )
    )
