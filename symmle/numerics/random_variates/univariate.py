"""Quantiles of, and random variates from, a univariate density.

The density need not be normalised. `lower`, `upper`, `args`, `integer` and `breaks` are as in
`quadrature.adaptive`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import BoolArray, FloatArray, IndexArray
from symmle.numerics.batch_operations import EPSILON, Value, Vector
from symmle.numerics.quadrature.adaptive import (
    ArrayFunction,
    Subintervals,
    build_density_rule,
    build_significant_mesh,
    compute_log_integral,
    split_at_breakpoints,
)
from symmle.numerics.quadrature.mesh import Mesh, choose_grading
from symmle.numerics.quadrature.panels import build_panel_map, concatenate_panels

# The cumulative weights of a density's rule resolve only the probabilities in this range.
_RULE_PROBABILITY_RANGE = (1e-12, 1 - 1e-9)
_MAX_ITERATIONS = 150
# After this many iterations every second step is a bisection, which ensures termination.
_PURE_NEWTON_ITERATIONS = 12
# Below this residual in the log-tail, one more Newton step reaches rounding error.
_FINAL_STEP_RESIDUAL = 1e-7
# The rounding error of a discrete distribution's log-tail.
_DISCRETE_TAIL_TOLERANCE = 1e-12
# Above this magnitude, that error exceeds the change between two consecutive integers.
_MAX_RESOLVED_INTEGER = 1e13
# A tail may be a power law only below this log-probability.
_MAX_HEAVY_LOG_TAIL = -10
# Below this log-tail, rounding in the difference from the log-density spoils the Newton step.
_MIN_RELIABLE_LOG_TAIL = -1e6
# A bracket that collapses beyond this magnitude has located an overflow, not the quantile.
_OVERFLOW_THRESHOLD = 1e300

# An end panel with a larger relative error contains a singularity.
_MAX_REGULAR_PANEL_ERROR = 1e-7
# A tail's exponent is estimated from two points whose distances from the origin have this ratio.
_TAIL_PROBE_RATIO = 256
# The envelope exceeds the largest log-density at a node by this, for a maximum between two nodes.
_LOG_ENVELOPE_MARGIN = 0.15
_VARIATES_PER_BLOCK = 1 << 15
_MAX_REJECTION_ROUNDS = 10_000


class PowerTails(NamedTuple):
    """Power laws for the mass that doubles cannot resolve, at a singular or an infinite end.

    The fraction of a tail's mass beyond `origin + r * offset` is `r**exponent`.
    """

    row: IndexArray
    log_mass: FloatArray
    origin: FloatArray
    offset: FloatArray
    exponent: FloatArray


def compute_quantiles(
    log_f: ArrayFunction,
    p: Value,
    lower: Value,
    upper: Value,
    args: Sequence[Value],
    *,
    complement: Value = None,
    integer: bool = False,
    breaks: Vector = (),
) -> Value:
    """Return the smallest x at which the cdf of the density `exp(log_f)` reaches `p`.

    Pass 1 - p as `complement` if the subtraction would lose precision.
    """
    integrate = partial(compute_log_integral, log_f, args=args, integer=integer, breaks=breaks)
    log_total = integrate(lower, upper)

    def compute_log_tail(x: FloatArray, is_upper: BoolArray) -> Value:
        log_tail = np.full(x.shape, np.nan)
        if not np.isnan(ends := np.where(is_upper, np.nan, x)).all():
            log_tail = np.where(is_upper, log_tail, integrate(lower, ends))
        if not np.isnan(ends := np.where(is_upper, x + integer, np.nan)).all():
            log_tail = np.where(is_upper, integrate(ends, upper), log_tail)
        return log_tail - log_total

    def compute_log_density(x: FloatArray) -> Value:
        return log_f(x, *args) - log_total

    p = np.asarray(p, float)
    start = estimate_quantiles(log_f, p, lower, upper, args, integer=integer, breaks=breaks)
    complement = 1 - p if complement is None else complement
    p = np.where(np.isfinite(log_total), p, np.nan)
    return invert_cdf(
        compute_log_tail, compute_log_density, p, complement, start, lower, upper, integer
    )


def estimate_quantiles(
    log_f: ArrayFunction,
    p: Value,
    lower: Value,
    upper: Value,
    args: Sequence[Value],
    *,
    integer: bool = False,
    breaks: Vector = (),
) -> Value:
    """Return the first node of the density's rule whose cumulative weight reaches `p`."""
    nodes, weights = build_density_rule(log_f, lower, upper, args, integer=integer, breaks=breaks)
    # Offsetting each problem's cumulative weights lets one sorted search serve all problems.
    offsets = 2 * np.arange(nodes[0].size).reshape(nodes.shape[1:])
    cumulative = np.moveaxis(np.clip(np.nan_to_num(weights.cumsum(0)), 0, 1) + offsets, 0, -1)
    levels = np.clip(np.nan_to_num(p), *_RULE_PROBABILITY_RANGE) + offsets
    return np.moveaxis(nodes, 0, -1).take(np.searchsorted(cumulative.ravel(), levels), mode="clip")


