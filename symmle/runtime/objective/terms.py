"""A kernel bound to a sample: one summand of an objective."""

import copy
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from symmle.numerics.batch_operations import Matrix, Value, Vector, map_leaves, take_rows, where
from symmle.runtime.data.sample import BLOCK_SIZE, Sample, build_reducers
from symmle.runtime.function_table import bind_float_functions
from symmle.runtime.kernel import Kernel

Derivatives = tuple[Value, Vector, Matrix, Vector]
"""Value, gradient, Hessian, and the size of the terms on its diagonal (which bounds rounding)."""

_CENTRE_SUBSAMPLE_SIZE = 1024
"""A centre only needs to be near the mean, so a large sample's is that of a subsample."""
_BATCH_BLOCK_SIZE = 4 * BLOCK_SIZE
"""The number of observations, over all points, in one call of a kernel on a batch."""
_MIN_STATISTICS_ARRAYS, _TYPICAL_SUMS_ARRAYS = 3, 8
"""How many arrays a block keeps in the CPU cache, in a pass for statistics and in one for sums."""


class Summand(Protocol):
    """A function of the parameters for each sample of a batch, or for a single sample."""

    @property
    def is_differentiable(self) -> bool: ...

    def select_samples(self, rows: Value) -> "Summand": ...

    def evaluate_objective(self, theta: Vector) -> Value: ...

    def evaluate_derivatives(self, theta: Vector) -> Derivatives: ...


