"""Single integrals with error estimates, and product rules."""

import math

import numpy as np
import pytest
from numpy import exp, inf, log, pi
from scipy.special import gammaln, zeta

from symmle.numerics.quadrature.estimation import (
    estimate_integral,
    estimate_mass,
    find_sign_changes,
)
from symmle.numerics.quadrature.product_rule import (
    Axis,
    build_centred_product_rule,
    estimate_joint_integral,
)

TOLERANCE = 1e-9
INTEGER = {"integer": True}
CONVERGENT = {
    "weak pole at 0": (lambda x: -0.99 * log(x), 0, 1, {}, 100),
    "pole at 1": (lambda x: -0.9 * log(1 - x), 0, 1, {}, 10),
    "heavy tail": (lambda x: -1.01 * log(1 + x), 0, inf, {}, 100),
    "large scale": (lambda x: -x / 1e40, 0, inf, {}, 1e40),
    "distant peak": (lambda x: -1e6 * (x - 1e6) ** 2, 0, inf, {"breaks": [1e6]}, pi**0.5 / 1e3),
    "overflow in the tail": (
        lambda x: 18.9 * log(x) - log(1 + x**20),
        *(0, inf, {}),
        pi / 20 / math.sin(0.995 * pi),
    ),
    "cancellation at 0": (lambda x: -0.9 * log(1 - exp(-x)) - x, 0, inf, {}, 10),
    "power series": (lambda x: -1.1 * log(x), 1, inf, INTEGER, zeta(1.1)),
    "two-sided series": (lambda x: -log(1 + x * x), -inf, inf, INTEGER, pi / math.tanh(pi)),
    "series of large scale": (lambda x: -x / 1e20, 0, inf, INTEGER, 1e20),
    "periodic terms": (lambda x: log(1 + 4 * (x % 100 == 0)), 1, 20_000, INTEGER, 20_800),
}
DIVERGENT = {
    "logarithmic tail": (lambda x: -log(1 + x), 0, inf, {}),
    "pole at 1": (lambda x: -log(1 - x), 0, 1, {}),
    "interior pole": (lambda x: -x - log(abs(x - 3)), 0, inf, {"breaks": [3]}),
    "tail of negligible size": (lambda x: log(exp(-x) + 1e-14 / (1 + x)), 0, inf, {}),
    "harmonic series": (lambda x: -log(x), 1, inf, INTEGER),
}


@pytest.mark.parametrize("name", CONVERGENT)
def test_mass_matches_closed_form(name):
    log_f, lower, upper, options, expected = CONVERGENT[name]
    estimate = estimate_mass(log_f, lower, upper, TOLERANCE, **options)
    assert estimate.error < 1e-4
    assert estimate.value * exp(estimate.log_scale) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("name", DIVERGENT)
def test_divergence_is_detected(name):
    log_f, lower, upper, options = DIVERGENT[name]
    estimate = estimate_mass(log_f, lower, upper, TOLERANCE, **options)
    assert estimate.is_divergent
    assert estimate.error == inf


@pytest.mark.parametrize("integer", [False, True])
def test_log_log_divergence_has_no_finite_estimate(integer):
    estimate = estimate_mass(
        lambda x: -log((x + 2) * log(x + 2)), 1, inf, TOLERANCE, integer=integer
    )
    assert estimate.error == inf


@pytest.mark.parametrize("width", [1e-13, 1e-16])
def test_peak_narrower_than_doubles_is_not_divergent(width):
    estimate = estimate_mass(lambda x: -(((x - 1) / width) ** 2), -inf, inf, TOLERANCE, breaks=[1])
    assert not estimate.is_divergent


def test_signed_integral_is_relative_to_integral_of_absolute_value():
    estimate = estimate_integral(lambda x: (log(abs(x)), np.sign(x)), -1, 3, TOLERANCE, breaks=[0])
    assert (exp(estimate.log_scale), estimate.value) == pytest.approx((5, 4 / 5))


def test_error_covers_interval_where_integrand_is_undefined():
    estimate = estimate_integral(lambda x: (np.where(x < 2, -x, np.nan), 1.0), 0, inf, TOLERANCE)
    assert estimate.error > exp(-2)


def test_empty_sum_is_zero():
    estimate = estimate_integral(lambda x: (x, 1.0), 3, 2, TOLERANCE, integer=True)
    assert (estimate.value, estimate.error) == (0, 0)


def test_sign_changes_are_located_to_rounding_error():
    zeros = find_sign_changes(lambda x: x * x - 2, -inf, inf)
    assert zeros == pytest.approx([-(2**0.5), 2**0.5], rel=1e-14)


def test_product_rule_integrates_over_simplex():
    axes = [Axis(lambda *earlier: (0.0, 1.0 - sum(earlier)), is_integer=False)] * 3
    total, error = estimate_joint_integral(lambda a, b, c: log(a * b**2 * c), axes)
    assert total == pytest.approx(2 / math.factorial(7), rel=1e-6)
    assert error < 1e-3 * total


def test_centred_product_rule_finds_distant_mass():
    def compute_log_density(x, k):
        return -((x - 1e6) ** 2) / 2 - log(2 * pi) / 2 + k * log(500) - 500 - gammaln(k + 1)

    axes = [Axis(lambda: (-inf, inf), is_integer=False), Axis(lambda x: (0, inf), is_integer=True)]
    observations = np.array([[1e6 - 1, 1e6, 1e6 + 1], [480, 500, 520]])
    rule = build_centred_product_rule(axes, 80_000, observations)
    assert rule.integrate_exponential(compute_log_density) == pytest.approx(1, rel=1e-6)
