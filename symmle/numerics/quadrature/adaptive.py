"""Integrals and sums over a support, for many parameter values at once.

The entry points share these parameters, and the results have their broadcast shape.

lower, upper
    The limits, which may be infinite. A sum includes both.
args
    Further arguments of the integrand, which is called as `f(x, *args)` and must broadcast.
integer
    Whether to sum over the integers instead of integrating.
breaks
    The breakpoints: values of x at which the integrand has a kink, a jump or a singularity.

Callers must silence NumPy's floating-point warnings, since nodes span the range of doubles.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import FloatArray, IndexArray
from symmle.numerics.batch_operations import Value, Vector
from symmle.numerics.quadrature.mesh import (
    DEFAULT_MESH_OPTIONS,
    PANEL_TOLERANCE,
    Mesh,
    MeshOptions,
    build_initial_panels,
    compute_row_scales,
    evaluate_panels,
    refine_mesh,
    sum_by_row,
)
from symmle.numerics.quadrature.panels import (
    PANEL_NODE_COUNT,
    Integrand,
    build_panel_rule,
    build_panels,
    concatenate_panels,
    restrict_integrand,
    select_panels,
)
from symmle.numerics.quadrature.tail_extrapolation import (
    LOG_WEIGHT_ROUNDING,
    MeshIntegrals,
    integrate_mesh,
)

ArrayFunction = Callable[..., Value]

# The number of subintervals that are refined together, which bounds the memory in use.
_BLOCK_SIZE = 128
# An integral whose relative error estimate exceeds this is returned as NaN.
_MAX_RESOLVED_ERROR = 1e-5
# A panel with a smaller fraction of its subinterval's mass is left out of a density's rule.
_NEGLIGIBLE_MASS_FRACTION = 1e-20


class Subintervals(NamedTuple):
    """The half-open intervals between breakpoints, for an array of problems, in flat arrays.

    Row i belongs to problem `i // count_per_problem`, and the problems have the given `shape`.
    """

    lower: FloatArray
    upper: FloatArray
    integrand: Integrand
    shape: tuple[int, ...]
    count_per_problem: int

    def iterate_blocks(
        self, size: int = _BLOCK_SIZE
    ) -> Iterator[tuple[IndexArray, "Subintervals"]]:
        """Yield the rows of at most `size` nonempty subintervals, and those subintervals."""
        nonempty = np.flatnonzero(self.lower < self.upper)
        for start in range(0, len(nonempty), size):
            rows = nonempty[start : start + size]
            integrand = restrict_integrand(self.integrand, rows)
            yield (
                rows,
                self._replace(lower=self.lower[rows], upper=self.upper[rows], integrand=integrand),
            )

    def build_mesh(self, is_integer: bool, options: MeshOptions = DEFAULT_MESH_OPTIONS) -> Mesh:
        """Return the refined mesh of the subintervals."""
        panels = build_initial_panels(self.lower, self.upper, is_integer, options.edge_distances)
        return refine_mesh(self.integrand, panels, self.lower, self.upper, is_integer, options)

    def integrate_adaptively(
        self, is_integer: bool, options: MeshOptions = DEFAULT_MESH_OPTIONS
    ) -> MeshIntegrals:
        """Return the integrals over the subintervals, none of which may be empty."""
        mesh, tolerance = self.build_mesh(is_integer, options), options.tolerance
        return integrate_mesh(self.integrand, mesh, self.lower, self.upper, is_integer, tolerance)


def split_at_breakpoints(
    function: Callable[..., tuple[Value, Vector]],
    lower: Value,
    upper: Value,
    args: Sequence[Value],
    integer: bool,
    breaks: Vector,
) -> Subintervals:
    """Return each problem's subintervals, where `function(x, *args)` is like an `Integrand`."""
    if integer:
        lower, upper = np.ceil(lower), np.floor(upper) + 1
        breaks = [np.floor(point) + 1 for point in breaks]
    shape = np.broadcast_shapes(*map(np.shape, (lower, upper, *args, *breaks)))
    edges = np.empty((*shape, len(breaks) + 2))
    for column, edge in enumerate([lower, *breaks, upper]):
        edges[..., column] = np.minimum(np.fmax(edge, lower), np.maximum(lower, upper))
    edges.sort()
    count = len(breaks) + 1
    flat_args = [np.broadcast_to(arg, shape).ravel() if np.ndim(arg) else arg for arg in args]

    def evaluate_integrand(x: FloatArray, row: IndexArray) -> tuple[Value, Vector]:
        problem = row // count
        return function(x, *(arg[problem] if np.ndim(arg) else arg for arg in flat_args))

    lower, upper = edges[..., :-1].ravel(), edges[..., 1:].ravel()
    return Subintervals(lower, upper, evaluate_integrand, shape, count)


