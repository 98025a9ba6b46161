"""Workbooks as people save them. Each readable one holds the values 1.5, 20.25 and 1300."""

import datetime
import json
import random
import re
import statistics
import zipfile

import openpyxl
import pytest

FIT = "fit normal data.xlsx --json"
VALUES = [1.5, 20.25, 1300]
COLUMN = [["hours"], [1.5], [20.25], [1300]]
DAY = datetime.datetime(2024, 1, 2, 3, 4)

VALID_TABLES = {
    "plain": (COLUMN, ""),
    "no header": (COLUMN[1:], ""),
    "title and empty rows": ([["Bearing test"], [], ["hours"], [1.5], [], [20.25], [1300]], ""),
    "offset": ([[], *([None, None, *row] for row in COLUMN)], "--column 3"),
    "offset title": ([[None, *row] for row in [["Bearing test"], *COLUMN]], ""),
    "title left of the table": ([["Bearings"], *([None, *row] for row in COLUMN)], ""),
    "numbers as text": ([["hours"], [" 1.5"], [20.25], ["1,300"]], ""),
    "decimal comma as text": ([["hours"], ["1,5"], [20.25], [1300]], ""),
    "decimal option": (COLUMN, "--decimal ,"),
    "dates": ([["day", "time", "hours"], *([DAY.date(), DAY.time(), v] for v in VALUES)], ""),
    "number as a name": ([["site", 2023, 2024], *(["a", 1, v] for v in VALUES)], "--column 2024"),
    "note beside a row": ([["hours"], [1.5], [20.25, None, "check"], [1300]], ""),
    "omitted #N/A": ([*COLUMN, ["#N/A"]], "--nan-policy omit"),
}

INVALID_TABLES = {
    "empty": ([], "", "no data"),
    "error cell": ([[], *COLUMN, ["#DIV/0!"]], "--nan-policy omit", "row 6, column 'hours': '#DIV"),
    "first error cell": ([["run hours"], ["#REF!"], [1.5], [2]], "", "row 2, column 'run hours'"),
    "date among numbers": ([*COLUMN, [DAY]], "", "'2024-01-02 03:04:00' is not a number"),
    "ambiguous text": ([["hours"], [1.5], ["1,300"]], "", "may be 1300 or 1.3"),
    "total": ([["unit", "hours"], ["a", 1], ["b", 2], ["Total", 3]], "", "row 4"),
    "unknown sheet": (COLUMN, "--sheet other", "the sheets are 'Data'"),
}


def write_workbook(path, hidden=(), **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(path)


def assert_fits_values(result):
    assert result.status == 0, result.err
    expected = {"mu": statistics.mean(VALUES), "sigma": statistics.pstdev(VALUES)}
    assert json.loads(result.out)["params"] == pytest.approx(expected)


@pytest.mark.parametrize(("rows", "options"), VALID_TABLES.values(), ids=VALID_TABLES)
def test_workbook_is_read(run_cli, rows, options):
    write_workbook("data.xlsx", Data=rows)
    assert_fits_values(run_cli(f"{FIT} {options}"))


@pytest.mark.parametrize(
    ("rows", "options", "message"), INVALID_TABLES.values(), ids=INVALID_TABLES
)
def test_workbook_is_refused(run_cli, rows, options, message):
    write_workbook("data.xlsx", Data=rows)
    result = run_cli(f"{FIT} {options}")
    assert (result.status, result.out) == (1, "")
    assert message in result.err


def test_extension_is_case_insensitive(run_cli):
    write_workbook("DATA.XLSX", Data=COLUMN)
    assert_fits_values(run_cli("fit normal DATA.XLSX --json"))


def test_several_sheets_require_a_choice(run_cli):
    write_workbook("data.xlsx", Old=[[1], [2]], Empty=[], New=COLUMN)
    assert "--sheet; the sheets with data are 'Old', 'New'" in run_cli(FIT).err
    assert_fits_values(run_cli(f"{FIT} --sheet new"))
    assert_fits_values(run_cli(f"{FIT} --sheet 3"))


def test_hidden_sheets_and_sheets_without_values_are_ignored(run_cli):
    sheets = {"Empty": [], "Notes": [["Tested in 1956"]], "Lookup": [[1], [2]], "Data": COLUMN}
    write_workbook("data.xlsx", hidden=["Lookup"], **sheets)
    assert_fits_values(run_cli(FIT))


def test_booleans_censor_and_numbers_label_groups(run_cli):
    rows = [["x", "running", "lot"], [1, False, 7], [3, True, 7], [5, False, 8]]
    write_workbook("data.xlsx", Data=rows)
    result = run_cli("fit exponential data.xlsx --json --censored running --by lot")
    rates = {fit["group"]: fit["params"]["lam"] for fit in json.loads(result.out)}
    assert rates == pytest.approx({7: 1 / 4, 8: 1 / 5})


def test_formula_gives_its_cached_value(run_cli):
    write_workbook("draft.xlsx", Data=[["hours"], [1.5], ["=81/4"], [1300]])
    with zipfile.ZipFile("draft.xlsx") as draft, zipfile.ZipFile("data.xlsx", "w") as saved:
        for name in draft.namelist():
            saved.writestr(
                name, re.sub(rb"</f><v ?/>|</f><v></v>", b"</f><v>20.25</v>", draft.read(name))
            )
    assert_fits_values(run_cli(FIT))


def test_damaged_workbook_prints_error(run_cli, tmp_path):
    write_workbook(path := tmp_path / "data.xlsx", Data=COLUMN)
    content, rng = path.read_bytes(), random.Random(0)
    for length in 0, *rng.sample(range(len(content) - 30), 10):
        path.write_bytes(content[:length])
        assert "data.xlsx: cannot read the workbook" in run_cli(FIT).err


def test_sheet_option_requires_a_workbook(run_cli):
    assert "needs a workbook" in run_cli("fit normal data.csv --sheet 1", data="1\n2\n").err
