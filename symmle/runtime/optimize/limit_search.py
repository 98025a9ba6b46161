"""Limits of the objective that lie below a local minimum, found by continuation.

Such a limit is often a density that is cut off at an extreme observation, as when a skew normal
becomes a half-normal. Its basin is too narrow for multistart to find. So each parameter in turn is
driven towards each end of its domain, while the others are optimised.
"""

from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import BoolArray, FloatArray, IndexArray
from symmle.numerics.batch_operations import (
    Vector,
    choose_tree,
    is_any_true,
    logical_not,
    map_leaves,
    replace_rows,
    take_rows,
)
from symmle.runtime.objective.problem import Problem
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.multistart import SMALL_SAMPLE_SIZE_PER_PARAMETER
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import DIVERGES, UNIDENTIFIABLE, is_success
from symmle.runtime.optimize.tolerances import LIMIT_TOLERANCE, RELIABLE_ROUNDING_ERROR
from symmle.runtime.plan import Direction, ParameterRole, SolverPlan

_LOG_STEP, _MAX_STEP_COUNT = np.log(4.0), 16
"""A path multiplies a parameter by 4 at each step, and by about 4e9 in all."""
_MIN_LOG_STEP = _LOG_STEP / 5
"""A failure halves the step, so the third failure ends a path."""
_MAX_INNER_ITERATIONS = 40
"""Each step starts from the previous optimum, so a run that takes longer has failed."""
_MAX_RISE = 8.0
"""A path is abandoned once the objective is this far above the local minimum."""
_MIN_LOG_VARIANCE = 0.02
"""Below this, the quadratic approximation exceeds `_MAX_RISE` within half a step."""
_DECAY_RATIO = 0.8
"""Towards a finite limit the slope shrinks by at least this factor in a step. On an unbounded
path it tends to a constant."""
_LEVEL_SLOPE, _NEGLIGIBLE_SLOPE = 2e-3, 1e-5
"""A decaying slope below the first shows a finite limit. Below the second it has been reached."""
_REMAINING_SLOPES = 10
"""A slope that decays by `_DECAY_RATIO` lowers the objective by less than this multiple of it."""
_TURNING_SLOPE = 1e-3
"""A smaller slope may be an error of the inner optimum, so it counts as neither rise nor fall."""
_OVERFLOW_SLOPE = 0.4
"""Where overflow ends a path, a slope below this indicates a finite limit. A spike of
the density on one observation has a slope of 1 in its scale, or 1/2 in its variance."""
_DIVERGED_LOG_RATIO = 4
"""Another parameter diverges with a path if its distance to a bound changes by over e⁴."""


class ContinuationPaths(NamedTuple):
    """The results of continuation, with one entry for each path."""

    theta: Vector
    """The lowest point: of the whole path if that is below the start, else since the last rise."""
    value: FloatArray
    has_converged: BoolArray
    """The objective tends to a finite limit along the path."""
    has_valley: BoolArray
    """The objective fell after it had risen."""


def list_directions(plan: SolverPlan) -> list[Direction]:
    """Return both directions of each smooth, non-periodic scale or shape parameter."""
    excluded = {*plan.periodic_indices, *plan.order_statistic_indices, *plan.nonsmooth_indices}
    return [
        (i, sign)
        for i, role in enumerate(plan.parameter_roles)
        if role is not ParameterRole.LOCATION and i not in excluded
        for sign in (-1, 1)
    ]


def select_paths(problem: Problem, optimum: Optimum) -> IndexArray:
    """Return the paths along which a limit may be close in value to `optimum`.

    The three rows are each path's sample, parameter index and sign.
    """
    plan, paths = problem.plan, []
    is_small = problem.n < SMALL_SAMPLE_SIZE_PER_PARAMETER * len(optimum.theta)
    if plan.limit_directions or is_any_true(is_small):
        scales, _ = problem.transform.compute_scales(optimum.theta)
        for i, sign in list_directions(plan):
            scale = scales[i] if i in problem.bounded_indices else np.hypot(1.0, optimum.theta[i])
            is_precise = optimum.cov[i][i] < _MIN_LOG_VARIANCE * scale * scale
            is_suspect = ((i, sign) in plan.limit_directions) | is_small
            is_followed = is_success(optimum.status) & logical_not(is_precise) & is_suspect
            paths += [(sample, i, sign) for sample in np.flatnonzero(is_followed)]
    return np.array(paths, int).reshape(-1, 3).T


def compare_with_limits(problem: Problem, optimum: Optimum) -> Optimum:
    """Replace each sample's optimum by a lower finite limit or optimum that continuation finds."""
    samples, indices, signs = select_paths(problem, optimum)
    if not len(samples):
        return optimum
    start = map_leaves(lambda leaf: np.full(len(samples), leaf), take_rows(optimum, samples))
    paths = follow_paths(problem.select_samples(samples), start, indices, signs)
    lower_rows = np.flatnonzero(paths.value < start.value - LIMIT_TOLERANCE)
    if not len(lower_rows):
        return optimum
    samples, indices, signs, start, paths = take_rows(
        (samples, indices, signs, start, paths), lower_rows
    )
    candidates = _classify_path_ends(problem.select_samples(samples), start, paths, indices, signs)
    order = np.lexsort((candidates.value, samples))
    best_rows = order[np.unique(samples[order], return_index=True)[1]]
    best: Optimum = (
        replace_rows(
            optimum, samples[best_rows], take_rows(candidates, best_rows), len(optimum.value)
        )
        if np.ndim(optimum.value)
        else take_rows(candidates, best_rows[0])
    )
    return best


