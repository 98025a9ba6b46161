"""Points in the other connected components of a likelihood region: local optima, and limits."""

from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import BoolArray, FloatArray, IndexArray
from symmle.numerics.batch_operations import Vector, concatenate_rows, map_leaves, take_rows
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.sample import Sample
from symmle.runtime.inference.profile_path import LikelihoodMaximum, compute_parameter_scales
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.objective.likelihood import build_likelihood
from symmle.runtime.objective.problem import Problem
from symmle.runtime.optimize.limit_search import follow_paths, select_paths
from symmle.runtime.optimize.multistart import is_finite_limit, list_local_optima
from symmle.runtime.optimize.nonsmooth.breakpoint_search import list_breakpoints
from symmle.runtime.optimize.nonsmooth.grid_search import minimize_on_grid
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import OK, UNDEFINED, is_success
from symmle.runtime.plan import Modality

_BREAKPOINT_COUNT = 512
"""The grid has this many breakpoints on each side of the estimate, and as many spread over all."""
_MAX_GRID_WORK = 2**22
"""The grid is thinned to about this many pairs of a breakpoint and an observation."""
_INTEGER_OFFSETS = np.unique(np.r_[:64, np.geomspace(64, 1e4, 64).round()])
"""Distances from an integer estimate: every one nearby, and then a geometric sequence."""
_SAME_POINT_DISTANCE = 1e-2
"""In standard errors. A closer point is the estimate itself."""
_SAME_VALUE_TOLERANCE = 1e-6
"""Log-likelihoods that differ by less are equal to within the solver's accuracy."""
_REWEIGHTED_VALUE_TOLERANCE = 1e-4
"""The same under other weights, where the points are not stationary and errors are first order."""
_DUPLICATE_DECIMALS = 5
"""Optima in one orthant about the estimate are duplicates if their values round alike."""


class SecondaryOptima(NamedTuple):
    """Arrays have one entry for each point."""

    samples: IndexArray
    """The index of the sample whose likelihood region contains the point."""
    optima: Optimum
    limit_directions: Vector
    """For each parameter: ±1 if the point stands for a limit at that bound, else 0."""


def find_secondary_optima(
    kernels: KernelRegistry,
    dataset: Dataset,
    likelihood: Problem,
    maximum: LikelihoodMaximum,
    max_drop: float,
) -> SecondaryOptima | None:
    """Return the distinct optima within `max_drop` of each sample's `maximum`, sorted by sample.

    `likelihood` is the negative log-likelihood of `dataset`. The result is None if there are none.
    """
    samples = np.flatnonzero(np.isfinite(maximum.value))
    groups = [_follow_to_limits(likelihood, maximum)]
    if dataset.plan.nonsmooth_indices:
        groups += [_scan_nonsmooth(dataset, likelihood, maximum, i, max_drop) for i in samples]
    else:
        sample = (
            dataset.representative_sample.select_rows(samples)
            if dataset.is_batched
            else dataset.representative_sample
        )
        theta = take_rows(maximum.theta, samples if dataset.is_batched else 0)
        optima = list_local_optima(likelihood.select_samples(samples), theta, sample)
        start_count = np.size(optima.value) // len(samples)
        groups.append(_assign_samples(np.repeat(samples, start_count), optima))
    if not any(groups):
        return None
    candidates: SecondaryOptima = concatenate_rows([group for group in groups if group])
    candidates = take_rows(candidates, np.argsort(candidates.samples, kind="stable"))
    drops = candidates.optima.value - maximum.value[candidates.samples]
    is_valid = is_success(candidates.optima.status) | is_finite_limit(candidates.optima)
    is_valid &= (drops < max_drop) & (drops > -_SAME_VALUE_TOLERANCE)
    candidates = take_rows(candidates, np.flatnonzero(is_valid))
    if len(candidates.samples):
        distinct = _select_distinct(kernels, dataset, likelihood, maximum, candidates)
        candidates = take_rows(candidates, distinct)
    return candidates if len(candidates.samples) else None


def _assign_samples(
    samples: IndexArray, optima: Optimum, directions: Vector | None = None
) -> SecondaryOptima:
    """Return the record of these points, with every field broadcast to the length of `samples`."""
    directions = [0.0] * len(optima.theta) if directions is None else directions
    fields = map_leaves(lambda leaf: np.full(len(samples), leaf), (optima, directions))
    return SecondaryOptima(samples, *fields)


def _follow_to_limits(likelihood: Problem, maximum: LikelihoodMaximum) -> SecondaryOptima | None:
    """Return the points that the limit search reaches beyond a local minimum of the likelihood."""
    params, theta, cov, value = maximum
    status = np.where(np.isfinite(value), OK, UNDEFINED)
    best = Optimum(params, theta, value, status, cov, [0.0] * len(theta), 0.0, False)
    samples, indices, signs = select_paths(likelihood, best)
    if not len(samples):
        return None
    start = take_rows(best, samples)
    paths = follow_paths(likelihood.select_samples(samples), start, indices, signs)
    values = np.where(paths.has_valley, paths.value, np.inf)
    directions = [signs * (paths.has_converged & (indices == i)) for i in range(len(theta))]
    limits = start._replace(params=paths.theta, theta=paths.theta, value=values)
    return _assign_samples(samples, limits, directions)


