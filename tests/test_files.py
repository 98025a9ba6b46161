"""Atomic file writes."""

import os
from pathlib import Path

import pytest

from symmle.files import write_atomically


def test_new_file_has_default_permissions(tmp_path):
    write_atomically(tmp_path / "ours", "λ")
    (tmp_path / "plain").write_text("")
    assert (tmp_path / "ours").read_bytes() == "λ".encode()
    assert (tmp_path / "ours").stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_overwrite_preserves_permissions_and_symlinks(tmp_path):
    target, link = tmp_path / "old", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o640)


def test_interrupted_write_preserves_original_and_removes_temporary_file(tmp_path, monkeypatch):
    def write_partially_and_interrupt(path, data):
        path.write_text("ha")
        raise KeyboardInterrupt

    (tmp_path / "file").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", write_partially_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_atomically(tmp_path / "file", "half")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_error_names_requested_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"wanted\.tex"):
        write_atomically(tmp_path / "missing" / "wanted.tex", "")
