"""The goodness of a fit on the probability scale: the P-P curve and the Kolmogorov distance.

Each observation is spread uniformly over the range of the fitted cdf in which it is known to lie:
a point if it is exact, and an interval if it is a count or is censored. Under the model, the
mixture of these is the uniform distribution.
"""

import numpy as np

from symmle.numerics.array_types import FloatArray, IndexArray
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.sample import Sample
from symmle.runtime.kernel_names import KernelName
from symmle.runtime.result import Result

_MAX_SAMPLE_SIZE = 20_000
"""A larger sample is thinned, because the cdf at each value takes a quadrature."""
_MIN_INTERVAL_WIDTH = 1e-9
"""A narrower range of the cdf counts as a point, so that no slope is dominated by rounding."""


def compute_pp_curve(fit: Result) -> tuple[FloatArray, FloatArray]:
    """Return the vertices of the P-P curve: the model's probabilities, and the data's fractions."""
    datasets = fit.record.observations.iterate_datasets()
    with np.errstate(all="ignore"):
        ranges = [_compute_cdf_ranges(fit, index, dataset) for index, dataset in datasets]
        lower, upper, weights = np.hstack(ranges)
        fractions, is_point = weights / weights.sum(), upper - lower < _MIN_INTERVAL_WIDTH
        slopes, jumps = np.where(is_point, 0, fractions / (upper - lower)), fractions * is_point
    knots = np.r_[lower, upper]
    order = np.argsort(knots, kind="stable")
    knots, jumps = knots[order], np.r_[jumps, 0 * jumps][order]
    increments = np.r_[0, np.cumsum(np.r_[slopes, -slopes][order])[:-1] * np.diff(knots)]
    return knots.repeat(2), np.cumsum(np.transpose([increments, jumps]))


def compute_ks_distance(fit: Result) -> float:
    """Return the P-P curve's greatest distance from the diagonal; NaN for a joint density.

    For exact data this is the Kolmogorov-Smirnov statistic.
    """
    if len(fit.record.kernels.metadata.variables) != 1:
        return np.nan
    expected, observed = compute_pp_curve(fit)
    return float(np.abs(observed - expected).max())


def _compute_cdf_ranges(fit: Result, index: IndexArray, dataset: Dataset) -> FloatArray:
    """Return three rows: the cdf at each observation's lower and upper limit, and its weight.

    `index` locates the samples of `dataset` in `fit`. The cdf is conditional on left truncation.
    """
    density, table = fit.record.kernels[KernelName.DENSITY], _reduce_sample(dataset.table)
    x, *known = table.columns
    entry = known.pop() if dataset.is_left_truncated else None
    upper = known.pop() if dataset.is_censored else x
    theta = [np.ravel(values)[index] for values in fit.record.estimate.theta]
    if table.is_batched:
        theta = [values[..., None] for values in theta]
    args = [*theta, *(column if np.ptp(column) else column.flat[0] for column in known)]

    def compute_log_survival(limit: FloatArray) -> FloatArray:
        return np.asarray(density.integrate_log_probability(limit, np.inf, args))

    log_entry_survival = 0 if entry is None else compute_log_survival(entry)
    has_intervals = density.integer or dataset.is_censored
    limits = [x - (x == upper) * density.integer, upper] if has_intervals else [x]
    cdfs = [-np.expm1(compute_log_survival(limit) - log_entry_survival) for limit in limits]
    return np.reshape([cdfs[0], cdfs[-1], table.weights_or_ones], (3, -1))


def _reduce_sample(table: Sample) -> Sample:
    """Return evenly spaced order statistics of a large single sample, and any other unchanged."""
    if table.is_batched or table.shape[-1] <= _MAX_SAMPLE_SIZE:
        return table
    order = np.argsort(table.columns[0])
    ranks = (np.arange(_MAX_SAMPLE_SIZE) + 0.5) / _MAX_SAMPLE_SIZE * table.n
    rows = order[np.cumsum(table.weights_or_ones[order]).searchsorted(ranks)]
    return Sample([column[rows] for column in table.columns])
