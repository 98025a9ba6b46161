"""Typesetting of names, words and numbers. A user's name is never interpreted as TeX."""

import re
import unicodedata
from functools import lru_cache

from symmle.render.notation.boxes import (
    TIMES,
    UNARY_MINUS,
    Accent,
    Box,
    Precedence,
    add_accent,
    add_subscript,
    add_superscript,
    build_row,
    concatenate_tex,
)

_GREEK_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma "
    "sigma tau upsilon phi chi psi omega varphi vartheta epsilon ell "
    "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
GREEK_COMMANDS = dict(
    zip("αβγδεζηθικλμνξπρςστυϕχψωφϑϵℓΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_NAMES.split(), strict=True)
)
"""Letter -> the name of its TeX command."""
_LETTER_BY_NAME = {name: letter for letter, name in GREEK_COMMANDS.items()}
_LETTER_BY_NAME |= {"lam": "λ", "lamda": "λ", "lambda_": "λ"}
_LETTER_BY_NAME |= {"eps": "ε", "epsilon": "ε", "phi": "φ"}

_ACCENTED_NAME = re.compile(r"(?P<stem>.+?)(?P<underscore>_?)(?P<accent>hat|bar|tilde)")
_SUBSCRIPTED_NAME = re.compile(r"(?P<stem>[^_]+?)(?:_\{?(?P<script>.+?)\}?|(?P<digits>\d+))")
_TEX_OPERATORS = frozenset(
    ["log", "exp", "det", "max", "min", "lim", "sin", "cos", "tan", "cot", "sinh", "cosh", "tanh"]
)
_PUNCTUATION_TEX = {character: character for character in ".,()+-"}
_PUNCTUATION_TEX |= {"…": r"\ldots ", " ": r"\ ", "_": r"\_"}
# pdfLaTeX's default fonts have these characters, and these accents on ASCII letters.
_SUPPORTED_CHARACTERS = frozenset("ßæÆœŒøØłŁčČšŠžŽřŘěĚňŇőŐűŰğĞżŻ–—‘’“”…")
_SUPPORTED_ACCENTS = frozenset("\u0300\u0301\u0302\u0303\u0308\u030a\u0327")
# A longer name or number is abbreviated, since it cannot be broken across lines.
_MAX_NAME_LENGTH = 16
_MAX_DIGIT_COUNT = 24
_TEXT_CHARACTER_WIDTH = 0.55
"""An upper estimate of the mean width of a character in text mode, in ems."""


@lru_cache(maxsize=1024)
def typeset_name(name: str) -> Box:
    """Typeset a symbol: ``lam`` is λ, ``S_xx`` and ``p1`` have subscripts, ``xbar`` an accent."""
    if letter := _typeset_letter(name):
        return letter
    if len(name) > 1 and name[-1] in "_'′":
        unprimed = typeset_name(name[:-1])
        return Box(unprimed.tex + "'", unprimed.text + "′", unprimed.width + 0.35)
    match = _ACCENTED_NAME.fullmatch(name)
    if match and (match["underscore"] or _typeset_letter(match["stem"])):
        return add_accent(typeset_name(match["stem"]), Accent(match["accent"]))
    if (match := _SUBSCRIPTED_NAME.fullmatch(name)) and len(name) <= _MAX_NAME_LENGTH:
        stem, script = match["stem"], match["script"] or match["digits"]
        is_stem_letter, is_script_letter = _typeset_letter(stem), _typeset_letter(script)
        if len(script) == 2 and script.isalpha() and is_stem_letter and not is_script_letter:
            return add_subscript(typeset_name(stem), build_row(*map(typeset_name, script)))
        if script.isdigit() or (script.isalnum() and (is_stem_letter or is_script_letter)):
            script_box = typeset_name(script) if script.isalpha() else typeset_upright(script)
            return add_subscript(typeset_name(stem), script_box)
    return typeset_upright(name)


def typeset_upright(word: str) -> Box:
    """Typeset `word` in upright letters. The TeX elides the middle of a very long word."""
    if word in _TEX_OPERATORS:
        return Box("\\" + word, word, 0.6 * len(word))
    abbreviation = word
    if len(word) > _MAX_NAME_LENGTH:
        abbreviation = word[: _MAX_NAME_LENGTH - 7] + "…" + word[-6:]
    tex = concatenate_tex(map(_convert_to_tex, abbreviation))
    width = sum(map(_estimate_width, abbreviation))
    return Box(tex if abbreviation.isdigit() else rf"\mathrm{{{tex}}}", word, width)


def typeset_text(text: str) -> Box:
    """Typeset `text` with its spaces. It is not escaped, so it must not come from the user."""
    return Box(rf"\text{{{text}}}", text, _TEXT_CHARACTER_WIDTH * len(text))


def typeset_number(literal: str) -> Box:
    """Typeset a number from its Python `literal`, such as ``-12``, ``1.5e-07`` or ``inf``."""
    if literal.startswith("-"):
        return build_row(UNARY_MINUS, typeset_number(literal[1:]), precedence=Precedence.SUM)
    if literal in ("inf", "nan"):
        return Box(r"\infty", "∞", 1.0) if literal == "inf" else typeset_upright("NaN")
    mantissa, _, exponent = literal.partition("e")
    if len(mantissa) > _MAX_DIGIT_COUNT:
        mantissa, exponent = f"{mantissa[0]}.{mantissa[1:12]}…", str(len(mantissa) - 1)
    tex = "".join(map(_convert_to_tex, mantissa))
    box = Box(tex, mantissa, sum(map(_estimate_width, mantissa)))
    if not exponent:
        return box
    power_of_ten = add_superscript(typeset_number("10"), typeset_number(str(int(exponent))))
    return build_row(box, TIMES, power_of_ten, precedence=Precedence.PRODUCT)


def has_glyph(character: str) -> bool:
    """Return whether pdfLaTeX's default fonts can print `character`."""
    letter, *accents = list(unicodedata.normalize("NFD", character))
    is_latin = letter.isascii() and character.isprintable() and character <= "ž"
    return (is_latin and set(accents) <= _SUPPORTED_ACCENTS) or character in _SUPPORTED_CHARACTERS


def format_code_point(character: str) -> str:
    """Return the placeholder ``[U+XXXX]`` for a `character` that cannot be printed."""
    return f"[U+{ord(character):04X}]"


def _typeset_letter(name: str) -> Box | None:
    """Typeset one letter or the name of a Greek letter. Return None for any other `name`."""
    letter = _LETTER_BY_NAME.get(name, name)
    if len(letter) == 1 and letter.isalpha():
        return Box(_convert_to_tex(letter), letter, _estimate_width(letter))
    return None


def _convert_to_tex(character: str) -> str:
    if character in GREEK_COMMANDS:
        return "\\" + GREEK_COMMANDS[character]
    if character == "²":
        return "{}^2"
    if character.isalnum():
        return character if character.isascii() else rf"\text{{{character}}}"
    return _PUNCTUATION_TEX.get(character, rf"\text{{{format_code_point(character)}}}")


def _estimate_width(character: str) -> float:
    """Return an upper estimate of the width of `character` in math mode, in ems."""
    if character in "0123456789²":
        return 0.5
    if character == "…":
        return 1.35
    if character in "mwMW":
        return 1.09 if character.isupper() else 0.88
    is_allowed = character.isalnum() or character in _PUNCTUATION_TEX
    if character in GREEK_COMMANDS or (is_allowed and has_glyph(character)):
        return 0.91 if character.isupper() else 0.62
    return _TEXT_CHARACTER_WIDTH * len(format_code_point(character))
