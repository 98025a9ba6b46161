"""The kernel that checks a density's total at the estimate, for the models that need it.

The total is analytic in the parameters between the formula's branch conditions. It can therefore
be 1 at generic points and not elsewhere only if the formula's constants define another scale, as
in exp(-x/m)/m on [0, 365], or if a branch is never taken. A model needs no check at the estimate
if its total is 1 at probe points that cover those scales and branches.
"""

import math
import random
from dataclasses import replace

import numpy as np
import sympy as sp

from symmle.algebra.arrays import evaluate_on_arrays
from symmle.algebra.breakpoints import solve_breakpoints
from symmle.algebra.domain import Domain
from symmle.algebra.numeric import Point
from symmle.algebra.simplification.logarithms import expand_log
from symmle.compiler.ir import KernelIR
from symmle.compiler.kernels.builder import KernelBuilder, load_kernel_ir
from symmle.compiler.passes.support_endpoint import build_kernel_log_density
from symmle.declaration.declaration import Declaration
from symmle.declaration.normalization.components import split_components
from symmle.declaration.validation import check_totals, describe_wrong_total
from symmle.numerics.array_types import FloatArray
from symmle.numerics.quadrature.total_mass import TOTAL_TOLERANCE
from symmle.runtime.estimators.normalization_check import NormalizationCheck
from symmle.theory.density import derive_log_density

_MAX_VARIABLES = 4
"""Cubature over more variables is too slow."""
_MAX_UNIT_SCALE = 4
"""The region's own points cover constants between this and its reciprocal."""
_MAX_SCALE = 1e100
"""Its square is still a finite double."""
_POINTS_PER_SCALE = 8
_POINTS_PER_EQUALITY = 3
_QUADRATURE_POINT_COUNT = 2
"""A density that contains a quadrature is slow to integrate, so it is checked at few points."""
_DECISIVE_POINT_COUNT = 3
"""A wrong total at one of the region's first points, which are moderate, rejects the model."""
_MIN_VERIFIED_FRACTION = 0.75
"""Doubles cannot resolve the density at some extreme points."""


def build_normalization_kernel(declaration: Declaration) -> KernelIR | None:
    """Return the `NormalizationCheck`, or None if the model is exempt from it.

    Raises a ModelError if the compiled density, unlike the declared one, shows a wrong total.
    """
    variable_count = len(declaration.variables)
    if declaration.is_normalized or not 0 < variable_count <= _MAX_VARIABLES:
        return None
    if variable_count > 1:
        return None if _is_exempt_joint_density(declaration) else _build_kernel(declaration)
    kernel_ir = _build_kernel(declaration)
    kernel: NormalizationCheck = load_kernel_ir(kernel_ir)
    points = declaration.parameter_region.points[: None if kernel.argument_names else 1]
    if kernel.has_quadrature:
        kernel.check_points(_stack_points(declaration, points[:_QUADRATURE_POINT_COUNT]), None)
        return kernel_ir
    base_count = len(points)
    reduced, offsets = _remove_offsets(declaration)
    points += _draw_extra_points(reduced)
    for param, offset in reversed(offsets):
        points = tuple(p | {param: p[param] - float(evaluate_on_arrays(offset, p))} for p in points)
    args = _stack_points(declaration, points)
    deviations = kernel.compute_deviations(args)
    if (deviations[:_DECISIVE_POINT_COUNT] > TOTAL_TOLERANCE).any():
        kernel.check_points(args[:, :_DECISIVE_POINT_COUNT], None)
    verified = [points[index] for index in np.flatnonzero(deviations <= TOTAL_TOLERANCE)]
    # A deviation of exactly 1 is a total of 0: the quadrature did not find the mass.
    suspects = np.flatnonzero((deviations > TOTAL_TOLERANCE) & (deviations != 1))
    is_exempt = (
        len(verified) >= _MIN_VERIFIED_FRACTION * len(points)
        and _are_branches_covered(declaration, verified)
        and (suspects < base_count).all()  # mpmath can take minutes at the extra points.
        and not any(kernel.find_wrong_total(args[:, index], None) for index in suspects)
    )
    return None if is_exempt else kernel_ir


