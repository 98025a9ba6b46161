"""Closed forms of the cdf, the survival function and the quantile, inside the support."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

import sympy as sp

from symmle.algebra.breakpoints import find_switching_functions
from symmle.algebra.conditions import Conditional, compute_by_cases, extend_region
from symmle.algebra.domain import Domain
from symmle.algebra.equations.monotone_branches import build_identity_branch, find_monotone_branches
from symmle.algebra.integrals.integration import integrate_product
from symmle.algebra.integrals.pieces import (
    resolve_bounds,
    restrict_to_piece,
    split_domain,
)
from symmle.algebra.numeric import evaluate_at_point, mp
from symmle.algebra.region import Region
from symmle.algebra.simplification.closed_forms import normalize_signs, simplify_closed_form
from symmle.algebra.simplification.factoring import count_nodes, factor_expression
from symmle.declaration.declaration import Declaration
from symmle.declaration.defective import compute_mass_at_infinity, map_cases

_PROBABILITY = sp.Dummy("p", positive=True)
_UNIT_INTERVAL = Domain(sp.S.Zero, sp.S.One)
_MAX_TABULATED_WIDTH = 8
"""A narrower discrete support is summed value by value."""
_MAX_PIECEWISE_TABULATED_WIDTH = 64
"""The same limit for a Piecewise pmf, which rarely has a summable series."""
_INVERSE_POINT_COUNT = 12
"""The number of test points at which an inverse cdf is verified."""
_INVERSE_TOLERANCE = 1e-8
"""The error allowed in an inverse cdf."""
_MIN_TAIL_PROBABILITY = 1e-8
"""Further into a tail, the inverse cdf is too ill-conditioned to verify."""


@lru_cache(maxsize=256)
def derive_cdf(declaration: Declaration) -> sp.Expr | None:
    """Return P(X ≤ x), or None if no closed form is found."""
    if declaration.cdf is not None or len(declaration.variables) != 1:
        return declaration.cdf
    lower_tail = _integrate_density(declaration, upper=declaration.variables[0])
    if (
        lower_tail is None
        and declaration.is_discrete
        and (upper_tail := derive_survival(declaration)) is not None
    ):
        return 1 - upper_tail
    return lower_tail


@lru_cache(maxsize=256)
def derive_survival(declaration: Declaration) -> sp.Expr | None:
    """Return P(X > x), including any mass at infinity, or None if no closed form is found.

    The upper tail is integrated directly, to avoid the cancellation in 1 - cdf.
    """
    if len(declaration.variables) != 1:
        return None
    complement = None if declaration.cdf is None else 1 - declaration.cdf
    if complement is not None and not complement.is_Add:
        return complement
    upper_tail = _integrate_density(
        declaration,
        is_thorough=declaration.cdf is None,
        lower=declaration.variables[0] + int(declaration.is_discrete),
    )
    if upper_tail is not None and declaration.defective:
        mass_at_infinity = compute_mass_at_infinity(declaration)
        upper_tail = (
            None
            if mass_at_infinity.has(sp.Piecewise, sp.Integral, sp.Sum)
            else upper_tail + mass_at_infinity
        )
    return (
        _factor_sums(complement, declaration.region)
        if upper_tail is None and complement is not None
        else upper_tail
    )


def derive_quantile(declaration: Declaration, p: sp.Expr) -> sp.Expr | None:
    """Return the x at which a continuous cdf equals `p`, or None if no closed form is found."""
    inverse = _derive_inverse_cdf(declaration)
    return (
        None
        if inverse is None
        else extend_quantile(declaration, p, lambda _: inverse.xreplace({_PROBABILITY: p}))
    )


def extend_quantile(
    declaration: Declaration, p: sp.Expr, build_quantile: Callable[[sp.Expr], sp.Expr]
) -> sp.Expr:
    """Return `build_quantile(total)` where `p` is below the density's total mass, else infinity."""

    def build_case(mass_at_infinity: sp.Expr) -> sp.Expr:
        total = 1 - mass_at_infinity
        if total == 1:
            return build_quantile(total)
        is_attained = declaration.supports[0].upper != sp.oo
        return sp.Piecewise(
            (build_quantile(total), sp.Rel(p, total, "<=" if is_attained else "<")), (sp.oo, True)
        )

    return map_cases(build_case, compute_mass_at_infinity(declaration))


