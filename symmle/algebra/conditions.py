"""Signs and conditions on a region, with a case split wherever a sign is not constant."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.numeric import evaluate_at_point
from symmle.algebra.region import Region
from symmle.algebra.simplification.factoring import factor_expression

_MAX_SPLIT_DEPTH = 3
"""The number of cases is exponential in this depth."""


class _LinearForm(NamedTuple):
    """The expression slope × (symbol - root)."""

    symbol: sp.Symbol
    slope: sp.Expr
    root: sp.Expr


class Conditional(NamedTuple):
    value: sp.Expr
    condition: sp.Basic = sp.true
    """The condition under which `value` is defined."""


class UndecidedConditionError(Exception):
    """A computation depends on `condition`, which is true in only a part of the region."""

    def __init__(self, condition: sp.Basic) -> None:
        self.condition = condition


def compute_by_cases(
    compute: Callable[[Region], Conditional | None],
    region: Region,
    max_depth: int = _MAX_SPLIT_DEPTH,
) -> Conditional | None:
    """Return `compute(region)`, split into cases at each `UndecidedConditionError`.

    Return None if `compute` returns None in any case, or if the splits nest deeper than
    `max_depth`.
    """
    try:
        return compute(region)
    except UndecidedConditionError as error:
        split_condition = error.condition
    if not max_depth:
        return None
    inside, outside = (
        restrict_region(region, split_condition),
        restrict_region(region, ~split_condition),
    )
    inside_result = compute_by_cases(compute, inside, max_depth - 1)
    outside_result = inside_result and compute_by_cases(compute, outside, max_depth - 1)
    if inside_result is None or outside_result is None:
        return None
    common_conditions = set(sp.And.make_args(inside_result.condition)) & set(
        sp.And.make_args(outside_result.condition)
    )
    conditions = [
        part
        if part in common_conditions or is_true_throughout(part, other_region)
        else part | other_condition
        for result, other_region, other_condition in (
            (inside_result, outside, ~split_condition),
            (outside_result, inside, split_condition),
        )
        for part in sp.And.make_args(result.condition)
    ]
    defined_values = [
        result.value for result in (inside_result, outside_result) if result.condition != sp.false
    ]
    cases = sp.Piecewise((inside_result.value, split_condition), (outside_result.value, True))
    value = defined_values[0] if len(defined_values) == 1 else cases
    return Conditional(value, simplify_conjunction(conditions, region))


def determine_sign(expression: sp.Expr, region: Region) -> int:
    """Return the sign (1, 0 or -1) of `expression` throughout `region`.

    Raise `UndecidedConditionError` if the sign varies.
    """
    if factor_expression(expression) == 0:
        return 0
    return (
        1
        if resolve_condition(build_positivity_condition(expression, region, is_strict=False))
        else -1
    )


def find_constant_sign(expression: sp.Expr, region: Region) -> int | None:
    """Return the sign (1, 0 or -1) of `expression` throughout `region`, or None if it varies."""
    try:
        return determine_sign(expression, region)
    except UndecidedConditionError:
        return None


def compare_values(left: sp.Expr, right: sp.Expr, region: Region) -> int:
    """Return `determine_sign` of `left` - `right`, either of which may be infinite."""
    if left == right:
        return 0
    if left.is_infinite or right.is_infinite:
        return 1 if left == sp.oo or right == -sp.oo else -1
    return determine_sign(left - right, region)


def resolve_condition(condition: sp.Basic) -> bool:
    """Return the value of a constant `condition`, or raise `UndecidedConditionError`."""
    if condition not in (sp.true, sp.false):
        raise UndecidedConditionError(condition)
    return bool(condition)


@lru_cache(maxsize=4096)
def build_positivity_condition(
    expression: sp.Expr, region: Region, is_strict: bool = True
) -> sp.Basic:
    """Return the simplest condition in `region` for `expression` > 0 (≥ 0 unless `is_strict`)."""
    sign, undecided_factor = 1, sp.S.One
    for factor in sp.Mul.make_args(factor_expression(expression)):
        base, exponent = factor.as_base_exp()
        if base == 0:
            return sp.false if is_strict else sp.true
        if exponent.is_odd:
            base_sign = _find_factor_sign(base, region, is_strict and exponent > 0)
            sign, undecided_factor = (
                (sign * base_sign, undecided_factor)
                if base_sign
                else (sign, undecided_factor * base)
            )
    if undecided_factor == 1:
        return sp.true if sign == 1 else sp.false
    if linear := _match_linear(sign * undecided_factor):
        symbol, slope, root = linear
        return sp.Gt(symbol, root) if slope > 0 else sp.Lt(symbol, root)
    terms = sp.Add.make_args(sign * undecided_factor)
    negative_part = sp.Add(*(-term for term in terms if term.could_extract_minus_sign()))
    return sp.Gt(sign * undecided_factor + negative_part, negative_part)


def is_true_throughout(condition: sp.Basic, region: Region) -> bool:
    """Return whether `condition` is true throughout `region`."""
    if isinstance(condition, (sp.Gt, sp.Lt, sp.Ge, sp.Le)):
        is_strict = isinstance(condition, (sp.Gt, sp.Lt))
        return bool(
            build_positivity_condition(condition.gts - condition.lts, region, is_strict) == sp.true
        )
    return all(evaluate_at_point(condition, point) == 1 for point in region.points)


def simplify_conjunction(conditions: Iterable[sp.Basic], region: Region) -> sp.Basic:
    """Return the conjunction of `conditions`, without those that another implies in `region`."""
    parts = list(sp.ordered(sp.And.make_args(sp.And(*conditions))))
    for part in list(parts):
        if any(
            is_true_throughout(part, restrict_region(region, other))
            for other in parts
            if other != part
        ):
            parts.remove(part)
    return sp.And(*parts)


@lru_cache(maxsize=1024)
def restrict_region(region: Region, condition: sp.Basic) -> Region:
    """Return the part of `region` where `condition` is true.

    A bound on one symbol narrows its domain, so that sampling reaches it however distant it is.
    """
    domains, remaining_condition = dict(region.domains), region.condition
    for part in sp.And.make_args(condition):
        linear = _match_linear(part.gts - part.lts) if hasattr(part, "gts") else None
        if linear and not domains[linear.symbol].free_symbols:
            domains[linear.symbol] = _intersect_domain(
                domains[linear.symbol], linear.slope, linear.root, part.rel_op
            )
        else:
            remaining_condition &= part
    return Region(tuple(domains.items()), remaining_condition)


@lru_cache(maxsize=1024)
def extend_region(region: Region, symbol: sp.Symbol, domain: Domain) -> Region:
    """Return `region` with the additional `symbol`, which ranges over `domain`."""
    return replace(region, domains=(*region.domains, (symbol, domain)))


def add_missing_symbols(region: Region, symbols: Iterable[sp.Symbol]) -> Region:
    """Return `region` extended by `symbols`, over the domains that their assumptions imply."""
    for symbol in sp.ordered(set(symbols) - dict(region.domains).keys()):
        is_integer = bool(symbol.is_integer)
        lower = (
            sp.Integer(is_integer and bool(symbol.is_positive)) if symbol.is_nonnegative else -sp.oo
        )
        upper = sp.Integer(-is_integer) if symbol.is_negative else sp.oo
        region = extend_region(
            region, symbol, Domain(lower, upper, not is_integer, not is_integer, is_integer)
        )
    return region


def _find_factor_sign(expression: sp.Expr, region: Region, is_strict: bool) -> int | None:
    """Return the sign of `expression` in `region`, or None if it varies.

    A linear expression is compared with its symbol's domain, since its root may lie beyond the
    sample points.
    """
    linear = _match_linear(expression)
    domain = linear and dict(region.domains).get(linear.symbol)
    if not linear or not domain or domain.free_symbols:
        return region.estimate_sign(expression)
    symbol, slope, root = linear
    if root < domain.lower or (root == domain.lower and (domain.lower_open or not is_strict)):
        return 1 if slope > 0 else -1
    if root > domain.upper or (root == domain.upper and (domain.upper_open or not is_strict)):
        return -1 if slope > 0 else 1
    return region.estimate_sign(expression) if region.condition.has(symbol) else None


def _match_linear(expression: sp.Expr) -> _LinearForm | None:
    """Return the linear form of `expression` if it is linear in its only symbol."""
    if len(expression.free_symbols) != 1:
        return None
    (symbol,) = expression.free_symbols
    constant, linear_term = expression.as_independent(symbol, as_Add=True)
    slope = linear_term / symbol
    return _LinearForm(symbol, slope, -constant / slope) if slope.is_number else None


def _intersect_domain(domain: Domain, slope: sp.Expr, root: sp.Expr, relation: str) -> Domain:
    """Return `domain` intersected with slope × (x - root) > 0, or ≥ 0 if `relation` has "="."""
    if domain.integer:
        round_inward = sp.ceiling if slope > 0 else sp.floor
        is_excluded = round_inward(root) == root and "=" not in relation
        root = round_inward(root) + (sp.sign(slope) if is_excluded else 0)
    if slope > 0 and root >= domain.lower:
        return replace(domain, lower=root, lower_open=not domain.integer)
    if slope < 0 and root <= domain.upper:
        return replace(domain, upper=root, upper_open=not domain.integer)
    return domain
