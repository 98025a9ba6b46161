"""The probability mass that a defective distribution has at +infinity."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import sympy as sp

from symmle.algebra.limits.asymptotics import find_upper_limit
from symmle.algebra.simplification.logarithms import expand_log
from symmle.declaration.declaration import Declaration
from symmle.declaration.normalization.numeric_mass import estimate_total, evaluate_bounds
from symmle.declaration.normalization.symbolic_mass import derive_total_mass

_PROBE_COUNT = 10
"""The number of parameter points at which a cumulative hazard is integrated numerically."""


@lru_cache(maxsize=256)
def compute_mass_at_infinity(declaration: Declaration) -> sp.Expr:
    """Return P(X = ∞).

    It is a Piecewise if it is 0 in a part of the parameter space, and contains an Integral or a Sum
    if it has no closed form.
    """
    if not declaration.defective:
        return sp.S.Zero
    limit = _find_survival_limit(declaration)
    if limit is None:
        limit = 1 - derive_total_mass(
            declaration.density, declaration.variables_with_supports, declaration.parameter_region
        )
    return _assign_boundaries_to_zero_cases(limit)


def map_cases(function: Callable[[sp.Expr], sp.Expr], expression: sp.Expr) -> sp.Expr:
    """Return `function` applied to each case of a Piecewise, or to any other `expression`."""
    if not isinstance(expression, sp.Piecewise):
        return function(expression)
    return sp.Piecewise(
        *((map_cases(function, value), condition) for value, condition in expression.args)
    )


def clear_defective_if_proper(declaration: Declaration) -> Declaration:
    """Return `declaration`, with `defective` cleared if its mass at infinity is identically 0."""
    is_proper = declaration.defective and compute_mass_at_infinity(declaration) == 0
    return replace(declaration, defective=False) if is_proper else declaration


def has_finite_cumulative_hazard(declaration: Declaration, rate: sp.Expr) -> bool:
    """Return whether the total of `rate` over the support is finite for some parameter values.

    `rate` is the function whose total up to x is minus the log-survival function.
    """
    if (limit := _find_survival_limit(declaration)) is not None:
        return bool(limit != 0)
    log_rate, region = expand_log(rate, declaration.region), declaration.parameter_region
    axes = declaration.variables_with_supports
    for point in region.points[:_PROBE_COUNT] if region.domains else [{}]:
        lower, upper = evaluate_bounds(declaration.supports[0], point)
        if lower <= upper and estimate_total(log_rate, axes, point).value < math.inf:
            return True
    return False


def _find_survival_limit(declaration: Declaration) -> sp.Expr | None:
    """Return the limit of 1 - cdf at the upper bound, or None if there is no cdf or no limit."""
    if declaration.cdf is None:
        return None
    return find_upper_limit(
        1 - declaration.cdf, *declaration.variables_with_supports[0], declaration.parameter_region
    )


def _assign_boundaries_to_zero_cases(probability: sp.Expr) -> sp.Expr:
    """Return `probability` with the boundary between two cases in the case that is 0.

    The other case, such as exp(a/b) for b < 0, is singular there.
    """
    if not isinstance(probability, sp.Piecewise):
        return probability
    cases = []
    for value, condition in probability.args:
        if isinstance(condition, sp.Lt | sp.Le | sp.Gt | sp.Ge):
            condition = condition.weak if value == 0 else condition.strict
        cases.append((_assign_boundaries_to_zero_cases(value), condition))
    return sp.Piecewise(*cases)
