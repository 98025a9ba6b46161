"""What the evaluators and the compiler's passes and backends look up in the table."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import sympy as sp
from scipy import special

from symmle.algebra.primitives.table import (
    KERNEL_PRIMITIVES,
    NumericFunction,
    Primitive,
    find_by_kernel_function,
    find_by_sympy_function,
)


class Backend(Enum):
    """The type of number on which a kernel runs."""

    NUMPY = auto()
    FLOAT = auto()
    MPMATH = auto()


class Routine(NamedTuple):
    """Where generated code finds an implementation, without importing SymPy."""

    module: str
    """The module to import it from. "mpmath" denotes a method of the mpmath context."""
    name: str
    takes_context: bool = False
    """Whether the mpmath context is passed as its first argument."""


class Call(NamedTuple):
    primitive: Primitive
    arguments: tuple[sp.Expr, ...]


def get_routine(name: str, backend: Backend) -> Routine:
    """Return the implementation in `backend` of the entry `name` of `KERNEL_PRIMITIVES`.

    This is the NumPy implementation if the entry has none for `backend`. Those for mpmath take
    scalars only, and may raise.
    """
    primitive = KERNEL_PRIMITIVES[name]
    if backend is Backend.MPMATH and primitive.mpmath is not None:
        if isinstance(primitive.mpmath, str):
            return Routine("mpmath", primitive.mpmath)
        return _locate_function(primitive.mpmath)._replace(takes_context=True)
    if backend is Backend.FLOAT and primitive.floats is not None:
        return _locate_function(primitive.floats)
    assert primitive.numpy is not None
    return _locate_function(primitive.numpy)


def match_sympy_call(expression: sp.Basic) -> Call | None:
    """Return the primitive that `expression` calls by its SymPy function, and the arguments."""
    if isinstance(expression, sp.hyper):
        primitive = KERNEL_PRIMITIVES.get(f"hyp{len(expression.ap)}f{len(expression.bq)}")
        arguments = (*expression.ap, *expression.bq, expression.argument)
    else:
        primitive, arguments = find_by_sympy_function(type(expression)), expression.args
    return None if primitive is None else Call(primitive, arguments)


def lower_call(expression: sp.Basic) -> sp.Expr | None:
    """Return a call of a SymPy function rewritten by its `lowering`, or None if it has none."""
    call = match_sympy_call(expression)
    if call is None or call.primitive.lowering is None:
        return None
    return call.primitive.lowering(*call.arguments)


def get_partial_derivative(call: sp.Expr, index: int) -> sp.Expr | None:
    """Return the derivative of a kernel's `call` in its argument number `index`, counted from 0.

    Returns None if it has no closed form.
    """
    primitive = find_by_kernel_function(call.func)
    if primitive is None:
        return None
    if primitive.kernel_function is primitive.sympy_function:
        return call.fdiff(index + 1)
    return None if primitive.partials is None else primitive.partials(*call.args)[index]


def rewrite_in_sympy_functions(expression: sp.Expr) -> sp.Expr:
    """Return a kernel's `expression` with each primitive that has a `definition` replaced by it."""

    def apply_definition(node: sp.Basic) -> sp.Basic:
        primitive = find_by_kernel_function(node.func)
        return primitive.definition(*node.args) if primitive and primitive.definition else node

    return expression.replace(lambda node: node.is_Function, apply_definition)


def expand_primitives(expression: sp.Basic) -> sp.Basic:
    """Return a kernel's `expression` with each `expansion` applied, ready for a backend."""
    if not expression.args:
        return expression
    args = [expand_primitives(arg) for arg in expression.args]
    primitive = find_by_kernel_function(expression.func)
    if primitive and primitive.expansion:
        return expand_primitives(primitive.expansion(*args))
    return expression if args == list(expression.args) else expression.func(*args)


def _locate_function(function: NumericFunction) -> Routine:
    """Return the public module and name of `function`. A ufunc does not record its module."""
    for module in (np, special):
        if getattr(module, function.__name__, None) is function:
            return Routine(module.__name__, function.__name__)
    return Routine(function.__module__, function.__name__)
