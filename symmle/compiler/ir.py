"""The intermediate representation (IR) of a kernel: immutable records that contain no source text.

An expression is a SymPy expression over the functions in `symmle.algebra.primitives`. Records that
a pass transforms compare by identity, so that they are cheap cache keys.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, TypeAlias

import sympy as sp

from symmle.algebra.region import Region

Outputs: TypeAlias = "sp.Basic | tuple[Outputs, ...]"
"""An expression, or a nested tuple of expressions."""


class Assignment(NamedTuple):
    """The definition of a local. No function assigns a `target` twice."""

    target: sp.Symbol
    value: sp.Basic
    name: str | None = None
    """The preferred identifier, or None for a temporary that the naming pass names."""


class SequenceArgument(NamedTuple):
    """An argument that is a sequence, whose items the function refers to as `elements`."""

    name: str
    elements: tuple[sp.Symbol, ...]
    is_prefix: bool = False
    """The caller may pass further items after these."""


class ObjectArgument(NamedTuple):
    """An argument that is no number: a function to call, or an object whose methods are called."""

    name: str


Argument: TypeAlias = sp.Symbol | SequenceArgument | ObjectArgument
"""A symbol stands for a number or an array."""


@dataclass(frozen=True, eq=False)
class Function:
    """A straight-line program. Each assignment follows those that it depends on."""

    name: str
    arguments: tuple[Argument, ...]
    assignments: tuple[Assignment, ...]
    outputs: Outputs
    accepts_floats: bool = False
    """The function is scalar, and the solver also runs it on Python floats."""
    identifiers: Mapping[sp.Symbol, str] = field(default_factory=dict)
    """The name of each symbol in generated code, which the naming pass assigns."""

    @property
    def expressions(self) -> list[sp.Basic]:
        """The values of the assignments, then the outputs."""
        values = [assignment.value for assignment in self.assignments]
        return [*values, *flatten_outputs(self.outputs)]


class QuadratureKind(Enum):
    """What a `Quadrature` computes. The integrand of all but INTEGRAL is a logarithm."""

    INTEGRAL = "integral"
    LOG_INTEGRAL = "log_integral"
    QUANTILE = "quantile"


class Quadrature(NamedTuple):
    """A numerical integral or series, called as `name(lower, upper, *args)`.

    A quantile takes its level and the level's complement before `lower`. `integrand` names the
    kernel's function of `(t, *args)`, and `breakpoints` its function of `(*args)`, if there is one.
    """

    name: str
    kind: QuadratureKind
    integrand: str
    breakpoints: str | None
    is_discrete: bool

    @property
    def callbacks(self) -> tuple[str, ...]:
        return (self.integrand, self.breakpoints) if self.breakpoints else (self.integrand,)


class Expectation(NamedTuple):
    """The means of the outputs of `integrand` under `log_density`, called as `name(*args)`.

    Those two name functions of `(x, *args)`; `support` and `breakpoints` name functions of `args`.
    """

    name: str
    integrand: str
    log_density: str
    support: str
    breakpoints: str
    is_discrete: bool

    @property
    def callbacks(self) -> tuple[str, ...]:
        return self.integrand, self.log_density, self.support, self.breakpoints


class IntervalProbability(NamedTuple):
    """The log-probability of (lower, upper], which integrates `log_density` if the tails cancel.

    It is called as `name(*log_tails, lower, upper, *args)`, where `log_tails` are the log-survival
    function at both ends and then the log-cdf at both ends.
    """

    name: str
    log_density: str

    @property
    def callbacks(self) -> tuple[str, ...]:
        return (self.log_density,)


RuntimeCall: TypeAlias = Quadrature | Expectation | IntervalProbability
"""A method that passes some of the kernel's functions, its `callbacks`, to a numerical routine."""


class SampleParameter(NamedTuple):
    """A parameter of a `SampleFunction`, with what the passes need to know about it."""

    symbol: sp.Symbol
    is_integer: bool = False
    log_origin: sp.Expr | None = None
    """The constant c if the solver works in log(parameter - c)."""
    is_eliminable: bool = False
    """Its optimum is a stationary point, so a closed form may replace it."""


class Centring(NamedTuple):
    """`feature = centred + centre`, where the runtime chooses the scalar `centre`."""

    feature: sp.Symbol
    centred: sp.Symbol
    centre: sp.Symbol


class Reduction(NamedTuple):
    """`target` is the weighted sum over the sample of `summand`, a monomial in the arrays."""

    target: sp.Symbol
    summand: sp.Expr


class Derivatives(NamedTuple):
    """The symbols that the epilogue assigns for a function's first output."""

    value: sp.Symbol
    gradient: tuple[sp.Symbol, ...]
    hessian: tuple[tuple[sp.Symbol, ...], ...]
    magnitudes: tuple[sp.Symbol, ...]
    """The size of the terms of each diagonal entry, which bounds its rounding error."""


