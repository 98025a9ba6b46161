"""The classification of stack frames by their role in a work-limited call."""

import inspect
from enum import Enum, auto
from functools import lru_cache
from types import CodeType, FrameType

from symmle.algebra.work_limit.caches import ATOM_CONSTRUCTORS


class FrameKind(Enum):
    COUNTED = auto()
    """Costs one unit of work."""
    UNCOUNTED = auto()
    """Costs nothing, but the frames that it calls are classified as usual."""
    SHARED = auto()
    """Runs on the process's shared state. Neither it nor anything that it calls is counted."""
    IMPORT = auto()
    CACHED_PROPERTY = auto()
    CACHE_LOOKUP = auto()
    CACHE_CLEARING = auto()
    ASSUMPTION_QUERY = auto()
    DUMMY_CONSTRUCTOR = auto()
    RANDOM_METHOD = auto()
    ROOT_CACHE_METHOD = auto()
    DENSE_POLYNOMIAL_CONSTRUCTOR = auto()


_KINDS_BY_SCOPE = {
    "functools.cached_property.__get__": FrameKind.CACHED_PROPERTY,
    "importlib._bootstrap._find_and_load": FrameKind.IMPORT,
    "random.Random": FrameKind.RANDOM_METHOD,
    "sympy.core.assumptions.make_property": FrameKind.ASSUMPTION_QUERY,
    "sympy.core.cache.__cacheit.<locals>.func_wrapper.<locals>.wrapper": FrameKind.CACHE_LOOKUP,
    "sympy.core.cache._cache.clear_cache": FrameKind.CACHE_CLEARING,
    "sympy.core.symbol.Dummy.__new__": FrameKind.DUMMY_CONSTRUCTOR,
    "sympy.polys.densebasic.dmp_from_dict": FrameKind.DENSE_POLYNOMIAL_CONSTRUCTOR,
    "sympy.polys.rootoftools._pure_key_dict": FrameKind.ROOT_CACHE_METHOD,
    # An interruption here would leave `evaluate` or `distribute` changed.
    "sympy.core.parameters": FrameKind.UNCOUNTED,
    "symmle.algebra.work_limit": FrameKind.UNCOUNTED,
    **dict.fromkeys(
        (
            "importlib._bootstrap",
            "symmle.algebra.work_limit.mark_uncounted",
            *ATOM_CONSTRUCTORS,
            # SymPy code that fills a table on first use.
            "sympy.assumptions.ask.AssumptionKeys",
            "sympy.core.cache.cached_property",
            "sympy.core.cache.lazy_function.<locals>._get_function",
            "sympy.core.singleton",
            "sympy.functions.combinatorial.numbers.bernoulli._calc_bernoulli",
            "sympy.integrals.heurisch.BesselTable.__init__",
            "sympy.integrals.heurisch._symbols",
            "sympy.integrals.manualintegrate.special_function_rule",
            "sympy.integrals.meijerint._create_lookup_table",
            "sympy.integrals.meijerint._dummy_",
            "sympy.multipledispatch.dispatcher.Dispatcher.dispatch",
            "sympy.ntheory",
            "sympy.polys.domains.modularinteger.ModularIntegerFactory",
            "sympy.polys.fields.FracField.__new__",
            "sympy.polys.rings.PolyRing.__new__",
            "sympy.simplify.hyperexpand.FormulaCollection.__init__",
            "sympy.simplify.hyperexpand.MeijerFormulaCollection.__init__",
            "sympy.simplify.trigsimp._trigpats",
            "sympy.solvers.solveset._invert_trig_hyp_real.<locals>._get_hyp_inverses",
            "sympy.solvers.solveset._invert_trig_hyp_real.<locals>._get_trig_inverses",
            "sympy.utilities.decorator.memoize_property",
            "sympy.utilities.memoization",
        ),
        FrameKind.SHARED,
    ),
}
"""Keyed by the dotted name of a package, module, class or function. The longest prefix applies."""

_COMPARISON_METHODS = frozenset({"__eq__", "__ne__", "__hash__", "compare"})
"""Their work depends on memoized hashes and on whether equal operands are the same object."""

_COUNTED_PACKAGES = ("sympy", "symmle")
"""Other packages, such as mpmath, have caches of their own."""

_LRU_CACHE_TYPE = type(lru_cache(len))

KINDS_BY_CODE_ID: dict[int, FrameKind] = {}
"""Keyed by `id`, because the hash of a code object is recomputed on each use."""
_classified_code: list[CodeType] = []  # Prevents the reuse of those ids.


def classify_frame(frame: FrameType) -> FrameKind:
    """Return the kind of `frame`, and record it in `KINDS_BY_CODE_ID`."""
    code, module_name = frame.f_code, frame.f_globals.get("__name__")
    if not isinstance(module_name, str):  # Generated code, which is not kept alive here.
        return FrameKind.UNCOUNTED
    _classified_code.append(code)
    kind = KINDS_BY_CODE_ID[id(code)] = _determine_kind(frame, module_name)
    return kind


def _determine_kind(frame: FrameType, module_name: str) -> FrameKind:
    code = frame.f_code
    scope = f"{module_name}.{code.co_qualname}"
    while scope and scope not in _KINDS_BY_SCOPE:
        scope = scope.rpartition(".")[0]
    kind = _KINDS_BY_SCOPE.get(scope)
    if kind is FrameKind.SHARED or _has_lru_cache(frame):
        return FrameKind.SHARED
    # Python ignores an exception in a generator that the garbage collector closes. Comprehensions
    # have no frames from Python 3.12.
    if code.co_flags & inspect.CO_GENERATOR or code.co_name.endswith("comp>"):
        return FrameKind.UNCOUNTED
    if kind is not None:
        return kind
    if module_name.partition(".")[0] not in _COUNTED_PACKAGES:
        return FrameKind.UNCOUNTED
    return FrameKind.SHARED if code.co_name in _COMPARISON_METHODS else FrameKind.COUNTED


def _has_lru_cache(frame: FrameType) -> bool:
    """Return whether `frame` runs a module-level function or method decorated with `lru_cache`."""
    global_name, *attribute_names = frame.f_code.co_qualname.split(".")
    definition = frame.f_globals.get(global_name)
    for name in attribute_names:
        definition = vars(definition).get(name) if isinstance(definition, type) else None
    return isinstance(definition, _LRU_CACHE_TYPE)
