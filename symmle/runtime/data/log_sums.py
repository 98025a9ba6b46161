"""Sums of logarithms over a sample, computed as logarithms of products where that is faster.

Each function takes the kernel's summation function `total`, and sums over the last axis.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.introspect import opt_func_info

from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Value
from symmle.numerics.special.log_space import MAX_EXPONENT
from symmle.runtime.data.sample import WeightedTotal

Summation = Callable[[FloatArray], Value]

_HAS_SIMD_LOG = any(
    not loop["current"].startswith("baseline")
    for loop in opt_func_info("^log1p$", "float64").get("log1p", {}).values()
)
_MIN_PRODUCT_SIZE = np.inf if _HAS_SIMD_LOG else 3000
"""Products are faster only on this many values, and never with a SIMD logarithm (AVX-512)."""
_FACTORS_PER_PRODUCT = 16
"""Few enough that a product of ordinary values stays in range."""
_MIN_MEAN_LOG = 0.01
"""Each factor adds an absolute rounding error, which would dominate smaller logarithms."""


def sum_log(u: FloatArray, total: Summation) -> Value:
    """Return the sum of log(u)."""
    return _sum_by_products(np.log, u, u) if _should_use_products(u, total) else total(np.log(u))


def sum_log1p(u: FloatArray, total: Summation) -> Value:
    """Return the sum of log(1 + u)."""
    if _should_use_products(u, total):
        return _sum_by_products(np.log1p, u, 1 + u)
    return total(np.log1p(u))


def sum_softplus(u: FloatArray, clipped_exp: FloatArray, total: Summation) -> Value:
    """Return the sum of log(1 + exp(u)), given `clipped_exp` = exp(clip_exponent(u))."""
    if _should_use_products(u, total) and u.max() < MAX_EXPONENT:
        return _sum_by_products(np.log1p, clipped_exp, 1 + clipped_exp)
    return total(np.maximum(np.log1p(clipped_exp), u))


def _should_use_products(u: FloatArray, total: Summation) -> bool:
    return u.size >= _MIN_PRODUCT_SIZE and not isinstance(total, WeightedTotal)


def _sum_by_products(logarithm: np.ufunc, u: FloatArray, factors: FloatArray) -> Value:
    """Return the sum of `logarithm(u)`, which equals the sum of log(`factors`).

    The logarithms are taken singly if they are small, or if a product is out of range.
    """
    try:
        with np.errstate(over="raise", under="raise"):
            logs = np.log(_multiply_in_groups(factors)) if factors.min() > 0 else None
    except FloatingPointError:
        logs = None
    if logs is None:
        return logarithm(u).sum(-1)
    sums, is_small = np.asarray(logs.sum(-1)), abs(logs).sum(-1) < _MIN_MEAN_LOG * u.shape[-1]
    if is_small.any():
        sums[is_small] = logarithm(u[is_small]).sum(-1)
    return sums[()]


def _multiply_in_groups(factors: FloatArray) -> Value:
    """Return an array with fewer values along the last axis, and the same product."""
    *batch_shape, length = factors.shape
    if length <= 4 * _FACTORS_PER_PRODUCT:
        return factors.prod(-1, keepdims=True)
    grouped_length = length - length % _FACTORS_PER_PRODUCT
    groups = factors[..., :grouped_length].reshape(*batch_shape, _FACTORS_PER_PRODUCT, -1)
    if grouped_length == length:
        return groups.prod(-2)
    return np.concatenate([groups.prod(-2), factors[..., grouped_length:]], -1)
