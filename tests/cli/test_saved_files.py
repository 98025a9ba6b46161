"""A user's text stays text in every saved file, and a failure to save is one message."""

import csv
import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from symmle.cli.reporting import format_csv
from symmle.render.derivation import Derivation
from symmle.steps import Section, build_step

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
MODEL = 'name="=1+1"\ndensity="a*exp(-a*x)"\nsupport="(0, oo)"\nparams={a="(0, oo)"}'

needs_tex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@A1", "\tA1", " =A1", "a;=A1", "a\n=A1"])
def test_csv_text_starts_no_formula(text, delimiter):
    saved = format_csv(pd.DataFrame({text: [text, "plain"], "n": [1, 2]}))
    cells = [cell for row in csv.reader(io.StringIO(saved), delimiter=delimiter) for cell in row]
    assert not any(cell.lstrip(" ").startswith(FORMULA_PREFIXES) for cell in cells)


def test_csv_keeps_numbers_and_other_text():
    frame = pd.DataFrame({"model": ["a-b"], "loglik": [-1.5], "n": [-2]})
    assert format_csv(frame).splitlines() == ["model,loglik,n", "a-b,-1.5,-2"]


def test_ranking_escapes_model_name(run_cli):
    Path("model.toml").write_text(MODEL)
    run_cli("select data.csv model.toml -o ranking.csv", data="1\n2.5\n4\n")
    (row,) = csv.DictReader(Path("ranking.csv").read_text().splitlines())
    assert row["model"] == "'=1+1"


@pytest.mark.parametrize("text", ["- a", "+ a", "1. a", "2) a", "> a", "# a", "<b>a</b> [a](b)"])
def test_markdown_paragraph_stays_text(text):
    source = Derivation("Title", [Section("Section", (build_step(text),))]).markdown()
    *_, opening, paragraph, _ = MarkdownIt().parse(source)
    assert (opening.type, opening.level) == ("paragraph_open", 0)
    assert [(token.type, token.content) for token in paragraph.children] == [("text", text)]


@needs_tex
def test_pdf_compiles_in_temporary_directory_with_special_characters(tmp_path, monkeypatch):
    (directory := tmp_path / "RUNNER~1  50% #{é").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    (tmp_path / "derivation.tex").write_text(r"\undefined")
    Derivation("Title", []).save(tmp_path / "page.pdf")
    assert (tmp_path / "page.pdf").read_bytes().startswith(b"%PDF")


@needs_tex
def test_tex_timeout_prints_error(run_cli, monkeypatch):
    def raise_timeout(command, timeout, **_):
        raise subprocess.TimeoutExpired(command, timeout)

    monkeypatch.setattr(subprocess, "run", raise_timeout)
    result = run_cli("derive poisson -o page.pdf")
    assert result.status == 1
    assert "did not finish within 300 s" in result.err


def test_closed_standard_input_prints_error(run_cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert "standard input: the stream is closed" in run_cli("fit poisson -").err
