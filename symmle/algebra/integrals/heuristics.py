"""Candidate closed forms for a nonstandard integral, which the caller verifies numerically."""

from collections.abc import Callable, Iterator
from itertools import permutations, product

import sympy as sp

from symmle.algebra.conditions import add_missing_symbols, extend_region
from symmle.algebra.domain import Domain
from symmle.algebra.integrals.monomials import ExpansionLimitError, MonomialExpander
from symmle.algebra.integrals.substitution import integrate_by_substitution
from symmle.algebra.region import Region
from symmle.algebra.simplification.closed_forms import (
    apply_pythagorean_identities,
    mark_atomic,
    simplify_closed_form,
)
from symmle.algebra.simplification.factoring import count_nodes, factor_expression
from symmle.algebra.simplification.linear_combinations import to_linear_combination
from symmle.algebra.simplification.powers import split_power
from symmle.algebra.work_limit import call_with_work_limit

CandidateGenerator = Callable[[sp.Expr, sp.Symbol, Domain, Region], Iterator[sp.Expr]]

_SYMPY_WORK_LIMIT = 160_000
"""About half a second. Most calls fail, and each failure takes the whole limit."""
_MAX_SYMPY_NODE_COUNT = 24
"""SymPy rarely integrates a larger expression within the work limit."""
_REAL_PART_WORK_LIMIT = 2_000_000
_NOT_REAL_CLOSED_FORMS = (
    *(sp.Integral, sp.Sum, sp.Derivative, sp.Subs, sp.Piecewise, sp.RootSum, sp.I, sp.exp_polar),
    *(sp.hyper, sp.meijerg, sp.lerchphi, sp.nan, sp.zoo, sp.oo, -sp.oo, sp.AccumBounds),
)


def is_real_closed_form(value: sp.Expr) -> bool:
    """Return whether `value` is a finite, real closed form."""
    return not value.has(*_NOT_REAL_CLOSED_FORMS)


def generate_antiderivative_candidates(
    integrand: sp.Expr, x: sp.Symbol, domain: Domain, region: Region
) -> Iterator[sp.Expr]:
    """Yield candidates for an integrand of the form h′ exp(h) or h′ hᵃ, or a telescoping sum."""
    find_antiderivatives = _find_telescoping_terms if domain.integer else _find_antiderivatives
    for scale, antiderivative in find_antiderivatives(
        integrand, x, extend_region(region, x, domain)
    ):
        bounds = (domain.lower, domain.upper + int(domain.integer))
        for lower_value, upper_value in product(
            *(_list_endpoint_values(antiderivative, x, bound) for bound in bounds)
        ):
            yield scale * (upper_value - lower_value)


def generate_trigonometric_candidates(
    integrand: sp.Expr, x: sp.Symbol, domain: Domain, region: Region
) -> Iterator[sp.Expr]:
    """Yield a candidate for an integrand with sines and cosines of one affine function of `x`.

    It is the standard integral with the factor exp(w x), evaluated at an imaginary w.
    """
    sinusoids = {call for call in integrand.atoms(sp.sin, sp.cos) if call.has(x)}
    angles = {call.args[0] for call in sinusoids}
    if len(angles) != 1 or (frequency := (angle := angles.pop()).diff(x)).has(x):
        return
    cos, sin = sp.cos(angle), sp.sin(angle)
    z, i, w = sp.Dummy(), sp.Dummy(), sp.Dummy(positive=True)
    euler_formulas = {cos: (z + 1 / z) / 2, sin: i * (1 / z - z) / 2}
    terms = to_linear_combination(
        factor_expression(apply_pythagorean_identities(factor_expression(integrand))).xreplace(
            euler_formulas
        ),
        [z, i],
    )
    total, extended_region = sp.S.Zero, add_missing_symbols(region, [w])
    for atom, weight in terms.items():
        harmonic = atom.as_powers_dict().get(z, 0)
        if not atom.is_polynomial(i) or (imaginary_factor := atom / z**harmonic).has(z, x):
            return
        result = integrate_by_substitution(
            weight * sp.exp(w * x if harmonic else 0), sp.S.One, x, domain, extended_region
        )
        if result is None:
            return
        value = simplify_closed_form(result.value, extended_region).xreplace(
            {w: sp.I * harmonic * frequency}
        )
        total += (
            imaginary_factor.xreplace({i: sp.I})
            * sp.exp(sp.I * harmonic * angle.subs(x, 0))
            * value
        )
    real_part = call_with_work_limit(
        lambda: sp.expand_complex(sp.powsimp(sp.expand(total))), work_limit=_REAL_PART_WORK_LIMIT
    )
    if real_part is not None and is_real_closed_form(
        real_part := real_part.as_independent(sp.I, as_Add=True)[0]
    ):
        yield from () if real_part.has(sp.re, sp.im, sp.arg) else (real_part,)


