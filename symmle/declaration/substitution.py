"""The substitution of values or expressions for the symbols of a declaration."""

from collections.abc import Mapping
from dataclasses import replace

import sympy as sp

from symmle.algebra.work_limit import call_with_work_limit
from symmle.declaration import priors
from symmle.declaration.declaration import Declaration, SymbolDomains
from symmle.declaration.defective import clear_defective_if_proper
from symmle.declaration.domains import (
    check_not_empty,
    create_symbol_in_domain,
    has_piecewise_bounds,
    open_infinite_bounds,
)
from symmle.declaration.parsing.parser import map_by_name, parse_formula, substitute_within_limits
from symmle.declaration.symbol_table import split_symbols_and_domains
from symmle.errors import ModelError

Substitution = Mapping[sp.Symbol, sp.Expr]

_LIMIT_WORK_LIMIT = 2_000_000
"""Calls that `sympy.limit` may make. It is generous, because a failure rejects the model."""


def rebuild_declaration(
    declaration: Declaration, values: Substitution, parameter_domains: SymbolDomains
) -> Declaration:
    """Return `declaration` with `values` substituted, and with the default prior.

    `parameter_domains` lists the known values and then the parameters of the result. Each symbol is
    recreated with the assumptions of its new domain.
    """
    new_symbols: dict[sp.Symbol, sp.Expr] = {}
    new_domains: SymbolDomains = ()
    supports = tuple(
        (x, open_infinite_bounds(support.substitute_symbols(values)))
        for x, support in declaration.variables_with_supports
    )
    has_condition = declaration.condition is not None and has_piecewise_bounds(supports[0][1])
    for symbol, domain in parameter_domains + supports:
        domain = domain.substitute_symbols(new_symbols)
        check_not_empty(symbol, domain)
        if later_symbols := domain.free_symbols - set(new_symbols.values()):
            raise ModelError(
                f"the domain of {symbol} depends on {later_symbols.pop()}, which comes after it"
            )
        # A sign assumption on the variable would simplify away a part of the condition.
        is_kept = has_condition and symbol in declaration.variables
        new_symbols[symbol] = symbol if is_kept else create_symbol_in_domain(symbol.name, domain)
        new_domains += ((new_symbols[symbol], domain),)
    values = new_symbols | {symbol: value.xreplace(new_symbols) for symbol, value in values.items()}
    known_count = sum(symbol in declaration.known for symbol, _ in parameter_domains)
    condition, cdf = declaration.condition, declaration.cdf
    result = Declaration(
        substitute_or_take_limit(declaration.density, values),
        *split_symbols_and_domains(new_domains[len(parameter_domains) :]),
        *split_symbols_and_domains(new_domains[known_count : len(parameter_domains)]),
        *split_symbols_and_domains(new_domains[:known_count]),
        condition=substitute_within_limits(condition, values) if has_condition else None,
        is_normalized=declaration.is_normalized,
        cdf=None if cdf is None else substitute_or_take_limit(cdf, values),
        name=declaration.name,
        defective=declaration.defective,
    )
    return clear_defective_if_proper(result)


def substitute_or_take_limit(expression: sp.Expr, values: Substitution) -> sp.Expr:
    """Return `expression` at `values`, or its limit where it divides by zero (a GEV at xi = 0)."""
    constants = {symbol: value for symbol, value in values.items() if value.is_number}
    expressions = {symbol: value for symbol, value in values.items() if symbol not in constants}
    result = substitute_within_limits(expression, expressions)
    for symbol, value in constants.items():
        result = _take_limit(result, symbol, value)
        if result is None:
            raise ModelError(f"the model has no formula at {symbol} = {value}")
    # A power of 0, as in a Bernoulli pmf with p = 1, has no logarithm to expand.
    return result.replace(
        lambda node: node.is_Pow and node.base == 0,
        lambda power: sp.Piecewise((1, sp.Eq(power.exp, 0)), (0, True)),
    )


def _take_limit(expression: sp.Expr, symbol: sp.Symbol, value: sp.Expr) -> sp.Expr | None:
    """Return the finite limit of `expression` as `symbol` tends to `value`, or None.

    Limits are taken in the smallest subexpressions that have one, which is far less work.
    """
    result = substitute_within_limits(expression, {symbol: value})
    if not result.has(sp.nan, sp.zoo):
        return result
    if not isinstance(expression, sp.Expr):
        return None
    limits = [_take_limit(argument, symbol, value) for argument in expression.args]
    if None not in limits and not (result := expression.func(*limits)).has(sp.nan, sp.zoo):
        return result
    result = call_with_work_limit(sp.limit, expression, symbol, value, work_limit=_LIMIT_WORK_LIMIT)
    is_finite = result is not None and not result.has(sp.nan, sp.zoo, sp.oo, -sp.oo, sp.Limit)
    return result if is_finite else None


def attach_transformed_prior(
    declaration: Declaration, density: sp.Expr, was_default: bool
) -> Declaration:
    """Return `declaration` with the prior `density`, which was derived from another model's prior.

    If that prior `was_default` and `density` is proportional to the new default, the default stays.
    """
    density = parse_formula(density, map_by_name(*declaration.known, *declaration.params))
    if not declaration.params or (
        was_default and sp.cancel(density / priors.resolve_prior(declaration).density).is_number
    ):
        return declaration
    return replace(declaration, prior=sp.powsimp(density, combine="exp"))
