"""Lifetime models with probability mass at infinity."""

import importlib.util
import pickle
from functools import cache

import numpy as np
import pytest
import sympy as sp
from pytest import approx
from scipy import integrate, optimize, stats

import symmle
from symmle import DataError, Model, ModelError, models

POSITIVE, REAL, UNIT = "(0, oo)", "(-oo, oo)", "(0, 1)"
CURE_PARAMS = {"p": UNIT, "k": POSITIVE, "s": POSITIVE}
CURE_CDF = "p*(1 - exp(-(x/s)**k))"

# fmt: off
GOMPERTZ_TIMES = np.array([
    892.8, 140.6, 9.361, 29.21, 138.2, 903.0, 253.8, 755.6, 44.35, 21.12, 812.4, 189.0, 92.76, 3.41,
    96.61, 239.2, 84.03, 367.9, 6.104, 158.9, 153.7, 611.0, 1339.0, 20.41, 82.85, 16.65, 181.3,
    447.6, 24.66, 44.3, *[1500.0] * 10,
])
CURE_TIMES = np.array([
    8.9, 26.21, 16.9, 5.226, 16.51, 1.342, 14.12, 3.557, 23.56, 14.37, 5.947, 4.583, 6.247, 26.98,
    28.85, 14.61, 6.593, 10.83, 18.61, 10.17, 3.909, 12.96, 0.5747, 3.322, 7.221, 4.951, 21.96,
    *[48.0] * 13,
])
# fmt: on


@cache
def declare_gompertz():
    return Model.from_hazard("a*exp(b*x)", support=POSITIVE, params={"a": POSITIVE, "b": REAL})


@cache
def declare_cure_model():
    return Model.from_cdf(CURE_CDF, support=POSITIVE, params=CURE_PARAMS, defective=True)


def fit_gompertz():
    return declare_gompertz().fit(GOMPERTZ_TIMES, censored=GOMPERTZ_TIMES == 1500)


def fit_cure_model(model=None):
    return (model or declare_cure_model()).fit(CURE_TIMES, censored=CURE_TIMES == 48)


def evaluate_at(model, expression, **values):
    point = {model.symbols[name]: sp.S(value) for name, value in values.items()}
    return np.array(expression.subs(point).evalf(), float)


def test_gompertz_with_negative_shape_matches_reference():
    fit = fit_gompertz()
    assert fit.params == approx({"a": 0.003651840807528939, "b": -0.0024961437135321107}, rel=1e-6)
    assert fit.stderr == approx({"a": 0.0009292509915288501, "b": 0.0006516631462030637}, rel=1e-6)
    assert fit.loglik == approx(-218.7438131079704)


@pytest.mark.parametrize("source", ["cdf", "density", "file"])
def test_weibull_cure_model_matches_reference(source, tmp_path):
    model = declare_cure_model()
    if source == "density":
        density = "p*k/s*(x/s)^(k - 1)*exp(-(x/s)^k)"
        model = Model(density, support=POSITIVE, params=CURE_PARAMS, defective=True)
    elif source == "file":
        lines = [f'cdf = "{CURE_CDF}"', f'support = "{POSITIVE}"', "defective = true", "[params]"]
        lines += [f'{name} = "{domain}"' for name, domain in CURE_PARAMS.items()]
        (tmp_path / "cure.toml").write_text("\n".join(lines))
        model = pickle.loads(pickle.dumps(Model.from_file(tmp_path / "cure.toml")))
    fit = fit_cure_model(model)
    expected = [0.6762338498266226, 1.4141420610346416, 13.052140040847858]
    assert [*fit.params.values()] == approx(expected, rel=1e-6)
    expected = [0.07423438145394781, 0.2303725785366009, 1.8962163720370384]
    assert [*fit.stderr.values()] == approx(expected, rel=1e-6)
    assert fit.loglik == approx(-116.57453446948679)


