import pytest
import sympy as sp
from scipy import stats

from symmle import catalogue
from symmle.algebra.numeric import evaluate_at_point
from symmle.theory.distribution import derive_cdf, derive_quantile, derive_survival

INVERTIBLE = [
    ("normal", {"mu": 1, "sigma": 2}, stats.norm(1, 2)),
    ("cauchy", {"mu": 1, "s": 2}, stats.cauchy(1, 2)),
    ("laplace", {"mu": 1, "b": 2}, stats.laplace(1, 2)),
    ("logistic", {"mu": 1, "s": 2}, stats.logistic(1, 2)),
    ("gev", {"mu": 1, "sigma": 2, "xi": -0.2}, stats.genextreme(0.2, 1, 2)),
    ("pareto", {"a": 3, "xm": 2}, stats.pareto(3, scale=2)),
]
NOT_INVERTIBLE = [
    ("gamma", {"a": 2.5, "s": 2}, stats.gamma(2.5, scale=2)),
    ("student_t", {"mu": 1, "s": 2, "nu": 3.5}, stats.t(3.5, 1, 2)),
    ("birnbaum_saunders", {"a": 0.5, "b": 2}, stats.fatiguelife(0.5, scale=2)),
    ("bernoulli", {"p": 0.5}, stats.bernoulli(0.5)),
    ("binomial", {"N": 9, "p": 0.3}, stats.binom(9, 0.3)),
    ("poisson", {"lam": 3.5}, stats.poisson(3.5)),
    ("negative_binomial", {"r": 2.5, "p": 0.3}, stats.nbinom(2.5, 0.3)),
]


def build_point(declaration, values):
    return {symbol: values[symbol.name] for symbol in declaration.known + declaration.params}


@pytest.mark.parametrize(("name", "values", "peer"), INVERTIBLE + NOT_INVERTIBLE)
def test_cdf_and_survival(name, values, peer):
    declaration = catalogue.build_declaration(name)
    for x in peer.ppf([0.1, 0.6, 1 - 1e-6]):
        test_point = build_point(declaration, values) | {declaration.variables[0]: x}
        assert float(evaluate_at_point(derive_cdf(declaration), test_point)) == pytest.approx(
            peer.cdf(x), rel=1e-9
        )
        assert float(evaluate_at_point(derive_survival(declaration), test_point)) == pytest.approx(
            peer.sf(x), rel=1e-8
        )


@pytest.mark.parametrize(("name", "values", "peer"), INVERTIBLE)
def test_quantile(name, values, peer):
    declaration = catalogue.build_declaration(name)
    for probability in (sp.Rational(1, 10), sp.Rational(9, 10)):
        actual = evaluate_at_point(
            derive_quantile(declaration, probability), build_point(declaration, values)
        )
        assert float(actual) == pytest.approx(peer.ppf(float(probability)))


def test_weibull_survival_has_no_subtraction():
    declaration = catalogue.build_declaration("weibull")
    (x,), (k, lam) = declaration.variables, declaration.params
    assert derive_survival(declaration) == sp.exp(-((x / lam) ** k))


def test_missing_closed_form_returns_none():
    assert derive_quantile(catalogue.build_declaration("gamma"), sp.S.Half) is None
    assert derive_survival(catalogue.build_declaration("borel")) is None
