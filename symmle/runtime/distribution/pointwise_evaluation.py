"""Elementwise evaluation of a kernel's functions: blocks, the support, and limits."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import FloatArray, IndexArray
from symmle.numerics.batch_operations import Value, Vector
from symmle.numerics.limits import (
    CANCELLATION_RADIUS,
    estimate_limit,
    interpolate_across_singularity,
)
from symmle.runtime.distribution.density import flatten_arguments, select_rows
from symmle.runtime.distribution.parameter_point import shift_inward, shift_off_singularities
from symmle.runtime.distribution.pointwise_kernel import PointwiseDensity
from symmle.runtime.function_table import get_mpmath_context

VectorFunction = Callable[..., Vector]

_BLOCK_SIZE = 16_384
"""Temporary arrays of this length stay in the processor's cache."""
_MAX_MAGNITUDE = 1e50
"""A Hessian contains fourth powers of its inputs, and products of those."""
_MIN_RELATIVE_DISTANCE = 1e-7
"""Nearer to an end of a bounded domain, as a mixture's weight may be, 7 digits can cancel."""
_LIMIT_OFFSET, _LIMIT_DIGITS = 1e-25, 130
"""A limit is taken at this relative distance, and its fourth power may cancel."""


class PointwiseFunction(NamedTuple):
    """A function of one observation that returns a flat sequence of outputs."""

    on_doubles: VectorFunction
    bind_mpmath: Callable[[], VectorFunction | None]
    """Returns the same function on mpmath numbers, if there is one."""
    is_derivative: bool
    defined_columns: list[int]
    """The other outputs are always NaN."""


def evaluate_in_blocks(
    function: Callable[[Vector, int], FloatArray], inputs: Vector, trailing_shape: tuple[int, ...]
) -> Value:
    """Return `function(flat inputs, row count)`, in the inputs' shape plus `trailing_shape`."""
    shape, inputs = flatten_arguments(inputs)
    size = math.prod(shape)
    result = np.empty((size, math.prod(trailing_shape)))
    for start in range(0, size if result.size else 0, _BLOCK_SIZE):
        block = slice(start, min(start + _BLOCK_SIZE, size))
        result[block] = function(select_rows(inputs, block), block.stop - start)
    return result.reshape(shape + trailing_shape)[()]


def evaluate_on_support(
    kernel: PointwiseDensity,
    function: PointwiseFunction,
    outside_value: float,
    inputs: Vector,
    row_count: int,
) -> FloatArray:
    """Return `function` of `inputs` by rows, and `outside_value` where x is outside the support.

    `inputs` are the variables followed by the parameters and known values. A NaN gives NaN.
    """
    is_inside = np.full(row_count, kernel.satisfies_condition(*inputs))
    for symbol, x, ends in zip(
        kernel.variables, inputs, kernel.support_bounds(*inputs), strict=False
    ):
        is_inside &= symbol.contains_values(x, *ends)
    if is_inside.all():
        return evaluate_with_limits(kernel, function, inputs, row_count)
    rows = np.flatnonzero(is_inside)
    values = np.empty((0, 1))
    if rows.size:
        values = evaluate_with_limits(kernel, function, select_rows(inputs, rows), len(rows))
    result = np.full((row_count, values.shape[1]), outside_value)
    result[rows] = values
    result[_find_missing_rows(inputs, row_count)] = np.nan
    return result


def evaluate_with_limits(
    kernel: PointwiseDensity, function: PointwiseFunction, inputs: Vector, row_count: int
) -> FloatArray:
    """Return `function` of `inputs` by rows, with its limit where its formula is indeterminate.

    `inputs` are any variables that `function` takes, then the parameters and known values.
    """
    variable_count = len(inputs) - len(kernel.params + kernel.known)
    values = _stack_columns(function.on_doubles, inputs, row_count)
    is_suspect = np.zeros(row_count, bool)
    if function.is_derivative:
        is_suspect |= _find_ill_conditioned_rows(kernel, inputs, variable_count)
    for index, point in kernel.singularities:
        offsets = np.broadcast_to(inputs[variable_count + index] - point, row_count)
        if (rows := np.flatnonzero(abs(offsets) < CANCELLATION_RADIUS)).size:
            arguments = function.on_doubles, select_rows(inputs, rows), variable_count + index
            evaluate_nearby = partial(_evaluate_at_offset, *arguments, point)
            nearby = interpolate_across_singularity(evaluate_nearby, offsets[rows], values.shape[1])
            is_suspect[rows] |= np.isnan(nearby).any(axis=1)
            values[rows] = np.where(np.isnan(nearby), values[rows], nearby)
    if np.isnan(values).any():
        is_suspect |= np.isnan(values[:, function.defined_columns]).any(axis=1)
    is_missing = _find_missing_rows(inputs, row_count)
    if (rows := np.flatnonzero(is_suspect & ~is_missing)).size:
        values[rows] = _evaluate_limits(kernel, function, select_rows(inputs, rows), values[rows])
    values[is_missing] = np.nan
    return values


