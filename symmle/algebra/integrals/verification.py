"""Numerical tests of an integral or a sum: its closed form, its convergence and its symmetry.

Integrands are evaluated on NumPy arrays and in logarithms, since mpmath's quadrature would take
most of a derivation's time. A point at which the quadrature does not converge is no evidence.

In each function, `integrand` is integrated over `x` in `domain`, and `region` contains the other
symbols.
"""

from collections.abc import Iterator
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

import numpy as np
import sympy as sp
from scipy import special

from symmle.algebra.arrays import evaluate_on_arrays
from symmle.algebra.breakpoints import find_switching_functions
from symmle.algebra.domain import Domain
from symmle.algebra.numeric import Point, evaluate_at_point, mp
from symmle.algebra.region import Region
from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Value
from symmle.numerics.quadrature.estimation import (
    IntegralEstimate,
    estimate_integral,
    find_sign_changes,
)

# A closed form must match at this many points, out of at most `_MAX_POINTS` that are tried.
_REQUIRED_MATCHES = 3
_MAX_POINTS = 16
# It matches if it is within the tolerance plus this multiple of the error estimate. Errors are
# relative to the integral of the absolute value.
_MATCH_TOLERANCE = 1e-8
_ERROR_SAFETY_FACTOR = 20
_QUADRATURE_TOLERANCE = _MATCH_TOLERANCE
# A quadrature has converged below the first error, and suggests divergence above the second.
_MAX_CONVERGED_ERROR = 1e-4
_MIN_DIVERGENT_ERROR = 0.3
# Symmetry is tested at this many points, and at these fractions of a distance from the centre.
_SYMMETRY_POINT_COUNT = 4
_SYMMETRY_FRACTIONS = np.array([0.013, 0.11, 0.37, 0.83])
_MAX_SYMMETRY_DISTANCE = 3.0


def verify_integral(
    value: sp.Expr, integrand: sp.Expr, x: sp.Symbol, domain: Domain, region: Region
) -> bool:
    """Return whether `value` equals the integral at several points of `region`."""
    match_count = 0
    for point, estimate in _estimate_at_points(integrand, x, domain, region):
        if not estimate.error < _MAX_CONVERGED_ERROR:
            continue
        deviation = evaluate_at_point(value, point) / mp.exp(estimate.log_scale) - estimate.value
        if not abs(deviation) <= _MATCH_TOLERANCE + _ERROR_SAFETY_FACTOR * estimate.error:
            return False
        match_count += 1
        if match_count == _REQUIRED_MATCHES:
            break
    if not match_count and (domain.lower, domain.upper, domain.integer) == (0, sp.oo, False):
        t = sp.Dummy(real=True)  # Tails that decay as powers of log x exceed the range of doubles.
        in_log = integrand.xreplace({x: sp.exp(t)}) * sp.exp(t)
        return verify_integral(value, in_log, t, Domain(), region)
    return match_count > 0


def is_convergent(integrand: sp.Expr, x: sp.Symbol, domain: Domain, region: Region) -> bool:
    """Return whether the quadrature converges at one of the first few points of `region`."""
    estimates = islice(_estimate_at_points(integrand, x, domain, region), _REQUIRED_MATCHES)
    return any(estimate.error < _MAX_CONVERGED_ERROR for _, estimate in estimates)


