"""Integration of a prior over one parameter at a time, whatever the size of its constants."""

from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.region import Region
from symmle.algebra.simplification.logarithms import expand_log
from symmle.declaration.declaration import SymbolDomains
from symmle.declaration.normalization.symbolic_mass import (
    build_unevaluated_total,
    derive_total_mass,
    integrate_beta_kernel,
)

_MAX_EXACT_EXPONENT = 100
"""A larger exponent becomes a float, whose gamma function and powers take constant time."""
_FLOAT_DIGITS = 30
"""The precision of that float, with guard digits for the gamma function of a large argument."""


class Marginal(NamedTuple):
    density: sp.Expr
    """The integral over one parameter, as a function of the parameters before it."""
    pivot: sp.Expr | None = None
    """A monotone function of that parameter's conditional cdf, if one has a closed form."""


def compute_marginals(
    density: sp.Expr, axes: SymbolDomains, outer_region: Region
) -> list[Marginal]:
    """Return, for each of `axes`, the total of `density` over it and all later axes.

    A total without a closed form contains an Integral or a Sum. `outer_region` is the domain of all
    other symbols.
    """
    marginals: list[Marginal] = []
    for index, (symbol, domain) in reversed(list(enumerate(axes))):
        factors = split_factors(density)
        integrand = sp.Mul(*(factor for factor in factors if factor.has(symbol)))
        constant = sp.Mul(*(factor for factor in factors if not factor.has(symbol)))
        region = Region(outer_region.domains + axes[:index])
        total, pivot = _integrate_over_parameter(
            convert_large_exponents(integrand), symbol, domain, region
        )
        density = total if total == sp.oo else constant * total
        marginals.insert(0, Marginal(density, pivot))
    return marginals


def split_factors(product: sp.Expr) -> list[sp.Expr]:
    """Return the factors of `product`, with exp(a + b) split, and truncations as indicators."""
    factors: list[sp.Expr] = []
    for factor in sp.Mul.make_args(product):
        if isinstance(factor, sp.exp):
            factors += map(sp.exp, sp.Add.make_args(sp.expand_mul(factor.exp, deep=False)))
        elif isinstance(factor, sp.Piecewise) and factor.args[1:] == ((0, True),):
            value, condition = factor.args[0]
            clauses = sp.And.make_args(condition)
            indicators = [sp.Piecewise((1, clause), (0, True)) for clause in clauses]
            factors += split_factors(value) + indicators
        else:
            factors.append(factor)
    return factors


def _is_large_power(node: sp.Basic) -> bool:
    return bool(node.is_Pow and node.exp.is_Number and abs(node.exp) > _MAX_EXACT_EXPONENT)


def convert_large_exponents(expression: sp.Expr) -> sp.Expr:
    """Return `expression` with large exponents as floats, which SymPy does not expand or factor."""
    return expression.replace(
        _is_large_power, lambda power: power.base ** sp.Float(power.exp, _FLOAT_DIGITS)
    )


@lru_cache(maxsize=1024)
def _integrate_over_parameter(
    integrand: sp.Expr, x: sp.Symbol, domain: Domain, region: Region
) -> Marginal:
    """Return the marginal of `integrand` over `x` in `domain`.

    The general integrator is tried last: it expands powers, and its check misses narrow peaks.
    """
    if not (domain.integer or integrand.has(sp.Integral, sp.Sum)):
        if domain.is_bounded:
            if (total := integrate_beta_kernel(integrand, x, domain)) is not None:
                return Marginal(total, (x - domain.lower) / (domain.upper - domain.lower))
        elif domain == Domain():
            if marginal := _integrate_quadratic_kernel(integrand, x, region):
                return marginal
        elif marginal := _integrate_gamma_kernel(integrand, x, domain, region):
            return marginal
    if integrand.find(_is_large_power):
        inner_region = Region((*region.domains, (x, domain)))
        if integrand.is_Add and all(_is_positive(term, inner_region) for term in integrand.args):
            terms = (compute_marginals(term, ((x, domain),), region) for term in integrand.args)
            return Marginal(sp.Add(*(marginal.density for (marginal,) in terms)))
        return Marginal(build_unevaluated_total(integrand, x, domain, region))
    return Marginal(derive_total_mass(integrand, ((x, domain),), region))


