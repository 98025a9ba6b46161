"""The profile path: the parameters that maximise the likelihood for each value of a quantity.

A path has many *branches*, which are followed as one batch. Each leaves one sample's maximum in
one direction. A *position* on a branch counts standard errors near the maximum, and grows
logarithmically further out.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import BoolArray, FloatArray, IndexArray
from symmle.numerics.batch_operations import (
    EPSILON,
    Matrix,
    Value,
    Vector,
    choose_tree,
    map_rows,
    take_rows,
)
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.inference.quantity import Quantity
from symmle.runtime.objective.initial_values import compute_length_scales
from symmle.runtime.objective.problem import Problem
from symmle.runtime.optimize.active_constraints import select_constraint_rows
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.log_barrier import apply_support_constraints
from symmle.runtime.optimize.nonsmooth.coordinate_search import minimize_by_coordinate_search
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import DIVERGES, UNIDENTIFIABLE

LINEAR_RANGE = 4.0
"""The position is about linear in the quantity within this many standard errors."""
_MAX_PROFILE_ITERATIONS = 100
"""Half of Newton's default, since each minimisation starts at a neighbouring solution."""
_MIN_ERROR_RATIO = 1e-4
"""A standard error below this fraction of the finite change indicates a stationary point."""
_BOUNDARY_FRACTION = 1e-8
"""A start is on a bound if its distance is below this fraction of the interior offset."""
_MAX_LIMIT_DECREMENT = 1e-3
"""A diverging minimisation with a smaller Newton decrement is close to a finite limit."""
_EXTREME_RATIO, _EXTREME_DISTANCE = 1e-30, 1e5
"""A parameter is extreme below this fraction of its estimate, or this many scales from it."""
_UNDERFLOW_MAGNITUDE = 1e-140
"""Newton's method stalls below this, where the square of a parameter nears underflow."""
_MAX_LOG_APPROACH = 230
"""The distance to a finite bound shrinks by at most exp(-230) = 1e-100, to avoid underflow."""


class LikelihoodMaximum(NamedTuple):
    """A local maximum of the likelihood, with one array entry for each sample or branch."""

    params: Vector
    theta: Vector
    """The same point, but just inside any boundary."""
    cov: Matrix
    value: FloatArray
    """The negative log-likelihood."""


class ProfilePoint(NamedTuple):
    """A point on each branch of a profile path."""

    params: Vector
    """The start for the minimisation at a neighbouring point."""
    quantity: FloatArray
    value: FloatArray
    """The negative log-likelihood. It is only an upper bound unless `has_converged`."""
    has_converged: BoolArray
    is_extreme: BoolArray
    """Some parameter is so far from its estimate that a failure may be due to floating point."""


