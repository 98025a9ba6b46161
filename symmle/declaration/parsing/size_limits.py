"""Limits on a formula's size and constants, beyond which SymPy takes minutes or gigabytes."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import sympy as sp

from symmle.algebra.harmonic import harmonic
from symmle.errors import ModelError

MAX_LENGTH = 20_000
"""Characters of a text, or nodes of an expression."""
MAX_DEPTH = 40
"""Nesting levels of a text. SymPy's algorithms recurse several frames for each level."""
MAX_DIGITS = 4_000
"""Of an exact number: Python prints no integer of more than 4,300."""
MAX_ARGUMENT = 100_000
"""A constant exponent, or a constant argument of a special function, is smaller than this."""
MAX_WORK = 1_000_000
"""Python calls that SymPy may spend on building one formula."""

_MAX_TREE_DEPTH = 2 * MAX_DEPTH
"""One nesting level of a text can be two levels of its expression: a sum of products."""
_MAX_COEFFICIENT_DIGITS = 10 * MAX_DIGITS
"""Of all coefficients of a sum or a product together, before they cancel."""
_MAX_RADICAND_DIGITS = 400
"""SymPy searches a radicand for perfect powers, which is slow for a longer one."""
_MAX_ROOT_DEGREE = 1000
"""SymPy raises the prime factors of a radicand to powers as large as the degree of the root."""
_ROUNDED_DIGITS = 30
"""The precision of a constant under a root of higher degree."""
_MAX_ORDER = 1000
"""The largest argument at which a combinatorial function is evaluated, and the limit on the
arguments of a self-expanding function."""
_MAX_EXPANDED_ORDER = 30
"""The largest argument at which a self-expanding function is evaluated."""

_COMBINATORIAL_FUNCTIONS = (sp.factorial, sp.gamma, sp.binomial, sp.beta)
"""SymPy evaluates these at integers to exact numbers."""
_SELF_EXPANDING_FUNCTIONS = (
    *(sp.lowergamma, sp.uppergamma, sp.expint, sp.loggamma, sp.polygamma, sp.digamma),
    *(sp.trigamma, sp.zeta, harmonic, sp.rf, sp.ff, sp.factorial2),
)
"""SymPy expands these at an integer n into about n terms or factors."""
_CONSTANT_TIME_FUNCTIONS = (sp.log, sp.Abs, sp.sign, sp.atan, sp.Heaviside)


def parse_decimal(text: str) -> sp.Rational:
    """Return the exact value of the decimal literal `text`."""
    mantissa, _, exponent = text.lower().partition("e")
    if len(mantissa) + abs(float(exponent or 0)) > MAX_DIGITS:
        raise _build_digit_limit_error()
    return sp.Rational(*Fraction(text).as_integer_ratio())


def call_within_limits(function: Callable[..., Any], *arguments: sp.Basic) -> sp.Basic:
    """Return `function(*arguments)`, or raise a ModelError if a constant exceeds a limit.

    A call that is costly but within the limits stays unevaluated, or has its constants rounded.
    """
    if function is sp.Pow:
        base, exponent = arguments
        _check_power(base, exponent)
        if _is_high_degree_root(exponent):
            arguments = (sp.Mul(*map(_round_constant, sp.Mul.make_args(base))), exponent)
    elif function is sp.exp:
        (exponent,) = arguments
        _check_exponential(exponent)
        if any(map(_is_high_degree_root, exponent.atoms(sp.Rational))):
            logarithms = {call: _round_constant(call) for call in exponent.atoms(sp.log)}
            arguments = (exponent.xreplace(logarithms),)
    elif function in (sp.Mul, sp.Add):
        _check_coefficients(function, arguments)
    elif isinstance(function, sp.FunctionClass) and function not in _CONSTANT_TIME_FUNCTIONS:
        magnitude = _check_constant_arguments(function, arguments)
        if (function in _COMBINATORIAL_FUNCTIONS and magnitude > _MAX_ORDER) or (
            function in _SELF_EXPANDING_FUNCTIONS and magnitude > _MAX_EXPANDED_ORDER
        ):
            return function(*arguments, evaluate=False)
    result = function(*arguments)
    if isinstance(result, sp.Expr):
        check_digit_count(result.as_coeff_Mul()[0])
        for factor in sp.Mul.make_args(result):
            _check_exponent(*factor.as_base_exp())
    return result


def check_digit_count(value: sp.Expr) -> None:
    """Raise a ModelError if `value` is a rational number with more than `MAX_DIGITS` digits."""
    if _count_digits(value) > MAX_DIGITS:
        raise _build_digit_limit_error()


def check_tree_size(expression: sp.Basic) -> None:
    """Raise a ModelError if `expression` exceeds the limit on its node count or its depth."""
    level, node_count = [expression], 0
    for _ in range(_MAX_TREE_DEPTH):
        level = [argument for node in level for argument in node.args]
        node_count += len(level)
        if node_count > MAX_LENGTH:
            raise ModelError(f"an expression may have {MAX_LENGTH:,} nodes at most")
    if level:
        raise ModelError(f"a formula may be nested {MAX_DEPTH} levels deep at most")


