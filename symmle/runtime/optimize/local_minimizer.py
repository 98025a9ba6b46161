"""Newton's method from one start, with a covariance, a status and the handling of boundaries."""

import copy

import numpy as np

from symmle.numerics.batch_operations import (
    Matrix,
    Value,
    Vector,
    choose_tree,
    is_all_true,
    logical_not,
    take_rows,
    to_float64,
    update_where,
    where,
)
from symmle.runtime.objective.problem import NewtonIterate, Problem
from symmle.runtime.optimize.boundary import minimize_at_support_corner, minimize_on_boundary
from symmle.runtime.optimize.newton import MAX_ITERATIONS, apply_final_step, minimize_newton
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import DIVERGES, OK, UNBOUNDED
from symmle.runtime.optimize.termination import classify_termination, find_divergence_direction
from symmle.runtime.optimize.tolerances import RELIABLE_ROUNDING_ERROR

_RETRY_ITERATIONS = 4
"""A stalled iterate that is close to a regular optimum converges within this many steps."""


def minimize_and_classify(
    problem: Problem, theta: Vector, max_iterations: int = MAX_ITERATIONS
) -> Optimum:
    """Return the local minimum that Newton's method reaches from `theta`, or why there is none.

    A parameter that converges to a finite bound is held there while the others are optimised.
    """
    result = minimize_newton(problem, theta, max_iterations)
    iterate = result.iterate
    cov, rounding_error = _estimate_covariance(problem, iterate)
    theta, direction = apply_final_step(problem, result), [0.0] * len(iterate.theta)
    is_quadratic = result.converged_quadratically
    optimum = Optimum(theta, theta, iterate.value, OK, cov, direction, rounding_error, is_quadratic)
    if is_all_true(result.has_converged):
        return optimum
    iterate, optimum = to_float64((iterate, optimum))
    status = where(result.has_converged, OK, classify_termination(problem, iterate, rounding_error))
    direction = find_divergence_direction(problem, iterate, status)
    optimum = optimum._replace(status=status, divergence_direction=direction)
    if problem.elimination_term:
        optimum = _retry_without_elimination(problem, optimum)
    optimum = minimize_on_boundary(problem, optimum, minimize_and_classify)
    if problem.plan.has_parameter_dependent_support and not problem.transform.held_mask:
        return minimize_at_support_corner(problem, optimum)
    return optimum


def _estimate_covariance(problem: Problem, iterate: NewtonIterate) -> tuple[Matrix, Value]:
    """Return the inverse Hessian, and the relative error that rounding leaves in it.

    Its entries are NaN for a frozen parameter, and wherever the Hessian is not positive definite.
    """
    transform = problem.transform
    cov, is_definite = transform.compute_covariance(
        iterate.theta, iterate.hessian, problem.pivot_tolerance
    )
    frozen_mask = transform.get_frozen_mask()
    rounding_error: Value = 0.0
    for i, is_frozen in enumerate(frozen_mask):
        error = problem.epsilon * abs(iterate.hessian_magnitudes[i]) * cov[i][i]
        rounding_error = rounding_error + where(is_frozen, 0.0, error)
    if transform.fixed_indices or transform.held_mask or not is_all_true(is_definite):
        nans = [where(frozen | logical_not(is_definite), np.nan, 0.0) for frozen in frozen_mask]
        cov = [
            [entry + nans[i] + nans[j] for j, entry in enumerate(row)] for i, row in enumerate(cov)
        ]
    return cov, rounding_error


def _retry_without_elimination(problem: Problem, optimum: Optimum) -> Optimum:
    """Continue each diverging sample with no parameter replaced by its closed form.

    A closed form may suffer cancellation where the data are far from 0, and then undoes each step.
    """

    def retry_rows(rows: Value) -> Optimum:
        full_problem, stalled = copy.copy(problem.select_samples(rows)), take_rows(optimum, rows)
        full_problem.elimination_term = None
        retried = minimize_and_classify(full_problem, stalled.theta, _RETRY_ITERATIONS)
        is_reliable = (retried.status == OK) & (retried.rounding_error < RELIABLE_ROUNDING_ERROR)
        best: Optimum = choose_tree(is_reliable, retried, stalled)
        return best

    is_diverging = (optimum.status == DIVERGES) | (optimum.status == UNBOUNDED)
    return update_where(optimum, is_diverging, retry_rows)
