"""The integrals over a mesh, including the tails that lie outside the range of doubles.

Over shells whose distances from an origin grow by a fixed ratio, the integrals of a power law, with
or without logarithmic factors, are a sum of geometric sequences. Wynn's epsilon algorithm finds the
limit of their partial sums.
"""

from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import BoolArray, FloatArray
from symmle.numerics.quadrature.mesh import (
    PANEL_TOLERANCE,
    Mesh,
    choose_grading,
    compute_row_scales,
    refine_mesh,
    sum_by_row,
)
from symmle.numerics.quadrature.panels import Integrand, build_panels, restrict_integrand

# The relative rounding error of a log-weight, which also affects the integral's logarithm.
LOG_WEIGHT_ROUNDING = 1e-14
_SHELL_COUNT = 32
# A tail starts at this ratio to the grading's unit, which is an edge of the initial mesh.
_TAIL_START_RATIO = 256
# Below this log-weight, relative to the maximum, the terms of a formula start to overflow.
_MIN_RELIABLE_LOG_WEIGHT = -250.0
_MAX_EPSILON_ORDER = 5
# A series may diverge if its last term is above this fraction of the term four before it. It then
# converges only if the extrapolated remainder has that term's sign and this ratio to its error.
_MIN_DIVERGENT_TERM_RATIO = 0.999
_MIN_REMAINDER_TO_ERROR = 1e4
# Terms that are constant to this relative tolerance show a logarithmic divergence.
_CONSTANT_TERM_TOLERANCE = 1e-7
# At a finite end, a relative error below this is due to rounded nodes and not to a singularity.
_MAX_NODE_ROUNDING_ERROR = 1e-6


class MeshIntegrals(NamedTuple):
    """Each row's integrals. The arrays of shape (factors, rows) have unit `exp(log_scale)`."""

    log_scale: FloatArray
    values: FloatArray
    magnitudes: FloatArray
    """The integrals of the absolute values."""
    errors: FloatArray
    """NaN where a tail diverges. For an extrapolated tail, this is the extrapolation's error."""
    shell_errors: FloatArray
    """The quadrature error in the shells of extrapolated tails. It is large for an oscillating
    tail, but also for rounding noise in distant shells that the extrapolation did not use."""


