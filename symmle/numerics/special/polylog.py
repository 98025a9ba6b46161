"""The polylogarithm of real order and argument, which SciPy lacks."""

from functools import partial

import numpy as np

from symmle.numerics.batch_operations import Value
from symmle.numerics.special.fixed_quadrature import build_half_line_rule, evaluate_in_blocks
from symmle.numerics.special.zeta import hurwitz_zeta


def _build_series_rule() -> tuple[Value, Value]:
    """Return nodes and weights for the sum of a smooth f(k) over 1 ≤ k < 1e19.

    By Poisson's summation formula, the sum is unchanged by a smooth substitution k = t(j) that is
    the identity near j = 1. This one then grows exponentially.
    """
    offsets, offset_derivatives = build_half_line_rule(0.1, 44)
    indices = np.r_[np.zeros(8), offsets]
    return np.arange(1, len(indices) + 1) + indices, 1 + np.r_[np.zeros(8), offset_derivatives]


_SERIES_NODES, _SERIES_WEIGHTS = _build_series_rule()
_CONTOUR_STEP = 0.04
_CONTOUR_NODES = np.arange(_CONTOUR_STEP / 2, 10, _CONTOUR_STEP)
"""The midpoint rule in the hyperbola's parameter, on the half above the real axis."""


def polylog(s: Value, z: Value, order: int = 0) -> Value:
    """Return the derivative of Li_s(z) of that `order` in s, or NaN where it is not real."""
    return evaluate_in_blocks(partial(_evaluate_polylog, order=order), s, z)


def _evaluate_polylog(s: Value, z: Value, order: int) -> Value:
    # For s = 0, -1, -2, ... it is a rational function, with an inversion formula.
    is_inverted = (abs(z) > 1) & (s <= 0) & (s % 1 == 0) & (order == 0)
    z = np.where(is_inverted, 1 / z, z)
    result = np.where(z == 0, 0.0, np.nan)
    for is_selected, method in (
        ((z > 0) & (z < 1), _sum_polylog_series),
        (z < 0, _integrate_polylog_contour),
        (z == 1, lambda s, z, order: hurwitz_zeta(s, z, order)[:, 0]),
    ):
        if is_selected.any():
            result[is_selected] = method(s[is_selected][:, None], z[is_selected][:, None], order)
    return np.where(is_inverted, -np.float_power(-1, s) * result - (s == 0), result)


def _sum_polylog_series(s: Value, z: Value, order: int) -> Value:
    """Return the sum of z^k k^-s (-log k)^order over k ≥ 1, for 0 < z < 1."""
    log_z = np.log(z)
    # Beyond this index the terms are below about exp(-60) of the largest.
    last_index = np.nan_to_num(3 + (60 + 3 * np.maximum(-s, 0)) / -log_z).max()
    nodes = _SERIES_NODES[: np.searchsorted(_SERIES_NODES, last_index) + 1]
    log_nodes = np.log(nodes)
    weights = _SERIES_WEIGHTS[: len(nodes)] * (-log_nodes) ** order
    return z[:, 0] * (np.exp((nodes - 1) * log_z - s * log_nodes) @ weights)


def _integrate_polylog_contour(s: Value, z: Value, order: int) -> Value:
    """Return the polylogarithm for z < 0, as Lindelöf's integral of (-z)^w w^-s / sin(πw).

    The residues are the terms of the series. The contour is a hyperbola that opens to the side on
    which (-z)^w decays. It crosses the real axis where the integrand is small, which is past the
    pole at w = 1 if that term dominates.
    """
    log_x = np.log(-z)
    is_past_first_pole = log_x < s * np.log(3)
    radius = np.where(is_past_first_pole, 0.5, 1 / np.maximum(2, log_x / np.maximum(s, 2)))
    slope = np.where(log_x > 0, 0.5, -0.5)
    sinh, cosh = np.sinh(_CONTOUR_NODES), np.cosh(_CONTOUR_NODES)
    w = is_past_first_pole + radius * (1 + slope * (1 - cosh) + 1j * sinh)
    log_w, phase = np.log(w), 1j * np.pi * w
    cosecant_factor = 2j / np.expm1(2 * phase)
    integrand = np.exp(w * log_x - s * log_w + phase) * (-log_w) ** order * cosecant_factor
    integral = (integrand * radius * (1j * cosh - slope * sinh)).imag.sum(-1) * _CONTOUR_STEP
    return np.where(is_past_first_pole & (order == 0), z, 0)[:, 0] - integral
