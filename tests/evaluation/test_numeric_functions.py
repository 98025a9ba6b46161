"""The `evaluate_*` functions, against mpmath, SciPy and closed forms."""

import os
import subprocess
import sys

import mpmath
import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy import special, stats

from symmle import DataError, Model, ModelError, estimators, models
from tests.cases import run_for_each_case

CATALOGUE = [name for name in dir(models) if name != "categorical"]
POSITIVE, REAL = "(0, oo)", "(-oo, oo)"


def differentiate_with_mpmath(model, x, at):
    """The log-density, score and observed information at one point, with 60 digits."""
    symbols = model.symbols
    density = sp.lambdify([*symbols.values()], model.declaration.density, "mpmath")
    names = [param.name for param in model.declaration.params]
    values = at | (x if isinstance(x, dict) else {model.declaration.variables[0].name: x})

    def evaluate_log_density(*theta):
        point = values | dict(zip(names, theta, strict=True))
        return mpmath.re(mpmath.log(density(*(mpmath.mpf(point[name]) for name in symbols))))

    with mpmath.workdps(60):
        theta, axes = [mpmath.mpf(at[name]) for name in names], np.eye(len(names), dtype=int)
        orders = [0 * axes[0], *axes, *(a + b for a in axes for b in axes)]
        value, *rest = (
            float(mpmath.diff(evaluate_log_density, theta, order.tolist())) for order in orders
        )
    return value, rest[: len(names)], -np.reshape(rest[len(names) :], axes.shape)


def assert_matches_mpmath(model, x, at, tolerance=1e-9):
    functions = (
        model.evaluate_log_density,
        model.evaluate_score,
        model.evaluate_observed_information,
    )
    for function, expected in zip(functions, differentiate_with_mpmath(model, x, at), strict=True):
        scale = np.max(np.abs(expected))
        assert_allclose(function(x, at), expected, rtol=tolerance, atol=tolerance * scale)


