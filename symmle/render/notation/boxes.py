"""The `Box`, a typeset formula in both TeX and Unicode text, and the functions that compose it."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, IntEnum


class Precedence(IntEnum):
    """Operator precedence. A box is parenthesised where its context requires a higher one."""

    RELATION = 0
    SUM = 1
    PREFIX_OPERATOR = 2
    """Such as Σ x and log x, whose operand would include a following factor."""
    QUOTIENT = 3
    PRODUCT = 4
    POWER = 5
    ATOM = 6


class Accent(Enum):
    """A mathematical accent. Its value is its TeX command, and its suffix in a symbol's name."""

    HAT = "hat"
    BAR = "bar"
    TILDE = "tilde"


@dataclass(frozen=True)
class Box:
    """A typeset formula.

    Attributes
    ----------
    tex, text
        The formula as TeX, and as Unicode text, which may have several lines.
    width
        An upper estimate of the width of `tex`, in ems of Computer Modern. The widths that this
        package assigns to glyphs and spaces are in the same unit.
    precedence
        The precedence of the outermost operator.
    is_tall
        Whether `tex` is taller than a line of text, and so needs scaled delimiters.
    """

    tex: str = ""
    text: str = ""
    width: float = 0.0
    precedence: Precedence = Precedence.ATOM
    is_tall: bool = False

    def copy_with_precedence(self, precedence: Precedence) -> "Box":
        """Return a copy with the given `precedence`."""
        return replace(self, precedence=precedence)

    def as_operand(self, min_precedence: Precedence) -> "Box":
        """Return this box, in parentheses if its precedence is below `min_precedence`."""
        return self if self.precedence >= min_precedence else add_delimiters(self)


PLUS = Box(" + ", " + ", 1.23)
MINUS = Box(" - ", " − ", 1.23)
TIMES = Box(r" \times ", " × ", 1.23)
UNARY_MINUS = Box("-", "−", 0.78)
COMMA = Box(", ", ", ", 0.45)
SPACE = Box(" ", " ", 0.17)
"""For positions at which TeX inserts a thin space automatically."""
THIN_SPACE = Box(r"\,", " ", 0.17)

