"""The conversion of a formula, as text or as SymPy, to an expression in the model's symbols."""

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

import sympy as sp
from sympy.concrete.expr_with_limits import ExprWithLimits
from sympy.core.function import AppliedUndef
from sympy.logic.boolalg import Boolean

from symmle.algebra.work_limit import call_with_work_limit
from symmle.declaration.parsing.aliases import (
    ALIASES,
    QUALIFIED_CONSTANTS,
    Alias,
    bind_arguments,
    check_not_ambiguous,
    split_prefix,
)
from symmle.declaration.parsing.size_limits import (
    MAX_WORK,
    call_within_limits,
    check_digit_count,
    check_tree_size,
    parse_decimal,
)
from symmle.declaration.parsing.suggestions import suggest_function
from symmle.declaration.parsing.syntax import Node, NodeKind, parse_syntax_tree
from symmle.declaration.parsing.vocabulary import (
    ALWAYS_FUNCTIONS,
    CONSTANTS,
    FUNCTIONS,
    OPERATORS,
    as_number,
    is_condition,
    look_up,
)
from symmle.errors import ModelError

Symbols = Mapping[str, sp.Expr]
Functions = Mapping[str, Callable[..., Any]]

_MAX_EXPANDED_TERM_COUNT = 12
"""A Sum with more terms stays unevaluated."""
_MAX_INFERRED_DENOMINATOR = 1000
"""A float that equals a fraction with at most this denominator is read as that fraction."""
_NO_FUNCTIONS: Functions = MappingProxyType({})
_FUNCTIONS: dict[str, Callable[..., Any] | Alias] = {**FUNCTIONS, **ALIASES}


def parse_formula(
    formula: object,
    symbols: Symbols,
    *,
    functions: Functions = _NO_FUNCTIONS,
    allow_undeclared: bool = False,
) -> sp.Expr:
    """Return `formula` as an exact numeric expression, or raise a ModelError.

    Parameters
    ----------
    formula
        Text, a SymPy expression or a number. A condition becomes its indicator function.
    symbols
        The declared symbols by name. A SymPy formula's symbols are also matched by name.
    functions
        Additional functions by name, which take precedence over the built-in ones.
    allow_undeclared
        Whether an undeclared name becomes a real symbol, instead of raising an error.
    """
    scope = _Scope(symbols, functions, allow_undeclared)
    expression = _convert_condition(scope.convert_with_work_limit(formula))
    _check_is_real(expression, formula)
    if not isinstance(expression, sp.Expr):
        raise ModelError(f"expected a formula with a numerical value, but got {expression}")
    if any(pair.cond.is_Symbol for node in expression.atoms(sp.Piecewise) for pair in node.args):
        raise ModelError("each piece of a Piecewise needs a comparison, such as x > 0, or True")
    return expression


def parse_condition(formula: object, symbols: Symbols) -> Boolean:
    """Return `formula` as a condition on `symbols`, or raise a ModelError."""
    condition = _Scope(symbols).convert_with_work_limit(formula)
    if not is_condition(condition):
        raise ModelError(f"expected a condition such as 'x > 0', but got {condition}")
    _check_is_real(condition, formula)
    return condition


