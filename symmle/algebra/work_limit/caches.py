"""Function caches of which each work-limited call has a private, initially empty copy.

A dispatcher stands in front of each cache and forwards to the current thread's copy. SymPy's caches
have dispatchers only while a work-limited call is running in some thread, and keep their contents.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache, update_wrapper
from itertools import count
from operator import attrgetter
from types import CellType
from typing import Any, NamedTuple, TypeVar, cast

from sympy.core.cache import CACHE

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

ATOM_CONSTRUCTORS = (
    "sympy.core.numbers.Integer.__new__",
    "sympy.core.numbers.Rational.__new__",
    "sympy.core.symbol.Symbol._canonical_assumptions",
)
"""Their caches stay shared, so that the assumptions of common atoms are deduced only once."""


class _SharedCaches:
    """The process-wide `lru_cache` of each function, as an attribute."""


class PrivateCaches:
    """One call's `lru_cache` of each function, as an attribute that is created on first use."""

    def __getattr__(self, name: str) -> Any:
        cache = getattr(SHARED_CACHES, name)
        function = cache.__wrapped__
        if f"{function.__module__}.{function.__qualname__}" not in ATOM_CONSTRUCTORS:
            # The work limit bounds the size.
            cache = lru_cache(None, cache.cache_parameters()["typed"])(function)
        setattr(self, name, cache)
        return cache


SHARED_CACHES = _SharedCaches()


class _ThreadState(threading.local):
    caches: _SharedCaches | PrivateCaches = SHARED_CACHES


THREAD_STATE = _ThreadState()
_CACHE_INDICES = count()


def cache_counted(maxsize: int) -> Callable[[Function], Function]:
    """Return a decorator like `lru_cache(maxsize)`, for a function that a work limit must bound.

    Inside a work-limited call the function starts with an empty cache and its work is counted.
    """

    def wrap_function(function: Function) -> Function:
        dispatcher = _build_dispatcher(lru_cache(maxsize)(function))
        return cast(Function, update_wrapper(dispatcher, function))

    return wrap_function


class counted_cached_property(cached_property[Result]):
    """A `cached_property` whose work is counted.

    A work-limited call must read it only on instances that the same call has created.
    """


@contextmanager
def isolate_caches() -> Iterator[PrivateCaches]:
    """Give the current thread empty function caches for the duration of the `with` block."""
    previous_caches = THREAD_STATE.caches
    SYMPY_DISPATCHERS.add_user()
    try:
        caches = THREAD_STATE.caches = PrivateCaches()
        yield caches
    finally:
        THREAD_STATE.caches = previous_caches
        SYMPY_DISPATCHERS.remove_user()


def _build_dispatcher(shared_cache: Any) -> Any:
    """Return a callable that forwards to the current thread's copy of `shared_cache`."""
    name = f"cache_{next(_CACHE_INDICES)}"
    setattr(SHARED_CACHES, name, shared_cache)

    class CacheDispatcher:
        state = THREAD_STATE
        # Unlike a method, this adds no Python frame to each call.
        __call__ = property(attrgetter(f"state.caches.{name}"))

    return CacheDispatcher()


class _CacheCell(NamedTuple):
    """The closure cell through which a `sympy.cacheit` wrapper calls its `lru_cache`."""

    cell: CellType
    shared_cache: Any
    dispatcher: Any


class _SympyDispatchers:
    """Keeps dispatchers in SymPy's cache wrappers while at least one limited call is running."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._user_count = 0
        self._cells: list[_CacheCell] = []

    def add_user(self) -> None:
        with self._lock:
            self._user_count += 1
            if self._user_count == 1:
                for entry in self._cells:
                    entry.cell.cell_contents = entry.dispatcher

    def remove_user(self) -> None:
        with self._lock:
            self._user_count -= 1
            if not self._user_count:
                for entry in self._cells:
                    entry.cell.cell_contents = entry.shared_cache

    def register_new_wrappers(self) -> None:
        """Install dispatchers in the wrappers that imports have added since the last call."""
        if len(self._cells) == len(CACHE):
            return
        with self._lock:
            for wrapper in CACHE[len(self._cells) :]:
                cell = wrapper.__closure__[wrapper.__code__.co_freevars.index("cfunc")]
                shared_cache = cell.cell_contents
                dispatcher = cell.cell_contents = _build_dispatcher(shared_cache)
                self._cells.append(_CacheCell(cell, shared_cache, dispatcher))


SYMPY_DISPATCHERS = _SympyDispatchers()