def invert_cdf(
    compute_log_tail: Callable[[FloatArray, BoolArray], Value],
    compute_log_density: ArrayFunction,
    p: Value,
    complement: Value,
    start: Value,
    lower: Value,
    upper: Value,
    is_integer: bool,
) -> Value:
    """Return the smallest x with P(X ≤ x) ≥ `p`, by a safeguarded Newton iteration on the log-tail.

    Parameters
    ----------
    compute_log_tail
        Maps (x, is_upper) to log P(X > x) where `is_upper`, and to log P(X ≤ x) elsewhere. It may
        skip the entries of x that are NaN.
    compute_log_density
        Maps x to the normalised log-density.
    p, complement
        The probabilities P(X ≤ x) and P(X > x). The smaller one is used.
    start
        The initial x.
    lower, upper, is_integer
        The support.
    """
    result_shape = np.broadcast_shapes(*map(np.shape, (p, complement, start, lower, upper)))
    shape = np.broadcast_shapes(result_shape, (1,))
    x, is_upper = np.full(shape, start, float), p > 0.5
    sign, target = np.where(is_upper, -1, 1), np.log(np.where(is_upper, complement, p))
    low, high = np.full(shape, lower, float) - is_integer, np.full(shape, upper, float)
    if is_integer:
        low, high = np.ceil(low), np.floor(high)
    tail_end = np.where(is_upper, high + is_integer, low)
    is_active = np.broadcast_to(np.isfinite(target), shape)
    is_resolved = np.zeros(shape, bool)
    for iteration in range(_MAX_ITERATIONS):
        log_tail = compute_log_tail(np.where(is_active, x, np.nan), is_upper)
        residual = sign * (log_tail - target)
        is_resolved |= is_active & ~np.isnan(log_tail)
        tolerance = _DISCRETE_TAIL_TOLERANCE * is_integer
        is_above = np.where(np.isnan(log_tail), sign < 0, residual >= -tolerance)
        low = np.where(is_active & ~is_above, x, low)
        high = np.where(is_active & is_above, x, high)
        mills_ratio = np.exp(log_tail - compute_log_density(x))
        step = -residual * mills_ratio
        # Step in the logarithm of a distance, in which the log-tail of a power law is linear.
        is_heavy = (
            (log_tail < _MAX_HEAVY_LOG_TAIL) & (-sign * x > 0) & (np.abs(x) < 8 * mills_ratio)
        )
        damping = np.where(is_heavy, 0.0, np.abs(step))
        distance = np.where(np.isfinite(tail_end), x - tail_end, -sign * (np.abs(x) + damping))
        trial = x + distance * np.expm1(step / distance)
        if is_integer:
            is_converged = is_active & (np.abs(x) > _MAX_RESOLVED_INTEGER)
            is_converged &= np.abs(residual) < tolerance
            high = np.where(is_converged, x, high)
            is_bracket_open = (high - low > 1) & (np.nextafter(low, np.inf) < high)
            is_active = is_active & ~is_converged & is_bracket_open
            trial = np.clip(np.ceil(trial), low + 1, high - 1)
        else:
            is_exact = np.abs(residual) <= 4 * EPSILON * np.abs(target)
            is_stationary = (trial == x) & (log_tail > _MIN_RELIABLE_LOG_TAIL)
            is_converged = (np.abs(residual) < _FINAL_STEP_RESIDUAL) | is_stationary
            x = np.where(is_active & is_converged & ~is_exact & np.isfinite(trial), trial, x)
            is_collapsed = is_active & ~is_converged & (np.nextafter(low, np.inf) >= high)
            x = np.where(is_collapsed, np.where(low == lower, low, high), x)
            has_overflowed = is_collapsed & (np.abs(x) > _OVERFLOW_THRESHOLD)
            x = np.where(has_overflowed, np.copysign(np.inf, x), x)
            is_active = is_active & ~is_converged & ~is_collapsed
        if not is_active.any():
            break
        is_newton_allowed = iteration < _PURE_NEWTON_ITERATIONS or iteration % 2 == 0
        is_accepted = (low < trial) & (trial < high) & is_newton_allowed
        middle = _bisect_doubles(low, high)
        middle = np.clip(np.ceil(middle), low + 1, high - 1) if is_integer else middle
        x = np.where(is_active, np.where(is_accepted, trial, middle), x)
    x = np.where(is_resolved, high if is_integer else x, np.nan)
    x = np.where(p == 0, lower, np.where(is_upper & (complement == 0), upper, x))
    return x.reshape(result_shape)[()]


