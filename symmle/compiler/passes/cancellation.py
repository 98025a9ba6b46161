"""Rewrite sums whose terms cancel, or are infinite, where the sum is an ordinary number.

The `merge_` and `reflect_` functions take and return the set of a sum's terms, which the
stabilisation pass has already lowered to primitives. In their arguments, `region` gives the domains
of the symbols, and `data` are the symbols that vary between observations.
"""

from collections.abc import Iterator, Set
from itertools import permutations
from typing import NamedTuple

import sympy as sp

from symmle.algebra import primitives as f
from symmle.algebra.region import Region
from symmle.algebra.simplification.factoring import count_nodes

_MAX_ROOT_SUM_NODES = 60
"""Matching a root sum expands its square, which is slow for a larger expression."""


class ZeroTimesLog(NamedTuple):
    """A product, split as `singular_part + regular_part`."""

    coefficient: sp.Expr
    """The factor at whose zeros `singular_part` is 0 by convention."""
    singular_part: sp.Expr
    """The terms that contain a logarithm of 0 for some data."""
    regular_part: sp.Expr


class RootSum(NamedTuple):
    """sign·(larger + smaller), in which larger² - smaller² = gap > 0 and `larger` is positive."""

    sign: int
    larger: sp.Expr
    smaller: sp.Expr
    gap: sp.Expr


class NormalProbability(NamedTuple):
    """factor·(Φ(upper) - Φ(lower)), for the standard normal cdf Φ."""

    factor: sp.Expr
    lower: sp.Expr
    upper: sp.Expr


def merge_exponential_differences(terms: set[sp.Expr]) -> set[sp.Expr]:
    """Replace c·exp(u) - c by c·expm1(u), and c·(1 + u)^p - c by c·expm1(p·log1p(u))."""
    terms = set(terms)
    for term in sorted(terms, key=sp.default_sort_key):
        for factor in sp.Mul.make_args(term):
            is_exponential = isinstance(factor, sp.exp)
            if not (is_exponential or _is_power_of_one_plus(factor)):
                continue
            if (pair := {term, -term / factor}) <= terms:
                exponent = factor.exp if is_exponential else factor.exp * f.log1p(factor.base - 1)
                terms ^= {*pair, term / factor * f.expm1(exponent)}
    return terms


def merge_zeta_differences(terms: set[sp.Expr], region: Region) -> set[sp.Expr]:
    """Replace c·ζ(s, a) - c·ζ(s, b), which is ∞ - ∞ at s = 1, by one finite sum of powers."""
    for coefficient, first, second in _find_differences(terms, f.hurwitz_zeta, f.power_sum):
        pair = {coefficient * first, -coefficient * second}
        (s, *first_range, order), (other_s, *second_range, other_order) = first.args, second.args
        if (s, order) != (other_s, other_order) or not pair <= terms:
            continue
        if first.func == f.hurwitz_zeta:
            start, stop = first_range[0], second_range[0]
        elif first_range[0] == second_range[0]:
            start, stop = sum(second_range), sum(first_range)
        else:
            continue
        is_reversed = region.estimate_sign(stop - start) == -1  # `start + count` would cancel.
        sign, start, stop = (-1, stop, start) if is_reversed else (1, start, stop)
        terms = terms - pair | {sign * coefficient * f.power_sum(s, start, stop - start, order)}
    return terms


def merge_log_gamma_differences(terms: set[sp.Expr], data: Set[sp.Symbol]) -> set[sp.Expr]:
    """Replace log Γ(u + a) - log Γ(u), which cancels for a huge observation u, by one call.

    `u` must depend on `data` alone, and `a` on parameters alone.
    """
    signed_terms = terms | {-term for term in terms}
    calls = sorted((term for term in signed_terms if term.func == f.gammaln), key=str)
    for shifted, unshifted in permutations(calls, 2):
        (u,), a = unshifted.args, shifted.args[0] - unshifted.args[0]
        is_observed = u.free_symbols and u.free_symbols <= data
        if is_observed and a.free_symbols and data.isdisjoint(a.free_symbols):
            for sign in (1, -1):
                if (pair := {sign * shifted, -sign * unshifted}) <= terms:
                    terms = terms - pair | {sign * f.log_pochhammer(u, a, unshifted)}
    return terms


def reflect_gamma_differences(
    terms: set[sp.Expr], region: Region, data: Set[sp.Symbol]
) -> set[sp.Expr]:
    """Evaluate log|Γ(p)/Γ(q)| as log|Γ(1 - q)/Γ(1 - p)| where p - q is an integer and p + q < 1.

    The two are equal, but the first is ∞ - ∞ where p and q are both poles. Differences of digamma
    and polygamma, its derivatives, are reflected in the same way.
    """
    region_symbols = {symbol for symbol, _ in region.domains}
    for coefficient, first, second in _find_differences(terms, f.gammaln, f.digamma, f.polygamma):
        pair = {coefficient * first, -coefficient * second}
        (*order, p), (*other_order, q) = first.args, second.args
        if order != other_order or not pair <= terms:
            continue
        if not ((p - q).is_integer or (p - q).free_symbols <= data):
            continue
        if not p.free_symbols | q.free_symbols <= region_symbols:
            continue
        if 1 in (region.estimate_sign(p), region.estimate_sign(q)):
            continue
        condition = sp.Lt(p + q, 1, evaluate=False)
        if not (p - q).is_integer:
            condition &= sp.Eq(f.floor(p - q), p - q, evaluate=False)
        difference = first.func(*order, f.where(condition, 1 - q, p))
        difference -= first.func(*order, f.where(condition, 1 - p, q))
        if first.func != f.gammaln:
            difference *= f.where(condition, -((-1) ** sum(order)), 1)
        terms = terms - pair | {coefficient * difference}
    return terms


