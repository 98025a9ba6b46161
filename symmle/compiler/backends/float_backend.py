"""The Python-float backend, on which the solver runs a single sample's scalar functions."""

from symmle.algebra import primitives as f
from symmle.compiler.backends.imports import ImportTable


def has_float_routine(name: str) -> bool:
    """Return whether the primitive or constant `name` has its own implementation on floats."""
    return name in f.KERNEL_PRIMITIVES and f.KERNEL_PRIMITIVES[name].floats is not None


def resolve_float_name(name: str, imports: ImportTable) -> str:
    """Import the float implementation of the primitive `name`, and return its name."""
    routine = f.get_routine(name, f.Backend.FLOAT)
    return imports.import_name(routine.module, routine.name)
