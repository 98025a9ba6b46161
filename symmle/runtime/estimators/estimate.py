"""The record that every estimation method returns for a dataset."""

from collections.abc import Callable
from typing import Any, NamedTuple

from symmle.numerics.batch_operations import Matrix, Value, Vector


class Estimate(NamedTuple):
    """One method's estimate, for one sample or for a batch."""

    params: Vector
    theta: Vector
    """The same point as `params`, but just inside any boundary."""
    status: Value
    """A `Status`, or an array of codes."""
    cov: Matrix
    loglik: Value
    message_length: Value = None
    region: Any = None
    """The ends of a coding region: a tuple, or a list with one tuple for each sample."""
    explain_failure: Callable[[], str] | None = None
    """Return why a single sample has no estimate."""
