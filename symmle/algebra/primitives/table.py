"""The record that describes one function, and the constructors that add it to the table."""

from collections.abc import Callable
from typing import Any, NamedTuple

import sympy as sp

from symmle.algebra.domain import Domain

Rewrite = Callable[..., sp.Expr]
"""Builds an expression from the arguments of a call."""
PartialDerivatives = Callable[..., tuple[sp.Expr | None, ...]]
"""Builds a call's derivative in each argument, or None where that has no closed form."""
NumericFunction = Callable[..., Any]

REAL = Domain()
POSITIVE = Domain(lower=sp.S.Zero)
NEGATIVE = Domain(upper=sp.S.Zero)
UNIT_INTERVAL = Domain(sp.S.Zero, sp.S.One)
NATURAL = Domain(lower=sp.S.Zero, lower_open=False, integer=True)


class Primitive(NamedTuple):
    """Everything that the parser, the evaluators and the compiler know about one function."""

    name: str
    """The name in generated code."""
    domain: tuple[Domain, ...] | None
    """For each argument, an interval on which every implementation is valid.

    The value may still be NaN or infinite at a pole or for some combinations of arguments.
    None if some argument is not a number, or the number of arguments varies.
    """
    formula_names: tuple[str, ...] = ()
    """The names by which a formula may call `sympy_function`."""
    sympy_function: sp.FunctionClass | None = None
    """The function that stands for it in a declaration and in derivations."""
    kernel_function: sp.FunctionClass | None = None
    """The function that stands for it in a kernel. None if kernels always rewrite it."""
    lowering: Rewrite | None = None
    """Rewrites a call of `sympy_function` in terms of other primitives."""
    definition: Rewrite | None = None
    """Rewrites a call of `kernel_function` in SymPy's functions, for solving equations."""
    partials: PartialDerivatives | None = None
    """Differentiates a call of `kernel_function`."""
    expansion: Rewrite | None = None
    """Rewrites a call of `kernel_function` after differentiation, in place of implementations."""
    numpy: NumericFunction | None = None
    """The implementation on arrays. A kernel imports it, so there it must not be a lambda."""
    floats: NumericFunction | None = None
    """A faster implementation on Python floats. It may raise where NumPy returns inf or NaN."""
    mpmath: NumericFunction | str | None = None
    """The name of a method of an mpmath context, or a function that takes the context first."""


PRIMITIVES: list[Primitive] = []
KERNEL_PRIMITIVES: dict[str, Primitive] = {}
"""The primitives that generated code may call, by name."""

_BY_SYMPY_FUNCTION: dict[type, Primitive] = {}
_BY_KERNEL_FUNCTION: dict[type, Primitive] = {}


def declare_function(name: str) -> sp.FunctionClass:
    """Return a real function that SymPy neither evaluates nor rewrites, and prints as `name`."""
    return sp.Function(name, real=True)


def define_native(
    function: sp.FunctionClass,
    domain: tuple[Domain, ...],
    formula_names: str,
    numpy: NumericFunction,
    *,
    floats: NumericFunction | None = None,
    mpmath: NumericFunction | None = None,
) -> None:
    """Add a SymPy function that kernels call as it is, and that SymPy differentiates.

    `formula_names` are separated by spaces, and `mpmath` defaults to the context's method of the
    same name. The other arguments are fields of `Primitive`.
    """
    _add_primitive(
        Primitive(
            function.__name__,
            domain,
            tuple(formula_names.split()),
            sympy_function=function,
            kernel_function=function,
            numpy=numpy,
            floats=floats,
            mpmath=mpmath or function.__name__,
        )
    )


def define_opaque(
    name: str,
    domain: tuple[Domain, ...] | None,
    formula_names: str = "",
    *,
    sympy_function: sp.FunctionClass | None = None,
    lowering: Rewrite | None = None,
    definition: Rewrite | None = None,
    partials: PartialDerivatives | None = None,
    expansion: Rewrite | None = None,
    numpy: NumericFunction | None = None,
    floats: NumericFunction | None = None,
    mpmath: NumericFunction | str | None = None,
) -> sp.FunctionClass:
    """Add a function that SymPy must not rewrite in kernels, and return its `kernel_function`.

    `formula_names` are separated by spaces, and `lowering` defaults to a call with the same
    arguments. The other arguments are fields of `Primitive`.
    """
    function = declare_function(name)
    _add_primitive(
        Primitive(
            name,
            domain,
            tuple(formula_names.split()),
            sympy_function=sympy_function,
            kernel_function=function,
            lowering=lowering or function,
            definition=definition,
            partials=partials,
            expansion=expansion,
            numpy=numpy,
            floats=floats,
            mpmath=mpmath,
        )
    )
    return function


def define_composite(
    function: sp.FunctionClass,
    domain: tuple[Domain, ...] | None,
    formula_names: str = "",
    *,
    lowering: Rewrite | None = None,
    numpy: NumericFunction | None = None,
    mpmath: NumericFunction | str | None = None,
) -> None:
    """Add a SymPy function that kernels rewrite in terms of other primitives.

    Without a `lowering`, the stabilisation pass chooses one from the signs of the arguments. The
    implementations serve formulas that are evaluated without being compiled. `formula_names` are
    separated by spaces, and the other arguments are fields of `Primitive`.
    """
    _add_primitive(
        Primitive(
            function.__name__,
            domain,
            tuple(formula_names.split()),
            sympy_function=function,
            lowering=lowering,
            numpy=numpy,
            mpmath=mpmath,
        )
    )


def find_by_sympy_function(function: type) -> Primitive | None:
    """Return the primitive whose `sympy_function` is `function` or one of its base classes."""
    for base in function.__mro__:
        if base in _BY_SYMPY_FUNCTION:
            return _BY_SYMPY_FUNCTION[base]
    return None


def find_by_kernel_function(function: type) -> Primitive | None:
    """Return the primitive whose `kernel_function` is `function`."""
    return _BY_KERNEL_FUNCTION.get(function)


def _add_primitive(primitive: Primitive) -> None:
    PRIMITIVES.append(primitive)
    if primitive.sympy_function is not None:
        _BY_SYMPY_FUNCTION[primitive.sympy_function] = primitive
    if primitive.kernel_function is not None:
        _BY_KERNEL_FUNCTION[primitive.kernel_function] = primitive
        if primitive.numpy is not None:
            KERNEL_PRIMITIVES[primitive.name] = primitive
