"""Evaluate the output of a pass directly, so that its tests do not depend on a backend."""

import mpmath
import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from symmle.algebra.arrays import evaluate_on_arrays
from symmle.algebra.primitives import KERNEL_PRIMITIVES, expand_primitives

mp = mpmath.MPContext()
mp.dps = 60


def evaluate_lowered(expression, point):
    """Return an expression in SymPy's functions and primitives at `point`, in doubles."""

    def evaluate_node(node):
        if node.is_Integer:
            return int(node)
        if isinstance(node, AppliedUndef):
            return KERNEL_PRIMITIVES[node.func.__name__].numpy(*map(evaluate_node, node.args))
        placeholders = {call: sp.Dummy(real=True) for call in node.atoms(AppliedUndef)}
        values = {symbol: evaluate_node(call) for call, symbol in placeholders.items()}
        return evaluate_on_arrays(node.xreplace(placeholders), point | values)[()]

    point = {symbol: np.float64(value) for symbol, value in point.items()}
    with np.errstate(all="ignore"):
        return float(evaluate_node(expand_primitives(sp.sympify(expression))))


def assert_close(value, expected, tolerance=1e-12):
    """Assert a relative error below `tolerance`. Unlike `pytest.approx`, allow no absolute one."""
    assert abs(value - expected) <= tolerance * abs(expected), (value, expected)
