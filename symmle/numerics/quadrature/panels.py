"""The 17-node rules for one panel: Gauss-Lobatto for an integral, and its analogue for a sum.

Arrays have the nodes on their second-last axis and the panels on their last.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from symmle.numerics.array_types import BoolArray, FloatArray, IndexArray
from symmle.numerics.batch_operations import Value

# Maps (nodes, each panel's row) to (log_weight, factors). There is one integral of
# factor * exp(log_weight) for each factor, and a row identifies an interval of integration.
Integrand = Callable[[FloatArray, IndexArray], tuple[Value, Sequence[Value]]]
PanelTable = TypeVar("PanelTable", bound=tuple[np.ndarray, ...])

PANEL_NODE_COUNT = 17
# A pole at this many panel widths makes logarithmic node spacing linear to rounding error.
_LINEAR_POLE_DISTANCE = 1e20
# The closest that a node comes to an edge at 0: its square is still representable.
_ZERO_EDGE_INSET = 2.0**-512
# Node rounding is corrected in a panel that lies more than this many widths from 0.
_MAX_UNCORRECTED_OFFSET = 1e3


class Panels(NamedTuple):
    """Intervals `[left, right)`, with nodes spaced by the log of their distance from `pole`."""

    row: IndexArray
    left: FloatArray
    right: FloatArray
    pole: FloatArray


class PanelMap(NamedTuple):
    """The map x = base + pole_offset * expm1(log_ratio * (t - is_reversed)) for t in [0, 1]."""

    base: FloatArray
    """The edge nearer to the pole."""
    pole_offset: FloatArray
    """`base - pole`."""
    log_ratio: FloatArray
    """The logarithm of the ratio of the right edge's distance from the pole to the left edge's."""
    is_reversed: BoolArray
    """Whether `base` is the right edge."""


class LobattoRule(NamedTuple):
    """The Gauss-Lobatto rule on [0, 1]. Both matrices multiply a column of values at the nodes."""

    nodes: FloatArray
    differentiation_matrix: FloatArray
    weights: FloatArray
    """Three rows, which give the integral and the two highest Legendre coefficients."""


class PanelRule(NamedTuple):
    """The nodes of some panels. `weights` applies to the integrand times `jacobian`."""

    x: FloatArray
    jacobian: FloatArray
    weights: FloatArray
    """As in `LobattoRule`. For a sum it has a last axis of panels."""


def select_panels(table: PanelTable, index: IndexArray) -> PanelTable:
    """Return the panels at `index` of a `Panels` or a `Mesh`."""
    return type(table)(*(column[..., index] for column in table))


def concatenate_panels(*tables: PanelTable) -> PanelTable:
    """Return one `Panels` or `Mesh` that contains the panels of all `tables`."""
    return type(tables[0])(*(np.concatenate(parts, -1) for parts in zip(*tables, strict=True)))


def restrict_integrand(integrand: Integrand, rows: IndexArray) -> Integrand:
    """Return the integrand whose row i is row `rows[i]` of `integrand`."""
    return lambda x, row: integrand(x, rows[row])


def build_panels(edges: FloatArray, pole: FloatArray | float = np.nan) -> Panels:
    """Return the nonempty panels between the sorted `edges` of each row.

    `pole` broadcasts to `edges`, and the entry at a panel's left edge applies. Nodes are spaced
    linearly if it is NaN or lies in the panel.
    """
    row, column = np.nonzero(edges[:, 1:] > edges[:, :-1])
    left, right = edges[row, column], edges[row, column + 1]
    pole = np.broadcast_to(pole, edges.shape)[row, column]
    is_outside = (pole < left) | (pole > right)
    linear_pole = left - _LINEAR_POLE_DISTANCE * (right - left)
    return Panels(row, left, right, np.where(is_outside, pole, linear_pole))


@cache
def build_lobatto_rule() -> LobattoRule:
    """Return the Gauss-Lobatto rule with `PANEL_NODE_COUNT` nodes, which form a column."""
    legendre = np.polynomial.legendre
    interior = legendre.legroots(legendre.legder(np.eye(PANEL_NODE_COUNT)[-1])).real
    nodes = np.concatenate([[-1], (interior - interior[::-1]) / 2, [1]])
    coefficients = np.linalg.inv(legendre.legvander(nodes, PANEL_NODE_COUNT - 1))
    slopes = 2 * legendre.legvander(nodes, PANEL_NODE_COUNT - 2) @ legendre.legder(coefficients)
    return LobattoRule((nodes[:, None] + 1) / 2, slopes, coefficients[[0, -2, -1]])


@lru_cache(4096)
def _build_summation_rule(length: float) -> FloatArray:
    """Return four rows: integer nodes in [0, `length`), and weights as in `LobattoRule`."""
    index = np.arange(PANEL_NODE_COUNT)
    if length <= PANEL_NODE_COUNT:
        return np.array([np.minimum(index, length - 1), index < length, 0 * index, 0 * index])
    offsets = index + np.round((length - PANEL_NODE_COUNT) * build_lobatto_rule().nodes[:, 0])
    # Gram polynomials, of which only the first has a nonzero sum over the integers.
    centred, gram = (offsets + 0.5) / length * 2 - 1, [0 * offsets, 0 * offsets + 1]
    for k in index[:-1]:
        coefficient = k * (1 - (k / length) ** 2)
        gram.append(((2 * k + 1) * centred * gram[-1] - coefficient * gram[-2]) / (k + 1))
    basis = np.transpose(gram[1:])
    coefficients = np.linalg.inv(basis / np.abs(basis).max(0))
    return np.vstack([offsets, length * coefficients[[0, -2, -1]]])


def build_panel_map(panels: Panels) -> PanelMap:
    """Return the map from [0, 1] onto each of `panels`."""
    is_reversed = panels.pole > panels.left
    base = np.where(is_reversed, panels.right, panels.left)
    pole_offset = base - panels.pole
    log_ratio = np.log1p((panels.right - panels.left) / np.abs(pole_offset))
    return PanelMap(base, pole_offset, np.where(is_reversed, -log_ratio, log_ratio), is_reversed)


def build_panel_rule(panels: Panels, is_integer: bool) -> PanelRule:
    """Return the nodes and weights of `panels`, for a sum if `is_integer` and else an integral."""
    if is_integer:
        lengths, length_index = np.unique(panels.right - panels.left, return_inverse=True)
        rules = [_build_summation_rule(length) for length in lengths]
        table = np.moveaxis(np.reshape(rules, (-1, 4, PANEL_NODE_COUNT)), 0, -1)
        table = table.take(length_index, -1)
        return PanelRule(panels.left + table[0], np.ones(1), table[1:])
    lobatto = build_lobatto_rule()
    base, pole_offset, log_ratio, is_reversed = build_panel_map(panels)
    x = base + pole_offset * np.expm1(log_ratio * (lobatto.nodes - is_reversed))
    # Move the end nodes into the interior, where a density is finite and on one side of a jump.
    inset = np.minimum(_ZERO_EDGE_INSET, (panels.right - panels.left) / 4096)
    inset *= (panels.left == 0) | (panels.right == 0)
    x[0] = np.nextafter(panels.left + inset, np.inf)
    x[-1] = np.nextafter(panels.right - inset, -np.inf)
    return PanelRule(x, (x - panels.pole) * log_ratio, lobatto.weights)


def apply_panel_rule(
    panels: Panels, rule: PanelRule, values: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each panel's integral, and the magnitude of its two highest coefficients.

    `values` has shape (factors, nodes, panels), includes the Jacobian, and may be overwritten.
    """
    if rule.weights.ndim == 3:
        sums = np.einsum("rnp,knp->krp", rule.weights, values)
    else:
        # The nodes of a narrow panel far from 0 are rounded: correct the values to first order.
        base, pole_offset, log_ratio, is_reversed = build_panel_map(panels)
        widths = np.abs(pole_offset * log_ratio)
        narrow = np.flatnonzero(np.abs(base) > _MAX_UNCORRECTED_OFFSET * widths)
        if narrow.size:
            lobatto = build_lobatto_rule()
            relative_offsets = (rule.x[:, narrow] - base[narrow]) / pole_offset[narrow]
            actual_nodes = np.log1p(relative_offsets) / log_ratio[narrow] + is_reversed[narrow]
            slopes = lobatto.differentiation_matrix @ values[..., narrow]
            values[..., narrow] -= (actual_nodes - lobatto.nodes) * slopes
        sums = rule.weights @ values
    return sums[:, 0], np.abs(sums[:, 1]) + np.abs(sums[:, 2])
