"""The Markdown format, with formulas in TeX."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import quote

from symmle.render.documents.layout import Block, InlineContent, Paragraph, SectionTitle, TableBlock
from symmle.render.documents.line_breaking import Display
from symmle.render.notation.boxes import Box, build_row
from symmle.steps import Figure

# A paragraph may begin with a user's text, such as a model named "1. first".
_LIST_MARKER = re.compile(r"^( ?(?:(?=[-+] )|\d+(?=[.)] )))")
_DECIMAL_NUMBER = re.compile(r"−?[\d.]+")


@dataclass(frozen=True)
class Dialect:
    """A Markdown dialect, given by its format strings for inline and for displayed formulas."""

    inline_template: str
    display_template: str

    def render_document(self, title: str, blocks: Iterable[Block]) -> str:
        """Return the Markdown of a document with the given `title` and `blocks`."""
        return "\n\n".join([f"# {_escape_text(title)}", *map(self._render_block, blocks)]) + "\n"

    def _render_block(self, block: Block) -> str:
        match block:
            case SectionTitle(title):
                return f"## {_escape_text(title)}"
            case Paragraph(content, displays):
                sentence = _LIST_MARKER.sub(r"\1\\", self._render_inline(content))
                return "\n\n".join(filter(None, [sentence, *map(self._render_display, displays)]))
            case TableBlock(rows):
                header, *body = (f"| {' | '.join(map(self._render_inline, row))} |" for row in rows)
                return "\n".join([header, "|:--|" + "--:|" * (len(rows[0]) - 1), *body])
            case Figure(path, caption):
                return f"![{_escape_text(caption)}]({quote(path)})\n\n*{_escape_text(caption)}*"

    def _render_inline(self, content: InlineContent) -> str:
        return "".join(
            _escape_text(part) if isinstance(part, str) else self._render_formula(part)
            for part in content
        )

    def _render_formula(self, box: Box) -> str:
        if _DECIMAL_NUMBER.fullmatch(box.text):
            return box.text
        return self.inline_template.format(_escape_math(box.tex))

    def _render_display(self, display: Display) -> str:
        if len(display) == 1:
            return self.display_template.format(_escape_math(build_row(*display[0]).tex))
        body = " \\\\\n".join(
            f"{_escape_math(left.tex)} &{_escape_math(right.tex)}".lstrip()
            for left, right in display
        )
        return self.display_template.format(f"\\begin{{aligned}}\n{body}\n\\end{{aligned}}")


# GitHub applies Markdown's escapes and emphasis between plain dollar signs, but not in these.
GITHUB = Dialect(inline_template="$`{}`$", display_template="```math\n{}\n```")
NOTEBOOK = Dialect(inline_template="${}$", display_template="$$\n{}\n$$")


def _escape_text(text: str) -> str:
    """Escape `text`, so that it is not parsed as Markdown, HTML or a formula."""
    escaped = re.sub(r"([\\`*_\[\]|#~])", r"\\\1", re.sub(r"\s+", " ", text))
    for character, replacement in {"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": r"\$"}.items():
        escaped = escaped.replace(character, replacement)
    return escaped


def _escape_math(tex: str) -> str:
    """Replace the angle brackets in `tex`, which would be parsed as HTML."""
    return tex.replace("<", r"\lt").replace(">", r"\gt").strip()
