"""Exponentially scaled modified Bessel functions and their logarithms, over the whole range."""

import numpy as np
from scipy import special

from symmle.numerics.batch_operations import Value, where

_MAX_SCIPY_ARGUMENT = 1e9
"""Above this SciPy returns NaN, and two terms of the asymptotic series are accurate to rounding."""
_MAX_LOG_MAGNITUDE = 600
"""A value whose logarithm exceeds this in magnitude is close to overflow or underflow."""
_DEBYE_POLYNOMIALS = (
    np.array([-5, 3]) / 24,
    np.array([385, -462, 81]) / 1152,
    np.array([-425425, 765765, -369603, 30375]) / 414720,
)
"""The coefficients of U_k(p)/p^k as a polynomial in p², for k = 1, 2, 3 (DLMF 10.41.10)."""


def scaled_bessel_i(order: Value, x: Value) -> Value:
    """Return exp(-|x|) I(order, x)."""
    if type(order) is int and order in (0, 1):
        return special.i1e(x) if order else special.i0e(x)
    asymptotic = (1 - (4 * order * order - 1) / (8 * x)) / np.sqrt(2 * np.pi * x)
    return where(x > _MAX_SCIPY_ARGUMENT, asymptotic, special.ive(order, x))


def scaled_bessel_k(order: Value, x: Value) -> Value:
    """Return exp(x) K(order, x)."""
    direct = special.kve(order, x)
    if not np.any(x > _MAX_SCIPY_ARGUMENT):
        return direct
    asymptotic = (1 + (4 * order * order - 1) / (8 * x)) * np.sqrt(np.pi / (2 * x))
    return where(x > _MAX_SCIPY_ARGUMENT, asymptotic, direct)


def log_scaled_bessel_i(order: Value, x: Value) -> Value:
    """Return log I(order, x) - x."""
    return _apply_debye_expansion(np.log(scaled_bessel_i(order, x)), order, x, 1)


def log_scaled_bessel_k(order: Value, x: Value) -> Value:
    """Return log K(order, x) + x."""
    return _apply_debye_expansion(np.log(scaled_bessel_k(order, x)), order, x, -1)


def _apply_debye_expansion(log_value: Value, order: Value, x: Value, sign: int) -> Value:
    """Return `log_value`, with Debye's large-order expansion where the value is out of range.

    `sign` is 1 for I and -1 for K (DLMF 10.41).
    """
    is_out_of_range = ~(abs(log_value) < _MAX_LOG_MAGNITUDE) & (x > 0)
    if not np.any(is_out_of_range):
        return log_value
    order, radius = abs(order), np.hypot(order, x)
    series = 0.0
    for coefficients in reversed(_DEBYE_POLYNOMIALS):
        series = (series + np.polyval(coefficients, (order / radius) ** 2)) * sign / radius
    exponent = order * (order / (radius + x) - np.arcsinh(order / x))
    expansion = sign * (exponent - np.log(np.pi) / 2) - np.log(2 * radius) / 2 + np.log1p(series)
    return where(is_out_of_range, expansion, log_value)
