"""Closed forms of integrals and sums, each accepted only after a numerical verification."""

from collections.abc import Iterator
from functools import partial

import sympy as sp

from symmle.algebra.breakpoints import find_switching_functions
from symmle.algebra.conditions import (
    Conditional,
    add_missing_symbols,
    compute_by_cases,
    extend_region,
    restrict_region,
    simplify_conjunction,
)
from symmle.algebra.domain import Domain
from symmle.algebra.integrals.heuristics import (
    CandidateGenerator,
    generate_antiderivative_candidates,
    generate_sympy_candidates,
    generate_trigonometric_candidates,
)
from symmle.algebra.integrals.large_constants import replace_large_constants, substitute_constants
from symmle.algebra.integrals.pieces import (
    resolve_bounds,
    restrict_to_piece,
    split_domain,
)
from symmle.algebra.integrals.substitution import integrate_by_substitution
from symmle.algebra.integrals.verification import (
    is_convergent,
    is_likely_divergent,
    verify_integral,
)
from symmle.algebra.region import Region
from symmle.algebra.simplification.closed_forms import simplify_closed_form
from symmle.algebra.simplification.linear_combinations import to_linear_combination
from symmle.algebra.simplification.logarithms import rewrite_with_gamma
from symmle.algebra.work_limit import cache_uncounted

_MAX_GAMMA_ARGUMENT = 20_000
"""SymPy computes every digit of the gamma function of a constant."""
_MAX_EXPLICIT_TERM_COUNT = 24
"""A shorter sum is added term by term."""
_MAX_EXPLICIT_GAMMA_TERM_COUNT = 3
"""The same limit if each term has its own gamma function of a parameter, which is hard to merge."""
_MAX_MIXTURE_TERM_COUNT = 8
"""Each term needs its own search for a substitution."""


def integrate_expression(
    expression: sp.Expr, symbol: sp.Symbol, domain: Domain, region: Region
) -> sp.Expr | None:
    """Return the integral of `expression` over `symbol` in `domain`, or None if none is found.

    An integer domain gives a sum. The result is infinite where the integral diverges, and so it is
    a Piecewise if that happens in a part of `region`, the domain of the other symbols.
    """
    result = integrate_product(expression, sp.S.One, symbol, domain, region)
    if result is None or result.condition == sp.true:
        return result and result.value
    if result.condition == sp.false:
        return -sp.oo if result.value == -sp.oo else sp.oo
    return sp.Piecewise(result, (sp.oo, True))


@cache_uncounted(maxsize=4096)
def integrate_product(
    weight: sp.Expr,
    factor: sp.Expr,
    x: sp.Symbol,
    domain: Domain,
    region: Region,
    is_exhaustive: bool = True,
) -> Conditional | None:
    """Return the integral of weight × factor with its convergence condition, or None.

    Parameters
    ----------
    weight, factor
        Substitutions are derived from `weight` first, and cached for use with other factors.
    x, domain
        The variable of integration and its domain. An integer domain gives a sum.
    region
        The domain of the other symbols.
    is_exhaustive
        Whether to try antiderivatives and SymPy's integrator when no substitution applies.
    """
    if any(part.has(x) for part in (weight * factor).atoms(sp.Integral, sp.Sum, sp.Derivative)):
        return None
    if has_large_factorial(weight * factor):
        return None
    abstract, constants = replace_large_constants(sp.Tuple(weight, factor), x)
    if constants:
        weight, factor = abstract.args
        general = integrate_product(weight, factor, x, domain, region, is_exhaustive)
        return general and _restore_constants(general, constants)
    for relation in sp.ordered(sp.Tuple(weight, factor).atoms(sp.Eq, sp.Ne)):
        if relation.lhs.is_Symbol and not relation.has(x):
            return _integrate_equality_cases(
                sp.Eq(*relation.args), weight, factor, x, domain, region, is_exhaustive
            )
    region = Region(tuple(pair for pair in region.domains if pair[0] != x), region.condition)
    others = (weight.free_symbols | factor.free_symbols | domain.free_symbols) - {x}
    compute = partial(
        _integrate_and_verify,
        rewrite_with_gamma(weight),
        rewrite_with_gamma(factor),
        x,
        domain,
        is_exhaustive,
        [],
    )
    try:
        return compute_by_cases(compute, add_missing_symbols(region, others))
    except OverflowError:  # SymPy evaluates a constant such as exp(exp(10**300)) to find its sign.
        return None


