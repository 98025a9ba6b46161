"""The examples of the README and the manual run and print what they show, and links resolve."""

import re
from pathlib import Path

import pytest

import symmle
from symmle.runtime.optimize.status import STATUS_LABELS
from tests.manual_examples import assert_output_matches, parse_page, run_examples

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "examples/README.md", *MANUAL]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def list_links(page):
    inline = (child for token in parse_page(page) for child in token.children or ())
    return [target for t in inline if (target := t.attrGet("href") or t.attrGet("src"))]


def list_anchors(page):
    tokens = parse_page(page)
    titles = (tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_examples_print_their_documented_output(page, run_command, capsys):
    run_examples(page, run_command, capsys)


@each_page
def test_relative_links_resolve(page):
    for link in list_links(page):
        path, _, anchor = link.partition("#")
        if "://" not in path:
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or anchor in list_anchors(target), link


def test_readme_links_to_every_page():
    assert {f"docs/{page.name}" for page in MANUAL} <= set(list_links(README))


def test_readme_fit_command_runs_and_test_command_matches_ci(run_command):
    fit_command, test_command = (t.content for t in parse_page(README) if t.info == "sh")
    output = "".join(map(run_command, re.findall(r"\.venv/bin/(symmle [^&]*)", fit_command)))
    assert_output_matches("...Maximum likelihood...2.10206...81.88...", output)
    assert test_command in (ROOT / ".ci/run").read_text("utf-8")


def test_reference_lists_every_public_name_and_status():
    api, fitting = ((ROOT / f"docs/{name}.md").read_text("utf-8") for name in ("api", "fitting"))
    members = {*symmle.__all__, *dir(symmle.Model), *vars(symmle.Estimator), *vars(symmle.Fit)}
    public = {name for name in members if not name.startswith("_")} - {
        "of",
        "declaration",
        "kernels",
    }
    assert public <= set(re.findall(r"\w+", " ".join(re.findall(r"`(.+?)`", api))))
    assert set(STATUS_LABELS) <= set(re.findall(r'`"(\w+)"`', fitting))
