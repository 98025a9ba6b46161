"""The density, support and constraints of a distribution object of sympy.stats."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import sympy as sp
from sympy.logic.boolalg import Boolean

from symmle.algebra.domain import Domain
from symmle.declaration.sympy_stats.change_of_variable import transform_pmf
from symmle.errors import ModelError


class Constraints(NamedTuple):
    """The requirements on a distribution's arguments."""

    inequalities: list[Boolean]
    integers: list[sp.Expr]
    """The arguments that must be integers."""


def read_density(distribution: Any, names: Sequence[str]) -> tuple[sp.Expr, list[sp.Set | Domain]]:
    """Return the density of `distribution` in variables called `names`, and their supports."""
    if hasattr(distribution, "pmf"):
        density, domain = _read_finite_pmf(distribution, sp.Symbol(names[0], integer=True))
        return density, [domain]
    supports = list_supports(distribution)
    variables = [sp.Symbol(name, real=True) for name in names]
    density = distribution.pdf(*variables)
    elements = density.atoms(sp.matrices.expressions.matexpr.MatrixElement)
    return density.xreplace({element: element.doit() for element in elements}), supports


def list_supports(distribution: Any) -> list[sp.Set]:
    """Return the support of each component of `distribution`."""
    support = distribution.set
    if isinstance(support, sp.ProductSet):
        return list(support.flatten().args)
    if not isinstance(support, sp.Set):
        raise ModelError("the number of components must be a constant")
    return [support]


def _build_integer_domain(lower: sp.Expr, upper: sp.Expr) -> Domain:
    return Domain(lower, upper, lower_open=False, upper_open=False, integer=True)


def _read_finite_pmf(distribution: Any, variable: sp.Symbol) -> tuple[sp.Expr, Domain]:
    """Return the pmf in `variable`, and the support, of a distribution with a finite support."""
    # A formula's argument counts successes, whatever the values of `succ` and `fail`. SymPy raises
    # TypeError for a pmf that only takes numbers.
    with suppress(TypeError):
        if hasattr(distribution, "high"):
            counts = _build_integer_domain(sp.S(distribution.low), sp.S(distribution.high))
            success = getattr(distribution, "succ", sp.S.One)
            failure = getattr(distribution, "fail", sp.S.Zero)
            pmf = distribution.pmf(variable)
            if isinstance(pmf, sp.Piecewise) and len(pmf.args) == 2:
                pmf = pmf.args[0].expr
            return transform_pmf(pmf, variable, counts, success - failure, failure * counts.upper)
    if getattr(distribution, "is_symbolic", False):
        raise ModelError("SymPy can only evaluate this pmf for numeric parameters")
    probabilities = {sp.S(value): sp.S(p) for value, p in distribution.dict.items()}
    if not all(value.is_Integer for value in probabilities):
        values = sorted(probabilities, key=sp.default_sort_key)
        raise ModelError(f"a pmf's values must be integer constants, not {values}")
    values = sorted(probabilities)
    domain = _build_integer_domain(values[0], values[-1])
    is_consecutive = values[-1] - values[0] + 1 == len(values)
    default = probabilities[values[0]] if is_consecutive else sp.S.Zero
    cases = [
        (probabilities[value], sp.Eq(variable, value))
        for value in values
        if probabilities[value] != default
    ]
    return sp.Piecewise(*cases, (default, True)), domain


def read_constraints(distribution: Any, density: sp.Expr, names: Sequence[str]) -> Constraints:
    """Return what `distribution.check` requires of the arguments, and what a finite pmf implies.

    `density` is the result of `read_density` for the variables called `names`.
    """
    constraints = Constraints([], [])
    # The check of a user-defined density only integrates it.
    if not any(isinstance(argument, (sp.Lambda, sp.Dict)) for argument in distribution.args):
        distribution.check(*(_Tracer(argument, constraints) for argument in distribution.args))
    elif hasattr(distribution, "pmf"):
        constraints.inequalities.extend(p >= 0 for p in distribution.dict.values())
    for coefficient in density.atoms(sp.binomial) if hasattr(distribution, "high") else ():
        total, chosen = coefficient.args
        is_constant = not any(symbol.name in names for symbol in chosen.free_symbols)
        constraints.inequalities.append(total >= (chosen if is_constant else 0))
    return constraints


def _trace_comparison(relation: Any) -> Callable[["_Tracer", Any], bool]:
    """Return a comparison method for `_Tracer` that records `relation`."""
    return lambda tracer, other: tracer.add_constraint(relation(tracer.value, sp.sympify(other)))


class _Tracer:
    """A proxy for an argument of `check`, which records each test as a constraint and passes it.

    A Symbol is insufficient: its `is_positive` is None, which `check` silently accepts.
    """

    is_real = True
    __lt__, __le__, __gt__, __ge__ = map(_trace_comparison, (sp.Lt, sp.Le, sp.Gt, sp.Ge))

    def __init__(self, value: Any, constraints: Constraints) -> None:
        self.value, self.constraints = value, constraints

    def add_constraint(self, inequality: Boolean) -> bool:
        self.constraints.inequalities.append(inequality)
        return True

    @property
    def is_positive(self) -> bool:
        return self.add_constraint(self.value > 0)

    @property
    def is_nonnegative(self) -> bool:
        return self.add_constraint(self.value >= 0)

    @property
    def is_integer(self) -> bool:
        self.constraints.integers.append(self.value)
        return True

    @property
    def is_positive_definite(self) -> bool:
        """True, with Sylvester's criterion recorded as constraints."""
        if not self.value.is_symmetric():
            raise ModelError(f"the matrix {self.value.tolist()} is not symmetric")
        sizes = range(1, self.value.rows + 1)
        return all(self.add_constraint(self.value[:size, :size].det() > 0) for size in sizes)

    # A singular covariance matrix has no density.
    is_positive_semidefinite = is_positive_definite

    @property
    def shape(self) -> Any:
        return self.value.shape

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator["_Tracer"]:
        return (_Tracer(element, self.constraints) for element in self.value)

    def __add__(self, other: Any) -> "_Tracer":
        return _Tracer(self.value + sp.sympify(other), self.constraints)

    __radd__ = __add__

    def __pow__(self, exponent: int) -> "_Tracer":
        """Return `self`: `s**2 > 0` leaves the sign of s unidentifiable, so it means `s > 0`."""
        return self

    def _sympy_(self) -> Any:
        return self.value
