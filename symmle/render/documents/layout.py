"""Conversion of derivation steps to blocks, which each output format then serialises."""

import string
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp

from symmle.render.documents.line_breaking import Display, LineBreaker, WidthMeasure
from symmle.render.notation.atoms import typeset_name, typeset_number
from symmle.render.notation.boxes import Box, join_boxes
from symmle.render.notation.printer import RELATION_SIGNS, NotationPrinter
from symmle.steps import Equation, Figure, Section, Step, Table

InlineContent = list[str | Box]
"""Plain text and inline formulas."""


@dataclass(frozen=True)
class SectionTitle:
    """The title of a section."""

    title: str


@dataclass(frozen=True)
class Paragraph:
    """A sentence, followed by displayed equations."""

    content: InlineContent
    displays: list[Display]


@dataclass(frozen=True)
class TableBlock:
    """A table with typeset cells. The first row is the header."""

    rows: list[list[InlineContent]]


Block = SectionTitle | Paragraph | TableBlock | Figure


class _GlossaryEntry(NamedTuple):
    symbol_name: str
    description: str


_GLOSSARY = {
    sp.EulerGamma: _GlossaryEntry("γ_E", "Euler's constant"),
    sp.polygamma: _GlossaryEntry("ψ", "the digamma function"),
    sp.zeta: _GlossaryEntry("ζ", "the zeta function"),
    sp.besseli: _GlossaryEntry("I_ν", "the modified Bessel function of the first kind"),
    sp.besselk: _GlossaryEntry("K_ν", "the modified Bessel function of the second kind"),
}
"""The notation that a document explains after its first use."""
_ALIAS_LETTERS = "ACDUVW"
"""Aliases are named after the first of these with which no symbol of the document starts."""


def build_blocks(
    sections: Sequence[Section], printer: NotationPrinter, measure_width: WidthMeasure
) -> Iterator[Block]:
    """Yield the blocks of `sections`, with lines broken by the format's `measure_width`."""
    all_steps = (step for section in sections for step in section.steps)
    symbols = _collect_formulas(all_steps).atoms(sp.Symbol)
    printer = printer.add_aliases(_find_variance_aliases(symbols))
    initials = {symbol.name[0] for symbol in symbols}
    alias_stem = next((letter for letter in _ALIAS_LETTERS if letter not in initials), "aux")
    alias_names: dict[sp.Basic, str] = {}

    def get_alias_name(expression: sp.Basic) -> str:
        return alias_names.setdefault(expression, f"{alias_stem}_{len(alias_names) + 1}")

    unexplained = dict(_GLOSSARY)
    for section in sections:
        yield SectionTitle(section.title)
        for step in section.steps:
            formulas = _collect_formulas([step])
            operators = formulas.atoms(sp.Integral, sp.Sum, sp.Product)
            bound_symbols = {x for operator in operators for x in operator.variables}
            bound_symbols |= {*printer.variables, *printer.known}
            breaker = LineBreaker(printer, measure_width, get_alias_name, frozenset(bound_symbols))
            yield from _build_step_blocks(step, breaker)
            if new_terms := [term for term in unexplained if formulas.has(term)]:
                yield _build_glossary_paragraph(map(unexplained.pop, new_terms))


def _build_glossary_paragraph(entries: Iterable[_GlossaryEntry]) -> Paragraph:
    content: InlineContent = []
    for name, description in entries:
        content += [", and " if content else "Here ", typeset_name(name), f" is {description}"]
    return Paragraph([*content, "."], [])


def _find_variance_aliases(symbols: set[sp.Symbol]) -> dict[sp.Basic, sp.Basic]:
    """Map ``sigma2`` to σ² and ``tau2`` to τ², unless another symbol has the same stem."""
    stem_counts = Counter(symbol.name.rstrip(string.digits) for symbol in symbols)
    return {
        symbol: sp.Symbol(stem) ** 2
        for symbol in symbols
        if (stem := symbol.name.removesuffix("2")) != symbol.name
        and stem in ("sigma", "σ", "tau", "τ")
        and stem_counts[stem] == 1
    }


def _collect_formulas(steps: Iterable[Step]) -> sp.Tuple:
    """Return every side of the displayed equations of `steps`."""
    equations = (equation for step in steps for equation in step.equations)
    return sp.Tuple(*(side for equation in equations for side in equation.sides))


def _build_step_blocks(step: Step, breaker: LineBreaker) -> Iterator[Block]:
    yield Paragraph(_typeset_sentence(step, breaker), breaker.typeset_equations(step.equations))
    # Table cells may add aliases, so they are typeset before the definitions that precede them.
    exhibits = [
        _typeset_table(exhibit, breaker) if isinstance(exhibit, Table) else exhibit
        for exhibit in step.exhibits
    ]
    if definitions := breaker.typeset_definitions():
        yield Paragraph(["where" if step.equations else "Here"], definitions)
    yield from exhibits


def _typeset_table(table: Table, breaker: LineBreaker) -> TableBlock:
    rows = (table.header, *table.rows)
    return TableBlock([[_typeset_value(cell, breaker) for cell in row] for row in rows])


def _typeset_sentence(step: Step, breaker: LineBreaker) -> InlineContent:
    if not step.inline:
        return [step.reason]
    content: InlineContent = []
    for text, key, _, _ in string.Formatter().parse(step.reason):
        content += [text, *(_typeset_value(step.inline[key], breaker) if key else ())]
    return content


def _typeset_value(value: object, breaker: LineBreaker) -> InlineContent:
    """Typeset a table cell or a value of `Step.inline`."""
    if isinstance(value, tuple):
        return [part for item in value for part in (", ", *_typeset_value(item, breaker))][1:]
    if isinstance(value, Equation):
        sides = map(breaker.typeset_inline, value.sides)
        return [join_boxes(RELATION_SIGNS[value.relation], sides)]
    if isinstance(value, sp.Basic):
        return [breaker.typeset_inline(value)]
    if isinstance(value, int | float):
        return [typeset_number(f"{value:.6g}" if isinstance(value, float) else str(value))]
    return [str(value)]