def has_large_factorial(expression: sp.Expr) -> bool:
    """Return whether `expression` implies a gamma function of a constant too large to compute."""
    gammas = rewrite_with_gamma(expression, partial(sp.gamma, evaluate=False)).atoms(sp.gamma)
    return any(call.args[0].is_Rational and call.args[0] > _MAX_GAMMA_ARGUMENT for call in gammas)


def _restore_constants(general: Conditional, values: dict[sp.Expr, sp.Expr]) -> Conditional | None:
    """Substitute `values`; return None if the result is singular or too costly to compute."""
    value, condition = (substitute_constants(part, values) for part in general)
    if value is None or condition is None:
        return None
    is_singular = condition != sp.false and value.has(sp.nan, sp.zoo)
    return None if is_singular else Conditional(value, condition)


def _integrate_equality_cases(
    equality: sp.Eq,
    weight: sp.Expr,
    factor: sp.Expr,
    x: sp.Symbol,
    domain: Domain,
    region: Region,
    is_exhaustive: bool,
) -> Conditional | None:
    """Integrate separately where `equality` is true, a set that the sample points may miss."""
    when_equal, when_unequal = (
        {equality.lhs: equality.rhs},
        {equality: sp.false, ~equality: sp.true},
    )
    equal_result, unequal_result = (
        integrate_product(
            weight.xreplace(case),
            factor.xreplace(case),
            x,
            domain.substitute_symbols(case),
            region,
            is_exhaustive,
        )
        for case in (when_equal, when_unequal)
    )
    if equal_result is None or unequal_result is None:
        return None
    cases = sp.Piecewise((equal_result.value, equality), (unequal_result.value, True))
    return Conditional(
        cases, (equal_result.condition | ~equality) & (unequal_result.condition | equality)
    )


def _integrate_and_verify(
    weight: sp.Expr,
    factor: sp.Expr,
    x: sp.Symbol,
    domain: Domain,
    is_exhaustive: bool,
    previous_values: list[sp.Expr],
    region: Region,
) -> Conditional | None:
    """Integrate in one case's `region`, reusing the last of `previous_values` if it is valid."""
    domain, integrand = resolve_bounds(domain, region), weight * factor
    result = _integrate_piecewise(weight, factor, x, domain, is_exhaustive, region)
    if result is None:
        return None
    condition = simplify_conjunction([result.condition], region)
    convergence_region = restrict_region(region, condition)
    if condition == sp.false or not convergence_region.points:
        sign = extend_region(region, x, domain).estimate_sign(integrand)
        return Conditional(sign * sp.oo if sign else sp.nan, sp.false)
    if not (
        previous_values
        and verify_integral(previous_values[-1], integrand, x, domain, convergence_region)
    ):
        previous_values.append(simplify_closed_form(result.value, convergence_region))
        if not verify_integral(previous_values[-1], integrand, x, domain, convergence_region):
            return None
    return Conditional(previous_values[-1], condition)


def _integrate_piecewise(
    weight: sp.Expr,
    factor: sp.Expr,
    x: sp.Symbol,
    domain: Domain,
    is_exhaustive: bool,
    region: Region,
) -> Conditional | None:
    """Return the sum of the integrals over the intervals between the breakpoints."""
    integrand = weight * factor
    if _is_short_sum(integrand, x, domain):
        terms = (integrand.subs(x, i) for i in range(domain.lower, domain.upper + 1))
        return Conditional(sp.Add(*terms))
    pieces = split_domain(find_switching_functions(integrand, x), x, domain, region)
    if pieces is None:
        return None
    restrict_formula = partial(restrict_to_piece, x=x, region=region)
    return _add_conditionals(
        _integrate_smooth_piece(
            restrict_formula(weight, piece=piece),
            restrict_formula(factor, piece=piece),
            x,
            piece,
            is_exhaustive,
            region,
        )
        for piece in pieces
    )


