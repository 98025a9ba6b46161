"""Periodic parameters in intervals, which must not be cut at the ends of the declared period."""

import numpy as np

from symmle.numerics.batch_operations import Vector
from symmle.runtime.metadata import ModelMetadata


def unwrap_periodic_parameters(metadata: ModelMetadata, params: Vector, center: Vector) -> Vector:
    """Return `params` with each periodic one shifted to within half a period of `center`."""
    unwrapped = list(params)
    for i, (lower, upper) in metadata.periods.items():
        period = upper - lower
        unwrapped[i] = params[i] - period * np.round((params[i] - center[i]) / period)
    return unwrapped
