"""Constant folding, dead-code elimination and type erasure, on single definitions."""

from enum import Enum
from textwrap import dedent, indent
from types import SimpleNamespace

import pytest

from symmle.export.specialization import fold_definition
from symmle.export.type_erasure import strip_types

Mode = Enum("Mode", "FAST SLOW")
FACTS = {
    "plan": [SimpleNamespace(yes=True, no=False, empty=(), pair=(0, 1), mode=Mode.FAST, items=[])],
    "kernel": [SimpleNamespace(sums=None, count=1), SimpleNamespace(sums=None, count=0)],
}


def fold_body(body):
    header = "def f(plan, x):\n"
    text = fold_definition(header + indent(body, "    ") + "\n", FACTS, {"Mode": [Mode]})
    return dedent(text.removeprefix(header)).rstrip("\n")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if plan.yes:\n    # Why.\n    a()\nelse:\n    b()", "# Why.\na()"),
        ("if x.plan.no:\n    a()\nelse:\n    b()", "b()"),
        ("# Why.\nif plan.no:\n    a()\nb()", "b()"),
        ("if plan.no:\n    a()", "pass"),
        (
            "if plan.no:\n    a()\nelif x:\n    b()\nelse:\n    c()",
            "if x:\n    b()\nelse:\n    c()",
        ),
        (
            "if x:\n    a()\nelif plan.no:\n    b()\nelse:\n    c()",
            "if x:\n    a()\nelse:\n    c()",
        ),
        (
            "if x:\n    a()\nelif plan.yes:\n    b()\nelse:\n    c()",
            "if x:\n    a()\nelse:\n    b()",
        ),
        ("if x:\n    a()\nelif plan.no:\n    b()", "if x:\n    a()"),
        ("if x:\n    a()\nelse:\n    if plan.no:\n        b()", "if x:\n    a()"),
        ("if x:\n    if plan.no:\n        a()\nb()", "b()"),
        ("if x():\n    if plan.no:\n        a()", "if x():\n    pass"),
        ("if not plan.empty:\n    return 1\nreturn a()", "return 1"),
        ("for i in plan.empty:\n    a(i)\nreturn [i for i in plan.empty]", "return []"),
        ("if x in plan.empty or len(plan.pair) > 2:\n    a()\nb()", "b()"),
        ("return (a or b) if plan.mode is Mode.FAST else c", "return (a or b)"),
        ("return a if plan.mode in (Mode.SLOW,) else (b if x else c)", "return (b if x else c)"),
        ("return a if kernel.sums else b", "return b"),
        ("if (x or y) and plan.yes and z:\n    a()", "if (x or y) and z:\n    a()"),
        ("if x and plan.no:\n    a()\nb()", "b()"),
        ("if x() and plan.no and y():\n    a()", "if x() and plan.no:\n    a()"),
        ("if (\n    plan.no\n    or x\n    or y\n):\n    a()", "if x or y:\n    a()"),
        ("if any(isinstance(t, T) and t.kernel.sums for t in x):\n    a()\nb()", "b()"),
        ("return a if all(not t.kernel.sums for t in x) else b", "return a"),
        ("y = a()\nif plan.no:\n    y = b(y)\nreturn y", "return a()"),
        ("return bool(\n    x\n    and plan.yes\n    and y\n)", "return bool(x and y)"),
        ("y, z = a(), b()\nreturn y if plan.yes else z", "y, _ = a(), b()\nreturn y"),
        ("return plan.empty and a()", "return plan.empty"),
        ("return plan.pair and a()", "return a()"),
        ("is_on, y = plan.no, x\nreturn a() if is_on else y", "y = x\nreturn y"),
        ("y = x + 1\nz = a()\nif plan.no:\n    b(y, z)", "a()"),
        ("def g():\n    a()\n\nreturn g() if plan.no else 0", "return 0"),
    ],
)
def test_static_conditions_are_folded(body, expected):
    assert fold_body(body) == expected


@pytest.mark.parametrize(
    "body",
    [
        "return x and plan.yes",
        "return a if kernel.count else b",
        "return a if any(not t.kernel.sums for t in x) else b",
        "return a if all(t.kernel.sums for t in x) else b",
        "return a if plan.missing else b",
        "return a if plan is None else plan.yes",
        "return a if x().plan.yes else b",
        "is_on = plan.no\nif x:\n    is_on = True\nreturn a if is_on else b",
        "items = plan.items\nitems.append(1)\nreturn a if items else b",
        "Mode = x\nreturn a if plan.mode is Mode.FAST else b",
        "def g():\n    y = plan.no\n    return y\n\nreturn g if y else b",
        "for i in plan.empty:\n    a()\nelse:\n    b()",
        "if plan.no:\n    yield 1",
        "if plan.yes:\n    return '''\n    a'''",
        "_ = x[plan.yes]",
    ],
)
def test_code_is_unchanged_where_folding_could_change_its_behaviour(body):
    assert fold_body(body) == body


def test_types_and_long_docstrings_are_erased():
    source = '''\
        class Box(Base[T], Generic[T]):
            """Summary.

            Details.
            """

            size: int
            """The size."""
            items: list[T] = []  # type: ignore[misc]

            def get_item(
                self, index: int, /, *rest: T, default: T | None = None, **options: Any
            ) -> dict[str, T]:  # A comment.
                """Summary.

                Details.
                """
                item: T
                return cast(T, self.items[index] or default).value
    '''
    expected = '''\
        class Box(Base):
            """Summary."""

            items = []

            def get_item(self, index, /, *rest, default=None, **options):  # A comment.
                """Summary.

                Details.
                """
                return (self.items[index] or default).value
    '''
    assert strip_types(dedent(source), ["get_item"]) == dedent(expected)


def test_a_record_keeps_its_fields():
    source = "class Point(NamedTuple):\n    x: Value\n    y: float | None = None\n"
    assert strip_types(source) == source.replace("Value", "object")


def test_a_class_of_declarations_keeps_a_body():
    assert strip_types("class Kernel:\n    run: Any\n") == "class Kernel:\n    pass\n"
