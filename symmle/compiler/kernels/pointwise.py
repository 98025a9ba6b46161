"""The kernels behind the `evaluate_*` functions, which apply to each observation separately."""

from contextlib import suppress

import sympy as sp

from symmle.algebra import primitives as f
from symmle.algebra.domain import Domain
from symmle.compiler.ir import KernelIR
from symmle.compiler.kernels.builder import KernelBuilder
from symmle.compiler.kernels.distribution import guard_logarithms
from symmle.compiler.passes.differentiation import Differentiator, NotDifferentiableError
from symmle.compiler.passes.removable_singularities import (
    find_singular_points,
    interpolate_removable_singularities,
)
from symmle.compiler.passes.support_endpoint import build_kernel_log_density
from symmle.declaration.declaration import Declaration
from symmle.runtime.distribution.pointwise_kernel import (
    PointwiseDensity,
    PointwiseDerivatives,
    PointwiseInformation,
    SymbolDomain,
)
from symmle.theory.density import derive_log_density
from symmle.theory.information import derive_fisher_information


def build_log_density_kernel(declaration: Declaration, name: str) -> KernelIR:
    """Return the `PointwiseDensity`: the domains, the support and the log-density."""
    builder = KernelBuilder(
        declaration,
        name,
        PointwiseDensity,
        "One observation's log-density.",
        supports_multiprecision=True,
    )
    args = declaration.params + declaration.known
    inputs = declaration.variables + args
    for attribute, symbols, domains in (
        ("variables", declaration.variables, declaration.supports),
        ("params", declaration.params, declaration.domains),
        ("known", declaration.known, declaration.known_domains),
    ):
        builder.set_attribute(attribute, tuple(map(_describe_domain, symbols, domains)))
    formula = derive_log_density(declaration)
    singularities = tuple(
        (index, float(point))
        for index, param in enumerate(declaration.params)
        for point in find_singular_points(declaration, formula, param)
    )
    builder.set_attribute("singularities", singularities)
    for method, arguments, domains in (
        ("argument_bounds", args, declaration.domains + declaration.known_domains),
        ("support_bounds", inputs, declaration.supports),
    ):
        builder.add_formula(method, arguments, [[domain.lower, domain.upper] for domain in domains])
    condition = sp.true if declaration.condition is None else declaration.condition
    builder.add_formula("satisfies_condition", inputs, condition)
    builder.add_formula("log_density", inputs, guard_logarithms(formula, declaration))
    return builder.build_ir()


def build_score_kernel(declaration: Declaration, name: str) -> KernelIR:
    """Return the `PointwiseDerivatives`. A derivative in an integer parameter is NaN."""
    builder = KernelBuilder(
        declaration,
        name,
        PointwiseDerivatives,
        "The log-density's derivatives.",
        supports_multiprecision=True,
    )
    inputs = declaration.variables + declaration.params + declaration.known
    differentiator = Differentiator()

    def differentiate_by_parameters(expression: sp.Expr) -> list[sp.Expr]:
        return [
            sp.nan
            if domain.integer or expression is sp.nan
            else differentiator.differentiate_expression(expression, param)
            for param, domain in zip(declaration.params, declaration.domains, strict=True)
        ]

    with suppress(NotDifferentiableError):  # The runtime then uses finite differences.
        score = differentiate_by_parameters(
            builder.stabilize(build_kernel_log_density(declaration))
        )
        builder.add_function("score", inputs, score)
        hessian, indices = [*map(differentiate_by_parameters, score)], range(len(score))
        information = [-hessian[min(i, j)][max(i, j)] for i in indices for j in indices]
        builder.add_function("observed_information", inputs, information)
    return builder.build_ir()


def build_fisher_kernel(declaration: Declaration, name: str) -> KernelIR:
    """Return the `PointwiseInformation`, which uses quadrature for entries with no closed form."""
    builder = KernelBuilder(
        declaration,
        name,
        PointwiseInformation,
        "One observation's information.",
        supports_multiprecision=True,
    )
    matrix, condition = derive_fisher_information(declaration)
    undefined = sp.S.Zero if condition == sp.true else f.where(condition, 0, sp.nan)
    entries = {
        entry: interpolate_removable_singularities(declaration, entry, includes_bounds=True)
        for entry in dict.fromkeys(matrix)
    }
    arguments = declaration.params + declaration.known
    builder.add_formula("fisher", arguments, [entries[entry] + undefined for entry in matrix])
    return builder.build_ir()


def _describe_domain(symbol: sp.Symbol, domain: Domain) -> SymbolDomain:
    flags = domain.integer, domain.lower_open, domain.upper_open
    return SymbolDomain(symbol.name, str(domain), *flags)
