"""The LaTeX format."""

import re
import unicodedata
from collections.abc import Iterable

from symmle.render.documents.layout import Block, InlineContent, Paragraph, SectionTitle, TableBlock
from symmle.render.documents.line_breaking import Display
from symmle.render.notation.atoms import GREEK_COMMANDS, format_code_point, has_glyph
from symmle.render.notation.boxes import Box, build_row
from symmle.steps import Figure

_LINE_WIDTH = 33.0
"""In ems. It is within the article class's default line, so that a fragment fits there too."""
_TABLE_CHARACTER_WIDTH, _COLUMN_SEPARATION = 0.6, 1.2
"""In ems, for the estimate of a table's width."""
_MAX_SINGLE_PAGE_ROWS = 20
"""A table with more rows may be broken across pages."""
_MAX_UNBROKEN_WORD_LENGTH = 24
"""A longer word may be broken at any character, so that it cannot overflow the line."""

_PACKAGES = "amsmath,amssymb,booktabs,graphicx,longtable"
_PREAMBLE = rf"""\documentclass[11pt]{{article}}
\usepackage[a4paper,textwidth=36em,vmargin=28mm]{{geometry}}
\usepackage{{{_PACKAGES},parskip}}
"""

_MATH_MODE_CHARACTERS = {letter: "\\" + command for letter, command in GREEK_COMMANDS.items()} | {
    "∞": r"\infty",
    "≤": r"\le",
    "≥": r"\ge",
    "≠": r"\ne",
    "≈": r"\approx",
    "×": r"\times",
    "→": r"\to",
    "−": "-",
    "±": r"\pm",
    "′": "'",
    "²": "^2",
    "³": "^3",
    "½": r"\frac12",
    "<": "<",
    ">": ">",
    "|": "|",
    "\\": r"\backslash",
    "~": r"\sim",
    "$": r"\mathdollar",
}
_ESCAPES = {
    **{character: rf"\ensuremath{{{tex}}}" for character, tex in _MATH_MODE_CHARACTERS.items()},
    **{character: "\\" + character for character in "#%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*`"},
    "^": r"\textasciicircum{}",
    '"': "''",
}


def measure_width(box: Box) -> float:
    """Return the width of the TeX of `box`, as a fraction of the line width."""
    return box.width / _LINE_WIDTH


def render_document(title: str, blocks: Iterable[Block]) -> str:
    """Return a standalone LaTeX document with the given `title` and `blocks`."""
    title_commands = rf"\title{{{_escape_text(title)}}}" + "\n\\author{}\n\\date{}\n"
    body = "\\maketitle\n\\vspace{-4em}\n\n" + render_fragment(blocks)
    return f"{_PREAMBLE}{title_commands}\n\\begin{{document}}\n{body}\\end{{document}}\n"


def render_fragment(blocks: Iterable[Block]) -> str:
    """Return `blocks` as LaTeX without a preamble. The first line names the required packages."""
    opening = f"% Needs {_PACKAGES}.\n\\begingroup\\allowdisplaybreaks\\emergencystretch=20em"
    opening += r"\jot=7pt"
    return "\n\n".join([opening, *map(_render_block, blocks), "\\endgroup\n"])


def _render_block(block: Block) -> str:
    match block:
        case SectionTitle(title):
            return rf"\section{{{_escape_text(title)}}}"
        case Paragraph(content, displays):
            parts = [_render_inline(content), *map(_render_display, displays)]
            return "\n".join(filter(None, parts))
        case TableBlock(rows):
            return _render_table(rows)
        case Figure(path, caption):
            if not re.fullmatch(r"[\w ./:+-]+", path):
                raise ValueError(
                    f"TeX cannot include a figure at {path!r}; the path may contain only letters,"
                    " digits, spaces and _./:+-"
                )
            image = rf"\includegraphics[width=0.9\linewidth]{{{path}}}\\*"
            return "\n".join(
                [r"\begin{center}", image, rf"\small {_escape_text(caption)}", r"\end{center}"]
            )


def _render_inline(content: InlineContent) -> str:
    return "".join(
        _escape_text(part) if isinstance(part, str) else f"${_sanitize_math(part.tex)}$"
        for part in content
    )


def _render_display(display: Display) -> str:
    if len(display) == 1:
        return f"\\[\n{_sanitize_math(build_row(*display[0]).tex)}\n\\]"
    body = " \\\\\n".join(
        f"{_sanitize_math(left.tex)} &{_sanitize_math(right.tex)}".lstrip()
        for left, right in display
    )
    return f"\\begin{{align*}}\n{body}\n\\end{{align*}}"


def _render_table(rows: list[list[InlineContent]]) -> str:
    """Return a longtable if `rows` are many and fit the line, else a tabular scaled to fit."""
    header, *body = (" & ".join(map(_render_inline, row)) + r" \\" for row in rows)
    alignment = "l" + "r" * (len(rows[0]) - 1)
    header_lines = [r"\toprule", header, r"\midrule"]
    columns = zip(*rows, strict=True)
    width = sum(max(map(_estimate_cell_width, column)) + _COLUMN_SEPARATION for column in columns)
    if len(rows) > _MAX_SINGLE_PAGE_ROWS and width <= _LINE_WIDTH:
        opening, closing = rf"\begin{{longtable}}{{{alignment}}}", r"\end{longtable}"
        header_lines.append(r"\endhead")
    else:
        size = r"\ifdim\width>\linewidth\linewidth\else\width\fi"
        opening = rf"\begin{{center}}\resizebox{{{size}}}{{!}}{{\begin{{tabular}}{{{alignment}}}"
        closing = r"\end{tabular}}\end{center}"
    return "\n".join([opening, *header_lines, *body, r"\bottomrule", closing])


def _estimate_cell_width(content: InlineContent) -> float:
    return sum(
        _TABLE_CHARACTER_WIDTH * len(_escape_text(part)) if isinstance(part, str) else part.width
        for part in content
    )


def _escape_text(text: str) -> str:
    """Escape `text`, so that TeX prints it literally."""
    collapsed = re.sub(r"\s+", " ", unicodedata.normalize("NFC", text))
    return re.sub(r"\S+", lambda match: _escape_word(match[0]), collapsed)


def _escape_word(word: str) -> str:
    escaped = [_ESCAPES.get(character) or _replace_missing_glyphs(character) for character in word]
    is_breakable = len(_replace_missing_glyphs(word)) > _MAX_UNBROKEN_WORD_LENGTH
    return (r"\allowbreak{}" if is_breakable else "").join(escaped)


def _sanitize_math(tex: str) -> str:
    return _replace_missing_glyphs(tex).strip()


def _replace_missing_glyphs(text: str) -> str:
    """Replace each character that the default fonts lack by its code point."""
    return "".join(
        character if has_glyph(character) else format_code_point(character) for character in text
    )
