"""A batched fit (`axis` or `by`) equals separate fits of its samples."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from symmle import FitError, models
from tests.fitting import assert_matches_single_fit

TRUE_PARAMS = {
    "weibull": {"k": 1.7, "lam": 30.0},
    "gamma": {"a": 2.5, "s": 0.01},
    "logistic": {"mu": -40.0, "s": 3.0},
    "cauchy": {"mu": 2.0, "s": 0.5},
    "student_t": {"mu": 2.0, "s": 0.5, "nu": 3.0},
    "gev": {"mu": 4.0, "sigma": 0.2, "xi": 0.1},
    "laplace": {"mu": 1.0, "b": 2.0},
    "pareto": {"a": 3.0, "xm": 2.0},
    "von_mises": {"mu": 3.1, "kappa": 2.0},
    "bernoulli": {"p": 0.05},
    "negative_binomial": {"r": 4.0, "p": 0.6},
    "zero_inflated_poisson": {"w": 0.05, "lam": 2.0},
}


def fit_without_warnings(model, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return model.fit(*arguments, **options)


def assert_same_outcome(model, batch, index, *arguments, **options):
    """Assert that sample `index` of `batch` equals a single fit, or that both fits fail."""
    if batch.status[index] in ("ok", "boundary"):
        assert_matches_single_fit(batch, index, model.fit(*arguments, **options))
    else:
        with pytest.raises(FitError):
            model.fit(*arguments, **options)


@pytest.mark.parametrize("name", TRUE_PARAMS)
def test_batch_matches_single_fits(name):
    model = getattr(models, name)
    data = model.sample((16, 40), TRUE_PARAMS[name], rng=1)
    batch = fit_without_warnings(model, data, axis=1)
    for row, sample in enumerate(data):
        assert_same_outcome(model, batch, row, sample)


@pytest.mark.parametrize("name", TRUE_PARAMS)
def test_ragged_weighted_groups_match_single_fits(name):
    model, rng = getattr(models, name), np.random.default_rng(2)
    labels = rng.choice(list("abcde"), 400, p=[0.06, 0.09, 0.1, 0.25, 0.5])
    data, weights = model.sample(400, TRUE_PARAMS[name], rng=rng), rng.integers(0, 4, 400)
    batch = fit_without_warnings(model, data, by=labels, weights=weights)
    assert list(batch.groups) == list("abcde")
    for row, label in enumerate(batch.groups):
        assert_same_outcome(model, batch, row, np.repeat(data, weights * (labels == label)))


@pytest.mark.parametrize("method", ["wf87", "wf87obs", "fourth", "cox_snell", "firth"])
def test_batch_matches_single_fits_for_each_method(method):
    data = models.weibull.sample((5, 20), TRUE_PARAMS["weibull"], rng=3)
    batch = models.weibull.fit(data.T, method, axis=0)
    for row, sample in enumerate(data):
        assert_matches_single_fit(batch, row, models.weibull.fit(sample, method))


@pytest.mark.parametrize("name", ["weibull", "gamma", "gev", "pareto", "negative_binomial"])
def test_censored_batch_matches_single_fits(name):
    model, rng = getattr(models, name), np.random.default_rng(4)
    data = model.sample((4, 60), TRUE_PARAMS[name], rng=rng).astype(float)
    censoring_types = rng.choice(3, data.shape, p=[0.7, 0.2, 0.1]) * np.array([[0], [1], [1], [1]])
    upper = np.choose(censoring_types, [data, np.inf, data + 1])
    batch = fit_without_warnings(model, data, upper=upper, axis=1)
    for row, sample in enumerate(data):
        assert_same_outcome(model, batch, row, sample, upper=upper[row])


def test_grid_with_missing_values_keeps_shape_and_warns_once():
    data = stats.gumbel_r(10, 2).rvs((30, 2, 3), random_state=5)
    data[:7, 0, 1], data[:, 1, 2], data[:, 1, 0] = np.nan, np.nan, 4.0
    with pytest.warns(RuntimeWarning, match="2 of 6 samples") as caught:
        fit = models.gumbel.fit(np.ma.masked_invalid(data), axis=0, nan_policy="omit")
    assert len(caught) == 1
    assert fit.n.tolist() == [[30, 23, 30], [30, 30, 0]]
    assert fit.status.tolist() == [["ok", "ok", "ok"], ["unbounded", "ok", "empty"]]
    assert np.isnan(fit.params["mu"][1, [0, 2]]).all()
    expected = stats.gumbel_r.fit(data[7:, 0, 1])
    assert (fit.params["mu"][0, 1], fit.params["b"][0, 1]) == pytest.approx(expected)


def test_known_values_broadcast_along_the_axis():
    trials, successes = np.array([10, 20, 30]), np.array([[1, 2, 3], [5, 10, 15]])
    fit = models.binomial.fit(successes, known={"N": trials}, axis=1)
    assert fit.params["p"] == pytest.approx([0.1, 0.5])


def test_grouped_pandas_column_omits_missing_values():
    frame = pd.DataFrame({"x": pd.array([1, 3, None, 8], "Int64"), "g": ["b", "b", "a", "a"]})
    fit = models.poisson.fit(frame.x, by=frame.g, nan_policy="omit")
    assert (list(fit.groups), list(fit.params["lam"])) == (["a", "b"], pytest.approx([8, 2]))


def test_mutating_group_labels_after_fit_does_not_change_intervals():
    frame = pd.DataFrame({"x": [3, 5, 4, 9, 7, 8], "N": 12, "g": [0, 0, 0, 1, 1, 1]})
    labels = frame.g.to_numpy(copy=True)
    fit = models.binomial.fit(frame.x, by=labels, known=frame[["N"]])
    original_intervals = fit.conf_int()
    labels[:] = labels[::-1].copy()
    assert fit.params["p"] == pytest.approx([1 / 3, 2 / 3])
    np.testing.assert_equal(fit.conf_int(), original_intervals)


def test_large_batch_matches_small_batches():
    """The batch is large enough for several threads, and the shifted rows need multiprecision."""
    x = np.random.default_rng(0).logistic(size=(30_000, 30))
    x[::5000] += 1e13
    batch_fit = models.logistic.fit(x, axis=1)
    chunk_scales = [models.logistic.fit(chunk, axis=1).params["s"] for chunk in np.split(x, 20)]
    assert batch_fit.params["s"] == pytest.approx(np.concatenate(chunk_scales), rel=1e-8)
