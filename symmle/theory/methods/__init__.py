"""The symbolic side of the estimation methods: one module per entry of `symmle.method_table`."""

from importlib import import_module

from symmle.method_table import METHOD_TABLE
from symmle.theory.method import Method

METHODS: dict[str, Method] = {
    name: import_module(f"{__name__}.{name}").METHOD for name in METHOD_TABLE
}
