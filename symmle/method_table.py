"""The one list of estimation methods, with the properties that need no derivation.

The method `name` is derived by the module `symmle.theory.methods.<name>`. This module imports no
SymPy, because `symmle.estimators` and the command line's help read it.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from pkgutil import resolve_name
from typing import Any, NamedTuple


class MethodKind(Enum):
    """The form of a method's estimate, which selects its kernel builder."""

    MAXIMUM_LIKELIHOOD = auto()
    PENALIZED_LIKELIHOOD = auto()
    """Minimises the negative log-likelihood plus a penalty that depends on the prior."""
    POSTERIOR = auto()
    """Integrates over the posterior distribution."""
    BIAS_CORRECTION = auto()
    """Adjusts the maximum likelihood estimate or the score."""


class MethodEntry(NamedTuple):
    """The properties of one estimation method."""

    name: str
    kind: MethodKind
    has_message_length: bool = False
    """Whether `select` can rank models by this method's message length."""
    start_method: str | None = None
    """For a penalised likelihood, another method whose estimate is the initial value."""
    runtime_function: str | None = None
    """For a posterior method or a bias correction, ``module:function`` in `runtime.estimators`."""

    @property
    def uses_prior(self) -> bool:
        return self.kind in (MethodKind.PENALIZED_LIKELIHOOD, MethodKind.POSTERIOR)

    def load_runtime_function(self) -> Callable[..., Any]:
        """Import and return the function that `runtime_function` names."""
        function: Callable[..., Any] = resolve_name(
            f"symmle.runtime.estimators.{self.runtime_function}"
        )
        return function


_ENTRIES = (
    MethodEntry("mle", MethodKind.MAXIMUM_LIKELIHOOD),
    MethodEntry("mekld", MethodKind.POSTERIOR, runtime_function="posterior.methods:estimate_mekld"),
    MethodEntry("wf87", MethodKind.PENALIZED_LIKELIHOOD, has_message_length=True),
    MethodEntry(
        "wf87obs", MethodKind.PENALIZED_LIKELIHOOD, has_message_length=True, start_method="wf87"
    ),
    MethodEntry("fourth", MethodKind.PENALIZED_LIKELIHOOD, has_message_length=True),
    MethodEntry(
        "mmld",
        MethodKind.POSTERIOR,
        has_message_length=True,
        runtime_function="posterior.methods:estimate_mmld",
    ),
    MethodEntry(
        "cox_snell", MethodKind.BIAS_CORRECTION, runtime_function="cox_snell:subtract_bias"
    ),
    MethodEntry("firth", MethodKind.BIAS_CORRECTION, runtime_function="firth:solve_adjusted_score"),
)

METHOD_TABLE = {entry.name: entry for entry in _ENTRIES}

SELECTION_CRITERIA = ("aic", "bic", *(entry.name for entry in _ENTRIES if entry.has_message_length))
"""The values of `select`'s `criterion`."""


def format_choices(names: Sequence[str]) -> str:
    """Return two or more `names` as ``"a, b or c"``."""
    return f"{', '.join(names[:-1])} or {names[-1]}"
