"""The prior that the Bayesian and MML methods use: the user's, normalised, or the default."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import sympy as sp
from sympy.utilities.iterables import connected_components

from symmle.algebra.domain import Domain
from symmle.algebra.region import Region
from symmle.algebra.simplification.logarithms import expand_log
from symmle.declaration.declaration import Declaration, SymbolDomains
from symmle.declaration.domains import has_piecewise_bounds
from symmle.declaration.normalization.log_mass import compute_log_mass
from symmle.declaration.normalization.marginals import (
    build_pivot,
    compute_marginals,
    convert_large_exponents,
    split_factors,
)
from symmle.declaration.validation import check_sign
from symmle.errors import ModelError

_MAX_EXACT_CONSTANT = 10**15
"""A normalising constant that contains a larger integer becomes a float."""
_FLOAT_DIGITS = 15
"""The precision of that float, which is a double's."""
_KNOWN_PROBE_COUNT = 3
"""The number of sample points of the known values at which a total must be finite."""
_NORMALIZED_TOLERANCE = 1e-10
"""A prior whose log-total is this close to 0 is already normalised, and keeps its exact form."""


class Prior(NamedTuple):
    density: sp.Expr
    """Normalised if the prior is proper."""
    is_proper: bool
    is_default: bool


class Conditional(NamedTuple):
    """A parameter's prior distribution, given the parameters before it."""

    log_density: sp.Expr
    pivot: sp.Expr
    """A monotone function of the conditional cdf."""


@lru_cache(maxsize=256)
def resolve_prior(declaration: Declaration) -> Prior:
    """Return the declared prior, normalised if its total is finite, or else the default prior."""
    axes, known = declaration.params_with_domains, declaration.known_region
    if declaration.prior is None:
        return _build_default_prior(axes, known)
    check_sign("the prior", declaration.prior, axes, known)
    factors, declared_density = [], _get_declared_density(declaration)
    for block_density, block_axes in _split_independent_blocks(declared_density, axes):
        if (normalized := _normalize_block(block_density, block_axes, known)) is None:
            return Prior(_round_long_constant(declared_density), is_proper=False, is_default=False)
        factors.append(normalized)
    return Prior(_round_long_constant(sp.Mul(*factors)), is_proper=True, is_default=False)


def compute_conditionals(declaration: Declaration) -> list[Conditional]:
    """Return the chain-rule factors of a proper prior, in the order of the parameters."""
    axes, known = declaration.params_with_domains, declaration.known_region
    conditionals: dict[sp.Symbol, Conditional] = {}
    blocks = _split_independent_blocks(_get_declared_density(declaration), axes)
    for block_density, block_axes in blocks:
        normalized = _normalize_block(block_density, block_axes, known)
        conditionals.update(
            _factorize_block(normalized, block_axes, known, declaration.parameter_region)
        )
    return [conditionals[param] for param in declaration.params]


def _get_declared_density(declaration: Declaration) -> sp.Expr:
    """Return the declared prior, or 1, with the large exponents inside each sum as floats.

    A logarithm does not separate the powers in a sum, so SymPy would expand them.
    """
    if declaration.prior is None:
        return sp.S.One
    return declaration.prior.replace(lambda node: node.is_Add, convert_large_exponents)


def _factorize_block(
    density: sp.Expr, axes: SymbolDomains, known: Region, region: Region
) -> Iterator[tuple[sp.Symbol, Conditional]]:
    """Yield each parameter of a normalised `density` with its conditional, last to first."""
    marginals = compute_marginals(density, axes[1:], Region(known.domains + axes[:1]))
    for axis, marginal in reversed(list(zip(axes[1:], marginals, strict=True))):
        log_density = expand_log(density, region) - expand_log(marginal.density, region)
        yield axis[0], Conditional(log_density, build_pivot(density, marginal, axis, region))
        density = marginal.density
    first_param = axes[0][0]
    yield first_param, Conditional(expand_log(density, region), first_param)


def _build_default_prior(axes: SymbolDomains, known: Region) -> Prior:
    """Return the prior that is jointly uniform in the bounded parameters.

    A parameter whose bounds depend on an unbounded one counts as unbounded. Any unbounded parameter
    makes the prior improper.
    """
    bounded_axes: SymbolDomains = ()
    density = sp.S.One
    unbounded_params: set[sp.Symbol] = set()
    for symbol, domain in axes:
        if domain.is_bounded and not domain.free_symbols & unbounded_params:
            bounded_axes += ((symbol, domain),)
        else:
            unbounded_params.add(symbol)
            density *= _build_default_conditional(symbol, domain)
    for _, block_axes in _split_independent_blocks(sp.S.One, bounded_axes):
        density *= _normalize_block(sp.S.One, block_axes, known) or 1
    return Prior(density, is_proper=not unbounded_params, is_default=True)


