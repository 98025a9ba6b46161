"""The description of a model that the runtime needs: its parameters, columns and bounds."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from symmle.numerics.batch_operations import Matrix, Value, Vector


class Column(NamedTuple):
    """A variable or known value, with the union of its ranges over all parameter values."""

    name: str
    domain: str
    """The declared domain, as error messages show it."""
    lower: float
    upper: float
    lower_open: bool
    upper_open: bool
    integer: bool
    defective: bool = False
    """The variable may also be +infinity, which only censoring can record."""

    @property
    def supremum(self) -> float:
        return math.inf if self.defective else self.upper


class Parameter(NamedTuple):
    """A parameter's name and the kind of its domain. `ModelMetadata` computes its bounds."""

    name: str
    bounded_below: bool = False
    bounded_above: bool = False
    integer: bool = False
    period: tuple[float, float] | None = None
    """The ends of the declared domain, if the density is periodic over it."""


class ModelMetadata:
    """A model's parameters and data columns. Generated code defines one subclass for each model.

    In the signatures below, `minimum` and `maximum` are the extremes of the sample. A function
    that a model does not need is None or absent; the `SolverPlan` says which are present.
    """

    name: str
    params: tuple[Parameter, ...]
    variables: tuple[Column, ...]
    known: tuple[Column, ...] = ()
    normalization: Any = None
    """A `NormalizationCheck`, unless the density's total mass was verified at compile time."""

    compute_bounds: Callable[[Vector, Value, Value], Matrix]
    """(theta, minimum, maximum) -> the lower and upper bound of each parameter."""
    compute_bound_gradients: Callable[[Vector, Value, Value], Sequence[Matrix]] | None = None
    """(theta, minimum, maximum) -> entry [i][j] differentiates parameter i's bounds in j < i."""
    contains_extremes: Callable[[Vector, Value, Value], Value]
    """(theta, minimum, maximum) -> whether the parameter-dependent support contains both."""
    compute_support_margins: Callable[..., Vector] | None = None
    """(theta, *columns) -> (value, gradient, Hessian) of the distance to each end of the support
    that depends on the parameters."""
    compute_domain_margins: Callable[[Vector], Vector]
    """(theta) -> the same for the parameters' domains. Present with `compute_support_margins`."""
    is_in_support: Callable[..., Value] | None = None
    """(*columns) -> whether each row is possible, where the columns constrain one another."""

    transform_variable: Callable[[Value], Value]
    """(x) -> x or log x: the scale on which the data's location and spread are measured."""
    compute_start: Callable[[Value, Value], Vector]
    """(location, spread) -> an initial value for each parameter."""
    rescale_start: Callable[[Vector, Vector, Vector], Vector] | None = None
    """(theta, locations, spreads) -> a start for standardised known values, transformed to known
    values that have these locations and spreads."""

    compute_order_statistic_estimates: Callable[[Value, Value, Value], Vector]
    """(minimum, maximum, median) -> the MLE of each of `SolverPlan.order_statistic_indices`."""
    compute_breakpoints: Callable[..., Matrix] | None = None
    """(*columns) -> for each parameter, its kinks that depend on no other parameter."""
    evaluate_switching_functions: Callable[..., Vector] | None = None
    """(theta, *columns) -> expressions that are zero at the remaining kinks."""

    def __init__(self) -> None:
        self.periods = {i: param.period for i, param in enumerate(self.params) if param.period}
