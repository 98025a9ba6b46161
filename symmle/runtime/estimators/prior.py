"""The base class of kernels that include a prior, and the prior's hyperparameters."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from symmle.errors import DataError
from symmle.numerics.batch_operations import Value, is_any_true
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.kernel import Kernel


class PriorKernel(Kernel):
    """A kernel of an estimation method that uses the prior."""

    prior: str
    """The prior density, as error messages show it."""
    proper: bool
    hyperparameter_indices: tuple[int, ...] = ()
    """The indices of the known values on which the prior depends."""


def read_hyperparameters(kernel: PriorKernel, dataset: Dataset) -> list[Value]:
    """Return each known value for each sample, or NaN if the prior does not depend on it.

    Raise `DataError` if a known value on which the prior depends varies within a sample.
    """
    metadata = dataset.metadata
    values: list[Value] = [np.nan] * len(metadata.known)
    for index in kernel.hyperparameter_indices:
        column = len(metadata.variables) + index
        sample = dataset.representative_sample.derive_columns(partial(_select_column, column))
        minimum, maximum = sample.compute_extremes()
        if is_any_true(minimum < maximum):
            row = np.argmax(minimum < maximum)
            raise DataError(
                f"the prior depends on the known value {metadata.known[index].name}, which must"
                " therefore be the same for all observations of a sample; it ranges from"
                f" {np.ravel(minimum)[row]} to {np.ravel(maximum)[row]}"
            )
        values[index] = minimum
    return values


def _select_column(index: int, columns: Sequence[Value]) -> tuple[list[Value], None]:
    return [columns[index]], None
