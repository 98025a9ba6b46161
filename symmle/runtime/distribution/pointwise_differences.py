"""The log-density's derivatives by finite differences, where they have no closed form."""

from collections.abc import Sequence

import numpy as np

from symmle.numerics.array_types import IndexArray
from symmle.numerics.batch_operations import Value, Vector
from symmle.runtime.distribution.density import select_rows
from symmle.runtime.distribution.pointwise_kernel import PointwiseDensity
from symmle.runtime.objective.finite_differences import differentiate_numerically

_MAX_STEP_REFINEMENTS = 8
_MAX_STEP_RATIO, _STEP_RATIO_TOLERANCE = 1e3, 4.0
"""A refinement changes a step by at most the first factor, and ends them if by under the second."""


def differentiate_log_density(
    kernel: PointwiseDensity, *inputs: Value
) -> tuple[Vector, Sequence[Value]]:
    """Return the score and the flattened observed information, by finite differences.

    Each step is fitted to the derivatives that it gives, and so to its parameter's units.
    """
    first, count = len(kernel.variables), len(kernel.params)
    x, known = inputs[:first], inputs[first + count :]
    row_count = max(map(np.size, inputs))
    theta = np.array([np.broadcast_to(t, row_count) for t in inputs[first : first + count]])
    bounds = kernel.argument_bounds(*inputs[first:])
    max_units = np.array(
        [
            0 * t if symbol.is_integer else np.minimum(t - lower, upper - t)
            for symbol, t, (lower, upper) in zip(kernel.params, theta, bounds, strict=False)
        ]
    )

    def evaluate_log_density(points: Vector, rows: IndexArray) -> Value:
        return kernel.log_density(*select_rows(x, rows), *points, *select_rows(known, rows))

    units = np.minimum(np.maximum(abs(theta), 1.0), max_units)
    for _ in range(_MAX_STEP_REFINEMENTS):
        value, gradient, hessian, curvatures = differentiate_numerically(
            evaluate_log_density, [*theta], [*units]
        )
        # A step that leaves the support gives NaN, and is shortened.
        slopes = gradient / (1 + abs(value))  # They bound a step where the curvature vanishes.
        lengths = np.fmax(np.maximum(slopes**2, curvatures) ** -0.5, 0)
        lengths = np.clip(lengths, units / _MAX_STEP_RATIO, units * _MAX_STEP_RATIO)
        lengths = np.minimum(lengths, max_units)
        is_changed = abs(np.log(lengths / units)) > np.log(_STEP_RATIO_TOLERANCE)
        if not is_changed.any():
            break
        units = np.where(is_changed, lengths, units)
    undefined = np.where(max_units > 0, 0.0, np.nan)
    information = undefined + undefined[:, None] - np.array(hessian)
    return [*(gradient + undefined)], [*information.reshape(count * count, row_count)]
