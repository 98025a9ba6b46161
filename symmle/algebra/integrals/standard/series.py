"""Sums of one monomial: the geometric, exponential, binomial and zeta series.

A series is identified by the ratio of its terms. Powers of the index come from z d/dz.
"""

from collections.abc import Callable
from typing import NamedTuple

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.harmonic import harmonic
from symmle.algebra.integrals.standard.common import (
    SMALL_INTEGERS,
    Powers,
    StandardIntegral,
    get_affine_coefficients,
    is_affine,
)
from symmle.algebra.region import Region
from symmle.algebra.simplification.closed_forms import factor_if_shorter
from symmle.algebra.simplification.factoring import factor_expression
from symmle.algebra.simplification.gamma_functions import align_gamma_arguments
from symmle.algebra.simplification.powers import combine_powers

_Z = sp.Dummy("z", positive=True)


class _Series(NamedTuple):
    """The sum of t(j) over j ≥ 0, where t(0) = 1, with its fractions below and from a given j."""

    total: sp.Expr
    head_fraction: Callable[[sp.Expr], sp.Expr]
    tail_fraction: Callable[[sp.Expr], sp.Expr]
    term_count: sp.Expr = sp.oo


def sum_monomial(
    powers: Powers, u: sp.Symbol, domain: Domain, region: Region
) -> StandardIntegral | None:
    """Return the sum over integers `u` in `domain` of the monomial `powers`, or None.

    `powers` is modified. The other symbols lie in `region`.
    """
    z = combine_powers(sp.exp(powers.pop(sp.exp(u), sp.S.Zero)), region)
    degree = powers.pop(u) if powers.get(u) in SMALL_INTEGERS else 0
    if not powers:
        return _sum_geometric(z, degree, u, domain)
    if domain.lower.is_infinite:
        return None
    if len(powers) == 1 and not any(base.has(sp.gamma) for base in powers) and not degree:
        return _sum_zeta(z, *powers.popitem(), u, domain)
    if not all(exponent.is_Integer for exponent in powers.values()):
        return None
    term = sp.Mul(*(base**exponent for base, exponent in powers.items()))
    result = _sum_hypergeometric(term, u, domain, region)
    if result is None:
        return None
    convergence_margins = tuple(margin.xreplace({_Z: z}) for margin in result.convergence_margins)
    return StandardIntegral(_apply_euler_operator(result.value, degree, z), convergence_margins)


def _apply_euler_operator(value: sp.Expr, degree: int, z: sp.Expr) -> sp.Expr:
    """Apply Z d/dZ `degree` times to `value`, and evaluate the result at `z`."""
    for _ in range(degree):
        value = _Z * value.diff(_Z)
    beta = sp.betainc_regularized
    return value.xreplace({_Z: z}).replace(
        beta, lambda *arguments: beta(*map(factor_if_shorter, arguments))
    )


def _sum_geometric(
    z: sp.Expr, degree: int, u: sp.Symbol, domain: Domain
) -> StandardIntegral | None:
    """Return Σ u**degree z**u."""
    bounds = domain.lower, domain.upper + 1
    if z == 1:
        if not domain.is_bounded:
            return StandardIntegral(sp.oo, (sp.S.Zero,))
        antidifference = sp.bernoulli(degree + 1, u) / (degree + 1)
        return StandardIntegral(
            antidifference.xreplace({u: bounds[1]}) - antidifference.xreplace({u: bounds[0]})
        )
    first, last = (sp.S.Zero if bound.is_infinite else _Z**bound for bound in bounds)
    convergence_margins = (z - 1,) * (bounds[0] == -sp.oo) + (1 - z,) * (bounds[1] == sp.oo)
    return StandardIntegral(
        _apply_euler_operator((first - last) / (1 - _Z), degree, z), convergence_margins
    )


