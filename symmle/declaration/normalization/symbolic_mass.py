"""Symbolic integrals and sums for normalising constants, in closed form where one is found."""

from functools import partial

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.integrals.integration import integrate_expression
from symmle.algebra.region import Region
from symmle.algebra.unfolded import build_unevaluated_integral
from symmle.declaration.declaration import SymbolDomains
from symmle.declaration.parsing.parser import create_bound_symbol, expand_short_sum
from symmle.declaration.parsing.size_limits import call_within_limits

_MAX_SUM_OPERATION_COUNT = 150
"""A longer closed form of a sum only lists its terms, so the Sum is kept."""


def derive_total_mass(expression: sp.Expr, axes: SymbolDomains, outer_region: Region) -> sp.Expr:
    """Return the total of `expression`. Without a closed form, it contains an Integral or a Sum.

    `axes` are the variables of integration or summation with their domains, innermost last, and
    `outer_region` is the domain of all other symbols.
    """
    for index, (symbol, domain) in reversed(list(enumerate(axes))):
        region = Region(outer_region.domains + axes[:index])
        constant, integrand = expression.as_independent(symbol, as_Add=False)
        total = _integrate_over_symbol(integrand, symbol, domain, region)
        if total == sp.oo:
            return total
        expression = constant * (
            total if total.has(sp.Integral, sp.Sum) else sp.powsimp(total, combine="exp")
        )
    return expression


def derive_cumulative_mass(
    expression: sp.Expr, symbol: sp.Symbol, domain: Domain, region: Region
) -> sp.Expr:
    """Return the total of `expression` over a `domain` whose bounds may depend on `symbol` itself.

    `region` contains `symbol` and all other symbols.
    """
    dummy = sp.Dummy(symbol.name, **symbol.assumptions0)
    return derive_total_mass(expression.xreplace({symbol: dummy}), ((dummy, domain),), region)


def integrate_beta_kernel(expression: sp.Expr, symbol: sp.Symbol, domain: Domain) -> sp.Expr | None:
    """Return the integral of (x - lower)**p * (upper - x)**q over `domain`, where x is `symbol`.

    The result is None unless `expression` has that form with constant p and q. A Dirichlet kernel
    on a simplex takes one such step per dimension.
    """
    powers = dict(factor.as_base_exp() for factor in sp.Mul.make_args(expression) if factor != 1)
    distances = (symbol - domain.lower, domain.upper - symbol)
    a, b = (powers.pop(distance, sp.S.Zero) + 1 for distance in distances)
    if powers or domain.integer or not (domain.is_bounded and a.is_number and b.is_number):
        return None
    if min(a, b) <= 0:
        return sp.oo
    gamma = sp.gamma if (a + b).is_Float else partial(call_within_limits, sp.gamma)
    return (domain.upper - domain.lower) ** (a + b - 1) * gamma(a) * gamma(b) / gamma(a + b)


def build_unevaluated_total(
    expression: sp.Expr, symbol: sp.Symbol, domain: Domain, region: Region
) -> sp.Expr:
    """Return the Integral or Sum of `expression` over `symbol` in `domain`.

    The bound variable gets a name that occurs in neither `expression` nor `region`.
    """
    used_names = {atom.name for atom in expression.atoms(sp.Symbol)}
    used_names |= {outer_symbol.name for outer_symbol, _ in region.domains}
    name = "j" if domain.integer else "t"
    while name in used_names:
        name += "_"
    dummy = create_bound_symbol(name, domain.integer)
    return build_unevaluated_integral(expression.xreplace({symbol: dummy}), dummy, domain)


def _integrate_over_symbol(
    expression: sp.Expr, symbol: sp.Symbol, domain: Domain, region: Region
) -> sp.Expr:
    fallback = expand_short_sum(build_unevaluated_total(expression, symbol, domain, region))
    if not isinstance(fallback, (sp.Integral, sp.Sum)):
        return fallback
    if expression == 1:
        return domain.upper - domain.lower + int(domain.integer)
    if (beta_integral := integrate_beta_kernel(expression, symbol, domain)) is not None:
        return beta_integral
    is_nested = expression.has(sp.Integral, sp.Sum)
    total = None if is_nested else integrate_expression(expression, symbol, domain, region)
    if total is None or (domain.integer and sp.count_ops(total) > _MAX_SUM_OPERATION_COUNT):
        return fallback
    return total