def substitute_within_limits(expression: sp.Basic, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Basic:
    """Return `expression` with `values` substituted simultaneously, subject to `size_limits`."""
    symbols = {symbol.name: values.get(symbol, symbol) for symbol in expression.free_symbols}
    return _Scope(symbols).convert_sympy(expression)


def map_by_name(*symbols: sp.Symbol) -> dict[str, sp.Symbol]:
    """Return a dict from the name of each of `symbols` to the symbol."""
    return {symbol.name: symbol for symbol in symbols}


def create_bound_symbol(name: str, is_integer: bool) -> sp.Dummy:
    """Return a variable of summation or integration.

    Equal arguments give equal symbols, so that equal models compare equal.
    """
    return sp.Dummy(name, dummy_index=0, **{"integer" if is_integer else "real": True})


def expand_short_sum(expression: sp.Basic) -> sp.Basic:
    """Return a Sum of a few terms as an explicit addition, and any other `expression` unchanged."""
    if not isinstance(expression, sp.Sum) or len(expression.limits) > 1:
        return expression
    ((index, lower, upper),) = expression.limits
    if upper - lower not in range(_MAX_EXPANDED_TERM_COUNT):
        return expression
    values = (lower + i for i in range(upper - lower + 1))
    return sp.Add(
        *(substitute_within_limits(expression.function, {index: value}) for value in values)
    )


@dataclass(frozen=True)
class _Scope:
    """The names that are visible in a part of a formula, and the conversion of that part."""

    symbols: Symbols
    functions: Functions = field(default_factory=dict)
    allow_undeclared: bool = False
    bound_symbols: Mapping[sp.Symbol, sp.Dummy] = field(default_factory=dict)
    """The variables of the enclosing sums and integrals."""

    def convert_with_work_limit(self, formula: object) -> sp.Basic:
        expression = call_with_work_limit(self.convert_formula, formula, work_limit=MAX_WORK)
        if expression is None:
            raise ModelError(f"the formula exceeds the limit of {MAX_WORK:,} SymPy calls")
        return expression

    def convert_formula(self, formula: object) -> sp.Basic:
        if isinstance(formula, str):
            return self.convert_tree(parse_syntax_tree(formula))
        if isinstance(formula, sp.Basic):
            check_tree_size(formula)
            return self.convert_sympy(formula)
        if isinstance(formula, numbers.Rational):
            return self.convert_sympy(sp.Rational(formula.numerator, formula.denominator))
        if isinstance(formula, numbers.Real):
            return self.convert_sympy(sp.Float(float(formula)))
        raise ModelError(f"a formula is a string or a SymPy expression, not {formula!r}")

    def convert_tree(self, node: Node) -> sp.Basic:
        if node.kind is NodeKind.NUMBER:
            return parse_decimal(node.text)
        if node.kind is NodeKind.NAME:
            if "." in node.text and node.text not in self.symbols:
                return _find_qualified_constant(node.text)
            return self.resolve_symbol(sp.Symbol(node.text), CONSTANTS)
        if node.kind is NodeKind.TUPLE:
            return sp.Tuple(*map(self.convert_tree, node.children))
        is_operator = node.kind is NodeKind.OPERATOR
        function = OPERATORS[node.text] if is_operator else self.find_function(node.text)
        if isinstance(function, Alias):
            return self.expand_alias(function, node)
        scope = self
        if function in (sp.Sum, sp.Integral):
            ranges = [child.children for child in node.children[1:]]
            if not ranges or any(
                len(items) != 3 or items[0].kind is not NodeKind.NAME for items in ranges
            ):
                raise ModelError(f"write {node.text}(term, (name, lower, upper))")
            scope = self.bind_symbols(function, [sp.Symbol(items[0].text) for items in ranges])
        arguments = [scope.convert_tree(child) for child in node.children]
        return _apply_function(
            function, node.text, _coerce_arguments(function, node.text, arguments)
        )

    def convert_sympy(self, node: sp.Basic) -> sp.Basic:
        if node.is_Symbol:
            return self.resolve_symbol(node, {})
        if node.is_Float:
            return _convert_to_rational(node)
        if isinstance(node, (AppliedUndef, sp.Indexed)):
            raise ModelError(f"{node} is not a function that symmle supports")
        if not node.args:
            check_digit_count(node)
            return node
        is_binder = isinstance(node, (ExprWithLimits, sp.Lambda))
        scope = self.bind_symbols(node.func, node.variables) if is_binder else self
        is_overridden = node.func in (sp.KroneckerDelta, sp.harmonic)
        function = FUNCTIONS[node.func.__name__] if is_overridden else node.func
        arguments = [scope.convert_sympy(argument) for argument in node.args]
        return _apply_function(function, node.func.__name__, arguments)

    def bind_symbols(self, binder: Any, variables: list[sp.Symbol]) -> "_Scope":
        """Return the scope inside a `binder` (Sum, Integral or Lambda) over `variables`."""
        bound_symbols = {
            variable: create_bound_symbol(variable.name, issubclass(binder, sp.Sum))
            for variable in variables
        }
        return replace(self, bound_symbols={**self.bound_symbols, **bound_symbols})

    def resolve_symbol(self, symbol: sp.Symbol, constants: Mapping[str, sp.Basic]) -> sp.Basic:
        """Return the bound variable, else the declared symbol, else the constant, of that name."""
        if symbol in self.bound_symbols:
            return self.bound_symbols[symbol]
        name = symbol.name
        for table in (self.symbols, constants):
            if (value := look_up(name, table)) is not None:
                return value
        if self.allow_undeclared:
            return sp.Symbol(name, real=True)
        declared_names = ", ".join(self.symbols) or "none"
        raise ModelError(f"the name {name!r} is not declared (declared here: {declared_names})")

    def find_function(self, name: str) -> Callable[..., Any] | Alias:
        qualified_name, base_name = split_prefix(name)
        if (function := look_up(base_name, self.functions)) is not None:
            return function
        check_not_ambiguous(name, qualified_name)
        # `k0(1 + x)` is a product with a missing `*` if k0 is declared, not a Bessel function.
        if name in self.symbols and name not in ALWAYS_FUNCTIONS:
            raise ModelError(f"{name!r} is not a function: a product is written {name}*(...)")
        builtin = _FUNCTIONS.get(qualified_name) or look_up(base_name, _FUNCTIONS)
        if builtin is not None:
            return builtin
        suggestion = suggest_function(base_name, {*_FUNCTIONS, *self.functions})
        hint = f"; did you mean {suggestion!r}?" if suggestion else ""
        raise ModelError(f"the function {name!r} is not known{hint}")

    def expand_alias(self, alias: Alias, call: Node) -> sp.Basic:
        """Return the body of `alias` at the arguments of `call`."""
        arguments, defaults = bind_arguments(alias, call)
        values = {name: self.convert_tree(argument) for name, argument in arguments.items()}
        scope = _Scope(values)
        try:
            for name, default in defaults.items():
                values[name] = scope.convert_tree(default)
            expansion = scope.convert_tree(parse_syntax_tree(alias.body))
        except ModelError as error:
            raise ModelError(f"in {call.text}(...): {error}") from None
        # A body repeats its arguments, so nested calls grow exponentially.
        check_tree_size(expansion)
        return expansion


def _check_is_real(expression: sp.Basic, formula: object) -> None:
    if expression.has(sp.nan, sp.zoo, sp.I, sp.AccumBounds):
        raise ModelError(f"the formula {formula} divides by zero or has no real value")


def _find_qualified_constant(name: str) -> sp.Basic:
    """Return the value of a constant with a library prefix, such as `np.pi`."""
    qualified_name, base_name = split_prefix(name)
    constant = QUALIFIED_CONSTANTS.get(qualified_name, CONSTANTS.get(base_name))
    if constant is None:
        raise ModelError(f"the constant {name!r} is not known")
    return constant


def _coerce_arguments(function: object, name: str, arguments: list[sp.Basic]) -> list[sp.Basic]:
    """Return `arguments` with the types that `function` needs; SymPy does not check them."""
    if function in (sp.And, sp.Or, sp.Not):
        if "logical_" in name:  # NumPy's functions take any nonzero number as true.
            arguments = [
                sp.Ne(argument, 0) if isinstance(argument, sp.Expr) else argument
                for argument in arguments
            ]
        if not all(map(is_condition, arguments)):
            raise ModelError(f"{name!r} needs conditions, such as x > 0, but got {arguments}")
        return arguments
    if function is sp.Piecewise:
        pairs = [pair for pair in arguments if isinstance(pair, sp.Tuple) and len(pair) == 2]
        if len(pairs) < len(arguments) or not all(is_condition(pair[1]) for pair in pairs):
            raise ModelError("each piece of a Piecewise needs a comparison, such as x > 0, or True")
        return [sp.Tuple(_require_number(value, name), condition) for value, condition in pairs]
    if function in (sp.Sum, sp.Integral):
        term, *ranges = arguments
        ranges = [sp.Tuple(*(_require_number(item, name) for item in items)) for items in ranges]
        return [_require_number(term, name), *ranges]
    if function is FUNCTIONS["ifelse"] and is_condition(arguments[0]):
        return [arguments[0], *(_require_number(argument, name) for argument in arguments[1:])]
    return [_require_number(argument, name) for argument in arguments]


def _require_number(argument: sp.Basic, function_name: str) -> sp.Expr:
    if isinstance(argument, sp.Tuple):
        raise ModelError(f"cannot apply {function_name!r} to the tuple {argument}")
    return _convert_condition(argument)


def _convert_condition(operand: sp.Basic) -> sp.Basic:
    """Return the indicator function of a condition, and any other `operand` unchanged."""
    return _apply_function(as_number, "indicator", [operand]) if is_condition(operand) else operand


def _apply_function(function: Callable[..., Any], name: str, arguments: list[sp.Basic]) -> sp.Basic:
    """Return `function(*arguments)`; an error from SymPy becomes a ModelError that cites `name`."""
    if function in (sp.Mul, sp.Add, sp.Pow):
        arguments = list(map(as_number, arguments))
    try:
        result = call_within_limits(function, *arguments)
    except ModelError:
        raise
    except (ArithmeticError, AttributeError, TypeError, ValueError) as error:
        argument_list = ", ".join(map(str, arguments))
        raise ModelError(f"cannot apply {name!r} to {argument_list}") from error
    return expand_short_sum(result) if function is sp.Sum else result


def _convert_to_rational(value: sp.Float) -> sp.Expr:
    """Return the simple fraction that rounds to `value`, such as 1/3, or its shortest decimal."""
    double = float(value)
    if not math.isfinite(double):
        raise ModelError(f"the constant {value} is too large")
    decimal = parse_decimal(repr(double))
    fraction = decimal.limit_denominator(_MAX_INFERRED_DENOMINATOR)
    return fraction if float(fraction) == double else decimal
