"""The solution of inequalities for an interval, and the intersection of intervals.

The slack of an inequality is its greater side minus its lesser side.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import sympy as sp
from sympy.logic.boolalg import Boolean

from symmle.algebra.domain import Domain
from symmle.algebra.region import Region
from symmle.errors import ModelError

_LOWER, _UPPER = 1, -1
"""The side of a bound: the sign of `symbol - bound` inside the interval."""


class _Bound(NamedTuple):
    side: int
    """`_LOWER` or `_UPPER`."""
    value: sp.Expr
    is_open: bool
    condition: Boolean = sp.true
    """The condition on the other symbols under which the bound applies."""


def solve_condition(condition: Boolean, symbol: sp.Symbol, region: Region) -> Domain:
    """Return the interval of `symbol` on which `condition` is true, or raise a ModelError.

    `condition` is a conjunction of inequalities, and `region` is the domain of its other symbols.
    """
    bounds = [
        bound
        for inequality in sp.And.make_args(condition)
        for bound in _solve_inequality(inequality, symbol, region)
    ]
    return _combine_bounds(bounds, region)


def intersect_domains(first: Domain, second: Domain, region: Region) -> Domain:
    """Return the intersection as a real interval. `region` contains the symbols of the bounds."""
    bounds = [_Bound(_LOWER, domain.lower, domain.lower_open) for domain in (first, second)]
    bounds += [_Bound(_UPPER, domain.upper, domain.upper_open) for domain in (first, second)]
    return _combine_bounds([bound for bound in bounds if not bound.value.is_infinite], region)


def _solve_inequality(inequality: Boolean, symbol: sp.Symbol, region: Region) -> Iterator[_Bound]:
    if inequality == sp.true:
        return
    if not (isinstance(inequality, (sp.Lt, sp.Le, sp.Gt, sp.Ge)) and inequality.has(symbol)):
        raise ModelError(f"{inequality} is not an inequality in {symbol}; join them with 'and'")
    is_strict = isinstance(inequality, (sp.Lt, sp.Gt))
    yield from _solve_positive_slack(inequality.gts - inequality.lts, is_strict, symbol, region)


def _solve_positive_slack(
    slack: sp.Expr, is_strict: bool, symbol: sp.Symbol, region: Region
) -> Iterator[_Bound]:
    """Yield the bounds on `symbol` that `slack > 0` implies, or `slack >= 0` unless `is_strict`.

    `slack` must be linear or a concave quadratic, apart from subtracted absolute values.
    """
    slope = slack.diff(symbol)
    if any(relation.has(symbol) for relation in slack.atoms(sp.Rel)) or slope == 0:
        raise ModelError(f"cannot solve {slack} > 0, which is constant or has jumps in {symbol}")
    if not slope.has(symbol):
        root = sp.expand_mul(-slack.subs(symbol, 0) / slope)
        if side := region.estimate_sign(slope):
            yield _Bound(side, root, is_strict)
        else:
            for side in (_LOWER, _UPPER):
                yield _Bound(side, root, is_strict, _build_positivity_condition(side * slope))
    elif (absolute_value := _find_subtracted_absolute_value(slack, symbol, region)) is not None:
        for branch in (absolute_value.args[0], -absolute_value.args[0]):
            branch_slack = slack.xreplace({absolute_value: branch})
            yield from _solve_positive_slack(branch_slack, is_strict, symbol, region)
    elif (
        not (curvature := slope.diff(symbol)).has(symbol) and region.estimate_sign(curvature) == -1
    ):
        vertex = sp.cancel(-slope.subs(symbol, 0) / curvature)
        radius = sp.sqrt(sp.factor(-2 * slack.subs(symbol, vertex) / curvature))
        yield from (_Bound(side, vertex - side * radius, is_strict) for side in (_LOWER, _UPPER))
    else:
        raise ModelError(
            f"cannot solve {slack} > 0 for one interval of {symbol}: give the interval's bounds"
        )


def _find_subtracted_absolute_value(
    slack: sp.Expr, symbol: sp.Symbol, region: Region
) -> sp.Abs | None:
    """Return an absolute value that depends on `symbol` and has a negative coefficient."""
    calls = (call for call in sp.ordered(slack.atoms(sp.Abs)) if call.has(symbol))
    return next((call for call in calls if region.estimate_sign(slack.coeff(call)) == -1), None)


def _build_positivity_condition(product: sp.Expr) -> Boolean:
    """Return the condition `product > 0`, without the factors that are always positive."""
    factors = (factor for factor in sp.Mul.make_args(product) if not factor.is_positive)
    return (sp.Mul(*factors) > 0).canonical


def _combine_bounds(bounds: list[_Bound], region: Region) -> Domain:
    """Return the interval that satisfies all `bounds`."""
    (lower, lower_open), (upper, upper_open) = (
        _select_tightest_bound([bound for bound in bounds if bound.side == side], side, region)
        for side in (_LOWER, _UPPER)
    )
    return Domain(lower, upper, lower_open, upper_open)


def _select_tightest_bound(bounds: list[_Bound], side: int, region: Region) -> tuple[sp.Expr, bool]:
    """Return the tightest of `bounds`, which are all on `side`, and whether it is open."""
    bounds = sorted(bounds, key=lambda bound: bound.is_open)
    for bound in list(bounds):
        if any(_is_implied_by(bound, other, region) for other in bounds if other is not bound):
            bounds.remove(bound)
    extremum = sp.Max if side == _LOWER else sp.Min
    unconditional_values = (bound.value for bound in bounds if bound.condition == sp.true)
    tightest = extremum(-side * sp.oo, *unconditional_values)
    for bound in bounds:
        if bound.condition != sp.true:
            subregion = replace(region, condition=bound.condition)
            is_binding = _is_as_tight(bound.value, tightest, side, subregion)
            value = bound.value if is_binding else extremum(bound.value, tightest)
            tightest = sp.Piecewise((value, bound.condition), (tightest, True))
    return tightest, all(bound.is_open for bound in bounds)


def _is_implied_by(bound: _Bound, other: _Bound, region: Region) -> bool:
    """Return whether `other` applies, and is at least as tight, wherever `bound` applies."""
    if other.condition not in (sp.true, bound.condition):
        return False
    subregion = replace(region, condition=bound.condition)
    return _is_as_tight(other.value, bound.value, other.side, subregion)


def _is_as_tight(value: sp.Expr, other: sp.Expr, side: int, region: Region) -> bool:
    """Return whether the bound `value` is at least as tight as `other` throughout `region`."""
    difference = side * (value - other)
    if other.is_infinite or difference.is_extended_nonnegative:
        return True
    # Sample points determine the sign of a product, but would miss that of 1000 - theta.
    return not difference.has(sp.Add, sp.Min, sp.Max) and region.estimate_sign(difference) == 1
