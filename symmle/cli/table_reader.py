"""Reading of a table from a text file or a workbook, with its delimiter and header detected."""

import csv
import io
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from symmle.cli.cells import is_data_cell, is_missing, parse_number
from symmle.cli.workbook import WORKBOOK_SUFFIXES, read_worksheet
from symmle.errors import DataError

_DELIMITERS = "\t;|, "
NO_DELIMITER = "\0"
_SNIFF_ROW_COUNT = 200
"""The delimiter and the header are detected from this many rows."""
_SUMMARY_LABEL = re.compile(r"(grand )?(totals?|sum|mean|average)\W*", re.IGNORECASE)


class Row(NamedTuple):
    number: int
    cells: list[str]
    """Without the empty ones at the end."""


class TableFormat(NamedTuple):
    """The format options that the user gave. A field that is None is detected from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    encoding: str = "utf-8-sig"
    sheet_name: str | None = None


@dataclass(frozen=True)
class Table:
    header: list[str]
    """A name for each column, empty if it has none."""
    rows: list[Row]
    skipped: dict[str, list[int]]
    """The numbers of the title rows, and of the blank rows among the data."""
    delimiter: str
    """Empty for a workbook."""
    may_be_single_column: bool
    """Each row also reads as one number, and no header resolves the ambiguity."""

    def get_column(self, index: int) -> list[str]:
        return [cells[index] if index < len(cells) else "" for _, cells in self.rows]


def read_table(path: str, table_format: TableFormat, expected_names: Collection[str]) -> Table:
    """Return the table in the file at `path`, or on standard input for "-".

    `expected_names` are column names, which help to distinguish the header from a title.
    """
    if Path(path).suffix.lower() in WORKBOOK_SUFFIXES:
        delimiter, may_be_single_column = "", False
        records = read_worksheet(Path(path), table_format.sheet_name)
    elif table_format.sheet_name is not None:
        raise DataError(f"--sheet needs a workbook: {', '.join(WORKBOOK_SUFFIXES)}")
    else:
        lines = _read_lines(path, table_format.encoding)
        delimiter, may_be_single_column = (
            (table_format.delimiter, False)
            if table_format.delimiter
            else _detect_delimiter(lines, table_format)
        )
        records = _split_lines(lines, delimiter)
    rows = _enumerate_rows(records)
    if not rows:
        raise DataError("there are no data")
    header, start = _detect_header(rows[:_SNIFF_ROW_COUNT], table_format.header_row, expected_names)
    if not (body := rows[start:]):
        raise DataError(f"there are no data below row {rows[-1].number}")
    width = len(header.cells) if header else _find_modal_width(body)
    if not delimiter:  # A workbook's cells cannot shift, so extra ones are unnamed columns.
        width = max(width, max(len(row.cells) for row in body))
    if overlong_row := next((row for row in body if len(row.cells) > width), None):
        raise DataError(
            f"row {overlong_row.number} has {len(overlong_row.cells)} cells, but"
            f" {'the header has' if header else 'most rows have'} {width};"
            " quote any cell that contains the delimiter"
        )
    names = [name.removeprefix("# ") for name in header.cells] if header else []
    names += [""] * (width - len(names))
    _reject_summary_row(body)
    titles = [row.number for row in rows[:start] if row is not header]
    adjacent_rows = pairwise(row.number for row in (rows[start - 1 :] if header else body))
    blank = [row_number for above, below in adjacent_rows for row_number in range(above + 1, below)]
    return Table(names, body, {"title": titles, "blank": blank}, delimiter, may_be_single_column)


def normalize_name(name: str) -> str:
    return re.sub(r"[\s_.-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def _read_lines(path: str, encoding: str) -> list[str]:
    if path == "-" and sys.stdin is None:
        raise DataError("the stream is closed")
    content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    try:
        text = unicodedata.normalize("NFC", content.decode(encoding))
    except (UnicodeError, LookupError) as error:
        raise DataError(
            f"this is not text in the expected encoding ({error}); save it as CSV in UTF-8, or"
            " name its encoding, as in --encoding cp1252 or --encoding utf-16. A workbook's file"
            f" name must end in {', '.join(WORKBOOK_SUFFIXES)}"
        ) from None
    return io.StringIO(text, newline=None).readlines()


def _enumerate_rows(records: list[list[str]]) -> list[Row]:
    """Number the records from 1, and drop blank records and trailing empty cells."""
    for cells in records:
        while cells and not cells[-1]:
            cells.pop()
    return [Row(row_number, cells) for row_number, cells in enumerate(records, 1) if cells]


def _split_lines(lines: list[str], delimiter: str) -> list[list[str]]:
    stripped = (line.strip() + "\n" for line in lines) if delimiter == " " else lines
    reader = csv.reader(stripped, delimiter=delimiter, skipinitialspace=True, strict=True)
    records: list[list[str]] = []
    try:
        for record in reader:
            records.append([cell.strip() for cell in record])
    except csv.Error as error:
        message = f"row {len(records) + 1} cannot be read ({error}); check its quotes"
        raise DataError(message) from None
    return records


def _detect_delimiter(lines: list[str], table_format: TableFormat) -> tuple[str, bool]:
    """Return the first delimiter that splits most rows, and whether each may be one number.

    csv.Sniffer is misled by titles and by decimal commas, so each candidate is tried instead.
    """
    sample_lines = list(islice(filter(str.strip, lines), _SNIFF_ROW_COUNT))
    value_lines = sample_lines[len(sample_lines) // 3 :]
    is_numeric_line = [_is_number(line) for line in sample_lines]
    header_lines = (
        sample_lines[: is_numeric_line.index(True)] if any(is_numeric_line) else sample_lines
    )
    is_single_column = (
        2 * sum(is_numeric_line) > len(sample_lines) - len(header_lines)
        and len(header_lines) <= 2 * sum(is_numeric_line) + 3
    )
    for delimiter in _DELIMITERS:
        split_count = sum(
            len(record) > 1 for record in _split_lines_separately(value_lines, delimiter)
        )
        if 2 * split_count <= len(value_lines):
            continue
        if not is_single_column:
            return delimiter, False
        if (
            header_lines
            and delimiter == ","
            and len(_split_lines_separately(header_lines[-1:], ",")[0]) > 1
        ):
            return delimiter, False
        if (
            header_lines
            and delimiter == " "
            and not any("," in line or "." in line for line in value_lines)
        ):
            return delimiter, len(header_lines[-1].split()) == 1
        if not header_lines and split_count == len(value_lines) and not table_format.decimal:
            return delimiter, True
    return NO_DELIMITER, False


def _split_lines_separately(lines: list[str], delimiter: str) -> list[list[str]]:
    """Split each line on its own, so that an unbalanced quote affects only that line."""
    prefixes = ([line.strip(" \n")[:10_000]] for line in lines)
    return [
        next(csv.reader(prefix, delimiter=delimiter, skipinitialspace=True)) for prefix in prefixes
    ]


def _is_number(line: str) -> bool:
    return is_data_cell(line.strip()) and any(parse_number(line, mark) is not None for mark in ".,")


def _find_modal_width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in rows[:_SNIFF_ROW_COUNT]).most_common(1)[0][0]


def _detect_header(
    rows: list[Row], header_row_number: int | None, expected_names: Collection[str]
) -> tuple[Row | None, int]:
    """Return the header and the first data row's index. A possible data row is never skipped."""
    if header_row_number is not None:
        header = next((row for row in rows if row.number == header_row_number), None)
        if header_row_number and not header:
            raise DataError(f"row {header_row_number} is blank, or too far down to be the header")
        return header, rows.index(header) + 1 if header else 0
    lower_half = rows[len(rows) // 2 :]
    width = _find_modal_width(lower_half)
    votes = Counter[int]()
    for _, cells in lower_half:
        votes.update(
            {i: 1 if is_data_cell(c) else -1 for i, c in enumerate(cells) if not is_missing(c)}
        )
    numeric_columns = [i for i in votes if votes[i] >= 0]

    def contains_data(row: Row) -> bool:
        cells = [row.cells[i] for i in numeric_columns if i < len(row.cells) and row.cells[i]]
        return bool(cells) and all(is_data_cell(cell) or is_missing(cell) for cell in cells)

    start = next((index for index, row in enumerate(rows) if contains_data(row)), 1)
    names = {
        normalize_name(name)
        for name in expected_names
        if not (name.isdecimal() and int(name) <= width)
    }
    searched_rows = rows[: start + 1] if all(map(is_data_cell, names)) else rows
    matching_rows = (
        row for row in searched_rows if names and names <= set(map(normalize_name, row.cells))
    )
    header = next(matching_rows, None) or _select_header_row(
        rows[:start], width, min(votes, default=0)
    )
    return header, rows.index(header) + 1 if header else start


def _select_header_row(candidates: list[Row], width: int, indent: int) -> Row | None:
    """Return the first of `candidates`, the rows above the first values, that is not a title.

    `indent` counts the empty columns to the left of the data.
    """
    candidates = [row for row in candidates if len(row.cells) > indent]
    for row, following in zip(candidates, [*candidates[1:], None], strict=False):
        if following is None:
            return row if len(row.cells) > 1 or width == 1 else None
        cell_counts = [
            sum(map(bool, later_row.cells)) for later_row in candidates[candidates.index(row) :]
        ]
        is_prose = width == indent + 1 and bool(re.search(r"[\s=:]", row.cells[indent]))
        is_separated = candidates[-1].number - row.number >= len(cell_counts) or row.cells[
            0
        ].startswith("#")
        if not (is_prose or is_separated or cell_counts[0] < max(cell_counts)):
            return row
    return None


def _reject_summary_row(body: list[Row]) -> None:
    """Raise if the last row is labelled as a total, since it would be read as an observation."""
    row_number, cells = body[-1]
    for label in filter(_SUMMARY_LABEL.fullmatch, cells):
        if not any(label in row.cells for row in body[:-1]):
            raise DataError(f"row {row_number} is labelled {label!r}, so it is not data; remove it")
