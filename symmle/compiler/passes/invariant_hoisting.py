"""Loop-invariant code motion: move scalar subexpressions from the body to the prologue."""

from dataclasses import replace

import sympy as sp

from symmle.compiler.ir import Assignment, SampleFunction, map_assignments
from symmle.compiler.passes.temporaries import create_temporary


def hoist_invariants(function: SampleFunction) -> SampleFunction:
    """Return `function` with the scalar operands of each sum and product in its body combined.

    Their result is assigned in the prologue, so it takes one array operation, not one per operand.
    """
    arrays = function.arrays
    invariants: dict[sp.Expr, sp.Symbol] = {}

    def hoist_operands(expression: sp.Basic) -> sp.Basic:
        if not expression.args or arrays.isdisjoint(expression.free_symbols):
            return expression
        if not (expression.is_Add or expression.is_Mul):
            return expression.func(*map(hoist_operands, expression.args))
        scalar, array = expression.as_independent(
            *arrays & expression.free_symbols, as_Add=bool(expression.is_Add)
        )
        is_subtracted_symbol = expression.is_Add and (-scalar).is_Symbol
        if scalar.args and not is_subtracted_symbol:
            scalar = invariants.setdefault(scalar, create_temporary(scalar))
        return expression.func(scalar, *map(hoist_operands, expression.func.make_args(array)))

    body = map_assignments(hoist_operands, function.body)
    hoisted = tuple(Assignment(target, value) for value, target in invariants.items())
    return replace(function, prologue=function.prologue + hoisted, body=body)
