"""Formulas and derivations claim only what holds for the fitted estimate."""

import pytest
import sympy as sp

from symmle import Model, models

REAL, POSITIVE, UNIT = "(-oo, oo)", "(0, oo)", "(0, 1)"
NORMAL = "exp(-(x - m)^2/(2*s^2))/(s*sqrt(2*pi))"


def evaluate_formula(model, formula, data):
    values = {model.observations[index]: value for index, value in enumerate(data, 1)}
    return float(formula.subs(model.sample_size, len(data)).doit().subs(values))


def get_text(model, method="mle"):
    return " ".join(str(model.derivation(method)).split())


def test_scale_uses_clipped_mean():
    model = Model(NORMAL, support=REAL, params={"m": "[0, oo)", "s": POSITIVE})
    estimator = model.estimator()
    actual = [evaluate_formula(model, f, [-1, -3, 1]) for f in estimator.closed_form.values()]
    assert actual == pytest.approx([0, (11 / 3) ** 0.5])
    assert estimator.bias == estimator.variance == estimator.efficiency == estimator.density == {}
    assert "max(0, x̄)" in get_text(model)


def test_clipped_scale_leaves_mean_unbiased():
    model = Model(NORMAL, support=REAL, params={"m": REAL, "s": "[1, oo)"})
    assert model.estimator().bias == {"m": 0}


@pytest.mark.parametrize("method", ["mle", "wf87", "firth", "cox_snell"])
def test_unconstrained_bias_is_not_claimed_in_restricted_domain(method):
    model = Model("p^x*(1 - p)^(1 - x)", support="{0, 1}", params={"p": "(0, 1/2)"})
    assert model.estimator(method).bias == {}


def test_poisson_wf87_is_not_negative():
    formula = models.poisson.estimator("wf87").closed_form["lam"]
    assert [evaluate_formula(models.poisson, formula, x) for x in ([0, 0], [1, 2])] == [0, 1.25]


def test_log_laplace_takes_midpoint_of_logarithms():
    density = "exp(-abs(log(x) - m)/b)/(2*b*x)"
    model = Model(density, support=POSITIVE, params={"m": REAL, "b": POSITIVE})
    formula = model.estimator().closed_form["m"]
    assert evaluate_formula(model, formula, [1, 2, 8, 9]) == pytest.approx(float(sp.log(4)))


def test_integer_end_of_open_support_exceeds_data():
    model = Model("1/k", support="(0, k)", params={"k": "{1..oo}"})
    formula = model.estimator().closed_form["k"]
    assert evaluate_formula(model, formula, [1, 3]) == model.fit([1, 3]).params["k"] == 4


@pytest.mark.parametrize(
    ("density", "support", "domain"),
    [
        ("exp(-x/a) - exp(-(x + 1)/a)", "{0..oo}", POSITIVE),
        ("(1 - a)^(x - 1) - (1 - a)^x", "{1..oo}", UNIT),
        ("(a/(1 + a))^x - a^(x + 1)/(1 + a)^(x + 1)", "{0..oo}", POSITIVE),
        ("a*(cosh(a*x) - sinh(a*x))", POSITIVE, POSITIVE),
        ("a*exp(-a*x)*(a^2 + a^2*x + a*x + a)/(1 + a)^2", POSITIVE, POSITIVE),
    ],
)
def test_sum_is_sufficient_for_unfactored_density(density, support, domain):
    model = Model(density, support=support, params={"a": domain})
    [statistic] = model.sufficient_statistics
    assert evaluate_formula(model, statistic, [1, 2, 4]) == 7


def test_derivation_does_not_claim_that_no_sufficient_statistic_exists():
    assert "may still exist" in get_text(models.cauchy)


@pytest.mark.parametrize("method", ["mle", "cox_snell"])
def test_sampling_results_state_that_known_values_are_fixed(method):
    density = "exp(-(x - a*y)^2/2)/sqrt(2*pi)"
    text = get_text(Model(density, support=REAL, params={"a": REAL}, known={"y": REAL}), method)
    assert "as fixed" in text
    assert "lagged observation" in text
