"""The notation of single formulas and names."""

import random
import re

import pytest
import sympy as sp
from sympy.parsing.sympy_parser import implicit_multiplication, standard_transformations

from symmle.algebra.reductions import ExpectedValue, Median, SampleMaximum, Total
from symmle.render.notation.atoms import typeset_name
from symmle.render.notation.printer import NotationPrinter
from symmle.steps import Hat, Mean
from tests.render.formulas import SYMBOLS, generate_formula

x, n, mu, lam, k, N = sp.symbols("x n mu lam k N", positive=True)
printer = NotationPrinter(variables=(x,), known=(N,))


@pytest.mark.parametrize(
    ("expression", "text", "tex"),
    [
        (x - mu, "x − μ", r"x - \mu"),
        (Total(x**2), "Σ xᵢ²", r"\sum x_i^2"),
        (Total(x) / Total(N), "(Σ xᵢ)/(Σ Nᵢ)", r"\frac{\sum x_i}{\sum N_i}"),
        (Total(x) ** 2, "(Σ xᵢ)²", r"\left(\sum x_i\right)^2"),
        (Total(ExpectedValue(N * x)), "Σ E[Nᵢ x]", r"\sum \mathrm{E}[N_i x]"),
        (SampleMaximum(x), "max xᵢ", r"\max x_i"),
        (Median(x), "median xᵢ", r"\mathop{\mathrm{median}} x_i"),
        (Mean(x), "x̄", r"\bar{x}"),
        (Hat(lam), "λ̂", r"\hat{\lambda}"),
        (sp.polygamma(1, k), "ψ′(k)", r"\psi'(k)"),
        (sp.loggamma(k), "log Γ(k)", r"\log \Gamma(k)"),
        (sp.gamma(n / 2 - sp.S.Half), "Γ((n − 1)/2)", r"\Gamma\!\left(\frac{n - 1}{2}\right)"),
        (1 / sp.sqrt(2 * sp.pi), "1/√(2π)", r"\frac{1}{\sqrt{2 \pi}}"),
        (k * lam**-k / lam, "k/λ^(k + 1)", r"\frac{k}{\lambda^{k + 1}}"),
    ],
)
def test_expression_prints_in_textbook_notation(expression, text, tex):
    assert (printer(expression).text, printer(expression).tex) == (text, tex)


@pytest.mark.parametrize(
    ("name", "tex"),
    [
        ("S_xx", "S_{xx}"),
        ("p1", "p_1"),
        ("λ", r"\lambda"),
        ("theta_hat", r"\hat{\theta}"),
        ("rate", r"\mathrm{rate}"),
        ("growth_per_day", r"\mathrm{growth\_per\_day}"),
        ("größe", r"\mathrm{gr\text{ö}\text{ß}e}"),
        (r"\a}", r"\mathrm{\text{[U+005C]}a\text{[U+007D]}}"),
    ],
)
def test_name_is_typeset_and_escaped(name, tex):
    assert typeset_name(name).tex == tex


def parse_printed_text(text):
    """Parse the printer's Unicode `text`, with left-associative products and quotients."""
    digits = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda match: f"^({match[0].translate(digits)})", text)
    text = re.sub(r"√(\w+)", r"√(\1)", text)
    for symbol, replacement in {"√": " sqrt", "−": "-", "^": "**", "·": "*"}.items():
        text = text.replace(symbol, replacement)
    names = {symbol.name: symbol for symbol in SYMBOLS} | {"e": sp.E, "i": sp.I}
    return sp.parse_expr(text, names, (*standard_transformations, implicit_multiplication))


def test_printed_text_parses_to_same_value():
    rng = random.Random(0)
    point = dict(zip(SYMBOLS, (0.7, 1.1, 0.4, 0.9, 1.3), strict=True))
    for _ in range(150):
        formula = generate_formula(rng, 3)
        expected = complex(formula.subs(point))
        actual = complex(parse_printed_text(printer(formula).text).subs(point))
        assert actual == pytest.approx(expected), formula
