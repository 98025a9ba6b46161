"""Parameter elimination: solve for the parameters whose optimum has a closed form."""

from dataclasses import replace
from typing import NoReturn

import sympy as sp
from sympy.core.function import AppliedUndef

from symmle.algebra import primitives as f
from symmle.algebra.equations.elimination import eliminate_unknowns
from symmle.compiler.ir import (
    Assignment,
    SampleFunction,
    find_dependencies,
    select_assignments,
)
from symmle.compiler.passes.stabilization import Stabilizer
from symmle.errors import ModelError

_MAX_INLINED_SCALARS = 40
"""Inlining more definitions into the objective can make it exponentially long."""


def eliminate_parameters(function: SampleFunction) -> SampleFunction:
    """Return the lowered `function` with the `solutions` that minimise its first output.

    A parameter is solved for if it `is_eliminable`, no reduction depends on it, and its stationary
    point has a closed form given the other parameters.
    """
    candidates = [parameter.symbol for parameter in function.parameters if parameter.is_eliminable]
    if not candidates:
        return function
    return replace(function, solutions=_solve_for_parameters(candidates, function))


def _solve_for_parameters(
    candidates: list[sp.Symbol], function: SampleFunction
) -> tuple[Assignment, ...]:
    objective = function.outputs[0]
    scalars = select_assignments([objective], function.scalars)
    if len(scalars) > _MAX_INLINED_SCALARS:
        return ()
    for target, value, _ in reversed(scalars):
        objective = objective.xreplace({target: value})
    summands = [reduction.summand for reduction in function.find_reductions([objective])]
    excluded = find_dependencies(summands, function.prologue + function.body)

    # SymPy cannot solve through the remaining primitives, so each call becomes a constant.
    objective = f.rewrite_in_sympy_functions(objective)
    placeholders = {}
    for call in objective.atoms(AppliedUndef):
        # A barrier at the domain's boundary is 0 at any solution.
        is_barrier = call.func == f.where and call.args[1:] == (0, sp.oo)
        placeholders[call] = sp.S.Zero if is_barrier else sp.Dummy(real=True)
    calls = {symbol: call for call, symbol in placeholders.items() if symbol != 0}
    excluded.update(*(call.free_symbols for call in calls.values()))

    unknowns = [symbol for symbol in candidates if symbol not in excluded]
    region = function.parameter_region
    solutions = eliminate_unknowns(objective.xreplace(placeholders), unknowns, region)
    stabilize = Stabilizer(region, (), _reject_quadrature)
    return tuple(
        Assignment(symbol, stabilize(value).xreplace(calls), symbol.name)
        for symbol, value in solutions.items()
    )


def _reject_quadrature(node: sp.Expr, is_logarithm: bool) -> NoReturn:
    raise ModelError(f"a closed-form estimate contains {node}, which needs a quadrature")
