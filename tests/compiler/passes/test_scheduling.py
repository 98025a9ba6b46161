"""Scheduled kernels against sums that SymPy writes out."""

import numpy as np
import pytest

from symmle.algebra import primitives as f
from symmle.algebra.reductions import Total
from symmle.compiler.kernels.builder import compile_kernel, load_kernel_ir
from symmle.compiler.passes.manager import run_passes
from symmle.runtime.data.sample import Sample
from symmle.runtime.objective.terms import Term
from tests.compiler.ir_evaluation import (
    DATA,
    POINT,
    SUMMANDS,
    a,
    b,
    build_kernel,
    build_sample_function,
    compute_reference,
    x,
)


def build_objective_kernel(name):
    output = Total(SUMMANDS[name])
    return build_kernel(sample_function=build_sample_function(output, needs_derivatives=True))


def get_functions(name):
    return {item.name: item for item in run_passes(build_objective_kernel(name)).functions}


@pytest.mark.parametrize("name", SUMMANDS)
def test_scheduled_kernel_matches_sympy(name):
    term = Term(load_kernel_ir(build_objective_kernel(name)), Sample([np.array(DATA, float)]))
    theta = [np.float64(POINT[a]), np.float64(POINT[b])]
    value, gradient, hessian, _ = term.evaluate_derivatives(theta)
    variables = [(), (), (a,), (b,), (a, a), (a, b), (b, b)]
    expected = [compute_reference(Total(SUMMANDS[name]), *entry) for entry in variables]
    actual = [term.evaluate_objective(theta), value, *gradient, *hessian[0], hessian[1][1]]
    assert actual == pytest.approx(expected, rel=1e-12)


def test_sufficient_statistics_need_no_sums_per_iterate():
    assert get_functions("normal").keys() == {
        "compute_features",
        "compute_statistics",
        "evaluate_outputs",
        "evaluate_derivatives",
    }


def test_sums_for_value_are_prefix_of_sums_for_derivatives():
    functions = get_functions("cauchy")
    for_values = functions["evaluate_outputs"].arguments[-1].elements
    assert functions["evaluate_derivatives"].arguments[-1].elements[: len(for_values)] == for_values


def test_sum_of_logarithms_is_fused():
    (call,) = get_functions("cauchy")["compute_output_sums"].outputs
    assert call.func.__name__ == "sum_log1p"


def test_logarithm_that_another_sum_reads_is_not_fused():
    output = Total(f.log1p(b * x) + a * f.log1p(b * x) ** 2)
    source = compile_kernel(build_kernel(sample_function=build_sample_function(output)))
    assert source.count("log1p(") == 1
