"""Existence of the Fisher information when a support boundary or a jump depends on a parameter.

If the density vanishes there as the distance to the power α, the mean of a derivative of order k
exists for α > k - 1.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import sympy as sp

from symmle.algebra.conditions import Conditional, build_positivity_condition, compute_by_cases
from symmle.algebra.integrals.heuristics import is_real_closed_form
from symmle.algebra.integrals.pieces import resolve_bounds
from symmle.algebra.integrals.verification import is_convergent, verify_integral
from symmle.algebra.numeric import Point, evaluate_at_point, mp
from symmle.algebra.region import Region
from symmle.declaration.declaration import Declaration
from symmle.errors import ModelError
from symmle.theory.density import derive_log_density
from symmle.theory.regularity import analyze_regularity

_EXPONENT_TOLERANCE = 1e-3
"""The error allowed in a numerical estimate of α."""
_FAR_LOG_DISTANCE, _NEAR_LOG_DISTANCE = 30, 35
"""α is estimated at the distances e⁻³⁰ and e⁻³⁵, where higher-order terms are negligible."""
_MAX_LHOPITAL_DEPTH = 3
"""A zero of higher order counts as no power, since each derivative enlarges the formula."""
_LIMIT_POINT_COUNT = 4
"""The number of test points at which a nonzero limit is sought."""


@lru_cache(maxsize=256)
def check_regularity(declaration: Declaration) -> None:
    """Raise ModelError, with the reason, if the model has no Fisher information."""
    if not declaration.variables:
        raise ModelError("a likelihood alone has no Fisher information")
    if integer_params := analyze_regularity(declaration).integer_params:
        raise ModelError(
            f"there is no Fisher information in an integer parameter ({integer_params[0]})"
        )
    for variable, support in declaration.variables_with_supports:
        for endpoint, inward_sign in ((support.lower, 1), (support.upper, -1)):
            param_names = ", ".join(str(p) for p in declaration.params if endpoint.has(p))
            if param_names and (
                support.integer
                or not _has_superlinear_decay(declaration, variable, endpoint, inward_sign)
            ):
                raise ModelError(
                    f"there is no Fisher information in {param_names}: an end of the support "
                    "moves, and the density does not vanish fast enough there"
                )
    for param in (
        analyze_regularity(declaration).nonsmooth_params if len(declaration.variables) == 1 else ()
    ):
        weighted_score = (
            declaration.density * derive_log_density(declaration).diff(param)
        ).replace(sp.DiracDelta, lambda *_: 0)
        integral_arguments = (
            weighted_score,
            *declaration.variables_with_supports[0],
            declaration.parameter_region,
        )
        if is_convergent(*integral_arguments) and not verify_integral(
            sp.S.Zero, *integral_arguments
        ):
            raise ModelError(
                f"there is no Fisher information in {param}: it moves a jump in the density"
            )


@lru_cache(maxsize=256)
def derive_boundary_condition(declaration: Declaration, order: int) -> sp.Basic:
    """Return the condition α > order - 1 at each support endpoint that depends on a parameter.

    It is necessary for the log-density's derivatives of that `order` to have means.
    """

    def derive_case(region: Region) -> Conditional:
        (x,), support = declaration.variables, resolve_bounds(declaration.supports[0], region)
        conditions = []
        for endpoint, inward_sign in ((support.lower, 1), (support.upper, -1)):
            has_nonzero_limit = partial(
                _has_nonzero_limit, x=x, endpoint=endpoint, inward_sign=inward_sign, region=region
            )
            if endpoint.has(*declaration.params) and is_real_closed_form(
                exponent := _derive_exponent(
                    declaration.density, x, has_nonzero_limit, _MAX_LHOPITAL_DEPTH
                )
            ):
                conditions.append(build_positivity_condition(exponent - order + 1, region))
        return Conditional(sp.S.Zero, sp.And(*conditions))

    is_applicable = (
        analyze_regularity(declaration).support_params and len(declaration.variables) == 1
    )
    cases = compute_by_cases(derive_case, declaration.parameter_region) if is_applicable else None
    return cases.condition if cases else sp.true


def _has_superlinear_decay(
    declaration: Declaration, variable: sp.Symbol, endpoint: sp.Expr, inward_sign: int
) -> bool:
    """Return whether α at `endpoint` exceeds 1 at some test point, or cannot be estimated."""
    estimates = (
        _estimate_exponent(derive_log_density(declaration), variable, endpoint, inward_sign, point)
        for point in declaration.region.points
    )
    exponents = [exponent for exponent in estimates if not mp.isnan(exponent)]
    return not exponents or max(exponents) > 1 + _EXPONENT_TOLERANCE


def _has_nonzero_limit(
    expression: sp.Expr, x: sp.Symbol, endpoint: sp.Expr, inward_sign: int, region: Region
) -> bool:
    """Return whether `expression` tends to a finite, nonzero limit as `x` tends to `endpoint`."""
    exponents = (
        _estimate_exponent(sp.log(abs(expression)), x, endpoint, inward_sign, point)
        for point in region.points[:_LIMIT_POINT_COUNT]
    )
    return any(abs(exponent) < _EXPONENT_TOLERANCE for exponent in exponents)


def _estimate_exponent(
    logarithm: sp.Expr, x: sp.Symbol, endpoint: sp.Expr, inward_sign: int, point: Point
) -> Any:
    """Return the slope of `logarithm` against the log-distance to `endpoint`, close to it."""
    if not mp.isfinite(boundary := evaluate_at_point(endpoint, point)):
        return mp.nan
    far, near = (
        evaluate_at_point(logarithm, point | {x: boundary + inward_sign * mp.exp(-log_distance)})
        for log_distance in (_FAR_LOG_DISTANCE, _NEAR_LOG_DISTANCE)
    )
    return (far - near) / (_NEAR_LOG_DISTANCE - _FAR_LOG_DISTANCE)


def _derive_exponent(
    expression: sp.Expr, x: sp.Symbol, has_nonzero_limit: Callable[[sp.Expr], bool], max_depth: int
) -> sp.Expr:
    """Return α for `expression` by l'Hôpital's rule, or NaN if it does not behave as a power."""
    if not expression.has(x) or isinstance(expression, sp.log):
        return sp.S.Zero
    if expression.is_Mul:
        return sp.Add(
            *(
                _derive_exponent(factor, x, has_nonzero_limit, max_depth)
                for factor in expression.args
            )
        )
    if expression.is_Pow and not expression.exp.has(x):
        return expression.exp * _derive_exponent(expression.base, x, has_nonzero_limit, max_depth)
    if has_nonzero_limit(expression):
        return sp.S.Zero
    if isinstance(expression, sp.exp) or not max_depth:
        return sp.nan
    return 1 + _derive_exponent(
        sp.factor_terms(expression.diff(x)), x, has_nonzero_limit, max_depth - 1
    )
