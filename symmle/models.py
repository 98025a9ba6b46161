"""The catalogue: ``symmle.models.weibull`` and the rest. Each is declared on first use."""

from functools import cache

from symmle import catalogue
from symmle.model import Model


def categorical(M: int) -> Model:
    """Return the model of the values 1..M, with probabilities p1, p2, ... and the remainder."""
    return Model.of(catalogue.declare_categorical(M))


@cache
def __getattr__(name: str) -> Model:
    if name not in catalogue.list_names():
        raise AttributeError(f"the catalogue has no model named {name!r}")
    return Model.of(catalogue.build_declaration(name))


def __dir__() -> list[str]:
    return [*catalogue.list_names(), "categorical"]
