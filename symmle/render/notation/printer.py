"""The complete printer, which adds functions, matrices, conditions and sample statistics."""

from dataclasses import dataclass, replace

import sympy as sp
from sympy.core.function import AppliedUndef

from symmle.render.notation.arithmetic import Segment
from symmle.render.notation.atoms import typeset_name, typeset_number, typeset_text, typeset_upright
from symmle.render.notation.boxes import (
    COMMA,
    SPACE,
    Accent,
    Box,
    Precedence,
    add_accent,
    add_delimiters,
    add_subscript,
    add_superscript,
    build_call,
    build_cases,
    build_delimiter,
    build_matrix,
    build_relation_sign,
    build_row,
    join_boxes,
)
from symmle.render.notation.calculus import PRODUCT_SIGN, SUM_SIGN, CalculusPrinter
from symmle.render.notation.ordering import has_minus_sign
from symmle.steps import Indicator

RELATION_SIGNS = {
    "=": build_relation_sign("=", "="),
    "<": build_relation_sign("<", "<"),
    ">": build_relation_sign(">", ">"),
    "<=": build_relation_sign(r"\le", "≤"),
    ">=": build_relation_sign(r"\ge", "≥"),
    "!=": build_relation_sign(r"\ne", "≠"),
    "~": build_relation_sign(r"\sim", "~"),
    "≈": build_relation_sign(r"\approx", "≈"),
    "∝": build_relation_sign(r"\propto", "∝"),
    "→": build_relation_sign(r"\to", "→"),
    "∈": build_relation_sign(r"\in", "∈"),
}
"""`Equation.relation` -> its symbol."""
MAX_ROW_COUNT = 8
"""The most rows in a matrix or a piecewise definition, which cannot be broken across pages."""

# These tables are keyed by the name of the SymPy class.
_FUNCTION_NAMES = {
    "gamma": "Γ",
    "lowergamma": "γ",
    "uppergamma": "Γ",
    "zeta": "ζ",
    "beta": "B",
    "LambertW": "W",
    "Variance": "Var",
    "Max": "max",
    "Min": "min",
    "And": "all",
    "Or": "any",
    "sign": "sgn",
    "Heaviside": "H",
    "DiracDelta": "δ",
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
}
_SUBSCRIPTED_FUNCTION_NAMES = {
    "besseli": "I",
    "besselj": "J",
    "besselk": "K",
    "bessely": "Y",
    "expint": "E",
    "polylog": "Li",
}
"""The functions whose first argument, the order, is printed as a subscript."""
_DELIMITERS = {"floor": "⌊⌋", "ceiling": "⌈⌉", "Tuple": "()", "FiniteSet": "{}"}

_CONSTANT_NAMES = {sp.pi: "π", sp.E: "e", sp.EulerGamma: "γ_E", sp.I: "i"}
_MAX_EXPONENT_WIDTH = 7.0
"""In ems. A wider exponent is hard to read as a superscript, so it is printed as exp(...)."""


class MatrixEntry(sp.Basic):
    """``MatrixEntry(matrix, *indices)``, which is printed with the indices as a subscript."""


