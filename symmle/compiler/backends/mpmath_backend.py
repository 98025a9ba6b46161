"""The mpmath backend. Its routines are bound to a context at run time, so mpmath stays optional."""

from symmle.algebra import primitives as f
from symmle.compiler.backends.imports import ImportTable
from symmle.runtime.function_table import (
    MpmathConstant,
    MpmathRoutine,
    MpmathSum,
    compute_mpmath_softplus,
)

_NON_ELEMENTWISE: dict[str, MpmathRoutine] = {
    "pi": MpmathConstant("pi"),
    "euler_gamma": MpmathConstant("euler"),
    "sum_log": MpmathSum("log"),
    "sum_log1p": MpmathSum("log1p"),
    "sum_softplus": MpmathSum(compute_mpmath_softplus),
}


def has_mpmath_routine(name: str) -> bool:
    """Return whether the primitive or constant `name` has its own implementation in mpmath.

    The other primitives, such as `where`, work on arrays of mpmath numbers as they are.
    """
    primitive = f.KERNEL_PRIMITIVES.get(name)
    return name in _NON_ELEMENTWISE or (primitive is not None and primitive.mpmath is not None)


def resolve_mpmath_name(name: str, imports: ImportTable) -> str:
    """Import what `name` needs, and return the source of its `MpmathRoutine`."""
    routine = _NON_ELEMENTWISE.get(name) or f.KERNEL_PRIMITIVES[name].mpmath
    return _format_routine(routine, imports)


def _format_routine(routine: object, imports: ImportTable) -> str:
    if isinstance(routine, (MpmathConstant, MpmathSum)):
        return f"{imports.import_definition(type(routine))}({_format_routine(routine[0], imports)})"
    return repr(routine) if isinstance(routine, str) else imports.import_definition(routine)
