"""Numerical checks, at several parameter points, that a declaration defines a distribution.

An error is raised only on conclusive evidence: a point that doubles cannot resolve is skipped.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
import sympy as sp

from symmle.algebra.arrays import evaluate_on_arrays
from symmle.algebra.numeric import Point, evaluate_at_point
from symmle.algebra.region import Region
from symmle.algebra.simplification.logarithms import expand_log
from symmle.declaration.declaration import Declaration, SymbolDomains
from symmle.declaration.normalization.numeric_mass import (
    TotalEstimate,
    build_grid,
    estimate_total,
    evaluate_bounds,
)
from symmle.declaration.normalization.total_verification import (
    evaluate_precisely,
    has_overflowing_total,
    measure_total,
)
from symmle.errors import ModelError
from symmle.numerics.quadrature.total_mass import ERROR_SAFETY_FACTOR, TOTAL_TOLERANCE

_TOTAL_POINT_INDICES = (0, 1, 2, 9, 18)
"""The sample points of the parameter region, from moderate to extreme, that test the total."""
_MAX_SCALE = 1e20
"""A power in the density beyond this, or below its reciprocal, exceeds the quadrature's range."""

_SIGN_PROBE_COUNT = 12
"""The number of joint sample points at which the sign is tested."""
_SIGN_GRID_SIZE, _MAX_GRID_DIMENSION = 500, 8
"""The sign is also tested on a grid of about this size, if that allows two nodes per variable."""
_GRID_LOG_EXTENT = 12
"""The range of a grid, as in `build_grid`; rounding error dominates further into the tails."""
_RELATIVE_NOISE = 1e-9
"""A negative value smaller in magnitude than this fraction of the maximum is cancellation error."""
_NEGATIVE_THRESHOLD, _NEGATIVE_RADICAND_THRESHOLD = -1e-20, -1e-40
"""A multiprecision value between these and 0 may be rounding error."""
_PRECISION_TOLERANCE = 1e-3
"""A value that differs by more than this fraction between two precisions is rounding error."""

_CDF_PROBE_COUNT = 2
"""The number of parameter points at which a declared cdf must start at 0."""
_CDF_GRID_SIZE = 15
"""The number of nodes among which the one nearest to the median is chosen."""


@lru_cache(maxsize=256)
def validate_declaration(declaration: Declaration) -> None:
    """Raise a ModelError unless `declaration` defines a distribution at every probe point.

    Each parameter must occur, the density and the prior must be real and non-negative, the
    density's total must be 1, and a declared cdf must start at 0.
    """
    used_symbols = declaration.density.free_symbols.union(
        *(support.free_symbols for support in declaration.supports)
    )
    if unused_params := [param for param in declaration.params if param not in used_symbols]:
        raise ModelError(f"the parameter {unused_params[0]} does not appear in the model")
    region = declaration.parameter_region
    if declaration.prior is not None:
        check_sign("the prior", declaration.prior, region.domains, Region(()))
    if not declaration.variables:
        check_sign("the likelihood", declaration.density, region.domains, Region(()))
        return
    subject = _describe_density(declaration)
    check_sign(subject, declaration.density, declaration.variables_with_supports, region)
    check_totals(declaration)
    if declaration.cdf is not None:
        _check_cdf_offset(declaration)


@lru_cache(maxsize=256)
def check_totals(declaration: Declaration) -> list[float]:
    """Return the density's total at each probe point, or NaN where it is inconclusive.

    Raise a ModelError if an independent, error-bounded measurement confirms a wrong total.
    """
    values, axes = [], declaration.variables_with_supports
    for point, estimate in _estimate_totals(declaration, expected=1):
        values.append(value := _get_conclusive_value(estimate, 1))
        if not abs(value - 1) > TOTAL_TOLERANCE or (declaration.defective and value < 1):
            continue
        total = measure_total(declaration.density, axes, declaration.region, point)
        if total.is_inconsistent_with(1) and not (declaration.defective and total.value < 1):
            subject, support, remedy = describe_wrong_total(declaration)
            total_text = f"{value:.6g}" if total.is_lower_bound else str(total)
            has_cdf = declaration.cdf is not None
            has_offset = has_cdf and _find_cdf_offset(declaration, point)
            if total_text == "inf" or has_offset or (has_cdf and total.value > 1):
                remedy = ""
            raise ModelError(
                f"{subject} {total_text} {support}{format_point(point)}, not 1{remedy}"
            )
    return values