def _build_kernel(declaration: Declaration) -> KernelIR:
    docstring = "Checks that the density's total is 1 at the estimate."
    builder = KernelBuilder(
        declaration, "normalization", NormalizationCheck, docstring, supports_multiprecision=True
    )
    variables, region = declaration.variables, declaration.region
    args = declaration.params + declaration.known
    components = split_components(declaration.density, variables, region)
    logarithms = [build_kernel_log_density(declaration)]
    if len(components) > 1:
        logarithms = [expand_log(component, region) for component in components]
        builder.set_attribute("component_count", len(components))
    builder.set_attribute("argument_names", tuple(symbol.name for symbol in args))
    builder.set_attribute("integer", tuple(support.integer for support in declaration.supports))
    builder.set_attribute("message", describe_wrong_total(declaration))
    if declaration.defective:
        builder.set_attribute("defective", True)
    if declaration.density.has(sp.Integral, sp.Sum):
        builder.set_attribute("has_quadrature", True)
    builder.add_formula("log_components", [*variables, *args], logarithms)
    ends = [[support.lower, support.upper] for support in declaration.supports]
    builder.add_formula("support_ends", [*variables, *args], ends)
    if len(variables) == 1:
        builder.add_formula(
            "breaks", args, solve_breakpoints(derive_log_density(declaration), variables[0], region)
        )
    return builder.build_ir()


def _is_exempt_joint_density(declaration: Declaration) -> bool:
    """Cubature is too slow for further probe points, so only the declaration's are used."""
    deviations = abs(np.array(check_totals(declaration)) - 1)
    return bool(
        (deviations <= TOTAL_TOLERANCE).sum() > 1
        and not (deviations > TOTAL_TOLERANCE).any()
        and not _find_scales(declaration)
        and not _find_branch_conditions(declaration)
    )


def _stack_points(declaration: Declaration, points: tuple[Point, ...]) -> FloatArray:
    symbols = declaration.params + declaration.known
    return np.array([[point[symbol] for symbol in symbols] for point in points], float).T


def _remove_offsets(
    declaration: Declaration,
) -> tuple[Declaration, list[tuple[sp.Symbol, sp.Expr]]]:
    """Replace each linear predictor a + offset by its intercept a, where a is any real number.

    This change of parameters is one-to-one, and keeps exp(a + b*(z - 2000)) finite at the probes.
    """
    density, offsets = declaration.density, []
    in_domains = set().union(*(domain.free_symbols for _, domain in declaration.region.domains))
    for param, domain in zip(declaration.params, declaration.domains, strict=True):
        if domain != Domain() or param in in_domains:
            continue
        for total in sp.ordered(density.atoms(sp.Add)):
            sign = (param in total.args) - (-param in total.args)
            terms = [term for term in total.args if not term.has(param, *declaration.variables)]
            if sign and terms:
                shifted = density.xreplace({param: param - sign * sp.Add(*terms)})
                if len(shifted.free_symbols) < len(density.free_symbols):
                    density = shifted
                    offsets.append((param, sign * sp.Add(*terms)))
                    break
    return replace(declaration, density=density), offsets


def _find_scales(declaration: Declaration) -> list[float]:
    """Return powers of the most extreme constant, since a parameter may be a rate or a variance."""
    domains = [domain for _, domain in declaration.region.domains]
    formulas = sp.Tuple(
        declaration.density,
        *(domain.lower for domain in domains),
        *(domain.upper for domain in domains),
    )
    sizes = [abs(float(number)) for number in formulas.atoms(sp.Number)]
    largest = max((max(size, 1 / size) for size in sizes if 0 < size < math.inf), default=1)
    if largest <= _MAX_UNIT_SCALE:
        return []
    return [min(largest, _MAX_SCALE) ** exponent for exponent in (1, -1, 2, -2)]


def _draw_extra_points(declaration: Declaration) -> tuple[Point, ...]:
    """Return points at the constants' scales, and points that satisfy each equality condition."""
    region, rng = declaration.parameter_region, random.Random(0)
    points = [
        dict(region.draw_point(rng, 2.0, scale))
        for scale in _find_scales(declaration)
        for _ in range(_POINTS_PER_SCALE)
    ]
    for condition in _find_branch_conditions(declaration):
        if isinstance(condition, (sp.Eq, sp.Ne)) and condition.lhs.is_Symbol:
            points += [
                point | {condition.lhs: float(evaluate_on_arrays(condition.rhs, point))}
                for point in region.points[:_POINTS_PER_EQUALITY]
            ]
    return tuple(point for point in points if len(point) == len(region.domains))


def _find_branch_conditions(declaration: Declaration) -> list[sp.Basic]:
    """Return the density's conditions that involve only parameters and known values."""
    conditions = declaration.density.atoms(sp.core.relational.Relational)
    return list(sp.ordered(c for c in conditions if not c.has(*declaration.variables)))


def _are_branches_covered(declaration: Declaration, points: list[Point]) -> bool:
    return all(
        len({bool(evaluate_on_arrays(condition, point)) for point in points}) == 2
        for condition in _find_branch_conditions(declaration)
    )
