"""A profile interval spans every connected component of the likelihood-ratio region."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

from symmle import Model, models

REAL, POSITIVE = "(-oo, oo)", "(0, oo)"
CRITICAL_DROP = stats.chi2.ppf(0.95, 1) / 2


def find_grid_interval(grid, loglik):
    """Return the range of the accepted grid points, and whether that set is disconnected."""
    accepted_indices = np.flatnonzero(loglik >= loglik.max() - CRITICAL_DROP)
    return (grid[accepted_indices[0]], grid[accepted_indices[-1]]), np.diff(
        accepted_indices
    ).max() > 1


def test_cauchy_location_matches_a_grid_in_a_batch():
    samples = 6 * stats.cauchy.rvs(size=(40, 4), random_state=0).clip(-8, 8)
    fit, grid = models.cauchy.fix(s=1).fit(samples, axis=1), np.linspace(-60, 60, 24_001)
    intervals, disconnected_count = np.transpose(fit.conf_int()["mu"]), 0
    for data, interval in zip(samples, intervals, strict=True):
        loglik = -np.log1p((data - grid[:, None]) ** 2).sum(axis=1)
        expected, is_disconnected = find_grid_interval(grid, loglik)
        disconnected_count += is_disconnected
        assert interval == approx(expected, abs=0.01)
    assert disconnected_count > 5


def test_interval_spans_both_symmetric_maxima():
    fit = models.cauchy.fix(s=1).fit([-10, 10])
    low, high = fit.conf_int()["mu"]
    assert low == approx(-high) and high > 10
    assert fit.transform("2*mu + 1").conf_int() == approx((2 * low + 1, 2 * high + 1))


def test_interval_excludes_label_switched_mixture_optimum():
    density = "(w*exp(-(x - a)^2/2) + (1 - w)*exp(-(x - b)^2/2))/sqrt(2*pi)"
    model = Model(density, support=REAL, params={"w": "(0, 1)", "a": REAL, "b": REAL})
    rng = np.random.default_rng(0)
    intervals = model.fit(np.r_[rng.normal(0, 1, 25), rng.normal(20, 1, 100)]).conf_int()
    widths = sorted(np.ptp(intervals[name]) for name in "ab")
    assert widths == approx(2 * np.sqrt(2 * CRITICAL_DROP) / np.array([10, 5]))


def test_accepted_limit_beyond_local_minimum_makes_interval_unbounded():
    unbounded_count = 0
    for data in stats.skewnorm.rvs(3, size=(12, 40), random_state=1):
        c, location, scale = stats.skewnorm.fit(data)
        local_loglik = stats.skewnorm.logpdf(data, c, location, scale).sum()
        half_normal_loglik = stats.halfnorm.logpdf(data, *stats.halfnorm.fit(data)).sum()
        if 0 < c < 50 and half_normal_loglik < local_loglik:
            upper = models.skew_normal.fit(data).conf_int()["a"][1]
            assert (upper == np.inf) == (local_loglik - half_normal_loglik < CRITICAL_DROP)
            unbounded_count += upper == np.inf
    assert unbounded_count


@pytest.mark.parametrize("seed", range(4))
def test_integer_change_point_matches_enumeration(seed):
    rate = "Piecewise((a, t <= k), (b, True))"
    params = {"k": "{1..39}", "a": POSITIVE, "b": POSITIVE}
    model = Model(f"{rate}*exp(-{rate}*x)", support=POSITIVE, params=params, known={"t": REAL})
    times, change_points = np.arange(1, 41), np.arange(1, 40)
    data = np.random.default_rng(seed).exponential(np.where(times <= 20, 1, 2.5))
    loglik = np.array(
        [-k * np.log(data[:k].mean()) - (40 - k) * np.log(data[k:].mean()) for k in change_points]
    )
    expected, _ = find_grid_interval(change_points, loglik)
    assert model.fit(data, known={"t": times}).conf_int()["k"] == expected


def test_sampling_weights_default_to_wald_and_scale_the_profile():
    rng = np.random.default_rng(0)
    data, weights = rng.poisson(3, 400), rng.uniform(0.1, 5, 400)
    fit = models.poisson.fit(data, weights=weights, weight_type="sampling")
    mean = np.average(data, weights=weights)
    stderr = np.linalg.norm(weights * (data - mean)) / weights.sum()
    assert fit.conf_int()["lam"] == approx(stats.norm(mean, stderr).interval(0.95))
    assert np.ptp(fit.conf_int(method="profile")["lam"]) == approx(2 * 1.96 * stderr, rel=1e-3)


def test_profile_plot_covers_disconnected_region():
    data = np.array([-10, 0, 0.5, 10, 10.6])
    fit = models.cauchy.fix(s=1).fit(data)
    grid, relative_loglik = fit.plot().axes[-1].lines[0].get_data()
    assert relative_loglik == approx(
        stats.cauchy.logpdf(data - grid[:, None]).sum(axis=1) - fit.loglik
    )
    assert grid[0] < -0.9 and grid[-1] > 10.7


@pytest.mark.filterwarnings("ignore:.*samples have no estimate")
def test_upper_endpoint_is_infinite_iff_pareto_limit_is_accepted():
    samples = stats.burr12.rvs(4, 0.6, size=(40, 20), random_state=0)
    fit = models.burr.fit(samples, axis=1)
    log_samples, is_ok = np.log(samples), fit.status == "ok"
    pareto_loglik = -20 * (
        1 + np.log(log_samples.mean(axis=1) - log_samples.min(axis=1))
    ) - log_samples.sum(axis=1)
    lower, upper = (endpoints[is_ok] for endpoints in fit.conf_int()["c"])
    assert (lower > 0).all() and 0 < np.isinf(upper).sum() < len(upper)
    assert np.isinf(upper).tolist() == (fit.loglik - pareto_loglik < CRITICAL_DROP)[is_ok].tolist()


def test_saddle_point_does_not_extend_an_interval():
    data = stats.skewnorm.rvs(3, size=40, random_state=1)
    fit = models.skew_normal.fit(data)
    w = fit.conf_int()["w"][0]
    profile = optimize.minimize(
        lambda v: -stats.skewnorm.logpdf(data, v[0], v[1], w).sum(), [1, 0.5]
    )
    assert fit.loglik + profile.fun == approx(CRITICAL_DROP, abs=1e-4)
