import pytest


@pytest.mark.parametrize("command", ["fit", "fit poisson", "compare poisson", "export poisson"])
def test_missing_argument_is_a_usage_error(run_cli, command):
    """Typer before 0.18 passes None to the command instead, under a recent Click."""
    result = run_cli(command)
    assert result.status == 2
    assert "Missing" in result.err
