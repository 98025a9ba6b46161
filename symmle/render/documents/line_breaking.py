"""Line breaking of equations.

A long sum is broken between its terms, a subexpression that cannot be broken is replaced by an
alias and defined afterwards, and a large matrix is listed entry by entry. All widths in this
module are fractions of the line width.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import sympy as sp

from symmle.algebra.reductions import Reduction
from symmle.render.notation.arithmetic import Segment
from symmle.render.notation.boxes import Box, build_row
from symmle.render.notation.ordering import is_reciprocal
from symmle.render.notation.printer import (
    MAX_ROW_COUNT,
    RELATION_SIGNS,
    MatrixEntry,
    NotationPrinter,
)
from symmle.steps import Equation, Mean, SampleProduct


class AlignedLine(NamedTuple):
    """One line of a display, split at its alignment point."""

    left: Box
    right: Box


Display = list[AlignedLine]
"""Displayed equations that share one alignment point."""
WidthMeasure = Callable[[Box], float]
"""Returns the width of a box in an output format, as a fraction of the line width."""

_MAX_LEFT_SIDE_WIDTH = 0.35
"""A wider left side would leave too little for the right, so it is broken like the other sides."""
_MAX_INLINE_WIDTH = 0.55
"""A wider formula in a sentence gets an alias."""
_MAX_MATRIX_WIDTH = 0.8
"""A wider matrix is listed entry by entry."""
_MIN_ALIASED_WIDTH = 0.12
"""A narrower subexpression is not worth an alias."""
_MIN_SAVING, _MIN_SAVING_ON_OVERFLOW = 1.0, 0.15
"""The width that an alias for a repeated subexpression must save: less if a side overflows."""

_CONTINUATION_INDENT = Box(r"\quad", "   ", 1.25)
_BREAKABLE_TYPES = (sp.Add, sp.MatrixBase, sp.Piecewise)


@dataclass
class LineBreaker:
    """Fits the formulas of one step to the line width, and records the aliases that this needs.

    Attributes
    ----------
    printer
        Replaced by an extended copy whenever an alias is introduced.
    measure_width
        The output format's measure of a box.
    get_alias_name
        Returns the name for a subexpression, which is the same throughout the document.
    bound_symbols
        The symbols over which a sum or an integral may run. An alias takes them as arguments.
    """

    printer: NotationPrinter
    measure_width: WidthMeasure
    get_alias_name: Callable[[sp.Basic], str]
    bound_symbols: frozenset[sp.Symbol]

    def typeset_inline(self, expression: sp.Basic) -> Box:
        """Typeset `expression` for a sentence or a table cell, by an alias if it is too wide."""
        box = self.printer.print_inline(expression)
        if not expression.args or self.measure_width(box) <= _MAX_INLINE_WIDTH:
            return box
        self._add_alias(expression.base if is_reciprocal(expression) else expression)
        return self.printer.print_inline(expression)

    def typeset_equations(self, equations: Iterable[Equation]) -> list[Display]:
        """Return the displays of `equations`."""
        equations = [part for equation in equations for part in self._split_matrix(equation)]
        self._add_aliases_for_repeats([side for equation in equations for side in equation.sides])
        return self._merge_displays(map(self._break_equation, equations))

    def typeset_definitions(self) -> list[Display]:
        """Return the definition of each alias, including aliases that the definitions need."""
        definitions: dict[sp.Basic, list[Display]] = {}
        while pending := [
            (expression, alias)
            for expression, alias in self.printer.aliases.items()
            if expression.args and alias not in definitions
        ]:
            for expression, alias in pending:
                equations = self._split_matrix(Equation((alias, expression)))
                definitions[alias] = [self._break_equation(equation) for equation in equations]
        aliases = sorted(definitions, key=lambda alias: (len(alias.name), alias.name))
        return self._merge_displays(display for alias in aliases for display in definitions[alias])

    def _add_alias(self, expression: sp.Basic) -> None:
        name, printer = self.get_alias_name(expression), self.printer
        symbols = _find_unreduced_symbols(expression)
        arguments = sorted((x for x in symbols if x in self.bound_symbols or x.is_Indexed), key=str)
        if len(arguments) > 1 and set(arguments) <= {*printer.variables, *printer.known}:
            # The subscript i is shorter than the list of an observation's values.
            printer, arguments = replace(printer, known=(*printer.known, sp.Symbol(name))), []
        alias = sp.Function(name)(*arguments) if arguments else sp.Symbol(name)
        self.printer = printer.add_aliases({expression: alias})

    def _add_aliases_for_repeats(self, sides: Sequence[sp.Basic]) -> None:
        """Eliminate the common subexpressions of `sides`, greedily by the width that is saved."""
        while True:
            counts = Counter(node for side in sides for node in self._iterate_descendants(side))
            savings = {
                node: (count - 1) * (self._measure_expression(node) - _MIN_ALIASED_WIDTH)
                for node, count in counts.items()
            }
            best_node = max(savings, key=savings.__getitem__, default=None)
            has_overflow = any(self._measure_expanded(side) > 1 for side in sides)
            min_saving = _MIN_SAVING_ON_OVERFLOW if has_overflow else _MIN_SAVING
            if best_node is None or savings[best_node] < min_saving:
                return
            self._add_alias(best_node)

    def _measure_expression(self, expression: sp.Basic) -> float:
        return self.measure_width(self.printer(expression))

    def _measure_expanded(self, expression: sp.Basic) -> float:
        return self.measure_width(self.printer.print_expanded(expression))

    def _iterate_operands(self, expression: sp.Basic) -> Iterator[sp.Basic]:
        """Yield the compound operands of `expression` that have no alias yet."""
        for argument in expression.args:
            if isinstance(argument, sp.Indexed | sp.IndexedBase | sp.MatrixSymbol):
                continue
            if not isinstance(argument, sp.Expr) or is_reciprocal(argument):
                yield from self._iterate_operands(argument)
            elif argument.args and argument not in self.printer.aliases:
                yield argument

    def _iterate_descendants(self, expression: sp.Basic) -> Iterator[sp.Basic]:
        for operand in self._iterate_operands(expression):
            yield operand
            yield from self._iterate_descendants(operand)

    def _split_matrix(self, equation: Equation) -> list[Equation]:
        """Return one equation per entry if a matrix is too large, and otherwise ``[equation]``."""
        matrices = [side for side in equation.sides if isinstance(side, sp.MatrixBase)]
        if all(
            matrix.rows <= MAX_ROW_COUNT and self._measure_expanded(matrix) <= _MAX_MATRIX_WIDTH
            for matrix in matrices
        ):
            return [equation]
        if len(equation.sides) == 1:
            equation = Equation((sp.Symbol(self.get_alias_name(matrices[0])), matrices[0]))
        label, (row_count, column_count) = equation.sides[0], matrices[0].shape
        is_symmetric = label not in matrices and all(matrix == matrix.T for matrix in matrices)

        def get_entry(side: sp.Basic, i: int, j: int) -> sp.Basic:
            if side in matrices:
                return side[i, j]
            indices = (i + 1, j + 1) if min(row_count, column_count) > 1 else (i + j + 1,)
            return side if side == 0 else MatrixEntry(side, *map(sp.Integer, indices))

        def build_entry_equation(i: int, j: int) -> Equation:
            transposed = [get_entry(label, j, i)] if is_symmetric and i != j else []
            left_side, *right_sides = (get_entry(side, i, j) for side in equation.sides)
            return Equation((left_side, *transposed, *right_sides), equation.relation)

        return [
            build_entry_equation(i, j)
            for i in range(row_count)
            for j in range(i if is_symmetric else 0, column_count)
        ]

    def _break_equation(self, equation: Equation) -> Display:
        """Fill lines greedily with the sides of `equation`, aligned at its first relation."""
        relation = RELATION_SIGNS[equation.relation]
        left, sides = self.printer.print_expanded(equation.sides[0]), equation.sides[1:]
        if not sides or self.measure_width(left) > _MAX_LEFT_SIDE_WIDTH:
            left, sides = Box(), equation.sides
        available_width = 1 - self.measure_width(left)
        prefix_width = self.measure_width(build_row(relation, _CONTINUATION_INDENT)) / 2
        lines: list[Box] = []

        def try_append(box: Box) -> bool:
            """Append `box` to the last line if it fits, and return whether it did."""
            if not lines or "\n" in lines[-1].text:
                return False
            extended_line = build_row(lines[-1], box)
            if self.measure_width(extended_line) > available_width:
                return False
            lines[-1] = extended_line
            return True

        for side in sides:
            prefix = relation if lines or left.tex else Box()
            first_box, *other_boxes = self._break_side(side, available_width - prefix_width)
            if other_boxes or not try_append(build_row(prefix, first_box)):
                lines.append(build_row(prefix, first_box))
            for box in other_boxes:
                if not try_append(box):
                    lines.append(build_row(_CONTINUATION_INDENT, box))
        return [AlignedLine(Box() if index else left, line) for index, line in enumerate(lines)]

    def _break_side(self, side: sp.Basic, max_width: float) -> list[Box]:
        """Split `side` into boxes of at most `max_width`, and add the aliases that this needs."""
        while self.measure_width(unbroken := self.printer.print_expanded(side)) > max_width:
            segments = self.printer.split_segments(side) or [Segment(side, unbroken)]
            too_wide = next(
                (operand for operand, box in segments if self.measure_width(box) > max_width), None
            )
            if too_wide is None:
                return [segment.box for segment in segments]
            if (candidate := self._find_alias_candidate(too_wide)) is not None:
                self._add_alias(candidate)
            elif (
                too_wide != side
                and isinstance(too_wide, sp.Expr)
                and too_wide not in self.printer.aliases
                and not is_reciprocal(too_wide)
            ):
                self._add_alias(too_wide)
            else:
                return self.printer.split_factors(side) if side.is_Mul else [unbroken]
        return [unbroken]

    def _find_alias_candidate(self, expression: sp.Basic) -> sp.Basic | None:
        """Descend through the widest operands, to one that can be broken in its definition."""
        widths = {
            operand: self._measure_expression(operand)
            for operand in self._iterate_operands(expression)
        }
        widest = max(widths, key=widths.__getitem__, default=None)
        if widest is None or widths[widest] < _MIN_ALIASED_WIDTH:
            return None
        if isinstance(widest, _BREAKABLE_TYPES):
            return widest
        inner = self._find_alias_candidate(widest)
        is_dominant = inner is not None and self._measure_expression(inner) > widths[widest] / 2
        return inner if is_dominant else widest

    def _merge_displays(self, displays: Iterable[Display]) -> list[Display]:
        """Merge consecutive displays where they fit the line with a common alignment point."""
        merged: list[Display] = []
        for display in displays:
            lines = merged[-1] + display if merged else []
            columns = zip(*lines, strict=True)
            if lines and sum(max(map(self.measure_width, column)) for column in columns) <= 1:
                merged[-1] = lines
            else:
                merged.append(display)
        return merged


def _find_unreduced_symbols(expression: sp.Basic) -> set[sp.Symbol]:
    """Return the free symbols that occur outside every reduction over the sample."""
    if isinstance(expression, (Reduction, Mean, SampleProduct)):
        return set()
    if expression.is_Indexed:
        return {expression}
    symbols = set().union(*map(_find_unreduced_symbols, expression.args)) or {expression}
    return symbols & set(expression.free_symbols)
