"""Unconstrained coordinates for the parameters: a log on a half-line, a logit on an interval."""

import copy

from symmle.numerics.batch_operations import (
    Matrix,
    Value,
    Vector,
    expm1,
    maximum,
    take_rows,
    to_float64,
    where,
)
from symmle.numerics.linear_algebra import (
    compute_congruence,
    compute_inner_product,
    factorize_ldl,
    invert_ldl,
)
from symmle.runtime.metadata import ModelMetadata
from symmle.runtime.plan import SolverPlan

_MIN_WIDTH = 1e-300
"""Added to the width of an interval, which may be empty, before a division by it."""
_INTERIOR_MARGIN = 1e-9
"""A point that is moved into a half-line stays this far from its bound, relative to the bound."""
_BOUND_MARGIN, _DEPENDENT_BOUND_MARGIN = 2e-16, 1e-11
"""The least relative distance from a bound: one ulp, or more if the bound is itself computed."""


class ParameterTransform:
    """The map θ(v) from unconstrained coordinates v to the parameters' domain.

    Points are always stored as θ, and only steps and derivatives are in v. The domain is narrowed
    so that the support contains `sample_minimum` and `sample_maximum`.

    A *fixed* parameter keeps its value. A *held* one keeps its position relative to its bounds,
    which may follow other parameters; it is held sample by sample. Either kind is *frozen*.
    """

    def __init__(
        self,
        metadata: ModelMetadata,
        plan: SolverPlan,
        sample_minimum: Value = None,
        sample_maximum: Value = None,
    ) -> None:
        self.metadata, self.plan, self.extremes = metadata, plan, (sample_minimum, sample_maximum)
        self.bounded_sides = [
            (param.bounded_below, param.bounded_above) for param in metadata.params
        ]
        self.constant_bounds: Matrix = (
            () if plan.has_dependent_bounds else metadata.compute_bounds((), *self.extremes)
        )
        self.fixed_indices: frozenset[int] = frozenset()
        self.held_mask: Vector | None = None
        self.length_scales: Vector | None = None
        """A significant change in each unbounded parameter, which finite differences need."""

    def select_samples(self, rows: Value) -> "ParameterTransform":
        """Return the transform for the given rows of a batch."""
        selected = copy.copy(self)
        selected.extremes, selected.constant_bounds, selected.held_mask, selected.length_scales = (
            take_rows(
                (self.extremes, self.constant_bounds, self.held_mask, self.length_scales), rows
            )
        )
        return selected

    def fix_parameters(self, indices: frozenset[int]) -> "ParameterTransform":
        """Return a copy in which exactly the parameters at `indices` are fixed."""
        transform = copy.copy(self)
        transform.fixed_indices = indices
        return transform

    def mark_held_parameters(self, held_mask: Vector) -> "ParameterTransform":
        """Return a copy that holds parameter i for the samples where `held_mask[i]` is true."""
        transform = copy.copy(self)
        transform.held_mask = held_mask
        return transform

    def get_frozen_mask(self) -> list[Value]:
        """Return, for each parameter, whether it is fixed or held."""
        held_mask = self.held_mask or [False] * len(self.bounded_sides)
        return [True if i in self.fixed_indices else is_held for i, is_held in enumerate(held_mask)]

    def get_bounds(self, theta: Vector) -> Matrix:
        """Return each parameter's lower and upper bound, given the earlier entries of `theta`."""
        if self.plan.has_dependent_bounds:
            return self.metadata.compute_bounds(to_float64(theta), *self.extremes)
        return self.constant_bounds

    def contains_point(self, theta: Vector) -> Value:
        """Return whether `theta` is in the interior. A fixed parameter may equal its bound."""
        is_inside: Value = True
        for i, (lower, upper) in enumerate(self.get_bounds(theta)):
            value = theta[i]
            if i not in self.fixed_indices:
                is_within = (lower < value) & (value < upper)
            elif i in self.plan.order_statistic_indices:
                is_within = value == value  # Rounding may put a closed form one ulp outside.
            else:
                is_within = (lower <= value) & (value <= upper)
            is_inside = is_within & is_inside if i else is_within
        return is_inside

    def move_to_interior(self, theta: Vector) -> list[Value]:
        """Return `theta` with each infeasible free parameter moved inside its bounds.

        It moves to the midpoint of an interval, or across the bound of a half-line.
        """
        theta = list(theta)
        for i, (has_lower, has_upper) in enumerate(self.bounded_sides):
            lower, upper = self.get_bounds(theta)[i]
            if i in self.fixed_indices or not (has_lower or has_upper):
                continue
            if has_lower and has_upper:
                interior = (lower + upper) / 2
            else:
                bound = lower if has_lower else upper
                distance = abs(theta[i] - bound) / 2 + _INTERIOR_MARGIN * abs(bound)
                interior = bound + where(distance > 0, distance, 1.0) * (1 if has_lower else -1)
            theta[i] = where((lower < theta[i]) & (theta[i] < upper), theta[i], interior)
        return theta

    def compute_scales(self, theta: Vector) -> tuple[list[Value], list[Value]]:
        """Return θ′ and θ″/θ′ for each parameter θ(v), with its bounds held constant."""
        scales: list[Value] = []
        log_slopes: list[Value] = []
        for value, (lower, upper), (has_lower, has_upper) in zip(
            theta, self.get_bounds(theta), self.bounded_sides, strict=False
        ):
            if has_lower and has_upper:
                width = upper - lower + _MIN_WIDTH
                scales.append((value - lower) * (upper - value) / width)
                log_slopes.append((upper + lower - 2 * value) / width)
            else:
                scales.append(value - lower if has_lower else upper - value if has_upper else 1.0)
                log_slopes.append(has_lower - has_upper)
        return scales, log_slopes

    def apply_step(self, theta: Vector, step: Vector, length: Value = 1.0) -> list[Value]:
        """Return θ(v + `length` * `step`), where θ(v) is `theta`. Fixed parameters do not move."""
        moved = list(theta)
        for i, (lower, upper) in enumerate(self.get_bounds(theta)):
            if i in self.fixed_indices:
                continue
            value, delta, (has_lower, has_upper) = theta[i], length * step[i], self.bounded_sides[i]
            if has_lower and has_upper:
                left, right, growth = value - lower, upper - value, expm1(delta)
                value = value + left * right * growth / (right + left * (1 + growth) + _MIN_WIDTH)
            elif has_lower:
                value = value + (value - lower) * expm1(delta)
            else:
                value = value - (upper - value) * expm1(-delta) if has_upper else value + delta
            if self.plan.has_dependent_bounds and (has_lower or has_upper):
                value = self._follow_bounds(i, value, (lower, upper), self.get_bounds(moved)[i])
            moved[i] = value
        return moved

    def move_toward_bound(
        self, theta: Vector, i: int, is_upper: Value, fraction: float
    ) -> list[Value]:
        """Return `theta` with parameter i at `fraction` of its distance from one of its bounds.

        Later parameters follow their bounds. Only a `fraction` of 0 reaches the bound exactly.
        """
        lower, upper = self.get_bounds(theta)[i]
        bound = where(is_upper, upper, lower)
        distance = fraction * abs(theta[i] - bound)
        if fraction:
            margin = _DEPENDENT_BOUND_MARGIN if self.plan.has_dependent_bounds else _BOUND_MARGIN
            distance = maximum(distance, margin * abs(bound))
        moved = list(theta)
        moved[i] = bound - where(is_upper, distance, -distance)
        if self.plan.has_dependent_bounds:
            for j in range(i + 1, len(theta)):
                if any(self.bounded_sides[j]) and j not in self.fixed_indices:
                    old_bounds, new_bounds = self.get_bounds(theta)[j], self.get_bounds(moved)[j]
                    moved[j] = self._follow_bounds(j, theta[j], old_bounds, new_bounds)
        return moved

    def pull_back(
        self, theta: Vector, gradient: Vector, hessian: Matrix
    ) -> tuple[list[Value], list[list[Value]]]:
        """Return the gradient and the Hessian's lower triangle in v, given those in θ.

        A frozen parameter gets a gradient of 0 and the identity's row, so its Newton step is 0.
        """
        scales, log_slopes = self.compute_scales(theta)
        if self.plan.has_dependent_bounds:
            columns = list(zip(*self.compute_jacobian(theta), strict=True))
            fixed_mask = [i in self.fixed_indices for i in range(len(theta))]
            gradient, hessian = _mask_derivatives(gradient, hessian, fixed_mask)
            new_gradient = [compute_inner_product(column, gradient) for column in columns]
            new_hessian = compute_congruence(columns, hessian)
        else:
            new_gradient, new_hessian = [], []
            for i, scale in enumerate(scales):
                new_gradient.append(gradient[i] * scale)
                new_hessian.append(row := [])
                for j in range(i + 1):
                    row.append(hessian[i][j] * scale * scales[j])
        for i, log_slope in enumerate(log_slopes):
            if type(log_slope) is not int or log_slope:
                new_hessian[i][i] = new_hessian[i][i] + log_slope * new_gradient[i]
        if self.fixed_indices or self.held_mask:
            return _mask_derivatives(new_gradient, new_hessian, self.get_frozen_mask())
        return new_gradient, new_hessian

    def compute_covariance(
        self, theta: Vector, information: Matrix, pivot_tolerance: float
    ) -> tuple[Matrix, Value]:
        """Return the free parameters' inverse `information`, and whether it is definite."""
        if not (self.fixed_indices or self.held_mask):
            factors, min_pivot_ratio = factorize_ldl(information, pivot_tolerance)
            return invert_ldl(factors), min_pivot_ratio > pivot_tolerance
        _, free_information = self.pull_back(theta, [0.0] * len(theta), information)
        factors, min_pivot_ratio = factorize_ldl(free_information, pivot_tolerance)
        cov = compute_congruence(self.compute_jacobian(theta), invert_ldl(factors))
        return cov, min_pivot_ratio > pivot_tolerance

    def compute_jacobian(self, theta: Vector) -> list[list[Value]]:
        """Return ∂θ/∂v, which is lower triangular. A frozen parameter's column is 0."""
        scales, _ = self.compute_scales(theta)
        jacobian: list[list[Value]] = [[0.0] * len(theta) for _ in theta]
        for i, is_frozen in enumerate(self.get_frozen_mask()):
            jacobian[i][i] = where(is_frozen, 0.0, scales[i])
        if self.plan.has_dependent_bounds:
            assert self.metadata.compute_bound_gradients is not None
            gradients = self.metadata.compute_bound_gradients(to_float64(theta), *self.extremes)
            for i, bounds in enumerate(self.get_bounds(theta)):
                if i in self.fixed_indices or not any(self.bounded_sides[i]):
                    continue
                partials = [
                    self._interpolate_ends(i, theta[i], bounds, ends) for ends in gradients[i]
                ]
                for j in range(i):
                    jacobian[i][j] = compute_inner_product(
                        partials, [row[j] for row in jacobian[:i]]
                    )
        return jacobian

    def _follow_bounds(self, i: int, value: Value, old_bounds: Vector, new_bounds: Vector) -> Value:
        """Return the value of parameter i that has the same coordinate v between `new_bounds`."""
        has_lower, has_upper = self.bounded_sides[i]
        if has_lower and has_upper:
            return self._interpolate_ends(i, value, old_bounds, new_bounds)
        side = 0 if has_lower else 1
        return value + (new_bounds[side] - old_bounds[side])

    def _interpolate_ends(self, i: int, value: Value, bounds: Vector, ends: Vector) -> Value:
        """Interpolate linearly at `value` between `ends`, which belong to the finite `bounds`."""
        (has_lower, has_upper), (lower, upper) = self.bounded_sides[i], bounds
        if has_lower and has_upper:
            return ends[0] + (ends[1] - ends[0]) * (value - lower) / (upper - lower + _MIN_WIDTH)
        return ends[0] if has_lower else ends[1]


def _mask_derivatives(
    gradient: Vector, hessian: Matrix, mask: Vector
) -> tuple[list[Value], list[list[Value]]]:
    """Return the derivatives with a 0 and the identity's row and column where `mask` is true."""
    masked_hessian = [
        [where(mask[i] | mask[j], float(i == j), entry) for j, entry in enumerate(row)]
        for i, row in enumerate(hessian)
    ]
    return [where(mask[i], 0.0, entry) for i, entry in enumerate(gradient)], masked_hessian
