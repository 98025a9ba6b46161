"""The geometry of kinks that depend on several parameters, as in quantile regression.

A *switching function* is an expression at whose zero one observation's log-density changes formula.
"""

from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import BoolArray, FloatArray
from symmle.numerics.batch_operations import Value
from symmle.runtime.data.sample import Sample
from symmle.runtime.objective.problem import Problem

RANK_TOLERANCE = 1e-9
"""A smaller singular value of a Jacobian with unit columns is treated as 0."""
_DIFFERENCE_STEP = 1e-3
"""A relative step. It can be long, since switching functions are usually linear."""


class SearchBasis(NamedTuple):
    axes: FloatArray
    """As columns, steps that change the switching functions equally and orthogonally."""
    is_null: BoolArray
    """For each column, whether it changes no switching function instead."""


class SwitchingFunctions:
    """The switching functions of one sample, as functions of the parameters in `indices`.

    A point `theta` has an entry for every parameter, and a step has one for each of `indices`.
    """

    def __init__(self, problem: Problem, sample: Sample, indices: list[int]) -> None:
        self.problem, self.indices = problem, indices
        self.columns = [np.asarray(column, float) for column in sample.columns]
        sides = problem.transform.bounded_sides
        self.length_scales = np.array(problem.transform.length_scales or [1.0] * len(sides), float)
        self.is_bounded = np.array([any(pair) for pair in sides])
        self.finite_bounds = [(i, side) for i in indices for side in (0, 1) if sides[i][side]]
        """Pairs of a parameter's index and 0 for its lower bound, or 1 for its upper bound."""

    def evaluate_switches(self, theta: FloatArray) -> FloatArray:
        """Return the value of each switching function for each observation."""
        evaluate = self.problem.transform.metadata.evaluate_switching_functions
        assert evaluate is not None
        return np.ravel(evaluate(theta, *self.columns))

    def evaluate_constraints(self, theta: Value) -> FloatArray:
        """Return the switching functions, followed by the signed distances to `finite_bounds`."""
        bounds = self.problem.transform.get_bounds(theta)
        distances = [theta[i] - bounds[i][side] for i, side in self.finite_bounds]
        return np.concatenate([self.evaluate_switches(theta), distances])

    def compute_jacobian(self, theta: FloatArray) -> FloatArray:
        """Return the Jacobian of `evaluate_constraints`, by central differences."""
        scales = np.where(self.is_bounded & (theta != 0), theta, abs(theta) + self.length_scales)
        columns = [
            (self.evaluate_constraints(theta + step) - self.evaluate_constraints(theta - step))
            / (2 * step.sum())
            for step in np.diag(_DIFFERENCE_STEP * scales)[self.indices]
        ]
        jacobian: FloatArray = np.nan_to_num(np.transpose(columns), posinf=0.0, neginf=0.0)
        return jacobian

    def compute_basis(self, theta: FloatArray) -> SearchBasis:
        """Return steps that each change a switching function by about its median magnitude."""
        values = np.nan_to_num(self.evaluate_switches(theta))
        jacobian = self.compute_jacobian(theta)[: len(values)]
        norms = np.linalg.norm(jacobian, axis=0)
        norms = np.where(norms > 0, norms, 1.0)
        padded = np.vstack([jacobian / norms, np.zeros((len(norms),) * 2)])
        _, singular_values, rotation = np.linalg.svd(padded, full_matrices=False)
        is_null = singular_values <= RANK_TOLERANCE
        length = np.median(abs(values)) * len(values) ** 0.5 or 1.0
        axes = length * rotation.T / np.where(is_null, 1.0, singular_values) / norms[:, None]
        return SearchBasis(axes, is_null)

    def apply_step(self, theta: FloatArray, step: FloatArray) -> FloatArray:
        """Return `theta` plus `step`. A matrix of steps gives a matrix of points, as columns."""
        points: FloatArray = np.add.outer(theta, np.zeros(step.shape[1:]))
        points[self.indices] += step
        return points

    def evaluate_objective(self, theta: FloatArray) -> Value:
        """Return the objective, after solving for the parameters that have closed forms."""
        return self.problem.evaluate_objective(self.problem.eliminate_parameters([*theta]))
