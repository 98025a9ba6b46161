"""The cells of a spreadsheet workbook, as text."""

import io
import unicodedata
from itertools import chain
from pathlib import Path

from symmle.cli.cells import NumericCell, is_data_cell
from symmle.errors import DataError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_worksheet(path: Path, sheet_name: str | None) -> list[list[str]]:
    """Return all rows from cell A1. `sheet_name` may be None if one visible sheet has data."""
    import python_calamine as calamine

    try:
        workbook = calamine.load_workbook(io.BytesIO(path.read_bytes()))
        if sheet_name is None:
            names = [
                metadata.name
                for metadata in workbook.sheets_metadata
                if metadata.typ == calamine.SheetTypeEnum.WorkSheet
                and metadata.visible == calamine.SheetVisibleEnum.Visible
            ]
        else:
            names = [_find_sheet_name(sheet_name, workbook.sheet_names)]
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except calamine.CalamineError as error:
        raise DataError(
            f"cannot read the workbook ({error}); it is damaged, has a password, or is not a"
            f" {path.suffix} file"
        ) from None
    tables = {
        sheet.name: [
            [c.value if isinstance(c, calamine.CellError) else _format_cell(c) for c in row]
            for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
        ]
        for sheet in sheets
        if sheet.height
    }
    # A sheet of notes, with no value in it, is not a candidate.
    candidates = [name for name, rows in tables.items() if any(map(is_data_cell, chain(*rows)))]
    if len(candidates) > 1:
        listing = ", ".join(map(repr, candidates))
        raise DataError(f"choose a sheet with --sheet; the sheets with data are {listing}")
    return tables[candidates[0]] if candidates else next(iter(tables.values()), [])


def _find_sheet_name(requested: str, names: list[str]) -> str:
    """Match a name in any case, as spreadsheets do, or else a position from 1."""
    by_key = {str(position): name for position, name in enumerate(names, 1)}
    by_key |= {name.strip().casefold(): name for name in names}
    if (name := by_key.get(requested.strip().casefold())) is None:
        listing = ", ".join(map(repr, names))
        raise DataError(f"there is no sheet {requested!r}; the sheets are {listing}")
    return name


def _format_cell(value: object) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return NumericCell(repr(value).removesuffix(".0"))
    return unicodedata.normalize("NFC", str(value)).strip()
