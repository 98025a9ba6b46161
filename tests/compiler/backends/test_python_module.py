"""Attributes, imports and pickling of generated modules."""

import ast
import cmath
import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
import sympy as sp

from symmle.compiler.backends.imports import ImportTable
from symmle.compiler.backends.python_module import emit_constant_module
from symmle.compiler.ir import Attribute
from symmle.compiler.kernels.builder import compile_kernel, load_kernel_ir
from symmle.compiler.loading import load_kernel_source
from symmle.runtime.estimators.mle import maximize_likelihood
from symmle.runtime.metadata import Parameter
from symmle.runtime.optimize.status import Status
from tests.compiler.backends.expression_cases import compile_expression
from tests.compiler.ir_evaluation import build_function, build_kernel, x


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -3,
        0.1,
        -math.inf,
        np.float64(2.5),
        'it\'s "quoted"\n',
        (),
        (1,),
        ((0, -1), ("a",)),
        Status.BOUNDARY,
        (Parameter("mu"), Parameter("s", bounded_below=True, period=(0.0, math.inf))),
        maximize_likelihood,
    ],
    ids=lambda value: type(value).__name__,
)
def test_attribute_value_round_trips(value):
    kernel = load_kernel_ir(build_kernel(attributes=(Attribute("constant", value),)))
    assert kernel.constant == value


def test_constant_module_returns_value():
    value = Parameter("s", bounded_below=True)
    assert load_kernel_source(emit_constant_module("create_value", "A test.", value)) == value


def test_attribute_of_unsupported_type_raises_type_error():
    with pytest.raises(TypeError, match="cannot be of type list"):
        compile_kernel(build_kernel(attributes=(Attribute("constant", [1]),)))


def test_kernel_attribute_is_instantiated():
    inner = replace(build_kernel(build_function(sp.exp(x))), name="inner")
    kernel = load_kernel_ir(build_kernel(attributes=(Attribute("inner", inner),)))
    assert kernel.inner.evaluate(1.0, 0.0, 1.0) == pytest.approx(math.e)


def test_imports_follow_calls_and_not_text():
    attributes = (Attribute("message", "log(x) + erf(x)"),)
    tree = ast.parse(compile_kernel(build_kernel(build_function(sp.exp(x)), attributes=attributes)))
    assert {node.name for node in ast.walk(tree) if isinstance(node, ast.alias)} == {
        "exp",
        "Kernel",
    }


def test_colliding_imports_get_distinct_names():
    imports = ImportTable()
    names = [imports.import_name("cmath", "exp"), imports.import_name("numpy", "exp", alias="exp")]
    namespace = {}
    exec(imports.format_statements(), namespace)
    assert [namespace[name] for name in names] == [cmath.exp, np.exp]


def test_unpickled_kernel_is_rebuilt_from_source():
    pickled = pickle.dumps(compile_expression(sp.exp(x)).evaluate)
    load_kernel_source.cache_clear()
    assert pickle.loads(pickled)(1.0, 0.0, 1.0) == pytest.approx(math.e)
