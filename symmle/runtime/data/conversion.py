"""Conversion of users' containers to NumPy arrays of the data's shape."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np

from symmle.errors import DataError
from symmle.numerics.batch_operations import Value

_EXACT_INTEGER_LIMIT = 2**53


def read_numbers(values: Any, name: str) -> Value:
    """Return the argument `name` as a real array, without copying one. Masked entries are NaN."""
    if type(values) is np.ndarray and values.dtype.kind == "f":
        return values
    array, mask = convert_to_array(values, name)
    if array.dtype.kind in "OUST":
        array = _parse_objects(array if mask is None else np.where(mask, None, array), name)
    if array.dtype.kind not in "fiub":
        hint = "; divide durations by a unit, such as np.timedelta64(1, 'D')"
        raise DataError(
            f"{name} must hold real numbers, not {array.dtype}{hint * (array.dtype.kind in 'mM')}"
        )
    array = array if mask is None else np.where(mask, np.nan, array)
    if array.size > 1 and not abs(array.item(0)) < _EXACT_INTEGER_LIMIT:
        _check_integer_rounding(values, array, name)
    return array


def convert_to_array(values: Any, name: str) -> tuple[Value, Value]:
    """Return the argument `name` as a plain array, and its mask: None if nothing is masked."""
    if type(values) is np.ndarray:
        return values, None
    if isinstance(values, list | tuple | deque):
        return _convert_sequence(values, name), None
    if hasattr(type(values), "__dask_graph__"):
        values = values.compute()  # Dask's `__array__` drops masks.
    if hasattr(type(values), "get_columns"):  # Polars casts a frame's dates to its other dtypes.
        return _convert_sequence([*values.get_columns()], name).T, None
    try:
        array = np.asanyarray(values)
    except Exception as error:  # Each library has its own error for a failed conversion.
        raise DataError(f"{name} ({type(values).__name__}) is not an array: {error}") from error
    if array.dtype.kind == "O" and not array.ndim and isinstance(array.item(), Iterable):
        hint = "; convert it with .toarray()" * hasattr(values, "toarray")
        raise DataError(f"{name} must be an array or a list, not {type(values).__name__}{hint}")
    mask: Value = False if array.dtype.names else getattr(array, "mask", False)
    return np.asarray(array), np.asarray(mask) if mask is not False and mask.any() else None


def convert_to_objects(values: Any) -> Value:
    """Return an object array, in which a nullable integer column has not been rounded to floats."""
    to_list = getattr(type(values), "to_list", None) or getattr(type(values), "tolist", None)
    return np.array(to_list(values) if to_list else values, object)


def _convert_sequence(values: Any, name: str) -> Value:
    dtype = _infer_builtin_type(values)
    # NumPy drops the masks of a list's elements, so containers are read one by one.
    if dtype is None and any(map(_can_have_mask, set(map(type, values)))):
        values = [
            read_numbers(row, f"{name}[{i}]") if _can_have_mask(type(row)) else row
            for i, row in enumerate(values)
        ]
    try:
        return np.asarray(values, float if dtype is float else None)
    except ValueError:
        raise DataError(f"the rows of {name} differ in length; pass one array with by=") from None


def _infer_builtin_type(values: Any) -> type | None:
    """Return int or float if nested lists contain only those. A sum is faster than type tests."""
    entries, first = values, values[0] if values else None
    while type(first) in (list, tuple) and first:
        entries, first = chain.from_iterable(entries), first[0]
    with suppress(TypeError, ValueError, OverflowError):
        if type(first) in (int, float) and (dtype := type(sum(entries))) in (int, float):
            return dtype
    return None


def _can_have_mask(entry_type: type) -> bool:
    is_plain = entry_type is np.ndarray or issubclass(entry_type, str | bytes | np.generic)
    return not is_plain and hasattr(entry_type, "__len__")


def is_missing_value(entry: Any) -> bool:
    """Return whether a scalar is None, masked, NaN, NaT or pandas' NA."""
    if entry is None or entry is np.ma.masked or type(entry).__name__ == "NAType":
        return True
    differs = entry != entry
    return differs is True or differs is np.True_


