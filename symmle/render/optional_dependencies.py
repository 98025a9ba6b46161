"""Imports of the optional packages that plots and data frames need."""

import importlib
from types import ModuleType
from typing import NamedTuple


class _Extra(NamedTuple):
    """An extra of symmle's distribution, and the feature that needs it."""

    name: str
    feature: str


_EXTRA_BY_PACKAGE = {
    "matplotlib": _Extra("plot", "a plot"),
    "pandas": _Extra("pandas", "a data frame"),
}


def import_optional(module_name: str) -> ModuleType:
    """Import a module of Matplotlib or pandas. If it is missing, the error names the extra."""
    package = module_name.partition(".")[0]
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        extra = _EXTRA_BY_PACKAGE[package]
        message = f"{extra.feature} needs {package}: install it, or symmle's extra [{extra.name}]"
        raise ModuleNotFoundError(message, name=package) from error
