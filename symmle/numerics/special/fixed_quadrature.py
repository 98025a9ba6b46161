"""Fixed quadrature rules for the integral representations of special functions."""

from collections.abc import Callable

import numpy as np

from symmle.numerics.batch_operations import Value

_ELEMENTS_PER_BLOCK = 512
"""Bounds the temporary arrays, which have a few hundred nodes for each element."""
_MIN_ABSCISSA = -3.7
"""The node at this value of v is about 1e-19, so that the omitted part is below rounding."""


def build_half_line_rule(step: float, log_upper: float) -> tuple[Value, Value]:
    """Return nodes and weights for an integral over t from 0 to about exp(`log_upper`).

    It is the trapezoidal rule with the given `step` in v, where t = exp(v - exp(-v)).
    """
    v = np.arange(_MIN_ABSCISSA, log_upper + step, step)
    nodes = np.exp(v - np.exp(-v))
    return nodes, step * nodes * (1 + np.exp(-v))


def evaluate_in_blocks(function: Callable[..., Value], *arguments: Value) -> Value:
    """Return `function` of `arguments`, which are broadcast and passed as float64 columns.

    `function` returns a column, and may use the second axis for nodes. Blocks bound its memory.
    Equal rows, as from a known value that all observations share, are evaluated once.
    """
    broadcast = np.broadcast_arrays(*arguments)
    columns = np.array(broadcast, float).reshape(len(arguments), -1)
    if columns.shape[1] == 1:
        return function(*columns[..., None]).reshape(broadcast[0].shape)[()]
    permutation = np.lexsort(columns)
    columns, is_first = columns[:, permutation], np.ones(len(permutation), bool)
    is_first[1:] = (columns[:, 1:] != columns[:, :-1]).any(0)
    distinct = columns[:, is_first, None]
    values, result = np.empty(distinct.shape[1:]), np.empty(len(permutation))
    for start in range(0, len(values), _ELEMENTS_PER_BLOCK):
        block = slice(start, start + _ELEMENTS_PER_BLOCK)
        values[block] = function(*distinct[:, block])
    result[permutation] = values[is_first.cumsum() - 1, 0]
    return result.reshape(broadcast[0].shape)