def _extrapolate_series(terms: FloatArray, is_usable: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Return the limit of the series along axis 0 of `terms`, and its error (NaN if it diverges).

    Only the partial sums at which `is_usable` holds enter the extrapolation.
    """
    limits, errors = [], []
    partial_sums = np.cumsum(terms, 0)
    for stride in (1, 2, 3):
        column = np.where(is_usable, partial_sums, np.nan)[::stride]
        previous = np.zeros_like(column)
        for _ in range(min(_MAX_EPSILON_ORDER, (len(column) - 1) // 2)):
            limits.append(column[2:])
            errors.append(np.abs(column[2:] - column[1:-1]) + np.abs(column[2:] - column[:-2]))
            for _ in range(2):
                previous, column = column, previous[1 : len(column)] + 1 / np.diff(column, axis=0)
    candidates = np.array([np.concatenate(limits), np.fmin(np.concatenate(errors), np.inf)])
    limit, error = np.take_along_axis(candidates, candidates[1].argmin(0)[None, None], 1)[:, 0]
    # The algorithm also gives a divergent series a limit, whose remainder has the wrong sign.
    count = np.isfinite(partial_sums).sum(0)[None]
    last, earlier = (np.take_along_axis(terms, count - lag, 0)[0] for lag in (1, 5))
    remainder = (limit - np.take_along_axis(partial_sums, count - 1, 0)[0]) * np.sign(last)
    is_divergent = np.abs(last) > _MIN_DIVERGENT_TERM_RATIO * np.abs(earlier)
    is_divergent &= ~(remainder > _MIN_REMAINDER_TO_ERROR * error)
    is_divergent |= np.abs(last - earlier) < _CONSTANT_TERM_TOLERANCE * np.abs(last)
    return limit, np.where(is_divergent, np.nan, error)


def _integrate_tail(
    integrand: Integrand,
    origin: FloatArray,
    first_offset: FloatArray,
    last_offset: FloatArray,
    log_scale: FloatArray,
    is_integer: bool,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the integrals beyond `origin + first_offset`, and both errors of `MeshIntegrals`.

    The integrand is evaluated as far as `origin + last_offset`, and extrapolated from there. The
    results have unit `exp(log_scale)`.
    """
    row_count, octaves = len(origin), np.log2(last_offset / first_offset)
    step = np.sign(octaves) * np.maximum(np.floor(np.abs(octaves) / _SHELL_COUNT), 1)
    edge_index = np.minimum(np.arange(_SHELL_COUNT + 1)[:, None], np.floor(octaves / step))
    edges = np.sort((origin + first_offset * 2.0 ** (step * edge_index)).T)
    no_end = np.full(row_count, np.nan)
    mesh = refine_mesh(integrand, build_panels(edges, origin[:, None]), no_end, no_end, is_integer)
    centre = (mesh.left - origin[mesh.row]) / 2 + (mesh.right - origin[mesh.row]) / 2
    shell = (np.log2(centre / first_offset[mesh.row]) / step[mesh.row]).astype(int)
    shell = np.clip(shell, 0, _SHELL_COUNT - 1)  # The edges are rounded where `origin` is large.
    scale = np.exp(mesh.log_scale - log_scale[mesh.row])
    integrals = np.where(mesh.has_nonfinite_factor, np.nan, mesh.integrals * scale)
    terms = sum_by_row(shell * row_count + mesh.row, integrals, _SHELL_COUNT * row_count)
    terms = terms.reshape(-1, _SHELL_COUNT, row_count).swapaxes(0, 1)
    terms = np.where((edge_index[1:] > edge_index[:-1])[:, None], terms, np.nan)
    # The terms before the bulk of the mass do not follow the tail's asymptotic form.
    mass = np.nancumsum(np.abs(terms[:, :1]), 0)
    limit, error = _extrapolate_series(terms, mass > mass[-1] / 8)
    return limit, error, sum_by_row(mesh.row, mesh.errors * scale, row_count)


def integrate_mesh(
    integrand: Integrand,
    mesh: Mesh,
    lower: FloatArray,
    upper: FloatArray,
    is_integer: bool,
    tolerance: float = PANEL_TOLERANCE,
) -> MeshIntegrals:
    """Return the integrals from `lower` to `upper`, given the refined `mesh` of `integrand`.

    A tail whose panels' relative error exceeds a small multiple of `tolerance` is replaced by its
    extrapolation, unless that is less accurate.
    """
    row_count, row = len(lower), mesh.row
    log_scale, relative_log_scale = compute_row_scales(mesh, row_count)
    # Each side, reflected so that it runs upwards: sign, end, and panels' inner and outer edges.
    sides = [(-1, -lower, -mesh.right, -mesh.left), (1, upper, mesh.left, mesh.right)]

    def find_outermost(edges: FloatArray, selection: BoolArray | slice) -> FloatArray:
        outermost = np.full(row_count, -np.inf)
        np.maximum.at(outermost, row[selection], edges[selection])
        return outermost

    is_unreliable = relative_log_scale < _MIN_RELIABLE_LOG_WEIGHT
    for _, end, _, outer in sides:
        is_unreliable |= (end == np.inf)[row] & (outer == find_outermost(outer, slice(None))[row])
    errors = np.where(is_unreliable, mesh.magnitudes, mesh.errors)
    errors = np.where(mesh.has_nonfinite_factor, np.maximum(mesh.magnitudes, 1), errors)
    contributions = np.array([mesh.integrals, mesh.magnitudes, errors]) * np.exp(relative_log_scale)

    def sum_panels(is_included: BoolArray | bool = True) -> FloatArray:
        included = np.concatenate(contributions * is_included)
        return sum_by_row(row, included, row_count).reshape(3, -1, row_count)

    totals = sum_panels()
    _, magnitudes, total_errors = totals
    shell_errors = np.zeros_like(magnitudes)
    negligible_error = (3 * tolerance + LOG_WEIGHT_ROUNDING * np.abs(log_scale)) * magnitudes
    if not (total_errors > 3 * negligible_error).any():
        return MeshIntegrals(log_scale, totals[0], magnitudes, total_errors, shell_errors)
    *origins, unit = choose_grading(lower, upper, is_integer)
    is_reliable = relative_log_scale > _MIN_RELIABLE_LOG_WEIGHT
    is_reliable &= ~mesh.has_nonfinite_factor.any(0)
    tails = np.zeros_like(totals)
    for origin, (sign, end, inner, outer) in zip(origins, sides, strict=True):
        first = sign * unit * np.where(end == np.inf, _TAIL_START_RATIO, -1 / _TAIL_START_RATIO)
        is_in_tail = inner >= sign * (origin + first)[row]
        is_in_tail &= (end == np.inf)[row] | (not is_integer)
        mesh_error = sum_panels(is_in_tail)[2]
        mesh_error[mesh_error < negligible_error] = 0
        last = sign * find_outermost(outer, is_in_tail & is_reliable & (outer < end[row])) - origin
        rows = np.flatnonzero(mesh_error.any(0) & np.isfinite(last))
        if not rows.size:
            continue
        tail, error, shell_error = _integrate_tail(
            restrict_integrand(integrand, rows),
            origin[rows],
            first[rows],
            last[rows],
            log_scale[rows],
            is_integer,
        )
        is_rounding = mesh_error[:, rows] < _MAX_NODE_ROUNDING_ERROR * magnitudes[:, rows]
        error = np.where(is_rounding & (end[rows] < np.inf) & np.isnan(error), np.inf, error)
        is_replaced = np.zeros(mesh_error.shape, bool)
        is_replaced[:, rows] = (mesh_error[:, rows] > 0) & ~(error > mesh_error[:, rows])
        tails[..., rows] += np.where(is_replaced[:, rows], [tail, np.abs(tail), error], 0)
        shell_errors[:, rows] += np.where(is_replaced[:, rows], shell_error, 0)
        contributions[:, is_replaced[:, row] & is_in_tail] = 0
    values, magnitudes, total_errors = sum_panels() + tails
    return MeshIntegrals(log_scale, values, magnitudes, total_errors, shell_errors)
