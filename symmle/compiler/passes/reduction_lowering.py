"""Reduction lowering: write each `Total` as a combination of few distinct sums of monomials."""

from dataclasses import replace
from functools import reduce

import sympy as sp

from symmle.algebra.reductions import Total
from symmle.compiler.ir import SampleFunction
from symmle.compiler.passes.differentiation import SampleDifferentiator
from symmle.compiler.passes.sample_graph import SampleGraph


def lower_reductions(function: SampleFunction) -> SampleFunction:
    """Return `function` with explicit features, body and reductions in place of its `Total`s.

    An assignment in the epilogue may be an unevaluated `Derivative` of an expression in `Total`s.
    It is differentiated after lowering, which needs far fewer sums than SymPy's derivative.
    """
    graph = SampleGraph(function)
    differentiate = SampleDifferentiator(graph).differentiate_expression

    def lower_expression(expression: sp.Expr) -> sp.Expr:
        if isinstance(expression, sp.Derivative):
            return reduce(differentiate, expression.variables, lower_expression(expression.expr))
        sums = {
            total: graph.sum_polynomial(graph.separate_parameters(total.args[0], is_root=True))
            for total in sorted(expression.atoms(Total), key=sp.default_sort_key)
        }
        return expression.xreplace(sums)

    for assignment in function.epilogue:
        graph.add_scalar(assignment._replace(value=lower_expression(assignment.value)))
    outputs = tuple(map(lower_expression, function.outputs))
    return replace(graph.build_function(), outputs=outputs)