def _scan_nonsmooth(
    dataset: Dataset, likelihood: Problem, maxima: LikelihoodMaximum, row: np.intp, max_drop: float
) -> SecondaryOptima | None:
    """Return the grid points of sample `row`'s region that are extreme in some parameter."""
    plan, maximum, extremes = dataset.plan, take_rows(maxima, row), []
    sample = (dataset.select_rows(row) if dataset.is_batched else dataset).representative_sample
    problem = likelihood.select_samples(row).fix_parameters(plan.nonsmooth_indices)
    for i in plan.nonsmooth_indices:
        if dataset.metadata.params[i].integer:
            grid = maximum.params[i] + np.r_[_INTEGER_OFFSETS, -_INTEGER_OFFSETS]
        elif (
            plan.modality is not Modality.UNIMODAL
            and len(breakpoints := list_breakpoints(problem, sample, i)) > 1
        ):
            grid = _create_breakpoint_grid(breakpoints, maximum.params[i], sample.shape[-1])
        else:
            continue
        optima = minimize_on_grid(problem, maximum.theta, {i: grid})
        is_inside = is_success(optima.status) & (optima.value < maximum.value + max_drop)
        if len(inside := np.flatnonzero(is_inside)):
            points = np.array(optima.params)[:, inside]
            outermost = np.union1d(points.argmin(axis=1), points.argmax(axis=1))
            extremes.append(take_rows(optima, inside[outermost]))
    if not extremes:
        return None
    optima = concatenate_rows(extremes)
    return _assign_samples(np.full(len(optima.value), row), optima)


def _create_breakpoint_grid(breakpoints: FloatArray, estimate: float, row_count: int) -> FloatArray:
    """Return some of the sorted `breakpoints`, and the midpoint of the gap below each."""
    offsets = np.arange(-_BREAKPOINT_COUNT, _BREAKPOINT_COUNT)
    nearest = np.searchsorted(breakpoints, estimate) + offsets
    indices = np.r_[nearest, np.linspace(0, len(breakpoints), _BREAKPOINT_COUNT).astype(int)]
    indices = np.unique(indices.clip(1, len(breakpoints) - 1))
    indices = indices[:: max(len(indices) * row_count // _MAX_GRID_WORK, 1)]
    midpoints = (breakpoints[indices] + breakpoints[indices - 1]) / 2
    return np.concatenate([breakpoints[indices], midpoints])


def _select_distinct(
    kernels: KernelRegistry,
    dataset: Dataset,
    likelihood: Problem,
    maximum: LikelihoodMaximum,
    candidates: SecondaryOptima,
) -> IndexArray:
    """Return the indices of the candidates that are neither duplicates nor due to label switching.

    Where another parameter value gives the estimate's distribution, as with a mixture's components
    exchanged, the interval describes the estimate's labelling: the points that are nearest to it.
    """
    samples, optima = candidates.samples, candidates.optima
    estimate = take_rows(maximum, samples)
    points, estimate_points = np.transpose(optima.params), np.transpose(estimate.params)
    scales = np.transpose(
        compute_parameter_scales(likelihood.select_samples(samples), dataset, estimate, samples)
    )
    distances = _compute_distances(points, estimate_points, scales)
    is_distinct = distances > _SAME_POINT_DISTANCE
    is_equivalent = is_distinct & (abs(optima.value - estimate.value) < _SAME_VALUE_TOLERANCE)
    if is_equivalent.any():
        is_equivalent &= _is_tied_after_reweighting(kernels, dataset, candidates, estimate.theta)
    for j in np.flatnonzero(is_equivalent):
        group = slice(*np.searchsorted(samples, [samples[j], samples[j] + 1]))
        distances_to_copy = _compute_distances(points[group], points[j], scales[j])
        is_distinct[group] &= distances[group] < distances_to_copy
    orthants = np.sign(points - estimate_points)
    keys = np.c_[samples, optima.value.round(_DUPLICATE_DECIMALS), orthants]
    _, first_occurrences = np.unique(keys[is_distinct], axis=0, return_index=True)
    return np.flatnonzero(is_distinct)[first_occurrences]


def _compute_distances(points: FloatArray, centers: FloatArray, scales: FloatArray) -> FloatArray:
    distances: FloatArray = np.linalg.norm(np.nan_to_num((points - centers) / scales), axis=-1)
    return distances


def _is_tied_after_reweighting(
    kernels: KernelRegistry, dataset: Dataset, candidates: SecondaryOptima, theta: Vector
) -> BoolArray:
    """Return whether each candidate has the likelihood of `theta` under random weights too.

    Optima that tie only by a symmetry of the data, and not of the model, fail this test.
    """
    table = dataset.table
    weights = table.weights_or_ones * np.random.default_rng(0).uniform(1, 2, table.shape[-1])
    reweighted = Dataset(
        dataset.metadata,
        dataset.plan,
        Sample(table.columns, weights),
        dataset.is_censored,
        dataset.is_left_truncated,
    )
    problem = build_likelihood(kernels, reweighted).select_samples(candidates.samples)
    change = problem.evaluate_objective(candidates.optima.theta) - problem.evaluate_objective(theta)
    is_tied: BoolArray = abs(change) < _REWEIGHTED_VALUE_TOLERANCE
    return is_tied
