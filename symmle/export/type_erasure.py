"""Removal of what only type checkers and maintainers read: annotations and long docstrings."""

import ast
import builtins
import re
from collections.abc import Collection, Iterator

from symmle.export.source_text import (
    LINE_LENGTH,
    Edit,
    Function,
    SourceText,
    format_bracketed,
    is_docstring,
    normalize_blank_lines,
    walk_blocks,
    wrap_shortened_statements,
)

_QUOTES = '"""'
_TYPE_COMMENT = re.compile(r"  # type: ignore\S*")


def strip_types(text: str, documented_names: Collection[str] = ()) -> str:
    """Return one top-level definition without annotations, casts or generic parameters.

    A function or class keeps the first paragraph of its docstring, or all of it if its name is in
    `documented_names`. Attributes lose their docstrings.
    """
    source = SourceText(text)
    edits: list[Edit] = []
    for owner, block in walk_blocks(source.tree):
        edits += _strip_block(source, owner, block, documented_names)
    text = _TYPE_COMMENT.sub("", source.apply_edits(edits))
    while "cast(" in text and (edits := [*_strip_casts(source := SourceText(text))]):
        text = source.apply_edits(edits)
    return normalize_blank_lines(wrap_shortened_statements(text))


def is_record_class(node: ast.AST) -> bool:
    """Return whether the node is a class whose annotations declare its fields."""
    if not isinstance(node, ast.ClassDef):
        return False
    markers = map(ast.unparse, (*node.bases, *node.decorator_list))
    return any(re.match(r"(\w+\.)?(NamedTuple|dataclass)\b", marker) for marker in markers)


def _strip_block(
    source: SourceText, owner: ast.AST, block: list[ast.stmt], documented_names: Collection[str]
) -> Iterator[Edit]:
    has_fields, remaining_count = is_record_class(owner), len(block)
    for statement in block:
        if is_docstring(statement) and statement is block[0]:
            if getattr(owner, "name", None) not in documented_names:
                summary, separator, _ = source.get_text(statement).partition("\n\n")
                if separator:
                    yield _truncate_docstring(source, statement, summary)
        elif isinstance(statement, ast.AnnAssign) and has_fields:
            if not _is_builtin_type(statement.annotation):
                yield source.replace_node(statement.annotation, "object")
        elif is_docstring(statement) or _is_declaration(statement):
            remaining_count -= 1
            yield source.delete_statements([statement])
        elif isinstance(statement, ast.AnnAssign) and statement.value:
            annotation_end = source.get_end(statement.annotation)
            _, end = source.find_token("=", annotation_end, source.get_start(statement.value))
            yield Edit(source.get_end(statement.target), end, " =")
        elif isinstance(statement, Function):
            yield _strip_signature(source, statement)
        elif isinstance(statement, ast.ClassDef) and statement.bases:
            yield _strip_type_arguments(source, statement)
    if not remaining_count:
        start, end = source.get_line_span(block)
        yield Edit(start - 1, end, "\n" + " " * block[0].col_offset + "pass\n")


def _truncate_docstring(source: SourceText, docstring: ast.stmt, summary: str) -> Edit:
    indent = " " * docstring.col_offset
    last_line = (indent + summary).rpartition("\n")[2]
    is_too_long = len(last_line) + len(_QUOTES) > LINE_LENGTH or summary.endswith('"')
    return source.replace_node(
        docstring, summary + (f"\n{indent}" if is_too_long else "") + _QUOTES
    )


def _is_builtin_type(annotation: ast.expr) -> bool:
    names = re.findall(r"\w+", ast.unparse(annotation))
    return all(hasattr(builtins, name) for name in names)


def _is_declaration(statement: ast.stmt) -> bool:
    """Return whether the statement is an annotation without a value, or an overload."""
    if isinstance(statement, Function):
        return any(getattr(node, "id", None) == "overload" for node in statement.decorator_list)
    return isinstance(statement, ast.AnnAssign) and statement.value is None


def _strip_signature(source: SourceText, function: Function) -> Edit:
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + [*arguments.defaults]

    def format_parameter(parameter: ast.arg, default: ast.expr | None) -> str:
        return f"{parameter.arg}={source.get_text(default)}" if default else parameter.arg

    parameters = [*map(format_parameter, positional, defaults)]
    if arguments.posonlyargs:
        parameters.insert(len(arguments.posonlyargs), "/")
    if arguments.vararg or arguments.kwonlyargs:
        parameters.append("*" + (arguments.vararg.arg if arguments.vararg else ""))
    parameters += map(format_parameter, arguments.kwonlyargs, arguments.kw_defaults)
    if arguments.kwarg:
        parameters.append(f"**{arguments.kwarg.arg}")

    start, _ = source.find_token("def ", source.get_start(function), source.get_end(function))
    parts = [*positional, *defaults, arguments.vararg, *arguments.kwonlyargs]
    parts += [*arguments.kw_defaults, arguments.kwarg, function.returns]
    last_part_end = max((source.get_end(part) for part in parts if part), default=start)
    _, end = source.find_token(":", last_part_end, source.get_start(function.body[0]))
    indent = " " * function.col_offset
    return Edit(start, end, format_bracketed(f"def {function.name}(", parameters, "):", indent))


def _strip_type_arguments(source: SourceText, node: ast.ClassDef) -> Edit:
    """Turn `class A(B[T], Generic[T])` into `class A(B)`."""
    bases = [base.value if isinstance(base, ast.Subscript) else base for base in node.bases]
    arguments = [*map(source.get_text, bases), *map(source.get_text, node.keywords)]
    joined = ", ".join(argument for argument in arguments if argument != "Generic")
    last_argument_end = source.get_end(node.keywords[-1] if node.keywords else node.bases[-1])
    _, end = source.find_token(":", last_argument_end, source.get_start(node.body[0]))
    header = f"class {node.name}({joined}):" if joined else f"class {node.name}:"
    return Edit(source.get_start(node), end, header)


def _strip_casts(source: SourceText) -> Iterator[Edit]:
    for node in ast.walk(source.tree):
        match node:
            case ast.Call(ast.Name("cast"), [_, value]):
                text = source.get_text(value)
                is_atom = isinstance(value, ast.Name | ast.Attribute | ast.Call | ast.Subscript)
                yield source.replace_node(
                    node, text if is_atom and "\n" not in text else f"({text})"
                )
