"""Profile-likelihood intervals: the range of a quantity over a likelihood region."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from symmle.errors import ModelError
from symmle.numerics.array_types import BoolArray, FloatArray, IndexArray
from symmle.numerics.batch_operations import map_leaves, take_rows
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.inference.boundary_calibration import calibrate_roots, decompose_error
from symmle.runtime.inference.fit_record import FitRecord
from symmle.runtime.inference.periodic import unwrap_periodic_parameters
from symmle.runtime.inference.profile_crossing import find_crossings
from symmle.runtime.inference.profile_path import FixedParameterPath, LikelihoodMaximum, ProfilePath
from symmle.runtime.inference.profile_penalty import PenalizedPath, needs_penalty
from symmle.runtime.inference.quantity import ParameterQuantity, Quantity
from symmle.runtime.inference.quantity_range import compute_quantity_range
from symmle.runtime.inference.secondary_optima import SecondaryOptima, find_secondary_optima
from symmle.runtime.objective.likelihood import build_likelihood
from symmle.runtime.optimize.active_constraints import (
    ActiveSet,
    find_active_set,
    select_constraint_rows,
)
from symmle.runtime.optimize.nonsmooth.grid_search import minimize_on_grid
from symmle.runtime.optimize.status import DIVERGES
from symmle.runtime.plan import Modality

_SIDE_SIGNS = np.array([[-1.0], [1.0]])
"""The directions from an estimate to the lower and the upper endpoint."""


class ProfileIntervals(NamedTuple):
    endpoints: FloatArray
    """Of shape (quantity, side, level, sample)."""
    loglik_differences: FloatArray
    """Of shape (quantity, level, sample): the maximum log-likelihood minus that at an endpoint."""


def compute_profile_intervals(
    record: FitRecord, quantities: list[Quantity], z_scores: FloatArray
) -> ProfileIntervals:
    """Return each quantity's interval at the confidence level P(|Z| < z), for each z-score."""
    level_count, sample_count = len(z_scores), len(record.loglik)
    endpoints = np.full((len(quantities), 2, level_count, sample_count), np.nan)
    loglik_differences = np.full((len(quantities), level_count, sample_count), np.nan)
    for sample_indices, dataset in record.iterate_datasets():
        region = LikelihoodRegion(record, sample_indices, dataset)
        fitted = np.flatnonzero(np.isfinite(region.maximum.value))
        if not len(fitted):
            continue
        samples, z = np.tile(fitted, level_count), np.repeat(z_scores, len(fitted))
        roots = [region.compute_critical_roots(quantity, samples, z) for quantity in quantities]
        secondary = region.find_other_components(np.max(roots) ** 2 / 2)
        for i, quantity in enumerate(quantities):
            interval = region.compute_range(quantity, samples, roots[i], secondary)
            endpoints[i][..., sample_indices[fitted]] = interval.reshape(2, level_count, -1)
            loglik_differences[i][..., sample_indices[fitted]] = (
                roots[i].reshape(level_count, -1) ** 2 / 2
            )
    return ProfileIntervals(endpoints, loglik_differences)


def evaluate_multimodal_profile(
    record: FitRecord, index: int, grid: FloatArray, max_drop: float
) -> FloatArray | None:
    """Return the drop of parameter `index`'s profile at each value of `grid`, for a single sample.

    Return None if the region within `max_drop` has one maximum, since interval endpoints then
    trace the profile, or if another parameter is non-smooth.
    """
    ((sample_indices, dataset),) = record.iterate_datasets()
    region = LikelihoodRegion(record, sample_indices, dataset)
    if {*dataset.plan.nonsmooth_indices} - {index} or not region.find_other_components(max_drop):
        return None
    problem = region.likelihood.fix_parameters([index])
    optima = minimize_on_grid(problem, take_rows(region.maximum.theta, 0), {index: grid})
    return np.where(optima.status <= DIVERGES, optima.value - region.maximum.value, np.nan)


