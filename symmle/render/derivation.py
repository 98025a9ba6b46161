"""The public `Derivation` document, and its construction from a declaration."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import sympy as sp

from symmle.algebra.work_limit import call_with_work_limit
from symmle.declaration.declaration import Declaration
from symmle.files import write_atomically
from symmle.render.documents import latex, text
from symmle.render.documents.layout import Block, build_blocks
from symmle.render.documents.line_breaking import WidthMeasure
from symmle.render.documents.markdown import GITHUB, NOTEBOOK, Dialect
from symmle.render.documents.pdf import compile_pdf
from symmle.render.notation.printer import NotationPrinter
from symmle.steps import Section
from symmle.theory.derivation import build_sections
from symmle.theory.methods import METHODS
from symmle.theory.sampling import derive_sampling_distribution
from symmle.theory.steps import information

_SAMPLING_WORK_LIMIT = 3_000_000
"""The section on the sampling distribution is optional, so it is omitted if it costs more."""


@dataclass(frozen=True, repr=False)
class Derivation:
    """A document of derivation steps, which renders as LaTeX, Markdown, text or in a notebook.

    The symbols in `variables` and `known` get the subscript i inside a sum over the sample.
    """

    title: str
    sections: Sequence[Section]
    variables: tuple[sp.Symbol, ...] = ()
    known: tuple[sp.Symbol, ...] = ()

    def latex(self, standalone: bool = True) -> str:
        """Return a LaTeX document or, unless `standalone`, a fragment to include in another.

        The first line of a fragment names the packages that it needs.
        """
        blocks = self._build_blocks(latex.measure_width)
        if standalone:
            return latex.render_document(self.title, blocks)
        return latex.render_fragment(blocks)

    def markdown(self) -> str:
        """Return Markdown, with formulas in the syntax of GitHub and GitLab."""
        return self._render_markdown(GITHUB)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a ``.tex``, ``.md``, ``.txt`` or ``.pdf`` file. A PDF needs a TeX engine."""
        path = Path(path)
        renderers: dict[str, Callable[[], str | bytes]] = {
            ".tex": self.latex,
            ".md": self.markdown,
            ".txt": self.__str__,
            ".pdf": lambda: compile_pdf(self.latex(), path.parent),
        }
        if path.suffix.lower() not in renderers:
            raise ValueError(
                f"cannot save {path.name!r}: the name must end in {', '.join(renderers)}"
            )
        write_atomically(path, renderers[path.suffix.lower()]())

    def __str__(self) -> str:
        return text.render_document(self.title, self._build_blocks(text.measure_width))

    __repr__ = __str__

    def _repr_markdown_(self) -> str:
        return self._render_markdown(NOTEBOOK)

    def _render_markdown(self, dialect: Dialect) -> str:
        return dialect.render_document(self.title, self._build_blocks(latex.measure_width))

    def _build_blocks(self, measure_width: WidthMeasure) -> Iterator[Block]:
        printer = NotationPrinter(variables=self.variables, known=self.known)
        return build_blocks(self.sections, printer, measure_width)


def build_derivation(declaration: Declaration, methods: Sequence[str] = ("mle",)) -> Derivation:
    """Return the derivation of the estimators named in `methods`, for the model `declaration`.

    Each distinct closed form is followed by its sampling distribution, if that can be derived
    within the work limit.
    """
    sections, seen_estimates = list(build_sections(declaration, methods)), set()
    for method in methods:
        solution = METHODS[method].derive_solution(declaration)
        estimates = tuple(solution.closed_form.items())
        if estimates in seen_estimates:
            continue
        seen_estimates.add(estimates)
        if sampling_section := _derive_sampling_section(declaration, estimates):
            preceding_titles = {section.title for section in solution.sections}
            if method == "mle":  # Its efficiency refers to the Fisher information.
                preceding_titles.add(information.INFORMATION_TITLE)
            index = max(
                i for i, section in enumerate(sections) if section.title in preceding_titles
            )
            title = sampling_section.title + (f" ({method})" if len(methods) > 1 else "")
            sections.insert(index + 1, replace(sampling_section, title=title))
    title = f"Estimation in the model “{declaration.name}”" if declaration.name else "Estimation"
    return Derivation(title, tuple(sections), declaration.variables, declaration.known)


@lru_cache(maxsize=256)
def _derive_sampling_section(
    declaration: Declaration, estimates: tuple[tuple[sp.Symbol, sp.Expr], ...]
) -> Section | None:
    """Return the section for `estimates`, pairs of parameter and closed form, or None if empty."""
    section = call_with_work_limit(
        lambda: derive_sampling_distribution(declaration, estimates).section,
        work_limit=_SAMPLING_WORK_LIMIT,
    )
    return section if section and section.steps else None
