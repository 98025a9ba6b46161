"""The constructors of a Declaration: from a density, a cdf, a hazard or a likelihood."""

from dataclasses import replace
from typing import Any

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.declaration.declaration import Declaration
from symmle.declaration.defective import clear_defective_if_proper, has_finite_cumulative_hazard
from symmle.declaration.indicators import move_indicators_to_support, remove_limit_cases
from symmle.declaration.normalization.symbolic_mass import derive_cumulative_mass, derive_total_mass
from symmle.declaration.parsing.parser import map_by_name, parse_formula
from symmle.declaration.product_form import (
    build_exponential,
    derive_pmf_from_cdf,
    differentiate_cdf,
    rewrite_as_product,
)
from symmle.declaration.symbol_table import declare_symbols
from symmle.declaration.transforms import replace_prior
from symmle.declaration.validation import check_sign, find_divergent_point, format_point
from symmle.errors import ModelError

_STEP_FUNCTIONS = (sp.floor, sp.ceiling, sp.Mod)


def declare_density(
    density: object,
    *,
    variable: object = "x",
    support: object = None,
    params: object = None,
    known: object = None,
    prior: object = None,
    normalize: bool = False,
    defective: bool = False,
    name: str | None = None,
) -> Declaration:
    """Return the declaration of a pdf or pmf. `validate_declaration` checks its sign and total.

    Parameters
    ----------
    density
        A formula, as text or as a SymPy expression.
    variable, support
        The observation's name and domain; for a joint density, a list of names and a dict.
    params, known
        The parameters and the known values: a dict from names to domains, or a list of symbols.
    prior
        A formula for the prior density up to a constant factor, or None for the default prior.
    normalize
        Whether to divide `density` by its total over the support.
    defective
        Whether the total may be below 1, with the remaining probability at +infinity.
    name
        The model's name in reports.
    """
    if not isinstance(name, str | None):
        raise ModelError(f"a model's name is a string, not {name!r}")
    _check_flags(normalize, defective)
    declaration = declare_symbols(density, variable, support, params, known)
    symbols = map_by_name(*declaration.data_symbols, *declaration.params)
    declaration = replace(declaration, density=parse_formula(density, symbols), name=name)
    declaration = move_indicators_to_support(remove_limit_cases(declaration))
    if normalize:
        declaration = _normalize_density(declaration)
    elif defective:
        declaration = _mark_defective(declaration)
    return replace_prior(declaration, prior)


def declare_cdf(
    formula: object, *, normalize: bool = False, defective: bool = False, **arguments: Any
) -> Declaration:
    """Return the declaration whose cdf P(X ≤ x) is `formula` inside the support.

    The other arguments are those of `declare_density`.
    """
    _check_flags(normalize, defective)
    declaration = declare_density(formula, **arguments)
    x, support = _require_single_variable(declaration, "a cdf")
    cdf = declaration.density
    if support.integer:
        density = derive_pmf_from_cdf(cdf, declaration)
    else:
        density = differentiate_cdf(cdf, x)
        if any(call.has(x) for call in cdf.atoms(*_STEP_FUNCTIONS)):
            raise ModelError(
                f"a cdf with floor, ceiling or Mod of {x} has no derivative at their steps;"
                " give an integer support, or write its pieces with Piecewise"
            )
    if normalize:
        return _normalize_density(replace(declaration, density=density))
    declaration = replace(declaration, density=density, cdf=cdf)
    return _mark_defective(declaration) if defective else declaration


def declare_hazard(
    formula: object, *, normalize: bool = False, defective: bool = False, **arguments: Any
) -> Declaration:
    """Return the declaration whose hazard f(x)/P(X ≥ x) is `formula`.

    The other arguments are those of `declare_density`. The model is defective if the cumulative
    hazard has a finite limit for any parameter values.
    """
    _check_flags(normalize, defective)
    declaration = declare_density(formula, **arguments)
    x, support = _require_single_variable(declaration, "a hazard")
    hazard, axes = declaration.density, declaration.variables_with_supports
    check_sign("the hazard", hazard, axes, declaration.parameter_region)
    if support.integer and hazard != 1:
        check_sign("one minus the hazard", 1 - hazard, axes, declaration.parameter_region)
    rate = -sp.log(1 - hazard) if support.integer else hazard
    support_below_x = replace(support, upper=x - int(support.integer), upper_open=False)
    cumulative_hazard = derive_cumulative_mass(rate, x, support_below_x, declaration.region)
    if cumulative_hazard.is_infinite:
        raise ModelError(f"the cumulative hazard from {support.lower} to {x} is infinite")
    survival = build_exponential(-cumulative_hazard)
    density = rewrite_as_product(hazard * survival)
    if normalize:
        return _normalize_density(replace(declaration, density=density))
    cdf = 1 - survival * (1 - hazard if support.integer else 1)
    declaration = replace(declaration, density=density, cdf=cdf)
    if defective or has_finite_cumulative_hazard(declaration, rate):
        return _mark_defective(declaration)
    return declaration


def declare_likelihood(
    expression: object, *, params: object = None, prior: object = None, name: str | None = None
) -> Declaration:
    """Return the declaration of `expression`, a joint likelihood that already contains the data.

    The other arguments are those of `declare_density`.
    """
    return declare_density(expression, variable=(), params=params, prior=prior, name=name)


def _check_flags(normalize: object, defective: object) -> None:
    for name, flag in ("normalize", normalize), ("defective", defective):
        if not isinstance(flag, bool):
            raise ModelError(f"{name} is true or false, not {flag!r}")
    if normalize and defective:
        raise ModelError("normalize=True makes the total 1, so it excludes defective=True")


def _mark_defective(declaration: Declaration) -> Declaration:
    """Return `declaration` with `defective` set, unless its mass at infinity is identically 0."""
    _require_single_variable(declaration, "a defective distribution")
    return clear_defective_if_proper(replace(declaration, defective=True))


def _normalize_density(declaration: Declaration) -> Declaration:
    """Return `declaration` with its density divided by the total over the support."""
    axes, region = declaration.variables_with_supports, declaration.parameter_region
    check_sign("the density", declaration.density, axes, region)
    if (point := find_divergent_point(declaration)) is not None:
        raise ModelError(
            f"the density cannot be normalised: its total is infinite{format_point(point)}"
        )
    total = derive_total_mass(declaration.density, axes, region)
    if total == 0 or total.is_infinite:
        raise ModelError(f"the density cannot be normalised: its total is {total}")
    return replace(declaration, density=declaration.density / total, is_normalized=True)


def _require_single_variable(declaration: Declaration, subject: str) -> tuple[sp.Symbol, Domain]:
    """Return the only variable and its support, or raise a ModelError that names `subject`."""
    if len(declaration.variables) != 1:
        raise ModelError(f"{subject} has one variable, not {len(declaration.variables)}")
    return declaration.variables_with_supports[0]
