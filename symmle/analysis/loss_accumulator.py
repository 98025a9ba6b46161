"""Running means of simulated losses, and tests of whether those means exist."""

import math

import numpy as np

from symmle.analysis.study import Risk
from symmle.numerics.array_types import BoolArray, FloatArray

_MIN_TAIL_SIZE = 10
"""With fewer values no tail shape is estimated."""
_MIN_COUNT_PER_TAIL_VALUE = 10
"""Hill's estimator uses at most the largest tenth of the values."""
_HEAVY_TAIL_SHAPE = 0.83
"""A Pareto tail of shape 1 has no mean. The next common shape, 2/3, has one; this lies between."""
_SHAPE_ERROR_MULTIPLE, _MAX_SHAPE_MARGIN = 3, 0.25
"""A shape may be 1 if its estimate is within this many standard errors of 1, and at most this far
below `_HEAVY_TAIL_SHAPE`."""
_ONE_SIDED_MEAN_SIGN = 0.9
"""A tail is one-sided if the mean sign of its values exceeds this in magnitude."""


class LossAccumulator:
    """The sum and sum of squares of each loss, and its `tail_size` values of largest magnitude."""

    def __init__(self, loss_count: int, tail_size: int) -> None:
        self.sample_count, self.estimate_count, self.tail_size = 0, 0, tail_size
        self.sums = np.zeros((2, loss_count))
        self.tails = np.empty((loss_count, 0))

    def add_losses(self, losses: FloatArray, has_estimate: BoolArray) -> None:
        """Add `losses`, of shape (losses, samples). A sample with no estimate is only counted."""
        losses = losses[:, has_estimate]
        self.sample_count += len(has_estimate)
        self.estimate_count += losses.shape[1]
        self.sums += losses.sum(1), (losses * losses).sum(1)
        candidates = np.hstack([self.tails, losses])
        largest = np.argsort(-np.abs(candidates))[:, : self.tail_size]
        self.tails = np.take_along_axis(candidates, largest, 1)

    def has_heavy_tail(self) -> BoolArray:
        """Return whether each loss has too heavy a tail for its sample mean to be reliable."""
        return self._estimate_tail_shapes() > _HEAVY_TAIL_SHAPE

    def can_have_infinite_mean(self) -> BoolArray:
        """Return whether each tail's shape may be 1, given the sampling error of its estimate."""
        lower_limit = 1 - _SHAPE_ERROR_MULTIPLE / math.sqrt(self.tail_size)
        threshold = min(max(lower_limit, _HEAVY_TAIL_SHAPE - _MAX_SHAPE_MARGIN), _HEAVY_TAIL_SHAPE)
        return self._estimate_tail_shapes() > threshold

    def compute_divergent_limits(self) -> FloatArray:
        """Return the limit of each mean if its tail is heavy: ±inf, or NaN if it is two-sided."""
        mean_sign = np.sign(self.tails).mean(1)
        return np.where(np.abs(mean_sign) > _ONE_SIDED_MEAN_SIGN, mean_sign * np.inf, np.nan)

    def estimate_risk(self) -> Risk:
        """Return the sample means of the losses, with their standard errors."""
        means, mean_squares = self.sums / self.estimate_count
        variances = np.maximum(mean_squares - means * means, 0)
        standard_errors = np.sqrt(variances / (self.estimate_count - 1))
        return Risk(means, 1 - self.estimate_count / self.sample_count, standard_errors)

    def _estimate_tail_shapes(self) -> FloatArray:
        """Return Hill's estimate of each tail's shape; 0 where there is none."""
        magnitudes = np.abs(self.tails[:, : self.estimate_count // _MIN_COUNT_PER_TAIL_VALUE])
        if magnitudes.shape[1] < _MIN_TAIL_SIZE:
            return np.zeros(len(magnitudes))
        return np.asarray(np.nan_to_num(np.log(magnitudes / magnitudes[:, -1:]).mean(1), posinf=0))
