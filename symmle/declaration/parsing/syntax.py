"""The tokenizer and the recursive-descent parser, from text to a syntax tree without evaluation."""

import re
from enum import Enum
from typing import NamedTuple, NoReturn

from symmle.declaration.parsing.size_limits import MAX_DEPTH, MAX_LENGTH
from symmle.errors import ModelError

KEYWORDS = ("and", "or", "not")
_COMPARISONS = ("<", "<=", ">", ">=", "==", "=", "!=")

_ASCII_EQUIVALENTS = str.maketrans(
    dict.fromkeys("−–", "-")
    | dict.fromkeys("×·⋅∗", "*")
    | dict(zip("₀₁₂₃₄₅₆₇₈₉", "0123456789", strict=True))
    | {"÷": "/", "≤": "<=", "≥": ">=", "≠": "!=", "∞": "oo"}
)
_SUPERSCRIPT_EXPONENT = re.compile("⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_OPERATOR_SYNONYMS = {"^": "**", "&": "and", "&&": "and", "~": "not"}
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d]\w*(?:\.[^\W\d]\w*)*)|(?P<operator>\*\*|&&|[<>=!]=|!!|\S)"
)
"""Each group's name is the value of a `NodeKind`. Punctuation counts as an operator."""
_END_OF_INPUT = ""

_EXCERPT_LENGTH_BEFORE, _EXCERPT_LENGTH_AFTER = 40, 20
"""The characters around an unexpected token that an error message quotes."""


class NodeKind(Enum):
    NUMBER = "number"
    NAME = "name"
    OPERATOR = "operator"
    CALL = "call"
    TUPLE = "tuple"


class Node(NamedTuple):
    kind: NodeKind
    text: str
    """The literal, the name, the operator, or the name of the called function."""
    children: tuple["Node", ...] = ()


def parse_syntax_tree(text: str) -> Node:
    """Return the syntax tree of the formula `text`, or raise a ModelError at a syntax error."""
    if len(text) > MAX_LENGTH:
        raise ModelError(f"a formula may have {MAX_LENGTH:,} characters, not {len(text):,}")
    parser = _RecursiveDescentParser(text)
    tree = parser.parse_disjunction()
    parser.expect_token(_END_OF_INPUT)
    return tree


def _build_operator(operator: str, *operands: Node) -> Node:
    return Node(NodeKind.OPERATOR, operator, operands)


def _join_operands(operator: str, operands: list[Node]) -> Node:
    """Return the n-ary `operator` applied to `operands`, or a single operand itself."""
    return operands[0] if len(operands) == 1 else _build_operator(operator, *operands)


