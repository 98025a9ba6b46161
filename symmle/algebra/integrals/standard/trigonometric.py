"""Integrals of functions of a cosine over complete periods."""

import sympy as sp

from symmle.algebra.integrals.standard.common import (
    SMALL_INTEGERS,
    ZERO,
    P,
    Pair,
    Powers,
    Q,
    StandardIntegral,
    get_affine_coefficients,
)
from symmle.algebra.region import Region
from symmle.algebra.simplification.closed_forms import apply_pythagorean_identities
from symmle.algebra.simplification.factoring import factor_expression
from symmle.algebra.simplification.powers import combine_powers


def integrate_trigonometric(
    powers: Powers, u: sp.Symbol, bounds: Pair, region: Region
) -> StandardIntegral | None:
    """Return ∫ cos(u)**m sin(u)**n f(u) du over complete periods, or None.

    The monomial `powers` is modified. f(u) is exp(κ cos u) or a power of a + b cos u.
    """
    period_count = factor_expression((bounds[1] - bounds[0]) / (2 * sp.pi))
    m, n = powers.pop(sp.cos(u), ZERO), powers.pop(sp.sin(u), ZERO)
    if (
        not period_count.is_Integer
        or m not in SMALL_INTEGERS
        or n not in SMALL_INTEGERS
        or len(powers) > 1
    ):
        return None
    base, exponent = next(iter(powers.items()), (sp.exp(sp.cos(u)), ZERO))
    c = sp.Dummy()
    polynomial = c**m * (1 - c**2) ** (n // 2) * (1 - n % 2)
    if base == sp.exp(sp.cos(u)):
        means = (
            k * _compute_cosine_moment(i, exponent) for (i,), k in sp.Poly(polynomial, c).terms()
        )
        return StandardIntegral(2 * sp.pi * period_count * sp.Add(*means))
    a, b = get_affine_coefficients(base, sp.cos(u))
    if not base.is_Add or b.has(u) or -exponent not in SMALL_INTEGERS:
        return None
    root = combine_powers(
        sp.sqrt(factor_expression(apply_pythagorean_identities(sp.together(a**2 - b**2)))), region
    )
    means = (
        k * _compute_affine_moment(i + exponent, a, root)
        for (i,), k in sp.Poly(polynomial.xreplace({c: (c - P) / Q}), c).terms()
    )
    value = 2 * sp.pi * period_count * sp.Add(*means).xreplace({P: a, Q: b})
    return StandardIntegral(value, (a - b, a + b))


def _compute_cosine_moment(m: int, kappa: sp.Expr) -> sp.Expr:
    """Return the mean of cos(u)**m exp(κ cos u) over a period, in terms of I₀ and I₁."""
    if kappa == 0:
        return sp.binomial(m, m // 2) / 2**m * (1 - m % 2)
    i0_coefficient, i1_coefficient = sp.S.One, ZERO
    for _ in range(m):
        i0_coefficient, i1_coefficient = (
            i0_coefficient.diff(P) + i1_coefficient,
            i1_coefficient.diff(P) + i0_coefficient - i1_coefficient / P,
        )
    return (i0_coefficient * sp.besseli(0, P) + i1_coefficient * sp.besseli(1, P)).xreplace(
        {P: kappa}
    )


def _compute_affine_moment(n: int, a: sp.Expr, root: sp.Expr) -> sp.Expr:
    """Return the mean of (a + b cos u)**n over a period, where root² = a² - b².

    This is Laplace's integral for the Legendre polynomials.
    """
    return root**n * sp.legendre(n if n >= 0 else -n - 1, P).xreplace({P: a / root})
