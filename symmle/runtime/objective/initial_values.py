"""Initial values, from the data's location and spread and the model's equivariance."""

import numpy as np

from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Value, Vector, is_all_true, where
from symmle.runtime.data.sample import Sample
from symmle.runtime.metadata import ModelMetadata
from symmle.runtime.objective.parameter_transform import ParameterTransform
from symmle.runtime.plan import Modality, ParameterRole, SolverPlan

_SUMMARY_SIZE = 2048
"""A start needs only rough summaries, so a longer sample is thinned to this size."""

_GAP_STANDARD_ERRORS, _MAX_GAP_RANGE = 8, 1.5
"""Gap starts span this many standard errors on each side, but at most this many length scales."""

_LOG_SPREAD_MEAN, _LOG_SPREAD_STD = -0.3, 0.8
"""Scattered spreads tend to be below the sample's, as those of a mixture's components are."""
_SHAPE_STEP, _SCALE_STEP = 2.5, 0.7
"""Standard deviations of a scattered start in log or logit coordinates. The data say nothing
about a shape, so it ranges further."""
_UNSCALED_STEPS = (0.05, 0.5, 1.5, 1.5)
"""The same where no parameter follows the data: each start draws one, to cover several ranges."""
_SHAPE_RANGE, _SCALE_RANGE = 2, 10
"""An unbounded parameter takes either sign, with a size of about this multiple of its start."""
_COVARIATE_RANGE, _COVARIATE_LOG_SPREADS = 1.7, (-4, 0.5)
"""A feature of a regression may lie anywhere along a covariate (±√3 standard deviations if that is
uniform), and may be much narrower than the covariate's spread."""


def compute_location_and_spread(
    metadata: ModelMetadata, plan: SolverPlan, sample: Sample
) -> tuple[Value, Value]:
    """Return the mean and standard deviation of the transformed variable.

    For heavy tails, return the median and, where it is positive, the interquartile range.
    """
    sample = sample.take_subsample(_SUMMARY_SIZE)
    values = metadata.transform_variable(sample.columns[0])
    if plan.has_heavy_tails:
        lower_quartile, median, upper_quartile = sample.compute_quantiles(values, (0.25, 0.5, 0.75))
        spread = upper_quartile - lower_quartile
        if is_all_true(spread > 0):
            return median, spread
        return median, where(spread > 0, spread, _compute_moments(sample, values)[1])
    return _compute_moments(sample, values)


def compute_initial_point(
    metadata: ModelMetadata, plan: SolverPlan, sample: Sample, eliminated: tuple[int, ...] = ()
) -> Vector:
    """Return the model's reference point, transformed to the location and spread of `sample`.

    The data are not read if every parameter that would follow them is in `eliminated`, the indices
    that a closed form will replace.
    """
    if any(
        role is not ParameterRole.SHAPE and i not in eliminated
        for i, role in enumerate(plan.parameter_roles)
    ):
        start = metadata.compute_start(*compute_location_and_spread(metadata, plan, sample))
    else:
        start = metadata.compute_start(0.0, 1.0)
    if plan.uses_start_rescaling:
        assert metadata.rescale_start is not None
        means, deviations = zip(*_compute_known_moments(metadata, sample), strict=True)
        return metadata.rescale_start(start, means, deviations)
    return start


def compute_length_scales(metadata: ModelMetadata, plan: SolverPlan, sample: Sample) -> list[Value]:
    """Return how much each initial value changes when the data move by their spread, or else 1."""
    if _has_only_shapes(plan):
        return [1.0] * len(metadata.params)
    location, spread = compute_location_and_spread(metadata, plan, sample)
    start = metadata.compute_start(location, spread)
    shifted = metadata.compute_start(location + spread, 2 * spread)
    return [where(a == b, 1.0, abs(b - a)) for a, b in zip(start, shifted, strict=True)]


def generate_gap_starts(
    transform: ParameterTransform, sample: Sample, theta: Vector, count: int
) -> list[Value]:
    """Return `count` starts for each sample, each varying `theta` in one gap-search parameter.

    The arguments are those of `generate_scattered_starts`.
    """
    metadata, plan = transform.metadata, transform.plan
    starts = [np.repeat(value, count).reshape(-1, count) for value in theta]
    indices = [i for i in plan.gap_search_indices if i not in transform.fixed_indices]
    relative_range = np.minimum(_GAP_STANDARD_ERRORS / np.sqrt(sample.n), _MAX_GAP_RANGE)
    for offset, i in enumerate(indices):
        varied = starts[i][:, offset :: len(indices)]
        half_width = relative_range * compute_length_scales(metadata, plan, sample)[i]
        varied += np.reshape(half_width, (-1, 1)) * np.linspace(-1, 1, varied.shape[1])
    return transform.move_to_interior([values.ravel() for values in starts])


