"""The total mass of a density at one parameter point, with an error bound.

The bound covers quadrature error, rounding error and overflow, so a total that differs from 1 by
more than the bound is evidence of an invalid density.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Value
from symmle.numerics.quadrature.adaptive import compute_log_integral
from symmle.numerics.quadrature.product_rule import ProductRule

# A total within this of 1 is accepted, so that a constant may be written to six digits.
TOTAL_TOLERANCE = 1e-5
# A relative error estimate above this is itself unreliable.
MAX_RELATIVE_ERROR = 0.01
# A deviation is significant only if it exceeds this multiple of the error estimate.
ERROR_SAFETY_FACTOR = 30
# The relative error of a quadrature whose outermost nodes have significant mass, which is a
# log-mass within `_SIGNIFICANT_LOG_RANGE` of the largest.
_EXTRAPOLATION_ERROR = 3e-6
_SIGNIFICANT_LOG_RANGE = 20
# The relative error of a density that has no multiprecision value.
_ASSUMED_ROUNDING_ERROR = 3e-6
# Rounding error is sampled at these quantiles of the mass.
_MASS_LEVELS = (1e-5, 1e-3, 0.05, 0.5, 0.95, 1 - 1e-3, 1 - 1e-5)
# The number of non-finite nodes that are sampled, and the number of nodes that each stands for.
_NONFINITE_NODE_COUNT = 6
_NONFINITE_NODE_MULTIPLIER = 100
# Larger terms of a lower bound are clipped, so that their sum is finite.
_MAX_LOG_TERM = 600


class TotalMass(NamedTuple):
    value: float
    error: float
    is_lower_bound: bool = False
    """Whether the quadrature did not converge, so that `value` is only the mass that it found."""

    def is_inconsistent_with(self, expected: float) -> bool:
        """Return whether the true total provably differs from `expected`."""
        excess = self.value - expected
        deviation = excess if self.is_lower_bound else abs(excess)
        return deviation > TOTAL_TOLERANCE + ERROR_SAFETY_FACTOR * self.error

    def __str__(self) -> str:
        return f"{'at least ' * self.is_lower_bound}{self.value:.6g}"


UNRESOLVED_MASS = TotalMass(0, 0, is_lower_bound=True)


def add_masses(masses: Sequence[TotalMass]) -> TotalMass:
    """Return the total mass of a mixture whose components have the given `masses`."""
    values, errors, is_lower_bound = zip(*masses, strict=True)
    return TotalMass(sum(values), sum(errors), any(is_lower_bound))


@np.errstate(all="ignore")
def measure_mass(
    log_density: Callable[[FloatArray], Value],
    precise_log_density: Callable[[float], float],
    lower: float,
    upper: float,
    is_integer: bool,
    breaks: Sequence[float],
) -> TotalMass:
    """Return the mass of one univariate mixture component: a sum of them can hide a narrow peak.

    `precise_log_density` is `log_density` in multiprecision, and returns NaN if it has no value.
    `lower`, `upper`, `is_integer` and `breaks` are as in `adaptive`.
    """
    evaluations = [np.empty((2, 0))]

    def evaluate_and_record(x: FloatArray) -> FloatArray:
        values = np.broadcast_to(log_density(x), x.shape)
        evaluations.append(np.array([x.ravel(), values.ravel()]))
        return values

    def compute_mass(breaks: Sequence[float]) -> float:
        log_mass = compute_log_integral(
            evaluate_and_record, lower, upper, (), integer=is_integer, breaks=breaks
        )
        return float(np.exp(log_mass))

    mass = compute_mass(breaks)
    all_nodes, all_values = np.hstack(evaluations)
    nodes, index = np.unique(all_nodes, return_index=True)
    log_values = all_values[index]
    if not np.isfinite(log_values).any():
        return UNRESOLVED_MASS
    gaps = np.diff(nodes, prepend=nodes[0], append=nodes[-1])
    # Distant nodes are many orders of magnitude apart, so limit a weight to the node's magnitude.
    log_weights = np.log(np.maximum(np.minimum((gaps[1:] + gaps[:-1]) / 2, abs(nodes)), is_integer))
    log_masses = np.where(np.isfinite(log_values), log_values + log_weights, -np.inf)
    # Other meshes give independent values, and so an estimate of the quadrature error.
    extra_breaks = nodes[np.argmax(log_masses)], nodes[len(nodes) // 2]
    error = float(np.max([abs(mass - compute_mass([*breaks, x])) for x in extra_breaks]))
    is_resolved = error < MAX_RELATIVE_ERROR * mass
    if is_resolved:
        outermost = log_masses[[0, -1]][np.isinf([lower, upper]) | (not is_integer)]
        is_extrapolated = (outermost > log_masses.max() - _SIGNIFICANT_LOG_RANGE).any()
        error += _EXTRAPOLATION_ERROR * mass * is_extrapolated
    else:  # Use the lower Riemann sum.
        log_terms = np.minimum(log_values[1:], log_values[:-1]) + np.log(gaps[1:-1])
        log_terms = np.minimum(log_terms[log_terms < np.inf], _MAX_LOG_TERM)
        mass, error = float(np.exp(log_terms).sum()), 0
        if mass <= 1:
            return UNRESOLVED_MASS
    error += mass * _estimate_rounding_error(
        log_values, log_weights, lambda index: precise_log_density(float(nodes[index]))
    )
    if not error < MAX_RELATIVE_ERROR * mass:
        return UNRESOLVED_MASS
    return TotalMass(mass, error, is_lower_bound=not is_resolved)


@np.errstate(all="ignore")
def bound_joint_mass(
    mass: float,
    quadrature_error: float,
    log_density: Callable[..., Value],
    precise_log_density: Callable[..., float],
    rule: ProductRule,
) -> TotalMass:
    """Return the `mass` of a joint density with a bound that includes rounding error.

    `quadrature_error` is the difference between product rules. Rounding error is sampled at nodes
    of `rule`. Both log-densities take one argument for each variable, as in `measure_mass`.
    """
    if not quadrature_error < MAX_RELATIVE_ERROR * mass:
        return UNRESOLVED_MASS
    log_values, log_weights, *nodes = np.broadcast_arrays(
        log_density(*rule.nodes), rule.log_weights, *rule.nodes
    )
    rounding_error = _estimate_rounding_error(
        log_values.ravel(),
        log_weights.ravel(),
        lambda index: precise_log_density(*(x.flat[index] for x in nodes)),
    )
    if not rounding_error < MAX_RELATIVE_ERROR:
        return UNRESOLVED_MASS
    return TotalMass(mass, 3 * quadrature_error + mass * rounding_error)


def _estimate_rounding_error(
    log_values: FloatArray, log_weights: FloatArray, evaluate_precisely: Callable[[int], float]
) -> float:
    """Return the relative error of a quadrature sum, from multiprecision values at node indices.

    It compares nodes at quantiles of the mass, and nodes whose value in doubles is not finite.
    """
    is_finite = np.isfinite(log_values)
    log_masses = np.where(is_finite, log_values + log_weights, -np.inf)
    log_total = np.logaddexp.reduce(log_masses)
    if not np.isfinite(log_total):
        return math.inf
    fractions = np.exp(log_masses - log_total)
    error = 0.0
    for level in _MASS_LEVELS:
        index = int(np.argmax(fractions.cumsum() >= level))
        difference = abs(evaluate_precisely(index) - log_values[index])
        difference = _ASSUMED_ROUNDING_ERROR if math.isnan(difference) else difference
        error += min(level, 1 - level) * 2 * difference
    adjacent_fractions = np.convolve(fractions, [1, 0, 1])[1:-1]
    nonfinite = np.flatnonzero(~is_finite & (log_weights > -np.inf))
    heaviest = nonfinite[np.argsort(-adjacent_fractions[nonfinite])[:_NONFINITE_NODE_COUNT]]
    for index in {*heaviest, *nonfinite[:: len(nonfinite) // _NONFINITE_NODE_COUNT + 1]}:
        precise = evaluate_precisely(index)
        if not math.isnan(precise):
            error += _NONFINITE_NODE_MULTIPLIER * np.exp(precise + log_weights[index] - log_total)
        elif log_values[index] != -np.inf:
            error += _NONFINITE_NODE_MULTIPLIER * adjacent_fractions[index]
    return float(error)
