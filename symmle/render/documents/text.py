"""The plain Unicode text format."""

import re
import textwrap
from collections.abc import Iterable

from symmle.render.documents.layout import Block, InlineContent, Paragraph, SectionTitle, TableBlock
from symmle.render.documents.line_breaking import Display
from symmle.render.notation.boxes import Box, build_row, count_columns, pad_text
from symmle.steps import Figure

LINE_WIDTH = 88
"""In terminal columns."""
_INDENT = "    "
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"


def measure_width(box: Box) -> float:
    """Return the width of the text of `box`, as a fraction of an indented line."""
    return count_columns(box.text) / (LINE_WIDTH - len(_INDENT))


def render_document(title: str, blocks: Iterable[Block]) -> str:
    """Return the text of a document with the given `title` and `blocks`."""
    return "\n\n".join([_render_title(title, "="), *map(_render_block, blocks)]) + "\n"


def _render_block(block: Block) -> str:
    match block:
        case SectionTitle(title):
            return _render_title(title, "-")
        case Paragraph(content, displays):
            sentence = _render_inline(content, formula_space=_NO_BREAK_SPACE)
            sentence = textwrap.fill(sentence, LINE_WIDTH, break_on_hyphens=False)
            parts = [sentence.replace(_NO_BREAK_SPACE, " "), *map(_render_display, displays)]
            return "\n\n".join(filter(None, parts))
        case TableBlock(rows):
            return _render_table([[_render_inline(cell) for cell in row] for row in rows])
        case Figure(path, caption):
            return textwrap.fill(_sanitize_text(f"[Figure {path}: {caption}]"), LINE_WIDTH)


def _sanitize_text(text: str) -> str:
    """Collapse whitespace, and replace the control characters that a terminal would interpret."""
    collapsed = re.sub(r"\s+", " ", text)
    return "".join(character if character.isprintable() else " " for character in collapsed)


def _render_title(title: str, underline: str) -> str:
    wrapped_title = textwrap.fill(_sanitize_text(title), LINE_WIDTH)
    return f"{wrapped_title}\n{underline * count_columns(wrapped_title)}"


def _render_inline(content: InlineContent, formula_space: str = " ") -> str:
    """Return `content` on one line, with `formula_space` for each space inside a formula."""
    return "".join(
        _sanitize_text(part)
        if isinstance(part, str)
        else _sanitize_text(part.text).replace(" ", formula_space)
        for part in content
    )


def _render_display(display: Display) -> str:
    left_width = max(count_columns(line.left.text) for line in display)
    lines = []
    for left, right in display:
        padding = Box(text=_INDENT + " " * (left_width - count_columns(left.text)))
        lines.append(build_row(padding, left, right).text.rstrip())
    return "\n".join(lines)


def _render_table(rows: list[list[str]]) -> str:
    widths = [max(map(count_columns, column)) for column in zip(*rows, strict=True)]
    rule = ["─" * width for width in widths]
    lines = ("  ".join(map(pad_text, row, widths)) for row in (rows[0], rule, *rows[1:]))
    return "\n".join(_INDENT + line.rstrip() for line in lines)
