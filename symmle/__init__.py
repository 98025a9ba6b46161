"""From a pmf or pdf to its derivation and its estimators.

Names are imported on first use, so that a compiled estimator does not import SymPy.
"""

import importlib
from typing import TYPE_CHECKING, Any

from symmle.errors import DataError, FitError, ModelError

if TYPE_CHECKING:
    from symmle import estimators, models
    from symmle.comparing import compare
    from symmle.estimator import Estimator
    from symmle.fit import Fit
    from symmle.model import Model
    from symmle.render.derivation import Derivation
    from symmle.selecting import select

__all__ = [
    "DataError",
    "Derivation",
    "Estimator",
    "Fit",
    "FitError",
    "Model",
    "ModelError",
    "compare",
    "estimators",
    "models",
    "select",
]

_MODULE_BY_NAME = {
    "Derivation": "render.derivation",
    "Estimator": "estimator",
    "Fit": "fit",
    "Model": "model",
    "compare": "comparing",
    "select": "selecting",
}


def __getattr__(name: str) -> Any:
    if name in _MODULE_BY_NAME:
        return getattr(importlib.import_module(f"symmle.{_MODULE_BY_NAME[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"symmle.{name}")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("symmle")
    raise AttributeError(f"module 'symmle' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
