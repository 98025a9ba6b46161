"""The record that every minimiser above Newton's method returns."""

from typing import NamedTuple

from symmle.numerics.batch_operations import Matrix, Value, Vector


class Optimum(NamedTuple):
    """The classified result of a minimisation, for one sample or for a batch."""

    params: Vector
    """The minimiser, which may lie exactly on a boundary."""
    theta: Vector
    """The same point, but just inside any boundary, where the objective can be evaluated."""
    value: Value
    status: Value
    """A `Status`, or an array of codes."""
    cov: Matrix
    """The inverse Hessian, with NaN for parameters that are fixed or on a boundary."""
    divergence_direction: Vector
    """Unless the status is OK: ±1 for each parameter that was still moving, else 0."""
    rounding_error: Value
    """An estimate of the relative error that rounding leaves in `cov`."""
    converged_quadratically: Value
    """Newton's method never stalled, which is typical of a regular optimum."""
