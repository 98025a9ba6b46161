"""The records of a derivation, which the theory layer creates and the renderers lay out."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import sympy as sp


@dataclass(frozen=True)
class Equation:
    """The chain ``sides[0] = sides[1] = ...``, never evaluated. A single side is shown alone.

    `relation` is one of ``= < > <= >= != ~ ≈ ∝ → ∈``.
    """

    sides: tuple[sp.Basic, ...]
    relation: str = "="


@dataclass(frozen=True)
class Table:
    """A table whose cells are formatted like `Step.inline` values, floats to six digits."""

    header: tuple[object, ...]
    rows: tuple[tuple[object, ...], ...]


@dataclass(frozen=True)
class Figure:
    """An image file, at a path relative to the saved document."""

    path: str
    caption: str


@dataclass(frozen=True)
class Step:
    """A sentence of reasoning and the equations, tables and figures that it leads to.

    Each ``{key}`` in `reason` is replaced by ``inline[key]``: mathematics if that is a SymPy object
    or an `Equation`, a comma-separated list if a tuple, and plain text if a string.
    """

    reason: str
    equations: tuple[Equation, ...] = ()
    inline: Mapping[str, object] = field(default_factory=dict)
    exhibits: tuple[Table | Figure, ...] = ()


@dataclass(frozen=True)
class Section:
    """A titled sequence of steps."""

    title: str
    steps: tuple[Step, ...]


def build_equation(*sides: object, relation: str = "=") -> Equation:
    """Return the `Equation` that joins `sides`, each a SymPy object or a number, by `relation`."""
    return Equation(tuple(sp.sympify(side, strict=True) for side in sides), relation)


def build_step(reason: str, /, *displays: Equation | Table | Figure, **inline: object) -> Step:
    """Return the `Step` with the sentence `reason`, followed by `displays`.

    `inline` gives the value of each ``{key}`` in `reason`.
    """
    equations = tuple(item for item in displays if isinstance(item, Equation))
    exhibits = tuple(item for item in displays if not isinstance(item, Equation))
    return Step(reason, equations, inline, exhibits)


# Notation that only a reader needs. Other undefined functions are shown as they are named, and
# a symbol's name may hold a subscript and an accent: "S_xx", "xbar", "theta_hat".
Hat = sp.Function("Hat")
Mean = sp.Function("Mean")
"""The sample mean of a function of one observation."""
SampleProduct = sp.Function("SampleProduct")
Variance = sp.Function("Variance")


class Family(sp.Function):
    """A named distribution, ``Family(Symbol("Gamma"), shape, scale)``."""


class Probability(sp.Function):
    """The probability of a condition."""


class Indicator(sp.Function):
    """1 where the condition holds, and 0 elsewhere."""
