"""Formatting of results in textbook notation: means, counts and positive factors."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import permutations

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.reductions import Total
from symmle.algebra.sample_sums import Summation, build_indicator
from symmle.algebra.simplification.factoring import (
    count_nodes,
    factor_expression,
    multiply_undistributed,
)
from symmle.algebra.simplification.grouping import group_terms
from symmle.declaration.declaration import Declaration
from symmle.steps import Equation, Hat, Indicator, Mean, Step, build_equation, build_step
from symmle.theory.centring import find_centred_sums
from symmle.theory.likelihood import build_indexed_base, derive_log_likelihood
from symmle.theory.numeric_verification import estimate_sample_sign

MAX_DISPLAYED_NODES = 250
"""A derivation describes a larger formula in words, since it would be unreadable."""


def get_parameter_symbol(declaration: Declaration) -> sp.Symbol:
    """Return the only parameter, or a symbol for the parameter vector."""
    return (
        declaration.params[0]
        if len(declaration.params) == 1
        else declaration.create_fresh_symbol("theta")
    )


def build_ordered_sum(*terms: sp.Expr) -> sp.Expr:
    """Return a sum of the nonzero `terms` that is printed in the given order.

    A factor of 1 on an atomic first term marks the sum as unevaluated.
    """
    first, *other_terms = (term for term in terms if term != 0)
    marked = sp.Mul(1, first, evaluate=False) if first.is_Atom else first
    return sp.Add(marked, *other_terms, evaluate=False)


def build_membership(symbol: sp.Symbol, domain: Domain) -> Equation:
    """Return the statement that `symbol` is in `domain`: x ∈ (0, ∞), or k ∈ {3, 4, …}."""
    # SymPy's own constructors would compare and sort the bounds, which may be any expressions.
    bounds = sp.Tuple(domain.lower, domain.upper, domain.lower_open, domain.upper_open)
    kind, parts = (
        (sp.FiniteSet, _list_elements(domain)) if domain.integer else (sp.Interval, bounds)
    )
    return build_equation(symbol, sp.Basic.__new__(kind, *parts), relation="∈")


def _list_elements(domain: Domain) -> list[sp.Expr]:
    low, high, dots = domain.lower, domain.upper, sp.Symbol("…")
    if domain.is_bounded:
        is_short = high - low in range(3)
        return [low + step for step in range(high - low + 1)] if is_short else [low, dots, high]
    if low != -sp.oo:
        return [low, low + 1, dots]
    return [dots, *sp.Tuple(-1, 0, 1), dots] if high == sp.oo else [dots, high - 1, high]


def add_hats(expression: sp.Basic, params: Iterable[sp.Symbol]) -> sp.Basic:
    """Return `expression` with each of `params` marked as an estimate."""
    return expression.xreplace({param: Hat(param) for param in params})


def format_expression(declaration: Declaration, expression: sp.Expr) -> sp.Expr:
    """Return an equal expression in the notation that `build_notation_definitions` defines."""
    means = {
        Total(t): declaration.sample_size * Mean(t)
        for _, t, u in find_centred_sums(declaration)
        if t == u
    }
    if expression.has(*means):
        expression = expression.xreplace(means).replace(
            lambda part: part.is_Mul,
            lambda part: min(part, factor_expression(part), key=count_nodes),
        )
    expression = _standardize_sums(
        declaration,
        normalize_factor_signs(declaration, expression).xreplace(build_count_symbols(declaration)),
    )
    expression = expression.replace(lambda part: part.is_Mul, _combine_powers)
    expression = expression.replace(lambda part: part.is_Mul, _combine_denominators)
    expression = expression.replace(lambda part: part.is_Add, _combine_constant_logarithms)
    return format_indicators(expression.replace(sp.loggamma, _format_log_gamma))


def format_indicators(expression: sp.Expr) -> sp.Expr:
    """Return `expression` with each two-case Piecewise that defaults to 0 as an `Indicator`."""
    return expression.replace(sp.Piecewise, _format_piecewise)


def rewrite_sums_as_means(declaration: Declaration, expression: sp.Expr) -> sp.Expr:
    """Return `expression` with each sum that has no parameters or cases as n times a mean."""
    totals = (
        total
        for total in expression.atoms(Total)
        if not total.has(*declaration.params, sp.Piecewise)
    )
    return expression.xreplace(
        {total: declaration.sample_size * Mean(*total.args) for total in totals}
    )


def normalize_factor_signs(declaration: Declaration, expression: sp.Expr) -> sp.Expr:
    """Return `expression` with each factor that is a sum made positive: 1 - p for p - 1."""
    if expression.is_Add:
        return sp.Add(*(normalize_factor_signs(declaration, term) for term in expression.args))
    factors = []
    for factor in sp.Mul.make_args(expression):
        base, exponent = factor.as_base_exp()
        if not (base.is_Add and exponent.is_Rational):
            factors.append(factor)
        elif exponent.is_Integer and _is_typically_negative(declaration, base):
            factors += [
                sp.S.NegativeOne**exponent,
                normalize_factor_signs(declaration, -base) ** exponent,
            ]
        else:
            factors.append(normalize_factor_signs(declaration, base) ** exponent)
    return _distribute_sign(declaration, multiply_undistributed(*factors))


def _is_typically_negative(declaration: Declaration, expression: sp.Expr) -> bool:
    has_only_negative_terms = all(term.could_extract_minus_sign() for term in expression.args)
    return (estimate_sample_sign(declaration, expression) or -has_only_negative_terms) == -1


def _distribute_sign(declaration: Declaration, product: sp.Expr) -> sp.Expr:
    """Return b - a for -(a - b), if the difference takes both signs."""
    for factor in product.args if product.is_Mul and product.could_extract_minus_sign() else ():
        signs = {term.could_extract_minus_sign() for term in sp.Add.make_args(factor)}
        if len(signs) == 2 and estimate_sample_sign(declaration, factor) is None:
            return multiply_undistributed(
                sp.S.NegativeOne, *(-f if f == factor else f for f in product.args)
            )
    return product


def make_monic(value: sp.Expr) -> sp.Expr:
    """Return (m + 1/2)/(n + 1) for (2m + 1)/(2(n + 1)), if that removes the numeric factor."""
    factors = []
    for factor in sp.Mul.make_args(value):
        base, exponent = factor.as_base_exp()
        coefficients = {abs(t.as_coeff_Mul()[0]) for t in sp.Add.make_args(base) if not t.is_number}
        scale = coefficients.pop() if base.is_Add and len(coefficients) == 1 else sp.S.One
        factors += [factor] if scale == 1 else [scale**exponent, (base / scale) ** exponent]
    result = multiply_undistributed(*factors)
    return result if abs(result.as_coeff_Mul()[0]) == 1 else value


@lru_cache(maxsize=256)
def build_count_symbols(declaration: Declaration) -> dict[sp.Expr, sp.Symbol]:
    """Map each sum that counts the observations equal to j to the symbol n_j."""
    equalities = sorted(derive_log_likelihood(declaration).atoms(sp.Eq), key=sp.default_sort_key)
    return {
        Total(build_indicator(equality)): declaration.create_fresh_symbol(f"n_{equality.rhs}")
        for equality in equalities
        if declaration.variables == (equality.lhs,)
        and equality.rhs.is_Integer
        and equality.rhs >= 0
        if derive_log_likelihood(declaration).has(Total(build_indicator(equality)))
    }


def build_notation_definitions(declaration: Declaration) -> tuple[Equation, ...]:
    """Return the equations that define the model's counts, means, centred sums and z-scores."""
    equations = [
        build_equation(n_j, format_indicators(total))
        for total, n_j in build_count_symbols(declaration).items()
    ]
    equations += [
        build_equation(Mean(t), Total(t) / declaration.sample_size)
        for _, t, u in find_centred_sums(declaration)
        if t == u
    ]
    equations += [
        build_equation(s, Total((t - Mean(t)) * (u - Mean(u))))
        for s, t, u in find_centred_sums(declaration)
    ]
    if standardization := _find_standardization(declaration):
        indexed_data = {
            x: _build_indexed_observation(declaration, x) for x in declaration.data_symbols
        }
        equations.append(
            build_equation(
                _build_indexed_observation(declaration, declaration.create_fresh_symbol("z")),
                standardization[0].xreplace(indexed_data),
            )
        )
    return tuple(equations)


