"""Reduction lowering against sums that SymPy writes out."""

import pytest
import sympy as sp

from symmle.algebra import primitives as f
from symmle.algebra.reductions import Total
from symmle.compiler.ir import Assignment
from symmle.compiler.passes.reduction_lowering import lower_reductions
from tests.compiler.ir_evaluation import (
    SUMMANDS,
    a,
    b,
    build_sample_function,
    compute_reference,
    evaluate_first_output,
    n,
    x,
)


@pytest.mark.parametrize("name", SUMMANDS)
def test_lowering_preserves_value(name):
    output = Total(SUMMANDS[name])
    lowered = lower_reductions(build_sample_function(output))
    assert not lowered.outputs[0].has(Total, x)
    assert evaluate_first_output(lowered) == pytest.approx(compute_reference(output), rel=1e-14)


@pytest.mark.parametrize("name", ["normal", "von_mises", "gamma"])
def test_exponential_family_has_two_parameter_free_sums(name):
    lowered = lower_reductions(build_sample_function(Total(SUMMANDS[name])))
    assert len(lowered.reductions) == 2
    assert all(summand.free_symbols <= lowered.static_arrays for _, summand in lowered.reductions)


def test_location_is_moved_out_of_exponential():
    lowered = lower_reductions(build_sample_function(Total(SUMMANDS["gumbel"])))
    assert [centring.feature for centring in lowered.centrings] == [x]
    assert not any(node.value.has(a) for node in lowered.body)


def test_equal_sums_are_shared():
    lowered = lower_reductions(build_sample_function(Total(a * x) / Total(b * x + 1)))
    assert [summand for _, summand in lowered.reductions] == [x]


def test_definition_that_body_reads_goes_to_prologue():
    rate, mean = sp.symbols("rate mean", real=True)
    definitions = Assignment(rate, a * b, "rate"), Assignment(mean, Total(x) / n, "mean")
    output = mean * Total(f.log1p(rate * x))
    lowered = lower_reductions(build_sample_function(output, epilogue=definitions))
    assert [assignment.target for assignment in lowered.prologue] == [rate]
    expected = compute_reference(output.xreplace({rate: a * b, mean: Total(x) / n}))
    assert evaluate_first_output(lowered) == pytest.approx(expected, rel=1e-14)


def test_derivative_of_sum_is_taken_after_lowering():
    curvature, objective = sp.Symbol("curvature", real=True), Total(SUMMANDS["cauchy"])
    definition = Assignment(curvature, sp.Derivative(objective, a, b), "curvature")
    lowered = lower_reductions(build_sample_function(curvature, epilogue=(definition,)))
    assert evaluate_first_output(lowered) == pytest.approx(
        compute_reference(objective, a, b), rel=1e-14
    )


def test_constant_condition_creates_no_node():
    is_infinite = sp.Ge(x, sp.oo, evaluate=False)
    lowered = lower_reductions(build_sample_function(Total(f.where(is_infinite, 0, a * x))))
    assert not lowered.features + lowered.body
