"""The imports of a generated module."""

from collections import defaultdict
from typing import Any

from symmle.algebra import primitives as f


class ImportTable:
    """Records each definition that a backend refers to, under a name that is unique."""

    def __init__(self) -> None:
        self._local_names: dict[tuple[str, str], str] = {}
        self._modules: set[str] = set()

    def import_name(self, module: str, name: str, alias: str | None = None) -> str:
        """Import `name` from `module`, as `alias` if possible, and return its local name.

        A primitive's name is reserved for that primitive, which passes it as `alias`.
        """
        if module == "builtins":
            return name
        if module == "math":
            self._modules.add(module)
            return f"{module}.{name}"
        if (module, name) not in self._local_names:
            local_name = alias or name
            while local_name in self._local_names.values() or (
                alias is None and local_name in f.KERNEL_PRIMITIVES
            ):
                local_name = f"{module.rpartition('.')[2]}_{local_name}"
            self._local_names[module, name] = local_name
        return self._local_names[module, name]

    def import_definition(self, definition: Any) -> str:
        """Import a module-level class or function, and return its name."""
        return self.import_name(definition.__module__, definition.__name__)

    def format_statements(self) -> str:
        """Return the import statements, sorted by module."""
        clauses = defaultdict(list)
        for (module, name), local_name in sorted(self._local_names.items()):
            clauses[module].append(name if name == local_name else f"{name} as {local_name}")
        lines = [f"import {module}" for module in sorted(self._modules)]
        lines += [f"from {module} import {', '.join(names)}" for module, names in clauses.items()]
        return "\n".join(lines)
