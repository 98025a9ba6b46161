"""Minimisation under support constraints that the parameters' bounds cannot express.

A log barrier identifies the active constraints, and Newton's method on them gives the last digits.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from symmle.numerics.batch_operations import (
    Value,
    Vector,
    choose_tree,
    logical_not,
    map_rows,
    take_rows,
    update_where,
)
from symmle.runtime.data.sample import Sample
from symmle.runtime.objective.problem import Problem
from symmle.runtime.objective.terms import Derivatives
from symmle.runtime.optimize.active_constraints import stack_finite_entries
from symmle.runtime.optimize.kkt_newton import minimize_on_active_set
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.newton import apply_final_step, minimize_newton
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import (
    BOUNDARY,
    DIVERGES,
    IMPRECISE,
    OK,
    UNIDENTIFIABLE,
    is_failure,
    is_success,
)

_BARRIER_WEIGHTS = (1e-1, 1e-3, 1e-5)
"""Successive weights. The last leaves the active margins small enough to be recognised."""
_DAMPING = 10.0
"""The barrier's linear term sums to about this when each margin is as large as its range."""
_RAY_STEP_LENGTHS = np.geomspace(1e-15, 1e30, 150)
"""The distance to the feasible region is unknown, so a ray is sampled at each doubling."""
_RANDOM_RAY_COUNT = 32
"""Random rays find a feasible region that no coordinate axis meets."""
_MAX_RELATIVE_OFFSET = 1e3
"""For data this many ranges from 0, cancellation may be why no constrained optimum was found."""
_STALL_TOLERANCE = 1e-3
"""Rounding may put a stalled iterate this far below the constrained minimum."""


class LogBarrier(NamedTuple):
    """`weight` times the sum of rate·m - log m over the margins m of one sample's rows.

    The linear term keeps an endpoint from diverging where the objective is nearly flat.
    """

    compute_margins: Callable[..., Vector]
    rows: Sample
    rates: Vector
    """One for each endpoint of the support."""
    weight: float = 1.0
    is_differentiable: bool = True

    def select_samples(self, rows: Value) -> "LogBarrier":
        return self

    def evaluate_objective(self, theta: Vector) -> Value:
        margins = self.compute_margins([np.expand_dims(t, -1) for t in theta], *self.rows.columns)
        terms = (rate * m - np.log(m) for rate, (m, _, _) in zip(self.rates, margins, strict=True))
        return self.weight * sum(term.sum(axis=-1) for term in terms)

    def evaluate_derivatives(self, theta: Vector) -> Derivatives:
        value, gradient, hessian = 0.0, np.zeros(len(theta)), np.zeros((len(theta),) * 2)
        margins = self.compute_margins([*map(np.float64, theta)], *self.rows.columns)
        for rate, margin in zip(self.rates, margins, strict=True):
            m, gradients, hessians = (
                stack_finite_entries(part, self.rows.shape) for part in margin
            )
            slopes, log_gradients = self.weight * (rate - 1 / m), gradients / m[:, None]
            value = value + self.weight * np.sum(rate * m - np.log(m))
            gradient = gradient + slopes @ gradients
            hessian = hessian + self.weight * log_gradients.T @ log_gradients + hessians.T @ slopes
        return float(value), gradient.tolist(), hessian.tolist(), hessian.diagonal().tolist()


def apply_support_constraints(
    problem: Problem, rows: Sample, start: Vector, unconstrained: Optimum
) -> Optimum:
    """Solve again, under the support's constraints, each sample with no interior optimum.

    Parameters
    ----------
    problem
        The objective.
    rows
        The observations that constrain the support, from `select_constraint_rows`.
    start
        Any point within the parameters' bounds. It need not satisfy the constraints.
    unconstrained
        The result of Newton's method, which stalls where it meets a constraint.
    """

    def select_samples(indices: Value) -> tuple[Problem, Sample, Optimum]:
        selected_rows = rows.select_rows(indices) if rows.is_batched else rows
        return problem.select_samples(indices), selected_rows, take_rows(unconstrained, indices)

    def solve_on_active_set(theta: Vector, indices: Value) -> tuple[Optimum, Value]:
        """Return the best optimum so far, and whether the constrained one is still missing."""
        selected, selected_rows, stalled = select_samples(indices)
        optimum = minimize_on_active_set(selected, selected_rows, take_rows(theta, indices))
        is_better = optimum.value < stalled.value + _STALL_TOLERANCE
        return choose_tree(is_better, optimum, stalled), logical_not(is_better)

    def solve_with_barrier(index: Value) -> Optimum:
        return _retry_with_barrier(*select_samples(index), take_rows(start, index))

    if problem.plan.barrier_indices:
        is_pending = unconstrained.status != OK
    else:  # Linear bounds express the constraints, but Newton's method may stall in their corner.
        is_pending = (unconstrained.status == DIVERGES) | (unconstrained.status == UNIDENTIFIABLE)
    best = unconstrained
    for theta in start, unconstrained.theta:
        solve = partial(solve_on_active_set, theta)
        best, is_pending = update_where((best, is_pending), is_pending, solve)
    if problem.plan.barrier_indices:
        best = update_where(best, is_pending, partial(map_rows, solve_with_barrier))
    return best


