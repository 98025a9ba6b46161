"""The functions, constants and operators that a formula may use."""

import unicodedata
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import sympy as sp
from sympy.logic.boolalg import Boolean

from symmle.algebra.harmonic import harmonic
from symmle.algebra.primitives import PRIMITIVES
from symmle.algebra.sample_sums import build_indicator
from symmle.declaration.parsing.size_limits import call_within_limits

T = TypeVar("T")

_STRUCTURAL_NAMES = "Eq Ne Lt Le Gt Ge And Or Not Piecewise Sum Integral"
"""SymPy's relations, connectives and constructs, which are not in the table of primitives."""


def _build_square_root(radicand: sp.Expr) -> sp.Expr:
    return call_within_limits(sp.Pow, radicand, sp.S.Half)


def is_condition(operand: object) -> bool:
    """Return whether `operand` is a Boolean other than a Symbol, which SymPy also counts as one."""
    return isinstance(operand, Boolean) and not isinstance(operand, sp.Expr)


def as_number(operand: sp.Basic) -> sp.Expr:
    """Return `operand`, or for a condition its indicator: 1 where it is true, and 0 elsewhere."""
    return build_indicator(operand) if is_condition(operand) else operand


def _build_ifelse(condition: sp.Basic, if_true: sp.Expr, if_false: sp.Expr) -> sp.Expr:
    """Return a `Piecewise`. A numeric `condition` is true unless it is 0, as in NumPy and R."""
    condition = sp.Ne(condition, 0) if isinstance(condition, sp.Expr) else condition
    return sp.Piecewise((if_true, condition), (if_false, True))


def _build_xlogy(factor: sp.Expr, argument: sp.Expr) -> sp.Expr:
    """Return factor*log(argument), and 0 where the factor is 0.

    Without a common symbol the two vanish together only on the boundary of a domain, where the
    product is treated like the logarithm of any power.
    """
    product = factor * sp.log(argument)
    needs_branch = factor.free_symbols & argument.free_symbols and not argument.is_positive
    return _build_ifelse(factor, product, sp.S.Zero) if needs_branch or factor == 0 else product


def _build_comb(total: sp.Expr, chosen: sp.Expr) -> sp.Expr:
    """Return the binomial coefficient, and 0 if `chosen` is outside 0..total by 1 or more."""
    coefficient = call_within_limits(sp.binomial, total, chosen)
    if total.is_integer and total.is_nonnegative and chosen.is_integer:
        return coefficient
    is_in_range = (gap >= 0 if gap.is_integer else gap > -1 for gap in (chosen, total - chosen))
    return _build_ifelse(sp.And(*is_in_range), coefficient, sp.S.Zero)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        name: primitive.sympy_function
        for primitive in PRIMITIVES
        for name in primitive.formula_names
        if primitive.sympy_function is not None
    },
    "harmonic": harmonic,  # A subclass of the primitive's function, which SymPy does not expand.
    **{name: getattr(sp, name) for name in _STRUCTURAL_NAMES.split()},
    "logical_and": sp.And,
    "logical_or": sp.Or,
    "logical_not": sp.Not,
    "sqrt": _build_square_root,
    "KroneckerDelta": lambda a, b: build_indicator(sp.Eq(a, b)),
    **dict.fromkeys(("Phi", "ndtr"), lambda z: sp.erfc(-z / sp.sqrt(2)) / 2),
    "ifelse": _build_ifelse,
    "xlogy": _build_xlogy,
    "comb": _build_comb,
    "hyp1f1": lambda a, b, z: sp.hyper([a], [b], z),
    "hyp2f1": lambda a, b, c, z: sp.hyper([a, b], [c], z),
    "Rational": lambda numerator, denominator: numerator / denominator,
}
"""The constructor of each function, by name. `aliases` defines further names in terms of these."""

ALWAYS_FUNCTIONS = frozenset(
    [name for name, function in FUNCTIONS.items() if function.__name__ == name]
    + _STRUCTURAL_NAMES.split()
    + ["rf", "ff", "Gamma", "Beta", "Phi", "psi", "min", "max", "abs"]
)
"""SymPy's names and a few others, whose call is the function even if a model declares the name."""

CONSTANTS: dict[str, sp.Basic] = {
    "pi": sp.pi,
    "e": sp.E,
    "E": sp.E,
    "oo": sp.oo,
    "inf": sp.oo,
    "Inf": sp.oo,
    "EulerGamma": sp.EulerGamma,
    "True": sp.true,
    "False": sp.false,
    "TRUE": sp.true,
    "FALSE": sp.false,
}

OPERATORS: dict[str, Callable[..., Any]] = {
    "+": sp.Add,
    "-": lambda operand: -operand,
    "*": sp.Mul,
    "/": lambda denominator: call_within_limits(sp.Pow, denominator, sp.S.NegativeOne),
    "**": sp.Pow,
    "!": sp.factorial,
    "√": _build_square_root,
    "|": sp.Abs,
    "<": sp.Lt,
    "<=": sp.Le,
    ">": sp.Gt,
    ">=": sp.Ge,
    "==": sp.Eq,
    "=": sp.Eq,
    "!=": sp.Ne,
    "and": sp.And,
    "or": sp.Or,
    "not": sp.Not,
}


def look_up(name: str, table: Mapping[str, T]) -> T | None:
    """Return the entry `name` of `table`, or None. A Greek letter matches its English spelling."""
    if name in table:
        return table[name]
    spelling = _translate_name(name)
    return next((table[key] for key in table if _translate_name(key) == spelling), None)


def _translate_name(name: str) -> str:
    """Return `name` with each Greek letter spelled in English."""
    if name.isascii():
        return name
    return "".join(map(_translate_letter, unicodedata.normalize("NFKC", name)))


def _translate_letter(character: str) -> str:
    match unicodedata.name(character, "").replace("LAMDA", "LAMBDA").split():
        case ["GREEK", "SMALL", "LETTER", letter]:
            return letter.lower()
        case ["GREEK", "CAPITAL", "LETTER", letter]:
            return letter.title()
    return character
