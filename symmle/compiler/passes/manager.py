"""The order of the passes."""

from dataclasses import replace
from functools import lru_cache

from symmle.algebra import primitives as f
from symmle.compiler.ir import Function, KernelIR, SampleFunction, map_assignments, map_outputs
from symmle.compiler.passes.common_subexpressions import eliminate_common_subexpressions
from symmle.compiler.passes.constant_folding import fold_constants
from symmle.compiler.passes.dead_code import eliminate_dead_assignments, eliminate_dead_quadratures
from symmle.compiler.passes.differentiation import add_derivatives
from symmle.compiler.passes.invariant_hoisting import hoist_invariants
from symmle.compiler.passes.local_naming import assign_local_names
from symmle.compiler.passes.parameter_elimination import eliminate_parameters
from symmle.compiler.passes.reduction_lowering import lower_reductions
from symmle.compiler.passes.scheduling import split_sample_function


def run_passes(kernel: KernelIR) -> KernelIR:
    """Return `kernel`, and the kernels in its attributes, in the form that a backend prints."""
    if kernel.sample_function is not None:
        sample_function = transform_sample_function(kernel.sample_function)
        kernel = split_sample_function(replace(kernel, sample_function=sample_function))
    attributes = tuple(
        attribute._replace(value=run_passes(attribute.value))
        if isinstance(attribute.value, KernelIR)
        else attribute
        for attribute in kernel.attributes
    )
    functions = tuple(map(optimize_function, kernel.functions))
    kernel = replace(kernel, attributes=attributes, functions=functions)
    return assign_local_names(eliminate_dead_quadratures(kernel))


# These two are cached because a builder may compile a kernel to test it, and then extend it.


@lru_cache(maxsize=4)
def transform_sample_function(function: SampleFunction) -> SampleFunction:
    """Return `function` lowered to reductions, with its derivatives and closed-form solutions."""
    function = lower_reductions(function)
    function = add_derivatives(function)
    function = eliminate_parameters(function)
    return hoist_invariants(function)


@lru_cache(maxsize=64)
def optimize_function(function: Function) -> Function:
    """Return `function` in the backends' primitives, with no repeated or dead computation."""
    function = replace(
        function,
        assignments=map_assignments(f.expand_primitives, function.assignments),
        outputs=map_outputs(f.expand_primitives, function.outputs),
    )
    function = eliminate_common_subexpressions(_remove_constant_branches(function))
    # SymPy may decide further conditions when the previous pass rebuilds them.
    return _remove_constant_branches(function)


def _remove_constant_branches(function: Function) -> Function:
    folded = fold_constants(function)
    return function if folded is function else eliminate_dead_assignments(folded)
