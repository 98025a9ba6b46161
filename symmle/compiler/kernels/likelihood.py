"""The kernels of the likelihood of exact observations, and of its expected information."""

import sympy as sp

from symmle.algebra import primitives as f
from symmle.algebra.reductions import Total
from symmle.compiler.ir import KernelIR
from symmle.compiler.kernels.builder import KernelBuilder
from symmle.compiler.passes.removable_singularities import interpolate_removable_singularities
from symmle.compiler.passes.support_endpoint import build_kernel_log_density
from symmle.declaration.declaration import Declaration
from symmle.runtime.estimators.mle import maximize_likelihood
from symmle.runtime.kernel import Kernel
from symmle.runtime.kernel_names import KernelName
from symmle.theory.information import derive_fisher_information
from symmle.theory.regularity import analyze_regularity


def build_likelihood_kernel(declaration: Declaration, name: str) -> KernelIR:
    """Return the kernel of the negative log-likelihood and its derivatives."""
    docstring = "The negative log-likelihood of exact observations."
    builder = KernelBuilder(declaration, name, Kernel, docstring)
    builder.set_attribute("run", maximize_likelihood)
    if analyze_regularity(declaration).nonsmooth_params:
        builder.set_attribute("needs", (KernelName.INFORMATION.value,))
    builder.set_sample_function(
        [build_negative_log_likelihood(declaration)],
        needs_derivatives=True,
        eliminable=list_regular_parameters(declaration),
    )
    return builder.build_ir()


def build_information_kernel(declaration: Declaration, name: str) -> KernelIR:
    """Return the kernel of the sample's expected information."""
    matrix, condition = derive_fisher_information(declaration)
    barrier = build_barrier(declaration, condition)
    entries = [
        Total(interpolate_removable_singularities(declaration, matrix[i, j])) + barrier
        for i in range(matrix.rows)
        for j in range(i + 1)
    ]
    docstring = "The expected information's lower triangle, row by row."
    builder = KernelBuilder(declaration, name, Kernel, docstring)
    builder.set_sample_function(entries)
    return builder.build_ir()


def build_negative_log_likelihood(declaration: Declaration) -> sp.Expr:
    """Return the negative log-likelihood, with a barrier unless the runtime checks the support."""
    objective = -Total(build_kernel_log_density(declaration))
    if (
        is_support_decided_by_extremes(declaration)
        or not analyze_regularity(declaration).support_params
    ):
        return objective
    return objective + build_barrier(declaration, declaration.in_support)


def build_barrier(declaration: Declaration, condition: sp.Basic) -> sp.Expr:
    """Return a term that is 0 if `condition` is true for every observation, and else infinite."""
    if condition == sp.true:
        return sp.S.Zero
    barrier = f.where(condition, 0, sp.oo)
    return Total(barrier) if condition.has(*declaration.data_symbols) else barrier


def list_regular_parameters(declaration: Declaration) -> list[sp.Symbol]:
    """Return the parameters in which an interior optimum is a stationary point."""
    facts = analyze_regularity(declaration)
    irregular = {*facts.integer_params, *facts.nonsmooth_params, *facts.support_params}
    return [param for param in declaration.params if param not in irregular]


def is_support_decided_by_extremes(declaration: Declaration) -> bool:
    """Return whether the support depends on the parameters, and contains a sample if it contains
    the sample's minimum and maximum."""
    return (
        bool(analyze_regularity(declaration).support_params)
        and len(declaration.variables) == 1
        and not declaration.in_support.has(*declaration.known)
    )
