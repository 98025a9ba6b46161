"""The interpreter hook that counts the work of a call and interrupts it at the limit."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from types import FrameType
from typing import Any, NoReturn

from sympy import Basic
from sympy.core.assumptions import make_property

from symmle.algebra.work_limit.caches import (
    SHARED_CACHES,
    SYMPY_DISPATCHERS,
    THREAD_STATE,
    PrivateCaches,
    counted_cached_property,
)
from symmle.algebra.work_limit.frames import KINDS_BY_CODE_ID, FrameKind, classify_frame
from symmle.algebra.work_limit.private_state import PrivateState

MAX_DEGREE = 1000
"""The maximum degree of a dense polynomial. To SymPy, exp(x) + exp(x/10¹⁵) has degree 10¹⁵."""

# A global is faster to read than a member of an enum, and the hook runs on every call.
_COUNTED, _UNCOUNTED, _SHARED = FrameKind.COUNTED, FrameKind.UNCOUNTED, FrameKind.SHARED
_CACHE_LOOKUP, _ASSUMPTION_QUERY = FrameKind.CACHE_LOOKUP, FrameKind.ASSUMPTION_QUERY


class WorkLimitExceeded(BaseException):
    """Raised when a call exceeds its limit. SymPy's own handlers would catch an `Exception`."""


class WorkMeter:
    """Counts the calls of a computation that uses `caches`, and allows `work_limit` of them."""

    def __init__(self, work_limit: int, caches: PrivateCaches) -> None:
        self.remaining_work = work_limit
        self._caches = caches
        self._state = PrivateState()
        self._shared_frame: FrameType | None = None
        # The trace hook receives a third of the events, but a debugger or coverage may be using it.
        self._uses_trace_hook = sys.gettrace() is None
        self._previous_profile_hook: Any = sys.getprofile()

    @property
    def is_counting(self) -> bool:
        """False below a frame that runs on shared state."""
        return self._shared_frame is None

    def attach_hook(self) -> None:
        """Start to receive the calling thread's events."""
        if self._uses_trace_hook:
            sys.settrace(self.handle_call)
        else:
            sys.setprofile(self._handle_profile_event)

    def remove_hook(self) -> None:
        """Stop receiving events, and restore the previous hook."""
        if self._uses_trace_hook:
            sys.settrace(None)
        elif hasattr(self._previous_profile_hook, "enable"):  # cProfile's hook is not a callable.
            self._previous_profile_hook.enable()
        else:
            sys.setprofile(self._previous_profile_hook)

    def handle_call(self, frame: FrameType, _event: str, _argument: object) -> Any:
        """Count the call of `frame`; return a local trace function if its return must be seen."""
        if self._shared_frame is not None:
            return None
        kind = KINDS_BY_CODE_ID.get(id(frame.f_code)) or classify_frame(frame)
        if kind is not _COUNTED and kind is not _SHARED and kind is not _UNCOUNTED:
            kind = self._prepare_frame(frame, kind)
        if kind is _COUNTED:
            self.remaining_work -= 1
            if self.remaining_work < 0 and _can_interrupt(frame):
                _raise_limit_exceeded(frame)
        elif kind is _SHARED:
            self._shared_frame = frame
            THREAD_STATE.caches = SHARED_CACHES
            if self._uses_trace_hook:
                frame.f_trace_lines = False
                return self._handle_shared_frame_event
        return None

    def _handle_shared_frame_event(self, frame: FrameType, event: str, _argument: object) -> None:
        if event == "return" and frame is self._shared_frame:
            self._shared_frame = None
            THREAD_STATE.caches = self._caches

    def _handle_profile_event(self, frame: FrameType, event: str, argument: object) -> None:
        if event == "call":
            self.handle_call(frame, event, argument)
        elif frame is self._shared_frame:
            self._handle_shared_frame_event(frame, event, argument)

    def _prepare_frame(self, frame: FrameType, kind: FrameKind) -> FrameKind:
        """Apply the action for `kind`; return whether `frame` is counted, uncounted or shared."""
        if kind is _ASSUMPTION_QUERY:
            arguments = frame.f_locals
            if self._state.isolate_assumption_query(arguments):
                return _COUNTED
            self._cache_shared_fact(arguments["self"], arguments["fact"])
            return _UNCOUNTED
        if kind is _CACHE_LOOKUP:
            SYMPY_DISPATCHERS.register_new_wrappers()
            return _COUNTED
        match kind:
            case FrameKind.IMPORT:
                self._import_module(frame.f_locals["name"])
                return _SHARED
            case FrameKind.CACHED_PROPERTY:
                is_counted = isinstance(frame.f_locals["self"], counted_cached_property)
                return _UNCOUNTED if is_counted else _SHARED
            case FrameKind.CACHE_CLEARING:  # SymPy does this whenever `evaluate` changes.
                vars(self._caches).clear()
                return _SHARED
            case FrameKind.DUMMY_CONSTRUCTOR:
                self._state.assign_dummy_index(frame.f_locals)
            case FrameKind.RANDOM_METHOD:
                self._state.isolate_random_method(frame.f_locals)
                return _UNCOUNTED
            case FrameKind.ROOT_CACHE_METHOD if frame.f_code.co_name != "__init__":
                self._state.isolate_root_cache(frame.f_locals)
            case FrameKind.DENSE_POLYNOMIAL_CONSTRUCTOR if _is_degree_too_high(frame):
                _raise_limit_exceeded(frame)
        return _COUNTED

    def _cache_shared_fact(self, expression: Basic, fact: str) -> None:
        """Deduce `fact` from within the hook, so that the intercepted query calls nothing."""
        if fact not in expression._assumptions:
            THREAD_STATE.caches = SHARED_CACHES
            make_property(fact).__get__(expression)
            THREAD_STATE.caches = self._caches

    def _import_module(self, name: str) -> None:
        """Import `name` from within the hook, where tracing is off and the import is faster."""
        THREAD_STATE.caches = SHARED_CACHES
        with suppress(ImportError):  # The intercepted import raises it again.
            import_module(name)


