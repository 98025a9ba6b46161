"""Profile, Wald and bootstrap intervals of parameters and derived quantities."""

import pickle

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

from benchmarks.coverage import CASES, estimate_coverage
from symmle import DataError, ModelError, models

CRITICAL_DROP = stats.chi2.ppf(0.95, 1) / 2
HOURS = 80 * np.random.default_rng(0).weibull(2, 30)


def compute_profile_drop(loglik, max_loglik, bounds):
    """Return `max_loglik` minus the maximum of `loglik` over a nuisance parameter in `bounds`."""
    options = {"xatol": 1e-10}
    return (
        max_loglik
        + optimize.minimize_scalar(lambda t: -loglik(t), bounds=bounds, options=options).fun
    )


def test_normal_mean_interval_matches_exact_likelihood_ratio_interval():
    half_width = HOURS.std() * np.sqrt(np.expm1(stats.chi2.ppf(0.9, 1) / len(HOURS)))
    endpoints = models.normal.fit(HOURS).conf_int(0.9)["mu"]
    assert endpoints == approx((HOURS.mean() - half_width, HOURS.mean() + half_width), rel=1e-8)


def test_profile_accounts_for_censoring_left_truncation_and_weights():
    censored, entry, weights = HOURS > 90, 20.0 * (HOURS > 60), 1 + np.arange(30) % 3
    fit = models.weibull.fit(HOURS, censored=censored, entry=entry, weights=weights)

    def compute_loglik(k, lam):
        distribution = stats.weibull_min(k, scale=lam)
        return weights @ (
            np.where(censored, distribution.logsf(HOURS), distribution.logpdf(HOURS))
            - distribution.logsf(entry)
        )

    for k in fit.conf_int()["k"]:
        assert compute_profile_drop(
            lambda lam, k=k: compute_loglik(k, lam), fit.loglik, (30, 200)
        ) == approx(CRITICAL_DROP)
    for q in fit.transform(models.weibull.quantile(0.99)).conf_int():
        loglik_drop = compute_profile_drop(
            lambda k, q=q: compute_loglik(k, q / np.log(100) ** (1 / k)), fit.loglik, (0.4, 4)
        )
        assert loglik_drop == approx(CRITICAL_DROP)


def test_quantile_without_closed_form_has_stderr_and_profile_interval():
    fit = models.gamma.fit(HOURS)
    quantity = fit.transform(models.gamma.quantile(0.9))

    def compute_quantile(theta):
        return stats.gamma.ppf(0.9, theta[0], scale=theta[1])

    theta = [*fit.params.values()]
    gradient = optimize.approx_fprime(theta, compute_quantile, 1e-7)
    assert quantity.value == approx(compute_quantile(theta))
    assert quantity.stderr == approx(np.sqrt(gradient @ fit.cov @ gradient), rel=1e-5)
    for q in quantity.conf_int():

        def compute_loglik(a, q=q):
            return stats.gamma.logpdf(HOURS, a, scale=q / stats.gamma.ppf(0.9, a)).sum()

        assert compute_profile_drop(compute_loglik, fit.loglik, (0.5, 9)) == approx(CRITICAL_DROP)


def test_interval_endpoints_may_be_on_boundary_or_infinite():
    fit, high = models.bernoulli.fit([0] * 20), -np.expm1(-CRITICAL_DROP / 20)
    assert fit.conf_int()["p"] == (0, approx(high))
    assert fit.transform("1/p").conf_int() == (approx(1 / high), np.inf)
    assert np.isnan(fit.conf_int(method="wald")["p"]).all()
    nearly_exponential = stats.lomax.rvs(4, size=50, random_state=3)
    fit = models.lomax.fit(nearly_exponential)
    limit_loglik = stats.expon.logpdf(nearly_exponential, scale=nearly_exponential.mean()).sum()
    assert fit.loglik - limit_loglik < CRITICAL_DROP and fit.conf_int()["a"][1] == np.inf


def test_interval_of_nonmonotone_function_is_image_of_parameter_interval():
    fit = models.normal.fit(HOURS - HOURS.mean() + 1)
    assert fit.transform("mu^2").conf_int() == approx((0, fit.conf_int()["mu"][1] ** 2))
    assert fit.transform("1/mu").conf_int() == (-np.inf, np.inf)


def test_profile_interval_of_nonsmooth_likelihood_reaches_critical_drop():
    fit = models.laplace.fit(HOURS)
    for mu in fit.conf_int()["mu"]:
        assert 30 * np.log(abs(HOURS - mu).mean() / fit.params["b"]) == approx(CRITICAL_DROP)
    for q in fit.transform("mu + b").conf_int():
        compute_loglik = lambda b, q=q: stats.laplace.logpdf(HOURS, q - b, b).sum()  # noqa: E731
        assert compute_profile_drop(compute_loglik, fit.loglik, (5, 90)) == approx(
            CRITICAL_DROP, rel=1e-5
        )


def test_periodic_interval_extends_across_branch_cut():
    angles = np.random.default_rng(1).vonmises(0, 3, 30)
    centred = models.von_mises.fit(angles)
    rotation = np.pi - 0.01 - centred.params["mu"]
    rotated = models.von_mises.fit((angles + rotation + np.pi) % (2 * np.pi) - np.pi)
    for method in "profile", "bootstrap":
        intervals = [
            fit.conf_int(method=method, rng=0, reps=200)["mu"] for fit in (centred, rotated)
        ]
        assert intervals[1] == approx(np.add(intervals[0], rotation))


