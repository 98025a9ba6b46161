"""The commands' arguments and options, and the parsing of their values."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from symmle import catalogue
from symmle.cli.table_reader import TableFormat
from symmle.method_table import METHOD_TABLE, format_choices
from symmle.runtime.data.arguments import NanPolicy, WeightType

if TYPE_CHECKING:
    from symmle.model import Model

_MAX_SIZE_COUNT = 10_000


def _build_column_option(help_text: str) -> Any:
    return Option(metavar="COLUMN", help=help_text)


ModelName = Annotated[str, Argument(metavar="MODEL", help="A catalogue name, or a TOML file.")]
Data = Annotated[
    str, Argument(metavar="DATA", help="A text table, a workbook, or - for standard input.")
]
Methods = Annotated[
    list[str] | None,
    Option(
        "--method",
        "-m",
        metavar="METHOD",
        help=f"{format_choices(list(METHOD_TABLE))}.",
    ),
]
Output = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write this file.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Save a .png, .svg or .pdf plot.")]
Json = Annotated[bool, Option("--json", help="Print JSON, with null for a missing number.")]
Column = Annotated[
    list[str] | None,
    _build_column_option("The observations, by name or number; one for each variable."),
]
By = Annotated[str | None, _build_column_option("Fit each group separately.")]
Weights = Annotated[str | None, _build_column_option("How many times each value was seen.")]
WeightTypeOption = Annotated[
    WeightType | None,
    Option(help="Needed if weights are not integers. 'sampling' gives sandwich standard errors."),
]
Censored = Annotated[
    str | None, _build_column_option("True where the value is only a lower bound.")
]
Upper = Annotated[str | None, _build_column_option("The observation lies in (value, upper].")]
Entry = Annotated[
    str | None, _build_column_option("The observation could only be seen above this.")
]
Known = Annotated[
    list[str] | None, Option(metavar="NAME=COLUMN", help="A known value: a column or a number.")
]
NanPolicyOption = Annotated[
    NanPolicy, Option(help="What to do with a row that has a missing value.")
]
Delimiter = Annotated[str | None, Option(metavar="CHAR", help="Between cells; 'tab' for a tab.")]
Decimal = Annotated[str | None, Option(metavar="CHAR", help="The decimal mark: '.' or ','.")]
HeaderRow = Annotated[int | None, Option(min=0, metavar="ROW", help="0 if there is no header.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="If the file is not UTF-8.")]
SheetName = Annotated[
    str | None, Option(metavar="NAME", help="A workbook's sheet, by name or number.")
]


def find_catalogue_name(model: str) -> str | None:
    name = model.lower().replace("-", "_")
    return name if name in catalogue.list_names() else None


def load_model(model: str) -> "Model":
    from symmle.model import Model

    if name := find_catalogue_name(model):
        return Model.of(catalogue.build_declaration(name))
    if match := re.fullmatch(r"categorical\((\d+)\)", model):
        return Model.of(catalogue.declare_categorical(int(match[1])))
    if os.path.exists(model) or Path(model).suffix or os.sep in model:
        return Model.from_file(model)
    return Model.of(catalogue.build_declaration(model))  # Raises, and suggests a similar name.


def parse_table_format(
    delimiter: str | None,
    decimal: str | None,
    header_row: int | None,
    encoding: str | None,
    sheet_name: str | None,
) -> TableFormat:
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise ValueError(f"--delimiter takes one character or 'tab', not {delimiter!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal takes '.' or ',', not {decimal!r}")
    return TableFormat(
        delimiter, decimal, header_row, encoding or TableFormat().encoding, sheet_name
    )


def parse_assignments(texts: Sequence[str] | None, option: str) -> dict[str, str]:
    pairs = [tuple(map(str.strip, text.partition("="))) for text in texts or ()]
    if malformed := [pair for pair in pairs if not all(pair)]:
        raise ValueError(f"{option} takes NAME=VALUE, not {''.join(malformed[0])!r}")
    return {name: value for name, _, value in pairs}


def parse_method(text: str) -> str | dict[str, str]:
    """Return a method's name, or a custom estimator's formulas, as in ``a=mean(x); b=max(x)``."""
    return parse_assignments(text.split(";"), "--method") if "=" in text else text.lower()


def parse_values(texts: Sequence[str] | None) -> dict[str, float]:
    assignments = parse_assignments(
        [part for text in texts or () for part in text.split(",")], "--at"
    )
    try:
        return {name: float(value) for name, value in assignments.items()}
    except ValueError as error:
        raise ValueError(f"--at takes numbers: {error}") from None


def parse_sizes(texts: Sequence[str]) -> list[int]:
    sizes: list[int] = []
    for part in ",".join(texts).split(","):
        match = re.fullmatch(r"\s*(\d+)(?:\.\.(\d+))?\s*", part)
        if not match or not 0 <= int(match[2] or match[1]) - int(match[1]) < _MAX_SIZE_COUNT:
            raise ValueError(
                f"--n takes sizes, or ascending ranges of up to {_MAX_SIZE_COUNT:,}, as in"
                " 10, 1..30 or"
                f" 5,10,20; not {part!r}"
            )
        sizes += range(int(match[1]), int(match[2] or match[1]) + 1)
    return sizes
