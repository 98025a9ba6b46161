"""The nonparametric MLE of a distribution, under censoring and left truncation."""

from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import FloatArray, IndexArray
from symmle.runtime.data.dataset import Dataset

_MAX_EM_ITERATIONS = 2000
_EM_TOLERANCE = 1e-7
"""The total change in the masses at which the EM algorithm stops: invisible in a plot."""


class EmpiricalDistribution(NamedTuple):
    """Masses on the disjoint intervals (left, right], or on points where the two are equal.

    They sum to less than one if the largest observations are censored.
    """

    left: FloatArray
    right: FloatArray
    mass: FloatArray


def estimate_empirical_distribution(dataset: Dataset) -> EmpiricalDistribution:
    """Return the Kaplan-Meier estimate for one sample, or Turnbull's under interval censoring.

    Under left truncation it is conditional on exceeding the least `entry`.
    """
    table, metadata = dataset.table, dataset.metadata
    x, weights = np.asarray(table.columns[0], float), table.weights_or_ones
    upper = table.columns[1 + len(metadata.known)] if dataset.is_censored else x
    upper = np.where((x < upper) & (upper >= metadata.variables[0].upper), np.inf, upper)
    entry = table.columns[-1] if dataset.is_left_truncated else np.full(len(x), -np.inf)
    # Each observation becomes an interval (lower, upper] that lies above its entry.
    lower = np.where(x == upper, np.nextafter(x, -np.inf), x)
    entry = np.minimum(entry, lower)
    if ((x == upper) | np.isinf(upper)).all():
        return _estimate_kaplan_meier(lower, upper, entry, weights)
    return _estimate_turnbull(lower, upper, entry, weights)


def _estimate_kaplan_meier(
    lower: FloatArray, upper: FloatArray, entry: FloatArray, weights: FloatArray
) -> EmpiricalDistribution:
    """Return the product-limit estimate for exact and right-censored observations."""
    is_exact = np.isfinite(upper)
    event_times, event_indices = np.unique(upper[is_exact], return_inverse=True)

    def sum_weights_before_events(times: FloatArray) -> FloatArray:
        next_event = np.searchsorted(event_times, times, "right")
        return np.cumsum(np.bincount(next_event, weights, len(event_times) + 1), dtype=float)[:-1]

    exit_times = np.where(is_exact, upper, lower)
    at_risk = sum_weights_before_events(entry) - sum_weights_before_events(exit_times)
    survival = np.cumprod(1 - np.bincount(event_indices, weights[is_exact]) / at_risk)
    return EmpiricalDistribution(event_times, event_times, -np.diff(survival, prepend=1.0))


def _estimate_turnbull(
    lower: FloatArray, upper: FloatArray, entry: FloatArray, weights: FloatArray
) -> EmpiricalDistribution:
    """Return the self-consistent masses on the innermost intervals, by the EM algorithm."""
    starts, stops = np.unique(lower), np.unique(np.r_[upper, entry[entry > lower.min()]])
    right = np.unique(stops[np.searchsorted(stops, starts, "right")])
    left = starts[np.searchsorted(starts, right) - 1]
    interval_count = len(right)
    lower_index, upper_index, entry_index = (
        np.searchsorted(right, limits, "right") for limits in (lower, upper, entry)
    )

    def sum_over_ranges(start: IndexArray, stop: IndexArray, values: FloatArray) -> FloatArray:
        """Return for each interval the sum of the `values` whose index range contains it."""
        length = interval_count + 1
        increments = np.bincount(start, values, length) - np.bincount(stop, values, length)
        return np.cumsum(increments, dtype=float)[:-1]

    mass = np.full(interval_count, 1 / interval_count)
    for _ in range(_MAX_EM_ITERATIONS):
        cdf = np.r_[0.0, np.cumsum(mass)]
        probability, entry_survival = (
            cdf[upper_index] - cdf[lower_index],
            cdf[-1] - cdf[entry_index],
        )
        observed = sum_over_ranges(lower_index, upper_index, weights / probability)
        truncated = sum_over_ranges(0 * entry_index, entry_index, weights / entry_survival)
        previous, mass = mass, mass * (observed + truncated) / (mass @ (observed + truncated))
        if abs(mass - previous).sum() < _EM_TOLERANCE:
            break
    left = np.where(np.nextafter(left, np.inf) == right, right, left)
    is_bounded = np.isfinite(right)
    return EmpiricalDistribution(left[is_bounded], right[is_bounded], mass[is_bounded])
