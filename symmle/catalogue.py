"""The named models. Listing them imports no SymPy."""

import numbers
import tomllib
from difflib import get_close_matches
from functools import cache
from importlib import resources
from typing import TYPE_CHECKING, Any, NamedTuple

import symmle.sources  # noqa: F401  (it must run before the catalogue is read)
from symmle.errors import ModelError

if TYPE_CHECKING:
    from symmle.declaration.declaration import Declaration

MAX_CATEGORIES = 30


class CatalogueEntry(NamedTuple):
    description: str
    scipy: str | None
    """The same distribution in scipy.stats, in terms of this model's parameters."""
    arguments: dict[str, Any]
    """The arguments of `Model`."""


def list_names() -> tuple[str, ...]:
    return tuple(_load_tables())


def get_entry(name: str) -> CatalogueEntry:
    if name not in _load_tables():
        hints = "".join(
            f"; did you mean {hint!r}?" for hint in get_close_matches(name, list_names(), 1)
        )
        raise ModelError(f"the catalogue has no model named {name!r}{hints}")
    arguments = _load_tables()[name] | {"name": name}
    return CatalogueEntry(arguments.pop("description"), arguments.pop("scipy", None), arguments)


@cache
def build_declaration(name: str) -> "Declaration":
    from symmle.declaration.build import declare_density

    return declare_density(**get_entry(name).arguments)


def declare_categorical(M: int) -> "Declaration":
    """Declare the values 1..M, with probabilities p1, p2, ... and the remainder for M."""
    from symmle.declaration.build import declare_density

    if not isinstance(M, numbers.Integral) or not 2 <= M <= MAX_CATEGORIES:
        raise ModelError(f"the number of categories is from 2 to {MAX_CATEGORIES}, not {M!r}")
    probabilities = [f"p{j}" for j in range(1, M)]
    remainders = [" - ".join(["1", *probabilities[:j]]) for j in range(M)]
    pieces = "".join(
        f"({probability}, x == {j}), " for j, probability in enumerate(probabilities, 1)
    )
    return declare_density(
        f"Piecewise({pieces}({remainders[-1]}, True))",
        support=f"{{1..{M}}}",
        params={
            probability: f"(0, {remainder})"
            for probability, remainder in zip(probabilities, remainders, strict=False)
        },
        name=f"categorical({M})",
    )


@cache
def _load_tables() -> dict[str, dict[str, Any]]:
    return tomllib.loads(resources.files("symmle").joinpath("catalogue.toml").read_text("utf-8"))
