"""Common-subexpression elimination."""

from dataclasses import replace

import sympy as sp

from symmle.compiler.ir import (
    Assignment,
    Function,
    flatten_outputs,
    map_outputs,
    select_assignments,
)
from symmle.compiler.passes.temporaries import create_temporary


def eliminate_common_subexpressions(function: Function) -> Function:
    """Return `function` with each repeated subexpression assigned once."""
    symbols = sp.numbered_symbols(cls=sp.Dummy, real=True)
    pairs, expressions = sp.cse(function.expressions, symbols, order="none")
    # A temporary for a negated symbol would only hide the sign.
    negations = {
        symbol: value
        for symbol, value in pairs
        if (-value if isinstance(value, sp.Expr) else value).is_Symbol
    }
    shared = [
        Assignment(symbol, value.xreplace(negations))
        for symbol, value in pairs
        if symbol not in negations
    ]
    reduced = (expression.xreplace(negations) for expression in expressions)
    assignments = shared + [item._replace(value=next(reduced)) for item in function.assignments]
    targets = _choose_targets(assignments, {assignment.target for assignment in shared})
    outputs = map_outputs(lambda _: next(reduced).xreplace(targets), function.outputs)

    names = {assignment.target: assignment.name for assignment in function.assignments}
    merged = []
    for symbol, value, _ in assignments:
        if targets.get(value) != symbol:  # Otherwise the shared assignment has taken its target.
            target = targets.get(symbol, symbol)
            merged.append(Assignment(target, value.xreplace(targets), names.get(target)))
    ordered = select_assignments(flatten_outputs(outputs), merged)
    return replace(function, assignments=ordered, outputs=outputs)


def _choose_targets(
    assignments: list[Assignment], shared: set[sp.Symbol]
) -> dict[sp.Symbol, sp.Symbol]:
    """Map each `shared` symbol to an existing target that equals it, or to a new temporary."""
    targets = {value: target for target, value, _ in assignments if value in shared}
    for symbol, value, _ in select_assignments([item.target for item in assignments], assignments):
        if symbol in shared and symbol not in targets:
            targets[symbol] = create_temporary(value.xreplace(targets))
    return targets