def _bisect_doubles(low: FloatArray, high: FloatArray) -> FloatArray:
    """Return the median of the doubles between `low` and `high`."""
    rank = sum(np.where(x < 0, -1, 1) * np.abs(x).view(np.int64) // 2 for x in (low, high))
    return np.asarray(np.sign(rank) * np.abs(rank).view(float))


def _fit_power_tails(
    subintervals: Subintervals, mesh: Mesh, is_integer: bool
) -> tuple[PowerTails, BoolArray]:
    """Return the tails of a significant `mesh`, and a mask of the panels that they replace."""
    is_replaced, tails = np.zeros(len(mesh.row), bool), []
    lower, upper = subintervals.lower[mesh.row], subintervals.upper[mesh.row]
    left_origin, right_origin, _ = choose_grading(lower, upper, is_integer)
    is_inaccurate = mesh.errors[0] > _MAX_REGULAR_PANEL_ERROR * mesh.magnitudes[0]
    for direction, origin, end, inner, outer in [
        (1, left_origin, lower, mesh.right, mesh.left),
        (-1, right_origin, upper, mesh.left, mesh.right),
    ]:
        is_outermost = np.diff(mesh.row[::direction], prepend=-1)[::direction] != 0
        is_singular = (outer == end) & is_inaccurate & (not is_integer)
        index = np.flatnonzero(is_singular | is_outermost & np.isinf(end))
        edge, origin = np.where(is_singular, inner, outer)[index], origin[index]
        ratio = np.where(is_singular[index], _TAIL_PROBE_RATIO, 1 / _TAIL_PROBE_RATIO)
        offsets = (edge - origin) * np.array([np.ones(len(index)), ratio])
        probes = np.round(origin + offsets) if is_integer else origin + offsets
        log_values = subintervals.integrand(probes, mesh.row[index])[0] + np.log(np.abs(offsets))
        exponent = (log_values[1] - log_values[0]) / np.log(ratio)
        log_mass = log_values[0] - np.log(np.where(is_singular[index], exponent, -exponent))
        is_replaced[index] |= is_singular[index] & (log_mass < np.inf)
        tails.append(PowerTails(mesh.row[index], log_mass, origin, offsets[0], exponent))
    return concatenate_panels(*tails), is_replaced


def draw_variates(
    log_f: ArrayFunction,
    size: int | tuple[int, ...],
    lower: Value,
    upper: Value,
    args: Sequence[Value],
    rng: np.random.Generator,
    *,
    integer: bool = False,
    breaks: Vector = (),
) -> FloatArray:
    """Return variates from the density `exp(log_f)`, or NaN where it has no mass.

    The result has shape `size`, to which the other arguments broadcast. The method is rejection
    sampling, with an envelope that is constant on each panel of the density's mesh.
    """
    subintervals = split_at_breakpoints(
        lambda *point: (log_f(*point), [1.0]), lower, upper, args, integer, breaks
    )
    mesh = build_significant_mesh(subintervals, integer)
    tails, is_replaced = _fit_power_tails(subintervals, mesh, integer)
    log_envelope = mesh.log_scale + _LOG_ENVELOPE_MARGIN + integer * np.log(mesh.right - mesh.left)
    base, pole_offset, log_ratio, is_reversed = build_panel_map(mesh.panels)

    # The cells are the panels and then the tails. Each problem's cell probabilities sum to 1, and
    # one cumulative sum runs over all problems.
    problem_count = len(subintervals.lower) // subintervals.count_per_problem
    panel_count, row = len(mesh.row), np.concatenate([mesh.row, tails.row])
    log_mass = np.concatenate([np.where(is_replaced, -np.inf, log_envelope), tails.log_mass])
    cells = np.flatnonzero(np.isfinite(log_mass))
    cells = cells[np.argsort(row[cells], kind="stable")]
    cell_problem = row[cells] // subintervals.count_per_problem
    max_log_mass = np.full(problem_count, -np.inf)
    np.maximum.at(max_log_mass, cell_problem, log_mass[cells])
    mass = np.exp(log_mass[cells] - max_log_mass[cell_problem])
    cumulative = np.cumsum(mass / np.bincount(cell_problem, mass)[cell_problem])
    first_cell = np.searchsorted(cell_problem, np.arange(problem_count), "left")
    last_cell = np.searchsorted(cell_problem, np.arange(problem_count), "right") - 1
    cumulative_start = np.concatenate([[0], cumulative])[first_cell]

    def draw_proposals(problem: IndexArray) -> FloatArray:
        """Return one proposal for each entry of `problem`, or NaN if it is rejected."""
        selector, fraction, threshold = rng.random((3, len(problem)))
        position = cumulative.searchsorted(cumulative_start[problem] + selector)
        cell = cells[np.minimum(position, last_cell[problem])]
        panel = np.minimum(cell, panel_count - 1)
        if integer:
            jacobian = (mesh.right - mesh.left)[panel]
            x = mesh.left[panel] + np.floor(fraction * jacobian)
        else:
            relative_offset = np.expm1(log_ratio[panel] * (fraction - is_reversed[panel]))
            x = base[panel] + pole_offset[panel] * relative_offset
            jacobian = (pole_offset * log_ratio)[panel] * (1 + relative_offset)
        log_density = subintervals.integrand(x, row[cell])[0]
        x = np.where(threshold < np.exp(log_density - log_envelope[panel]) * jacobian, x, np.nan)
        is_tail = cell >= panel_count
        tail = cell[is_tail] - panel_count
        ratio = (1 - fraction[is_tail]) ** (1 / tails.exponent[tail])
        tail_x = tails.origin[tail] + tails.offset[tail] * ratio
        x[is_tail] = np.floor(tail_x) if integer else tail_x
        return x

    problems = np.broadcast_to(np.arange(problem_count).reshape(subintervals.shape), size).ravel()
    variates = np.full(len(problems), np.nan)
    for start in range(0, len(problems), _VARIATES_PER_BLOCK):
        block = problems[start : start + _VARIATES_PER_BLOCK]
        pending = start + np.flatnonzero(max_log_mass[block] > -np.inf)
        for _ in range(_MAX_REJECTION_ROUNDS):
            if not pending.size:
                break
            variates[pending] = draw_proposals(problems[pending])
            pending = pending[np.isnan(variates[pending])]
    return clip_to_support(variates.reshape(size), lower, upper, integer)


def clip_to_support(variates: Value, lower: Value, upper: Value, is_integer: bool) -> FloatArray:
    """Return `variates` clipped to [`lower`, `upper`], or to its interior unless `is_integer`."""
    if not is_integer:
        lower, upper = np.nextafter(lower, upper), np.nextafter(upper, lower)
    return np.asarray(np.clip(variates, lower, upper))
