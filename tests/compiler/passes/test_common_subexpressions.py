"""Common-subexpression elimination against SymPy substitution."""

import pytest
import sympy as sp

from symmle.algebra import primitives as f
from symmle.compiler.ir import (
    Assignment,
)
from symmle.compiler.passes.common_subexpressions import eliminate_common_subexpressions
from tests.compiler.ir_evaluation import DATA, POINT, a, b, build_function, run_function, x

z = (x - a) / b
OUTPUTS = (sp.exp(z) * sp.log(b), (sp.exp(z) + z**2, -a * sp.log(b)), sp.sin(-a) + sp.exp(-a))


def test_elimination_preserves_values_and_nesting():
    function, point = eliminate_common_subexpressions(build_function(OUTPUTS)), POINT | {x: DATA[0]}
    expected = [float(output.xreplace(point)) for output in sp.flatten(OUTPUTS)]
    assert run_function(function, point) == pytest.approx(expected, rel=1e-14)
    assert len(function.outputs[1]) == 2


def test_each_call_is_computed_once():
    expressions = sp.Tuple(*eliminate_common_subexpressions(build_function(OUTPUTS)).expressions)
    assert (expressions.count(sp.exp), expressions.count(sp.log)) == (2, 1)


def test_negated_symbol_gets_no_temporary():
    function = eliminate_common_subexpressions(build_function((sp.exp(-a), f.log1p(-a))))
    assert not function.assignments


def test_shared_value_keeps_name_of_its_assignment():
    scale = sp.Symbol("scale", real=True)
    function = build_function((scale, x * sp.log(b)), [(scale, sp.log(b), "scale")])
    function = eliminate_common_subexpressions(function)
    assert function.assignments == (Assignment(scale, sp.log(b), "scale"),)
    assert function.outputs == (scale, x * scale)
