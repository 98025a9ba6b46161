"""Normalisation of priors whose constants are outside the range of a double."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

from symmle.declaration.priors import resolve_prior
from tests.declaration.helpers import POSITIVE, REAL, UNIT, declare_model, evaluate_expression


@pytest.mark.parametrize(
    ("formula", "domain", "reference"),
    [
        ("a^50000*(1 - a)^30000", UNIT, stats.beta(50001, 30001)),
        ("a^999*(1 - a)^999/beta(1000, 1000)", UNIT, stats.beta(1000, 1000)),
        ("a^5000*exp(-1000*a)", POSITIVE, stats.gamma(5001, scale=1e-3)),
        ("a^-5001*exp(-1000/a)", POSITIVE, stats.invgamma(5000, scale=1000)),
        ("a^500/(1 + a)^1200", POSITIVE, stats.betaprime(501, 699)),
        ("a^-500", "(10, oo)", stats.pareto(499, scale=10)),
        ("10^400*exp(-a)", POSITIVE, stats.expon()),
        ("exp(-2000*a)", "(1, oo)", stats.expon(1, 1 / 2000)),
        ("exp(-(a - 10^6)^2*10^6/2)", POSITIVE, stats.norm(1e6, 1e-3)),
        ("exp(-(a + 50)^2/2)", POSITIVE, stats.truncnorm(50, np.inf, -50)),
        ("exp(-(a + 9)^2/2)", POSITIVE, stats.truncnorm(9, np.inf, -9)),
        ("(1 + (a - 1000)^2/599)^-300", REAL, stats.t(599, 1000)),
        ("exp(2000*cos(a))", "(-pi, pi)", stats.vonmises(2000)),
    ],
)
def test_density_matches_scipy(formula, domain, reference):
    declaration = declare_model("1", {"a": domain}, prior=formula)
    density, is_proper, _ = resolve_prior(declaration)
    point = float(reference.median())
    actual = density.evalf(30, subs={declaration.params[0]: sp.Float(point, 40)})
    assert is_proper
    assert float(actual) == pytest.approx(reference.pdf(point), rel=1e-6)


@pytest.mark.parametrize("condition", ["abs(a - 3) < 0.01", "(a > 2.99) & (a < 3.01)"])
def test_narrow_truncation_of_one_parameter(condition):
    formula = f"Piecewise((exp(-b), {condition}), (0, True))"
    density = resolve_prior(declare_model("1", {"a": REAL, "b": POSITIVE}, prior=formula)).density
    assert evaluate_expression(density, a=3, b=1) == pytest.approx(50 / np.e)


@pytest.mark.parametrize(
    ("formula", "params"),
    [
        ("a^500", "a"),
        ("a^500/(1 + a)^501", "a"),
        ("exp(-10^6*(a - b)^2)", {"a": REAL, "b": REAL}),
        ("(1 + a^2 + b^4)^(-3/4)", {"a": REAL, "b": REAL}),
    ],
)
def test_divergent_total_is_improper(formula, params):
    assert not resolve_prior(declare_model("1", params, prior=formula)).is_proper
