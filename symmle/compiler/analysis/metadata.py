"""Generation of a model's `ModelMetadata`: its columns, parameter bounds and initial values."""

from contextlib import suppress

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.reductions import Median, SampleMaximum, SampleMinimum
from symmle.compiler.analysis.equivariance import LOCATION, SPREAD, analyze_equivariance
from symmle.compiler.analysis.smoothness import solve_kinks
from symmle.compiler.analysis.support import (
    MAXIMUM,
    MINIMUM,
    compute_domain_hull,
    derive_parameter_bounds,
    find_order_statistic_estimates,
)
from symmle.compiler.ir import KernelIR
from symmle.compiler.kernels.builder import Formulas, KernelBuilder
from symmle.compiler.kernels.likelihood import is_support_decided_by_extremes
from symmle.compiler.kernels.normalization import build_normalization_kernel
from symmle.compiler.passes.differentiation import Differentiator, NotDifferentiableError
from symmle.declaration.declaration import Declaration
from symmle.errors import ModelError
from symmle.runtime.distribution.density import Density
from symmle.runtime.kernel_names import KernelName
from symmle.runtime.metadata import Column, ModelMetadata, Parameter
from symmle.theory.regularity import analyze_regularity, find_period

_MEDIAN = sp.Dummy("median", real=True)


def build_metadata_kernel(declaration: Declaration, density: Density | None) -> KernelIR:
    """Return the model's `ModelMetadata` subclass.

    `density` is the compiled density, or None unless the model has exactly one variable.
    """
    normalization = build_normalization_kernel(declaration)
    builder = KernelBuilder(
        declaration,
        KernelName.METADATA,
        ModelMetadata,
        "The parameters, the columns and initial values.",
        supports_multiprecision=True,
    )
    periods = [find_period(declaration, param) for param in declaration.params]
    bounds = derive_parameter_bounds(declaration, periods)
    params = [
        Parameter(param.name, lower != -sp.oo, upper != sp.oo, domain.integer, period)
        for param, domain, (lower, upper), period in zip(
            declaration.params, declaration.domains, bounds, periods, strict=True
        )
    ]
    domains = declaration.supports + declaration.known_domains
    columns = [
        _describe_column(declaration, symbol, domain)
        for symbol, domain in zip(declaration.data_symbols, domains, strict=True)
    ]
    builder.set_attribute("name", declaration.name or "model")
    builder.set_attribute("params", tuple(params))
    builder.set_attribute("variables", tuple(columns[: len(declaration.variables)]))
    if declaration.known:
        builder.set_attribute("known", tuple(columns[len(declaration.variables) :]))
    if normalization:
        builder.set_attribute("normalization", normalization)
    _add_initial_values(builder, density)
    _add_bounds(builder, bounds)
    _add_support(builder)
    _add_order_statistic_estimates(builder)
    _add_kinks(builder)
    return builder.build_ir()


def _describe_column(declaration: Declaration, symbol: sp.Symbol, domain: Domain) -> Column:
    hull = compute_domain_hull(declaration, domain, declaration.data_symbols + declaration.params)
    is_variable = symbol in declaration.variables
    has_condition = is_variable and declaration.condition is not None
    return Column(
        name=symbol.name,
        domain=str(declaration.condition if has_condition else domain),
        lower=float(hull.lower),
        upper=float(hull.upper),
        lower_open=hull.lower_open,
        upper_open=hull.upper_open,
        integer=hull.integer,
        defective=declaration.defective and is_variable,
    )


def _add_initial_values(builder: KernelBuilder, density: Density | None) -> None:
    declaration = builder.declaration
    equivariance = analyze_equivariance(declaration, density)
    x = declaration.variables[0] if declaration.variables else sp.Dummy("x")
    builder.add_formula("transform_variable", [x], sp.log(x) if equivariance.is_logarithmic else x)
    builder.add_formula("compute_start", [LOCATION, SPREAD], equivariance.start)
    if equivariance.start_rescaling:
        arguments, rescaled = equivariance.start_rescaling
        builder.add_formula("rescale_start", [("theta", declaration.params), *arguments], rescaled)


