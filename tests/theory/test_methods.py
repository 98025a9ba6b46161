import math

import pytest
import sympy as sp

from symmle import catalogue
from symmle.algebra.straight_line_program import inline_definitions
from symmle.declaration.build import declare_density, declare_likelihood
from symmle.errors import ModelError
from symmle.steps import Hat
from symmle.theory.derivation import build_sections
from symmle.theory.likelihood import build_observation_symbols, to_indexed_form
from symmle.theory.methods import METHODS
from symmle.theory.objectives.message_length import get_lattice_constant
from symmle.theory.regularity import analyze_regularity
from tests.cases import load_cases, run_for_each_case

build_declaration = catalogue.build_declaration
PENALIZED_METHODS = ("wf87", "wf87obs", "fourth")
SMOOTH_ONLY = {"wf87obs", "fourth", "cox_snell", "firth"}


def evaluate_on_data(declaration, expression, data, point):
    values = {
        build_observation_symbols(declaration)[i]: sp.Rational(x) for i, x in enumerate(data, 1)
    }
    expression = to_indexed_form(declaration, expression).subs(declaration.sample_size, len(data))
    expression = expression.xreplace(
        {p: sp.Float(point[p.name]) for p in declaration.params}
    ).doit()
    return float(expression.xreplace(values))


@pytest.mark.parametrize(
    "case",
    [case for case in load_cases("mml") if case["id"] != "negative_binomial"],
    ids=lambda case: case["id"],
)
def test_message_lengths_and_equations(case):
    declaration = declare_density(
        **{key: case[key] for key in ("density", "support", "params", "prior")}
    )
    for method in set(PENALIZED_METHODS) & set(case["expect"]):
        expected, solution = case["expect"][method], METHODS[method].derive_solution(declaration)
        if expected.get("message_length") is not None:
            length = evaluate_on_data(
                declaration, solution.objective, case["data"], expected["params"]
            )
            assert length == pytest.approx(expected["message_length"], rel=1e-6)
        for equation in solution.equations:
            residual = evaluate_on_data(
                declaration, equation.lhs.doit(), case["data"], expected["params"]
            )
            assert residual == pytest.approx(0, abs=1e-5)


@run_for_each_case("bias")
def test_bias(case):
    declaration = declare_density(**{key: case[key] for key in ("density", "support", "params")})
    entries, definitions, _ = METHODS["cox_snell"].derive_adjustment(declaration)
    point = {p: case["at"][p.name] for p in declaration.params} | {
        declaration.sample_size: case["n"]
    }
    actual = [float(inline_definitions(entry, definitions).subs(point)) for entry in entries]
    assert actual == pytest.approx(
        [case["bias"][p.name] for p in declaration.params], rel=1e-5, abs=1e-12
    )


def test_lattice_constants_decrease_to_the_sphere_bound():
    constants = [
        float(get_lattice_constant(dimension)) for dimension in (*range(1, 9), 16, 100, 10**6)
    ]
    assert constants == sorted(constants, reverse=True)
    assert constants[-1] == pytest.approx(1 / (2 * math.pi * math.e), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "integer", "kink", "moving"),
    [
        ("normal", "", "", ""),
        ("binomial", "", "", ""),
        ("zero_inflated_poisson", "", "", ""),
        ("laplace", "", "mu", ""),
        ("pareto", "", "", "xm"),
        ("discrete_uniform", "k", "", "k"),
        ("gev", "", "", "mu sigma xi"),
    ],
)
def test_regularity(name, integer, kink, moving):
    actual = [" ".join(map(str, params)) for params in analyze_regularity(build_declaration(name))]
    assert actual == [integer, kink, moving]


@pytest.mark.parametrize(
    ("declaration", "rejected_methods", "reason"),
    [
        (build_declaration("laplace"), SMOOTH_ONLY, "kink"),
        (build_declaration("uniform"), set(METHODS) - {"mle"}, "support"),
        (build_declaration("discrete_uniform"), set(METHODS) - {"mle"}, "integer"),
        (declare_likelihood("p*(1 - p)", params={"p": "(0, 1)"}), set(METHODS) - {"mle"}, "alone"),
        (build_declaration("gev"), {"mekld", "mmld"}, "support"),
    ],
)
def test_unmet_preconditions_raise_model_error(declaration, rejected_methods, reason):
    for name, method in METHODS.items():
        if name in rejected_methods:
            with pytest.raises(ModelError, match=reason):
                method.check_preconditions(declaration)
        else:
            method.check_preconditions(declaration)


def list_equation_sides(declaration, methods):
    steps = (step for section in build_sections(declaration, methods) for step in section.steps)
    return [equation.sides for step in steps for equation in step.equations]


@pytest.mark.parametrize("method", METHODS)
def test_the_prior_is_stated_where_it_is_used(method):
    titles = [section.title for section in build_sections(build_declaration("poisson"), [method])]
    assert ("The prior" in titles) == (method in {*PENALIZED_METHODS, "mekld", "mmld"})


def test_steps_contain_the_results():
    declaration = build_declaration("bernoulli")
    [p], n, sides = (
        declaration.params,
        declaration.sample_size,
        list_equation_sides(declaration, METHODS),
    )
    results = {str(side[0]): side[1] for side in sides if len(side) > 1}
    assert sp.cancel(results["F"] - n / (p * (1 - p))) == 0
    assert sp.cancel(results["G"] - 6 * n * (p**-3 + (1 - p) ** -3)) == 0
    for method in "mle", "wf87", "mekld":
        assert (Hat(p), METHODS[method].derive_solution(declaration).closed_form[p]) in [
            side[:2] for side in sides
        ]


def test_the_width_shown_minimises_the_length_shown():
    s, F, G = sp.symbols("s F G")
    sides = list_equation_sides(build_declaration("bernoulli"), ["fourth"])
    length = next(
        side[1] for side in sides if side[-1].has(s) and side[-1].has(G) and side[0] != s**2
    )
    square = next(side[1] for side in sides if side[0] == s**2)
    assert length.diff(s).subs(s, sp.sqrt(square)).subs({F: 3.0, G: 7.0}) == pytest.approx(0)


def test_weibull_steps():
    declaration = build_declaration("weibull")
    (k, lam), n = declaration.params, declaration.sample_size
    values = [
        side[-1]
        for side in list_equation_sides(declaration, ["cox_snell"])
        if isinstance(side[-1], sp.Mul)
    ]
    bias = 18 * k * (sp.pi**2 - 2 * sp.zeta(3)) / (n * sp.pi**4)
    for expected in n**2 * sp.pi**2 / (6 * lam**2), bias:
        assert any(sp.expand(value - expected) == 0 for value in values)


@pytest.mark.parametrize("method", ["mekld", "mmld"])
def test_piecewise_stays_inside_the_sum_that_binds_it(method):
    declaration = build_declaration("zero_inflated_poisson")
    solution = METHODS[method].derive_solution(declaration)
    for expression in solution.objective, *solution.equations:
        assert declaration.variables[0] not in to_indexed_form(declaration, expression).free_symbols
