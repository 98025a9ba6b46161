"""A fit's data arguments, validated and stored as one table."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from symmle.errors import DataError
from symmle.numerics.array_types import BoolArray, FloatArray
from symmle.numerics.batch_operations import Value
from symmle.runtime.data.alignment import Aligner, compute_dask_frame
from symmle.runtime.data.arguments import DataArguments, NanPolicy, WeightType
from symmle.runtime.data.batching import IndexedBatches, partition_groups, partition_samples
from symmle.runtime.data.conversion import read_axis, read_known, read_numbers, read_per_observation
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.groups import read_groups
from symmle.runtime.data.sample import Sample
from symmle.runtime.data.validation import DataValidator, check_censoring, check_weights
from symmle.runtime.metadata import ModelMetadata
from symmle.runtime.plan import SolverPlan

NO_OBSERVATIONS_MESSAGE = "no observations are left: all are missing or have weight 0"

_MAX_COPIED_SIZE = 262_144
"""Data up to this size are copied, so that later changes by the caller do not affect a fit."""


class Observations:
    """The validated data of one sample or of many.

    Parameters
    ----------
    metadata, plan
        The compiled model.
    data, arguments
        As the user passed them.
    origin
        The index of the first entry, for error messages, if `data` is a block of a larger array.
    """

    shape: tuple[int, ...] = ()
    """The shape of the results: () for one sample."""
    groups: Value = None
    """The sorted labels of `by`."""
    data_range: tuple[float, float] | None = None
    """The minimum and maximum of a single variable, if validation computed them."""
    row_mask: Value = None
    """Which observations count, or None if all do."""

    def __init__(
        self,
        metadata: ModelMetadata,
        plan: SolverPlan,
        data: Any,
        arguments: DataArguments,
        origin: tuple[int, ...] = (),
    ) -> None:
        arguments.check_options()
        self.metadata, self.plan, self.weight_type = metadata, plan, arguments.weight_type
        self.is_censored = arguments.is_censored
        self.is_left_truncated = arguments.entry is not None
        known, extras = read_model_known(metadata, arguments.known), arguments.get_row_arguments()
        if not metadata.variables:
            if extras or not (data is arguments.by is arguments.weight_type is None):
                raise DataError("this model's likelihood already contains its data")
            self.table, self.aligner = Sample([]), Aligner(1, 0)
            return
        arrays, self.aligner = _read_variables(metadata, data, arguments)
        shape = next(iter(arrays.values())).shape
        for name, values in known.items():
            label = f"known[{name!r}]" if name in arrays else name  # A name may be "data".
            arrays[label] = self._read_aligned(values, label, shape)
        extras = {name: self._read_aligned(values, name, shape) for name, values in extras.items()}
        weights, omits_missing = extras.get("weights"), arguments.nan_policy == NanPolicy.OMIT
        if omits_missing or weights is not None:
            nullable = [*arrays.values(), *extras.values()] if omits_missing else []
            self.row_mask = _build_row_mask(nullable, weights)
        if arguments.by is not None:
            self._read_groups(self.aligner.align_axes(arguments.by, "by"), shape[0], omits_missing)
        columns = self._validate_columns(arrays, extras, DataValidator(self.row_mask, origin))
        self._store_table(columns, weights)

    def iterate_datasets(self) -> Iterator[tuple[Value, Dataset]]:
        """Yield each non-empty dataset, after its samples' indices in the flattened results."""
        flags = self.is_censored, self.is_left_truncated
        for index, table in self._list_batches():
            table = table.normalize_weights() if self.weight_type == WeightType.SAMPLING else table
            yield index, Dataset(self.metadata, self.plan, table, *flags, self.data_range)

    def build_result_aligner(self) -> Aligner:
        """Return the aligner for arrays that have one entry per sample."""
        if self.groups is None:
            return self.aligner.drop_sample_axis()
        aligner = Aligner(1, 0)
        aligner.require_index(0, "the sorted labels of by", self.groups)
        return aligner

    def _read_aligned(self, values: Any, name: str, shape: tuple[int, ...]) -> Value:
        values = self.aligner.align_axes(values, name)
        return read_per_observation(values, name, shape, self.aligner.axis)

    def _read_groups(self, by: Any, row_count: int, omits_missing: bool) -> None:
        self.groups, self.codes, has_label = read_groups(by, row_count)
        self.shape = self.groups.shape
        if has_label is not None:
            is_unlabelled = ~has_label if self.row_mask is None else ~has_label & self.row_mask
            if not omits_missing and is_unlabelled.any():
                row = is_unlabelled.argmax()
                raise DataError(f'by[{row}] is missing; nan_policy="omit" leaves out its row')
            if not has_label.any():
                raise DataError("no observations are left: every label in by is missing")
            self.row_mask = has_label if self.row_mask is None else has_label & self.row_mask

    def _store_table(self, columns: list[Value], weights: Value) -> None:
        shape, axis = columns[0].shape, self.aligner.axis
        if columns[0].size <= _MAX_COPIED_SIZE:
            columns = [
                c.astype(float) if any(c.strides) else np.broadcast_to(float(c.flat[0]), shape)
                for c in columns
            ]
            weights = None if weights is None else weights.astype(float)
        if len(shape) > 1:
            self.shape = shape[:axis] + shape[axis + 1 :]
            *columns, weights, self.row_mask = (
                None if array is None else np.moveaxis(array, axis, -1).reshape(-1, shape[axis])
                for array in (*columns, weights, self.row_mask)
            )
        self.table = Sample(columns, weights)
        if not self.shape and self.row_mask is not None:
            self.table = self.table.filter_rows(self.row_mask)

    def _list_batches(self) -> IndexedBatches:
        if self.groups is not None:
            return partition_groups(self.table, self.codes, len(self.groups), self.row_mask)
        if self.shape:
            return partition_samples(self.table, self.row_mask)
        if not self.table.n > 0:
            raise DataError(NO_OBSERVATIONS_MESSAGE)
        return iter([(0, self.table)])

    def _validate_columns(
        self, arrays: dict[str, Value], extras: dict[str, Value], validator: DataValidator
    ) -> list[Value]:
        """Return the table's columns: `arrays`, then the censoring limits among `extras`."""
        metadata, columns = self.metadata, list(arrays.values())
        variable_count = len(metadata.variables)
        if metadata.variables[0].defective:
            message = "which cannot be observed; give the end of follow-up, with `censored` true"
            validator.check_entries(lambda x: x != np.inf, "data", message, columns[0])
        descriptions = metadata.variables + metadata.known
        for i, (name, description) in enumerate(zip(arrays, descriptions, strict=True)):
            if i or not self.is_censored:
                noun = "support" if i < variable_count else "domain"
                data_range = validator.check_range(columns[i], name, description, noun)
                self.data_range = data_range if i == 0 and variable_count == 1 else self.data_range
        if "weights" in extras:
            check_weights(extras["weights"], self.weight_type is None, validator)
        if self.is_censored or self.is_left_truncated:
            if len(metadata.variables) > 1:
                raise DataError("censoring and left truncation apply to a single variable only")
            columns += check_censoring(metadata.variables[0], columns[0], extras, validator)
        if metadata.is_in_support is not None:
            if self.is_censored:
                validator = validator.restrict_rows(columns[0] == columns[len(arrays)])
            message = f"outside the support {metadata.variables[-1].domain} for that row"
            name = next(iter(arrays))
            validator.check_entries(metadata.is_in_support, name, message, *arrays.values())
        return columns