def integrate_subintervals(
    subintervals: Subintervals, is_integer: bool, tries_single_panel: bool = False
) -> tuple[FloatArray, FloatArray]:
    """Return each problem's log-scale, and each factor's integral in that unit (NaN if unresolved).

    With `tries_single_panel`, a bounded subinterval gets a graded mesh only if one panel is not
    accurate enough. That is faster when most subintervals are short.
    """
    lower, upper = subintervals.lower, subintervals.upper
    factor_count = len(subintervals.integrand(np.empty((1, 0)), np.empty(0, int))[1])
    log_scales = np.where(np.isnan(lower) | np.isnan(upper), np.nan, -np.inf)
    totals = np.zeros((factor_count, len(log_scales)))
    if tries_single_panel:
        # An upper limit of NaN excludes a subinterval from the blocks.
        bounded = subintervals._replace(upper=upper + 0 * (upper - lower))
        upper = upper.copy()
        for rows, block in bounded.iterate_blocks(16 * _BLOCK_SIZE):
            panels = build_panels(np.transpose([block.lower, block.upper]))
            mesh = evaluate_panels(block.integrand, panels, is_integer)
            log_scales[rows], totals[:, rows] = mesh.log_scale, mesh.integrals
            upper[rows[(mesh.errors < PANEL_TOLERANCE * mesh.magnitudes).all(0)]] = np.nan
        subintervals = subintervals._replace(upper=upper)
    for rows, block in subintervals.iterate_blocks():
        log_scale, values, magnitudes, errors, _ = block.integrate_adaptively(is_integer)
        # A huge log-weight is itself rounded, so only the integral's logarithm can be accurate.
        max_errors = (_MAX_RESOLVED_ERROR + LOG_WEIGHT_ROUNDING * np.abs(log_scale)) * magnitudes
        is_resolved = (errors <= max_errors) | (log_scale == -np.inf)
        log_scales[rows], totals[:, rows] = log_scale, np.where(is_resolved, values, np.nan)
    log_scales = log_scales.reshape(*subintervals.shape, subintervals.count_per_problem)
    log_scale = log_scales.max(-1)
    scales = np.exp(np.fmax(log_scales - log_scale[..., None], -np.inf))
    scaled_totals = totals.reshape(factor_count, *scales.shape) * scales
    return log_scale, np.where(scales > 0, scaled_totals, 0).sum(-1)


def compute_log_integral(
    log_f: ArrayFunction,
    lower: Value,
    upper: Value,
    args: Sequence[Value],
    *,
    integer: bool = False,
    breaks: Vector = (),
) -> Value:
    """Return the logarithm of the integral of `exp(log_f)`, even if that integral underflows.

    The result is NaN where the integral diverges or cannot be resolved.
    """

    def integrate_between(lower: Value, upper: Value) -> Value:
        subintervals = split_at_breakpoints(
            lambda *point: (log_f(*point), [1.0]), lower, upper, args, integer, breaks
        )
        is_large = len(subintervals.lower) > _BLOCK_SIZE
        log_scale, (total,) = integrate_subintervals(subintervals, integer, is_large)
        return log_scale + np.log(total)

    # If only one limit varies along an axis, the integrals are nested: integrate between the
    # sorted limits and accumulate. `sign` reflects a varying upper limit into a lower one.
    shape = np.broadcast_shapes(*map(np.shape, (lower, upper, *args, *breaks)))
    for varying, fixed, sign in [(lower, upper, 1), (upper, lower, -1)]:
        shapes = map(np.shape, (fixed, *args, *breaks))
        fixed_shape = np.broadcast_shapes((1,) * len(shape), *shapes)
        axes = [axis for axis, size in enumerate(shape) if size > fixed_shape[axis]]
        if not axes:
            continue
        axis, end = max(axes, key=shape.__getitem__), sign * np.asarray(fixed, float)
        starts = np.minimum(sign * np.broadcast_to(varying, shape), end + integer)
        starts = np.ceil(starts) if integer else starts
        order = np.argsort(-starts, axis)
        starts = np.take_along_axis(starts, order, axis)
        end = np.broadcast_to(end, np.take(starts, [0], axis).shape)
        stops = np.concatenate([end, np.delete(starts, -1, axis) - integer], axis)
        increments = integrate_between(*((starts, stops) if sign > 0 else (-stops, -starts)))
        log_integrals = np.empty(shape)
        np.put_along_axis(log_integrals, order, np.logaddexp.accumulate(increments, axis), axis)
        return log_integrals
    return integrate_between(lower, upper)


