"""Derivatives by five-point central differences, for functions with no symbolic derivatives."""

from collections.abc import Callable
from functools import cache

import numpy as np

from symmle.numerics.array_types import FloatArray, IndexArray
from symmle.numerics.batch_operations import Value, Vector
from symmle.runtime.objective.terms import Derivatives, Summand

_RELATIVE_STEP = 4e-3
"""The truncation error, of order step⁴, is then comparable with a quadrature's error over step²."""
_OFFSETS = (-2, -1, 1, 2)


@cache
def _build_stencil(dimension: int) -> tuple[list[tuple[int, int]], FloatArray]:
    """Return the pairs j ≤ i, and the offsets: the centre, then four along each eᵢ or eᵢ + eⱼ."""
    pairs = [(i, j) for i in range(dimension) for j in range(i + 1)]
    axes = np.eye(dimension)
    offsets = [k * np.maximum(axes[i], axes[j]) for i, j in pairs for k in _OFFSETS]
    return pairs, np.array([np.zeros(dimension), *offsets])


def differentiate_numerically(
    function: Callable[[Vector, IndexArray], Value], theta: Vector, scales: Vector
) -> Derivatives:
    """Return the value and derivatives of `function` at `theta`, from one batched call.

    Parameters
    ----------
    function
        Takes a batch of points, and for each point the row of `theta` from which it came.
    scales
        For each parameter, the length over which the function varies. The derivatives in a
        parameter whose scale is 0 are 0.
    """
    pairs, offsets = _build_stencil(len(theta))
    # The subtraction makes each step exactly representable.
    steps = [(x + _RELATIVE_STEP * scale) - x for x, scale in zip(theta, scales, strict=True)]
    points = [(x + offsets[:, i, None] * steps[i]).ravel() for i, x in enumerate(theta)]
    rows = np.tile(np.arange(np.size(theta[0])), len(offsets))
    values = np.broadcast_to(function(points, rows), rows.shape).reshape(-1, *np.shape(theta[0]))
    far_left, left, right, far_right = (values[1 + k :: 4] - values[0] for k in range(4))
    first = dict(zip(pairs, (8 * (right - left) - (far_right - far_left)) / 12, strict=True))
    second = dict(zip(pairs, (16 * (right + left) - (far_right + far_left)) / 12, strict=True))
    steps = [step + (step == 0) for step in steps]
    hessian: list[list[Value]] = [[0.0] * len(theta) for _ in theta]
    for i, j in pairs:
        difference = second[i, i] if i == j else (second[i, j] - second[i, i] - second[j, j]) / 2
        hessian[i][j] = hessian[j][i] = difference / (steps[i] * steps[j])
    gradient = [first[i, i] / step for i, step in enumerate(steps)]
    return values[0], gradient, hessian, [abs(row[i]) for i, row in enumerate(hessian)]


def differentiate_summand(summand: Summand, theta: Vector, scales: Vector) -> Derivatives:
    """Apply `differentiate_numerically` to the value of one term of an objective."""
    is_batched = type(theta[0]) is np.ndarray

    def evaluate_points(points: Vector, rows: IndexArray) -> Value:
        return summand.select_samples(rows if is_batched else None).evaluate_objective(points)

    return differentiate_numerically(evaluate_points, theta, scales)
