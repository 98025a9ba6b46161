"""Tests of whether an optimum is isolated, or is one point of a curve of equal optima."""

from collections.abc import Iterable

import numpy as np

from symmle.numerics.batch_operations import (
    Value,
    choose_tree,
    is_all_true,
    is_any_true,
    to_float64,
    where,
)
from symmle.runtime.objective.problem import Problem
from symmle.runtime.optimize.newton import minimize_newton
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import BOUNDARY, UNIDENTIFIABLE
from symmle.runtime.optimize.tolerances import IMPROVEMENT_TOLERANCE

_MAX_PERTURBATION_RISE, _MAX_BACKTRACK_COUNT = 0.05, 16
"""The perturbation is quartered until the objective rises by less, to stay in the basin."""
_MIN_REMAINING_FRACTION = 0.3
"""At an isolated optimum, Newton's method leaves far less of the perturbation than this."""
_FLAT_VALUE_TOLERANCE = 1e-10
"""Values per observation that differ by less are equal, allowing for a nearly singular Hessian."""
_MIN_RELATIVE_CHANGE = 1e-6
"""A parameter that changes by less is not part of the flat direction."""
_MIN_SQUARED_Z_SCORE = 1e-2
"""Equal optima are distinct if they are a tenth of a standard error apart."""


def check_identifiability(problem: Problem, optimum: Optimum) -> Optimum:
    """Mark `optimum` UNIDENTIFIABLE if Newton's method does not return to it from a nearby point.

    Near a curve of equal optima the Hessian is only nearly singular, so the convergence test can
    pass. The perturbation is one standard error of the parameter with the greatest variance
    inflation.
    """
    transform, (theta, cov) = problem.transform, to_float64((optimum.theta, optimum.cov))
    magnitudes, scales = problem.evaluate_derivatives(theta)[3], transform.compute_scales(theta)[0]
    inflations = [np.nan_to_num(abs(size) * cov[i][i]) for i, size in enumerate(magnitudes)]
    weakest_index = np.argmax(inflations, 0)

    def select_weakest(entries: Iterable[Value]) -> Value:
        return sum(where(weakest_index == i, entry, 0.0) for i, entry in enumerate(entries))

    standard_error = select_weakest(row[i] for i, row in enumerate(cov)) ** 0.5
    step = [
        where(is_frozen, 0.0, select_weakest(row) / (standard_error * scale))
        for row, scale, is_frozen in zip(cov, scales, transform.get_frozen_mask(), strict=True)
    ]
    step_fraction: Value = 1.0
    for _ in range(_MAX_BACKTRACK_COUNT):
        perturbed = transform.apply_step(theta, step, step_fraction)
        is_near = problem.evaluate_objective(perturbed) < optimum.value + _MAX_PERTURBATION_RISE
        if is_all_true(is_near):
            break
        step_fraction = where(is_near, step_fraction, step_fraction / 4)
    final = minimize_newton(problem, perturbed).iterate
    initial_distance, final_distance = (
        abs(select_weakest(point) - select_weakest(theta)) for point in (perturbed, final.theta)
    )
    is_equal = abs(final.value - optimum.value) < _FLAT_VALUE_TOLERANCE * problem.n
    is_flat = (final_distance > _MIN_REMAINING_FRACTION * initial_distance) & is_equal
    direction = [
        1.0 * (abs(new - old) > _MIN_RELATIVE_CHANGE * abs(old))
        for new, old in zip(final.theta, theta, strict=True)
    ]
    return _mark_unidentifiable(optimum, is_flat, direction)


def check_boundary_identifiability(best: Optimum, runs: Optimum) -> Optimum:
    """Mark `best` UNIDENTIFIABLE if it is where a curve of equal optima meets a boundary.

    `runs` has equally many consecutive multistart results for each sample.
    """
    if not is_any_true(best.status == BOUNDARY):
        return best

    def split_runs(values: Value) -> Value:
        """Return an array whose first axis is the run, and whose second is the sample."""
        return np.reshape(values, (*np.shape(best.value), -1)).T

    is_equal = abs(split_runs(runs.value) - best.value) < IMPROVEMENT_TOLERANCE
    is_tied = split_runs(runs.status == UNIDENTIFIABLE) & is_equal
    direction = []
    for i, (value, run_values) in enumerate(zip(best.theta, runs.theta, strict=True)):
        is_distinct = (split_runs(run_values) - value) ** 2 > _MIN_SQUARED_Z_SCORE * best.cov[i][i]
        direction.append(1.0 * (is_tied & is_distinct).any(axis=0))
    return _mark_unidentifiable(best, (best.status == BOUNDARY) & (sum(direction) > 0), direction)


def _mark_unidentifiable(optimum: Optimum, is_flat: Value, direction: list[Value]) -> Optimum:
    marked = optimum._replace(status=UNIDENTIFIABLE, divergence_direction=direction)
    result: Optimum = choose_tree(is_flat, marked, optimum)
    return result