@dataclass(frozen=True, eq=False)
class SampleFunction:
    """A function of the parameters and of sums over a sample.

    As built, `outputs` and `epilogue` contain `Total`s of expressions in the data `columns`. After
    reduction lowering the function is evaluated in the order of the fields from `features` on.
    """

    parameters: tuple[SampleParameter, ...]
    parameter_region: Region
    columns: tuple[sp.Symbol, ...]
    sample_size: sp.Symbol
    outputs: tuple[sp.Expr, ...]
    needs_derivatives: bool = False
    """The first output is an objective, whose gradient and Hessian the solver needs."""
    features: tuple[Assignment, ...] = ()
    """Per observation, and independent of the parameters."""
    centrings: tuple[Centring, ...] = ()
    prologue: tuple[Assignment, ...] = ()
    """Scalars that the body reads."""
    body: tuple[Assignment, ...] = ()
    """Per observation."""
    reductions: tuple[Reduction, ...] = ()
    epilogue: tuple[Assignment, ...] = ()
    """Scalars that depend on the parameters, the prologue and the reductions."""
    derivatives: Derivatives | None = None
    solutions: tuple[Assignment, ...] = ()
    """The closed-form optimum of each eliminated parameter, given the other parameters."""

    @property
    def theta(self) -> tuple[sp.Symbol, ...]:
        return tuple(parameter.symbol for parameter in self.parameters)

    @property
    def scalars(self) -> tuple[Assignment, ...]:
        return self.prologue + self.epilogue

    @property
    def arrays(self) -> set[sp.Symbol]:
        """The symbols that vary between observations."""
        return self.static_arrays | {assignment.target for assignment in self.body}

    @property
    def static_arrays(self) -> set[sp.Symbol]:
        """The arrays that do not depend on the parameters."""
        arrays = {*self.columns, *(centring.centred for centring in self.centrings)}
        for assignment in self.features + self.body:
            if assignment.value.free_symbols <= arrays:
                arrays.add(assignment.target)
        return arrays

    def find_reductions(self, expressions: Sequence[sp.Basic]) -> list[Reduction]:
        """Return the reductions that the scalar `expressions` depend on, in their order."""
        used = find_dependencies(expressions, self.scalars)
        return [reduction for reduction in self.reductions if reduction.target in used]


class Attribute(NamedTuple):
    """A constant of a kernel.

    `value` is None, a number, a string, an enum member, a module-level function, a `KernelIR` (for
    an instance of that kernel), or a tuple or named tuple of such values.
    """

    name: str
    value: object


@dataclass(frozen=True, eq=False)
class KernelIR:
    """A class of numeric functions that extends the runtime class `base`."""

    name: str
    base: type
    docstring: str
    attributes: tuple[Attribute, ...] = ()
    functions: tuple[Function, ...] = ()
    runtime_calls: tuple[RuntimeCall, ...] = ()
    sample_function: SampleFunction | None = None
    """Scheduling adds the `functions` that implement it."""
    model_symbols: Mapping[sp.Symbol, str] = field(default_factory=dict)
    """The model's symbols and their names, which take precedence over the names of locals."""
    supports_multiprecision: bool = False
    """The runtime may run the functions on mpmath numbers."""


def build_method_call(name: str, *arguments: sp.Basic, receiver: str = "self") -> sp.Expr:
    """Return a call of the kernel's method `name`, or of that of the ObjectArgument `receiver`."""
    return sp.Function(name, real=True, receiver=receiver)(*arguments)


def get_receiver(call: sp.Basic) -> str | None:
    """Return the receiver of a call from `build_method_call`, or None for any other expression."""
    return getattr(call.func, "receiver", None)


def flatten_outputs(outputs: Outputs) -> Iterator[sp.Basic]:
    """Yield the expressions in `outputs`, depth first."""
    if isinstance(outputs, tuple):
        for item in outputs:
            yield from flatten_outputs(item)
    else:
        yield outputs


def map_outputs(transform: Callable[[sp.Basic], sp.Basic], outputs: Outputs) -> Outputs:
    """Apply `transform` to each expression in `outputs`, depth first. Lists become tuples."""
    if isinstance(outputs, (tuple, list)):
        return tuple(map_outputs(transform, item) for item in outputs)
    return transform(outputs)


def map_assignments(
    transform: Callable[[sp.Basic], sp.Basic], assignments: Iterable[Assignment]
) -> tuple[Assignment, ...]:
    """Apply `transform` to the value of each assignment."""
    return tuple(item._replace(value=transform(item.value)) for item in assignments)


def select_assignments(
    expressions: Iterable[sp.Basic], assignments: Sequence[Assignment]
) -> tuple[Assignment, ...]:
    """Return the assignments that `expressions` depend on, in topological order."""
    indices = {assignment.target: index for index, assignment in enumerate(assignments)}
    selected: dict[int, Assignment] = {}

    def visit_expression(expression: sp.Basic) -> None:
        for index in sorted(indices[symbol] for symbol in expression.free_symbols & indices.keys()):
            if index not in selected:
                visit_expression(assignments[index].value)
                selected[index] = assignments[index]

    for expression in expressions:
        visit_expression(expression)
    return tuple(selected.values())


def find_dependencies(
    expressions: Sequence[sp.Basic], assignments: Sequence[Assignment]
) -> set[sp.Symbol]:
    """Return the symbols that `expressions` read, directly or through `assignments`."""
    values = [assignment.value for assignment in select_assignments(expressions, assignments)]
    return set().union(*(expression.free_symbols for expression in (*expressions, *values)))
