"""Meijer G-functions rewritten as integrals, against mpmath's own G-function."""

import pytest
import sympy as sp
from scipy import integrate

from symmle.compiler.passes.meijer import rewrite_as_integrals
from symmle.errors import ModelError
from tests.compiler.lowered_evaluation import assert_close, evaluate_lowered, mp

a, z = sp.symbols("a z", positive=True)
POINT = {a: sp.Rational(5, 4), z: sp.Rational(7, 10)}


def evaluate_with_quadrature(expression):
    def integrate_numerically(integrand, limits):
        variable, lower, upper = limits
        function = sp.lambdify(variable, integrand, "math")
        return sp.Float(integrate.quad(function, float(lower), float(upper), epsrel=1e-12)[0])

    return evaluate_lowered(expression.subs(POINT).replace(sp.Integral, integrate_numerically), {})


@pytest.mark.parametrize(
    ("upper", "lower"),
    [([], []), ([1], [0]), ([1, 1], [0, 0]), ([1, 1, 1], [0, 0, 0]), ([0], [1]), ([-1], [1])],
)
def test_rewrite_has_the_value_of_the_g_function(upper, lower):
    rewritten = rewrite_as_integrals(sp.meijerg([], upper, [*lower, a], [], z))
    expected = mp.meijerg([[], upper], [[*lower, 1.25], []], mp.mpf(7) / 10)
    assert not rewritten.has(sp.meijerg)
    assert_close(evaluate_with_quadrature(rewritten), expected, 1e-9)


def test_rewrite_gives_the_derivative_of_uppergamma_in_its_shape():
    derivative = sp.uppergamma(a, z).diff(a)
    rewritten = derivative.replace(lambda node: isinstance(node, sp.meijerg), rewrite_as_integrals)
    expected = mp.diff(lambda shape: mp.gammainc(shape, mp.mpf(7) / 10), 1.25)
    assert_close(evaluate_with_quadrature(rewritten), expected, 1e-9)


@pytest.mark.parametrize(
    "call",
    [
        sp.meijerg([1], [], [a], [], z),
        sp.meijerg([], [], [a, -a], [], z),
        sp.meijerg([], [], [0, a], [], z),
    ],
)
def test_other_g_functions_are_rejected(call):
    with pytest.raises(ModelError, match="no counterpart in NumPy or SciPy"):
        rewrite_as_integrals(call)
