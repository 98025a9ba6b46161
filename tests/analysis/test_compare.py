"""`compare`, against published risks, closed forms and direct enumeration."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import symmle
from symmle import DataError, Model, ModelError, compare, models
from tests.cases import load_cases


def assert_within_standard_errors(simulated, error, expected):
    assert (np.abs(simulated - expected) < 4 * error).all()
    assert (error < 0.1 * np.abs(expected)).all()


def test_bernoulli_risks_match_reference_values():
    cases = load_cases("binomial")
    methods = list(cases[0]["kl"])
    result = compare(models.bernoulli, methods, [case["N"] for case in cases])
    assert result.stderr is None
    for method in methods:
        assert_allclose(result.kl[method], [case["kl"][method] for case in cases], rtol=1e-7)
        assert_allclose(result.rms[method], [case["rms"][method] for case in cases], rtol=1e-7)
        assert not result.failed[method].any()


def test_risk_is_invariant_to_pooling_trials_and_to_reparametrization():
    (case,) = (case for case in load_cases("binomial") if case["N"] == 10)
    pooled = compare(models.binomial, "wf87", 2, at={"N": 5})
    assert_allclose(pooled.rms["wf87"], case["rms"]["wf87"], rtol=1e-7)
    logit_model = models.bernoulli.reparametrize({"p": "1/(1 + exp(-t))"}, {"t": "(-oo, oo)"})
    assert_allclose(compare(logit_model, "wf87", 10).kl["wf87"], case["kl"]["wf87"], rtol=1e-7)


def test_exact_risk_at_point_preserves_order_of_sample_sizes():
    n, p = np.array([1500, 4, 4]), 0.3
    result = compare(models.bernoulli, ["mle", "wf87"], n, at={"p": p})
    assert_allclose(result.rmse["mle"]["p"], np.sqrt(p * (1 - p) / n), rtol=1e-9)
    assert_allclose(result.bias["wf87"]["p"], (0.5 - p) / (n + 1), rtol=1e-7)
    assert (result.kl["mle"] == np.inf).all()


def test_failed_fits_are_excluded_and_reported_in_every_table():
    result = compare(models.bernoulli, "cox_snell", 3, at={"p": 0.5})
    assert_allclose(result.failed["cox_snell"], 0.25)
    assert_allclose(result.rms["cox_snell"], 1 / 6)
    assert str(result).count("25%") == result.latex().count(r"25\%") == 4
    assert_allclose(result.to_frame()["failed"], 0.25)


def test_exact_risk_over_prior_on_simplex():
    result = compare(models.categorical(3), "wf87", 1)
    # By symmetry the observation is the first category; the posterior is then Dirichlet(2, 1, 1).
    entropy = special.digamma(4) - special.digamma(2)
    assert_allclose(result.kl["wf87"], -entropy - (math.log(0.6) + math.log(0.2)) / 2, rtol=1e-6)

    def compute_mean_distance(p2, p1):
        outcomes = [(p1, 0.6, 0.2), (p2, 0.2, 0.6), (1 - p1 - p2, 0.2, 0.2)]
        return sum(2 * w * math.hypot(p1 - a, p2 - b) / math.sqrt(2) for w, a, b in outcomes)

    rms, _ = integrate.dblquad(compute_mean_distance, 0, 1, 0, lambda p1: 1 - p1, epsabs=1e-7)
    assert_allclose(result.rms["wf87"], rms, rtol=1e-5)


def test_exact_risk_of_sample_maximum_and_of_custom_estimator():
    custom = {"k": "2*mean(x) - 1"}
    result = compare(models.discrete_uniform, ["mle", custom], 3, at={"k": 6})
    samples = np.array(list(itertools.product(range(1, 7), repeat=3)))
    assert result.stderr is None
    assert_allclose(result.bias["mle"]["k"], samples.max(1).mean() - 6)
    assert_allclose(result.rmse["k = 2*mean(x) - 1"]["k"], np.std(2 * samples.mean(1)))


def test_exact_risk_over_prior_on_integers():
    model = Model("1/k", support="{1..k}", params={"k": "{1..8}"})
    bias = np.mean([-sum((j / k) ** 4 for j in range(k)) for k in range(1, 9)])
    assert_allclose(compare(model, "mle", 4).bias["mle"]["k"], bias)


def test_simulated_risk_is_reproducible_and_matches_theory():
    n = np.array([8, 20])
    result, repeated = (
        compare(models.exponential, "mle", n, at={"lam": 2}, rng=1) for _ in range(2)
    )
    assert (result.kl["mle"] == repeated.kl["mle"]).all()
    kl = special.digamma(n) - np.log(n) + 1 / (n - 1)
    assert_within_standard_errors(result.kl["mle"], result.stderr.kl["mle"], kl)
    assert_within_standard_errors(
        result.bias["mle"]["lam"], result.stderr.bias["mle"]["lam"], 2 / (n - 1)
    )
    rmse = 2 * np.sqrt((n + 2) / ((n - 1) * (n - 2)))
    assert_within_standard_errors(result.rmse["mle"]["lam"], result.stderr.rmse["mle"]["lam"], rmse)


def test_simulated_risk_over_prior():
    result = compare(models.poisson.with_prior("exp(-lam)"), "mle", 20, reps=4000, rng=2)
    assert_within_standard_errors(
        result.rmse["mle"]["lam"], result.stderr.rmse["mle"]["lam"], math.sqrt(1 / 20)
    )


def test_simulated_risk_with_known_value_for_each_observation():
    regression = Model(
        "exp(-(x - b*z)**2/2)/sqrt(2*pi)",
        support="(-oo, oo)",
        params={"b": "(-oo, oo)"},
        known={"z": "(-oo, oo)"},
    )
    result = compare(regression, "mle", 6, at={"b": 1, "z": range(6)}, reps=2500, rng=3)
    assert_within_standard_errors(result.kl["mle"], result.stderr.kl["mle"], 1 / 12)


@pytest.mark.parametrize(
    ("at", "pattern"),
    [({}, "`at` needs exactly N;"), ({"N": 2.5}, "N = 2.5 is outside its domain")],
)
def test_known_values_are_validated_without_parameters(at, pattern):
    with pytest.raises(DataError, match=pattern):
        compare(models.binomial, "mle", 2, at=at)


def test_simulated_risk_of_joint_density():
    at = {"mu_x": 0, "mu_y": 0, "sigma_x": 1, "sigma_y": 2, "rho": 0.5}
    result = compare(models.bivariate_normal, "mle", 20, at=at, reps=1000, rng=4)
    log_det = sum(special.digamma((20 - i) / 2) + math.log(2 / 20) for i in (1, 2))
    assert_within_standard_errors(
        result.kl["mle"], result.stderr.kl["mle"], (2 * 21 / 16 - 2 + log_det) / 2
    )


@pytest.mark.parametrize(
    ("name", "at", "n"),
    [("uniform", {"theta": 2}, 10), ("poisson", {"lam": 5}, 10), ("exponential", {"lam": 1}, 1)],
    ids=["fitted support is narrower", "rare sample", "heavy tail"],
)
def test_simulation_detects_infinite_divergence(name, at, n):
    assert compare(getattr(models, name), "mle", n, at=at, rng=5).kl["mle"] == np.inf


@pytest.mark.parametrize("prior", [False, True])
def test_short_simulation_distinguishes_infinite_from_finite_risks(prior):
    """The estimate is n over a gamma variable of shape n, so it has moments below the nth."""
    model, at = models.exponential.with_prior("lam**3*exp(-lam)/6"), None if prior else {"lam": 1}
    result = compare(model, "mle", [1, 2, 3], at=at, reps=500, rng=0)
    for risk in result.kl["mle"], result.rms["mle"], result.bias["mle"]["lam"]:
        assert list(risk == np.inf) == [True, False, False]
    assert list(result.rmse["mle"]["lam"] == np.inf) == [True, True, False]


def test_cauchy_sample_mean_has_undefined_bias_and_infinite_rmse():
    result = compare(models.cauchy.fix(s=1), {"mu": "mean(x)"}, 5, at={"mu": 0}, rng=6)
    (label,) = result.kl
    assert result.rmse[label]["mu"] == np.inf
    assert np.isnan(result.bias[label]["mu"])
    kl = stats.cauchy.expect(lambda error: np.log1p(error**2 / 4))
    assert_within_standard_errors(result.kl[label], result.stderr.kl[label], kl)


def test_plot_has_one_panel_for_each_table():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    figure = compare(models.normal, "mle", [5, 9], at={"mu": 0, "sigma": 1}, reps=50, rng=0).plot()
    figure.draw_without_rendering()
    assert len(figure.axes) == 6
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("arguments", "error", "pattern"),
    [
        ({"at": None}, ModelError, "improper prior"),
        ({"at": {"mu": 0}}, DataError, "sigma"),
        ({"at": {"mu": 0, "sigma": -1}}, DataError, "outside its domain"),
        ({"at": {"mu": [0, 1], "sigma": 1}}, DataError, "one value"),
        ({"n": [5, 0]}, DataError, "sample size"),
        ({"n": 2.5}, DataError, "sample size"),
        ({"n": []}, DataError, "sample size"),
        ({"reps": 1}, DataError, "reps"),
        ({"methods": []}, ModelError, "method"),
        ({"methods": ["best"]}, ModelError, "no method"),
    ],
)
def test_invalid_arguments_raise(arguments, error, pattern):
    defaults = {"methods": "mle", "n": 5, "at": {"mu": 0, "sigma": 1}}
    with pytest.raises(error, match=pattern):
        symmle.compare(models.normal, **defaults | arguments)
