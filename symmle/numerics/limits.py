"""Numerical limits of a function at points where its formula is indeterminate."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from symmle.numerics.array_types import FloatArray, IndexArray

_DIVERGENCE_ATOL, _DIVERGENCE_RTOL = 1e-4, 1e-9
"""A finite limit changes by less than this when a negligible distance to it is doubled."""

_NODES = chebyshev.chebpts1(12)
_COEFFICIENTS_FROM_VALUES = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
_RADII = 0.1 * 4.0 ** -np.arange(24)
"""The function's scale is unknown, so the interval shrinks until the interpolant converges."""
_TARGET_ERROR, _MAX_ERROR = 1e-12, 1e-9
"""Bounds on the last Chebyshev coefficients, relative to the largest."""
CANCELLATION_RADIUS = 2e-3
"""Beyond this distance from a removable singularity, a division by its square loses 6 digits."""


def estimate_limit(near: FloatArray, far: FloatArray) -> FloatArray:
    """Return a one-sided limit, from the values at a negligible distance and at twice that."""
    diverges = abs(near - far) > _DIVERGENCE_ATOL + _DIVERGENCE_RTOL * abs(near)
    return np.where(diverges, (near - far) * np.inf, near)


def interpolate_across_singularity(
    function: Callable[[float, IndexArray], FloatArray], offsets: FloatArray, output_count: int
) -> FloatArray:
    """Return values near a removable singularity, by Chebyshev interpolation from around it.

    Parameters
    ----------
    function
        (offset from the singularity, rows) -> values of shape (len(rows), outputs).
    offsets
        The offset at which each row is evaluated.
    output_count
        The number of columns that `function` returns.

    A row is NaN if no interpolant converges, as at a pole.
    """
    values, errors = (
        np.full((len(offsets), output_count), np.nan),
        np.full(len(offsets), _MAX_ERROR),
    )
    rows = np.arange(len(offsets))
    for radius in _RADII:
        rows = rows[(abs(offsets[rows]) <= radius) & (errors[rows] > _TARGET_ERROR)]
        if not rows.size:
            break
        samples = np.array([function(radius * node, rows) for node in _NODES])
        coefficients = np.tensordot(_COEFFICIENTS_FROM_VALUES, samples, 1)
        magnitudes = abs(coefficients)
        scales = np.maximum(magnitudes.max(axis=0), np.finfo(float).tiny)
        error = (magnitudes[-2:].max(axis=0) / scales).max(axis=-1)
        is_better = error < errors[rows]
        interpolated = chebyshev.chebval(offsets[rows, None] / radius, coefficients, tensor=False)
        values[rows[is_better]], errors[rows[is_better]] = interpolated[is_better], error[is_better]
        # Once the error grows again, cancellation dominates it.
        rows = rows[is_better | (errors[rows] == _MAX_ERROR)]
    return values
