"""Analysis of a support that depends on the parameters, and the bounds that it implies."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.equations.roots import solve_by_inversion
from symmle.compiler.kernels.likelihood import is_support_decided_by_extremes
from symmle.declaration.declaration import Declaration
from symmle.theory.methods.mle import derive_order_statistic_estimates
from symmle.theory.regularity import analyze_regularity

MINIMUM, MAXIMUM = sp.Dummy("sample_min", real=True), sp.Dummy("sample_max", real=True)
"""The extremes of the sample."""


class _SupportBound(NamedTuple):
    """A bound on a parameter, under which one end of the support admits the sample's extreme."""

    param: sp.Symbol
    is_upper: bool
    expression: sp.Expr


def find_barrier_parameters(declaration: Declaration) -> tuple[sp.Symbol, ...]:
    """Return the parameters of the support, unless linear bounds on them express the support."""
    if not declaration.variables:
        return ()
    bounds = _select_support_bounds(declaration)
    is_expressed_by_bounds = (
        is_support_decided_by_extremes(declaration)
        and len(bounds) == len([*_solve_support_ends(declaration)])
        and _are_linear(declaration, bounds)
    )
    return () if is_expressed_by_bounds else analyze_regularity(declaration).support_params


def derive_parameter_bounds(
    declaration: Declaration, periods: list[tuple[float, float] | None]
) -> list[list[sp.Expr]]:
    """Return each parameter's lower and upper bound, in earlier parameters, MINIMUM and MAXIMUM.

    A parameter that has an entry in `periods` is unbounded. An end of the support bounds the last
    parameter on which it depends, if it is monotone in that parameter.
    """
    bounds = {}
    for param, domain, period in zip(declaration.params, declaration.domains, periods, strict=True):
        hull = Domain() if period else compute_domain_hull(declaration, domain, declaration.known)
        bounds[param] = [hull.lower, hull.upper]
    for param, is_upper, expression in _select_support_bounds(declaration):
        select_tighter = sp.Min if is_upper else sp.Max
        bounds[param][is_upper] = select_tighter(bounds[param][is_upper], expression)
    return list(bounds.values())


def compute_domain_hull(
    declaration: Declaration, domain: Domain, symbols: tuple[sp.Symbol, ...]
) -> Domain:
    """Return an interval that contains `domain` for all values of `symbols`."""
    symbol_domains = dict(declaration.region.domains)

    def extend_end(end: sp.Expr, is_open: bool, side: int) -> tuple[sp.Expr, bool]:
        for symbol in reversed([symbol for symbol in symbol_domains if symbol in symbols]):
            if not end.has(symbol):
                continue
            is_piecewise = end.has(sp.Piecewise)
            slope = None if is_piecewise else declaration.region.estimate_sign(end.diff(symbol))
            interval = symbol_domains[symbol]
            extreme, is_extreme_open = (
                (interval.upper, interval.upper_open)
                if slope == side
                else (interval.lower, interval.lower_open)
            )
            end, is_open = end.xreplace({symbol: extreme}), is_open or is_extreme_open
            if slope is None or end.has(sp.oo, -sp.oo, sp.zoo, sp.nan):
                return side * sp.oo, True
        return end, is_open

    lower, lower_open = extend_end(domain.lower, domain.lower_open, -1)
    upper, upper_open = extend_end(domain.upper, domain.upper_open, 1)
    return replace(domain, lower=lower, upper=upper, lower_open=lower_open, upper_open=upper_open)


def find_order_statistic_estimates(declaration: Declaration) -> dict[sp.Symbol, sp.Expr]:
    """Return the MLEs that the runtime can compute from the first variable's extremes and median.

    The runtime finds the other parameters numerically.
    """
    open_ends = [support.lower for support in declaration.supports if support.lower_open]
    open_ends += [support.upper for support in declaration.supports if support.upper_open]
    # At an open end a real parameter's estimate is a limit, which an integer cannot attain.
    excluded = [
        param
        for param in analyze_regularity(declaration).integer_params
        if any(end.has(param) for end in open_ends)
    ]
    are_ends_solved = is_support_decided_by_extremes(declaration) and all(
        _solve_support_ends(declaration)
    )
    if declaration.variables and not are_ends_solved:
        excluded += analyze_regularity(declaration).support_params
    return {
        param: estimate
        for param, estimate in derive_order_statistic_estimates(declaration).items()
        if param not in excluded and not estimate.has(*declaration.data_symbols[1:])
    }


def _select_support_bounds(declaration: Declaration) -> list[_SupportBound]:
    """Return the usable bounds. Two on one parameter must be linear and unable to cross."""
    if not is_support_decided_by_extremes(declaration):
        return []
    bounds = [bound for bound in _solve_support_ends(declaration) if bound]
    if len(bounds) < 2 or bounds[0].param != bounds[1].param:
        return bounds
    can_cross = bounds[0].is_upper != bounds[1].is_upper and any(
        bound.expression.has(*declaration.params) for bound in bounds
    )
    return bounds if _are_linear(declaration, bounds) and not can_cross else []


def _are_linear(declaration: Declaration, bounds: list[_SupportBound]) -> bool:
    return not any(
        bound.expression.diff(param).has(*declaration.params)
        for bound in bounds
        for param in declaration.params
    )


def _solve_support_ends(declaration: Declaration) -> Iterator[_SupportBound | None]:
    """Yield the bound that each parameter-dependent end implies, or None if it has no solution."""
    support = declaration.supports[0]
    for end, extreme, side in (support.lower, MINIMUM, 1), (support.upper, MAXIMUM, -1):
        if end.has(*declaration.params) and not end.has(sp.Piecewise):
            param = [param for param in declaration.params if end.has(param)][-1]
            slope = declaration.parameter_region.estimate_sign(end.diff(param))
            solution = solve_by_inversion(end, extreme, param, declaration.region)
            is_solved = slope and solution is not None
            yield _SupportBound(param, slope == side, solution) if is_solved else None
