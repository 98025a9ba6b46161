"""Substitution at a removable singularity gives the limit."""

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

from symmle import Model, models
from symmle.algebra.limits.singularities import fill_singularities
from symmle.algebra.region import Region

REAL, POSITIVE = "(-oo, oo)", "(0, oo)"
z = sp.Symbol("z", real=True)


def evaluate_at(formula, **values):
    return float(formula.subs({s: values[s.name] for s in formula.free_symbols}))


@pytest.mark.parametrize(
    ("formula", "point", "expected"),
    [
        (sp.sin(z) / z, 0, 1),
        (z**2 / (sp.exp(z) - 1 - z), 0, 2),
        ((1 + z) ** (1 / z), 0, np.e),
        ((z**2 - 1) / sp.log(z), 1, 2),
        (sp.gamma(z) - 1 / z, 0, -np.euler_gamma),
        (sp.polygamma(1, z) - 1 / z**2, 0, np.pi**2 / 6),
        (sp.gamma(2 * z + 1) / sp.gamma(z + sp.S.Half), -0.5, 0.5),
    ],
)
def test_limit(formula, point, expected):
    assert evaluate_at(fill_singularities(formula, Region(())), z=point) == pytest.approx(expected)


@pytest.mark.parametrize("formula", [sp.exp(z) / z, abs(z) / z, sp.exp(-1 / z), sp.gamma(z)])
def test_pole_or_jump_gets_no_limit(formula):
    assert fill_singularities(formula, Region(())) == formula


def test_gev_at_zero_shape_is_gumbel():
    gev, point = models.gev, {"mu": 1, "sigma": 2, "xi": 0, "x": 1.5}
    gumbel, excess = stats.gumbel_r(1, 2), 1 - np.euler_gamma
    information = [evaluate_at(entry, **point) for entry in gev.fisher[:2, :2]]
    assert information == pytest.approx(
        np.array([1, -excess, -excess, excess**2 + np.pi**2 / 6]) / 4
    )
    assert evaluate_at(gev.cdf, **point) == pytest.approx(gumbel.cdf(1.5))
    assert evaluate_at(gev.quantile(0.3), **point) == pytest.approx(gumbel.ppf(0.3))
    assert evaluate_at(gev.expect("x"), **point) == pytest.approx(gumbel.mean())
    assert "ξ = 0" not in str(gev.derivation())


def test_information_of_exponentiated_exponential_at_integer_shapes():
    information = models.exponentiated_exponential.fisher
    assert evaluate_at(information[0, 1], a=1, lam=2) == pytest.approx((1 - np.pi**2 / 6) / 2)
    assert evaluate_at(information[1, 1], a=2.0, lam=1) == pytest.approx(4 * special.zeta(3) - 3)


def test_tilted_uniform_at_zero_is_uniform():
    model = Model("a*exp(a*x)/(exp(a) - 1)", support="[0, 1]", params={"a": REAL})
    estimator = model.estimator({"a": "mean(x)"})
    assert evaluate_at(model.fisher[0], a=0) == pytest.approx(1 / 12)
    assert evaluate_at(estimator.bias["a"], a=0, n=5) == pytest.approx(1 / 2)
    assert evaluate_at(estimator.variance["a"], a=0, n=5) == pytest.approx(1 / 60)
    assert evaluate_at(model.estimator().first_order_bias["a"], a=0, n=5) == 0


def test_equal_rates_give_gamma_distribution():
    density = "a*b*(exp(-a*x) - exp(-b*x))/(b - a)"
    model = Model(density, support=POSITIVE, params={"a": POSITIVE, "b": POSITIVE})
    expected = stats.gamma(2, scale=1 / 3)
    assert evaluate_at(model.cdf, a=3, b=3, x=1) == pytest.approx(expected.cdf(1))
    assert evaluate_at(model.quantile(0.5), a=3, b=3) == pytest.approx(expected.median())


def test_singularity_in_free_symbol():
    assert evaluate_at(models.uniform.expect("exp(r*x)"), theta=2, r=0) == 1
