"""Double-exponential product rules for integrals and sums over several variables.

Nested adaptive quadrature needs several hundred nodes for each variable, which is too many for
three or four. These rules have a fixed size, and comparing two sizes estimates their error.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Value, Vector

# The default rule spans distances from exp(-30) to exp(30) from a finite end.
DEFAULT_LOG_EXTENT = 30
# With more variables, a rule of affordable size has too few nodes for each.
MAX_DIMENSION = 4
_ESTIMATE_SIZE = 100_000
_REDUCED_LOG_EXTENT = 20

# Maps (lower, upper, shape of the result's own axis) to one variable's nodes and weights.
AxisRule = Callable[[Value, Value, tuple[int, ...]], tuple[FloatArray, FloatArray]]


class Axis(NamedTuple):
    """The support of one of several variables."""

    compute_bounds: Callable[..., Vector]
    """Maps the values of the preceding variables to (lower, upper)."""
    is_integer: bool


class ProductRule(NamedTuple):
    """An array of nodes for each variable. All of them broadcast to the shape of `log_weights`."""

    nodes: list[FloatArray]
    log_weights: FloatArray
    """-inf or NaN at a node outside the support."""

    @np.errstate(all="ignore")
    def integrate_exponential(self, log_f: Callable[..., Value]) -> float:
        """Return the integral of `exp(log_f(*variables))`, where NaN values count as 0."""
        return float(np.nansum(np.exp(log_f(*self.nodes) + self.log_weights)))


def build_product_rule(
    axes: Sequence[Axis], size: int, log_extent: float = DEFAULT_LOG_EXTENT
) -> ProductRule:
    """Return a rule of about `size` nodes, at log-distances within ±`log_extent` from the ends.

    An integer variable takes consecutive values from its finite end, or around 0.
    """
    count = max(int(size ** (1 / len(axes))), 2)
    real_rule = partial(_build_real_rule, count, log_extent)
    integer_rule = partial(_build_integer_rule, count)
    return _combine_rules(axes, [integer_rule if axis.is_integer else real_rule for axis in axes])


def build_centred_product_rule(
    axes: Sequence[Axis], size: int, observations: FloatArray
) -> ProductRule:
    """Return a rule of about `size` nodes with the location and scale of `observations`.

    `observations[i]` contains the observed values of variable i.
    """
    side_count = int(size ** (1 / len(axes)) / 2)
    rules = [
        partial(_build_centred_rule, side_count, observed, axis.is_integer)
        for axis, observed in zip(axes, observations, strict=True)
    ]
    return _combine_rules(axes, rules)


def estimate_joint_integral(
    log_f: Callable[..., Value], axes: Sequence[Axis]
) -> tuple[float, float]:
    """Return the integral of `exp(log_f(*variables))` and its error; NaN above `MAX_DIMENSION`."""
    if len(axes) > MAX_DIMENSION:
        return math.nan, math.nan
    fine, coarse, truncated = (
        build_product_rule(axes, size, log_extent).integrate_exponential(log_f)
        for size, log_extent in [
            (_ESTIMATE_SIZE, DEFAULT_LOG_EXTENT),
            (_ESTIMATE_SIZE // 3, DEFAULT_LOG_EXTENT),
            (_ESTIMATE_SIZE, _REDUCED_LOG_EXTENT),
        ]
    )
    return fine, abs(fine - coarse) + abs(fine - truncated)


@np.errstate(all="ignore")
def _combine_rules(axes: Sequence[Axis], rules: Sequence[AxisRule]) -> ProductRule:
    """Return the product of `rules`. Each later variable adds a leading array axis."""
    nodes: list[FloatArray] = []
    log_weights = np.zeros(())
    for axis, build_axis_rule in zip(axes, rules, strict=True):
        lower, upper = axis.compute_bounds(*nodes)
        x, weights = build_axis_rule(lower, upper, (-1, *[1] * len(nodes)))
        nodes.append(x)
        log_weights = log_weights + np.log(np.where(lower <= upper, weights, 0))
    return ProductRule(nodes, log_weights)


def _build_integer_rule(
    count: int, lower: Value, upper: Value, shape: tuple[int, ...]
) -> tuple[FloatArray, FloatArray]:
    first = np.where(np.isfinite(lower), lower, np.minimum(upper - count + 1, -(count // 2)))
    x = np.arange(float(count)).reshape(shape) + first
    return x, 1.0 * (x <= upper)


def _build_real_rule(
    count: int, log_extent: float, lower: Value, upper: Value, shape: tuple[int, ...]
) -> tuple[FloatArray, FloatArray]:
    """Return the tanh-sinh, exp-sinh or sinh-sinh rule, for two, one or no finite ends."""
    u, step = np.linspace(-math.asinh(log_extent), math.asinh(log_extent), count, retstep=True)
    t = np.sinh(u).reshape(shape)
    has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
    cases = [has_lower & has_upper, has_lower, has_upper]
    width, distance = upper - lower, np.exp(t)
    bounded_x = lower + width / (1 + 1 / distance)
    x = np.select(cases, [bounded_x, lower + distance, upper - distance], np.sinh(t))
    slope = np.select(cases, [width / (2 + 2 * np.cosh(t)), distance, distance], np.cosh(t))
    return x, np.where((lower < x) & (x < upper), slope, 0) * step * np.cosh(u).reshape(shape)


def _build_centred_rule(
    side_count: int,
    observed: FloatArray,
    is_integer: bool,
    lower: Value,
    upper: Value,
    shape: tuple[int, ...],
) -> tuple[FloatArray, FloatArray]:
    """Return a rule with `side_count` nodes on each side of the median of `observed`."""
    centre = np.minimum(np.maximum(np.sort(observed)[len(observed) // 2], lower), upper)
    offsets = np.arange(-side_count, side_count).reshape(shape)
    if is_integer:
        x = np.maximum(np.minimum(centre, upper - side_count + 1), lower + side_count) + offsets
        return x, 1.0 * (x <= upper)
    # On each side, the log-distance is the sinh of a uniform grid whose range grows with its size.
    max_u = 1 + 0.7 * math.log(side_count)
    step, side = 2 * max_u / (side_count - 1), np.where(offsets < 0, -1, 1)
    u = (offsets % side_count) * step - max_u
    length = np.where(side < 0, centre - lower, upper - centre)
    unbounded_distance = (np.ptp(observed) / 2 or 1) * np.exp(np.sinh(u))
    distance = 1 / (1 / length + 1 / unbounded_distance)
    x = centre + side * distance
    return x, distance**2 / unbounded_distance * np.cosh(u) * step * (lower < x) * (x < upper)
