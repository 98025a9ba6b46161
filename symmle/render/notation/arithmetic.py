"""The base printer: dispatch, and the notation of sums, products and powers."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple, Self

import sympy as sp

from symmle.render.notation.atoms import typeset_name, typeset_number, typeset_upright
from symmle.render.notation.boxes import (
    MINUS,
    PLUS,
    SPACE,
    THIN_SPACE,
    TIMES,
    UNARY_MINUS,
    Box,
    Precedence,
    add_subscript,
    add_superscript,
    build_call,
    build_fraction,
    build_row,
    build_square_root,
)
from symmle.render.notation.ordering import (
    BIG_OPERATORS,
    compute_factor_sort_key,
    has_minus_sign,
    is_reciprocal,
    order_terms,
    split_fraction,
)


class Segment(NamedTuple):
    """An operand between two possible line breaks. `box` includes its operator or punctuation."""

    expression: sp.Basic
    box: Box


@dataclass(frozen=True)
class ArithmeticPrinter:
    """A callable from an expression to a `Box`. It dispatches to ``_print_<class>``, like SymPy.

    Attributes
    ----------
    is_inline
        Whether fractions are written with a slash, as in a sentence or an exponent.
    indexed_symbols
        The symbols that denote the i-th observation, and so get the subscript i.
    aliases
        Subexpression -> the expression that is printed instead of it.
    """

    is_inline: bool = False
    indexed_symbols: frozenset[sp.Symbol] = frozenset()
    aliases: dict[sp.Basic, sp.Basic] = field(default_factory=dict)
    _cache: dict[object, Box] = field(default_factory=dict)

    def __call__(self, expression: sp.Basic) -> Box:
        return self.print_expanded(self.aliases.get(expression, expression))

    def print_expanded(self, expression: sp.Basic) -> Box:
        """Print a compound `expression` without its alias, but with those of its operands."""
        if not expression.args:
            expression = self.aliases.get(expression, expression)
        key = (expression, self.is_inline, self.indexed_symbols)
        if key not in self._cache:
            classes = type(expression).__mro__
            methods = (getattr(self, f"_print_{cls.__name__}", None) for cls in classes)
            self._cache[key] = next(filter(None, methods))(expression)
        return self._cache[key]

    def print_inline(self, expression: sp.Basic) -> Box:
        """Print `expression` for a sentence or a script, with slashes in its fractions."""
        return replace(self, is_inline=True)(expression)

    def print_left_factor(self, expression: sp.Basic) -> Box:
        """Print `expression` so that another factor can follow it without ambiguity."""
        return self(expression).as_operand(Precedence.QUOTIENT)

    def add_aliases(self, aliases: dict[sp.Basic, sp.Basic]) -> Self:
        """Return a copy of this printer that also uses `aliases`."""
        return replace(self, aliases=self.aliases | aliases, _cache={})

    def split_terms(self, expression: sp.Add) -> list[Segment]:
        """Return the terms of a sum in order, each printed with its leading sign."""
        segments: list[Segment] = []
        for term in order_terms(expression):
            is_negative = has_minus_sign(term) and term not in self.aliases
            box = self._typeset_unsigned(term) if is_negative else self(term)
            if segments or is_negative:
                sign = (MINUS if segments else UNARY_MINUS) if is_negative else PLUS
                box = build_row(sign, box.as_operand(Precedence.PREFIX_OPERATOR))
            segments.append(Segment(term, box))
        return segments

    def split_factors(self, expression: sp.Mul) -> list[Box]:
        """Return the factors of a product that spans several lines, with × before later ones."""
        first, *others = (
            self(factor).as_operand(Precedence.QUOTIENT)
            for factor in sorted(expression.args, key=compute_factor_sort_key)
        )
        return [build_row(first), *(build_row(TIMES, box) for box in others)]

    def _print_Basic(self, expression: sp.Basic) -> Box:
        if not expression.args:
            return typeset_upright(str(expression))
        return build_call(typeset_name(type(expression).__name__), *map(self, expression.args))

    def _print_Symbol(self, symbol: sp.Symbol) -> Box:
        box = typeset_name(symbol.name)
        return add_subscript(box, typeset_name("i")) if symbol in self.indexed_symbols else box

    def _print_Integer(self, value: sp.Integer) -> Box:
        return typeset_number(str(value))

    def _print_Float(self, value: sp.Float) -> Box:
        return typeset_number(f"{float(value):.6g}")

    _print_Infinity = _print_NegativeInfinity = _print_NaN = _print_Float

    def _print_Add(self, expression: sp.Add) -> Box:
        coefficients, bases = zip(*(term.as_coeff_Mul() for term in expression.args), strict=True)
        denominators = {coefficient.as_numer_denom()[1] for coefficient in coefficients}
        if len(denominators) == 1 and denominators != {1} and all(base.is_Atom for base in bases):
            (denominator,) = denominators
            numerator = expression * denominator
            return build_fraction(self(numerator), self(denominator), is_inline=self.is_inline)
        terms = self.split_terms(expression)
        return build_row(*(term.box for term in terms), precedence=Precedence.SUM)

    def _print_Mul(self, expression: sp.Expr) -> Box:
        box = self._typeset_unsigned(expression)
        if has_minus_sign(expression):
            operand = box.as_operand(Precedence.PREFIX_OPERATOR)
            return build_row(UNARY_MINUS, operand, precedence=Precedence.SUM)
        return box

    _print_Rational = _print_Mul

    def _print_Pow(self, expression: sp.Pow) -> Box:
        base, exponent = expression.args
        if is_reciprocal(expression):
            return self._typeset_unsigned(expression)
        if exponent.is_Integer and (alias := self.aliases.get(base, base)).is_Pow and base.is_Atom:
            return self(alias**exponent)
        if exponent == sp.S.Half:
            return build_square_root(self(base))
        return add_superscript(self(base).as_operand(Precedence.ATOM), self.print_inline(exponent))

    def _typeset_unsigned(self, product: sp.Expr) -> Box:
        """Print `product` without its sign, as a fraction followed by tall factors such as sums."""
        numerator, denominator = split_fraction(product, self.aliases)
        if not denominator:
            return self._typeset_factors(numerator)
        denominator_box = self._typeset_factors(denominator)
        fraction = build_fraction(
            self._typeset_factors(numerator), denominator_box, is_inline=self.is_inline
        )
        tall_indices = [
            i for i, factor in enumerate(numerator) if self(factor).is_tall and not factor.is_Add
        ]
        if (
            self.is_inline
            or not tall_indices
            or any(factor.has(*self.indexed_symbols, *BIG_OPERATORS) for factor in denominator)
        ):
            return fraction
        leading, trailing = numerator[: tall_indices[0]], numerator[tall_indices[0] :]
        coefficient = build_fraction(self._typeset_factors(leading), denominator_box)
        trailing_box = self._typeset_factors(trailing).as_operand(Precedence.PREFIX_OPERATOR)
        precedence = min(Precedence.QUOTIENT, trailing_box.precedence)
        box = build_row(coefficient, SPACE, trailing_box, precedence=precedence)
        return replace(box, text=fraction.text)

    def _typeset_factors(self, factors: list[sp.Expr]) -> Box:
        if len(factors) <= 1:
            return self(factors[0]) if factors else typeset_number("1")
        boxes = [self.print_left_factor(factor) for factor in factors[:-1]]
        boxes.append(self(factors[-1]).as_operand(Precedence.PREFIX_OPERATOR))
        parts = boxes[:1]
        for left, right in pairwise(boxes):
            parts += [_choose_factor_separator(left, right), right]
        return build_row(*parts, precedence=min(Precedence.PRODUCT, boxes[-1].precedence))


def _choose_factor_separator(left: Box, right: Box) -> Box:
    """Return the dot or the space that separates the adjacent factors `left` and `right`."""
    if right.text[0].isdigit():
        return Box(r" \cdot ", "·", 0.73)
    if right.tex.startswith(r"\mathrm") or left.tex.startswith(r"\mathrm") or left.tex[-1] == "!":
        return THIN_SPACE
    is_juxtaposed = left.text.isdigit() and not right.is_tall and not right.text[1:2].isalpha()
    return Box(" ", "" if is_juxtaposed else " ", SPACE.width * (len(right.text) > 2))
