"""The point of a profile path at which the likelihood root reaches a target.

The likelihood root is the square root of twice the drop in the log-likelihood. For a normal mean
it is the distance from the estimate in standard errors, so it is nearly linear in the position.
"""

from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import BoolArray, FloatArray, IndexArray
from symmle.numerics.batch_operations import EPSILON, Value, choose_tree, take_rows
from symmle.runtime.inference.profile_path import ProfilePath, ProfilePoint

_MAX_PROBE_COUNT = 150
"""Enough to bracket a crossing and then bisect to `_MIN_RELATIVE_WIDTH` on alternate steps."""
_PURE_SECANT_COUNT = 10
"""After this many probes every second step is a bisection, which guarantees convergence."""
_MAX_STEP = 24.0
"""Limits an extrapolation of the position, which multiplies the quantity by up to exp(6)."""
_MAX_START_ROOT_RATIO = 1.5
"""A probe is a good start for the next if its root is below this multiple of the target."""
_ROOT_TOLERANCE = 1e-7
"""Relative to the target. A final secant step adds further digits."""
_MIN_RELATIVE_WIDTH = 1e-12
"""A narrower bracket contains a discontinuity of the profile."""
_SHORT_STEP = 0.05
"""A minimisation that fails after a shorter step did not fail because of a poor start."""
_ASYMPTOTIC_POSITION = 48.0
"""Beyond this position, a profile may be judged to have a horizontal asymptote."""
_NEGLIGIBLE_RISE, _MAX_RISE_FRACTION = 1e-4, 0.01
"""Near an asymptote, the root's increase is negligible or shrinking, and is below this fraction
of the distance to the target."""
_NEAR_TARGET = 0.01
"""A converged probe whose root is this close to the target rules out an asymptote."""


class Probe(NamedTuple):
    """An evaluation of the profile on each branch."""

    position: FloatArray
    root: FloatArray
    point: ProfilePoint


class CrossingSearch(NamedTuple):
    """The state of the search on each unfinished branch."""

    branches: IndexArray
    targets: FloatArray
    inside: Probe
    """The furthest probe whose root is at most the target."""
    outside: Probe
    """The nearest probe whose root is above the target. Initially it is at infinity."""
    last: Probe
    """The latest probe that was inside or outside."""
    last_rise: FloatArray


class CrossingStep(NamedTuple):
    """A new probe, and its relation to the state before it."""

    probe: Probe
    is_inside: BoolArray
    is_outside: BoolArray
    """Neither flag is set if the minimisation failed after a long step."""
    rise: FloatArray
    """The root's increase over the inside probe."""
    previous_quantity: FloatArray
    """The quantity at the inside probe."""
    secant_fraction: FloatArray
    """The secant step to the target, as a multiple of the step from the last probe."""


def find_crossings(path: ProfilePath, targets: FloatArray) -> FloatArray:
    """Return the quantity at which each branch's root first reaches its target, or NaN on failure.

    The method is the secant method, safeguarded by bisection. Where the root stays below the
    target, the result is the bound of the quantity's range.
    """
    crossings = np.full(len(targets), np.nan)
    origin = Probe(0 * targets, 0 * targets, path.origin)
    far = Probe(targets + np.inf, targets + np.inf, path.origin._replace(quantity=crossings.copy()))
    search = CrossingSearch(np.arange(len(targets)), targets, origin, far, origin, 0 * targets)
    position = targets
    for iteration in range(_MAX_PROBE_COUNT):
        step = _evaluate_step(path, search, position)
        search = _update_bracket(path, search, step)
        crossings[search.branches], is_finished = _check_termination(path, search, step, iteration)
        if is_finished.all():
            break
        position = _choose_next_position(path, search, step, iteration)
        last = choose_tree(step.is_inside | step.is_outside, step.probe, search.last)
        search = search._replace(last=last, last_rise=step.rise)
        search, position = take_rows((search, position), np.flatnonzero(~is_finished))
    return crossings


def _evaluate_step(path: ProfilePath, search: CrossingSearch, position: FloatArray) -> CrossingStep:
    branches, targets, inside, _, last, _ = search
    is_good_start = last.point.has_converged & (last.root < _MAX_START_ROOT_RATIO * targets)
    start = choose_tree(is_good_start, last.point.params, inside.point.params)
    point = path.evaluate_point(branches, position, start)
    root = np.sqrt(2 * np.maximum(point.value - path.origin.value[branches], 0))
    is_inside = root <= targets
    is_outside = ~is_inside & (point.has_converged | (position - inside.position < _SHORT_STEP))
    probe, fraction = Probe(position, root, point), (targets - root) / (root - last.root)
    rise = root - inside.root
    return CrossingStep(probe, is_inside, is_outside, rise, inside.point.quantity, fraction)


