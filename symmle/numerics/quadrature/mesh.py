"""Adaptive meshes for many integrals at once. Each row has its own interval.

The initial mesh is graded geometrically from the ends, so it spans every scale of a double. A panel
is then split if its error estimate is too large, or if a peak may lie between two of its nodes.
"""

from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import BoolArray, FloatArray, IndexArray
from symmle.numerics.quadrature.panels import (
    PANEL_NODE_COUNT,
    Integrand,
    Panels,
    apply_panel_rule,
    build_panel_rule,
    build_panels,
    concatenate_panels,
    select_panels,
)

# The default limit on a panel's error, relative to its row's integral of the absolute value.
PANEL_TOLERANCE = 1e-11
# The default distances of the initial edges from an end, in the unit of `Grading`. The squares of
# the extreme ones are representable.
_EDGE_DISTANCES = 2.0 ** np.array([-500, -128, -40, -16, -8, -4, -2, 0, 2, 4, 8, 16, 40, 128, 500])
# Beyond the last of these, a difference of log-gamma functions is rounding noise.
_SERIES_EDGE_DISTANCES = np.concatenate([[0, 16, 32, 48], 2.0 ** np.arange(6, 45, 2)])
_MAX_EDGE_DISTANCE = 1e300
# A panel beside a nonzero end is at least 2**-RESOLVED_OCTAVES of that end wide, and a panel
# narrower than `_MIN_RELATIVE_WIDTH` is not split: their nodes must be distinct doubles.
RESOLVED_OCTAVES = 41
_MIN_RELATIVE_WIDTH = 2.0**-44
_MAX_PANELS_PER_ROW = 300
_MAX_REFINEMENTS = 64
# Smaller weights are set to 0, because arithmetic on subnormal numbers is slow.
_MIN_LOG_WEIGHT = -600
# A ratio of terms of a series underflows to 0/0 at relative weights far below this.
_NEGLIGIBLE_TERM_WEIGHT = 1e-30
# A local maximum of the log-weight is unresolved if its second difference exceeds this.
_MAX_RESOLVED_CURVATURE = 8
# An unresolved maximum is ignored if its bound is this far below the row's largest log-weight.
_NEGLIGIBLE_LOG_PEAK = -40
# The nodes at which a panel without an unresolved maximum is split into quarters.
_QUARTER_NODES = np.array([[5], [8], [11]])
# Splitting reduces truncation error by at least this factor, and rounding noise by less.
_MIN_ERROR_REDUCTION = 30
# A relative error above these is never attributed to rounding noise.
_MAX_INTEGRAL_NOISE = 1e-3
_MAX_SERIES_NOISE = 0.05


class Mesh(NamedTuple):
    """Evaluated panels: the fields of `Panels`, and then the results of the rule.

    `integrals`, `magnitudes` and `errors` have shape (factors, panels) and unit `exp(log_scale)`.
    """

    row: IndexArray
    left: FloatArray
    right: FloatArray
    pole: FloatArray
    log_scale: FloatArray
    """The maximum over the nodes of the log-weight plus the log-Jacobian."""
    integrals: FloatArray
    magnitudes: FloatArray
    """The integrals of the absolute values."""
    errors: FloatArray
    has_nonfinite_factor: BoolArray
    """Whether a factor is not finite at a node of significant weight."""
    is_noisy: BoolArray
    """Whether the error is rounding noise in the integrand, which splitting would not reduce."""
    log_peak_bound: FloatArray
    """An estimated upper bound on `log_scale` between two nodes; -inf if no peak is suspected."""
    split_points: FloatArray

    @property
    def panels(self) -> Panels:
        return Panels(*self[:4])


class MeshOptions(NamedTuple):
    """The settings of the initial mesh and of its refinement."""

    tolerance: float = PANEL_TOLERANCE
    edge_distances: FloatArray | None = None
    """See `build_initial_panels`."""
    seeks_hidden_mass: bool = True
    """Whether a sharp local maximum is refined even if its nodes have negligible weight."""


DEFAULT_MESH_OPTIONS = MeshOptions()


class Grading(NamedTuple):
    """The points from which the left and right halves of a mesh are graded, and the unit length."""

    left_origin: FloatArray
    right_origin: FloatArray
    unit: FloatArray


def choose_grading(lower: FloatArray, upper: FloatArray, is_integer: bool) -> Grading:
    """Return the grading of each interval from `lower` to `upper`. The unit is a power of 2."""
    origin = np.where(lower > -np.inf, lower, np.where(upper < np.inf, upper, 0.0))
    if is_integer:
        return Grading(origin, origin, np.ones_like(origin))
    width = upper - lower
    unit = np.where(width < np.inf, width / 2, np.maximum(np.abs(origin), 1))
    return Grading(origin, np.where(upper < np.inf, upper, origin), 2.0 ** np.floor(np.log2(unit)))


