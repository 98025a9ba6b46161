"""Each row of docs/results.md, through the public API."""

import re
from pathlib import Path

import numpy as np
import pytest
import sympy as sp

from symmle import Model, compare, models
from tests.cases import run_for_each_case

HALF = sp.S.Half
REAL, POSITIVE = "(-oo, oo)", "(0, oo)"
MML_METHODS = ["mekld", "wf87", "wf87obs", "fourth", "mmld"]

bernoulli, uniform, weibull = models.bernoulli, models.uniform, models.weibull
normal = Model(
    "exp(-(x - mu)^2/(2*v))/sqrt(2*pi*v)", support=REAL, params={"mu": REAL, "v": POSITIVE}
)
log_odds = bernoulli.reparametrize({"p": "1/(1 + exp(-eta))"}, params={"eta": REAL})


def get_symbols(model, names):
    """Return the sample size symbol, followed by the symbols in the space-separated `names`."""
    return model.sample_size, *(model.symbols[name] for name in names.split())


def build_sample_sum(model, term=lambda x: x):
    """Return the symbolic sum of `term` over the observations of `model`."""
    i = sp.Dummy("i", integer=True)
    return sp.Sum(term(model.observations[i]), (i, 1, model.sample_size))


def build_centered_sum_of_squares(model):
    return (
        build_sample_sum(model, lambda x: x**2) - build_sample_sum(model) ** 2 / model.sample_size
    )


def assert_symbolically_equal(actual, expected):
    """Assert equality, treating sums that differ only in their index symbol as identical."""
    index, placeholders = sp.Dummy(), {}

    def replace_sum(term, limits):
        return placeholders.setdefault(term.subs(limits[0], index), sp.Dummy(positive=True))

    assert sp.simplify((actual - expected).replace(sp.Sum, replace_sum)) == 0


def substitute_data(model, formula, data):
    """Return `formula` evaluated at the observations `data`."""
    values = {model.observations[i]: value for i, value in enumerate(data, 1)}
    return formula.subs(model.sample_size, len(data)).doit().subs(values)


def test_bernoulli_likelihood_score_and_unbiased_mle():
    (n, p), m, mle = get_symbols(bernoulli, "p"), build_sample_sum(bernoulli), bernoulli.estimator()
    assert_symbolically_equal(bernoulli.log_likelihood, m * sp.log(p) + (n - m) * sp.log(1 - p))
    assert_symbolically_equal(bernoulli.score[0], m / p - (n - m) / (1 - p))
    assert_symbolically_equal(mle.closed_form["p"], m / n)
    assert mle.bias == {"p": 0}


def test_normal_likelihood_score_and_mle():
    n, mu, v = get_symbols(normal, "mu v")
    squares = build_centered_sum_of_squares(normal) + (build_sample_sum(normal) - n * mu) ** 2 / n
    assert_symbolically_equal(
        normal.log_likelihood, -n * sp.log(2 * sp.pi * v) / 2 - squares / (2 * v)
    )
    assert_symbolically_equal(normal.score[0], (build_sample_sum(normal) - n * mu) / v)
    assert_symbolically_equal(normal.score[1], -n / (2 * v) + squares / (2 * v**2))
    assert_symbolically_equal(normal.estimator().closed_form["mu"], build_sample_sum(normal) / n)
    assert_symbolically_equal(
        normal.estimator().closed_form["v"], build_centered_sum_of_squares(normal) / n
    )


def test_normal_variance_mle_has_scaled_chi_squared_distribution():
    (n, v), q, mle = get_symbols(normal, "v"), sp.Symbol("q", positive=True), normal.estimator()
    shape = (n - 1) / 2
    chi_squared = q ** (shape - 1) * sp.exp(-q / 2) / (2**shape * sp.gamma(shape))
    assert_symbolically_equal(mle.density["v"](q * v / n) * v / n, chi_squared)
    assert_symbolically_equal(v + mle.bias["v"], (n - 1) * v / n)


