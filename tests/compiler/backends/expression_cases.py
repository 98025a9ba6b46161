"""Expressions that exercise each rule of the printer, and their values by SymPy substitution."""

import sympy as sp

from symmle.algebra import primitives as f
from symmle.compiler.kernels.builder import load_kernel_ir
from tests.compiler.ir_evaluation import (
    POINT,
    a,
    b,
    build_function,
    build_kernel,
    evaluate_expression,
    x,
)

EXPRESSIONS = [
    *(x * b**power for power in (-13, -5, -4, -3, -2, -1, 2, 3, 4, 13)),
    *((a + x) ** power for power in (-3, -sp.S.Half, sp.S.Half, 4, a)),
    a / b**3 / x**4,
    a / sp.sqrt(b + x),
    -((a - x) ** 2) - b,
    x * sp.pi + sp.EulerGamma - sp.E,
    f.where((x > 1) & sp.Ne(a, b), sp.exp(-x), sp.log(x)),
    f.where((x <= 1) | (a >= b), f.absolute(a - x), sp.cos(x)),
    f.softplus(a * x) + f.log1p(x) * f.expm1(-b),
    f.gammaln(a + x) + f.digamma(b) * f.polygamma(1, x),
    f.log_ndtr(-a * x),
]


def compile_expression(expression):
    """Return a kernel whose method `evaluate(x, a, b)` runs on every backend."""
    function = build_function(expression, accepts_floats=True)
    return load_kernel_ir(build_kernel(function, supports_multiprecision=True))


def substitute_point(expression, observation):
    """Return `expression` at `POINT` and x = `observation`, to 30 digits."""
    return evaluate_expression(expression, POINT | {x: observation})