def _is_high_degree_root(exponent: sp.Expr) -> bool:
    return bool(exponent.is_Rational and exponent.q > _MAX_ROOT_DEGREE)


def _round_constant(value: sp.Expr) -> sp.Expr:
    """Return a constant other than ±1 and e as a float, and any other `value` unchanged."""
    is_roundable = value.is_number and value not in (1, -1, sp.E)
    return value.evalf(_ROUNDED_DIGITS) if is_roundable else value


def _check_constant_arguments(function: sp.FunctionClass, arguments: tuple[sp.Basic, ...]) -> float:
    """Return the largest magnitude of a constant argument; raise a ModelError at the limit."""
    # SymPy does not expand the omitted arguments into terms, however large they are.
    if function is harmonic:
        arguments = arguments[1:]
    elif function is sp.zeta and not arguments[0].is_Integer:
        arguments = arguments[:1]
    magnitude = max(map(_get_constant_magnitude, arguments), default=0)
    is_symbolic_count = function in _COMBINATORIAL_FUNCTIONS and any(
        argument.free_symbols for argument in arguments
    )
    is_expanded = function in _SELF_EXPANDING_FUNCTIONS and function is not sp.loggamma
    limit = _MAX_ORDER if is_expanded else MAX_ARGUMENT
    if magnitude >= limit and not is_symbolic_count:
        raise ModelError(f"a constant argument of {function} must be below {limit:,}")
    return magnitude


def _check_power(base: sp.Expr, exponent: sp.Expr) -> None:
    """Raise a ModelError if `base**exponent`, or a power nested in it, exceeds a limit."""
    _check_exponent(base, exponent)
    digit_count = max(_count_digits(factor.as_base_exp()[0]) for factor in sp.Mul.make_args(base))
    if exponent.is_number:
        is_slow_root = not exponent.is_integer and digit_count > _MAX_RADICAND_DIGITS
        if digit_count * _get_constant_magnitude(exponent) > MAX_DIGITS or is_slow_root:
            raise _build_digit_limit_error()
    elif digit_count * _get_constant_magnitude(exponent.as_coeff_Add()[0]) > MAX_ARGUMENT:
        raise _build_digit_limit_error()
    for factor in sp.Mul.make_args(base):
        inner_base, inner_exponent = factor.as_base_exp()
        if inner_exponent != 1 and inner_base is sp.E:
            _check_exponential(inner_exponent * exponent)
        elif inner_exponent != 1:
            _check_power(inner_base, inner_exponent * exponent)
    if base is sp.E:
        _check_exponential(exponent)


def _check_exponent(base: sp.Expr, exponent: sp.Expr) -> None:
    if not base.is_Symbol and _get_constant_magnitude(exponent) >= MAX_ARGUMENT:
        raise ModelError(f"a constant exponent must be below {MAX_ARGUMENT:,}")


def _check_exponential(argument: sp.Expr) -> None:
    """Raise a ModelError if `exp(argument)` exceeds a limit."""
    _check_exponent(sp.E, argument)
    # SymPy rewrites exp(c log b) as b**c, wherever the logarithm occurs in the argument.
    for product in argument.atoms(sp.Mul):
        coefficient, cofactor = product.as_coeff_Mul()
        for logarithm in cofactor.atoms(sp.log):
            digit_count = _count_digits(logarithm.args[0].as_coeff_Mul()[0])
            if digit_count * _get_constant_magnitude(coefficient) > MAX_ARGUMENT:
                raise _build_digit_limit_error()


def _check_coefficients(function: object, operands: tuple[sp.Basic, ...]) -> None:
    """Raise a ModelError if a product's coefficients, or a sum's denominators, are too long."""
    coefficients = [operand.as_coeff_Mul()[0] for operand in operands]
    if function is sp.Add:
        coefficients = list({sp.denom(coefficient) for coefficient in coefficients})
    if sum(map(_count_digits, coefficients)) > _MAX_COEFFICIENT_DIGITS:
        raise _build_digit_limit_error()


def _get_constant_magnitude(value: sp.Basic) -> float:
    """Return the absolute value of a finite constant, and 0 for any other expression."""
    if not value.is_number or value.has(sp.oo, -sp.oo, sp.zoo, sp.nan, sp.Integral, sp.Sum):
        return 0
    return float(abs(value.evalf()))


def _count_digits(value: sp.Expr) -> float:
    """Return log10 of the larger of a rational's numerator and denominator; otherwise 0."""
    return math.log10(max(abs(value.p), value.q)) if value.is_Rational else 0


def _build_digit_limit_error() -> ModelError:
    return ModelError(f"a constant is too large: an exact number may have {MAX_DIGITS:,} digits")