def _parse_objects(array: Value, name: str) -> Value:
    numbers = np.empty(array.shape)
    for index, entry in np.ndenumerate(array):
        try:
            # NumPy would discard the imaginary part, or the unit.
            if isinstance(entry, np.complexfloating | np.datetime64 | np.timedelta64):
                raise TypeError
            numbers[index] = np.nan if is_missing_value(entry) else float(entry)
        except (TypeError, ValueError, ArithmeticError):
            displayed = str(entry) if isinstance(entry, str) else entry
            raise DataError(
                f"{format_element(name, index)} is {displayed!r}, not a number"
            ) from None
    return numbers


def _check_integer_rounding(values: Any, array: Value, name: str) -> None:
    """Reject integers that are so close together that rounding to float64 changes their spread.

    All of them then exceed 2^53, so the caller has only to test the first.
    """
    minimum, maximum = float(np.fmin.reduce(array, None)), float(np.fmax.reduce(array, None))
    magnitude = max(abs(minimum), abs(maximum))
    if not (magnitude >= _EXACT_INTEGER_LIMIT and maximum - minimum < 1e9 * np.spacing(magnitude)):
        return
    exact = convert_to_objects(values)
    integers = {int(entry) for entry in exact[array == array] if isinstance(entry, Integral)}
    rounded = [integer for integer in integers if float(integer) != integer]
    if rounded and len(integers) > 1:
        raise DataError(
            f"{name} holds integers above 2^53, such as {min(rounded)}, whose differences are lost"
            " in float64; subtract an offset first"
        )


def read_known(known: Any, names: Collection[str]) -> dict[str, Any]:
    """Return the entries of `known`; of a data frame, only the columns among `names`."""
    if known is None or type(known) is dict:
        return known or {}
    if hasattr(type(known), "data_vars"):
        columns = known.variables
    elif isinstance(known, np.ndarray) and known.dtype.names:
        columns = known.dtype.names
    elif hasattr(type(known), "columns") and hasattr(known, "__array__"):
        columns = list(known.columns)
    elif isinstance(known, Mapping) or hasattr(known, "items"):
        return dict(known.items())
    else:
        raise DataError(f"known must be a mapping or a data frame, not {type(known).__name__}")
    return {name: known[name] for name in names if name in columns}


def read_per_observation(values: Any, name: str, shape: tuple[int, ...], axis: int) -> Value:
    """Return the argument `name`, one value or one per observation, in the data's `shape`."""
    return np.broadcast_to(reshape_to_data(read_numbers(values, name), name, shape, axis), shape)


def reshape_to_data(array: Value, name: str, shape: tuple[int, ...], axis: int) -> Value:
    """Return `array` in a shape that broadcasts to `shape`; a vector runs along `axis`."""
    if array.ndim == 1 and len(array) == shape[axis]:
        array = array[tuple(slice(None) if i == axis else None for i in range(len(shape)))]
    is_broadcastable = array.ndim == len(shape) > 1 and all(
        a in (1, b) for a, b in zip(array.shape, shape, strict=True)
    )
    if array.ndim and array.shape != shape and not is_broadcastable:
        raise DataError(f"{name} has shape {array.shape}, but the data have shape {shape}")
    return array if array.ndim else array.astype(float)


def read_axis(shape: tuple[int, ...], axis: int | None, by: Any) -> int:
    """Return the sample axis of data of `shape`, from the arguments `axis` and `by`."""
    if len(shape) > 1 and by is not None:
        raise DataError(f"by= needs data of one dimension, not of shape {shape}")
    if axis is None:
        if len(shape) > 1:
            raise DataError(
                f"the data have shape {shape}: say with axis= which axis holds a sample"
            )
        return 0
    if not isinstance(axis, Integral) or axis not in range(-len(shape), len(shape)):
        raise DataError(f"data of shape {shape} have no axis {axis!r}; give its number")
    return axis % len(shape)


def format_element(name: str, index: Value) -> str:
    """Return a reference such as data[3], for an error message."""
    return f"{name}[{', '.join(map(str, index))}]" if len(index) else name
