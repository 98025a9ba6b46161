"""Analysis of the points at which a log-density is not smooth in the parameters."""

from dataclasses import replace
from typing import NamedTuple

import sympy as sp

from symmle.algebra.equations.roots import solve_by_inversion
from symmle.declaration.declaration import Declaration
from symmle.theory.density import derive_log_density
from symmle.theory.regularity import analyze_regularity, find_parameter_switching_functions

_NONSMOOTH_FUNCTIONS = (
    sp.Abs,
    sp.sign,
    sp.Heaviside,
    sp.floor,
    sp.ceiling,
    sp.Piecewise,
    sp.Min,
    sp.Max,
)


class Kinks(NamedTuple):
    """The kinks and jumps of a log-density, as functions of one row of data."""

    breakpoints: list[list[sp.Expr]]
    """For each parameter, the values at which it has a kink that depends on no other."""
    switching_functions: list[sp.Expr]
    """Expressions that are zero at the remaining kinks."""


def find_switching_functions(declaration: Declaration) -> tuple[sp.Expr, ...]:
    """Return the expressions at whose zeros the log-density changes its formula.

    They include those that depend on known values but on no variable, as a change point's does.
    """
    if not declaration.variables or not (
        analyze_regularity(declaration).nonsmooth_params
        or declaration.density.has(*_NONSMOOTH_FUNCTIONS)
    ):
        return ()
    columns = declaration.known + declaration.variables
    domains = declaration.known_domains + declaration.supports
    return find_parameter_switching_functions(
        replace(declaration, variables=columns, supports=domains, known=(), known_domains=())
    )


def solve_kinks(declaration: Declaration) -> Kinks:
    """Solve each switching function that depends on one parameter for that parameter."""
    breakpoints: dict[sp.Symbol, list[sp.Expr]] = {param: [] for param in declaration.params}
    unsolved = []
    for function in find_switching_functions(declaration):
        param, *other_params = function.free_symbols - set(declaration.data_symbols)
        root = (
            None
            if other_params
            else solve_by_inversion(function, sp.S.Zero, param, declaration.region)
        )
        if root is None:
            unsolved.append(function)
        else:
            breakpoints[param].append(root)
    return Kinks(list(breakpoints.values()), unsolved)


def has_density_zero_at_observation(declaration: Declaration, param: sp.Symbol) -> bool:
    """Return whether the density has a factor |u| or u², where u depends on x and on `param`."""
    factors = (call.args[0].as_base_exp() for call in derive_log_density(declaration).atoms(sp.log))
    bases = (base for base, exponent in factors if isinstance(base, sp.Abs) or exponent.is_even)
    return any(base.has(param) and base.has(*declaration.variables) for base in bases)