def get_active_meter() -> WorkMeter | None:
    """Return the meter whose hook is installed in the calling thread."""
    for hook in sys.gettrace(), sys.getprofile():
        if isinstance(meter := getattr(hook, "__self__", None), WorkMeter):
            return meter
    return None


def _is_degree_too_high(frame: FrameType) -> bool:
    """Return whether the arguments of `dmp_from_dict` exceed `MAX_DEGREE`.

    That function allocates every coefficient in one call, which no count would interrupt.
    """
    monomials = frame.f_locals[frame.f_code.co_varnames[0]]
    return any(degree > MAX_DEGREE for monomial in monomials for degree in monomial)


def _can_interrupt(frame: FrameType) -> bool:
    """Return whether `frame` is SymPy's and no context manager is restoring its state."""
    return frame.f_globals["__name__"].startswith("sympy.") and not any(
        caller.f_code.co_name == "__exit__" for caller in _walk_limited_stack(frame)
    )


def _raise_limit_exceeded(frame: FrameType) -> NoReturn:
    for caller in _walk_limited_stack(frame):
        if caller.f_globals.get("__name__") == "sympy.integrals.manualintegrate":
            # It empties these on return only, and would refuse the integrands left in them.
            caller.f_globals["_integral_cache"].clear()
            caller.f_globals["_parts_u_cache"].clear()
    raise WorkLimitExceeded


def _walk_limited_stack(frame: FrameType | None) -> Iterator[FrameType]:
    """Yield `frame` and its callers, up to the start of the innermost work-limited call."""
    while frame is not None and frame.f_globals.get("__name__") != __package__:
        yield frame
        frame = frame.f_back