def _build_default_conditional(symbol: sp.Symbol, domain: Domain) -> sp.Expr:
    """Return the density given the earlier parameters: log-uniform on a half-line, else uniform."""
    if domain.is_bounded:
        return 1 / (domain.upper - domain.lower + int(domain.integer))
    if domain.integer or domain == Domain() or has_piecewise_bounds(domain):
        return sp.S.One
    return 1 / (symbol - domain.lower if domain.upper == sp.oo else domain.upper - symbol)


def _split_independent_blocks(
    density: sp.Expr, axes: SymbolDomains
) -> list[tuple[sp.Expr, SymbolDomains]]:
    """Return the density and the axes of each block of parameters that is independent of the rest.

    Parameters are in one block if they share a factor of `density` or a domain. The constant
    factors go to the first block.
    """
    params = [symbol for symbol, _ in axes]
    factors = split_factors(density)
    scopes = [factor.free_symbols for factor in factors]
    scopes += [domain.free_symbols | {symbol} for symbol, domain in axes]
    cliques = [[symbol for symbol in params if symbol in scope] for scope in scopes]
    edges = [(clique[0], neighbor) for clique in cliques for neighbor in clique[1:]]
    blocks: list[tuple[sp.Expr, SymbolDomains]] = []
    for component in connected_components((params, edges)):
        block_factors = [factor for factor in factors if factor.has(*component)]
        if not blocks:
            block_factors += [factor for factor in factors if not factor.has(*params)]
        block_axes = tuple(axis for axis in axes if axis[0] in component)
        blocks.append((sp.Mul(*block_factors), block_axes))
    return blocks or [(density, ())]


@lru_cache(maxsize=1024)
def _normalize_block(density: sp.Expr, axes: SymbolDomains, known: Region) -> sp.Expr | None:
    """Return `density` divided by its total over `axes`; None unless that is shown to be finite."""
    if not axes:
        return sp.S.One
    params = [symbol for symbol, _ in axes]
    constant, kernel = density.as_independent(*params, as_Add=False)
    symbols = density.free_symbols.union(*(domain.free_symbols for _, domain in axes))
    has_known_values = not symbols <= set(params)
    log_mass = math.nan
    if len(axes) == 1 and not has_known_values and kernel != 1:
        log_mass = compute_log_mass(kernel, axes, {})
        if abs(log_mass + float(sp.log(constant.evalf()))) < _NORMALIZED_TOLERANCE:
            return _round_long_constant(density)
    marginals = [marginal.density for marginal in compute_marginals(kernel, axes, known)]
    total = marginals[0]
    if total == 0:
        raise ModelError("the prior is zero everywhere")
    if not total.has(sp.Integral, sp.Sum):
        is_finite = not total.has(sp.oo, -sp.oo, sp.zoo, sp.nan)
        return _round_long_constant(kernel / total) if is_finite else None
    # The outer axes, over which no closed form was found, are integrated numerically.
    outer_count = sum(marginal.has(sp.Integral, sp.Sum) for marginal in marginals)
    integrand, outer_axes = [*marginals, kernel][outer_count], axes[:outer_count]
    if has_known_values:
        points = known.points[:_KNOWN_PROBE_COUNT]
        log_masses = (compute_log_mass(integrand, outer_axes, point, known) for point in points)
        return kernel / total if all(map(math.isfinite, log_masses)) else None
    if len(axes) > 1:
        log_mass = compute_log_mass(integrand, outer_axes, {})
    return kernel * sp.exp(-sp.Float(log_mass)) if math.isfinite(log_mass) else None


def _round_long_constant(density: sp.Expr) -> sp.Expr:
    """Return `density` with its constant factor as a SymPy float if it is long or out of range.

    Unlike a double, a SymPy float has an unbounded exponent.
    """
    constant, kernel = density.as_independent(*density.free_symbols, as_Add=False)
    rationals = constant.atoms(sp.Rational)
    is_long = any(max(abs(number.p), number.q) > _MAX_EXACT_CONSTANT for number in rationals)
    if is_long or constant.has(sp.Float) or not 0 < abs(float(constant)) < math.inf:
        return constant.evalf(_FLOAT_DIGITS) * kernel
    return density
