"""The distribution of a function of one observation, recognised from the density's kernel."""

from typing import NamedTuple

import sympy as sp

from symmle.algebra.numeric import evaluate_at_point, mp
from symmle.algebra.simplification.factoring import factor_expression
from symmle.algebra.work_limit import cache_uncounted, call_with_work_limit
from symmle.declaration.declaration import Declaration
from symmle.theory.density import derive_log_density

_TEST_POINT_COUNT = 12
"""The number of points at which a candidate distribution is compared with the density."""
_DERIVATIVE_TOLERANCE = 1e-12
"""A multiprecision derivative below this is zero up to rounding error."""
_LOG_RATIO_TOLERANCE = 1e-9
"""The rounding error allowed in the difference of two log-densities."""


class GammaKernel(NamedTuple):
    """(term - origin)/scale has the standard gamma distribution. The scale may be negative."""

    origin: sp.Expr
    scale: sp.Expr
    shape: sp.Expr
    is_one_to_one: bool


class NormalKernel(NamedTuple):
    """The mean and the variance of a normally distributed term."""

    centre: sp.Expr
    variance: sp.Expr


class CountKernel(NamedTuple):
    """With k = x - origin, f(k + 1)/f(k) = (start + growth k)/(k + 1)."""

    origin: sp.Expr
    start: sp.Expr
    growth: sp.Expr


@cache_uncounted(maxsize=256)
def find_gamma_kernel(declaration: Declaration, term: sp.Expr) -> GammaKernel | None:
    """Return the kernel if `term` has a shifted and scaled gamma distribution, or None.

    The log-density of such a term t has the slope (shape - 1)/(t - origin) - 1/scale.
    """
    (x,), (support,) = declaration.variables, declaration.supports
    slope, t = _derive_log_density_slope(declaration, term), _drop_absolute_values(term)
    curvature = _differentiate_by_term(declaration, slope, term)
    origins = [sp.S.Zero, *(t.subs(x, endpoint) for endpoint in (support.lower, support.upper))]
    for origin in [
        *origins,
        t + 2 * curvature / _differentiate_by_term(declaration, curvature, term),
    ]:
        if origin.has(sp.oo, -sp.oo, sp.zoo, sp.nan, sp.AccumBounds):
            continue
        rate = _simplify_to_constant(declaration, -slope - (t - origin) * curvature)
        if not rate or (origin := _simplify_to_constant(declaration, origin)) is None:
            continue
        if (shape := _simplify_to_constant(declaration, 1 + (t - origin) * (slope + rate))) is None:
            continue
        u = rate * (term - origin)
        term_log_density = (shape - 1) * sp.log(u) - u - sp.loggamma(shape)
        if branch_count := _count_branches(declaration, u, term_log_density):
            return GammaKernel(origin, 1 / rate, shape, branch_count == 1)
    return None


@cache_uncounted(maxsize=256)
def find_normal_kernel(declaration: Declaration, term: sp.Expr) -> NormalKernel | None:
    """Return the kernel if `term` has a normal distribution, or None.

    The log-density of such a term t has the slope (centre - t)/variance.
    """
    slope = _derive_log_density_slope(declaration, term)
    if not (
        precision := _simplify_to_constant(
            declaration, -_differentiate_by_term(declaration, slope, term)
        )
    ):
        return None
    if (
        centre := _simplify_to_constant(
            declaration, _drop_absolute_values(term) + slope / precision
        )
    ) is None:
        return None
    term_log_density = (sp.log(precision / (2 * sp.pi)) - precision * (term - centre) ** 2) / 2
    return (
        NormalKernel(centre, 1 / precision)
        if _count_branches(declaration, term, term_log_density) == 1
        else None
    )


@cache_uncounted(maxsize=256)
def find_count_kernel(declaration: Declaration) -> CountKernel | None:
    """Return the kernel if the variable is an untruncated count in Panjer's class, or None."""
    (x,), (support,) = declaration.variables, declaration.supports
    origin = support.lower
    if origin == -sp.oo:
        return None
    k = sp.Dummy("k", positive=True)
    ratio = declaration.density.xreplace({x: origin + k + 1}) / declaration.density.xreplace(
        {x: origin + k}
    )
    linear_ratio = call_with_work_limit(
        lambda: sp.simplify(sp.gammasimp((k + 1) * ratio.rewrite(sp.gamma)))
    )
    if linear_ratio is None or (growth := factor_expression(linear_ratio.diff(k))).has(k):
        return None
    start = factor_expression(linear_ratio.xreplace({k: 0}))
    # The support must end where the ratio vanishes: truncation breaks closure under sums.
    upper_bound = (
        sp.oo if declaration.region.estimate_sign(growth) == 1 else origin - start / growth
    )
    is_untruncated = (
        upper_bound == support.upper or factor_expression(upper_bound - support.upper) == 0
    )
    return CountKernel(origin, start, growth) if is_untruncated else None


def _drop_absolute_values(expression: sp.Expr) -> sp.Expr:
    """Return `expression` on the positive branch of each |·|. A candidate is checked on both."""
    return expression.replace(sp.Abs, lambda argument: argument)


def _differentiate_by_term(declaration: Declaration, expression: sp.Expr, term: sp.Expr) -> sp.Expr:
    return expression.diff(*declaration.variables) / _drop_absolute_values(term).diff(
        *declaration.variables
    )


def _derive_log_density_slope(declaration: Declaration, term: sp.Expr) -> sp.Expr:
    """Return the derivative of the log-density of `term` with respect to `term`."""
    jacobian = _drop_absolute_values(term).diff(*declaration.variables)
    return _differentiate_by_term(
        declaration, _drop_absolute_values(derive_log_density(declaration)) - sp.log(jacobian), term
    )


def _simplify_to_constant(declaration: Declaration, expression: sp.Expr) -> sp.Expr | None:
    """Return `expression` without the variable, or None if it depends on the variable."""
    if expression.has(sp.Derivative, sp.Integral, sp.Sum, sp.DiracDelta, sp.Piecewise):
        return None
    derivative = expression.diff(*declaration.variables)
    if any(
        abs(evaluate_at_point(derivative, point)) > _DERIVATIVE_TOLERANCE
        for point in declaration.region.points[:2]
    ):
        return None
    value = factor_expression(expression)
    if value.has(*declaration.variables):
        value = call_with_work_limit(sp.simplify, value)
    return None if value is None or value.has(*declaration.variables, sp.nan, sp.zoo) else value


def _count_branches(
    declaration: Declaration, term: sp.Expr, term_log_density: sp.Expr
) -> int | None:
    """Return how many values of the variable, 1 or 2, give each value of `term`, or None.

    Both densities integrate to 1, so a ratio of exactly 1 or 2 also shows that `term` covers the
    whole support of `term_log_density`.
    """
    log_ratio = (
        term_log_density
        + sp.log(sp.Abs(term.diff(*declaration.variables), evaluate=False))
        - derive_log_density(declaration)
    )
    values = [
        evaluate_at_point(log_ratio, point)
        for point in declaration.region.points[:_TEST_POINT_COUNT]
    ]
    for count in (1, 2):
        if values and all(abs(value - mp.log(count)) < _LOG_RATIO_TOLERANCE for value in values):
            return count
    return None