def _retry_with_barrier(problem: Problem, rows: Sample, stalled: Optimum, start: Vector) -> Optimum:
    """Return one sample's optimum by the barrier method, from `start` or else from `stalled`."""
    fallback = stalled
    for theta in start, stalled.theta:
        if optimum := _minimize_with_barrier(problem, rows, theta):
            is_better = optimum.value < stalled.value + _STALL_TOLERANCE
            if is_better and is_success(optimum.status):
                return optimum
            if is_better or (is_success(optimum.status) and is_failure(fallback.status)):
                fallback = optimum
    x = rows.columns[0]
    if abs(x).max() > _MAX_RELATIVE_OFFSET * np.ptp(x) > 0:
        return fallback._replace(status=IMPRECISE)
    return fallback


def _minimize_with_barrier(problem: Problem, rows: Sample, start: Vector) -> Optimum | None:
    """Return the constrained optimum of one sample, or None if the method does not converge."""
    compute_margins = problem.transform.metadata.compute_support_margins
    assert compute_margins is not None
    theta = [*map(np.float64, start)]
    margins = compute_margins(theta, *rows.columns)
    spreads = [np.ptp(m) or np.max(abs(m)) or 1.0 for m, _, _ in margins]
    rates = [_DAMPING / (rows.shape[0] * spread) for spread in spreads]
    barrier = LogBarrier(compute_margins, rows, rates)
    stages = [problem.add_term(barrier._replace(weight=weight)) for weight in _BARRIER_WEIGHTS]
    point = _find_feasible_point(stages[0], barrier, theta)
    for stage in stages[:-1]:
        point = apply_final_step(stage, minimize_newton(stage, point))
    last = minimize_and_classify(stages[-1], point)
    if (constrained := minimize_on_active_set(problem, rows, last.theta)).value < np.inf:
        return constrained
    if (interior := minimize_and_classify(problem, last.theta)).status in (OK, UNIDENTIFIABLE):
        return interior
    # A boundary point with no curvature in any parameter may be a stalled iterate.
    is_verified = last.status == BOUNDARY and np.isfinite(last.cov).any()
    if is_verified or last.status in (DIVERGES, UNIDENTIFIABLE):
        return last._replace(value=problem.evaluate_objective(last.theta))
    return None


def _find_feasible_point(problem: Problem, barrier: LogBarrier, theta: Vector) -> Vector:
    """Return the best of a few feasible points along each of many rays from `theta`."""
    transform, bounded = problem.transform, problem.bounded_indices
    axes = np.eye(len(theta))[list(problem.plan.barrier_indices)]
    coefficients = np.random.default_rng(0).normal(size=(_RANDOM_RAY_COUNT, len(axes)))
    directions = np.vstack([axes, axes.sum(axis=0), coefficients @ axes])
    directions = np.vstack([directions, -directions]).T
    steps = np.multiply.outer(directions, _RAY_STEP_LENGTHS)
    steps[bounded] = np.multiply.outer(directions, np.log1p(_RAY_STEP_LENGTHS))[bounded]
    origins = [np.full(len(_RAY_STEP_LENGTHS), t) for t in theta]
    candidates = []
    for ray in np.moveaxis(steps, 1, 0):
        points = transform.apply_step(origins, [*ray])
        is_feasible = np.isfinite(barrier.evaluate_objective(points)) & transform.contains_point(
            points
        )
        feasible = np.flatnonzero(is_feasible)
        # The first two feasible points, and two that are far inside the feasible region.
        candidates.append(np.array(points)[:, np.r_[feasible[:2], feasible[16:24:4]]])
    points = [*np.hstack([*candidates, np.c_[theta]])]
    best: Vector = take_rows(points, np.argmin(problem.evaluate_objective(points)))
    return best