def test_uniform_mle_is_sample_maximum_with_known_distribution():
    (n, theta), t, mle = (
        get_symbols(uniform, "theta"),
        sp.Symbol("t", positive=True),
        uniform.estimator(),
    )
    assert_symbolically_equal(sp.exp(uniform.log_likelihood), theta**-n)
    assert substitute_data(uniform, mle.closed_form["theta"], [14, 60, 42]) == 60
    assert_symbolically_equal(mle.density["theta"](t), n * t ** (n - 1) / theta**n)
    assert_symbolically_equal(theta + mle.bias["theta"], n * theta / (n + 1))
    assert sp.limit(mle.bias["theta"], n, sp.oo) == 0
    derivation_text = str(uniform.derivation())
    assert "1[max xᵢ ≤ θ]/θⁿ" in derivation_text
    assert "= (t/θ)ⁿ" in derivation_text


def test_integer_likelihood_has_closed_form_maximum():
    smarties = Model.from_likelihood("(k - 1)*(k - 2)/k^3", params={"k": "{3..oo}"})
    assert smarties.estimator().closed_form == {"k": 5}
    assert smarties.fit().params == {"k": 5}


@pytest.mark.parametrize(
    "model", [bernoulli, normal, uniform, models.pareto, models.lindley], ids=str
)
def test_mle_depends_on_data_only_through_sufficient_statistics(model):
    placeholders = {statistic: sp.Dummy() for statistic in model.sufficient_statistics}
    for formula in model.estimator().closed_form.values():
        assert not formula.xreplace(placeholders).has(model.observations)


def test_mle_is_invariant_under_transformation():
    deviation = models.normal.estimator().closed_form["sigma"]
    assert_symbolically_equal(deviation**2, normal.estimator().closed_form["v"])
    fit = normal.fit([1, 3, 5, 7])
    assert fit.transform("sqrt(v)").value == pytest.approx(np.sqrt(5))


def test_bernoulli_mml_estimators_and_information_match_closed_forms():
    (n, p), m = get_symbols(bernoulli, "p"), build_sample_sum(bernoulli)
    assert_symbolically_equal(bernoulli.estimator("mekld").closed_form["p"], (m + 1) / (n + 2))
    assert_symbolically_equal(bernoulli.estimator("wf87").closed_form["p"], (m + HALF) / (n + 1))
    assert_symbolically_equal(n * bernoulli.fisher[0], n / (p * (1 - p)))
    assert_symbolically_equal(
        n * bernoulli.expect(-bernoulli.log_density.diff(p, 4)), 6 * n * (p**-3 + (1 - p) ** -3)
    )


@run_for_each_case("binomial")
def test_binomial_mml_estimates_match_reference(case):
    samples = [[1] * m + [0] * (case["N"] - m) for m in range(case["N"] + 1)]
    for method in MML_METHODS:
        estimates = bernoulli.fit(samples, method, axis=1).params["p"]
        assert estimates == pytest.approx(case["estimates"][method], rel=1e-7)


def test_mml_methods_have_expected_risk_ranking():
    risks = compare(bernoulli, MML_METHODS, [1, 2, 3, 7, 15, 30])
    assert all((risks.kl["mekld"] < risks.kl[method]).all() for method in MML_METHODS[1:])
    for risk in risks.kl, risks.rms:
        assert (np.maximum(risk["fourth"], risk["mmld"]) < risk["wf87"]).all()


@pytest.mark.parametrize("method", ["mle", *MML_METHODS])
def test_only_wf87obs_and_fourth_depend_on_parametrization(method):
    trials = [1, 0, 0, 0, 0]
    p = log_odds.fit(trials, method).transform("1/(1 + exp(-eta))").value
    is_invariant = p == pytest.approx(bernoulli.fit(trials, method).params["p"], rel=1e-6)
    assert is_invariant == (method not in ("wf87obs", "fourth"))


