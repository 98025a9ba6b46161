"""Message lengths and posterior estimates under priors that are narrower than the coding region."""

import runpy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from symmle import DataError, Model, compare, models, select

REAL, POSITIVE, UNIT = "(-oo, oo)", "(0, oo)", "(0, 1)"
METHODS = ["wf87", "wf87obs", "fourth"]
KAPPA_2 = 5 / (36 * np.sqrt(3))
NOISE = np.random.default_rng(0).normal(size=8)
TIMES = np.arange(8.0)
NORMAL_LOCATION = models.normal.fix(sigma=1)
GAMMA_POISSON = Model(
    "lam^x*exp(-lam)/x!",
    support="{0..oo}",
    params={"lam": POSITIVE},
    known={"a": POSITIVE, "b": POSITIVE},
    prior="lam^(a - 1)*exp(-b*lam)",
)


def build_line_model(prior, params=None, known=None):
    return Model(
        "exp(-(x - a - b*t)^2/2)/sqrt(2*pi)",
        support=REAL,
        params=params or {"a": REAL, "b": REAL},
        known={"t": REAL} | (known or {}),
        prior=prior,
    )


def compute_line_marginal_length(data, variance):
    """Return the negative log marginal likelihood for a ~ N(1, 1) and b - a ~ N(1, variance)."""
    cov = np.eye(8) + np.outer(1 + TIMES, 1 + TIMES) + variance * np.outer(TIMES, TIMES)
    return -stats.multivariate_normal(1 + 2 * TIMES, cov).logpdf(data)


def compute_poisson_marginal_length(data, shape, rate):
    total, size = data.sum(-1), data.shape[-1]
    log_ratio = special.gammaln(shape + total) - special.gammaln(shape)
    log_rates = shape * np.log(rate) - (shape + total) * np.log(rate + size)
    return special.gammaln(data + 1).sum(-1) - log_ratio - log_rates


class TestOneParameter:
    @pytest.mark.parametrize("method", METHODS)
    def test_length_equals_series_at_prior_width(self, method):
        fit = models.bernoulli.with_prior("p^50*(1 - p)^50").fit([1, 1, 1, 0], method)
        p = fit.params["p"]
        width = 1 / stats.beta.pdf(p, 51, 51)
        second_derivative = (
            3 / p**2 + 1 / (1 - p) ** 2 if method == "wf87obs" else 4 / (p * (1 - p))
        )
        fourth_derivative = 24 * (p**-3 + (1 - p) ** -3) * (method == "fourth")
        expected = (
            -np.log(p**3 * (1 - p))
            + width**2 * second_derivative / 24
            + width**4 * fourth_derivative / 1920
        )
        assert_allclose(fit.message_length, expected, rtol=1e-9)

    @pytest.mark.parametrize("method", [*METHODS, "mmld"])
    def test_length_is_near_marginal_length_and_above_minimum(self, method):
        rng = np.random.default_rng(1)
        shape, mean = 10 ** rng.uniform(0, 6, (60, 1)), rng.uniform(3, 30, (60, 1))
        data = rng.poisson(mean, (60, 6))
        fit = GAMMA_POISSON.fit(data, method, axis=1, known={"a": shape, "b": shape / mean})
        expected = compute_poisson_marginal_length(data, shape[:, 0], (shape / mean)[:, 0])
        assert_allclose(fit.message_length, expected, atol=1)
        minimum = -stats.poisson.logpmf(data, data.mean(1, keepdims=True)).sum(1)
        assert (fit.message_length >= minimum).all()

    @pytest.mark.parametrize("method", METHODS)
    def test_estimate_may_lie_on_boundary_of_narrow_domain(self, method):
        narrow = Model("p^x*(1 - p)^(1 - x)", support="{0, 1}", params={"p": "(0.499, 0.501)"})
        data = [1] * 17 + [0] * 3
        fit = narrow.fit(data, method)
        assert (fit.status, fit.params["p"]) == ("boundary", 0.501)
        assert_allclose(fit.message_length, -np.log(0.501**17 * 0.499**3), atol=1e-4)
        ranking = select(data, {"narrow": narrow, "wide": models.bernoulli}, criterion=method)
        assert list(ranking.fits) == ["wide", "narrow"]

    @pytest.mark.parametrize("method", METHODS)
    def test_laplace_prior_soft_thresholds_mean(self, method):
        model, means = NORMAL_LOCATION.with_prior("exp(-16*abs(mu - 1))"), np.linspace(-3.3, 5, 12)
        data = 1 + means[:, None] + NOISE - NOISE.mean()
        expected = 1 + np.sign(means) * np.maximum(abs(means) - 2, 0)
        assert_allclose(model.fit(data, method, axis=1).params["mu"], expected, atol=1e-8)
        assert model.fit(data[5], method).params["mu"] == 1

    def test_worked_derivation_states_rule_and_length(self):
        fit = models.bernoulli.with_prior("p^999*(1 - p)^999").fit([1, 0], "wf87")
        text = " ".join(str(fit.derivation()).split())
        assert "cannot exceed 1" in text
        assert "1.38" in text  # 2 log 2


