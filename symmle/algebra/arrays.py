"""Evaluate expressions on arrays of doubles by interpretation, with no time spent on compiling."""

from collections.abc import Callable, Mapping
from functools import partial, reduce

import numpy as np
import sympy as sp

from symmle.algebra.numeric import evaluate_at_point
from symmle.algebra.primitives import match_sympy_call
from symmle.algebra.simplification.error_functions import rewrite_with_erfc
from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Value
from symmle.numerics.special.gamma import evaluate_gamma_with_poles

_VARIADIC_OPERATORS = {sp.Mul: np.multiply, sp.And: np.logical_and, sp.Or: np.logical_or}
_OPERATORS: dict[type, Callable[..., Value]] = {
    sp.Pow: np.power,
    sp.Lt: np.less,
    sp.Le: np.less_equal,
    sp.Gt: np.greater,
    sp.Ge: np.greater_equal,
    sp.Eq: np.equal,
    sp.Ne: np.not_equal,
    sp.Not: np.logical_not,
}


def evaluate_on_arrays(
    expression: sp.Basic, values: Mapping[sp.Symbol, Value], use_mpmath_fallback: bool = False
) -> FloatArray:
    """Return `expression` at the `values` of its symbols, which are broadcast together.

    A function with no NumPy implementation is evaluated with mpmath if its arguments are scalars.
    On arrays it is NaN, unless `use_mpmath_fallback` allows an evaluation of each element. An
    integral or a sum is always NaN.
    """
    with np.errstate(all="ignore"):
        result = np.asarray(_get_value(expression, dict(values), use_mpmath_fallback), dtype=float)
    return np.broadcast_to(result, np.broadcast_shapes(*map(np.shape, values.values())))


def _get_value(node: sp.Basic, cache: dict[sp.Basic, Value], use_mpmath_fallback: bool) -> Value:
    """Return the value of `node` from `cache`, which holds the symbols' values, or compute it."""
    if node not in cache:
        cache[node] = _compute_value(node, cache, use_mpmath_fallback)
    return cache[node] * 1.0 if type(cache[node]) is int else cache[node]


def _compute_value(
    node: sp.Basic, cache: dict[sp.Basic, Value], use_mpmath_fallback: bool
) -> Value:
    get_value = partial(_get_value, cache=cache, use_mpmath_fallback=use_mpmath_fallback)
    if node in (sp.true, sp.false):
        return bool(node)
    if node.is_Number or node.is_NumberSymbol:
        return np.float64(node)
    if isinstance(node, sp.Piecewise):
        conditions = [np.asarray(get_value(branch.cond), dtype=bool) for branch in node.args]
        return np.select(conditions, [get_value(branch.expr) for branch in node.args], np.nan)
    if node.is_Add:
        return reduce(np.add, map(get_value, sp.Add.make_args(rewrite_with_erfc(node))))
    if node.func in _VARIADIC_OPERATORS:
        return reduce(_VARIADIC_OPERATORS[node.func], map(get_value, node.args))
    if node.func in _OPERATORS:
        return _OPERATORS[node.func](*map(get_value, node.args))
    if isinstance(node, sp.gamma):  # No stabilisation pass has rewritten 1/Γ at the poles.
        return evaluate_gamma_with_poles(get_value(node.args[0]))
    if (call := match_sympy_call(node)) and call.primitive.numpy:
        return call.primitive.numpy(*map(get_value, call.arguments))
    point = {symbol: cache.get(symbol, np.nan) for symbol in node.free_symbols}
    is_too_slow = not use_mpmath_fallback and any(map(np.ndim, point.values()))
    if node.is_Symbol or node.has(sp.Integral, sp.Sum) or is_too_slow:
        return np.nan

    def evaluate_element(*coordinates: float) -> Value:
        return evaluate_at_point(node, dict(zip(point, coordinates, strict=True)))

    return np.vectorize(evaluate_element, [float])(*point.values())