@pytest.mark.parametrize("M", [2, 3, 5])
def test_categorical_wf87_adds_half_to_each_count(M):
    model = models.categorical(M)
    for j, formula in enumerate(model.estimator("wf87").closed_form.values(), 1):
        count = build_sample_sum(model, lambda x, j=j: sp.Piecewise((1, sp.Eq(x, j)), (0, True)))
        assert_symbolically_equal(formula, (count + HALF) / (model.sample_size + M * HALF))


@pytest.mark.parametrize("A", [sp.Rational(1, 3), sp.pi])
def test_poisson_wf87_with_exponential_prior_matches_closed_form(A):
    model = models.poisson.with_prior(f"exp(-lam/({A}))/({A})")
    expected = (build_sample_sum(model) + HALF) / (model.sample_size + 1 / A)
    assert_symbolically_equal(model.estimator("wf87").closed_form["lam"], expected)


def test_normal_mml_estimators_match_closed_forms():
    model, n = models.normal, models.normal.sample_size
    for method, factor in {"wf87": 1 / (n - 1), "mekld": (n + 1) / (n * (n - 3))}.items():
        closed_form = model.estimator(method).closed_form
        assert_symbolically_equal(closed_form["mu"], build_sample_sum(model) / n)
        assert_symbolically_equal(
            closed_form["sigma"] ** 2, factor * build_centered_sum_of_squares(model)
        )


def test_laplace_wf87_is_median_and_scaled_absolute_deviation():
    model, data = models.laplace, [9, 1, 4, 2, 16]
    closed_form = model.estimator("wf87").closed_form
    distances = build_sample_sum(model, lambda x: abs(x - closed_form["mu"]))
    assert substitute_data(model, closed_form["mu"], data) == 4
    assert_symbolically_equal(closed_form["b"], distances / (model.sample_size - 1))


def test_firth_log_odds_adds_half_to_each_count():
    p = (build_sample_sum(log_odds) + HALF) / (log_odds.sample_size + 1)
    assert_symbolically_equal(sp.exp(log_odds.estimator("firth").closed_form["eta"]), p / (1 - p))


def test_lindley_mle_is_positive_root_of_quadratic():
    model = models.lindley
    theta, mean = (
        model.estimator().closed_form["theta"],
        build_sample_sum(model) / model.sample_size,
    )
    assert_symbolically_equal(mean * theta**2 + (mean - 1) * theta, 2)
    assert substitute_data(model, theta, [1, 5]) > 0


def test_weibull_scale_information_and_bias_match_closed_forms():
    (n, k, lam), mle = get_symbols(weibull, "k lam"), weibull.estimator()
    assert list(mle.closed_form) == ["lam"]
    assert_symbolically_equal(
        mle.closed_form["lam"], (build_sample_sum(weibull, lambda x: x**k) / n) ** (1 / k)
    )
    assert_symbolically_equal((n * weibull.fisher).det(), n**2 * sp.pi**2 / (6 * lam**2))
    assert_symbolically_equal(
        mle.first_order_bias["k"], 18 * k * (sp.pi**2 - 2 * sp.zeta(3)) / (n * sp.pi**4)
    )


def test_pareto_mle_matches_closed_form():
    model, n = models.pareto, models.pareto.sample_size
    closed_form = model.estimator().closed_form
    assert substitute_data(model, closed_form["xm"], [5, 2, 9]) == 2
    assert_symbolically_equal(
        closed_form["a"], n / (build_sample_sum(model, sp.log) - n * sp.log(closed_form["xm"]))
    )


def test_documented_calls_return_nonempty_results():
    page = (Path(__file__).parents[1] / "docs/results.md").read_text(encoding="utf-8")
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], namespace)
    calls = re.findall(r"\| `([^`]+)` \|$", page.replace("range(1, 31)", "2"), re.MULTILINE)
    assert len(calls) > 30
    assert all(str(eval(call, namespace)) not in ("{}", "None") for call in calls)
