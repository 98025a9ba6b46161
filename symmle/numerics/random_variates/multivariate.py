"""Random variates from a joint density, which need not be normalised.

A heavy-tailed proposal is fitted to the density by tempered importance sampling. Resampled
proposals then take independence Metropolis steps until almost none is a duplicate of another.
Points have shape (variables, count), in coordinates that range over the whole real line.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from symmle.errors import ModelError
from symmle.numerics.array_types import FloatArray
from symmle.numerics.quadrature.adaptive import ArrayFunction
from symmle.numerics.quadrature.product_rule import Axis
from symmle.numerics.quadrature.range_transform import map_from_real_line

_PILOT_SIZE = 4000
# Weights are tempered until the pilot sample's effective size reaches this.
_MIN_EFFECTIVE_SIZE = _PILOT_SIZE / 50
# The proposal is accepted after this many adaptation rounds that need no tempering.
_UNTEMPERED_ROUNDS = 4
_MAX_ADAPTATION_ROUNDS = 200
_MAX_TEMPERING_STEPS = 1000
_MAX_METROPOLIS_STEPS = 300
_MAX_DUPLICATE_FRACTION = 1e-3
_VARIATES_PER_BLOCK = 1 << 14
_DEGREES_OF_FREEDOM = 4
# These keep the proposal nonsingular when all the weight is on one point.
_MIN_RELATIVE_SCALE = 1e-15
_COVARIANCE_JITTER = 1e-14


class StudentProposal(NamedTuple):
    """The distribution of `centre + scale * sinh(mean + cholesky_factor @ t)` for Student's t."""

    centre: FloatArray
    scale: FloatArray
    mean: FloatArray
    cholesky_factor: FloatArray

    def draw_points(self, count: int, rng: np.random.Generator) -> FloatArray:
        normal = rng.normal(size=(len(self.mean), count))
        t = normal / np.sqrt(rng.chisquare(_DEGREES_OF_FREEDOM, count) / _DEGREES_OF_FREEDOM)
        return np.asarray(self.centre + self.scale * np.sinh(self.mean + self.cholesky_factor @ t))

    def compute_log_density(self, points: FloatArray) -> FloatArray:
        """Return the log-density at `points`, up to a constant."""
        z = (points - self.centre) / self.scale
        t = np.linalg.inv(self.cholesky_factor) @ (np.arcsinh(z) - self.mean)
        exponent = -(len(points) + _DEGREES_OF_FREEDOM) / 2
        log_kernel = exponent * np.log1p((t**2).sum(0) / _DEGREES_OF_FREEDOM)
        return np.asarray(log_kernel - np.log1p(z * z).sum(0) / 2)


