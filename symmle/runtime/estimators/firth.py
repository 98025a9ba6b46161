"""Firth's estimator: the root of the score, adjusted to remove the first-order bias.

The equations are ∇L + F b = 0, for the negative log-likelihood L, the expected information F and
the bias b. They are not a gradient in general, so progress is measured by the residual's squared
norm in the metric F⁻¹. Fisher scoring brings a sample near its root, and Newton's method finishes.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import BoolArray, FloatArray
from symmle.numerics.batch_operations import Matrix, Value, Vector, where
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.start_argument import UserStart
from symmle.runtime.estimators.covariance import compute_expected_covariance
from symmle.runtime.estimators.estimate import Estimate
from symmle.runtime.estimators.mle import maximize_likelihood
from symmle.runtime.estimators.preconditions import require_complete_data
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.objective.finite_differences import differentiate_numerically
from symmle.runtime.objective.initial_values import compute_initial_point
from symmle.runtime.objective.likelihood import build_likelihood, build_term
from symmle.runtime.optimize.status import DIVERGES, OK

_MAX_SCORING_ITERATIONS = 200
"""Fisher scoring converges only linearly, and rejected steps count too."""
_NEWTON_THRESHOLD = 1
"""Newton's method takes over below this squared norm: within a standard error of the root."""
_TARGET_SQUARED_NORM, _ACCEPTED_SQUARED_NORM = 1e-22, 1e-14
"""Per observation. The iteration aims for the first, but rounding may stop it at the second."""
_MIN_STEP_LENGTH = 1e-6
"""The line search has stalled below this fraction of the full step."""
_MAX_RELATIVE_STEP = 1e-4
"""The residual also vanishes towards some limits, but there the relative step stays large."""


class ScoreResidual(NamedTuple):
    """The adjusted score at one point. Arrays have the sample as their first axis."""

    squared_norm: FloatArray
    scoring_step: FloatArray
    """F⁻¹ times the residual, which is minus the step of Fisher scoring."""
    residual: FloatArray
    hessian: FloatArray
    """The Hessian of L."""


def solve_adjusted_score(
    kernels: KernelRegistry, dataset: Dataset, method: str, start: UserStart
) -> Estimate:
    """Return the root of the score plus the kernel `method`. `start` is for the initial MLE."""
    require_complete_data(dataset, method)
    equations = AdjustedScore(kernels, dataset, method)
    mle = maximize_likelihood(kernels, dataset, "mle", start)
    if not dataset.metadata.params:
        return mle
    theta, has_converged = equations.find_root(equations.choose_start(mle))
    status = np.where(has_converged, OK, DIVERGES)
    if not dataset.is_batched:
        theta, status = [values[0] for values in theta], status[0]
    cov = compute_expected_covariance(kernels, dataset, theta)
    loglik = -equations.likelihood.evaluate_objective(theta)
    message = "the adjusted score has no root near the MLE"
    return Estimate(theta, theta, status, cov, loglik, explain_failure=lambda: message)


