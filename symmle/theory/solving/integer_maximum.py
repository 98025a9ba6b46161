"""The maximum over one integer parameter, from the ratio of successive likelihoods."""

from typing import NamedTuple

import sympy as sp

from symmle.algebra.numeric import evaluate_at_point
from symmle.algebra.simplification.linear_combinations import to_linear_combination
from symmle.algebra.work_limit import call_with_work_limit
from symmle.declaration.declaration import Declaration
from symmle.steps import Hat, Step, Table, build_equation, build_step
from symmle.theory.density import derive_log_density

_TIE_TOLERANCE = 1e-18
"""Multiprecision log-likelihoods this close are equal, and the smaller integer is chosen."""


class IntegerMaximum(NamedTuple):
    """The integer at which the likelihood is greatest."""

    value: sp.Integer
    ratio: sp.Expr
    """The likelihood at k + 1 divided by that at k."""


def find_integer_maximum(declaration: Declaration) -> IntegerMaximum | None:
    """Return the maximum of a likelihood that has no data and a rational ratio, or None."""
    if (
        declaration.data_symbols
        or len(declaration.params) != 1
        or not declaration.domains[0].integer
    ):
        return None
    [k], [domain] = declaration.params, declaration.domains
    terms = to_linear_combination(derive_log_density(declaration), [k]).items()
    ratio = sp.Mul(
        *(_derive_successive_ratio(atom, k) ** coefficient for atom, coefficient in terms)
    )
    if not ratio.is_rational_function(k):
        return None
    numerator, denominator = sp.fraction(ratio)
    turning_points = call_with_work_limit(
        lambda: [
            r
            for p in (numerator - denominator, numerator, denominator)
            for r in sp.real_roots(p, k)
        ]
    )
    if turning_points is None:
        return None
    bounds = [bound for bound in (domain.lower, domain.upper) if bound.is_finite]
    candidates = {
        sp.floor(point) + shift for point in turning_points + bounds for shift in range(-2, 3)
    }
    log_likelihoods = {
        value: log_likelihood_value
        for value in sorted(candidates)
        if domain.contains_value(value)
        and (
            log_likelihood_value := evaluate_at_point(
                derive_log_density(declaration), {k: int(value)}
            )
        )
        > -sp.oo
    }
    if not log_likelihoods:
        return None
    max_log_likelihood = max(log_likelihoods.values())
    maximizer = next(
        value
        for value, log_likelihood_value in log_likelihoods.items()
        if log_likelihood_value >= max_log_likelihood - _TIE_TOLERANCE
    )
    # Beyond the outermost turning point the likelihood is monotone, and must decrease outward.
    is_increasing_outward = (domain.upper == sp.oo and ratio.subs(k, max(candidates)) > 1) or (
        domain.lower == -sp.oo and ratio.subs(k, min(candidates)) < 1
    )
    return None if is_increasing_outward else IntegerMaximum(maximizer, ratio)


def _derive_successive_ratio(logarithm: sp.Expr, k: sp.Symbol) -> sp.Expr:
    """Return the factor by which exp(`logarithm`) changes from k to k + 1."""
    if isinstance(logarithm, sp.loggamma) and (increment := logarithm.args[0].diff(k)).is_Integer:
        return sp.rf(logarithm.args[0], increment)
    return sp.exp(logarithm.subs(k, k + 1) - logarithm)


def build_integer_maximum_steps(declaration: Declaration, maximum: IntegerMaximum) -> list[Step]:
    """Return the steps that derive `maximum` from the ratio of successive likelihoods."""
    [k], [domain] = declaration.params, declaration.domains
    likelihood = sp.Function("like")
    values = [
        value for shift in range(-2, 3) if domain.contains_value(value := maximum.value + shift)
    ]
    likelihoods = [
        float(evaluate_at_point(declaration.density, {k: int(value)})) for value in values
    ]
    comparison_step = build_step(
        "The likelihood rises while this ratio exceeds 1, and falls while it is less. Comparing "
        "the values at which it turns gives the maximum.",
        build_equation(Hat(k), maximum.value),
        Table((k, *values), ((likelihood(k), *likelihoods),)),
    )
    ratio_step = build_step(
        "Since {k} is an integer, compare each value with the next.",
        build_equation(likelihood(k + 1) / likelihood(k), maximum.ratio),
        k=k,
    )
    return [ratio_step, comparison_step]