def _is_short_sum(summand: sp.Expr, x: sp.Symbol, domain: Domain) -> bool:
    """Return whether the sum has few enough terms to be added term by term."""
    if not (domain.integer and domain.lower.is_Integer and domain.upper.is_Integer):
        return False
    calls = summand.atoms(sp.gamma, sp.polygamma)
    has_parametric_gamma = any(call.has(x) and call.free_symbols != {x} for call in calls)
    max_term_count = (
        _MAX_EXPLICIT_GAMMA_TERM_COUNT
        if has_parametric_gamma
        else _MAX_EXPLICIT_TERM_COUNT + 2 * len(find_switching_functions(summand, x))
    )
    return bool(domain.upper - domain.lower < max_term_count)


def _integrate_smooth_piece(
    weight: sp.Expr,
    factor: sp.Expr,
    x: sp.Symbol,
    piece: Domain,
    is_exhaustive: bool,
    region: Region,
) -> Conditional | None:
    """Try each method of integration on a `piece` without breakpoints, the cheapest first."""
    if piece.lower == piece.upper or weight * factor == 0:
        return Conditional(weight * factor * int(piece.integer))
    integrand = weight * factor
    result = _check_convergence_condition(
        integrate_by_substitution(weight, factor, x, piece, region), integrand, x, piece, region
    )
    result = result or _select_verified_candidate(
        generate_trigonometric_candidates, integrand, x, piece, region
    )
    # With a large constant bound, SymPy's closed form would list all the terms up to it.
    bounds = piece.lower, piece.upper
    is_exhaustive &= not (
        piece.integer
        and any(bound.is_Integer and abs(bound) > _MAX_EXPLICIT_TERM_COUNT for bound in bounds)
    )
    if not is_exhaustive or (result and not result.value.has(sp.betainc_regularized)):
        return result
    return (
        _select_verified_candidate(generate_antiderivative_candidates, integrand, x, piece, region)
        or result
        or _check_convergence_condition(
            _integrate_termwise(weight, factor, x, piece, region), integrand, x, piece, region
        )
        or _select_verified_candidate(generate_sympy_candidates, integrand, x, piece, region)
    )


def _check_convergence_condition(
    result: Conditional | None, integrand: sp.Expr, x: sp.Symbol, piece: Domain, region: Region
) -> Conditional | None:
    """Return `result`, or None if the integral also converges outside its condition.

    That can happen when the terms of the integrand diverge separately.
    """
    if result is None or result.condition == sp.true:
        return result
    outside = restrict_region(region, ~simplify_conjunction([result.condition], region))
    return None if is_convergent(integrand, x, piece, outside) else result


def _integrate_termwise(
    weight: sp.Expr, factor: sp.Expr, x: sp.Symbol, piece: Domain, region: Region
) -> Conditional | None:
    """Integrate each term under its own substitution, as a mixture requires."""
    weights, factors = to_linear_combination(weight, {x}), to_linear_combination(factor, {x})
    if not 1 < len(weights) * len(factors) <= _MAX_MIXTURE_TERM_COUNT:
        return None
    return _add_conditionals(
        integrate_by_substitution(
            weight_atom, weight_coefficient * factor_coefficient * factor_atom, x, piece, region
        )
        for weight_atom, weight_coefficient in weights.items()
        for factor_atom, factor_coefficient in factors.items()
    )


def _select_verified_candidate(
    generate_candidates: CandidateGenerator,
    integrand: sp.Expr,
    x: sp.Symbol,
    piece: Domain,
    region: Region,
) -> Conditional | None:
    """Return the first candidate that passes the numerical verification, or None.

    A candidate has no convergence condition, so the integral must converge throughout `region`.
    """
    for value in generate_candidates(integrand, x, piece, region):
        if verify_integral(value, integrand, x, piece, region):
            return None if is_likely_divergent(integrand, x, piece, region) else Conditional(value)
    return None


def _add_conditionals(parts: Iterator[Conditional | None]) -> Conditional | None:
    value, condition = sp.S.Zero, sp.true
    for part in parts:
        if part is None:
            return None
        value, condition = value + part.value, condition & part.condition
    return Conditional(value, condition)
