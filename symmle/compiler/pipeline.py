"""The compiler's stages, from a declaration to the source of one of its kernels."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from symmle.compiler.analysis.metadata import build_metadata_kernel
from symmle.compiler.analysis.solver_plan import select_solver_plan
from symmle.compiler.backends.python_module import emit_constant_module, emit_module
from symmle.compiler.ir import KernelIR
from symmle.compiler.kernels import censoring, distribution, likelihood, pointwise
from symmle.compiler.kernels.bias_correction import build_bias_correction_kernel
from symmle.compiler.kernels.message_length import build_message_length_kernel
from symmle.compiler.kernels.posterior import build_posterior_kernel
from symmle.compiler.loading import load_kernel_source
from symmle.compiler.passes.manager import run_passes
from symmle.declaration.declaration import Declaration
from symmle.declaration.validation import validate_declaration
from symmle.method_table import METHOD_TABLE, MethodKind
from symmle.runtime.distribution.density import Density
from symmle.runtime.kernel_names import KernelName
from symmle.theory.methods import METHODS


@lru_cache(maxsize=1024)
def generate_kernel_source(declaration: Declaration, name: str) -> str:
    """Return the Python module for the kernel `name`, which is a `KernelName` or a method's name.

    Raises ModelError if `declaration` is invalid, or if the model has no such kernel.
    """
    validate_declaration(declaration)
    if name in METHODS:
        METHODS[name].check_preconditions(declaration)
    if name == KernelName.PLAN:
        return _generate_plan_source(declaration)
    kernel = build_kernel_ir(declaration, name)
    kernel = run_passes(kernel)
    return emit_module(kernel)


def load_kernel(declaration: Declaration, name: str) -> Any:
    """Return the instance of the kernel `name`, which is compiled on first use."""
    return load_kernel_source(generate_kernel_source(declaration, name))


def build_kernel_ir(declaration: Declaration, name: str) -> KernelIR:
    """Return the IR of the kernel `name`, before any pass has run."""
    if name == KernelName.METADATA:
        return build_metadata_kernel(declaration, _load_univariate_density(declaration))
    if name in METHOD_TABLE:
        return _METHOD_BUILDERS[METHOD_TABLE[name].kind](declaration, name)
    return _BUILDERS[name](declaration, name)


def _generate_plan_source(declaration: Declaration) -> str:
    """A plan is a constant, so it needs no passes. Choosing it runs other kernels."""
    plan = select_solver_plan(
        declaration,
        load_kernel(declaration, KernelName.METADATA),
        _load_univariate_density(declaration),
        load_kernel(declaration, KernelName.LIKELIHOOD),
    )
    return emit_constant_module("create_solver_plan", "The algorithms that fit this model.", plan)


def _load_univariate_density(declaration: Declaration) -> Density | None:
    is_univariate = len(declaration.variables) == 1
    return load_kernel(declaration, KernelName.DENSITY) if is_univariate else None


_BUILDERS: dict[str, Callable[[Declaration, str], KernelIR]] = {
    KernelName.INFORMATION: likelihood.build_information_kernel,
    KernelName.SURVIVAL: censoring.build_survival_kernel,
    KernelName.INTERVAL: censoring.build_interval_kernel,
    KernelName.DENSITY: distribution.build_density_kernel,
    KernelName.DISTRIBUTION: distribution.build_density_kernel,
    KernelName.LOG_DENSITY: pointwise.build_log_density_kernel,
    KernelName.SCORE: pointwise.build_score_kernel,
    KernelName.FISHER: pointwise.build_fisher_kernel,
}
_METHOD_BUILDERS: dict[MethodKind, Callable[[Declaration, str], KernelIR]] = {
    MethodKind.MAXIMUM_LIKELIHOOD: likelihood.build_likelihood_kernel,
    MethodKind.PENALIZED_LIKELIHOOD: build_message_length_kernel,
    MethodKind.POSTERIOR: build_posterior_kernel,
    MethodKind.BIAS_CORRECTION: build_bias_correction_kernel,
}
