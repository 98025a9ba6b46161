"""Replace an expression by a polynomial near each point where it evaluates to 0/0 or ∞ - ∞.

Examples are the Fisher information of the generalised extreme value distribution at shape 0, and
log(sin(u)/u) at u = 0.
"""

import numpy as np
import sympy as sp
from numpy.polynomial import chebyshev

from symmle.algebra.numeric import evaluate_at_point, mp
from symmle.algebra.region import Region
from symmle.algebra.simplification.linear_combinations import to_linear_combination
from symmle.algebra.simplification.logarithms import expand_log
from symmle.algebra.work_limit import call_with_work_limit
from symmle.declaration.declaration import Declaration

_CHEBYSHEV_NODES = chebyshev.chebpts1(20)
"""Their number is even, so that none falls on the singularity."""
_INTERPOLATION_RADII = (sp.Rational(1, 10), sp.Rational(1, 40))
"""The half-widths to try, in order. The second avoids a true pole nearby."""
_INTERPOLATION_DIGITS = 80
"""Enough to survive the cancellation at the nodes next to a singularity of high order."""
_CHEBYSHEV_TOLERANCE = 1e-10
"""The relative size of the last coefficients. They decay to this only if there is no true pole."""
_DOUBLE_DIGITS = 17
"""The decimal digits that determine a double."""

_TAYLOR_RADIUS = sp.Rational(1, 50)
_TAYLOR_ORDER = 12
"""The truncation error within `_TAYLOR_RADIUS` is below rounding, for a zero of low order."""
_W = sp.Dummy("w", real=True)


def find_singular_points(
    declaration: Declaration, expression: sp.Expr, param: sp.Symbol, includes_bounds: bool = False
) -> list[sp.Expr]:
    """Return the rational values of `param` at which `expression` divides by 0 or takes log 0.

    Values in the interior of the parameter's domain count, and its bounds if `includes_bounds`.
    None do for an integer parameter.
    """
    domain = declaration.domains[declaration.params.index(param)]
    if domain.integer:
        return []
    bounds = domain.lower, domain.upper
    return [
        point
        for point in _find_poles(expression, param)
        if (includes_bounds if point in bounds else domain.contains_value(point) == sp.true)
    ]


def interpolate_removable_singularities(
    declaration: Declaration, expression: sp.Expr, includes_bounds: bool = False
) -> sp.Expr:
    """Return `expression` with an interpolant near each removable singularity in one parameter.

    The expression is written as a linear combination whose coefficients depend on that parameter
    alone. Each singular coefficient is interpolated from its values in multiprecision.
    `includes_bounds` is as for `find_singular_points`.
    """
    for param in declaration.params:
        if points := find_singular_points(declaration, expression, param, includes_bounds):
            terms = to_linear_combination(expression, expression.free_symbols - {param})
            patched = {atom: _insert_interpolants(c, param, points) for atom, c in terms.items()}
            if patched != terms or not includes_bounds:
                expression = sp.Add(*(atom * coefficient for atom, coefficient in patched.items()))
    return expression


def cancel_log_singularities(total: sp.Expr, region: Region) -> sp.Expr:
    """Return the sum `total` with a Taylor polynomial where two infinite logarithms cancel.

    The pattern is log|G(w)| - k·log|u|, where G(0) = 0, w is a multiple of a power of u, and the
    polynomial u changes sign in `region`. Any other sum is returned unchanged.
    """
    logs = _collect_logs(total)
    if len(logs) < 2:
        return total
    for u in logs:
        if not u.is_polynomial() or region.estimate_sign(u) is not None:
            continue
        for factor, coefficient in logs.items():
            composition = _match_composition(factor, u)
            if composition is None or (series := _expand_log_at_zero(composition[0])) is None:
                continue
            (_, w), (order, polynomial) = composition, series
            log_leading_power = order * expand_log(w, region)
            other_logs = (
                c * expand_log(base, region) for base, c in logs.items() if base != factor
            )
            regular_logs = sp.expand_mul(sp.Add(*other_logs) + coefficient * log_leading_power)
            if any(base in (u, -u) for base in _collect_logs(regular_logs)):
                continue  # The singularity is not removable.
            is_near_zero = sp.Abs(w) < _TAYLOR_RADIUS
            log_quotient = sp.Piecewise(
                (polynomial.xreplace({_W: w}), is_near_zero), (expand_log(factor, region), True)
            ) - sp.Piecewise((0, is_near_zero), (log_leading_power, True))
            other_terms = (term for term in total.args if not _collect_logs(term))
            return sp.Add(*other_terms, regular_logs, coefficient * log_quotient)
    return total


