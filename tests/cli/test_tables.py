"""Files as people save them. Each readable one holds the values 1.5, 20.25 and 1300."""

import json
import statistics

import pytest

FIT = "fit normal data.csv --json"
VALUES = [1.5, 20.25, 1300]

VALID_TABLES = {
    "plain": ("hours\n1.5\n20.25\n1300\n", ""),
    "no header": ("1.5\n20.25\n1300", ""),
    "byte-order mark and CRLF": ("\ufeffhours\r\n1.5\r\n20.25\r\n1300\r\n", "--column hours"),
    "old Mac lines": ("hours\r1.5\r20.25\r1300\r", ""),
    "tabs": ("id\thours\n1\t1.5\n2\t20.25\n3\t1300\n", "--column hours"),
    "tabs and decimal commas": ("id\thours\n1\t1,5\n2\t20,25\n3\t1300\n", "--column 2"),
    "semicolons": ("id;hours\n1;1,5\n2;20,25\n3;1.300\n", "--column hours"),
    "semicolons and points": ("id;hours\n1;1.5\n2;20.25\n3;1300\n", "--column hours"),
    "semicolons, no header": ("1,5;1\n20,25;2\n1300;3\n", "--column 1"),
    "spaces": ("  id   hours\n  1    1.5\n  2   20.25\n  3 1300\n", "--column hours"),
    "spaces, integers": ("a b\n1 1.5\n2 20.25\n3 1300\n", "--column b"),
    "decimal commas alone": ("hours\n1,5\n20,25\n1300,0\n", ""),
    "decimal commas, no header": ("1,5\n20,25\n1300\n", ""),
    "decimal commas, by option": ("1,5\n20,25\n1300,0\n", "--decimal ,"),
    "decimal commas and a title": ("Run 4, May\n\nhours\n1,5\n20,25\n1300,0\n", ""),
    "quoted": ('"unit, kind","hours"\n"a, b","1.5"\n"c","20.25"\n"d","1,300.00"\n', ""),
    "quoted decimal commas": ('"hours"\n"1,5"\n"20,25"\n"1300"\n', ""),
    "thousands, unquoted": ("hours\n1.5\n20.25\n1,300\n", ""),
    "thousands by spaces": ("hours\n1,5\n20,25\n1\u202f300\n", ""),
    "title": ("Bearing test, 1956\nunit,site,hours\na,n,1.5\nb,n,20.25\nc,s,1300\n", ""),
    "title, padded": ("Bearings;;\n;;\nunit;site;hours\na;n;1,5\nb;n;20,25\nc;s;1300\n", ""),
    "title as wide": ("Bearings,1956\nid,hours\n1,1.5\n2,20.25\n3,1300\n", "--column hours"),
    "title, one column": ("Bearing test\nhours\n1.5\n20.25\n1300\n", ""),
    "title, no header": ("Bearings\n1,1.5\n2,20.25\n3,1300\n", "--column 2"),
    "comments": ("# made by a script\n# hours\n1.5\n20.25\n1300\n", "--column hours"),
    "separator line": ("sep=;\nunit;hours\na;1,5\nb;20,25\nc;1300\n", ""),
    "blank rows": ("\nunit,hours\n\na,1.5\n,\nb,20.25\nc,1300\n\n\n", ""),
    "another case": ("id, Run Hours \n1,1.5\n2,20.25\n3,1300\n", "--column run_hours"),
    "an index": (",hours\n0,1.5\n1,20.25\n2,1300\n", ""),
    "dates": ("day,hours\n2024-01-01,1.5\n2024-01-02,20.25\n2024-01-03,1300\n", ""),
    "the variable's name": ("id,x\n1,1.5\n2,20.25\n3,1300\n", ""),
    "a year for a name": ("site,2023,2024\na,1,1.5\nb,2,20.25\nc,3,1300\n", "--column 2024"),
    "a header by option": ("0\n1.5\n20.25\n1300\n", "--header-row 1"),
    "trailing delimiters": ("hours,,\n1.5,,\n20.25,,\n1.3E+03,,\n", ""),
    "omitted": ("hours\n1.5\nNA\n20.25\n1300\n", "--nan-policy omit"),
    "UTF-16": ("Größe\n1.5\n20.25\n1300\n".encode("utf-16"), "--encoding utf-16 --column größe"),
}

