"""The profile path of a quantity that cannot be fixed, by the quadratic penalty method.

The minimum of the negative log-likelihood plus any function of the quantity lies on the profile
path. So the penalty's weight can stay moderate: it only decides which point of the path is found.
"""

from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import IndexArray
from symmle.numerics.batch_operations import Value, Vector, take_rows
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.inference.profile_path import (
    LINEAR_RANGE,
    ProfilePath,
    ProfilePoint,
    list_separable_parameters,
)
from symmle.runtime.inference.quantity import Quantity
from symmle.runtime.objective.terms import Derivatives

_PENALTY_WEIGHT = 16.0
"""The penalty's curvature in the position, where that of the profile at its maximum is 1."""
_SATURATION_LAG = 0.25
"""A quantity that lags by this fraction of the position has reached a finite bound of its range."""


class QuadraticPenalty(NamedTuple):
    """A summand of the objective that is quadratic in the position of `quantity`."""

    quantity: Quantity
    origin: Value
    """The quantity's value at position 0."""
    unit: Value
    target_position: Value = 0.0
    zero_position: Value = 0.0
    """The penalty is shifted to be 0 here, so that a distant target causes no loss of precision."""

    @property
    def is_differentiable(self) -> bool:
        return self.quantity.evaluate_derivatives is not None

    def select_samples(self, rows: Value) -> "QuadraticPenalty":
        selected: QuadraticPenalty = take_rows(self, rows)
        return selected

    def to_position(self, quantity_value: Value) -> Value:
        """Return the position at which the quantity has this value."""
        offset = quantity_value - self.origin
        return LINEAR_RANGE * np.arcsinh(offset / (LINEAR_RANGE * self.unit))

    def evaluate_objective(self, theta: Vector) -> Value:
        return self._evaluate_at_position(self.to_position(self.quantity.evaluate_formula(theta)))

    def evaluate_derivatives(self, theta: Vector) -> Derivatives:
        assert self.quantity.evaluate_derivatives is not None
        quantity_value, quantity_gradient, quantity_hessian = self.quantity.evaluate_derivatives(
            theta
        )
        position = self.to_position(quantity_value)
        position_slope = 1 / (self.unit * np.cosh(position / LINEAR_RANGE))
        position_gradient = [entry * position_slope for entry in quantity_gradient]
        slope = _PENALTY_WEIGHT * (position - self.target_position)
        curvature = _PENALTY_WEIGHT - slope * np.tanh(position / LINEAR_RANGE) / LINEAR_RANGE
        hessian = [
            [
                curvature * a * b + slope * position_slope * entry
                for b, entry in zip(position_gradient, row, strict=True)
            ]
            for a, row in zip(position_gradient, quantity_hessian, strict=True)
        ]
        gradient = [slope * entry for entry in position_gradient]
        magnitudes = [abs(row[i]) for i, row in enumerate(hessian)]
        return self._evaluate_at_position(position), gradient, hessian, magnitudes

    def _evaluate_at_position(self, position: Value) -> Value:
        zero, target = self.zero_position, self.target_position
        return _PENALTY_WEIGHT * (position - zero) * ((position + zero) / 2 - target)


class PenalizedPath(ProfilePath):
    """The path of any quantity. Every parameter stays free, so none can leave the domain."""

    def evaluate_point(self, branches: IndexArray, position: Value, start: Vector) -> ProfilePoint:
        likelihood, penalty = self.problem.select_samples(branches), self._create_penalty(branches)
        start_position = penalty.to_position(self.quantity.evaluate_formula(start))
        penalty = penalty._replace(target_position=position, zero_position=start_position)
        return self._minimize_objective(likelihood, likelihood.add_term(penalty), branches, start)

    def compute_lag(self, branches: IndexArray, position: Value, quantity: Value) -> Value:
        return position - self._create_penalty(branches).to_position(quantity)

    def compute_limit(self, branches: IndexArray, position: Value, quantity: Value) -> Value:
        is_saturated = self.compute_lag(branches, position, quantity) > _SATURATION_LAG * position
        return np.where(is_saturated, quantity, self.signs[branches] * np.inf)

    def is_gap_empty(self, branches: IndexArray, inside: Value, outside: Value) -> Value:
        return np.zeros(len(branches), bool)

    def _create_penalty(self, branches: IndexArray) -> QuadraticPenalty:
        return QuadraticPenalty(self.quantity, self.origin.quantity[branches], self.unit[branches])


def needs_penalty(dataset: Dataset, quantity: Quantity) -> bool:
    """Return whether `quantity` is no parameter, or fixing it could make the others infeasible."""
    plan = dataset.plan
    if not quantity.is_parameter:
        return True
    if plan.has_parameter_dependent_support or plan.barrier_indices or plan.has_dependent_bounds:
        has_separable_endpoint = any(
            i not in plan.nonsmooth_indices for i in list_separable_parameters(dataset)
        )
        always_fixed = *plan.nonsmooth_indices, *plan.periodic_indices
        return not (has_separable_endpoint or quantity.parameter_indices[0] in always_fixed)
    return False
