"""A linker for Python modules: it merges the definitions that some entry points can reach.

A top-level definition is reachable if reachable code names it. A method or class attribute is
reachable if its class is, and reachable code mentions an attribute of that name on any object.
"""

import ast
import builtins
import importlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from symmle.export.references import (
    GlobalReference,
    References,
    find_bound_names,
    find_references,
    list_evaluated_nodes,
    split_scope,
)
from symmle.export.source_text import (
    Edit,
    Function,
    SourceText,
    format_bracketed,
    normalize_blank_lines,
    parse_source,
    walk_blocks,
)
from symmle.export.symbol_table import Import, Statement, SymbolTable, build_symbol_table

_MODULE_ATTRIBUTES = frozenset(["__name__", "__file__", "__doc__"])


class LinkError(Exception):
    """The modules use a construct that the linker cannot merge into one namespace."""


class Symbol(NamedTuple):
    """A name that one of the linked modules defines, or a built-in name."""

    module: str
    name: str


class LinkedModule(NamedTuple):
    name: str
    text: str
    defined_names: list[str]


class LinkedProgram(NamedTuple):
    imports: str
    """The statements that import from outside the linked modules."""
    modules: list[LinkedModule]
    """Each module follows those that it imports."""


@dataclass
class _Definition:
    """A reachable top-level statement."""

    module: str
    statement: Statement
    source: SourceText
    references: list[tuple[GlobalReference, Symbol | Import]] = field(default_factory=list)
    unreachable_members: list[ast.stmt] = field(default_factory=list)


