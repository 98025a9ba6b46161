"""The message length when the coding region is limited to the width of the prior.

The parameters' conditional cdfs map the prior to the uniform distribution on a unit cube. In those
coordinates, each principal axis of the coding region is at most 1 long. With one parameter, the
region's length there is h V, and the limit is a width of 1/h.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import lambertw

from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import (
    EPSILON,
    Matrix,
    Value,
    Vector,
    is_any_true,
    maximum,
    minimum,
    stack_entries,
    where,
)
from symmle.numerics.linear_algebra import compute_inner_product
from symmle.runtime.estimators.prior import PriorKernel

_PIVOT_STEP = 1e-6
"""The step of a finite difference, as a fraction of the parameter's scale."""
_MIN_RELATIVE_STEP = 256 * EPSILON
"""Keeps the step above the rounding error of the parameter."""
_MAX_CDF_CHANGE = 1e-4
"""A step that changes a conditional cdf by more has too large a truncation error."""
_STEP_REDUCTION_FACTOR, _MAX_STEP_REDUCTIONS = 100, 6
"""Together these reduce `_PIVOT_STEP` to the rounding error."""


class CodingKernel(PriorKernel):
    """A kernel whose prior limits the coding region. These members exist if the prior is proper."""

    lattice_constant: float
    evaluate_log_conditionals: Callable[..., Vector]
    """(theta, known values) -> each parameter's log prior density, given those before it."""
    evaluate_pivots: Callable[..., Vector] | None = None
    """(theta, known values) -> a monotone function of each conditional cdf; None if the
    parameters are independent."""


class CodingPoint(NamedTuple):
    """An estimate, with what determines its coding region."""

    theta: Vector
    known: Vector
    cov: Matrix
    """The inverse of the expected information."""
    bounds: Matrix


class CodingAxes(NamedTuple):
    """The principal axes of the second-order coding region. Samples are on the first array axis."""

    lengths: FloatArray
    """Relative to the prior's width. Their product is h V."""
    directions: FloatArray
    """In the parameters' coordinates, as columns of unit Fisher norm."""
    log_mass: FloatArray
    """log(h V)."""


def compute_coding_axes(
    kernel: CodingKernel, point: CodingPoint, threshold: float
) -> CodingAxes | None:
    """Return the axes at `point`, or None if no sample can have one longer than `threshold`.

    The entries of a sample that cannot have such an axis are 0.
    """
    log_densities = kernel.evaluate_log_conditionals(point.theta, *point.known)
    densities = [np.exp(log_density) for log_density in log_densities]
    slopes: Matrix = [[]] * len(densities)
    if kernel.evaluate_pivots:
        slopes = _differentiate_cdfs(kernel.evaluate_pivots, point, densities)
    # The sum of the axes' squared lengths bounds the longest, and is cheap for a single sample.
    trace = _compute_trace(point.cov, densities, slopes)
    is_candidate = (trace > kernel.lattice_constant * threshold**2) & (trace < np.inf)
    if not is_any_true(is_candidate):
        return None
    size, count = len(point.theta), np.size(point.theta[0])
    rows = np.flatnonzero(is_candidate)
    covariance = stack_entries(point.cov, (count,))
    errors = np.sqrt(covariance.diagonal(0, 1, 2))
    jacobian = stack_entries(densities, (count,))[..., None] * np.eye(size)
    for i, row in enumerate(slopes):
        jacobian[:, i, : len(row)] = stack_entries(row, (count,))
    # The correlation matrix has a well-conditioned square root whatever the parameters' units.
    scales = errors[rows, :, None]
    eigenvalues, eigenvectors = np.linalg.eigh(covariance[rows] / scales / scales.mT)
    root = scales * eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))[:, None]
    _, singular_values, rotation = np.linalg.svd(jacobian[rows] @ root)
    axes = CodingAxes(np.zeros((count, size)), np.zeros((count, size, size)), np.zeros(count))
    axes.lengths[rows] = singular_values / np.sqrt(kernel.lattice_constant)
    axes.directions[rows] = root @ rotation.mT
    # The logarithms stay finite in a tail of the prior, where a density underflows.
    log_widths = np.log(errors[rows] * np.sqrt(eigenvalues / kernel.lattice_constant))
    axes.log_mass[rows] = (stack_entries(log_densities, (count,))[rows] + log_widths).sum(1)
    return axes


