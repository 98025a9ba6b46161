"""Confidence intervals for estimates that a support endpoint determines."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

from benchmarks.coverage import BOUNDARY_CASES, estimate_coverage
from symmle import Model, models

REAL, POSITIVE = "(-oo, oo)", "(0, oo)"
DATA = 2 + np.random.default_rng(0).uniform(size=30)


def compute_width_ratio(degrees_of_freedom, level=0.95):
    """Return the ratio of a uniform's width at the χ² threshold to its estimated width."""
    return np.exp(stats.chi2.ppf(level, degrees_of_freedom) / (2 * len(DATA)))


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_uniform_interval_is_exact(level):
    fit, upper = models.uniform.fit(DATA), DATA.max() / (1 - level) ** (1 / len(DATA))
    assert fit.conf_int(level)["theta"] == approx((DATA.max(), upper))
    assert fit.transform("1/theta").conf_int(level) == approx((1 / upper, 1 / DATA.max()))


def test_integer_endpoint_has_two_degrees_of_freedom():
    assert models.discrete_uniform.fit([19, 40, 42, 60]).conf_int()["k"] == (60, 126)


@pytest.mark.parametrize(
    ("density", "support", "params", "centre", "width"),
    [
        ("1/(2*h)", "[m - h, m + h]", {"m": REAL, "h": POSITIVE}, "m", "2*h"),
        ("1/w", "[a, a + w]", {"w": POSITIVE, "a": REAL}, "a + w/2", "w"),
        ("1/(b - a)", "[a, b]", {"a": REAL, "b": "(a, oo)"}, "(a + b)/2", "b - a"),
        ("1/(2*m*c)", "[m*(1 - c), m*(1 + c)]", {"m": POSITIVE, "c": "(0, 1)"}, "m", "2*m*c"),
    ],
)
def test_width_has_four_degrees_of_freedom_and_centre_two(density, support, params, centre, width):
    fit, sample_range = Model(density, support=support, params=params).fit(DATA), np.ptp(DATA)
    assert fit.transform(width).conf_int() == approx(
        (sample_range, sample_range * compute_width_ratio(4))
    )
    half_width = sample_range * compute_width_ratio(2) / 2
    assert fit.transform(centre).conf_int() == approx(
        (DATA.max() - half_width, DATA.min() + half_width)
    )


def test_regular_parameter_keeps_one_degree_of_freedom():
    fit = models.pareto.fit(DATA)
    intervals = fit.conf_int()
    for a in intervals["a"]:
        loglik_drop = fit.loglik - stats.pareto.logpdf(DATA, a, scale=DATA.min()).sum()
        assert 2 * loglik_drop == approx(stats.chi2.ppf(0.95, 1))
    xm = intervals["xm"][0]
    loglik_drop = (
        fit.loglik - stats.pareto.logpdf(DATA, 1 / np.log(DATA / xm).mean(), scale=xm).sum()
    )
    assert 2 * loglik_drop == approx(stats.chi2.ppf(0.95, 2))


def test_endpoint_that_is_a_parameter_product_has_two_degrees_of_freedom():
    params = {"s": POSITIVE, "b": POSITIVE}
    model = Model("exp(-x/s)/(s*(1 - exp(-b)))", support="[0, b*s]", params=params)
    data = stats.truncexpon.rvs(3, size=60, random_state=0)
    fit = model.fit(data)
    low, high = fit.transform("b*s").conf_int()
    profile = optimize.minimize_scalar(
        lambda s: -stats.truncexpon.logpdf(data, high / s, scale=s).sum(), bounds=(0.3, 5)
    )
    assert low == approx(data.max())
    assert 2 * (fit.loglik + profile.fun) == approx(stats.chi2.ppf(0.95, 2))


@pytest.mark.parametrize("method", ["wald", "bootstrap"])
def test_wald_and_bootstrap_intervals_of_endpoint_are_nan_with_warning(method):
    with pytest.warns(RuntimeWarning, match="interval of xm is NaN.*end of the support"):
        intervals = models.pareto.fit(DATA).conf_int(method=method, reps=100, rng=0)
    assert np.isnan(intervals["xm"]).all() and np.isfinite(intervals["a"]).all()


def test_plot_shows_the_calibrated_interval():
    title = models.uniform.fit(DATA).plot().axes[-1].get_title()
    assert f"{DATA.max() * compute_width_ratio(2):.4g}]" in title


@pytest.mark.parametrize("name", BOUNDARY_CASES)
def test_coverage_is_nominal(name):
    assert all(
        0.935 <= coverage <= 0.965 for coverage in estimate_coverage(name, 8000, n=40).values()
    )


@pytest.mark.parametrize("shift", [4e9, -1.7e12])
def test_intervals_are_equivariant_under_large_shift(shift):
    data = np.array([0.5, 1.25, 0.75, 3.5, 6.0])
    unshifted, shifted = (
        models.shifted_exponential.fit(x).conf_int() for x in (data, data + shift)
    )
    assert shifted["s"] == approx(unshifted["s"], rel=1e-3)
    assert np.subtract(shifted["mu"], shift) == approx(unshifted["mu"], abs=1e-3)
