"""An expression as a sum of coefficient × atom, where only atoms depend on given symbols."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import reduce

import sympy as sp

LinearCombination = dict[sp.Expr, sp.Expr]
"""Atom -> coefficient. The coefficient of the atom 1 is the constant term."""

EXPANDED_EXPONENTS = range(2, 13)
"""The powers of a sum that are expanded. Higher powers would have too many terms."""


def to_linear_combination(expression: sp.Expr, symbols: Collection[sp.Symbol]) -> LinearCombination:
    """Expand the sums and products that depend on `symbols`; leave the coefficients unexpanded."""
    if expression.free_symbols.isdisjoint(symbols):
        return {sp.S.One: expression} if expression != 0 else {}
    if expression.is_Add:
        return add_combinations(to_linear_combination(term, symbols) for term in expression.args)
    if expression.is_Mul:
        return reduce(
            multiply_combinations,
            (to_linear_combination(factor, symbols) for factor in expression.args),
        )
    if expression.is_Pow and expression.base.is_Add and expression.exp in EXPANDED_EXPONENTS:
        return reduce(
            multiply_combinations,
            [to_linear_combination(expression.base, symbols)] * int(expression.exp),
        )
    return {expression: sp.S.One}


def add_combinations(summands: Iterable[LinearCombination]) -> LinearCombination:
    """Return the sum of `summands`, without zero terms."""
    return _collect_terms(pair for terms in summands for pair in terms.items())


def multiply_combinations(left: LinearCombination, right: LinearCombination) -> LinearCombination:
    """Return the expanded product of `left` and `right`, without zero terms."""
    return _collect_terms((a * b, c * d) for a, c in left.items() for b, d in right.items())


def join_terms(terms: LinearCombination) -> sp.Expr:
    """Return the linear combination `terms` as one expression."""
    return sp.Add(*(coefficient * atom for atom, coefficient in terms.items()))


def _collect_terms(pairs: Iterable[tuple[sp.Expr, sp.Expr]]) -> LinearCombination:
    groups = defaultdict(list)
    for atom, coefficient in pairs:
        groups[atom].append(coefficient)
    sums = {atom: sp.Add(*coefficients) for atom, coefficients in groups.items()}
    return {atom: coefficient for atom, coefficient in sums.items() if coefficient != 0}