def build_fixed_design_steps(declaration: Declaration) -> list[Step]:
    """Return the step that states that known values are taken as fixed, if the model has any."""
    reason = (
        "These results take the known values of {known} as fixed. They do not hold if a known "
        "value depends on the observations, as a lagged observation in an autoregression does."
    )
    return [build_step(reason, known=declaration.known)] if declaration.known else []


def _build_indexed_observation(declaration: Declaration, symbol: sp.Symbol) -> sp.Expr:
    return build_indexed_base(symbol)[sp.Symbol("i")]


@lru_cache(maxsize=256)
def _find_standardization(declaration: Declaration) -> tuple[sp.Expr, sp.Expr] | None:
    """Return z = (x - μ)/σ and x in terms of z, if that removes two parameters from the sums."""
    sums = sp.Tuple(
        *(t for t in derive_log_likelihood(declaration).atoms(Total) if t.has(*declaration.params))
    )
    z = _build_standardized_symbol(declaration)
    for x in declaration.data_symbols if len(declaration.data_symbols) == 1 else ():
        for centre, scale in permutations(sums.free_symbols & set(declaration.params), 2):
            if not sums.xreplace({x: centre + scale * z}).has(centre, scale):
                return (x - centre) / scale, centre + scale * z
    return None


def _build_standardized_symbol(declaration: Declaration) -> sp.Symbol:
    return declaration.create_fresh_symbol("z", real=True)


