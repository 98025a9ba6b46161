"""The Hurwitz zeta function and finite sums of powers, for every real exponent.

SciPy's `zeta(s, q)` is NaN for s < 1 and has no derivatives in s. Here `order` is the order of
the derivative in s.
"""

import math
from functools import lru_cache, partial

import numpy as np
from scipy import special

from symmle.numerics.batch_operations import Value
from symmle.numerics.special.fixed_quadrature import build_half_line_rule, evaluate_in_blocks

# The rule for the integral in the Abel-Plana formula, with its kernel 1/(exp(2πt) - 1).
_PLANA_NODES, _PLANA_WEIGHTS = build_half_line_rule(0.1, 4.4)
_PLANA_WEIGHTS /= np.expm1(2 * np.pi * _PLANA_NODES)
_LEADING_OFFSETS = np.arange(8.0)
"""The terms that are added directly before the Abel-Plana formula is applied."""
_DIRECT_OFFSETS = np.arange(32.0)
"""A sum of at most this many terms is added directly."""

_MAX_SCALAR_EXPONENT, _MIN_SCALAR_START, _MAX_SCALAR_START = 50, 1e-3, 1e5
"""Within these bounds no power overflows or underflows, so the scalar routine needs no masks."""
_MAX_SCIPY_EXPONENT, _MAX_SCIPY_START = 1e3, 1e7
"""SciPy's `zeta` is used only below these bounds, where it is finite and accurate."""
_NEGLIGIBLE_EXPONENT, _OVERFLOW_EXPONENT = -100, 800
"""exp of the first is negligible next to 1, and exp of the second is infinite."""


def hurwitz_zeta(s: Value, start: Value = 1.0, order: int = 0) -> Value:
    """Return the analytic continuation of the sum of (start + k)^-s over k ≥ 0."""
    if (
        isinstance(s, float)
        and isinstance(start, (int, float))
        and 1 < s < _MAX_SCALAR_EXPONENT
        and _MIN_SCALAR_START < start < _MAX_SCALAR_START
    ):
        return _evaluate_scalar_zeta(s, start, order)
    if order == 0 and np.all(
        (s > 1) & (s < _MAX_SCIPY_EXPONENT) & (start > 0) & (start < _MAX_SCIPY_START)
    ):
        return special.zeta(s, start)
    return power_sum(s, start, np.inf, order)


def power_sum(s: Value, start: Value, count: Value, order: int = 0) -> Value:
    """Return ζ(s, start) - ζ(s, start + count), which has no pole at s = 1.

    For an integer `count` it is the sum of (start + k)^-s over 0 ≤ k < count.
    """
    return evaluate_in_blocks(partial(_sum_powers, order=order), s, start, count)


def _evaluate_scalar_zeta(s: float, start: float, order: int) -> Value:
    """Return `_sum_powers` for one s > 1 and an infinite count, without the cost of masks."""
    logarithms, weights = _build_end_rule(start, order)
    base = start + len(_LEADING_OFFSETS)
    moments = (
        math.perm(order, j) * math.log(base) ** (order - j) / (s - 1) ** (j + 1)
        for j in range(order + 1)
    )
    return (np.exp(-s * logarithms) @ weights).real + (-1) ** order * base ** (1 - s) * sum(moments)


@lru_cache(maxsize=64)
def _build_end_rule(start: float, order: int) -> tuple[Value, Value]:
    """Return the log nodes of `_sum_end_terms` for s > 0, and the complex weights."""
    base = start + len(_LEADING_OFFSETS)
    nodes = np.concatenate([start + _LEADING_OFFSETS, [base], base + 1j * _PLANA_NODES])
    weights = np.concatenate([np.ones_like(_LEADING_OFFSETS), [0.5], 2j * _PLANA_WEIGHTS])
    return np.log(nodes), weights * (-np.log(nodes)) ** order


def _sum_powers(s: Value, start: Value, count: Value, order: int) -> Value:
    """Return `power_sum` for arguments that are columns."""
    if (np.minimum(start, start + count) < 0).any():
        start_shift, start_terms = _sum_negative_terms(s, start, order)
        stop_shift, stop_terms = _sum_negative_terms(s, start + count, order)
        remainder = _sum_powers(s, start + start_shift, count + stop_shift - start_shift, order)
        return start_terms - stop_terms + remainder
    # Leading terms damp the oscillation of Plana's integrand for s > 0, but cancel for s < 0.
    shift = np.where(s > 0, len(_LEADING_OFFSETS), 1)
    result = _sum_end_terms(s, start, shift, order)
    result += _integrate_power(s, start + shift, count, order)
    if (is_finite := count < np.inf).any():
        result -= np.where(is_finite, _sum_end_terms(s, start + count, shift, order), 0)
    if (is_short := (count >= 0) & (count <= len(_DIRECT_OFFSETS)) & (count % 1 == 0)).any():
        result = np.where(is_short, _sum_directly(s, start, count, _DIRECT_OFFSETS, order), result)
    return result


def _sum_negative_terms(s: Value, start: Value, order: int) -> tuple[Value, Value]:
    """Return the number of terms with start + k < 0, and their sum (real for an integer s)."""
    count = np.ceil(np.maximum(-start, 0))
    reflected = _sum_powers(s, np.where(count > 0, 1 - count - start, 1), count, 0)
    sign = np.nan if order else np.float_power(-1, s)
    return count, np.where(count > 0, sign * reflected, 0)


def _evaluate_power_term(s: Value, base: Value, order: int) -> Value:
    term = base**-s
    return term * (-np.log(base)) ** order if order else term


def _sum_directly(s: Value, start: Value, count: Value, offsets: Value, order: int) -> Value:
    terms = _evaluate_power_term(s, start + offsets, order)
    return terms.sum(-1, where=offsets < count, keepdims=True)


def _sum_end_terms(s: Value, start: Value, shift: Value, order: int) -> Value:
    """Return ζ(s, start) minus the integral from `start + shift`, by the Abel-Plana formula."""
    base = start + shift
    ratio = _PLANA_NODES / base
    logarithm = np.log(base) + np.log1p(ratio * ratio) / 2 + 1j * np.arctan(ratio)
    integrand = (np.exp(-s * logarithm) * (-logarithm) ** order).imag
    leading = _sum_directly(s, start, shift, _LEADING_OFFSETS, order)
    correction = 2 * integrand @ _PLANA_WEIGHTS[:, None]
    return leading + _evaluate_power_term(s, base, order) / 2 - correction


def _integrate_power(s: Value, lower: Value, length: Value, order: int) -> Value:
    """Return the integral of t^-s (-log t)^order from `lower` over `length`, continued in s."""
    log_lower, log_ratio, total = np.log(lower), np.log1p(length / lower), 0.0
    exponent = (1 - s) * log_ratio
    is_complete = (length == np.inf) | (exponent < _NEGLIGIBLE_EXPONENT)
    exponent = np.where(is_complete, 0, np.minimum(exponent, _OVERFLOW_EXPONENT))
    for j in range(order + 1):
        partial_moment = log_ratio ** (j + 1) * special.hyp1f1(j + 1, j + 2, exponent) / (j + 1)
        moment = np.where(is_complete, math.factorial(j) / (s - 1) ** (j + 1), partial_moment)
        total = total + math.comb(order, j) * log_lower ** (order - j) * moment
    return (-1) ** order * lower ** (1 - s) * total
