"""Read the same data for each of several models, as exact or as rounded to integers."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from symmle.errors import DataError
from symmle.numerics.batch_operations import Value
from symmle.runtime.data.arguments import DataArguments, NanPolicy, WeightType
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.observations import Observations
from symmle.runtime.data.rounded_dataset import RoundedDataset
from symmle.runtime.data.sample import Sample
from symmle.runtime.metadata import Column, ModelMetadata
from symmle.runtime.plan import SolverPlan

_INTEGERS = Column("x", "{-oo..oo}", -math.inf, math.inf, True, True, integer=True)
_REALS = _INTEGERS._replace(domain="(-oo, oo)", integer=False)

IndexedTables = list[tuple[Value, Sample]]
"""Each table, after the indices of its samples in the batch."""


class _IntegerMetadata(ModelMetadata):
    """A model on all the integers, which validates data as any pmf would."""

    params = ()
    variables = (_INTEGERS,)


class RoundedObservations(Observations):
    """A continuous variable that is observed only as the nearest integer.

    Parameters
    ----------
    metadata, plan
        Those of the continuous model.
    integers, tables
        The data as a pmf reads them, and their tables, in which ties may be merged.
    """

    def __init__(
        self,
        metadata: ModelMetadata,
        plan: SolverPlan,
        integers: Observations,
        tables: IndexedTables,
    ) -> None:
        vars(self).update(
            vars(integers), metadata=metadata, plan=plan, is_censored=True, data_range=None
        )
        self.is_rounded_only = not (integers.is_censored or integers.is_left_truncated)
        self.intervals = [
            (index, _build_intervals(metadata, integers, table)) for index, table in tables
        ]

    def iterate_datasets(self) -> Iterator[tuple[Value, Dataset]]:
        dataset_type = RoundedDataset if self.is_rounded_only else Dataset
        for index, table in self.intervals:
            yield (
                index,
                dataset_type(
                    self.metadata,
                    self.plan,
                    table,
                    is_censored=True,
                    is_left_truncated=self.is_left_truncated,
                ),
            )


class ObservationReader:
    """Validates `data`, with the data `arguments` of `Model.fit`, for one model after another.

    A row that `nan_policy` omits for one model's known value is omitted for every model.
    """

    def __init__(self, data: Any, arguments: Mapping[str, Any]) -> None:
        self.data, self.arguments, self.known = data, DataArguments(**arguments), arguments["known"]
        self._integer_data: dict[tuple[Column, ...], tuple[Observations, IndexedTables]] = {}

    def read_observations(self, metadata: ModelMetadata, plan: SolverPlan) -> Observations:
        """Return the data with the known values that `metadata` declares."""
        known_names = [column.name for column in metadata.known]
        if self.arguments.nan_policy != NanPolicy.OMIT or len(known_names) == len(self.known):
            known = {name: self.known[name] for name in known_names}
            return Observations(metadata, plan, self.data, self.arguments._replace(known=known))
        # Read the other models' known values too, so that their missing rows are omitted.
        column_count = len(metadata.variables + metadata.known)
        other_known = (_REALS._replace(name=name) for name in self.known if name not in known_names)
        extended = replace_metadata(metadata, known=(*metadata.known, *other_known))
        if is_in_support := metadata.is_in_support:
            extended.is_in_support = lambda *columns: is_in_support(*columns[:column_count])
        observations = Observations(extended, plan, self.data, self.arguments)
        columns = list(observations.table.columns)
        del columns[column_count : len(extended.variables + extended.known)]
        observations.metadata = metadata
        observations.table = Sample(columns, observations.table.weights)
        return observations

    def has_integer_data(self) -> bool:
        """Return whether a pmf on all the integers accepts the data and their censoring limits."""
        try:
            self._read_integers(())
        except DataError:
            return False
        return True

    def read_rounded(self, metadata: ModelMetadata, plan: SolverPlan) -> RoundedObservations:
        """Return the data as the unit intervals around them, for the pdf of `metadata`."""
        return RoundedObservations(metadata, plan, *self._read_integers(metadata.known))

    def _read_integers(self, known: tuple[Column, ...]) -> tuple[Observations, IndexedTables]:
        if known not in self._integer_data:
            metadata = replace_metadata(_IntegerMetadata(), known=known)
            with np.errstate(all="ignore"):
                integers = self.read_observations(metadata, SolverPlan(parameter_roles=()))
                tables = [(index, dataset.table) for index, dataset in integers.iterate_datasets()]
            if integers.weight_type != WeightType.SAMPLING:  # The sandwich needs every row.
                tables = [(index, _tabulate_ties(table)) for index, table in tables]
            self._integer_data[known] = integers, tables
        return self._integer_data[known]


def replace_metadata(metadata: ModelMetadata, **changes: Any) -> ModelMetadata:
    """Return a new instance of the class of `metadata`, with the attributes in `changes`.

    `copy.copy` would return the instance that all fits of the model share.
    """
    instance = type(metadata)()
    vars(instance).update(changes)
    return instance


def _tabulate_ties(table: Sample) -> Sample:
    """Return each sample's distinct rows, weighted by their frequencies."""
    shape = table.shape if table.is_batched else (1, *table.shape)
    keys = [np.ravel(column) for column in table.columns]
    keys.append(np.arange(shape[0]).repeat(shape[1]))
    order = np.lexsort(keys)
    keys = [key[order] for key in keys]
    starts = np.flatnonzero(np.r_[True, np.any([key[1:] != key[:-1] for key in keys], 0)])
    weights = np.add.reduceat(np.ravel(table.weights_or_ones)[order], starts, dtype=float)
    distinct = Sample([key[starts].astype(float) for key in keys[:-1]], weights)
    if not table.is_batched:
        return distinct
    counts = np.bincount(keys[-1][starts])
    return distinct.split_runs(np.cumsum(counts) - counts, counts)


def _build_intervals(metadata: ModelMetadata, integers: Observations, table: Sample) -> Sample:
    """Return `table` as interval-censored: the integer exceeds k if the value exceeds k + 1/2."""
    (variable,), (x, *known) = (
        metadata.variables,
        (np.asarray(column, float) for column in table.columns),
    )
    entry = [known.pop() + 0.5] if integers.is_left_truncated else []
    integer_upper = known.pop() if integers.is_censored else x
    lower = np.maximum(np.where(x == integer_upper, x - 0.5, x + 0.5), variable.lower)
    upper = np.minimum(integer_upper + 0.5, variable.upper)
    if (is_outside := (upper <= variable.lower) | (lower >= variable.upper)).any():
        raise DataError(
            f"the data contain {x[is_outside][0]:.15g}, which is outside the support"
            f" {variable.domain} even before rounding"
        )
    return Sample([lower, *known, upper, *entry], table.weights)
