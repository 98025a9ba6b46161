"""The generated documents and their paths."""

from collections.abc import Iterable
from pathlib import Path

from derivations.scripts import expansions, notes, study

OUTPUT_DIRECTORY = Path(__file__).resolve().parents[1]
REPOSITORY_ROOT = OUTPUT_DIRECTORY.parent

DOCUMENT_BUILDERS = {
    "bernoulli": notes.build_bernoulli_document,
    "normal": notes.build_normal_document,
    "german_tanks": notes.build_german_tanks_document,
    "smarties": notes.build_smarties_document,
    "expansions": expansions.build_document,
    "study": study.build_document,
}


def render_pages(names: Iterable[str] = DOCUMENT_BUILDERS) -> dict[Path, str]:
    """Return path -> content, for the LaTeX and the Markdown file of each document in `names`."""
    contents = {}
    for name in names:
        document = DOCUMENT_BUILDERS[name]()
        contents[OUTPUT_DIRECTORY / f"{name}.tex"] = document.latex()
        contents[OUTPUT_DIRECTORY / f"{name}.md"] = document.markdown()
    return contents
