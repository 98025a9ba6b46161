"""The catalogue, compiled: ``from symmle.estimators import weibull``, then ``weibull.mle(data)``.

A kernel is derived on its first use on a machine, and read from the cache after that.
"""

from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

from symmle import catalogue
from symmle.compiler.cache import load_cached_kernel
from symmle.compiler.registry import build_kernel_registry
from symmle.method_table import METHOD_TABLE
from symmle.runtime.distribution.numeric_functions import NumericFunctions
from symmle.runtime.estimator_function import EstimatorFunction
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.kernel_names import KernelName
from symmle.runtime.result import Result

_load_kernel = cache(load_cached_kernel)


@cache
def _load_model(name: str) -> KernelRegistry:
    return build_kernel_registry(partial(load_cached_kernel, name))


class _CatalogueEstimator(EstimatorFunction[Result]):
    """One method of a catalogue model, which is compiled or read from the cache on first use."""

    def __init__(self, model_name: str, method: str) -> None:
        self.model_name, self.__name__, self.quantities = model_name, method, {}

    @cached_property
    def kernels(self) -> KernelRegistry:  # type: ignore[override]
        return _load_model(self.model_name)


class Estimators(NumericFunctions):
    """One catalogue model's `evaluate_*` functions, and an estimator for each method.

    Each estimator takes the data arguments of `Model.fit`.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        for method in METHOD_TABLE:
            setattr(self, method, _CatalogueEstimator(name, method))

    if TYPE_CHECKING:  # Declares the type of the attributes that `__init__` sets.

        def __getattr__(self, method: str) -> EstimatorFunction[Result]: ...

    def _load_kernel(self, name: KernelName) -> Any:
        return _load_kernel(self._name, name)


@cache
def __getattr__(name: str) -> Estimators:
    if name not in catalogue.list_names():
        raise AttributeError(f"the catalogue has no model named {name!r}")
    return Estimators(name)


def __dir__() -> list[str]:
    return list(catalogue.list_names())
