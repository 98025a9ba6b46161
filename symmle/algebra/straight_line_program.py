"""Symbolic linear algebra as a straight-line program, with symbols for large intermediates."""

from collections.abc import Callable
from itertools import product

import sympy as sp

from symmle.algebra.simplification.factoring import (
    count_nodes,
    factor_expression,
    simplify_by_factoring,
)

Definitions = tuple[tuple[sp.Symbol, sp.Expr], ...]

_MAX_INLINE_NODE_COUNT = 30
"""A larger value is replaced by a symbol, so that later expressions stay small."""
_MAX_SHORTENED_NODE_COUNT = 400
"""A larger value is too slow to factor."""


def format_entry_name(letter: str, *index: int) -> str:
    """Return the name of the entry at the 0-based `index`, numbered from 1: L_21, or L_12_1."""
    return f"{letter}_" + ("" if max(index) < 9 else "_").join(str(i + 1) for i in index)


def inline_definitions(expression: sp.Expr, definitions: Definitions) -> sp.Expr:
    """Return `expression` with `definitions` substituted, each shortened if it is small."""
    values: dict[sp.Symbol, sp.Expr] = {}
    for symbol, definition in definitions:
        values[symbol] = simplify_if_small(definition.xreplace(values))
    return expression.xreplace(values)


def simplify_if_small(value: sp.Expr) -> sp.Expr:
    """Return `simplify_by_factoring(value)`, or `value` if it is too large to factor."""
    return simplify_by_factoring(value) if count_nodes(value) < _MAX_SHORTENED_NODE_COUNT else value


class StraightLineProgram:
    """A sequence of assignments, whose symbols come from `create_symbol(name)`.

    Small values stay inline, so that their common terms can cancel.
    """

    def __init__(self, create_symbol: Callable[[str], sp.Symbol]) -> None:
        self._create_symbol = create_symbol
        self._values: dict[sp.Symbol, sp.Expr] = {}

    def define_symbol(self, name: str, value: sp.Expr) -> sp.Symbol:
        """Assign `value` to a new symbol called `name`, and return the symbol."""
        symbol = self._create_symbol(name)
        self._values[symbol] = value
        return symbol

    def define_if_large(self, name: str, value: sp.Expr) -> sp.Expr:
        """Return `value` if it is small after shortening, and else a new symbol assigned to it."""
        if value.free_symbols.isdisjoint(self._values):
            value = simplify_if_small(value)
        return (
            value
            if count_nodes(value) <= _MAX_INLINE_NODE_COUNT
            else self.define_symbol(name, value)
        )

    def collect_definitions(self, *results: sp.Expr) -> Definitions:
        """Return the assignments on which `results` depend, in topological order."""
        needed = set().union(*(result.free_symbols for result in results))
        for symbol, value in reversed(self._values.items()):
            if symbol in needed:
                needed |= value.free_symbols
        return tuple(item for item in self._values.items() if item[0] in needed)

    def decompose_ldl(self, matrix: sp.Matrix) -> tuple[sp.Matrix, list[sp.Expr]]:
        """Return L and the diagonal of D, where the symmetric `matrix` is L D Lᵀ."""
        lower, pivots = sp.eye(matrix.rows), []
        schur_complement = matrix.as_mutable()
        for j in range(matrix.rows):
            pivots.append(self.define_if_large(format_entry_name("D", j), schur_complement[j, j]))
            for i in range(j + 1, matrix.rows):
                lower[i, j] = self.define_if_large(
                    format_entry_name("L", i, j), schur_complement[i, j] / pivots[j]
                )
                for k in range(j + 1, i + 1):
                    update = schur_complement[i, k] - lower[i, j] * lower[k, j] * pivots[j]
                    schur_complement[i, k] = self.define_if_large(
                        format_entry_name("R", i, k, j), update
                    )
        return lower, pivots

    def compute_determinant(self, matrix: sp.Matrix) -> sp.Expr:
        """Return the determinant of a symmetric `matrix` as a product, whose logarithm splits."""
        return factor_expression(sp.Mul(*self.decompose_ldl(matrix)[1]))

    def invert_matrix(self, matrix: sp.Matrix) -> sp.Matrix:
        """Return the inverse of a symmetric `matrix`, by Takahashi's recurrence on L and D."""
        lower, pivots = self.decompose_ldl(matrix)
        inverse = sp.zeros(matrix.rows)
        for i, j in product(reversed(range(matrix.rows)), repeat=2):
            if j >= i:
                inner_product = sum(lower[k, i] * inverse[k, j] for k in range(i + 1, matrix.rows))
                entry = int(i == j) / pivots[i] - inner_product
                inverse[i, j] = inverse[j, i] = self.define_if_large(
                    format_entry_name("K", i, j), entry
                )
        return inverse
