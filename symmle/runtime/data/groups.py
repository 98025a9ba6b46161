"""Group labels, read as integer codes."""

from collections import deque
from typing import Any

import numpy as np

from symmle.errors import DataError
from symmle.numerics.batch_operations import Value
from symmle.runtime.data.conversion import convert_to_array, convert_to_objects, is_missing_value


def read_groups(by: Any, row_count: int) -> tuple[Value, Value, Value]:
    """Return the sorted labels of `by`, each row's index among them, and which rows have one.

    The last is None if all `row_count` rows do. A row with no label has an arbitrary index.
    """
    labels, mask = _read_labels(by)
    if labels.shape != (row_count,):
        raise DataError(f"by has shape {labels.shape}, but there are {row_count} observations")
    if labels.dtype.kind in "OT":
        mask = _find_missing_labels(labels.tolist()) | (False if mask is None else mask)
    elif labels.dtype.kind in "fcmMV":
        mask = (labels != labels) | (False if mask is None else mask)
    if mask is None or not mask.any():
        return *_encode_labels(labels), None
    codes = np.zeros(row_count, np.intp)
    groups, codes[~mask] = _encode_labels(labels[~mask])
    return groups, codes, ~mask


def _read_labels(by: Any) -> tuple[Value, Value]:
    """Return the labels and their mask, without NumPy's promotion, which merges 1 with "1"."""
    if isinstance(by, list | tuple | deque):
        return _pack_labels(by), None
    labels, mask = convert_to_array(by, "by")
    if labels.dtype.kind == "f" and not isinstance(by, np.ndarray) and np.isnan(labels).any():
        labels = convert_to_objects(by)  # The column may contain nullable integers.
    return labels, mask


def _pack_labels(labels: Any) -> Value:
    """Return an array of a native dtype if the labels are numbers or strings of one type."""
    kind, *others = set(map(type, labels)) or [object]
    is_numpy_like = hasattr(kind, "__array__") and not issubclass(kind, np.ma.MaskedArray)
    if not others and (kind in (str, int, float, bool) or is_numpy_like):
        array = np.array(labels)
        if array.dtype.kind != "f" or kind is not int:
            return array
    return np.fromiter(labels, object, len(labels))


def _find_missing_labels(labels: list[Any]) -> Value:
    if set(map(type, labels)) <= {str, int}:
        return np.zeros(len(labels), bool)
    return np.array([*map(_is_missing_label, labels)])


def _is_missing_label(label: Any) -> bool:
    if isinstance(label, tuple):
        return any(map(_is_missing_label, label))
    return is_missing_value(label)


def _encode_labels(labels: Value) -> tuple[Value, Value]:
    if labels.dtype.kind in "OT" or not len(labels):
        return _encode_objects(labels.tolist())
    if labels.dtype.kind in "iu" and 0 <= labels.min() <= labels.max() <= 4 * len(labels):
        present = np.bincount(labels.astype(np.intp, copy=False)) > 0
        indices = (np.cumsum(present) - 1).astype(np.min_scalar_type(present.sum()))
        return np.flatnonzero(present), indices.take(labels)
    return np.unique(labels, return_inverse=True)


def _encode_objects(labels: list[Any]) -> tuple[Value, Value]:
    try:
        distinct = list(dict.fromkeys(labels))
    except TypeError as error:
        raise DataError(f"by must hold one label for each observation ({error})") from None
    try:
        groups = distinct = sorted(distinct)
    except TypeError:  # Labels of mixed types are reported as strings, if those are distinct.
        distinct.sort(key=str)
        groups = [*map(str, distinct)]
        for i in range(1, len(groups)):
            if groups[i - 1] == groups[i]:
                raise DataError(
                    f"by holds both {distinct[i - 1]!r} and {distinct[i]!r};"
                    " convert the labels to one type"
                ) from None
    indices = {label: index for index, label in enumerate(distinct)}
    return _pack_labels(groups), np.fromiter(map(indices.get, labels), np.intp, len(labels))
