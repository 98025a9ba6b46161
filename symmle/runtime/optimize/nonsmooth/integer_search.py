"""Minimisation over one integer parameter, whose range may be unbounded."""

from functools import cache
from itertools import cycle

import numpy as np

from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import EPSILON, Vector
from symmle.runtime.data.sample import Sample
from symmle.runtime.objective.problem import Problem
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.multiprecision import convert_to_multiprecision, round_to_doubles
from symmle.runtime.optimize.nonsmooth.grid_search import (
    compute_grid_merit,
    minimize_on_grid,
    refine_grid,
    select_best_optimum,
)
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import DIVERGES, UNDEFINED, is_failure

_SEGMENT_SIZE = 64
"""The number of points in each consecutive, geometric or linear segment of the initial grid."""
_SUBDIVISION_COUNT = 8
"""Each refinement divides a gap of the grid into this many parts."""
_RANGE_SAMPLE_SIZE = 2048
"""The data's range only positions the grid, so a subsample is enough."""
_MAX_BREAKPOINT_COUNT = 512
"""Bounds the cost of the initial grid. Refinement reaches the breakpoints that it omits."""
_MAX_RELATIVE_OFFSET = 1e5
"""The grid extends to this multiple of the data's magnitude. Beyond it, doubles cannot compare."""
_DIVERGENCE_FACTOR = 1e4
"""An objective that still decreases at this multiple of the grid's end has no minimum."""
_LOG_FACTORIAL_FACTOR = 40
"""Bounds log k, so that this times k bounds the terms of log k!, which may cancel."""
_BRACKET_GROWTH = 16
"""The step grows quickly while bracketing, since multiprecision evaluations are slow."""
_MAX_EXACT_INTEGER = 2.0**52
"""Doubles represent every integer of this magnitude, and its successor."""


def minimize_over_integers(
    problem: Problem, theta: Vector, index: int, sample: Sample, breakpoints: FloatArray
) -> Optimum:
    """Return the minimum over the integer parameter `index`, which `problem` fixes, for one sample.

    The grid covers the bounds, the start `theta`, the range of `sample` and the `breakpoints`.
    """
    lower, upper = get_integer_bounds(problem, theta, index)
    if not lower <= upper:
        return minimize_and_classify(problem, theta, 0)._replace(status=UNDEFINED)
    grid, magnitude = _create_initial_grid(lower, upper, theta[index], sample, breakpoints)

    def minimize_at_integers(start: Vector, integers: FloatArray) -> Optimum:
        return minimize_on_grid(problem, start, {index: integers})

    grid, optima = refine_grid(minimize_at_integers, theta, grid, _SUBDIVISION_COUNT)
    best, merits = select_best_optimum(optima), compute_grid_merit(optima)
    if is_failure(best.status):
        return best
    term_sizes = _LOG_FACTORIAL_FACTOR * problem.n * np.maximum(abs(grid), magnitude)
    term_sizes += abs(best.value)
    ties = grid[merits - best.value <= 4 * EPSILON * (term_sizes + term_sizes[np.argmin(merits)])]
    open_ends = grid[[0, -1]][np.isinf([lower, upper])]
    tied_ends = open_ends[np.isin(open_ends, ties)]
    is_ambiguous = len(tied_ends) or len(ties) > 1
    if is_ambiguous and not len(breakpoints) and (precise := convert_to_multiprecision(problem)):
        step, divergence_points = np.ptp(ties) // 2 + 1, _DIVERGENCE_FACTOR * tied_ends
        return _minimize_by_bracketing(precise, best.theta, index, step, divergence_points)
    return _mark_diverging(best, index) if len(tied_ends) else best


def get_integer_bounds(problem: Problem, theta: Vector, index: int) -> tuple[float, float]:
    """Return the least and the greatest integer in the domain of parameter `index` at `theta`."""
    lower, upper = problem.transform.get_bounds(theta)[index]
    return np.ceil(float(lower)), np.floor(float(upper))


