"""Constant folding and dead-code elimination on the source of one top-level definition."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from symmle.export.references import find_references
from symmle.export.source_text import (
    INDENT,
    LINE_LENGTH,
    Edit,
    Function,
    SourceText,
    normalize_blank_lines,
    parse_source,
    walk_blocks,
    wrap_shortened_statements,
)
from symmle.export.static_evaluation import (
    PossibleValues,
    PossibleValuesByName,
    StaticEvaluator,
    has_side_effects,
)

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp
_EMPTY_COMPREHENSIONS = {
    ast.ListComp: "[]",
    ast.SetComp: "set()",
    ast.DictComp: "{}",
}
_CLASS_HEADER = "class _:\n"
"""Lets a method be parsed at its own indentation."""


def fold_definition(
    text: str, facts: PossibleValuesByName, constants: Mapping[str, PossibleValues]
) -> str:
    """Return a definition without the code that `facts` make unreachable.

    `constants` has the values of the global names that its conditions may compare facts with.
    """
    fact_pattern = re.compile(rf"\b({'|'.join(facts)})[.[]")
    if not fact_pattern.search(text):
        return text
    source, edits = parse_source(text), []
    for function in _find_functions(source.tree):
        start, end = source.get_line_span([function])
        if fact_pattern.search(text, start, end):
            header = _CLASS_HEADER if function.col_offset else ""
            specialized = _fold_function(header + text[start:end], facts, constants)
            edits.append(Edit(start, end, specialized.removeprefix(header)))
    return source.apply_edits(edits)


def _fold_function(
    text: str, facts: PossibleValuesByName, constants: Mapping[str, PossibleValues]
) -> str:
    original_usage, source = _analyze_usage(text), parse_source(text)
    while edits := _FunctionSpecializer(source, original_usage, facts, constants).find_edits():
        source = parse_source(source.apply_edits(edits))
    if source.text == text:
        return text
    return normalize_blank_lines(wrap_shortened_statements(source.text))


def _find_functions(node: ast.Module | ast.ClassDef) -> Iterator[Function]:
    """Yield the functions and methods that are not nested in another function."""
    for statement in node.body:
        if isinstance(statement, Function):
            yield statement
        elif isinstance(statement, ast.ClassDef):
            yield from _find_functions(statement)


class _Usage(NamedTuple):
    """The names in a function and in its nested scopes, and the nodes that can be folded."""

    function: Function
    binding_counts: Counter[str]
    read_counts: Counter[str]
    global_names: set[str]
    assignments: list[ast.Assign]
    expressions: list[ast.AST]
    """Each follows the expression that contains it."""
    conditions: frozenset[ast.expr]


@lru_cache(maxsize=1024)
def _analyze_usage(text: str) -> _Usage:
    (function,) = _find_functions(parse_source(text).tree)
    nodes = [*ast.walk(function)]
    # Before Python 3.12, positions inside an f-string are unreliable.
    strings = (node for node in nodes if isinstance(node, ast.JoinedStr))
    excluded = {child for string in strings for child in ast.walk(string)}
    foldable_types = ast.IfExp, ast.BoolOp, *_EMPTY_COMPREHENSIONS
    return _Usage(
        function,
        Counter(name for node in nodes for name in _list_bindings(node)),
        Counter(name for node in nodes for name in _list_reads(node)),
        {reference.node.id for reference in find_references(function).globals},
        [node for node in nodes if isinstance(node, ast.Assign)],
        [node for node in nodes if isinstance(node, foldable_types) and node not in excluded],
        frozenset(node.test for node in nodes if isinstance(node, ast.If | ast.IfExp | ast.While)),
    )


class _FunctionSpecializer:
    """Finds one round of edits to a function. Edits inside an edited node wait for the next."""

    def __init__(
        self,
        source: SourceText,
        original_usage: _Usage,
        facts: PossibleValuesByName,
        constants: Mapping[str, PossibleValues],
    ) -> None:
        self.source, self.usage = source, _analyze_usage(source.text)
        self.original_read_counts = original_usage.read_counts
        self.dead_names = original_usage.read_counts.keys() - self.usage.read_counts.keys()
        """The names whose every use has been folded away."""
        global_names = original_usage.global_names - original_usage.binding_counts.keys()
        self.evaluator = StaticEvaluator(
            facts, {name: constants[name] for name in global_names & constants.keys()}
        )
        for assignment in self.usage.assignments:
            for name, value in _split_assignment(assignment):
                # A nested function's local may share its name with a global that is read outside.
                if self.usage.binding_counts[name] == 1 and name not in original_usage.global_names:
                    self.evaluator.bind_constant(name, value)

    def find_edits(self) -> list[Edit]:
        edits: list[Edit] = []
        for owner, block in walk_blocks(self.usage.function):
            if not isinstance(owner, ast.ClassDef):
                edits += self._fold_block(owner, block)
        return edits or [*self._fold_expressions()]

    def _fold_block(self, owner: ast.AST, block: list[ast.stmt]) -> list[Edit]:
        """Return the edit of the first statement that has one, so that no block becomes empty."""
        source = self.source
        for index, statement in enumerate(block):
            if isinstance(statement, ast.Return | ast.Raise | ast.Continue | ast.Break):
                unreachable = block[index + 1 :]
                if unreachable and not any(map(_contains_yield, unreachable)):
                    return [source.delete_statements(unreachable)]
            if (edit := self._inline_returned_local(block[index : index + 2])) is not None:
                return [edit]
            if (edit := self._fold_statement(statement)) is None:
                continue
            is_deletion = edit == source.delete_statements([statement])
            if is_deletion and len(block) == 1 and not self._is_elif(statement):
                return [source.replace_with_pass(block)]
            return [edit]
        match owner:
            case ast.If(body=body, orelse=[ast.Pass()] as orelse) if block is orelse:
                return [Edit(source.get_line_span(body)[1], source.get_line_span(orelse)[1])]
        return []

    def _inline_returned_local(self, statements: list[ast.stmt]) -> Edit | None:
        """Turn `x = value` and `return x` into `return value`, if folding left no other use."""
        match statements:
            case [ast.Assign([ast.Name(name)]) as assignment, ast.Return(ast.Name(returned_name))]:
                read_count = self.usage.read_counts[name]
                if name == returned_name and read_count == 1 < self.original_read_counts[name]:
                    source = self.source
                    _, _, value = source.get_text(assignment).partition("= ")
                    start, end = source.get_start(assignment), source.get_end(statements[1])
                    if assignment.col_offset + len(f"return {value}") <= LINE_LENGTH:
                        return Edit(start, end, f"return {value}")
        return None

    def _fold_statement(self, statement: ast.stmt) -> Edit | None:
        source = self.source
        match statement:
            case ast.If(test, [ast.Pass()], []) if not has_side_effects(test):
                return source.delete_statements([statement])
            case ast.If(test) if (truth := self.evaluator.evaluate_truth(test)) is not None:
                # A function without its last `yield` would no longer be a generator.
                return None if _contains_yield(statement) else self._select_branch(statement, truth)
            case ast.For(iter=iterable, orelse=[]) if self.evaluator.is_empty(iterable):
                return None if _contains_yield(statement) else source.delete_statements([statement])
            case ast.FunctionDef(name, decorator_list=[]) if name in self.dead_names:
                return source.delete_statements([statement])
            case ast.Assign() if self.dead_names:
                return self._remove_dead_stores(statement)
        return None

    def _remove_dead_stores(self, statement: ast.Assign) -> Edit | None:
        source, pairs = self.source, _split_assignment(statement)
        live_pairs = [
            (name, value)
            for name, value in pairs
            if name not in self.dead_names or has_side_effects(value)
        ]
        if pairs and not live_pairs:
            return source.delete_statements([statement])
        if len(live_pairs) < len(pairs):
            names = ", ".join(name for name, _ in live_pairs)
            values = ", ".join(source.get_text(value) for _, value in live_pairs)
            is_rewritable = not re.search(r"\n|:=|\byield\b", values) and not any(
                isinstance(value, ast.Tuple) for _, value in live_pairs
            )
            return source.replace_node(statement, f"{names} = {values}") if is_rewritable else None
        if len(pairs) == 1 and pairs[0][0] in self.dead_names:
            start = source.get_start(statement)
            _, end = source.find_token("= *", start, source.get_start(statement.value))
            return Edit(start, end)
        for target in ast.iter_child_nodes(statement.targets[0]) if pairs else ():
            if isinstance(target, ast.Name) and target.id in self.dead_names - {"_"}:
                return source.replace_node(target, "_")
        return None

    def _select_branch(self, statement: ast.If, truth: bool) -> Edit | None:
        source, indent = self.source, " " * statement.col_offset
        start = source.get_line_offset(statement.lineno)
        body_start, body_end = source.get_line_span(statement.body)
        _, end = source.get_line_span([statement])
        branch = statement.body if truth else statement.orelse
        if not branch:
            return source.delete_statements([statement])
        if self._is_elif(statement):
            if truth:
                return Edit(start, end, f"{indent}else:\n{source.text[body_start:body_end]}")
            return Edit(start, body_end)
        if self._is_elif(branch[0]):
            return Edit(start, source.get_start(branch[0]) + len("el"), indent)
        text = source.text[slice(*source.get_line_span(branch))]
        if re.search(r"\S.*(\"\"\"|''')", re.sub(r'(?m)^ *""".*', "", text)):
            return None  # Dedenting could change a multi-line string.
        return Edit(start, end, re.sub(f"(?m)^{INDENT}", "", text))

    def _is_elif(self, statement: ast.stmt) -> bool:
        return self.source.text.startswith("elif ", self.source.get_start(statement))

    def _fold_expressions(self) -> Iterator[Edit]:
        conditions = set(self.usage.conditions)
        for node in self.usage.expressions:
            if isinstance(node, ast.IfExp):
                yield from self._fold_conditional(node)
            elif isinstance(node, ast.BoolOp):
                is_condition = node in conditions
                if is_condition:
                    conditions.update(node.values)
                yield from self._fold_boolean_operation(node, is_condition)
            elif isinstance(node, _Comprehension) and self.evaluator.is_empty(
                node.generators[0].iter
            ):
                yield self.source.replace_node(node, _EMPTY_COMPREHENSIONS[type(node)])

    def _fold_conditional(self, node: ast.IfExp) -> Iterator[Edit]:
        if (truth := self.evaluator.evaluate_truth(node.test)) is not None:
            body, _, orelse = self._split_operands(node, [node.body, node.test, node.orelse])
            yield self.source.replace_node(node, self.source.text[body if truth else orelse])

    def _fold_boolean_operation(self, node: ast.BoolOp, is_condition: bool) -> Iterator[Edit]:
        """Drop the operands that cannot decide the result, and those after one that does.

        The last operand is the operation's value, so it is dropped only in a condition.
        """
        deciding_truth, last_index = isinstance(node.op, ast.Or), len(node.values) - 1
        indices: list[int] = []
        for index, operand in enumerate(node.values):
            truth = self.evaluator.evaluate_truth(operand)
            is_result = index == last_index and not (is_condition and indices)
            if truth is None or truth is deciding_truth or is_result:
                indices.append(index)
            if truth is deciding_truth:
                break
        if len(indices) < len(node.values):
            spans, text = self._split_operands(node, node.values), self.source.text
            pieces = [text[spans[i - 1].stop : spans[i].stop] for i in indices[1:]]
            yield self.source.replace_node(node, text[spans[indices[0]]] + "".join(pieces))

    def _split_operands(self, node: ast.expr, operands: list[ast.expr]) -> list[slice]:
        """Return the span of each operand of keyword operators, including its parentheses."""
        source = self.source
        offsets = [source.get_start(node)]
        for left, right in pairwise(operands):
            gap = source.get_end(left), source.get_start(right)
            offsets += source.find_token(r"\s*(and|or|if|else)\s*", *gap)
        offsets.append(source.get_end(node))
        return [*map(slice, offsets[::2], offsets[1::2])]


def _split_assignment(statement: ast.Assign) -> list[tuple[str, ast.expr]]:
    """Return the pairs in `a = x` or `a, b = x, y`, and nothing for any other form."""
    match statement:
        case ast.Assign([ast.Name(name)], value):
            return [(name, value)]
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            names = [target.id for target in targets if isinstance(target, ast.Name)]
            has_star = any(isinstance(value, ast.Starred) for value in values)
            if len(names) == len(targets) == len(values) and not has_star:
                return [*zip(names, values, strict=True)]
    return []


def _list_bindings(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, ast.arg):
        return [node.arg]
    name = getattr(node, "asname", None) or getattr(node, "name", None)
    return [name] if name else []


def _list_reads(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(name, ast.Load() | ast.Del()) | ast.AugAssign(ast.Name(name)):
            return [name]
        case ast.Nonlocal(names) | ast.Global(names):
            return names
    return []


def _contains_yield(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(statement))
