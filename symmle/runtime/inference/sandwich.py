"""The sandwich covariance J⁻¹ (Σ w² s sᵀ) J⁻¹, from each row's weight w and score s."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from symmle.numerics.array_types import BoolArray, FloatArray
from symmle.numerics.batch_operations import Matrix, Vector, stack_entries
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.sample import BLOCK_SIZE, Sample
from symmle.runtime.kernel import Kernel, KernelRegistry
from symmle.runtime.metadata import ModelMetadata
from symmle.runtime.objective.finite_differences import differentiate_summand
from symmle.runtime.objective.likelihood import build_likelihood
from symmle.runtime.objective.terms import Term
from symmle.runtime.plan import SolverPlan


def compute_sandwich_covariance(
    kernels: KernelRegistry, dataset: Dataset, theta: Vector, inverse_information: Matrix
) -> Matrix:
    """Return the covariance of the estimate `theta`, given J⁻¹ as `inverse_information`.

    A parameter with NaN in `inverse_information` is treated as constrained, and keeps NaN.
    """
    if not theta:
        return inverse_information
    batch_shape = dataset.table.shape[:-1]
    point = [np.full(batch_shape, value, float)[()] for value in theta]
    bread = stack_entries(inverse_information, batch_shape)
    variances = np.moveaxis(np.diagonal(bread, axis1=-2, axis2=-1), -1, 0)
    is_constrained = np.isnan(variances)
    if is_constrained.all():
        return inverse_information
    problem = build_likelihood(kernels, dataset)
    problem = problem.replace_transform(
        problem.transform.mark_held_parameters(list(is_constrained))
    )
    curvatures = [[1 / variance] * len(point) for variance in variances]
    scales = problem.compute_difference_scales(point, curvatures)
    influence = np.where(np.isnan(bread), 0.0, bread)
    if dataset.plan.has_dependent_bounds and is_constrained.any():
        jacobian = problem.transform.compute_jacobian(point)
        influence = _compute_tangents(jacobian, is_constrained) @ influence
    part_kernels = {name: kernels[name] for name, _, _ in dataset.components}
    scorer = RowScorer(
        dataset.metadata, dataset.plan, part_kernels, dataset.is_censored, dataset.is_left_truncated
    )
    (covariance,) = dataset.table.reduce_blocks(
        partial(_sum_influences, scorer, point, scales, influence)
    )
    covariance = np.where(np.isnan(bread), np.nan, covariance)
    return [list(row) for row in np.moveaxis(covariance, (-2, -1), (0, 1))]


@dataclass(frozen=True)
class RowScorer:
    """Computes each row's score, by treating the row as a separate sample in a batch.

    It contains no data, so that it can be sent to the workers of a distributed table.
    """

    metadata: ModelMetadata
    plan: SolverPlan
    kernels: Mapping[str, Kernel]
    is_censored: bool
    is_left_truncated: bool

    def compute_scores(self, table: Sample, theta: Vector, scales: Vector) -> FloatArray:
        """Return the scores, of shape (*table.shape, parameter). `scales` set difference steps."""
        columns = [np.reshape(column, (-1, 1)) for column in table.columns]
        points, row_scales = (
            np.array([np.broadcast_to(np.expand_dims(v, -1), table.shape).ravel() for v in vector])
            for vector in (theta, scales)
        )
        scores = np.zeros(points.shape)
        for start in range(0, len(columns[0]), BLOCK_SIZE):
            block = slice(start, start + BLOCK_SIZE)
            rows = Sample([column[block] for column in columns])
            batch = Dataset(
                self.metadata, self.plan, rows, self.is_censored, self.is_left_truncated
            )
            for name, part, sign in batch.components:
                term, point = Term(self.kernels[name], part, sign), list(points[:, block])
                if term.is_differentiable:
                    gradient = term.evaluate_derivatives(point)[1]
                else:
                    gradient = differentiate_summand(term, point, list(row_scales[:, block]))[1]
                for score, entry in zip(scores, gradient, strict=True):
                    score[block] -= entry
        return scores.T.reshape(*table.shape, -1)


def _sum_influences(
    scorer: RowScorer, theta: Vector, scales: Vector, influence: FloatArray, table: Sample
) -> list[FloatArray]:
    """Return Σ u uᵀ for u = w J⁻¹ s. Unlike a product of three matrices, it stays semidefinite."""
    scores = scorer.compute_scores(table, theta, scales)
    # The score of a constrained parameter may be infinite, or undefined.
    scores = np.where(np.expand_dims(influence.any(axis=-1), -2), scores, 0.0)
    rows = table.weights_or_ones[..., None] * scores @ influence
    return [rows.mT @ rows]


def _compute_tangents(jacobian: Matrix, is_constrained: BoolArray) -> FloatArray:
    """Return ∂θ/∂(free parameters), where a constrained parameter follows a dependent bound."""
    matrix = stack_entries(jacobian, is_constrained.shape[1:])
    identity = np.eye(len(is_constrained))
    tangents = np.zeros(matrix.shape)
    for j in reversed(range(len(is_constrained))):  # Back substitution: the Jacobian is triangular.
        column = matrix[..., j] - (tangents @ matrix[..., j, None])[..., 0]
        column = np.where(identity[j], 1.0, column / matrix[..., j, j, None])
        tangents[..., j] = np.where(is_constrained[j][..., None], 0.0, column)
    return tangents
