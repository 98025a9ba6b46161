"""Newton's method for an interior optimum at which an observation nearly meets a support endpoint.

Such an optimum, as of a heavy-tailed extreme-value sample, lies in a narrow curved valley, where
Newton steps are tiny. The valley is straight if the logarithm of the margin, the distance from the
endpoint to that observation, replaces the location parameter as a coordinate.
"""

from typing import NamedTuple

import numpy as np

from symmle.numerics.batch_operations import (
    Matrix,
    Value,
    Vector,
    choose_tree,
    expm1,
    take_rows,
    update_where,
)
from symmle.numerics.linear_algebra import compute_congruence, compute_inner_product
from symmle.runtime.data.sample import Sample
from symmle.runtime.objective.parameter_transform import ParameterTransform
from symmle.runtime.objective.problem import Problem
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.newton import minimize_newton
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import OK, is_failure
from symmle.runtime.plan import ParameterRole

_QUANTILE_SAMPLE_SIZE = 2048
"""The quartiles only give a start, so a subsample is enough."""
_MAX_TRUSTED_ROUNDING_ERROR = 1e-6
"""An optimum with a larger rounding error may be a stalled iterate, and is solved again."""
_MAX_VERIFICATION_ITERATIONS = 20
"""Limits the Newton run in the original coordinates, which starts at the solution."""


class Margin(NamedTuple):
    """The distance from an observation to a support endpoint, with its derivatives in theta."""

    value: Value
    gradient: Vector
    hessian: Matrix


class LogMarginTransform(ParameterTransform):
    """`base`, with the log of the smallest margin as the coordinate of parameter `index`."""

    def __init__(self, base: ParameterTransform, index: int) -> None:
        vars(self).update(vars(base))
        self.index = index

    def compute_scales(self, theta: Vector) -> tuple[list[Value], list[Value]]:
        scales, curvatures = super().compute_scales(theta)
        margin = self._evaluate_margin(theta, theta)
        scales[self.index] = margin.value / margin.gradient[self.index]
        return scales, curvatures

    def apply_step(self, theta: Vector, step: Vector, length: Value = 1.0) -> list[Value]:
        index = self.index
        other_steps = [0.0 if i == index else entry for i, entry in enumerate(step)]
        point = super().apply_step(theta, other_steps, length)
        target = self._evaluate_margin(theta, theta).value * (1 + expm1(length * step[index]))
        margin = self._evaluate_margin(theta, point)
        point[index] = point[index] + (target - margin.value) / margin.gradient[index]
        return point

    def pull_back(
        self, theta: Vector, gradient: Vector, hessian: Matrix
    ) -> tuple[list[Value], list[list[Value]]]:
        index, indices = self.index, range(len(theta))
        margin, margin_gradient, margin_hessian = self._evaluate_margin(theta, theta)
        normal = [entry / margin for entry in margin_gradient]
        # The location is an implicit function of the coordinates, whose curvature this adds.
        multiplier = gradient[index] / normal[index]
        lagrangian = [
            [
                hessian[i][j] - multiplier * (margin_hessian[i][j] / margin - normal[i] * normal[j])
                for j in indices
            ]
            for i in indices
        ]
        scales, curvatures = self.compute_scales(theta)
        columns = [[scales[j] * (i == j) for i in indices] for j in indices]
        for j, column in enumerate(columns):
            column[index] = scales[index] * (1.0 if j == index else -normal[j] * scales[j])
        new_gradient = [compute_inner_product(column, gradient) for column in columns]
        new_hessian = compute_congruence(columns, lagrangian)
        for j in indices:
            new_hessian[j][j] = new_hessian[j][j] + curvatures[j] * new_gradient[j]
        return new_gradient, new_hessian

    def _evaluate_margin(self, origin: Vector, theta: Vector) -> Margin:
        """Return, at `theta`, the margin that is smallest at `origin`."""
        compute_margins = self.metadata.compute_support_margins
        assert compute_margins is not None
        at_origin, at_theta = (
            [margin for x in self.extremes for margin in compute_margins(point, x)]
            for point in (origin, theta)
        )
        least, selected = at_origin[0][0], at_theta[0]
        for (value, _, _), candidate in zip(at_origin, at_theta, strict=True):
            least, selected = choose_tree(value < least, (value, candidate), (least, selected))
        return Margin(*selected)


def retry_in_log_margin(problem: Problem, sample: Sample, optimum: Optimum) -> Optimum:
    """Return `optimum` with each stalled sample solved again, if a free location moves the support.

    `sample` supplies the quartiles from which the new run starts.
    """
    plan = problem.plan
    if (
        not (plan.has_parameter_dependent_support and plan.uses_support_constraints)
        or plan.has_dependent_bounds
        or problem.transform.fixed_indices
    ):
        return optimum
    locations = [
        i
        for i, role in enumerate(plan.parameter_roles)
        if role is ParameterRole.LOCATION and i not in problem.bounded_indices
    ]
    if not locations:
        return optimum

    def retry_samples(rows: Value) -> Optimum:
        previous, selected = (
            take_rows(optimum, rows),
            sample if rows is None else sample.select_rows(rows),
        )
        result = _minimize_in_log_margin(problem.select_samples(rows), selected, locations[0])
        is_better = is_failure(previous.status) | (result.value < previous.value)
        best: Optimum = choose_tree((result.status == OK) & is_better, result, previous)
        return best

    is_imprecise = optimum.rounding_error > _MAX_TRUSTED_ROUNDING_ERROR
    return update_where(optimum, is_failure(optimum.status) | is_imprecise, retry_samples)


def _minimize_in_log_margin(problem: Problem, sample: Sample, index: int) -> Optimum:
    """Run Newton's method with the log margin in place of the location parameter `index`."""
    transform, metadata = problem.transform, problem.transform.metadata
    # One extreme observation dominates a heavy-tailed sample's moments, but not its quartiles.
    subsample = sample.take_subsample(_QUANTILE_SAMPLE_SIZE)
    values = metadata.transform_variable(subsample.columns[0])
    lower, median, upper = subsample.compute_quantiles(values, (0.25, 0.5, 0.75))
    start = np.broadcast_arrays(*metadata.compute_start(median, upper - lower))
    transformed = problem.replace_transform(LogMarginTransform(transform, index))
    transformed.bounded_indices = [*problem.bounded_indices, index]
    result = minimize_newton(transformed, transform.move_to_interior([t[()] for t in start]))
    return minimize_and_classify(problem, result.iterate.theta, _MAX_VERIFICATION_ITERATIONS)