def test_cdf_with_limit_below_one_requires_defective_option():
    with pytest.raises(ModelError, match="defective=True"):
        fit_cure_model(Model.from_cdf(CURE_CDF, support=POSITIVE, params=CURE_PARAMS))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("2*(1 - exp(-x))", {}, "not 1"),
        ("(1 - exp(-x))/2", {"normalize": True}, "excludes defective"),
        ("(1 - exp(-x))/2", {"defective": "yes"}, "true or false"),
    ],
)
def test_invalid_defective_declaration_raises(formula, options, message):
    with pytest.raises(ModelError, match=message):
        _ = Model.from_cdf(formula, support=POSITIVE, **{"defective": True} | options).declaration


@pytest.mark.parametrize(
    ("hazard", "support", "at", "expected"),
    [
        ("a*exp(-x)", POSITIVE, {"a": 50}, np.exp(-50)),
        ("a*(1 + x)^(-b)", POSITIVE, {"a": 1, "b": 1.01}, np.exp(-100)),
        ("a*(1 + x)^(-b)", POSITIVE, {"a": 1, "b": 0.5}, 0),
        ("a*x^(b - 1)*exp(-x)", POSITIVE, {"a": 0.5, "b": 3}, np.exp(-1)),
        ("Piecewise((a, x < 3), (0, True))", POSITIVE, {"a": 0.5}, np.exp(-1.5)),
        ("a", "(0, 2)", {"a": 0.5}, np.exp(-1)),
        ("1 - exp(-a/2^x)", "{0..oo}", {"a": 0.5}, np.exp(-1)),
        ("1/((1 + a)*x^2)", "{1..oo}", {"a": 3}, 2 / np.pi),  # Wallis's product.
    ],
)
def test_integrable_hazard_gives_mass_at_infinity(hazard, support, at, expected):
    model = Model.from_hazard(hazard, support=support, params=dict.fromkeys(at, POSITIVE))
    density, args = model.estimator().kernels["density"], [*map(np.float64, at.values())]
    with np.errstate(all="ignore"):
        assert np.exp(density.log_mass_at_infinity(*args)) == approx(expected, rel=1e-8, abs=0)


@pytest.mark.parametrize(
    ("hazard", "support"),
    [
        ("a*exp(x)", POSITIVE),
        ("a/(1 + x)", POSITIVE),
        ("a/(1 - x)", UNIT),
        ("a/(a + x)", "{1..oo}"),
    ],
)
def test_hazard_with_infinite_integral_is_proper(hazard, support):
    model = Model.from_hazard(hazard, support=support, params={"a": POSITIVE})
    assert not model.declaration.defective


@pytest.mark.parametrize("source", ["hazard", "density"])
def test_censoring_and_left_truncation_without_closed_form_match_quadrature(source):
    shape = "exp(-x - sin(x)/2)"
    if source == "hazard":
        model = Model.from_hazard(f"a*{shape}", support=POSITIVE, params={"a": POSITIVE})
    else:
        model = Model(f"a*{shape}", support=POSITIVE, params={"a": UNIT}, defective=True)
    rows = [
        (0.4, 0.4, 0),
        (1.1, 1.1, 0.5),
        (0, 0.7, 0),
        (1, 2, 0.2),
        (3, np.inf, 1),
        (9, np.inf, 0),
    ]
    rows += [(2, np.inf, 0)]

    def compute_loglik(a):
        def compute_survival(x):
            total = a * integrate.quad(lambda t: np.exp(-t - np.sin(t) / 2), 0, x)[0]
            return 0 if x == np.inf else np.exp(-total) if source == "hazard" else 1 - total

        total = 0
        for x, upper, entry in rows:
            density = a * np.exp(-x - np.sin(x) / 2) * (source != "hazard" or compute_survival(x))
            term = density if x == upper else compute_survival(x) - compute_survival(upper)
            total += np.log(term / compute_survival(entry))
        return total

    bounds = (0.01, 5 if source == "hazard" else 1)
    options = {"xatol": 1e-9}
    reference = optimize.minimize_scalar(
        lambda a: -compute_loglik(a), bounds=bounds, options=options
    )
    x, upper, entry = np.transpose(rows)
    fit = model.fit(x, upper=upper, entry=entry)
    assert (fit.params["a"], fit.loglik) == approx((reference.x, -reference.fun), rel=1e-6)
    assert fit.distribution.ppf(0.99) == np.inf
    assert fit.distribution.cdf(fit.transform(model.quantile(0.3)).value) == approx(0.3)


