"""Assemble a kernel's Python module from the printer and the backends.

Each function is printed once. If it runs on several number types, it calls the primitives whose
implementations differ through the kernel's `FunctionTable`, which each backend contributes to.
"""

from collections.abc import Callable, Iterable
from enum import Enum
from functools import partial
from textwrap import indent

import numpy as np

from symmle.compiler.backends.float_backend import has_float_routine, resolve_float_name
from symmle.compiler.backends.imports import ImportTable
from symmle.compiler.backends.mpmath_backend import has_mpmath_routine, resolve_mpmath_name
from symmle.compiler.backends.numpy_backend import emit_runtime_call, resolve_numpy_name
from symmle.compiler.backends.python_printer import (
    format_float,
    format_items,
    format_signature,
    format_statements,
    format_tuple,
)
from symmle.compiler.ir import Function, KernelIR
from symmle.runtime.function_table import FunctionTable

_INDENT = "    "


def emit_module(kernel: KernelIR) -> str:
    """Return a module that ends with the class for `kernel`, a result of `run_passes`.

    The classes of the kernels in its attributes precede it.
    """
    imports = ImportTable()
    classes = _emit_classes(kernel, imports)
    return "\n\n\n".join([imports.format_statements(), *classes]) + "\n"


def emit_constant_module(function_name: str, docstring: str, value: object) -> str:
    """Return a module with one function, which returns the attribute `value`."""
    imports = ImportTable()
    body = indent(f'"""{docstring}"""\nreturn {_format_value(value, imports)}', _INDENT)
    return f"{imports.format_statements()}\n\n\ndef {function_name}():\n{body}\n"


def format_class_name(kernel_name: str) -> str:
    """Return the name of the class that is generated for the kernel `kernel_name`."""
    return kernel_name.title().replace("_", "") + "Kernel"


def _emit_classes(kernel: KernelIR, imports: ImportTable) -> list[str]:
    classes, attributes = [], []
    for name, value in kernel.attributes:
        if isinstance(value, KernelIR):
            classes += _emit_classes(value, imports)
        text = _format_value(value, imports)
        attributes.append(f"{name} = {f'staticmethod({text})' if callable(value) else text}")
    table = _TableBuilder(kernel, imports)
    methods = [table.emit_method(function) for function in kernel.functions]
    methods += [emit_runtime_call(call, imports) for call in kernel.runtime_calls]
    attributes += table.emit_attribute()
    body = filter(None, [f'"""{kernel.docstring}"""', "\n".join(attributes), *methods])
    header = f"class {format_class_name(kernel.name)}({imports.import_definition(kernel.base)}):\n"
    return [*classes, header + indent("\n\n".join(body), _INDENT)]


def _format_value(value: object, imports: ImportTable) -> str:
    """Return the source of an attribute's `value`. A named tuple omits its default values."""
    if isinstance(value, KernelIR):
        return f"{format_class_name(value.name)}()"
    if isinstance(value, Enum):
        return f"{imports.import_definition(type(value))}.{value.name}"
    if isinstance(value, tuple):
        if not hasattr(value, "_fields"):
            return format_tuple([_format_value(item, imports) for item in value])
        defaults = getattr(value, "_field_defaults", {})
        fields = [
            f"{name}={_format_value(item, imports)}"
            for name, item in zip(value._fields, value, strict=True)
            if name not in defaults or item != defaults[name]
        ]
        separator = ", "
        text = (
            format_items(fields, "()") if "(" in "".join(fields) else f"({separator.join(fields)})"
        )
        return imports.import_definition(type(value)) + text
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return format_float(value, partial(resolve_numpy_name, imports=imports))
    if callable(value):
        return imports.import_definition(value)
    if value is None or isinstance(value, (int, str)):
        return repr(value)
    raise TypeError(f"a kernel's attribute cannot be of type {type(value).__name__}")


class _TableBuilder:
    """Prints a kernel's methods, and collects the entries of its `FunctionTable`."""

    def __init__(self, kernel: KernelIR, imports: ImportTable) -> None:
        self._imports = imports
        # The numerical routines call back on arrays of doubles only.
        self._supports_mpmath = kernel.supports_multiprecision and not kernel.runtime_calls
        self._float_names: set[str] = set()
        self._mpmath_names: set[str] = set()

    def emit_method(self, function: Function) -> str:
        """Return the source of `function`."""
        uses_table = False

        def resolve_name(name: str) -> str:
            nonlocal uses_table
            if function.accepts_floats and has_float_routine(name):
                self._float_names.add(name)
            if self._supports_mpmath and has_mpmath_routine(name):
                self._mpmath_names.add(name)
            elif not (function.accepts_floats and name in self._float_names):
                return resolve_numpy_name(name, self._imports)
            uses_table = True
            return f"xp.{name}"

        statements = format_statements(function, resolve_name)
        if uses_table:
            statements.insert(0, "xp = self.xp")
        return f"{format_signature(function)}\n" + indent("\n".join(statements), _INDENT)

    def emit_attribute(self) -> list[str]:
        """Return the assignment of the table, or nothing if the kernel runs on NumPy only."""
        if not (self._float_names or self._supports_mpmath):
            return []
        names = self._float_names | self._mpmath_names
        arguments = [f"numpy={self._format_entries(names, resolve_numpy_name)}"]
        if self._float_names:
            arguments.append(
                f"floats={self._format_entries(self._float_names, resolve_float_name)}"
            )
        if self._supports_mpmath:
            arguments.append(
                f"mpmath={self._format_entries(self._mpmath_names, resolve_mpmath_name)}"
            )
        return [
            f"xp = {self._imports.import_definition(FunctionTable)}{format_items(arguments, '()')}"
        ]

    def _format_entries(
        self, names: Iterable[str], resolve_name: Callable[[str, ImportTable], str]
    ) -> str:
        entries = [f"{name!r}: {resolve_name(name, self._imports)}" for name in sorted(names)]
        return format_items(entries, "{}")