def describe_wrong_total(declaration: Declaration) -> tuple[str, str, str]:
    """Return the error message's parts: before the total, before the point, and after the point."""
    verb = "sums" if declaration.is_discrete else "integrates"
    remedy = "; normalize=True derives a missing constant"
    if declaration.cdf is not None and declaration.supports[0].upper.has(sp.oo):
        remedy = (
            "; defective=True accepts a cdf whose limit is below 1, and normalize=True rescales it"
        )
    supports = " × ".join(map(str, declaration.supports))
    return f"{_describe_density(declaration)} {verb} to", f"over {supports}", remedy


def check_sign(
    subject: str, expression: sp.Expr, axes: SymbolDomains, outer_region: Region
) -> None:
    """Raise a ModelError if `expression` is identically 0, or negative or not real at a point.

    The points form a grid over `axes` at each sample point of `outer_region`, which contains the
    other symbols. `subject` names the expression in the message.
    """
    if expression == 0:
        raise ModelError(f"{subject} is zero everywhere")
    joint_region = Region((*outer_region.domains, *axes))
    if not joint_region.points:
        domains = ", ".join(f"{symbol} in {domain}" for symbol, domain in joint_region.domains)
        raise ModelError(f"no values satisfy {domains}")
    factors = sp.Mul.make_args(expression)
    expression = sp.Mul(*(factor for factor in factors if not factor.has(sp.Integral, sp.Sum)))
    for point in joint_region.points[:_SIGN_PROBE_COUNT]:
        if not evaluate_on_arrays(expression, point) >= 0:
            _check_sign_precisely(subject, expression, point)
    if not 0 < len(axes) <= _MAX_GRID_DIMENSION:
        return
    for point in outer_region.points:
        nodes, is_inside = build_grid(axes, point, _SIGN_GRID_SIZE, _GRID_LOG_EXTENT)
        values = np.where(is_inside, evaluate_on_arrays(expression, nodes), 0)
        if (values < -_RELATIVE_NOISE * np.max(values, where=np.isfinite(values), initial=0)).any():
            index = np.nanargmin(values)
            minimizer = {
                symbol: np.broadcast_to(x, values.shape).flat[index] for symbol, x in nodes.items()
            }
            _check_sign_precisely(subject, expression, minimizer)


def find_divergent_point(declaration: Declaration) -> Point | None:
    """Return a probe point at which the density's total is infinite, or None.

    A scale beyond the quadrature's range resembles divergence, so such points are skipped.
    """
    powers = declaration.density.atoms(sp.exp, sp.Pow)
    scales = [power for power in powers if not power.has(*declaration.variables)]
    for point, estimate in _estimate_totals(declaration):
        magnitudes = (abs(evaluate_on_arrays(scale, point)) for scale in scales)
        is_moderate = all(1 / _MAX_SCALE < magnitude < _MAX_SCALE for magnitude in magnitudes)
        is_infinite = is_moderate and estimate.value == math.inf
        if is_infinite and not has_overflowing_total(declaration, point):
            return point
    return None


def format_point(point: Point) -> str:
    """Return the clause " at a = 1, b = 2" for an error message, or "" if `point` is empty."""
    values = ", ".join(f"{symbol} = {value:.6g}" for symbol, value in point.items())
    return f" at {values}" if values else ""


def _describe_density(declaration: Declaration) -> str:
    return "the density" if declaration.cdf is None else "the density that the cdf implies"


def _estimate_totals(
    declaration: Declaration, expected: float = math.nan
) -> Iterator[tuple[Point, TotalEstimate]]:
    """Yield a few parameter points, each with the density's total as `estimate_total` gives it."""
    log_density = expand_log(declaration.density, declaration.region)
    axes, region = declaration.variables_with_supports, declaration.parameter_region
    for index, point in enumerate(region.points if region.domains else [{}]):
        lower, upper = evaluate_bounds(declaration.supports[0], point)
        if index in _TOTAL_POINT_INDICES and lower <= upper:
            yield point, estimate_total(log_density, axes, point, expected)


