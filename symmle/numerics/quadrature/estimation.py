"""One integral or sum with an error estimate, for an arbitrary integrand.

The integrand may be divergent, or a formula that overflows or cancels far from its bulk. The rule
is that of `adaptive`, on a mesh of smaller extent, and `integer` and `breaks` are as there.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Value, Vector
from symmle.numerics.quadrature.adaptive import split_at_breakpoints
from symmle.numerics.quadrature.mesh import RESOLVED_OCTAVES, MeshOptions
from symmle.numerics.quadrature.product_rule import Axis, build_product_rule
from symmle.numerics.quadrature.tail_extrapolation import LOG_WEIGHT_ROUNDING
from symmle.numerics.quadrature.total_mass import MAX_RELATIVE_ERROR

# Maps x to log|f(x)| and the sign of f(x).
SignedLogFunction = Callable[[FloatArray], tuple[Value, Value]]
# The same, with the sign as the only factor of an `Integrand`.
_FactoredFunction = Callable[[FloatArray], tuple[Value, Vector]]

# The extents of the meshes, in octaves. Rounding may spoil a wide one, and a narrow one may miss
# the mass.
_MAX_EXTENT = 160
_INTEGRAL_EXTENTS = (_MAX_EXTENT, 52, 26, 19)
# A difference of log-gamma functions is rounding noise beyond the first of these.
_SERIES_EXTENTS = (44, 26, 19)
# The octaves of the initial edges. They are denser than for a batch of integrals, since a single
# integral's cost lies in the number of refinements, and a peak between two nodes could be missed.
_INWARD_OCTAVES = np.r_[-160, -100, -52, -34, -26, -19, -12, -8:0:2, -1]
_INTEGRAL_EDGE_OCTAVES = np.r_[_INWARD_OCTAVES, 0:8, 8:26:2, 26:52:4, 52, 80, 120, 160]
_SERIES_EDGE_OCTAVES = np.r_[-np.inf, 4:6, 6:44:2, 44:161:4]
# A series is added term by term if it is shorter than the first limit, and otherwise its leading
# terms are: the rule interpolates, which does not suit terms that depend on x modulo an integer.
_MAX_DIRECT_LENGTH = 65_536
_LEADING_TERM_COUNT = 4096
# The remainder is negligible if those terms end by decreasing to below this relative logarithm.
_NEGLIGIBLE_LOG_TERM = -100
# The node at an end at 0 lies this many octaves inside the innermost edge.
_END_NODE_OCTAVES = 12
# A tail does not decay if the logarithm of its mass falls by less than this in one octave.
_MIN_LOG_DECAY = 1e-5
# An estimate whose error is within this multiple of the tolerance needs no confirmation.
_CONVERGED_ERROR_FACTOR = 100
# Breakpoints that agree to this relative tolerance are one point, computed in two ways.
_BREAKPOINT_TOLERANCE = 1e-12
# A value of 0 is attributed to overflow or cancellation if |log2|x|| exceeds this.
_MAX_MODERATE_OCTAVES = 20
# The mass at the undefined nodes may exceed that beside them by about this factor.
_UNDEFINED_MASS_FACTOR = 10
# The slopes of log|f| against the log-distance from a pole agree to this.
_POWER_LAW_TOLERANCE = 1e-3
# Sign changes are bracketed on a grid of this size and log-extent. Each of the first few is then
# located by repeated subdivision, to the precision of a double.
_SIGN_GRID_SIZE = 321
_SIGN_GRID_LOG_EXTENT = 116
_MAX_SIGN_CHANGES = 4
_SUBDIVISION_COUNT = 6
_SUBDIVISION_SIZE = 1000


class IntegralEstimate(NamedTuple):
    """An integral. `value` and `error` have the unit `exp(log_scale)`, the integral of |f|."""

    log_scale: float
    value: float
    error: float
    """Infinite if the integral is divergent or the integrand has no values."""
    is_divergent: bool = False
    """Whether the integrand fails to decay towards an end of the mesh or at a breakpoint."""


_UNKNOWN_INTEGRAL = IntegralEstimate(math.nan, math.nan, math.inf)
_ZERO_INTEGRAL = IntegralEstimate(0.0, 0.0, 0.0)


@np.errstate(all="ignore")
def estimate_integral(
    f: SignedLogFunction,
    lower: float,
    upper: float,
    tolerance: float,
    *,
    integer: bool = False,
    breaks: Sequence[float] = (),
    extent: int | None = None,
    seeks_hidden_mass: bool = False,
) -> IntegralEstimate:
    """Return the integral of `f`, on one mesh of 2**±`extent` units refined to `tolerance`.

    The default extent is the widest that suits an integral or a sum. With `seeks_hidden_mass`,
    regions where the values are negligible are searched for peaks, as a mixture requires. That is
    slow if `f` is a signed sum, whose rounding noise has many local maxima.
    """
    if integer:
        lower, upper = np.ceil(lower), np.floor(upper)
    if integer and lower > upper:
        return _ZERO_INTEGRAL
    if not (lower < upper or (integer and lower == upper)):  # Doubles do not resolve it.
        return _UNKNOWN_INTEGRAL
    extent = extent or (_SERIES_EXTENTS if integer else _INTEGRAL_EXTENTS)[0]
    evaluations = []
    min_node = 2.0 ** -(extent + _END_NODE_OCTAVES) * min(upper - lower, 1) * (not integer)

    def evaluate_and_record(x: FloatArray) -> tuple[Value, Vector]:
        x = np.copysign(np.maximum(np.abs(x), min_node), x)
        log_magnitude, sign = f(x)
        # Adding zeros broadcasts the values to the nodes, and propagates an undefined sign.
        log_magnitude = log_magnitude + np.zeros(x.shape) * sign
        evaluations.append((x.ravel(), log_magnitude.ravel()))
        return log_magnitude, [np.where(np.isnan(sign), 0, sign)]

    octaves = _SERIES_EDGE_OCTAVES if integer else np.maximum(_INTEGRAL_EDGE_OCTAVES, -extent)
    options = MeshOptions(tolerance, 2.0 ** np.minimum(octaves, extent), seeks_hidden_mass)
    integrate = _sum_series if integer else _integrate_interval
    log_scales, *totals = integrate(evaluate_and_record, lower, upper, breaks, options)
    nodes, log_magnitudes = np.hstack(evaluations)
    if (log_scale := log_scales.max()) == -np.inf:
        is_zero = (log_magnitudes == -np.inf).any() and not (log_magnitudes == np.inf).any()
        return _ZERO_INTEGRAL if is_zero else _UNKNOWN_INTEGRAL
    scales = np.exp(log_scales - log_scale)
    scaled_totals = np.where(scales > 0, np.array(totals) * scales, 0)
    value, magnitude, error, shell_error = scaled_totals.sum(1)
    edges = np.array(
        [x for x in (lower, *breaks, upper) if lower <= x <= upper and abs(x) < np.inf] or [0.0]
    )
    if np.isnan(error):
        is_divergent = integer or not _has_unresolved_peak(f, edges)
        return IntegralEstimate(float(log_scale), math.nan, math.inf, is_divergent)
    log_scale += np.log(magnitude)
    error = (error + shell_error) / magnitude + LOG_WEIGHT_ROUNDING * abs(log_scale)
    error += _estimate_undefined_mass(nodes, log_magnitudes - log_scale, edges, integer)
    return IntegralEstimate(float(log_scale), float(value / magnitude), float(error))


@np.errstate(all="ignore")
def estimate_mass(
    log_f: Callable[[FloatArray], Value],
    lower: float,
    upper: float,
    tolerance: float,
    *,
    integer: bool = False,
    breaks: Sequence[float] = (),
    is_accepted: Callable[[IntegralEstimate], bool] = lambda estimate: False,
) -> IntegralEstimate:
    """Return the integral of `exp(log_f)`, on meshes of decreasing extent.

    The result is the first estimate that converges or `is_accepted`; or else the one that is best
    confirmed by another; or else that of the widest mesh, with an infinite error.
    """
    estimate_with_extent = partial(
        estimate_integral,
        lambda x: (log_f(x), 1.0),
        lower,
        upper,
        tolerance,
        integer=integer,
        breaks=breaks,
        seeks_hidden_mass=True,
    )

    def has_converged(estimate: IntegralEstimate) -> bool:
        return estimate.value > 0 and estimate.error < _CONVERGED_ERROR_FACTOR * tolerance

    estimates = []
    for extent in _SERIES_EXTENTS if integer else _INTEGRAL_EXTENTS:
        estimate = estimate_with_extent(extent=extent)
        if is_accepted(estimate):
            return estimate
        if estimate.value > 0 and _has_nondecaying_tail(
            log_f, lower, upper, integer, breaks, extent
        ):
            estimate = estimate._replace(value=math.nan, error=math.inf, is_divergent=True)
        if has_converged(estimate):
            return estimate
        estimates.append(estimate)
    best = _select_confirmed_estimate(estimates)
    if integer and best.error == math.inf:  # The mass of the series may lie further out.
        return widest if has_converged(widest := estimate_with_extent(extent=_MAX_EXTENT)) else best
    return best


def _select_confirmed_estimate(estimates: Sequence[IntegralEstimate]) -> IntegralEstimate:
    """Return the estimate with the least error, once its distance from the others is included.

    It is compared with the next narrower mesh, and with each wider one beyond that one's error.
    """
    best = estimates[0]._replace(error=math.inf)
    for index, (estimate, narrower) in enumerate(pairwise(estimates)):
        if not (estimate.value > 0 and narrower.value > 0):
            continue
        distances = [abs(estimate.log_scale - narrower.log_scale)]
        for wider in estimates[:index]:
            if wider.value > 0 and wider.error < 10 * MAX_RELATIVE_ERROR:
                distances.append(abs(estimate.log_scale - wider.log_scale) - wider.error)
        if (error := estimate.error + max(distances)) < min(best.error, MAX_RELATIVE_ERROR):
            best = estimate._replace(error=error)
    return best


def _has_nondecaying_tail(
    log_f: Callable[[FloatArray], Value],
    lower: float,
    upper: float,
    is_integer: bool,
    breaks: Sequence[float],
    extent: int,
) -> bool:
    """Return whether the mass in an octave fails to decrease towards 0 or an infinite end.

    The quadrature does not examine a tail whose mass within the mesh is negligible.
    """
    scales = [1, *(abs(x) for x in (lower, upper, *breaks) if 0 < abs(x) < math.inf)]
    near, far = min(scales) * 2.0**-extent, max(scales) * 2.0**extent
    probes = []
    for end, sign in (lower, -1), (upper, 1):
        if math.isinf(end):
            probes.append([sign * far / 2, sign * far])
        elif end == 0 and not is_integer:
            probes.append([-sign * near * 2, -sign * near])
    x = np.reshape(probes, (-1, 2)).T
    inner, outer = log_f(x) + np.log(np.abs(x))
    decay = inner - outer + LOG_WEIGHT_ROUNDING * np.abs(outer)
    return bool((np.isfinite(decay) & (decay < _MIN_LOG_DECAY)).any())


@np.errstate(all="ignore")
def find_sign_changes(g: Callable[[FloatArray], Value], lower: float, upper: float) -> list[float]:
    """Return the first few points between `lower` and `upper` at which `g` changes sign."""
    axis = Axis(lambda: (lower, upper), is_integer=False)
    (grid,) = build_product_rule([axis], _SIGN_GRID_SIZE, _SIGN_GRID_LOG_EXTENT).nodes
    grid = np.sort(grid)
    is_positive, zeros = g(grid) > 0, []
    for index in np.flatnonzero(is_positive[1:] != is_positive[:-1])[:_MAX_SIGN_CHANGES]:
        low, high = grid[index : index + 2]
        for _ in range(_SUBDIVISION_COUNT):
            points = np.linspace(low, high, _SUBDIVISION_SIZE + 1)
            first = max(int(np.argmax((g(points) > 0) != is_positive[index])), 1)
            low, high = points[first - 1 : first + 1]
        zeros.append(float(high))
    return zeros


def _integrate_interval(
    f: _FactoredFunction,
    lower: float,
    upper: float,
    breaks: Sequence[float],
    options: MeshOptions,
) -> FloatArray:
    """Return the fields of `MeshIntegrals` as rows, with a column for each subinterval."""
    edges = [lower]
    for x in sorted(breaks):
        if min(x - edges[-1], upper - x) > _BREAKPOINT_TOLERANCE * abs(x):
            edges.append(x)
    subintervals = split_at_breakpoints(f, lower, upper, (), False, edges[1:])
    return np.vstack(subintervals.integrate_adaptively(False, options))


def _sum_series(
    f: _FactoredFunction,
    lower: float,
    upper: float,
    breaks: Sequence[float],
    options: MeshOptions,
) -> FloatArray:
    """Return the result of `_integrate_interval` for the sum from `lower` to `upper` inclusive."""
    count = upper - lower + 1 if upper - lower < _MAX_DIRECT_LENGTH else _LEADING_TERM_COUNT
    first = lower if lower > -math.inf else min(upper - count + 1, -(count // 2))
    log_terms, (signs,) = f(first + np.arange(count))
    last_terms = log_terms[-2:]
    log_terms = np.where(log_terms < np.inf, log_terms, -np.inf)
    terms = signs * np.exp(log_terms - log_terms.max())
    columns = [np.c_[[log_terms.max(), terms.sum(), np.abs(terms).sum(), 0, 0]]]
    # The rule adds the first terms of a subinterval one by one, so start just before a breakpoint.
    breaks = [math.floor(x) - 2.0 for x in breaks if lower <= x <= upper]
    is_decayed = last_terms[-1] < np.minimum(last_terms[0], log_terms.max() + _NEGLIGIBLE_LOG_TERM)
    if is_decayed and not options.seeks_hidden_mass and max(breaks, default=first) < first + count:
        upper = first + count - 1
    for start, stop in (lower, first - 1), (first + count, upper):
        if start <= stop:
            subintervals = split_at_breakpoints(f, start, stop, (), True, breaks)
            for _, block in subintervals.iterate_blocks():
                columns.append(np.vstack(block.integrate_adaptively(True, options)))
    return np.hstack(columns)


def _has_unresolved_peak(f: SignedLogFunction, edges: FloatArray) -> bool:
    """Return whether `f` rises steeply towards a nonzero edge, but not as a power of the distance.

    That is a peak too narrow for doubles, which extrapolation cannot tell from a divergence.
    """
    edges = edges[edges != 0]
    octaves = np.arange(0, 6, 2)[:, None] - RESOLVED_OCTAVES
    distances = 2.0 ** (np.ceil(np.log2(np.abs(edges))) + octaves)
    x = np.hstack([edges - distances, edges + distances])
    inner, outer = -np.diff(np.broadcast_to(f(x)[0], x.shape), axis=0) / np.log(4)
    return bool(((np.fmax(inner, outer) >= 1) & (abs(inner - outer) > _POWER_LAW_TOLERANCE)).any())


def _estimate_undefined_mass(
    nodes: FloatArray, log_values: FloatArray, edges: FloatArray, is_integer: bool
) -> float:
    """Return the mass that the rule may have lost at `nodes` where the integrand has no value.

    Each run of such nodes is given the value beside it, over its own width or the distance to the
    nearest of the `edges`, whichever is less.
    """
    is_extreme = (np.abs(np.log2(np.abs(nodes))) > _MAX_MODERATE_OCTAVES) & (nodes != 0)
    is_undefined = ~(log_values < np.inf) | (log_values == -np.inf) & is_extreme
    if not is_undefined.any():
        return 0.0
    order = np.argsort(nodes)
    defined = np.flatnonzero(~is_undefined[order])
    x, log_values = nodes[order[defined]], log_values[order[defined]]
    is_run = np.diff(defined, prepend=-1, append=len(nodes)) > 1
    widths = np.where(is_run, np.diff(x, prepend=-np.inf, append=np.inf), 0)
    distances = np.maximum(np.abs(x - edges[:, None]).min(0), is_integer)
    widths = np.minimum(np.maximum(widths[:-1], widths[1:]), distances)
    return _UNDEFINED_MASS_FACTOR * float(np.exp(log_values + np.log(widths)).sum())
