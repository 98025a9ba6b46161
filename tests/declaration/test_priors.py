"""The default prior, and the normalisation of a declared prior."""

import math

import pytest
import sympy as sp
from scipy import integrate, stats

from symmle.declaration.priors import resolve_prior
from tests.declaration.helpers import POSITIVE, REAL, UNIT, declare_model, evaluate_expression

SIMPLEX = {"a": UNIT, "b": "(0, 1 - a)", "c": "(0, 1 - a - b)"}
POINT = {"a": 0.2, "b": 0.3, "c": 0.4}


@pytest.mark.parametrize(
    ("params", "expected", "is_proper"),
    [
        ({"a": "(-1, 3)"}, 1 / 4, True),
        ({"a": "{1..5}"}, 1 / 5, True),
        (SIMPLEX, 6, True),
        ({"a": REAL, "b": "{0..oo}"}, 1, False),
        ({"a": "(-1, oo)", "b": "(-oo, 1)"}, 1 / (1.2 * 0.7), False),
        ({"a": POSITIVE, "b": "(0, 2*a)"}, 1 / (0.2 * 0.4), False),
        ({"a": UNIT, "b": "(a, oo)"}, 1 / 0.1, False),
    ],
)
def test_default_prior_follows_from_domains(params, expected, is_proper):
    prior = resolve_prior(declare_model("1", params))
    assert (prior.is_proper, prior.is_default) == (is_proper, True)
    assert evaluate_expression(prior.density, **POINT) == pytest.approx(expected)


def compute_nonelementary_kernel(a):
    return math.exp(-(a**3) - math.sin(a))


@pytest.mark.parametrize(
    ("formula", "params", "expected"),
    [
        ("exp(-a/5)", "a", stats.expon(scale=5).pdf(0.2)),
        ("a^-0.999*exp(-a/1000)", "a", stats.gamma(0.001, scale=1000).pdf(0.2)),
        ("1/(a*(1 + log(a)^2))", "a", stats.cauchy.pdf(math.log(0.2)) / 0.2),
        (
            "exp(-a^3 - sin(a))",
            "a",
            compute_nonelementary_kernel(0.2)
            / integrate.quad(compute_nonelementary_kernel, 0, 9)[0],
        ),
        ("7*exp(-a^2/2 - b)", {"a": REAL, "b": POSITIVE}, stats.norm.pdf(0.2) * math.exp(-0.3)),
        ("(1 + a + b)^-3", "a b", 2 / 1.5**3),
        ("1/a^2", {"a": "{1..oo}"}, 6 / (math.pi * 0.2) ** 2),
        ("1/sqrt(a*b*c*(1 - a - b - c))", SIMPLEX, stats.dirichlet([0.5] * 4).pdf([0.2, 0.3, 0.4])),
    ],
)
def test_proper_prior_is_normalized(formula, params, expected):
    prior = resolve_prior(declare_model("1", params, prior=formula))
    assert (prior.is_proper, prior.is_default) == (True, False)
    assert evaluate_expression(prior.density, **POINT) == pytest.approx(expected, rel=1e-8)


def test_normalized_prior_stays_exact():
    declaration = declare_model("1", "a", prior="2/(pi*(1 + a^2))")
    assert resolve_prior(declaration).density == 2 / (sp.pi * (1 + declaration.params[0] ** 2))


@pytest.mark.parametrize(
    ("formula", "params"),
    [
        ("1", "a"),
        ("1/(1 + a)", "a"),
        ("exp(-a)/a", "a"),
        ("1/((2 + a)*log(2 + a))", "a"),
        ("1/(a*(1 - a))", {"a": UNIT}),
        ("1/a", {"a": "{1..oo}"}),
        ("exp(-a)", "a b"),
        ("(1 + a + b)^-2", "a b"),
        ("1/(a*b*c*(1 - a - b - c))", SIMPLEX),
    ],
)
def test_improper_prior_is_unchanged(formula, params):
    declaration = declare_model("1", params, prior=formula)
    assert resolve_prior(declaration) == (declaration.prior, False, False)