def test_categorical_probabilities_have_binomial_intervals():
    fit = models.categorical(3).fit([1, 2, 3], weights=[4, 7, 2])
    for probability, count in ("p1", 4), ("p2", 7), ("1 - p1 - p2", 2):
        endpoints = fit.transform(probability).conf_int()
        loglik_drops = stats.binom.logpmf(count, 13, count / 13) - stats.binom.logpmf(
            count, 13, endpoints
        )
        assert loglik_drops == approx([CRITICAL_DROP, CRITICAL_DROP])


def test_cox_snell_fit_keeps_mle_profile_and_bootstraps_corrected_estimate():
    mle, corrected = (models.exponential.fit(HOURS, method) for method in ("mle", "cox_snell"))
    assert corrected.conf_int()["lam"] == approx(mle.conf_int()["lam"])
    intervals = [fit.conf_int(method="bootstrap", rng=5)["lam"] for fit in (mle, corrected)]
    assert intervals[1] == approx(np.multiply(intervals[0], 29 / 30))


def test_batch_intervals_match_single_fits():
    grid = HOURS.reshape(3, 10).copy()
    grid[0, :3], grid[1] = np.nan, np.nan
    with pytest.warns(RuntimeWarning, match="1 of 3"):
        fit = models.weibull.fit(grid, axis=1, nan_policy="omit")
    endpoints, mean = fit.conf_int()["k"], fit.transform("lam*gamma(1 + 1/k)")
    for row in 0, 2:
        single_fit = models.weibull.fit(grid[row], nan_policy="omit")
        assert np.transpose(endpoints)[row] == approx(single_fit.conf_int()["k"])
        expected = single_fit.transform("lam*gamma(1 + 1/k)").conf_int()
        assert np.transpose(mean.conf_int())[row] == approx(expected)
    for interval in (
        endpoints,
        mean.conf_int(),
        fit.conf_int(method="bootstrap", reps=20, rng=0)["k"],
    ):
        assert np.isnan(interval).tolist() == [[False, True, False]] * 2


def test_bootstrap_resamples_in_proportion_to_frequency_weights():
    time, censored, weights = np.array([1.0, 2, 5, 9]), np.array([0, 0, 1, 0]), [30, 10, 25, 5]
    fit = models.exponential.fit(time, censored=censored, weights=weights)
    rows = np.random.default_rng(0).choice(np.repeat(range(4), weights), (20_000, 70))
    expected = np.quantile((1 - censored[rows]).sum(1) / time[rows].sum(1), [0.025, 0.975])
    assert fit.conf_int(method="bootstrap", rng=1)["lam"] == approx(expected, rel=0.03)


def test_bootstrap_resamples_known_values_with_their_rows():
    fit = models.binomial.fit([1, 5, 20], known={"N": [4, 20, 80]})
    assert fit.conf_int(method="bootstrap", rng=0)["p"] == approx((0.25, 0.25))
    with pytest.raises(ModelError, match="cannot hold N"):
        fit.transform("N*p")
    assert models.binomial.fit([1, 5], known={"N": 10}).transform("N*p").value == approx(3)


def test_failed_resamples_are_reported():
    with pytest.warns(RuntimeWarning, match="resamples have no estimate"):
        models.weibull.fit([1.0, 2.0, 4.0]).conf_int(method="bootstrap", rng=0, reps=50)


@pytest.mark.parametrize("invalid_option", [{"level": 95}, {"method": "exact"}, {"reps": 0}])
def test_invalid_conf_int_option_raises(invalid_option):
    with pytest.raises(ValueError, match=next(iter(invalid_option))):
        models.exponential.fit(HOURS).conf_int(**invalid_option)


def test_mutating_data_or_result_arrays_does_not_change_intervals():
    data = HOURS.reshape(2, -1).copy()
    fit = models.weibull.fit(data, axis=1)
    original_results = fit.conf_int(), fit.conf_int(method="wald"), str(fit)
    data[:], fit.params["k"][:], fit.cov[:], fit.loglik[:] = 1, 1, 1, 1
    for result in fit, pickle.loads(pickle.dumps(fit)):
        np.testing.assert_equal(
            (result.conf_int(), result.conf_int(method="wald"), str(result)), original_results
        )


@pytest.mark.parametrize("name, value", [("weibull", 1.5), ("poisson", 500), ("poisson", 3)])
def test_conf_int_raises_if_uncopied_large_data_was_mutated(name, value):
    data, model = np.resize(np.arange(1.0, 9), 300_000), getattr(models, name)
    fit = model.fit(data)
    fit.conf_int()
    data[0] = value
    with pytest.raises(DataError, match="changed"):
        fit.conf_int()


def test_exported_quantities_match_transform(tmp_path):
    path, name, level = tmp_path / "levels.py", "it's \"\n", models.gumbel.quantile(0.99)
    models.gumbel.export(path, quantities={name: level})
    module = {"__name__": __name__}
    exec(path.read_text("utf-8"), module)
    result = module["mle"](HOURS)
    mu, s = stats.gumbel_r.fit(HOURS)
    assert result.params[name] == approx(stats.gumbel_r.ppf(0.99, mu, s))
    expected = models.gumbel.fit(HOURS).transform(level)
    assert result.stderr[name] == result.quantities[name].stderr == approx(expected.stderr)
    assert (
        result.conf_int()[name] == result.quantities[name].conf_int() == approx(expected.conf_int())
    )
    with pytest.raises(ModelError, match="name of a parameter"):
        models.gumbel.export(path, quantities={"mu": level})


@pytest.mark.parametrize("name", CASES)
def test_profile_intervals_have_nominal_coverage(name):
    assert all(0.93 <= coverage <= 0.97 for coverage in estimate_coverage(name, 4000).values())