def _standardize_sums(declaration: Declaration, expression: sp.Expr) -> sp.Expr:
    if (standardization := _find_standardization(declaration)) is None or not expression.has(Total):
        return expression
    z = _build_standardized_symbol(declaration)
    summation = Summation((z,), declaration.sample_size, declaration.region)

    def standardize_sum(term: sp.Expr) -> sp.Expr:
        term = term.xreplace({declaration.data_symbols[0]: standardization[1]})
        constant_factor, varying_factor = min(
            term, factor_expression(term), key=count_nodes
        ).as_independent(z, as_Add=False)
        return (
            constant_factor * summation(varying_factor)
            if varying_factor.is_polynomial(z)
            else constant_factor * Total(varying_factor)
        )

    grouped = normalize_factor_signs(
        declaration, group_terms(expression.replace(Total, standardize_sum), declaration.params)
    )
    return grouped.xreplace({z: _build_indexed_observation(declaration, z)})


def _combine_powers(product: sp.Expr) -> sp.Expr:
    bases = [factor.as_base_exp()[0] for factor in product.args]
    return product if len(set(bases)) == len(bases) else sp.powsimp(product, combine="exp")


def _combine_denominators(product: sp.Expr) -> sp.Expr:
    """Return (a + b)/(2c) for (a/2 + b/2)/c."""
    for factor in product.args:
        denominator, *other_denominators = {
            sp.denom(term.as_coeff_Mul()[0]) for term in sp.Add.make_args(factor)
        }
        if factor.is_Add and denominator != 1 and not other_denominators:
            return multiply_undistributed(
                1 / denominator, *(f * denominator if f == factor else f for f in product.args)
            )
    return product


def _combine_constant_logarithms(total: sp.Expr) -> sp.Expr:
    """Return n log(2π)/2 for n log(2)/2 + n log(π)/2."""
    constants: dict[sp.Expr, list[sp.Expr]] = {}
    for term in total.args:
        for factor in sp.Mul.make_args(term):
            if isinstance(factor, sp.log) and factor.is_number:
                constants.setdefault(term / factor, []).append(factor)
    for weight, logs in constants.items():
        combined = sp.log(sp.Mul(*(log.args[0] for log in logs)))
        total += weight * combined - sp.Add(*(weight * log for log in logs))
    return total


def _format_log_gamma(argument: sp.Expr) -> sp.Expr:
    if argument.is_integer and not argument.is_number:
        return sp.log(sp.factorial(argument - 1))
    return sp.loggamma(argument, evaluate=False)


def _format_piecewise(*cases: sp.Tuple) -> sp.Expr:
    if len(cases) == 2 and cases[1] == (0, True):
        return cases[0][0] * Indicator(cases[0][1])
    return sp.Piecewise(*cases)
