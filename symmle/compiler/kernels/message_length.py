"""The kernel of a method that minimises the negative log-likelihood plus a penalty."""

import sympy as sp

from symmle.algebra.reductions import Total
from symmle.algebra.simplification.factoring import count_nodes
from symmle.compiler.ir import KernelIR
from symmle.compiler.kernels.builder import KernelBuilder
from symmle.compiler.kernels.likelihood import (
    build_barrier,
    build_negative_log_likelihood,
    list_regular_parameters,
)
from symmle.compiler.kernels.prior import add_message_prior
from symmle.compiler.passes.manager import transform_sample_function
from symmle.compiler.passes.removable_singularities import interpolate_removable_singularities
from symmle.compiler.passes.support_endpoint import build_kernel_log_density
from symmle.declaration.declaration import Declaration
from symmle.declaration.priors import resolve_prior
from symmle.method_table import METHOD_TABLE
from symmle.runtime.estimators.message_length import MessageLengthKernel
from symmle.runtime.kernel_names import KernelName
from symmle.theory.methods import METHODS
from symmle.theory.methods.wf87obs import map_observed_information_symbols

_MAX_PENALTY_NODES = 700
"""A longer penalty is differentiated numerically: its exact Hessian would take long to derive."""


def build_message_length_kernel(declaration: Declaration, name: str) -> KernelIR:
    """Return the kernel of the method `name`.

    It computes the whole message length if that has closed-form derivatives, and otherwise only
    the penalty, so that the likelihood's derivatives stay exact.
    """
    derive_penalty = METHODS[name].derive_penalty
    assert derive_penalty is not None
    penalty = derive_penalty(declaration)
    penalty_term = interpolate_removable_singularities(declaration, penalty.expression)
    penalty_term += build_barrier(declaration, penalty.condition)
    # Differentiating the lowered log-likelihood needs far fewer sums than SymPy's derivatives.
    objective = -Total(build_kernel_log_density(declaration))
    observed_information = {
        symbol: sp.Derivative(objective, *pair)
        for symbol, pair in map_observed_information_symbols(declaration).items()
    }
    definitions = tuple(
        (symbol, observed_information.get(symbol, value)) for symbol, value in penalty.definitions
    )

    docstring = f"The message length that {name} minimises."
    builder = KernelBuilder(declaration, name, MessageLengthKernel, docstring)
    is_differentiable, solution_count = False, 0
    if sum(count_nodes(value) for _, value in penalty.definitions) <= _MAX_PENALTY_NODES:
        message_length = builder.set_sample_function(
            [build_negative_log_likelihood(declaration) + penalty_term],
            definitions,
            needs_derivatives=True,
            eliminable=list_regular_parameters(declaration),
        )
        transformed = transform_sample_function(message_length)
        if is_differentiable := transformed.derivatives is not None:
            solution_count = len(transformed.solutions)
    if not is_differentiable:
        docstring = f"The penalty that {name} adds to the negative log-likelihood."
        builder = KernelBuilder(declaration, name, MessageLengthKernel, docstring)
        builder.set_attribute("is_penalty_only", True)
        builder.set_sample_function([penalty_term], definitions)

    add_message_prior(builder, penalty)
    if not resolve_prior(declaration).is_default and solution_count < len(declaration.params):
        builder.set_attribute("has_convex_prior", False)
    if start_method := METHOD_TABLE[name].start_method:
        builder.set_attribute("start_method", start_method)
        builder.set_attribute("needs", (KernelName.INFORMATION.value, start_method))
    return builder.build_ir()
