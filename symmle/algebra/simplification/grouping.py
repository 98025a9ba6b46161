"""A sum with like terms collected, each with a short coefficient."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import sympy as sp

from symmle.algebra.simplification.factoring import (
    count_nodes,
    factor_expression,
    multiply_undistributed,
    simplify_by_factoring,
)

_CONSTANT_TERM_PENALTY = 2
"""The number of nodes that a common denominator must save in a term with no other factor."""


def group_terms(expression: sp.Expr, symbols: Collection[sp.Symbol]) -> sp.Expr:
    """Return `expression` with one term for each non-rational function of `symbols`."""
    groups = defaultdict(list)
    for term in _distribute_products(expression, symbols):
        factors = sp.Mul.make_args(term)
        atom = sp.Mul(*(f for f in factors if f.has(*symbols) and not _is_rational(f, symbols)))
        groups[atom].append(term / atom)
    return sp.Add(*(_combine_like_terms(atom, terms, symbols) for atom, terms in groups.items()))


def _distribute_products(expression: sp.Expr, symbols: Collection[sp.Symbol]) -> Iterator[sp.Expr]:
    """Yield the terms, with each product distributed over a sum that is not a polynomial."""
    for term in sp.Add.make_args(expression):
        factors = sp.Mul.make_args(term)
        sums = [f for f in factors if f.is_Add and not _is_polynomial(f, symbols)]
        if len(sums) == 1:
            cofactor = sp.Mul(*(factor for factor in factors if factor != sums[0]))
            yield from _distribute_products(
                sp.Add(*(cofactor * part for part in sums[0].args)), symbols
            )
        else:
            yield term


def _combine_like_terms(
    atom: sp.Expr, terms: list[sp.Expr], symbols: Collection[sp.Symbol]
) -> sp.Expr:
    """Return `atom` × Σ`terms`, with one fraction per denominator, or one in all if shorter."""
    fractions = defaultdict(list)
    for term in terms:
        reciprocal = _extract_reciprocals(term, symbols)
        number, primitive_part = factor_expression(reciprocal).as_coeff_Mul()
        fractions[primitive_part].append(term / reciprocal * number)
    polynomial_part = sp.Add(*fractions.pop(sp.S.One, ()))
    parts = [
        _build_fraction(reciprocal, numerators) for reciprocal, numerators in fractions.items()
    ]
    coefficient = sp.Add(
        min(polynomial_part, sp.expand_mul(polynomial_part), key=count_nodes), *parts
    )
    single_fraction = factor_expression(coefficient)
    if count_nodes(single_fraction) + (atom == 1) * _CONSTANT_TERM_PENALTY <= count_nodes(
        coefficient
    ):
        coefficient = single_fraction
    if atom != 1 and all(term.could_extract_minus_sign() for term in sp.Add.make_args(coefficient)):
        return multiply_undistributed(sp.S.NegativeOne, -coefficient, atom)
    return multiply_undistributed(coefficient, atom) if atom != 1 else coefficient


def _build_fraction(reciprocal: sp.Expr, numerators: list[sp.Expr]) -> sp.Expr:
    numerator = sp.Add(*numerators)
    return min(
        factor_expression(numerator * reciprocal),
        multiply_undistributed(simplify_by_factoring(numerator), reciprocal),
        key=count_nodes,
    )


def _extract_reciprocals(term: sp.Expr, symbols: Collection[sp.Symbol]) -> sp.Expr:
    """Return the product of the negative powers in `term` that depend on `symbols`."""
    factors = (factor for factor in sp.Mul.make_args(term) if factor.has(*symbols))
    return sp.Mul(*(factor for factor in factors if factor.is_Pow and factor.exp.is_negative))


def _is_polynomial(total: sp.Expr, symbols: Collection[sp.Symbol]) -> bool:
    return _is_rational(total, symbols) and all(
        _extract_reciprocals(term, symbols) == 1 for term in total.args
    )


def _is_rational(expression: sp.Expr, symbols: Collection[sp.Symbol]) -> bool:
    if expression.is_Atom or not expression.has(*symbols):
        return True
    is_arithmetic = expression.is_Add or expression.is_Mul
    is_arithmetic |= expression.is_Pow and expression.exp.is_Integer
    return is_arithmetic and all(_is_rational(part, symbols) for part in expression.args)
