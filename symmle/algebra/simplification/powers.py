"""Products with one power of each base."""

from collections import defaultdict
from collections.abc import Iterator

import sympy as sp

from symmle.algebra.conditions import find_constant_sign
from symmle.algebra.region import Region
from symmle.algebra.simplification.factoring import count_nodes, factor_expression
from symmle.algebra.work_limit import cache_uncounted

Power = tuple[sp.Expr, sp.Expr]

_MAX_FACTORED_INTEGER = 10**9
"""Larger integers are too slow to split into primes."""


@cache_uncounted(maxsize=8192)
def combine_powers(expression: sp.Expr, region: Region) -> sp.Expr:
    """Return `expression` with equal bases merged: (a/b)**k * b**(k + 1) is a**k * b.

    A non-integer power is distributed only over factors of constant sign in `region`.
    """
    if expression.is_Add:
        return sp.Add(*(combine_powers(term, region) for term in expression.args))
    exponents = defaultdict(list)
    for base, exponent in _generate_powers(expression, sp.S.One, region):
        exponents[base].append(exponent)
    return sp.Mul(
        *(base ** _simplify_exponent(sp.Add(*parts)) for base, parts in exponents.items())
    )


def split_power(factor: sp.Expr) -> Power:
    """Return the base and exponent of `factor`; unlike `as_base_exp`, keep 1/2 and exp(a)."""
    return (factor.base, factor.exp) if factor.is_Pow else (factor, sp.S.One)


def _generate_powers(expression: sp.Expr, exponent: sp.Expr, region: Region) -> Iterator[Power]:
    """Yield powers whose product is expression**exponent."""
    if isinstance(expression, sp.exp):
        yield from _split_exponential(expression.exp * exponent, region)
    elif expression.is_Pow and (exponent.is_Integer or not expression.exp.is_Integer):
        yield from _generate_powers(expression.base, expression.exp * exponent, region)
    elif not exponent.is_Integer:
        yield from _distribute_exponent(expression, exponent, region)
    elif expression.is_Mul:
        for factor in expression.args:
            yield from _generate_powers(factor, exponent, region)
    else:
        yield combine_powers(expression, region) if expression.is_Add else expression, exponent


def _split_exponential(argument: sp.Expr, region: Region) -> Iterator[Power]:
    """Yield powers whose product is exp(argument), with exp(c log b) as b**c."""
    for term in sp.Add.make_args(sp.expand_mul(argument, deep=False)):
        logs = [factor for factor in sp.Mul.make_args(term) if isinstance(factor, sp.log)]
        if len(logs) == 1:
            yield from _generate_powers(logs[0].args[0], term / logs[0], region)
        else:
            yield sp.E, term


def _distribute_exponent(product: sp.Expr, exponent: sp.Expr, region: Region) -> Iterator[Power]:
    """Yield powers whose product is product**exponent, for a non-integer `exponent`."""
    indefinite_product = sp.S.One
    for factor in sp.Mul.make_args(factor_expression(product)):
        base, power = split_power(factor)
        if not (sign := find_constant_sign(base, region)):
            indefinite_product *= factor
            continue
        base, indefinite_product = sign * base, indefinite_product * sign**power
        if base.is_Rational and max(base.p, base.q) < _MAX_FACTORED_INTEGER:
            yield from ((sp.S(p), n * power * exponent) for p, n in sp.factorrat(base).items())
        elif isinstance(base, sp.exp):
            yield from _split_exponential(base.exp * power * exponent, region)
        else:
            yield base, power * exponent
    yield indefinite_product, exponent


def _simplify_exponent(exponent: sp.Expr) -> sp.Expr:
    if exponent.is_number:
        return exponent
    product = factor_expression(exponent)
    return min(sp.expand_mul(product, deep=False), product, key=count_nodes)
