"""The total of a non-negative expression over some axes, at one value of its other symbols.

This module turns expressions into integrands for `numerics.quadrature`. Nothing is assumed about
their scale, and the total may be infinite.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import sympy as sp

from symmle.algebra.arrays import evaluate_on_arrays
from symmle.algebra.breakpoints import locate_linear_zeros
from symmle.algebra.domain import Domain
from symmle.algebra.numeric import Point
from symmle.declaration.declaration import SymbolDomains
from symmle.numerics.array_types import BoolArray, FloatArray
from symmle.numerics.batch_operations import Value
from symmle.numerics.quadrature.estimation import IntegralEstimate, estimate_mass
from symmle.numerics.quadrature.product_rule import (
    Axis,
    build_product_rule,
    estimate_joint_integral,
)
from symmle.numerics.quadrature.total_mass import MAX_RELATIVE_ERROR, TOTAL_TOLERANCE

# A larger total is reported as infinite: an integrand that grows until it overflows gives one.
MAX_LOG_TOTAL = 460
# A smaller total underflows. If it also seems to diverge, the mass lies beyond the mesh.
_MIN_LOG_TOTAL = -745
# The default tolerance of the quadrature, which is ample for a comparison to `TOTAL_TOLERANCE`.
_SCREENING_TOLERANCE = 1e-8


class TotalEstimate(NamedTuple):
    value: float
    """Infinite if the total diverges, and NaN if it is unresolved."""
    error: float


class UnivariateIntegral(NamedTuple):
    """The total of `exp(log_integrand)` over `variable`, with the other symbols at `point`."""

    log_integrand: sp.Expr
    variable: sp.Symbol
    domain: Domain
    point: Point

    @classmethod
    def from_axes(
        cls, log_integrand: sp.Expr, axes: SymbolDomains, point: Point
    ) -> "UnivariateIntegral":
        """Return the integral over the one axis x, or over log x if x occurs only in that form.

        The tails of such an integrand can extend beyond the range of doubles.
        """
        ((x, domain),), t = axes, sp.Dummy(real=True)
        in_log = log_integrand.xreplace({sp.log(x): t})
        if domain.integer or not x.is_positive or in_log.has(x) or not in_log.has(t):
            return cls(log_integrand, x, domain, point)
        lower = -sp.oo if domain.lower == 0 else sp.log(domain.lower)
        return cls(in_log + t, t, Domain(lower, sp.log(domain.upper)), point)

    @property
    def bounds(self) -> tuple[float, float]:
        return evaluate_bounds(self.domain, self.point)

    @property
    def breakpoints(self) -> list[float]:
        return locate_linear_zeros(self.log_integrand, self.variable, self.point)

    def evaluate_log_integrand(self, x: FloatArray) -> FloatArray:
        return evaluate_on_arrays(self.log_integrand, self.point | {self.variable: x})


def estimate_total(
    log_integrand: sp.Expr,
    axes: SymbolDomains,
    point: Point,
    expected: float = math.nan,
    tolerance: float = _SCREENING_TOLERANCE,
) -> TotalEstimate:
    """Return the total of `exp(log_integrand)` over `axes`, with the other symbols at `point`.

    Any estimate within `TOTAL_TOLERANCE` of `expected` is returned, however large its error.
    `tolerance` is the relative error that a univariate quadrature aims for.
    """

    def is_expected(total: float) -> bool:
        return abs(total - expected) <= TOTAL_TOLERANCE

    if len(axes) > 1:
        log_f = build_joint_function(evaluate_on_arrays, log_integrand, axes, point)
        total = TotalEstimate(*estimate_joint_integral(log_f, to_numeric_axes(axes, point)))
    else:
        integral = UnivariateIntegral.from_axes(log_integrand, axes, point)
        estimate = estimate_mass(
            integral.evaluate_log_integrand,
            *integral.bounds,
            tolerance,
            integer=integral.domain.integer,
            breaks=integral.breakpoints,
            is_accepted=lambda estimate: is_expected(_to_total(estimate).value),
        )
        total = _to_total(estimate)
        if total.value == math.inf:
            return total
    is_resolved = total.error < MAX_RELATIVE_ERROR * total.value < math.inf
    return total if is_resolved or is_expected(total.value) else TotalEstimate(math.nan, math.nan)


def _to_total(estimate: IntegralEstimate) -> TotalEstimate:
    if estimate.log_scale < _MIN_LOG_TOTAL:
        return TotalEstimate(math.nan, math.nan)
    if estimate.is_divergent or estimate.log_scale > MAX_LOG_TOTAL:
        return TotalEstimate(math.inf, 0)
    scale = math.exp(estimate.log_scale)
    return TotalEstimate(estimate.value * scale, estimate.error * scale)


def evaluate_bounds(domain: Domain, point: Point) -> tuple[float, float]:
    """Return the lower and upper bounds of `domain` at `point`."""
    lower, upper = (evaluate_on_arrays(bound, point) for bound in (domain.lower, domain.upper))
    return float(lower), float(upper)


def build_joint_function(
    evaluate: Callable[[sp.Expr, Point], Value],
    expression: sp.Expr,
    axes: SymbolDomains,
    point: Point,
) -> Callable[..., Value]:
    """Return `evaluate(expression, ...)` as a function of the leading variables of `axes`."""
    variables = [variable for variable, _ in axes]
    return lambda *x: evaluate(expression, point | dict(zip(variables, x, strict=False)))


def to_numeric_axes(axes: SymbolDomains, point: Point) -> list[Axis]:
    """Return `axes` for a product rule, with the other symbols in their bounds at `point`."""

    def convert_domain(domain: Domain) -> Axis:
        lower, upper = (
            build_joint_function(evaluate_on_arrays, bound, axes, point)
            for bound in (domain.lower, domain.upper)
        )
        return Axis(lambda *x: (lower(*x), upper(*x)), domain.integer)

    return [convert_domain(domain) for _, domain in axes]


def build_grid(
    axes: SymbolDomains, point: Point, size: int, log_extent: float
) -> tuple[Point, BoolArray]:
    """Return `point` extended by about `size` nodes over `axes`, and which lie in the support.

    `size` and `log_extent` are as in `build_product_rule`.
    """
    nodes, log_weights = build_product_rule(to_numeric_axes(axes, point), size, log_extent)
    variables = (variable for variable, _ in axes)
    return point | dict(zip(variables, nodes, strict=True)), log_weights > -np.inf