class Term:
    """`scale` times the function that `kernel` computes from `sample`.

    If the entries of theta are arrays, element j belongs to sample j of a batch, or every element
    to a single sample.
    """

    def __init__(self, kernel: Kernel, sample: Sample, scale: float = 1.0) -> None:
        self.kernel, self.sample, self.scale = kernel, sample, scale
        self.is_differentiable = kernel.evaluate_derivatives is not None
        self.n = sample.n
        self._rows: Value = None
        self._has_empty_samples = sample.is_batched and not np.all(sample.n > 0)
        self._float_arguments: tuple[Kernel, Value, Vector, Vector] | None = None
        subsample = sample
        if sample.is_large and kernel.centred_count:
            subsample = sample.take_subsample(_CENTRE_SUBSAMPLE_SIZE)
        features = () if subsample.is_large else kernel.compute_features(*subsample.columns)
        self.centres = [
            subsample.compute_mean(feature) for feature in features[: kernel.centred_count]
        ]
        if not sample.is_large:
            self.features = _centre_features(features, self.centres, sample.is_batched)
            self._reducers = build_reducers(sample.shape[-1], sample.weights, sample.is_batched)
            self.statistics = kernel.compute_statistics(self.features, *self._reducers)
            if not sample.is_batched:
                self._float_arguments = (
                    bind_float_functions(kernel),
                    float(self.n),
                    [*map(float, self.centres)],
                    [*map(float, self.statistics)],
                )

    @cached_property
    def statistics(self) -> Vector:
        """The parameter-free sums. A large sample's usually come with its first pass for sums."""
        reduce_block = partial(_reduce_block, self.kernel, self.centres, True, None, ())
        # This pass keeps fewer arrays than one for sums, so its blocks can be longer.
        array_count = max(len(self.centres) + self.kernel.statistic_count, _MIN_STATISTICS_ARRAYS)
        return self.sample.reduce_blocks(reduce_block, width=array_count / _TYPICAL_SUMS_ARRAYS)

    def select_samples(self, rows: Value) -> "Term":
        """Return the term for the samples at `rows`: indices that may repeat, or a single index."""
        if rows is None or not self.sample.is_batched:
            return self
        absolute_rows = rows if self._rows is None else self._rows[rows]
        if np.ndim(rows) == 0:
            sample = self.sample.select_rows(absolute_rows)
            if sample.weights is not None and sample.n > 0:
                sample = sample.filter_rows(sample.weights > 0)
            return Term(self.kernel, sample, self.scale)
        term = copy.copy(self)
        term._rows = absolute_rows
        term.n, term.centres, term.statistics = take_rows(
            (self.n, self.centres, self.statistics), rows
        )
        return term

    def evaluate_sums(self, theta: Vector, needs_derivatives: bool) -> Vector:
        """Return the sums that depend on `theta`: all of them, or only those of the outputs."""
        compute_sums = (
            self.kernel.compute_derivative_sums
            if needs_derivatives
            else self.kernel.compute_output_sums
        )
        if compute_sums is None:
            return ()
        if self.sample.is_large:
            return self._reduce_large_sample(compute_sums, theta)
        if type(theta[0]) is np.ndarray:
            return self._reduce_batch(compute_sums, theta)
        sums = compute_sums(theta, self.features, *self._reducers)
        return [*map(float, sums)] if type(theta[0]) is float else sums

    def eliminate_parameters(self, theta: Vector, sums: Vector) -> Vector:
        """Return `theta` with each eliminated parameter at its optimum, given the `sums` there."""
        kernel, n, centres, statistics = self._get_arguments(theta)
        return kernel.eliminate_parameters(theta, n, centres, statistics, sums)

    def evaluate_outputs(self, theta: Vector, sums: Vector | None = None) -> Vector:
        """Return all of the kernel's outputs. `sums` are those at `theta`, if they are known."""
        sums = self.evaluate_sums(theta, False) if sums is None else sums
        outputs: Vector = self._apply_scale(
            self.kernel.evaluate_outputs(theta, self.n, self.centres, self.statistics, sums)
        )
        return outputs

    def evaluate_objective(self, theta: Vector) -> Value:
        """Return the kernel's first output."""
        return self.evaluate_outputs(theta)[0]

    def evaluate_derivatives(self, theta: Vector, sums: Vector | None = None) -> Derivatives:
        """Return the first output's derivatives. `sums` are those at `theta`, if they are known."""
        sums = self.evaluate_sums(theta, True) if sums is None else sums
        kernel, n, centres, statistics = self._get_arguments(theta)
        assert kernel.evaluate_derivatives is not None
        derivatives: Derivatives = self._apply_scale(
            kernel.evaluate_derivatives(theta, n, centres, statistics, sums)
        )
        return derivatives

    def _reduce_large_sample(self, compute_sums: Callable[..., Vector], theta: Vector) -> Vector:
        """Return the sums from one pass over the blocks, which also computes missing statistics."""
        points = [entry[:, None] for entry in theta] if type(theta[0]) is np.ndarray else theta
        needs_statistics = "statistics" not in vars(self)
        reduce_block = partial(
            _reduce_block, self.kernel, self.centres, needs_statistics, compute_sums, points
        )
        totals = self.sample.reduce_blocks(reduce_block, np.size(theta[0]))
        if needs_statistics:
            count = self.kernel.statistic_count
            self.statistics, totals = totals[:count], totals[count:]
        return totals

    def _reduce_batch(self, compute_sums: Callable[..., Vector], theta: Vector) -> Vector:
        """Return the sums at an array of points, a block of points at a time."""
        length, blocks = self.sample.shape[-1], []
        point_count = max(_BATCH_BLOCK_SIZE // length, 1)
        for start in range(0, len(theta[0]), point_count):
            block = slice(start, start + point_count)
            features, weights = self.features, self.sample.weights
            if self.sample.is_batched:
                rows = block if self._rows is None else self._rows[block]
                features = [feature[rows] for feature in features]
                weights = None if weights is None else weights[rows]
            points = [entry[block, None] for entry in theta]
            blocks.append(compute_sums(points, features, *build_reducers(length, weights, True)))
        return blocks[0] if len(blocks) == 1 else list(np.concatenate(blocks, axis=1))

    def _get_arguments(self, theta: Vector) -> tuple[Kernel, Value, Vector, Vector]:
        """Return the kernel, n, the centres and the statistics for the number type of `theta`."""
        if self._float_arguments and type(theta[0]) is float:
            return self._float_arguments
        return self.kernel, self.n, self.centres, self.statistics

    def _apply_scale(self, tree: Any) -> Any:
        if self._has_empty_samples:
            return map_leaves(lambda leaf: where(self.n > 0, self.scale * leaf, 0.0), tree)
        return tree if self.scale == 1 else map_leaves(lambda leaf: self.scale * leaf, tree)


class SinglePrecisionTerm(Term):
    """A copy of a large sample's term whose sums are computed in single precision.

    They take half the time, and are accurate to six digits if the data are of moderate magnitude.
    """

    def __init__(self, term: Term) -> None:
        vars(self).update(vars(term), _float_arguments=None)
        self.centres = [np.float64(np.float32(centre)) for centre in term.centres]

    def evaluate_sums(self, theta: Vector, needs_derivatives: bool) -> Vector:
        centres, point = [*map(np.float32, self.centres)], [*map(np.float32, theta)]
        kernel = self.kernel
        reduce_block = partial(
            _reduce_block,
            kernel,
            centres,
            True,
            kernel.compute_derivative_sums,
            point,
            dtype=np.float32,
        )
        totals = self.sample.reduce_blocks(reduce_block, width=0.5)  # Half the bytes per value.
        self.statistics = totals[: kernel.statistic_count]
        return totals[kernel.statistic_count :]


def _centre_features(features: Vector, centres: Vector, is_batched: bool = False) -> Vector:
    centred = list(features)
    for i, centre in enumerate(centres):
        centred[i] = features[i] - (centre[:, None] if is_batched else centre)
    return centred


def _reduce_block(
    kernel: Kernel,
    centres: Vector,
    needs_statistics: bool,
    compute_sums: Callable[..., Vector] | None,
    theta: Vector,
    block: Sample,
    dtype: type = float,
) -> Vector:
    """Return the statistics of `block` if they are needed, then its sums at `theta`."""
    columns = block.columns if dtype is float else [c.astype(dtype) for c in block.columns]
    features, length = _centre_features(kernel.compute_features(*columns), centres), block.shape[-1]
    reducers = build_reducers(length, block.weights, False, dtype)
    totals = [*kernel.compute_statistics(features, *reducers)] if needs_statistics else []
    if compute_sums:
        if type(theta[0]) is np.ndarray:
            reducers = build_reducers(length, block.weights, True)
        totals += compute_sums(theta, features, *reducers)
    return totals