class LikelihoodRegion:
    """The parameter values that a likelihood-ratio test accepts, for each sample of a dataset.

    `sample_indices` locate the dataset's samples in `record`. The methods' `samples` index the
    dataset, and may repeat. Each has a threshold in `roots`, which is a likelihood root: the square
    root of twice the drop in the log-likelihood.
    """

    def __init__(self, record: FitRecord, sample_indices: IndexArray, dataset: Dataset) -> None:
        self.kernels, self.dataset = record.kernels, dataset
        self.likelihood = build_likelihood(record.kernels, dataset)
        self.is_pseudo_likelihood = record.has_sampling_weights
        self.reported_cov = record.cov[..., sample_indices]
        params, theta = [*record.params[:, sample_indices]], [*record.theta[:, sample_indices]]
        cov = [list(row) for row in self.reported_cov]
        value, has_failed = -record.loglik[sample_indices], np.isnan(params).all(axis=0)
        if record.method != "mle" or self.is_pseudo_likelihood:
            # A limit serves as the maximum where only another method gave an estimate.
            mle = record.kernels["mle"].run(record.kernels, dataset, "mle", None)
            params, theta, cov, value, status = map_leaves(
                lambda leaf: np.full(len(sample_indices), leaf),
                (mle.params, mle.theta, mle.cov, -mle.loglik, mle.status),
            )
            has_failed |= status > DIVERGES
        self.maximum = LikelihoodMaximum(params, theta, cov, np.where(has_failed, np.nan, value))

    @cached_property
    def active_set(self) -> ActiveSet:
        """The support constraints that are active at the maximum."""
        rows = select_constraint_rows(self.dataset)
        return find_active_set(self.likelihood, rows, self.maximum.theta)

    def is_nonregular(self, quantity: Quantity) -> BoolArray:
        """Return, for each sample, whether a support constraint determines the estimate."""
        profiled = _get_profiled_quantity(quantity)
        return decompose_error(self.active_set, profiled, self.maximum.theta).is_nonregular

    def compute_critical_roots(
        self, quantity: Quantity, samples: IndexArray, z_scores: FloatArray
    ) -> FloatArray:
        """Return, for each of `samples`, the root that has the confidence level of its z-score."""
        quantity, maximum, roots = _get_profiled_quantity(quantity), self.maximum, z_scores
        if self.dataset.plan.uses_support_constraints:
            error = decompose_error(self.active_set, quantity, maximum.theta)
            roots = calibrate_roots(take_rows(error, samples), roots)
        if self.is_pseudo_likelihood:  # The Rao-Scott correction, by the design effect.
            sandwich = quantity.compute_standard_error(maximum.params, np.array(self.reported_cov))
            naive = quantity.compute_standard_error(maximum.params, np.array(maximum.cov))
            roots = roots * np.where(sandwich > 0, sandwich / naive, 1.0)[samples]
        return roots

    def find_other_components(self, max_drop: float) -> SecondaryOptima | None:
        """Return points within `max_drop` that may be disconnected from the maximum."""
        dataset, plan = self.dataset, self.dataset.plan
        if plan.uses_global_search and (
            plan.modality is not Modality.UNIMODAL
            or plan.nonsmooth_indices
            or dataset.is_left_truncated
        ):
            return find_secondary_optima(
                self.kernels, dataset, self.likelihood, self.maximum, max_drop
            )
        return None

    def compute_range(
        self,
        quantity: Quantity,
        samples: IndexArray,
        roots: FloatArray,
        secondary: SecondaryOptima | None,
    ) -> FloatArray:
        """Return the minimum and the maximum of `quantity` over the region, as two rows."""
        plan, maximum = self.dataset.plan, take_rows(self.maximum, samples)
        if not quantity.is_parameter and not quantity.parameter_indices:
            return np.tile(quantity.evaluate_points(maximum.params), (2, 1))
        if quantity.is_piecewise_constant and len(quantity.parameter_indices) > 1:
            raise ModelError(
                "a discontinuous function of several parameters has no smooth profile;"
                ' use method="bootstrap"'
            )
        profiled = _get_profiled_quantity(quantity)
        interval = self._follow_profile(profiled, maximum, samples, roots)
        if plan.uses_global_search and secondary:
            self._extend_interval(profiled, interval, samples, roots, secondary)
        if quantity.is_parameter or profiled is quantity:
            return interval
        return compute_quantity_range(quantity, maximum.params, interval)

    def _follow_profile(
        self, quantity: Quantity, start: LikelihoodMaximum, samples: IndexArray, roots: FloatArray
    ) -> FloatArray:
        """Return the endpoints of the component around each `start`, where the root counts as 0."""
        dataset, entries = self.dataset, np.tile(np.arange(len(samples)), 2)
        path_type: type[ProfilePath] = FixedParameterPath
        if len(dataset.metadata.params) > 1 and needs_penalty(dataset, quantity):
            path_type = PenalizedPath
        start, signs = take_rows(start, entries), np.repeat(_SIDE_SIGNS, len(samples))
        path = path_type(self.likelihood, dataset, quantity, start, samples[entries], signs)
        return find_crossings(path, roots[entries]).reshape(2, -1)

    def _extend_interval(
        self,
        quantity: Quantity,
        interval: FloatArray,
        samples: IndexArray,
        roots: FloatArray,
        secondary: SecondaryOptima,
    ) -> None:
        """Widen `interval`, in place, to span the components around the secondary optima."""
        # Pair each column of `interval` with each secondary optimum of its sample.
        first, last = np.searchsorted(secondary.samples, [samples, samples + 1])
        columns = np.repeat(np.arange(len(samples)), last - first)
        _, optima, directions = take_rows(secondary, np.concatenate([*map(np.arange, first, last)]))
        maximum, params = take_rows(self.maximum, samples[columns]), optima.params
        if self.dataset.plan.periodic_indices:
            params = unwrap_periodic_parameters(self.dataset.metadata, params, maximum.params)
        values = quantity.evaluate_at_estimate(params, optima.theta)
        squared_roots = roots[columns] ** 2 - 2 * (optima.value - maximum.value)
        is_needed = squared_roots > 0
        if self.dataset.plan.nonsmooth_indices:  # These are grid points that only mark the extent.
            is_needed &= (values < interval[0, columns]) | (values > interval[1, columns])
        if not is_needed.any():
            return
        # The curvature at a limit or a saddle point is no guide to the step length.
        start = LikelihoodMaximum(params, optima.theta, maximum.cov, optima.value)
        columns, start, directions, values, squared_roots = take_rows(
            (columns, start, directions, values, squared_roots), np.flatnonzero(is_needed)
        )
        endpoints = self._follow_profile(quantity, start, samples[columns], np.sqrt(squared_roots))
        # Far out, the profile is flat towards the estimate too, which resembles an asymptote.
        is_inward = _SIDE_SIGNS * (interval[::-1, columns] - values) > 0
        endpoints = np.where(np.isnan(endpoints) | is_inward, values, endpoints)
        if quantity.is_parameter:
            (i,) = quantity.parameter_indices
            bounds = self.likelihood.transform.select_samples(samples[columns]).get_bounds(
                start.params
            )[i]
            bounds = np.broadcast_arrays(*bounds, values)[:2]
            endpoints = np.where(directions[i] == _SIDE_SIGNS, bounds, endpoints)
        np.minimum.at(interval[0], columns, endpoints[0])
        np.maximum.at(interval[1], columns, endpoints[1])


def _get_profiled_quantity(quantity: Quantity) -> Quantity:
    """Return the quantity to profile: for a function of one parameter, that parameter."""
    if quantity.is_parameter or len(quantity.parameter_indices) != 1:
        return quantity
    return ParameterQuantity(*quantity.parameter_indices)
