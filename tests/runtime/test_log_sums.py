"""Sums of logarithms computed through products, against mpmath."""

import mpmath
import numpy as np
import pytest

from symmle.runtime.data import log_sums
from symmle.runtime.data.sample import build_reducers

GENERATORS = {
    "ordinary": lambda rng, shape: rng.exponential(size=shape),
    "products overflow": lambda rng, shape: 10 ** rng.uniform(100, 200, shape),
    "products underflow and recover": lambda rng, shape: 10 ** rng.uniform(-170, 170, shape),
    "tiny": lambda rng, shape: 1e-12 * rng.random(shape),
    "near one": lambda rng, shape: 1 + 1e-9 * rng.random(shape),
    "mixed magnitudes": lambda rng, shape: rng.random(shape) ** 30,
}


@pytest.fixture(autouse=True)
def force_products(monkeypatch):
    monkeypatch.setattr(log_sums, "_MIN_PRODUCT_SIZE", 1)


def compute_reference(function, u):
    """Return the sums along the last axis of `function(u)` and of its absolute value."""
    with mpmath.workdps(40):
        terms = np.frompyfunc(lambda value: function(mpmath.mpf(value)), 1, 1)(u)
        return np.asarray(terms.sum(-1), float), np.asarray(abs(terms).sum(-1), float)


@pytest.mark.parametrize("shape", [(203,), (4, 5), (4, 50), (3, 100)])
@pytest.mark.parametrize("scenario", GENERATORS)
@pytest.mark.parametrize("name", ["log", "log1p"])
def test_sum_of_logs_has_small_relative_error(name, scenario, shape):
    u = GENERATORS[scenario](np.random.default_rng(0), shape)
    log_sum = getattr(log_sums, f"sum_{name}")(u, build_reducers(shape[-1], None, u.ndim > 1)[0])
    expected, magnitude = compute_reference(getattr(mpmath, name), u)
    assert np.shape(log_sum) == shape[:-1]
    assert np.all(abs(log_sum - expected) < 1e-13 * magnitude)


@pytest.mark.parametrize("spread", [1, 40, 1000])
def test_sum_softplus_is_accurate_beyond_the_clipped_exponent(spread):
    u = spread * np.random.default_rng(0).normal(size=200)
    log_sum = log_sums.sum_softplus(
        u, np.exp(np.minimum(u, 150)), build_reducers(200, None, False)[0]
    )
    assert log_sum == pytest.approx(
        compute_reference(lambda z: mpmath.log1p(mpmath.exp(z)), u)[0], rel=1e-13
    )


def test_sum_log_is_nan_for_two_negative_values():
    with np.errstate(invalid="ignore"):
        log_sum = log_sums.sum_log(np.array([-2.0, -3.0, 5.0]), build_reducers(3, None, False)[0])
    assert np.isnan(log_sum)


def test_sum_log_applies_weights():
    total, _ = build_reducers(2, np.array([3.0, 0.5]), False)
    assert log_sums.sum_log(np.array([2.0, 9.0]), total) == pytest.approx(np.log(24))
