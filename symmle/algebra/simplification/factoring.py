"""Fast factorisation of rational expressions in many symbols.

SymPy's `factor` and `cancel` take time exponential in the number of symbols. Estimating equations
have many symbols but low degrees, so trial division by the factors of a coefficient is enough.
"""

import math
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import sympy as sp
from sympy.polys.rings import PolyElement, PolyRing

from symmle.algebra.work_limit import cache_uncounted

_MAX_TERM_COUNT = 300
_MAX_DEGREE = 200
"""A sum whose expansion exceeds either limit is left unfactored."""
MAX_COEFFICIENT = 10**40
"""SymPy's complete factorisation searches for a prime that exceeds the coefficients."""
_MAX_COMPLETE_FACTORING_SIZE = 40
"""Symbols × terms × degree, up to which SymPy's complete factorisation is fast."""

IntegerPowers = dict[sp.Expr, int]


@cache_uncounted(maxsize=4096)
def factor_expression(expression: sp.Expr, symbol: sp.Symbol | None = None) -> sp.Expr:
    """Return a product of powers of polynomials, treating functions and radicals as symbols.

    If `symbol` is given, subexpressions that do not depend on it are unchanged. So is a sum that is
    too large to expand.
    """
    if symbol is not None and symbol not in expression.free_symbols:
        return expression
    if expression.is_Mul:
        return multiply_undistributed(
            *(factor_expression(factor, symbol) for factor in expression.args)
        )
    if expression.is_Pow and expression.exp.is_Rational:
        return factor_expression(expression.base, symbol) ** expression.exp
    if not expression.is_Add:
        return expression
    terms = [factor_expression(term, symbol) for term in expression.args]
    product = _factor_sum(terms, symbol)
    if product is None:
        return expression
    has_fewer_radicals = product != expression and _find_radicands(product) < _find_radicands(
        sp.Add(*terms)
    )
    return factor_expression(product, symbol) if has_fewer_radicals else product


@cache_uncounted(maxsize=4096)
def simplify_by_factoring(expression: sp.Expr) -> sp.Expr:
    """Return the shortest of `expression`, its factorisation, and a distributed form of that."""
    product = factor_expression(expression)
    forms = [product, expression]
    sums = [factor for factor in sp.Mul.make_args(product) if factor.is_Add]
    if len(sums) == 1 and count_nodes(product) - count_nodes(sums[0]) <= 1:
        forms.insert(1, sp.Add(*(term * (product / sums[0]) for term in sums[0].args)))
    return min(forms, key=count_nodes)


@lru_cache(maxsize=4096)
def count_nodes(expression: sp.Basic) -> int:
    """Return the number of symbols, numbers and functions in `expression`; signs do not count."""
    if expression == -1:
        return 0
    is_counted = not (expression.is_Add or expression.is_Mul or expression.is_Pow)
    return is_counted + sum(map(count_nodes, expression.args))


def multiply_undistributed(*factors: sp.Expr) -> sp.Expr:
    """Return the product of `factors`, without distributing a number over a single sum."""
    numbers, cofactors = zip(*(factor.as_coeff_Mul() for factor in factors), strict=True)
    number, cofactor = sp.Mul(*numbers), sp.Mul(*cofactors)
    return (
        sp.Mul(number, cofactor, evaluate=False)
        if cofactor.is_Add and number not in (0, 1)
        else number * cofactor
    )


def _find_radicands(expression: sp.Expr) -> set[sp.Expr]:
    """Return the radicands that occur in the terms of sums."""
    return {
        factor.base
        for total in expression.atoms(sp.Add)
        for term in total.args
        for factor in sp.Mul.make_args(term)
        if factor.is_Pow and factor.exp.is_Rational and not factor.exp.is_Integer
    }