class ProfilePath(ABC):
    """The part of a profile path that does not depend on how the quantity is constrained.

    Branch j starts at entry j of `maximum`, in sample `rows[j]` of `dataset`, and follows the
    quantity in the direction `signs[j]`. A method's `branches` argument selects some of them.
    """

    def __init__(
        self,
        likelihood: Problem,
        dataset: Dataset,
        quantity: Quantity,
        maximum: LikelihoodMaximum,
        rows: IndexArray,
        signs: FloatArray,
    ) -> None:
        self.dataset, self.quantity, self.rows, self.signs = dataset, quantity, rows, signs
        self.can_leave_support = dataset.plan.has_parameter_dependent_support or bool(
            dataset.metadata.known or dataset.plan.nonsmooth_indices
        )
        """The likelihood may be 0 inside the domain, where the support excludes an observation."""
        self.problem = likelihood.select_samples(rows)
        self.scales = compute_parameter_scales(self.problem, dataset, maximum, rows)
        if dataset.plan.order_statistic_indices:
            fixed = {*list_separable_parameters(dataset)} - {*quantity.parameter_indices}
            self.problem = self.problem.fix_parameters(fixed)
        estimate = quantity.evaluate_at_estimate(maximum.params, maximum.theta)
        self.origin = ProfilePoint(maximum.params, estimate, maximum.value, rows >= 0, rows < 0)
        self.unit = signs * self._compute_unit(maximum)
        """The signed change of the quantity per unit of position, near the origin."""

    @abstractmethod
    def evaluate_point(self, branches: IndexArray, position: Value, start: Vector) -> ProfilePoint:
        """Return the point at or before `position`, by a minimisation from `start`."""

    @abstractmethod
    def compute_lag(self, branches: IndexArray, position: Value, quantity: Value) -> Value:
        """Return how far the position of the value `quantity` is behind `position`."""

    @abstractmethod
    def compute_limit(self, branches: IndexArray, position: Value, quantity: Value) -> Value:
        """Return the bound of the quantity's range, given its value `quantity` at `position`."""

    @abstractmethod
    def is_gap_empty(self, branches: IndexArray, inside: Value, outside: Value) -> Value:
        """Return whether the quantity has no value between these two. `outside` may be NaN."""

    def _compute_unit(self, maximum: LikelihoodMaximum) -> FloatArray:
        """Return the quantity's standard error, or a finite change where that is unusable."""
        total_change: Value = 0.0
        for i in self.quantity.parameter_indices:
            changes, point = [], list(maximum.params)
            for sign in 1, -1:
                point[i] = maximum.params[i] + sign * self.scales[i]
                changes.append(abs(self.quantity.evaluate_points(point) - self.origin.quantity))
            total_change = total_change + np.nan_to_num(np.fmin(*changes), posinf=0.0)
        error = self.quantity.compute_standard_error(maximum.params, np.array(maximum.cov))
        unit = np.where(error > _MIN_ERROR_RATIO * total_change, error, total_change)
        return np.where((unit > 0) & (unit < np.inf), unit, 1.0)

    def _minimize_objective(
        self, likelihood: Problem, objective: Problem, branches: IndexArray, previous: Vector
    ) -> ProfilePoint:
        """Minimise `objective`, which is `likelihood` plus any penalty, from `previous`."""
        metadata, plan, start = self.dataset.metadata, self.dataset.plan, previous
        if len(metadata.params) > 1:  # Otherwise the only parameter is fixed.
            start = self._move_off_bounds(likelihood, branches, previous)
        fixed = likelihood.transform.fixed_indices
        nonsmooth = [i for i in plan.nonsmooth_indices if i not in fixed]
        if plan.nonsmooth_indices and nonsmooth:
            optimum = self._minimize_nonsmooth(objective, branches, start, nonsmooth)
        else:
            optimum = minimize_and_classify(objective, start, _MAX_PROFILE_ITERATIONS)
            if plan.barrier_indices and plan.uses_support_constraints:
                rows = select_constraint_rows(self.dataset)
                rows = rows.select_rows(self.rows[branches]) if rows.is_batched else rows
                optimum = apply_support_constraints(objective, rows, previous, optimum)
        value, has_diverged = optimum.value, optimum.status == DIVERGES
        if objective is not likelihood:
            value = likelihood.evaluate_objective(optimum.theta)
        if not nonsmooth and np.any(has_diverged):
            # A limit that is approached like a power or an exponential lies one decrement lower.
            decrement = objective.evaluate_iterate(optimum.theta).decrement
            value = value - np.where(
                has_diverged & (decrement < _MAX_LIMIT_DECREMENT), decrement, 0
            )
        is_extreme, has_underflowed = self._detect_extreme_values(branches, optimum.params)
        has_converged = (optimum.status <= DIVERGES) | (optimum.status == UNIDENTIFIABLE)
        return ProfilePoint(
            # A start near a limit at infinity would drive a parameter into rounding error.
            choose_tree(has_diverged, start, optimum.params),
            self.quantity.evaluate_at_estimate(optimum.params, optimum.theta),
            value,
            has_converged & ~has_underflowed & (value < np.inf),
            is_extreme,
        )

    def _minimize_nonsmooth(
        self, problem: Problem, branches: IndexArray, start: Vector, indices: list[int]
    ) -> Optimum:
        """Run the coordinate search over `indices` on each branch in turn: it takes no batch."""
        dataset = self.dataset

        def minimize_branch(j: int) -> Optimum:
            single = dataset.select_rows(self.rows[branches[j]]) if dataset.is_batched else dataset
            return minimize_by_coordinate_search(
                problem.select_samples(j),
                take_rows(start, j),
                single.representative_sample,
                indices,
            )

        return map_rows(minimize_branch, range(len(branches)))

    def _move_off_bounds(self, problem: Problem, branches: IndexArray, params: Vector) -> Vector:
        """Move free parameters into the interior: the log transform is singular on a bound."""
        theta, transform = list(params), problem.transform
        for i in problem.bounded_indices:
            if i not in transform.fixed_indices and not transform.metadata.params[i].integer:
                lower, upper = transform.get_bounds(theta)[i]
                offset = np.minimum(self.scales[i][branches], upper - lower) / 8
                tolerance = _BOUNDARY_FRACTION * offset + 8 * EPSILON * abs(theta[i])
                theta[i] = np.where(theta[i] - lower < tolerance, lower + offset, theta[i])
                theta[i] = np.where(upper - theta[i] < tolerance, upper - offset, theta[i])
        return theta

    def _detect_extreme_values(self, branches: IndexArray, params: Vector) -> tuple[Value, Value]:
        """Return, for each branch, whether some parameter is extreme, and whether it underflows."""
        points, origin, scales = np.array(
            [params, *take_rows((self.origin.params, self.scales), branches)]
        )
        is_tiny = (points != 0) & (abs(points) < _EXTREME_RATIO * abs(origin))
        is_extreme = is_tiny | (abs(points - origin) > _EXTREME_DISTANCE * scales)
        return is_extreme.any(axis=0), (is_tiny & (abs(points) < _UNDERFLOW_MAGNITUDE)).any(axis=0)


