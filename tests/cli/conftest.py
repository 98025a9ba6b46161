import sys
from typing import NamedTuple

import pytest

from symmle.cli import main


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def run_cli(cache_directory, tmp_path, monkeypatch, capsys):
    """Run a command line in an empty directory, where `data` becomes the file data.csv."""
    monkeypatch.setenv("SYMMLE_CACHE_DIR", str(cache_directory))
    monkeypatch.chdir(tmp_path)

    def run_command_line(*words, data=None):
        if data is not None:
            (tmp_path / "data.csv").write_bytes(data.encode() if isinstance(data, str) else data)
        monkeypatch.setattr(sys, "argv", ["symmle", *words[0].split(), *map(str, words[1:])])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_command_line