def _factor_sum(terms: list[sp.Expr], symbol: sp.Symbol | None) -> sp.Expr | None:
    """Return the factorisation of the sum of `terms`, or None if its expansion is too large."""
    numbers, products = zip(*(term.as_coeff_Mul(rational=True) for term in terms), strict=True)
    monomials = [_to_integer_powers(product) for product in products]
    common = {
        base: min(monomial.get(base, 0) for monomial in monomials)
        for monomial in monomials
        for base in monomial
    }
    monomials = [
        {
            base: monomial.get(base, 0) - exponent
            for base, exponent in common.items()
            if monomial.get(base, 0) > exponent
        }
        for monomial in monomials
    ]
    if any(exponent > _MAX_DEGREE for monomial in monomials for exponent in monomial.values()):
        return None
    expanded_sums = {
        base: [
            (number, _to_integer_powers(product))
            for number, product in (term.as_coeff_Mul(rational=True) for term in base.args)
        ]
        for monomial in monomials
        for base in monomial
        if base.is_Add and (symbol is None or symbol in base.free_symbols)
    }
    expanded_sums = {
        base: summands
        for base, summands in expanded_sums.items()
        if all(
            0 < exponent <= _MAX_DEGREE
            for _, monomial in summands
            for exponent in monomial.values()
        )
    }
    inner_bases = {
        base for summands in expanded_sums.values() for _, monomial in summands for base in monomial
    }
    generators = sorted(
        {base for monomial in monomials for base in monomial if base not in expanded_sums}
        | inner_bases,
        key=sp.default_sort_key,
    )
    ring = _get_polynomial_ring(len(generators))
    images = dict(zip(generators, ring.gens, strict=False))

    def build_polynomial(summands: Iterable[tuple[sp.Expr, IntegerPowers]]) -> PolyElement:
        return sum(
            ring(coefficient)
            * math.prod(images[base] ** exponent for base, exponent in monomial.items())
            for coefficient, monomial in summands
        )

    images |= {base: build_polynomial(summands) for base, summands in expanded_sums.items()}
    term_counts = (
        math.prod(
            math.comb(len(images[base]) + exponent - 1, exponent)
            for base, exponent in monomial.items()
            if images[base]
        )
        for monomial in monomials
    )
    if sum(term_counts) > _MAX_TERM_COUNT:
        return None
    total = build_polynomial(zip(numbers, monomials, strict=True))
    if not total:
        return sp.S.Zero
    factors = _factor_polynomial(total)
    number = ring.domain.to_sympy(total.LC / math.prod(factor.LC for factor in factors))
    ring_symbols = [*generators, sp.S.One][: ring.ngens]
    return multiply_undistributed(
        number,
        *(factor.as_expr(*ring_symbols) for factor in factors),
        *(base**exponent for base, exponent in common.items()),
    )


def _to_integer_powers(product: sp.Expr) -> IntegerPowers:
    """Return `product` as integer powers of bases: x**(k + 3/2) is x**k * x * sqrt(x)."""
    powers: Counter[sp.Expr] = Counter()
    for factor in sp.Mul.make_args(product):
        base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
        integer_part = int(exponent.as_coeff_Add(rational=True)[0] // 1)
        powers[base] += integer_part
        powers[base ** (exponent - integer_part)] += 1
    return {base: exponent for base, exponent in powers.items() if exponent and base != 1}


@lru_cache(maxsize=64)
def _get_polynomial_ring(generator_count: int) -> PolyRing:
    return sp.ring(f"_g:{max(generator_count, 1)}", sp.QQ)[0]


def _factor_polynomial(polynomial: PolyElement) -> list[PolyElement]:
    """Return the primitive factors, with positive leading coefficients and with multiplicity."""
    ring = polynomial.ring
    common_exponents = tuple(map(min, zip(*polynomial.monoms(), strict=True)))
    if any(common_exponents):
        monomial_factors = [
            g
            for g, multiplicity in zip(ring.gens, common_exponents, strict=True)
            for _ in range(multiplicity)
        ]
        return monomial_factors + _factor_polynomial(
            polynomial.quo_term((common_exponents, ring.domain.one))
        )
    if polynomial.is_ground:
        return []
    degrees = sorted((degree, i) for i, degree in enumerate(polynomial.degrees()) if degree)
    for degree, i in degrees:
        coefficients = (polynomial.coeff_wrt(i, power) for power in range(degree + 1))
        for factor in _factor_polynomial(min(filter(None, coefficients), key=len)):
            if len(factor) > 1 and not (division := polynomial.div(factor))[1]:
                return [factor, *_factor_polynomial(division[0])]
        if degree == 1:
            return [_to_primitive_part(polynomial)]
    if len(degrees) * len(polynomial) * degrees[-1][0] > _MAX_COMPLETE_FACTORING_SIZE:
        return [_to_primitive_part(polynomial)]
    if _to_primitive_part(polynomial).max_norm() > MAX_COEFFICIENT:
        return [_to_primitive_part(polynomial)]
    restricted = polynomial.set_ring(ring.clone(symbols=tuple(ring.symbols[i] for _, i in degrees)))
    return [
        _to_primitive_part(f.set_ring(ring))
        for f, multiplicity in restricted.factor_list()[1]
        for _ in range(multiplicity)
    ]


def _to_primitive_part(polynomial: PolyElement) -> PolyElement:
    return polynomial.monic().clear_denoms()[1]
