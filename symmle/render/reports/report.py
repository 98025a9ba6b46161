"""The base class of results that are displayed as a document."""

import os
from abc import ABC, abstractmethod

from symmle.render.derivation import Derivation


class Report(ABC):
    """Provides the text, notebook and file output of `Comparison` and `Selection`."""

    @abstractmethod
    def build_document(self) -> Derivation:
        """Return the report's tables, with the sentences that explain them."""

    def latex(self, standalone: bool = True) -> str:
        """Return a LaTeX document or, unless `standalone`, a fragment to include in another.

        The first line of a fragment names the packages that it needs.
        """
        return self.build_document().latex(standalone)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a ``.tex``, ``.md``, ``.txt`` or ``.pdf`` file. A PDF needs a TeX engine."""
        self.build_document().save(path)

    def __repr__(self) -> str:
        return str(self.build_document())

    def _repr_markdown_(self) -> str:
        return self.build_document()._repr_markdown_()
