"""A seeded slice of benchmarks/fuzz.py, and regression tests for the failures that it found."""

import numpy as np
import pytest
from scipy import optimize, stats

from benchmarks.fuzz import generate_case, run_case
from symmle import DataError, FitError, Model, ModelError
from symmle.declaration.parsing.parser import parse_formula
from tests.declaration.helpers import POSITIVE, REAL


@pytest.mark.parametrize(
    ("generator", "seeds"),
    [("tokens", range(100)), ("grammar", range(1000, 1012)), ("density", range(102, 108))],
)
def test_generated_cases_raise_only_documented_errors(generator, seeds):
    statuses = {run_case(generate_case(generator, seed)).status for seed in seeds}
    assert "fitted" in statuses


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("2^Or(a, x)", "needs conditions"),
        ("not x", "needs conditions"),
        ("exp((a, x))", "tuple"),
        ("Piecewise((a, x > 0, 1), (1, True))", "each piece"),
        ("Sum(k, (k, 1, (a, x)))", "tuple"),
    ],
)
def test_argument_of_wrong_type_raises_model_error(formula, message):
    with pytest.raises(ModelError, match=message):
        parse_formula(formula, {}, allow_undeclared=True)


@pytest.mark.parametrize(
    ("formula", "expected"), [("exp(2 > 1)", "e"), ("(2 > 1) == 1", "1"), ("sqrt(not 2 > 1)", "0")]
)
def test_condition_counts_as_number_in_any_function(formula, expected):
    assert parse_formula(formula, {}) == parse_formula(expected, {})


@pytest.mark.parametrize(
    ("support", "message"),
    [
        ("x + (x > 1) > 3", "jumps"),
        ("x/(1 == 2) > a", "divides by zero"),
        ("{a..log(-a, 3)}", "not real"),
        ("{0..a^1e15}", "exponent"),
        ("[exp(Sum(k, (k, 0.1, oo))), oo)", "infinite Sum"),
        ("[Integral(0.1, (k, 1, oo)), oo)", "infinite Sum or Integral"),
        ("((a <= log(a > 1)), oo)", "cannot apply"),
    ],
)
def test_unsolvable_support_raises_model_error(support, message):
    with pytest.raises(ModelError, match=message):
        Model("exp(-a*x)", support=support, params={"a": POSITIVE})


@pytest.mark.parametrize("exponent", [1.2345, 60])
def test_exponent_with_large_numerator_is_fitted(exponent):
    data = [0.3, -1.2, 0.9, 2.2, 0.1, -0.4, 1.1]
    formula, params = f"exp(-abs((x - m)/s)^{exponent})", {"m": REAL, "s": POSITIVE}
    fit = Model(formula, support=REAL, params=params, normalize=True).fit(data)
    expected = stats.gennorm.fit(data, f0=exponent)[1:]
    assert list(fit.params.values()) == pytest.approx(expected, rel=1e-3)


def test_normalizing_sum_of_million_terms_is_fitted():
    data, values = np.array([1, 2, 5, 9, 40, 300]), np.arange(1.0, 10**6 + 1)
    model = Model("(x + q)^-2", support="{1..10^6}", params={"q": POSITIVE}, normalize=True)

    def compute_score(q):
        return np.average(1 / (values + q), weights=(values + q) ** -2) - np.mean(1 / (data + q))

    assert model.fit(data).params["q"] == pytest.approx(optimize.brentq(compute_score, 1, 50))


@pytest.mark.parametrize(("method", "expected"), [("mle", 21 / 3e7), ("wf87", 21.5 / (3e7 + 1))])
def test_binomial_with_ten_million_trials_is_fitted(method, expected):
    formula = "binomial(10^7, x)*p^x*(1 - p)^(10^7 - x)"
    model = Model(formula, support="{0..10^7}", params={"p": "(0, 1)"})
    assert model.fit([5, 9, 7], method=method).params["p"] == pytest.approx(expected, rel=1e-5)


def test_sine_with_large_frequency_is_normalized():
    formula, params = "sin(pi*(x - 10^15*m))", {"m": REAL}
    model = Model(formula, support="(10^15*m, 10^15*m + 1)", params=params, normalize=True)
    assert model.fit([0.3, 0.5]).loglik == pytest.approx(
        2 * np.log(np.pi / 2 * np.sin(0.4 * np.pi))
    )


def test_gamma_kernel_with_shape_as_lower_bound_is_fitted():
    data, params = np.array([2.6, 6.3, 1.9, 2.3, 1.5]), {"a": POSITIVE}
    fit = Model("x^(a - 1)*exp(-x)", support="[a, oo)", params=params, normalize=True).fit(data)
    expected = stats.gamma.logpdf(data, 1.5) - stats.gamma.logsf(1.5, 1.5)
    assert fit.loglik == pytest.approx(expected.sum())


@pytest.mark.parametrize(
    ("constructor", "formula", "support", "params", "data"),
    [
        (Model, "exp(-a*x^2)*(1e-15/10^x)^(2*cos(x))", "[0, 1]", {"a": "{1..oo}"}, [2e-4, 1e-4]),
        (Model, "exp(-a*b*x)", "[0, 1]", {"a": POSITIVE, "b": "(0, zeta(a + 2))"}, [0.1, 0.5]),
        (Model, "exp(a*x)", "[9, 9 + 1/a)", {"a": POSITIVE}, [9, 9]),
        (Model, "exp(x - 1e20*a)", "(1e20*a, 1e20*a + 1)", {"a": POSITIVE}, [1, 9]),
        (Model, "1/a", "{0..a^a}", {"a": POSITIVE}, [1]),
        (Model.from_cdf, "floor(erf(exp(a*x)))", "(0, 1)", {"a": POSITIVE}, [0.5, 0.1]),
        (Model.from_cdf, "Phi(log((x/1e100 - 1)/a)/150)", "(1e100, oo)", {"a": POSITIVE}, [1]),
    ],
)
def test_pathological_model_raises_documented_error(constructor, formula, support, params, data):
    arguments = {"support": support, "params": params, "normalize": constructor is Model}
    with pytest.raises((ModelError, DataError, FitError)):
        constructor(formula, **arguments).fit(data)
