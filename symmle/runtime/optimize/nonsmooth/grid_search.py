"""Grid search in non-smooth parameters, with the smooth ones minimised at each grid point."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from symmle.numerics.array_types import FloatArray, IndexArray
from symmle.numerics.batch_operations import (
    Value,
    Vector,
    concatenate_rows,
    is_any_true,
    map_leaves,
    take_rows,
    where,
)
from symmle.runtime.objective.problem import Problem
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.multistart import compute_merit
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import BOUNDARY, OK

MAX_GRID_ITERATIONS = 60
"""Limits Newton's method on a batch of trial points, whose cost is set by the slowest."""
_REFINED_POINT_COUNT = 6
"""A profile may be jagged, so its minimum need not be next to the best point of a coarse grid."""
_MAX_ROUNDING_ERROR = 0.1
"""An optimum with a larger error exists only through rounding, as in a perfect fit."""
_SPURIOUS_OPTIMUM_PENALTY = 1e300
"""Ranks such an optimum with the failures."""
_TIE_TOLERANCE = 1e-12
"""Bounds the rounding error of the objective, relative to its size and the observation count."""


def minimize_on_grid(problem: Problem, theta: Vector, grids: Mapping[int, FloatArray]) -> Optimum:
    """Return a batch with one optimum for each grid point.

    `grids` maps the indices of some parameters that `problem` fixes to equally long arrays of
    values. The other parameters start at `theta`.
    """
    points = np.broadcast_arrays(*(grids.get(i, t) for i, t in enumerate(theta)))
    start = problem.transform.move_to_interior([values.astype(float) for values in points])
    optima = minimize_and_classify(problem, start, MAX_GRID_ITERATIONS)
    broadcast: Optimum = map_leaves(lambda leaf: np.broadcast_to(leaf, points[0].shape), optima)
    return broadcast


def compute_grid_merit(optima: Optimum) -> Value:
    """Return the value by which optima are ranked. Lower is better."""
    is_spurious = optima.rounding_error > _MAX_ROUNDING_ERROR
    return np.where(is_spurious, _SPURIOUS_OPTIMUM_PENALTY, 0.0) + compute_merit(optima, True)


def rank_optima(optima: Optimum) -> IndexArray:
    """Return the indices of a batch of optima, from best to worst."""
    return np.argsort(compute_grid_merit(optima), kind="stable")


def select_best_optimum(optima: Optimum) -> Optimum:
    """Return the entry of a batch that has the lowest merit."""
    best: Optimum = take_rows(optima, np.argmin(compute_grid_merit(optima)))
    return best


def refine_grid(
    minimize: Callable[[Vector, FloatArray], Optimum],
    theta: Vector,
    grid: FloatArray,
    subdivision_count: int,
) -> tuple[FloatArray, Optimum]:
    """Refine a grid of integers until its best points have no gap on either side.

    Parameters
    ----------
    minimize
        (start, integers) -> an optimum for each integer.
    theta, grid
        The first start, and the sorted initial grid.
    subdivision_count
        The number of parts into which each pass divides a gap.

    Returns
    -------
    The sorted final grid, and its optima.
    """
    optima = minimize(theta, grid)
    while True:
        best = rank_optima(optima)[:_REFINED_POINT_COUNT]
        neighbors = grid[np.clip([best - 1, best + 1], 0, len(grid) - 1)]
        subdivision = np.linspace(grid[best], neighbors, subdivision_count + 1).round()
        new_points = np.setdiff1d(subdivision, grid)
        if not len(new_points):
            return grid, optima
        new_optima = minimize(take_rows(optima.theta, best[0]), new_points)
        grid, order = np.unique(np.r_[grid, new_points], return_index=True)
        optima = take_rows(concatenate_rows([optima, new_optima]), order)


def compute_tie_tolerance(problem: Problem, value: Value) -> Value:
    """Return the difference within which values of the objective near `value` count as equal."""
    return _TIE_TOLERANCE * (problem.n + abs(value))


def mark_boundary_status(problem: Problem, optimum: Optimum, indices: Sequence[int]) -> Optimum:
    """Return `optimum` with BOUNDARY for OK where a parameter in `indices` lies on a bound."""
    bounds = problem.transform.get_bounds(optimum.params)
    is_on_bound: Value = False
    for i in indices:
        (lower, upper), value = bounds[i], optimum.params[i]
        if problem.transform.metadata.params[i].integer:
            lower, upper = np.ceil(lower), np.floor(upper)
        is_on_bound = is_on_bound | (value == lower) | (value == upper)
    if not is_any_true(is_on_bound):
        return optimum
    status = where(is_on_bound & (optimum.status == OK), BOUNDARY, optimum.status)
    return optimum._replace(status=status)