def _update_bracket(
    path: ProfilePath, search: CrossingSearch, step: CrossingStep
) -> CrossingSearch:
    """Return `search` with the probe in its bracket. The inside quantity never moves back."""
    inside, previous = (
        choose_tree(step.is_inside, step.probe, search.inside),
        step.previous_quantity,
    )
    has_advanced = path.signs[search.branches] * (inside.point.quantity - previous) >= 0
    point = inside.point._replace(quantity=np.where(has_advanced, inside.point.quantity, previous))
    outside = choose_tree(step.is_outside, step.probe, search.outside)
    return search._replace(inside=inside._replace(point=point), outside=outside)


def _check_termination(
    path: ProfilePath, search: CrossingSearch, step: CrossingStep, iteration: int
) -> tuple[FloatArray, BoolArray]:
    """Return each branch's result, which is NaN if it has none, and whether it is finished."""
    branches, targets, inside, outside, last, _ = search
    position, root, point = step.probe
    quantity = inside.point.quantity
    rounding_error = 16 * EPSILON * abs(path.origin.value[branches]) / targets
    is_at_target = abs(root - targets) < _ROOT_TOLERANCE * targets + rounding_error
    is_at_target &= (abs(step.secant_fraction) < 1) & point.has_converged
    is_closed = outside.position - inside.position < _MIN_RELATIVE_WIDTH * position
    is_closed |= path.is_gap_empty(branches, quantity, outside.point.quantity)
    # If floating point fails before the profile crosses, the only safe endpoint is the limit.
    is_at_limit = _has_asymptote(search, step) | _is_out_of_range(
        path, search, is_closed, iteration
    )
    # Outside the support the likelihood is 0, but a stalled minimisation proves nothing.
    is_at_jump = is_closed & (outside.point.has_converged | np.isinf(outside.root))
    crossing = point.quantity + step.secant_fraction * (point.quantity - last.point.quantity)
    results = [crossing, path.compute_limit(branches, position, quantity), quantity]
    result = np.select([is_at_target, is_at_limit, is_at_jump], results, np.nan)
    return result, is_closed | is_at_target | is_at_limit


def _has_asymptote(search: CrossingSearch, step: CrossingStep) -> Value:
    """Return whether the root tends to a limit below the target."""
    position, root, point = step.probe
    is_far = step.is_inside & np.isinf(search.outside.position) & (position > _ASYMPTOTIC_POSITION)
    is_reliable = point.has_converged | (search.inside.point.quantity == step.previous_quantity)
    max_rise = np.minimum(
        _MAX_RISE_FRACTION * (search.targets - root), np.maximum(search.last_rise, _NEGLIGIBLE_RISE)
    )
    return is_far & is_reliable & (step.rise < max_rise)


def _is_out_of_range(
    path: ProfilePath, search: CrossingSearch, is_closed: BoolArray, iteration: int
) -> Value:
    """Return whether overflow or rounding error stopped the search short of the target."""
    inside, outside = search.inside, search.outside
    width = outside.position - inside.position
    has_stalled = is_closed | (width < _SHORT_STEP) & ~outside.point.has_converged
    has_stalled |= iteration == _MAX_PROBE_COUNT - 1
    has_overflowed = is_closed & np.isinf(outside.root) & (width < np.inf)
    is_extreme = inside.point.is_extreme | outside.point.is_extreme
    is_extreme |= has_overflowed & (not path.can_leave_support)
    is_below_target = (search.targets - inside.root > _NEAR_TARGET) | ~inside.point.has_converged
    return has_stalled & is_extreme & is_below_target


def _choose_next_position(
    path: ProfilePath, search: CrossingSearch, step: CrossingStep, iteration: int
) -> FloatArray:
    """Return the secant step if it is safe, and else a bisection or a bounded extrapolation."""
    position, _, point = step.probe
    lower, upper = search.inside.position, search.outside.position
    lag = path.compute_lag(search.branches, position, search.inside.point.quantity)
    lag = np.where(point.has_converged, lag, 0.0)
    max_step = np.minimum(position + 1, _MAX_STEP) + 3 * np.maximum(lag, 0.0)
    furthest = np.where(step.is_inside, position + max_step, (position + lower) / 2)
    is_valid = step.is_inside | step.is_outside
    is_bracketed = is_valid & (upper < np.inf)
    secant = position + step.secant_fraction * (position - search.last.position)
    is_safe = is_valid & (lower < secant)
    is_safe &= secant < np.where(is_bracketed, upper, np.fmin(upper, furthest))
    is_safe &= iteration < _PURE_SECANT_COUNT or iteration % 2 == 0
    return np.select([is_safe, is_bracketed], [secant, lower + (upper - lower) / 2], furthest)
