"""Complete and incomplete beta integrals, for each combination of signs in a + b u."""

import sympy as sp

from symmle.algebra.conditions import determine_sign, find_constant_sign
from symmle.algebra.integrals.standard.common import (
    LOG_A,
    LOG_B,
    SMALL_INTEGERS,
    ZERO,
    P,
    Pair,
    Powers,
    Q,
    StandardIntegral,
    compute_derivative_ratio,
    integrate_power,
)
from symmle.algebra.region import Region
from symmle.algebra.simplification.closed_forms import (
    factor_if_shorter,
    mark_atomic,
    simplify_closed_form,
)
from symmle.algebra.simplification.factoring import factor_expression
from symmle.algebra.simplification.gamma_functions import compute_limit_at_poles
from symmle.algebra.simplification.powers import combine_powers


def integrate_beta(
    exponents: Pair,
    log_powers: tuple[int, int],
    a: sp.Expr,
    b: sp.Expr,
    bounds: Pair,
    region: Region,
) -> StandardIntegral | None:
    """Return ∫ u**(p - 1) (a + b u)**q log(u)**i log(a + b u)**j du between `bounds`, or None.

    `exponents` is (p, q) and `log_powers` is (i, j). A change of variable gives ∫ v**(α - 1) (1 -
    v)**(β - 1) dv.
    """
    signs = determine_sign(a, region), determine_sign(b, region)
    a, b = a * signs[0], b * signs[1]
    # With t = b u / a, a + b u is proportional to 1 - t, 1 + t or t - 1.
    alpha, beta = {(1, -1): (P, Q + 1), (1, 1): (P, -P - Q), (-1, 1): (Q + 1, -P - Q)}[signs]
    (v0, w0), (v1, w1) = (
        compute_beta_variable(bound if bound.is_infinite else b * bound / a, signs)
        for bound in bounds
    )
    p, q = exponents
    values = {P: p, Q: q, LOG_A: sp.log(a), LOG_B: sp.log(b)}
    shapes = [factor_expression(shape.xreplace(values)) for shape in (alpha, beta)]
    # A logarithm that vanishes at a bound raises the order of the integrand there by one.
    u_log_order, affine_log_order = log_powers[0] * (a == b), log_powers[1] * (a == 1)
    extra_orders = {
        (1, -1): (affine_log_order, u_log_order),
        (1, 1): (affine_log_order, 0),
        (-1, 1): (u_log_order, 0),
    }[signs]
    convergence_margins = tuple(
        shape + extra_order
        for shape, extra_order, bound in zip(shapes, extra_orders, (v0, w1), strict=True)
        if bound == 0
    )
    scale = a ** (p + q) * b**-p
    if v0 == 0 and w1 == 0:
        return StandardIntegral(
            scale * _integrate_complete_beta(alpha, beta, log_powers, values), convergence_margins
        )
    if signs == (a, b) and bounds == (0, 1) and -q in SMALL_INTEGERS and not log_powers[1]:
        return StandardIntegral(
            _integrate_half_range(int(-q)).diff(P, log_powers[0]).xreplace(values),
            convergence_margins,
        )
    if any(log_powers):
        return None
    if w1 == 0:
        value = _integrate_incomplete_beta(shapes[1], shapes[0], (w1, w0), (v1, v0), region)
    else:
        value = _integrate_incomplete_beta(shapes[0], shapes[1], (v0, v1), (w0, w1), region)
    return None if value is None else StandardIntegral(scale * value, convergence_margins)


def compute_beta_variable(t: sp.Expr, signs: tuple[int, int]) -> Pair:
    """Return v and 1 - v at `t`, given the `signs` of a and b, in forms without cancellation."""
    if signs == (1, -1):
        return factor_if_shorter(t), factor_if_shorter(1 - t)
    odds = factor_if_shorter(t if signs == (1, 1) else t - 1)
    return ZERO if odds == 0 else factor_if_shorter(1 / (1 + 1 / odds)), 1 / (1 + odds)


def _integrate_complete_beta(
    alpha: sp.Expr, beta: sp.Expr, log_powers: tuple[int, int], values: Powers
) -> sp.Expr:
    log_integral = sp.loggamma(alpha) + sp.loggamma(beta) - sp.loggamma(alpha + beta)
    log_integral += (P + Q) * LOG_A - P * LOG_B
    value = sp.gamma(alpha) * sp.gamma(beta) / sp.gamma(alpha + beta)
    value *= compute_derivative_ratio(log_integral, *log_powers)
    arguments = (factor_expression(z.xreplace(values)) for z in (alpha, beta, alpha + beta))
    if not any(z.is_Integer and z <= 0 for z in arguments):
        return value.xreplace(values)
    step = sp.Dummy()
    perturbed_values = values | {P: values[P] + step, Q: values[Q] + 2 * step}
    return compute_limit_at_poles(value.xreplace(perturbed_values), step)


def _integrate_half_range(n: int) -> sp.Expr:
    """Return ∫ u**(P - 1) (1 + u)**-n du from 0 to 1, by parts from the alternating series."""
    if n == 1:
        return (sp.digamma((P + 1) / 2) - sp.digamma(P / 2)) / 2
    return sp.Rational(1, 2 ** (n - 1) * (n - 1)) + (1 - P / (n - 1)) * _integrate_half_range(n - 1)


def _integrate_incomplete_beta(
    alpha: sp.Expr,
    beta: sp.Expr,
    v: Pair,
    w: Pair,
    region: Region,
) -> sp.Expr | None:
    """Return ∫ v**(α - 1) w**(β - 1) dv between the two values of `v`, where w = 1 - v."""
    for power, other_power, bounds in ((alpha, beta, v), (beta, alpha, w[::-1])):
        if other_power - 1 in SMALL_INTEGERS:
            return sp.Add(
                *(
                    (-1) ** i
                    * sp.binomial(other_power - 1, i)
                    * integrate_power(power + i, 0, bounds).value
                    for i in range(other_power)
                )
            )
    if alpha == beta == sp.S.Half:
        angles = [
            sp.atan(
                mark_atomic(
                    combine_powers(
                        sp.sqrt(simplify_closed_form(s / c, region) if c else sp.oo), region
                    )
                )
            )
            for s, c in zip(v, w, strict=True)
        ]
        return 2 * (angles[1] - angles[0])
    if find_constant_sign(alpha, region) != 1 or find_constant_sign(beta, region) != 1:
        return None
    cdf_values = [
        sp.betainc_regularized(alpha, beta, 0, mark_atomic(bound)) if bound else ZERO for bound in v
    ]
    return (
        sp.gamma(alpha) * sp.gamma(beta) / sp.gamma(alpha + beta) * (cdf_values[1] - cdf_values[0])
    )