def build_initial_panels(
    lower: FloatArray, upper: FloatArray, is_integer: bool, edge_distances: FloatArray | None
) -> Panels:
    """Return a graded mesh for each interval, with edges at `edge_distances` units from its ends.

    None selects the default distances for an integral or a sum.
    """
    if edge_distances is None:
        edge_distances = _SERIES_EDGE_DISTANCES if is_integer else _EDGE_DISTANCES
    lower, upper = lower[:, None], upper[:, None]
    start, stop, unit = choose_grading(lower, upper, is_integer)
    if is_integer:
        first, last = (np.where(np.isinf(end), start, end) for end in (lower, upper))
        edges = np.hstack([first, start - edge_distances, start + edge_distances, last])
        return build_panels(np.sort(np.clip(edges, lower, upper)))
    is_bounded, is_real_line = np.isfinite(upper - lower), np.isinf(lower) & np.isinf(upper)
    distances = unit * edge_distances

    def limit_distances(origin: FloatArray) -> FloatArray:
        resolved = 2.0 ** np.ceil(np.log2(np.abs(origin)) - RESOLVED_OCTAVES)
        minimum = np.where(is_real_line, 0.25, resolved)
        return np.asarray(np.maximum(np.minimum(distances, _MAX_EDGE_DISTANCE), minimum))

    middle = np.where(is_bounded, lower + (upper - lower) / 2, start)
    from_left = np.minimum(start + limit_distances(start), np.where(is_bounded, middle, upper))
    from_right = np.maximum(stop - limit_distances(stop), np.where(is_bounded, middle, lower))
    edges = np.sort(np.hstack([start, from_left, middle, from_right, stop]))
    return build_panels(edges, np.where(edges < middle, start, stop))


def _find_unresolved_peaks(panels: Panels, log_weight: FloatArray) -> tuple[FloatArray, IndexArray]:
    """Return a bound on each panel's sharp local maximum (-inf for none), and its node's index."""
    is_adjacent = (panels.right[:-1] == panels.left[1:]) & (panels.row[:-1] == panels.row[1:])
    padded = np.full((PANEL_NODE_COUNT + 2, len(panels.row)), np.inf)
    padded[1:-1] = log_weight
    padded[0, 1:] = np.where(is_adjacent, log_weight[-2, :-1], np.inf)
    padded[-1, :-1] = np.where(is_adjacent, log_weight[1, 1:], np.inf)
    node, panel = np.nonzero((log_weight > padded[:-2]) & (log_weight >= padded[2:]))
    maximum = log_weight[node, panel]
    curvature = 2 * maximum - padded[node, panel] - padded[node + 2, panel]
    is_sharp = curvature > _MAX_RESOLVED_CURVATURE
    bound, peak_node = np.full(len(panels.row), -np.inf), np.zeros(len(panels.row), int)
    np.maximum.at(bound, panel[is_sharp], (maximum + curvature)[is_sharp])
    peak_node[panel[is_sharp]] = node[is_sharp]
    return bound, peak_node


def evaluate_panels(integrand: Integrand, panels: Panels, is_integer: bool) -> Mesh:
    """Apply the rule to `integrand` on `panels`. A log-weight of NaN or +inf counts as -inf."""
    rule = build_panel_rule(panels, is_integer)
    x = rule.x
    log_weight, factors = integrand(x, panels.row)
    log_weight = np.where(log_weight < np.inf, log_weight, np.full(x.shape, -np.inf))
    log_jacobian = np.log(rule.jacobian)
    log_terms = log_weight + log_jacobian
    log_scale = log_terms.max(0)
    log_terms -= log_scale
    weight = np.exp(np.fmax(log_terms, _MIN_LOG_WEIGHT)) * (log_terms > _MIN_LOG_WEIGHT)
    values = np.empty((len(factors), *x.shape))
    for value, factor in zip(values, factors, strict=True):
        np.multiply(weight, factor, out=value)
    has_nonfinite = ~np.isfinite(values.sum(1))
    if has_nonfinite.any():
        is_finite = np.isfinite(values)
        has_nonfinite = (~is_finite & (weight > _NEGLIGIBLE_TERM_WEIGHT * is_integer)).any(1)
        values[~is_finite] = 0
    integrals, errors = apply_panel_rule(panels, rule, values)
    if is_integer:
        magnitudes = np.einsum("np,knp->kp", np.abs(rule.weights[0]), np.abs(values))
    else:
        magnitudes = rule.weights[0] @ np.abs(values)
        # The rule is exact to about twice the degree of the interpolating polynomial.
        errors *= np.sqrt(np.fmin(errors / magnitudes, 1))

    peak_bound, peak_node = _find_unresolved_peaks(panels, log_weight)
    neighbours = np.clip(peak_node + np.array([[-1], [1], [1]]), 0, PANEL_NODE_COUNT - 1)
    splits = x[np.where(peak_bound > -np.inf, neighbours, _QUARTER_NODES), np.arange(x.shape[1])]
    splits = np.where(splits == x[0], panels.left, np.where(splits == x[-1], panels.right, splits))
    peak_bound += np.maximum(log_jacobian[0], log_jacobian[-1])
    is_noisy = np.zeros_like(has_nonfinite)
    return Mesh(
        *panels,
        log_scale,
        integrals,
        magnitudes,
        errors,
        has_nonfinite,
        is_noisy,
        peak_bound,
        splits,
    )


