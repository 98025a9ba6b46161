"""The search for the modes of a posterior that a frame at the MLE may miss."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import FloatArray, IndexArray
from symmle.numerics.batch_operations import Matrix, Value, take_rows
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.estimators.posterior.integration import Posterior
from symmle.runtime.objective.initial_values import generate_scattered_starts
from symmle.runtime.objective.problem import Problem
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.status import OK
from symmle.runtime.plan import Modality

# Maps (rows, a point for each, the frames' relative initial width) to fitted frames.
PosteriorFactory = Callable[[IndexArray, FloatArray, Value], Posterior]

# With more observations for each parameter, only a highly multimodal likelihood is searched.
_SMALL_SAMPLE_RATIO = 20
_START_COUNT = 16
_HIGHLY_MULTIMODAL_START_COUNT = 48
_MAX_MODE_COUNT = 6
# A mode is ignored if its log-likelihood or log-mass is this far below that of the main mode.
_NEGLIGIBLE_LOG_RATIO = 20
# A frame that starts this narrow grows until it fits the nearest mode.
_SPIKE_FRAME_SCALE = 1e-9
# The main frame misses a spike whose log-volume is smaller by this much, or which lies more than
# this many standard deviations away.
_SPIKE_LOG_VOLUME_DEFICIT = 2
_MAX_COVERED_DISTANCE = 30


class Modes(NamedTuple):
    """The modes of one sample's posterior."""

    points: FloatArray
    """A column for each mode."""
    distance: float
    """The largest distance of a mode from the highest one, in standard errors."""
    frame_scales: Value = 1.0
    """The initial width of each mode's frame, relative to the default."""


def find_likelihood_modes(
    dataset: Dataset, problem: Problem, start: FloatArray
) -> dict[int, Modes]:
    """Return the highest modes of each sample whose likelihood has several of similar height.

    `start` has a column for each sample, around which the multistart is scattered.
    """
    if dataset.plan.modality is Modality.UNIMODAL or dataset.plan.has_kinks:
        return {}
    dimension, sample_count = start.shape
    is_highly_multimodal = dataset.plan.modality is Modality.HIGHLY_MULTIMODAL
    if not (is_highly_multimodal or np.min(dataset.n) < _SMALL_SAMPLE_RATIO * dimension):
        return {}
    start_count = _HIGHLY_MULTIMODAL_START_COUNT if is_highly_multimodal else _START_COUNT
    repeated = problem.select_samples(np.arange(sample_count).repeat(start_count))
    starts = generate_scattered_starts(
        repeated.transform, dataset.representative_sample, list(start), start_count
    )
    optima = minimize_and_classify(repeated, starts)
    losses = np.where(optima.status == OK, optima.value, np.inf).reshape(sample_count, start_count)
    all_points = np.reshape(optima.theta, (dimension, sample_count, start_count))
    all_errors = np.sqrt([optima.cov[i][i] for i in range(dimension)]).reshape(all_points.shape)
    modes = {}
    for row, loss in enumerate(losses):
        points, errors = all_points[:, row], all_errors[:, row]
        distances = np.abs((points[:, None] - points[..., None]) / errors[..., None]).max(0)
        is_candidate = loss < loss.min() + _NEGLIGIBLE_LOG_RATIO
        selected: list[int] = []
        while is_candidate.any() and len(selected) < _MAX_MODE_COUNT:
            selected.append(int(np.where(is_candidate, loss, np.inf).argmin()))
            is_candidate &= distances[selected[-1]] > 1
        if len(selected) > 1:
            modes[row] = Modes(points[:, selected], distances[selected[0], selected].max())
    return modes


def find_prior_spikes(
    posterior: Posterior, fit_posterior: PosteriorFactory, start: FloatArray, centres: Matrix
) -> dict[int, Modes]:
    """Return the modes of each sample whose frame misses a prior spike that has posterior mass.

    `start` has a column for each sample of the batch, and `centres[i]` lists the values of
    parameter i at which the prior may have a spike. A frame's grid widens geometrically, so the
    frame of a narrow spike also covers a wide mode around it.
    """
    spikes: dict[int, list[FloatArray]] = {}
    covered_rows: set[int] = set()
    for index, values in enumerate(centres):
        for value in values:
            points = start[:, posterior.rows]
            points[index] = take_rows(value, posterior.rows)
            lower, upper = posterior.compute_bounds(list(points), posterior.rows)[index]
            if not (is_inside := (lower < points[index]) & (points[index] < upper)).any():
                continue
            main, points = posterior.select_frames(is_inside), points[:, is_inside]
            spike = fit_posterior(main.rows, points, _SPIKE_FRAME_SCALE)
            has_mass = spike.estimate_log_mass() > main.estimate_log_mass() - _NEGLIGIBLE_LOG_RATIO
            max_log_volume = main.compute_log_volume() - _SPIKE_LOG_VOLUME_DEFICIT
            is_narrower = has_mass & (spike.compute_log_volume() < max_log_volume)
            max_distances = _MAX_COVERED_DISTANCE * main.standard_deviations[..., 0]
            is_distant = (abs(spike.centre - main.centre) > max_distances).any(0)
            is_missed = is_narrower | has_mass & is_distant
            covered_rows.update(main.rows[is_narrower].tolist())
            for row, point in zip(main.rows[is_missed].tolist(), points.T[is_missed], strict=True):
                spikes.setdefault(row, []).append(point)
    modes = {}
    for row, spike_points in spikes.items():
        main_points = [] if row in covered_rows else [start[:, row]]
        scales = [_SPIKE_FRAME_SCALE] * len(spike_points) + [1.0] * len(main_points)
        modes[row] = Modes(np.transpose(spike_points + main_points), np.inf, scales)
    return modes
