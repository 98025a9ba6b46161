"""A compiled estimator as a plain function."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar, cast

from symmle.runtime.data.arguments import DataArguments
from symmle.runtime.data.start_argument import UserStart
from symmle.runtime.fitting import fit_data
from symmle.runtime.inference.quantity import Quantity
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.result import Result

ResultType = TypeVar("ResultType", bound=Result)


class EstimatorFunction(Generic[ResultType]):
    """Fits by `method` with `kernels`. Each result also estimates `quantities`."""

    def __init__(
        self, kernels: KernelRegistry, method: str, quantities: Mapping[str, Quantity] | None = None
    ) -> None:
        self.kernels, self.__name__, self.quantities = kernels, method, quantities or {}

    def __call__(
        self,
        data: Any = None,
        *,
        axis: int | None = None,
        by: Any = None,
        weights: Any = None,
        weight_type: str | None = None,
        censored: Any = None,
        upper: Any = None,
        entry: Any = None,
        known: Any = None,
        start: Mapping[str, Any] | None = None,
        nan_policy: str = "raise",
    ) -> ResultType:
        """Fit one sample, or many along `axis` or grouped `by` labels.

        `weights` count repeats, and must be integers unless `weight_type` is "frequency" or
        "sampling"; the latter gives sandwich standard errors. An observation is `censored` if it
        is known only to exceed its value, lies in (data, `upper`] if that is given, and could be
        seen only above `entry`. `known` is a mapping or a data frame of values that come with the
        data. `nan_policy="omit"` leaves out rows with a missing value.
        """
        arguments = DataArguments(
            axis, by, weights, weight_type, censored, upper, entry, known, nan_policy
        )
        return self._fit_data(data, start, arguments)

    def _fit_data(self, data: Any, start: UserStart, arguments: DataArguments) -> ResultType:
        record = fit_data(self.kernels, self.__name__, data, start, arguments)
        return cast(ResultType, Result(record, self.quantities))
