"""MMLD's coding region {L ≤ t}, which minimises -log ∫h + (∫h L)/(∫h).

L is the negative log-likelihood, called `loss` here, h the prior and t the threshold. The region
is integrated along rays from the posterior's centre. A ray may cross its boundary many times, or
never. Positions on a ray are the grid coordinates u of `map_grid_coordinate`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from symmle.numerics.array_types import BoolArray, FloatArray, IndexArray
from symmle.numerics.quadrature.range_transform import map_to_real_line
from symmle.runtime.estimators.posterior.integration import (
    Posterior,
    PosteriorValues,
    QuadratureRule,
    build_cartesian_grid,
    build_pruned_rule,
    compute_grid_jacobian,
    map_grid_coordinate,
)

# Each ray is first evaluated here: uniformly, and then geometrically over the range of doubles.
_RAY_GRID = np.concatenate([np.arange(0, 12, 0.4), 12 * 1.2 ** np.arange(13)])
_INITIAL_RAY_COUNT = 12
_MAX_MINIMUM_REFINEMENTS = 20
# A local minimum of L on a ray is resolved once its two best neighbours are within this of it.
_MINIMUM_TOLERANCE = 0.5
# The region omits points whose log-posterior is this far below the maximum.
_NEGLIGIBLE_LOG_POSTERIOR = 45
# A smaller change of L between two grid points is rounding error.
_MIN_LOSS_CHANGE = 1e-6
# If another local minimum of L is less than this above t, the equation for t may have several
# roots, so it is solved from each of these offsets.
_SECONDARY_MINIMUM_MARGIN = 4
_THRESHOLD_OFFSETS = (0, -4, -2, -1, -0.5, 0.5, 1, 2, 4, 8)
# A longer segment is divided into panels that double in width, so that one order suits all.
_MAX_FIRST_PANEL_WIDTH = 3.5

_MAX_ROOT_ITERATIONS = 60
_ROOT_TOLERANCE = 1e-10
# Interpolation is unreliable, and bisection is used, if the bracket's values differ by more.
_MAX_INTERPOLATED_DIFFERENCE = 100
_MAX_SECANT_ITERATIONS = 40
_MAX_SECANT_GAIN = 10
# The target for the residual in t, which is also limited by the relative rounding error of L.
_THRESHOLD_TOLERANCE = 2e-9
_LOSS_ROUNDING = 1e-14
# The largest residual in t, and change of the message length on refinement, of a usable region.
_MAX_ACCEPTED_RESIDUAL = 1e-3
_MAX_ACCEPTED_CHANGE = 0.05
# By number of parameters.
_MAX_REFINEMENT_LEVEL = {1: 7, 2: 6, 3: 3}
# Two ends that are closer than this many standard deviations are the same.
_DUPLICATE_END_TOLERANCE = 1e-5


class CodingRegion(NamedTuple):
    """The coding region of each sample."""

    rule: QuadratureRule
    """A rule for the posterior restricted to the region."""
    message_length: FloatArray
    threshold: FloatArray
    has_converged: BoolArray


@cache
def _build_sphere_rule(dimension: int, count: int) -> tuple[FloatArray, FloatArray]:
    """Return unit vectors, with `count` of them on a circle, and the solid angle of each."""
    if dimension == 1:
        return np.array([[-1.0, 1.0]]), np.ones(2)
    azimuths = 2 * np.pi * (np.arange(count) + 0.5) / count
    if dimension == 2:
        return np.array([np.cos(azimuths), np.sin(azimuths)]), np.full(count, 2 * np.pi / count)
    heights, weights = roots_legendre(count // 2)
    height, azimuth = build_cartesian_grid([heights, azimuths])
    radius = np.sqrt(1 - height**2)
    directions = np.array([radius * np.cos(azimuth), radius * np.sin(azimuth), height])
    return directions, weights.repeat(count) * 2 * np.pi / count


def _find_bracketed_roots(
    f: Callable[[FloatArray, IndexArray], FloatArray], brackets: FloatArray, values: FloatArray
) -> FloatArray:
    """Return a root of `f(x, columns)` in each column of `brackets`, by the Anderson-Björck method.

    `values` contains f at the ends of the brackets.
    """
    (a, b), (fa, fb) = brackets.copy(), values.copy()
    active = np.arange(len(a))
    for _ in range(_MAX_ROOT_ITERATIONS):
        x = b[active] - fb[active] * (b - a)[active] / (fb - fa)[active]
        is_steep = ~(np.abs(fa - fb)[active] < _MAX_INTERPOLATED_DIFFERENCE)
        x = np.where(is_steep, (a + b)[active] / 2, x)
        fx = f(x, active)
        has_crossed, factor = (fx > 0) != (fb[active] > 0), 1 - fx / fb[active]
        factor = np.where(is_steep, 1, np.where(factor > 0, factor, 0.5))
        a[active] = np.where(has_crossed, b[active], a[active])
        fa[active] = np.where(has_crossed, fb[active], fa[active] * factor)
        b[active], fb[active] = x, fx
        active = active[(np.abs(fx) > _ROOT_TOLERANCE) & (np.abs(a - b)[active] > _ROOT_TOLERANCE)]
        if not active.size:
            break
    return np.asarray(b)


def _rank_within_groups(groups: IndexArray) -> IndexArray:
    """Return each entry's position among the equal entries of the sorted array `groups`."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


