"""Switching functions and breakpoints of piecewise expressions."""

import pytest
import sympy as sp

from symmle.algebra.breakpoints import (
    find_nonsmooth_arguments,
    find_switching_functions,
    locate_linear_zeros,
    solve_breakpoints,
)
from symmle.algebra.domain import Domain
from symmle.algebra.region import Region

x, a = sp.symbols("x a", real=True)
REGION = Region(((a, Domain(-sp.oo, sp.oo)), (x, Domain(-sp.oo, sp.oo))))


def test_switching_functions_depend_on_the_variable():
    expression = sp.Heaviside(x - a) + sp.sign(a) + sp.Piecewise((x, x < 2), (0, True))
    assert find_switching_functions(expression, x) == {x - a, x - 2}


def test_nonsmooth_arguments_omit_poles_and_equations():
    spike = sp.Piecewise((1, sp.Eq(x, 3)), (0, True))
    assert find_nonsmooth_arguments(sp.log(sp.Abs(x - a)) + spike + sp.floor(a * x)) == {a * x}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (sp.exp(-x), set()),
        (sp.Heaviside(2 * x - a), {a / 2}),
        (sp.Piecewise((x, sp.Abs(x - a) < 1), (0, True)), {a - 1, a, a + 1}),
        (sp.Max(1, x, 6 - x), {1, 3, 5}),
    ],
)
def test_breakpoints_are_the_zeros_of_the_switching_functions(expression, expected):
    assert set(solve_breakpoints(expression, x, REGION)) == expected


def test_linear_zeros_include_peaks_and_omit_nonlinear_sums():
    expression = sp.Max(x, 5) / (1 + (x - a) ** 2)
    assert locate_linear_zeros(expression, x, {a: -2.0}) == [-2, 0, 5]
