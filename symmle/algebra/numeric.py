"""Evaluate expressions with mpmath, in a private context that leaves its global state unchanged."""

import builtins
from collections.abc import Callable
from functools import partial
from typing import Any

import mpmath
import sympy as sp
from sympy.printing.pycode import MpmathPrinter
from sympy.utilities.lambdify import MPMATH_TRANSLATIONS

from symmle.algebra.primitives import PRIMITIVES
from symmle.algebra.simplification.error_functions import rewrite_with_erfc
from symmle.algebra.work_limit import cache_uncounted
from symmle.numerics.special.mpmath_functions import Number

Point = dict[sp.Symbol, Any]
"""The value of each symbol: a float, a number of the context `mp`, or an array."""

mp = mpmath.MPContext()
mp.dps = 25

_MAX_SUM_TERMS = 2000
"""A `Sum` is added term by term, so a longer one evaluates to NaN."""
_MAX_EXPONENT = mp.mpf(10) ** 400
"""The cost of exp(z) grows with log|z|, so beyond this a power overflows to 0 or infinity."""
_IMAGINARY_TOLERANCE = 1e-15
"""An imaginary part of this size, relative to the real part, is rounding error."""
_PRINTER_SETTINGS = {
    "fully_qualified_modules": False,
    "inline": True,
    "allow_unknown_functions": True,
}
_EVALUATION_ERRORS = (
    *(ArithmeticError, NameError, TypeError, ValueError, mp.NoConvergence),
    NotImplementedError,  # The printer has no code for a Derivative, such as that of floor.
)


def _saturate_exponent(z: Number) -> Number:
    return z if not abs(z) > _MAX_EXPONENT else mp.sign(z.real) * mp.inf


def _evaluate_power(base: Number, exponent: Number) -> Number:
    if abs(exponent) > _MAX_EXPONENT:
        return mp.exp(_saturate_exponent(exponent * mp.log(base)))
    return mp.power(base, exponent)


def _limit_range(start: int, stop: int) -> range:
    if stop - start > _MAX_SUM_TERMS:
        raise ValueError(f"the sum has more than {_MAX_SUM_TERMS} terms")
    return range(start, stop)


def _bind_functions() -> dict[str, Callable[..., Number]]:
    """Return the primitives' implementations in the context `mp`, by their SymPy names."""
    functions = {
        primitive.sympy_function.__name__: (
            getattr(mp, routine) if isinstance(routine, str) else partial(routine, mp)
        )
        for primitive in PRIMITIVES
        if primitive.sympy_function and (routine := primitive.mpmath)
    }
    return functions | {
        "exp": lambda z: mp.exp(_saturate_exponent(z)),
        "sinh": lambda z: mp.sinh(_saturate_exponent(z)),
        "cosh": lambda z: mp.cosh(_saturate_exponent(z)),
    }


def _build_namespace() -> dict[str, Any]:
    """Return the globals of the printed code.

    SymPy's integrals may contain functions that are not primitives, which its printer translates
    to any of mpmath's names.
    """
    namespace = {name: getattr(mp, name) for name in dir(mp) if not name.startswith("_")}
    namespace |= {
        sympy_name: namespace[mpmath_name]
        for sympy_name, mpmath_name in MPMATH_TRANSLATIONS.items()
        if mpmath_name in namespace
    }
    namespace["builtins"] = builtins  # SymPy prints a Sum with it.
    return namespace | _FUNCTIONS | {"power": _evaluate_power, "range": _limit_range}


_FUNCTIONS = _bind_functions()
_NAMESPACE = _build_namespace()


class _Printer(MpmathPrinter):
    """Prints each symbol by its index, so that no name that a user chose becomes code."""

    def __init__(self, symbols: tuple[sp.Symbol, ...]) -> None:
        super().__init__(_PRINTER_SETTINGS)
        self._indices = {symbol: index for index, symbol in enumerate(symbols)}

    def _print(self, node: Any, **options: Any) -> str:
        if (name := type(node).__name__) in _FUNCTIONS:
            return f"{name}({', '.join(map(self._print, node.args))})"
        return str(super()._print(node, **options))

    def _print_Add(self, node: sp.Expr, order: str | None = None) -> str:
        total = rewrite_with_erfc(node)
        return str(super()._print_Add(total, order)) if total.is_Add else self._print(total)

    def _print_Pow(self, node: sp.Expr, rational: bool = False) -> str:
        if node.exp.is_Number:
            return str(super()._print_Pow(node, rational))
        return f"power({self._print(node.base)}, {self._print(node.exp)})"

    def _print_ComplexInfinity(self, node: sp.Expr) -> str:
        return "nan"

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        return f"_a{self._indices.setdefault(symbol, len(self._indices))}"

    _print_Dummy = _print_Symbol


@cache_uncounted(maxsize=4096)
def compile_to_mpmath(
    expression: sp.Basic, symbols: tuple[sp.Symbol, ...]
) -> Callable[..., Number]:
    """Return `expression` as a function of `symbols`, on numbers of the context `mp`."""
    arguments = ", ".join(f"_a{index}" for index in range(len(symbols)))
    source = f"lambda {arguments}: {_Printer(symbols).doprint(expression)}"
    function: Callable[..., Number] = eval(source, _NAMESPACE)
    return function


def evaluate_at_point(expression: sp.Basic, point: Point) -> Number:
    """Return the real value of `expression` at `point`, or NaN if it has none.

    A condition evaluates to 1 or 0.
    """
    symbols = tuple(symbol for symbol in point if symbol in expression.free_symbols)
    try:
        function = compile_to_mpmath(expression, symbols)
        value = mp.mpmathify(function(*(mp.mpf(point[symbol]) for symbol in symbols)))
    except _EVALUATION_ERRORS:
        return mp.nan
    is_real = abs(value.imag) <= _IMAGINARY_TOLERANCE * abs(value.real) or not value.imag
    return value.real if is_real else mp.nan
