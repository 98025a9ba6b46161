"""Large constants must not become the degrees of polynomials."""

import numpy as np
import pytest
import sympy as sp
from pytest import approx

from symmle import Model
from symmle.algebra.simplification.factoring import factor_expression
from symmle.algebra.work_limit import call_with_work_limit

POSITIVE, UNIT = "(0, oo)", "(0, 1)"
X = sp.Symbol("x", positive=True)


def test_work_limit_stops_dense_polynomial_of_high_degree():
    expression = X ** (10**15) + X
    assert call_with_work_limit(sp.Poly, expression) is None
    assert call_with_work_limit(lambda: (call_with_work_limit(sp.Poly, expression), 1)) == (None, 1)


def test_polynomial_of_high_degree_is_not_factored():
    assert factor_expression(X ** (10**15) - 1) == X ** (10**15) - 1


def test_cdf_with_large_constant_fits():
    cdf = "(1 - c)*(1 - exp(-(x/s)^k)) + c*(1 - exp(-x/10^15))"
    model = Model.from_cdf(cdf, support=POSITIVE, params={"c": UNIT, "s": POSITIVE, "k": POSITIVE})
    fit = model.fit([1, 2, 2.5, 4, 900, 900], censored=[0, 0, 0, 0, 1, 1])
    assert fit.params["c"] == approx(1 / 3)


@pytest.mark.parametrize("rate", ["10^15", "1e-300"])
def test_mixture_of_distant_rates_has_closed_forms(rate):
    density = f"a*exp(-a*x)/2 + {rate}*a*exp(-{rate}*a*x)/2"
    model, ratio = Model(density, support=POSITIVE, params={"a": POSITIVE}), float(sp.S(rate))
    point = {model.symbols["a"]: 2, model.symbols["x"]: 1}
    assert float(model.expect("x").subs(point)) == approx((1 + 1 / ratio) / 4)
    assert float(model.cdf.subs(point)) == approx(1 - (np.exp(-2) + np.exp(-2 * ratio)) / 2)
    assert model.fisher.shape == (1, 1)
    assert "Fisher" in str(model.derivation())


def test_hazard_with_large_constant_fits():
    hazard = "a*(exp(x/10^15) + exp(-x))"
    model, x = Model.from_hazard(hazard, support=POSITIVE, params={"a": POSITIVE}), np.arange(1, 5)
    assert model.fit(x).params["a"] == approx(4 / (x + 1 - np.exp(-x)).sum())
    assert float(model.fisher[0].subs(model.symbols["a"], 2)) == approx(1 / 4)


def test_exponent_with_large_denominator():
    model = Model.from_cdf("1 - exp(-a*x^(1 + 1e-15))", support=POSITIVE, params={"a": POSITIVE})
    assert float(model.expect("x").subs(model.symbols["a"], 2.0)) == approx(1 / 2)
