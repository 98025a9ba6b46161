"""Optima on a finite boundary, which is at infinity in the log or logit coordinates."""

from collections.abc import Callable
from functools import reduce
from operator import or_

import numpy as np

from symmle.numerics.batch_operations import (
    Value,
    Vector,
    choose_tree,
    take_rows,
    update_where,
    where,
)
from symmle.runtime.objective.parameter_transform import ParameterTransform
from symmle.runtime.objective.problem import Problem
from symmle.runtime.optimize.newton import minimize_newton
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import BOUNDARY, DIVERGES, OK, UNBOUNDED, UNIDENTIFIABLE
from symmle.runtime.optimize.tolerances import (
    BOUNDARY_DISTANCE_FRACTION,
    COLLAPSED_RANGE_FRACTION,
    FINITE_LIMIT_DECREMENT,
    IMPROVEMENT_TOLERANCE,
    UNDETERMINED_RELATIVE_VARIANCE,
)

LocalMinimizer = Callable[[Problem, Vector], Optimum]

_CORNER_RESTART_COUNT = 4
"""Each run of Newton's method stops after a few stalled steps, so a corner takes several runs."""
_MAX_CORNER_DECREASE = 1.0
"""If those runs lower the objective by more than this, it is unbounded."""


def minimize_on_boundary(problem: Problem, optimum: Optimum, minimize: LocalMinimizer) -> Optimum:
    """Replace each DIVERGES result whose limit is on a finite boundary by the optimum there.

    Each parameter that can move to its bound alone without raising the objective is held there,
    and `minimize(problem, theta)` optimises the others.
    """

    def minimize_rows(rows: Value) -> Optimum:
        return _minimize_with_bounds_held(
            problem.select_samples(rows), take_rows(optimum, rows), minimize
        )

    return update_where(optimum, optimum.status == DIVERGES, minimize_rows)


def minimize_at_support_corner(problem: Problem, optimum: Optimum) -> Optimum:
    """Resolve each result in which exactly one parameter is diverging, towards a finite bound.

    With a parameter-dependent support, a parameter may be able to approach its bound only while
    the others move with it, so that `minimize_on_boundary` cannot hold it there.
    """
    direction = optimum.divergence_direction
    is_approaching = [
        _is_approaching_bound(problem.transform, i, sign) for i, sign in enumerate(direction)
    ]
    is_corner = (
        reduce(or_, is_approaching)
        & (sum(map(abs, direction)) == 1)
        & ((optimum.status == DIVERGES) | (optimum.status == UNBOUNDED))
    )
    return update_where(
        optimum,
        is_corner,
        lambda rows: _follow_to_corner(problem.select_samples(rows), take_rows(optimum, rows)),
    )


def _is_approaching_bound(transform: ParameterTransform, i: int, sign: Value) -> Value:
    has_lower, has_upper = transform.bounded_sides[i]
    return (sign < 0) & has_lower | (sign > 0) & has_upper


def _minimize_with_bounds_held(
    problem: Problem, optimum: Optimum, minimize: LocalMinimizer
) -> Optimum:
    transform, theta, value = problem.transform, optimum.theta, optimum.value
    direction = optimum.divergence_direction
    is_at_bound: list[Value] = [False] * len(theta)
    for i in problem.bounded_indices:
        trial = transform.move_toward_bound(theta, i, direction[i] > 0, BOUNDARY_DISTANCE_FRACTION)
        trial_value = problem.evaluate_objective(trial)
        is_no_worse = trial_value <= value + IMPROVEMENT_TOLERANCE
        is_at_bound[i] = _is_approaching_bound(transform, i, direction[i]) & is_no_worse
        theta, value = choose_tree(is_at_bound[i], (trial, trial_value), (theta, value))
    held_mask = [*map(or_, transform.held_mask or [False] * len(theta), is_at_bound)]

    def snap_to_bounds(transform: ParameterTransform, point: Vector, rows: Value) -> Vector:
        for i in problem.bounded_indices:
            snapped = transform.move_toward_bound(point, i, take_rows(direction[i], rows) > 0, 0.0)
            point = choose_tree(take_rows(is_at_bound[i], rows), snapped, point)
        return point

    if problem.plan.has_dependent_bounds:  # A bound may leave a later parameter an empty range.
        near_widths, exact_widths = (
            [upper - lower for lower, upper in transform.get_bounds(point)]
            for point in (theta, snap_to_bounds(transform, theta, None))
        )
        for i, width in enumerate(exact_widths):
            held_mask[i] = held_mask[i] | (width < COLLAPSED_RANGE_FRACTION * near_widths[i])

    def minimize_rows(rows: Value) -> Optimum:
        restricted = problem.replace_transform(
            transform.mark_held_parameters(held_mask)
        ).select_samples(rows)
        result = minimize(restricted, take_rows(theta, rows))
        params = snap_to_bounds(restricted.transform, result.params, rows)
        status = where(result.status == OK, BOUNDARY, result.status)
        signs = [
            where(take_rows(is_at_bound[i], rows), take_rows(direction[i], rows), sign)
            for i, sign in enumerate(result.divergence_direction)
        ]
        # A boundary may remove other parameters from the objective, as a mixture weight of 0 does.
        scales, _ = restricted.transform.compute_scales(result.theta)
        is_undetermined = [
            result.cov[i][i] > UNDETERMINED_RELATIVE_VARIANCE * (scale * scale + param * param)
            for i, (scale, param) in enumerate(zip(scales, params, strict=True))
        ]
        status, signs = choose_tree(
            sum(is_undetermined) > 0, (UNIDENTIFIABLE, is_undetermined), (status, signs)
        )
        return result._replace(params=params, status=status, divergence_direction=signs)

    return update_where(optimum, reduce(or_, is_at_bound), minimize_rows)


def _follow_to_corner(problem: Problem, optimum: Optimum) -> Optimum:
    theta, direction = optimum.theta, optimum.divergence_direction
    for _ in range(_CORNER_RESTART_COUNT):
        iterate = minimize_newton(problem, theta).iterate
        theta = iterate.theta
    params = theta
    for i in problem.bounded_indices:
        snapped = problem.transform.move_toward_bound(params, i, direction[i] > 0, 0.0)
        params = choose_tree(direction[i] != 0, snapped, params)
    is_finite = (iterate.decrement < FINITE_LIMIT_DECREMENT) & (
        iterate.value > optimum.value - _MAX_CORNER_DECREASE
    )
    return optimum._replace(
        params=params,
        theta=theta,
        value=iterate.value,
        status=where(is_finite, BOUNDARY, optimum.status),
        cov=[[np.nan] * len(theta)] * len(theta),
        rounding_error=0.0,
    )
