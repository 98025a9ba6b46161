"""The functions that a kernel calls, for each type of number on which it runs.

A kernel's methods are generated once, and call `xp.log` and the like on the table `self.xp`. An
instance with another table runs the same methods on Python floats or on mpmath numbers.
"""

import importlib
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from threading import get_ident
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np

MULTIPRECISION_DIGITS = 50
_MAX_MAGNITUDE = 1e308
"""mpmath's results stay in the range of doubles, or their exponentials would never finish."""

KernelType = TypeVar("KernelType")
ScalarRoutine = str | Callable[..., Any]
"""The name of a method of an mpmath context, or a function that takes the context first."""


class MpmathConstant(NamedTuple):
    """A constant of an mpmath context."""

    name: str


class MpmathSum(NamedTuple):
    """A fused sum: its last argument is a function that sums `summand` of the other arguments."""

    summand: ScalarRoutine


MpmathRoutine = ScalarRoutine | MpmathConstant | MpmathSum


class FunctionTable:
    """Has each entry of `numpy` as an attribute.

    `floats` and `mpmath` contain the entries that differ on those numbers. `mpmath` is None if the
    kernel does not support multiprecision.
    """

    def __init__(
        self,
        numpy: Mapping[str, object],
        floats: Mapping[str, object] | None = None,
        mpmath: Mapping[str, MpmathRoutine] | None = None,
    ) -> None:
        vars(self).update(numpy)
        self.numpy, self.floats, self.mpmath = numpy, floats, mpmath


@lru_cache(maxsize=1024)
def bind_float_functions(kernel: KernelType) -> KernelType:
    """Return an instance of `kernel` whose scalar methods take Python floats.

    They are three times as fast as NumPy's scalars, but raise where those give inf or NaN.
    """
    table = _get_table(kernel)
    return _create_instance(kernel, table, table.floats) if table and table.floats else kernel


def bind_mpmath_functions(kernel: KernelType) -> KernelType | None:
    """Return an instance of `kernel` on this thread's mpmath numbers, or None if unsupported."""
    specialized: KernelType | None = _bind_context(kernel, get_mpmath_context())
    return specialized


def get_mpmath_context() -> Any:
    """Return this thread's mpmath context: functions change its precision while they run."""
    return _create_context(get_ident())


def compute_mpmath_softplus(mp: Any, u: Any, exp_u: Any) -> Any:
    """Return log(1 + exp(u)), given an `exp_u` that is clipped for large u."""
    return np.maximum(mp.log1p(exp_u), u)


@lru_cache
def _create_context(thread_id: int) -> Any:
    mp = importlib.import_module("mpmath").MPContext()
    mp.dps = MULTIPRECISION_DIGITS
    return mp


@lru_cache
def _bind_context(kernel: Any, mp: Any) -> Any:
    table = _get_table(kernel)
    if table is None or table.mpmath is None:
        return None
    functions = {name: _bind_routine(routine, mp) for name, routine in table.mpmath.items()}
    return _create_instance(kernel, table, functions)


def _get_table(kernel: object) -> FunctionTable | None:
    return getattr(type(kernel), "xp", None)


def _create_instance(
    kernel: KernelType, table: FunctionTable, functions: Mapping[str, object]
) -> KernelType:
    instance = type(kernel)()
    vars(instance)["xp"] = SimpleNamespace(**{**table.numpy, **functions})
    return instance


def _bind_routine(routine: MpmathRoutine, mp: Any) -> Any:
    """Return `routine` in the context `mp`. A function is elementwise, and NaN where it fails."""
    if isinstance(routine, MpmathConstant):
        return +getattr(mp, routine.name)
    if isinstance(routine, MpmathSum):
        summand = _bind_routine(routine.summand, mp)
        return lambda *args: args[-1](summand(*args[:-1]))
    function = getattr(mp, routine) if isinstance(routine, str) else partial(routine, mp)

    def evaluate_real(*args: Any) -> Any:
        try:
            value = function(*args)
        except (ArithmeticError, ValueError, mp.NoConvergence):
            return mp.nan
        is_valid = isinstance(value, mp.mpf) and not _MAX_MAGNITUDE < abs(value) < mp.inf
        return value if is_valid else mp.nan

    return lambda *args: np.frompyfunc(evaluate_real, len(args), 1)(*args)
