"""The standalone module for a model: its kernels, then the runtime that they can reach."""

import importlib
import importlib.resources
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum, EnumType
from functools import cache, lru_cache
from importlib.metadata import version

from symmle.compiler.backends.python_module import format_class_name
from symmle.compiler.kernels.quantities import generate_quantity_sources
from symmle.compiler.loading import load_kernel_source
from symmle.compiler.pipeline import generate_kernel_source, load_kernel
from symmle.declaration.declaration import Declaration
from symmle.declaration.priors import resolve_prior
from symmle.errors import ModelError
from symmle.export.linker import LinkedModule, Linker
from symmle.export.source_text import INDENT, LINE_LENGTH, format_bracketed
from symmle.export.specialization import fold_definition
from symmle.export.static_evaluation import PossibleValues, PossibleValuesByName
from symmle.export.type_erasure import strip_types
from symmle.method_table import METHOD_TABLE
from symmle.runtime.estimator_function import EstimatorFunction
from symmle.runtime.inference.quantity import ParameterQuantity, Quantity
from symmle.runtime.kernel import Kernel, KernelRegistry

_ERROR_NAMES = "DataError", "FitError", "ModelError"
_PUBLIC_ATTRIBUTES = (
    *("params", "stderr", "cov", "loglik", "n", "method", "aic", "bic", "message_length", "region"),
    *("status", "groups", "conf_int", "quantities", "value"),
)
"""The documented members of a result and of its quantities, which the runtime may never use."""
_DOCUMENTED_NAMES = "__call__", "conf_int"
"""The functions that a user calls, which keep their whole docstrings."""

_ENTRY_MODULE = "model"
_ENTRY_TEMPLATE = """\
from symmle.declaration.priors import resolve_prior
from symmle.method_table import METHOD_TABLE
from symmle.errors import {errors}
from {EstimatorFunction.__module__} import {EstimatorFunction.__name__}
from {KernelRegistry.__module__} import {KernelRegistry.__name__}
from model.plan import create_solver_plan
{kernel_imports}

def _load_kernel(name):
    classes = {classes}
    if name not in classes:
        raise ModelError(f"this model has no {{name}} function")
    return classes[name]()

_KERNELS = {KernelRegistry.__name__}({metadata_class}(), create_solver_plan(), _load_kernel)
_QUANTITIES = {quantities}
{functions}
"""
_MODEL_TEMPLATE = '''\
def _define_model():
    """Define the model. The last line calls this, once the runtime's base classes exist."""
{declarations}

{definitions}'''


def generate_module_source(
    declaration: Declaration, methods: Sequence[str], quantities: Mapping[str, object] | None = None
) -> str:
    """Return the source of a module that has a function for each of `methods`.

    `quantities` maps names to functions of the parameters, which each result then also estimates.
    """
    kernel_sources = _generate_kernel_sources(declaration, methods)
    quantity_sources = generate_quantity_sources(declaration, quantities or {})
    units = {name: generate_kernel_source(declaration, name) for name in ("metadata", "plan")}
    units |= kernel_sources | dict(quantity_sources.values())
    sources = {f"model.{name}": source for name, source in units.items()}
    quantity_classes = {name: class_name for name, (class_name, _) in quantity_sources.items()}
    sources[_ENTRY_MODULE] = _generate_entry_source(methods, kernel_sources, quantity_classes)
    facts = _collect_facts(
        declaration, kernel_sources, [source for _, source in quantity_sources.values()]
    )

    def transform_definition(module: str, text: str) -> str:
        if module in sources:
            return text
        return fold_definition(_strip_runtime_types(text), facts, _get_constants(module))

    linker = Linker(lambda name: sources.get(name) or _read_module(name), transform_definition)
    public_names = [*methods, *_ERROR_NAMES]
    program = linker.link_program(_ENTRY_MODULE, public_names, _PUBLIC_ATTRIBUTES, sources)
    modules = {module.name: module for module in program.modules}
    sections = [
        f"{_format_header(declaration, methods, quantities or {})}\n\n{program.imports}\n\n"
        + format_bracketed("__all__ = [", [f'"{name}"' for name in public_names], "]\n"),
        _format_model([modules.pop(name) for name in sources]),
        *map(_format_runtime_module, modules.values()),
        "_define_model()\n",
    ]
    return "\n\n".join(sections)


def _generate_kernel_sources(declaration: Declaration, methods: Sequence[str]) -> dict[str, str]:
    """Return the source of each kernel that the methods can use, by the kernel's name."""
    sources = {name: generate_kernel_source(declaration, name) for name in ("mle", *methods)}
    optional_names = [name for method in sources for name in load_kernel(declaration, method).needs]
    if len(declaration.variables) == 1:
        optional_names += "survival", "interval"
    for name in optional_names:
        # The module raises if a fit needs the missing kernel, as a fit in this process would.
        with suppress(ModelError):
            sources[name] = generate_kernel_source(declaration, name)
    return sources


