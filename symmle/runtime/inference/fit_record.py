"""An estimate with its model and data: the input of all inference after a fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from symmle.errors import DataError
from symmle.numerics.array_types import FloatArray, IndexArray
from symmle.numerics.batch_operations import EPSILON, Value, Vector
from symmle.runtime.data.arguments import WeightType
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.observations import Observations
from symmle.runtime.data.sample import LARGE_SAMPLE_SIZE
from symmle.runtime.estimators.estimate import Estimate
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.metadata import ModelMetadata
from symmle.runtime.objective.likelihood import build_likelihood

_LOGLIK_RTOL = 1e-12
"""Unchanged data reproduce their log-likelihood to this relative error, unless terms cancel."""
_NOISE_PROBE_ULPS, _NOISE_FACTOR = (-7, -3, 3, 7), 8
"""Where they cancel, the rounding error is measured by perturbing the estimate."""


@dataclass(eq=False)
class FitRecord:
    """The array properties have one entry per sample along their last axis, even for one sample."""

    kernels: KernelRegistry
    observations: Observations
    method: str
    estimate: Estimate
    """Scalars for one sample, and flat arrays for many."""
    n: Value

    @property
    def metadata(self) -> ModelMetadata:
        return self.kernels.metadata

    @property
    def has_sampling_weights(self) -> bool:
        """Whether the likelihood is a pseudo-likelihood, with a sandwich covariance."""
        return self.observations.weight_type == WeightType.SAMPLING

    @cached_property
    def params(self) -> FloatArray:
        return self._convert_to_array(self.estimate.params, 1)

    @cached_property
    def theta(self) -> FloatArray:
        """The same point as `params`, but just inside any boundary."""
        return self._convert_to_array(self.estimate.theta, 1)

    @cached_property
    def cov(self) -> FloatArray:
        return self._convert_to_array(self.estimate.cov, 2)

    @cached_property
    def loglik(self) -> FloatArray:
        return self._convert_to_array(self.estimate.loglik, 0)

    @property
    def stderr(self) -> FloatArray:
        return np.sqrt(self.cov.diagonal().T)

    def reshape_to_result(self, flat: Value) -> Value:
        """Return a copy of `flat`: a float for one sample, or an array of the results' shape."""
        shape = self.observations.shape
        return np.array(flat).reshape(shape) if shape else float(flat[0])

    def iterate_datasets(self) -> Iterator[tuple[IndexArray, Dataset]]:
        """Yield each dataset after its samples' indices. Raise if the data have changed."""
        columns = self.observations.table.columns
        may_be_shared = bool(columns) and columns[0].size > LARGE_SAMPLE_SIZE
        try:
            for index, dataset in self.observations.iterate_datasets():
                if may_be_shared and not self._is_unchanged(index, dataset):
                    raise DataError
                yield np.atleast_1d(index), dataset
        except ValueError as error:  # Changed values may also fail validation.
            raise DataError(
                "the data have changed since they were fitted, and were too large to copy;"
                " fit them again"
            ) from error

    def get_known_values(self) -> list[Value]:
        """Return each known value: a float if all observations share it, or else its column."""
        first = len(self.metadata.variables)
        indices = range(first, first + len(self.metadata.known))
        with np.errstate(all="ignore"):
            tables = [dataset.table for _, dataset in self.iterate_datasets()] if indices else []
        columns = [np.concatenate([np.ravel(t.columns[i]) for t in tables]) for i in indices]
        return [float(column[0]) if np.ptp(column) == 0 else column for column in columns]

    def _convert_to_array(self, values: Value, parameter_axis_count: int) -> FloatArray:
        shape = (len(self.estimate.params),) * parameter_axis_count
        return np.array(values, float).reshape(*shape, np.size(self.estimate.loglik))

    def _is_unchanged(self, index: Value, dataset: Dataset) -> bool:
        terms = build_likelihood(self.kernels, dataset).terms

        def evaluate_loglik(theta: Vector) -> Value:
            return -sum(term.evaluate_objective(list(theta)) for term in terms)

        theta, expected = self.theta[:, index], self.loglik[index]
        actual, tolerance = evaluate_loglik([*theta]), _LOGLIK_RTOL * (dataset.n + abs(expected))
        error = abs(actual - expected)
        is_equal = (error <= tolerance) | (actual == expected) | np.isnan(expected)
        if not np.all(is_equal):
            probes = ([*theta * (1 + ulps * EPSILON)] for ulps in _NOISE_PROBE_ULPS)
            noise = np.nan_to_num([abs(evaluate_loglik(p) - actual) for p in probes], posinf=0)
            is_equal = is_equal | (error <= _NOISE_FACTOR * noise.max(axis=0))
        return bool(np.all(is_equal))