def compute_integral(
    f: ArrayFunction,
    lower: Value,
    upper: Value,
    args: Sequence[Value],
    *,
    integer: bool = False,
    breaks: Vector = (),
) -> Value:
    """Return the integral of `f`, which may change sign; NaN if it diverges or is unresolved."""

    def evaluate_log_and_sign(*point: Value) -> tuple[Value, Vector]:
        value = f(*point)
        return np.log(np.abs(value)), [np.sign(np.nan_to_num(value))]

    subintervals = split_at_breakpoints(evaluate_log_and_sign, lower, upper, args, integer, breaks)
    log_scale, (total,) = integrate_subintervals(subintervals, integer)
    return np.exp(log_scale) * total


def compute_expectations(
    log_f: ArrayFunction,
    g: Callable[..., Vector],
    lower: Value,
    upper: Value,
    args: Sequence[Value],
    *,
    integer: bool = False,
    breaks: Vector = (),
) -> tuple[Value, ...]:
    """Return the mean of each component of `g` under the density proportional to `exp(log_f)`.

    A mean is NaN where it diverges or cannot be resolved.
    """
    subintervals = split_at_breakpoints(
        lambda *point: (log_f(*point), [1.0, *g(*point)]), lower, upper, args, integer, breaks
    )
    mass, *moments = integrate_subintervals(subintervals, integer)[1]
    return tuple(moment / mass for moment in moments)


def build_significant_mesh(subintervals: Subintervals, is_integer: bool) -> Mesh:
    """Return the refined panels whose mass is not negligible, sorted by row and left edge."""
    no_panels = build_panels(np.empty((0, 2)))
    meshes = [evaluate_panels(subintervals.integrand, no_panels, is_integer)]
    for rows, block in subintervals.iterate_blocks():
        mesh = block.build_mesh(is_integer)
        masses = mesh.magnitudes * np.exp(compute_row_scales(mesh, len(rows))[1])
        row_masses = sum_by_row(mesh.row, masses, len(rows))
        is_significant = masses > _NEGLIGIBLE_MASS_FRACTION * row_masses[:, mesh.row]
        mesh = select_panels(mesh, np.flatnonzero(is_significant.any(0)))
        mesh = select_panels(mesh, np.lexsort([mesh.left, mesh.row]))
        meshes.append(mesh._replace(row=rows[mesh.row]))
    return concatenate_panels(*meshes)


def build_density_rule(
    log_f: ArrayFunction,
    lower: Value,
    upper: Value,
    args: Sequence[Value],
    *,
    integer: bool = False,
    breaks: Vector = (),
    g: Callable[..., Vector] = lambda *point: (),
) -> tuple[FloatArray, FloatArray]:
    """Return sorted nodes, along a new first axis, and weights for means under `exp(log_f)`.

    The weights sum to 1. The rule suits functions about as smooth as the density or the components
    of `g`. Unlike `compute_expectations`, it neither extrapolates tails nor detects divergence.
    """
    subintervals = split_at_breakpoints(
        lambda *point: (log_f(*point), [1.0, *g(*point)]), lower, upper, args, integer, breaks
    )
    panels = build_significant_mesh(subintervals, integer).panels
    if integer:  # A short panel's rule has negative weights, so enumerate its integers instead.
        left, right = panels.left[:, None], panels.right[:, None]
        is_long = right - left > 3 * PANEL_NODE_COUNT
        edges = np.where(is_long, left, left + PANEL_NODE_COUNT * np.arange(3))
        children = build_panels(np.hstack([np.minimum(edges, right), right]))
        panels = children._replace(row=panels.row[children.row])
    x, jacobian, rule_weights = build_panel_rule(panels, integer)
    log_weight = subintervals.integrand(x, panels.row)[0] + np.log(jacobian) + 0 * x
    factors = np.broadcast_to(rule_weights[0] if integer else rule_weights[0, :, None], x.shape)

    # Problems have different numbers of panels, so pad them with NaN.
    problem = panels.row // subintervals.count_per_problem
    problem_count = len(subintervals.lower) // subintervals.count_per_problem
    panel_index = np.arange(len(problem)) - np.searchsorted(problem, problem)
    table = np.full((3, panel_index.max(initial=0) + 1, len(x), problem_count), np.nan)
    table[:, panel_index, :, problem] = np.transpose([x, log_weight, factors], (2, 0, 1))
    x, log_weight, factors = table.reshape(3, -1, *subintervals.shape)
    log_weight = np.where(log_weight < np.inf, log_weight, -np.inf)
    weights = np.nan_to_num(factors) * np.exp(log_weight - log_weight.max(0))
    return np.fmax.accumulate(x), weights / weights.sum(0)
