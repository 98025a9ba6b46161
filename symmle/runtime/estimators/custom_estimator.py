"""Estimates by formulas that the user supplies."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symmle.errors import ModelError
from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Value, Vector, where
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.start_argument import UserStart
from symmle.runtime.estimators.estimate import Estimate
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.objective.likelihood import build_likelihood
from symmle.runtime.optimize.status import OK, UNDEFINED


class SampleReductions(NamedTuple):
    """Weighted reductions over the last axis. They keep that axis, so that they can be nested."""

    weights: FloatArray

    def compute_sum(self, values: Value) -> Value:
        return np.sum(values * self.weights, -1, keepdims=True)

    def compute_minimum(self, values: Value) -> Value:
        return np.where(self.weights > 0, values, np.inf).min(-1, keepdims=True)

    def compute_maximum(self, values: Value) -> Value:
        return -self.compute_minimum(-values)


class CustomEstimatorKernel:
    """The base class of the kernel that is generated from the user's formulas."""

    compute_estimates: Callable[..., Vector]
    """(reductions, n, *columns) -> each parameter's estimate, or `np.nan` if it has no formula."""

    def run(
        self, kernels: KernelRegistry, dataset: Dataset, method: str, start: UserStart
    ) -> Estimate:
        """Return the formulas' values. The log-likelihood is NaN unless each parameter has one."""
        if not dataset.is_complete:
            raise ModelError(
                "a custom estimator needs uncensored data with no left truncation (entry)"
            )
        sample = dataset.representative_sample
        reductions = SampleReductions(sample.weights_or_ones)
        n = reductions.compute_sum(1.0)
        columns = (np.asarray(column, float) for column in sample.columns)
        outputs = self.compute_estimates(reductions, n, *columns)
        theta = [(output + 0 * n)[..., 0][()] for output in outputs]
        estimated = [t for t, output in zip(theta, outputs, strict=True) if output is not np.nan]
        status = where(np.isfinite(estimated).all(axis=0), OK, UNDEFINED)
        loglik = np.nan
        if len(estimated) == len(theta):
            loglik = -build_likelihood(kernels, dataset).evaluate_objective(theta)
        cov = [[np.nan] * len(theta)] * len(theta)
        return Estimate(
            theta, theta, status, cov, loglik, explain_failure=lambda: "its formula is not finite"
        )
