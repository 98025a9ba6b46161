"""One work-limited call's copies of the SymPy state that no function cache holds.

Each method receives `frame.f_locals` of a call that is about to start, and rebinds its arguments,
as a debugger does. SymPy's classes and the other threads are unaffected.
"""

import random
import sys
from contextlib import suppress
from functools import lru_cache
from itertools import count
from types import MemberDescriptorType
from typing import Any

import sympy as sp
from sympy.core import random as sympy_random
from sympy.core.assumptions import StdFactKB

Arguments = dict[str, Any]

_FIRST_DUMMY_NUMBER = 10**9
"""Above the numbers in the names of other dummies, and with a constant number of digits."""


class PrivateState:
    """The assumptions, dummy numbers, random generator and root caches of one call."""

    def __init__(self) -> None:
        self._copies: dict[sp.Basic, sp.Basic] = {}
        self._dummy_numbers = count(_FIRST_DUMMY_NUMBER)
        self._rng: random.Random | None = None
        self._root_caches: dict[int, Any] = {}

    def isolate_assumption_query(self, arguments: Arguments) -> bool:
        """Direct a query such as `is_positive` to a copy of the expression with no cached facts.

        Equal expressions share one copy. Return False for an atom, which may be a singleton, and
        for an unhashable expression.
        """
        expression = arguments["self"]
        if not getattr(expression, "_args", ()):
            return False
        try:
            copy = self._copies.get(expression)
        except TypeError:
            return False
        if copy is None:
            copy = self._copies[expression] = _copy_without_cached_facts(expression)
        arguments["self"] = copy
        return True

    def assign_dummy_index(self, arguments: Arguments) -> None:
        """Give a new `Dummy` a name and a hash that depend only on its position in this call."""
        if arguments["dummy_index"] is not None:
            return
        number = next(self._dummy_numbers)
        # An integer's hash is its remainder modulo `modulus`, so the quotient can be unique.
        arguments["dummy_index"] = sp.Dummy().dummy_index * sys.hash_info.modulus + number
        if arguments["name"] is None:
            arguments["name"] = f"Dummy_{number}"

    def isolate_random_method(self, arguments: Arguments) -> None:
        """Replace SymPy's unseeded random generators by a seeded one."""
        generator = arguments.get("self")
        if generator is not sympy_random.rng and generator is not sympy_random._assumptions_rng:
            return
        if self._rng is None:
            self._rng = random.Random(0)
        arguments["self"] = self._rng
        if generator is sympy_random._assumptions_rng:
            arguments["x"].sort()  # The facts to shuffle come from a set of strings.

    def isolate_root_cache(self, arguments: Arguments) -> None:
        """Replace a cache of `CRootOf`'s isolating intervals by an initially empty one."""
        shared_cache = arguments["self"]
        arguments["self"] = self._root_caches.setdefault(id(shared_cache), type(shared_cache)())


def _copy_without_cached_facts(expression: sp.Basic) -> sp.Basic:
    """Return a shallow copy of `expression` that has only its declared assumptions."""
    cls: Any = type(expression)
    copy = object.__new__(cls)
    for slot in _list_slots(cls):
        with suppress(AttributeError):  # The slot is unset.
            slot.__set__(copy, slot.__get__(expression))
    if hasattr(expression, "__dict__"):
        vars(copy).update(vars(expression))
    declared_facts, defaults = expression._assumptions._generator, cls.default_assumptions
    is_default = declared_facts == defaults._generator
    copy._assumptions = defaults if is_default else StdFactKB(declared_facts)
    return copy


@lru_cache(maxsize=1024)
def _list_slots(cls: type) -> list[MemberDescriptorType]:
    members = (member for base in cls.__mro__ for member in vars(base).values())
    return [member for member in members if isinstance(member, MemberDescriptorType)]