def follow_paths(
    problem: Problem, start: Optimum, indices: IndexArray, signs: IndexArray
) -> ContinuationPaths:
    """Follow path j from row j of `start`, with parameter `indices[j]` moving in `signs[j]`."""
    plan, params, count = problem.plan, problem.transform.metadata.params, len(indices)
    integer_indices = [i for i, param in enumerate(params) if param.integer]
    transform = problem.transform.fix_parameters(
        frozenset([*integer_indices, *plan.order_statistic_indices])
    )
    held_mask = [indices == i for i in range(len(params))]
    problem = problem.replace_transform(transform.mark_held_parameters(held_mask))
    lowest_theta, lowest_value = np.array(start.theta), np.full(count, np.inf)
    has_converged, has_valley, has_risen = np.zeros((3, count), bool)
    # A path's slope is the decrease of the objective per unit of its step.
    active, theta, value, slope = np.arange(count), start.theta, start.value, np.zeros(count)
    step, is_decaying = np.full(count, _LOG_STEP), np.zeros(count, bool)
    for _ in range(_MAX_STEP_COUNT):
        active_problem, start_value = problem.select_samples(active), start.value[active]
        trial = _advance_paths(active_problem, theta, indices[active], signs[active] * step)
        inner = minimize_and_classify(active_problem, trial, _MAX_INNER_ITERATIONS)
        has_failed = (inner.status > DIVERGES) & (inner.status != UNIDENTIFIABLE)
        new_slope = np.where(has_failed, slope, (value - inner.value) / step)
        is_decaying = np.where(has_failed, is_decaying, abs(new_slope) < _DECAY_RATIO * abs(slope))
        theta, value = choose_tree(has_failed, (theta, value), (inner.theta, inner.value))
        slope, step = new_slope, np.where(has_failed, step / 2, step)

        has_valley[active] |= has_risen[active] & (slope > _TURNING_SLOPE)
        has_risen[active] |= slope < -_TURNING_SLOPE
        # With a parameter-dependent support, a failure is rounding on an unbounded path.
        can_overflow = not plan.has_parameter_dependent_support
        has_overflowed = (step < _LOG_STEP) & (slope > 0) & can_overflow
        is_shallow = slope < _OVERFLOW_SLOPE
        is_level = is_decaying & (abs(slope) < _LEVEL_SLOPE) | has_overflowed & is_shallow
        has_converged[active] = is_level | has_converged[active] & is_shallow
        # The limit is approached like 1/parameter, so over half of the last slope is left to gain.
        estimate = value - np.where(is_level & has_overflowed, slope / 2, 0.0)
        has_improved = lowest_value[active] < start_value
        is_lower = (estimate < lowest_value[active]) | (slope < 0) & ~has_improved
        lowest_value[active[is_lower]] = estimate[is_lower]
        lowest_theta[:, active[is_lower]] = np.array(theta)[:, is_lower]

        is_active = (has_failed | (abs(slope) > _NEGLIGIBLE_SLOPE)) & (step > _MIN_LOG_STEP)
        is_active &= value < start_value + _MAX_RISE
        is_active &= ~is_level | (value - _REMAINING_SLOPES * abs(slope) < start_value)
        if not is_active.any():
            break
        active, theta, value, slope, step, is_decaying = take_rows(
            (active, theta, value, slope, step, is_decaying), np.flatnonzero(is_active)
        )
    return ContinuationPaths([*lowest_theta], lowest_value, has_converged, has_valley)


def _advance_paths(
    problem: Problem, theta: Vector, indices: IndexArray, step: FloatArray
) -> Vector:
    """Take one step in a logarithm, a logit or, on the real line, an inverse hyperbolic sine."""
    steps = []
    for i, value in enumerate(theta):
        is_bounded = i in problem.bounded_indices
        change = step if is_bounded else np.sinh(np.arcsinh(value) + step) - value
        steps.append(np.where(indices == i, change, 0))
    return problem.transform.apply_step(theta, steps)


def _classify_path_ends(
    problem: Problem,
    start: Optimum,
    paths: ContinuationPaths,
    indices: IndexArray,
    signs: IndexArray,
) -> Optimum:
    """Return, for each path, a better optimum, its finite limit, or `start` if it is unbounded."""
    plan = problem.plan
    final_scales, _ = problem.transform.compute_scales(paths.theta)
    initial_scales, _ = problem.transform.compute_scales(start.theta)
    direction = []
    for i, (final, initial) in enumerate(zip(paths.theta, start.theta, strict=True)):
        log_ratio = np.log(np.divide(final_scales[i], initial_scales[i]))
        sign = np.sign(final - initial) * (abs(log_ratio) > _DIVERGED_LOG_RATIO)
        direction.append(np.where(indices == i, signs, sign))
    limit = start._replace(
        params=paths.theta,
        theta=paths.theta,
        value=paths.value,
        status=DIVERGES,
        divergence_direction=direction,
    )
    result: Optimum = choose_tree(paths.has_converged, limit, start)
    if not (plan.nonsmooth_indices or plan.order_statistic_indices or plan.periodic_indices):
        free = minimize_and_classify(problem, paths.theta)
        is_optimum = is_success(free.status) & (free.rounding_error < RELIABLE_ROUNDING_ERROR)
        result = choose_tree(is_optimum, free, result)
    return result
