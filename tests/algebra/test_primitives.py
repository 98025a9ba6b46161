"""The fields of every entry in the table of primitives agree with one another on its domain."""

import importlib
import subprocess
import sys
from functools import partial
from itertools import product

import mpmath
import numpy as np
import pytest
import sympy as sp
from sympy.core.function import AppliedUndef

from symmle.algebra.primitives import (
    KERNEL_PRIMITIVES,
    PRIMITIVES,
    Backend,
    expand_primitives,
    get_routine,
)
from tests.compiler.lowered_evaluation import evaluate_lowered

mp = mpmath.MPContext()
mp.dps = 30

MAX_POINT_COUNT = 4


def select_primitives(condition):
    primitives = [entry for entry in PRIMITIVES if entry.domain and condition(entry)]
    return pytest.mark.parametrize("primitive", primitives, ids=lambda entry: entry.name)


def generate_points(primitive):
    """Return points in the domain, whose coordinates are distinct and not special values."""
    axes = []
    for index, domain in enumerate(primitive.domain):
        reals = (value + index / 16 for value in (-1.3, -0.2, 0.35, 0.7, 2.6))
        candidates = (-1, 0, 1) if domain.integer else reals
        axes.append([value for value in candidates if domain.contains_value(sp.S(value))])
    points = list(product(*axes))
    return points[:: -(-len(points) // MAX_POINT_COUNT)]


def make_arguments(point):
    """Return the arguments of a call, with a symbol for each real one, and the symbols' values."""
    arguments = [sp.S(value) if type(value) is int else sp.Dummy(real=True) for value in point]
    return arguments, {a: value for a, value in zip(arguments, point, strict=True) if a.is_Symbol}


def evaluate_with_mpmath(primitive, *point):
    """Return the entry's value by its mpmath implementation, or else by its SymPy form."""
    point = [value if type(value) is int else mp.mpf(value) for value in point]
    if isinstance(primitive.mpmath, str):
        return getattr(mp, primitive.mpmath)(*point)
    if primitive.mpmath:
        return primitive.mpmath(mp, *point)
    return evaluate_with_sympy(primitive.definition or primitive.sympy_function, *point)


def evaluate_with_sympy(function, *point):
    arguments = (sp.S(value) if type(value) is int else sp.Float(value, 60) for value in point)
    real, imaginary = function(*arguments).evalf(60).as_real_imag()
    return mp.mpc(real, imaginary)


def has_reference(primitive):
    return primitive.mpmath or primitive.definition or primitive.sympy_function


def assert_agreement(primitive, compute_value, compute_expected):
    """Compare two functions at each point where the entry is real, of which there must be one."""
    points = [p for p in generate_points(primitive) if not evaluate_with_mpmath(primitive, *p).imag]
    assert points
    for point in points:
        expected = float(compute_expected(*point).real)
        assert compute_value(*point) == pytest.approx(expected, rel=1e-10, abs=1e-14), point


@select_primitives(lambda entry: entry.numpy and has_reference(entry))
def test_implementations_agree_with_mpmath(primitive):
    def evaluate_with_numpy(*point):
        return primitive.numpy(*(v if type(v) is int else np.array([v, v]) for v in point))[1]

    for function in filter(None, [evaluate_with_numpy, primitive.floats]):
        with np.errstate(all="ignore"):
            assert_agreement(primitive, function, partial(evaluate_with_mpmath, primitive))


@select_primitives(lambda entry: entry.definition)
def test_kernel_function_agrees_with_its_definition(primitive):
    def evaluate_call(*point):
        arguments, values = make_arguments(point)
        return evaluate_lowered(primitive.kernel_function(*arguments), values)

    assert_agreement(primitive, evaluate_call, partial(evaluate_with_sympy, primitive.definition))


@select_primitives(lambda entry: entry.partials and has_reference(entry))
def test_partial_derivatives_agree_with_central_differences(primitive):
    def evaluate_partial(index, *point):
        arguments, values = make_arguments(point)
        return evaluate_lowered(primitive.partials(*arguments)[index], values)

    def compute_difference(index, *point):
        step = mp.mpf(1e-9)
        above, below = (
            evaluate_with_mpmath(primitive, *point[:index], value, *point[index + 1 :])
            for value in (point[index] + step, point[index] - step)
        )
        return (above - below) / (2 * step)

    symbols = sp.symbols(f"a:{len(primitive.domain)}", real=True)
    for index, derivative in enumerate(primitive.partials(*symbols)):
        if derivative is not None:
            assert_agreement(
                primitive, partial(evaluate_partial, index), partial(compute_difference, index)
            )


@select_primitives(lambda entry: entry.expansion)
def test_expansion_calls_only_functions_that_backends_have(primitive):
    expanded = expand_primitives(primitive.kernel_function(sp.Symbol("u", real=True)))
    assert {call.func.__name__ for call in expanded.atoms(AppliedUndef)} <= set(KERNEL_PRIMITIVES)


def test_names_are_unique():
    formula_names = [name for entry in PRIMITIVES for name in entry.formula_names]
    kernel_names = [entry.name for entry in PRIMITIVES if entry.kernel_function]
    assert len(set(formula_names)) == len(formula_names)
    assert len(set(kernel_names)) == len(kernel_names)


@pytest.mark.parametrize("backend", Backend)
def test_routine_locates_the_implementation(backend):
    for name, primitive in KERNEL_PRIMITIVES.items():
        routine = get_routine(name, backend)
        specific = {Backend.FLOAT: primitive.floats, Backend.MPMATH: primitive.mpmath}.get(backend)
        if routine.module == "mpmath":
            assert routine.name == specific and callable(getattr(mp, routine.name))
        else:
            function = getattr(importlib.import_module(routine.module), routine.name)
            assert function is (specific or primitive.numpy)
            assert routine.takes_context == (function is primitive.mpmath)


def test_routines_import_neither_sympy_nor_mpmath():
    modules = {get_routine(*key).module for key in product(KERNEL_PRIMITIVES, Backend)} - {"mpmath"}
    code = f"import sys, {', '.join(modules)}; assert not {{'sympy', 'mpmath'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