def sum_by_row(row: IndexArray, values: FloatArray | BoolArray, row_count: int) -> FloatArray:
    """Return, for each `values[k]`, the sums of its entries that have the same `row`."""
    return np.array([np.bincount(row, entries, row_count) for entries in values])


def compute_row_scales(mesh: Mesh, row_count: int) -> tuple[FloatArray, FloatArray]:
    """Return each row's largest `log_scale`, and each panel's `log_scale` relative to that."""
    row_log_scale = np.full(row_count, -np.inf)
    np.maximum.at(row_log_scale, mesh.row, mesh.log_scale)
    return row_log_scale, np.fmax(mesh.log_scale - row_log_scale[mesh.row], -np.inf)


def _split_panels(integrand: Integrand, parents: Mesh, is_integer: bool) -> Mesh:
    """Return the evaluated panels between the split points of `parents`."""
    edges = np.vstack([parents.left, parents.split_points, parents.right]).T
    parent, left, right, pole = build_panels(edges, parents.pole[:, None])
    children = evaluate_panels(
        integrand, Panels(parents.row[parent], left, right, pole), is_integer
    )
    # A kink or a peak leaves one child inaccurate, whereas noise leaves all of them so.
    relative_errors = parents.errors / parents.magnitudes
    expected_errors = children.magnitudes * relative_errors[:, parent] / _MIN_ERROR_REDUCTION
    inaccurate_count = sum_by_row(parent, children.errors > expected_errors, len(edges))
    max_noise = _MAX_SERIES_NOISE if is_integer else _MAX_INTEGRAL_NOISE
    is_noisy = (relative_errors < max_noise) & (inaccurate_count > 2)
    return children._replace(is_noisy=is_noisy[:, parent])


def refine_mesh(
    integrand: Integrand,
    panels: Panels,
    lower: FloatArray,
    upper: FloatArray,
    is_integer: bool,
    options: MeshOptions = DEFAULT_MESH_OPTIONS,
) -> Mesh:
    """Evaluate `panels`, and split them until each error is a negligible part of its row's total.

    A panel of an integral that touches its row's `lower` or `upper` is never split: an error there
    indicates a singularity, which `tail_extrapolation` handles.
    """
    row_count = len(lower)
    mesh = evaluate_panels(integrand, panels, is_integer)
    for _ in range(_MAX_REFINEMENTS):
        relative_log_scale = compute_row_scales(mesh, row_count)[1]
        scale = np.exp(relative_log_scale)
        max_error = options.tolerance * sum_by_row(mesh.row, mesh.magnitudes * scale, row_count)
        needs_split = ((mesh.errors * scale > max_error[:, mesh.row]) & ~mesh.is_noisy).any(0)
        log_peak = mesh.log_peak_bound - mesh.log_scale + relative_log_scale
        has_peak = log_peak > _NEGLIGIBLE_LOG_PEAK
        if not options.seeks_hidden_mass:
            has_peak &= scale > options.tolerance
        needs_split |= has_peak
        width = mesh.right - mesh.left
        if is_integer:
            needs_split &= width > PANEL_NODE_COUNT
        else:
            is_at_end = (mesh.left == lower[mesh.row]) | (mesh.right == upper[mesh.row])
            needs_split &= ~is_at_end & (width > _MIN_RELATIVE_WIDTH * np.abs(mesh.left))
        needs_split &= np.bincount(mesh.row, minlength=row_count)[mesh.row] < _MAX_PANELS_PER_ROW
        if not needs_split.any():
            break
        parents = select_panels(mesh, np.flatnonzero(needs_split))
        children = _split_panels(integrand, parents, is_integer)
        mesh = concatenate_panels(select_panels(mesh, np.flatnonzero(~needs_split)), children)
    return mesh
