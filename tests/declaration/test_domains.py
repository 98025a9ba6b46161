"""Domains and supports from text, SymPy sets, conditions, assumptions and indicators."""

import pytest
import sympy as sp

from symmle.declaration.build import declare_density
from symmle.errors import ModelError

PARAMS = {"m": "(-oo, oo)", "s": "(0, oo)", "N": "{1..oo}"}
s, N = sp.symbols("s N")


@pytest.mark.parametrize(
    ("specification", "expected"),
    [
        ("( 0 , inf )", "(0, oo)"),
        ("[-∞, ∞]", "(-oo, oo)"),
        ("(-pi, pi]", "(-pi, pi]"),
        ("[0, Max(1, s)]", "[0, Max(1, s)]"),
        ("{0..N}", "{0..N}"),
        ("{1, 0}", "{0..1}"),
        ("{-1, 0, 1}", "{-1..1}"),
        ("{1, 2, ...}", "{1..oo}"),
        ("{0, 1, ..., N}", "{0..N}"),
        ("0 < x <= s", "(0, s]"),
        ("(x > 0) & (x < 1)", "(0, 1)"),
        ("x >= 0 and x > 1", "(1, oo)"),
        ("|x - m| < s", "(m - s, m + s)"),
        ("x^2 <= s^2", "[-s, s]"),
        ("x < s and x < 1000", "(-oo, Min(1000, s))"),
        (sp.Interval.Lopen(0, s), "(0, s]"),
        (sp.Range(0, N + 1), "{0..N}"),
        (sp.S.Naturals, "{1..oo}"),
        (sp.Intersection(sp.S.Integers, sp.Interval(0, N)), "{0..N}"),
        (sp.Symbol("x") > s, "(s, oo)"),
    ],
)
def test_support_specification_is_parsed(specification, expected):
    assert str(declare_density("1", support=specification, params=PARAMS).supports[0]) == expected


def test_support_with_sign_dependent_bounds_keeps_its_condition():
    declaration = declare_density("1", support="x >= 0 and 1 + m*x/s > 0", params=PARAMS)
    (x,), (m, s, _), (support,) = declaration.variables, declaration.params, declaration.supports
    assert support.lower == 0
    assert [support.upper.subs({m: sign, s: 3}) for sign in (-1, 0, 1)] == [3, sp.oo, sp.oo]
    assert [declaration.in_support.subs({m: -1, s: 3, x: value}) for value in (-1, 1, 4)] == [
        False,
        True,
        False,
    ]


def test_domains_are_inferred_from_symbol_assumptions():
    k, rate = sp.Symbol("k", integer=True, nonnegative=True), sp.Symbol("r", positive=True)
    declaration = declare_density(rate**k * sp.exp(-rate) / sp.factorial(k), variable=k)
    assert (str(declaration.supports[0]), str(declaration.domains[0]), declaration.params) == (
        "{0..oo}",
        "(0, oo)",
        (rate,),
    )


def test_case_on_closed_boundary_is_not_simplified_away():
    declaration = declare_density("Piecewise((1, w == 0), (sign(w), True))", params={"w": "[0, 1]"})
    assert declaration.density.has(sp.Piecewise, sp.sign)


@pytest.mark.parametrize(
    ("density", "support", "expected"),
    [
        ("Piecewise((1/s, 0 <= x <= s), (0, True))", None, "[0, s]"),
        ("Heaviside(x - m)*exp(m - x)", None, "[m, oo)"),
        ("(x <= N)/N", "{1..oo}", "{1..N}"),
    ],
)
def test_indicator_restricts_support(density, support, expected):
    declaration = declare_density(density, support=support, params=PARAMS)
    assert str(declaration.supports[0]) == expected
    assert not declaration.density.has(sp.Piecewise, sp.Heaviside)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"support": "(0, 1"}, "cannot read"),
        ({"support": "(1, 0)"}, "empty"),
        ({"support": "{0, 2}"}, "consecutive"),
        ({"support": "x < 0 or x > 1"}, "inequality"),
        ({"support": "sin(x) > 0"}, "give the interval's bounds"),
        ({"params": {"a": "(0, b)", "b": "(0, 1)"}}, "domain of a.*'b'"),
        ({"params": {"a b": "(0, 1)"}}, "cannot be a name"),
        ({"params": {"x": "(0, 1)"}}, "more than once"),
        ({"params": "a"}, "dict"),
        ({"variable": ("x", "y"), "support": "(0, 1)"}, "dict"),
        ({"support": {"y": "(0, 1)"}}, "'y'"),
        ({"prior": "x"}, "prior.*'x'"),
    ],
)
def test_invalid_name_or_domain_raises_model_error(arguments, message):
    with pytest.raises(ModelError, match=message):
        declare_density("1", **arguments)
