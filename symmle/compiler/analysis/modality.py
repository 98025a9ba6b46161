"""Tests of whether a model's structure implies one optimum or several.

The tests for one optimum sample the compiled density at a few points, so they are evidence and
not proof. `concavity` has the symbolic argument that exempts a model from global search.
"""

import numpy as np
import sympy as sp

from symmle.compiler.analysis.density_probe import DensityProbe
from symmle.compiler.analysis.flows import Flows
from symmle.declaration.declaration import Declaration
from symmle.numerics.batch_operations import Value
from symmle.runtime.plan import Modality
from symmle.theory.density import derive_log_density

_RANK_TOLERANCE = 1e-11
"""Singular values that sum to less than this fraction of the largest are rounding error."""
_LOG_DENSITY_TOLERANCE = 1e-9
"""Smaller differences between log-densities are rounding error."""
_CHORD_COUNT = 20
"""Concavity in the parameters is tested along this many chords."""
_TAIL_FACTOR = 5
"""Log-concavity is also tested this many times further from the median, to detect heavy tails."""


def classify_modality(probe: DensityProbe, shift_flows: Flows, scale_flows: Flows) -> Modality:
    """Return UNIMODAL or HIGHLY_MULTIMODAL if the structure shows it, else PROBABLY_UNIMODAL."""
    params = probe.declaration.params
    if _is_full_exponential_family(probe) or _is_concave_in_parameters(probe):
        return Modality.UNIMODAL
    action_count = bool(shift_flows) + bool(scale_flows)
    is_location_scale = {*shift_flows, *scale_flows} == {*params} and len(params) == action_count
    if is_location_scale and _is_log_concave(probe):
        return Modality.UNIMODAL  # The log-likelihood is concave in 1/scale and location/scale.
    # With a fixed scale, each cluster of observations can give the location its own optimum.
    has_fixed_scale = (
        not scale_flows
        and any(flow.is_additive for flow in shift_flows.values())
        and not probe.is_logarithmic
    )
    if has_fixed_scale or _is_mixture_or_periodic(probe.declaration) or _has_several_modes(probe):
        return Modality.HIGHLY_MULTIMODAL
    return Modality.PROBABLY_UNIMODAL


def _is_full_exponential_family(probe: DensityProbe) -> bool:
    """Return whether the interaction of x with θ in log f has at most the rank of θ's dimension."""
    dimension = len(probe.declaration.params)
    t = np.sort(np.concatenate(probe.quantiles))[:: len(probe.quantiles)]
    points = probe.get_parameter_points(2 * dimension + 4)
    table = np.array([probe.evaluate_log_density(t, theta) for theta in points])
    if probe.known or not np.isfinite(table).all():
        return False
    table = table - table.mean(0)
    singular_values = np.linalg.svd(table - table.mean(1, keepdims=True), compute_uv=False)
    return bool(singular_values[dimension:].sum() <= _RANK_TOLERANCE * singular_values[0])


def _is_concave_in_parameters(probe: DensityProbe) -> bool:
    points, evaluate = probe.get_parameter_points(_CHORD_COUNT), probe.evaluate_log_density
    return all(
        _is_above_chord(evaluate(t, (a + b) / 2), evaluate(t, a), evaluate(t, b))
        for t in probe.quantiles
        for a, b in zip(points, np.roll(points, -1, axis=0), strict=True)
    )


def _is_log_concave(probe: DensityProbe) -> bool:
    theta, t, evaluate = probe.points[0], probe.quantiles[0], probe.evaluate_log_density
    tails = np.median(t) + _TAIL_FACTOR * (t - np.median(t))
    return all(
        _is_above_chord(evaluate((a + b) / 2, theta), evaluate(a, theta), evaluate(b, theta))
        for a, b in ((t, np.roll(t, 1)), (tails, np.roll(tails, 1)))
    )


def _is_above_chord(at_midpoint: Value, a: Value, b: Value) -> bool:
    tolerance = _LOG_DENSITY_TOLERANCE * (1 + abs(a) + abs(b))
    return bool(np.all(2 * at_midpoint >= a + b - tolerance))


def _has_several_modes(probe: DensityProbe) -> bool:
    """Return whether the density's slope changes sign more than twice, at some parameter point."""
    slopes = (
        np.diff(probe.evaluate_log_density(t, theta))
        for t, theta in zip(probe.quantiles, probe.points, strict=True)
    )
    return not probe.known and any(
        np.count_nonzero(np.diff(slope[abs(slope) > _LOG_DENSITY_TOLERANCE] > 0)) > 2
        for slope in slopes
    )


def _is_mixture_or_periodic(declaration: Declaration) -> bool:
    """Return whether data and parameters meet in a sum of kernels, or in a sine or cosine."""

    def has_interaction(expression: sp.Expr) -> bool:
        return bool(
            expression.has(*declaration.data_symbols) and expression.has(*declaration.params)
        )

    def count_kernels(total: sp.Expr) -> int:
        return sum(
            term.has(*declaration.variables) and term.has(sp.exp, sp.Pow) for term in total.args
        )

    formula = derive_log_density(declaration)
    sums = (call.args[0] for call in formula.atoms(sp.log) if call.args[0].is_Add)
    is_mixture = any(count_kernels(total) > 1 and has_interaction(total) for total in sums)
    return is_mixture or any(map(has_interaction, formula.atoms(sp.sin, sp.cos)))
