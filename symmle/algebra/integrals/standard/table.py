"""Integrals of one monomial: the power, gamma, beta, Gaussian, Bessel and trigonometric ones.

Factors that are logarithms come from differentiating an integral in its exponents.
"""

import sympy as sp

from symmle.algebra.conditions import find_constant_sign
from symmle.algebra.domain import Domain
from symmle.algebra.integrals.standard.beta import compute_beta_variable, integrate_beta
from symmle.algebra.integrals.standard.common import (
    LOG_A,
    SMALL_INTEGERS,
    ZERO,
    P,
    Pair,
    Powers,
    StandardIntegral,
    compute_derivative_ratio,
    get_affine_coefficients,
    integrate_power,
    is_affine,
)
from symmle.algebra.integrals.standard.trigonometric import integrate_trigonometric
from symmle.algebra.region import Region
from symmle.algebra.simplification.closed_forms import mark_atomic
from symmle.algebra.simplification.factoring import factor_expression
from symmle.algebra.simplification.powers import combine_powers


def integrate_monomial(
    powers: Powers, u: sp.Symbol, domain: Domain, region: Region
) -> StandardIntegral | None:
    """Return the integral over `u` in `domain` of the monomial `powers`, or None.

    `powers` is modified. The other symbols lie in `region`.
    """
    bounds = domain.lower, domain.upper
    if any(base.has(sp.cos, sp.sin) for base in powers):
        return integrate_trigonometric(powers, u, bounds, region)
    p, log_power = factor_expression(powers.pop(u, ZERO) + 1), powers.pop(sp.log(u), ZERO)
    if log_power not in SMALL_INTEGERS:
        return None
    if not powers and (p, log_power, bounds[0]) == (-1, 0, 1):  # Since 1 - 1/u would cancel near 1.
        return StandardIntegral(compute_beta_variable(bounds[1], (-1, 1))[0])
    if not powers:
        return integrate_power(p, log_power, bounds)
    rate = -powers.pop(sp.exp(u), ZERO)
    if not powers:
        return _integrate_gamma(p, log_power, rate, bounds, region)
    if not log_power and powers.keys() == {sp.exp(u**2)}:
        return _integrate_gaussian(p - 1, -powers[sp.exp(u**2)], -rate, bounds)
    if not log_power and rate and powers.keys() == {sp.exp(1 / u)} and bounds == (0, sp.oo):
        return _integrate_bessel(p, rate, -powers[sp.exp(1 / u)], region)
    affine_base = next(iter(powers))
    erf_calls = [base for base in powers if isinstance(base, sp.erf) and powers[base] == 1]
    if (
        len(erf_calls) == 1
        and powers.keys() == {*erf_calls, sp.exp(u**2)}
        and not (log_power or rate)
    ):
        return _integrate_gaussian_erf(
            p - 1, -powers[sp.exp(u**2)], erf_calls[0].args[0] / u, u, bounds
        )
    if (p, log_power, rate, powers) == (1, 0, 0, {affine_base: -1}) and is_affine(
        affine_base, u**2
    ):
        return _integrate_reciprocal_quadratic(
            *get_affine_coefficients(affine_base, u**2), bounds, region
        )
    affine_base = affine_base.args[0] if isinstance(affine_base, sp.log) else affine_base
    if (
        not rate
        and is_affine(affine_base, u)
        and powers.keys() <= {affine_base, sp.log(affine_base)}
    ):
        q, affine_log_power = powers.get(affine_base, ZERO), powers.get(sp.log(affine_base), ZERO)
        if affine_log_power in SMALL_INTEGERS and u.is_positive:
            return integrate_beta(
                (p, q),
                (log_power, affine_log_power),
                *get_affine_coefficients(affine_base, u),
                bounds,
                region,
            )
    return None


