"""Regression models, bias-reduced estimators and a joint density."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

from symmle import FitError, Model, models
from tests.cases import run_for_each_case
from tests.fitting import build_case_model

REAL = "(-oo, oo)"
COEFFICIENTS = {"a": REAL, "b": REAL, "c": REAL}
LOGISTIC = Model(
    "exp(x*(a + b*u + c*v))/(1 + exp(a + b*u + c*v))",
    support="{0..1}",
    params=COEFFICIENTS,
    known={"u": REAL, "v": REAL},
)


def generate_covariates(size):
    """Return a random generator, two badly scaled covariates by name, and their design matrix."""
    rng = np.random.default_rng(0)
    u, v = rng.normal(50, 10, size), rng.normal(0, 1e-3, size)
    return rng, {"u": u, "v": v}, np.c_[np.ones(size), u, v]


def assert_matches_statsmodels(fit, reference):
    assert list(fit.params.values())[:3] == pytest.approx(reference.params, rel=1e-7)
    assert list(fit.stderr.values())[:3] == pytest.approx(reference.bse, rel=1e-6)
    assert fit.loglik == pytest.approx(reference.llf, rel=1e-10)


def test_logistic_regression_matches_statsmodels():
    rng, known, design = generate_covariates(300)
    y = rng.random(300) < special.expit(design @ [-4, 0.08, 500])
    assert_matches_statsmodels(
        LOGISTIC.fit(y, known=known), sm.Logit(y, design).fit(disp=0, tol=1e-12)
    )


def test_poisson_regression_with_exposure_matches_statsmodels():
    rate = "t*exp(a + b*u + c*v)"
    known = {"u": REAL, "v": REAL, "t": "(0, oo)"}
    model = Model(
        f"({rate})**x*exp(-{rate})/x!", support="{0..oo}", params=COEFFICIENTS, known=known
    )
    rng, known, design = generate_covariates(300)
    t = rng.uniform(1, 20, 300)
    y = rng.poisson(t * np.exp(design @ [-2, 0.03, 200]))
    reference = sm.Poisson(y, design, exposure=t).fit(disp=0, tol=1e-12)
    assert_matches_statsmodels(model.fit(y, known=known | {"t": t}), reference)


def test_linear_regression_is_least_squares():
    density = "exp(-(x - a - b*u - c*v)**2/(2*s**2))/(s*sqrt(2*pi))"
    model = Model(
        density, support=REAL, params=COEFFICIENTS | {"s": "(0, oo)"}, known={"u": REAL, "v": REAL}
    )
    rng, known, design = generate_covariates(40)
    y = design @ [1e4, 2, 300] + rng.normal(size=40)
    coefficients, (residual_sum_of_squares,), *_ = np.linalg.lstsq(design, y)
    assert list(model.fit(y, known=known).params.values()) == pytest.approx(
        [*coefficients, (residual_sum_of_squares / 40) ** 0.5]
    )


def test_collinear_covariates_raise():
    rng, known, _ = generate_covariates(50)
    with pytest.raises(FitError, match="b and c cannot be identified separately"):
        LOGISTIC.fit(rng.random(50) < 0.5, known={"u": known["u"], "v": 2 * known["u"]})


def test_firth_is_finite_on_separated_data():
    _, known, design = generate_covariates(20)
    y = known["u"] > 48
    with pytest.raises(FitError, match="infinity"):
        LOGISTIC.fit(y, known=known)
    p = special.expit(design @ list(LOGISTIC.fit(y, "firth", known=known).params.values()))
    leverage = np.sum(np.linalg.qr(design * np.sqrt(p * (1 - p))[:, None])[0] ** 2, axis=1)
    assert (y - p + leverage * (0.5 - p)) @ (
        design / design.std(axis=0).clip(1e-3)
    ) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("successes", [0, 3, 10])
def test_firth_adds_a_half_in_the_log_odds(successes):
    model = models.bernoulli.reparametrize({"p": "1/(1 + exp(-t))"}, params={"t": REAL})
    fit = model.fit([0, 1], "firth", weights=[10 - successes, successes])
    assert fit.params["t"] == pytest.approx(special.logit((successes + 0.5) / 11))


@run_for_each_case("bias")
def test_cox_snell_subtracts_the_first_order_bias(case):
    model = build_case_model(case)
    data = model.sample(case["n"], case["at"], rng=0)
    mle, bias = model.fit(data).params, model.estimator().first_order_bias
    at = {model.symbols[name]: value for name, value in mle.items()} | {
        model.sample_size: case["n"]
    }
    expected = {name: mle[name] - float(bias[name].subs(at)) for name in mle}
    assert model.fit(data, "cox_snell").params == pytest.approx(expected)


def test_cox_snell_on_a_boundary_suggests_firth():
    with pytest.raises(FitError, match="firth"):
        models.poisson.fit([0, 0, 0], "cox_snell")


def test_bivariate_normal_estimates_equal_sample_moments():
    x, y = stats.multivariate_normal([1, -5], [[4, 1.5], [1.5, 1]]).rvs(50, random_state=0).T
    expected = [x.mean(), y.mean(), x.std(), y.std(), np.corrcoef(x, y)[0, 1]]
    assert list(models.bivariate_normal.fit({"x": x, "y": y}).params.values()) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_interval_censored_regression_follows_covariate_units(unit):
    model = Model(
        "exp(-(a + b*u))*exp(-x*exp(-(a + b*u)))",
        support="(0, oo)",
        params={"a": "(-oo, oo)", "b": "(-oo, oo)"},
        known={"u": "(-oo, oo)"},
    )
    rng = np.random.default_rng(0)
    u = rng.random(80)
    lower = np.floor(rng.exponential(np.exp(1 + u)))

    def compute_negative_loglik(theta):
        rate = np.exp(-theta[0] - theta[1] * u)
        return np.sum(rate * lower - np.log(-np.expm1(-rate)))

    expected = optimize.minimize(compute_negative_loglik, [1, 1], jac="3-point").x
    fit = model.fit(lower, upper=lower + 1, known={"u": u * unit})
    assert [fit.params["a"], fit.params["b"] * unit] == pytest.approx(expected, rel=1e-5)
