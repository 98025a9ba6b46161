"""A smooth increasing map from the real line onto an interval.

It is logistic if both ends are finite, exponential if one is, and the identity otherwise. In an
array of intervals, an end is treated as finite for all of them if it is finite for any.
"""

import numpy as np

from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Value


def map_from_real_line(t: FloatArray, lower: Value, upper: Value) -> tuple[FloatArray, Value]:
    """Return the image x of `t` in the interval from `lower` to `upper`, and log(dx/dt)."""
    has_lower, has_upper = np.isfinite(lower).any(), np.isfinite(upper).any()
    if has_lower and has_upper:
        odds = np.exp(-np.abs(t))
        distance = (upper - lower) * odds / (1 + odds)
        return np.where(t < 0, lower + distance, upper - distance), np.log(distance / (1 + odds))
    if has_lower or has_upper:
        return (lower + np.exp(t), t) if has_lower else (upper - np.exp(-t), -t)
    return t, 0.0


def map_to_real_line(x: Value, lower: Value, upper: Value) -> FloatArray:
    """Return the t that `map_from_real_line` maps to `x`."""
    has_lower, has_upper = np.isfinite(lower).any(), np.isfinite(upper).any()
    log_from_lower = np.log(x - lower) if has_lower else 0.0
    log_from_upper = np.log(upper - x) if has_upper else 0.0
    return np.asarray(log_from_lower - log_from_upper if has_lower or has_upper else x)
