"""Incomplete gamma functions and exponential integrals. SciPy's need a > 0 or an integer order."""

import numpy as np
from scipy import special

from symmle.numerics.batch_operations import Value, where
from symmle.numerics.special.fixed_quadrature import build_half_line_rule, evaluate_in_blocks

_MIN_LOG_PROBABILITY = -600
"""Below this, SciPy's regularised functions are close to underflow."""
_CONTINUED_FRACTION_DEPTH = 30
"""The continued fractions converge quickly in a tail beyond `_MIN_LOG_PROBABILITY`."""
_MAX_EXPN_ORDER = 50
"""Beyond this order, SciPy's `expn` changes to an asymptotic expansion, and is not used."""
_MAX_KUMMER_SHAPE, _MAX_KUMMER_ARGUMENT = 1e6, 800
"""Beyond these the result overflows or underflows, and SciPy's `hyp1f1` may not terminate."""
_QUADRATURE_STEP = 0.2
"""Small enough for double precision, since the integrand is analytic."""
_MAX_LOG_NODE = 705
"""The largest quadrature node must be a finite double."""


def log_gammainc(a: Value, x: Value) -> Value:
    """Return the log of the regularised lower incomplete gamma function, for a > 0."""
    direct = np.log(special.gammainc(a, x))
    is_underflow = (direct < _MIN_LOG_PROBABILITY) & (x > 0)
    if not np.any(is_underflow):
        return direct
    fraction = 0.0
    for k in range(_CONTINUED_FRACTION_DEPTH, 0, -1):  # DLMF 8.9.1.
        fraction = (1 - k - a) * x / (a + 2 * k - 1 + k * x / (a + 2 * k + fraction))
    tail = a * np.log(x) - x - special.gammaln(a) - np.log(a + fraction)
    return where(is_underflow, tail, direct)


def log_gammaincc(a: Value, x: Value) -> Value:
    """Return the log of the regularised upper incomplete gamma function, for a > 0."""
    direct = np.log(special.gammaincc(a, x))
    if not np.any(direct < _MIN_LOG_PROBABILITY):
        return direct
    fraction = 0.0
    for k in range(_CONTINUED_FRACTION_DEPTH, 0, -1):  # Legendre's continued fraction.
        fraction = k * (a - k) / (x - a + 2 * k + 1 + fraction)
    tail = a * np.log(x) - x - special.gammaln(a) - np.log(x - a + 1 + fraction)
    return where((direct < _MIN_LOG_PROBABILITY) & (x < np.inf), tail, direct)


def log_uppergamma(a: Value, x: Value) -> Value:
    """Return log Γ(a, x), for any a and x ≥ 0."""
    result = where(a > 0, special.gammaln(a) + log_gammaincc(a, x), -np.log(x))
    needs_quadrature = (a <= 0) & (x > 0) & (x < np.inf)
    if not np.any(needs_quadrature):
        return result
    arguments = where(needs_quadrature, 1 - a, 1.0), where(needs_quadrature, x, 1.0)
    scaled = evaluate_in_blocks(_integrate_scaled_expint, *arguments)
    return where(needs_quadrature, a * np.log(x) - x + np.log(scaled), result)


def uppergamma(a: Value, x: Value) -> Value:
    """Return Γ(a, x). For x < 0 it is real only if a is a positive integer."""
    result = np.exp(log_uppergamma(a, x))
    if not np.any(x < 0):
        return result
    return where(x < 0, special.gamma(a) - _sum_lowergamma_series(a, x), result)


def lowergamma(a: Value, x: Value) -> Value:
    """Return γ(a, x) = Γ(a) - Γ(a, x)."""
    result = np.exp(special.gammaln(a) + log_gammainc(a, x))
    if np.any(a <= 0):
        result = where(a <= 0, special.gamma(a) - uppergamma(a, x), result)
    return where(x < 0, _sum_lowergamma_series(a, x), result) if np.any(x < 0) else result


def expint(order: Value, x: Value) -> Value:
    """Return E_order(x) = x^(order - 1) Γ(1 - order, x)."""
    if type(order) is int and 0 < order < _MAX_EXPN_ORDER:
        return special.expn(order, x)
    result = np.exp((order - 1) * np.log(x) + log_uppergamma(1 - order, x))
    if np.any(x < 0):
        result = where(x < 0, np.float_power(x, order - 1) * uppergamma(1 - order, x), result)
    return where(x == 0, 1 / np.maximum(order - 1.0, 0), where(x == np.inf, 0.0, result))


def _sum_lowergamma_series(a: Value, x: Value) -> Value:
    """Return γ(a, x) for x < 0, where the terms of Kummer's series are positive."""
    a = np.where(a > 0, a, np.nan)
    shape = np.minimum(a, _MAX_KUMMER_SHAPE)
    kummer = special.hyp1f1(shape, shape + 1, np.clip(-x, 0, _MAX_KUMMER_ARGUMENT))
    return np.float_power(x, a) / a * kummer


def _integrate_scaled_expint(order: Value, x: Value) -> Value:
    """Return exp(x) E_order(x) for order ≥ 1, by integrating (1 + u)^-order exp(-xu) over u > 0."""
    scale = 1 / (x + order)
    log_upper = np.nan_to_num(4 - np.log(x * scale), posinf=0).max()
    nodes, weights = build_half_line_rule(_QUADRATURE_STEP, min(log_upper, _MAX_LOG_NODE))
    u = scale * nodes
    return scale * (np.exp(-order * np.log1p(u) - x * u) @ weights[:, None])
