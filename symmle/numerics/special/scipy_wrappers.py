"""Real-valued forms of SciPy functions that return complex numbers or tuples."""

import numpy as np
from scipy import special

from symmle.numerics.batch_operations import Value, where

_LAMBERT_TOLERANCE = 1e-12
"""The relative step at which Halley's iteration stops. SciPy's default is only 1e-8."""


def lambert_w(x: Value, branch: Value = 0) -> Value:
    """Return Lambert's W function on the given `branch`, or NaN where it is not real."""
    value = special.lambertw(x, np.asarray(branch, int), tol=_LAMBERT_TOLERANCE)
    is_branch_point = (x == -1 / np.e) & ((branch == 0) | (branch == -1))  # SciPy gives NaN there.
    return where(is_branch_point, -1.0, where(value.imag == 0, value.real, np.nan))


def sine_integral(x: Value) -> Value:
    """Return Si(x), the integral of sin(t)/t from 0 to x."""
    return special.sici(x)[0]
