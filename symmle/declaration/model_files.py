"""Model files: TOML documents whose keys are the arguments of `declare_density`."""

import inspect
import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from symmle.declaration.build import declare_cdf, declare_density, declare_hazard
from symmle.declaration.declaration import Declaration
from symmle.errors import ModelError

_MAX_BYTES = 1_000_000
"""Far more than any model needs, so that a data file given by mistake is not read in full."""
_CONSTRUCTORS: dict[str, Callable[..., Declaration]] = {
    "density": declare_density,
    "cdf": declare_cdf,
    "hazard": declare_hazard,
}
"""By the key of the model's formula."""
_KEYS = (*_CONSTRUCTORS, *list(inspect.signature(declare_density).parameters)[1:])


def read_model_file(path: str | os.PathLike[str]) -> Declaration:
    """Return the declaration in the TOML file at `path`. Its default name is the file's stem."""
    try:
        return _declare_from_table({"name": Path(path).stem} | _read_toml(Path(path)))
    except ModelError as error:
        raise ModelError(f"{os.fspath(path)}: {error}") from None


def _read_toml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise ModelError(f"a model file may have {_MAX_BYTES:,} bytes at most")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ModelError(f"this is not TOML in UTF-8: {error}") from None


def _declare_from_table(table: dict[str, Any]) -> Declaration:
    if unknown_keys := [key for key in table if key not in _KEYS]:
        raise ModelError(f"the key {unknown_keys[0]!r} is not one of {', '.join(_KEYS)}")
    for section_name in ("params", "known", "support"):
        section = table.get(section_name)
        if isinstance(section, dict) and (nested_keys := [key for key in section if key in _KEYS]):
            raise ModelError(f"the key {nested_keys[0]!r} is under [{section_name}]: move it above")
    formula_keys = [key for key in _CONSTRUCTORS if key in table]
    if len(formula_keys) != 1:
        raise ModelError("a model file has exactly one of the keys density, cdf and hazard")
    return _CONSTRUCTORS[formula_keys[0]](table.pop(formula_keys[0]), **table)
