"""The kernel of an estimator that the user defines by formulas."""

from collections.abc import Mapping
from functools import partial

import sympy as sp

from symmle.algebra.reductions import SampleMaximum, SampleMinimum, Total
from symmle.compiler.ir import ObjectArgument, build_method_call
from symmle.compiler.kernels.builder import KernelBuilder, compile_kernel
from symmle.declaration.declaration import Declaration
from symmle.runtime.estimators.custom_estimator import CustomEstimatorKernel
from symmle.runtime.kernel_names import KernelName

_SAMPLE = ObjectArgument("sample")
_SAMPLE_METHODS = {
    Total: "compute_sum",
    SampleMinimum: "compute_minimum",
    SampleMaximum: "compute_maximum",
}


def generate_custom_estimator_source(
    declaration: Declaration, estimates: Mapping[sp.Symbol, sp.Expr]
) -> str:
    """Return the source of the kernel that evaluates `estimates`. A missing estimate is NaN."""
    builder = KernelBuilder(
        declaration,
        KernelName.CUSTOM_ESTIMATOR,
        CustomEstimatorKernel,
        "Estimates by the user's formulas.",
    )
    values = [builder.stabilize(estimates.get(param, sp.nan)) for param in declaration.params]
    for reduction, name in _SAMPLE_METHODS.items():
        build_call = partial(build_method_call, name, receiver=_SAMPLE.name)
        values = [value.replace(reduction, build_call) for value in values]
    builder.add_function(
        "compute_estimates", [_SAMPLE, declaration.sample_size, *declaration.data_symbols], values
    )
    return compile_kernel(builder.build_ir())
