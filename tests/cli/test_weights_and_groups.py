import json

import pytest

WEIGHTED = "x,w\n1,0.25\n3,0.25\n"


@pytest.mark.parametrize("command", ["fit poisson data.csv", "select data.csv poisson"])
def test_fractional_weights_need_the_weight_type_option(run_cli, command):
    result = run_cli(f"{command} --weights w", data=WEIGHTED)
    assert result.status == 1
    assert "row 2, column 'w' is 0.25" in result.err and "--weight-type sampling" in result.err
    assert run_cli(f"{command} --weights w --weight-type sampling").status == 0


@pytest.mark.parametrize(
    ("weight_type", "n", "stderr"), [("frequency", 0.5, 2), ("sampling", 2, 0.5**0.5)]
)
def test_weight_type_sets_the_standard_error(run_cli, weight_type, n, stderr):
    command = f"fit poisson data.csv --weights w --weight-type {weight_type}"
    assert weight_type in run_cli(command, data=WEIGHTED).out
    record = json.loads(run_cli(command, "--json").out)
    assert (record["n"], record["stderr"]["lam"]) == pytest.approx((n, stderr))


@pytest.mark.parametrize("gap", ["", "NA", "nan"])
@pytest.mark.parametrize("labels", [[2, 10], ["high", "none"]])
def test_missing_label_is_an_error_or_is_omitted(run_cli, gap, labels):
    table = f"x,g\n1,{labels[0]}\n50,{gap}\n3,{labels[1]}\n"
    result = run_cli("fit poisson data.csv --by g", data=table)
    assert result.status == 1 and "row 3, column 'g' is missing; --nan-policy omit" in result.err
    result = run_cli("fit poisson data.csv --by g --nan-policy omit --json")
    assert "left out 1 incomplete row (3)" in result.err
    assert [record["group"] for record in json.loads(result.out)] == labels
