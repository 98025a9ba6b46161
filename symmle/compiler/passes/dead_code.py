"""Dead-code elimination."""

from dataclasses import replace

from sympy.core.function import AppliedUndef

from symmle.compiler.ir import (
    Function,
    KernelIR,
    Quadrature,
    flatten_outputs,
    select_assignments,
)


def eliminate_dead_assignments(function: Function) -> Function:
    """Return `function` without the assignments that its outputs do not depend on."""
    live = select_assignments(flatten_outputs(function.outputs), function.assignments)
    return replace(function, assignments=live)


def eliminate_dead_quadratures(kernel: KernelIR) -> KernelIR:
    """Return `kernel` without the quadratures that no function calls, and their callbacks."""
    quadratures = [call for call in kernel.runtime_calls if isinstance(call, Quadrature)]
    if not quadratures:
        return kernel
    called_names = {
        call.func.__name__
        for function in kernel.functions
        for expression in function.expressions
        for call in expression.atoms(AppliedUndef)
    }
    dead = [call for call in quadratures if call.name not in called_names]
    if not dead:
        return kernel
    callbacks = {name for call in dead for name in call.callbacks}
    functions = tuple(function for function in kernel.functions if function.name not in callbacks)
    runtime_calls = tuple(call for call in kernel.runtime_calls if call not in dead)
    # A removed integrand may have been the only caller of an inner quadrature.
    return eliminate_dead_quadratures(
        replace(kernel, functions=functions, runtime_calls=runtime_calls)
    )
