"""The `start` argument, converted to numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symmle.errors import DataError
from symmle.numerics.batch_operations import Value
from symmle.runtime.data.alignment import Aligner
from symmle.runtime.data.conversion import read_numbers
from symmle.runtime.metadata import ModelMetadata

UserStart = Mapping[str, Any] | None
"""The `start` argument of a fit: initial values by parameter name."""


def read_start(
    metadata: ModelMetadata, start: UserStart, shape: tuple[int, ...], aligner: Aligner
) -> UserStart:
    """Return name -> a float, or an array of the results' `shape` with a value for each sample.

    `aligner` has the labels of the results' axes.
    """
    if start is None:
        return None
    if not hasattr(start, "items"):
        raise DataError(f"start must map names to values, not be of type {type(start).__name__}")
    names, result = [parameter.name for parameter in metadata.params], {}
    for name, values in start.items():
        if name not in names:
            raise DataError(f"start names {name!r}, which is not a parameter")
        label = f"start[{name!r}]"
        array = read_numbers(aligner.align_axes(values, label) if shape else values, label)
        try:
            result[name] = np.full(shape, array, float) if array.ndim and shape else float(array)
        except (TypeError, ValueError):
            raise DataError(
                f"{label} has shape {array.shape}, but the estimates have shape {shape}"
            ) from None
    return result


def select_start(start: UserStart, index: Value) -> UserStart:
    """Return the start of the samples at `index` in the flattened results."""
    return start and {
        name: values.flat[index] if np.ndim(values) else values for name, values in start.items()
    }
