"""Scalar functions of the parameters, for which intervals and standard errors are computed."""

from collections.abc import Callable

import numpy as np

from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Matrix, Value, Vector
from symmle.runtime.objective.finite_differences import differentiate_numerically


class Quantity:
    """A scalar function of the parameters. Generated code defines one subclass for each formula."""

    parameter_indices: tuple[int, ...]
    """The parameters on which the function depends."""
    is_parameter = False
    """The function is one of the parameters itself."""
    is_piecewise_constant = False
    """The function has jumps, as a discrete quantile does, so the delta method does not apply."""
    finite_margin: "Quantity | None" = None
    """If the function can be +infinity: a quantity that is positive where it is finite."""
    evaluate_formula: Callable[[Vector], Value]
    evaluate_derivatives: Callable[[Vector], tuple[Value, Vector, Matrix]] | None = None
    """(theta) -> value, gradient and Hessian. None if the formula has no symbolic derivative."""

    def evaluate_points(self, theta: Vector | FloatArray) -> FloatArray:
        """Return the value at each point, or NaN where a parameter that it depends on is NaN."""
        points = np.asarray(theta, float)
        is_defined = ~np.isnan(points[[*self.parameter_indices]]).any(axis=0)
        values = np.full(points.shape[1:], np.nan)
        if is_defined.any():
            values[is_defined] = self.evaluate_formula(list(points[:, is_defined]))
        return values

    def evaluate_at_estimate(
        self, params: Vector | FloatArray, theta: Vector | FloatArray
    ) -> FloatArray:
        """Return the value at `params`, or at the interior point `theta` where that is 0/0."""
        values = self.evaluate_points(params)
        is_undefined = np.isnan(values)
        if is_undefined.any():
            return np.where(is_undefined, self.evaluate_points(theta), values)
        return values

    def compute_gradient(self, theta: Vector | FloatArray, scales: Vector) -> Vector:
        """Return the exact gradient, or else finite differences over fractions of `scales`."""
        if self.evaluate_derivatives is not None:
            return self.evaluate_derivatives(list(theta))[1]
        scales = [scale * (i in self.parameter_indices) for i, scale in enumerate(scales)]
        return differentiate_numerically(
            lambda points, _: self.evaluate_points(points), list(theta), scales
        )[1]

    def compute_standard_error(self, theta: Vector | FloatArray, cov: FloatArray) -> FloatArray:
        """Return the delta method's standard error. `cov` has the samples on its last axis."""
        indices, variance = self.parameter_indices, np.full(np.shape(theta)[1:], np.nan)
        if self.is_piecewise_constant:
            return variance
        scales = [np.nan_to_num(cov[i, i] ** 0.5) for i in range(len(theta))]
        gradient = self.compute_gradient(theta, scales)
        variance[...] = sum(gradient[i] * cov[i, j] * gradient[j] for i in indices for j in indices)
        return np.where(np.isinf(self.evaluate_points(theta)), np.nan, variance**0.5)


class ParameterQuantity(Quantity):
    """The function that returns parameter `index`."""

    is_parameter = True

    def __init__(self, index: int) -> None:
        self.parameter_indices = (index,)

    def evaluate_formula(self, theta: Vector) -> Value:
        return theta[self.parameter_indices[0]]

    def evaluate_derivatives(self, theta: Vector) -> tuple[Value, Vector, Matrix]:
        gradient = [float(i in self.parameter_indices) for i in range(len(theta))]
        return self.evaluate_formula(theta), gradient, [[0.0] * len(theta)] * len(theta)
