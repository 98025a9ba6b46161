"""Rows of observations, and reductions over them in cache-sized blocks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from symmle.numerics.batch_operations import Value, where
from symmle.runtime.data.thread_pool import Output, map_in_threads

BLOCK_SIZE = 8192
"""Temporary arrays of this length stay in the processor's cache."""
LARGE_SAMPLE_SIZE = 65_536
"""A longer sample is processed in blocks, and never copied whole."""
BATCH_OBSERVATION_COUNT = 262_144
"""The approximate number of observations in one batch of samples."""

_MAX_SERIAL_DOT_LENGTH = 10_000
"""BLAS starts threads for a longer dot product, which cost more than they save."""
_MIN_BLOCK_SIZE, _TARGET_BLOCK_COUNT = 256, 256
_LEVEL_TOLERANCE = 1e-13
"""The rounding error of a cumulative share of the weights."""
_MEDIAN_BRACKET_WIDTHS = 0.006, 0.03
"""Half-widths, in probability, of the brackets that are tried around a subsample's median."""
_MIN_TABULATED_SIZE = 512
_ONES: dict[type, Value] = {
    dtype: np.ones(LARGE_SAMPLE_SIZE, dtype) for dtype in (float, np.float32)
}


class Sample:
    """Columns of shape (n,) for one sample, or (samples, n) for many, with optional weights."""

    def __init__(self, columns: Sequence[Value], weights: Value = None) -> None:
        self.shape: tuple[int, ...] = columns[0].shape if columns else (1,)
        self.is_batched = len(self.shape) == 2
        self.is_large = self.shape[-1] > LARGE_SAMPLE_SIZE
        is_lazy = self.is_large or (
            self.is_batched and columns[0].size > 2 * BATCH_OBSERVATION_COUNT
        )
        self.columns = columns if is_lazy else [np.asarray(column, float) for column in columns]
        self.weights = weights
        self.n: Value = float(self.shape[-1]) if weights is None else weights.sum(-1, dtype=float)

    def select_rows(self, index: Value) -> "Sample":
        """Return the rows at `index`: observations, or the samples of a batch."""
        weights = None if self.weights is None else self.weights[index]
        return Sample([column[index] for column in self.columns], weights)

    def take_subsample(self, size: int) -> "Sample":
        """Return at most `size` evenly spaced observations of one sample."""
        if self.is_batched or self.shape[-1] <= size:
            return self
        return self.select_rows(slice(None, None, -(-self.shape[-1] // size) | 1)).to_contiguous()

    def filter_rows(self, mask: Value) -> "Sample":
        """Return the observations in `mask`. A batch is padded to one length, with weights of 0."""
        if mask.all():
            return self
        if not self.is_batched:
            return self.select_rows(mask)
        if not mask.any():
            return Sample(self.columns, np.zeros(self.shape))
        counts = mask.sum(axis=1)
        return self.select_rows(mask).split_runs(np.cumsum(counts) - counts, counts)

    def derive_columns(self, function: Callable[[Sequence[Value]], Value]) -> "Sample":
        """Return the sample from `function(columns)`: new columns, and a row mask or None."""
        columns, mask = function(self.columns)
        sample = Sample(columns, self.weights)
        return sample if mask is None else sample.filter_rows(mask)

    def rescale_weights(self, total: Value, row_count: Value) -> "Sample":
        """Return the sample with weights that sum to `row_count` where they summed to `total`."""
        relative = self.weights_or_ones / np.asarray(total, float)[..., None]
        return Sample(self.columns, relative * np.asarray(row_count, float)[..., None])

    def normalize_weights(self) -> "Sample":
        """Return each sample with weights that sum to its number of rows of positive weight."""
        if self.weights is None:
            return self
        row_count = (self.weights > 0).sum(-1, dtype=float)
        bounded = self.rescale_weights(self.weights.max(-1), 1.0)  # The sum could overflow.
        return bounded.rescale_weights(bounded.n, row_count)

    def to_contiguous(self) -> "Sample":
        """Return the sample with C-contiguous columns, except for broadcast constants."""
        columns = [np.ascontiguousarray(c) if any(c.strides) else c for c in self.columns]
        return Sample(columns, self.weights)

    def split_runs(self, starts: Value, counts: Value) -> "Sample":
        """Return a batch of the runs of `counts` rows from `starts`, padded with weights of 0."""
        offsets = np.arange(counts.max())
        runs = self.select_rows(
            np.minimum(starts[:, None] + offsets, (starts + counts - 1)[:, None])
        )
        if counts.min() == len(offsets):
            return runs
        is_observed = offsets < counts[:, None]
        return Sample(runs.columns, is_observed * (1.0 if runs.weights is None else runs.weights))

    def map_blocks(self, function: Callable[["Sample"], Output], width: float = 1) -> list[Output]:
        """Return `function` of each block. It needs `width` times the usual memory per row."""
        if not self.is_large:
            return [function(self)]
        length = self.shape[-1]
        size = int(max(length // _TARGET_BLOCK_COUNT, BLOCK_SIZE) / width)
        size = max(min(size, 4 * BLOCK_SIZE), _MIN_BLOCK_SIZE)
        blocks = [slice(start, start + size) for start in range(0, length, size)]
        outputs = (map_in_threads if size >= 4 * BLOCK_SIZE else map)(
            lambda block: function(self.select_rows(block)), blocks
        )
        return list(outputs)

    def reduce_blocks(self, function: Callable[["Sample"], Any], width: float = 1) -> list[Value]:
        """Return the totals of the statistics that `function` returns for each block."""
        blocks = self.map_blocks(function, width)
        return [np.add.reduce(terms, dtype=float) for terms in zip(*blocks, strict=True)]

    def compute_mean(self, values: Value, factor: Value = None) -> Value:
        """Return each sample's weighted mean of `values`, or of `values * factor`."""
        total, dot = build_reducers(self.shape[-1], self.weights, self.is_batched)
        return (total(values) if factor is None else dot(values, factor)) / self.n

    def compute_quantiles(self, values: Value, levels: Value) -> list[Value]:
        """Return the weighted quantiles of `values`, with a midpoint where the cdf is flat."""
        if self.weights is None:
            ordered, length = np.sort(values).T, self.shape[-1]
            ranks = [
                (max(-int(-level * length // 1) - 1, 0), int(level * length)) for level in levels
            ]
            return [(ordered[reached] + ordered[passed]) / 2 for reached, passed in ranks]
        order = np.argsort(values)
        ordered = np.take_along_axis(values, order, -1)
        share = np.cumsum(np.take_along_axis(self.weights, order, -1), -1)
        share = share / share[..., -1:]

        def select_first(is_past: Value) -> Value:
            return np.take_along_axis(ordered, is_past.argmax(-1, keepdims=True), -1)[..., 0]

        return [
            (
                select_first(share >= p - _LEVEL_TOLERANCE)
                + select_first(share > p + _LEVEL_TOLERANCE)
            )
            / 2
            for p in levels
        ]

    def compute_median(self) -> Value:
        """Return the first column's median. A large sample sorts only the values near it."""
        if not self.is_large:
            return self.compute_quantiles(self.columns[0], [0.5])[0]
        subsample = self.take_subsample(LARGE_SAMPLE_SIZE)
        brackets = [
            subsample.compute_quantiles(subsample.columns[0], [0.5 - h, 0.5 + h])
            for h in _MEDIAN_BRACKET_WIDTHS
        ]
        for low, high in *brackets, (-np.inf, np.inf):

            def summarize_block(block: Sample, low: float = low, high: float = high) -> Value:
                x, weights = block.columns[0], block.weights_or_ones
                inside = (low < x) & (x < high)
                outer = [weights @ part for part in (x < low, x == low, x == high, x > high)]
                return np.stack(
                    [np.r_[-np.inf, low, high, np.inf, x[inside]], np.r_[outer, weights[inside]]]
                )

            values, weights = np.hstack(self.map_blocks(summarize_block))
            median = Sample([values], weights).compute_quantiles(values, [0.5])[0]
            if np.isfinite(median):
                break
        return median

    def compute_extremes(self) -> tuple[Value, Value]:
        """Return the minimum and the maximum of the first column."""
        if self.is_large:
            minimum, maximum = zip(*self.map_blocks(Sample.compute_extremes), strict=True)
            return min(minimum), max(maximum)
        x, is_nonempty = self.columns[0], self.n > 0
        minimum, maximum = x.min(-1, initial=np.inf), x.max(-1, initial=-np.inf)
        return where(is_nonempty, minimum, np.inf), where(is_nonempty, maximum, -np.inf)

    def tabulate_counts(self, minimum: float, maximum: float) -> "Sample":
        """Return integer data as a frequency table, if that is much shorter, or else unchanged."""
        span = int(maximum - minimum) + 1
        first_column, *others = self.columns
        has_covariates = any(any(column.strides) for column in others)
        if (
            has_covariates
            or span > min(self.shape[-1] // 2, LARGE_SAMPLE_SIZE)
            or first_column.size < _MIN_TABULATED_SIZE
        ):
            return self
        values = np.arange(minimum, maximum + 1)

        def count_values(block: Sample) -> list[Value]:
            cells = (block.columns[0] - minimum).astype(np.intp).reshape(-1, block.shape[-1])
            cells += span * np.arange(len(cells))[:, None]
            weights = None if block.weights is None else block.weights.ravel()
            return [np.bincount(cells.ravel(), weights, span * len(cells))]

        counts = self.reduce_blocks(count_values)[0].astype(float).reshape(*self.shape[:-1], span)
        columns = [values, *(column.flat[0] for column in others)]
        table = Sample([np.broadcast_to(column, counts.shape) for column in columns], counts)
        return table if self.is_batched else table.filter_rows(counts > 0)

    @property
    def weights_or_ones(self) -> Value:
        return np.ones(self.shape) if self.weights is None else self.weights


def build_reducers(
    length: int, weights: Value, is_batched: bool, dtype: type = float
) -> tuple[Value, Value]:
    """Return `total(a)` and `dot(a, b)`, the weighted sums of a and a·b on the last axis."""
    is_long = length > _MAX_SERIAL_DOT_LENGTH and dtype is float
    dot: Any = _compute_blocked_dot if is_long else np.vecdot if is_batched else np.ndarray.dot
    if weights is None:
        ones = _ONES[dtype][:length]
        if is_long:
            return (lambda a: dot(a, ones)), dot
        return (lambda a: a @ ones) if is_batched else ones.dot, dot
    weights = np.asarray(weights, dtype) if weights.dtype.kind != "O" else weights
    return WeightedTotal(dot, weights), (lambda a, b: dot(a * weights, b))


class WeightedTotal(partial[Value]):
    """A dot product with the weights."""


def _compute_blocked_dot(a: Value, b: Value) -> Value:
    """Return the dot product along the last axis, in blocks that BLAS computes on one thread."""
    pieces = (slice(start, start + BLOCK_SIZE) for start in range(0, a.shape[-1], BLOCK_SIZE))
    return sum(np.vecdot(a[..., piece], b[..., piece]) for piece in pieces)
