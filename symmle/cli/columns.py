"""Lookup of a table's columns, and their conversion to numbers or labels."""

import re
from collections.abc import Sequence
from typing import Any

from symmle.cli.cells import is_data_cell, is_missing, parse_number, parse_numbers
from symmle.cli.reporting import print_diagnostic
from symmle.cli.table_reader import NO_DELIMITER, Table, normalize_name
from symmle.errors import DataError
from symmle.numerics.array_types import FloatArray

_DATE = re.compile(r"\d+([-/.:])\d+\1\d+")
_MAX_LISTED_ITEMS = 12
_AMBIGUOUS_LABELS = ("none", "-")
"""Missing values among numbers, but labels among text, as in none/low/high or +/-."""


class ColumnReader:
    """Reads a table's columns, and records which fit argument each one supplies."""

    def __init__(self, table: Table, decimal: str | None) -> None:
        self.table, self.decimal = table, decimal
        self.index_by_argument: dict[str, int] = {}

    def find_column(self, name: str, known_name: str = "") -> int:
        """Return the index of the column `name`, matched in any case or as a number from 1.

        `known_name` is the known value that the column supplies, for the error message.
        """
        header = self.table.header
        for normalize in str, normalize_name:
            matches = [
                i
                for i, column_name in enumerate(header)
                if column_name and normalize(column_name) == normalize(name)
            ]
            if len(matches) > 1:
                column_numbers = " and ".join(str(i + 1) for i in matches)
                raise DataError(
                    f"columns {column_numbers} are each named {name!r}; give a number instead"
                )
            if matches:
                return matches[0]
        if name.isdecimal() and 1 <= int(name) <= len(header):
            return int(name) - 1
        hint = f", so give --known {name}=COLUMN or --known {name}=NUMBER" * (
            name == known_name != ""
        )
        raise DataError(f"there is no column {name!r}{hint}; {self.describe_columns()}")

    def infer_data_column(self, variable: str) -> int:
        """Return the index of the column named `variable`, or of the only unused numeric one."""
        header = self.table.header
        unused = [i for i in range(len(header)) if i not in self.index_by_argument.values()]
        unused = [i for i in unused if header[i]] or unused
        named = [i for i in unused if normalize_name(header[i]) == normalize_name(variable)]
        for candidates in named, unused, [i for i in unused if self._has_numbers(i)]:
            if len(candidates) == 1:
                return candidates[0]
        self.check_unambiguous_delimiter()
        raise DataError(f"choose the observations with --column; {self.describe_columns()}")

    def check_unambiguous_delimiter(self) -> None:
        """Raise if each row may be one number, and no later column has been requested."""
        if self.table.may_be_single_column and not any(self.index_by_argument.values()):
            row_number, cells = self.table.rows[0]
            raise DataError(
                f"row {row_number}, {self.table.delimiter.join(cells)!r}, may be one number or"
                f" {len(cells)} columns; give its decimal mark, as in --decimal ',', or give"
                f" --delimiter '{self.table.delimiter}' and --column"
            )

    def read_values(self, argument: str, index: int) -> FloatArray:
        """Return the numbers in column `index`, which supplies the fit's `argument`."""
        self.index_by_argument[argument] = index
        cells = self.table.get_column(index)
        values, invalid_rows = parse_numbers(cells, self.decimal or ".")
        if not self.decimal and (invalid_rows or self.table.delimiter == ";"):
            comma_values, comma_invalid_rows = parse_numbers(cells, ",")
            if len(comma_invalid_rows) < len(invalid_rows):
                values, invalid_rows = comma_values, comma_invalid_rows
                if self.table.delimiter == NO_DELIMITER and not invalid_rows:
                    print_diagnostic("note: the commas are read as decimal marks")
        if invalid_rows:
            expected = "true or false, yes or no, 1 or 0" if argument == "censored" else "a number"
            problem = f"{cells[invalid_rows[0]]!r} is not {expected}"
            if invalid_rows[0] == 0 and len(invalid_rows) < len(cells) and cells[0][0].isalpha():
                problem += f"; if it is the header, give --header-row {self.table.rows[0].number}"
            raise DataError(f"{self.describe_cell(argument, invalid_rows[0])}: {problem}")
        return values if self.decimal else self._resolve_decimal_mark(argument, cells, values)

    def read_labels(self, index: int) -> list[Any]:
        """Return each row's group label in column `index`, or None where it is missing."""
        self.index_by_argument["by"] = index
        cells = self.table.get_column(index)
        distinct = dict.fromkeys(cells)
        labels = [cell for cell in distinct if not is_missing(cell)]
        if not all(map(is_data_cell, labels)):
            labels += [cell for cell in distinct if cell.casefold() in _AMBIGUOUS_LABELS]
        spellings: dict[str, str] = {}
        for label in labels:
            first_spelling = spellings.setdefault(normalize_name(label), label)
            if first_spelling != label and not is_data_cell(label):
                print_diagnostic(
                    f"warning: {first_spelling!r} and {label!r} are fitted as different groups"
                )
        are_integers = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", label) for label in labels)
        parsed = {label: int(label) if are_integers else label for label in labels}
        return list(map(parsed.get, cells))

    def describe_cell(self, argument: str, row_index: int) -> str:
        index = self.index_by_argument[argument]
        return f"row {self.table.rows[row_index].number}, column {self._format_column_name(index)}"

    def translate_message(self, message: str) -> str:
        """Return a fit's error `message` in terms of rows, columns and command-line options."""
        for argument in self.index_by_argument:
            if match := re.search(rf"\b{re.escape(argument)}\[(\d+)\]", message):
                message = message.replace(match[0], self.describe_cell(argument, int(match[1])))
        return message.replace("is nan, a", "is a").replace(
            'nan_policy="omit"', "--nan-policy omit"
        )

    def describe_columns(self) -> str:
        names = format_abridged_list(
            [self._format_column_name(i) for i in range(len(self.table.header))]
        )
        return f"the columns {'are' if any(self.table.header) else 'have only numbers:'} {names}"

    def _format_column_name(self, index: int) -> str:
        return repr(name) if (name := self.table.header[index]) else str(index + 1)

    def _has_numbers(self, index: int) -> bool:
        cells = (cell for cell in self.table.get_column(index)[:200] if not _DATE.match(cell))
        return any(is_data_cell(cell) or re.match(r"\W*\d", cell) for cell in cells)

    def _resolve_decimal_mark(
        self, argument: str, cells: list[str], values: FloatArray
    ) -> FloatArray:
        """Resolve cells such as 1,234 from the other cells or the delimiter, or else raise."""
        has_semicolons = self.table.delimiter == ";"
        ambiguous_rows = [
            i for i, c in enumerate(cells) if "," in c or (has_semicolons and "." in c)
        ]
        if not ambiguous_rows or any(_infer_decimal_mark(cells[i]) for i in ambiguous_rows):
            return values
        marks = {_infer_decimal_mark(cell) for _, row in self.table.rows[:200] for cell in row} - {
            None
        }
        if not marks and has_semicolons and all("," in cells[i] for i in ambiguous_rows):
            marks = {","}
        if len(marks) == 1:
            return parse_numbers(cells, marks.pop() or "")[0]
        cell = cells[ambiguous_rows[0]]
        raise DataError(
            f"{self.describe_cell(argument, ambiguous_rows[0])}: {cell!r} may be"
            f" {parse_number(cell, '.'):.15g} or"
            f" {parse_number(cell, ','):.15g}; say which with --decimal '.' or --decimal ','"
        )


def _infer_decimal_mark(cell: str) -> str | None:
    """Return the decimal mark under which `cell` is a number, if there is exactly one."""
    marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
    return marks[0] if len(marks) == 1 else None


def format_abridged_list(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:_MAX_LISTED_ITEMS])) + ", ..." * (
        len(items) > _MAX_LISTED_ITEMS
    )