def _find_ill_conditioned_rows(
    kernel: PointwiseDensity, inputs: Vector, variable_count: int
) -> Value:
    """Return where a derivative's terms may cancel, overflow or underflow in doubles."""
    args, is_suspect = inputs[variable_count:], False
    for values in map(abs, inputs):
        is_suspect = (
            is_suspect | (values > _MAX_MAGNITUDE) | (values > 0) & (values < 1 / _MAX_MAGNITUDE)
        )
    for value, (lower, upper) in zip(
        args[: len(kernel.params)], kernel.argument_bounds(*args), strict=False
    ):
        distance = np.minimum(value - lower, upper - value)
        is_suspect = is_suspect | (distance < _MIN_RELATIVE_DISTANCE * (upper - lower)) & (
            upper - lower < np.inf
        )
    return is_suspect


def _evaluate_limits(
    kernel: PointwiseDensity, function: PointwiseFunction, inputs: Vector, values: FloatArray
) -> FloatArray:
    """Return `values`, the results in doubles, recomputed as limits from inside the domain."""
    variable_count = len(inputs) - len(kernel.params + kernel.known)
    table = np.array([np.broadcast_to(column, len(values)) for column in inputs])
    table, first_rows, inverse = np.unique(table, True, True, axis=1)
    values, row_count = values[first_rows], len(first_rows)
    near, far = (np.array(_shift_inputs(kernel, [*table], variable_count, k)) for k in (1, 2))
    limits = estimate_limit(
        *(_stack_columns(function.on_doubles, [*t], row_count) for t in (near, far))
    )
    values = np.where(np.isnan(values), limits, values)
    if (on_mpmath := function.bind_mpmath()) is not None:
        mp = get_mpmath_context()
        convert = np.frompyfunc(mp.mpf, 1, 1)
        steps = np.sign(near - table) * np.where(table == 0, 1.0, abs(table))
        with mp.workdps(_LIMIT_DIGITS), suppress(ArithmeticError):
            points = (convert(table) + convert(steps) * (k * _LIMIT_OFFSET) for k in (1, 2))
            limits = estimate_limit(*(_stack_columns(on_mpmath, [*t], row_count) for t in points))
            values = np.where(np.isnan(limits), values, limits)
    return values[inverse.ravel()]


def _stack_columns(function: VectorFunction, inputs: Vector, row_count: int) -> FloatArray:
    columns = function(*inputs)
    values = np.empty((len(columns), row_count))
    for index, column in enumerate(columns):
        values[index] = column
    return values.T


def _find_missing_rows(inputs: Vector, row_count: int) -> Value:
    is_missing = np.zeros(row_count, bool)
    for values in inputs:
        is_missing |= np.isnan(values)
    return is_missing


def _shift_inputs(
    kernel: PointwiseDensity, inputs: Vector, variable_count: int, steps: int
) -> list[Value]:
    """Move the continuous variables into the support, and the parameters off singularities."""
    x, args = list(inputs[:variable_count]), inputs[variable_count:]
    for index, symbol in enumerate(kernel.variables[:variable_count]):
        if not symbol.is_integer:
            _, upper = kernel.support_bounds(*inputs)[index]
            x[index] = shift_inward(x[index], upper, steps)
    return [*x, *shift_off_singularities(kernel, args, steps)]


def _evaluate_at_offset(
    function: VectorFunction,
    inputs: Vector,
    index: int,
    point: float,
    offset: float,
    rows: IndexArray,
) -> FloatArray:
    inputs = select_rows(inputs, rows)
    inputs[index] = np.float64(point + offset)
    return _stack_columns(function, inputs, len(rows))
