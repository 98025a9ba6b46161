"""The mpmath backend against SymPy substitution and the NumPy backend."""

import runpy
import sys
import threading

import mpmath
import numpy as np
import pytest
import sympy as sp

from symmle import models
from symmle.algebra.reductions import Total
from symmle.compiler.kernels.builder import KernelBuilder, load_kernel_ir
from symmle.runtime.data.sample import Sample
from symmle.runtime.function_table import bind_mpmath_functions, get_mpmath_context
from symmle.runtime.kernel import Kernel
from symmle.runtime.objective.terms import Term
from tests.compiler.backends.expression_cases import (
    EXPRESSIONS,
    compile_expression,
    substitute_point,
)
from tests.compiler.ir_evaluation import (
    DATA,
    POINT,
    SUMMANDS,
    a,
    build_kernel,
    build_sample_function,
    x,
)


def convert_to_mpmath(value):
    return get_mpmath_context().mpf(value.p) / value.q


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=str)
def test_multiprecision_matches_sympy_to_25_digits(expression):
    kernel = bind_mpmath_functions(compile_expression(expression))
    data = np.array([*map(convert_to_mpmath, DATA)])
    values = kernel.evaluate(data, *map(convert_to_mpmath, POINT.values()))
    for actual, observation in zip(values, DATA, strict=True):
        expected = substitute_point(expression, observation)
        assert abs(sp.Float(str(actual), 40) - expected) <= 1e-25 * abs(expected)


@pytest.mark.parametrize("name", SUMMANDS)
def test_sample_kernel_agrees_on_all_backends(name):
    function = build_sample_function(Total(SUMMANDS[name]), needs_derivatives=True)
    kernel = load_kernel_ir(build_kernel(sample_function=function))
    sample, theta = Sample([np.array(DATA, float)]), list(POINT.values())
    precise_sample = Sample(sample.columns)
    precise_sample.columns = [np.array([*map(convert_to_mpmath, DATA)])]
    precise_sample.weights = np.array([convert_to_mpmath(sp.S.One)] * len(DATA))
    results = [
        Term(kernel, sample).evaluate_derivatives([*map(np.float64, theta)]),
        Term(kernel, sample).evaluate_derivatives([*map(float, theta)]),
        Term(bind_mpmath_functions(kernel), precise_sample).evaluate_derivatives(
            [*map(convert_to_mpmath, theta)]
        ),
    ]
    on_numpy, on_floats, on_mpmath = (np.array(sp.flatten(result), float) for result in results)
    np.testing.assert_allclose(on_numpy, on_mpmath, rtol=1e-12, atol=1e-14)
    np.testing.assert_allclose(on_floats, on_mpmath, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(("expression", "observation"), [(sp.log(x), -1), (sp.exp(x), 1000)])
def test_complex_or_overflowing_result_is_nan(expression, observation):
    mp = get_mpmath_context()
    kernel = bind_mpmath_functions(compile_expression(expression))
    assert mp.isnan(kernel.evaluate(mp.mpf(observation), 0, 1))


def test_kernel_with_quadrature_has_no_multiprecision():
    builder = KernelBuilder(
        models.exponential.declaration, "test", Kernel, "A test.", supports_multiprecision=True
    )
    (rate,) = builder.declaration.params
    builder.add_formula("evaluate", [rate], sp.Integral(sp.exp(rate * a), (a, 0, 1)))
    assert bind_mpmath_functions(builder.load_kernel()) is None


def test_threads_do_not_share_context():
    contexts = [get_mpmath_context(), mpmath.mp]
    thread = threading.Thread(target=lambda: contexts.append(get_mpmath_context()))
    thread.start()
    thread.join()
    assert len(set(map(id, contexts))) == 3


def test_export_finishes_in_multiprecision(tmp_path, monkeypatch):
    # At this coefficient of variation, log(mean) - mean(log) is lost to rounding in doubles.
    data = 1 + 1e-8 * np.array([-1.0, 0.3, 0.5, 2.0])
    with mpmath.workdps(60):
        values = [*map(mpmath.mpf, data)]
        difference = mpmath.log(sum(values) / 4) - sum(map(mpmath.log, values)) / 4
        expected = float(1 / (2 * difference) + 1 / 6)  # From the asymptotic series of digamma.
    path = tmp_path / "gamma_estimator.py"
    models.gamma.export(path)
    monkeypatch.setitem(sys.modules, "symmle", None)
    module = runpy.run_path(str(path))
    assert module["mle"](data).params["a"] == pytest.approx(expected, rel=1e-10)
    monkeypatch.setitem(sys.modules, "mpmath", None)
    with pytest.raises(module["FitError"]):
        module["mle"](data)
