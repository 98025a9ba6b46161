"""Limits at the upper bound of a domain, with a case for each sign on which they depend."""

from functools import lru_cache

import sympy as sp

from symmle.algebra.conditions import (
    Conditional,
    add_missing_symbols,
    compute_by_cases,
    determine_sign,
)
from symmle.algebra.domain import Domain
from symmle.algebra.integrals.pieces import resolve_bounds
from symmle.algebra.region import Region
from symmle.algebra.work_limit import call_with_work_limit

_T = sp.Dummy("t", positive=True)
_INFINITIES = (sp.oo, -sp.oo)
_UNDETERMINED = (sp.nan, sp.zoo, sp.AccumBounds, sp.Limit, sp.I)


@lru_cache(maxsize=1024)
def find_upper_limit(
    expression: sp.Expr, variable: sp.Symbol, domain: Domain, region: Region
) -> sp.Expr | None:
    """Return the limit of `expression` as `variable` tends to the upper bound of `domain`.

    The other symbols lie in `region`. Return None if no limit is found.
    """

    def compute_case(case: Region) -> Conditional | None:
        upper = resolve_bounds(domain, case).upper
        approach = _T if upper == sp.oo else upper if domain.integer else upper - 1 / _T
        limit = _find_limit(expression.xreplace({variable: approach}), case)
        return None if limit.has(*_UNDETERMINED) else Conditional(limit)

    if expression.has(sp.Integral, sp.Sum):
        return None
    result = compute_by_cases(
        compute_case, add_missing_symbols(region, expression.free_symbols - {variable})
    )
    return None if result is None else result.value


def _find_limit(expression: sp.Basic, region: Region) -> sp.Expr:
    """Return the limit as _T → ∞, or NaN.

    Only indeterminate forms are passed to SymPy, which cannot split on a sign.
    """
    if not expression.has(_T):
        return expression
    if expression == _T:
        return sp.oo
    if isinstance(expression, sp.Piecewise):
        cases = (
            (value, _find_truth_value(condition, region)) for value, condition in expression.args
        )
        value, condition = next((case for case in cases if case[1] != sp.false), (sp.nan, sp.true))
        return _find_limit(value, region) if condition == sp.true else sp.nan
    limits = [_find_limit(argument, region) for argument in expression.args]
    limit = _combine_limits(expression, limits, region)
    if not limit.has(*_UNDETERMINED):
        return limit
    return _resolve_indeterminate_form(expression, region)


def _combine_limits(expression: sp.Basic, limits: list[sp.Expr], region: Region) -> sp.Expr:
    """Return the limit of `expression` from its arguments' `limits`; NaN if indeterminate."""
    if any(limit.has(*_UNDETERMINED) for limit in limits):
        return sp.nan
    is_infinite = any(limit in _INFINITIES for limit in limits)
    if expression.is_Mul and is_infinite:
        return sp.oo * sp.Mul(*(_get_sign(limit, region) for limit in limits))
    if expression.is_Pow and (is_infinite or limits[0] == 0):
        base, exponent = limits
        if exponent.is_Integer:
            return base**exponent
        growth = _get_sign(base - 1, region) * _get_sign(exponent, region)
        return {1: sp.oo, -1: sp.S.Zero, 0: sp.nan}[growth]
    if expression.is_Add and is_infinite:  # SymPy keeps a term that might be infinite.
        return sp.Add(*(limit for limit in limits if limit in _INFINITIES))
    if isinstance(expression, sp.log) and limits == [0]:
        return -sp.oo
    if isinstance(expression, sp.lowergamma) and limits[1] == sp.oo:
        return sp.gamma(limits[0]) if limits[0].is_finite else sp.nan
    limit = expression.func(*limits)
    return sp.nan if limit.has(*_INFINITIES) and limit not in _INFINITIES else limit


def _resolve_indeterminate_form(expression: sp.Expr, region: Region) -> sp.Expr:
    """Return SymPy's limit, with the sign of each symbol given to it as an assumption."""
    to_signed_dummies, from_signed_dummies = {}, {}
    for symbol in sp.ordered(expression.free_symbols - {_T}):
        sign, magnitude = determine_sign(symbol, region), sp.Dummy(positive=True)
        to_signed_dummies[symbol], from_signed_dummies[magnitude] = sign * magnitude, sign * symbol
    try:
        limit = call_with_work_limit(sp.limit, expression.xreplace(to_signed_dummies), _T, sp.oo)
    except (sp.PoleError, TypeError, ValueError):
        return sp.nan
    if limit is None or (limit.has(sp.oo, -sp.oo) and not limit.is_Mul and limit.free_symbols):
        return sp.nan
    factors = sp.Mul.make_args(limit.xreplace(from_signed_dummies))
    return _combine_limits(limit, list(factors), region) if limit.is_Mul else factors[0]


def _find_truth_value(condition: sp.Basic, region: Region) -> sp.Basic:
    """Return the value of `condition` for all large _T; undecided relations remain in it."""

    def resolve_relation(relation: sp.Basic) -> sp.Basic:
        difference = _find_limit(relation.lhs - relation.rhs, region)
        sign = 0 if difference.has(*_UNDETERMINED) else _get_sign(difference, region)
        return relation.func(sign, 0) if sign else relation

    return condition.xreplace(
        {relation: resolve_relation(relation) for relation in condition.atoms(sp.Rel)}
    )


def _get_sign(value: sp.Expr, region: Region) -> int:
    return int(sp.sign(value)) if value.is_infinite else determine_sign(value, region)