def _get_conclusive_value(total: TotalEstimate, expected: float) -> float:
    """Return the total if it equals `expected` or differs from it significantly, and else NaN."""
    deviation = abs(total.value - expected)
    error_bound = TOTAL_TOLERANCE + ERROR_SAFETY_FACTOR * total.error
    return math.nan if TOTAL_TOLERANCE < deviation <= error_bound else total.value


def _check_sign_precisely(subject: str, expression: sp.Expr, point: Point) -> None:
    """Raise a ModelError if multiprecision shows `expression` negative or not real at `point`."""
    value = evaluate_precisely(expression, point)
    if value < _NEGATIVE_THRESHOLD and math.isclose(
        value, evaluate_at_point(expression, point), rel_tol=_PRECISION_TOLERANCE
    ):
        raise ModelError(f"{subject} is negative{format_point(point)}: it is {value:.6g}")
    if math.isnan(value) and _has_negative_radicand(expression, point):
        raise ModelError(f"{subject} has no real value{format_point(point)}")


def _has_negative_radicand(expression: sp.Expr, point: Point) -> bool:
    """Return whether a root, logarithm or incomplete gamma has a negative argument at `point`."""
    if isinstance(expression, sp.Piecewise):
        branches = (pair.expr for pair in expression.args if evaluate_on_arrays(pair.cond, point))
        return _has_negative_radicand(next(branches, sp.S.Zero), point)
    radicand = sp.S.Zero
    if isinstance(expression, sp.log) or (expression.is_Pow and not expression.exp.is_integer):
        radicand = expression.args[0]
    elif isinstance(expression, (sp.lowergamma, sp.uppergamma)):
        radicand = radicand if expression.args[0].is_integer else expression.args[1]
    if (
        evaluate_on_arrays(radicand, point) < 0
        and evaluate_precisely(radicand, point) < _NEGATIVE_RADICAND_THRESHOLD
    ):
        return True
    return any(_has_negative_radicand(argument, point) for argument in expression.args)


def _check_cdf_offset(declaration: Declaration) -> None:
    """Raise a ModelError if the declared cdf does not start at 0."""
    for point in declaration.parameter_region.points[:_CDF_PROBE_COUNT]:
        if (offset := _find_cdf_offset(declaration, point)) is not None:
            upper_text, expected = (
                ("", "0") if declaration.defective else (f" to {offset + 1:.6g}", "0 to 1")
            )
            raise ModelError(f"the cdf runs from {offset:.6g}{upper_text}, not from {expected}")


def _find_cdf_offset(declaration: Declaration, point: Point) -> float | None:
    """Return the cdf's value at the lower bound of the support if it is provably not 0, else None.

    It is the cdf near the median, minus the density's total up to there.
    """
    ((variable, support),) = declaration.variables_with_supports
    assert declaration.cdf is not None
    log_density = expand_log(declaration.density, declaration.region)
    nodes, is_inside = build_grid(((variable, support),), point, _CDF_GRID_SIZE, _GRID_LOG_EXTENT)
    values = evaluate_on_arrays(declaration.cdf, nodes)
    index = np.argmin(np.where(is_inside & np.isfinite(values), abs(values - 0.5), np.inf))
    x, value = nodes[variable][index], float(values[index])
    if not support.integer and x <= evaluate_bounds(support, point)[0]:
        return None  # Doubles cannot resolve the distance from the lower bound.
    lower_tail = ((variable, replace(support, upper=sp.Rational(x))),)
    estimate = estimate_total(log_density, lower_tail, point, expected=value)
    if not abs(_get_conclusive_value(estimate, value) - value) > TOTAL_TOLERANCE:
        return None
    value = evaluate_precisely(declaration.cdf, point | {variable: x})
    total = measure_total(declaration.density, lower_tail, declaration.region, point)
    return value - total.value if total.is_inconsistent_with(value) else None
