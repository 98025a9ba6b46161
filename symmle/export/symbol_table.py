"""The top-level names of a module: what it defines and what it imports."""

import ast
from functools import lru_cache
from typing import NamedTuple

from symmle.export.references import find_bound_names
from symmle.export.source_text import SourceText, is_docstring


class Import(NamedTuple):
    """`from module import name as alias`, or `import module as alias` if `name` is empty."""

    module: str
    name: str
    alias: str


class Statement(NamedTuple):
    """A top-level statement other than an import, with the comments directly above it."""

    text: str
    bound_names: frozenset[str]
    is_assignment: bool


class SymbolTable(NamedTuple):
    imports: list[Import]
    statements: list[Statement]
    defined_names: set[str]


@lru_cache(maxsize=512)
def build_symbol_table(text: str) -> SymbolTable:
    source = SourceText(text.rstrip("\n") + "\n")
    table = SymbolTable([], [], set())
    for node in source.tree.body:
        match node:
            case ast.Import(aliases):
                table.imports.extend(
                    Import(alias.name, "", alias.asname or alias.name.partition(".")[0])
                    for alias in aliases
                )
            case ast.ImportFrom(module, aliases):
                table.imports.extend(
                    Import(module or "", alias.name, alias.asname or alias.name)
                    for alias in aliases
                )
            case ast.If(ast.Name("TYPE_CHECKING")):
                continue
            case _ if not is_docstring(node):
                statement_text = source.text[slice(*source.get_line_span([node]))]
                is_assignment = isinstance(node, ast.Assign | ast.AnnAssign)
                bound_names = find_bound_names(node)
                table.statements.append(Statement(statement_text, bound_names, is_assignment))
                table.defined_names.update(bound_names)
    return table