class _RecursiveDescentParser:
    """A parser with one method for each precedence level, from lowest to highest.

    Subtraction and division become a sum and a product with the unary operators `-` and `/`.
    """

    def __init__(self, text: str) -> None:
        text = text.translate(_ASCII_EQUIVALENTS)
        self.text = _SUPERSCRIPT_EXPONENT.sub(r"^\g<0> ", text).translate(_SUPERSCRIPTS)
        self.tokens = list(_TOKEN.finditer(self.text))
        self.position = self.depth = self.absolute_value_depth = 0

    def parse_disjunction(self) -> Node:
        operands = [self.parse_conjunction()]
        # Inside an absolute value, `|` is the closing bar.
        while self.accept_token("or") or (not self.absolute_value_depth and self.accept_token("|")):
            operands.append(self.parse_conjunction())
        return _join_operands("or", operands)

    def parse_conjunction(self) -> Node:
        operands = [self.parse_comparison()]
        while self.accept_token("and"):
            operands.append(self.parse_comparison())
        return _join_operands("and", operands)

    def parse_comparison(self) -> Node:
        """Parse an optionally negated chain, in which `a < b < c` means `a < b and b < c`."""
        is_negated = self.accept_token("not", "!")
        left, comparisons = self.parse_sum(), []
        while operator := self.accept_token(*_COMPARISONS):
            right = self.parse_sum()
            comparisons.append(_build_operator(operator, left, right))
            left = right
        chain = _join_operands("and", comparisons or [left])
        return _build_operator("not", chain) if is_negated else chain

    def parse_sum(self) -> Node:
        terms = [self.parse_product()]
        while operator := self.accept_token("+", "-"):
            term = self.parse_product()
            terms.append(term if operator == "+" else _build_operator("-", term))
        return _join_operands("+", terms)

    def parse_product(self) -> Node:
        factors = [self.parse_unary()]
        while operator := self.accept_token("*", "/"):
            factor = self.parse_unary()
            factors.append(factor if operator == "*" else _build_operator("/", factor))
        return _join_operands("*", factors)

    def parse_unary(self) -> Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise ModelError(f"a formula may be nested {MAX_DEPTH} levels deep, and this is deeper")
        operator = self.accept_token("+", "-", "√")
        node = _build_operator(operator, self.parse_unary()) if operator else self.parse_power()
        self.depth -= 1
        return node

    def parse_power(self) -> Node:
        base = self.parse_atom()
        if self.accept_token("!"):
            base = _build_operator("!", base)
        return _build_operator("**", base, self.parse_unary()) if self.accept_token("**") else base

    def parse_atom(self) -> Node:
        kind, text = self.peek_token()
        if self.accept_token("("):
            items = self.parse_items()
            return items[0] if len(items) == 1 else Node(NodeKind.TUPLE, "", items)
        if self.accept_token("|"):
            self.absolute_value_depth += 1
            operand = self.parse_sum()
            self.absolute_value_depth -= 1
            self.expect_token("|")
            return _build_operator("|", operand)
        if kind is NodeKind.OPERATOR:
            self.raise_syntax_error("a number, a name or '('")
        self.position += 1
        if kind is NodeKind.NAME and self.accept_token("("):
            return Node(NodeKind.CALL, text, self.parse_items())
        return Node(kind, text)

    def parse_items(self) -> tuple[Node, ...]:
        """Parse comma-separated formulas and the closing parenthesis."""
        items = [self.parse_disjunction()]
        while self.accept_token(","):
            items.append(self.parse_disjunction())
        self.expect_token(")")
        return tuple(items)

    def peek_token(self) -> tuple[NodeKind, str]:
        """Return the kind and the text of the next token, without consuming it."""
        if self.position >= len(self.tokens):
            return NodeKind.OPERATOR, _END_OF_INPUT
        token = self.tokens[self.position]
        kind = NodeKind.OPERATOR if token[0] in KEYWORDS else NodeKind(token.lastgroup)
        return kind, _OPERATOR_SYNONYMS.get(token[0], token[0])

    def accept_token(self, *operators: str) -> str | None:
        """Consume and return the next token if it is one of `operators`; otherwise return None."""
        _, text = self.peek_token()
        if text not in operators:
            return None
        self.position += 1
        return text

    def expect_token(self, operator: str) -> None:
        """Consume the next token, which must be `operator`."""
        if self.accept_token(operator) is not None:
            return
        kind, text = self.peek_token()
        if kind is not NodeKind.OPERATOR or text in ("(", "√"):
            previous_text = self.tokens[self.position - 1][0]
            self.raise_syntax_error(f"an operator (a product is written {previous_text}*{text})")
        self.raise_syntax_error("an operator" if operator == _END_OF_INPUT else repr(operator))

    def raise_syntax_error(self, expected: str) -> NoReturn:
        if self.position >= len(self.tokens):
            excerpt = self.text[-(_EXCERPT_LENGTH_BEFORE + _EXCERPT_LENGTH_AFTER) :]
            raise ModelError(f"cannot read {excerpt!r}: expected {expected} at the end")
        token = self.tokens[self.position]
        start = max(token.start() - _EXCERPT_LENGTH_BEFORE, 0)
        excerpt = self.text[start : token.end() + _EXCERPT_LENGTH_AFTER]
        raise ModelError(f"cannot read {excerpt!r}: expected {expected}, but found {token[0]!r}")
