"""Pairs arguments by their pandas indexes and xarray dimensions, without importing either.

Attributes are looked up on types, because these containers expose their labels as attributes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symmle.errors import DataError
from symmle.numerics.batch_operations import Value
from symmle.runtime.data.conversion import read_numbers


def compute_dask_frame(values: Any) -> Any:
    """Return a Dask series or data frame as a pandas one, so that its index can be compared."""
    return values.compute() if hasattr(type(values), "to_dask_array") else values


class Aligner:
    """Records each axis's dimension name and index from the first argument that has them.

    An argument of one dimension runs along `axis`, unless its dimension's name says otherwise.
    """

    def __init__(self, ndim: int, axis: int) -> None:
        self.ndim, self.axis = ndim, axis
        self.dimensions: dict[int, Any] = {}
        self.indexes: dict[int, tuple[str, Any]] = {}
        """Axis -> the name of an argument, and its index along that axis."""
        self.row_indexes: dict[int, tuple[str, Any]] = {}
        """The same for each sample that is given as a series in a list."""

    def align_axes(self, values: Any, name: str) -> Any:
        """Return the argument `name` with its axes in the data's order, or raise on a mismatch."""
        values = compute_dask_frame(values)
        if hasattr(type(values), "isel"):
            return self._align_xarray(values, name)
        if hasattr(type(values), "iloc"):
            for axis, index in zip(self._get_axes(values.ndim), values.axes, strict=False):
                # A frame's only row or column is broadcast, whatever its label.
                if values.ndim == 1 or len(index) > 1:
                    self.require_index(axis, name, index)
        elif self.ndim == 2 and isinstance(values, list | tuple):
            for i, row in enumerate(values):
                if hasattr(type(row), "iloc"):
                    self._require_row_index(i, f"{name}[{i}]", row.index)
        return values

    def require_index(self, axis: int, name: str, index: Any) -> None:
        labelled = name, index
        self._compare_indexes(axis, self.indexes.setdefault(axis, labelled), labelled)
        for row in self.row_indexes.values() if axis == 1 else ():
            self._compare_indexes(axis, row, labelled)

    def _require_row_index(self, row: int, name: str, index: Any) -> None:
        """Rows that are separate samples need not share an index."""
        labelled = name, index
        if self.axis == 1 and 1 not in self.indexes:
            self._compare_indexes(1, self.row_indexes.setdefault(row, labelled), labelled)
        else:
            self._compare_indexes(1, self.indexes.setdefault(1, labelled), labelled)

    def _compare_indexes(self, axis: int, first: tuple[str, Any], other: tuple[str, Any]) -> None:
        (first_name, first_index), (name, index) = first, other
        if index is first_index or _are_indexes_equal(index, first_index):
            return
        message = f"{first_name} and {name} have different indexes"
        if len(index) != len(first_index):
            message += f", of lengths {len(first_index)} and {len(index)},"
        raise DataError(
            f"{message} along axis {self.dimensions.get(axis, axis)!r}; reindex one to match the"
            " other, or pass .to_numpy() to pair the values by position"
        )

    def drop_sample_axis(self) -> "Aligner":
        """Return the aligner for arrays that have one entry per sample."""
        result = Aligner(self.ndim - 1, self.ndim - 2)
        result.dimensions, result.indexes = (
            {i - (i > self.axis): label for i, label in labels.items() if i != self.axis}
            for labels in (self.dimensions, self.indexes)
        )
        return result

    def _get_axes(self, ndim: int) -> list[int]:
        """Return the axes of an argument by position; none if its shape will be rejected."""
        return [self.axis] if ndim == 1 else [*range(ndim)] if ndim == self.ndim else []

    def _align_xarray(self, values: Any, name: str) -> Any:
        if not hasattr(type(values), "dtype"):
            raise DataError(f"{name} is a {type(values).__name__}; pass one of its variables")
        if not values.ndim:
            return values.data
        if len(self.dimensions) < self.ndim:
            for axis, dimension in zip(self._get_axes(values.ndim), values.dims, strict=False):
                self.dimensions.setdefault(axis, dimension)
        axes = {dimension: axis for axis, dimension in sorted(self.dimensions.items())}
        if unmatched := [dimension for dimension in values.dims if dimension not in axes]:
            raise DataError(
                f"{name} has the dimension {unmatched[0]!r}, but the other arguments have"
                f" {list(axes)}; rename it, or pass .to_numpy() to pair the values by position"
            )
        for dimension, index in getattr(values, "indexes", {}).items():
            if dimension in values.dims:
                self.require_index(axes[dimension], name, index)
        present_axes = {axes[dimension] for dimension in values.dims}
        array = values.transpose(*sorted(values.dims, key=axes.__getitem__)).data
        return array[
            tuple(slice(None) if axis in present_axes else None for axis in range(self.ndim))
        ]


def read_broadcastable(arguments: Mapping[str, Any]) -> list[Value]:
    """Return the values of `arguments` as floats or arrays that broadcast, with NaN if missing.

    Labelled arguments take the axes of the first that has the most dimensions.
    """
    ranks = {name: getattr(values, "ndim", 0) for name, values in arguments.items()}
    ndim = max(ranks.values(), default=0)
    aligner, arrays = Aligner(ndim, ndim - 1), {}
    for name in sorted(ranks, key=ranks.__getitem__, reverse=True):
        arrays[name] = np.asarray(
            read_numbers(aligner.align_axes(arguments[name], name), name), float
        )
    try:
        np.broadcast_shapes(*(array.shape for array in arrays.values()))
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise DataError(f"the shapes do not broadcast: {shapes}") from None
    return [arrays[name][()] for name in arguments]


def _are_indexes_equal(index: Any, other: Any) -> bool:
    try:
        # `equals` also tells some dtypes apart, such as Int64 and int64.
        return bool(index.equals(other) or index.tolist() == other.tolist())
    except TypeError:  # pd.NA was compared with a label.
        return False
