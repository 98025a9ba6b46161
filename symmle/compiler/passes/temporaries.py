"""Symbols for the intermediate values that passes introduce.

SymPy sorts the operands of a sum or product by their names, and backends evaluate operands in that
order. A temporary's symbol is therefore labelled by the structure of its value, which makes
rounding independent of the order in which temporaries were created. The labels never appear in
generated code: see `local_naming`.
"""

import sympy as sp

_MAX_LABEL_LENGTH = 20
_MAX_LABEL_DEPTH = 4


def create_temporary(value: sp.Basic, max_length: int = _MAX_LABEL_LENGTH) -> sp.Symbol:
    """Return a new real symbol for `value`, with a label of at most `max_length` characters."""
    return sp.Dummy(label_expression(value, max_length), real=True)


def label_expression(expression: sp.Basic, max_length: int = _MAX_LABEL_LENGTH) -> str:
    """Return a label for the structure of `expression`, or for its type if that is too long."""
    label = _label_structure(expression, _MAX_LABEL_DEPTH)
    if label and len(label) <= max_length:
        return label
    if expression.is_Mul or expression.is_Pow:
        return "inverse" if expression.is_Pow and expression.exp == -1 else "product"
    return "terms" if expression.is_Add else f"{_label_function(expression)}_term"


def _label_structure(expression: sp.Basic, depth: int) -> str:
    if not expression.args:
        return expression.name if expression.is_Symbol else ""
    if not depth:
        return "_" * 2 * _MAX_LABEL_LENGTH
    labels = {operand: _label_structure(operand, depth - 1) for operand in expression.args}
    if expression.is_Pow:
        prefix = {-1: "inv_", sp.S.Half: "sqrt_", -2: "inv_"}.get(expression.exp, "")
        suffix = {2: "_sq", -2: "_sq", 3: "_cubed"}.get(expression.exp, "" if prefix else "_power")
        return f"{prefix}{labels[expression.base]}{suffix}"
    if expression.is_Add:
        terms = sorted(
            (term.could_extract_minus_sign(), labels[term] or _label_number(term))
            for term in expression.args
        )
        text = "".join(
            f"_{'minus' if is_negative else 'plus'}_{word}" for is_negative, word in terms
        )
        return text.removeprefix("_plus").removeprefix("_")
    function = "" if expression.is_Mul else _label_function(expression)
    return "_".join(filter(None, [function, *labels.values()]))


def _label_number(number: sp.Expr) -> str:
    return "one" if abs(number) == 1 else "constant"


def _label_function(call: sp.Basic) -> str:
    return str(call.func.__name__) if isinstance(call, sp.Expr) else "test"
