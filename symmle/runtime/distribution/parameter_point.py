"""The `at` argument: values of the parameters and the known values, checked and in order."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symmle.errors import DataError
from symmle.numerics.batch_operations import Value, Vector
from symmle.runtime.data.alignment import read_broadcastable
from symmle.runtime.distribution.pointwise_kernel import PointwiseDensity

MIN_OFFSET = 1e-100
"""The distance by which a value leaves a singularity at 0. Its square does not underflow."""


def read_point(
    kernel: PointwiseDensity, at: Mapping[Any, Any], leading: Mapping[str, Any] | None = None
) -> list[Value]:
    """Return the values of `leading`, then of the parameters and known values, as floats.

    Parameters
    ----------
    kernel
        The model's symbols.
    at
        Name or symbol -> a number or an array.
    leading
        Label -> further arrays, such as the observations, that must broadcast with those of `at`.
    """
    names = [symbol.name for symbol in kernel.params + kernel.known]
    if not hasattr(at, "items"):
        raise DataError(f"`at` must map {', '.join(names)} to values, not be {type(at).__name__}")
    values = {str(name): value for name, value in at.items()}
    problems = [f"{name} is missing" for name in names if name not in values]
    problems += [f"{name} is not one of them" for name in values if name not in names]
    if problems:
        raise DataError(f"`at` needs exactly {', '.join(names)}; {', '.join(problems)}")
    return read_broadcastable({**(leading or {}), **{f"at[{n!r}]": values[n] for n in names}})


def check_domains(kernel: PointwiseDensity, args: Vector, accepts_estimates: bool) -> None:
    """Raise a DataError if one of `args` is outside its domain.

    With `accepts_estimates`, two more kinds of value that a fit returns are valid: NaN, and a
    finite open end of a parameter's domain.
    """
    symbols, bounds = kernel.params + kernel.known, kernel.argument_bounds(*args)
    for index, (symbol, value, (lower, upper)) in enumerate(
        zip(symbols, args, bounds, strict=True)
    ):
        if accepts_estimates and index < len(kernel.params):
            symbol = symbol._replace(is_lower_open=False, is_upper_open=False)
        is_invalid = ~np.asarray(symbol.contains_values(value, lower, upper))
        if accepts_estimates and is_invalid.any():
            is_invalid = is_invalid & ~(np.isnan(value) | np.isnan(lower) | np.isnan(upper))
        if is_invalid.any():
            invalid = np.broadcast_to(value, is_invalid.shape)[is_invalid][0]
            raise DataError(f"{symbol.name} = {invalid:g} is outside its domain {symbol.text}")


def shift_off_singularities(kernel: PointwiseDensity, args: Vector, steps: int = 1) -> list[Value]:
    """Return `args` with parameters moved off the points where a formula may be 0·log 0 or 0/0.

    These are the ends of each continuous domain and `kernel.singularities`. The distance is
    `steps` units in the last place.
    """
    shifted = list(args)
    for index, symbol in enumerate(kernel.params):
        if not symbol.is_integer:
            value, (lower, upper) = shifted[index], kernel.argument_bounds(*shifted)[index]
            is_singular = (value == lower) | (value == upper)
            for point in (point for i, point in kernel.singularities if i == index):
                is_singular = is_singular | (value == point)
            if np.any(is_singular):
                shifted[index] = np.where(is_singular, shift_inward(value, upper, steps), value)[()]
    return shifted


def shift_inward(value: Value, upper: Value, steps: int) -> Value:
    """Return `value` raised by `steps` units in the last place, or lowered if it equals `upper`."""
    offset = steps * np.where(value == 0, MIN_OFFSET, np.spacing(abs(value)))
    return np.where(value == upper, value - offset, value + offset)
