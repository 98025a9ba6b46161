"""The identifiers in generated code."""

import ast
import math

import numpy as np
import pytest
import sympy as sp

from symmle.algebra import primitives as f
from symmle.algebra.reductions import Total
from symmle.compiler.kernels.builder import compile_kernel, load_kernel_ir
from symmle.compiler.passes.local_naming import assign_local_names
from tests.compiler.ir_evaluation import (
    SUMMANDS,
    a,
    b,
    build_function,
    build_kernel,
    build_sample_function,
    x,
)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (sp.log(x), "log_x"),
        (1 / b, "inv_b"),
        (b**-3, "inv_b3"),
        (sp.sqrt(b), "sqrt_b"),
        (a / 2, "half_a"),
        (a / b, "a_over_b"),
        (x - a, "x_minus_a"),
        (a - 1, "a_minus_one"),
        (f.polygamma(1, b), "trigamma_b"),
        (a * x + sp.exp(b), "t1"),
        (x > a, "mask1"),
    ],
)
def test_temporary_is_named_after_its_value(value, expected):
    target = sp.Dummy()
    (function,) = assign_local_names(
        build_kernel(build_function(target, [(target, value)]))
    ).functions
    assert function.identifiers[target] == expected


def test_hostile_and_colliding_names_become_distinct_identifiers():
    names = [
        "lambda",
        "exp",
        "self",
        "xp",
        "theta",
        "_",
        "__class__",
        "1st",
        "a b",
        "ab",
        "x); f(",
        "ﬁ",
        "fi",
    ]
    symbols = [sp.Symbol(name, real=True) for name in names]
    output = sum(sp.exp(symbol) * weight for weight, symbol in enumerate(symbols, 1))
    kernel = load_kernel_ir(build_kernel(build_function(output, arguments=symbols)))
    values = np.linspace(0, 1, len(symbols))
    expected = float(output.xreplace(dict(zip(symbols, values, strict=True))))
    assert kernel.evaluate(*values) == pytest.approx(expected)


def test_temporary_does_not_shadow_model_symbol():
    log_b = sp.Symbol("log_b", real=True)
    function = build_function((sp.log(b) + log_b, sp.log(b)), arguments=(b, log_b))
    assert load_kernel_ir(build_kernel(function)).evaluate(math.e, 5.0) == pytest.approx((6, 1))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("normal", {"centre_x", "sum_deviation", "sum_deviation2", "gradient_a", "hessian_a_b"}),
        ("gamma", {"sum_x", "sum_log_x"}),
        ("logistic", {"residual", "z", "expit_z", "sum_softplus_z"}),
    ],
)
def test_sample_kernel_uses_statistical_names(name, expected):
    function = build_sample_function(Total(SUMMANDS[name]), needs_derivatives=True)
    tree = ast.parse(compile_kernel(build_kernel(sample_function=function)))
    assert expected <= {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