class Linker:
    """Links the modules that `read_module` provides.

    Parameters
    ----------
    read_module
        Module name -> its source, or None for a library that the program imports.
    transform_definition
        (module name, source of a top-level statement) -> the source to link in its place.
    """

    def __init__(
        self,
        read_module: Callable[[str], str | None],
        transform_definition: Callable[[str, str], str] = lambda module, text: text,
    ) -> None:
        self._read_module, self._transform_definition = read_module, transform_definition
        self._tables: dict[str, SymbolTable | None] = {}
        self._definitions: dict[tuple[str, int], _Definition] = {}
        self._shadowing_names: dict[Symbol | Import, set[str]] = {}
        """Each reachable symbol -> the local names at the references to it."""
        self._attribute_names: set[str] = set()
        self._waiting_members: dict[str, list[tuple[_Definition, ast.stmt]]] = defaultdict(list)
        self._pending: list[tuple[_Definition, References]] = []
        self._unpruned_modules: Collection[str] = ()

    def link_program(
        self,
        entry_module: str,
        entry_names: Iterable[str],
        public_attributes: Iterable[str] = (),
        unpruned_modules: Collection[str] = (),
    ) -> LinkedProgram:
        """Return the code that is reachable from `entry_names` in `entry_module`.

        The entry points keep their names. Members named in `public_attributes` are reachable, and
        so is every member of a reachable class in `unpruned_modules`.
        """
        self._unpruned_modules = unpruned_modules
        self._attribute_names.update(public_attributes)
        for name in entry_names:
            self._mark_symbol(self._resolve_name(entry_module, name))
        while self._pending:
            self._mark_references(*self._pending.pop(0))
        names = self._assign_names()
        modules = [
            self._emit_module(name, names) for name in self._sort_modules(entry_module, set())
        ]
        return LinkedProgram(_format_imports(names), [module for module in modules if module.text])

    def _load_table(self, module: str) -> SymbolTable | None:
        if module not in self._tables:
            text = self._read_module(module)
            self._tables[module] = None if text is None else build_symbol_table(text)
        return self._tables[module]

    def _resolve_name(self, module: str, name: str) -> Symbol | Import:
        """Follow imports to the module that defines `name`, or to a library."""
        table = self._load_table(module)
        assert table is not None
        if name in table.defined_names:
            return Symbol(module, name)
        for imported in table.imports:
            if imported.alias == name:
                if self._load_table(imported.module) is None:
                    return imported
                if not imported.name:
                    raise LinkError(f"{module} must import names from {imported.module}")
                return self._resolve_name(imported.module, imported.name)
        if hasattr(builtins, name) or name in _MODULE_ATTRIBUTES:
            return Symbol("builtins", name)
        raise LinkError(f"{module} does not define {name}")

    def _mark_symbol(self, symbol: Symbol | Import) -> None:
        if symbol in self._shadowing_names:
            return
        self._shadowing_names[symbol] = set()
        if isinstance(symbol, Symbol) and (table := self._tables.get(symbol.module)):
            for index, statement in enumerate(table.statements):
                # A statement that binds no name is run for its effect on the module's objects.
                is_needed = symbol.name in statement.bound_names or not statement.bound_names
                if is_needed and (symbol.module, index) not in self._definitions:
                    self._mark_definition(symbol.module, index, statement)

    def _mark_definition(self, module: str, index: int, statement: Statement) -> None:
        source = parse_source(self._transform_definition(module, statement.text))
        definition = self._definitions[module, index] = _Definition(module, statement, source)
        self._check_nested_statements(module, source)
        for name in sorted(statement.bound_names):
            self._mark_symbol(Symbol(module, name))
        for node in source.tree.body:
            if not isinstance(node, ast.ClassDef) or module in self._unpruned_modules:
                self._pending.append((definition, find_references(node)))
                continue
            self._pending.append((definition, find_references(*split_scope(node)[0])))
            library_bases = [*self._find_library_bases(module, node)]
            for member in node.body:
                definition.unreachable_members.append(member)
                names = find_bound_names(member)
                if _is_used_implicitly(member, library_bases) or names & self._attribute_names:
                    self._mark_member(definition, member)
                for name in names:
                    self._waiting_members[name].append((definition, member))

    def _check_nested_statements(self, module: str, source: SourceText) -> None:
        for _, block in walk_blocks(source.tree):
            for node in block:
                if isinstance(node, ast.Global):
                    raise LinkError(f"{module} has a global statement")
                if isinstance(node, ast.ImportFrom) and self._load_table(node.module or ""):
                    raise LinkError(f"{module} imports {node.module} inside a function")

    def _find_library_bases(self, module: str, node: ast.ClassDef) -> Iterator[object]:
        """Yield the base classes, direct or not, that the linked modules do not define."""
        for base in node.bases:
            name, *attributes = ast.unparse(base).partition("[")[0].split(".")
            symbol = self._resolve_name(module, name)
            if table := self._tables.get(symbol.module):
                for statement in table.statements:
                    if symbol.name in statement.bound_names:
                        parent = parse_source(statement.text).tree.body[0]
                        if isinstance(parent, ast.ClassDef):
                            yield from self._find_library_bases(symbol.module, parent)
                continue
            value = importlib.import_module(symbol.module)
            for attribute in filter(None, [symbol.name, *attributes]):
                value = getattr(value, attribute, value)
            yield value

    def _mark_member(self, definition: _Definition, member: ast.stmt) -> None:
        if member in definition.unreachable_members:
            definition.unreachable_members.remove(member)
            (node,) = definition.source.tree.body
            assert isinstance(node, ast.ClassDef)
            class_names = find_bound_names(*node.body[: node.body.index(member)])
            references = find_references(*list_evaluated_nodes(member), class_names=class_names)
            self._pending.append((definition, references))

    def _mark_references(self, definition: _Definition, references: References) -> None:
        symbols = {
            name: self._resolve_name(definition.module, name)
            for name in dict.fromkeys(reference.node.id for reference in references.globals)
        }
        for reference in references.globals:
            symbol = symbols[reference.node.id]
            self._mark_symbol(symbol)
            self._shadowing_names[symbol] |= reference.local_names
            definition.references.append((reference, symbol))
        self._attribute_names |= references.attribute_names
        for name in sorted(references.attribute_names):
            for waiting in self._waiting_members.pop(name, ()):
                self._mark_member(*waiting)

    def _assign_names(self) -> dict[Symbol | Import, str]:
        """Give each symbol a unique name. In a collision, the later one gets a suffix."""
        names: dict[Symbol | Import, str] = {}
        for symbol in self._shadowing_names:
            if symbol.module == "builtins":
                names[symbol] = symbol.name
            elif isinstance(symbol, Import) and _is_package_import(symbol):
                names |= dict.fromkeys(self._find_package_imports(symbol.alias), symbol.alias)
        used_names = set(names.values())
        for symbol, shadowing_names in self._shadowing_names.items():
            if symbol not in names:
                name = preferred = symbol.alias if isinstance(symbol, Import) else symbol.name
                suffixes = count(2)
                while name in used_names or name in shadowing_names:
                    name = f"{preferred}_{next(suffixes)}"
                names[symbol] = name
                used_names.add(name)
        return names

    def _find_package_imports(self, package: str) -> Iterator[Import]:
        """Yield each used `import package` or `import package.submodule`. All bind one name."""
        for table in filter(None, self._tables.values()):
            for imported in table.imports:
                if imported.alias == package and _is_package_import(imported):
                    texts = (definition.source.text for definition in self._definitions.values())
                    if imported in self._shadowing_names or any(
                        imported.module in t for t in texts
                    ):
                        yield imported

    def _sort_modules(self, module: str, visited: set[str]) -> Iterator[str]:
        """Yield the loaded modules in the order in which Python would finish importing them."""
        if module not in visited and (table := self._tables.get(module)):
            visited.add(module)
            for imported in table.imports:
                yield from self._sort_modules(imported.module, visited)
            yield module

    def _emit_module(self, module: str, names: dict[Symbol | Import, str]) -> LinkedModule:
        table = self._tables[module]
        assert table is not None
        text, defined_names, follows_assignment = "", [], False
        for index, statement in enumerate(table.statements):
            if definition := self._definitions.get((module, index)):
                if text and not (follows_assignment and statement.is_assignment):
                    text += "\n\n"
                text += _emit_definition(definition, names)
                defined_names += sorted(names[Symbol(module, n)] for n in statement.bound_names)
                follows_assignment = statement.is_assignment
        return LinkedModule(module, text, defined_names)


