"""Preconditions of the methods. Each function returns why a model fails them, or None."""

from collections.abc import Sequence

import sympy as sp

from symmle.declaration.declaration import Declaration
from symmle.errors import ModelError
from symmle.theory.boundaries import check_regularity
from symmle.theory.regularity import analyze_regularity

_NO_OBSERVATIONS_REASON = "a likelihood alone defines no distribution of the data"
_DEFECTIVE_REASON = (
    "it takes means over finite observations, and the model has probability at infinity"
)


def diagnose_information(declaration: Declaration) -> str | None:
    """Return the reason why the model has no Fisher information, or None."""
    if not declaration.variables:
        return f"it needs the Fisher information, and {_NO_OBSERVATIONS_REASON}"
    try:
        check_regularity(declaration)
    except ModelError as error:
        return str(error)
    return None


def diagnose_higher_derivatives(declaration: Declaration) -> str | None:
    """Return the reason why the means of higher derivatives are unavailable, or None."""
    if declaration.defective:
        return _DEFECTIVE_REASON
    if (reason := diagnose_information(declaration)) or not (
        nonsmooth_params := analyze_regularity(declaration).nonsmooth_params
    ):
        return reason
    return (
        "it needs the second or higher derivatives of the log-likelihood, which has a kink "
        f"wherever {_format_names(nonsmooth_params)} meets an observation; "
        "'wf87' needs only the first"
    )


def diagnose_divergence(declaration: Declaration) -> str | None:
    """Return the reason why the posterior Kullback-Leibler divergence is unavailable, or None."""
    if not declaration.variables:
        return f"it needs the Kullback-Leibler divergence, and {_NO_OBSERVATIONS_REASON}"
    if declaration.defective:
        return _DEFECTIVE_REASON
    if integer_params := analyze_regularity(declaration).integer_params:
        names = _format_names(integer_params)
        return f"it integrates over the parameters, and some are integers ({names})"
    if support_params := analyze_regularity(declaration).support_params:
        return (
            f"the support depends on {_format_names(support_params)}, so the Kullback-Leibler "
            "divergence between two members of the model can be infinite"
        )
    return None


def _format_names(params: Sequence[sp.Symbol]) -> str:
    return ", ".join(map(str, params))
