"""A limit on the work of a call into SymPy, counted in function calls and never in seconds.

The count must not depend on what ran earlier in the process. So each kind of state that outlives a
call is handled in one of two ways:

- Private: the call starts with an empty copy, and the work of filling it is counted. This applies
  to SymPy's function cache and to `cache_counted` (see `caches`), and to assumptions, dummy
  indices, random numbers and isolated roots (see `private_state`).
- Shared: the call uses the process's state, and a hit and a miss both cost nothing. This applies to
  imports, lazily built tables, `functools.lru_cache` and `functools.cached_property` (see
  `frames`), and to `mark_uncounted`. The limit does not bound such code. Any other cache in
  symmle must be read only by an uncounted function.

The count still varies slightly between processes, because SymPy iterates over sets of strings,
classes and dummies, whose hashes differ between processes.
"""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

from sympy.polys.polyerrors import BasePolynomialError

from symmle.algebra.work_limit.caches import (
    Function,
    cache_counted,
    counted_cached_property,
    isolate_caches,
)
from symmle.algebra.work_limit.meter import WorkLimitExceeded, WorkMeter, get_active_meter

__all__ = [
    "DEFAULT_WORK_LIMIT",
    "cache_counted",
    "cache_uncounted",
    "call_with_work_limit",
    "counted_cached_property",
]

Result = TypeVar("Result")

DEFAULT_WORK_LIMIT = 400_000
"""Counted calls: between one and two seconds of SymPy."""


def call_with_work_limit(
    function: Callable[..., Result], *args: Any, work_limit: int = DEFAULT_WORK_LIMIT
) -> Result | None:
    """Return `function(*args)`, or None if it exceeds `work_limit` calls or SymPy fails.

    Limits nest: the work of an inner call is also charged to the outer one, and if that exhausts
    the outer limit, the outer call returns None without resuming. Each thread has its own limit.
    """
    outer = get_active_meter()
    if outer is None:
        return _call_with_new_meter(function, args, work_limit, None)
    try:
        outer.remove_hook()
        return _call_with_new_meter(
            function, args, work_limit, outer if outer.is_counting else None
        )
    finally:
        outer.attach_hook()


def mark_uncounted(function: Function) -> Function:
    """Return `function` wrapped to run on shared state, uncounted, inside a work-limited call.

    It is for a function that bounds its own work. The hook is removed meanwhile, which more than
    halves its time.
    """

    @wraps(function)
    def call_without_hook(*args: Any, **kwargs: Any) -> Any:
        if (meter := get_active_meter()) is None:
            return function(*args, **kwargs)
        try:
            meter.remove_hook()
            return function(*args, **kwargs)
        finally:
            meter.attach_hook()

    return cast(Function, call_without_hook)


def cache_uncounted(maxsize: int) -> Callable[[Function], Function]:
    """Return a decorator that applies `mark_uncounted` and `lru_cache(maxsize)`."""

    def wrap_function(function: Function) -> Function:
        return cast(Function, lru_cache(maxsize)(mark_uncounted(function)))

    return wrap_function


def _call_with_new_meter(
    function: Callable[..., Result],
    args: tuple[Any, ...],
    work_limit: int,
    outer: WorkMeter | None,
) -> Result | None:
    """Run `function(*args)` on private state, and charge its work to `outer`."""
    granted_work = work_limit if outer is None else min(work_limit, outer.remaining_work)
    with isolate_caches() as caches:
        meter = WorkMeter(granted_work, caches)
        try:
            meter.attach_hook()
            return function(*args)
        except WorkLimitExceeded:
            if granted_work < work_limit and meter.remaining_work < 0:
                raise
            return None
        except (NotImplementedError, RecursionError, BasePolynomialError):
            return None
        finally:
            meter.remove_hook()
            if outer is not None:
                outer.remaining_work -= granted_work - meter.remaining_work
