"""The calling convention of generated kernels, and the registry of one model's kernels."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

from symmle.errors import ModelError
from symmle.numerics.batch_operations import Matrix, Value, Vector
from symmle.runtime.metadata import ModelMetadata
from symmle.runtime.plan import SolverPlan


class Kernel:
    """Functions of the parameters and of sums over a sample.

    `compute_features` transforms the data, and the mean is then subtracted from the first
    `centred_count` features. `compute_statistics` gives the sums that depend on no parameter, so it
    runs once. The others are computed at each point: by `compute_output_sums` for
    `evaluate_outputs`, and by `compute_derivative_sums` for `evaluate_derivatives`.
    """

    run: Callable[..., Any]
    """For a method's kernel: (kernels, dataset, method, start) -> its `Estimate`."""
    needs: tuple[str, ...] = ()
    """The names of the kernels that `run` uses, besides the likelihood's."""
    centred_count = 0
    statistic_count = 0
    eliminated_indices: tuple[int, ...] = ()
    """The indices of the parameters whose optimum has a closed form given the others."""
    compute_features: Callable[..., Vector]
    compute_output_sums: Callable[..., Vector] | None = None
    compute_derivative_sums: Callable[..., Vector] | None = None
    eliminate_parameters: Callable[..., Vector]
    """The parameters, with each eliminated one replaced by its closed form."""
    evaluate_outputs: Callable[..., Vector]
    evaluate_derivatives: Callable[..., tuple[Value, Vector, Matrix, Vector]] | None = None
    """Value, gradient, Hessian, and the magnitude of the terms in the Hessian's diagonal."""

    def compute_statistics(self, features: Vector, total: Any, dot: Any) -> Vector:
        return ()


class KernelRegistry(dict[str, Any]):
    """A compiled model: its metadata, its solver plan, and its kernels by name.

    The metadata and the plan are compiled before the runtime is entered, because choosing a plan
    runs the solver on trial samples. `load_kernel(name)` supplies each kernel on first use, and
    raises `ModelError` if the model has no such kernel.
    """

    def __init__(
        self, metadata: ModelMetadata, plan: SolverPlan, load_kernel: Callable[[str], Any]
    ) -> None:
        self.metadata, self.plan, self.load_kernel = metadata, plan, load_kernel

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, self.load_kernel(name))

    def load_available_kernels(self, names: Iterable[str]) -> "KernelRegistry":
        """Load those of the named kernels that the model has, and return this registry."""
        for name in names:
            with contextlib.suppress(ModelError):
                self[name] = self[name]
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.metadata, self.plan, self.load_kernel
        return KernelRegistry, arguments, None, None, iter(self.items())
