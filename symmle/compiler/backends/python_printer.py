"""Print the IR's expressions and functions as Python, for any type of number."""

from collections.abc import Callable, Mapping, Sequence
from textwrap import indent
from typing import Any

import sympy as sp
from sympy.printing.str import StrPrinter

from symmle.algebra import primitives as f
from symmle.compiler.ir import Function, ObjectArgument, Outputs, SequenceArgument, get_receiver
from symmle.errors import ModelError

NameResolver = Callable[[str], str]
"""Maps the name of a primitive or of one of `CONSTANTS` to the text that refers to it."""

CONSTANTS = {sp.pi: "pi", sp.EulerGamma: "euler_gamma", sp.oo: "inf", sp.nan: "nan", sp.zoo: "nan"}
_LINE_WIDTH = 88
_MAX_ONE_LINE_ITEMS_WIDTH = 72
_MAX_EXACT_INTEGER = 2**53
_MAX_OPERATOR_EXPONENT = 12
"""On Python floats, ** with any other exponent may raise OverflowError or give a complex number."""


class ExpressionPrinter(StrPrinter):
    """Prints the operands of a sum or product in SymPy's order, which fixes their rounding."""

    printmethod = "_symmle_code"

    def __init__(
        self,
        identifiers: Mapping[sp.Symbol, str],
        resolve_name: NameResolver,
        object_names: Sequence[str] = (),
    ) -> None:
        super().__init__({"order": "none"})
        self._identifiers, self._resolve_name = identifiers, resolve_name
        self._object_names = object_names
        self.used_symbols: set[sp.Symbol] = set()

    def _print(self, expression: Any, **options: Any) -> str:
        if isinstance(expression, sp.Symbol):
            self.used_symbols.add(expression)
            return self._identifiers[expression]
        if isinstance(expression, sp.Rational):
            if max(abs(expression.p), expression.q) > _MAX_EXACT_INTEGER:
                return self._print_constant(expression)
            return str(super()._print(expression, **options))
        if isinstance(expression, (sp.Add, sp.Mul, sp.Pow)):
            return str(super()._print(expression, **options))
        if isinstance(expression, sp.core.relational.Relational):
            return (
                f"({self._print(expression.lhs)} {expression.rel_op} {self._print(expression.rhs)})"
            )
        if isinstance(expression, (sp.And, sp.Or)):
            operator = " & " if isinstance(expression, sp.And) else " | "
            return f"({operator.join(map(self._print, expression.args))})"
        if expression.args or isinstance(expression, sp.Function):
            return self._print_call(expression)
        return self._print_constant(expression)

    def _print_call(self, call: sp.Basic) -> str:
        name = "logical_not" if isinstance(call, sp.Not) else call.func.__name__
        arguments = [self._print(argument) for argument in call.args]
        if call.func == f.item:
            return f"{arguments[0]}[{arguments[1]}]"
        if receiver := get_receiver(call):
            name = f"{receiver}.{name}"
        elif name in self._object_names:
            if not arguments:  # The function itself, passed as an argument.
                return name
        elif name in f.KERNEL_PRIMITIVES:
            name = self._resolve_name(name)
        else:
            raise ModelError(f"the function {name} has no counterpart in NumPy or SciPy")
        return f"{name}({', '.join(arguments)})"

    def _print_constant(self, constant: sp.Basic) -> str:
        if constant in CONSTANTS:
            return self._resolve_name(CONSTANTS[constant])
        if constant is sp.true or constant is sp.false:
            return str(bool(constant))
        if constant is sp.E:
            return f"{self._resolve_name('exp')}(1)"
        if not constant.is_extended_real:
            raise ModelError(f"the formula contains {constant}, which is not a real number")
        return format_float(float(constant), self._resolve_name)

    def _print_Pow(self, power: sp.Expr, rational: bool = False) -> str:
        """NumPy squares and multiplies far faster than it takes other powers."""
        base, exponent = power.args
        if exponent in (-2, -3, -4):
            return f"1/{self._print(base**-exponent)}"
        if abs(exponent) == sp.S.Half:
            return (
                f"{'1/' if exponent < 0 else ''}{self._resolve_name('sqrt')}({self._print(base)})"
            )
        if not (exponent.is_Integer and abs(exponent) <= _MAX_OPERATOR_EXPONENT):
            return f"{self._resolve_name('power')}({self._print(base)}, {self._print(exponent)})"
        if base.is_Symbol and exponent in (3, 4):
            name = self._print(base)
            return f"({name}**2*{name})" if exponent == 3 else f"({name}**2)**2"
        return str(super()._print_Pow(power, rational))

    def _print_Add(self, total: sp.Expr, order: Any = None) -> str:
        terms = sorted(total.args, key=lambda term: term.could_extract_minus_sign())
        return str(super()._print_Add(sp.Add(*terms, evaluate=False), "none"))