INVALID_TABLES = {
    "empty": ("\n\n", "", "no data"),
    "header only": ("hours\n", "", "no data below row 1"),
    "bad cell": ("Bearing test\n\nhours\n1.5\n2O.25\n1300\n", "", "row 5, column 'hours': '2O.25'"),
    "bad first cell": ("hours\noops\n20.25\n1300\n", "", "row 2"),
    "bad first cell, no header": ("1.5x\n20.25\n1300\n", "", "row 1"),
    "bad first row": ("unit,hours\na,oops\nb,20.25\nc,1300\n", "", "row 2"),
    "bad cell among decimal commas": ("hours\n1,5\n2,5\nx\n3,5\n", "", "row 4"),
    "missing": ("unit,hours\na,1.5\nb,\nc,1300\n", "", "row 3, column 'hours' is a missing"),
    "not finite": ("hours\n\n1.5\ninf\n", "", "row 4, column 'hours' is inf"),
    "two columns or one": ("1,5\n20,25\n1300,0\n", "", "--decimal"),
    "two columns or one, first chosen": ("1,5\n20,25\n1300,0\n", "--column 1", "--decimal"),
    "thousands or decimals": ("hours\n1,500\n20,250\n300\n", "", "row 2, column 'hours': '1,500'"),
    "thousands or points": ("a;hours\nu;1.500\nv;20.250\n", "", "1.5 or 1500"),
    "mixed marks": ("hours\n1.5\n2.5\n20,25\n", "", "row 4"),
    "unquoted comma": ("id,hours\n1,1.5\n2,20.25\n3,1,300\n", "--column hours", "row 4 has 3"),
    "open quote": ('unit,hours\na,1.5\n"b,20.25\nc,1300\n', "", "row 3"),
    "which column": ("a,b\n1.5,2\n3.5,4\n", "", "--column"),
    "prices beside numbers": ("id,cost\n1,$1.5\n2,$3.5\n", "", "--column"),
    "no such column": ("a,b\n1.5,2\n3.5,4\n", "--column c", "the columns are 'a', 'b'"),
    "duplicate names": ("a,a\n1.5,2\n3.5,4\n", "--column a", "columns 1 and 2"),
    "a total": ("unit,hours\na,1.5\nb,20.25\nTotal,21.75\n", "", "row 4"),
    "not UTF-8": ("Größe\n1.5\n".encode("cp1252"), "", "--encoding"),
}


@pytest.mark.parametrize(("data", "options"), VALID_TABLES.values(), ids=VALID_TABLES)
def test_table_is_read(run_cli, data, options):
    result = run_cli(f"{FIT} {options}", data=data)
    assert result.status == 0, result.err
    expected = {"mu": statistics.mean(VALUES), "sigma": statistics.pstdev(VALUES)}
    assert json.loads(result.out)["params"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("data", "options", "message"), INVALID_TABLES.values(), ids=INVALID_TABLES
)
def test_invalid_table_is_rejected(run_cli, data, options, message):
    result = run_cli(f"{FIT} {options}", data=data)
    assert (result.status, result.out) == (1, "")
    assert message in result.err.splitlines()[-1]


def test_text_column_error_does_not_suggest_header_row(run_cli):
    result = run_cli(f"{FIT} --censored state", data="hours,state\n1.5,failed\n20.25,running\n")
    assert result.err.endswith("'failed' is not true or false, yes or no, 1 or 0\n")


def test_every_skipped_row_is_reported(run_cli):
    result = run_cli(f"{FIT} --nan-policy omit", data="A title\nhours\n\n1.5\nNA\n20.25\n")
    assert [line.partition("left out ")[2] for line in result.err.splitlines()] == [
        "1 title row (1)",
        "1 blank row (3)",
        "1 incomplete row (5)",
    ]
    assert run_cli(FIT, data="hours\n1.5\n20.25\n").err == ""
