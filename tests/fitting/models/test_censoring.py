"""Censored and left-truncated observations, against SciPy's distributions and closed forms."""

import numpy as np
import pytest
from scipy import optimize, stats

from symmle import Model, ModelError, models

# Catalogue name: (constructor of the SciPy distribution, true parameters).
SCIPY_FAMILIES = {
    "weibull": (lambda k, lam: stats.weibull_min(k, scale=lam), (1.5, 10.0)),
    "gamma": (lambda a, s: stats.gamma(a, scale=s), (3.0, 2.0)),
    "lognormal": (lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)), (1.0, 0.7)),
    "normal": (stats.norm, (5.0, 2.0)),
    "log_logistic": (lambda a, b: stats.fisk(b, scale=a), (4.0, 3.0)),
    "student_t": (lambda mu, s, nu: stats.t(nu, mu, s), (5.0, 1.0, 2.0)),
    "gev": (lambda mu, sigma, xi: stats.genextreme(-xi, mu, sigma), (5.0, 1.0, 0.2)),
    "inverse_gaussian": (lambda mu, lam: stats.invgauss(mu / lam, scale=lam), (3.0, 6.0)),
    "skew_normal": (lambda xi, w, a: stats.skewnorm(a, xi, w), (2.0, 3.0, 3.0)),
    "poisson": (stats.poisson, (6.0,)),
    "negative_binomial": (stats.nbinom, (3.0, 0.3)),
}


@pytest.mark.parametrize("name", SCIPY_FAMILIES)
def test_mixed_censoring_with_left_truncation_matches_scipy_likelihood(name):
    (family, true_params), rng = SCIPY_FAMILIES[name], np.random.default_rng(0)
    x = family(*true_params).rvs(150, random_state=rng).astype(float)
    censoring_type = rng.choice(4, 150, p=[0.6, 0.15, 0.15, 0.1])
    below_support = (
        family(*true_params).support()[0] - 1
        if name in ("poisson", "negative_binomial")
        else -np.inf
    )
    lower = np.choose(
        censoring_type, [x, np.floor(x), np.maximum(np.floor(x) - 1, 0), below_support]
    )
    upper = np.choose(censoring_type, [x, np.inf, np.ceil(x) + 1, np.ceil(x) + 1])
    entry = np.where((lower > 2) & (rng.random(150) < 0.3), 1.0, -np.inf)

    def compute_loglik(theta):
        distribution, is_exact = family(*theta), censoring_type == 0
        log_density = distribution.logpmf if hasattr(distribution, "pmf") else distribution.logpdf
        interval_logliks = np.log(
            distribution.sf(lower[~is_exact]) - distribution.sf(upper[~is_exact])
        )
        return (
            log_density(x[is_exact]).sum()
            + interval_logliks.sum()
            - distribution.logsf(entry).sum()
        )

    fit = getattr(models, name).fit(lower, upper=upper, entry=entry)
    estimate = list(fit.params.values())
    assert fit.loglik == pytest.approx(compute_loglik(estimate), abs=1e-7)
    steps = 1e-3 * np.diag(list(fit.stderr.values()))
    for step in steps:
        assert abs(compute_loglik(estimate + step) - compute_loglik(estimate - step)) < 1e-7
    second_differences = [
        [
            compute_loglik(estimate + a + b)
            - compute_loglik(estimate + a - b)
            - compute_loglik(estimate - a + b)
            + compute_loglik(estimate - a - b)
            for a in steps
        ]
        for b in steps
    ]
    assert np.diag(np.linalg.inv(-np.array(second_differences) / 4e-6)) == pytest.approx(
        1, rel=1e-3
    )


def test_exponential_rate_is_event_count_over_exposure():
    x, entry, censored = np.array([3.0, 5, 9, 4]), np.array([0.0, 1, 2, 0]), [0, 1, 0, 0]
    fit = models.exponential.fit(x, entry=entry, censored=censored, weights=[1, 2, 1, 1])
    assert (fit.params["lam"], fit.n) == (pytest.approx(3 / 22), 5)