class TestSeveralParameters:
    def test_only_narrow_direction_is_limited(self):
        model = models.normal.with_prior("exp(-(mu - 170)^2*10^6/2 - sigma/20)")
        data = 170 + 7 * NOISE
        fit = model.fit(data, "wf87")
        mu, sigma = fit.params.values()
        densities = np.array([stats.norm.pdf(mu, 170, 1e-3), stats.expon.pdf(sigma, 0, 20)])
        narrow, wide = densities * sigma / np.sqrt(KAPPA_2 * np.array([8, 16]))
        expected = -stats.norm.logpdf(data, mu, sigma).sum() + narrow**-2 / 2 + 0.5 - np.log(wide)
        assert_allclose(fit.message_length, expected, rtol=1e-9)

    def test_wf87_length_is_invariant_under_componentwise_reparametrization(self):
        model = models.normal.with_prior("sigma^-8*exp(-(12 + 5000*(mu - 10)^2)/sigma^2)")
        precision_model = model.reparametrize({"sigma": "1/sqrt(tau)"}, {"tau": POSITIVE})
        lengths = [
            variant.fit(10 + 2 * NOISE, "wf87").message_length
            for variant in (model, precision_model)
        ]
        assert_allclose(*lengths, rtol=1e-7)

    @pytest.mark.parametrize("method", METHODS)
    def test_length_is_near_marginal_length_for_prior_narrow_along_diagonal(self, method):
        model = build_line_model("exp(-(b - a - 1)^2/(2*v) - (a - 1)^2/2)", known={"v": POSITIVE})
        variances = np.logspace(-12, 2, 15)
        data = 1 + 2 * TIMES + np.random.default_rng(2).normal(size=(15, 8))
        fit = model.fit(data, method, axis=1, known={"t": TIMES, "v": variances[:, None]})
        expected = list(map(compute_line_marginal_length, data, variances))
        assert_allclose(fit.message_length, expected, atol=1)

    @pytest.mark.parametrize("method", ["wf87", "mmld"])
    @pytest.mark.parametrize(
        ("prior", "params"),
        [
            ("exp(-(b - a - 1)^2*10^6 - (a - 1)^2/2)", {"a": "(-4, 6)", "b": "(-3, 7)"}),
            ("exp(-(a - 1)^2/2)", {"a": "(-4, 6)", "b": "(a + 0.999, a + 1.001)"}),
        ],
    )
    def test_length_is_near_marginal_length_for_diagonal_prior_on_bounded_domain(
        self, prior, params, method
    ):
        data = 1 + 2 * TIMES + NOISE
        fit = build_line_model(prior, params).fit(data, method, known={"t": TIMES})
        assert_allclose(fit.message_length, compute_line_marginal_length(data, 0), atol=0.3)

    def test_exported_length_is_near_marginal_length_for_dirichlet_prior(self, tmp_path):
        model = Model(
            "Piecewise((a, x == 0), (b, x == 1), (1 - a - b, True))",
            support="{0..2}",
            params={"a": UNIT, "b": "(0, 1 - a)"},
            prior="a^999*b^999*(1 - a - b)^1999",
        )
        model.export(tmp_path / "exported.py", ["wf87"])
        fit = runpy.run_path(str(tmp_path / "exported.py"))["wf87"]([0, 1, 2, 2, 2])
        log_marginal = np.log(special.poch([1000, 1000, 2000], [1, 1, 3])).sum()
        expected = np.log(special.poch(4000, 5)) - log_marginal
        assert_allclose(fit.message_length, expected, atol=0.01)

    def test_laplace_priors_shrink_both_coefficients(self):
        model = build_line_model("exp(-1000*(abs(a - 1) + abs(b - 2)))")
        fit = model.fit(1 + 2 * TIMES + NOISE, "wf87", known={"t": TIMES})
        assert fit.params == {"a": 1, "b": 2}
        assert_allclose(fit.message_length, -stats.norm.logpdf(NOISE).sum(), atol=1e-3)

    def test_prior_moves_estimate_from_median(self):
        fit = models.laplace.with_prior("exp(-mu^2*10^6 - b)").fit(NOISE, "wf87")
        assert abs(fit.params["mu"]) < 1e-4

    def test_periodic_estimate_is_in_its_domain(self):
        model = models.von_mises.with_prior("exp(2000*cos(mu - 3.1) - kappa)")
        data = np.angle(np.exp(1j * (3.1 + NOISE / 3)))
        assert_allclose(model.fit(data, "wf87obs").params["mu"], 3.1, atol=0.01)


