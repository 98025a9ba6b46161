"""Minimisation over one parameter that has a kink or a jump at each observation or known value."""

import numpy as np

from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import EPSILON, Value, Vector, choose_tree, take_rows
from symmle.runtime.data.sample import Sample
from symmle.runtime.objective.problem import Problem
from symmle.runtime.objective.terms import Term
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.multistart import is_finite_limit
from symmle.runtime.optimize.nonsmooth.grid_search import (
    compute_grid_merit,
    compute_tie_tolerance,
    minimize_on_grid,
    rank_optima,
    refine_grid,
    select_best_optimum,
)
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import UNBOUNDED, UNIDENTIFIABLE, is_failure, is_success

_MIN_JUMP = 1e-3
"""A larger change of the objective over a few ulps is a discontinuity, not rounding error."""
_FINE_GRID, _COARSE_GRID = (512, 8), (24, 3)
"""The initial number of grid points, and the number of parts into which a gap is refined."""
_COARSE_GRID_THRESHOLD = 4096
"""From this many breakpoints, each evaluation is so costly that the coarse grid is used."""
_SINGULARITY_DEPTH = 5
"""A decrease of the objective by this much per observation indicates a singularity."""


def list_breakpoints(problem: Problem, sample: Sample, index: int) -> FloatArray:
    """Return the sorted values at which parameter `index` meets the data or a censoring limit."""
    metadata = problem.transform.metadata
    if metadata.compute_breakpoints is None:
        return np.empty(0)
    column_count = len(metadata.variables) + len(metadata.known)
    groups = [np.empty(0)]
    for part in {sample, *(term.sample for term in problem.terms if isinstance(term, Term))}:
        columns = [np.asarray(column, float) for column in part.columns]
        for x in columns[0], *columns[column_count:]:
            by_parameter = metadata.compute_breakpoints(x, *columns[1:column_count])
            groups += map(np.ravel, by_parameter[index])
    breakpoints: FloatArray = np.unique(np.concatenate(groups))
    return breakpoints[np.isfinite(breakpoints)]