def _integrate_density(
    declaration: Declaration, is_thorough: bool = True, **bounds: sp.Expr
) -> sp.Expr | None:
    """Return the probability of the support, with its `lower` or `upper` bound replaced."""
    (x,), (support,) = declaration.variables, declaration.supports
    interval, width = replace(support, **bounds), support.upper - support.lower
    if support.integer and width in range(
        _MAX_PIECEWISE_TABULATED_WIDTH
        if declaration.density.has(sp.Piecewise)
        else _MAX_TABULATED_WIDTH
    ):
        return _tabulate_mass(declaration, interval)
    t = sp.Dummy("t", **x.assumptions0)
    integral = integrate_product(
        declaration.density.xreplace({x: t}), sp.S.One, t, interval, declaration.region, is_thorough
    )
    if (
        integral is None
        and not support.integer
        and support.lower == 0
        and declaration.density.has(sp.log(x))
    ):
        # Tails that decay as powers of log x can be verified only on that scale.
        u = sp.Dummy("u", real=True)
        density = sp.powsimp(declaration.density.xreplace({x: sp.exp(u)}) * sp.exp(u))
        log_bounds = (
            -sp.oo if bound == 0 else sp.log(bound) for bound in (interval.lower, interval.upper)
        )
        integral = integrate_product(
            density, sp.S.One, u, Domain(*log_bounds), declaration.region, is_thorough
        )
    return integral.value if integral and integral.condition != sp.false else None


def _tabulate_mass(declaration: Declaration, interval: Domain) -> sp.Expr:
    """Return the probability of `interval` with a case for each value of the variable.

    The closed form of a series would be 0/0 where its terms are equal.
    """
    (x,), (support,) = declaration.variables, declaration.supports
    values = [support.lower + i for i in range(support.upper - support.lower + 1)]
    cases = []
    for value in values:
        included = (v for v in values if interval.substitute_symbols({x: value}).contains_value(v))
        mass = simplify_closed_form(
            sp.Add(*(declaration.density.subs(x, v) for v in included)),
            declaration.parameter_region,
        )
        cases.append((mass, value == values[-1] or x < value + 1))
    return sp.Piecewise(*cases)


@lru_cache(maxsize=256)
def _derive_inverse_cdf(declaration: Declaration) -> sp.Expr | None:
    """Return the inverse of the cdf at `_PROBABILITY`, if one is found and verified numerically."""
    if declaration.is_discrete or (cdf := derive_cdf(declaration)) is None:
        return None
    solution = compute_by_cases(
        partial(_invert_piecewise, declaration, cdf), Region(declaration.parameter_region.domains)
    )
    if solution is None:
        return None
    inverse, (x,) = (
        _factor_sums(
            solution.value,
            extend_region(declaration.parameter_region, _PROBABILITY, _UNIT_INTERVAL),
        ),
        declaration.variables,
    )
    test_cases = [
        (evaluate_at_point(cdf, point), point)
        for point in declaration.region.points[:_INVERSE_POINT_COUNT]
    ]
    matches = [
        mp.almosteq(
            evaluate_at_point(inverse, point | {_PROBABILITY: probability}),
            point[x],
            _INVERSE_TOLERANCE,
        )
        for probability, point in test_cases
        if _MIN_TAIL_PROBABILITY
        < probability
        < 1
        - _MIN_TAIL_PROBABILITY
        - evaluate_at_point(compute_mass_at_infinity(declaration), point)
    ]
    return inverse if matches and all(matches) else None


def _invert_piecewise(declaration: Declaration, cdf: sp.Expr, region: Region) -> Conditional | None:
    (x,), support = declaration.variables, resolve_bounds(declaration.supports[0], region)
    cases = []
    for piece in split_domain(find_switching_functions(cdf, x), x, support, region) or ():
        branches = find_monotone_branches(
            restrict_to_piece(cdf, x, piece, region),
            x,
            build_identity_branch(piece.lower, piece.upper),
            region,
        )
        if branches is None or len(branches) != 1:
            return None
        is_last = piece.upper == support.upper
        cases.append(
            (branches[0].inverse(_PROBABILITY), is_last or branches[0].upper > _PROBABILITY)
        )
    return Conditional(sp.Piecewise(*cases)) if cases else None


def _factor_sums(expression: sp.Expr, region: Region) -> sp.Expr:
    """Return `expression` with sums such as 1/(1 - p) - 1 factored, to avoid cancellation."""

    def factor_sum(part: sp.Basic) -> sp.Basic:
        if not part.is_Add:
            return part
        product = normalize_signs(factor_expression(part), region)
        return (
            product
            if count_nodes(product) <= count_nodes(part) + 1
            and _count_sums(product) < _count_sums(part)
            else part
        )

    return sp.bottom_up(expression, factor_sum)


def _count_sums(expression: sp.Expr) -> int:
    return len(expression.atoms(sp.Add))
