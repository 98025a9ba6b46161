"""An objective with its parameter transform, for one sample or for a batch."""

import copy
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from symmle.numerics.batch_operations import (
    EPSILON,
    Matrix,
    Value,
    Vector,
    choose_tree,
    is_any_true,
    map_leaves,
    maximum,
    take_rows,
    where,
)
from symmle.numerics.linear_algebra import factorize_ldl, solve_ldl
from symmle.runtime.objective.finite_differences import differentiate_summand
from symmle.runtime.objective.parameter_transform import ParameterTransform
from symmle.runtime.objective.terms import Derivatives, Summand, Term

_MAX_SCALE_RATIO, _MAX_SCALE_REFINEMENTS = 8.0, 4
"""Finite differences are repeated, at most this many times, while the curvature that they give
shows their step to be too long by this ratio."""


class NewtonIterate(NamedTuple):
    """The objective's local model at `theta`, and the Newton step from there."""

    theta: Vector
    value: Value
    """Infinite where the objective or its derivatives are undefined."""
    hessian: Matrix
    """In the parameters themselves."""
    hessian_magnitudes: Vector
    """The size of the terms in each diagonal entry of the Hessian, which bounds its rounding."""
    ascent_step: Vector
    """Minus the Newton step, in the coordinates of the `ParameterTransform`."""
    decrement: Value
    """Twice the decrease that the step predicts."""
    step_norm: Value
    """The step's largest absolute entry among the log and logit coordinates."""
    min_pivot_ratio: Value
    """Positive if the transformed Hessian is positive definite, and small if nearly singular."""