def test_bounded_support_distinguishes_upper_endpoint_from_infinity():
    model = Model.from_hazard("p", support="{1..4}", params={"p": UNIT})
    # Events at 1 and 3, one in {3, 4}, and two beyond 4.
    fit = model.fit([1, 3, 2, 4, 4], upper=[1, 3, 4, np.inf, np.inf])
    p = fit.params["p"]
    assert fit.loglik == approx(3 * np.log(p) + 12 * np.log(1 - p) + np.log(2 - p))
    assert 3 / p - 12 / (1 - p) - 1 / (2 - p) == approx(0, abs=1e-6)
    assert fit.distribution.sf([4, 100]) == approx([(1 - p) ** 4] * 2)
    assert [*fit.distribution.ppf([1 - (1 - p) ** 3.5, 1 - (1 - p) ** 4.5])] == [4, np.inf]
    assert set(fit.distribution.rvs(500, random_state=0)) == {1, 2, 3, 4, np.inf}


def test_fitted_distribution_includes_mass_at_infinity():
    fit = fit_cure_model()
    (p, k, s), actual = fit.params.values(), fit.distribution
    conditional_distribution, x = stats.weibull_min(k, scale=s), np.array([1e-9, 5, 60, 1e300])
    assert actual.cdf(x) == approx([*p * conditional_distribution.cdf(x[:3]), p], rel=1e-12, abs=0)
    assert actual.sf(x) == approx([*1 - p * conditional_distribution.cdf(x[:3]), 1 - p], rel=1e-12)
    levels = np.array([1e-300, 0.3, 0.67])
    assert actual.ppf([*levels, 0.68]) == approx(
        [*conditional_distribution.ppf(levels / p), np.inf], rel=1e-9, abs=0
    )
    assert actual.isf(1e-18) == actual.mean() == actual.std() == actual.moment(2) == np.inf
    assert actual.entropy() == approx(
        p * conditional_distribution.entropy() + stats.bernoulli(p).entropy()
    )
    assert actual.expect(lambda x: x > 5) == approx(1 - p * conditional_distribution.cdf(5))
    assert actual.expect(ub=1e3, conditional=True) == approx(conditional_distribution.mean())


def test_fitted_distribution_is_proper_at_boundary_estimate():
    fit = declare_cure_model().fix(k=1).fit([1, 2, 6])
    assert fit.distribution.stats() == approx((3, 9))
    assert fit.distribution.isf(1e-30) == approx(3 * np.log(1e30))


@pytest.mark.parametrize("b", [-1.0, 0.0, 0.5])
def test_sample_is_infinite_with_probability_at_infinity(b):
    x = declare_gompertz().sample(20_000, {"a": 1, "b": b}, rng=1)
    assert np.isinf(x).mean() == approx(np.exp(1 / b) if b < 0 else 0, abs=0.012)
    assert (x > 1).mean() == approx(np.exp(-np.expm1(b) / b if b else -1), abs=0.012)


def test_quantile_is_infinite_above_total_finite_mass():
    model = declare_gompertz()
    assert evaluate_at(model, model.quantile(0.5), a=1, b=-1) == approx(-np.log(1 - np.log(2)))
    assert evaluate_at(model, model.quantile(0.7), a=1, b=-1) == np.inf
    assert evaluate_at(model, model.quantile(0.7), a=1, b=1) == approx(np.log(1 - np.log(0.3)))


@pytest.mark.parametrize("fit_model", [fit_gompertz, fit_cure_model])
def test_interval_for_quantile_reaches_infinity(fit_model):
    fit = fit_model()
    model = Model.of(fit.declaration)
    median, high, unattained = (fit.transform(model.quantile(p)) for p in (0.5, 0.65, 0.99))
    assert median.conf_int()[1] < np.inf
    assert median.conf_int()[0] < high.conf_int()[0] < high.value < high.conf_int()[1] == np.inf
    assert unattained.value == np.inf and np.isnan(unattained.stderr)
    assert unattained.conf_int() == (np.inf, np.inf)