def _collect_logs(total: sp.Expr) -> dict[sp.Expr, sp.Expr]:
    """Return the coefficient of log|b| in `total`, for each factor b of a logarithm's argument."""
    coefficients: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(total):
        coefficient, call = term.as_independent(sp.log, as_Add=False)
        for factor in sp.Mul.make_args(call.args[0]) if isinstance(call, sp.log) else ():
            base, exponent = factor.args if factor.is_Pow else (factor, 1)
            base = base.args[0] if isinstance(base, sp.Abs) else base
            coefficients[base] = coefficients.get(base, 0) + coefficient * exponent
    return coefficients


def _match_composition(expression: sp.Expr, u: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """Return G(`_W`) and w if `expression` is G(w), for a product w with a positive power of u."""
    calls = (call for call in expression.atoms(sp.Function) if isinstance(call.args[0], sp.Expr))
    for call in sorted(calls, key=sp.default_sort_key):
        w = call.args[0] - 1 if isinstance(call, sp.log) else call.args[0]
        powers = (factor.as_base_exp() for factor in sp.Mul.make_args(w))
        if any(base in (u, -u) and exponent.is_positive for base, exponent in powers):
            function = expression.xreplace({w: _W, -w: -_W, w + 1: _W + 1})
            if function.free_symbols == {_W}:
                return function, w
    return None


def _expand_log_at_zero(function: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """Return the order k of the zero of `function` at `_W` = 0, and log|function/_W^k| near it.

    Returns None if the function is not analytic there, or not 0.
    """
    if function.has(sp.Abs, sp.sign, sp.Piecewise) or function.subs(_W, 0) != 0:
        return None
    series = call_with_work_limit(lambda: function.series(_W, 0, _TAYLOR_ORDER).removeO())
    if not series or not series.is_polynomial(_W):
        return None
    (order,), leading_coefficient = sp.Poly(series, _W).ET()
    correction = sp.expand(series / (leading_coefficient * _W**order) - 1)
    return order, sp.log(abs(leading_coefficient)) + sp.log(1 + sp.horner(correction))


def _find_poles(expression: sp.Expr, param: sp.Symbol) -> list[sp.Expr]:
    """Return the rational roots of the denominators and log arguments that are polynomials in
    `param` alone."""
    bases = {power.base for power in expression.atoms(sp.Pow) if power.exp.is_negative}
    bases |= {call.args[0].replace(sp.Abs, sp.Id) for call in expression.atoms(sp.log)}
    polynomials = (base for base in bases if base.free_symbols == {param} and base.is_polynomial())
    return sorted({root for base in polynomials for root in sp.roots(base, param, filter="Q")})


def _insert_interpolants(function: sp.Expr, param: sp.Symbol, points: list[sp.Expr]) -> sp.Expr:
    """Return `function` of `param` with a branch for each removable singularity in `points`."""
    branches = []
    for point in set(points) & set(_find_poles(function, param)):
        for radius in _INTERPOLATION_RADII:
            if (polynomial := _fit_interpolant(function, param, point, radius)) is not None:
                branches.append((polynomial, sp.Abs(param - point) < radius))
                break
    if not branches:
        return function
    branches.sort(key=sp.default_sort_key)
    return sp.Piecewise(*branches, (function, True), evaluate=False)


def _fit_interpolant(
    function: sp.Expr, param: sp.Symbol, center: sp.Expr, radius: sp.Expr
) -> sp.Expr | None:
    """Return the Chebyshev interpolant on `center` ± `radius`, or None if it does not converge."""
    nodes = (float(center + radius * node) for node in _CHEBYSHEV_NODES)
    with mp.workdps(_INTERPOLATION_DIGITS):
        values = [float(evaluate_at_point(function, {param: node})) for node in nodes]
    if not np.isfinite(values).all():
        return None
    coefficients = chebyshev.chebfit(_CHEBYSHEV_NODES, values, len(_CHEBYSHEV_NODES) - 1)
    if not abs(coefficients[-2:]).max() < _CHEBYSHEV_TOLERANCE * abs(coefficients).max():
        return None
    polynomial, t = sp.S.Zero, (param - center) / radius
    for coefficient in chebyshev.cheb2poly(coefficients)[::-1]:
        polynomial = polynomial * t + sp.Float(coefficient, _DOUBLE_DIGITS)
    return polynomial
