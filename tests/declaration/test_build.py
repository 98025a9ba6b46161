"""Declarations from a cdf, a hazard, an unnormalised kernel, sympy.stats and model files."""

import math
import pickle

import pytest
import sympy as sp
from scipy import special, stats
from sympy import stats as symbolic

from symmle.declaration.build import declare_cdf, declare_hazard
from symmle.declaration.model_files import read_model_file
from symmle.declaration.sympy_stats.random_variables import declare_random_variable
from symmle.declaration.validation import validate_declaration
from symmle.errors import ModelError
from tests.declaration.helpers import (
    COUNTS,
    POSITIVE,
    REAL,
    UNIT,
    declare_model,
    evaluate_expression,
)

A, B = 0.4, 2.5
a, b, p = *sp.symbols("a b", positive=True), sp.Symbol("p")


@pytest.mark.parametrize(
    ("formula", "constructor", "support", "peer"),
    [
        ("1 - exp(-(x/b)^a)", declare_cdf, POSITIVE, stats.weibull_min(A, scale=B)),
        ("x^b/(a^b + x^b)", declare_cdf, POSITIVE, stats.fisk(B, scale=A)),
        ("1/2 + atan((x - a)/b)/pi", declare_cdf, REAL, stats.cauchy(A, B)),
        (
            "(1 + sign(x - 1)*(1 - exp(-|x - 1|/(a*b))))/2",
            declare_cdf,
            REAL,
            stats.laplace(1, A * B),
        ),
        ("(1 + tanh((x - a)/b))/2", declare_cdf, REAL, stats.logistic(A, B / 2)),
        ("1 - exp(-a*b*(x + 1))", declare_cdf, COUNTS, stats.planck(A * B)),
        ("a*exp(b*x/10)", declare_hazard, POSITIVE, stats.gompertz(10 * A / B, scale=10 / B)),
        ("a/(b + x)", declare_hazard, POSITIVE, stats.lomax(A, scale=B)),
        ("a/(a + b)", declare_hazard, COUNTS, stats.geom(A / (A + B), loc=-1)),
    ],
)
def test_density_from_cdf_or_hazard_matches_scipy(formula, constructor, support, peer):
    declaration = declare_model(formula, "a b", support, constructor)
    validate_declaration(declaration)
    density = peer.pmf if declaration.is_discrete else peer.pdf
    for x in (1, 3):
        assert evaluate_expression(declaration.density, x=x, a=A, b=B) == pytest.approx(density(x))
        assert evaluate_expression(declaration.cdf, x=x, a=A, b=B) == pytest.approx(peer.cdf(x))
    assert pickle.loads(pickle.dumps(declaration)) == declaration


def test_cdf_derivative_is_factored():
    declaration = declare_model("1 - (1 + t*x/(1 + t))*exp(-t*x)", "t", constructor=declare_cdf)
    assert declaration.density == declare_model("t^2*(1 + x)*exp(-t*x)/(1 + t)", "t").density


def test_discrete_cdf_formula_may_be_nonzero_below_support():
    declaration = declare_model("1 - a^(x + 2)", {"a": UNIT}, COUNTS, declare_cdf)
    validate_declaration(declaration)
    assert evaluate_expression(declaration.density, x=0, a=A) == pytest.approx(1 - A**2)


def test_normalizing_constant_has_closed_form():
    declaration = declare_model("x^(a - 1)*exp(-x/b)", "a b", normalize=True)
    assert not declaration.density.has(sp.Integral)
    assert evaluate_expression(declaration.density, x=1, a=A, b=B) == pytest.approx(
        stats.gamma(A, scale=B).pdf(1)
    )


def test_normalizing_constant_without_closed_form_is_reproducible_sum():
    first, second = (declare_model("a^x/x!^b", "a b", COUNTS, normalize=True) for _ in range(2))
    assert first == second
    point = {symbol: {"x": 0, "a": 1, "b": 2}[symbol.name] for symbol in first.density.free_symbols}
    assert float(first.density.subs(point)) == pytest.approx(1 / special.i0(2))


def test_normalizing_infinite_total_raises_model_error():
    with pytest.raises(ModelError, match="infinite"):
        declare_model("x^-a", "a", normalize=True)


@pytest.mark.parametrize(
    ("variable", "params", "support", "expected"),
    [
        (symbolic.Normal("X", b, a), None, REAL, stats.norm(B, A).pdf(2)),
        (symbolic.Uniform("X", 0, b), None, "[0, b]", 1 / B),
        (symbolic.Poisson("X", a), None, COUNTS, A**2 * math.exp(-A) / 2),
        (symbolic.Binomial("X", 9, p), {"p": UNIT}, "{0..9}", stats.binom(9, A).pmf(2)),
    ],
)
def test_sympy_random_variable_gives_support_and_density(variable, params, support, expected):
    declaration = declare_random_variable(variable, params=params)
    validate_declaration(declaration)
    assert str(declaration.supports[0]) == support
    assert evaluate_expression(declaration.density, x=2, a=A, b=B, p=A) == pytest.approx(expected)


def test_model_file_may_have_byte_order_mark(tmp_path):
    path = tmp_path / "waiting.toml"
    path.write_text(
        'cdf = "1 - exp(-λ*x)"\nsupport = "x > 0"\n[params]\n"λ" = "λ > 0"', "utf-8-sig"
    )
    assert read_model_file(path) == declare_model(
        "1 - exp(-λ*x)", "λ", constructor=declare_cdf, name="waiting"
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"density = ", "not TOML"),
        (b"\xff\xfe", "UTF-8"),
        (b'pdf = "1"', "'pdf' is not one of"),
        (b'density = "1"\ncdf = "x"', "exactly one"),
        (b'density = "1"\n[params]\nsupport = "(0, 1)"', "move it above"),
        (b'density = "1"\nsupport = [0, 1]', "not an interval"),
        (b'density = "1"\nnormalize = "no"', "true or false"),
    ],
)
def test_invalid_model_file_raises_model_error(tmp_path, content, message):
    path = tmp_path / "bad.toml"
    path.write_bytes(content)
    with pytest.raises(ModelError, match=f"bad.toml: .*{message}"):
        read_model_file(path)


@pytest.mark.parametrize(("rate", "is_dropped"), [(1, True), (2, False)])
def test_special_case_is_dropped_only_if_it_is_limit_of_general_case(rate, is_dropped):
    general_case = "(1 + k*x)^(-1/k - 1)"
    cases = f"Piecewise(({rate}*exp(-{rate}*x), k == 0), ({general_case}, True))"
    assert (
        declare_model(cases, {"k": "[0, 1)"}) == declare_model(general_case, {"k": "[0, 1)"})
    ) == is_dropped


def test_term_with_zero_indicator_does_not_divide_by_zero():
    declaration = declare_model(
        "w*(x == 0) + (1 - w)*(x != 0)/(x*(x + 1))", {"w": "(0, 1)"}, "{0..oo}"
    )
    assert declaration.density.subs(*declaration.variables, 0) == declaration.params[0]
