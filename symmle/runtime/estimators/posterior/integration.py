"""The posteriors of a batch of samples, and the trapezoidal rule for integrals over them.

Each bounded parameter is mapped onto the real line. In those coordinates a posterior has an affine
frame, z -> centre + covariance_root @ z, which approximately standardises it. Arrays of points
have shape (parameters, frames, nodes).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import BoolArray, FloatArray, IndexArray
from symmle.numerics.batch_operations import Matrix, Value, Vector
from symmle.numerics.quadrature.range_transform import map_from_real_line, map_to_real_line

# Each maps (theta, rows) to its result, where `rows` gives the sample of each point in `theta`.
PointFunction = Callable[[Vector, IndexArray], Value]
BoundsFunction = Callable[[Value, IndexArray], Matrix]

# Grid coordinates are linear in z up to about this many standard deviations, and then logarithmic.
_LINEAR_RANGE = 3
_COARSE_AXIS = np.linspace(-4.5, 4.5, 9)
_MAX_ADAPTATIONS = 100
# Added to the variances on the coarse grid: mass on one node shows only that the posterior is
# narrower than the grid's spacing.
_MIN_GRID_VARIANCE = 0.06
# A frame that grew with a very long tail of a bounded parameter would miss the bulk of the mass.
_MAX_BOUNDED_DEVIATION = 3
# A frame has converged once no log-variance changes by more than this.
_LOG_VARIANCE_TOLERANCE = 0.7
# Formulas are evaluated no nearer to a bound than this fraction of it, and no further from the
# centre than these distances, towards an infinite and a finite bound.
_MIN_RELATIVE_GAP = 2.0**-36
_MAX_OFFSET_TO_INFINITE_BOUND = 30
_MAX_OFFSET_TO_FINITE_BOUND = 200
# A smaller slope of the negative log-likelihood is rounding error, and is not extrapolated.
_MIN_EXTRAPOLATED_SLOPE = 1e-3

# By number of parameters. The rule converges slowly at kinks, so more nodes would gain little.
_MAX_NODE_COUNT = {1: 4096, 2: 300_000, 3: 1_500_000}
_MAX_NODE_COUNT_WITH_KINKS = {1: 1024, 2: 15_000, 3: 200_000}
_MAX_GRID_EXTENT = 120
# A node is dropped below this relative log-weight. A divergence may grow as a power of a
# parameter, so the log-weight is first increased with the node's distance, by at most the bonus.
_NEGLIGIBLE_LOG_WEIGHT = -28
_MAX_DISTANCE_BONUS = 40
# The largest change on doubling the step, and weight on the grid's boundary, of a usable rule.
_MAX_ACCEPTED_CHANGE = 1e-2
_MAX_BOUNDARY_WEIGHT = 1e-9


class QuadratureRule(NamedTuple):
    """Nodes of shape (parameters, samples, nodes), and each sample's weights, which sum to 1."""

    theta: FloatArray
    weights: FloatArray


class PosteriorValues(NamedTuple):
    """A posterior's factors at some points. The last two have shape (frames, nodes)."""

    theta: FloatArray
    negative_log_likelihood: FloatArray
    log_prior: FloatArray
    """It includes the Jacobian of the map onto the real line."""


def map_grid_coordinate(u: FloatArray) -> FloatArray:
    """Return z for the grid coordinate `u`: linear in the bulk, and exponential in the tails."""
    return _LINEAR_RANGE * np.sinh(u / _LINEAR_RANGE)


def compute_grid_jacobian(u: FloatArray) -> FloatArray:
    """Return the derivative of `map_grid_coordinate`."""
    return np.cosh(u / _LINEAR_RANGE)


def build_cartesian_grid(axes: Vector) -> Value:
    """Return the Cartesian product of the arrays `axes`, with one column for each point."""
    return np.reshape(np.meshgrid(*axes, indexing="ij"), (len(axes), -1))


