"""Estimators that the user gives as formulas, such as ``{"theta": "2*mean(x)"}``."""

from collections.abc import Callable, Mapping

import sympy as sp

from symmle.algebra.reductions import Reduction, SampleMaximum, SampleMinimum, Total
from symmle.declaration.declaration import Declaration
from symmle.declaration.parsing.parser import map_by_name, parse_formula
from symmle.declaration.parsing.vocabulary import as_number
from symmle.errors import ModelError


def parse_custom_estimates(
    declaration: Declaration, formulas: Mapping[str, object]
) -> dict[sp.Symbol, sp.Expr]:
    """Return each parameter's estimate in terms of sample reductions and the sample size.

    `formulas` maps parameter names to formulas. Raises ModelError if one is invalid.
    """
    params = map_by_name(*declaration.params)
    formulas_by_name = {str(name): formula for name, formula in formulas.items()}
    if unknown_names := [name for name in formulas_by_name if name not in params]:
        raise ModelError(
            f"{unknown_names[0]!r} is not a parameter (the model has {', '.join(params)})"
        )
    if not formulas_by_name or not declaration.variables:
        raise ModelError("a custom estimator needs a formula, and a model of observations")
    return {
        params[name]: _parse_estimate(declaration, name, formulas_by_name[name])
        for name in params
        if name in formulas_by_name
    }


def _parse_estimate(declaration: Declaration, name: str, formula: object) -> sp.Expr:
    n = declaration.sample_size
    functions = {
        "sum": lambda term: Total(as_number(term)),
        "mean": lambda term: Total(as_number(term)) / n,
        "min": _build_extremum_function(SampleMinimum, sp.Min),
        "max": _build_extremum_function(SampleMaximum, sp.Max),
    }
    estimate = parse_formula(
        formula, map_by_name(n, *declaration.data_symbols, *declaration.params), functions=functions
    )
    if used_params := [param for param in declaration.params if estimate.has(param)]:
        raise ModelError(
            f"the estimate of {name} may use only the data, not the unknown {used_params[0]}"
        )
    reductions = estimate.atoms(Reduction)
    outer_expression = estimate.xreplace({reduction: sp.Dummy() for reduction in reductions})
    if unreduced := [x for x in declaration.variables if outer_expression.has(x)]:
        raise ModelError(
            f"in the estimate of {name}, {unreduced[0]} must be inside sum, mean, min or max"
        )
    # Outside a reduction, a known value must be common to the sample, so it equals its mean.
    replacements = {k: Total(k) / n for k in declaration.known} | {
        reduction: reduction for reduction in reductions
    }
    return estimate.xreplace(replacements)


def _build_extremum_function(
    sample_reduction: type, scalar_function: type
) -> Callable[..., sp.Expr]:
    """Return a function that reduces one argument over the sample, or compares several."""
    return lambda *terms: sample_reduction(*terms) if len(terms) == 1 else scalar_function(*terms)