def _integrate_quadratic_kernel(
    integrand: sp.Expr, x: sp.Symbol, region: Region
) -> Marginal | None:
    """Return the marginal of exp(-q) or q^-power over the reals for a quadratic q(x), else None."""
    base, exponent = sp.powsimp(integrand, combine="exp").as_base_exp()
    quadratic = -exponent if base == sp.E else base
    if not quadratic.is_polynomial(x) or (leading_coefficient := quadratic.diff(x, 2) / 2).has(x):
        return None
    if not _is_positive(leading_coefficient, region):
        return None
    vertex = sp.cancel(-quadratic.diff(x).subs(x, 0) / (2 * leading_coefficient))
    # Substitution keeps the squares unexpanded, so that a vertex far from 0 does not cancel.
    minimum = quadratic.subs(x, vertex)
    if base == sp.E:
        return Marginal(
            sp.sqrt(sp.pi / leading_coefficient) * sp.exp(-minimum),
            (x - vertex) * sp.sqrt(leading_coefficient),
        )
    order = -exponent - sp.S.Half
    if not (order.is_Number and order > 0 and _is_positive(minimum, region)):
        return None
    total = (
        sp.sqrt(sp.pi / leading_coefficient)
        * sp.gamma(order)
        / sp.gamma(-exponent)
        * minimum**-order
    )
    return Marginal(total, (x - vertex) * sp.sqrt(leading_coefficient / minimum))


def _integrate_gamma_kernel(
    integrand: sp.Expr, x: sp.Symbol, domain: Domain, region: Region
) -> Marginal | None:
    """Return the marginal of x^power exp(-rate x^degree) over (0, oo), or None for other forms."""
    if domain.lower != 0:
        return None
    factors = split_factors(integrand)
    exponents = [factor.exp for factor in factors if isinstance(factor, sp.exp)]
    terms = [exponent.as_independent(x, as_Add=False) for exponent in exponents]
    monomials = {monomial for _, monomial in terms}
    if len(monomials) != 1:
        return None
    rate, (monomial,) = -sp.Add(*(coefficient for coefficient, _ in terms)), monomials
    prefactor = sp.Mul(*(factor for factor in factors if not isinstance(factor, sp.exp)))
    coefficient, power = prefactor.as_coeff_exponent(x)
    monomial_coefficient, degree = monomial.as_coeff_exponent(x)
    if coefficient != 1 or monomial_coefficient != 1:
        return None
    shape = (power + 1) / degree
    if not shape.is_Number or shape <= 0 or not _is_positive(rate, region):
        return None
    return Marginal(sp.gamma(shape) / abs(degree) * rate**-shape, rate * monomial)


def _is_positive(expression: sp.Expr, region: Region) -> bool:
    return expression != 0 and region.estimate_sign(expression) == 1


def build_pivot(
    joint_density: sp.Expr, marginal: Marginal, axis: tuple[sp.Symbol, Domain], region: Region
) -> sp.Expr:
    """Return the pivot of `marginal`, or else the logarithm of the conditional cdf.

    `marginal` is the total of `joint_density` over `axis`, and `region` contains all symbols.
    """
    if marginal.pivot is not None:
        return marginal.pivot
    x, domain = axis
    constant, integrand = joint_density.as_independent(x, as_Add=False)
    dummy = sp.Dummy(x.name, **x.assumptions0)
    lower_tail = build_unevaluated_total(
        integrand.xreplace({x: dummy}), dummy, Domain(domain.lower, x), region
    )
    return sp.log(lower_tail) + expand_log(constant / marginal.density, region)
