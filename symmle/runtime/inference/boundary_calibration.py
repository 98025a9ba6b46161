"""The distribution of the likelihood ratio where an endpoint of the support meets the data.

In the limit experiment the error of a function of the parameters is σZ + Σ c_j E_j. Z is standard
normal and comes from the regular directions. Each E_j is standard exponential: the log-likelihood
that is gained as an active endpoint moves from its true value to the nearest observation. The
likelihood ratio is χ² with 1 degree of freedom if every c_j is 0, with 2 if σ is 0 and one endpoint
is involved, and with 4 for the width of a uniform distribution.
"""

from typing import NamedTuple

import numpy as np
import scipy.special

from symmle.numerics.array_types import BoolArray, FloatArray
from symmle.numerics.batch_operations import Vector
from symmle.runtime.inference.quantity import Quantity
from symmle.runtime.optimize.active_constraints import ActiveSet, stack_finite_entries

_NEGLIGIBLE_COEFFICIENT = 1e-6
"""A smaller scaled c_j is treated as rounding error, and set to 0."""
_MIN_SIGMA = 1e-12
"""The tail probability divides by σ."""
_TIE_PERTURBATION = 1e-3
"""Separates equal coefficients in the partial fractions. Its effect is of second order."""
_BISECTION_COUNT = 60
"""Enough to resolve a root to double precision."""


class ErrorDecomposition(NamedTuple):
    """σ and the c_j of each sample, scaled so that the largest of σ and the |c_j| is 1."""

    sigma: FloatArray
    coefficients: FloatArray

    @property
    def is_nonregular(self) -> BoolArray:
        """Whether an endpoint of the support contributes most of the error."""
        return self.sigma < 1


def decompose_error(active: ActiveSet, quantity: Quantity, theta: Vector) -> ErrorDecomposition:
    """Return σ and the c_j of `quantity`, at the maximum `theta` with the constraints `active`."""
    entries = quantity.compute_gradient(theta, [*active.scales.T])
    gradient = stack_finite_entries(entries, (len(active.scales),))
    sigma = np.sqrt(abs(np.einsum("si,sij,sj->s", gradient, active.covariance, gradient)))
    slopes = np.einsum("si,sij->sj", gradient, active.directions)
    is_binding = active.is_support & (active.multipliers > 0)
    coefficients = np.where(is_binding, slopes / active.multipliers, 0.0)
    largest = np.maximum(sigma, abs(coefficients).max(axis=1))
    coefficients = np.nan_to_num(coefficients / largest[:, None])
    coefficients[abs(coefficients) < _NEGLIGIBLE_COEFFICIENT] = 0.0
    sigma = np.nan_to_num(sigma / largest, nan=1.0).clip(_MIN_SIGMA)
    return ErrorDecomposition(sigma, coefficients)


def calibrate_roots(error: ErrorDecomposition, z_scores: FloatArray) -> FloatArray:
    """Return, for each sample, the likelihood root whose interval has the coverage P(|Z| < z)."""
    sigma, coefficients = error
    if not coefficients.any():
        return z_scores
    alpha = 2 * scipy.special.ndtr(-z_scores)
    mirrored = ErrorDecomposition(sigma, -coefficients)
    lower, upper = 0 * z_scores, 2 * z_scores + 2 * coefficients.shape[1]
    for _ in range(_BISECTION_COUNT):
        middle = (lower + upper) / 2
        is_short = _compute_tail(error, middle) + _compute_tail(mirrored, middle) > alpha
        lower, upper = np.where(is_short, middle, lower), np.where(is_short, upper, middle)
    return np.where(coefficients.any(axis=1), upper, z_scores)


def _compute_tail(error: ErrorDecomposition, roots: FloatArray) -> FloatArray:
    """Return the probability that the error exceeds the interval's upper endpoint for `roots`."""
    sigma, coefficients = error
    # The profile is quadratic until its slope is 1 / max c_j, and then linear.
    largest = abs(coefficients.max(axis=1).clip(0))
    z = np.minimum(sigma / largest, roots)
    endpoint = (sigma * z + largest * (roots**2 - z**2) / 2)[:, None]

    is_used, size = coefficients != 0, coefficients.shape[1]
    ranks = np.cumsum(is_used, axis=1) - (is_used.sum(axis=1, keepdims=True) + 1) / 2
    c, sigma = coefficients * np.exp(_TIE_PERTURBATION * ranks), sigma[:, None]
    ratios = np.where(np.eye(size, dtype=bool), 1.0, c[..., None] / (c[..., None] - c[:, None]))
    # A sum of exponentials is a signed mixture of them, each of which is convolved with the normal.
    argument = np.sign(c) * (endpoint / sigma - sigma / c)
    excess = np.exp((sigma / c) ** 2 / 2 - endpoint / c + scipy.special.log_ndtr(argument))
    terms = np.where(is_used, ratios.prod(axis=2) * np.sign(c) * excess, 0.0)
    probability: FloatArray = scipy.special.ndtr(-endpoint / sigma)[:, 0] + terms.sum(axis=1)
    return probability
