"""Dead-code elimination."""

from dataclasses import replace

import pytest
import sympy as sp

from symmle.compiler.ir import Quadrature, QuadratureKind, build_method_call
from symmle.compiler.passes.dead_code import eliminate_dead_assignments, eliminate_dead_quadratures
from tests.compiler.ir_evaluation import (
    POINT,
    a,
    b,
    build_function,
    build_kernel,
    run_function,
    x,
)

t, u, v = sp.symbols("t u v", real=True)


def test_assignments_that_no_output_depends_on_are_removed():
    assignments = [(t, sp.exp(a)), (u, sp.log(b)), (v, t + 1), (sp.Dummy(), u * t)]
    function = eliminate_dead_assignments(build_function(v * b, assignments))
    assert [assignment.target for assignment in function.assignments] == [t, v]
    expected = float(((sp.exp(a) + 1) * b).xreplace(POINT))
    assert run_function(function, POINT) == pytest.approx([expected])


@pytest.mark.parametrize(
    ("called", "expected"), [("outer", {"outer", "inner"}), ("inner", {"inner"}), (None, set())]
)
def test_quadratures_that_no_function_calls_are_removed(called, expected):
    integrands = {"outer": build_method_call("inner", 0, x), "inner": sp.exp(x)}
    functions = [
        replace(build_function(value), name=f"{name}_integrand")
        for name, value in integrands.items()
    ]
    calls = tuple(
        Quadrature(name, QuadratureKind.INTEGRAL, f"{name}_integrand", None, False)
        for name in integrands
    )
    caller = build_function(build_method_call(called, 0, 1) if called else a)
    kernel = eliminate_dead_quadratures(build_kernel(caller, *functions, runtime_calls=calls))
    assert {call.name for call in kernel.runtime_calls} == expected
    assert {function.name for function in kernel.functions[1:]} == {
        f"{name}_integrand" for name in expected
    }