def _sum_zeta(
    z: sp.Expr, base: sp.Expr, power: sp.Expr, u: sp.Symbol, domain: Domain
) -> StandardIntegral | None:
    """Return Σ z**u base**power, where `base` is affine in `u`."""
    if not (base == u or is_affine(base, u)):
        return None
    constant, slope = get_affine_coefficients(base, u)
    shift = constant / slope
    start = domain.lower + shift
    if z == 1 and domain.upper == sp.oo:
        return StandardIntegral(slope**power * sp.zeta(-power, start), (-power - 1,))
    if z == 1:
        last = domain.upper + shift
        # Harmonic numbers have no pole at power = -1, but their difference can cancel.
        if start == 1 or power == -1 or (power.is_number and start.is_number):
            return StandardIntegral(
                slope**power * (harmonic(last, -power) - harmonic(start - 1, -power))
            )
        return StandardIntegral(slope**power * (sp.zeta(-power, start) - sp.zeta(-power, last + 1)))
    if domain.upper != sp.oo or start - 1 not in SMALL_INTEGERS:
        return None
    polylogarithm = -sp.log(1 - z) if power == -1 else sp.polylog(-power, z)
    skipped_terms = sp.Add(*(z**j * sp.S(j) ** power for j in range(1, start)))
    return StandardIntegral(slope**power * z**-shift * (polylogarithm - skipped_terms), (1 - z,))


def _sum_hypergeometric(
    term: sp.Expr, u: sp.Symbol, domain: Domain, region: Region
) -> StandardIntegral | None:
    """Return Σ term × Z**u, if the ratio of successive terms is c/(u + b) or c (u + a)/(u + b)."""
    ratio = factor_expression(align_gamma_arguments(term.xreplace({u: u + 1}) / term, region))
    if not ratio.is_rational_function(u):
        return None
    numerator, denominator = (sp.Poly(part, u) for part in ratio.as_numer_denom())
    if denominator.degree() != 1 or numerator.degree() > 1:
        return None
    origin = 1 - denominator.TC() / denominator.LC()
    z = numerator.LC() / denominator.LC() * _Z
    if numerator.degree() == 0:
        series, convergence_margins = _build_exponential_series(z), ()
    else:
        series = _build_binomial_series(origin + numerator.TC() / numerator.LC(), z)
        convergence_margins = (1 - z,) * (domain.upper == sp.oo and series.term_count == sp.oo)
    start, stop = domain.lower - origin, domain.upper + 1 - origin
    if not start.is_integer or start.is_negative:
        return None
    if not numerator.degree() and any(
        bound.is_Integer and bound not in SMALL_INTEGERS for bound in (start, stop)
    ):
        return None  # SymPy would expand the incomplete gamma function term by term.
    first_term = term.xreplace({u: origin})
    if first_term.has(sp.nan, sp.zoo):
        first_term = term.xreplace({u: origin + 1}) / ratio.xreplace({u: origin})

    def sum_first_terms(count: int) -> sp.Expr:
        ratios = [ratio.xreplace({u: origin + j}) * _Z for j in range(count)]
        return sp.Add(*(sp.Mul(*ratios[:j]) for j in range(count)))

    if stop not in (series.term_count, sp.oo):
        value = series.total * series.head_fraction(stop)
        value -= (
            sum_first_terms(start)
            if start in SMALL_INTEGERS
            else series.total * series.head_fraction(start)
        )
    else:
        value = (
            series.total - sum_first_terms(start)
            if start in SMALL_INTEGERS
            else series.total * series.tail_fraction(start)
        )
    return StandardIntegral(first_term * _Z**origin * value, convergence_margins)


def _build_exponential_series(z: sp.Expr) -> _Series:
    return _Series(
        sp.exp(z),
        lambda j: sp.uppergamma(j, z) / sp.gamma(j),
        lambda j: sp.lowergamma(j, z) / sp.gamma(j),
    )


def _build_binomial_series(a: sp.Expr, z: sp.Expr) -> _Series:
    """Return Σ (a)ⱼ zʲ / j!, which terminates after 1 - a terms if `z` is negative."""

    def build_beta_cdf(first: sp.Expr, second: sp.Expr, v: sp.Expr) -> sp.Expr:
        return sp.betainc_regularized(first, second, 0, v)

    if not z.is_negative:
        return _Series(
            (1 - z) ** -a, lambda j: build_beta_cdf(a, j, 1 - z), lambda j: build_beta_cdf(j, a, z)
        )
    term_count = 1 - a
    return _Series(
        (1 - z) ** -a,
        lambda j: sp.Piecewise(
            (build_beta_cdf(term_count - j, j, 1 / (1 - z)), j < term_count), (1, True)
        ),
        lambda j: sp.Piecewise(
            (build_beta_cdf(j, term_count - j, z / (z - 1)), j < term_count), (0, True)
        ),
        term_count,
    )
