"""WF87 with the cost of rounding taken from the observed information: ½ tr(F⁻¹J) for d/2."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations_with_replacement

import sympy as sp

from symmle.algebra.straight_line_program import format_entry_name
from symmle.declaration.declaration import Declaration
from symmle.steps import Step, build_equation, build_step
from symmle.theory import preconditions
from symmle.theory.method import Method, Penalty, Solution
from symmle.theory.objectives.contractions import Contractions
from symmle.theory.objectives.message_length import build_message_penalty
from symmle.theory.steps.message_length import (
    build_lattice_steps,
    build_lattice_symbol,
    build_length_equation,
    solve_message_length,
)


@lru_cache(maxsize=256)
def derive_penalty(declaration: Declaration) -> Penalty:
    """Return the message length minus the negative log-likelihood."""
    contractions = Contractions(declaration)
    return build_message_penalty(
        contractions, rounding_cost=contractions.derive_observed_trace() / 2
    )


def map_observed_information_symbols(
    declaration: Declaration,
) -> dict[sp.Symbol, tuple[sp.Symbol, sp.Symbol]]:
    """Map the penalty's symbol for each entry of J to that entry's pair of parameters."""
    pairs = combinations_with_replacement(enumerate(declaration.params), 2)
    return {
        declaration.create_fresh_symbol(format_entry_name("J", i, j), real=True): (p, q)
        for (i, p), (j, q) in pairs
    }


@lru_cache(maxsize=256)
def build_solution(declaration: Declaration) -> Solution:
    """Return the message length and its minimiser, in closed form where there is one."""
    return solve_message_length(
        declaration, METHOD.title, derive_penalty(declaration), _build_definition_steps(declaration)
    )


def _build_definition_steps(declaration: Declaration) -> Iterator[Step]:
    (s, F, J, K), param_count = (
        map(declaration.create_fresh_symbol, "sFJK"),
        len(declaration.params),
    )
    ratio = J / F if param_count == 1 else sp.Function("tr")(sp.Mul(K, J, evaluate=False))
    inverse_note = "" if param_count == 1 else ", with {K} for the inverse of {F}"
    yield build_step(
        "The width {width} is that of the second order, since the receiver must know it. But the "
        "cost of rounding is taken from the data's own second derivative {J}, not from its mean.",
        width=build_equation(s**2, 12 / F),
        J=J,
    )
    yield from build_lattice_steps(declaration)
    yield build_step(
        f"The length is then as follows{inverse_note}. Its minimum, the one reached from the "
        "Wallace-Freeman estimate, depends on how the model is parametrised.",
        build_length_equation(
            declaration, param_count * sp.log(build_lattice_symbol(declaration)) / 2, ratio / 2
        ),
        K=K,
        F=F,
    )


METHOD = Method(
    "wf87obs",
    "The Wallace-Freeman estimator with observed information",
    preconditions.diagnose_higher_derivatives,
    build_solution,
    derive_penalty=derive_penalty,
)