def generate_sympy_candidates(
    integrand: sp.Expr, x: sp.Symbol, domain: Domain, region: Region
) -> Iterator[sp.Expr]:
    """Yield SymPy's result, if the integrand is small and the result is a real closed form."""
    constant, dependent = integrand.as_independent(x, as_Add=False)
    if count_nodes(dependent) > _MAX_SYMPY_NODE_COUNT:
        return
    operation = sp.summation if domain.integer else sp.integrate
    try:
        value = call_with_work_limit(
            operation, dependent, (x, domain.lower, domain.upper), work_limit=_SYMPY_WORK_LIMIT
        )
    except (ArithmeticError, AttributeError, TypeError, ValueError):  # SymPy fails in many ways.
        return
    if value is not None:
        value = value.replace(sp.Piecewise, lambda *cases: cases[0].expr)
        if is_real_closed_form(value):
            yield constant * value


def _find_antiderivatives(
    integrand: sp.Expr, x: sp.Symbol, region: Region
) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Yield pairs (c, F) such that `integrand` is c F′, with F built from its factors."""
    factors = [factor for factor in sp.Mul.make_args(integrand) if factor.has(x)]
    exponential_part = sp.Mul(*(factor for factor in factors if factor.as_base_exp()[1].has(x)))
    powers = [
        factor.base ** (factor.exp + 1)
        for factor in factors
        if factor.is_Pow and not factor.exp.has(x) and factor.exp != -1
    ]
    single_factors = [factor for factor in factors if isinstance(factor, sp.exp)] + powers
    logs = [sp.log(factor.base) for factor in factors if factor.is_Pow and factor.exp == -1]
    symbolic_powers = sp.Mul(
        *(factor for factor in powers if not factor.as_base_exp()[1].is_number)
    )
    candidates = [
        exponential_part,
        symbolic_powers,
        exponential_part * symbolic_powers,
        *single_factors,
        *logs,
        _build_normal_tail(exponential_part),
    ]
    expander = MonomialExpander(x, x, x, region)
    for antiderivative in dict.fromkeys(candidate for candidate in candidates if candidate.has(x)):
        try:
            monomial, scale = expander.to_product(integrand / antiderivative.diff(x))
        except ExpansionLimitError:
            continue
        if not monomial:
            yield scale, antiderivative


def _build_normal_tail(exponential_part: sp.Expr) -> sp.Expr:
    """Return erfc(h)/2 if `exponential_part` is exp(-h²), and 1 if it is not an exponential."""
    if not isinstance(exponential_part, sp.exp):
        return sp.S.One
    powers = map(split_power, sp.Mul.make_args(factor_expression(-exponential_part.exp)))
    return sp.erfc(sp.Mul(*(base ** (power / 2) for base, power in powers)), evaluate=False) / 2


def _find_telescoping_terms(
    summand: sp.Expr, x: sp.Symbol, region: Region
) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Yield pairs (c, F) such that `summand` is c (F(x + 1) - F(x))."""
    scale, difference = summand.as_independent(x, as_Add=False)
    if difference.is_Add and len(difference.args) == 2:
        for current_term, next_term in permutations(difference.args):
            if sp.expand(current_term.xreplace({x: x + 1}) + next_term) == 0:
                yield scale, -current_term


def _list_endpoint_values(antiderivative: sp.Expr, x: sp.Symbol, bound: sp.Expr) -> list[sp.Expr]:
    """Return the value at `bound`; if it is indeterminate, 0 and 1, the limits of a cdf."""
    value = antiderivative.xreplace({x: bound})
    is_indeterminate = any(power.base == 0 for power in value.atoms(sp.Pow))
    return (
        [mark_atomic(value)]
        if is_real_closed_form(value) and not is_indeterminate
        else [sp.S.Zero, sp.S.One]
    )
