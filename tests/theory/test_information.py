import numpy as np
import pytest
import sympy as sp

from symmle import catalogue
from symmle.algebra.reductions import ExpectedValue, Total
from symmle.declaration.build import declare_density
from symmle.declaration.parsing.parser import map_by_name, parse_formula
from symmle.errors import ModelError
from symmle.theory.information import (
    derive_bias_cumulants,
    derive_first_order_bias,
    derive_fisher_information,
    derive_fourth_derivative_means,
)
from tests.cases import run_for_each_case

REAL, POSITIVE = "(-oo, oo)", "(0, oo)"


def declare_case(case):
    return declare_density(case["density"], support=case["support"], params=case["params"])


def build_point(declaration, values):
    return {p: values[p.name] for p in declaration.params}


@run_for_each_case("models")
def test_information(case):
    declaration, expected = declare_case(case), case["fisher"]
    matrix = derive_fisher_information(declaration).value
    assert matrix.has(ExpectedValue) != expected["closed_form"]
    for entry, value in zip(matrix, np.ravel(expected["value"]), strict=True):
        if not entry.has(ExpectedValue):
            actual = float(entry.subs(build_point(declaration, expected["at"])))
            assert actual == pytest.approx(value, rel=1e-7, abs=1e-12)


@run_for_each_case("bias")
def test_bias(case):
    declaration = declare_case(case)
    for param, bias in derive_first_order_bias(declaration).items():
        actual = float(
            bias.subs(build_point(declaration, case["at"]) | {declaration.sample_size: case["n"]})
        )
        assert actual == pytest.approx(case["bias"][param.name], rel=1e-5, abs=1e-12)


def test_weibull_shape_bias():
    declaration = catalogue.build_declaration("weibull")
    k, n = declaration.params[0], declaration.sample_size
    assert derive_first_order_bias(declaration)[k] == 18 * k * (sp.pi**2 - 2 * sp.zeta(3)) / (
        n * sp.pi**4
    )


def test_binomial_fourth_derivative():
    declaration = catalogue.build_declaration("binomial")
    (p,), (trials,) = declaration.params, declaration.known
    actual = derive_fourth_derivative_means(declaration)[0][0, 0, 0, 0]
    assert sp.cancel(actual - 6 * trials * (p**-3 + (1 - p) ** -3)) == 0


@pytest.mark.parametrize(
    ("density", "diagonal"),
    [
        ("1/(4*s*cosh((x - m)/(2*s))**2)", [sp.Rational(1, 3), (3 + sp.pi**2) / 9]),
        ("1/(s*(2 + exp((x - m)/s) + exp((m - x)/s)))", [sp.Rational(1, 3), (3 + sp.pi**2) / 9]),
        ("s/(pi*(x**2 - 2*m*x + m**2 + s**2))", [sp.S.Half, sp.S.Half]),
        ("Piecewise((exp((x - m)/s), x < m), (exp((m - x)/s), True))/(2*s)", [1, 1]),
    ],
)
def test_information_is_derived_for_nonstandard_forms_of_the_density(density, diagonal):
    declaration = declare_density(density, support=REAL, params={"m": REAL, "s": POSITIVE})
    assert (
        derive_fisher_information(declaration).value * declaration.params[1] ** 2
        - sp.diag(*diagonal)
    ).expand() == sp.zeros(2)


def test_parameter_dependent_support_gives_existence_conditions():
    declaration = catalogue.build_declaration("generalized_pareto")
    xi = declaration.params[1]
    conditions = [
        derive_tensor(declaration)[1]
        for derive_tensor in (
            derive_fisher_information,
            derive_bias_cumulants,
            derive_fourth_derivative_means,
        )
    ]
    assert conditions == [xi > sp.Rational(-1, order) for order in (2, 3, 4)]
    assert derive_fisher_information(catalogue.build_declaration("gev")).condition == conditions[0]


def test_entry_without_closed_form_has_existence_condition():
    density = "a*k*(x - c)**(k - 1)*exp(-(x - c)**k)*(1 - exp(-(x - c)**k))**(a - 1)"
    declaration = declare_density(
        density, support="(c, oo)", params={"a": POSITIVE, "k": POSITIVE, "c": REAL}
    )
    assert derive_fisher_information(declaration).condition == (
        declaration.params[0] * declaration.params[1] > 2
    )


@pytest.mark.parametrize(
    ("name", "reason"),
    [("uniform", "vanish"), ("pareto", "vanish"), ("discrete_uniform", "integer")],
)
def test_no_information(name, reason):
    with pytest.raises(ModelError, match=reason):
        derive_fisher_information(catalogue.build_declaration(name))


def test_no_information_at_parameter_dependent_jump():
    density = "Piecewise((exp(-x), x < c), (2*exp(c - 2*x), True))"
    with pytest.raises(ModelError, match="jump"):
        derive_fisher_information(
            declare_density(density, support=POSITIVE, params={"c": POSITIVE})
        )


@pytest.mark.parametrize(
    ("density", "support", "params", "entries"),
    [
        (
            "t*(t + k*x)^(x - 1)*exp(-t - k*x)/x!",
            "{0..oo}",
            {"t": POSITIVE, "k": "(0, 1)"},
            ["1/t - k/(t + 2*k)", "t/(t + 2*k)", "t*(t + 2)/((1 - k)*(t + 2*k))"],
        ),
        (
            "(1 + cos(pi*(x - m)/s))/(2*s)",
            "(m - s, m + s)",
            {"m": REAL, "s": POSITIVE},
            ["pi^2/s^2", "0", "(1 + pi^2/3)/s^2"],
        ),
        (
            "sinh(g)/(2*pi*(cosh(g) - cos(x - m)))",
            "(-pi, pi)",
            {"m": "(-pi, pi)", "g": POSITIVE},
            ["1/(2*sinh(g)^2)", "0", "1/(2*sinh(g)^2)"],
        ),
        (
            "w*KroneckerDelta(x, 0) + (1 - w)*(x > 0)*p*(1 - p)^(x - 1)",
            "{0..oo}",
            {"w": "(0, 1)", "p": "(0, 1)"},
            ["1/(w*(1 - w))", "0", "(1 - w)/(p^2*(1 - p))"],
        ),
    ],
    ids=["generalised Poisson", "raised cosine", "wrapped Cauchy", "hurdle"],
)
def test_information_without_a_standard_integral(density, support, params, entries):
    declaration = declare_density(density, support=support, params=params)
    a, b, c = (parse_formula(entry, map_by_name(*declaration.params)) for entry in entries)
    assert (derive_fisher_information(declaration).value - sp.Matrix([[a, b], [b, c]])).applyfunc(
        sp.cancel
    ) == sp.zeros(2)


def test_the_bias_sums_over_known_values():
    density = "exp(-t*exp(b))*(t*exp(b))^x/x!"
    declaration = declare_density(
        density, support="{0..oo}", params={"b": REAL}, known={"t": POSITIVE}
    )
    (b,), (t,) = declaration.params, declaration.known
    assert derive_first_order_bias(declaration)[b] == -1 / (2 * sp.exp(b) * Total(t))
