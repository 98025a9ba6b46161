"""Observations partitioned by their kind of censoring."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symmle.numerics.batch_operations import Value, to_float64
from symmle.runtime.data.sample import Sample
from symmle.runtime.kernel_names import KernelName
from symmle.runtime.metadata import ModelMetadata
from symmle.runtime.plan import SolverPlan


class LikelihoodComponent(NamedTuple):
    """One summand of the negative log-likelihood: `sign` times a kernel on a sample."""

    kernel_name: str
    sample: Sample
    sign: float = 1.0


class Dataset:
    """One sample, or a batch of samples of similar size.

    The columns of `table` are the variables, the known values, then the upper limits if
    `is_censored` and the truncation points if `is_left_truncated`. `data_range` is the first
    column's minimum and maximum, if they are already known.
    """

    def __init__(
        self,
        metadata: ModelMetadata,
        plan: SolverPlan,
        table: Sample,
        is_censored: bool,
        is_left_truncated: bool,
        data_range: tuple[float, float] | None = None,
    ) -> None:
        self.metadata, self.plan, self.table = metadata, plan, table
        self.is_censored, self.is_left_truncated = is_censored, is_left_truncated
        self.n, self.is_batched = table.n, table.is_batched
        width = len(metadata.variables) + len(metadata.known)
        is_plain = not (is_censored or is_left_truncated)
        sample = table if is_plain else table.derive_columns(lambda c: (c[:width], None))
        self.representative_sample = sample
        """One exact value for each observation, from which initial values are computed."""
        self.components = [LikelihoodComponent(KernelName.LIKELIHOOD, sample)]
        self.extremes: tuple[Value, Value] = (None, None)
        """The values that a parameter-dependent support must contain."""
        if is_censored:
            self._partition_by_censoring(width)
        elif plan.has_parameter_dependent_support or plan.order_statistic_indices:
            known_range = None if self.is_batched else data_range
            self.extremes = to_float64(known_range or sample.compute_extremes())
        if is_left_truncated:
            entries = table.derive_columns(
                lambda c: ([c[-1], *c[1:width]], self._is_informative_limit(c[-1]))
            )
            self.components.append(LikelihoodComponent(KernelName.SURVIVAL, entries, -1.0))
        if not is_plain:
            self.components = [part for part in self.components if np.any(part.sample.n > 0)]
        elif (
            data_range
            and metadata.variables[0].integer
            and not (plan.has_parameter_dependent_support and self.is_batched)
        ):
            self.components = [
                LikelihoodComponent(KernelName.LIKELIHOOD, table.tabulate_counts(*data_range))
            ]

    @property
    def is_complete(self) -> bool:
        """Whether no observation is censored or truncated."""
        return len(self.components) == 1 and self.components[0].kernel_name == KernelName.LIKELIHOOD

    @property
    def exact_sample(self) -> Sample:
        """The sample for a kernel that assumes exact observations. The data must be complete."""
        return self.components[0].sample

    def select_rows(self, index: Value) -> "Dataset":
        """Return the samples of a batch at `index`: all for None, and one alone for an integer."""
        if index is None:
            return self
        table = self.table.select_rows(index)
        if not table.is_batched and table.weights is not None:
            table = table.filter_rows(table.weights > 0)
        return Dataset(self.metadata, self.plan, table, self.is_censored, self.is_left_truncated)

    def _partition_by_censoring(self, width: int) -> None:
        """`width` is the index of the column of upper limits."""
        table, variable = self.table, self.metadata.variables[0]

        def select_representatives(columns: Sequence[Value]) -> tuple[list[Value], Value]:
            x, upper = columns[0], columns[width]
            is_left_open = ~self._is_informative_limit(x) & (x != upper)
            uses_upper = is_left_open & (variable.integer | np.isinf(x))
            middle = np.where(uses_upper, upper, (x + upper) / 2)
            is_right_open = (upper >= variable.upper) & ~is_left_open
            value = np.where(is_right_open, x + variable.integer * (x != upper), middle)
            rounded = np.ceil(value) if variable.integer else value
            return [rounded, *columns[1:width]], np.isfinite(value)

        def select_right_censored(columns: Sequence[Value]) -> tuple[Sequence[Value], Value]:
            x, upper = columns[0], columns[width]
            is_right_censored = (upper >= variable.supremum) & (x < upper)
            return columns[:width], is_right_censored & self._is_informative_limit(x)

        exact = table.derive_columns(lambda c: (c[:width], c[0] == c[width]))
        intervals = table.derive_columns(
            lambda c: (c[: width + 1], (c[0] < c[width]) & (c[width] < variable.supremum))
        )
        self.representative_sample = table.derive_columns(select_representatives)
        self.components = [
            LikelihoodComponent(KernelName.LIKELIHOOD, exact),
            LikelihoodComponent(KernelName.SURVIVAL, table.derive_columns(select_right_censored)),
            LikelihoodComponent(KernelName.INTERVAL, intervals),
        ]
        if self.plan.has_parameter_dependent_support:
            min_upper, _ = table.derive_columns(lambda c: ([c[width]], None)).compute_extremes()
            self.extremes = min_upper, table.compute_extremes()[1]

    def _is_informative_limit(self, x: Value) -> Value:
        """Return whether the event X > x excludes part of the support."""
        variable = self.metadata.variables[0]
        return x >= variable.lower if variable.integer else x > variable.lower
