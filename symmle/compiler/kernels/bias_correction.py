"""The kernel of a method that corrects the maximum likelihood estimate for bias."""

from symmle.compiler.ir import KernelIR
from symmle.compiler.kernels.builder import KernelBuilder
from symmle.compiler.kernels.likelihood import build_barrier
from symmle.declaration.declaration import Declaration
from symmle.method_table import METHOD_TABLE
from symmle.runtime.kernel import Kernel
from symmle.runtime.kernel_names import KernelName
from symmle.theory.methods import METHODS


def build_bias_correction_kernel(declaration: Declaration, name: str) -> KernelIR:
    """Return the kernel of the vector that the method `name` adds to the estimate or the score."""
    derive_adjustment = METHODS[name].derive_adjustment
    assert derive_adjustment is not None
    adjustment = derive_adjustment(declaration)
    docstring = f"The term by which {name} corrects for bias."
    builder = KernelBuilder(declaration, name, Kernel, docstring)
    builder.set_attribute("run", METHOD_TABLE[name].load_runtime_function())
    builder.set_attribute("needs", (KernelName.INFORMATION.value,))
    barrier = build_barrier(declaration, adjustment.condition)
    entries = [entry + barrier for entry in adjustment.entries]
    builder.set_sample_function(entries, adjustment.definitions)
    return builder.build_ir()
