"""Fits of a pdf to the unit intervals around integers."""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from symmle.analysis.observation_reader import RoundedObservations, replace_metadata
from symmle.errors import FitError
from symmle.numerics.batch_operations import Value
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.fitting import fit_observations, fit_single_sample
from symmle.runtime.inference.fit_record import FitRecord
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.kernel_names import KernelName
from symmle.runtime.objective.likelihood import build_likelihood
from symmle.runtime.plan import Modality

_MAX_TIE_FRACTION = 0.1
"""If no value is more frequent than this, rounding is fine compared with the data's spread."""
_NEGLIGIBLE_LOGLIK = 1e-5
"""Intervals that change the log-likelihood by less than this leave the estimate as it is."""


class _CoveredObservations(RoundedObservations):
    """Intervals under the constraint that the support contains each bounded one entirely."""

    def __init__(self, observations: RoundedObservations) -> None:
        vars(self).update(vars(observations))

    def iterate_datasets(self) -> Iterator[tuple[Value, Dataset]]:
        for index, dataset in super().iterate_datasets():
            columns = dataset.table.columns
            lower, upper = columns[0], columns[1 + len(self.metadata.known)]
            dataset.extremes = (
                np.where(lower > -np.inf, lower, upper).min(-1),
                np.where(upper < np.inf, upper, lower).max(-1),
            )
            yield index, dataset


def fit_rounded(
    kernels: KernelRegistry, method: str, observations: RoundedObservations
) -> FitRecord:
    """Return the fit by `method` to the intervals in `observations`.

    Interval probabilities have only numerical derivatives, so a multistart on them is slow. Under
    fine rounding the midpoints' likelihood has the same optima, slightly displaced, so its global
    optimum is the start of a local search.
    """
    metadata, is_mle = observations.metadata, method == KernelName.LIKELIHOOD
    if is_mle and observations.plan.has_parameter_dependent_support:
        return _fit_with_dependent_support(kernels, method, observations)
    if not is_mle or observations.plan.barrier_indices or not _is_finely_rounded(observations):
        return fit_observations(kernels, method, observations)
    ((_, dataset),) = observations.iterate_datasets()
    midpoints = Dataset(
        metadata,
        observations.plan,
        dataset.representative_sample,
        is_censored=False,
        is_left_truncated=False,
    )
    pilot = fit_single_sample(kernels, method, observations, midpoints, None)
    loglik = -float(build_likelihood(kernels, dataset).evaluate_objective(pilot.estimate.theta))
    if abs(loglik - pilot.estimate.loglik) < _NEGLIGIBLE_LOGLIK:
        return replace(pilot, estimate=pilot.estimate._replace(loglik=loglik))
    local_problem = copy.copy(observations)
    local_problem.metadata = replace_metadata(
        metadata, compute_start=lambda *_: pilot.estimate.theta
    )
    local_problem.plan = observations.plan._replace(
        modality=Modality.UNIMODAL, uses_start_rescaling=False
    )
    return replace(fit_observations(kernels, method, local_problem), observations=observations)


def _fit_with_dependent_support(
    kernels: KernelRegistry, method: str, observations: RoundedObservations
) -> FitRecord:
    """Return the fit for a support that depends on the parameters.

    The likelihood has a kink where the support just covers an extreme interval, and Newton's method
    fails at an optimum there. So a second fit takes that kink as a bound, and the better is kept.
    """
    records, errors = [], []
    for variant in observations, _CoveredObservations(observations):
        try:
            records.append(fit_observations(kernels, method, variant))
        except FitError as error:
            errors.append(error)
    if not records:
        raise errors[0]
    best = max(records, key=lambda record: np.nan_to_num(np.sum(record.loglik), nan=-np.inf))
    return replace(best, observations=observations)


def _is_finely_rounded(observations: RoundedObservations) -> bool:
    """Return whether this is a single sample, with few ties and no other censoring."""
    if observations.shape or not (observations.is_rounded_only and observations.metadata.params):
        return False
    ((_, table),) = observations.intervals
    _, value_indices = np.unique(table.columns[0], return_inverse=True)
    return bool(np.bincount(value_indices, table.weights).max() <= _MAX_TIE_FRACTION * table.n)
