"""Relatives of the gamma function that SciPy evaluates slowly, inaccurately or not at all."""

import math

import numpy as np
from scipy import special

from symmle.numerics.batch_operations import Value, where
from symmle.numerics.special.zeta import hurwitz_zeta

_BERNOULLI_NUMBERS = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
"""B₂, B₄, ..., B₁₆."""
_RECURRENCE_STEPS = 10
"""The shift of x after which the asymptotic series of polygamma is accurate to rounding."""
_MAX_SERIES_ORDER = 6
"""The highest order for which `_RECURRENCE_STEPS` suffices."""
_MIN_SERIES_SIZE = 256
"""On shorter arrays, NumPy's overhead per operation exceeds the cost of SciPy's loop."""
_MAX_INTEGER_ORDER = 100
"""The factorial of a lower order is far from overflow."""
_MIN_STIRLING_ARGUMENT = 1e5
"""Above this, a difference of log-gammas loses six digits, and one Stirling term suffices."""


def polygamma(order: Value, x: Value) -> Value:
    """Return the polygamma function of any real `order`, fastest if `order` is a small `int`."""
    if type(order) is not int or not 0 < order < _MAX_INTEGER_ORDER or np.any(x < 0):
        return _evaluate_generalized_polygamma(order, x)
    factor = (-1) ** (order + 1) * float(math.factorial(order))
    if np.size(x) < _MIN_SERIES_SIZE or order > _MAX_SERIES_ORDER:
        return factor * special.zeta(order + 1, x)
    # On long arrays, a fixed recurrence and series are much faster than SciPy's loop.
    total = 0.0
    for shift in range(_RECURRENCE_STEPS):
        total = total + _raise_to_power(1 / (x + shift), order + 1)
    inverse = 1 / (x + _RECURRENCE_STEPS)
    square, series = inverse * inverse, 0.0
    for k in range(len(_BERNOULLI_NUMBERS), 0, -1):
        coefficient = _BERNOULLI_NUMBERS[k - 1] * math.comb(2 * k + order - 1, 2 * k) / order
        series = (series + coefficient) * square
    return factor * (total + _raise_to_power(inverse, order) * (1 / order + inverse / 2 + series))


def log_pochhammer(u: Value, a: Value, gammaln_u: Value) -> Value:
    """Return log Γ(u + a) - log Γ(u), by Stirling's series where the two would cancel.

    `gammaln_u` is log Γ(u), which a kernel computes once per sample.
    """
    direct = special.gammaln(u + a) - gammaln_u
    if not np.any(u > _MIN_STIRLING_ARGUMENT):
        return direct
    stirling = (u - 0.5) * np.log1p(a / u) + a * (np.log(u + a) - 1) - a / (12 * u * (u + a))
    return where((u > _MIN_STIRLING_ARGUMENT) & (u + a > _MIN_STIRLING_ARGUMENT), stirling, direct)


def evaluate_gamma_with_poles(z: Value) -> Value:
    """Return Γ(z). It is infinite at the poles, where SciPy's is NaN, so that 1/Γ is 0."""
    return np.where((z < 0) & (z % 1 == 0), np.inf, special.gamma(z))


def evaluate_binomial(n: Value, k: Value) -> Value:
    """Return the binomial coefficient, also for a negative integer `n`, where SciPy's is NaN."""
    is_integer = k % 1 == 0
    reflected = np.float_power(-1, k) * special.binom(k - n - 1, k)
    value = np.where(is_integer & (n < 0), reflected, special.binom(n, k))
    return np.where(is_integer & (k < 0), 0, value)


def evaluate_beta_probability(a: Value, b: Value, lower: Value, upper: Value) -> Value:
    """Return the probability of (`lower`, `upper`) under the beta distribution with shapes a, b."""
    difference = special.betainc(a, b, upper) - special.betainc(a, b, lower)
    return np.where(upper == 1, special.betaincc(a, b, lower), difference)


def _evaluate_generalized_polygamma(order: Value, x: Value) -> Value:
    """Return polygamma, as Espinosa and Moll and SymPy extend it beyond orders 0, 1, 2, ..."""
    zeta_value = hurwitz_zeta(order + 1, x)
    standard = -np.float_power(-1, order) * special.gamma(order + 1) * zeta_value
    result = np.where(order == 0, special.psi(x), standard)
    is_generalized = (order < 0) | (order % 1 != 0)
    if np.any(is_generalized):
        total = hurwitz_zeta(order + 1, x, 1) + (np.euler_gamma + special.psi(-order)) * zeta_value
        result = np.where(is_generalized, total * special.rgamma(-order), result)
    return result[()]


def _raise_to_power(x: Value, exponent: int) -> Value:
    """Return x to a positive integer power by multiplication, which is faster than `np.power`."""
    return x if exponent == 1 else x * _raise_to_power(x, exponent - 1)
