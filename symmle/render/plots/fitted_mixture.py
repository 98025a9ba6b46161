"""The fitted distribution of one sample, in the form that is comparable with its data."""

import numpy as np

from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Value, Vector
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.inference.fit_record import FitRecord
from symmle.runtime.kernel_names import KernelName

GRID_SIZE = 200
"""The number of points at which a curve is evaluated."""
_MAX_COMPONENT_COUNT = 64
"""Limits the cost of a curve. More distinct rows of known values are subsampled."""


class FittedMixture:
    """The fitted univariate distribution, averaged over the known values of the observations.

    With left truncation it is conditional on exceeding `min_entry`, the smallest `entry`, like
    the empirical distribution. `dataset` is the single sample of `record`.
    """

    def __init__(self, record: FitRecord, dataset: Dataset) -> None:
        table, known_count = dataset.table, len(record.metadata.known)
        self._density = record.kernels[KernelName.DENSITY]
        self._is_discrete = record.metadata.variables[0].integer
        known_columns = table.columns[1 : 1 + known_count]
        known, self._weights = _select_components(known_columns, table.weights_or_ones)
        self._args = [*record.theta[:, 0], *known]
        self.min_entry = table.columns[-1].min() if dataset.is_left_truncated else -np.inf
        self._entry_survival = self._sum_components(
            self._density.integrate_log_probability(self.min_entry, np.inf, self._args)
        )

    def evaluate_density(self, x: FloatArray) -> FloatArray:
        """Return the pdf or pmf at `x`, with NaN at or below `min_entry`."""
        log_densities = self._density.evaluate_log_density(x[:, None], self._args)
        density = self._sum_components(log_densities) / self._entry_survival
        return np.where(x > self.min_entry, density, np.nan)

    def evaluate_cdf(self, x: FloatArray) -> FloatArray:
        """Return the cdf at `x`."""
        log_masses = self._density.integrate_log_probability(self.min_entry, x[:, None], self._args)
        cdf = self._sum_components(log_masses) / self._entry_survival
        return np.where(x > self.min_entry, cdf, 0.0)

    def compute_quantiles(self, probabilities: FloatArray, data_max: float) -> FloatArray:
        """Return the quantiles at the increasing `probabilities`.

        With several components they are interpolated on a grid, which extends to `data_max` if a
        component's quantile is infinite.
        """
        p = self._convert_to_unconditional(probabilities)
        if len(self._weights) == 1:
            return np.asarray(self._density.compute_quantile(p, self._args))
        # The quantiles of a mixture are bracketed by those of its components.
        grid_probabilities = np.r_[p[0], 0.1, 0.5, 0.9, p[-1]]
        x = np.unique(self._density.compute_quantile(grid_probabilities[:, None], self._args))
        x = np.union1d(x[np.isfinite(x)], data_max) if np.isinf(x[-1]) else x
        x = np.union1d(x, self.build_grid(x[0], x[-1]))
        cdf = self._convert_to_unconditional(self.evaluate_cdf(x))
        if self._is_discrete:
            return np.asarray(x[np.minimum(np.searchsorted(cdf, p), len(x) - 1)])
        return np.asarray(np.interp(p, cdf, x))

    def build_grid(self, lower: float, upper: float) -> FloatArray:
        """Return evenly spaced points from `lower` to `upper`: integers, for a pmf."""
        x = np.linspace(lower, upper, GRID_SIZE)
        return np.unique(x.round()) if self._is_discrete else x

    def _convert_to_unconditional(self, cdf: FloatArray) -> FloatArray:
        return np.asarray(1 - self._entry_survival + cdf * self._entry_survival)

    def _sum_components(self, log_values: Value) -> Value:
        """Return the weighted sum of ``exp(log_values)``, whose last axis is the component."""
        return np.sum(np.exp(log_values) * self._weights, axis=-1)


def _select_components(known_columns: Vector, weights: FloatArray) -> tuple[Vector, FloatArray]:
    """Return the columns of the distinct rows of known values, and each row's mixture weight.

    If the rows are too many, return a systematic sample of them with equal weights.
    """
    if not known_columns:
        return [], np.ones(1)
    distinct, inverse = np.unique(np.array(known_columns, float), axis=1, return_inverse=True)
    mixture_weights = np.bincount(inverse.ravel(), weights) / weights.sum()
    if len(mixture_weights) <= _MAX_COMPONENT_COUNT:
        return list(distinct), mixture_weights
    midpoints = (np.arange(_MAX_COMPONENT_COUNT) + 0.5) / _MAX_COMPONENT_COUNT
    indices = np.searchsorted(np.cumsum(mixture_weights), midpoints)
    return list(distinct[:, indices]), np.full(_MAX_COMPONENT_COUNT, 1 / _MAX_COMPONENT_COUNT)
