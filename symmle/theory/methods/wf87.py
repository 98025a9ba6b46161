"""Wallace and Freeman (1987): minimise L - log h + ½ log det F + (d/2)(1 + log κ_d)."""

from collections.abc import Iterator
from functools import lru_cache

import sympy as sp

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
    return build_message_penalty(
        Contractions(declaration), rounding_cost=sp.Rational(len(declaration.params), 2)
    )


@lru_cache(maxsize=256)
def build_solution(declaration: Declaration) -> Solution:
    """Return the message length and its minimiser, in closed form where there is one."""
    return solve_message_length(
        declaration, METHOD.title, derive_penalty(declaration), _build_definition_steps(declaration)
    )


def _build_definition_steps(declaration: Declaration) -> Iterator[Step]:
    s, F, length = map(declaration.create_fresh_symbol, "sFI")
    yield build_step(
        "Wallace and Freeman (1987) stop at the second order. The message is then shortest where",
        build_equation(sp.Derivative(length, s), F * s / 12 - 1 / s, 0),
        build_equation(s**2, 12 / F),
    )
    yield from build_lattice_steps(declaration)
    half_dimension = sp.Rational(len(declaration.params), 2)
    yield build_step(
        "Putting this in gives the length, whose minimum does not depend on how the model is "
        "parametrised.",
        build_length_equation(
            declaration, half_dimension * sp.log(build_lattice_symbol(declaration)), half_dimension
        ),
    )


METHOD = Method(
    "wf87",
    "The Wallace-Freeman estimator",
    preconditions.diagnose_information,
    build_solution,
    derive_penalty=derive_penalty,
)