def read_model_known(metadata: ModelMetadata, known: Any) -> dict[str, Any]:
    """Return the entries of the argument `known`, which must be the model's, in their order."""
    if known is None and not metadata.known:
        return {}
    names = [column.name for column in metadata.known]
    values = read_known(known, names)
    if unknown := [name for name in values if name not in names]:
        raise DataError(f"the model has no known value {unknown[0]!r}")
    if missing := [name for name in names if name not in values]:
        raise DataError(
            f"the model needs the known value {missing[0]}: pass known={{{missing[0]!r}: ...}}"
        )
    return {name: values[name] for name in names}


def _read_variables(
    metadata: ModelMetadata, data: Any, arguments: DataArguments
) -> tuple[dict[str, Value], Aligner]:
    """Return each variable's array, and an aligner with their labels and the sample axis."""
    if data is None:
        raise DataError("there are no data to fit")
    data = compute_dask_frame(data)
    names, columns = ["data"], [data]
    if len(metadata.variables) > 1:
        names = [variable.name for variable in metadata.variables]
        try:
            columns = [compute_dask_frame(data[name]) for name in names]
        except Exception:  # Each kind of table has its own error for a missing column.
            raise DataError(f"the data need a column for each of {', '.join(names)}") from None
    first = read_numbers(columns[0], names[0])
    if not first.size:
        raise DataError("the data are empty")
    arrays = {names[0]: first if first.ndim else first[None]}
    shape = first.shape or (1,)
    aligner = Aligner(len(shape), read_axis(shape, arguments.axis, arguments.by))
    aligner.align_axes(columns[0], names[0])
    if len(metadata.variables) > 1:
        for name, column in zip(names[1:], columns[1:], strict=True):
            arrays[name] = np.atleast_1d(read_numbers(aligner.align_axes(column, name), name))
            if arrays[name].shape != shape:
                shapes = ", ".join(f"{label} {array.shape}" for label, array in arrays.items())
                raise DataError(f"the columns differ in length: {shapes}")
    return arrays, aligner


def _build_row_mask(nullable: list[FloatArray], weights: FloatArray | None) -> BoolArray | None:
    """Return which rows have non-zero `weights` and no NaN in `nullable`, or None if all do."""
    mask = None if weights is None or weights.min() > 0 else weights != 0
    for array in nullable:
        if np.isnan(array.min()):
            mask = array == array if mask is None else mask & (array == array)
    return mask
