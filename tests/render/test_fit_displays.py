"""The summary, data frame, distribution, derivation and plot of a fit."""

import sys

import matplotlib
import numpy as np
import pytest
from pytest import approx
from scipy import stats

from symmle import Model, models
from symmle.analysis.empirical import estimate_empirical_distribution

matplotlib.use("Agg")

HOURS = 80 * np.random.default_rng(0).weibull(2, 30)
MARKUP_NAME = "<b>$x^$"


def fit_nonparametric(data, **arguments):
    fit = models.exponential.fit(data, **arguments)
    ((_, dataset),) = fit.record.observations.iterate_datasets()
    return estimate_empirical_distribution(dataset)


def test_summary_counts_each_kind_of_observation():
    fit = models.exponential.fit([1, 2, 0, 3], upper=[1, np.inf, 2, 5], weights=[5, 4, 3, 2])
    assert "14 (5 exact, 4 right-censored, 3 left-censored, 2 interval-censored)" in fit.summary()
    assert str(fit) == repr(fit) == fit.summary()


def test_summary_counts_left_truncated_observations():
    fit = models.exponential.fit([2, 4, 5], entry=[0, 1, 3])
    assert "3 (3 exact, 0 censored; 2 left-truncated)" in fit.summary()


def test_summary_explains_boundary_prior_and_failure():
    assert "on the boundary" in models.uniform.fit(HOURS).summary()
    assert "1/lam (default, improper" in models.exponential.fit(HOURS, "wf87").summary()
    with pytest.warns(RuntimeWarning):
        fit = models.exponential.fit([[1.0], [np.nan]], axis=1, nan_policy="omit")
    assert "No estimate for 1 of the samples (empty)" in fit.summary()


def test_names_and_group_labels_are_escaped():
    model = Model("r*exp(-r*x)", support="(0, oo)", params={"r": "(0, oo)"}, name=MARKUP_NAME)
    fit = model.fit(HOURS, by=[MARKUP_NAME, "plain"] * 15)
    assert fit._repr_html_().count("&lt;b&gt;") == 2 and "$x" not in fit._repr_html_()
    fit.plot().canvas.draw()


def test_frame_has_row_per_parameter_or_group():
    frame = models.exponential.fit(HOURS).to_frame()
    assert frame.loc["lam"].tolist() == approx([1 / HOURS.mean(), 1 / HOURS.mean() / 30**0.5])
    model = Model("n*exp(-n*x)", support="(0, oo)", params={"n": "(0, oo)"})
    frame = model.fit([1, 3, 4], by=["b", "b", "a"]).to_frame()
    assert frame.loc["b", ["n", "n_", "status"]].tolist() == [approx(0.5), 2, "ok"]


def test_continuous_distribution_matches_scipy():
    fit = models.gamma.fit(HOURS)
    actual, expected = fit.distribution, stats.gamma(fit.params["a"], scale=fit.params["s"])
    for name in "pdf", "cdf", "sf":
        x = [-1, 20, 3000]
        assert getattr(actual, name)(x) == approx(getattr(expected, name)(x), rel=1e-8, abs=0)
    assert [actual.ppf(0.3), actual.isf(1e-20)] == approx([expected.ppf(0.3), expected.isf(1e-20)])
    assert actual.stats("mvsk") == approx(expected.stats("mvsk"))
    assert stats.kstest(actual.rvs(2000, random_state=0), expected.cdf).pvalue > 0.01


def test_discrete_distribution_handles_known_values_and_boundary_estimate():
    actual, expected = models.binomial.fit([1, 3], known={"N": 5}).distribution, stats.binom(5, 0.4)
    for name in "pmf", "cdf", "sf":
        x = [-1, 0, 1.5, 5, 6]
        assert getattr(actual, name)(x) == approx(getattr(expected, name)(x))
    assert (actual.ppf(0.9), actual.mean()) == approx((expected.ppf(0.9), 2))
    assert models.bernoulli.fit([0, 0]).distribution.pmf([0, 1]) == approx([1, 0], abs=1e-11)


def test_fit_derivation_includes_statistic_and_estimate():
    text = str(models.exponential.fit([1, 2, 5]).derivation())
    result_section = text[text.index("The numbers") :]
    assert "= 8" in result_section and "= 0.375" in result_section


def test_kaplan_meier_estimate_handles_censoring_and_left_truncation():
    censored = np.arange(30) % 3 == 0
    estimate = fit_nonparametric(HOURS, censored=censored)
    expected = stats.ecdf(stats.CensoredData.right_censored(HOURS, censored)).cdf
    assert np.cumsum(estimate.mass) == approx(expected.evaluate(estimate.right))
    # Two are at risk at time 2, and the third enters after it.
    assert fit_nonparametric([2, 4, 5], entry=[0, 1, 3]).mass == approx([1 / 2, 1 / 4, 1 / 4])


def test_turnbull_estimate_maximizes_likelihood():
    # The likelihood is p²(p + q)q on the innermost intervals.
    estimate = fit_nonparametric([0, 0, 2], upper=[1, 3, 3], weights=[2, 1, 1])
    assert (estimate.left.tolist(), estimate.right.tolist()) == ([0, 2], [1, 3])
    assert estimate.mass == approx([2 / 3, 1 / 3], abs=1e-6)


@pytest.mark.parametrize(
    "name, data, arguments, panel_count",
    [
        ("weibull", HOURS, {"censored": HOURS > 90, "entry": HOURS / 4}, 5),
        ("exponential", HOURS // 20 * 20, {"upper": HOURS // 20 * 20 + 20}, 4),
        ("binomial", [1, 5, 9], {"known": {"N": [4, 20, 30]}, "weights": [3, 2, 1]}, 4),
        ("bernoulli", [0, 0], {}, 4),
    ],
)
def test_plot_draws_every_panel(name, data, arguments, panel_count):
    figure = getattr(models, name).fit(data, **arguments).plot()
    figure.canvas.draw()
    assert len(figure.axes) == panel_count and all(axes.lines for axes in figure.axes)


def test_plot_error_names_missing_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"(?i)plot.* needs matplotlib"):
        models.exponential.fit(HOURS).plot()