class TestLargeConstants:
    @pytest.mark.parametrize("method", ["wf87", "mekld", "mmld"])
    def test_narrow_normal_prior_is_accurate_at_large_offset(self, method):
        data = np.array([1e6 + NOISE, NOISE])
        fit = NORMAL_LOCATION.with_prior("exp(-(mu - 10^6)^2*10^6)").fit(data, method, axis=1)
        assert_allclose(fit.params["mu"], (data.sum(1) + 2e12) / (8 + 2e6), atol=1e-2, rtol=0)
        if method != "mekld":
            assert_allclose(fit.message_length[0], -stats.norm.logpdf(NOISE).sum(), atol=1e-3)

    @pytest.mark.parametrize("method", ["wf87", "mmld"])
    def test_length_is_near_marginal_length_for_large_gamma_exponent(self, method):
        data = np.array([4, 6, 5])
        fit = models.poisson.with_prior("lam^5000*exp(-1000*lam)").fit(data, method)
        expected = compute_poisson_marginal_length(data, 5001, 1000)
        assert_allclose(fit.message_length, expected, atol=0.01)
        assert "improper" not in str(fit)

    def test_length_is_near_marginal_length_for_mixture_of_large_powers(self):
        prior = "p^999*(1 - p)^999/beta(1000, 1000) + p^499*(1 - p)^1499/beta(500, 1500)"
        fit = models.bernoulli.with_prior(prior).fit([1, 0], "mmld")
        assert_allclose(fit.message_length, -np.log((1 / 4 + 3 / 16) / 2), atol=0.02)

    def test_posterior_mean_matches_closed_form_for_spike_and_slab_prior(self):
        model = NORMAL_LOCATION.with_prior("1000*exp(-(mu - 1)^2*10^6) + exp(-mu^2/100)/10")
        means = np.linspace(-0.5, 3, 8)
        centres, variances = np.array([[1], [0]]), np.array([[5e-7], [50]])
        weights = stats.norm.pdf(means, centres, np.sqrt(variances + 1 / 8))
        posterior_means = (centres / variances + 8 * means) / (1 / variances + 8)
        fit = model.fit(means[:, None] + NOISE - NOISE.mean(), "mekld", axis=1)
        assert_allclose(fit.params["mu"], np.average(posterior_means, 0, weights), atol=1e-6)

    def test_compare_averages_over_prior(self):
        study = compare(models.bernoulli.with_prior("p^999*(1 - p)^999"), ["mekld"], n=[4])
        posterior_variance = stats.beta.var(1000, 1000) * 2000 / 2004
        assert_allclose(study.rmse["mekld"]["p"], np.sqrt(posterior_variance), rtol=1e-6)


class TestKnownValueInPrior:
    @pytest.mark.parametrize(("method", "offset"), [("wf87", -0.5), ("mekld", 0)])
    def test_hyperparameter_is_read_per_group(self, method, offset):
        known = {"a": [2, 2, 7, 7, 7], "b": 3}
        fit = GAMMA_POISSON.fit([1, 4, 0, 2, 6], method, by=list("uuvvv"), known=known)
        assert_allclose(fit.params["lam"], [(7 + offset) / 5, (15 + offset) / 6], rtol=1e-7)

    @pytest.mark.parametrize("method", ["wf87", "mekld", "mmld"])
    def test_value_that_varies_in_sample_raises(self, method):
        with pytest.raises(DataError, match=r"known value b.* 1\.0 to 2\.0"):
            GAMMA_POISSON.fit([1, 4], method, known={"a": 2, "b": [1, 2]})

    def test_compare_draws_from_prior_at_known_value(self):
        study = compare(GAMMA_POISSON, ["mle"], n=[4], at={"a": 5000, "b": 1000}, reps=400, rng=0)
        assert_allclose(study.rmse["mle"]["lam"], np.sqrt(5 / 4), rtol=0.15)

    def test_numerical_prior_normalization_uses_known_value(self):
        model = Model(
            "lam^x*exp(-lam)/x!",
            support="{0..oo}",
            params={"lam": POSITIVE},
            known={"a": POSITIVE},
            prior="exp(-lam/a - sin(lam))",
        )
        fit = model.fit([4, 6, 5], "wf87", known={"a": 5})
        expected = model.fix(a=5).fit([4, 6, 5], "wf87").message_length
        assert_allclose(fit.message_length, expected, rtol=1e-7)