class AdjustedScore:
    """Firth's equations for a dataset. A single sample is treated as a batch of one."""

    def __init__(self, kernels: KernelRegistry, dataset: Dataset, method: str) -> None:
        self.kernels, self.dataset = kernels, dataset
        self.sample_count = dataset.table.shape[0] if dataset.is_batched else 1
        self.adjustment = build_term(kernels, dataset, method)
        self.likelihood = build_likelihood(kernels, dataset)

    def choose_start(self, mle: Estimate) -> Vector:
        """Return the MLE where it is interior, and else the model's default initial point."""
        dataset = self.dataset
        default = compute_initial_point(
            dataset.metadata, dataset.plan, dataset.representative_sample
        )
        default = self.likelihood.transform.move_to_interior(default)
        return [
            np.broadcast_to(where(mle.status == OK, value, fallback), self.sample_count)
            for value, fallback in zip(mle.theta, default, strict=True)
        ]

    def find_root(self, theta: Vector) -> tuple[Vector, BoolArray]:
        """Return the last iterate from `theta`, and whether it is a root, for each sample."""
        problem, n = self.likelihood, self.dataset.n
        current, length = self._evaluate_residual(theta), np.ones(self.sample_count)
        for _ in range(_MAX_SCORING_ITERATIONS):
            is_pending = current.squared_norm > _TARGET_SQUARED_NORM * n
            if not (is_pending & (length > _MIN_STEP_LENGTH)).any():
                break
            point = self._take_step(theta, current, length)
            trial = self._evaluate_residual(point)
            is_better = trial.squared_norm < current.squared_norm
            is_better &= problem.evaluate_objective(point) < np.inf
            theta = [np.where(is_better, new, old) for new, old in zip(point, theta, strict=True)]
            for current_field, trial_field in zip(current, trial, strict=True):
                current_field[is_better] = trial_field[is_better]
            length = np.where(is_better, np.minimum(2 * length, 1.0), length / 4)
        magnitudes = abs(self._compute_scales(theta)) + abs(self._stack_vector(theta))
        is_stationary = (abs(current.scoring_step) <= _MAX_RELATIVE_STEP * magnitudes).all(axis=1)
        return theta, (current.squared_norm < _ACCEPTED_SQUARED_NORM * n) & is_stationary

    def _evaluate_residual(self, theta: Vector) -> ScoreResidual:
        _, gradient, hessian, _ = self.likelihood.evaluate_derivatives(theta)
        adjustment = self.adjustment.evaluate_outputs(theta)
        residual = self._stack_vector([g + a for g, a in zip(gradient, adjustment, strict=True)])
        cov = self._stack_matrix(compute_expected_covariance(self.kernels, self.dataset, theta))
        step = (cov @ residual[..., None])[..., 0]
        return ScoreResidual(np.vecdot(residual, step), step, residual, self._stack_matrix(hessian))

    def _take_step(self, theta: Vector, current: ScoreResidual, length: FloatArray) -> Vector:
        """Return the point after `length` times a step of at most 1 in each log or logit."""
        is_near = (current.squared_norm < _NEWTON_THRESHOLD)[:, None]
        step = np.where(is_near, self._compute_newton_step(theta, current), current.scoring_step)
        step = step / self._compute_scales(theta)
        step_norm = abs(step[:, self.likelihood.bounded_indices]).max(axis=1, initial=1.0)
        return self.likelihood.transform.apply_step(theta, [*step.T], -length / step_norm)

    def _compute_newton_step(self, theta: Vector, current: ScoreResidual) -> FloatArray:
        """Return minus the Newton step. The adjustment is differentiated numerically."""
        hessian_entries = [*np.moveaxis(current.hessian, 0, -1)]
        scales = self.likelihood.compute_difference_scales(theta, hessian_entries)

        def evaluate_adjustment(i: int, points: Vector, rows: Value) -> Value:
            return self.adjustment.select_samples(rows).evaluate_outputs(points)[i]

        gradients = [
            differentiate_numerically(partial(evaluate_adjustment, i), theta, scales)[1]
            for i in range(len(theta))
        ]
        jacobian = current.hessian + self._stack_matrix(gradients)
        is_invertible = np.linalg.slogdet(jacobian)[1] > -np.inf
        jacobian[~is_invertible] = np.eye(len(theta))
        return np.asarray(np.linalg.solve(jacobian, current.residual[..., None])[..., 0], float)

    def _compute_scales(self, theta: Vector) -> FloatArray:
        """Return the derivative of each parameter in its unconstrained coordinate."""
        return self._stack_vector(self.likelihood.transform.compute_scales(theta)[0])

    def _stack_matrix(self, matrix: Matrix) -> FloatArray:
        entries = np.array([[np.full(self.sample_count, entry) for entry in row] for row in matrix])
        return entries.transpose(2, 0, 1)

    def _stack_vector(self, vector: Vector) -> FloatArray:
        return self._stack_matrix([vector])[:, 0]
