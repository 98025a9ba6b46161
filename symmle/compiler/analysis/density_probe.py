"""Numerical evaluation of a compiled density at a few points of the parameter space."""

import numpy as np

from symmle.declaration.declaration import Declaration
from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Value
from symmle.numerics.quadrature.adaptive import build_density_rule
from symmle.runtime.distribution.density import Density

LEVELS = (np.arange(40) + 0.5) / 40
"""The probabilities at whose quantiles the density is evaluated."""
_POINT_COUNT = 4
"""Enough generic parameter points to tell the candidate flows apart."""
_KNOWN_ROW_COUNT = 11
"""The known values repeat with this period, so that each is paired with a range of quantiles."""


class DensityProbe:
    """The log-density of t, which is log x if `is_logarithmic` and otherwise x.

    Attributes
    ----------
    points
        Generic points of the parameter space.
    quantiles
        For each of those points, the quantiles of t at `LEVELS`.
    known
        For each known value, the number that goes with each level.
    """

    def __init__(self, declaration: Declaration, density: Density, is_logarithmic: bool) -> None:
        self.declaration, self.density, self.is_logarithmic = declaration, density, is_logarithmic
        self.points = self.get_parameter_points(_POINT_COUNT)
        samples = declaration.parameter_region.points[:_KNOWN_ROW_COUNT]
        rows = [samples[i % len(samples)] for i in range(len(LEVELS))]
        self.known = [
            np.array([float(row[symbol]) for row in rows]) for symbol in declaration.known
        ]
        self.quantiles = [self.estimate_quantiles(theta, LEVELS) for theta in self.points]

    def get_parameter_points(self, count: int) -> FloatArray:
        """Return up to `count` generic points of the parameter space, one in each row."""
        params, points = self.declaration.params, self.declaration.parameter_region.points
        return np.array([[float(point[param]) for param in params] for point in points[:count]])

    def estimate_quantiles(self, theta: Value, levels: FloatArray) -> FloatArray:
        """Return approximate quantiles of t, interpolated from a quadrature rule."""
        density, args = self.density, [*theta, *(values[: len(levels)] for values in self.known)]
        rule = build_density_rule(
            density.log_density, args=args, **density.get_quadrature_range(args)
        )
        nodes, weights = (np.broadcast_to(array.T, (len(levels), len(array))) for array in rule)
        cdf = np.cumsum(weights, axis=1) - weights / 2
        x = np.array([np.interp(*row) for row in zip(levels, cdf, nodes, strict=True)])
        x = x.round() if density.integer else x
        return np.log(x) if self.is_logarithmic else x

    def evaluate_log_density(
        self, t: Value, theta: Value, known_index: int | None = None, shift: float = 0
    ) -> Value:
        """Return the log-density after adding `shift` to a known value, or by default to `t`."""
        t = t + shift * (known_index is None)
        known = [values + shift * (j == known_index) for j, values in enumerate(self.known)]
        x = np.exp(t) if self.is_logarithmic else t
        return self.density.log_density(x, *theta, *known) + t * self.is_logarithmic