def _fit_proposal(points: FloatArray, weights: FloatArray) -> StudentProposal:
    """Return the proposal that matches the quartiles and moments of the weighted `points`."""
    quartiles = [
        np.quantile(coordinate, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf")
        for coordinate in points
    ]
    low, centre, high = np.transpose(quartiles)[..., None]
    scale = 2 * (high - low) + _MIN_RELATIVE_SCALE * np.abs(centre)
    transformed = np.arcsinh((points - centre) / scale)
    mean = (transformed @ weights)[:, None]
    covariance = (transformed - mean) * weights @ (transformed - mean).T
    factor = np.linalg.cholesky(covariance + _COVARIANCE_JITTER * np.eye(len(points)))
    return StudentProposal(centre, scale, mean, factor)


def _compute_tempered_weights(
    log_weights: FloatArray, min_effective_size: float
) -> tuple[FloatArray, bool]:
    """Return normalised weights with `min_effective_size`, and whether they are untempered."""
    for power in 0.5 ** np.arange(_MAX_TEMPERING_STEPS):
        weights = np.exp(power * (log_weights - log_weights.max()))
        weights /= weights.sum()
        if 1 / (weights @ weights) >= min(min_effective_size, np.isfinite(log_weights).sum() / 2):
            break
    return weights, bool(power == 1)


def _compute_log_weights(
    log_target: ArrayFunction, proposal: StudentProposal, points: FloatArray
) -> FloatArray:
    """Return the log importance weights of `points`, with -inf in place of NaN and +inf."""
    log_weights = log_target(points) - proposal.compute_log_density(points)
    return np.where(log_weights < np.inf, log_weights, -np.inf)


def _find_proposal(
    log_target: ArrayFunction, dimension: int, rng: np.random.Generator
) -> StudentProposal:
    """Return a proposal whose importance weights for `log_target` need no tempering."""
    points = np.sinh(2 * rng.normal(size=(dimension, _PILOT_SIZE)))
    weights, untempered_count = np.full(_PILOT_SIZE, 1 / _PILOT_SIZE), 0
    for _ in range(_MAX_ADAPTATION_ROUNDS):
        proposal = _fit_proposal(points, weights)
        points = proposal.draw_points(_PILOT_SIZE, rng)
        log_weights = _compute_log_weights(log_target, proposal, points)
        if log_weights.max() == -np.inf:
            break
        weights, is_untempered = _compute_tempered_weights(log_weights, _MIN_EFFECTIVE_SIZE)
        untempered_count += is_untempered
        if untempered_count == _UNTEMPERED_ROUNDS:
            return proposal
    raise ModelError("The joint density is too irregular to draw from, or has no finite mass.")


def _resample_and_move(
    log_target: ArrayFunction, proposal: StudentProposal, count: int, rng: np.random.Generator
) -> FloatArray:
    """Return `count` points from `log_target`, by importance resampling and Metropolis steps."""
    pool = proposal.draw_points(max(2 * count, _PILOT_SIZE), rng)
    log_weights = _compute_log_weights(log_target, proposal, pool)
    selected = rng.choice(len(log_weights), count, p=_compute_tempered_weights(log_weights, 0)[0])
    points, log_weights = pool[:, selected], log_weights[selected]
    is_duplicate = np.ones(count, bool)
    is_duplicate[np.unique(selected, return_index=True)[1]] = False
    # Every chain takes every step, since stopping each at its first move would bias it.
    for _ in range(_MAX_METROPOLIS_STEPS):
        if is_duplicate.mean() < _MAX_DUPLICATE_FRACTION:
            break
        candidates = proposal.draw_points(count, rng)
        candidate_log_weights = _compute_log_weights(log_target, proposal, candidates)
        is_accepted = candidate_log_weights - log_weights > -rng.exponential(size=count)
        points = np.where(is_accepted, candidates, points)
        log_weights = np.where(is_accepted, candidate_log_weights, log_weights)
        is_duplicate &= ~is_accepted
    return np.asarray(points)


def draw_joint_variates(
    log_f: Callable[..., FloatArray],
    size: int | tuple[int, ...],
    axes: Sequence[Axis],
    rng: np.random.Generator,
) -> list[FloatArray]:
    """Return an array of shape `size` for each variable of the log-density `log_f(*variables)`.

    `axes` gives the variables' supports. Raises a ModelError if no proposal fits the density.
    """

    def map_to_support(points: FloatArray) -> tuple[list[FloatArray], FloatArray]:
        variables: list[FloatArray] = []
        log_jacobian = np.zeros(points.shape[1])
        for t, (compute_bounds, is_integer) in zip(points, axes, strict=True):
            lower, upper = compute_bounds(*variables)
            x, log_slope = map_from_real_line(t, lower, upper + is_integer)
            variables.append(np.floor(x) if is_integer else x)
            log_jacobian += np.where(x < upper + is_integer, log_slope, -np.inf)
        return variables, log_jacobian

    def compute_log_target(points: FloatArray) -> FloatArray:
        variables, log_jacobian = map_to_support(points)
        return log_jacobian + log_f(*variables)

    proposal, count = _find_proposal(compute_log_target, len(axes), rng), int(np.prod(size))
    blocks = [
        _resample_and_move(
            compute_log_target, proposal, min(_VARIATES_PER_BLOCK, count - start), rng
        )
        for start in range(0, count, _VARIATES_PER_BLOCK)
    ]
    variables, _ = map_to_support(np.hstack([np.empty((len(axes), 0)), *blocks]))
    return [x.reshape(size) for x in variables]
