"""The confirmation, with a bound on rounding error, of a total that seems to be wrong."""

import math
from dataclasses import replace

import numpy as np
import sympy as sp

from symmle.algebra.arrays import evaluate_on_arrays
from symmle.algebra.numeric import Point, evaluate_at_point, mp
from symmle.algebra.region import Region
from symmle.algebra.simplification.logarithms import expand_log
from symmle.declaration.declaration import Declaration, SymbolDomains
from symmle.declaration.normalization.components import split_components
from symmle.declaration.normalization.numeric_mass import (
    MAX_LOG_TOTAL,
    UnivariateIntegral,
    build_joint_function,
    to_numeric_axes,
)
from symmle.numerics.quadrature.product_rule import build_product_rule, estimate_joint_integral
from symmle.numerics.quadrature.total_mass import (
    TotalMass,
    add_masses,
    bound_joint_mass,
    measure_mass,
)

# Enough for a difference that cancels far more digits than a double has.
_DIGITS = 60
# The sizes of the rules on which rounding error is sampled, and on which a peak is sought.
_ROUNDING_RULE_SIZE = 20_000
_PEAK_RULE_SIZE = 500
# The rule is coarse, so its largest term may be well below the total.
_MIN_OVERFLOWING_LOG_PEAK = MAX_LOG_TOTAL - 60
# A peak is interior if the log-masses at both ends are this far below it.
_MIN_LOG_PEAK_HEIGHT = 20


def measure_total(density: sp.Expr, axes: SymbolDomains, region: Region, point: Point) -> TotalMass:
    """Return the total of `density` over `axes`, with an error bound.

    `region` contains every symbol, and `point` gives the values of all but those of `axes`.
    """
    components = split_components(density, [variable for variable, _ in axes], region)
    measure = _measure_univariate_mass if len(axes) == 1 else _measure_joint_mass
    return add_masses([measure(expand_log(term, region), axes, point) for term in components])


@np.errstate(all="ignore")
def has_overflowing_total(declaration: Declaration, point: Point) -> bool:
    """Return whether a univariate density has an interior peak so high that its total overflows."""
    if len(declaration.variables_with_supports) != 1:
        return False
    ((variable, domain),) = declaration.variables_with_supports
    axes = to_numeric_axes(((variable, replace(domain, integer=False)),), point)
    (x,), log_weights = build_product_rule(axes, _PEAK_RULE_SIZE)
    log_density = expand_log(declaration.density, declaration.region)
    nodes = point | {variable: x.round() if domain.integer else x}
    log_masses = (evaluate_on_arrays(log_density, nodes) + log_weights)[log_weights > -np.inf]
    peak = np.nanmax(log_masses, initial=-np.inf)
    return bool(
        _MIN_OVERFLOWING_LOG_PEAK < peak < np.inf
        and (log_masses[[0, -1]] < peak - _MIN_LOG_PEAK_HEIGHT).all()
    )


def evaluate_precisely(expression: sp.Expr, point: Point) -> float:
    """Return `expression` at `point`, evaluated in multiprecision and rounded to a double.

    The result is NaN if an exponent overflows a double, since mpmath's cost grows with its size.
    """
    exponents = (power.exp for power in expression.atoms(sp.exp, sp.Pow))
    if any(np.isinf(evaluate_on_arrays(exponent, point)) for exponent in exponents):
        return math.nan
    with mp.workdps(_DIGITS):
        return float(evaluate_at_point(expression, point))


def _measure_univariate_mass(log_density: sp.Expr, axes: SymbolDomains, point: Point) -> TotalMass:
    integral = UnivariateIntegral.from_axes(log_density, axes, point)
    return measure_mass(
        integral.evaluate_log_integrand,
        lambda x: evaluate_precisely(integral.log_integrand, point | {integral.variable: x}),
        *integral.bounds,
        integral.domain.integer,
        integral.breakpoints,
    )


def _measure_joint_mass(log_density: sp.Expr, axes: SymbolDomains, point: Point) -> TotalMass:
    numeric_axes = to_numeric_axes(axes, point)
    log_f = build_joint_function(evaluate_on_arrays, log_density, axes, point)
    return bound_joint_mass(
        *estimate_joint_integral(log_f, numeric_axes),
        log_f,
        build_joint_function(evaluate_precisely, log_density, axes, point),
        build_product_rule(numeric_axes, _ROUNDING_RULE_SIZE),
    )
