"""The conventional order of the terms of a sum and of the factors of a product."""

from collections import defaultdict
from collections.abc import Container
from enum import IntEnum, auto
from functools import lru_cache

import sympy as sp

from symmle.algebra.reductions import Median, SampleMaximum, SampleMinimum, Total
from symmle.steps import SampleProduct

BIG_OPERATORS = (
    Total,
    SampleProduct,
    SampleMinimum,
    SampleMaximum,
    Median,
    sp.Sum,
    sp.Product,
    sp.Integral,
)
"""The operators whose operand extends as far to the right as possible."""


class _FactorRank(IntEnum):
    """The kinds of factor, in the order in which they are printed."""

    NUMBER = auto()
    CONSTANT = auto()
    SYMBOL = auto()
    INDEXED = auto()
    SQUARE_ROOT = auto()
    SUM = auto()
    FUNCTION = auto()
    EXPONENTIAL = auto()
    LOGARITHM = auto()
    BIG_OPERATOR = auto()


_RANK_BY_TYPE = {
    sp.Symbol: _FactorRank.SYMBOL,
    sp.Indexed: _FactorRank.INDEXED,
    sp.Add: _FactorRank.SUM,
    sp.exp: _FactorRank.EXPONENTIAL,
    sp.log: _FactorRank.LOGARITHM,
    BIG_OPERATORS: _FactorRank.BIG_OPERATOR,
}


def has_minus_sign(term: sp.Expr) -> bool:
    """Return whether `term` has a negative numeric coefficient."""
    coefficient = sp.Mul.make_args(term)[0]
    return bool(coefficient.is_Number and coefficient.is_extended_negative)


def is_reciprocal(factor: sp.Basic) -> bool:
    """Return whether `factor` is a power with a negative rational exponent."""
    return bool(factor.is_Pow and factor.exp.is_Rational and factor.exp < 0)


@lru_cache(maxsize=4096)
def order_terms(expression: sp.Add) -> tuple[sp.Expr, ...]:
    """Return the terms in SymPy's order, but starting with a positive one if there is any.

    An unevaluated sum keeps the order in which it was written.
    """
    if sp.Add(*expression.args).args != expression.args:
        return tuple(expression.args)
    terms = expression.as_ordered_terms()
    leading_term = next((term for term in terms if not has_minus_sign(term)), terms[0])
    return (leading_term, *(term for term in terms if term is not leading_term))


def compute_factor_sort_key(factor: sp.Expr) -> tuple[int, bool, object]:
    """Return the key that sorts factors by `_FactorRank`, with n first among the symbols."""
    base, exponent = _split_power(factor)
    if base.is_Atom and base.is_number:
        rank = _FactorRank.NUMBER if factor.is_Number else _FactorRank.CONSTANT
    elif exponent == sp.S.Half:
        rank = _FactorRank.SQUARE_ROOT
    else:
        ranks = (rank for types, rank in _RANK_BY_TYPE.items() if isinstance(base, types))
        rank = next(ranks, _FactorRank.FUNCTION)
    return rank, isinstance(base, sp.Symbol) and base.name != "n", base.sort_key()


def split_fraction(
    product: sp.Expr, aliased: Container[sp.Basic]
) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """Return the sorted factors of the numerator and denominator of `product`, without its sign.

    A factor in `aliased` is printed as a name, so it stays intact in the numerator.
    """
    first_factor, *other_factors = sp.Mul.make_args(product)
    coefficient, numerator, denominator = sp.S.One, [], []
    exponents: dict[sp.Expr, sp.Expr] = defaultdict(int)
    for factor in [-first_factor if has_minus_sign(first_factor) else first_factor, *other_factors]:
        if factor.is_Rational:
            coefficient *= factor
        elif factor in aliased or factor.is_Float:
            numerator.append(factor)
        else:
            base, exponent = _split_power(factor)
            exponents[base] += exponent
    for base, exponent in exponents.items():
        if base.is_Integer and exponent == sp.S.Half and coefficient.q % base == 0:
            coefficient, exponent = coefficient * base, -exponent  # 1/√2, where SymPy has √2/2.
        is_negative = all(map(has_minus_sign, sp.Add.make_args(exponent)))
        if is_negative and (exponent.is_Rational or (base.is_Atom and len(exponents) > 1)):
            denominator.append(_build_power(base, -exponent))
        else:
            numerator.append(_build_power(base, exponent))
    if coefficient.p != 1:
        numerator.append(sp.Integer(coefficient.p))
    if coefficient.q != 1:
        denominator.append(sp.Integer(coefficient.q))
    return (
        sorted(_merge_square_roots(numerator), key=compute_factor_sort_key),
        sorted(_merge_square_roots(denominator), key=compute_factor_sort_key),
    )


def _merge_square_roots(factors: list[sp.Expr]) -> list[sp.Expr]:
    """Rewrite √a √b as √(a b), for radicands that are known to be non-negative."""
    roots = [
        factor
        for factor in factors
        if factor.is_Pow and factor.exp == sp.S.Half and factor.base.is_nonnegative
    ]
    if len(roots) < 2:
        return factors
    radicand = sp.Mul(*(root.base for root in roots), evaluate=False)
    other_factors = [factor for factor in factors if factor not in roots]
    return [_build_power(radicand, sp.S.Half), *other_factors]


def _split_power(factor: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    return (factor.base, factor.exp) if factor.is_Pow else (factor, sp.S.One)


def _build_power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    return base if exponent == 1 else sp.Pow(base, exponent, evaluate=False)
