"""Constant folding against SymPy substitution."""

import re

import pytest
import sympy as sp

from symmle import models
from symmle.algebra import primitives as f
from symmle.compiler.passes.constant_folding import fold_constants
from symmle.compiler.pipeline import generate_kernel_source
from tests.compiler.ir_evaluation import DATA, POINT, a, b, build_function, run_function, x

t, u = sp.symbols("t u", real=True)


def test_constant_selection_is_replaced_by_branch():
    output = sp.exp(f.where(sp.true, a, b)) + f.where(sp.false, a, f.where(x > 0, b, 1))
    assert fold_constants(build_function(output)).outputs == sp.exp(a) + f.where(x > 0, b, 1)


def test_constant_condition_propagates_through_temporaries():
    assignments = [(t, sp.false), (u, f.where(t, sp.log(x), 2))]
    function = fold_constants(build_function((u * a, (u + 1,)), assignments))
    assert function.outputs == (2 * a, (3,))


def test_named_assignment_is_kept():
    function = build_function(t * a, [(t, sp.S.One, "scale")])
    assert fold_constants(function) is function


@pytest.mark.parametrize("observation", DATA[:3])
def test_folding_preserves_value(observation):
    assignments = [
        (t, f.where(sp.true, x, a)),
        (u, f.where(t > 0.5, t**2, f.where(sp.false, 0, b))),
    ]
    outputs = run_function(fold_constants(build_function(u, assignments)), POINT | {x: observation})
    assert outputs == pytest.approx([float(observation**2 if observation > 0.5 else POINT[b])])


@pytest.mark.parametrize("name", ["exponential", "cauchy", "geometric"])
def test_infinite_support_endpoint_leaves_no_constant_selection(name):
    source = generate_kernel_source(getattr(models, name).declaration, "interval")
    assert not re.search(r"where\((True|False)", source)
