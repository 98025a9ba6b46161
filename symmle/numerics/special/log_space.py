"""Arithmetic on logarithms of probabilities, without overflow or cancellation."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from symmle.numerics.batch_operations import Value, where

MAX_EXPONENT = 150.0
"""The fourth power of exp(MAX_EXPONENT) is still finite in double precision."""

_MIN_SIZE_FOR_SCAN = 4000
"""Above this size, finding an array's maximum is cheaper than making a clipped copy."""
_LOG_HALF = -0.693
"""Where the two formulas for log(1 - exp(x)) are equally accurate."""
_MAX_LOG_CANCELLATION = 9
"""A difference below exp(-9) of the smaller tail probability has lost about four digits."""
_MAX_LOG_DENSITY_VARIATION = 0.01
"""Simpson's rule is accurate to about 1e-12 if the log-density varies by less than this."""


def clip_exponent(x: Value) -> Value:
    """Return min(x, `MAX_EXPONENT`), so that low powers of its exponential are finite."""
    if type(x) is np.ndarray and x.size > _MIN_SIZE_FOR_SCAN and x.max() < MAX_EXPONENT:
        return x
    return np.minimum(x, MAX_EXPONENT)


def log1mexp(x: Value) -> Value:
    """Return log(1 - exp(x)) for x ≤ 0."""
    return where(x > _LOG_HALF, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def logsubexp(a: Value, b: Value) -> Value:
    """Return log(exp(a) - exp(b)) for a ≥ b."""
    return where(a == -np.inf, -np.inf, a + log1mexp(b - a))


def log_ndtr_difference(lower: Value, upper: Value) -> Value:
    """Return log(Φ(upper) - Φ(lower)) for the standard normal cdf Φ, from the nearer tail."""
    is_reflected = lower + upper > 0
    return logsubexp(
        special.log_ndtr(where(is_reflected, -lower, upper)),
        special.log_ndtr(where(is_reflected, -upper, lower)),
    )


def log_interval(log_sf_a: Value, log_sf_b: Value, log_cdf_a: Value, log_cdf_b: Value) -> Value:
    """Return log P(a < X ≤ b) from the log survival function and the log cdf at a and b.

    The difference is taken in the smaller tail, where it cancels less.
    """
    is_upper_tail = log_sf_a < log_cdf_b
    return logsubexp(
        where(is_upper_tail, log_sf_a, log_cdf_b), where(is_upper_tail, log_sf_b, log_cdf_a)
    )


def log_narrow_interval(
    log_density: Callable[..., Value], log_tails: Sequence[Value], a: Value, b: Value, *args: Value
) -> Value:
    """Return log P(a < X ≤ b), by Simpson's rule where the tail probabilities cancel.

    Parameters
    ----------
    log_density
        Called as ``log_density(x, *args)``. Simpson's rule is used only where it is nearly
        constant between `a` and `b`.
    log_tails
        The four arguments of `log_interval`.
    """
    difference = log_interval(*log_tails)
    smaller_tail = np.minimum(log_tails[0], log_tails[3])
    has_cancelled = ~(difference > smaller_tail - _MAX_LOG_CANCELLATION)
    if not np.any(has_cancelled):
        return difference
    middle = log_density(a + (b - a) / 2, *args)
    left, right = log_density(a, *args) - middle, log_density(b, *args) - middle
    simpson = np.log(b - a) + middle + np.log1p((np.expm1(left) + np.expm1(right)) / 6)
    is_nearly_constant = abs(left) + abs(right) < _MAX_LOG_DENSITY_VARIATION
    return where(has_cancelled & is_nearly_constant, simpson, difference)
