"""Symbols that stand for large constants in exponents.

The change of variable u = exp(x/10¹⁵) turns exp(x) into a polynomial of degree 10¹⁵. With a symbol
in place of the constant it is a power that nothing expands.
"""

from functools import cache
from typing import Any

import sympy as sp

_MAX_LITERAL = 200
"""The largest numerator or denominator of a constant that is not replaced by a symbol."""
_FLOAT_DIGITS = 30
"""Of a power of a constant whose exact value would be too long."""
_ELEMENTARY = (sp.exp, sp.log, sp.atan, sp.erf, sp.erfc, sp.Piecewise)


def replace_large_constants(
    expression: sp.Basic, x: sp.Symbol
) -> tuple[sp.Basic, dict[sp.Expr, sp.Expr]]:
    """Return `expression` with symbols for its large constants, and the symbols' values.

    A constant is replaced if it would give a polynomial of high degree in a function of `x`.
    """
    powers = [power for power in expression.atoms(sp.Pow, sp.exp) if power.has(x)]
    terms = {term for power in powers for term in sp.Add.make_args(power.exp)}
    coefficients = {abs(term.as_coeff_Mul(rational=True)[0]) for term in terms if term.has(x)}
    if not any(_is_large(a / b) for a in coefficients for b in coefficients):
        coefficients = set()
    values: dict[sp.Expr, sp.Expr] = {}

    def replace_constant(constant: sp.Rational) -> sp.Expr:
        # Small ratios, as between x/1000 and x/500, can matter for a closed form.
        for symbol, value in values.items():
            for sign in 1, -1:
                if not _is_large(ratio := constant / value**sign):
                    return ratio * symbol**sign
        values[symbol := _get_symbol(len(values))] = abs(constant)
        return sp.sign(constant) * symbol

    def replace_in_term(term: sp.Expr, exponent: sp.Expr) -> sp.Expr:
        coefficient, symbolic_part = term.as_coeff_Mul(rational=True)
        if symbolic_part == 1 and coefficient.q > _MAX_LITERAL**2:
            return coefficient // 1 + replace_constant(coefficient % 1)
        if exponent.has(x) and coefficients and _is_large(coefficient):
            return replace_constant(coefficient) * symbolic_part
        return term

    def replace_in_power(power: sp.Expr) -> sp.Expr:
        exponent = sp.Add(
            *(replace_in_term(term, power.exp) for term in sp.Add.make_args(power.exp))
        )
        return power if exponent == power.exp else power.base**exponent

    if not (coefficients or any(term.is_Rational and _is_large(term) for term in terms)):
        return expression, values
    abstract = expression.replace(
        lambda part: isinstance(part, sp.Pow | sp.exp) and part.has(x), replace_in_power
    )
    return abstract, values


def substitute_constants(expression: sp.Basic, values: dict[sp.Expr, sp.Expr]) -> Any:
    """Substitute `values`; return None if SymPy would expand gamma(10¹⁵) or (1 - p)¹⁰⁰⁰⁰."""
    if not expression.has(*values):
        return expression
    if not expression.args:
        return values[expression]
    args = [substitute_constants(arg, values) for arg in expression.args]
    if None in args:
        return None
    if expression.is_Pow and args[1].is_Rational and _is_large(args[1]):
        if args[0].atoms(sp.Add) and args[0].free_symbols and abs(args[1]) > _MAX_LITERAL:
            return None
        # An exact power or root of a number could have any number of digits.
        coefficient, base = args[0].as_coeff_Mul()
        if abs(coefficient) != 1:
            return (
                coefficient.evalf(_FLOAT_DIGITS) ** args[1].evalf(_FLOAT_DIGITS) * base ** args[1]
            )
    is_special = expression.is_Function and not isinstance(expression, _ELEMENTARY)
    if is_special and any(arg.is_Rational and abs(arg) > _MAX_LITERAL for arg in args):
        return None
    return expression.func(*args)


def _is_large(constant: sp.Rational) -> bool:
    return bool(max(abs(constant.p), constant.q) > _MAX_LITERAL)


@cache
def _get_symbol(index: int) -> sp.Dummy:
    """Return the same symbol for each `index`, so that results in terms of it are cached."""
    return sp.Dummy(f"constant_{index}", positive=True)
