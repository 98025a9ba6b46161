"""Constant folding: resolve the selections and assignments that are known at compile time.

SymPy folds arithmetic on constants as it builds an expression, and decides the conditions that
follow from its symbols' assumptions. It does not evaluate `where`.
"""

from dataclasses import replace

import sympy as sp

from symmle.algebra import primitives as f
from symmle.compiler.ir import Function, map_outputs


def fold_constants(function: Function) -> Function:
    """Return `function` with each constant selection replaced by its branch.

    A temporary that equals a number or another symbol is replaced by that value wherever it is
    read. Dead-code elimination then removes its assignment. If nothing is constant, the result is
    `function` itself.
    """
    folded: dict[sp.Basic, sp.Basic] = {}
    assignments = []
    for assignment in function.assignments:
        value = fold_expression(assignment.value, folded)
        if assignment.name is None and not value.args:
            folded[assignment.target] = value
        assignments.append(assignment._replace(value=value))
    outputs = map_outputs(lambda output: fold_expression(output, folded), function.outputs)
    if (tuple(assignments), outputs) == (function.assignments, function.outputs):
        return function
    return replace(function, assignments=tuple(assignments), outputs=outputs)


def fold_expression(expression: sp.Basic, folded: dict[sp.Basic, sp.Basic]) -> sp.Basic:
    """Return `expression` without constant selections. `folded` maps subexpressions to results."""
    if expression not in folded:
        operands = tuple(fold_expression(operand, folded) for operand in expression.args)
        rebuilt = expression if operands == expression.args else expression.func(*operands)
        folded[expression] = fold_selection(rebuilt)
    return folded[expression]


def fold_selection(expression: sp.Basic) -> sp.Basic:
    """Return the branch that a `where` always selects, or else `expression` unchanged."""
    if expression.func != f.where:
        return expression
    condition, if_true, if_false = expression.args
    if condition is sp.false:
        return if_false
    return if_true if condition is sp.true else expression
