"""The path from a fit's arguments to its record."""

import math
import sys
import traceback
import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from symmle.errors import FitError, ModelError
from symmle.numerics.batch_operations import Value, is_any_true
from symmle.runtime.data.arguments import DataArguments, WeightType
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.observations import Observations
from symmle.runtime.data.start_argument import UserStart, read_start, select_start
from symmle.runtime.data.thread_pool import map_in_threads
from symmle.runtime.estimators.estimate import Estimate
from symmle.runtime.inference.fit_record import FitRecord
from symmle.runtime.inference.sandwich import compute_sandwich_covariance
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.kernel_names import KernelName
from symmle.runtime.optimize.diagnostics import describe_extreme_magnitude
from symmle.runtime.optimize.multistart import SearchStrategy
from symmle.runtime.optimize.status import EMPTY, STATUS_LABELS, is_failure, is_success

BatchEstimate = tuple[Value, Value, Estimate]
"""The samples' indices in the flattened results, their sizes, and their estimate."""

_MIN_THREADED_SAMPLE_COUNT = 2048


@np.errstate(all="ignore")
def fit_data(
    kernels: KernelRegistry, method: str, data: Any, start: UserStart, arguments: DataArguments
) -> FitRecord:
    """Validate `data` and `arguments`, and fit them by `method`, with `start` as an extra start."""
    observations = Observations(kernels.metadata, kernels.plan, data, arguments)
    record = fit_observations(kernels, method, observations, start)
    warn_of_failures(record)
    return record


def fit_observations(
    kernels: KernelRegistry, method: str, observations: Observations, start: UserStart = None
) -> FitRecord:
    """Fit each sample of `observations` by `method`. The caller silences NumPy's warnings.

    A single sample with no estimate raises `FitError`; one of many gets NaN and a status.
    """
    check_weight_type(method, observations.weight_type)
    if start is not None:
        aligner = observations.build_result_aligner()
        start = read_start(kernels.metadata, start, observations.shape, aligner)
    if not observations.shape:
        ((_, dataset),) = observations.iterate_datasets()
        return fit_single_sample(kernels, method, observations, dataset, start)

    def fit_batch(batch: tuple[Value, Dataset]) -> BatchEstimate:
        index, dataset = batch
        estimate = _run_method(kernels, method, observations, dataset, select_start(start, index))
        return index, _get_sample_size(observations, dataset), estimate

    map_batches = map_in_threads if _should_use_threads(kernels, method, observations) else map
    batches = map_batches(fit_batch, observations.iterate_datasets())
    return merge_batches(kernels, method, observations, batches)


def fit_single_sample(
    kernels: KernelRegistry,
    method: str,
    observations: Observations,
    dataset: Dataset,
    start: UserStart,
) -> FitRecord:
    """Fit `dataset`, the only sample of `observations`, or raise `FitError`."""
    estimate = _run_method(kernels, method, observations, dataset, start)
    if is_failure(estimate.status):
        assert estimate.explain_failure is not None
        reason = describe_extreme_magnitude(dataset) or estimate.explain_failure()
        raise FitError(f"no {method} estimate: {reason}")
    estimate = estimate._replace(explain_failure=None)  # A closure cannot be pickled.
    return FitRecord(
        kernels, observations, method, estimate, _get_sample_size(observations, dataset)
    )


def merge_batches(
    kernels: KernelRegistry,
    method: str,
    observations: Observations,
    batches: Iterable[BatchEstimate],
) -> FitRecord:
    """Return the record of all samples. A sample that is in none of `batches` is empty."""
    size, count = math.prod(observations.shape), len(kernels.metadata.params)
    params, theta = np.full((2, count, size), np.nan)
    cov, (loglik, lengths) = np.full((count, count, size), np.nan), np.full((2, size), np.nan)
    status, n = np.full(size, EMPTY), np.zeros(size)
    has_lengths, regions = False, None
    for index, sizes, estimate in batches:
        status[index], loglik[index], n[index] = estimate.status, estimate.loglik, sizes
        for i in range(count):
            params[i, index], theta[i, index] = estimate.params[i], estimate.theta[i]
            for j in range(count):
                cov[i, j, index] = estimate.cov[i][j]
        if estimate.message_length is not None:
            has_lengths, lengths[index] = True, estimate.message_length
        if estimate.region is not None:
            regions = np.empty(size, object) if regions is None else regions
            batch_regions = estimate.region if np.ndim(index) else [estimate.region]
            for sample_index, region in zip(np.atleast_1d(index), batch_regions, strict=True):
                regions[sample_index] = region
    if (has_failed := is_failure(status)).any():
        for array in params, theta, cov, loglik, lengths:
            array[..., has_failed] = np.nan
    fields: Any = params, theta, status, cov, loglik, lengths if has_lengths else None, regions
    return FitRecord(kernels, observations, method, Estimate(*fields), n)


def check_weight_type(method: str, weight_type: str | None) -> None:
    """Raise if `method` needs a true likelihood and the weights give a pseudo-likelihood."""
    if weight_type == WeightType.SAMPLING and method not in ("mle", KernelName.CUSTOM_ESTIMATOR):
        raise ModelError(
            f'{method} is not defined for weight_type="sampling": it needs the likelihood of the'
            " data, and sampling weights give only a pseudo-likelihood; use mle"
        )


def warn_of_failures(record: FitRecord) -> None:
    """Issue one warning if some of many samples have no estimate."""
    status = record.estimate.status
    if record.observations.shape and len(failures := status[is_failure(status)]):
        counts = Counter(failures.tolist()).items()
        listing = ", ".join(f"{count} {STATUS_LABELS[code]}" for code, count in counts)
        message = f"{len(failures)} of {status.size} samples have no estimate ({listing})"
        warnings.warn(f"{message}; see the fit's status", RuntimeWarning, _find_caller_level())


def _run_method(
    kernels: KernelRegistry,
    method: str,
    observations: Observations,
    dataset: Dataset,
    start: UserStart,
) -> Estimate:
    estimate: Estimate = kernels[method].run(kernels, dataset, method, start)
    if dataset.metadata.normalization:
        dataset.metadata.normalization.check_estimate(dataset, estimate)
    if observations.weight_type == WeightType.SAMPLING and is_any_true(is_success(estimate.status)):
        cov = compute_sandwich_covariance(kernels, dataset, estimate.theta, estimate.cov)
        estimate = estimate._replace(cov=cov)
    return estimate


def _get_sample_size(observations: Observations, dataset: Dataset) -> Value:
    """Sampling weights sum to the number of rows, up to rounding error."""
    return np.rint(dataset.n) if observations.weight_type == WeightType.SAMPLING else dataset.n


def _should_use_threads(kernels: KernelRegistry, method: str, observations: Observations) -> bool:
    """A thread cannot be interrupted, so its work must be brief and need no further compilation."""
    if method != "mle" or observations.is_censored or observations.is_left_truncated:
        return False
    if kernels.plan.nonsmooth_indices or kernels.plan.barrier_indices:
        return False
    kernel, is_thorough = kernels[method], SearchStrategy(kernels.plan.modality).is_thorough
    is_large = math.prod(observations.shape) >= _MIN_THREADED_SAMPLE_COUNT
    return bool(
        is_large
        and kernel.compute_derivative_sums
        and kernel.evaluate_derivatives
        and not is_thorough
    )


def _find_caller_level() -> int:
    """Return the stack level of the first frame outside this package or exported module."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames)
    internal = __name__.partition(".")[0], "numpy"
    return next((i for i, name in enumerate(packages, 1) if name not in internal), 1)
