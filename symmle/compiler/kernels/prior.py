"""The attributes and methods that describe the prior in a kernel."""

import math

import sympy as sp

from symmle.algebra.breakpoints import solve_breakpoints
from symmle.compiler.kernels.builder import KernelBuilder
from symmle.declaration.declaration import Declaration
from symmle.declaration.priors import compute_conditionals, resolve_prior
from symmle.theory.method import Penalty
from symmle.theory.methods.mle import derive_order_statistic_estimates
from symmle.theory.objectives.message_length import get_lattice_constant

_MAX_KINK_COMBINATIONS = 256
"""The runtime minimises once for each combination of the parameters' kinks."""


def add_prior_attributes(builder: KernelBuilder) -> None:
    """Set the attributes of a `runtime.estimators.prior.PriorKernel`."""
    declaration = builder.declaration
    density, is_proper, _ = resolve_prior(declaration)
    builder.set_attribute("prior", str(density))
    builder.set_attribute("proper", is_proper)
    if indices := tuple(
        index for index, symbol in enumerate(declaration.known) if density.has(symbol)
    ):
        builder.set_attribute("hyperparameter_indices", indices)


def add_message_prior(builder: KernelBuilder, penalty: Penalty) -> None:
    """Add the description of the prior that a `MessageLengthKernel` with `penalty` needs."""
    declaration = builder.declaration
    add_prior_attributes(builder)
    expressions = [penalty.expression, *(value for _, value in penalty.definitions)]
    if any(
        expression.has(*derive_order_statistic_estimates(declaration)) for expression in expressions
    ):
        builder.set_attribute("uses_order_statistics", False)
    kinks = [_find_kinks(declaration, param) for param in declaration.params]
    if 1 < math.prod(len(values) + 1 for values in kinks) <= _MAX_KINK_COMBINATIONS:
        builder.add_formula("compute_prior_breakpoints", declaration.known, kinks)
    if not (resolve_prior(declaration).is_proper and declaration.params):
        return
    log_densities, pivots = map(list, zip(*compute_conditionals(declaration), strict=True))
    arguments = [("theta", declaration.params), *declaration.known]
    builder.set_attribute("lattice_constant", float(get_lattice_constant(len(declaration.params))))
    builder.add_formula("evaluate_log_conditionals", arguments, log_densities)
    if pivots != list(declaration.params):
        builder.add_formula("evaluate_pivots", arguments, pivots)


def _find_kinks(declaration: Declaration, param: sp.Symbol) -> list[sp.Expr]:
    """Return the prior's kinks in `param` that do not depend on other parameters."""
    points = solve_breakpoints(
        resolve_prior(declaration).density, param, declaration.parameter_region
    )
    return [point for point in points if not point.has(*declaration.params)]
