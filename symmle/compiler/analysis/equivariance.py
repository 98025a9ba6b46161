"""Initial values from a model's equivariance under shifts and scalings of x or log x.

The initial value is a reference point of the parameter space, moved along the parameters' flows
until the distribution has the location and spread of the data.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy as sp

from symmle.algebra.numeric import evaluate_at_point
from symmle.compiler.analysis.density_probe import LEVELS, DensityProbe
from symmle.compiler.analysis.flows import Action, Flows, SymbolicPoint, apply_flows, find_flows
from symmle.compiler.analysis.modality import classify_modality
from symmle.compiler.analysis.support import compute_domain_hull
from symmle.declaration.declaration import Declaration
from symmle.numerics.array_types import FloatArray
from symmle.runtime.distribution.density import Density
from symmle.runtime.plan import Modality, ParameterRole
from symmle.theory.density import derive_log_density

LOCATION, SPREAD = sp.Dummy("location", real=True), sp.Dummy("spread", positive=True)
"""The summaries of the data that `initial_values.compute_location_and_spread` returns."""

_TAIL_PROBABILITY, _MAX_LIGHT_RANGE = 1e-6, 40
"""Tails are heavy if the range between these quantiles exceeds this many interquartile ranges.
The ratio is 7 for a normal and 13 for a logistic distribution."""
_TRUNCATION_CORRECTION = 1.03
"""The quantiles at `LEVELS` omit the tails, so their standard deviation is about 3% too small."""
_MAX_SPREAD_EXPONENT = 2.5
"""A shape that varies as a higher power of the spread is too sensitive to be estimated from it."""
_SIGNIFICANT_DIGITS, _MIN_CONSTANT = 4, 1e-3
"""Measured constants are rounded, and smaller ones set to 0, to keep generated code readable."""


class StartRescaling(NamedTuple):
    """The arguments after theta, and the result, of `ModelMetadata.rescale_start`."""

    arguments: list[tuple[str, list[sp.Symbol]]]
    theta: list[sp.Expr]


class Equivariance(NamedTuple):
    """What shifts and scalings of the data say about fitting a model."""

    start: list[sp.Expr]
    """Each parameter's initial value, in LOCATION and SPREAD."""
    roles: list[ParameterRole]
    is_logarithmic: bool = False
    """The location and spread are those of log x."""
    has_heavy_tails: bool = False
    modality: Modality = Modality.PROBABLY_UNIMODAL
    """What the structure shows, before any trial sample is fitted."""
    start_rescaling: StartRescaling | None = None


class _SpreadTrend(NamedTuple):
    """A shape parameter that varies roughly as a power of the spread."""

    param: sp.Symbol
    exponent: float
    location_slope: float
    """The derivative of the location in the logarithm of the shape."""


@lru_cache(maxsize=16)
def analyze_equivariance(declaration: Declaration, density: Density | None) -> Equivariance:
    """Analyse a model. `density` is its compiled density, or None unless it has one variable."""
    if density is None or not declaration.params:
        start = list(_choose_reference_point(declaration, {}, {}).values())
        return Equivariance(start, [ParameterRole.SHAPE] * len(start))
    with np.errstate(all="ignore"):
        is_logarithmic = _has_positive_scalable_support(declaration) and not declaration.is_discrete
        return _analyze_density(DensityProbe(declaration, density, is_logarithmic))


def _has_positive_scalable_support(declaration: Declaration) -> bool:
    """Return whether x is never negative, and its upper end is infinite or has a parameter."""
    support = declaration.supports[0]
    hull = compute_domain_hull(declaration, support, declaration.data_symbols + declaration.params)
    return bool(float(hull.lower) >= 0 and support.upper.has(sp.oo, *declaration.params))


def _analyze_density(probe: DensityProbe) -> Equivariance:
    declaration = probe.declaration
    shift_flows = {} if declaration.is_discrete else find_flows(probe, Action.SHIFT)
    scale_flows = {} if declaration.is_discrete else find_flows(probe, Action.SCALE)
    if probe.is_logarithmic and not shift_flows:
        scale_flows = {}
    reference = _choose_reference_point(declaration, shift_flows, scale_flows)
    modality = classify_modality(probe, shift_flows, scale_flows)
    rescaling = None if modality is Modality.UNIMODAL else _derive_start_rescaling(probe)
    roles = dict.fromkeys(declaration.params, ParameterRole.SHAPE)
    theta = np.array([float(evaluate_at_point(value, {})) for value in reference.values()])
    quantiles = probe.estimate_quantiles(theta, LEVELS)
    if not (shift_flows or scale_flows) or not np.isfinite(quantiles).all():
        return Equivariance(
            [*reference.values()], [*roles.values()], False, False, modality, rescaling
        )

    has_heavy_tails = _has_heavy_tails(probe, theta)
    centre, spread = _summarize_quantiles(quantiles, has_heavy_tails)
    start, location = reference, _round_constant(centre)
    spread_ratio = SPREAD * _round_constant(1 / spread)
    if not shift_flows:
        scale_factor = (SPREAD + abs(LOCATION)) * _round_constant(1 / (spread + abs(centre)))
    else:
        scale_factor = spread_ratio if scale_flows else sp.S.One
    if not scale_flows and (
        trend := _find_spread_trend(probe, theta, shift_flows, has_heavy_tails)
    ):
        shape_factor = spread_ratio ** _round_constant(trend.exponent)
        start = reference | {trend.param: reference[trend.param] * shape_factor}
        location += _round_constant(trend.location_slope) * sp.log(shape_factor)
        roles[trend.param] = ParameterRole.SCALE
    start = apply_flows(start, scale_flows, sp.log(scale_factor))
    start = apply_flows(start, shift_flows, LOCATION - scale_factor * location)
    values = [
        value.xreplace({number: _round_constant(number) for number in value.atoms(sp.Float)})
        for value in start.values()
    ]
    roles |= dict.fromkeys([*shift_flows, *scale_flows], ParameterRole.SCALE)
    roles |= {
        param: ParameterRole.LOCATION for param, flow in shift_flows.items() if flow.is_additive
    }
    return Equivariance(
        values, [*roles.values()], probe.is_logarithmic, has_heavy_tails, modality, rescaling
    )


