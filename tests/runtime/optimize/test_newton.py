"""Newton's method on problems whose minima are known."""

import numpy as np
import pytest
from pytest import approx

from symmle.numerics.batch_operations import take_rows
from symmle.runtime.optimize.newton import apply_final_step, minimize_newton
from tests.runtime.optimize.analytic_problems import (
    POSITIVE,
    REAL,
    UNIT,
    build_problem,
    evaluate_binomial,
    evaluate_double_well,
    evaluate_negative_log,
    evaluate_poisson,
    evaluate_quadratic,
    evaluate_reciprocal,
    evaluate_rosenbrock,
    evaluate_squared_sum,
)


@pytest.mark.parametrize(
    ("function", "domains", "constants", "start", "expected"),
    [
        (evaluate_quadratic, [REAL, REAL], (), [30.0, 50.0], [1, -2]),
        (evaluate_rosenbrock, [REAL, REAL], (), [-1.2, 1.0], [1, 1]),
        (evaluate_rosenbrock, [POSITIVE, (0.0, 9.0)], (2.0,), [0.1, 8.0], [2, 4]),
        (evaluate_poisson, [POSITIVE], (3.0,), [1e-30], [3]),
        (evaluate_poisson, [POSITIVE], (3.0,), [1e30], [3]),
        (evaluate_binomial, [UNIT], (1.0, 999.0), [0.999], [0.001]),
        (evaluate_double_well, [REAL], (), [0.1], [1]),
    ],
)
def test_converges_to_minimum(function, domains, constants, start, expected):
    problem = build_problem(function, domains, *constants)
    result = minimize_newton(problem, start)
    assert result.has_converged
    assert apply_final_step(problem, result) == approx(expected, rel=1e-11)


def test_quadratic_needs_one_step():
    problem = build_problem(evaluate_quadratic, [REAL, REAL])
    result = minimize_newton(problem, [1.5, -1.0], max_iterations=1)
    assert result.has_converged and result.converged_quadratically
    assert result.iterate.theta == approx([1, -2], rel=1e-15)


def test_exact_start_is_unchanged():
    problem = build_problem(evaluate_binomial, [UNIT], 1.0, 2.0)
    assert apply_final_step(problem, minimize_newton(problem, [1 / 3])) == [1 / 3]


def test_objective_decreases_until_iteration_limit():
    problem = build_problem(evaluate_rosenbrock, [REAL, REAL])
    results = [minimize_newton(problem, [-1.2, 1.0], count) for count in range(10)]
    values = [result.iterate.value for result in results]
    assert values[0] == approx(24.2)
    assert values == sorted(values, reverse=True) and values[-1] < values[0]
    assert not any(result.has_converged for result in results)


def test_first_step_is_limited_by_trust_radius():
    problem = build_problem(evaluate_negative_log, [POSITIVE])
    assert minimize_newton(problem, [1.0], 1).iterate.theta == approx([np.exp(2)])


@pytest.mark.parametrize(
    ("function", "domains", "start"),
    [
        (evaluate_reciprocal, [POSITIVE], [1.0]),
        (evaluate_negative_log, [POSITIVE], [1.0]),
        (evaluate_squared_sum, [REAL, REAL], [3.0, 1.0]),
        (evaluate_double_well, [REAL], [0.0]),
    ],
    ids=["finite limit", "unbounded", "singular Hessian", "local maximum"],
)
def test_does_not_converge_without_regular_minimum(function, domains, start):
    assert not minimize_newton(build_problem(function, domains), start).has_converged


def test_batch_equals_single_samples():
    """The samples need different numbers of iterations, so they leave the batch in turn."""
    constants = np.array([1.0, -3.0, 0.0, 0.5])
    start = [np.array([-1.2, 2.0, 0.0, 0.6]), np.array([1.0, -5.0, 0.0, 0.3])]
    problem = build_problem(evaluate_rosenbrock, [REAL, REAL], constants)
    batch = minimize_newton(problem, start)
    assert batch.has_converged.all()
    assert batch.iterate.theta[0] == approx(constants, abs=1e-6)
    for row in range(len(constants)):
        single = minimize_newton(problem.select_samples(row), take_rows(start, row))
        assert take_rows(batch.iterate.theta, row) == single.iterate.theta


def test_finite_differences_replace_missing_derivatives():
    problem = build_problem(evaluate_poisson, [POSITIVE], 3.0, is_differentiable=False)
    iterate = minimize_newton(problem, [1.0]).iterate
    assert iterate.theta == approx([3], rel=1e-7)
    assert iterate.hessian[0][0] == approx(1 / 3, rel=1e-6)
