"""Risks by Monte Carlo simulation. All the estimators are applied to the same samples."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from symmle.analysis.divergence import build_divergence_function
from symmle.analysis.loss_accumulator import LossAccumulator
from symmle.analysis.random_variates import draw_columns
from symmle.analysis.study import (
    DIVERGENCE_INDEX,
    FIRST_ERROR_INDEX,
    RiskTable,
    Study,
    compute_losses,
)
from symmle.errors import ModelError
from symmle.numerics.array_types import FloatArray
from symmle.runtime.kernel_names import KernelName

_MAX_BATCH_SAMPLES, _MAX_BATCH_OBSERVATIONS = 2500, 4_000_000
"""The limits on a batch of samples that are drawn and fitted at once, which bound the memory."""
_REPS_PER_TAIL_VALUE, _MIN_TAIL_SIZE, _MAX_TAIL_SIZE = 40, 25, 250
"""The tail whose shape is estimated is the largest 1/40 of the losses, within these limits."""
_TAIL_TEST_GROWTH, _MAX_TAIL_TEST_REPS = 10, 100_000
"""A tail that may be heavy is simulated again with this factor more samples, up to this limit."""
_MEDIAN_DRAW_COUNT = 101
"""The draws that estimate the prior's median. The number is odd, so the median is one of them."""


@dataclass(frozen=True)
class Simulation:
    """The options of a simulation: its number of samples, its generator and its progress bar."""

    reps: int
    rng: np.random.Generator
    track_progress: Callable[[Sequence[Any]], Iterable[Any]]
    """Yields the given tasks, and may show how many are done."""

    def estimate_risks(self, study: Study, sizes: Sequence[int]) -> RiskTable:
        """Return the risks at the sample `sizes`. A mean that does not exist is ±inf or NaN."""
        is_discrete, is_joint = study.declaration.is_discrete, len(study.declaration.variables) > 1
        if is_joint and (study.true_params is None or study.has_varying_known_values):
            raise ModelError("to simulate a joint density, give one value for each name in `at`")
        table: RiskTable = {n: {} for n in sizes}
        for (n, label), accumulator in self._simulate_losses(study, sizes, self.reps).items():
            table[n][label] = risk = accumulator.estimate_risk()
            assert risk.standard_errors is not None
            if is_discrete and not is_joint and self._has_infinite_extreme_loss(study, label, n):
                risk.means[DIVERGENCE_INDEX] = np.inf
            # A pmf's steps can resemble a heavy tail for any feasible number of samples.
            if not is_discrete and accumulator.can_have_infinite_mean().any():
                limits = self._find_divergent_means(study, label, n, accumulator)
                np.copyto(risk.means, limits, where=limits != 0)
                np.copyto(risk.standard_errors, np.inf, where=limits != 0)
            if is_discrete or study.true_params is None:
                np.copyto(risk.standard_errors, np.inf, where=accumulator.has_heavy_tail())
        return table

    def _find_divergent_means(
        self, study: Study, label: str, n: int, accumulator: LossAccumulator
    ) -> FloatArray:
        """Return ±inf or NaN for each mean that longer simulations show not to exist, else 0."""
        # A prior's spread can also resemble a heavy tail, so the test is made at its median.
        true_params = study.true_params or [
            *np.median(study.draw_true_params(_MEDIAN_DRAW_COUNT, self.rng), axis=1)
        ]
        estimators = {label: study.estimators[label]}
        test_study = replace(study, estimators=estimators, true_params=true_params)
        is_candidate = accumulator.can_have_infinite_mean()
        reps = self.reps if study.true_params else self.reps // _TAIL_TEST_GROWTH
        while is_candidate.any():
            reps = min(_TAIL_TEST_GROWTH * reps, _MAX_TAIL_TEST_REPS)
            accumulator = self._simulate_losses(test_study, [n], reps)[n, label]
            is_candidate &= accumulator.can_have_infinite_mean()
            if reps == _MAX_TAIL_TEST_REPS:
                break
        is_divergent = is_candidate & accumulator.has_heavy_tail()
        return np.where(is_divergent, accumulator.compute_divergent_limits(), 0)

    def _simulate_losses(
        self, study: Study, sizes: Sequence[int], reps: int
    ) -> dict[tuple[int, str], LossAccumulator]:
        """Return the losses on `reps` samples, for each sample size and estimator's label."""
        declaration, rng = study.declaration, self.rng
        batch_size = min(max(_MAX_BATCH_OBSERVATIONS // max(sizes), 1), _MAX_BATCH_SAMPLES)
        batch_sizes = [min(batch_size, reps - start) for start in range(0, reps, batch_size)]
        loss_count = FIRST_ERROR_INDEX + 2 * len(declaration.params)
        tail_size = min(max(reps // _REPS_PER_TAIL_VALUE, _MIN_TAIL_SIZE), _MAX_TAIL_SIZE)
        accumulators = {
            key: LossAccumulator(loss_count, tail_size) for key in product(sizes, study.estimators)
        }
        for count, n in self.track_progress(list(product(batch_sizes, sizes))):
            if n == sizes[0]:  # All sizes share the true parameters, whose quadrature is expensive.
                theta = study.draw_true_params(count, rng)
                known = [rng.choice(k, count) if np.ndim(k) else k for k in study.known]
                divergence = build_divergence_function(declaration, theta, known, count, rng)
            args = [*(study.true_params or [values[:, None] for values in theta]), *study.known]
            columns = draw_columns(declaration, (count, n), args, rng)
            for label, estimator in study.estimators.items():
                estimate, has_estimate = study.fit_samples(estimator, columns)
                losses = np.array(compute_losses(theta, estimate, divergence(estimate)))
                accumulators[n, label].add_losses(losses, has_estimate)
        return accumulators

    def _has_infinite_extreme_loss(self, study: Study, label: str, n: int) -> bool:
        """Return whether `n` values at one end of the support give an infinite divergence.

        Such a sample can be too rare for a simulation to draw.
        """
        estimator, theta = study.estimators[label], study.draw_true_params(1, self.rng)
        known = [np.ravel(values)[0] for values in study.known]
        divergence = build_divergence_function(study.declaration, theta, known, 1, self.rng)
        for bound in estimator.kernels[KernelName.DENSITY].ends(*theta, *study.known):
            if np.isfinite(bound).all():
                sample = np.full((1, n), bound, float)
                estimate, has_estimate = study.fit_samples(estimator, [sample])
                if has_estimate[0] and divergence(estimate)[0] == np.inf:
                    return True
        return False
