"""Percentile intervals by the nonparametric bootstrap."""

import warnings
from collections.abc import Iterator

import numpy as np

from symmle.errors import ModelError
from symmle.numerics.array_types import FloatArray
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.sample import BATCH_OBSERVATION_COUNT, LARGE_SAMPLE_SIZE, Sample
from symmle.runtime.inference.fit_record import FitRecord
from symmle.runtime.inference.periodic import unwrap_periodic_parameters
from symmle.runtime.inference.quantity import Quantity
from symmle.runtime.optimize.status import is_success

Seed = int | np.random.Generator | None

_MAX_BATCHED_ROW_COUNT = LARGE_SAMPLE_SIZE // 4
"""Longer resamples are fitted one at a time, since batching then saves little overhead."""


def compute_bootstrap_intervals(
    record: FitRecord, quantities: list[Quantity], level: float, reps: int, rng: Seed
) -> FloatArray:
    """Return the endpoints, of shape (quantity, side, sample), from `reps` resamples each."""
    generator = np.random.default_rng(rng)
    if not record.metadata.variables:
        raise ModelError("the bootstrap needs observations, but this likelihood has no variables")
    endpoints = np.full((len(quantities), 2, len(record.loglik)), np.nan)
    tails, resample_count, failure_count = [(1 - level) / 2, (1 + level) / 2], 0, 0
    for sample_indices, dataset in record.iterate_datasets():
        for row, index in enumerate(sample_indices):
            estimate = record.params[:, index]
            if np.isnan(estimate).all():
                continue
            single = dataset.select_rows(row) if dataset.is_batched else dataset
            replicates = _fit_resamples(record, single, reps, generator)
            resample_count += reps
            failure_count += reps - replicates.shape[1]
            if dataset.plan.periodic_indices:
                replicates[:] = unwrap_periodic_parameters(
                    record.metadata, [*replicates], [*estimate]
                )
            for i, quantity in enumerate(quantities if replicates.size else ()):
                values = quantity.evaluate_points(replicates)
                endpoints[i, :, index] = np.quantile(values, tails, method="inverted_cdf")
    if failure_count:
        message = (
            f"{failure_count} of {resample_count} resamples have no estimate and are omitted,"
            " so the intervals may be too short"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    return endpoints


def _fit_resamples(
    record: FitRecord, dataset: Dataset, reps: int, rng: np.random.Generator
) -> FloatArray:
    """Return a column of parameters for each resample of `dataset` that has an estimate."""
    kernels, blocks = record.kernels, []
    has_sampling_weights = record.has_sampling_weights
    for table in _generate_resamples(dataset.table, has_sampling_weights, reps, rng):
        resampled = Dataset(
            dataset.metadata, dataset.plan, table, dataset.is_censored, dataset.is_left_truncated
        )
        estimate = kernels[record.method].run(kernels, resampled, record.method, None)
        count = table.shape[0] if table.is_batched else 1
        status, *params = (np.full(count, entry) for entry in (estimate.status, *estimate.params))
        blocks.append(np.array(params, float)[:, is_success(status)])
    return np.hstack(blocks)


def _generate_resamples(
    table: Sample, has_sampling_weights: bool, reps: int, rng: np.random.Generator
) -> Iterator[Sample]:
    """Yield `reps` resamples in batches. A row keeps its censoring, entry and known values.

    A sampling weight stays with its row. A frequency weight sets how often the row is drawn.
    """
    (row_count,) = table.shape
    batch_size = 1 if row_count > _MAX_BATCHED_ROW_COUNT else BATCH_OBSERVATION_COUNT // row_count
    for first in range(0, reps, batch_size):
        shape = () if batch_size == 1 else (min(batch_size, reps - first),)
        if table.weights is None or has_sampling_weights:
            yield table.select_rows(rng.integers(row_count, size=(*shape, row_count)))
        else:
            draw_count = max(round(table.n), 1)
            counts = rng.multinomial(draw_count, np.asarray(table.weights, float) / table.n, shape)
            columns = [np.broadcast_to(column, counts.shape) for column in table.columns]
            yield Sample(columns, counts * (table.n / draw_count)).filter_rows(counts > 0)