@run_for_each_case("models")
def test_fisher_matches_reference(case):
    model = Model(case["density"], support=case["support"], params=case["params"])
    expected = case["fisher"]["value"]
    assert_allclose(model.evaluate_fisher(case["fisher"]["at"]), expected, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("name", CATALOGUE)
def test_catalogue_derivatives_match_mpmath(name):
    model = getattr(models, name)
    declaration = model.declaration
    at = {s.name: float(v) for s, v in declaration.region.points[1].items()}
    x = {variable.name: at.pop(variable.name) for variable in declaration.variables}
    x = x if len(x) > 1 else next(iter(x.values()))
    if any(domain.integer for domain in declaration.domains):
        is_integer = [domain.integer for domain in declaration.domains]
        assert np.isnan(model.evaluate_score(x, at)).tolist() == is_integer
    else:
        assert_matches_mpmath(model, x, at)


def test_arguments_broadcast():
    x, k, lam = np.array([0.5, 1.0, 4.0]), np.array([[0.7], [2.5]]), 1.5
    at, peer = {"k": k, "lam": lam}, stats.weibull_min(k, scale=lam)
    assert_allclose(models.weibull.evaluate_log_density(x, at), peer.logpdf(x))
    assert_allclose(models.weibull.evaluate_cdf(x, at), peer.cdf(x))
    assert_allclose(models.weibull.evaluate_survival(x, at), peer.sf(x))
    assert_allclose(models.weibull.evaluate_quantile(x / 5, at), peer.ppf(x / 5))
    assert models.weibull.evaluate_score(x, at).shape == (2, 3, 2)
    assert models.weibull.evaluate_observed_information(x, at).shape == (2, 3, 2, 2)
    assert models.weibull.evaluate_fisher(at).shape == (2, 1, 2, 2)
    assert models.weibull.evaluate_score([], {"k": 1, "lam": 1}).shape == (0, 2)
    assert models.weibull.evaluate_cdf([], {"k": 1, "lam": 1}).shape == (0,)
    assert isinstance(models.weibull.evaluate_log_density(1, {"k": 1, "lam": 1}), float)


def test_batch_equals_single_points():
    rng = np.random.default_rng(0)
    x, mu, s = rng.normal(size=(3, 40_000))
    at = {"mu": mu, "s": np.exp(s)}
    batch = models.logistic.evaluate_observed_information(x, at)
    for i in rng.integers(len(x), size=10):
        single = models.logistic.evaluate_observed_information(x[i], {k: at[k][i] for k in at})
        assert_allclose(batch[i], single, rtol=1e-12)


def test_sums_at_estimate_reproduce_fit():
    x = np.random.default_rng(1).gamma(2.0, 3.0, size=50)
    fit = models.gamma.fit(x)
    assert models.gamma.evaluate_log_density(x, fit.params).sum() == pytest.approx(fit.loglik)
    assert_allclose(models.gamma.evaluate_score(x, fit.params).sum(0), 0, atol=1e-9)
    information = models.gamma.evaluate_observed_information(x, fit.params).sum(0)
    assert_allclose(np.linalg.inv(information), fit.cov, rtol=1e-6)


def test_values_outside_support():
    x, at = [-1, 0, 1.5, 3, 6, np.inf, np.nan], {"p": 0.3, "N": 5}
    assert_allclose(
        models.binomial.evaluate_log_density(x[:5], at), stats.binom.logpmf(x[:5], 5, 0.3)
    )
    assert_allclose(models.binomial.evaluate_log_density(x[5:], at), [-np.inf, np.nan])
    is_undefined = np.isnan(models.binomial.evaluate_score(x, at)[:, 0])
    assert is_undefined.tolist() == [True, False, True, False, True, True, True]
    assert (
        np.isnan(models.normal.evaluate_score(np.inf, {"mu": 0, "sigma": 1})).tolist() == [True] * 2
    )


def test_tails_keep_relative_accuracy():
    at = {"mu": 0, "sigma": 1}
    assert models.normal.evaluate_cdf(-30, at) == pytest.approx(special.ndtr(-30), rel=1e-12, abs=0)
    assert_allclose(models.normal.evaluate_survival(30, at), special.ndtr(-30), rtol=1e-12)
    assert_allclose(models.normal.evaluate_quantile(1e-200, at), special.ndtri(1e-200), rtol=1e-12)
    log_density = models.cauchy.evaluate_log_density(1e200, {"mu": 0, "s": 1})
    assert log_density == pytest.approx(-np.log(np.pi) - 400 * np.log(10))


def test_boundary_estimate_gives_limit():
    at = models.poisson.fit([0, 0, 0]).params
    assert_allclose(models.poisson.evaluate_log_density([0, 2], at), [0, -np.inf], atol=1e-15)
    assert_allclose(models.poisson.evaluate_score([0, 2], at), [[-1], [np.inf]])
    assert_allclose(models.poisson.evaluate_cdf(0, at), 1)
    assert_allclose(models.bernoulli.evaluate_score(1, {"p": 1}), [1])


def test_missing_parameter_gives_nan():
    at = {"lam": [2.0, np.nan]}
    for name in "log_density", "score", "observed_information", "cdf", "survival", "quantile":
        values = getattr(models.exponential, f"evaluate_{name}")(0.5, at)
        assert np.isnan(values).ravel().tolist() == [False, True], name
    assert_allclose(models.exponential.evaluate_fisher(at).ravel(), [0.25, np.nan])


@pytest.mark.parametrize("shape", [0.0, 1e-12, -1e-6, 1e-3, 3e-3])
@pytest.mark.parametrize("x", [-1.5, 0.7, 40.0])
def test_removable_singularity_in_parameter(shape, x):
    at = {"mu": 0.2, "sigma": 1.3, "xi": shape}
    with mpmath.workdps(60):
        expected = differentiate_with_mpmath(models.gev, x, at | {"xi": shape or 1e-15})
    assert_allclose(models.gev.evaluate_log_density(x, at), expected[0], rtol=1e-10)
    assert_allclose(models.gev.evaluate_score(x, at), expected[1], rtol=1e-8)
    assert_allclose(models.gev.evaluate_observed_information(x, at), expected[2], 1e-7, 1e-12)
    peer = stats.genextreme(-shape, 0.2, 1.3)
    assert_allclose(models.gev.evaluate_survival(x, at), peer.sf(x), rtol=1e-10)


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_derivatives_without_closed_form_follow_units(unit):
    model = Model(
        "((x - m)/s)^(p - 1)*exp(-(x - m)/s - s/(x - m))/(2*s*besselk(p, 2))",
        support="(m, oo)",
        params={"m": REAL, "s": POSITIVE, "p": REAL},
    )
    at, scales = {"m": 0.0, "s": 2 * unit, "p": 1.3}, np.array([unit, unit, 1])
    _, score, information = differentiate_with_mpmath(model, 3.0, at | {"s": 2.0})
    assert_allclose(model.evaluate_score(3 * unit, at) * scales, score, rtol=1e-7)
    actual = model.evaluate_observed_information(3 * unit, at) * np.outer(scales, scales)
    assert_allclose(actual, information, rtol=1e-6, atol=1e-7)


def test_joint_density_and_likelihood():
    joint = Model(
        "a*b*exp(-a*x - b*(y - x))",
        variable=("x", "y"),
        support={"x": POSITIVE, "y": "(x, oo)"},
        params={"a": POSITIVE, "b": POSITIVE},
    )
    at = {"a": 2.0, "b": 3.0}
    values = joint.evaluate_log_density({"x": 1, "y": [0.5, 2]}, at)
    assert_allclose(values, [-np.inf, np.log(6) - 5])
    assert_allclose(joint.evaluate_fisher(at), np.diag([1 / 4, 1 / 9]))
    likelihood = Model.from_likelihood("p^3*(1 - p)^7", params={"p": "(0, 1)"})
    assert_allclose(likelihood.evaluate_score(None, {"p": 0.5}), [-8])


def test_fisher_depends_on_known_values():
    actual = models.binomial.evaluate_fisher({"p": 0.25, "N": [4, 8]})
    assert_allclose(actual.ravel(), np.array([4, 8]) / (0.25 * 0.75))


def test_fisher_is_undefined_outside_regular_range():
    at = {"sigma": 2.0, "xi": np.array([-0.7, 0.0, 0.3])}
    xi = at["xi"][1:]
    actual = models.generalized_pareto.evaluate_fisher(at)
    assert np.isnan(actual[0]).all()
    assert_allclose(actual[1:, 1, 1], 2 / ((1 + xi) * (1 + 2 * xi)))
    with pytest.raises(ModelError):
        models.uniform.evaluate_fisher({"theta": 1})


@pytest.mark.parametrize(
    ("x", "at", "message"),
    [
        (1, {"lam": -1}, r"lam = -1 is outside its domain \(0, oo\)"),
        (1, {"rate": 1}, "needs exactly lam; lam is missing, rate is not one"),
        (1, [1], "must map lam to values"),
        ([1, 2], {"lam": [1, 2, 3]}, "do not broadcast"),
        ("one", {"lam": 1}, "not a number"),
        (None, {"lam": 1}, "x is missing"),
    ],
)
def test_invalid_arguments_raise(x, at, message):
    with pytest.raises(DataError, match=message):
        models.exponential.evaluate_log_density(x, at)


def test_invalid_probability_raises():
    with pytest.raises(DataError, match=r"p must lie in \[0, 1\], but is 95"):
        models.exponential.evaluate_quantile([0.5, 95], {"lam": 1})


def test_cached_catalogue_functions_import_no_sympy(tmp_path):
    script = (
        "import sys; from symmle.estimators import gamma; at = {'a': 2, 's': 1}; "
        "gamma.evaluate_score(1, at), gamma.evaluate_fisher(at); "
        "print(gamma.evaluate_survival(1, at), 'sympy' in sys.modules)"
    )
    environment = os.environ | {"SYMMLE_CACHE_DIR": str(tmp_path)}
    for _ in "compile", "load":
        output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    survival, has_sympy = output.split()
    assert (float(survival), has_sympy) == (pytest.approx(2 / np.e), "False")
    assert estimators.exponential.evaluate_fisher({"lam": 2}) == 0.25
