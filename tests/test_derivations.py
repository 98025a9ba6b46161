"""Check that the committed documents match the output of `python -m derivations`."""

import re
import shutil

import pytest

from derivations.scripts import catalogue
from derivations.scripts.pages import (
    DOCUMENT_BUILDERS,
    OUTPUT_DIRECTORY,
    REPOSITORY_ROOT,
    render_pages,
)
from symmle.catalogue import list_names
from symmle.render.documents.pdf import compile_pdf

STALE_MESSAGE = "stale: run `python -m derivations`"
CATALOGUE_PAGE = (REPOSITORY_ROOT / "docs/catalogue.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", DOCUMENT_BUILDERS)
def test_document_is_up_to_date(name):
    for path, expected in render_pages([name]).items():
        assert path.read_text(encoding="utf-8") == expected, STALE_MESSAGE


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
@pytest.mark.parametrize("name", DOCUMENT_BUILDERS)
def test_document_compiles_with_figures(name):
    source = (OUTPUT_DIRECTORY / f"{name}.tex").read_text(encoding="utf-8")
    assert compile_pdf(source, OUTPUT_DIRECTORY).startswith(b"%PDF")


def test_catalogue_page_lists_every_model():
    assert CATALOGUE_PAGE.startswith(f"{catalogue.INTRODUCTION}\n\n{catalogue.build_index()}\n"), (
        STALE_MESSAGE
    )
    assert tuple(re.findall(r"^## (.*)", CATALOGUE_PAGE, re.MULTILINE)) == list_names(), (
        STALE_MESSAGE
    )


@pytest.mark.parametrize("name", ["binomial", "gamma", "normal", "pareto", "weibull"])
def test_catalogue_entry_is_up_to_date(name):
    assert catalogue.build_entry(name) in CATALOGUE_PAGE, STALE_MESSAGE
