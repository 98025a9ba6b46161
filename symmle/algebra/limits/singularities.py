"""Formulas with a case for each removable singularity, so that substitution gives the limit."""

from collections.abc import Iterator
from functools import lru_cache, partial

import sympy as sp

from symmle.algebra.conditions import add_missing_symbols
from symmle.algebra.equations.roots import solve_by_inversion
from symmle.algebra.limits.laurent import compute_limit
from symmle.algebra.numeric import Point, evaluate_at_point, mp
from symmle.algebra.reductions import Quantile
from symmle.algebra.region import Region
from symmle.algebra.simplification.factoring import (
    count_nodes,
    factor_expression,
    simplify_by_factoring,
)
from symmle.algebra.work_limit import call_with_work_limit

_WORK_PER_LIMIT = 6_000_000
"""Python calls for one limit. A ratio of long sums of gamma functions needs millions."""
_MAX_SINGULARITY_COUNT = 8
_MAX_NESTING_DEPTH = 2
_MAX_SOLVED_NODE_COUNT = 60
"""A larger divisor is not factored or solved, but only evaluated at `_CANDIDATE_ZEROS`."""
_CANDIDATE_ZEROS = range(-2, 5)
_GAMMA_POLES = (0, -1, -2, -3)
_ZERO_TEST_DIGITS, _ZERO_TEST_TOLERANCE = 60, 1e-40
"""A sum is zero if it cancels to this relative tolerance, well above the rounding error."""
_ZERO_TEST_POINT_COUNT = 4


@lru_cache(maxsize=1024)
def fill_singularities(
    expression: sp.Expr, region: Region, depth: int = _MAX_NESTING_DEPTH
) -> sp.Expr:
    """Return `expression` with a Piecewise case for each removable singularity in `region`.

    The limit at one singularity may have others, which are filled `depth` levels deep.
    """
    if isinstance(expression, sp.Piecewise):
        cases = [
            (fill_singularities(value, region, depth), condition)
            for value, condition in expression.args
        ]
        return expression if tuple(cases) == expression.args else sp.Piecewise(*cases)
    points = list(dict.fromkeys(_find_singularities(expression, region))) if depth else []
    cases = []
    for symbol, point in points[:_MAX_SINGULARITY_COUNT]:
        is_zero = partial(_is_zero, region)
        limit = call_with_work_limit(
            compute_limit, expression, symbol, point, is_zero, work_limit=_WORK_PER_LIMIT
        )
        if limit is not None:
            limit = fill_singularities(simplify_by_factoring(limit), region, depth - 1)
            cases.append((limit, sp.Eq(symbol, point)))
    return sp.Piecewise(*cases, (expression, True))


def _find_singularities(expression: sp.Expr, region: Region) -> Iterator[tuple[sp.Symbol, sp.Expr]]:
    """Yield the points of `region` where a denominator is zero or a gamma function has a pole."""
    powers = expression.atoms(sp.Pow)
    denominators = {power.base for power in powers if power.exp.is_number and power.exp < 0}
    divisors = {
        factor.base if factor.is_Pow else factor
        for base in denominators
        for factor in sp.Mul.make_args(
            factor_expression(base) if count_nodes(base) <= _MAX_SOLVED_NODE_COUNT else base
        )
    }
    arguments = {call.args[-1] for call in expression.atoms(sp.gamma, sp.polygamma)}
    divisors |= {argument - pole for argument in arguments for pole in _GAMMA_POLES}
    symbols = {symbol for symbol in expression.free_symbols if isinstance(symbol, sp.Symbol)}
    region = add_missing_symbols(region, symbols)
    domains = dict(region.domains)
    for divisor in sorted(divisors, key=lambda divisor: (count_nodes(divisor), divisor.sort_key())):
        if divisor.free_symbols <= symbols:
            for symbol, point in _find_zeros(divisor, region):
                is_inside = domains[symbol].contains_value(point)
                if any(evaluate_at_point(is_inside, values) == 1 for values in region.points):
                    yield symbol, point


def _find_zeros(divisor: sp.Expr, region: Region) -> list[tuple[sp.Symbol, sp.Expr]]:
    """Return the root of `divisor` in one symbol, or else its zeros among small integers."""
    symbols = [symbol for symbol, _ in reversed(region.domains) if divisor.has(symbol)]
    if count_nodes(divisor) <= _MAX_SOLVED_NODE_COUNT:
        if divisor.is_nonzero:
            return []
        for symbol in symbols:
            point = solve_by_inversion(divisor, sp.S.Zero, symbol, region)
            if point is not None and point.is_real is not False and not point.has(sp.nan, sp.zoo):
                return [(symbol, point)]
    return [
        (symbol, sp.Integer(value))
        for symbol in symbols
        for value in _CANDIDATE_ZEROS
        if _is_zero(region, divisor, {symbol: value})
    ]


def _is_zero(region: Region, coefficient: sp.Expr, fixed_values: Point | None = None) -> bool:
    """Return whether `coefficient` vanishes throughout `region`, given `fixed_values`.

    SymPy misses identities between special values, so the test is numerical.
    """
    if coefficient.is_Rational or coefficient.has(sp.Integral, sp.Sum, sp.Indexed, Quantile):
        return bool(coefficient == 0)
    terms = sp.Add.make_args(coefficient)
    with mp.workdps(_ZERO_TEST_DIGITS):
        points = add_missing_symbols(region, coefficient.free_symbols).points[
            :_ZERO_TEST_POINT_COUNT
        ]
        rows = [
            [evaluate_at_point(term, point | (fixed_values or {})) for term in terms]
            for point in points
        ]
        rows = [row for row in rows if all(map(mp.isfinite, row))]
        return bool(rows) and all(
            abs(sum(row)) <= _ZERO_TEST_TOLERANCE * sum(map(abs, row)) for row in rows
        )
