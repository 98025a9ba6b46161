"""The linker, on small programs whose entry point is `main.run`."""

from textwrap import dedent

import pytest

from symmle.export.linker import Linker, LinkError


def link_modules(public_attributes=(), **modules):
    sources = {name: dedent(source) for name, source in modules.items()}
    program = Linker(sources.get).link_program("main", ["run"], public_attributes)
    return "\n".join([program.imports, *(module.text for module in program.modules)])


def run_program(text):
    namespace = {}
    exec(text, namespace)
    return namespace["run"]()


def test_only_reachable_definitions_and_imports_are_linked():
    text = link_modules(
        main="from library import double, triple\ndef run():\n    return double(4)",
        library="""
            import math
            from operator import add, mul
            from missing_library import unused
            # The factor.
            FACTOR = 2
            OTHER_FACTOR = math.pi
            def double(x):
                return mul(FACTOR, x)  # A product.
            def triple(x):
                return add(x, double(x))
        """,
    )
    assert text == dedent("""\
        from operator import mul
        # The factor.
        FACTOR = 2


        def double(x):
            return mul(FACTOR, x)  # A product.

        def run():
            return double(4)
    """)


def test_definitions_follow_their_dependencies_through_reexports():
    text = link_modules(
        main="from derived import Derived\ndef run():\n    return Derived().size",
        derived="from package import Base, UNIT\nclass Derived(Base):\n    size = 3 * UNIT",
        package="from base import Base, SCALE as UNIT",
        base="SCALE = 5\nclass Base:\n    unused = 0",
    )
    assert run_program(text) == 15
    assert "unused" not in text


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("K = 1\ndef f():\n    return K", "K = 2\ndef g():\n    return K", (1, 2)),
        ("def f():\n    return 1", "def f():\n    return 2\ng = f", (1, 2)),
        ("def run():\n    return 1\nf = run", "class run:\n    n = 2\ng = lambda: run.n", (1, 2)),
        ("abs = 1\nf = lambda: abs", "g = lambda: abs(-2)", (1, 2)),
        ("from math import e as K\nf = lambda: K // 2", "K = 2\ng = lambda: K", (1, 2)),
        ("math = 1\nf = lambda: math", "import math\ng = lambda: math.isqrt(4)", (1, 2)),
        ("K = 1\nf = lambda: K", "K = 2\ndef g(K_2=7):\n    return K * K_2", (1, 14)),
        ("K = 1\nf = lambda: K", "K = 2\ndef g(K=K):\n    return K", (1, 2)),
        ("K = 1\nf = lambda: K", "K = 2\ng = lambda: [K for K in range(K)]", (1, [0, 1])),
        ("K = 1\nf = lambda: K", "K = 2\ng = lambda: ('é', f'K={K}')", (1, ("é", "K=2"))),
        ("K = 1\nf = lambda: K", "J, K = 3, 2\ng = lambda: dict(K=K)", (1, {"K": 2})),
        (
            "K = 1\nf = lambda: K",
            "K = 2\nclass C:\n    K = K + 1\n    J = K\n    def get(self):\n        return K\n"
            "g = lambda: (C.J, C().get())",
            (1, (3, 2)),
        ),
    ],
)
def test_colliding_names_keep_their_meanings(first, second, expected):
    main = "from first import f\nfrom second import g\ndef run():\n    return f(), g()"
    assert run_program(link_modules(main=main, first=first, second=second)) == expected


def test_an_aliased_import_is_not_captured_by_a_local_with_the_original_name():
    main = "from library import gamma as function\ndef run(gamma=3):\n    return function(gamma)"
    assert run_program(link_modules(main=main, library="gamma = lambda x: 2 * x")) == 6


def test_each_used_submodule_of_a_package_is_imported():
    main = "import os.path\nimport xml.dom\nimport xml.sax\nrun = lambda: (xml.dom, xml.sax)"
    assert link_modules(main=main).startswith("import xml.dom\nimport xml.sax\nrun")


def test_members_are_linked_if_reachable_code_mentions_their_names():
    text = link_modules(
        public_attributes=["public_method"],
        main="""
            def helper():
                return 1
            def unused_helper():
                return 0
            class Base:
                unused_attribute = 0
                def called_method(self):
                    return 0
                def public_method(self):
                    return self.indirect_method()
                def indirect_method(self):
                    return 0
                @property
                def unused_property(self):
                    return unused_helper()
            class Derived(Base):
                def __len__(self):
                    return 3
                def called_method(self):
                    return helper()
                def named_method(self):
                    return 2
            def run():
                value = Derived()
                return value.called_method(), getattr(value, "named_method")(), len(value)
        """,
    )
    assert run_program(text) == (1, 2, 3)
    assert "def indirect_method" in text
    assert "unused" not in text


def test_members_that_a_library_uses_are_kept():
    text = link_modules(
        main="""
            import json
            from enum import Enum
            from typing import NamedTuple
            class Color(Enum):
                RED = 1
                BLUE = 2
            class Point(NamedTuple):
                x: int
                y: int = 5
            class Base(json.JSONEncoder):
                pass
            class Encoder(Base):
                def default(self, value):
                    return 7
            def run():
                return len(Color), tuple(Point(1)), json.dumps(object(), cls=Encoder)
        """
    )
    assert run_program(text) == (2, (1, 5), "7")


def test_a_statement_that_modifies_a_definition_is_kept():
    text = link_modules(main="TABLE = {}\nTABLE['a'] = 1\nTABLE |= {'b': 2}\nrun = lambda: TABLE")
    assert run_program(text) == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    ("main", "message"),
    [
        ("run = lambda: missing", "main does not define missing"),
        ("import library\nrun = lambda: library.K", "main must import names from library"),
        ("K = 0\ndef run():\n    global K\n    K = 1", "main has a global statement"),
        (
            "def run():\n    from library import K\n    return K",
            "imports library inside a function",
        ),
    ],
)
def test_unsupported_code_is_rejected(main, message):
    with pytest.raises(LinkError, match=message):
        link_modules(main=main, library="K = 1")