def _is_package_import(imported: Import) -> bool:
    """Return whether it is `import a` or `import a.b`, without an alias."""
    return not imported.name and imported.alias == imported.module.partition(".")[0]


def _is_used_implicitly(member: ast.stmt, library_bases: list[object]) -> bool:
    """Return whether Python or a library base class may use a member without naming it."""
    names = find_bound_names(member)
    is_enum = any(hasattr(base, "__members__") for base in library_bases)
    if (
        not names
        or isinstance(member, ast.AnnAssign)
        or (is_enum and isinstance(member, ast.Assign))
    ):
        return True
    return any(
        name.startswith("__") or any(hasattr(base, name) for base in library_bases)
        for name in names
    )


def _emit_definition(definition: _Definition, names: dict[Symbol | Import, str]) -> str:
    source = definition.source
    edits = [source.delete_statements([member]) for member in definition.unreachable_members]
    for node in source.tree.body:
        if isinstance(node, ast.ClassDef) and len(edits) == len(node.body):
            edits = [source.replace_with_pass(node.body)]
        if isinstance(node, Function | ast.ClassDef):
            start = source.text.index(f" {node.name}", source.get_start(node) + len("def")) + 1
            name = names[Symbol(definition.module, node.name)]
            edits.append(Edit(start, start + len(node.name), name))
    for (reference, _), symbol in definition.references:
        if names[symbol] != reference.id:
            if source.get_text(reference) != reference.id:  # Possible before Python 3.12.
                raise LinkError(f"{definition.module} has {reference.id} in a multi-line f-string")
            edits.append(source.replace_node(reference, names[symbol]))
    text = source.apply_edits(edits)
    return normalize_blank_lines(text) if definition.unreachable_members else text


def _format_imports(names: dict[Symbol | Import, str]) -> str:
    statements: set[str] = set()
    imported_names: dict[str, list[str]] = defaultdict(list)
    for symbol, name in names.items():
        if not isinstance(symbol, Import):
            continue
        if symbol.name:
            alias = "" if name == symbol.name else f" as {name}"
            imported_names[symbol.module].append(symbol.name + alias)
        else:
            alias = "" if _is_package_import(symbol) else f" as {name}"
            statements.add(f"import {symbol.module}{alias}")
    lines = sorted(statements)
    for module, items in sorted(imported_names.items()):
        prefix = f"from {module} import "
        statement = format_bracketed(prefix + "(", sorted(items), ")")
        lines.append(statement if "\n" in statement else prefix + ", ".join(sorted(items)))
    return "\n".join(lines)