def _normalize_weights(log_weights: FloatArray) -> FloatArray:
    weights = np.exp(log_weights - log_weights.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


@dataclass(frozen=True)
class Posterior:
    """Unnormalised posteriors, with one frame for each sample or for each mode of one sample."""

    negative_log_likelihood: PointFunction
    log_prior: PointFunction
    compute_bounds: BoundsFunction
    """Each parameter's (lower, upper), given the preceding parameters."""
    rows: IndexArray
    """Each frame's sample, as an index into the batch."""
    n: FloatArray
    """Each frame's sample size."""
    centre: FloatArray
    covariance_root: FloatArray
    """A square root of each frame's covariance matrix."""
    is_unbounded: BoolArray
    """Whether each parameter ranges over the whole real line."""
    modes: "Posterior | None" = None
    """All the frames, if they are the modes of one sample. A partition of unity then divides the
    posterior among them."""

    @classmethod
    def from_points(
        cls,
        negative_log_likelihood: PointFunction,
        log_prior: PointFunction,
        compute_bounds: BoundsFunction,
        rows: IndexArray,
        n: FloatArray,
        theta: Vector,
    ) -> "Posterior":
        """Return frames of width 1/sqrt(`n`) at `theta`, which may lie on the domain's boundary."""
        bounds = compute_bounds(theta, rows)
        is_unbounded = ~np.array([np.isfinite(a).any() or np.isfinite(b).any() for a, b in bounds])
        centre = np.array(
            [map_to_real_line(t, *pair) for t, pair in zip(theta, bounds, strict=True)]
        )
        near_boundary = np.log(n + 1) * np.sign(np.nan_to_num(centre))
        centre = np.where(np.isfinite(centre), centre, near_boundary)
        root = np.eye(len(bounds)) / np.sqrt(n)[:, None, None]
        return cls(
            negative_log_likelihood, log_prior, compute_bounds, rows, n, centre, root, is_unbounded
        )

    @property
    def dimension(self) -> int:
        return len(self.is_unbounded)

    @property
    def sample_count(self) -> int:
        return len(self.rows) if self.modes is None else 1

    @property
    def standard_deviations(self) -> FloatArray:
        """Those of the frames, with shape (parameters, frames, 1)."""
        return np.asarray(np.linalg.norm(self.covariance_root, axis=-1).T[..., None])

    def select_frames(self, index: IndexArray | BoolArray) -> "Posterior":
        """Return the posterior that has only the frames at `index`."""
        centre, root = self.centre[:, index], self.covariance_root[index]
        return replace(
            self, rows=self.rows[index], n=self.n[index], centre=centre, covariance_root=root
        )

    def group_by_sample(self, values: Value) -> Value:
        """Return `values` of shape (..., frames, nodes) with shape (..., samples, nodes)."""
        return values.reshape(*values.shape[:-2], self.sample_count, -1)

    def fit_frames(self) -> "Posterior":
        """Return frames that match the posterior's moments, and have a triangular root.

        Unbounded parameters come last in it, so that moving far along one moves no bounded one.
        """
        fitted = self.match_moments(_MAX_ADAPTATIONS)
        order = np.argsort(self.is_unbounded, kind="stable")
        triangular = np.linalg.qr(fitted.covariance_root[:, order].mT).R.mT
        return replace(fitted, covariance_root=triangular[:, np.argsort(order)])

    def match_moments(self, max_iterations: int) -> "Posterior":
        """Return frames that are iteratively matched to the moments on a coarse grid."""
        fitted = replace(
            self, centre=self.centre.copy(), covariance_root=self.covariance_root.copy()
        )
        active = np.arange(len(self.rows))
        for _ in range(max_iterations):
            current = fitted.select_frames(active)
            z, log_weights = current._evaluate_coarse_grid()
            weights = np.nan_to_num(_normalize_weights(log_weights))
            mean = weights @ z.T
            covariance = (weights[:, None] * z) @ z.T - mean[:, None] * mean[..., None]
            # Mass on an outermost node shows that the posterior lies outside the grid, perhaps far.
            overshoot = mean * (np.abs(mean) > 0.99 * z.max())
            covariance += 0.1 * overshoot[:, None] * overshoot[..., None]
            variances, axes = np.linalg.eigh(covariance + _MIN_GRID_VARIANCE * np.eye(len(z)))
            fitted.centre[:, active] += (current.covariance_root @ mean[..., None])[..., 0].T
            root = current.covariance_root @ (axes * np.sqrt(variances)[:, None])
            shrinkage = np.maximum(np.linalg.norm(root, axis=2) / _MAX_BOUNDED_DEVIATION, 1)
            shrinkage = np.where(self.is_unbounded, 1, shrinkage)
            fitted.covariance_root[active] = root / shrinkage[..., None]
            is_resized = (np.abs(np.log(variances)) > _LOG_VARIANCE_TOLERANCE).any(1)
            active = active[is_resized & (shrinkage == 1).all(1) | (np.abs(mean) > 1).any(1)]
            if not active.size:
                break
        return fitted

    def estimate_log_mass(self) -> FloatArray:
        """Return each frame's approximate log-mass over the span of its root, up to a constant."""
        log_weights = self._evaluate_coarse_grid()[1]
        return np.asarray(np.logaddexp.reduce(log_weights, 1) + self.compute_log_volume())

    def _evaluate_coarse_grid(self) -> tuple[FloatArray, FloatArray]:
        """Return the coarse grid's nodes z, and their log-weights in each frame."""
        u = build_cartesian_grid([_COARSE_AXIS] * self.covariance_root.shape[-1])
        z = map_grid_coordinate(u)
        _, loss, log_prior = self.evaluate_at_offsets(self.to_offsets(z))
        return z, log_prior - loss + np.log(compute_grid_jacobian(u)).sum(0)

    def to_offsets(self, z: FloatArray) -> FloatArray:
        """Return the offsets from the centres of `z`, of shape (parameters, [frames,] nodes)."""
        return np.moveaxis(self.covariance_root @ np.moveaxis(z, 0, -2), 1, 0)

    def compute_log_volume(self) -> FloatArray:
        """Return the logarithm of the volume of each frame's unit cell."""
        diagonal = np.linalg.qr(self.covariance_root).R.diagonal(0, 1, 2)
        return np.asarray(np.log(np.abs(diagonal)).sum(1))

    def compute_log_distance(self, offsets: FloatArray) -> FloatArray:
        """Return the largest offset over the parameters, on a logarithmic scale for each."""
        stretched = np.arcsinh(offsets / self.standard_deviations)
        distances = np.where(self.is_unbounded[:, None, None], stretched, offsets)
        return np.asarray(np.abs(distances).max(0))

    def evaluate_at_offsets(self, offsets: FloatArray) -> PosteriorValues:
        """Return the posterior's factors at `offsets` from the centres.

        Near a boundary or far from the centre, where a formula would be rounding noise, both
        factors are extrapolated as power laws.
        """
        points = (self.centre[..., None] + offsets).reshape(len(offsets), -1)
        frame = np.repeat(np.arange(len(self.rows)), offsets.shape[-1])
        clipped, theta, logs = self._evaluate_clipped(points, frame)
        excess = np.abs(points - clipped).max(0)
        if (outside := np.flatnonzero(excess > 0)).size:
            step = (points - clipped)[:, outside] / excess[outside]
            inward = clipped[:, outside] - step
            slopes = logs[:, outside] - self._evaluate_clipped(inward, frame[outside])[2]
            if (rising := np.flatnonzero(slopes[1] > 1)).size:
                # A log-prior whose increase slows down, as -exp(-t) does, is not a power law.
                index = outside[rising]
                inner_logs = self._evaluate_clipped((inward - step)[:, rising], frame[index])[2]
                slopes[1, rising] *= logs[1, index] - inner_logs[1] < 2.5 * slopes[1, rising]
            slopes[0] = np.where(slopes[0] > _MIN_EXTRAPOLATED_SLOPE, slopes[0], 0)
            logs[:, outside] += excess[outside] * slopes
        if self.modes is not None:
            log_bump = _evaluate_log_bumps(self, points.reshape(offsets.shape)).ravel()
            log_total = np.logaddexp.reduce(_evaluate_log_bumps(self.modes, points[:, None]))
            logs[1] += log_bump - log_total
        logs = np.where(np.isfinite(logs).all(0), logs, [[np.inf], [-np.inf]])
        return PosteriorValues(theta.reshape(offsets.shape), *logs.reshape(2, *offsets.shape[1:]))

    def _evaluate_clipped(
        self, points: FloatArray, frame: IndexArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return `points` clipped to where formulas are accurate, theta there, and an array whose
        rows are the negative log-likelihood and the log-prior."""
        rows, clipped, theta = self.rows[frame], points.copy(), points.copy()
        logs = np.zeros((2, len(frame)))
        max_offsets = _MAX_OFFSET_TO_INFINITE_BOUND, _MAX_OFFSET_TO_FINITE_BOUND
        for i in np.flatnonzero(~self.is_unbounded).tolist():
            lower, upper = self.compute_bounds(theta, rows)[i]
            minimum = np.fmax(
                self.centre[i, frame] - np.where(np.isinf(lower), *max_offsets),
                map_to_real_line(lower + _MIN_RELATIVE_GAP * np.abs(lower), lower, upper),
            )
            maximum = np.fmin(
                self.centre[i, frame] + np.where(np.isinf(upper), *max_offsets),
                map_to_real_line(upper - _MIN_RELATIVE_GAP * np.abs(upper), lower, upper),
            )
            clipped[i] = np.clip(points[i], minimum, maximum)
            theta[i], log_jacobian = map_from_real_line(clipped[i], lower, upper)
            logs[1] += log_jacobian
        logs[0] = self.negative_log_likelihood(list(theta), rows)
        logs[1] += self.log_prior(list(theta), rows)
        return clipped, theta, logs


def _evaluate_log_bumps(frames: Posterior, points: FloatArray) -> FloatArray:
    """Return each frame's log bump function. Heavy tails keep the partition of unity smooth."""
    offsets = np.moveaxis(points - frames.centre[..., None], 0, 1)
    z = np.linalg.inv(frames.covariance_root) @ offsets
    return np.asarray(-5 * np.log1p((z * z).sum(1) / 4))


def build_pruned_rule(
    theta: FloatArray, log_weights: FloatArray, is_kept: BoolArray
) -> QuadratureRule:
    """Return the rule of the nodes where `is_kept`, in order of decreasing weight.

    A sample with fewer nodes than the others is padded with copies of its first, of weight 0.
    """
    node_count = is_kept.sum(1).max(initial=1)
    order = np.argsort(-np.where(is_kept, log_weights, -np.inf))[:, :node_count]
    is_kept = np.take_along_axis(is_kept, order, 1)
    order = np.where(is_kept, order, order[:, :1])
    log_weights = np.where(is_kept, np.take_along_axis(log_weights, order, 1), -np.inf)
    return QuadratureRule(
        np.take_along_axis(theta, order[None], 2), _normalize_weights(log_weights)
    )


def build_posterior_rule(posterior: Posterior, has_kinks: bool) -> tuple[QuadratureRule, BoolArray]:
    """Return the trapezoidal rule on an adaptive grid, and whether it converged for each sample."""
    dimension = posterior.dimension
    max_node_count = (_MAX_NODE_COUNT_WITH_KINKS if has_kinks else _MAX_NODE_COUNT)[dimension]
    step, tolerance = 0.5 if dimension < 3 else 1.0, 10.0 ** (dimension - 6)
    extents = np.array([[-1.0, 1.0]] * dimension) * (15 if dimension == 1 else 7)
    while True:
        axes = [step * np.arange(np.floor(a / step), np.ceil(b / step) + 1) for a, b in extents]
        u = build_cartesian_grid(axes)
        offsets = posterior.to_offsets(map_grid_coordinate(u))
        theta, loss, log_prior = posterior.evaluate_at_offsets(offsets)
        log_weights = log_prior - loss + np.log(compute_grid_jacobian(u)).sum(0)
        log_weights += posterior.compute_log_volume()[:, None]
        log_weights -= posterior.group_by_sample(log_weights).max(1, keepdims=True)
        bonus = np.minimum(3 * posterior.compute_log_distance(offsets), _MAX_DISTANCE_BONUS)
        is_kept = log_weights + bonus > _NEGLIGIBLE_LOG_WEIGHT
        kept_nodes = u[:, is_kept.any(0) | (u == 0).all(0)]
        box = np.transpose([kept_nodes.min(1), kept_nodes.max(1)])
        is_truncated = (np.abs(box) >= np.abs(extents)) & (np.abs(extents) < _MAX_GRID_EXTENT)
        weights = _normalize_weights(posterior.group_by_sample(log_weights))
        weights = weights.reshape(posterior.sample_count, -1, len(u.T)).sum(1)
        # The rule with twice the step should agree on the mass and on two moments.
        coarse_weights = weights * (u % (2 * step) == 0).all(0) * 2**dimension
        monomials = np.vstack([np.ones(len(u.T)), u, u * u / 3]).T
        change = np.abs((weights - coarse_weights) @ monomials).max(1)
        extents = np.where(is_truncated, 2 * extents, box + step * np.array([-1.5, 1.5]))
        if not is_truncated.any():
            if not (change > tolerance).any():
                break
            step /= 2
        if np.prod(np.diff(extents) / step) > max_node_count:
            break
    is_on_boundary = np.any([np.isin(u[i], axis[[0, -1]]) for i, axis in enumerate(axes)], 0)
    rule = build_pruned_rule(*map(posterior.group_by_sample, (theta, log_weights, is_kept)))
    return rule, (change < _MAX_ACCEPTED_CHANGE) & (weights @ is_on_boundary < _MAX_BOUNDARY_WEIGHT)