def minimize_over_breakpoints(
    problem: Problem, theta: Vector, index: int, breakpoints: FloatArray
) -> Optimum:
    """Return the minimum over parameter `index`, which `problem` fixes, for one sample.

    The candidates are the `breakpoints` and the bounds, the one-sided limits at jumps, and the
    smooth minima in the gaps next to the best breakpoints. The other parameters start at `theta`.
    """
    breakpoints = _restrict_to_domain(problem, theta, index, breakpoints)
    if not len(breakpoints):
        return minimize_and_classify(problem.restore_free_parameters([index]), theta)
    magnitude = np.median(abs(breakpoints)) + 1e-150

    def compute_offset(value: Value) -> Value:
        return 4 * EPSILON * (abs(value) + magnitude)

    def minimize_at_ranks(start: Vector, ranks: FloatArray) -> Optimum:
        values = breakpoints[ranks.astype(int)]
        return _minimize_on_both_sides(problem, start, index, values, compute_offset(values))

    is_coarse = len(breakpoints) >= _COARSE_GRID_THRESHOLD
    point_count, subdivision_count = _COARSE_GRID if is_coarse else _FINE_GRID
    grid = np.unique(np.linspace(0, len(breakpoints) - 1, point_count).round())
    grid, optima = refine_grid(minimize_at_ranks, theta, grid, subdivision_count)
    best = select_best_optimum(optima)
    tolerance = compute_tie_tolerance(problem, best.value)
    values = optima.value[is_success(optima.status)]
    if len(values) > 2 and np.ptp(values) <= tolerance:
        direction = [*np.eye(len(theta))[index]]
        return best._replace(status=UNIDENTIFIABLE, divergence_direction=direction)

    # Where the objective is flat across a gap, as for an even median, take the gap's midpoint.
    rows = rank_optima(optima)[: subdivision_count // 2]
    ranks = grid[rows].astype(int)
    neighbors = np.clip([ranks - 1, ranks + 1], 0, len(breakpoints) - 1)
    midpoints = (breakpoints[ranks] + breakpoints[neighbors]).ravel() / 2
    starts = take_rows(optima.theta, np.tile(rows, 2))
    at_midpoints = minimize_on_grid(problem, starts, {index: midpoints})
    is_flat = abs(at_midpoints.value - compute_grid_merit(best)) <= tolerance
    is_flat &= is_success(at_midpoints.status) & (neighbors != ranks).ravel()
    if is_flat.any():
        best = take_rows(at_midpoints, np.argmin(np.where(is_flat, at_midpoints.value, np.inf)))

    in_gaps = minimize_on_grid(problem.restore_free_parameters([index]), at_midpoints.theta, {})
    smooth = select_best_optimum(in_gaps)
    if compute_grid_merit(smooth) < compute_grid_merit(best) - tolerance:
        return smooth
    # Next to a jump, a singularity is a degenerate point to ignore. Elsewhere it is a perfect fit.
    if _has_singularity(problem, in_gaps, best):
        point, step = take_rows(optima.theta, rows[0]), 2 * compute_offset(best.theta[index])
        if all(_compute_change(problem, point, index, h) < _MIN_JUMP for h in (step, -step)):
            return best._replace(status=UNBOUNDED)
    return best


def _restrict_to_domain(
    problem: Problem, theta: Vector, index: int, breakpoints: FloatArray
) -> FloatArray:
    """Return the breakpoints that parameter `index` can reach, together with its finite bounds."""
    bounds = np.array(problem.transform.get_bounds(theta)[index], float)
    if not problem.plan.has_dependent_bounds:
        breakpoints = breakpoints[(bounds[0] < breakpoints) & (breakpoints < bounds[1])]
    return np.union1d(breakpoints, bounds[np.isfinite(bounds)])


def _has_singularity(problem: Problem, optima: Optimum, best: Optimum) -> bool:
    """Return whether the lowest of `optima` is far below `best`, but is no valid optimum."""
    lowest = take_rows(optima, np.argmin(optima.value))
    is_far_below = lowest.value < best.value - _SINGULARITY_DEPTH * problem.n
    return bool(is_far_below and compute_grid_merit(lowest) > compute_grid_merit(best))


def _compute_change(problem: Problem, theta: Vector, index: int, step: Value) -> Value:
    """Return the absolute change of the objective when `step` is added to parameter `index`."""
    shifted = [t + step if i == index else t for i, t in enumerate(theta)]
    return abs(problem.evaluate_objective(shifted) - problem.evaluate_objective(theta))


def _minimize_on_both_sides(
    problem: Problem, theta: Vector, index: int, values: FloatArray, offsets: FloatArray
) -> Optimum:
    """Return, for each of `values`, the best of the optima there and at ± its offset."""
    best = center = minimize_on_grid(problem, theta, {index: values})
    for step in offsets, -offsets:
        change = _compute_change(problem, center.theta, index, step)
        if not np.any((change > _MIN_JUMP) & (change < np.inf) | is_failure(center.status)):
            continue
        side = minimize_on_grid(problem, theta, {index: values + step})
        # A value that still changes is no one-sided limit: it diverges as the offset shrinks.
        is_singular = _compute_change(problem, side.theta, index, step) > _MIN_JUMP
        side = side._replace(status=np.where(is_singular, UNBOUNDED, side.status))
        max_merit = compute_grid_merit(best) - compute_tie_tolerance(problem, side.value)
        # Next to a finite limit with no jump, the offset alone creates the optimum.
        is_artifact = is_finite_limit(center) & (abs(side.value - center.value) < _MIN_JUMP)
        best = choose_tree((compute_grid_merit(side) < max_merit) & ~is_artifact, side, best)
    return best
