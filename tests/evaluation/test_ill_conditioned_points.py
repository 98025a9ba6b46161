"""The `evaluate_*` functions where a formula overflows or cancels in double precision."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from symmle import Model

POSITIVE, REAL = "(0, oo)", "(-oo, oo)"
TILTED_UNIFORM = Model("t*exp(t*x)/(exp(t) - 1)", support="[0, 1]", params={"t": REAL})


@pytest.mark.parametrize("t", [150.0, 250.0, 720.0, 1e5])
def test_overflowing_normalizer_of_unknown_sign(t):
    x = 1 - 1 / t
    assert_allclose(TILTED_UNIFORM.evaluate_log_density(x, {"t": t}), np.log(t) - 1)
    assert_allclose(TILTED_UNIFORM.evaluate_observed_information(x, {"t": t}), t**-2, rtol=1e-4)
    assert_allclose(TILTED_UNIFORM.evaluate_cdf(x, {"t": t}), np.exp(-1))


def test_fit_with_overflowing_normalizer():
    x = 1 - np.random.default_rng(0).exponential(1e-3, 100)
    assert TILTED_UNIFORM.fit(x).params["t"] == pytest.approx(1 / (1 - x.mean()), rel=1e-8)
    alternating = Model(
        "r^x/factorial(x)*(1 + c*(-1)^x)/(exp(r) + c*exp(-r))",
        support="{0..oo}",
        params={"r": POSITIVE, "c": "(-1, 1)"},
    )
    counts = np.random.default_rng(0).poisson(800, 100)
    expected = {"r": counts.mean(), "c": np.mean((-1.0) ** counts)}
    assert alternating.fit(counts).params == pytest.approx(expected)


@pytest.mark.parametrize("t", [1e-3, 2.0])
def test_survival_beside_finite_end(t):
    distance = 2.0**-40
    actual = TILTED_UNIFORM.evaluate_survival(1 - distance, {"t": t})
    assert_allclose(actual, np.expm1(-t * distance) / np.expm1(-t), rtol=1e-10)


def test_fisher_near_removable_singularity_at_bound():
    cardioid = Model(
        "(1 + 2*r*cos(x - m))/(2*pi)",
        support="(-pi, pi]",
        params={"r": "[0, 1/2)", "m": "(-pi, pi]"},
    )
    actual = cardioid.evaluate_fisher({"r": [0, 1e-12, 1e-9, 1e-6], "m": 1})
    assert_allclose(actual[:, 0, 0], 2, rtol=1e-9)


@pytest.mark.parametrize("weight", [0.0, 1e-13, 1 - 1e-13, 1.0])
def test_mixture_information_at_extreme_weight(weight):
    mixture = Model(
        "w*a*exp(-a*x) + (1 - w)*b*exp(-b*x)",
        support=POSITIVE,
        params={"w": "[0, 1]", "a": POSITIVE, "b": POSITIVE},
    )
    x = np.array([0.3, 1.0, 2.0, 5.0, 1.0])
    first, second = stats.expon.pdf(x, scale=1 / 4), stats.expon.pdf(x, scale=2)
    score = (first - second) / (weight * first + (1 - weight) * second)
    actual = mixture.evaluate_observed_information(x, {"w": weight, "a": 4, "b": 0.5})
    assert_allclose(actual[:, 0, 0], score**2, rtol=1e-10)


def test_small_derivative_at_removable_singularity():
    model = Model.from_cdf(
        "1 - exp(-r*((1 + x)^p - 1)/p)",
        support=POSITIVE,
        params={"r": POSITIVE, "p": "(-1, 1)"},
        defective=True,
    )
    x = np.array([1e-9, 1e-4, 1.0])
    actual = model.evaluate_observed_information(x, {"r": 1.5, "p": 0})
    assert_allclose(actual[:, 1, 1], 0.5 * np.log1p(x) ** 3, rtol=1e-7)


@pytest.mark.parametrize("unit", [1e-120, 1e-80, 1e80, 1e120])
def test_derivatives_in_extreme_units(unit):
    model = Model(
        "a*exp(-x/s)/(s*(1 - (1 - a)*exp(-x/s))^2)",
        support=POSITIVE,
        params={"a": POSITIVE, "s": POSITIVE},
    )
    expected = -mpmath.diff(
        lambda s: -1 / s - mpmath.log(s) - 2 * mpmath.log(1 + 2 * mpmath.exp(-1 / s)), 2, 2
    )
    actual = model.evaluate_observed_information(unit, {"a": 3, "s": 2 * unit})
    assert_allclose(actual[1, 1] * unit**2, float(expected), rtol=1e-10)


def test_finite_differences_far_in_the_tail():
    model = Model(
        "r^x/factorial(x)^v/Sum(r^j/factorial(j)^v, (j, 0, oo))",
        support="{0..oo}",
        params={"r": POSITIVE, "v": POSITIVE},
    )
    log_factorials = np.cumsum(np.log(np.r_[1, 1:100]))
    weights = np.exp(np.arange(100) * np.log(3) - 1.3 * log_factorials)
    expected = np.cov(log_factorials, aweights=weights, ddof=0)
    actual = model.evaluate_observed_information([0, 30, 300], {"r": 3, "v": 1.3})
    assert_allclose(actual[:, 1, 1], expected, rtol=1e-6)