def _generate_entry_source(
    methods: Iterable[str], kernel_names: Iterable[str], quantity_classes: Mapping[str, str]
) -> str:
    """Return the code that creates the public functions from the generated classes."""
    classes = {name: format_class_name(name) for name in kernel_names}
    metadata_class = format_class_name("metadata")
    imports = classes | {"metadata": metadata_class} | {c: c for c in quantity_classes.values()}
    class_items = "".join(f'\n{INDENT * 2}"{name}": {value},' for name, value in classes.items())
    quantity_items = [f"{name!r}: {value}()" for name, value in quantity_classes.items()]
    return _ENTRY_TEMPLATE.format(
        EstimatorFunction=EstimatorFunction,
        KernelRegistry=KernelRegistry,
        errors=", ".join(_ERROR_NAMES),
        kernel_imports="\n".join(f"from model.{unit} import {c}" for unit, c in imports.items()),
        classes=f"{{{class_items}\n{INDENT}}}",
        metadata_class=metadata_class,
        quantities=format_bracketed("{", quantity_items, "}"),
        functions="\n".join(
            f'{method} = {EstimatorFunction.__name__}(_KERNELS, "{method}", _QUANTITIES)'
            for method in methods
        ),
    )


def _collect_facts(
    declaration: Declaration, kernel_names: Iterable[str], quantity_sources: Iterable[str]
) -> PossibleValuesByName:
    """Return the objects that the runtime's variables of these names can refer to."""
    metadata = load_kernel(declaration, "metadata")
    kernels = {name: load_kernel(declaration, name) for name in kernel_names}
    quantities = [*map(ParameterQuantity, range(len(declaration.params)))]
    roots = [metadata, *kernels.values(), *quantities, *map(load_kernel_source, quantity_sources)]
    objects = [*_walk_generated_objects(roots)]
    return {
        "plan": [load_kernel(declaration, "plan")],
        "metadata": [metadata],
        "kernels": [kernels],
        "kernel": [value for value in objects if isinstance(value, Kernel)],
        "quantity": [value for value in objects if isinstance(value, Quantity)],
    }


def _walk_generated_objects(objects: Iterable[object]) -> Iterator[object]:
    """Yield the objects, and those of their class attributes that generated code defines too."""
    for value in objects:
        yield value
        yield from _walk_generated_objects(
            attribute
            for attribute in vars(type(value)).values()
            if type(attribute).__module__ == type(value).__module__
        )


@cache
def _read_module(module: str) -> str | None:
    """Return the source of one of symmle's modules, or None for another library's."""
    package, *parts = module.split(".")
    if package != "symmle":
        return None
    path = importlib.resources.files(package).joinpath(*parts)
    if path.is_dir():
        return path.joinpath("__init__.py").read_text("utf-8")
    *directories, name = parts
    return (
        importlib.resources.files(package).joinpath(*directories, f"{name}.py").read_text("utf-8")
    )


@lru_cache(maxsize=2048)
def _strip_runtime_types(text: str) -> str:
    return strip_types(text, _DOCUMENTED_NAMES)


@cache
def _get_constants(module: str) -> dict[str, PossibleValues]:
    """Return the enum classes and the numeric constants in a module's namespace."""
    return {
        name: [value]
        for name, value in vars(importlib.import_module(module)).items()
        if isinstance(value, EnumType | Enum | int | float)
    }


def _format_header(
    declaration: Declaration, methods: Sequence[str], quantities: Mapping[str, object]
) -> str:
    properties = {
        "model": declaration.name,
        "density": declaration.density,
        **{f"support of {x}": support for x, support in declaration.variables_with_supports},
        **{
            f"parameter {param}": domain
            for param, domain in zip(declaration.params, declaration.domains, strict=True)
        },
        **{f"quantity {name}": formula for name, formula in quantities.items()},
    }
    if any(METHOD_TABLE[method].uses_prior for method in methods):
        properties["prior"] = resolve_prior(declaration).density
    # Only printable characters are kept, so that a user's text cannot end its comment.
    comments = [
        "".join(filter(str.isprintable, f"# {key}: {value}"))
        for key, value in properties.items()
        if value is not None
    ]
    return (
        f'"""Estimators generated by symmle {version("symmle")}: {", ".join(methods)}.\n\n'
        "They need only NumPy and SciPy. The model's kernels and functions come first, then\n"
        'the parts of the runtime that they use.\n"""\n\n' + "\n".join(comments)
    )


def _format_model(modules: Sequence[LinkedModule]) -> str:
    """Return a function that defines the model, so that the model can precede its base classes.

    Its definitions are global, so that they can be pickled by name.
    """
    names = ", ".join(name for module in modules for name in module.defined_names)
    lines = textwrap.wrap(names, LINE_LENGTH - len(f"{INDENT}global "))
    definitions = "\n".join(module.text.replace("\n\n\n", "\n\n") for module in modules)
    return _MODEL_TEMPLATE.format(
        declarations="\n".join(f"{INDENT}global {line.rstrip(',')}" for line in lines),
        definitions=re.sub("(?m)^(?=.)", INDENT, definitions),
    )


def _format_runtime_module(module: LinkedModule) -> str:
    return f"# --- {module.name} ".ljust(LINE_LENGTH, "-") + "\n" + module.text
