"""The formula parser: syntax, name resolution, size limits and error messages."""

import math

import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from symmle.declaration.parsing.parser import map_by_name, parse_formula
from symmle.errors import ModelError

x, a, gamma, lam, N, E = sp.symbols("x a gamma lambda N E", positive=True)
SYMBOLS = map_by_name(x, a, gamma, lam, N)
half = sp.Rational(1, 2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", -(x**2)),
        ("2^-x^2", 2 ** -(x**2)),
        ("a/x/2*N", a * N / (2 * x)),
        ("a - x - 1", a - x - 1),
        ("x!^a", sp.factorial(x) ** a),
        ("a^x!", a ** sp.factorial(x)),
        ("0.5 + 1e-3 + .25", sp.Rational(751, 1000)),
        ("λ·e^(−λ×x)", lam * sp.exp(-lam * x)),
        ("gamma*gamma(a)/Γ(γ)", gamma * sp.gamma(a) / sp.gamma(gamma)),
        ("x²/√(2*π)", x**2 / sp.sqrt(2 * sp.pi)),
        ("|x - a| + abs(a - 1)", abs(x - a) + abs(a - 1)),
        ("ln(x) + log(x, 2)", sp.log(x) + sp.log(x, 2)),
        ("Piecewise((a, 1 < x <= 2), (0, True))", sp.Piecewise((a, (x > 1) & (x <= 2)), (0, True))),
        ("a*(x > 1)", a * sp.Piecewise((1, x > 1), (0, True))),
        ("a - (x > 1)", a - sp.Piecewise((1, x > 1), (0, True))),
        ("a^(x > 1)", a ** sp.Piecewise((1, x > 1), (0, True))),
        ("x > 1", sp.Piecewise((1, x > 1), (0, True))),
        ("KroneckerDelta(x, 1)", sp.Piecewise((1, sp.Eq(x, 1)), (0, True))),
        ("Phi(x)", sp.erfc(-x / sp.sqrt(2)) / 2),
        ("Sum(x^k, (k, 0, 2))", 1 + x + x**2),
        ("binomial(10^7, x)", sp.binomial(10**7, x)),
        ("a^60000*(1 - a)^40000", a**60000 * (1 - a) ** 40000),
    ],
)
def test_text_is_parsed_with_conventional_precedence_and_notation(text, expected):
    assert parse_formula(text, SYMBOLS) == expected


def test_declared_name_shadows_constant():
    assert parse_formula("E*e", map_by_name(E)) == E * sp.E


def test_greek_letter_and_its_english_name_can_be_distinct_symbols():
    letter = sp.Symbol("λ")
    assert parse_formula("λ - lambda", map_by_name(lam, letter)) == letter - lam


def test_sympy_input_is_matched_by_name_and_made_exact():
    x_without_assumptions = sp.Symbol("x")
    assert parse_formula(
        0.1 * x_without_assumptions**0.5 + 1 / 3, SYMBOLS
    ) == x**half / 10 + sp.Rational(1, 3)


def test_undeclared_names_and_additional_functions_are_accepted_on_request():
    mean = sp.Function("mean")
    parsed = parse_formula("mean(x**r)", SYMBOLS, functions={"mean": mean}, allow_undeclared=True)
    assert parsed == mean(x ** sp.Symbol("r", real=True))


def test_summation_index_is_bound_variable():
    total = parse_formula("Sum(k*a, (k, 1, 4))", SYMBOLS)
    assert total.doit() == 10 * a
    assert parse_formula(total, SYMBOLS) == total


def test_large_factorial_stays_unevaluated():
    assert float(sp.log(parse_formula("5000!", {})).evalf()) == pytest.approx(math.lgamma(5001))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("2x", r"2\*x"),
        ("a(1 + x)", r"a\*\("),
        ("x*sigma", "'sigma' is not declared"),
        ("sqr(x)", "did you mean 'sqrt'"),
        ("exp(x", r"expected '\)'"),
        ("", "expected a number"),
        ("exp(x, a)", "cannot apply"),
        ("(x, 1)", "numerical value"),
        ("1/(x - x)", "divides by zero"),
        ("Piecewise((1, x), (0, True))", "comparison"),
        ("__import__('os').getcwd()", "cannot read"),
        ("x.__class__", "cannot read"),
        (None, "string or a SymPy expression"),
        (sp.Function("f")(x), "not a function"),
        ("9**9**9", "exponent"),
        ("(x + 1)**100000", "exponent"),
        ("((x + 1)**1000)**1000", "exponent"),
        ("(9*x)**9999", "digits"),
        ("exp(10**9*log(9))", "exponent"),
        ("exp(x + 10**9*log(9))", "digits"),
        ("exp(exp(exp(exp(10))))", "exponent"),
        ("factorial(10**9)", "factorial"),
        ("1e999999999", "digits"),
        pytest.param("(" * 5000 + "x" + ")" * 5000, "nested", id="deep"),
        pytest.param("x + " * 10_000 + "x", "characters", id="long"),
        pytest.param(sp.factorial(10**9, evaluate=False), "factorial", id="sympy factorial"),
        pytest.param(sp.Pow(9, 9**9, evaluate=False), "exponent", id="sympy power"),
        ((x + 1) ** 100_000, "exponent"),
    ],
)
def test_invalid_formula_error_names_cause(formula, message):
    with pytest.raises(ModelError, match=message):
        parse_formula(formula, SYMBOLS)


TOKENS = "x a 0 2 0.5 oo ( ) ( ) , + - * / ^ ! | < == and not exp( Max( Piecewise( Sum( True gamma("


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(TOKENS.split()), max_size=9).map(" ".join) | st.text(max_size=6))
def test_arbitrary_text_gives_expression_or_model_error(text):
    try:
        parsed = parse_formula(text, SYMBOLS)
    except ModelError:
        return
    assert isinstance(parsed, sp.Expr)
