"""The separate branch for the lower endpoint of a pmf, on the discrete Weibull distribution."""

import math

import pytest
import sympy as sp

from symmle import Model
from symmle.compiler.passes.support_endpoint import (
    build_kernel_log_density,
    split_at_lower_endpoint,
)
from symmle.theory.density import derive_log_density
from tests.compiler.lowered_evaluation import assert_close, evaluate_lowered, mp


def compute_log_mass(x, q, b):
    return mp.log(mp.power(q, mp.power(x - 1, b)) - mp.power(q, mp.power(x, b)))


@pytest.fixture(scope="module")
def declaration():
    params = {"q": "(0, 1)", "b": "(0, oo)"}
    return Model("q^((x - 1)^b) - q^(x^b)", support="{1..oo}", params=params).declaration


def make_point(declaration, x):
    return dict(zip(declaration.variables + declaration.params, (x, 0.75, 1.5), strict=True))


@pytest.mark.parametrize("x", [1, 2, 5])
@pytest.mark.parametrize("orders", [(0, 0), (1, 0), (0, 1), (1, 1), (0, 2)])
def test_log_density_and_derivatives_agree_with_mpmath(declaration, orders, x):
    branches = build_kernel_log_density(declaration).args
    derivative = sp.Piecewise(
        *(
            (value.diff(*zip(declaration.params, orders, strict=True)), test)
            for value, test in branches
        )
    )
    expected = mp.diff(lambda q, b: compute_log_mass(x, q, b), (0.75, 1.5), orders)
    value = evaluate_lowered(derivative, make_point(declaration, x))
    assert value == pytest.approx(float(expected), rel=1e-12, abs=1e-30)


@pytest.mark.parametrize("x", [1, 3])
def test_score_is_finite_at_the_endpoint(declaration, x):
    score = sp.log(declaration.density).diff(declaration.params[1])
    point = make_point(declaration, x)
    assert math.isnan(evaluate_lowered(score, point)) == (x == 1)
    expected = mp.diff(lambda b: compute_log_mass(x, 0.75, b), 1.5)
    assert_close(evaluate_lowered(split_at_lower_endpoint(declaration, score), point), expected)


@pytest.mark.parametrize(
    ("density", "support"),
    [("(1 - exp(-b))*exp(-b*x)", "{0..oo}"), ("b*x^(b - 1)", "(0, 1)")],
)
def test_regular_or_continuous_density_is_unchanged(density, support):
    declaration = Model(density, support=support, params={"b": "(0, oo)"}).declaration
    formula = derive_log_density(declaration)
    assert build_kernel_log_density(declaration) == formula
    assert split_at_lower_endpoint(declaration, formula) == formula