class Problem:
    """The minimisation of a sum of `terms` on the domain of `transform`, for `n` observations."""

    epsilon = EPSILON
    pivot_tolerance = 256 * epsilon
    """The ratio to its diagonal entry below which a pivot is rounding error."""
    to_scalar: Any = np.float64
    """The type on which kernels compute. Python's floats would raise on overflow."""

    def __init__(self, terms: Sequence[Summand], transform: ParameterTransform, n: Value) -> None:
        self.terms, self.transform, self.plan, self.n = terms, transform, transform.plan, n
        self.elimination_term: Term | None = None
        """The only term, if its closed forms may replace some parameters at each iterate."""
        if len(terms) == 1 and isinstance(terms[0], Term) and terms[0].kernel.eliminated_indices:
            self.elimination_term = terms[0]
        self.bounded_indices = [
            i for i, sides in enumerate(transform.bounded_sides) if True in sides
        ]

    def select_samples(self, rows: Value) -> "Problem":
        """Return the problem for `rows` of a batch: an index array, one index, or None for all."""
        if rows is None:
            return self
        terms = [term.select_samples(rows) for term in self.terms]
        if np.ndim(rows) == 0:
            terms = [term for term in terms if not isinstance(term, Term) or term.n > 0]
        selected = Problem(terms, self.transform, take_rows(self.n, rows))
        return selected.replace_transform(self.transform.select_samples(rows))

    def replace_transform(self, transform: ParameterTransform) -> "Problem":
        """Return a copy on `transform`. It eliminates nothing if that could move a frozen value."""
        problem = copy.copy(self)
        problem.transform = transform
        if transform.held_mask or (
            self.elimination_term
            and transform.fixed_indices & {*self.elimination_term.kernel.eliminated_indices}
        ):
            problem.elimination_term = None
        return problem

    def fix_parameters(self, indices: Iterable[int]) -> "Problem":
        """Return a copy in which the parameters at `indices` are also fixed."""
        fixed_indices = self.transform.fixed_indices | {*indices}
        return self.replace_transform(self.transform.fix_parameters(fixed_indices))

    def restore_free_parameters(self, indices: Iterable[int]) -> "Problem":
        """Return a copy in which the parameters at `indices` are no longer fixed."""
        fixed_indices = self.transform.fixed_indices - {*indices}
        return self.replace_transform(self.transform.fix_parameters(fixed_indices))

    def add_term(self, term: Summand) -> "Problem":
        """Return a new problem whose objective also has `term`."""
        return Problem([*self.terms, term], self.transform, self.n)

    def to_scalars(self, theta: Vector) -> Vector:
        """Convert one sample's point with `to_scalar`. A batch is returned unchanged."""
        return theta if type(theta[0]) is np.ndarray else [*map(self.to_scalar, theta)]

    def evaluate_objective(self, theta: Vector) -> Value:
        """Return the objective at `theta`, or infinity where it is undefined."""
        theta = self.to_scalars(theta)
        value = sum(term.evaluate_objective(theta) for term in self.terms)
        return self._mask_invalid(theta, where(self.transform.contains_point(theta), value, np.inf))

    def evaluate_derivatives(self, theta: Vector) -> Derivatives:
        """Return the value and derivatives in θ, by finite differences for terms that have none."""
        return self._sum_derivatives(self.to_scalars(theta))

    def evaluate_iterate(self, theta: Vector) -> NewtonIterate:
        """Return the iterate at `theta`, after its eliminated parameters are solved for."""
        if type(theta[0]) is np.ndarray:
            return self._evaluate_iterate(theta)
        try:  # Python's floats are faster than NumPy's, but raise where those give inf or NaN.
            return self._evaluate_iterate([*map(float, theta)])
        except (ArithmeticError, ValueError):
            return self._evaluate_iterate(self.to_scalars(theta))

    def eliminate_parameters(self, theta: Vector) -> Vector:
        """Return `theta` with the eliminated parameters at their optimum given the others."""
        theta, term = self.to_scalars(theta), self.elimination_term
        if term is None:
            return theta
        return self._apply_closed_forms(term, theta, term.evaluate_sums(theta, False))

    def compute_difference_scales(self, theta: Vector, hessian: Matrix | None) -> Vector:
        """Return, for each parameter, a length over which the objective is smooth; 0 if frozen.

        If `hessian` is given, no length exceeds the standard error from one observation.
        """
        transform = self.transform
        scales, _ = transform.compute_scales(theta)
        for i in range(len(theta)):
            if transform.length_scales and i not in self.bounded_indices:
                scales[i] = transform.length_scales[i]
            if hessian is not None:
                scales[i] = (scales[i] ** -2.0 + abs(hessian[i][i]) / self.n) ** -0.5
        return [
            where(frozen, 0.0, scales[i]) for i, frozen in enumerate(transform.get_frozen_mask())
        ]

    def _sum_derivatives(self, theta: Vector) -> Derivatives:
        exact = [term.evaluate_derivatives(theta) for term in self.terms if term.is_differentiable]
        if len(exact) == len(self.terms):
            return _add_derivatives(exact)
        theta = self.to_scalars(theta)
        numerical_terms = [term for term in self.terms if not term.is_differentiable]
        scales = self.compute_difference_scales(theta, exact[0][2] if exact else None)
        # A positive parameter, such as a mean far from 0, may vary on a far smaller scale than its
        # own size. The curvature that the differences give then shows the step to be too long.
        for _ in range(_MAX_SCALE_REFINEMENTS):
            numerical = [differentiate_summand(term, theta, scales) for term in numerical_terms]
            total = _add_derivatives(exact + numerical)
            refined = self.compute_difference_scales(theta, total[2])
            is_long = [
                new < old / _MAX_SCALE_RATIO for new, old in zip(refined, scales, strict=True)
            ]
            if not any(map(is_any_true, is_long)):
                break
            scales = [*map(where, is_long, refined, scales)]
        return total

    def _evaluate_iterate(self, theta: Vector) -> NewtonIterate:
        term, transform = self.elimination_term, self.transform
        if term and term.is_differentiable:
            sums = term.evaluate_sums(theta, True)
            theta = self._apply_closed_forms(term, theta, sums)
            value, gradient, hessian, magnitudes = term.evaluate_derivatives(theta, sums)
        else:
            theta = self.eliminate_parameters(theta) if term else theta
            value, gradient, hessian, magnitudes = self._sum_derivatives(theta)
        if self.plan.has_dependent_bounds or transform.fixed_indices:
            value = where(transform.contains_point(theta), value, np.inf)
        pulled_gradient, pulled_hessian = transform.pull_back(theta, gradient, hessian)
        factors, min_pivot_ratio = factorize_ldl(pulled_hessian, self.pivot_tolerance)
        ascent_step, decrement = solve_ldl(factors, pulled_gradient)
        step_norm: Value = 0.0
        for i in self.bounded_indices:
            step_norm = maximum(abs(ascent_step[i]), step_norm)
        # The product is NaN if the derivatives are not finite.
        value = self._mask_invalid(theta, value + 0 * decrement)
        return NewtonIterate(
            theta, value, hessian, magnitudes, ascent_step, decrement, step_norm, min_pivot_ratio
        )

    def _apply_closed_forms(self, term: Term, theta: Vector, sums: Vector) -> Vector:
        """Return the eliminated point where it is in the interior, and `theta` elsewhere."""
        solved = term.eliminate_parameters(theta, sums)
        if type(theta[0]) is np.ndarray:
            solved = np.broadcast_arrays(theta[0], *solved)[1:]
        is_interior = self.transform.contains_point(solved)
        if self.plan.has_dependent_bounds:  # Rounding alone may leave 2/3 inside (0, 1 - 1/3).
            for value, scale in zip(solved, self.transform.compute_scales(solved)[0], strict=True):
                is_interior = is_interior & (scale > self.pivot_tolerance * abs(value))
        point: Vector = choose_tree(is_interior, solved, theta)
        return point

    def _mask_invalid(self, theta: Vector, value: Value) -> Value:
        """Return `value`, or infinity where it is not finite or the support excludes some data."""
        transform, is_valid = self.transform, abs(value) < np.inf
        # Rounding may leave an order-statistic estimate's own observation outside the support.
        if self.plan.has_parameter_dependent_support and transform.fixed_indices.isdisjoint(
            self.plan.order_statistic_indices
        ):
            point = self.to_scalars(theta)
            is_valid = is_valid & transform.metadata.contains_extremes(point, *transform.extremes)
        return where(is_valid, value, np.inf)


def _add_derivatives(addends: Sequence[Derivatives]) -> Derivatives:
    total = addends[0]
    for value, gradient, hessian, magnitudes in addends[1:]:
        total = map_leaves(operator.add, total, (value, gradient, hessian, [*map(abs, magnitudes)]))
    return total