@dataclass(frozen=True)
class NotationPrinter(CalculusPrinter):
    """Prints any expression of a derivation in textbook notation.

    The symbols in `variables` and `known` get the subscript i inside a reduction over the sample.
    """

    variables: tuple[sp.Symbol, ...] = ()
    known: tuple[sp.Symbol, ...] = ()

    def print_left_factor(self, expression: sp.Basic) -> Box:
        box = self(expression)
        if isinstance(expression, sp.log) and box.precedence == Precedence.PREFIX_OPERATOR:
            return build_call(typeset_upright("log"), self(expression.args[0]))
        return super().print_left_factor(expression)

    def split_segments(self, expression: sp.Basic) -> list[Segment]:
        """Return the operands between which a line may break, or [] if there are none."""
        if expression.is_Add:
            return self.split_terms(expression)
        class_name, separator = type(expression).__name__, typeset_text(", ")
        if class_name == "Piecewise":
            function, delimiters, separator = Box(), "{}", typeset_text("; ")
        elif class_name in ("Tuple", "FiniteSet"):
            function, delimiters = Box(), _DELIMITERS[class_name]
        elif class_name in ("Max", "Min", "And", "Or"):
            function, delimiters = typeset_upright(_FUNCTION_NAMES[class_name]), "()"
        else:
            return []
        if class_name == "Piecewise":
            boxes = [
                build_row(self(value), typeset_text(" "), self._typeset_condition(condition))
                for value, condition in expression.args
            ]
        else:
            boxes = [self(argument) for argument in expression.args]
        opening, closing = map(build_delimiter, delimiters)
        boxes[0] = build_row(function, opening, boxes[0])
        terminators = [separator] * (len(boxes) - 1) + [closing]
        return list(map(Segment, expression.args, map(build_row, boxes, terminators)))

    # Functions

    def _print_Basic(self, expression: sp.Basic) -> Box:
        class_name, arguments = type(expression).__name__, expression.args
        if class_name == "Abs":
            return add_delimiters(self(self._normalize_sign(arguments[0])), "||")
        if class_name in ("cos", "cosh"):
            return build_call(typeset_upright(class_name), self(self._normalize_sign(arguments[0])))
        if class_name == "atan2":
            return build_call(typeset_upright(class_name), *map(self, arguments))
        if expression in _CONSTANT_NAMES:
            return typeset_name(_CONSTANT_NAMES[expression])
        if class_name in _DELIMITERS:
            return add_delimiters(join_boxes(COMMA, map(self, arguments)), _DELIMITERS[class_name])
        if class_name in _SUBSCRIPTED_FUNCTION_NAMES:
            order, argument = arguments
            function = typeset_name(_SUBSCRIPTED_FUNCTION_NAMES[class_name])
            return build_call(add_subscript(function, self.print_inline(order)), self(argument))
        if class_name in _FUNCTION_NAMES:
            return build_call(typeset_name(_FUNCTION_NAMES[class_name]), *map(self, arguments))
        return super()._print_Basic(expression)

    def _print_Pow(self, expression: sp.Pow) -> Box:
        base, exponent = expression.args
        if exponent.is_even and exponent.is_Integer:
            expression = sp.Pow(self._normalize_sign(base), exponent, evaluate=False)
        return super()._print_Pow(expression)

    def _normalize_sign(self, argument: sp.Expr) -> sp.Expr:
        """Return x - μ for μ - x, where x is a variable and the function of `argument` is even."""
        data_terms = [term for term in sp.Add.make_args(argument) if term.has(*self.variables)]
        is_reversed = argument.is_Add and data_terms and all(map(has_minus_sign, data_terms))
        can_negate = argument not in self.aliases and not argument.as_coeff_Add()[0]
        return -argument if is_reversed and can_negate else argument

    def _print_log(self, expression: sp.log) -> Box:
        function, argument = typeset_upright("log"), expression.args[0]
        box, printed_argument = self(argument), self.aliases.get(argument, argument)
        if isinstance(printed_argument, sp.Atom | sp.Indexed | AppliedUndef) and not box.is_tall:
            operand = box.as_operand(Precedence.ATOM)
            return build_row(function, SPACE, operand, precedence=Precedence.PREFIX_OPERATOR)
        return build_call(function, box).copy_with_precedence(Precedence.POWER)

    def _print_exp(self, expression: sp.exp) -> Box:
        exponent = self.print_inline(expression.exp)
        if exponent.width > _MAX_EXPONENT_WIDTH or expression.exp.has(sp.exp) or exponent.is_tall:
            return build_call(typeset_upright("exp"), self(expression.exp))
        return add_superscript(typeset_name("e"), exponent)

    def _print_loggamma(self, expression: sp.loggamma) -> Box:
        gamma = build_call(typeset_name("Γ"), self(expression.args[0]))
        return build_row(typeset_upright("log"), SPACE, gamma, precedence=Precedence.PRODUCT)

    def _print_polygamma(self, expression: sp.polygamma) -> Box:
        order, argument = expression.args
        if order in (0, 1, 2, 3):
            return build_call(typeset_name("ψ" + "′" * order), self(argument))
        function = add_superscript(typeset_name("ψ"), add_delimiters(self.print_inline(order)))
        return build_call(function, self(argument))

    def _print_factorial(self, expression: sp.factorial) -> Box:
        argument = self(expression.args[0]).as_operand(Precedence.ATOM)
        return build_row(argument, Box("!", "!", 0.28), precedence=Precedence.POWER)

    def _print_binomial(self, expression: sp.binomial) -> Box:
        n, k = map(self, expression.args)
        tex, text = rf"\binom{{{n.tex}}}{{{k.tex}}}", f"C({n.text}, {k.text})"
        return Box(tex, text, max(n.width, k.width) + 1.5, is_tall=True)

    # Matrices

    def _print_Indexed(self, expression: sp.Indexed) -> Box:
        return self._print_MatrixEntry(MatrixEntry(expression.base.label, *expression.indices))

    def _print_MatrixEntry(self, entry: MatrixEntry) -> Box:
        matrix, *indices = entry.args
        boxes = [self.print_inline(index) for index in indices]
        are_single_characters = all(len(box.text.rstrip("′")) == 1 for box in boxes)
        separator = Box() if are_single_characters else Box(",", ",", 0.3)
        script = join_boxes(separator, boxes, min(box.precedence for box in boxes))
        if isinstance(matrix, AppliedUndef) and matrix.name not in _FUNCTION_NAMES:
            function = add_subscript(typeset_name(matrix.name), script)
            return build_call(function, *map(self, matrix.args))
        return add_subscript(self(matrix).as_operand(Precedence.ATOM), script)

    def _print_MatrixBase(self, matrix: sp.MatrixBase) -> Box:
        rows = [[self(entry) for entry in row] for row in matrix.tolist()]
        if self.is_inline or not all(matrix.shape):
            row_boxes = (join_boxes(COMMA, row) for row in rows)
            return add_delimiters(join_boxes(Box("; ", "; ", 0.45), row_boxes))
        return build_matrix(rows)

    _print_ImmutableDenseMatrix = _print_MatrixBase

    def _print_MatrixSymbol(self, matrix: sp.MatrixSymbol) -> Box:
        return typeset_name(matrix.name)

    def _print_MatMul(self, product: sp.MatMul) -> Box:
        return join_boxes(SPACE, map(self.print_left_factor, product.args), Precedence.PRODUCT)

    def _print_MatPow(self, power: sp.MatPow) -> Box:
        base = self(power.base).as_operand(Precedence.ATOM)
        return add_superscript(base, self.print_inline(power.exp))

    def _print_Determinant(self, expression: sp.Expr) -> Box:
        operator, operand = typeset_upright("det"), self(expression.args[0])
        operand = operand.as_operand(Precedence.POWER)
        return build_row(operator, SPACE, operand, precedence=Precedence.PREFIX_OPERATOR)

    def _print_Trace(self, expression: sp.Expr) -> Box:
        return build_call(typeset_upright("tr"), self(expression.args[0]))

    # Conditions

    def _print_Relational(self, relation: sp.Rel) -> Box:
        sign = RELATION_SIGNS[relation.rel_op.replace("==", "=")]
        return join_boxes(sign, map(self, relation.args))

    def _print_Contains(self, relation: sp.Contains) -> Box:
        return join_boxes(RELATION_SIGNS["∈"], map(self, relation.args))

    def _print_And(self, conjunction: sp.And) -> Box:
        operands = (
            add_delimiters(self(operand)) if isinstance(operand, sp.Or) else self(operand)
            for operand in conjunction.args
        )
        return join_boxes(typeset_text(" and "), operands)

    def _print_Or(self, disjunction: sp.Or) -> Box:
        return join_boxes(typeset_text(" or "), map(self, disjunction.args))

    def _print_Interval(self, interval: sp.Interval) -> Box:
        delimiters = ("(" if interval.left_open else "[") + (")" if interval.right_open else "]")
        return add_delimiters(join_boxes(COMMA, map(self, interval.args[:2])), delimiters)

    def _print_Piecewise(self, expression: sp.Piecewise) -> Box:
        (first_value, first_condition), *other_branches = branches = expression.args
        if first_value == 1 and other_branches == [(0, sp.true)]:
            return self(Indicator(first_condition))
        if self.is_inline or len(branches) > MAX_ROW_COUNT:
            return build_row(*(segment.box for segment in self.split_segments(expression)))
        return build_cases(
            [(self(value), self._typeset_condition(condition)) for value, condition in branches]
        )

    def _typeset_condition(self, condition: sp.Basic) -> Box:
        if condition == sp.true:
            return typeset_text("otherwise")
        return build_row(typeset_text("if "), self.print_inline(condition))

    # Statistics

    def _typeset_reduction(self, operator: Box, reduction: sp.Expr) -> Box:
        printer = replace(self, indexed_symbols=frozenset(self.variables + self.known))
        return printer._typeset_prefix_operator(operator, reduction.args[0])

    def _print_Total(self, total: sp.Expr) -> Box:
        return self._typeset_reduction(replace(SUM_SIGN, is_tall=not self.is_inline), total)

    def _print_SampleProduct(self, product: sp.Expr) -> Box:
        return self._typeset_reduction(replace(PRODUCT_SIGN, is_tall=not self.is_inline), product)

    def _print_SampleMinimum(self, minimum: sp.Expr) -> Box:
        return self._typeset_reduction(typeset_upright("min"), minimum)

    def _print_SampleMaximum(self, maximum: sp.Expr) -> Box:
        return self._typeset_reduction(typeset_upright("max"), maximum)

    def _print_Median(self, median: sp.Expr) -> Box:
        return self._typeset_reduction(Box(r"\mathop{\mathrm{median}}", "median", 3.4), median)

    def _print_Mean(self, mean: sp.Expr) -> Box:
        box = replace(self, indexed_symbols=frozenset())(mean.args[0])
        if mean.args[0].is_Symbol:
            return add_accent(box, Accent.BAR)
        return Box(rf"\overline{{{box.tex}}}", f"mean({box.text})", box.width, is_tall=box.is_tall)

    def _print_Hat(self, estimate: sp.Expr) -> Box:
        return add_accent(self(estimate.args[0]), Accent.HAT)

    def _print_ExpectedValue(self, expectation: sp.Expr) -> Box:
        printer = replace(self, indexed_symbols=self.indexed_symbols - set(self.variables))
        return build_call(typeset_upright("E"), printer(expectation.args[0]), delimiters="[]")

    def _print_Family(self, family: sp.Expr) -> Box:
        label, *parameters = family.args
        return build_call(typeset_upright(label.name), *map(self.print_inline, parameters))

    def _print_Probability(self, probability: sp.Expr) -> Box:
        return build_call(typeset_upright("P"), self(probability.args[0]))

    def _print_Indicator(self, indicator: sp.Expr) -> Box:
        bold_one = replace(typeset_number("1"), tex=r"\mathbf{1}", width=0.58)
        return build_call(bold_one, self.print_inline(indicator.args[0]), delimiters="[]")