def split_zero_times_log(
    product: sp.Expr, region: Region, data: Set[sp.Symbol]
) -> ZeroTimesLog | None:
    """Match c·log u, where `data` can make both c and u zero, as in 0⁰ = 1 at zero exposure."""
    zero_substitutions = [
        {symbol: sp.S.Zero}
        for symbol, domain in region.domains
        if symbol in data and domain.lower == 0 and (domain.integer or not domain.lower_open)
    ]
    if not zero_substitutions:
        return None

    def is_singular(term: sp.Expr) -> bool:
        logs = (factor for factor in sp.Mul.make_args(term) if isinstance(factor, sp.log))
        return any(log.args[0].xreplace(zero) == 0 for log in logs for zero in zero_substitutions)

    for coefficient, log_factor in permutations(product.args, 2):
        is_data_polynomial = coefficient.free_symbols <= data and coefficient.is_polynomial()
        if is_data_polynomial and coefficient.is_nonzero is not True:
            singular = sp.Add(*filter(is_singular, sp.Add.make_args(log_factor)))
            if singular != 0:
                cofactor = sp.Mul(*(factor for factor in product.args if factor != log_factor))
                regular = log_factor - singular
                return ZeroTimesLog(coefficient, cofactor * singular, cofactor * regular)
    return None


def match_root_sum(total: sp.Expr) -> RootSum | None:
    """Match z + sqrt(z² + c) for a positive product c, or a multiple such as 1 + z/sqrt(z² + c)."""
    roots = [term for term in total.args if any(map(_is_root_of_sum, sp.Mul.make_args(term)))]
    if len(roots) != 1 or count_nodes(total) > _MAX_ROOT_SUM_NODES:
        return None
    larger, smaller = roots[0], total - roots[0]
    numerator, denominator = sp.together(larger**2 - smaller**2).as_numer_denom()
    if (numerator := sp.expand(numerator)).is_Add:
        return None
    gap = numerator / denominator
    if gap.is_negative:
        larger, smaller, gap = smaller, larger, -gap
    sign = 1 if larger.is_positive else -1 if larger.is_negative else None
    if sign is None or not gap.is_positive or (sign * smaller).is_nonnegative:
        return None
    return RootSum(sign, sign * larger, sign * smaller, gap)


def match_normal_probability(total: sp.Expr) -> NormalProbability | None:
    """Match a sum of error functions that is a multiple of Φ(b) - Φ(a)."""
    in_erf = total.replace(sp.erfc, lambda u: 1 - sp.erf(u))
    terms = [term.as_independent(sp.erf, as_Add=False) for term in sp.Add.make_args(in_erf)]
    if len(terms) != 2 or not all(isinstance(call, sp.erf) for _, call in terms):
        return None
    (coefficient, first), (other_coefficient, second) = terms
    if coefficient not in (other_coefficient, -other_coefficient):
        return None
    upper = sp.sqrt(2) * first.args[0]
    lower = sp.sqrt(2) * (-other_coefficient / coefficient) * second.args[0]  # erf is odd.
    if coefficient.could_extract_minus_sign():
        return NormalProbability(-2 * coefficient, upper, lower)
    return NormalProbability(2 * coefficient, lower, upper)


def _is_power_of_one_plus(factor: sp.Expr) -> bool:
    """Return whether `factor` is (1 + u)^p with u ≥ 0, as SymPy writes exp(p·log1p(u))."""
    is_power_of_sum = factor.is_Pow and factor.base.is_Add and sp.S.One in factor.base.args
    return bool(is_power_of_sum and (factor.base - 1).is_nonnegative)


def _is_root_of_sum(factor: sp.Expr) -> bool:
    return bool(factor.is_Pow and abs(factor.exp) == sp.S.Half and factor.base.is_Add)


def _find_differences(
    terms: set[sp.Expr], *functions: sp.FunctionClass
) -> Iterator[tuple[sp.Expr, sp.Expr, sp.Expr]]:
    """Yield each (c, g(u), g(v)) such that c·g(u) and -c·g(v) are terms, for g in `functions`."""
    products = [
        (term / call, call)
        for term in sorted(terms, key=sp.default_sort_key)
        for call in sp.Mul.make_args(term)
        if call.func in functions
    ]
    for (coefficient, first), (other_coefficient, second) in permutations(products, 2):
        is_leading = not coefficient.could_extract_minus_sign()
        if is_leading and first.func == second.func and coefficient == -other_coefficient:
            yield coefficient, first, second
