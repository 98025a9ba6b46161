import pickle

import pytest
import sympy as sp

from symmle import catalogue
from symmle.algebra.reductions import SampleMaximum, SampleMinimum, Total
from symmle.declaration.build import declare_density
from symmle.errors import ModelError
from symmle.theory.likelihood import (
    build_observation_symbols,
    derive_log_likelihood,
    derive_observed_information,
    derive_score,
    to_indexed_form,
)
from symmle.theory.sufficiency import find_sufficient_statistics
from symmle.theory.taylor import build_displacement, derive_taylor_series
from tests.cases import run_for_each_case

build_declaration = catalogue.build_declaration


@run_for_each_case("models")
def test_sample_sums_agree_with_the_density(case):
    declaration = declare_density(**{key: case[key] for key in ("density", "support", "params")})
    data = [sp.Rational(str(x)) for x in case["data"][:3]]
    point = {p: sp.Float(case["expect"]["mle"][p.name], 30) for p in declaration.params}
    direct = sp.Add(*(sp.log(declaration.density.subs(*declaration.variables, x)) for x in data))
    first, last = declaration.params[0], declaration.params[-1]
    pairs = [
        (derive_log_likelihood(declaration), direct),
        (derive_score(declaration)[0], direct.diff(first)),
        (derive_observed_information(declaration)[-1, 0], -direct.diff(first, last)),
    ]
    for actual, expected in pairs[: 2 if direct.has(sp.Abs) else 3]:
        summed = actual.replace(
            Total, lambda term: sum(term.subs(*declaration.variables, x) for x in data)
        )
        value = summed.xreplace(point | {declaration.sample_size: sp.Integer(3)})
        assert float(value) == pytest.approx(float(expected.xreplace(point)), rel=1e-9, abs=1e-12)


def test_bernoulli():
    declaration = build_declaration("bernoulli")
    [p], n, i = declaration.params, declaration.sample_size, sp.Symbol("i", integer=True)
    total = sp.Sum(build_observation_symbols(declaration)[i], (i, 1, n))
    assert to_indexed_form(declaration, derive_log_likelihood(declaration)) == total * sp.log(p) + (
        n - total
    ) * sp.log(1 - p)
    assert (
        sp.cancel(
            to_indexed_form(declaration, derive_score(declaration))[0]
            - total / p
            + (n - total) / (1 - p)
        )
        == 0
    )


def test_the_normal_score():
    declaration = build_declaration("normal")
    (mu, sigma), n = declaration.params, declaration.sample_size
    assert (
        sp.cancel(
            derive_score(declaration)[0] - (Total(*declaration.variables) - n * mu) / sigma**2
        )
        == 0
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("normal", lambda x: {Total(x), Total(x**2)}),
        ("gamma", lambda x: {Total(x), Total(sp.log(x))}),
        ("binomial", lambda x: {Total(x)}),
        ("von_mises", lambda x: {Total(sp.cos(x)), Total(sp.sin(x))}),
        ("uniform", lambda x: {SampleMaximum(x)}),
        ("pareto", lambda x: {Total(sp.log(x)), SampleMinimum(x)}),
    ],
)
def test_sufficient_statistics(name, expected):
    assert set(find_sufficient_statistics(build_declaration(name))) == expected(
        *build_declaration(name).variables
    )


@pytest.mark.parametrize("name", ["weibull", "cauchy", "laplace", "gev", "negative_binomial"])
def test_no_fixed_set_of_statistics(name):
    assert find_sufficient_statistics(build_declaration(name)) is None


def test_taylor_series():
    declaration = build_declaration("gamma")
    t = sp.Symbol("t")
    displaced = {
        p: p + t * step
        for p, step in zip(declaration.params, build_displacement(declaration), strict=True)
    }
    directional = -derive_log_likelihood(declaration).xreplace(displaced)
    expected = sum(directional.diff(t, k).subs(t, 0) / sp.factorial(k) for k in range(4))
    assert sp.expand(derive_taylor_series(declaration, 3) - expected) == 0
    with pytest.raises(ModelError, match="order"):
        derive_taylor_series(declaration, -1)


def test_generated_symbols_do_not_collide_with_parameter_names():
    params = {"n": "(0, oo)", "i": "(0, oo)", "delta": "(0, oo)"}
    declaration = declare_density("n*i*delta*exp(-n*i*delta*x)", support="(0, oo)", params=params)
    [total] = to_indexed_form(declaration, derive_log_likelihood(declaration)).atoms(sp.Sum)
    assert not {
        str(symbol) for symbol in (*total.limits[0], *build_displacement(declaration))
    } & set(params)


def test_an_extreme_prints_and_pickles():
    declaration = build_declaration("uniform")
    maximum = to_indexed_form(declaration, SampleMaximum(*declaration.variables))
    assert "max" in sp.latex(maximum)
    assert pickle.loads(pickle.dumps(maximum)) == maximum


def test_score_is_defined_when_zero_count_is_raised_to_a_parameter():
    params = {"q": "(0, 1)", "b": "(0, oo)"}
    declaration = declare_density("q^(x^b) - q^((x + 1)^b)", support="{0..oo}", params=params)
    score_value = (
        to_indexed_form(declaration, derive_score(declaration)[1])
        .subs(declaration.sample_size, 1)
        .doit()
    )
    assert (
        score_value.subs(build_observation_symbols(declaration)[1], 0) == 0
    )  # f(0) = 1 - q, whatever b is.
