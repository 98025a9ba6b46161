"""Small objectives with analytic derivatives, for tests of the solver that compile no model."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np

from symmle.numerics.batch_operations import take_rows
from symmle.runtime.metadata import ModelMetadata, Parameter
from symmle.runtime.objective.parameter_transform import ParameterTransform
from symmle.runtime.objective.problem import Problem
from symmle.runtime.plan import ParameterRole, SolverPlan

REAL, POSITIVE, UNIT = (-inf, inf), (0.0, inf), (0.0, 1.0)


class AnalyticTerm(NamedTuple):
    """`function(*theta, *constants)` returns the value, gradient and Hessian."""

    function: Callable
    constants: tuple = ()
    is_differentiable: bool = True

    def select_samples(self, rows):
        return self._replace(constants=take_rows(self.constants, rows))

    def evaluate_objective(self, theta):
        return self.function(*theta, *self.constants)[0]

    def evaluate_derivatives(self, theta):
        value, gradient, hessian = self.function(*map(np.float64, theta), *self.constants)
        return value, gradient, hessian, [abs(row[i]) for i, row in enumerate(hessian)]


def build_transform(domains, **plan_fields):
    """Return the transform for parameters a, b, ... with the given (lower, upper) domains."""

    class Metadata(ModelMetadata):
        variables = ()
        params = tuple(
            Parameter(name, lower > -inf, upper < inf)
            for name, (lower, upper) in zip("abc", domains, strict=False)
        )

        def compute_bounds(self, theta, minimum, maximum):
            return domains

        def compute_start(self, location, spread):
            return [0.5] * len(domains)

    plan = SolverPlan((ParameterRole.SHAPE,) * len(domains), **plan_fields)
    return ParameterTransform(Metadata(), plan)


def build_problem(function, domains, *constants, is_differentiable=True, **plan_fields):
    term = AnalyticTerm(function, constants, is_differentiable)
    return Problem([term], build_transform(domains, **plan_fields), 1.0)


def evaluate_quadratic(a, b):
    """Minimum 0 at (1, -2), with the inverse Hessian [[2, -1], [-1, 4]] / 7."""
    u, v = a - 1, b + 2
    return 2 * u * u + u * v + v * v, [4 * u + v, u + 2 * v], [[4.0, 1.0], [1.0, 2.0]]


def evaluate_rosenbrock(a, b, c=1.0):
    """Minimum 0 at (c, c²)."""
    valley = b - a * a
    gradient = [2 * (a - c) - 400 * a * valley, 200 * valley]
    hessian = [[2 - 400 * valley + 800 * a * a, -400 * a], [-400 * a, 200.0]]
    return (a - c) * (a - c) + 100 * valley * valley, gradient, hessian


def evaluate_poisson(rate, count):
    """Minimum at rate = count, which is on the boundary if the count is 0."""
    return rate - count * np.log(rate), [1 - count / rate], [[count / (rate * rate)]]


def evaluate_binomial(p, successes, failures):
    """Minimum at p = successes / (successes + failures)."""
    value = -successes * np.log(p) - failures * np.log1p(-p)
    curvature = successes / (p * p) + failures / ((1 - p) * (1 - p))
    return value, [failures / (1 - p) - successes / p], [[curvature]]


def evaluate_reciprocal(a):
    """Decreases to the limit 0 as a tends to infinity."""
    return 1 / a, [-1 / (a * a)], [[2 / (a * a * a)]]


def evaluate_negative_log(a):
    """Decreases without bound as a tends to infinity."""
    return -np.log(a), [-1 / a], [[1 / (a * a)]]


def evaluate_squared_sum(a, b):
    """Minimum 0 on the whole line a + b = 1, with a singular Hessian."""
    residual = a + b - 1
    return residual * residual, [2 * residual] * 2, [[2.0, 2.0], [2.0, 2.0]]


def evaluate_double_well(a):
    """Stationary where (a + 2) a (a - 1) = 0: minima of -8/3 at -2 and of -5/12 at 1."""
    value = a**4 / 4 + a**3 / 3 - a * a
    return value, [(a + 2) * a * (a - 1)], [[3 * a * a + 2 * a - 2]]
