import shlex
import shutil
import sys
from pathlib import Path

import pytest

from symmle.cli import main


@pytest.fixture
def run_command(tmp_path, tmp_path_factory, monkeypatch, capsys):
    """Run a `symmle` command line, in a working directory that has only a copy of examples/."""
    shutil.copytree(Path(__file__).parents[1] / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("SYMMLE_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "manual-cache"))

    def run_line(line):
        monkeypatch.setattr(sys, "argv", shlex.split(line))
        with pytest.raises(SystemExit) as exit_info:
            main()
        captured = capsys.readouterr()
        assert exit_info.value.code == 0, f"{line}: {captured.err}"
        return captured.out

    return run_line