def _integrate_gamma(
    p: sp.Expr, log_power: int, rate: sp.Expr, bounds: Pair, region: Region
) -> StandardIntegral | None:
    """Return ∫ u**(p - 1) log(u)**log_power exp(-rate u) du."""
    lower, upper = bounds
    convergence_margins = (
        (p,) * (lower == 0) + (-rate,) * (lower == -sp.oo) + (rate,) * (upper == sp.oo)
    )
    if bounds == (0, sp.oo):
        ratio = compute_derivative_ratio(sp.loggamma(P) - P * LOG_A, log_power, 0)
        value = sp.gamma(p) * rate**-p * ratio.xreplace({P: p, LOG_A: sp.log(rate)})
        return StandardIntegral(value, convergence_margins)
    if log_power or (
        p - 1 not in SMALL_INTEGERS and {find_constant_sign(z, region) for z in (p, rate)} != {1}
    ):
        return None
    if lower == 0 and p - 1 not in SMALL_INTEGERS:
        return StandardIntegral(
            sp.lowergamma(p, mark_atomic(rate * upper)) * rate**-p, convergence_margins
        )
    upper_tails = [
        ZERO if bound.is_infinite else sp.uppergamma(p, mark_atomic(rate * bound))
        for bound in bounds
    ]
    return StandardIntegral((upper_tails[0] - upper_tails[1]) * rate**-p, convergence_margins)


def _integrate_gaussian(
    m: sp.Expr, a: sp.Expr, b: sp.Expr, bounds: Pair
) -> StandardIntegral | None:
    """Return ∫ u**m exp(b u - a u²) du, by parts from the error function."""
    if m not in SMALL_INTEGERS or a.is_negative:
        return None
    mean, sqrt_a = factor_expression(b / (2 * a)), sp.sqrt(a)
    lower_z, upper_z = (
        bound if bound.is_infinite else mark_atomic(sqrt_a * (bound - mean)) for bound in bounds
    )
    if lower_z == -sp.oo and upper_z != sp.oo:
        area = sp.erfc(mark_atomic(sqrt_a * (mean - bounds[1])))
    else:
        area = sp.erf(upper_z) if lower_z == 0 else sp.erfc(lower_z) - sp.erfc(upper_z)
    moments = [ZERO, sp.sqrt(sp.pi) / (2 * sqrt_a) * area]
    for i in range(m):
        boundary_terms = [
            ZERO if bound.is_infinite else bound**i * sp.exp(-(z**2))
            for bound, z in zip(bounds, (lower_z, upper_z), strict=True)
        ]
        moments.append(
            mean * moments[-1] + (i * moments[-2] + boundary_terms[0] - boundary_terms[1]) / (2 * a)
        )
    return StandardIntegral(sp.exp(factor_expression(a * mean**2)) * moments[-1], (a,))


def _integrate_gaussian_erf(
    m: sp.Expr, a: sp.Expr, slope: sp.Expr, u: sp.Symbol, bounds: Pair
) -> StandardIntegral | None:
    """Return ∫ u**m exp(-a u²) erf(slope u) du over the real line."""
    if m not in SMALL_INTEGERS or slope.has(u) or bounds != (-sp.oo, sp.oo):
        return None
    odd_moment = (-1) ** (m // 2) * (slope / (P * sp.sqrt(P + slope**2))).diff(P, m // 2)
    return StandardIntegral(m % 2 * odd_moment.xreplace({P: a}), (a,))


def _integrate_reciprocal_quadratic(
    a: sp.Expr, b: sp.Expr, bounds: Pair, region: Region
) -> StandardIntegral | None:
    """Return ∫ du/(a + b u²)."""
    if find_constant_sign(a, region) != 1 or find_constant_sign(b, region) != 1:
        return None
    scale = combine_powers(sp.sqrt(b / a), region)
    lower_z, upper_z = (
        bound if bound.is_infinite else mark_atomic(scale * bound) for bound in bounds
    )
    angle = (
        sp.atan2(1, lower_z)
        if upper_z == sp.oo and lower_z != -sp.oo
        else sp.atan(upper_z) - sp.atan(lower_z)
    )
    return StandardIntegral(angle / (a * scale))


def _integrate_bessel(p: sp.Expr, a: sp.Expr, b: sp.Expr, region: Region) -> StandardIntegral:
    """Return ∫ u**(p - 1) exp(-a u - b/u) du from 0 to ∞."""
    z = 2 * combine_powers(sp.sqrt(a * b), region)
    return StandardIntegral(2 * (b / a) ** (p / 2) * sp.besselk(p, z), (a, b))
