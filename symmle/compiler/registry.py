"""The hand-over from the compiler to the runtime. This module imports no SymPy."""

from collections.abc import Callable
from typing import Any

from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.kernel_names import KernelName


def build_kernel_registry(load_kernel: Callable[[str], Any]) -> KernelRegistry:
    """Load a model's metadata and solver plan now, and return a registry that holds them.

    `load_kernel(name)` compiles the named unit or reads it from the cache. The registry calls it
    later only for kernels, whose compilation never runs the solver.
    """
    metadata, plan = load_kernel(KernelName.METADATA), load_kernel(KernelName.PLAN)
    return KernelRegistry(metadata, plan, load_kernel)
