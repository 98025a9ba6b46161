"""Newton's method on the Karush-Kuhn-Tucker (KKT) equations of the active support constraints.

Each step has a normal part, which restores the constraints, and a tangential part, which minimises
along them. Arrays here have the sample as their first axis.
"""

from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import BoolArray, FloatArray
from symmle.numerics.batch_operations import EPSILON, Value, Vector, take_rows
from symmle.runtime.data.sample import Sample
from symmle.runtime.objective.problem import Problem
from symmle.runtime.optimize.active_constraints import ActiveSet, find_active_set
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import BOUNDARY

_MAX_KKT_ITERATIONS = 50
"""The start is near the solution, so a run that needs more steps is not converging."""
_RELATIVE_RESOLUTION = 1e3 * EPSILON
"""A step below this fraction of a parameter is rounding error."""
_FEASIBILITY_TOLERANCE = 1e-9
"""The constraints are satisfied if the normal step is below this many scales."""
_MAX_NORMAL_STEP = 1e-2
"""In scales. Further from the constraints, the quadratic model along them is unreliable."""
_TANGENT_STEP_TOLERANCE = 1e-4
"""In standard errors. Convergence is quadratic, so the error after this step is about 1e-8."""
_MAX_RELATIVE_ERROR = 100
"""Caps that standard error: towards a limit, the step shrinks against it but not against theta."""
_MULTIPLIER_TOLERANCE = 1e-9
"""A Lagrange multiplier may be this far below 0 by rounding."""
_MAX_REDUCED_GRADIENT = 1e-3
"""Tested because the step is also 0 along a direction that has a slope but no curvature."""
_INWARD_MULTIPLES = (0, 0.25, 1, 4, 16)
"""The multiples of the margins' rounding errors that are tried to make the solution feasible."""
_DOMAIN_MARGIN = 1e-150
"""Moves a parameter off a bound at 0, where the margin has no rounding error."""
_MIN_SCALED_VARIANCE = 1e-12
"""The constraints determine a parameter whose variance is below this many squared scales."""


class KKTSolution(NamedTuple):
    point: FloatArray
    active: ActiveSet
    """The linearisation before the last step."""
    has_converged: BoolArray


def minimize_on_active_set(problem: Problem, rows: Sample, start: Vector) -> Optimum:
    """Return the minimum on the constraints that are active near `start`, for one sample or many.

    `rows` are from `select_constraint_rows`. The value is infinite unless the method converges to
    a local minimum at which an endpoint of the support is active.
    """
    solution = _solve_kkt_equations(problem, rows, np.array(start, float).reshape(len(start), -1).T)
    point, active, _ = solution
    interior, value = _move_into_support(problem, solution)
    is_free = np.diagonal(active.covariance, 0, 1, 2) > _MIN_SCALED_VARIANCE * active.scales**2
    covariance = np.where(is_free[:, None] & is_free[..., None], active.covariance, np.nan)
    theta, cov = [*interior.T], [[*row] for row in covariance.T]
    optimum = Optimum([*point.T], theta, value, BOUNDARY, cov, [0.0] * len(theta), 0.0, False)
    result: Optimum = optimum if np.ndim(start[0]) else take_rows(optimum, 0)
    return result


def _solve_kkt_equations(problem: Problem, rows: Sample, point: FloatArray) -> KKTSolution:
    """Iterate from `point`, and test the result for the conditions of a constrained minimum."""
    is_stationary: Value = np.zeros(len(point), bool)
    has_converged = has_failed = is_stationary
    active = None
    for _ in range(_MAX_KKT_ITERATIONS):
        active = find_active_set(problem, rows, [*point.T], active)
        has_failed = has_failed | ~active.is_support.any(axis=1) | ~np.isfinite(point).all(axis=1)
        scales, resolution = active.scales, _RELATIVE_RESOLUTION * abs(point)
        normal_step = -_multiply_vectors(active.directions, active.margins)
        gradient = active.gradient + _multiply_vectors(active.hessian, normal_step)
        is_feasible = (abs(normal_step) <= _FEASIBILITY_TOLERANCE * scales + resolution).all(axis=1)
        is_near = (abs(normal_step) <= _MAX_NORMAL_STEP * scales + resolution).all(axis=1)
        tangent_step = -_multiply_vectors(active.covariance, gradient)
        tangent_step *= (is_near & ~is_stationary)[:, None]
        point = point + normal_step + tangent_step
        has_converged = is_stationary & is_feasible & ~has_failed
        if (has_converged | has_failed).all():
            break
        errors = np.sqrt(abs(np.diagonal(active.covariance, 0, 1, 2)))
        errors = np.minimum(errors, _MAX_RELATIVE_ERROR * (abs(point) + scales))
        tolerance = _TANGENT_STEP_TOLERANCE * errors + resolution
        is_stationary = (abs(tangent_step) <= tolerance).all(axis=1) & is_feasible
    assert active is not None
    reduced_gradient = _multiply_vectors(active.tangents.mT, gradient)
    has_converged &= (np.diagonal(active.covariance, 0, 1, 2) >= 0).all(axis=1)
    has_converged &= (active.multipliers >= -_MULTIPLIER_TOLERANCE).all(axis=1)
    has_converged &= abs(reduced_gradient).max(axis=1) < _MAX_REDUCED_GRADIENT
    return KKTSolution(point, active, has_converged)


def _move_into_support(problem: Problem, solution: KKTSolution) -> tuple[FloatArray, FloatArray]:
    """Return a feasible point next to the solution, and the objective extrapolated to the solution.

    Rounding may leave an observation just outside the support at the solution itself.
    """
    point, active, has_converged = solution
    margins = active.rounding_errors + _DOMAIN_MARGIN * ~active.is_support
    inward = _multiply_vectors(active.directions, margins)
    value, interior = np.full(len(point), np.inf), point
    for multiple in _INWARD_MULTIPLES if has_converged.any() else ():
        trial = point + multiple * inward
        is_pending = has_converged & np.isinf(value)
        value = np.where(is_pending, problem.evaluate_objective([*trial.T]), value)
        interior = np.where(is_pending[:, None], trial, interior)
    return interior, value - np.sum(active.gradient * (interior - point), axis=1)


def _multiply_vectors(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    """Return each sample's matrix times its vector."""
    return (matrices @ vectors[..., None])[..., 0]
