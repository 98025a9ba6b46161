"""Loop-invariant code motion against sums that SymPy writes out."""

import pytest
import sympy as sp

from symmle.algebra import primitives as f
from symmle.algebra.reductions import Total
from symmle.compiler.passes.invariant_hoisting import hoist_invariants
from symmle.compiler.passes.reduction_lowering import lower_reductions
from tests.compiler.ir_evaluation import (
    SUMMANDS,
    a,
    b,
    build_sample_function,
    compute_reference,
    evaluate_first_output,
    x,
)


@pytest.mark.parametrize("name", SUMMANDS)
def test_hoisting_preserves_value(name):
    output = Total(SUMMANDS[name])
    function = hoist_invariants(lower_reductions(build_sample_function(output)))
    assert evaluate_first_output(function) == pytest.approx(compute_reference(output), rel=1e-14)


def test_scalar_factors_are_combined_once_in_prologue():
    output = Total(f.log1p(a * x / b**2) + sp.atan(a * x / b**2))
    function = hoist_invariants(lower_reductions(build_sample_function(output)))
    assert [assignment.value for assignment in function.prologue] == [a / b**2]
    assert not any(node.value.has(a, b) for node in function.body)
