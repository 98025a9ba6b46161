"""The Python-float backend against SymPy substitution and the NumPy backend."""

import math
from dataclasses import replace

import numpy as np
import pytest
import sympy as sp

from symmle.algebra import primitives as f
from symmle.compiler.kernels.builder import load_kernel_ir
from symmle.runtime.function_table import bind_float_functions
from tests.compiler.backends.expression_cases import (
    EXPRESSIONS,
    compile_expression,
    substitute_point,
)
from tests.compiler.ir_evaluation import DATA, POINT, a, b, build_function, build_kernel, x


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=str)
def test_floats_match_sympy_and_numpy(expression):
    kernel = compile_expression(expression)
    for observation in DATA[::4]:
        point = [float(observation), *map(float, POINT.values())]
        actual = bind_float_functions(kernel).evaluate(*point)
        assert actual == pytest.approx(float(substitute_point(expression, observation)), rel=1e-13)
        assert actual == pytest.approx(kernel.evaluate(*map(np.float64, point)), rel=1e-14)


def test_result_is_python_float():
    kernel = bind_float_functions(compile_expression(sp.exp(x) * f.gammaln(b) + sp.sqrt(a)))
    assert type(kernel.evaluate(1.0, 2.0, 3.0)) is float


def test_floats_raise_where_numpy_overflows():
    kernel = compile_expression(sp.exp(x))
    with pytest.raises(OverflowError):
        bind_float_functions(kernel).evaluate(1000.0, 0.0, 1.0)
    with np.errstate(over="ignore"):
        assert kernel.evaluate(1000.0, 0.0, 1.0) == np.inf


def test_array_function_stays_on_numpy():
    scalar_function = build_function(sp.exp(x), accepts_floats=True)
    array_function = replace(build_function(sp.exp(x)), name="integrand")
    kernel = bind_float_functions(load_kernel_ir(build_kernel(scalar_function, array_function)))
    np.testing.assert_allclose(kernel.integrand(np.array([0.0, 1.0]), 0.0, 1.0), [1, math.e])
