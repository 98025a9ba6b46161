import json
import math
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
BEARINGS = EXAMPLES / "ball_bearings.csv"


def parse_json_output(result):
    assert result.status == 0, result.err
    return json.loads(result.out, parse_constant=pytest.fail)


@pytest.mark.parametrize("model", ["weibull", EXAMPLES / "weibull.toml"], ids=["name", "file"])
def test_fit_reproduces_published_ball_bearing_estimates(run_cli, model):
    result = run_cli("fit", model, BEARINGS)
    assert (result.status, result.err) == (0, "")
    assert "2.10206" in result.out
    assert "81.88" in result.out


def test_fit_reads_each_argument_from_a_column(run_cli):
    data = "T,Alive,From,Count\n5,no,1,2\n7,Yes,0,1\n3,FALSE,2,1\n4,true,0,3\n"
    options = "--censored alive --entry from --weights count"
    fit = parse_json_output(run_cli(f"fit exponential data.csv --json {options}", data=data))
    assert fit["params"]["lam"] == pytest.approx(3 / (2 * 4 + 7 + 1 + 3 * 4))
    assert fit["n"] == 7


def test_fit_reads_interval_censored_data(run_cli):
    result = run_cli("fit exponential data.csv --json --upper hi", data="lo,hi\n0,1\n1,inf\n")
    assert parse_json_output(result)["params"]["lam"] == pytest.approx(math.log(2))


@pytest.mark.parametrize(("option", "p"), [("--known N=size", 0.5), ("--known N=10", 0.25)])
def test_fit_reads_known_value_from_column_or_number(run_cli, option, p):
    result = run_cli(f"fit binomial data.csv --json --column k {option}", data="k,size\n1,4\n4,6\n")
    assert parse_json_output(result)["params"]["p"] == pytest.approx(p)


def test_joint_density_selects_columns_by_name(run_cli):
    result = run_cli("fit bivariate_normal data.csv --json", data="Y,X\n1,5\n2,9\n6,4\n")
    params = parse_json_output(result)["params"]
    assert (params["mu_x"], params["mu_y"]) == pytest.approx((6, 3))


def test_groups_are_listed_in_order_with_null_for_a_failure(run_cli):
    result = run_cli("fit normal data.csv --json --by g", data="g,v\n10,1\n9,5\n10,3\n")
    failed, fitted = parse_json_output(result)
    assert (failed["group"], failed["params"]["mu"]) == (9, None)
    assert (fitted["group"], fitted["params"]["mu"], fitted["status"]) == (10, 2, "ok")
    assert "warning: 1 of 2" in result.err


def test_fit_accepts_custom_estimator(run_cli):
    result = run_cli("fit uniform data.csv --json --method theta=2*mean(x)", data="1\n3\n")
    assert parse_json_output(result)["params"] == {"theta": 4}


def test_select_ranks_models_and_lists_exclusions(run_cli):
    output = parse_json_output(run_cli("select --json", BEARINGS, "normal", "weibull", "poisson"))
    assert [row["model"] for row in output["ranking"]] == ["weibull", "normal"]
    assert list(output["left_out"]) == ["poisson"]


def test_compare_prints_and_saves_risks(run_cli):
    assert "0.153886" in run_cli("compare bernoulli --n 1..2").out
    assert run_cli("compare bernoulli --n 1,3 --at p=0.5 -o risks.csv --plot risks.svg").status == 0
    assert len(Path("risks.csv").read_text().splitlines()) == 5
    assert "<svg" in Path("risks.svg").read_text("utf-8")


def test_derive_export_and_list(run_cli):
    assert "Estimation" in run_cli("derive poisson").out
    assert run_cli("derive poisson -o page.tex").status == 0
    assert r"\begin{document}" in Path("page.tex").read_text("utf-8")
    assert run_cli("export poisson -o counts.py").status == 0
    assert runpy.run_path("counts.py")["mle"]([1, 2]).params["lam"] == pytest.approx(1.5)
    assert "weibull" in run_cli("models").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit weibul data.csv", "did you mean 'weibull'"),
        ("fit absent.toml data.csv", "absent.toml"),
        ("fit data.csv weibull", "not TOML"),
        ("fit weibull absent.csv", "absent.csv"),
        ("fit weibull .", "."),
        ("fit weibull data.csv", "row 3, column 'v' is -2, outside the support"),
        ("fit normal data.csv --method best", "no method"),
        ("fit normal data.csv --known N", "NAME=VALUE"),
        ("fit normal data.csv --known N=3", "no known value"),
        ("fit binomial data.csv", "--known N="),
        ("fit normal data.csv --encoding nope", "encoding"),
        ("fit normal data.csv --plot data.csv", "will not be overwritten"),
        ("select data.csv normal -o ./data.csv", "will not be overwritten"),
        ("derive normal -o page.docx", ".tex"),
        ("export normal -o absent/module.py", "no directory"),
        ("compare normal --n 5", "improper prior"),
        ("compare bernoulli --n 9..1", "--n"),
        ("compare bernoulli --n 3 --at p=half", "--at"),
    ],
)
def test_invalid_input_prints_one_error_line(run_cli, line, message):
    result = run_cli(line, data="v\n1\n-2\n")
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err
    assert Path("data.csv").read_text() == "v\n1\n-2\n"


def test_cached_fit_of_standard_input_imports_no_sympy(run_cli):
    command = [sys.executable, "-X", "importtime", "-m", "symmle", "fit", "poisson", "-", "--json"]
    for _ in range(2):
        result = subprocess.run(command, input="1\n2\n", capture_output=True, text=True, check=True)
    assert json.loads(result.stdout)["params"]["lam"] == pytest.approx(1.5)
    assert "sympy" not in result.stderr


def test_closed_pipe_prints_no_error():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "symmle", "models"], **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_interrupt_prints_no_error(run_cli, monkeypatch):
    def raise_interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr("symmle.catalogue.list_names", raise_interrupt)
    result = run_cli("models")
    assert (result.status, result.err.strip()) == (130, "")
