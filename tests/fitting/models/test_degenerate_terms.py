"""Terms that are 0⁰ for some rows, and finite differences on a scale far below a parameter's."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

from symmle import DataError, Model

POSITIVE, COUNT_SUPPORT = "(0, oo)", "{0..oo}"
MODEL_ARGUMENTS = {"params": {"k": POSITIVE}, "known": {"t": "[0, oo)"}}


@pytest.mark.parametrize("pmf", ["dpois(x, k*t)", "exp(xlogy(x, k*t) - k*t - gammaln(x + 1))"])
def test_zero_count_at_zero_exposure_has_probability_one(pmf):
    model = Model(pmf, support=COUNT_SUPPORT, **MODEL_ARGUMENTS)
    fit = model.fit([0, 2, 3], known={"t": [0, 1, 2]})
    assert fit.params["k"] == approx(5 / 3)
    assert fit.loglik == approx(stats.poisson.logpmf([2, 3], [5 / 3, 10 / 3]).sum())
    with pytest.raises(DataError, match="density is 0 at x = 1"):
        model.fit([1, 2, 3], known={"t": [0, 1, 2]})


def test_control_group_at_zero_dose_does_not_affect_estimate():
    model = Model("dbinom(x, 10, 1 - exp(-k*t))", support="{0..10}", **MODEL_ARGUMENTS)
    expected = optimize.brentq(lambda k: 4 / np.expm1(k) + 14 / np.expm1(2 * k) - 12, 0.1, 2)
    assert model.fit([0, 4, 7], known={"t": [0, 1, 2]}).params["k"] == approx(expected)


def test_series_with_zero_to_the_zero_term_matches_direct_sum():
    pmf = "Sum(dpois(j, 1)*dpois(x, j*k), (j, 0, oo))"
    data, j = np.array([0, 0, 1, 2, 3, 5, 0, 4, 7]), np.arange(40)[:, None]
    fit = Model(pmf, support=COUNT_SUPPORT, params={"k": POSITIVE}).fit(data)
    terms = stats.poisson.pmf(j, 1) * stats.poisson.pmf(data, j * fit.params["k"])
    assert fit.loglik == approx(np.log(terms.sum(axis=0)).sum())


@pytest.mark.parametrize("centre", [1e3, 5e4])
def test_finite_differences_are_accurate_for_large_positive_location(centre):
    density = "exp(-(x - m)^4/s^4)/Integral(exp(-(t - m)^4/s^4), (t, 0, oo))"
    model = Model(density, support=POSITIVE, params={"m": POSITIVE, "s": POSITIVE})
    data = np.random.default_rng(0).normal(centre, 3, 40)
    m = optimize.brentq(lambda m: np.sum((data - m) ** 3), data.min(), data.max())
    fit = model.fit(data)
    assert fit.params["m"] - centre == approx(m - centre, abs=1e-5)
    assert fit.params["s"] == approx((4 * np.mean((data - m) ** 4)) ** 0.25, rel=1e-5)