def is_likely_divergent(integrand: sp.Expr, x: sp.Symbol, domain: Domain, region: Region) -> bool:
    """Return whether much of the integral is unresolved at some moderate point of `region`."""
    estimates = islice(_estimate_at_points(integrand, x, domain, region), _MAX_POINTS // 2)
    return any(estimate.error > _MIN_DIVERGENT_ERROR for _, estimate in estimates)


@np.errstate(all="ignore")
def is_odd_integrand(integrand: sp.Expr, x: sp.Symbol, domain: Domain, region: Region) -> bool:
    """Return whether `integrand` is odd about the midpoint of a bounded `domain`, or on the real
    line about 0 or one of its symbols."""
    if domain.is_bounded:
        centres = [(domain.lower + domain.upper) / 2]
    elif (domain.lower, domain.upper) == (-sp.oo, sp.oo) and not domain.integer:
        centres = [sp.S.Zero, *(integrand.free_symbols - {x})]
    else:
        return False

    def is_odd_about(centre: sp.Expr, point: Point) -> bool:
        middle = float(evaluate_at_point(centre, point))
        half_width = float(evaluate_at_point(domain.upper, point)) - middle
        offsets = min(half_width, _MAX_SYMMETRY_DISTANCE) * _SYMMETRY_FRACTIONS
        evaluator = _Evaluator(x, point)
        right, left = (evaluator.evaluate_values(integrand, middle + s * offsets) for s in (1, -1))
        return bool(right.any() and np.allclose(right, -left, rtol=_MATCH_TOLERANCE, atol=0))

    points = region.points[:_SYMMETRY_POINT_COUNT]
    return any(all(is_odd_about(centre, point) for point in points) for centre in centres)


def _estimate_at_points(
    integrand: sp.Expr, x: sp.Symbol, domain: Domain, region: Region
) -> Iterator[tuple[Point, IntegralEstimate]]:
    """Yield the distinct leading points of `region`, each with the integral there."""
    switching_functions = find_switching_functions(integrand, x)
    for point in {tuple(p.values()): p for p in region.points[:_MAX_POINTS]}.values():
        lower, upper = (
            float(evaluate_at_point(end, point)) for end in (domain.lower, domain.upper)
        )
        if lower == upper and not domain.integer:  # Doubles do not resolve the interval.
            continue
        evaluator = _Evaluator(x, point)
        breaks = [
            zero
            for function in switching_functions
            for zero in find_sign_changes(
                partial(evaluator.evaluate_values, function), lower, upper
            )
        ]
        f = partial(evaluator.evaluate_log_and_sign, integrand)
        estimate = estimate_integral(
            f, lower, upper, _QUADRATURE_TOLERANCE, integer=domain.integer, breaks=breaks
        )
        yield point, estimate


class _Evaluator(NamedTuple):
    """Evaluates expressions at arrays of values of `x`, with the other symbols at `point`."""

    x: sp.Symbol
    point: Point

    def evaluate_values(self, expression: sp.Expr, nodes: FloatArray) -> FloatArray:
        values = self.point | {self.x: nodes}
        return evaluate_on_arrays(expression, values, use_mpmath_fallback=True)

    def evaluate_log_and_sign(self, expression: sp.Expr, nodes: FloatArray) -> tuple[Value, Value]:
        """Return log|`expression`| and its sign, without overflow in the factors."""
        evaluate_log = partial(self.evaluate_log_and_sign, nodes=nodes)

        def evaluate_operand(operand: sp.Expr) -> Value:
            # Most operands are leaves, for which the general evaluator's overhead dominates.
            if operand.is_Symbol:
                return nodes if operand == self.x else np.float64(self.point.get(operand, np.nan))
            return (
                np.float64(operand) if operand.is_Number else self.evaluate_values(operand, nodes)
            )

        if expression.is_Mul:
            logs, signs = zip(*map(evaluate_log, expression.args), strict=True)
            return sum(logs), reduce(np.multiply, signs)
        if isinstance(expression, sp.exp):
            return evaluate_operand(expression.exp), 1.0
        if expression.is_Pow:
            (log_base, sign), exponent = (
                evaluate_log(expression.base),
                evaluate_operand(expression.exp),
            )
            return log_base * exponent, np.power(sign, exponent)
        if isinstance(expression, sp.gamma):
            z = evaluate_operand(expression.args[0])
            return special.gammaln(z), special.gammasgn(z)
        if expression.is_Rational:
            log_magnitude = mp.log(abs(mp.mpf(expression.p)) / expression.q)
            return np.float64(log_magnitude), float(sp.sign(expression))
        if isinstance(expression, sp.Piecewise):
            conditions = [evaluate_operand(condition) == 1 for _, condition in expression.args]
            logs, signs = zip(*(evaluate_log(value) for value, _ in expression.args), strict=True)
            return np.select(conditions, logs, -np.inf), np.select(conditions, signs, 1.0)
        values = evaluate_operand(expression)
        return np.log(np.abs(values)), np.where(values < 0, -1.0, 1.0)
