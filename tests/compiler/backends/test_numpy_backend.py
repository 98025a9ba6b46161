"""The NumPy backend against SymPy substitution and known integrals."""

import math

import numpy as np
import pytest
import sympy as sp

from symmle import ModelError, models
from symmle.algebra.reductions import ExpectedValue
from symmle.compiler.kernels.builder import KernelBuilder, load_kernel_ir
from symmle.runtime.kernel import Kernel
from tests.compiler.backends.expression_cases import (
    EXPRESSIONS,
    compile_expression,
    substitute_point,
)
from tests.compiler.ir_evaluation import DATA, POINT, build_function, build_kernel, x

t = sp.Symbol("t", positive=True)
k = sp.Symbol("k", integer=True, nonnegative=True)


def create_exponential_builder():
    return KernelBuilder(models.exponential.declaration, "test", Kernel, "A test.")


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=str)
def test_arrays_match_sympy(expression):
    actual = compile_expression(expression).evaluate(
        np.array(DATA, float), *map(float, POINT.values())
    )
    expected = [float(substitute_point(expression, observation)) for observation in DATA]
    np.testing.assert_allclose(actual, expected, rtol=1e-13)


def test_infinite_and_huge_constants():
    outputs = sp.oo, -sp.oo, sp.nan, sp.Integer(10) ** 30, -(sp.Integer(10) ** 400), sp.true
    actual = load_kernel_ir(build_kernel(build_function(outputs, arguments=()))).evaluate()
    np.testing.assert_equal(actual, (np.inf, -np.inf, np.nan, 1e30, -np.inf, True))


@pytest.mark.parametrize(
    ("expression", "message"),
    [(sp.Function("g")(x), "function g has no counterpart"), (sp.I * x, "not a real number")],
)
def test_unsupported_expression_raises_model_error(expression, message):
    with pytest.raises(ModelError, match=message):
        compile_expression(expression)


def test_runtime_calls_match_closed_forms():
    builder = create_exponential_builder()
    (rate,), (variable,) = builder.declaration.params, builder.declaration.variables
    cases = {
        sp.Integral(sp.Abs(t - rate), (t, 0, 3)): (2**2 + 1) / 2,
        sp.log(sp.Integral(sp.exp(-rate * t), (t, 500, sp.oo))): -1000 - math.log(2),
        sp.Sum(rate**k / sp.factorial(k), (k, 0, sp.oo)): math.exp(2),
        ExpectedValue(variable**3): 6 / 2**3,
    }
    builder.add_formula("evaluate", [rate], list(cases))
    with np.errstate(all="ignore"):
        actual = builder.load_kernel().evaluate(np.float64(2))
    np.testing.assert_allclose(actual, list(cases.values()), rtol=1e-9)


def test_optional_formula_with_unsupported_integrand_is_omitted():
    builder = create_exponential_builder()
    (rate,) = builder.declaration.params
    builder.add_optional_formula("unsupported", [rate], sp.Integral(sp.airyai(rate * t), (t, 0, 1)))
    builder.add_optional_formula("supported", [rate], 1 / rate)
    kernel = builder.build_ir()
    assert [function.name for function in kernel.functions] == ["supported"]
    assert not kernel.runtime_calls