def _create_initial_grid(
    lower: float, upper: float, start: float, sample: Sample, breakpoints: FloatArray
) -> tuple[FloatArray, float]:
    """Return sorted integers within the bounds, and the magnitude of the data and finite bounds."""
    finite_bounds = [bound for bound in (lower, upper) if np.isfinite(bound)]
    is_bounded = len(finite_bounds) == 2
    columns = sample.take_subsample(_RANGE_SAMPLE_SIZE).columns
    extremes = np.round([reduce(column) for column in columns for reduce in (np.min, np.max)])
    magnitude = np.abs([1.0, *finite_bounds, *extremes]).max()
    max_offset = upper - lower if is_bounded else _MAX_RELATIVE_OFFSET * magnitude
    geometric = np.geomspace(_SEGMENT_SIZE, max(max_offset, _SEGMENT_SIZE), _SEGMENT_SIZE)
    offsets = np.r_[:_SEGMENT_SIZE, geometric.round()]
    ranges = np.reshape([*extremes, *(finite_bounds if is_bounded else ())], (-1, 2))
    points = np.r_[
        np.add.outer([*finite_bounds, start], np.r_[offsets, -offsets]).ravel(),
        np.linspace(ranges[:, 0], ranges[:, 1], _SEGMENT_SIZE).ravel().round(),
        np.floor(breakpoints[:: len(breakpoints) // _MAX_BREAKPOINT_COUNT + 1]),
    ]
    points = points.clip(max(lower, -_MAX_EXACT_INTEGER), min(upper, _MAX_EXACT_INTEGER))
    return np.unique(points), magnitude


def _minimize_by_bracketing(
    problem: Problem, theta: Vector, index: int, step: float, divergence_points: FloatArray
) -> Optimum:
    """Return the optimum at the integer near `theta` where the forward difference turns positive.

    Of two integers with equal values, that is the larger. `problem` computes in multiprecision, and
    `step` is the first bracketing step. The status is DIVERGES if the objective still decreases
    outwards at one of `divergence_points`.
    """
    bounds = get_integer_bounds(problem, theta, index)
    lower, upper = np.clip(bounds, -_MAX_EXACT_INTEGER, _MAX_EXACT_INTEGER)

    @cache
    def minimize_at(k: float) -> Optimum:
        start = [float(k if i == index else t) for i, t in enumerate(theta)]
        return minimize_and_classify(problem, start)

    def compute_difference(k: float) -> float:
        if not lower <= k < upper:
            return np.inf if k >= lower else -np.inf
        value, next_value = minimize_at(k).value, minimize_at(k + 1).value
        return float(next_value - value - problem.epsilon * (1 + abs(k)))

    for point in np.clip(divergence_points, lower + 1, upper - 1):
        if (compute_difference(point) > 0) == (point < theta[index]):
            return _mark_diverging(round_to_doubles(minimize_at(point)), index)
    low = high = theta[index]
    while compute_difference(high) <= 0:
        low, high, step = high, min(high + step, upper), _BRACKET_GROWTH * step
    while compute_difference(low) > 0:
        low, high, step = max(low - step, lower - 1), low, _BRACKET_GROWTH * step
    bisection_schedule = cycle([False, False, True])  # Regula falsi alone may converge slowly.
    while high - low > 1:
        fraction = compute_difference(low) / (compute_difference(low) - compute_difference(high))
        fraction = fraction if 0 < fraction < 1 and not next(bisection_schedule) else 0.5
        middle = np.clip(np.ceil(low + fraction * (high - low)), low + 1, high - 1)
        low, high = (low, middle) if compute_difference(middle) > 0 else (middle, high)
    best = round_to_doubles(minimize_at(high))
    return _mark_diverging(best, index) if abs(high) >= _MAX_EXACT_INTEGER else best


def _mark_diverging(optimum: Optimum, index: int) -> Optimum:
    """Return `optimum` with the status DIVERGES, as parameter `index` moves away from 0."""
    direction = [np.sign(value) * (i == index) for i, value in enumerate(optimum.params)]
    return optimum._replace(status=DIVERGES, divergence_direction=direction)
