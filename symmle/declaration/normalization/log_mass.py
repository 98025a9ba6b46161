"""The logarithm of a prior's total, by quadrature. The total may be outside a double's range."""

import math

import numpy as np
import sympy as sp

from symmle.algebra.arrays import evaluate_on_arrays
from symmle.algebra.breakpoints import locate_linear_zeros
from symmle.algebra.numeric import Point
from symmle.algebra.region import Region
from symmle.algebra.simplification.logarithms import expand_log
from symmle.declaration.declaration import SymbolDomains
from symmle.declaration.normalization.numeric_mass import estimate_total, evaluate_bounds
from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Value
from symmle.numerics.quadrature.adaptive import compute_log_integral
from symmle.numerics.quadrature.mesh import PANEL_TOLERANCE

# The largest relative error of an accepted total.
_RELATIVE_TOLERANCE = 1e-6
# A product rule over more axes is too coarse for that tolerance.
_MAX_AXES = 3
# Each level of nested adaptive quadrature multiplies the work by about a thousand.
_MAX_ADAPTIVE_AXES = 2
# The mass beyond this value of the outer variable must be negligible.
_TAIL_CUTOFF = 1e40
_NO_KNOWN_VALUES = Region(())


def compute_log_mass(
    density: sp.Expr, axes: SymbolDomains, point: Point, known: Region = _NO_KNOWN_VALUES
) -> float:
    """Return the logarithm of the total of `density` over `axes`; NaN if divergent or unresolved.

    `known` is the region of the known values, and `point` gives their values.
    """
    if len(axes) > _MAX_AXES:
        return math.nan
    log_density = expand_log(density, Region(known.domains + axes))
    constants = [term for term in sp.Add.make_args(log_density) if term.is_number]
    log_density, log_constant = log_density - sp.Add(*constants), float(sp.Add(*constants))
    total, error = estimate_total(log_density, axes, point, tolerance=PANEL_TOLERANCE)
    if error < _RELATIVE_TOLERANCE * total < math.inf:
        return math.log(total) + log_constant
    if len(axes) > _MAX_ADAPTIVE_AXES:
        return math.nan
    with np.errstate(all="ignore"):
        return _integrate_nested(log_density, axes, point) + log_constant


def _integrate_nested(log_density: sp.Expr, axes: SymbolDomains, point: Point) -> float:
    """Return the log-total over one or two `axes`, on meshes that span the range of doubles."""
    (outer, domain), inner_axes = axes[0], axes[1:]
    terms = sp.Add.make_args(log_density)
    inner_part = sp.Add(*(term for term in terms if term.has(*(x for x, _ in inner_axes))))
    outer_part = log_density - inner_part

    def integrate_inner(value: FloatArray) -> Value:
        if not inner_axes:
            return 0.0
        ((inner, inner_domain),) = inner_axes
        lower, upper = (
            evaluate_on_arrays(bound, point | {outer: value})
            for bound in (inner_domain.lower, inner_domain.upper)
        )
        return compute_log_integral(
            lambda y, x: evaluate_on_arrays(inner_part, point | {outer: x, inner: y}),
            lower,
            upper,
            [value],
            integer=inner_domain.integer,
        )

    def integrate_outer(lower: float, upper: float) -> float:
        log_total = compute_log_integral(
            lambda x: evaluate_on_arrays(outer_part, point | {outer: x}) + integrate_inner(x),
            lower,
            upper,
            [],
            integer=domain.integer,
            breaks=locate_linear_zeros(outer_part, outer, point),
        )
        return float(log_total)

    lower, upper = evaluate_bounds(domain, point)
    log_total = integrate_outer(lower, upper)
    if inner_axes:
        # The outer rule counts a divergent or unresolved inner integral as 0. So the inner one
        # must converge at typical points, and the far tails must be negligible.
        probes = np.array(
            [p[outer] for p in Region(((outer, domain.substitute_symbols(point)),)).points]
        )
        truncated = integrate_outer(max(lower, -_TAIL_CUTOFF), min(upper, _TAIL_CUTOFF))
        if (
            np.isnan(integrate_inner(probes)).any()
            or abs(truncated - log_total) > _RELATIVE_TOLERANCE
        ):
            return math.nan
    return log_total
