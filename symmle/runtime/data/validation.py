"""Checks of the data's values against a model's support and domains."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from symmle.errors import DataError
from symmle.numerics.array_types import BoolArray, FloatArray
from symmle.numerics.batch_operations import Value
from symmle.runtime.data.conversion import format_element
from symmle.runtime.data.sample import LARGE_SAMPLE_SIZE
from symmle.runtime.metadata import Column

_MISSING_VALUE_MESSAGE = 'a missing value; nan_policy="omit" leaves it out'
_FRACTIONAL_WEIGHT_MESSAGE = (
    'not an integer; pass weight_type="frequency" if the weights count observations, or'
    ' weight_type="sampling" if only their ratios matter, as with survey weights'
)
_INTEGER_WEIGHT_RTOL = 1e-14
"""A count computed as a share of a total, such as 0.07 * 100, has rounding error."""
_MIN_REDUCTION_SIZE = 1024
"""On a smaller array `min` takes longer to set up than `argmin` takes to finish."""


class DataValidator:
    """Raises a DataError that names the first invalid entry among those in `row_mask`.

    `origin` is the index of the first entry, where the arrays are a block of larger ones.
    """

    def __init__(self, row_mask: BoolArray | None = None, origin: tuple[int, ...] = ()) -> None:
        self.row_mask, self.origin = row_mask, origin

    def restrict_rows(self, mask: BoolArray) -> "DataValidator":
        """Return a validator that also ignores the rows outside `mask`."""
        return DataValidator(mask if self.row_mask is None else mask & self.row_mask, self.origin)

    def check_entries(
        self, test: Callable[..., Value], name: str, message: str, *arrays: Value
    ) -> None:
        """Raise where `test(*arrays)` is false. `name` and `message` describe `arrays[0]`."""
        if self.row_mask is None and arrays[0].size > LARGE_SAMPLE_SIZE:
            flags: Any = ["external_loop", "buffered"]
            blocks = np.nditer([*arrays, arrays[0]], flags, buffersize=LARGE_SAMPLE_SIZE // 8)
            if all(test(*block[:-1]).all() for block in blocks):
                return
        is_valid = test(*arrays) if self.row_mask is None else test(*arrays) | ~self.row_mask
        if not is_valid.all():
            index = np.unravel_index(is_valid.argmin(), is_valid.shape)
            element = format_element(name, np.add(index, self.origin or 0))
            value = arrays[0][index].item()
            message = message if value == value else _MISSING_VALUE_MESSAGE
            raise DataError(f"{element} is {value:.15g}, {message}")

    def check_present(self, array: Value, name: str) -> None:
        self.check_entries(lambda x: x == x, name, _MISSING_VALUE_MESSAGE, array)

    def check_range(
        self, array: Value, name: str, column: Column, noun: str
    ) -> tuple[float, float] | None:
        """Check `array` against `column`, and return its extremes unless rows are masked."""

        def is_inside(x: Value) -> Value:
            above = column.lower < x if column.lower_open else column.lower <= x
            return above & (x < column.upper if column.upper_open else x <= column.upper)

        data_range = _find_extremes(array) if self.row_mask is None else None
        if not (data_range and is_inside(data_range[0]) and is_inside(data_range[1])):
            message = f"outside the {noun} {column.domain}"
            self.check_entries(is_inside, name, message, array.astype(float, copy=False))
        if column.integer:
            self.check_integers(array, name)
        return data_range

    def check_integers(self, array: Value, name: str) -> None:
        if array.dtype.kind == "f":
            self.check_entries(lambda x: x == np.floor(x), name, "not an integer", array)


def check_weights(weights: FloatArray, requires_integers: bool, validator: DataValidator) -> None:
    """Raise unless every weight is finite and non-negative, and an integer if that is required."""
    message = "but a weight must be finite and not negative"
    validator.check_entries(lambda w: (w >= 0) & (w < np.inf), "weights", message, weights)
    if requires_integers and weights.dtype.kind == "f":
        validator.check_entries(_is_near_integer, "weights", _FRACTIONAL_WEIGHT_MESSAGE, weights)


def check_censoring(
    variable: Column, x: FloatArray, arguments: Mapping[str, FloatArray], validator: DataValidator
) -> list[FloatArray]:
    """Validate `censored`, `upper` and `entry` among `arguments`, against the observations `x`.

    Return the column of upper limits if there is censoring, then that of `entry` if it is given.
    """
    check, columns = validator.check_entries, []
    for name in "censored", "upper", "entry":
        if name in arguments:
            validator.check_present(arguments[name], name)
    upper = arguments.get("upper", x)
    if "censored" in arguments:
        flags = arguments["censored"]
        check(lambda c: (c == 0) | (c == 1), "censored", "neither true nor false", flags)
        upper = np.where(flags != 0, np.inf, upper)
    if "censored" in arguments or "upper" in arguments:
        validator.check_present(x, "data")
        check(np.greater_equal, "upper", "below its observation", upper, x)
        validator.restrict_rows(x == upper).check_range(x, "data", variable, "support")
        floor = variable.lower - variable.integer
        message = f"which leaves no room in the support {variable.domain}"
        check(lambda x, u: (x == u) | (x < variable.supremum), "data", message, x, upper)
        check(lambda u, x: (x == u) | (u > floor), "upper", message, upper, x)
        message = f"outside the support {variable.domain}"
        check(lambda x: (x >= floor) | (x == -np.inf), "data", message, x)
        if variable.integer:
            validator.check_integers(x, "data")
            validator.check_integers(upper, "upper")
        columns.append(upper)
    if "entry" in arguments:

        def is_observable(entry: Value, x: Value, upper: Value) -> Value:
            return (entry < x) | (entry == x) & ((x < upper) | (not variable.integer))

        check(is_observable, "entry", "not below its observation", arguments["entry"], x, upper)
        columns.append(np.floor(arguments["entry"]) if variable.integer else arguments["entry"])
    return columns


def _is_near_integer(values: Value) -> Value:
    return abs(values - np.rint(values)) <= _INTEGER_WEIGHT_RTOL * values


def _find_extremes(array: Value) -> tuple[float, float]:
    """Return the minimum and the maximum, which are NaN if any entry is."""
    if array.size < _MIN_REDUCTION_SIZE:
        return float(array.item(array.argmin())), float(array.item(array.argmax()))
    return float(array.min()), float(array.max())
