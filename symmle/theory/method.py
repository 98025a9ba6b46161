"""The symbolic interface of an estimation method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp

from symmle.algebra.straight_line_program import Definitions
from symmle.declaration.declaration import Declaration
from symmle.errors import ModelError
from symmle.steps import Section


class Penalty(NamedTuple):
    """The objective minus the negative log-likelihood, including all constants."""

    expression: sp.Expr
    definitions: Definitions = ()
    condition: sp.Basic = sp.true
    """The condition on the parameters for the expectations in `expression` to exist."""


class Adjustment(NamedTuple):
    """A bias correction's term for each parameter, for the whole sample."""

    entries: tuple[sp.Expr, ...]
    definitions: Definitions = ()
    condition: sp.Basic = sp.true


class Solution(NamedTuple):
    """The symbolic results of an estimator, with sums over the sample written as reductions."""

    objective: sp.Expr | None
    equations: tuple[sp.Eq, ...]
    closed_form: Mapping[sp.Symbol, sp.Expr]
    """The estimates in terms of the data and of the parameters that have no closed form."""
    sections: tuple[Section, ...]


@dataclass(frozen=True)
class Method:
    """The derivations of one entry of `symmle.method_table`, each a function of the model."""

    name: str
    title: str
    find_unmet_precondition: Callable[[Declaration], str | None]
    """Returns the reason why the method does not apply to a model, or None if it applies."""
    build_solution: Callable[[Declaration], Solution]
    derive_penalty: Callable[[Declaration], Penalty] | None = None
    derive_adjustment: Callable[[Declaration], Adjustment] | None = None

    def check_preconditions(self, declaration: Declaration) -> None:
        """Raise ModelError if the method does not apply to `declaration`."""
        if reason := self.find_unmet_precondition(declaration):
            raise ModelError(f"{self.name!r} does not apply to this model: {reason}")

    def derive_solution(self, declaration: Declaration) -> Solution:
        """Check the method's preconditions, and return its symbolic results for `declaration`."""
        self.check_preconditions(declaration)
        return self.build_solution(declaration)
