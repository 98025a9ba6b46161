"""The message length from the fourth-order Taylor series of L (Lam 2000), in any dimension."""

from collections.abc import Iterator
from functools import lru_cache

import sympy as sp

from symmle.algebra.simplification.factoring import multiply_undistributed
from symmle.declaration.declaration import Declaration
from symmle.steps import Step, build_equation, build_step
from symmle.theory import preconditions
from symmle.theory.information import derive_fourth_derivative_means
from symmle.theory.method import Method, Penalty, Solution
from symmle.theory.objectives.contractions import Contractions
from symmle.theory.objectives.message_length import build_message_penalty
from symmle.theory.steps.information import (
    build_condition_steps,
    build_index_symbols,
    build_tensor_entry,
    build_tensor_steps,
    format_if_short,
)
from symmle.theory.steps.message_length import (
    build_lattice_steps,
    build_lattice_symbol,
    build_length_equation,
    solve_message_length,
)


@lru_cache(maxsize=256)
def derive_penalty(declaration: Declaration) -> Penalty:
    """Return the penalty, with the rounding cost at the best fourth-order width."""
    contractions, dimension = Contractions(declaration), sp.Integer(len(declaration.params))
    c = (
        contractions.program.define_symbol(
            "c_4", _compute_quartic_weight(dimension) * contractions.derive_quartic_term()
        )
        if declaration.params
        else sp.S.Zero
    )
    u = contractions.program.define_symbol("u_4", _solve_squared_width(c))
    return build_message_penalty(
        contractions, rounding_cost=dimension / 2 * _build_rounding_cost(u, c)
    )


def _compute_quartic_weight(dimension: sp.Expr) -> sp.Expr:
    return (dimension + 2) / (2 * dimension * (dimension + 4))


def _build_rounding_cost(u: sp.Expr, c: sp.Expr) -> sp.Expr:
    return u + c * u**2 / 2 - sp.log(u)


def _solve_squared_width(c: sp.Expr) -> sp.Expr:
    """Return the u that minimises `_build_rounding_cost(u, c)`."""
    return 2 / (1 + sp.sqrt(1 + 4 * c))


@lru_cache(maxsize=256)
def build_solution(declaration: Declaration) -> Solution:
    """Return the message length and its minimiser, in closed form where there is one."""
    return solve_message_length(
        declaration, METHOD.title, derive_penalty(declaration), _build_definition_steps(declaration)
    )


def _build_definition_steps(declaration: Declaration) -> Iterator[Step]:
    s, F, G, K, Q, c, u = map(declaration.create_fresh_symbol, "sFGKQcu")
    dimension, half_dimension = (
        sp.Integer(len(declaration.params)),
        sp.Rational(len(declaration.params), 2),
    )
    yield build_step(
        "Lam (2000) keeps the fourth order. The best width is then the root of a quadratic in "
        "{square}; without {G} it would be that of Wallace and Freeman.",
        build_equation(
            s * sp.Derivative(declaration.create_fresh_symbol("I"), s),
            G * s**4 / 480 + F * s**2 / 12 - 1,
            0,
        ),
        build_equation(s**2, 24 / (F + sp.sqrt(F**2 + 6 * G / 5))),
        square=s**2,
        G=G,
    )
    yield from build_lattice_steps(declaration)
    reason = "Let {u} be the square of the width, over its value at the second order."
    quartic = G / F**2
    if dimension > 1:
        reason += " Take the region to be an ellipsoid, and let {K} be the inverse of {F}."
        i, j, k, m = build_index_symbols(declaration, "ijkl")
        term = (
            build_tensor_entry(G, i, j, k, m)
            * build_tensor_entry(K, i, j)
            * build_tensor_entry(K, k, m)
        )
        quartic = sp.Sum(term, *((index, 1, dimension) for index in (m, k, j, i)))
    yield build_step(
        reason + " The length, and the {u} at which it is least, are",
        build_length_equation(
            declaration,
            half_dimension * sp.log(build_lattice_symbol(declaration)),
            multiply_undistributed(half_dimension, _build_rounding_cost(u, c)),
        ),
        build_equation(u, _solve_squared_width(c)),
        build_equation(c, _compute_quartic_weight(dimension or 1) * Q),
        build_equation(Q, quartic),
        u=u,
        K=K,
        F=F,
    )
    tensor, condition = derive_fourth_derivative_means(declaration)
    yield from build_tensor_steps(declaration, G, tensor)
    yield from build_condition_steps(condition)
    contractions = Contractions(declaration)
    if (value := format_if_short(contractions, contractions.derive_quartic_term())) is not None:
        yield build_step("This gives", build_equation(Q, value))


METHOD = Method(
    "fourth",
    "The fourth-order estimator",
    preconditions.diagnose_higher_derivatives,
    build_solution,
    derive_penalty=derive_penalty,
)