class FixedParameterPath(ProfilePath):
    """The path of one parameter, by fixing it. It is exact, and keeps the others' closed forms."""

    def __init__(self, *arguments: Value) -> None:
        super().__init__(*arguments)
        (self.index,), origin = self.quantity.parameter_indices, self.origin.quantity
        self.problem = self.problem.fix_parameters([self.index])
        parameter = self.dataset.metadata.params[self.index]
        self.is_integer = parameter.integer
        lower, upper = self.problem.transform.get_bounds(self.origin.params)[self.index]
        if self.dataset.plan.periodic_indices and parameter.period:
            half_period = (parameter.period[1] - parameter.period[0]) / 2
            lower, upper = origin - half_period, origin + half_period
        if self.dataset.plan.nonsmooth_indices and self.is_integer:
            lower, upper = np.ceil(lower), np.floor(upper)
        self.bound = np.where(self.signs > 0, upper, lower)
        # A long first step could pass over the crossing, to where the likelihood is unbounded.
        self.unit = self.signs * np.fmin(abs(self.unit), abs(self.bound - origin) / 3)

    def evaluate_point(self, branches: IndexArray, position: Value, start: Vector) -> ProfilePoint:
        origin, bound = self.origin.quantity[branches], self.bound[branches]
        step = LINEAR_RANGE * self.unit[branches] * np.sinh(position / LINEAR_RANGE)
        # A finite bound is approached exponentially. Each formula is accurate near its own end.
        gap = bound - origin
        decay = np.minimum(abs(step / gap), _MAX_LOG_APPROACH)
        bounded = np.where(decay < 1, origin - gap * np.expm1(-decay), bound - gap * np.exp(-decay))
        value = np.where(np.isinf(bound), origin + step, bounded)
        problem, start = self.problem.select_samples(branches), list(start)
        start[self.index] = np.round(value) if self.is_integer else value
        return self._minimize_objective(problem, problem, branches, start)

    def compute_lag(self, branches: IndexArray, position: Value, quantity: Value) -> Value:
        return 0.0

    def compute_limit(self, branches: IndexArray, position: Value, quantity: Value) -> Value:
        return self.bound[branches]

    def is_gap_empty(self, branches: IndexArray, inside: Value, outside: Value) -> Value:
        return (inside == self.bound[branches]) | self.is_integer & (abs(outside - inside) <= 1)


def list_separable_parameters(dataset: Dataset) -> list[int]:
    """Return the parameters whose optimum is a median or an extreme, whatever the others are."""
    plan = dataset.plan
    are_bounds_coupled = plan.has_dependent_bounds or plan.barrier_indices
    indices = plan.order_statistic_indices if dataset.is_complete else ()
    return [i for i in indices if i in plan.kink_indices or not are_bounds_coupled]


def compute_parameter_scales(
    problem: Problem, dataset: Dataset, maximum: LikelihoodMaximum, rows: IndexArray
) -> list[FloatArray]:
    """Return, for each parameter, a change that lowers the log-likelihood by about 1.

    `problem` and `maximum` have an entry for each of `rows`, which index the samples of `dataset`.
    """
    scales = [row[i] ** 0.5 for i, row in enumerate(maximum.cov)]
    if not np.isnan(scales).any():
        return scales
    _, gradient, hessian, _ = problem.evaluate_derivatives(maximum.theta)
    metadata, plan = dataset.metadata, dataset.plan
    data_scales = take_rows(
        compute_length_scales(metadata, plan, dataset.representative_sample), rows
    )
    for i, parameter in enumerate(metadata.params):
        local = 1 / np.add(abs(gradient[i]), abs(hessian[i][i]) ** 0.5)
        # Derivatives are unreliable at a support endpoint, and meaningless for an integer.
        fallback = 1.0 if parameter.integer else data_scales[i] / problem.n
        is_usable = (local > fallback * plan.has_parameter_dependent_support) & (local < np.inf)
        scales[i] = np.where(scales[i] > 0, scales[i], np.where(is_usable, local, fallback))
    return scales