def _add_bounds(builder: KernelBuilder, bounds: list[list[sp.Expr]]) -> None:
    declaration = builder.declaration
    arguments = [("theta", declaration.params), MINIMUM, MAXIMUM]
    builder.add_formula("compute_bounds", arguments, bounds)
    if not any(end.has(*declaration.params) for ends in bounds for end in ends):
        return
    differentiate = Differentiator().differentiate_expression
    try:
        gradients = [
            [
                [differentiate(builder.stabilize(end), param) for end in ends]
                for param in declaration.params[:i]
            ]
            for i, ends in enumerate(bounds)
        ]
    except NotDifferentiableError:
        raise ModelError(
            "a parameter's bounds need closed-form derivatives in the parameters before it, "
            f"but the bounds are {bounds}"
        ) from None
    builder.add_function("compute_bound_gradients", arguments, gradients)


def _add_support(builder: KernelBuilder) -> None:
    declaration = builder.declaration
    if not analyze_regularity(declaration).support_params:
        if any(support.free_symbols for support in declaration.supports):
            builder.add_formula("is_in_support", declaration.data_symbols, declaration.in_support)
        return
    if declaration.variables:
        _add_margins(builder)
    if is_support_decided_by_extremes(declaration):
        support = declaration.supports[0]
        greater = sp.Gt if support.lower_open else sp.Ge
        less = sp.Lt if support.upper_open else sp.Le
        inequalities = (
            greater(MINIMUM, builder.stabilize(support.lower), evaluate=False),
            less(MAXIMUM, builder.stabilize(support.upper), evaluate=False),
        )
        conditions = [test for test in inequalities if test.has(*declaration.params)]
        arguments = [("theta", declaration.params), MINIMUM, MAXIMUM]
        builder.add_function("contains_extremes", arguments, sp.And(*conditions, evaluate=False))


def _add_margins(builder: KernelBuilder) -> None:
    """Add the distances to the ends of the support and the domains, if they are differentiable."""
    declaration, theta = builder.declaration, ("theta", builder.declaration.params)
    differentiate = Differentiator().differentiate_expression

    def differentiate_twice(margin: sp.Expr) -> list[Formulas]:
        value = builder.stabilize(margin)
        gradient = [differentiate(value, param) for param in declaration.params]
        hessian = [
            [differentiate(entry, param) for param in declaration.params] for entry in gradient
        ]
        return [value, gradient, hessian]

    inequalities = sorted(
        declaration.in_support.atoms(sp.Lt, sp.Le, sp.Gt, sp.Ge), key=sp.default_sort_key
    )
    support_margins = [
        test.gts - test.lts for test in inequalities if test.has(*declaration.params)
    ]
    domain_margins = [
        side * (param - end)
        for param, domain in zip(declaration.params, declaration.domains, strict=True)
        for side, end in ((1, domain.lower), (-1, domain.upper))
        if not end.has(sp.oo, -sp.oo, *declaration.known)
    ]
    columns = (
        declaration.variables
        if is_support_decided_by_extremes(declaration)
        else declaration.data_symbols
    )
    with suppress(NotDifferentiableError):
        support_derivatives = [*map(differentiate_twice, support_margins)]
        domain_derivatives = [*map(differentiate_twice, domain_margins)]
        builder.add_function("compute_support_margins", [theta, *columns], support_derivatives)
        builder.add_function("compute_domain_margins", [theta], domain_derivatives)


def _add_order_statistic_estimates(builder: KernelBuilder) -> None:
    declaration = builder.declaration
    if estimates := find_order_statistic_estimates(declaration):
        x = declaration.variables[0] if declaration.variables else sp.Dummy("x")
        statistics = {SampleMinimum(x): MINIMUM, SampleMaximum(x): MAXIMUM, Median(x): _MEDIAN}
        params = [param for param in declaration.params if param in estimates]
        builder.add_formula(
            "compute_order_statistic_estimates",
            list(statistics.values()),
            [estimates[param].xreplace(statistics) for param in params],
        )


def _add_kinks(builder: KernelBuilder) -> None:
    declaration = builder.declaration
    kinks = solve_kinks(declaration)
    if any(kinks.breakpoints):
        builder.add_formula("compute_breakpoints", declaration.data_symbols, kinks.breakpoints)
    if kinks.switching_functions:
        arguments = [("theta", declaration.params), *declaration.data_symbols]
        builder.add_formula("evaluate_switching_functions", arguments, kinks.switching_functions)
