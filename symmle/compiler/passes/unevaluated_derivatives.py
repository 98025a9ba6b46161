"""Expand the derivatives of special functions that SymPy leaves unevaluated."""

from contextlib import suppress
from functools import reduce

import sympy as sp
from sympy.functions.special.bessel import BesselBase

from symmle.algebra.primitives import lower_call
from symmle.compiler.passes.differentiation import Differentiator, NotDifferentiableError
from symmle.compiler.passes.meijer import rewrite_as_integrals
from symmle.errors import ModelError

_ORDER_OFFSETS = [sp.Rational(k, 8) for k in range(-6, 7)]
"""The finite-difference stencil in the order of a Bessel function, which is entire in it."""


def expand_derivative(node: sp.Derivative | sp.Subs) -> sp.Expr:
    """Return `node` without `Derivative` and `Subs`, by the primitives' own derivatives.

    A derivative in the order of a Bessel function becomes a finite difference. Raises `ModelError`
    if any other derivative has no closed form.
    """
    if isinstance(node, sp.Subs):
        body = node.expr.replace(lambda part: isinstance(part, sp.Derivative), expand_derivative)
        return body.xreplace(dict(zip(node.variables, node.point, strict=True)))
    call = node.expr
    if isinstance(call, BesselBase) and set(node.variables) == {call.order}:
        weights = sp.finite_diff_weights(node.derivative_count, _ORDER_OFFSETS, 0)[-1][-1]
        values = (call.func(call.order + offset, call.argument) for offset in _ORDER_OFFSETS)
        return sp.Add(*(weight * value for weight, value in zip(weights, values, strict=True)))
    if isinstance(call, sp.meijerg):
        return rewrite_as_integrals(call).diff(*node.variables)
    if (lowered := lower_call(call)) is not None:
        differentiate = Differentiator().differentiate_expression
        with suppress(NotDifferentiableError):
            return reduce(differentiate, node.variables, lowered)
    raise ModelError(f"{node} has no counterpart in NumPy or SciPy")
