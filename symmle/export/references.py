"""Scope analysis: the global names and the attribute names that a statement refers to."""

import ast
from functools import lru_cache
from typing import NamedTuple

from symmle.export.source_text import Function

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Scope = Function | ast.Lambda | ast.ClassDef | _Comprehension
_Definition = Function | ast.ClassDef
_NamedBinding = ast.ExceptHandler | ast.MatchAs | ast.MatchStar
_LEAF_FIELDS = frozenset(["ctx", "op", "ops"])


class GlobalReference(NamedTuple):
    node: ast.Name
    local_names: frozenset[str]
    """The names that are local at this node. The global cannot be renamed to one of them."""


class References:
    """What some nodes refer to. `class_names` are bound in the class body that contains them.

    A string that is an identifier counts as an attribute name, since it may reach `getattr`.
    """

    def __init__(self, *nodes: ast.AST, class_names: frozenset[str] = frozenset()) -> None:
        self.globals: list[GlobalReference] = []
        self.attribute_names: set[str] = set()
        for node in nodes:
            self._visit_node(node, frozenset(), class_names)

    def _visit_node(
        self, node: ast.AST, local_names: frozenset[str], class_names: frozenset[str] | None
    ) -> None:
        """`class_names` is None in a function, which cannot see the names of a class body."""
        if isinstance(node, ast.Name):
            if class_names and node.id in class_names:
                self.attribute_names.add(node.id)
            elif node.id not in local_names:
                self.globals.append(GlobalReference(node, local_names | (class_names or set())))
        elif isinstance(node, ast.Constant):
            if isinstance(node.value, str) and node.value.isidentifier():
                self.attribute_names.add(node.value)
        elif isinstance(node, ast.Attribute):
            self.attribute_names.add(node.attr)
            self._visit_node(node.value, local_names, class_names)
        elif isinstance(node, _Scope):
            self._visit_scope(node, local_names, class_names)
        else:
            if isinstance(node, ast.MatchClass):
                self.attribute_names.update(node.kwd_attrs)
            for child in _list_children(node):
                self._visit_node(child, local_names, class_names)

    def _visit_scope(
        self, node: _Scope, local_names: frozenset[str], class_names: frozenset[str] | None
    ) -> None:
        outer_nodes, inner_nodes = split_scope(node)
        for child in outer_nodes:
            self._visit_node(child, local_names, class_names)
        if isinstance(node, ast.ClassDef):
            member_names: frozenset[str] = frozenset()
            for statement in node.body:
                for child in list_evaluated_nodes(statement):
                    self._visit_node(child, local_names, member_names)
                member_names |= find_bound_names(statement)
            return
        local_names |= find_bound_names(*inner_nodes)
        for child in inner_nodes:
            self._visit_node(child, local_names, None)


@lru_cache(maxsize=4096)
def find_references(*nodes: ast.AST, class_names: frozenset[str] = frozenset()) -> References:
    """Return the shared `References` of nodes from a tree that is never modified."""
    return References(*nodes, class_names=class_names)


def split_scope(node: _Scope) -> tuple[list[ast.AST], list[ast.AST]]:
    """Return the children that are evaluated in the enclosing scope, and the other children."""
    if isinstance(node, ast.ClassDef):
        return [*node.decorator_list, *node.bases, *node.keywords], [*node.body]
    if isinstance(node, _Comprehension):
        first, *others = node.generators
        results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        return [first.iter], [first.target, *first.ifs, *others, *results]
    arguments = node.args
    parameters = [child for child in ast.iter_child_nodes(arguments) if isinstance(child, ast.arg)]
    defaults = [*arguments.defaults, *filter(None, arguments.kw_defaults)]
    if isinstance(node, ast.Lambda):
        return [*defaults], [*parameters, node.body]
    return [*node.decorator_list, *defaults], [*parameters, *node.body]


def list_evaluated_nodes(member: ast.stmt) -> list[ast.AST]:
    """Return the parts of a statement in a class body, without the names that it assigns."""
    match member:
        case ast.Assign(targets, value) if all(
            isinstance(t, ast.Name | ast.Tuple) for t in targets
        ):
            return [value]
        case ast.AnnAssign(ast.Name(), annotation, value):
            return [annotation, value] if value else [annotation]
    return [member]


def find_bound_names(*nodes: ast.AST) -> frozenset[str]:
    """Return the names that the nodes bind in the scope that contains them."""
    names: set[str] = set()
    pending = [*nodes]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                names.add(node.id)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, _Comprehension):
            assignments = (child for child in ast.walk(node) if isinstance(child, ast.NamedExpr))
            names.update(assignment.target.id for assignment in assignments)
        elif isinstance(node, _Definition):
            names.add(node.name)
        elif not isinstance(node, ast.Lambda):
            if isinstance(node, _NamedBinding) and node.name:
                names.add(node.name)
            pending += _list_children(node)
    return frozenset(names)


def _list_children(node: ast.AST) -> list[ast.AST]:
    """Return the child nodes without contexts and operators, which are a third of all nodes."""
    children: list[ast.AST] = []
    for field in node._fields:
        value = getattr(node, field)
        if field in _LEAF_FIELDS:
            continue
        if isinstance(value, list):
            children += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST):
            children.append(value)
    return children
