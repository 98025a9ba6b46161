"""Fractional weights, and the sandwich covariance of sampling weights."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import symmle
from symmle import DataError, Model, ModelError, models

RNG = np.random.default_rng(0)
TIMES, WEIGHTS = 3 * RNG.gamma(2, size=60), RNG.lognormal(size=60)


def fit_with_sampling_weights(model, data=TIMES, weights=WEIGHTS, **arguments):
    return model.fit(data, weights=weights, weight_type="sampling", **arguments)


def compute_mean_covariance(values, weights):
    """Return the linearised covariance of the weighted means of the rows of `values`."""
    values = np.atleast_2d(values)
    terms = weights * (values - np.average(values, 1, weights)[:, None]) / weights.sum()
    return terms @ terms.T


def test_fractional_weights_need_a_weight_type():
    with pytest.raises(DataError, match=r"weights\[1\] is 2.5, not an integer.*weight_type"):
        models.poisson.fit([1, 3], weights=[2, 2.5])
    with pytest.raises(DataError, match="weight_type"):
        models.poisson.fit([1, 3], weights=1e-20)
    with pytest.raises(DataError, match="weight_type must be"):
        models.poisson.fit([1, 3], weights=[1, 2], weight_type="survey")
    fit = models.poisson.fit([1, 3], weights=[2.5, 7], weight_type="frequency")
    assert (fit.n, fit.stderr["lam"]) == pytest.approx((9.5, 23.5**0.5 / 9.5))


def test_rounding_error_and_omitted_rows_do_not_make_weights_fractional():
    fit = models.poisson.fit([1, 3, None], weights=[0.07 * 100, 3.0, 0.5], nan_policy="omit")
    assert fit.n == pytest.approx(10)


def test_regression_matches_statsmodels():
    model = Model(
        "exp(x*(a + b*z) - exp(a + b*z))/x!",
        support="{0..oo}",
        params={"a": "(-oo, oo)", "b": "(-oo, oo)"},
        known={"z": "(-oo, oo)"},
    )
    z, counts = np.linspace(-1, 1, 60), np.floor(TIMES)
    glm = sm.GLM(counts, sm.add_constant(z), sm.families.Poisson(), var_weights=WEIGHTS)
    expected, fit = (
        glm.fit(cov_type="HC0", tol=1e-12),
        fit_with_sampling_weights(model, counts, known={"z": z}),
    )
    assert_allclose(list(fit.params.values()), expected.params, rtol=1e-7)
    assert_allclose(fit.cov, expected.cov_params(), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "family"), [("weibull", stats.weibull_min), ("gamma", stats.gamma)]
)
def test_censored_and_truncated_rows_have_one_score_each(name, family):
    censoring_types = np.arange(60) % 3
    upper, entry = (
        TIMES + np.array([0, 2, np.inf])[censoring_types],
        TIMES / 2 * (np.arange(60) % 2),
    )
    fit = fit_with_sampling_weights(getattr(models, name), upper=upper, entry=entry)

    def compute_terms(theta):
        distribution = family(theta[0], scale=theta[1])
        likelihood = np.where(
            censoring_types == 0,
            distribution.pdf(TIMES),
            distribution.sf(TIMES) - distribution.sf(upper),
        )
        return WEIGHTS * np.log(likelihood / distribution.sf(entry))

    theta = np.array(list(fit.params.values()))
    hessian = approx_hess(theta, lambda point: compute_terms(point).sum())
    influence = np.linalg.solve(hessian, approx_fprime(theta, compute_terms, centered=True).T)
    assert_allclose(fit.cov, influence @ influence.T, rtol=1e-4)
    assert "60 (20 exact, 20 right-censored, 20 interval-censored; 30" in fit.summary()
    assert "sampling" in fit.summary()


@pytest.mark.parametrize("scale", [1e-200, 1 / WEIGHTS.sum(), 1e307])
def test_results_do_not_depend_on_the_scale_of_the_weights(scale):
    expected, fit = (
        fit_with_sampling_weights(models.weibull),
        fit_with_sampling_weights(models.weibull, weights=scale * WEIGHTS),
    )
    assert fit.n == 60
    assert fit.params == pytest.approx(expected.params, rel=1e-9)
    assert_allclose([*fit.cov.flat, fit.bic], [*expected.cov.flat, expected.bic], rtol=1e-8)


@pytest.mark.parametrize("size", [20, 1000, 70_000])
def test_counts_have_the_variance_of_a_weighted_mean(size):
    rng = np.random.default_rng(size)
    counts, weights = rng.geometric(0.3, size), rng.integers(0, 4, size) / 7
    fit = fit_with_sampling_weights(models.poisson, counts, weights)
    assert fit.n == np.count_nonzero(weights)
    assert_allclose(fit.cov, compute_mean_covariance(counts, weights), rtol=1e-9)


def test_batch_covariance_matches_single_fits():
    labels = np.repeat([2, 0, 1], [25, 20, 15])
    weights = WEIGHTS * 100.0**labels * (np.arange(60) % 7 > 0)
    arguments = {"censored": TIMES > 8}
    group_weights = weights * (labels == np.arange(3)[:, None])
    grouped = fit_with_sampling_weights(models.weibull, weights=weights, by=labels, **arguments)
    stacked = fit_with_sampling_weights(
        models.weibull, [TIMES] * 3, group_weights, axis=1, **arguments
    )
    for index, sample_weights in enumerate(group_weights):
        single = fit_with_sampling_weights(models.weibull, weights=sample_weights, **arguments)
        for batch in grouped, stacked:
            assert batch.n[index] == np.count_nonzero(sample_weights)
            assert_allclose(batch.cov[index], single.cov, rtol=1e-6)
            assert batch.loglik[index] == pytest.approx(single.loglik)


def test_failed_samples_do_not_affect_the_others():
    weights = np.array([[1.0, 2, 4], [1, 1, 1], [0, 0, 0]])
    with pytest.warns(RuntimeWarning, match="2 of 3"):
        fit = fit_with_sampling_weights(
            models.normal, [[1, 2, 6], [5, 5, 5], [1, 2, 3]], weights, axis=1
        )
    assert_allclose(fit.cov[0, 0, 0], compute_mean_covariance([1, 2, 6], weights[0]))
    assert np.isnan(fit.cov[1:]).all()


def test_parameter_at_a_support_boundary_is_held_fixed():
    fit, log_ratios = fit_with_sampling_weights(models.pareto), np.log(TIMES / TIMES.min())
    shape = 1 / np.average(log_ratios, weights=WEIGHTS)
    expected = shape**2 * compute_mean_covariance(log_ratios, WEIGHTS).item() ** 0.5
    assert_allclose(np.sort(list(fit.stderr.values())), [expected, np.nan])


@pytest.mark.parametrize("absent", [1, 4])
def test_covariance_respects_active_dependent_bound(absent):
    values = np.resize([value for value in (1, 2, 3, 4) if value != absent], 60)
    fit = fit_with_sampling_weights(models.categorical(4), values)
    expected = compute_mean_covariance(values == np.arange(1, 4)[:, None], WEIGHTS)
    is_finite = np.isfinite(fit.cov)
    assert is_finite.sum() == 4
    assert_allclose(fit.cov[is_finite], expected[is_finite], rtol=1e-6)


def test_median_uses_the_expected_information():
    fit = fit_with_sampling_weights(models.laplace)
    signs = np.sign(TIMES - fit.params["mu"])
    expected = fit.params["b"] * np.linalg.norm(WEIGHTS * signs) / WEIGHTS.sum()
    assert fit.stderr["mu"] == pytest.approx(expected)


def test_bootstrap_resamples_rows_with_their_weights():
    counts = np.floor(TIMES)
    rows = np.random.default_rng(1).integers(60, size=(20_000, 60))
    expected = np.quantile(np.average(counts[rows], 1, WEIGHTS[rows]), [0.025, 0.975])
    interval = fit_with_sampling_weights(models.poisson, counts).conf_int(
        method="bootstrap", rng=0, reps=10_000
    )
    assert_allclose(interval["lam"], expected, atol=0.06)


@pytest.mark.parametrize("method", ["wf87", "mekld", "mmld", "firth", "cox_snell"])
def test_methods_that_need_a_full_likelihood_reject_sampling_weights(method):
    with pytest.raises(ModelError, match="pseudo-likelihood"):
        fit_with_sampling_weights(models.poisson, [1, 4], [0.2, 0.8], method=method)


def test_select_uses_interval_censored_sandwich_covariance_for_pdf_on_integers():
    counts = np.floor(TIMES)
    arguments = {"weights": WEIGHTS, "weight_type": "sampling"}
    ranking = symmle.select(counts, [models.normal, models.poisson], **arguments)
    (fit,) = (candidate for candidate in ranking if "sigma" in candidate.params)
    assert fit.n == 60
    assert_allclose(
        fit.cov,
        fit_with_sampling_weights(models.normal, counts - 0.5, upper=counts + 0.5).cov,
        1e-4,
    )


def test_custom_estimator_and_select_accept_sampling_weights():
    mean = np.average(TIMES, weights=WEIGHTS)
    fit = fit_with_sampling_weights(models.exponential, method={"lam": "1/mean(x)"})
    assert fit.params["lam"] == pytest.approx(1 / mean)
    (fit,) = symmle.select(TIMES, [models.exponential], weights=WEIGHTS, weight_type="sampling")
    assert fit.aic == pytest.approx(2 + 120 * (np.log(mean) + 1))
    assert_allclose(fit.cov, compute_mean_covariance(TIMES, WEIGHTS) / mean**4)
