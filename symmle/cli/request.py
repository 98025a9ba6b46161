"""A fit's data arguments, from a file and the options that name its columns."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from symmle.cli.cells import is_data_cell, parse_number
from symmle.cli.columns import ColumnReader, format_abridged_list
from symmle.cli.reporting import print_diagnostic
from symmle.cli.table_reader import TableFormat, read_table
from symmle.errors import DataError
from symmle.numerics.batch_operations import Value


@dataclass(frozen=True)
class DataRequest:
    """A data file, and the columns that the command line assigns to each fit argument."""

    path: str
    table_format: TableFormat
    variables: Sequence[str]
    variable_columns: Sequence[str]
    """Each variable's column, if the user gave any."""
    known: Mapping[str, str]
    """A column or a number for each known value."""
    argument_columns: Mapping[str, str | None]
    """A column for any of the other arguments."""
    nan_policy: str
    weight_type: str | None

    @contextmanager
    def open_arguments(self) -> Iterator[tuple[dict[str, Any], Callable[[str], str]]]:
        """Yield the fit's arguments, and a function that translates its error messages.

        A DataError raised in the `with` block is translated too.
        """
        translate_message: Callable[[str], str] = str
        try:
            names = [
                *self._data_columns,
                *filter(None, self.argument_columns.values()),
                *self._known_columns.values(),
            ]
            columns = ColumnReader(
                read_table(self.path, self.table_format, names), self.table_format.decimal
            )
            translate_message = columns.translate_message
            yield self._read_arguments(columns), translate_message
        except DataError as error:
            message = re.sub(
                r'weight_type="(\w+)"', r"--weight-type \1", translate_message(str(error))
            )
            raise DataError(f"{self._source_name}: {message}") from None

    def _read_arguments(self, columns: ColumnReader) -> dict[str, Any]:
        index_by_argument = {
            key: columns.find_column(name)
            for key, name in self.argument_columns.items()
            if name is not None
        }
        by = (
            {"by": columns.read_labels(index_by_argument.pop("by"))}
            if "by" in index_by_argument
            else {}
        )
        optional_arrays = {
            key: columns.read_values(key, index) for key, index in index_by_argument.items()
        }
        known_arrays = {
            k: columns.read_values(k, columns.find_column(v, k))
            for k, v in self._known_columns.items()
        }
        keys = self.variables if len(self.variables) > 1 else ["data"]
        indices = list(map(columns.find_column, self._data_columns)) or [
            columns.infer_data_column(self.variables[0])
        ]
        data = {key: columns.read_values(key, i) for key, i in zip(keys, indices, strict=True)}
        columns.check_unambiguous_delimiter()
        unlabelled = [[np.nan if label is None else 0.0 for label in by["by"]]] if by else []
        self._report_skipped_rows(
            columns,
            [*unlabelled, *optional_arrays.values(), *known_arrays.values(), *data.values()],
        )
        return {
            "data": data if len(data) > 1 else data["data"],
            "known": self._known_constants | known_arrays,
            "nan_policy": self.nan_policy,
            "weight_type": self.weight_type and str(self.weight_type),
            **by,
            **optional_arrays,
        }

    def _report_skipped_rows(self, columns: ColumnReader, arrays: list[Value]) -> None:
        skipped_rows = dict(columns.table.skipped)
        if self.nan_policy == "omit":
            indices = np.flatnonzero(np.isnan(arrays).any(axis=0))
            skipped_rows["incomplete"] = [columns.table.rows[index].number for index in indices]
        for kind, rows in skipped_rows.items():
            if rows:
                count = f"{len(rows)} {kind} row{'s' * (len(rows) > 1)}"
                print_diagnostic(
                    f"note: {self._source_name}: left out {count} ({format_abridged_list(rows)})"
                )

    @property
    def _source_name(self) -> str:
        return "standard input" if self.path == "-" else self.path

    @property
    def _data_columns(self) -> Sequence[str]:
        if self.variable_columns and len(self.variable_columns) != len(self.variables):
            raise DataError(f"give --column once for each variable: {', '.join(self.variables)}")
        return self.variable_columns or (self.variables if len(self.variables) > 1 else ())

    @property
    def _known_constants(self) -> dict[str, Any]:
        decimal_mark = self.table_format.decimal or "."
        values = {
            name: parse_number(text, decimal_mark)
            for name, text in self.known.items()
            if is_data_cell(text)
        }
        return {name: value for name, value in values.items() if value is not None}

    @property
    def _known_columns(self) -> dict[str, str]:
        return {
            name: text for name, text in self.known.items() if name not in self._known_constants
        }
