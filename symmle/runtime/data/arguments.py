"""The optional data arguments of a fit."""

from enum import StrEnum
from typing import Any, NamedTuple

from symmle.errors import DataError


class NanPolicy(StrEnum):
    RAISE = "raise"
    OMIT = "omit"


class WeightType(StrEnum):
    FREQUENCY = "frequency"
    SAMPLING = "sampling"


_NAN_POLICIES, _WEIGHT_TYPES = tuple(NanPolicy), (None, *WeightType)


class DataArguments(NamedTuple):
    """The arguments of `Model.fit` that describe the data, as the user passed them."""

    axis: int | None = None
    by: Any = None
    weights: Any = None
    weight_type: str | None = None
    censored: Any = None
    upper: Any = None
    entry: Any = None
    known: Any = None
    nan_policy: str = NanPolicy.RAISE

    @property
    def is_censored(self) -> bool:
        return self.censored is not None or self.upper is not None

    def check_options(self) -> None:
        """Raise if `nan_policy` or `weight_type` is not one of its enumeration's values."""
        if self.nan_policy not in _NAN_POLICIES:
            raise ValueError(f'nan_policy must be "raise" or "omit", not {self.nan_policy!r}')
        if self.weight_type not in _WEIGHT_TYPES:
            raise DataError(
                f'weight_type must be "frequency" or "sampling", not {self.weight_type!r}'
            )

    def get_row_arguments(self) -> dict[str, Any]:
        """Return the numeric arguments with a value for each observation that were given."""
        names = "censored", "upper", "entry", "weights"
        return {name: values for name in names if (values := getattr(self, name)) is not None}
