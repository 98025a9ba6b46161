"""Parsing of table cells as numbers, with either decimal mark and with digit grouping."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from symmle.numerics.array_types import FloatArray

MISSING_MARKERS = frozenset(["", "-", ".", "?", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"])
_BOOLEAN_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_VALUES_BY_WORD = _BOOLEAN_WORDS | {word[0]: value for word, value in _BOOLEAN_WORDS.items()}
_VALUES_BY_WORD |= dict.fromkeys(MISSING_MARKERS, np.nan)
_VALUES_BY_WORD |= {
    sign + word: float(f"{sign}inf") for sign in ("", "+", "-") for word in ("inf", "∞")
}
_SPREADSHEET_ERROR = re.compile(r"#[a-z/0]+[!?]")


class NumericCell(str):
    """A workbook cell that is stored as a number, so that no decimal mark applies to it."""


def _compile_number_pattern(decimal_mark: str, group_separator: str) -> re.Pattern[str]:
    separator = rf"(?P<separator>[{group_separator} '’])"
    grouped = rf"[1-9]\d{{0,2}}(?:{separator}(?:\d{{2,3}}(?P=separator))*\d{{3}})"
    return re.compile(
        rf"[+-]?(?:(?:{grouped}|\d+)(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)(?:e[+-]?\d+)?"
    )


_NUMBER_PATTERNS = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}


def parse_number(cell: str, decimal_mark: str) -> float | None:
    """Return the value of `cell`: NaN if it is missing, and None if it is not a number."""
    if isinstance(cell, NumericCell):
        return float(cell)
    text = unicodedata.normalize("NFKC", cell).strip().casefold().replace("−", "-")
    if not (match := _NUMBER_PATTERNS[decimal_mark].fullmatch(text)):
        return _VALUES_BY_WORD.get(text)
    return float(text.replace(match["separator"] or " ", "").replace(decimal_mark, "."))


def parse_numbers(cells: Sequence[str], decimal_mark: str) -> tuple[FloatArray, list[int]]:
    """Return the values of `cells`, and the indices of the cells that are not numbers."""
    if decimal_mark == "." and "_" not in "".join(cells):
        try:
            return np.array(cells, float), []
        except ValueError:
            pass
    values = [parse_number(cell, decimal_mark) for cell in cells]
    return np.array(values, float), [index for index, value in enumerate(values) if value is None]


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING_MARKERS


def is_data_cell(cell: str) -> bool:
    """Return whether `cell` looks like a value, even a malformed one, and not like a name."""
    text = cell.casefold()
    if text in _BOOLEAN_WORDS or _SPREADSHEET_ERROR.fullmatch(text):
        return True
    return bool(re.match(r"\W*(inf$|\d(?!.*[^\W\d]{3}))", text))
