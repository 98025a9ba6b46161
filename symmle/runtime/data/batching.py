"""The division of many samples into batches that are fitted together."""

from collections.abc import Iterator

import numpy as np

from symmle.numerics.array_types import BoolArray, IndexArray
from symmle.numerics.batch_operations import Value
from symmle.runtime.data.sample import BATCH_OBSERVATION_COUNT, LARGE_SAMPLE_SIZE, Sample

IndexedBatches = Iterator[tuple[Value, Sample]]
"""Pairs of the samples' indices in the flattened results, and their table."""

_MAX_BATCHED_LENGTH = LARGE_SAMPLE_SIZE // 4
"""A longer sample is fitted alone."""
_MIN_COUNTED_LENGTH = 32
"""A shorter sample counts as this long, which bounds the number of samples in a batch."""
_PADDING_FACTOR, _PADDING_ALLOWANCE = 1.5, 16
"""A batch's longest sample is at most this factor, plus this many rows, above its shortest."""


def partition_groups(
    table: Sample, codes: IndexArray, group_count: int, row_mask: BoolArray | None
) -> IndexedBatches:
    """Yield the rows of `table` that `row_mask` selects, as one sample for each group code."""
    if row_mask is not None:
        table, codes = table.select_rows(row_mask), codes[row_mask]
    if (codes[1:] < codes[:-1]).any():
        # NumPy sorts 16-bit keys by radix, in linear time.
        keys = codes.astype(np.min_scalar_type(group_count))
        table = table.select_rows(np.argsort(keys, kind="stable"))
    yield from _partition_runs(table, np.bincount(codes, minlength=group_count))


def partition_samples(table: Sample, row_mask: BoolArray | None) -> IndexedBatches:
    """Yield the samples of a two-dimensional `table`, with the entries that `row_mask` selects."""
    count, length = table.shape
    height = BATCH_OBSERVATION_COUNT // max(length, _MIN_COUNTED_LENGTH)
    height = 1 if length > _MAX_BATCHED_LENGTH else height
    for start in range(0, count, height):
        indices, block = np.arange(start, min(start + height, count)), slice(start, start + height)
        if row_mask is not None and not (mask := row_mask[block]).all():
            runs = _partition_runs(table.select_rows(block).select_rows(mask), mask.sum(axis=1))
            yield from ((indices[index], run) for index, run in runs)
        elif height == 1:
            yield start, table.select_rows(start)
        else:
            yield indices, table.select_rows(block).to_contiguous()


def _partition_runs(table: Sample, counts: IndexArray) -> IndexedBatches:
    """Yield consecutive runs of `counts` rows as samples, stacking those of similar length."""
    starts = np.cumsum(counts) - counts
    order = np.argsort(counts, kind="stable")
    lengths = counts[order]
    first = np.searchsorted(lengths, 1)
    while first < len(order):
        length = lengths[first]
        if length > _MAX_BATCHED_LENGTH:
            index, last = order[first], first + 1
            yield index, table.select_rows(slice(starts[index], starts[index] + length))
        else:
            last = np.searchsorted(lengths, _PADDING_FACTOR * length + _PADDING_ALLOWANCE, "right")
            max_count = BATCH_OBSERVATION_COUNT // max(lengths[last - 1], _MIN_COUNTED_LENGTH)
            last = min(last, first + max_count)
            index = order[first:last]
            yield index, table.split_runs(starts[index], counts[index])
        first = last
