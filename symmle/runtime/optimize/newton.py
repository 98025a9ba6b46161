"""Newton's method with a trust radius, for one sample or for a batch in lockstep."""

from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import IndexArray
from symmle.numerics.batch_operations import (
    Value,
    Vector,
    choose_tree,
    is_all_true,
    is_any_true,
    logical_not,
    map_leaves,
    maximum,
    minimum,
    take_rows,
    where,
)
from symmle.runtime.objective.problem import NewtonIterate, Problem
from symmle.runtime.optimize.termination import (
    has_converged,
    has_stalled,
    has_stopped_progressing,
    is_below_rounding_noise,
)
from symmle.runtime.optimize.tolerances import (
    CLOSED_FORM_DECREMENT,
    GRADIENT_ACCEPTANCE_TOLERANCE,
    INITIAL_TRUST_RADIUS,
    MAX_TRUST_RADIUS,
    NOISE_TEST_FIRST_ITERATION,
    VALUE_EPSILONS,
)

MAX_ITERATIONS = 200
"""Enough to cross the whole range of a double at half the largest trust radius."""


class NewtonResult(NamedTuple):
    """The last iterate of Newton's method, which has not been classified."""

    iterate: NewtonIterate
    has_converged: Value
    converged_quadratically: Value
    """No step stalled, which is typical of a regular optimum."""


def minimize_newton(
    problem: Problem, theta: Vector, max_iterations: int = MAX_ITERATIONS
) -> NewtonResult:
    """Iterate from `theta` until the convergence test passes or progress stops.

    The entries of `theta` are floats for one sample, or arrays for a batch. A sample that
    terminates leaves the batch, so its result does not depend on the other samples.
    """
    iterate = problem.evaluate_iterate(theta)
    is_batched = type(iterate.theta[0]) is np.ndarray
    rows: Value = np.arange(len(iterate.theta[0])) if is_batched else None
    terminated: list[tuple[IndexArray, NewtonResult]] = []
    radius: Value = INITIAL_TRUST_RADIUS
    previous_decrement: Value = 0.0
    stall_count: Value = 0
    for iteration in range(max_iterations + 1):
        is_converged = has_converged(problem, iterate, previous_decrement)
        is_done = is_converged | has_stopped_progressing(iterate, stall_count, radius)
        if iteration >= NOISE_TEST_FIRST_ITERATION:
            is_done = is_done | is_below_rounding_noise(problem, iterate)
        if iteration == max_iterations or is_all_true(is_done):
            break
        if is_batched and is_any_true(is_done):
            result = NewtonResult(iterate, is_converged, stall_count == 0)
            terminated.append(take_rows((rows, result), np.flatnonzero(is_done)))
            active = np.flatnonzero(~is_done)
            problem = problem.select_samples(active)
            state = rows, iterate, radius, previous_decrement, stall_count
            rows, iterate, radius, previous_decrement, stall_count = take_rows(state, active)
        decrement = iterate.decrement
        iterate, is_accepted, radius = _try_step(problem, iterate, radius)
        previous_decrement = where(is_accepted, decrement, previous_decrement)
        stall_count = stall_count + has_stalled(iterate.decrement, decrement)
    result = NewtonResult(iterate, is_converged, stall_count == 0)
    return _merge_results([*terminated, (rows, result)]) if is_batched else result


def _try_step(
    problem: Problem, iterate: NewtonIterate, radius: Value
) -> tuple[NewtonIterate, Value, Value]:
    """Return the next iterate, whether the step was accepted, and the next trust radius."""
    decrement, value_scale = iterate.decrement, problem.n + abs(iterate.value)
    # An unbounded parameter has no natural unit, so the predicted decrease measures its step.
    step_size = maximum(iterate.step_norm, decrement / value_scale)
    step_fraction = radius / maximum(step_size, radius)
    trial = problem.evaluate_iterate(
        problem.transform.apply_step(iterate.theta, iterate.ascent_step, -step_fraction)
    )
    is_accepted = trial.value <= iterate.value + VALUE_EPSILONS * problem.epsilon * value_scale
    if not is_all_true(is_accepted):
        # Near an optimum the gradient still shows progress that rounding hides in the value.
        is_accepted = is_accepted | (
            (trial.min_pivot_ratio > problem.pivot_tolerance)
            & (decrement < GRADIENT_ACCEPTANCE_TOLERANCE)
            & (trial.decrement < decrement / 2)
            & (trial.value < iterate.value + GRADIENT_ACCEPTANCE_TOLERANCE)
        )
    distance = step_fraction * step_size
    expanded_radius = minimum(maximum(2 * distance, radius), MAX_TRUST_RADIUS)
    radius = where(is_accepted, expanded_radius, distance / 4)
    return choose_tree(is_accepted, trial, iterate), is_accepted, radius


def apply_final_step(problem: Problem, result: NewtonResult) -> Vector:
    """Return the point after the last, unevaluated Newton step of each converged sample.

    A closed-form solution keeps its exact value.
    """
    iterate = result.iterate
    is_exact = iterate.decrement < CLOSED_FORM_DECREMENT * problem.n
    is_unchanged = logical_not(result.has_converged) | is_exact
    if is_all_true(is_unchanged):
        return iterate.theta
    stepped = problem.transform.apply_step(iterate.theta, iterate.ascent_step, -1.0)
    theta: Vector = choose_tree(is_unchanged, iterate.theta, stepped)
    return theta


def _merge_results(parts: list[tuple[IndexArray, NewtonResult]]) -> NewtonResult:
    """Return one batch, in the original order, from results for disjoint sets of rows."""
    row_sets, results = zip(*parts, strict=True)
    batch_size = sum(map(len, row_sets))

    def merge_leaves(*leaves: Value) -> Value:
        merged = np.empty(batch_size, bool if np.result_type(leaves[0]).kind == "b" else float)
        for rows, leaf in zip(row_sets, leaves, strict=True):
            merged[rows] = leaf
        return merged

    result: NewtonResult = map_leaves(merge_leaves, *results)
    return result
