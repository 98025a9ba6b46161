"""Cyclic coordinate search over the non-smooth parameters: integers, kinks and change points."""

from collections.abc import Mapping

import numpy as np

from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import EPSILON, Vector
from symmle.runtime.data.sample import Sample
from symmle.runtime.objective.problem import Problem
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.multistart import SearchStrategy, minimize_with_multistart
from symmle.runtime.optimize.nonsmooth.active_set import minimize_by_active_set
from symmle.runtime.optimize.nonsmooth.breakpoint_search import (
    list_breakpoints,
    minimize_over_breakpoints,
)
from symmle.runtime.optimize.nonsmooth.grid_search import (
    compute_grid_merit,
    compute_tie_tolerance,
    mark_boundary_status,
    minimize_on_grid,
    select_best_optimum,
)
from symmle.runtime.optimize.nonsmooth.integer_search import (
    get_integer_bounds,
    minimize_over_integers,
)
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import DIVERGES, OK, UNBOUNDED, UNDEFINED, is_success
from symmle.runtime.plan import Modality

_MAX_CYCLE_COUNT = 100
"""A search that still improves after this many cycles is reported as diverging."""
_JOINT_GRID_SIZE = 1024
"""Bounds the cost of the product grid over all non-smooth parameters."""
_PATTERN_STEP_LENGTHS = np.r_[0, np.geomspace(0.5, 512, 21)]
"""The multiples of the previous cycle's displacement that a pattern move tries."""
_PERTURBATION_FACTORS = 1 + np.array([16, -16]) * EPSILON
"""These change only the last digits of a parameter."""


def minimize_by_coordinate_search(
    problem: Problem, start: Vector, sample: Sample, indices: list[int]
) -> Optimum:
    """Return the minimum for one sample, by searching each parameter in `indices` in turn.

    The smooth parameters are minimised at every trial point. `sample` supplies the breakpoints.
    """
    best = _search_coordinates(problem, start, sample, indices)
    if best.status != UNDEFINED:
        return best
    # The start of the smooth parameters may be the cause.
    params = problem.transform.metadata.params
    continuous = problem.fix_parameters([i for i in indices if params[i].integer])
    interior = continuous.transform.move_to_interior(start)
    strategy = SearchStrategy(Modality.HIGHLY_MULTIMODAL)
    restart = minimize_with_multistart(continuous, interior, sample, strategy)
    if restart.value < np.inf:
        return _search_coordinates(problem, restart.theta, sample, indices)
    return best


def _search_coordinates(
    problem: Problem, start: Vector, sample: Sample, indices: list[int]
) -> Optimum:
    """Cycle through the parameters in `indices` until the objective stops decreasing."""
    problem, plan, theta = problem.fix_parameters(indices), problem.plan, list(start)
    integers = [i for i in indices if problem.transform.metadata.params[i].integer]
    coupled = [i for i in indices if i not in integers] if plan.uses_active_set else []
    breakpoints = {i: list_breakpoints(problem, sample, i) for i in indices}
    for i in integers:
        theta[i] = np.clip(np.round(theta[i]), *get_integer_bounds(problem, theta, i))

    def minimize_block(i: int, theta: Vector) -> Optimum:
        if i in integers:
            return minimize_over_integers(problem, theta, i, sample, breakpoints[i])
        if plan.uses_active_set:
            nonempty = {j: breakpoints[j] for j in coupled if len(breakpoints[j])}
            return minimize_by_active_set(problem, theta, coupled, sample, nonempty)
        return minimize_over_breakpoints(problem, theta, i, breakpoints[i])

    # The coupled parameters form one block, which the first of them represents.
    blocks = [i for i in indices if i not in coupled[1:]]
    if len(blocks) == 1:
        return _classify_optimum(problem, minimize_block(blocks[0], theta), indices)
    uncoupled = {i: breakpoints[i] for i in indices if i not in coupled}
    previous_merit, previous = np.inf, theta
    for _ in range(_MAX_CYCLE_COUNT):
        previous, theta = theta, list(_search_jointly(problem, theta, previous, uncoupled))
        for i in blocks:
            best = minimize_block(i, theta)
            theta = list(best.theta) if is_success(best.status) else theta
        merit = compute_grid_merit(best)
        if not merit < previous_merit - compute_tie_tolerance(problem, best.value):
            return _classify_optimum(problem, best, indices)
        previous_merit = merit
    return best._replace(status=DIVERGES)


def _search_jointly(
    problem: Problem, theta: Vector, previous: Vector, breakpoints: Mapping[int, FloatArray]
) -> Vector:
    """Return the best point of a product grid and of pattern moves along `theta - previous`.

    Moves in one coordinate at a time stall in a diagonal valley. The keys of `breakpoints` are the
    parameters to move.
    """
    size = max(int(_JOINT_GRID_SIZE ** (1 / len(breakpoints))), 2)
    axes = [
        np.quantile(values, (np.arange(size) + 0.5) / size)
        if len(values)
        else theta[i] + np.arange(size) - size // 2
        for i, values in breakpoints.items()
    ]
    grids = {}
    for i, mesh in zip(breakpoints, np.meshgrid(*axes), strict=True):
        grid = np.append(mesh, theta[i] + _PATTERN_STEP_LENGTHS * (theta[i] - previous[i]))
        grids[i] = grid.round() if problem.transform.metadata.params[i].integer else grid
    best = select_best_optimum(minimize_on_grid(problem, theta, grids))
    return best.theta if is_success(best.status) else theta


def _classify_optimum(problem: Problem, best: Optimum, indices: list[int]) -> Optimum:
    """Return `best` with its final status, and with the covariance of continuous change points."""
    best = mark_boundary_status(problem, best, indices)
    if best.status != OK:
        return best
    continuous = [i for i in indices if not problem.transform.metadata.params[i].integer]
    for i in continuous:
        # A perfect fit is finite only by rounding, so the last digits decide its value.
        perturbed = np.outer(best.theta, [1.0, 1.0])
        perturbed[i] *= _PERTURBATION_FACTORS
        if best.value + problem.n / 2 < np.min(problem.evaluate_objective([*perturbed])) < np.inf:
            return best._replace(status=UNBOUNDED)
    # A kink at a known value has a one-sided curvature. A jump has none, and stays fixed.
    if change_points := [i for i in continuous if i in problem.plan.change_point_indices]:
        cov = minimize_and_classify(
            problem.restore_free_parameters(change_points), best.theta, 0
        ).cov
        if all(0 < cov[i][i] < np.inf for i in change_points):
            return best._replace(cov=cov)
    return best
