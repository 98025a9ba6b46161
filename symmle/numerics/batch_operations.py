"""Operations on a `Value`: a float for one sample, or an array with one entry per sample.

An algorithm that is written with them runs unchanged on both. On floats they are many times faster
than the NumPy functions whose names they share. A tree is a `Value`, or a list or tuple of trees.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numpy import ndarray

from symmle.numerics.array_types import FloatArray

Value = Any
Vector = Sequence[Value]
Matrix = Sequence[Sequence[Value]]

Tree = TypeVar("Tree")

EPSILON = 2.0**-52
_MAX_EXPONENT = 700.0
"""`math.expm1` raises OverflowError a little above this."""


def where(condition: Value, if_true: Value, if_false: Value) -> Value:
    if type(condition) is ndarray:
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def maximum(a: Value, b: Value) -> Value:
    if type(a) is ndarray or type(b) is ndarray:
        return np.maximum(a, b)
    return b if b > a else a


def minimum(a: Value, b: Value) -> Value:
    if type(a) is ndarray or type(b) is ndarray:
        return np.minimum(a, b)
    return b if b < a else a


def expm1(x: Value) -> Value:
    """Return exp(x) - 1. A float's result saturates where it would overflow."""
    if type(x) is ndarray:
        return np.expm1(x)
    return math.expm1(_MAX_EXPONENT if x > _MAX_EXPONENT else x)


def logical_not(condition: Value) -> Value:
    return ~condition if type(condition) is ndarray else not condition


def is_all_true(condition: Value) -> bool:
    return bool(condition.all() if type(condition) is ndarray else condition)


def is_any_true(condition: Value) -> bool:
    return bool(condition.any() if type(condition) is ndarray else condition)


def map_leaves(function: Callable[..., Value], tree: Any, *other_trees: Any) -> Any:
    """Return the tree of `function`'s results on the corresponding leaves of trees of one shape.

    A named tuple keeps its type, and any other sequence becomes a list.
    """
    if not isinstance(tree, (list, tuple)):
        return function(tree, *other_trees)
    branches = [map_leaves(function, *nodes) for nodes in zip(tree, *other_trees, strict=True)]
    return type(tree)(*branches) if hasattr(tree, "_fields") else branches


def to_float64(tree: Tree) -> Tree:
    """Convert Python's floats, which raise on division by zero and on overflow, to NumPy's."""
    return cast(Tree, map_leaves(lambda x: np.float64(x) if type(x) is float else x, tree))


def stack_entries(entries: Any, shape: tuple[int, ...]) -> FloatArray:
    """Return nested lists of values as one array, whose leading axes are the batch's `shape`."""
    if not isinstance(entries, (list, tuple)):
        return np.full(shape, entries, float)
    arrays = [stack_entries(entry, shape) for entry in entries]
    return np.stack(arrays, axis=len(shape)) if arrays else np.empty((*shape, 0))


def take_rows(tree: Any, rows: Value) -> Any:
    """Index each array in `tree` by `rows`, or by nothing if that is None. Scalars are shared."""
    if rows is None:
        return tree
    return map_leaves(lambda leaf: leaf[rows] if type(leaf) is ndarray else leaf, tree)


def concatenate_rows(trees: Sequence[Tree]) -> Tree:
    """Return one batch with the samples of each of `trees` in turn. Every leaf must be an array."""
    return cast(Tree, map_leaves(lambda *leaves: np.concatenate(leaves), *trees))


def replace_rows(tree: Any, rows: Value, replacement: Any, batch_size: int) -> Any:
    """Return a copy of `tree`, broadcast to `batch_size`, with `replacement` in `rows`."""

    def merge_leaves(old: Value, new: Value) -> Value:
        merged = np.full(batch_size, old, np.result_type(old, new))
        merged[rows] = new
        return merged

    return map_leaves(merge_leaves, tree, replacement)


def choose_tree(condition: Value, if_true: Any, if_false: Any) -> Any:
    """Apply `where` to the corresponding leaves of two trees."""
    if type(condition) is not ndarray:
        return if_true if condition else if_false
    if condition.all():
        return if_true
    return map_leaves(lambda a, b: np.where(condition, a, b), if_true, if_false)


def update_where(tree: Tree, condition: Value, compute_rows: Callable[[Value], Tree]) -> Tree:
    """Return `tree` with the rows where `condition` is true replaced by `compute_rows(rows)`.

    For a single sample, `rows` is None. The function is not called if no row is selected.
    """
    if type(condition) is not ndarray:
        return compute_rows(None) if condition else tree
    rows = np.flatnonzero(condition)
    if not len(rows):
        return tree
    return cast(Tree, replace_rows(tree, rows, compute_rows(rows), len(condition)))


def map_rows(compute_row: Callable[[Value], Tree], rows: Iterable[int] | None) -> Tree:
    """Stack the results of a function that takes no batch. For a single sample, `rows` is None."""
    if rows is None:
        return compute_row(None)
    return cast(Tree, map_leaves(lambda *leaves: np.array(leaves), *map(compute_row, rows)))