@pytest.mark.parametrize("name", ["normal", "gamma"])
def test_survival_function_is_accurate_in_extreme_tail(name):
    model = getattr(models, name).fix(**({"sigma": 1} if name == "normal" else {"a": 2}))
    x, weights = np.array([1.0, 2.0, 2000.0]), [1e6, 1e6, 1]
    fit = model.fit(x, censored=[0, 0, 1], weights=weights)
    (t,) = fit.params.values()
    if name == "normal":
        expected = 1e6 * stats.norm(t).logpdf(x[:2]).sum() + stats.norm(t).logsf(2000)
    else:
        expected = 1e6 * stats.gamma(2, scale=t).logpdf(x[:2]).sum() + np.log1p(2000 / t) - 2000 / t
    assert fit.loglik == pytest.approx(expected, rel=1e-12)


def test_right_censored_value_does_not_bound_threshold():
    fit = models.pareto.fit([1.0, 3.0, 4.0, 8.0, 5.0], censored=[1, 0, 0, 0, 1])
    assert fit.params == pytest.approx({"xm": 3, "a": 3 / np.log(4 / 3 * 8 / 3 * 5 / 3)})
    assert fit.status == "boundary"


def test_hazard_without_antiderivative_is_fitted_by_quadrature():
    model = Model.from_hazard("a*exp(sin(x))", support="(0, oo)", params={"a": "(0, oo)"})
    x = np.array([0.3, 1.2, 2.5, 0.8])
    grids = [np.linspace(0, end, 20001) for end in x]
    exposure = sum(np.trapezoid(np.exp(np.sin(t)), t) for t in grids)
    assert model.fit(x, censored=[0, 0, 1, 0]).params["a"] == pytest.approx(3 / exposure, rel=1e-7)


def test_censored_laplace_location_is_at_breakpoint():
    x, censored = np.array([0.2, 1.1, 1.5, 2.4, 3.0, 3.3, 4.0]), np.arange(7) > 4
    fit = models.laplace.fit(x, censored=censored)

    def compute_negative_loglik(b):
        return -stats.laplace(2.4, b).logpdf(x[:5]).sum() - stats.laplace(2.4, b).logsf(x[5:]).sum()

    reference = optimize.minimize_scalar(compute_negative_loglik, (1, 2), tol=1e-12)
    assert fit.params == pytest.approx({"mu": 2.4, "b": reference.x})


def test_method_that_needs_expected_information_rejects_censoring():
    with pytest.raises(ModelError, match="design"):
        models.weibull.fit([1, 2, 3, 4], "wf87", censored=[0, 0, 0, 1])


@pytest.mark.parametrize("name", ["weibull", "gamma", "inverse_gaussian"])
@pytest.mark.parametrize("width", [1e-7, 1e-11, 3e-16])
def test_narrow_censoring_intervals_match_exact_observations(name, width):
    x = 10 * np.random.default_rng(0).weibull(1.5, 30)
    model, upper = getattr(models, name), x * (1 + width)
    fit, exact_fit = model.fit(x, upper=upper), model.fit((x + upper) / 2)
    assert fit.params == pytest.approx(exact_fit.params, rel=1e-7)
    assert fit.loglik == pytest.approx(exact_fit.loglik + np.log(upper - x).sum(), abs=1e-8)


def test_censored_loglik_integrates_across_removable_singularity():
    slash_density = "s*(1 - exp(-(x - m)**2/(2*s**2)))/(sqrt(2*pi)*(x - m)**2)"
    model = Model(slash_density, support="(-oo, oo)", params={"m": "(-oo, oo)", "s": "(0, oo)"})
    x = np.array([-4.1, -0.7, 0.2, 0.9, 1.3, 2.2, 3.5, 6.0, 6.0])
    fit = model.fit(x, censored=x == 6)
    z = (x - fit.params["m"]) / fit.params["s"]
    density_difference = stats.norm.pdf(0) - stats.norm.pdf(z)
    terms = np.where(
        x == 6,
        stats.norm.sf(z) + density_difference / z,
        density_difference / z**2 / fit.params["s"],
    )
    assert fit.loglik == pytest.approx(np.log(terms).sum(), abs=1e-8)


def test_poisson_truncated_in_tail_matches_left_truncation():
    x = [501, 520, 530]
    truncated = models.poisson.truncate("{500..oo}").fit(x)
    lam = truncated.params["lam"]
    assert lam * stats.poisson.sf(498, lam) / stats.poisson.sf(499, lam) == pytest.approx(517)
    assert models.poisson.fit(x, entry=499).params == pytest.approx(truncated.params)