def compute_second_order_excess(axes: CodingAxes, hessian: Matrix | None = None) -> Value:
    """Return the increase in the wf87 length, or in the wf87obs length given its `hessian`."""
    curvature: Value = 1.0
    if hessian is not None:
        observed = stack_entries(hessian, (len(axes.lengths),))
        curvature = (axes.directions * (observed @ axes.directions)).sum(1)
    ratio = np.maximum(axes.lengths, 1)
    return np.where(ratio > 1, np.log(ratio) + curvature * (ratio**-2 - 1) / 2, 0).sum(1)


def compute_fourth_order_excess(axes: CodingAxes, penalty: Value) -> Value:
    """Return the increase in the fourth-order length, which is L + `penalty` without the limit."""
    # The optimal u solves c u² = 1 - u, so the cost of each axis is (1/2 + u/2 - log u)/2.
    cost = 2 * (penalty + axes.log_mass)[:, None] / axes.lengths.shape[1]
    u = -2 * lambertw(-np.exp(0.5 - cost) / 2).real
    fraction = np.minimum(1 / (u * axes.lengths**2), 1)
    excess = u * (fraction - 1) + (1 - u) * (fraction**2 - 1) / 2 - np.log(fraction)
    return np.where(fraction < 1, excess / 2, 0).sum(1)


def _compute_trace(cov: Matrix, densities: Vector, slopes: Matrix) -> Value:
    """Return tr(J cov Jᵀ), where J has `densities` on its diagonal and `slopes` below it."""
    trace: Value = 0.0
    for i, (row, density) in enumerate(zip(slopes, densities, strict=True)):
        trace = trace + density * density * cov[i][i]
        for j, slope in enumerate(row):
            cross_terms = 2 * density * cov[i][j] + compute_inner_product(row, cov[j][:i])
            trace = trace + slope * cross_terms
    return trace


def _differentiate_cdfs(
    evaluate_pivots: Callable[..., Vector], point: CodingPoint, densities: Vector
) -> Matrix:
    """Return the derivatives of each parameter's conditional cdf in the earlier parameters."""
    theta, known, cov, bounds = point
    origin = evaluate_pivots(theta, *known)
    slopes: list[list[Value]] = [[0.0] * i for i in range(len(theta))]
    ratios: dict[int, Value] = {}  # Each cdf's derivative with respect to its pivot.
    for j in reversed(range(len(theta))):
        value, (lower, upper) = theta[j], bounds[j]
        scale = minimum(minimum(cov[j][j] ** 0.5, 1 / densities[j]), upper - lower)
        length, inward = _PIVOT_STEP * scale, where(upper - value < value - lower, -1, 1)
        for _ in range(_MAX_STEP_REDUCTIONS):
            shifted = value + inward * maximum(length, _MIN_RELATIVE_STEP * abs(value))
            values = evaluate_pivots([*theta[:j], shifted, *theta[j + 1 :]], *known)
            step = shifted - value
            ratios[j] = densities[j] * step / (values[j] - origin[j])
            is_too_long: Value = False
            for i in range(j + 1, len(theta)):
                change = ratios[i] * (values[i] - origin[i])
                # Far in a tail a cdf is constant in double precision, and the ratio is 0/0.
                slopes[i][j] = where(abs(change) < np.inf, change / step, 0.0)
                is_too_long = is_too_long | (abs(change) > _MAX_CDF_CHANGE)
            if not is_any_true(is_too_long):
                break
            # A narrow conditional distribution needs a shorter step in an earlier parameter.
            length = where(is_too_long, length / _STEP_REDUCTION_FACTOR, length)
    return slopes
