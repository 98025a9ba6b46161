"""Find where an expression changes from one smooth formula to another.

A *switching function* is an expression at whose zeros the formula changes: `u` for `Abs(u)`, and
`a - b` for `Max(a, b)` or `a < b`. A *breakpoint* is one of its zeros in a given variable.
"""

import math
from collections.abc import Iterable
from itertools import combinations

import numpy as np
import sympy as sp
from sympy.core.relational import Relational

from symmle.algebra.arrays import evaluate_on_arrays
from symmle.algebra.equations.roots import solve_by_inversion
from symmle.algebra.numeric import Point
from symmle.algebra.region import Region

SIGN_FUNCTIONS = (sp.Abs, sp.sign, sp.Heaviside)
"""The functions whose formula depends on the sign of their first argument."""
EXTREMUM_FUNCTIONS = (sp.Min, sp.Max)
ROUNDING_FUNCTIONS = (sp.floor, sp.ceiling)

_INEQUALITIES = (sp.Lt, sp.Le, sp.Gt, sp.Ge)
_LINEARITY_TOLERANCE = 1e-6
"""Two successive differences of a linear function agree to this, despite a large intercept."""


def find_switching_functions(expression: sp.Basic, x: sp.Symbol) -> frozenset[sp.Expr]:
    """Return the switching functions of `expression` that depend on `x`."""
    nodes = expression.atoms(*SIGN_FUNCTIONS, *EXTREMUM_FUNCTIONS, Relational)
    return frozenset(function for function in _collect_switches(nodes) if function.has(x))


def find_nonsmooth_arguments(expression: sp.Basic) -> set[sp.Expr]:
    """Return the expressions across whose zeros `expression` has a corner or a jump.

    The argument of `floor` or `ceiling` is included, although it switches at every integer.
    Equations, which hold at isolated points, are omitted. So is the `u` of log|u|, which is a pole.
    """
    log_arguments = {call.args[0] for call in expression.atoms(sp.log)}
    calls = expression.atoms(*SIGN_FUNCTIONS, *ROUNDING_FUNCTIONS) - log_arguments
    return _collect_switches(calls | expression.atoms(*EXTREMUM_FUNCTIONS, *_INEQUALITIES))


def solve_breakpoints(expression: sp.Basic, x: sp.Symbol, region: Region) -> list[sp.Expr]:
    """Return the breakpoints of `expression` in `x` that have a closed form, in canonical order.

    `region` gives the domains of the symbols, which select the branch of each inverse function.
    """
    functions = set(find_switching_functions(expression, x))
    # |u| = c has two roots.
    functions |= {
        function.xreplace({call: sign * call.args[0]})
        for function in functions
        for call in function.atoms(sp.Abs)
        for sign in (1, -1)
    }
    roots = {
        solve_by_inversion(function, sp.S.Zero, x, region)
        for function in functions
        if function.has(x) and not function.has(sp.Abs)
    }
    symbols = expression.free_symbols
    solved = (root for root in roots if root is not None and root.free_symbols <= symbols)
    return sorted(solved, key=sp.default_sort_key)


def locate_linear_zeros(expression: sp.Basic, x: sp.Symbol, point: Point) -> list[float]:
    """Return 0 and the zeros of the switching functions and sums that are linear in `x`, sorted.

    These are the candidates for breakpoints, and also for peaks and poles. `point` gives the
    values of the other symbols.
    """
    # The argument of a sign function is a sum, or a product that vanishes at 0 or with a sum.
    functions = _collect_switches(expression.atoms(*EXTREMUM_FUNCTIONS, Relational))
    zeros = {0.0}
    for function in functions | expression.atoms(sp.Add):
        if x in function.free_symbols and function.is_polynomial(x):
            values = evaluate_on_arrays(function, point | {x: np.arange(3.0)}).tolist()
            slope = values[1] - values[0]
            if slope and math.isclose(slope, values[2] - values[1], rel_tol=_LINEARITY_TOLERANCE):
                zeros.add(-values[0] / slope)
    return sorted(zeros)


def _collect_switches(nodes: Iterable[sp.Basic]) -> set[sp.Expr]:
    """Return the switching functions of the calls and comparisons in `nodes`."""
    functions = set()
    for node in nodes:
        if isinstance(node, (Relational, *EXTREMUM_FUNCTIONS)):
            functions |= {a - b for a, b in combinations(node.args, 2)}
        else:
            functions.add(node.args[0])
    return functions
