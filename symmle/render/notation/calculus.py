"""The notation of derivatives, integrals, indexed sums and products, and limits."""

import sympy as sp

from symmle.render.notation.arithmetic import ArithmeticPrinter
from symmle.render.notation.atoms import typeset_name, typeset_upright
from symmle.render.notation.boxes import (
    SPACE,
    THIN_SPACE,
    Box,
    Precedence,
    add_limits,
    add_subscript,
    add_superscript,
    build_fraction,
    build_relation_sign,
    build_row,
    join_boxes,
)

SUM_SIGN = Box(r"\sum", "Σ", 1.62, is_tall=True)
PRODUCT_SIGN = Box(r"\prod", "Π", 1.45, is_tall=True)
_INTEGRAL_SIGN = Box(r"\int", "∫", 1.17, is_tall=True)
_PARTIAL_SIGN = Box(r"\partial", "∂", 0.59)
_INDEX_EQUALS = Box("=", "=", 0.8)
_MAX_NUMERATOR_WIDTH = 6
"""In ems. A wider operand follows the derivative's fraction, and is not in its numerator."""


class CalculusPrinter(ArithmeticPrinter):
    """Extends the base printer with the operators of calculus."""

    def _print_Derivative(self, derivative: sp.Derivative) -> Box:
        def add_order(box: Box, order: sp.Expr) -> Box:
            if order == 1:
                return box
            return add_superscript(box.as_operand(Precedence.ATOM), self(order))

        numerator = add_order(_PARTIAL_SIGN, derivative.derivative_count)
        differentials = [
            build_row(_PARTIAL_SIGN, add_order(self(variable), order))
            for variable, order in derivative.variable_count
        ]
        denominator = join_boxes(THIN_SPACE, differentials, Precedence.ATOM)
        operand = self(derivative.expr)
        is_short = operand.precedence == Precedence.ATOM and operand.width < _MAX_NUMERATOR_WIDTH
        if derivative.expr.is_Atom or is_short:
            numerator = build_row(numerator, operand)
            return build_fraction(numerator, denominator, is_inline=self.is_inline)
        operator = build_fraction(numerator, denominator, is_inline=self.is_inline)
        return self._typeset_prefix_operator(operator, derivative.expr)

    def _print_Integral(self, integral: sp.Integral) -> Box:
        box = self(integral.function).as_operand(Precedence.PREFIX_OPERATOR)
        for variable, *limits in integral.limits:
            operator = add_limits(_INTEGRAL_SIGN, *map(self.print_inline, limits))
            box = build_row(operator, SPACE, box, THIN_SPACE, typeset_name("d"), self(variable))
        return box.copy_with_precedence(Precedence.PREFIX_OPERATOR)

    def _print_Sum(self, expression: sp.Sum | sp.Product) -> Box:
        sign = SUM_SIGN if isinstance(expression, sp.Sum) else PRODUCT_SIGN
        operators = [
            add_limits(sign, join_boxes(_INDEX_EQUALS, map(self, (index, lower))), self(upper))
            for index, lower, upper in reversed(expression.limits)
        ]
        return self._typeset_prefix_operator(join_boxes(SPACE, operators), expression.function)

    _print_Product = _print_Sum

    def _print_Limit(self, limit: sp.Limit) -> Box:
        operand, variable, point, _ = limit.args
        script = join_boxes(build_relation_sign(r"\to", "→"), [self(variable), self(point)])
        return self._typeset_prefix_operator(add_subscript(typeset_upright("lim"), script), operand)

    def _typeset_prefix_operator(self, operator: Box, operand: sp.Basic) -> Box:
        box = self(operand).as_operand(Precedence.PREFIX_OPERATOR)
        return build_row(operator, SPACE, box, precedence=Precedence.PREFIX_OPERATOR)
