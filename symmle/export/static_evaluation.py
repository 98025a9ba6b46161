"""Evaluation, at export time, of the expressions that depend only on the exported model."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from itertools import product
from typing import Any

PossibleValues = Sequence[Any]
"""Every value that an expression can have at run time. Empty if they are unknown."""
PossibleValuesByName = Mapping[str, PossibleValues]
"""A name -> every object that a variable or an attribute of that name can refer to."""

_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, container: item in container,
    ast.NotIn: lambda item, container: item not in container,
}
_PURE_BUILTINS: dict[str, Callable[[Any], Any]] = {"len": len, "bool": bool, "any": any, "all": all}
_PURE_NAMES = frozenset([*_PURE_BUILTINS, "isinstance"])
_IMMUTABLE_TYPES = bool, int, float, str, tuple, frozenset, Enum, type(None)


class StaticEvaluator:
    """Evaluates expressions over `facts` and over `constants`, the values of single names."""

    def __init__(
        self, facts: PossibleValuesByName, constants: Mapping[str, PossibleValues]
    ) -> None:
        self.facts, self.constants = facts, dict(constants)

    def bind_constant(self, name: str, value: ast.expr) -> None:
        """Record the only assignment to `name`, if its value is known and immutable."""
        values = self.evaluate_expression(value)
        if values and all(isinstance(value, _IMMUTABLE_TYPES) for value in values):
            self.constants[name] = values

    def evaluate_truth(self, node: ast.expr) -> bool | None:
        """Return the truth value of an expression without side effects, or None if unknown."""
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                truth = self.evaluate_truth(operand)
                return None if truth is None else not truth
            case ast.BoolOp(op, operands):
                deciding_truth, is_known = isinstance(op, ast.Or), True
                for operand in operands:
                    if (truth := self.evaluate_truth(operand)) is deciding_truth:
                        return deciding_truth
                    if truth is None and has_side_effects(operand):
                        return None
                    is_known &= truth is not None
                return not deciding_truth if is_known else None
            case ast.Compare(left, [ast.In() | ast.NotIn() as op], [container]):
                if self.is_empty(container) and not has_side_effects(left):
                    return isinstance(op, ast.NotIn)
            case ast.Call(ast.Name("any" | "all" as name), [ast.GeneratorExp(item)], []):
                # This is also the result if the generator is empty.
                neutral_truth = name == "all"
                if self.evaluate_truth(item) is neutral_truth and not has_side_effects(node):
                    return neutral_truth
        truths = {*_apply_to_all(bool, self.evaluate_expression(node))}
        return truths.pop() if len(truths) == 1 else None

    def is_empty(self, node: ast.expr) -> bool:
        """Return whether the expression is known to be a collection with no items."""
        match node:
            case ast.Call(ast.Attribute(mapping, "items" | "values" | "keys"), [], []):
                return self.is_empty(mapping)
            case ast.Call(ast.Name("enumerate" | "reversed" | "sorted"), [collection], []):
                return self.is_empty(collection)
        return {*_apply_to_all(len, self.evaluate_expression(node))} == {0}

    def evaluate_expression(self, node: ast.expr) -> PossibleValues:
        evaluate = self.evaluate_expression
        match node:
            case ast.Constant(value):
                return [value]
            case ast.Name(name):
                return self.constants.get(name, ())
            case ast.Attribute(owner, name):
                return _apply_to_all(operator.attrgetter(name), self._evaluate_owner(owner))
            case ast.Subscript(owner, index):
                return _apply_to_all(operator.getitem, self._evaluate_owner(owner), evaluate(index))
            case ast.Tuple(items):
                return _apply_to_all(lambda *values: values, *map(evaluate, items))
            case ast.Compare(left, [op], [right]):
                return _apply_to_all(_COMPARISONS[type(op)], evaluate(left), evaluate(right))
            case ast.Call(ast.Name(name), [argument], []) if name in _PURE_BUILTINS:
                return _apply_to_all(_PURE_BUILTINS[name], evaluate(argument))
            case ast.UnaryOp(ast.Not()):
                truth = self.evaluate_truth(node)
                return () if truth is None else [truth]
        return ()

    def _evaluate_owner(self, node: ast.expr) -> PossibleValues:
        """Facts apply only where a member is read, since such a variable may also be None."""
        match node:
            case ast.Name(name) | ast.Attribute(_, name) if name in self.facts:
                return () if has_side_effects(node) else self.facts[name]
        return self.evaluate_expression(node)


def has_side_effects(node: ast.AST) -> bool:
    """Return whether evaluating the node may do more than compute a value.

    Every call counts, except those of `_PURE_NAMES`. Reading a property or an item does not.
    """
    for child in ast.walk(node):
        if isinstance(child, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await):
            return True
        if isinstance(child, ast.Call) and getattr(child.func, "id", None) not in _PURE_NAMES:
            return True
    return False


def _apply_to_all(function: Callable[..., Any], *arguments: PossibleValues) -> PossibleValues:
    try:
        return [function(*values) for values in product(*arguments)]
    except (AttributeError, LookupError, TypeError, ValueError):
        return ()  # The expression is left as it is, and raises at run time if it is reached.
