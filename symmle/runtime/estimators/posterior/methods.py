"""MEKLD and MMLD: the projection of the whole posterior, or of its part in the coding region."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from symmle.errors import ModelError
from symmle.numerics.array_types import BoolArray, FloatArray, IndexArray
from symmle.numerics.batch_operations import Matrix, Value, Vector, choose_tree, take_rows
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.start_argument import UserStart
from symmle.runtime.estimators.covariance import compute_expected_covariance
from symmle.runtime.estimators.estimate import Estimate
from symmle.runtime.estimators.mle import maximize_likelihood
from symmle.runtime.estimators.posterior.coding_region import find_coding_region, find_region_ends
from symmle.runtime.estimators.posterior.integrability import has_infinite_mean, is_improper
from symmle.runtime.estimators.posterior.integration import (
    Posterior,
    QuadratureRule,
    build_posterior_rule,
)
from symmle.runtime.estimators.posterior.modes import (
    PosteriorFactory,
    find_likelihood_modes,
    find_prior_spikes,
)
from symmle.runtime.estimators.posterior.projection import (
    MomentProjection,
    PosteriorKernel,
    PredictiveProjection,
)
from symmle.runtime.estimators.prior import read_hyperparameters
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.metadata import ModelMetadata
from symmle.runtime.objective.initial_values import compute_initial_point
from symmle.runtime.objective.likelihood import build_likelihood
from symmle.runtime.objective.problem import Problem
from symmle.runtime.optimize.status import (
    DIVERGES,
    IMPRECISE,
    OK,
    UNBOUNDED,
    UNDEFINED,
    Status,
    is_success,
)

# The size of the grid grows exponentially with the number of parameters.
MAX_POSTERIOR_PARAMETERS = 3
# The number of one-parameter posteriors that are integrated together. Others go one at a time.
_UNIVARIATE_BLOCK_SIZE = 256
# One frame covers other modes within this many standard errors, for one and for more parameters.
_UNIVARIATE_FRAME_RANGE = 30
_MULTIVARIATE_FRAME_RANGE = 3
# The relative tolerance within which a region spans a whole period.
_PERIOD_TOLERANCE = 1e-12
_FAILURE_MESSAGES = {
    UNBOUNDED: "the posterior is improper under the prior {prior}; give a proper prior",
    DIVERGES: (
        "the posterior mean of the Kullback-Leibler divergence is infinite under the prior"
        " {prior}; use mmld, or give the parameters bounded domains"
    ),
    IMPRECISE: (
        "the posterior under the prior {prior} is too diffuse or irregular to integrate, and may"
        " be improper; give a narrower prior or bounded domains"
    ),
    UNDEFINED: "no member of the model is nearest to the posterior predictive density",
}


class SampleBlock(NamedTuple):
    """Samples that have the same design. `known` and `fractions` are as in `Projection`."""

    rows: IndexArray
    known: FloatArray
    fractions: FloatArray


def estimate_mekld(
    kernels: KernelRegistry, dataset: Dataset, method: str, start: UserStart
) -> Estimate:
    """Return the estimate that minimises the posterior mean of the Kullback-Leibler divergence."""
    return _estimate_by_projection(kernels, dataset, method, start, uses_region=False)


def estimate_mmld(
    kernels: KernelRegistry, dataset: Dataset, method: str, start: UserStart
) -> Estimate:
    """Return the estimate that minimises the mean divergence over the MMLD coding region."""
    return _estimate_by_projection(kernels, dataset, method, start, uses_region=True)


def _estimate_by_projection(
    kernels: KernelRegistry, dataset: Dataset, method: str, start: UserStart, uses_region: bool
) -> Estimate:
    kernel, problem, metadata = (
        kernels[method],
        build_likelihood(kernels, dataset),
        dataset.metadata,
    )
    hyperparameters = read_hyperparameters(kernel, dataset)
    initial = _find_initial_points(kernels, dataset, problem, start)
    dimension, sample_count = initial.shape
    fit_posterior = _make_posterior_factory(metadata, problem, kernel, hyperparameters, initial)
    modes = find_likelihood_modes(dataset, problem, initial)
    spike_centres = kernel.prior_centres(*hyperparameters) if kernel.prior_centres else []
    theta, message_lengths = np.full(initial.shape, np.nan), np.full(sample_count, np.nan)
    status = np.full(sample_count, OK)
    regions: list[tuple[float, ...]] = [()] * sample_count

    def drop_failures(posterior: Posterior, has_failed: BoolArray, failure: Status) -> Posterior:
        status[posterior.rows[has_failed]] = failure
        return posterior.select_frames(~has_failed)

    def project_posterior(
        posterior: Posterior, projection: MomentProjection | PredictiveProjection
    ) -> None:
        rows = posterior.rows[: posterior.sample_count]
        if uses_region:
            rule, message_lengths[rows], threshold, has_converged = find_coding_region(posterior)
            if dimension == 1:
                for row, ends in zip(rows, find_region_ends(posterior, threshold), strict=True):
                    regions[row] = _wrap_region(metadata, ends[~np.isnan(ends)])
        else:
            rule, has_converged = build_posterior_rule(posterior, dataset.plan.has_kinks)
        status[rows[~has_converged]] = IMPRECISE
        if (rows := rows[has_converged]).size:
            rule = QuadratureRule(rule.theta[:, has_converged], rule.weights[has_converged])
            optimum = projection.minimize_divergence(rule, not modes.keys().isdisjoint(rows))
            failure = np.where(optimum.status == IMPRECISE, IMPRECISE, UNDEFINED)
            status[rows] = np.where(is_success(optimum.status), OK, failure)
            theta[:, rows] = _reduce_modulo_periods(metadata, optimum.theta)

    projection_type = MomentProjection if kernel.moments else PredictiveProjection
    frame_range = _UNIVARIATE_FRAME_RANGE if dimension == 1 else _MULTIVARIATE_FRAME_RANGE
    block_size = _UNIVARIATE_BLOCK_SIZE if dimension == 1 else 1
    for rows, known, fractions in _split_into_blocks(dataset, block_size):
        projection = projection_type(kernels, kernel, known, fractions)
        posterior = fit_posterior(rows, initial[:, rows], 1.0)
        posterior = drop_failures(posterior, is_improper(posterior, kernel.proper), UNBOUNDED)
        if posterior.sample_count and not uses_region:
            is_divergent = has_infinite_mean(posterior, projection.estimate_log_divergence)
            posterior = drop_failures(posterior, is_divergent, DIVERGES)
        modes |= find_prior_spikes(posterior, fit_posterior, initial, spike_centres)
        has_distant_modes = np.array(
            [row in modes and modes[row].distance > frame_range for row in posterior.rows], bool
        )
        if not has_distant_modes.all():
            project_posterior(posterior.select_frames(~has_distant_modes), projection)
        for row in posterior.rows[has_distant_modes]:
            points, _, frame_scales = modes[row]
            frames = fit_posterior(np.full(len(points.T), row), points, frame_scales)
            project_posterior(replace(frames, modes=frames), projection)

    def explain_failure() -> str:
        # Do not recommend MMLD if it would fail too, because of the posterior itself.
        if status[0] == DIVERGES and not kernel.proper:
            mmld = _estimate_by_projection(kernels, dataset, method, start, uses_region=True)
            if mmld.explain_failure and mmld.status in (UNBOUNDED, IMPRECISE):
                return mmld.explain_failure()
        return _FAILURE_MESSAGES[status[0]].format(prior=kernel.prior)

    index = None if dataset.is_batched else 0
    point = take_rows(list(theta), index)
    return Estimate(
        point,
        point,
        take_rows(status, index),
        _compute_covariance(kernels, dataset, problem, point),
        -problem.evaluate_objective(point),
        take_rows(message_lengths, index) if uses_region and kernel.proper else None,
        (regions if dataset.is_batched else regions[0]) if uses_region and dimension == 1 else None,
        explain_failure,
    )


def _find_initial_points(
    kernels: KernelRegistry, dataset: Dataset, problem: Problem, start: UserStart
) -> FloatArray:
    """Return a column for each sample: its MLE, or the default initial point if it has none."""
    mle = maximize_likelihood(kernels, dataset, "mle", start)
    default = problem.transform.move_to_interior(
        compute_initial_point(dataset.metadata, dataset.plan, dataset.representative_sample)
    )
    has_mle = np.full(dataset.table.shape[0] if dataset.is_batched else 1, is_success(mle.status))
    return np.array([np.where(has_mle, *pair) for pair in zip(mle.params, default, strict=True)])


def _make_posterior_factory(
    metadata: ModelMetadata,
    problem: Problem,
    kernel: PosteriorKernel,
    hyperparameters: Vector,
    initial: FloatArray,
) -> PosteriorFactory:
    """Return the function that fits frames to the posteriors of the samples in `problem`."""
    n = np.broadcast_to(problem.n, len(initial.T))

    def compute_loss(theta: Vector, rows: IndexArray) -> FloatArray:
        terms = (term.select_samples(rows).evaluate_objective(theta) for term in problem.terms)
        return np.asarray(sum(terms) if rows.size else ())

    def compute_log_prior(theta: Vector, rows: IndexArray) -> Value:
        reduced = _reduce_modulo_periods(metadata, theta)
        return kernel.log_prior(reduced, *take_rows(hyperparameters, rows))

    def compute_bounds(theta: Vector, rows: IndexArray) -> Matrix:
        bounds = list(problem.transform.get_bounds(theta))
        # One period around the initial point, so that the cut lies where the likelihood is small.
        for i, (lower, upper) in metadata.periods.items():
            half_period = (upper - lower) / 2
            bounds[i] = initial[i, rows] - half_period, initial[i, rows] + half_period
        return bounds

    def fit_posterior(rows: IndexArray, theta: FloatArray, scale: Value) -> Posterior:
        posterior = Posterior.from_points(
            compute_loss, compute_log_prior, compute_bounds, rows, n[rows], list(theta)
        )
        root = posterior.covariance_root * np.reshape(scale, (-1, 1, 1))
        return replace(posterior, covariance_root=root).fit_frames()

    return fit_posterior


def _split_into_blocks(dataset: Dataset, max_size: int) -> Iterator[SampleBlock]:
    """Yield blocks of at most `max_size` samples, or single samples if their designs differ."""
    sample = dataset.representative_sample
    known = [np.atleast_2d(column) for column in sample.columns[len(dataset.metadata.variables) :]]
    count = sample.shape[0] if sample.is_batched else 1
    if not known:
        for rows in np.array_split(np.arange(count), -(-count // max_size)):
            yield SampleBlock(rows, np.empty((0, 1)), np.ones(1))
        return
    weights = np.atleast_2d(sample.weights_or_ones)
    has_common_design = all((table == table[:1]).all() for table in (*known, weights))
    block_size = max_size if has_common_design else 1
    for rows in np.array_split(np.arange(count), -(-count // block_size)):
        is_observed = weights[rows[0]] > 0
        design_points, design_index = np.unique(
            [table[rows[0], is_observed] for table in known], return_inverse=True, axis=1
        )
        totals = np.bincount(design_index.ravel(), weights[rows[0], is_observed])
        yield SampleBlock(rows, design_points.astype(float), totals / totals.sum())


def _reduce_modulo_periods(metadata: ModelMetadata, theta: Vector) -> list[Value]:
    """Return `theta` with each periodic parameter moved into its declared interval."""
    theta = list(theta)
    for i, (lower, upper) in metadata.periods.items():
        theta[i] = upper - (upper - theta[i]) % (upper - lower)
    return theta


def _wrap_region(metadata: ModelMetadata, ends: FloatArray) -> tuple[float, ...]:
    """Return a region's sorted `ends`; for a periodic parameter, within its declared interval."""
    if period := metadata.params[0].period:
        contains_cut = ((ends < period[0]) | (ends > period[1])).sum() % 2 == 1
        if np.isclose(ends[-1] - ends[0], period[1] - period[0], _PERIOD_TOLERANCE):
            ends, contains_cut = ends[1:-1], contains_cut or len(ends) == 2
        (reduced,) = _reduce_modulo_periods(metadata, [ends])
        ends = np.sort(np.r_[reduced, period if contains_cut else ()])
    return tuple(ends.tolist())


def _compute_covariance(
    kernels: KernelRegistry, dataset: Dataset, problem: Problem, theta: Vector
) -> Matrix:
    """Return the inverse of the expected information, or of the observed if there is no other."""
    try:
        if dataset.is_complete:
            return compute_expected_covariance(kernels, dataset, theta)
    except ModelError:
        pass
    cov, is_definite = problem.transform.compute_covariance(
        theta, problem.evaluate_derivatives(theta)[2], problem.pivot_tolerance
    )
    covariance: Matrix = choose_tree(is_definite, cov, [[np.nan] * len(theta)] * len(theta))
    return covariance
