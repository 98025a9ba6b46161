"""Tests of whether an integral over a posterior is infinite.

A tail that is too small to affect any quadrature may still fail to decay. Tails are therefore
probed far from the centre: along each parameter with the others on a grid, and along ridges.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import BoolArray, FloatArray, IndexArray
from symmle.runtime.estimators.posterior.integration import Posterior, build_cartesian_grid

# The log-distances of a line's two probes beyond the moderate distance 4 + log(n + 1).
_PROBE_DISTANCES = np.array([8, 12])
# The grid index of a parameter that goes to the probes. Smaller ones count thirds of that distance.
_FAR_INDEX = 4
# A smaller change of a log-density between two probes counts as none.
_FLAT_TOLERANCE = 0.01
# A frame moves this far along a bounded parameter only if the mass escapes to the boundary.
_MAX_CENTRE = 300
_RIDGE_STEPS = (1, 1, 2, 4, 4, 4)
_MAX_RIDGE_ADAPTATIONS = 25
# The tolerance on the change of a ridge's log-mass in one step, which a coarse grid estimates.
_RIDGE_TOLERANCE = 0.3
# Where the log-posterior falls faster than this and than 5n, an overflow of f is no evidence.
_STEEP_DECAY_RATE = 40


class TailProbes(NamedTuple):
    """The posterior at two distant points on each of many lines, by sample, line and probe."""

    grid_indices: IndexArray
    """The position of each line, of shape (parameters, lines)."""
    theta: FloatArray
    negative_log_likelihood: FloatArray
    log_density: FloatArray
    """The unnormalised log-posterior, with respect to the log-distances."""


def _evaluate_tail_probes(posterior: Posterior) -> TailProbes:
    dimension, shape = posterior.dimension, (len(posterior.rows), -1, 2)
    grid = product(range(-_FAR_INDEX, _FAR_INDEX + 1), repeat=dimension)
    indices = np.array([index for index in grid if _FAR_INDEX in map(abs, index)]).T
    steps, signs = np.abs(indices)[:, None, :, None], np.sign(indices)[:, None, :, None]
    spacing = (4 + np.log(posterior.n + 1))[:, None, None] / 3
    distances = spacing * np.minimum(steps, 3) + (steps == _FAR_INDEX) * _PROBE_DISTANCES
    distances = (distances * signs).reshape(dimension, shape[0], -1)
    is_unbounded = posterior.is_unbounded[:, None, None]
    offsets = np.where(is_unbounded, np.sinh(distances) * posterior.standard_deviations, distances)
    theta, loss, log_prior = posterior.evaluate_at_offsets(offsets)
    log_density = log_prior - loss + np.abs(distances * is_unbounded).sum(0)
    theta = theta.reshape(dimension, *shape)
    return TailProbes(indices, theta, loss.reshape(shape), log_density.reshape(shape))


def _is_nondecaying(probes: TailProbes, log_integrand: FloatArray, max_drop: float) -> BoolArray:
    """Return, for each line, whether `log_integrand` falls by less than `max_drop` on its tail."""
    # A likelihood that still increases has its peak further out, so this is not yet the tail.
    loss = probes.negative_log_likelihood
    is_past_peak = loss[..., 1] > loss[..., 0] - _FLAT_TOLERANCE
    return np.asarray(is_past_peak & (log_integrand[..., 1] > log_integrand[..., 0] - max_drop))


def is_improper(posterior: Posterior, has_proper_prior: bool) -> BoolArray:
    """Return whether each sample's posterior has infinite mass.

    Under a proper prior a tail may be almost flat, so only an increasing one counts.
    """
    probes = _evaluate_tail_probes(posterior)
    is_radial = (probes.grid_indices % _FAR_INDEX == 0).all(0)
    max_drop = -_FLAT_TOLERANCE if has_proper_prior else _FLAT_TOLERANCE
    is_infinite = _is_nondecaying(probes, probes.log_density, max_drop)[:, is_radial].any(1)
    is_infinite |= ~(np.abs(posterior.centre[~posterior.is_unbounded]) < _MAX_CENTRE).all(0)
    if not (has_proper_prior or is_infinite.all()):
        is_infinite |= _has_flat_ridge(posterior)
    return np.asarray(is_infinite)


def _has_flat_ridge(posterior: Posterior) -> BoolArray:
    """Return whether the marginal posterior of a bounded parameter fails to decay at either end.

    At each step along that parameter, a frame for the other parameters is fitted again.
    """
    sample_count, bounded = len(posterior.rows), np.flatnonzero(~posterior.is_unbounded)
    if posterior.dimension == 1 or not bounded.size:
        return np.zeros(sample_count, bool)
    sample, axis, sign = build_cartesian_grid([np.arange(sample_count), bounded, np.array([-1, 1])])
    frames = posterior.select_frames(sample)
    root = frames.covariance_root
    axis_row = root[np.arange(len(sample)), axis]
    direction = np.matmul(root, axis_row[..., None])[..., 0].T * sign / (axis_row * axis_row).sum(1)
    null_space = np.linalg.svd(axis_row[:, None])[2][:, 1:].mT
    frames, log_masses = replace(frames, covariance_root=root @ null_space), []
    for step in _RIDGE_STEPS:
        moved = replace(frames, centre=frames.centre + step * direction)
        moved = moved.match_moments(_MAX_RIDGE_ADAPTATIONS)
        direction, frames = (moved.centre - frames.centre) / step, moved
        log_masses.append(frames.estimate_log_mass())
    changes = np.diff(log_masses[-3:], axis=0)
    is_linear = np.abs(changes[0] - changes[1]) < _RIDGE_TOLERANCE
    is_flat = (changes > -_RIDGE_TOLERANCE).all(0) & is_linear
    return np.asarray(is_flat.reshape(sample_count, -1).any(1))


def has_infinite_mean(
    posterior: Posterior, log_f: Callable[[FloatArray, FloatArray], FloatArray]
) -> BoolArray:
    """Return whether `exp(log_f(theta, centre))` has an infinite mean under each proper posterior.

    Both arguments of `log_f` have shape (parameters, points); `centre` is that of the frame.
    """
    probes = _evaluate_tail_probes(posterior)
    decay_rate = -np.diff(probes.log_density)[..., 0] / np.diff(_PROBE_DISTANCES)
    sample, line = np.nonzero(decay_rate < np.maximum(_STEEP_DECAY_RATE, 5 * posterior.n[:, None]))
    log_values = np.zeros(probes.log_density.shape)
    if sample.size:
        centres = posterior.evaluate_at_offsets(0 * posterior.centre[..., None]).theta
        theta = probes.theta[:, sample, line].reshape(posterior.dimension, -1)
        log_values[sample, line] = log_f(theta, centres[:, sample.repeat(2), 0]).reshape(-1, 2)
    # A proper posterior may be flat over a long but finite range, so f must grow like a power.
    is_growing = np.diff(log_values)[..., 0] > 1
    is_divergent = _is_nondecaying(probes, probes.log_density + log_values, _FLAT_TOLERANCE)
    return np.asarray((is_divergent & is_growing | (log_values[..., 1] == np.inf)).any(1))