def test_expectation_includes_limit_at_infinity():
    model = declare_cure_model().fix(k=1)
    assert model.expect("x") == sp.oo
    assert model.expect("s") == model.symbols["s"]
    assert evaluate_at(model, model.expect("2 - exp(-x)"), p=0.3, s=2) == approx(2 - 0.3 / 3)
    with pytest.raises(ModelError, match="infinity"):
        model.expect("sin(x)")


def test_fisher_information_includes_outcome_at_infinity():
    model = declare_cure_model().fix(k=1)
    assert evaluate_at(model, model.fisher, p=0.3, s=2) == approx(np.diag([1 / 0.21, 0.3 / 4]))


def test_numeric_fisher_information_gives_standard_errors():
    fit = declare_gompertz().fit([0.1, 0.2, 0.2, 0.5, 0.9, 3.5, 7], "wf87")
    a, b = fit.params.values()

    def compute_integrand(x):
        cumulative_baseline = np.expm1(b * x) / b
        score = np.array(
            [1 / a - cumulative_baseline, x - a * (x * np.exp(b * x) - cumulative_baseline) / b]
        )
        return np.outer(score, score) * a * np.exp(b * x - a * cumulative_baseline)

    score = np.array([1 / b, -a / b**2])
    expected = integrate.quad_vec(compute_integrand, 0, np.inf)[0]
    expected += np.exp(a / b) * np.outer(score, score)
    assert b < 0 and np.linalg.inv(fit.cov) == approx(7 * expected, rel=1e-6)


def test_operations_that_need_finite_observations_raise():
    model = declare_gompertz()
    for method in "firth", "cox_snell", "mekld", "fourth":
        with pytest.raises(ModelError, match="infinity"):
            model.fit([1, 2, 3], method)
    with pytest.raises(ModelError, match="infinity"):
        symmle.compare(model, ["mle"], n=10, at={"a": 1, "b": -1})
    with pytest.raises(DataError, match="censored"):
        model.fit([1, 2, np.inf])


def test_transforms_keep_or_remove_mass_at_infinity():
    model, times = declare_gompertz(), np.array([1.5, 2, 4, 9, 9])
    assert model.fix(b=-1).declaration.defective
    assert not model.fix(b=1).declaration.defective
    assert not model.truncate("(0, 5)").declaration.defective
    expected = model.fit(times, censored=times == 9, entry=1)
    assert model.truncate("(1, oo)").fit(times, censored=times == 9).loglik == approx(
        expected.loglik
    )
    reparametrized = declare_cure_model().reparametrize({"p": "1 - q"}, {"q": UNIT})
    fit = fit_cure_model(reparametrized)
    assert fit.distribution.sf(1e9) == approx(fit.params["q"]) == 1 - 0.6762338498266226


def test_select_and_plot_use_mass_at_infinity():
    candidates = [models.weibull, declare_cure_model()]
    selection = symmle.select(CURE_TIMES, candidates, censored=CURE_TIMES == 48)
    assert selection[0].loglik == approx(-116.57453446948679)
    fit = fit_cure_model()
    (p, k, s), (_, fitted) = fit.params.values(), fit.plot().axes[1].lines
    assert fitted.get_ydata() == approx(p * stats.weibull_min.cdf(fitted.get_xdata(), k, scale=s))


def test_derivation_states_mass_at_infinity():
    assert "defective" in str(declare_cure_model().fix(k=1).derivation())


def test_exported_module_fits_defective_model(tmp_path):
    model, path = declare_gompertz(), tmp_path / "gompertz.py"
    model.export(path, quantities={"late": model.quantile(0.65)})
    specification = importlib.util.spec_from_file_location("gompertz", path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    fit = module.mle(GOMPERTZ_TIMES, censored=GOMPERTZ_TIMES == 1500)
    assert fit.loglik == approx(-218.7438131079704)
    assert fit.quantities["late"].conf_int()[1] == np.inf