def generate_scattered_starts(
    transform: ParameterTransform, sample: Sample, theta: Vector, count: int
) -> list[Value]:
    """Return `count` consecutive starts for each sample, spread over all plausible optima.

    `transform` is already repeated `count` times for each sample. Fixed parameters keep their
    values in `theta`. The starts are pseudo-random with a constant seed and depend on no other
    sample, so a fit is the same alone and in a batch.
    """
    metadata, plan, rng = transform.metadata, transform.plan, np.random.default_rng(0)
    shape = (np.size(theta[0]), count)
    location, spread, quantiles = _summarize_for_scatter(metadata, plan, sample, shape)
    # Without equivariance, a parameter may have the size of an observation or of its reciprocal.
    is_unscaled = _has_only_shapes(plan)
    shared_powers, unscaled_steps = rng.integers(-1, 2, count), rng.choice(_UNSCALED_STEPS, count)
    starts, steps = [], []
    for i, (param, role) in enumerate(zip(metadata.params, plan.parameter_roles, strict=True)):
        is_shape, is_bounded = role is ParameterRole.SHAPE, any(transform.bounded_sides[i])
        noise, is_dispersed = rng.normal(size=count), rng.random(count) < 0.5
        observation = quantiles[..., rng.permutation(count)]
        uses_observation = is_dispersed | (plan.modality is Modality.HIGHLY_MULTIMODAL)
        start_spread = spread * np.exp(rng.normal(_LOG_SPREAD_MEAN, _LOG_SPREAD_STD, count))
        start_location = np.where(uses_observation, observation, location)
        value = metadata.compute_start(start_location, start_spread)[i]
        powers = np.where(np.arange(count) % 2, shared_powers, rng.integers(-1, 2, count))
        if i in transform.fixed_indices:
            value = np.reshape(theta[i], (-1, 1))
        elif param.period:
            value = rng.uniform(*param.period, count)
        else:
            if not is_bounded and role is not ParameterRole.LOCATION:
                size = np.where(
                    value == 0, 1.0, (_SHAPE_RANGE if is_shape else _SCALE_RANGE) * value
                )
                value = size * noise * abs(noise)
            if is_unscaled and not all(transform.bounded_sides[i]):
                power = (abs(observation) if is_bounded else observation) ** powers
                value = np.where((powers != 0) & (observation != 0), power, value)
        step_size = _SHAPE_STEP if is_shape else _SCALE_STEP * is_dispersed
        step = noise * (unscaled_steps if is_unscaled else step_size)
        starts.append(np.broadcast_to(value, shape).ravel().astype(float))
        steps.append(np.broadcast_to(step * is_bounded, shape).ravel())
    points: Vector = transform.apply_step(transform.move_to_interior(starts), steps)
    if plan.uses_start_rescaling:
        points = _scatter_over_covariates(metadata, sample, points, shape, rng)
    return transform.move_to_interior(points)


def _summarize_for_scatter(
    metadata: ModelMetadata, plan: SolverPlan, sample: Sample, shape: tuple[int, int]
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the location, spread and evenly spaced quantiles, each broadcastable to `shape`."""
    batch_size, count = shape
    if not metadata.variables:
        return np.ones((batch_size, 1)), np.ones((batch_size, 1)), np.ones(shape)
    sample = sample.take_subsample(_SUMMARY_SIZE)
    location, spread = compute_location_and_spread(metadata, plan, sample)
    levels = (np.arange(count) + 0.5) / count
    quantiles = sample.compute_quantiles(metadata.transform_variable(sample.columns[0]), levels)
    return np.reshape(location, (-1, 1)), np.reshape(spread, (-1, 1)), np.transpose(quantiles)


def _scatter_over_covariates(
    metadata: ModelMetadata,
    sample: Sample,
    points: Vector,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> Vector:
    """Rescale each of `points` to a random location and spread of each known value."""
    assert metadata.rescale_start is not None
    (batch_size, count), locations, spreads = shape, [], []
    moments: FloatArray = np.reshape(
        _compute_known_moments(metadata, sample), (-1, 2, batch_size, 1)
    )
    for mean, deviation in moments:
        offsets = rng.uniform(-_COVARIATE_RANGE, _COVARIATE_RANGE, count)
        locations.append((mean + deviation * offsets).ravel())
        spreads.append((deviation * np.exp(rng.uniform(*_COVARIATE_LOG_SPREADS, count))).ravel())
    return metadata.rescale_start(points, locations, spreads)


def _has_only_shapes(plan: SolverPlan) -> bool:
    return all(role is ParameterRole.SHAPE for role in plan.parameter_roles)


def _compute_known_moments(metadata: ModelMetadata, sample: Sample) -> list[tuple[Value, Value]]:
    sample = sample.take_subsample(_SUMMARY_SIZE)
    return [_compute_moments(sample, column) for column in sample.columns[-len(metadata.known) :]]


def _compute_moments(sample: Sample, values: Value) -> tuple[Value, Value]:
    """Return the weighted mean and standard deviation. A deviation of 0 is replaced by 1."""
    mean = sample.compute_mean(values)
    centred = values - (mean[:, None] if sample.is_batched else mean)
    deviation = sample.compute_mean(centred, centred) ** 0.5
    return mean, where(deviation > 0, deviation, 1.0)
