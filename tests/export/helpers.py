"""Loading an exported module, and checking it without running it."""

import builtins
import importlib
import importlib.util
import inspect
import re
import symtable
import sys
from types import CodeType


def import_export(model, path, methods=("mle",), quantities=None):
    model.export(path, methods, quantities)
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def get_parameter_values(model):
    """Return a point in the model's domain, and values for its known names."""
    declaration = model.declaration
    point = {str(symbol): value for symbol, value in declaration.parameter_region.points[0].items()}
    return point, {str(symbol): 12 for symbol in declaration.known}


def find_global_reads(scope):
    """Return the global names that a scope and its nested scopes refer to."""
    if isinstance(scope, symtable.Function):
        names = set(scope.get_globals())
    else:
        names = {s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced()}
    return names.union(*map(find_global_reads, scope.get_children()))


def find_code_names(code):
    """Return the global and attribute names in a code object's functions."""
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    is_function = code.co_flags & inspect.CO_OPTIMIZED
    return set(code.co_names if is_function else ()).union(*map(find_code_names, nested))


def assert_self_contained(source):
    """Check the global names and the class members with Python's compiler, not with the linker."""
    code, namespace = compile(source, "export", "exec"), {"__name__": __name__}
    exec(code, namespace)
    used_names = find_global_reads(symtable.symtable(source, "export", "exec"))
    assert used_names - namespace.keys() - set(dir(builtins)) == set()
    unused_names = (
        namespace.keys() - used_names - {"__name__", "__doc__", "__builtins__", "__all__"}
    )
    imports = source[: source.index("\n__all__")].rpartition("\n\n")[2]
    assert unused_names.isdisjoint(re.findall(r"\w+", re.sub(r"from \S+", "", imports)))
    libraries = re.findall(r"(?m)^ *(?:from (?=\S+ import)|import )(\w+)", source)
    assert set(libraries) - sys.stdlib_module_names <= {"numpy", "scipy"}

    attribute_names = find_code_names(code) - used_names
    for module_name, text in re.findall(r"(?ms)^# --- (\S+) -*$(.*?)(?=^# --- |\Z)", source):
        for name in re.findall(r"(?m)^class (\w+)", text):
            original = getattr(importlib.import_module(module_name), re.sub(r"_\d+$", "", name))
            dropped_names = vars(original).keys() - vars(namespace[name]).keys()
            assert dropped_names & attribute_names == set(), name
