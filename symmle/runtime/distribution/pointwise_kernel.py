"""The base classes of the kernels that evaluate one observation's functions elementwise.

In every signature `x` stands for the variables, and `args` for the parameters followed by the
known values. All of them broadcast.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symmle.numerics.batch_operations import Matrix, Value, Vector


class SymbolDomain(NamedTuple):
    """A variable, parameter or known value, and the constant properties of its domain."""

    name: str
    text: str
    """The domain as declared, for error messages."""
    is_integer: bool
    is_lower_open: bool
    is_upper_open: bool

    def contains_values(self, values: Value, lower: Value, upper: Value) -> Value:
        """Return whether each value is finite and in the domain, whose bounds are given."""
        is_inside = values > lower if self.is_lower_open else values >= lower
        is_inside = is_inside & (values < upper if self.is_upper_open else values <= upper)
        is_inside = is_inside & np.isfinite(values)
        return is_inside & (values == np.floor(values)) if self.is_integer else is_inside


class PointwiseDensity:
    """The domains, the support and the log-density."""

    variables: tuple[SymbolDomain, ...]
    params: tuple[SymbolDomain, ...]
    known: tuple[SymbolDomain, ...]
    singularities: tuple[tuple[int, float], ...]
    """(parameter index, value) pairs at which a formula may be 0/0, such as a GEV's shape of 0."""

    argument_bounds: Callable[..., Matrix]
    """(*args) -> the lower and upper bound of each of `args`."""
    support_bounds: Callable[..., Matrix]
    """(*x, *args) -> the lower and upper bound of each variable."""
    satisfies_condition: Callable[..., Value]
    """(*x, *args) -> whether x satisfies the support's condition, if one was declared."""
    log_density: Callable[..., Value]
    """(*x, *args) -> the log-density, for x in the support."""


class PointwiseDerivatives:
    """The log-density's derivatives in the parameters; None if they have no closed form."""

    score: Callable[..., Vector] | None = None
    """(*x, *args) -> the gradient."""
    observed_information: Callable[..., Vector] | None = None
    """(*x, *args) -> minus the Hessian, flattened."""


class PointwiseInformation:
    """One observation's expected information."""

    fisher: Callable[..., Vector]
    """(*args) -> the matrix, flattened; NaN where it does not exist."""
