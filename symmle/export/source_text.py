"""Edits to Python source at the positions of its syntax nodes, which keep comments and layout."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

LINE_LENGTH = 100
INDENT = "    "

Located = ast.stmt | ast.expr | ast.arg | ast.keyword
Function = ast.FunctionDef | ast.AsyncFunctionDef

_BRACKETED_LINES = re.compile(
    r"(?m)^( *)(\S.*)([(\[{])\n((?:\1    [^ #\n][^#\n]*\n)+)(?<!,\n)\1([)\]}])(:?)$"
)
"""A statement whose brackets enclose lines of one indentation, with no trailing comma."""


class Edit(NamedTuple):
    """Replace the characters from offset `start` up to offset `end`."""

    start: int
    end: int
    replacement: str = ""


class SourceText:
    """Source that ends with a newline, with its syntax tree. Line numbers start at 1."""

    def __init__(self, text: str) -> None:
        self.text, self.tree = text, ast.parse(text)
        self.lines = text.split("\n")
        self._line_offsets = [0, *accumulate(len(line) + 1 for line in self.lines)]

    def get_line_offset(self, line_number: int) -> int:
        return self._line_offsets[line_number - 1]

    def get_start(self, node: Located) -> int:
        return self._get_offset(node.lineno, node.col_offset)

    def get_end(self, node: Located) -> int:
        return self._get_offset(node.end_lineno or 0, node.end_col_offset or 0)

    def get_text(self, node: Located) -> str:
        return self.text[self.get_start(node) : self.get_end(node)]

    def get_line_span(self, statements: Sequence[ast.stmt]) -> tuple[int, int]:
        """Return the offsets of consecutive statements, with the comments directly above them."""
        first = statements[0]
        line_number = min(node.lineno for node in (first, *getattr(first, "decorator_list", ())))
        while line_number > 1 and self.lines[line_number - 2].lstrip().startswith("#"):
            line_number -= 1
        last_line_number = statements[-1].end_lineno or 0
        return self.get_line_offset(line_number), self.get_line_offset(last_line_number + 1)

    def find_token(self, pattern: str, start: int, end: int) -> tuple[int, int]:
        """Return the span of the first match outside comments. The range contains no string."""
        code = re.sub("#.*", lambda comment: " " * len(comment[0]), self.text[start:end])
        match = re.search(pattern, code)
        assert match is not None
        return start + match.start(), start + match.end()

    def replace_node(self, node: Located, replacement: str) -> Edit:
        return Edit(self.get_start(node), self.get_end(node), replacement)

    def delete_statements(self, statements: Sequence[ast.stmt]) -> Edit:
        return Edit(*self.get_line_span(statements))

    def replace_with_pass(self, statements: Sequence[ast.stmt]) -> Edit:
        return Edit(*self.get_line_span(statements), " " * statements[0].col_offset + "pass\n")

    def apply_edits(self, edits: Iterable[Edit]) -> str:
        """Return the edited text. An edit that starts inside an earlier one is ignored."""
        pieces: list[str] = []
        offset = 0
        for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
            if edit.start >= offset:
                pieces += self.text[offset : edit.start], edit.replacement
                offset = edit.end
        return "".join(pieces) + self.text[offset:]

    def _get_offset(self, line_number: int, byte_column: int) -> int:
        line = self.lines[line_number - 1]
        column = byte_column if line.isascii() else len(line.encode()[:byte_column].decode())
        return self._line_offsets[line_number - 1] + column


@lru_cache(maxsize=2048)
def parse_source(text: str) -> SourceText:
    """Return a shared `SourceText`. Most definitions are the same in every export."""
    return SourceText(text)


def is_docstring(statement: ast.stmt) -> bool:
    """Return whether the statement is a bare string, which documents a scope or an attribute."""
    if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
        return False
    return isinstance(statement.value.value, str)


def walk_blocks(node: ast.AST) -> Iterator[tuple[ast.AST, list[ast.stmt]]]:
    """Yield each list of statements in `node`, with the node that contains it, outermost first."""
    for field in "body", "orelse", "finalbody":
        if block := getattr(node, field, None):
            yield node, block
            for statement in block:
                yield from walk_blocks(statement)
    for clause in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield from walk_blocks(clause)


def normalize_blank_lines(text: str) -> str:
    """Remove the blank lines that deletions leave: repeated, trailing, or first in a block."""
    text = re.sub(r"\n{3,}", "\n\n", text)
    text = re.sub(
        r"(?m)^( *(?:def|class|else|elif|if|for|with|\))\b.*:\n)\n(?! *def )", r"\1", text
    )
    return text.rstrip("\n") + "\n"


def wrap_shortened_statements(text: str) -> str:
    """Put each statement that an edit has shortened on one line, if it now fits."""

    def wrap_statement(match: re.Match[str]) -> str:
        indent, prefix, opening, lines, closing, colon = match.groups()
        contents = " ".join(map(str.strip, lines.splitlines()))
        if opening == "(" and re.search(r"(=|\b(return|if|elif)) $", prefix):
            with suppress(SyntaxError):  # A generator or `:=` needs its parentheses.
                if not isinstance(ast.parse(contents, mode="eval").body, ast.Tuple):
                    opening = closing = ""
        line = indent + prefix + opening + contents + closing + colon
        return line if len(line) <= LINE_LENGTH and "#" not in prefix else match[0]

    return _BRACKETED_LINES.sub(wrap_statement, text)


def format_bracketed(opening: str, items: Sequence[str], closing: str, indent: str = "") -> str:
    """Return comma-separated items between brackets, wrapped as the project's formatter does."""
    joined, inner_indent = ", ".join(items), indent + INDENT
    if len(indent + opening + joined + closing) <= LINE_LENGTH:
        return opening + joined + closing
    if len(inner_indent + joined) <= LINE_LENGTH:
        return f"{opening}\n{inner_indent}{joined}\n{indent}{closing}"
    return opening + "".join(f"\n{inner_indent}{item}," for item in items) + f"\n{indent}{closing}"
