"""Parameter elimination against textbook estimators and SymPy's gradient."""

import numpy as np
import pytest
import sympy as sp

from symmle.algebra import primitives as f
from symmle.algebra.reductions import Total
from symmle.compiler.passes.parameter_elimination import eliminate_parameters
from symmle.compiler.passes.reduction_lowering import lower_reductions
from tests.compiler.ir_evaluation import (
    DATA,
    POINT,
    SUMMANDS,
    a,
    b,
    build_sample_function,
    evaluate_expression,
    expand_totals,
    run_sample_function,
    x,
)


def solve_parameters(output, eliminable=(a, b)):
    """Return each eliminated parameter's value, given the other's at `POINT`."""
    function = eliminate_parameters(lower_reductions(build_sample_function(output, eliminable)))
    values = run_sample_function(function)
    return {target: evaluate_expression(value, values) for target, value, _ in function.solutions}


def test_normal_solutions_are_mean_and_standard_deviation():
    solutions, data = solve_parameters(Total(SUMMANDS["normal"])), np.array(DATA, float)
    assert [float(solutions[a]), float(solutions[b])] == pytest.approx([data.mean(), data.std()])


@pytest.mark.parametrize("name", ["gumbel", "weibull"])
def test_solution_is_stationary_point(name):
    output = Total(SUMMANDS[name])
    solutions = solve_parameters(output)
    assert solutions.keys() == {a}  # The sums depend on b.
    assert abs(expand_totals(output).diff(a).xreplace(POINT | solutions).evalf(30)) < 1e-25


def test_only_eliminable_parameters_are_solved():
    assert solve_parameters(Total(SUMMANDS["normal"]), eliminable=[b]).keys() == {b}


def test_parameters_inside_sums_are_not_solved():
    assert not solve_parameters(Total(SUMMANDS["cauchy"]))


def test_barrier_does_not_prevent_solution():
    output = Total(b * x - sp.log(b)) + f.where(b < 100, 0, sp.oo)
    assert float(solve_parameters(output, [b])[b]) == pytest.approx(float(len(DATA) / sum(DATA)))