class Rays:
    """Rays from the centre of each frame, with the posterior evaluated on a grid along each.

    `grid`, `loss` and `log_prior` have shape (rays, grid points). Ray i belongs to `sample[i]`.
    """

    def __init__(self, posterior: Posterior, count: int) -> None:
        self.posterior = posterior
        self.directions, self.solid_angles = _build_sphere_rule(posterior.dimension, count)
        rays = np.arange(len(posterior.rows) * len(self.solid_angles))
        self.sample = rays * posterior.sample_count // len(rays)
        self.grid = np.tile(_RAY_GRID, (len(rays), 1))
        _, self.loss, self.log_prior = self.evaluate_posterior(rays, self.grid)
        self._refine_local_minima()

    def _refine_local_minima(self) -> None:
        """Move grid points to the local minima of L: a whole segment may lie between two points."""
        interior = self.loss[:, 1:-1]
        ray, previous = np.nonzero((interior < self.loss[:, :-2]) & (interior < self.loss[:, 2:]))
        low, high = _RAY_GRID[previous], _RAY_GRID[previous + 2]
        for _ in range(_MAX_MINIMUM_REFINEMENTS if ray.size else 0):
            u = np.linspace(low, high, 9)[1:-1].T
            _, loss, log_prior = self.evaluate_posterior(ray, u)
            best = np.arange(len(ray)), loss.argmin(1)
            point = ray, previous + 1
            self.grid[point], self.loss[point] = u[best], loss[best]
            self.log_prior[point] = log_prior[best]
            low, high = u[best] - (high - low) / 8, u[best] + (high - low) / 8
            if not (np.sort(loss)[:, 2] > loss[best] + _MINIMUM_TOLERANCE).any():
                break

    def evaluate_posterior(self, rays: IndexArray, u: FloatArray) -> PosteriorValues:
        """Return the posterior's factors at the positions `u[i]` on each ray `rays[i]`."""
        frame, direction = np.divmod(rays, len(self.solid_angles))
        frames = self.posterior.select_frames(frame)
        z = self.directions[:, direction, None] * map_grid_coordinate(u)
        return frames.evaluate_at_offsets(frames.to_offsets(z))

    def compute_log_jacobian(self, rays: IndexArray, u: FloatArray) -> FloatArray:
        """Return the log-volume for each unit of u, at the positions `u[i]` on each `rays[i]`."""
        frame, direction = np.divmod(rays, len(self.solid_angles))
        radius_power = map_grid_coordinate(u) ** (self.posterior.dimension - 1)
        volume = self.solid_angles[direction, None] * radius_power * compute_grid_jacobian(u)
        return np.asarray(np.log(volume) + self.posterior.compute_log_volume()[frame, None])

    def estimate_threshold(self) -> tuple[FloatArray, FloatArray]:
        """Return each sample's best t on the grid, and its smallest significant log-posterior."""
        sample_count = self.posterior.sample_count
        # The shift gives the centre, where the Jacobian vanishes, a nonzero volume.
        log_jacobian = self.compute_log_jacobian(np.arange(len(self.grid)), self.grid + 0.05)
        log_widths = np.log(np.gradient(_RAY_GRID) / (1 + (_RAY_GRID == 0)))
        log_mass = (self.log_prior + log_jacobian + log_widths).reshape(sample_count, -1)
        loss = self.loss.reshape(sample_count, -1)
        order = np.argsort(loss)
        log_mass, loss = np.take_along_axis(log_mass, order, 1), np.take_along_axis(loss, order, 1)
        log_total = np.logaddexp.accumulate(log_mass, 1)
        log_excess = np.logaddexp.accumulate(log_mass + np.log(loss - loss[:, :1]), 1)
        mean_loss = loss[:, :1] + np.exp(log_excess - log_total)
        best = np.fmin(mean_loss - log_total, np.inf).argmin(1)
        max_log_posterior = (self.log_prior - self.loss).reshape(sample_count, -1).max(1)
        threshold = mean_loss[np.arange(sample_count), best] + 1
        return threshold, max_log_posterior - _NEGLIGIBLE_LOG_POSTERIOR

    def has_secondary_minimum(self, threshold: FloatArray) -> bool:
        """Return whether L increases along some ray, and then decreases to near `threshold`."""
        changes = np.diff(self.loss)
        has_increased = np.logical_or.accumulate(changes > _MIN_LOSS_CHANGE, 1)
        is_low = self.loss[:, 1:] < threshold[self.sample, None] + _SECONDARY_MINIMUM_MARGIN
        return bool(((changes < -_MIN_LOSS_CHANGE) & has_increased & is_low).any())

    def find_segments(
        self, threshold: FloatArray, min_log_posterior: FloatArray
    ) -> tuple[IndexArray, FloatArray]:
        """Return the ray and the two ends of each segment on which L ≤ `threshold` and the
        log-posterior is at least `min_log_posterior`."""

        def compute_violation(
            rays: IndexArray, loss: FloatArray, log_prior: FloatArray
        ) -> FloatArray:
            sample = self.sample[rays, None]
            deficit = min_log_posterior[sample] + loss - log_prior
            return np.asarray(np.fmax(loss - threshold[sample], deficit))

        violations = compute_violation(np.arange(len(self.grid)), self.loss, self.log_prior)
        ray, following = np.nonzero(np.diff(violations <= 0, prepend=False, append=False))
        neighbours = ray, np.clip([following - 1, following], 0, len(_RAY_GRID) - 1)
        brackets = self.grid[neighbours]
        interior = np.flatnonzero(brackets[0] < brackets[1])

        def evaluate_violation(u: FloatArray, index: IndexArray) -> FloatArray:
            rays = ray[interior[index]]
            _, loss, log_prior = self.evaluate_posterior(rays, u[:, None])
            return compute_violation(rays, loss, log_prior)[:, 0]

        brackets[0, interior] = _find_bracketed_roots(
            evaluate_violation, brackets[:, interior], violations[neighbours][:, interior]
        )
        return ray[::2], brackets[0].reshape(-1, 2).T

    def build_region_nodes(
        self, threshold: FloatArray, min_log_posterior: FloatArray, order: int
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return theta, L and the log prior mass at Gauss-Legendre nodes in each region."""
        ray, (start, stop) = self.find_segments(threshold, min_log_posterior)
        panel_counts = np.ceil(np.log2(1 + (stop - start) / _MAX_FIRST_PANEL_WIDTH)).astype(int)
        segment = np.repeat(np.arange(len(ray)), panel_counts)
        first_width = ((stop - start) / (2.0**panel_counts - 1))[segment]
        half_width = (first_width * 2.0 ** _rank_within_groups(segment) / 2)[:, None]
        ray, (nodes, weights) = ray[segment], roots_legendre(order)
        u = (start[segment] - first_width)[:, None] + half_width * (nodes + 3)
        theta, loss, log_prior = self.evaluate_posterior(ray, u)
        log_mass = log_prior + self.compute_log_jacobian(ray, u) + np.log(half_width * weights)
        # Samples have different numbers of panels, so pad them with nodes of mass 0.
        sample = self.sample[ray]
        panel = _rank_within_groups(sample)
        table = np.zeros((len(theta) + 2, len(threshold), panel.max(initial=0) + 1, order))
        table[-1] = -np.inf
        table[:, sample, panel] = *theta, np.where(log_mass > -np.inf, loss, 0), log_mass
        table = table.reshape(len(table), len(threshold), -1)
        return table[:-2], table[-2], table[-1]


def _solve_threshold(
    rays: Rays, threshold: FloatArray, min_log_posterior: FloatArray, order: int
) -> CodingRegion:
    """Solve t = 1 + the prior mean of L over {L ≤ t}, by secant steps from `threshold`."""
    gain, previous = np.full(len(threshold), 1 + rays.posterior.dimension / 2), None
    for _ in range(_MAX_SECANT_ITERATIONS):
        theta, loss, log_mass = rays.build_region_nodes(threshold, min_log_posterior, order)
        log_total = np.logaddexp.reduce(log_mass, 1)
        residual = 1 + (np.exp(log_mass - log_total[:, None]) * (loss - threshold[:, None])).sum(1)
        is_solved = np.abs(residual) < _THRESHOLD_TOLERANCE + _LOSS_ROUNDING * np.abs(threshold)
        if (is_solved | np.isnan(residual)).all():
            break
        if previous is not None:
            secant = (threshold - previous[0]) / (previous[1] - residual)
            gain = np.where(secant > 0, np.minimum(secant, _MAX_SECANT_GAIN), 2)
        previous = threshold, residual
        threshold = threshold + np.where(is_solved, 0, gain * residual)
    rule = build_pruned_rule(theta, log_mass - loss, log_mass > -np.inf)
    message_length = threshold + residual - 1 - log_total
    return CodingRegion(rule, message_length, threshold, np.abs(residual) < _MAX_ACCEPTED_RESIDUAL)


def find_coding_region(posterior: Posterior) -> CodingRegion:
    """Return each sample's region, with rays and nodes added until the message length converges."""
    dimension, rays = posterior.dimension, Rays(posterior, _INITIAL_RAY_COUNT)
    threshold, min_log_posterior = rays.estimate_threshold()
    is_multimodal = rays.has_secondary_minimum(threshold)
    offsets, order = (_THRESHOLD_OFFSETS, 32 // dimension) if is_multimodal else ((0,), 8)
    regions = [
        _solve_threshold(rays, threshold + offset, min_log_posterior, order) for offset in offsets
    ]
    best = np.fmin([region.message_length for region in regions], np.inf).argmin(0)
    length, threshold = np.choose(best, [(r.message_length, r.threshold) for r in regions])
    for level in range(1, _MAX_REFINEMENT_LEVEL[dimension] + 1):
        rays = rays if dimension == 1 else Rays(posterior, _INITIAL_RAY_COUNT << level)
        order = 7 << level if dimension == 1 else 8 + 4 * level
        region = _solve_threshold(rays, threshold, min_log_posterior, order)
        change = np.abs(region.message_length - length)
        length, threshold = region.message_length, region.threshold
        tolerance = 10.0 ** (dimension - 8) + _LOSS_ROUNDING * np.abs(threshold)
        if not ((change > tolerance) & region.has_converged).any():
            break
    return region._replace(has_converged=region.has_converged & (change < _MAX_ACCEPTED_CHANGE))


def find_region_ends(posterior: Posterior, threshold: FloatArray) -> FloatArray:
    """Return the sorted ends of the intervals of {L ≤ `threshold`} for a single parameter.

    The result has a row for each sample, padded with NaN.
    """
    if posterior.modes is not None:  # Each frame finds its mode's interval, and possibly others.
        separate = replace(posterior, modes=None)
        ends = np.unique(find_region_ends(separate, threshold.repeat(len(separate.rows))))
        coordinates = map_to_real_line(ends, *separate.compute_bounds([], separate.rows[:1])[0])
        tolerance = _DUPLICATE_END_TOLERANCE * separate.standard_deviations.min()
        is_duplicate = np.diff(coordinates, prepend=np.nan) < tolerance
        return np.asarray(ends[None, ~is_duplicate])
    rays = Rays(posterior, 2)
    ray, ends = rays.find_segments(threshold, np.full(len(threshold), -np.inf))
    theta, sample = rays.evaluate_posterior(ray, ends.T).theta[0], rays.sample[ray]
    bounds = posterior.compute_bounds([], posterior.rows[sample])[0]
    lower, upper = (np.reshape(bound, (-1, 1)) for bound in bounds)
    is_increasing = rays.directions[0, ray % 2, None] * posterior.covariance_root[sample, 0] > 0
    theta = np.where(_RAY_GRID[-1] == ends.T, np.where(is_increasing, upper, lower), theta)
    is_end = ends.T > 0  # Two rays that start inside the region share one interval.
    sample, theta = np.broadcast_to(sample[:, None], is_end.shape)[is_end], theta[is_end]
    column = _rank_within_groups(sample)
    table = np.full((len(threshold), column.max(initial=1) + 1), np.nan)
    table[sample, column] = theta
    return np.sort(table)