_DELIMITER_COMMANDS = {
    "{": r"\lbrace",
    "}": r"\rbrace",
    "|": r"\vert",
    "⌊": r"\lfloor",
    "⌋": r"\rfloor",
    "⌈": r"\lceil",
    "⌉": r"\rceil",
}
_UNICODE_SUPERSCRIPTS = dict(zip("0123456789−n", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻ⁿ", strict=True))
_UNICODE_SUBSCRIPTS = dict(zip("0123456789ij", "₀₁₂₃₄₅₆₇₈₉ᵢⱼ", strict=True))
_COMBINING_MARKS = {Accent.HAT: "\u0302", Accent.BAR: "\u0304", Accent.TILDE: "\u0303"}
_WIDE_ACCENT_COMMANDS = {Accent.HAT: "widehat", Accent.BAR: "overline", Accent.TILDE: "widetilde"}
_SCRIPT_SCALE = 0.85
"""An upper bound on the width of a subscript or superscript, relative to normal size."""
_TRAILING_COMMAND = re.compile(r"\\[A-Za-z]+$")
_MAX_COMMAND_LENGTH = 20
"""Limits the search for `_TRAILING_COMMAND`, which keeps concatenation linear in the length."""


def count_columns(text: str) -> int:
    """Return the number of terminal columns that the longest line of `text` occupies."""
    return max(sum(map(_count_character_columns, line)) for line in text.split("\n"))


def pad_text(text: str, column_count: int) -> str:
    """Return `text` with trailing spaces, so that it occupies `column_count` terminal columns."""
    return text + " " * (column_count - count_columns(text))


def concatenate_tex(fragments: Iterable[str]) -> str:
    """Concatenate TeX `fragments`, with a space wherever a letter would extend a command name."""
    tex = ""
    for fragment in fragments:
        if fragment[:1].isalpha() and _TRAILING_COMMAND.search(tex[-_MAX_COMMAND_LENGTH:]):
            tex += " "
        tex += fragment
    return tex


def build_row(*boxes: Box, precedence: Precedence = Precedence.ATOM) -> Box:
    """Concatenate `boxes` horizontally. Multi-line text is indented to its starting column."""
    text = ""
    for box in boxes:
        indent = count_columns(text.rpartition("\n")[2]) if "\n" in box.text else 0
        text += box.text.replace("\n", "\n" + " " * indent)
    tex, width = concatenate_tex(box.tex for box in boxes), sum(box.width for box in boxes)
    return Box(tex, text, width, precedence, any(box.is_tall for box in boxes))


def join_boxes(
    separator: Box, boxes: Iterable[Box], precedence: Precedence = Precedence.RELATION
) -> Box:
    """Concatenate `boxes` horizontally, with `separator` between them."""
    parts = [part for box in boxes for part in (separator, box)]
    return build_row(*parts[1:], precedence=precedence)


def build_relation_sign(tex: str, text: str) -> Box:
    """Return a relation symbol with the space on both sides of it."""
    return Box(f" {tex} ", f" {text} ", 1.6 if tex == r"\to" else 1.34)


def build_delimiter(character: str) -> Box:
    """Return the delimiter `character`, such as ``(`` or ``⌊``, at normal size."""
    width = 0.5 if character in "{}" else 0.42
    return Box(_DELIMITER_COMMANDS.get(character, character), character, width)


def add_delimiters(box: Box, delimiters: str = "()") -> Box:
    """Enclose `box` in the two characters of `delimiters`, which are scaled if it is tall."""
    left, right = map(build_delimiter, delimiters)
    if box.is_tall:
        left = Box(rf"\left{left.tex}", left.text, 1.05)
        right = Box(rf"\right{right.tex}", right.text, 1.05)
    return build_row(left, box, right)


def build_call(function: Box, *arguments: Box, delimiters: str = "()") -> Box:
    """Return ``function(arguments)``, with the two characters of `delimiters` as parentheses."""
    argument_list = add_delimiters(join_boxes(COMMA, arguments), delimiters)
    return build_row(function, Box(r"\!" if argument_list.is_tall else ""), argument_list)


def build_fraction(numerator: Box, denominator: Box, *, is_inline: bool = False) -> Box:
    """Return a fraction. The text always has a slash, and so does the TeX if `is_inline`."""
    inline_fraction = build_row(
        numerator.as_operand(Precedence.PRODUCT),
        Box("/", "/", 0.5),
        denominator.as_operand(Precedence.POWER),
        precedence=Precedence.QUOTIENT,
    )
    if is_inline:
        return inline_fraction
    tex = rf"\frac{{{numerator.tex}}}{{{denominator.tex}}}"
    width = max(numerator.width, denominator.width) + 0.25
    return replace(inline_fraction, tex=tex, width=width, is_tall=True)


def build_square_root(radicand: Box) -> Box:
    """Return the square root of `radicand`."""
    tex, text = rf"\sqrt{{{radicand.tex}}}", "√" + radicand.as_operand(Precedence.ATOM).text
    return Box(tex, text, radicand.width + 1.1, Precedence.POWER, radicand.is_tall)


def add_superscript(base: Box, script: Box) -> Box:
    """Return `base` with the superscript `script`."""
    if base.tex.endswith("'"):
        base = replace(base, tex=f"{{{base.tex}}}")
    return _add_script(base, script, "^", _UNICODE_SUPERSCRIPTS).copy_with_precedence(
        Precedence.POWER
    )


def add_subscript(base: Box, script: Box) -> Box:
    """Return `base` with the subscript `script`."""
    if "_" in base.tex or "^" in base.tex:
        base = replace(base, tex=f"{{{base.tex}}}")
    return _add_script(base, script, "_", _UNICODE_SUBSCRIPTS)


def add_limits(operator: Box, *limits: Box) -> Box:
    """Return a sum or integral `operator` with its lower and then its upper limit, if any.

    The text has no Unicode scripts, which would be read as an index and an exponent.
    """
    for marker, limit in zip("_^", limits, strict=False):
        operator = _add_script(operator, limit, marker, {})
    return operator


def add_accent(box: Box, accent: Accent) -> Box:
    """Return `box` with `accent` over its letter, excluding scripts, or over a whole word."""
    if box.text[1:2].isalpha() and box.text[1] not in _UNICODE_SUBSCRIPTS.values():
        tex = rf"\{_WIDE_ACCENT_COMMANDS[accent]}{{{box.tex}}}"
        return replace(box, tex=tex, text=f"{accent.value}({box.text})")
    letter = re.split("[_^]", box.tex)[0]
    letter = letter if letter.count("{") == letter.count("}") else box.tex
    tex = rf"\{accent.value}{{{letter}}}{box.tex.removeprefix(letter)}"
    return replace(box, tex=tex, text=box.text[0] + _COMBINING_MARKS[accent] + box.text[1:])


def build_matrix(rows: Sequence[Sequence[Box]]) -> Box:
    """Return the matrix with the entries in `rows`. Its text has one line per row."""
    has_tall_cell = any(cell.is_tall for row in rows for cell in row)
    columns = list(zip(*rows, strict=True))
    text_widths = [max(count_columns(cell.text) for cell in column) for column in columns]
    brackets = ["⎡⎤", *["⎢⎥"] * (len(rows) - 2), "⎣⎦"] if len(rows) > 1 else ["[]"]
    text = "\n".join(
        f"{left} {'   '.join(map(pad_text, (cell.text for cell in row), text_widths))} {right}"
        for row, (left, right) in zip(rows, map(tuple, brackets), strict=True)
    )
    body = (r" \\[2.5ex] " if has_tall_cell else r" \\ ").join(
        " & ".join(r"\displaystyle " * cell.is_tall + cell.tex for cell in row) for row in rows
    )
    width = sum(max(cell.width for cell in column) + 1 for column in columns) + 1.2
    return Box(rf"\begin{{pmatrix}} {body} \end{{pmatrix}}", text, width, is_tall=True)


def build_cases(branches: Sequence[tuple[Box, Box]]) -> Box:
    """Return a piecewise definition from `branches`, which are pairs of value and condition."""
    body = r" \\ ".join(f"{value.tex} & {condition.tex}" for value, condition in branches)
    value_width = max(count_columns(value.text) for value, _ in branches)
    braces = ["⎧", *["⎨"] * (len(branches) - 2), "⎩"]
    text = "\n".join(
        f"{brace} {pad_text(value.text, value_width)}   {condition.text}"
        for brace, (value, condition) in zip(braces, branches, strict=False)
    )
    width = sum(max(box.width for box in column) for column in zip(*branches, strict=True)) + 2.4
    tex = rf"\begin{{cases}} {body} \end{{cases}}"
    return Box(tex, text, width, Precedence.PREFIX_OPERATOR, is_tall=True)


def _count_character_columns(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def _add_script(base: Box, script: Box, marker: str, unicode_scripts: Mapping[str, str]) -> Box:
    """Attach `script` by `marker`, ``_`` or ``^``. The text uses `unicode_scripts` if it can."""
    if set(script.text) <= unicode_scripts.keys():
        text = "".join(unicode_scripts[character] for character in script.text)
    else:
        is_atom = script.precedence == Precedence.ATOM
        text = marker + (script.text if is_atom else f"({script.text})")
    tex = marker + (script.tex if len(script.tex) == 1 else f"{{{script.tex}}}")
    return build_row(base, Box(tex, text, _SCRIPT_SCALE * script.width + 0.05))