def format_signature(function: Function) -> str:
    """Return the `def` line of `function` as a method."""
    names = [
        function.identifiers[argument] if isinstance(argument, sp.Symbol) else argument.name
        for argument in function.arguments
    ]
    return f"def {function.name}({', '.join(['self', *names])}):"


def format_statements(function: Function, resolve_name: NameResolver) -> list[str]:
    """Return the statements that unpack the arguments of `function`, compute and return."""
    identifiers = function.identifiers
    object_names = [item.name for item in function.arguments if isinstance(item, ObjectArgument)]
    printer = ExpressionPrinter(identifiers, resolve_name, object_names)

    def format_outputs(outputs: Outputs) -> str:
        if isinstance(outputs, tuple):
            return format_tuple([*map(format_outputs, outputs)])
        return _wrap_sum(printer.doprint(outputs), len("return "))

    statements = [
        f"{identifiers[target]} = {_wrap_sum(printer.doprint(value), len(identifiers[target]))}"
        for target, value, _ in function.assignments
    ]
    statements.append(f"return {format_outputs(function.outputs)}")
    unpackings = []
    for argument in function.arguments:
        if isinstance(argument, SequenceArgument) and printer.used_symbols & {*argument.elements}:
            targets = [
                identifiers[symbol] if symbol in printer.used_symbols else "_"
                for symbol in argument.elements
            ]
            text = format_tuple(targets)
            if len(targets) > 1 and "\n" not in text:
                text = text[1:-1]
            suffix = f"[:{len(targets)}]" if argument.is_prefix else ""
            unpackings.append(f"{text} = {argument.name}{suffix}")
    return unpackings + statements


def format_float(value: float, resolve_name: NameResolver) -> str:
    """Return the literal for `value`, or the name of inf or nan."""
    text = repr(value)
    magnitude = text.removeprefix("-")
    return text.replace(magnitude, resolve_name(magnitude)) if magnitude.isalpha() else text


def format_tuple(items: Sequence[str]) -> str:
    """Return a tuple display, with one item to a line if it is long."""
    text = format_items(items, "()")
    return f"({items[0]},)" if len(items) == 1 and "\n" not in text else text


def format_items(items: Sequence[str], brackets: str) -> str:
    """Return `items` between the two `brackets`, with one item to a line if they are long."""
    line = ", ".join(items)
    if len(line) >= _MAX_ONE_LINE_ITEMS_WIDTH or "\n" in line:
        line = "\n" + indent("".join(f"{item},\n" for item in items), "    ")
    return f"{brackets[0]}{line}{brackets[1]}"


def _wrap_sum(text: str, column: int) -> str:
    """Return `text`, with one term to a line if it is a sum too long to start at `column`."""
    if len(text) + column < _LINE_WIDTH:
        return text
    lines, depth, start = [], 0, 0
    for index, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth == 0 and text[index : index + 3] in (" + ", " - "):
            lines.append(text[start:index])
            start = index + 1
    return "(\n" + indent("\n".join([*lines, text[start:]]), "    ") + "\n)" if lines else text