def _has_heavy_tails(probe: DensityProbe, theta: FloatArray) -> bool:
    levels = np.array([_TAIL_PROBABILITY, 0.25, 0.75, 1 - _TAIL_PROBABILITY])
    lowest, lower_quartile, upper_quartile, highest = probe.estimate_quantiles(theta, levels)
    return not highest - lowest < _MAX_LIGHT_RANGE * (upper_quartile - lower_quartile)


def _summarize_quantiles(quantiles: FloatArray, has_heavy_tails: bool) -> tuple[float, float]:
    """Return the location and spread that the runtime would find in a sample with `quantiles`."""
    if has_heavy_tails:
        lower, median, upper = np.quantile(quantiles, [0.25, 0.5, 0.75], method="hazen")
        return median, upper - lower
    return quantiles.mean(), _TRUNCATION_CORRECTION * quantiles.std()


def _derive_start_rescaling(probe: DensityProbe) -> StartRescaling | None:
    """Return how the parameters follow the known values' locations and spreads, if they do."""
    declaration = probe.declaration
    point: SymbolicPoint = {param: param for param in declaration.params}
    locations = [sp.Dummy(f"location_{symbol}", real=True) for symbol in declaration.known]
    spreads = [sp.Dummy(f"spread_{symbol}", positive=True) for symbol in declaration.known]
    for j, (location, spread) in enumerate(zip(locations, spreads, strict=True)):
        shift_flows, scale_flows = (find_flows(probe, action, j) for action in Action)
        scale_factor = spread if shift_flows else spread + abs(location)
        point = apply_flows(point, scale_flows, sp.log(scale_factor))
        point = apply_flows(point, shift_flows, location)
    if list(point) == list(point.values()):
        return None
    return StartRescaling([("locations", locations), ("spreads", spreads)], list(point.values()))


def _find_spread_trend(
    probe: DensityProbe, theta: FloatArray, shift_flows: Flows, has_heavy_tails: bool
) -> _SpreadTrend | None:
    """Return the trend near `theta` of the only shift-invariant parameter, if that is positive."""
    declaration = probe.declaration
    indices = [i for i, param in enumerate(declaration.params) if param not in shift_flows]
    if len(indices) != 1:
        return None
    domain = declaration.domains[indices[0]]
    if (domain.lower, domain.upper) != (0, sp.oo) or domain.integer:
        return None
    # The three trial values of the shape are a factor of 4 apart.
    factors = np.where(np.arange(len(theta)) == indices[0], np.c_[[0.5, 2, 8]], 1)
    summaries = [
        _summarize_quantiles(probe.estimate_quantiles(theta * factor, LEVELS), has_heavy_tails)
        for factor in factors
    ]
    locations, spreads = np.transpose(summaries)
    exponents = np.log(4) / np.diff(np.log(spreads))
    if not (abs(exponents).max() < _MAX_SPREAD_EXPONENT and exponents.prod() > 0):
        return None
    location_slope = (locations[2] - locations[0]) / np.log(16)
    return _SpreadTrend(declaration.params[indices[0]], exponents.mean(), location_slope)


def _choose_reference_point(
    declaration: Declaration, shift_flows: Flows, scale_flows: Flows
) -> SymbolicPoint:
    """Return a typical interior point. A shape avoids 0 and 1, where families often degenerate."""
    point: SymbolicPoint = {}
    generic_point = declaration.parameter_region.points[0]
    known = {symbol: _round_constant(generic_point[symbol]) for symbol in declaration.known}
    for param, declared_domain in zip(declaration.params, declaration.domains, strict=True):
        domain = declared_domain.substitute_symbols(point | known)
        lower, upper = domain.lower, domain.upper
        offset = 1 if param in shift_flows | scale_flows else 2
        # A parameter of the support stays small, so that the initial support contains the data.
        is_in_support = any(param in support.free_symbols for support in declaration.supports)
        admits_one_tenth = lower.is_extended_negative and (10 * upper - 1).is_extended_positive
        if domain.is_bounded:
            midpoint = (lower + upper) / 2
            point[param] = midpoint if midpoint != 0 else upper / 10
        elif (lower.is_finite or upper.is_finite) and not (is_in_support and admits_one_tenth):
            point[param] = lower + offset if lower.is_finite else upper - offset
        elif (param in shift_flows and shift_flows[param].is_additive) or (
            declaration.known and _is_finite_at_zero(declaration, param)
        ):
            point[param] = sp.S.Zero
        else:
            point[param] = sp.Rational(1, 10 if param in shift_flows or is_in_support else 1)
    return point


def _is_finite_at_zero(declaration: Declaration, param: sp.Symbol) -> bool:
    value = evaluate_at_point(
        derive_log_density(declaration), declaration.region.points[0] | {param: 0}
    )
    return bool(abs(value) < float("inf"))


def _round_constant(value: float) -> sp.Expr:
    if not abs(value) > _MIN_CONSTANT:
        return sp.S.Zero
    return sp.Float(f"{float(value):.{_SIGNIFICANT_DIGITS}g}", 17)
