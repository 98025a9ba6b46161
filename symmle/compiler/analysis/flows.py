"""How the parameters move when the data are shifted or scaled.

If shifting or scaling t gives another member of the family, the parameters follow the flow of a
vector field. The field is measured on the compiled density, so it does not depend on how the
formula is written, and is matched against a few fields whose flows have closed forms.
"""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import sympy as sp

from symmle.compiler.analysis.density_probe import DensityProbe
from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Value

_GROUP_PARAMETER = sp.Dummy("time", real=True)
"""The size of the shift, or the logarithm of the scale factor."""

_RELATIVE_STEP = 1e-6
"""Central differences with this step are accurate to about 1e-10."""
_RANK_TOLERANCE, _RESIDUAL_TOLERANCE = 1e-7, 1e-5
"""Relative singular values and residuals below these are errors of the differences."""
_MIN_RELATIVE_VELOCITY = 1e-3
"""A parameter that moves more slowly is invariant."""
_RATE_TOLERANCE = 2e-3
"""A field matches if the velocity is a constant multiple of it, to this relative accuracy."""


class Action(Enum):
    """A one-parameter group of transformations of the data."""

    SHIFT = auto()
    SCALE = auto()


class Flow(NamedTuple):
    """The motion of one parameter under an `Action`."""

    is_additive: bool
    value: sp.Expr
    """Its new value, in the old parameters and `_TIME`."""


Flows = dict[sp.Symbol, Flow]
"""The flow of each parameter that moves."""
SymbolicPoint = dict[sp.Symbol, sp.Expr]


def find_flows(probe: DensityProbe, action: Action, known_index: int | None = None) -> Flows:
    """Return the flows that compensate for `action` on a known value, or by default on t."""
    velocities = np.array(
        [_measure_velocity(probe, row, action, known_index) for row in range(len(probe.points))]
    )
    flows: Flows = {}
    for i, param in enumerate(probe.declaration.params):
        if not np.median(abs(velocities[:, i] / probe.points[:, i])) > _MIN_RELATIVE_VELOCITY:
            continue
        for field, flow in _generate_candidate_flows(probe, i):
            rates = velocities[:, i] / field
            if np.ptp(rates) < _RATE_TOLERANCE * abs(rates[0]):
                rate = sp.nsimplify(rates[0], tolerance=_RATE_TOLERANCE, rational=True)
                flows[param] = flow._replace(
                    value=flow.value.xreplace({_GROUP_PARAMETER: rate * _GROUP_PARAMETER})
                )
                break
    return flows


def apply_flows(point: SymbolicPoint, flows: Flows, group_parameter: sp.Expr) -> SymbolicPoint:
    """Return `point` after a shift by `group_parameter`, or a scaling by its exponential."""
    substitutions = point | {_GROUP_PARAMETER: group_parameter}
    return point | {param: flow.value.xreplace(substitutions) for param, flow in flows.items()}


def _measure_velocity(
    probe: DensityProbe, row: int, action: Action, known_index: int | None
) -> FloatArray:
    """Return the parameters' velocity at `probe.points[row]`, or NaN if none compensates."""
    t, theta, evaluate = probe.quantiles[row], probe.points[row], probe.evaluate_log_density
    moved = t if known_index is None else probe.known[known_index]
    h = _RELATIVE_STEP * (np.median(abs(moved - np.median(moved))) + 1e-300)
    slope = (evaluate(t, theta, known_index, h) - evaluate(t, theta, known_index, -h)) / (2 * h)
    # Scaling t, unlike scaling a known value, also changes the density by its Jacobian.
    target = -((known_index is None) + moved * slope) if action is Action.SCALE else -slope
    steps = _RELATIVE_STEP * np.diag(abs(theta))
    differences = [evaluate(t, theta + step) - evaluate(t, theta - step) for step in steps]
    scores = np.array(differences).T / (2 * _RELATIVE_STEP)
    if np.isfinite(scores).all() and np.isfinite(target).all():
        relative_velocity = np.linalg.lstsq(scores, target, rcond=_RANK_TOLERANCE)[0]
        residual = np.median(abs(scores @ relative_velocity - target))
        if residual <= _RESIDUAL_TOLERANCE * np.median(abs(target)):
            return np.asarray(relative_velocity * abs(theta))
    return np.full(len(theta), np.nan)


def _generate_candidate_flows(probe: DensityProbe, i: int) -> Iterator[tuple[Value, Flow]]:
    """Yield each candidate vector field for parameter i, at the probe's points, with its flow."""
    params, points = probe.declaration.params, probe.points
    param, values = params[i], points[:, i]
    rates: list[tuple[Value, sp.Expr]] = [(1.0, sp.S.One)]
    for j, other_param in enumerate(params):
        if j != i:
            rates += [(points[:, j] ** power, other_param**power) for power in (1, -1)]
    for field, rate in rates:
        yield field, Flow(True, param + _GROUP_PARAMETER * rate)
        yield field * values, Flow(False, param * sp.exp(_GROUP_PARAMETER * rate))
    yield values * np.log(values), Flow(False, param ** sp.exp(_GROUP_PARAMETER))
