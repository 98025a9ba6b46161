"""The range of a function of one parameter over an interval of that parameter."""

import numpy as np

from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Vector
from symmle.runtime.inference.quantity import Quantity

_MAX_GRID_COUNT = 20
"""Each grid is about 4 times as fine as the last, so the final spacing is about 1e-12."""
_GRID_FRACTIONS = np.r_[1e-5, np.arange(1, 8) / 8, 1 - 1e-5][:, None]
"""Interior grid points. The outer two detect an extremum just inside an endpoint."""
_POLE_GROWTH = 1e3
"""An extremum that grows by this factor over the second half of the grids is a pole."""


def compute_quantity_range(quantity: Quantity, params: Vector, interval: FloatArray) -> FloatArray:
    """Return the minimum and the maximum of a quantity that depends on one parameter.

    `interval` contains that parameter's two endpoints for each entry of the estimates `params`.
    """
    return np.array([_find_extremum(quantity, params, interval, sign) for sign in (-1, 1)])


def _find_extremum(
    quantity: Quantity, params: Vector, interval: FloatArray, sign: int
) -> FloatArray:
    """Return the minimum (`sign` = -1) or the maximum (1), by successive grid refinement."""
    (i,), (lower, upper) = quantity.parameter_indices, interval
    center, columns, history = params[i], np.arange(interval.shape[1]), []
    for _ in range(_MAX_GRID_COUNT):
        # Points are spaced evenly in angle, so that an endpoint may be infinite.
        scale = np.where(upper - lower < np.inf, upper - lower + 1e-300, abs(center) + 1)
        first, last = np.arctan((lower - center) / scale), np.arctan((upper - center) / scale)
        interior = center + scale * np.tan(first + _GRID_FRACTIONS * (last - first))
        grid = np.vstack([lower, interior, upper])
        values = quantity.evaluate_points(np.broadcast_arrays(*params[:i], grid, *params[i + 1 :]))
        best = np.where(np.isnan(values), -np.inf, sign * values).argmax(axis=0)
        extremum: FloatArray = values[best, columns]
        if ((extremum == values[0]) | (extremum == values[-1])).all():
            return extremum
        history.append(extremum)
        lower, center, upper = (
            grid[np.clip(best + offset, 0, len(grid) - 1), columns] for offset in (-1, 0, 1)
        )
    is_pole = abs(extremum) > _POLE_GROWTH * abs(history[_MAX_GRID_COUNT // 2])
    return np.where(is_pole, sign * np.inf, extremum)
