"""Symbolic differentiation of expressions over the primitives, and of sample functions."""

from collections.abc import Collection
from dataclasses import replace

import sympy as sp

from symmle.algebra import primitives as f
from symmle.compiler.ir import Assignment, Derivatives, SampleFunction
from symmle.compiler.passes.sample_graph import SampleGraph


class NotDifferentiableError(Exception):
    """A function's derivative has no closed form."""


class Differentiator:
    """Applies the chain rule with the primitives' stable derivatives, and caches results."""

    def __init__(self) -> None:
        self._cache: dict[tuple[sp.Basic, sp.Symbol], sp.Expr] = {}

    def differentiate_expression(self, expression: sp.Expr, variable: sp.Symbol) -> sp.Expr:
        """Return d `expression` / d `variable`, or raise NotDifferentiableError."""
        if (expression, variable) not in self._cache:
            self._cache[expression, variable] = self._apply_chain_rule(expression, variable)
        return self._cache[expression, variable]

    def _apply_chain_rule(self, expression: sp.Expr, variable: sp.Symbol) -> sp.Expr:
        if not expression.args:
            return self._differentiate_atom(expression, variable)
        if expression.func == f.where:
            condition, *branches = expression.args
            derivatives = [self.differentiate_expression(branch, variable) for branch in branches]
            return sp.S.Zero if derivatives == [0, 0] else f.where(condition, *derivatives)
        derivatives = [
            self.differentiate_expression(operand, variable) for operand in expression.args
        ]
        if expression.is_Add:
            return sp.Add(*derivatives)
        return sp.Add(
            *(
                _compute_partial_derivative(expression, index) * derivative
                for index, derivative in enumerate(derivatives)
                if derivative != 0
            )
        )

    def _differentiate_atom(self, atom: sp.Expr, variable: sp.Symbol) -> sp.Expr:
        return sp.S.One if atom == variable else sp.S.Zero


class SampleDifferentiator(Differentiator):
    """Also differentiates the symbols that `graph` defines, and adds to it what that needs."""

    def __init__(self, graph: SampleGraph) -> None:
        super().__init__()
        self._graph = graph

    def _differentiate_atom(self, atom: sp.Expr, variable: sp.Symbol) -> sp.Expr:
        graph = self._graph
        if atom in graph.summands:
            return graph.sum_polynomial(
                self.differentiate_expression(graph.summands[atom], variable)
            )
        if atom in graph.static_arrays or atom not in graph.definitions:
            return super()._differentiate_atom(atom, variable)
        derivative = self.differentiate_expression(graph.definitions[atom].value, variable)
        if atom in graph.arrays:
            return graph.to_polynomial(derivative)
        if not derivative.args:
            return derivative
        name = f"d{atom.name}_{variable.name}"
        return graph.add_scalar(Assignment(sp.Dummy(name, real=True), derivative, name))


def add_derivatives(function: SampleFunction) -> SampleFunction:
    """Return the lowered `function` with the gradient and Hessian of its first output.

    Derivatives in integer parameters are 0. If any other has no closed form, `derivatives` stays
    None, and the runtime uses finite differences.
    """
    if not function.needs_derivatives:
        return function
    graph = SampleGraph(function)
    try:
        derivatives = _build_derivatives(function, graph)
    except NotDifferentiableError:
        return function
    return replace(graph.build_function(), derivatives=derivatives)


def _build_derivatives(function: SampleFunction, graph: SampleGraph) -> Derivatives:
    differentiator, value, theta = SampleDifferentiator(graph), function.outputs[0], function.theta
    indices = range(len(theta))

    def differentiate_entry(expression: sp.Expr, i: int) -> sp.Expr:
        if function.parameters[i].is_integer:
            return sp.S.Zero
        return differentiator.differentiate_expression(expression, theta[i])

    def assign_entry(name: str, label: str, expression: sp.Expr, *entry: int) -> sp.Symbol:
        suffix = "".join(f"_{theta[i].name}" for i in entry)
        target = sp.Dummy(label + suffix, real=True)
        return graph.add_scalar(Assignment(target, expression, name + suffix))

    gradient = [differentiate_entry(value, i) for i in indices]
    triangle = {(j, i): differentiate_entry(gradient[j], i) for i in indices for j in range(i + 1)}
    magnitudes = []
    for i, parameter in enumerate(function.parameters):
        magnitude = _bound_magnitude(triangle[i, i], graph.summands)
        if parameter.log_origin is not None:
            # In the logarithm of a parameter, the gradient is part of the curvature.
            distance = parameter.symbol - parameter.log_origin
            magnitude += _bound_magnitude(gradient[i], graph.summands) / distance
        magnitudes.append(assign_entry("magnitude", "size", magnitude, i))
    hessian = {pair: assign_entry("hessian", "d2", triangle[pair], *pair) for pair in triangle}
    return Derivatives(
        assign_entry("value", "value", value),
        tuple(assign_entry("gradient", "d", gradient[i], i) for i in indices),
        tuple(tuple(hessian[min(i, j), max(i, j)] for j in indices) for i in indices),
        tuple(magnitudes),
    )


def _compute_partial_derivative(expression: sp.Expr, index: int) -> sp.Expr:
    """Return the derivative of a product, power or call in its operand at `index`."""
    if expression.is_Mul:
        return sp.Mul(*expression.args[:index], *expression.args[index + 1 :])
    if expression.is_Pow:
        base, exponent = expression.args
        return expression * sp.log(base) if index else exponent * base ** (exponent - 1)
    if (derivative := f.get_partial_derivative(expression, index)) is None:
        raise NotDifferentiableError(str(expression.func))
    return derivative


def _bound_magnitude(expression: sp.Expr, sums: Collection[sp.Symbol]) -> sp.Expr:
    """Return a bound on the terms that add up to `expression`, and so on its rounding error."""
    if expression.is_Mul:
        return sp.Mul(*(_bound_magnitude(factor, sums) for factor in expression.args))
    if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
        base, exponent = expression.args
        return _bound_magnitude(base, sums) * f.absolute(base) ** (exponent - 1)
    if expression.is_Add:
        # The difference of two inputs is rounded only once.
        is_rounded_once = (
            len(expression.args) == 2
            and all(term.as_coeff_Mul()[1].is_Atom for term in expression.args)
            and expression.free_symbols.isdisjoint(sums)
        )
        if not is_rounded_once:
            return sp.Add(*(_bound_magnitude(term, sums) for term in expression.args))
    if expression.is_number:
        return abs(expression)
    return expression if expression.is_nonnegative else f.absolute(expression)
