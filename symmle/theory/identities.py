"""Means that follow from linear identities, without integration.

Differentiating E[g] in a parameter gives E[g × score]. Where the scores are linear in some
statistics, these equations give E[g T] for each statistic T, and so the mean of any polynomial. For
counts, rational scores and a rational ratio of successive probabilities give more equations.
"""

from functools import lru_cache

import sympy as sp

from symmle.algebra.conditions import Conditional, build_positivity_condition, restrict_region
from symmle.algebra.integrals.heuristics import is_real_closed_form
from symmle.algebra.integrals.verification import verify_integral
from symmle.algebra.region import Region
from symmle.algebra.simplification.closed_forms import simplify_closed_form
from symmle.algebra.simplification.factoring import factor_expression
from symmle.algebra.simplification.gamma_functions import align_gamma_arguments
from symmle.algebra.simplification.linear_combinations import (
    LinearCombination,
    add_combinations,
    join_terms,
    to_linear_combination,
)
from symmle.algebra.simplification.logarithms import rewrite_with_gamma
from symmle.algebra.simplification.powers import combine_powers
from symmle.algebra.work_limit import call_with_work_limit
from symmle.declaration.declaration import Declaration
from symmle.theory.density import derive_log_density
from symmle.theory.regularity import analyze_regularity

_MAX_DEGREE = 6
"""The cost of a moment grows quickly with its degree."""


def find_mean_by_score_identities(
    declaration: Declaration, expression: sp.Expr, region: Region
) -> sp.Expr | None:
    """Return the numerically verified mean of a polynomial in the score's statistics, or None."""
    terms = []
    for atom, coefficient in to_linear_combination(expression, declaration.variables).items():
        if (mean := _find_monomial_mean(declaration, atom, _MAX_DEGREE)) is None:
            return None
        terms.append(coefficient * mean)
    return simplify_closed_form(sp.Add(*terms), region)


@lru_cache(maxsize=4096)
def _find_monomial_mean(declaration: Declaration, atom: sp.Expr, max_degree: int) -> sp.Expr | None:
    if atom == 1:
        return sp.S.One
    for statistic, rule in _derive_score_rules(declaration).items() if max_degree else ():
        cofactor = atom / statistic
        has_lower_degree = _compute_degree(cofactor) < _compute_degree(atom)
        if (
            has_lower_degree
            and (cofactor_mean := _find_monomial_mean(declaration, cofactor, max_degree - 1))
            is not None
        ):
            terms = (
                c * (cofactor_mean if p == 1 else cofactor_mean.diff(p)) for p, c in rule.items()
            )
            return _verify_mean(declaration, sp.Add(*terms), atom, declaration.parameter_region)
    return None


def find_mean_by_partial_fractions(
    declaration: Declaration, expression: sp.Expr, region: Region
) -> Conditional | None:
    """Return the mean of a rational `expression` from E[l′] = 0 and E[l″ + l′²] = 0, or None."""
    rules = _derive_fraction_rules(declaration)
    if (
        not rules
        or (terms := _decompose_partial_fractions(expression, *declaration.variables)) is None
    ):
        return None
    mean = _apply_rules(declaration, terms, rules, region)
    return None if mean is None else Conditional(mean)


def find_mean_by_recurrence(
    declaration: Declaration, expression: sp.Expr, region: Region
) -> Conditional | None:
    """Return the mean of a polynomial `expression` in a count, or None.

    If f(x + 1)/f(x) is a rational function A/B, then Σ Δ[B(x - 1) xᵏ f(x)] telescopes, which gives
    one linear equation in the moments for each k.
    """
    ((x, support),), f = (
        declaration.variables_with_supports,
        rewrite_with_gamma(declaration.density),
    )
    if not (declaration.is_discrete and support.lower.is_finite and expression.is_polynomial(x)):
        return None
    ratio = factor_expression(
        combine_powers(
            align_gamma_arguments(f.xreplace({x: x + 1}) / f, declaration.region),
            declaration.region,
        )
    )
    if not ratio.is_rational_function(x) or (degree := sp.degree(expression, x)) > _MAX_DEGREE:
        return None
    numerator, denominator = (sp.Poly(part, x) for part in ratio.as_numer_denom())
    rows = []
    for k in range(degree + 1):
        next_term, current_term = (
            numerator.as_expr() * (x + 1) ** k,
            denominator.as_expr().subs(x, x - 1) * x**k,
        )
        upper_term = 0 if support.upper == sp.oo else (next_term * f).subs(x, support.upper)
        boundary_terms = simplify_closed_form(
            upper_term - (current_term * f).subs(x, support.lower), region
        )
        rows.append(
            _combine_rows(
                (1, to_linear_combination(next_term - current_term - boundary_terms, [x]))
            )
        )
    condition, order = sp.true, denominator.degree()
    if (
        support.upper == sp.oo and (difference := numerator - denominator).degree() < order
    ):  # A power-law tail.
        condition = build_positivity_condition(
            -difference.nth(order - 1) / denominator.LC() - degree - 1, region
        )
    terms, valid_region = to_linear_combination(expression, [x]), restrict_region(region, condition)
    mean = (
        _apply_rules(
            declaration, terms, _solve_linear_system(declaration, rows[::-1]), valid_region
        )
        if valid_region.points
        else None
    )
    return None if mean is None else Conditional(mean, condition)


def _apply_rules(
    declaration: Declaration,
    terms: LinearCombination,
    rules: dict[sp.Expr, LinearCombination],
    region: Region,
) -> sp.Expr | None:
    """Return the verified mean of `terms`, or None unless `rules` gives the mean of every atom."""
    if not all(atom == 1 or atom in rules for atom in terms):
        return None
    values = (c if atom == 1 else c * join_terms(rules[atom]) for atom, c in terms.items())
    return _verify_mean(declaration, sp.Add(*values), join_terms(terms), region)


def _verify_mean(
    declaration: Declaration, mean: sp.Expr, expression: sp.Expr, region: Region
) -> sp.Expr | None:
    """Return `mean`, simplified, if quadrature confirms that it is the mean of `expression`."""
    if not is_real_closed_form(mean):
        return None
    mean = simplify_closed_form(mean, region)
    return (
        mean
        if verify_integral(
            mean,
            expression * rewrite_with_gamma(declaration.density),
            *declaration.variables_with_supports[0],
            region,
        )
        else None
    )


def _derive_regular_scores(declaration: Declaration) -> dict[sp.Symbol, sp.Expr]:
    irregular = set().union(*analyze_regularity(declaration))
    return {
        p: derive_log_density(declaration).diff(p) for p in declaration.params if p not in irregular
    }


@lru_cache(maxsize=256)
def _derive_score_rules(declaration: Declaration) -> dict[sp.Expr, LinearCombination]:
    """Map each statistic T to the c for which E[g T] = c[1] E[g] + Σ c[θ] ∂E[g]/∂θ."""
    scores = {
        p: to_linear_combination(score, declaration.variables)
        for p, score in _derive_regular_scores(declaration).items()
    }
    rows = [
        _combine_rows((1, score), (-1, {param: sp.S.One}))
        for param, score in scores.items()
        if not any(atom.has(*declaration.params) for atom in score)
    ]
    return _solve_linear_system(declaration, rows)


@lru_cache(maxsize=256)
def _derive_fraction_rules(declaration: Declaration) -> dict[sp.Expr, LinearCombination]:
    """Map partial fractions to their means, for a count whose scores are rational.

    Only counts need this, because no change of variable can clear their denominators.
    """
    scores = _derive_regular_scores(declaration) if declaration.is_discrete else {}
    if not all(score.is_rational_function(*declaration.variables) for score in scores.values()):
        return {}
    zero_mean_terms = [*scores.values(), *(score.diff(p) + score**2 for p, score in scores.items())]
    return _solve_linear_system(
        declaration,
        [
            row
            for term in zero_mean_terms[::-1]
            if (row := _decompose_partial_fractions(term, *declaration.variables))
        ],
    )


def _decompose_partial_fractions(expression: sp.Expr, x: sp.Symbol) -> LinearCombination | None:
    if not expression.is_rational_function(x):
        return None
    parts = []
    for atom, coefficient in to_linear_combination(expression, [x]).items():
        if (fractions := call_with_work_limit(sp.apart, atom, x)) is None:
            return None
        parts.append((coefficient, to_linear_combination(fractions, [x])))
    return _combine_rows(*parts)


def _solve_linear_system(
    declaration: Declaration, rows: list[LinearCombination]
) -> dict[sp.Expr, LinearCombination]:
    """Solve ``row = 0`` for `rows` by Gauss-Jordan elimination, and return the determined atoms.

    The unknowns are the atoms that depend on the variables.
    """
    solved: dict[sp.Expr, LinearCombination] = {}
    while rows:
        row = rows.pop()
        if (
            pivot := next((atom for atom in row if atom.has(*declaration.variables)), None)
        ) is not None:
            row = _combine_rows((1 / row[pivot], row))
            rows = [_combine_rows((1, r), (-r.get(pivot, 0), row)) for r in rows]
            solved = {t: _combine_rows((1, r), (-r.get(pivot, 0), row)) for t, r in solved.items()}
            solved[pivot] = row
    return {
        statistic: {key: -c for key, c in row.items() if key != statistic}
        for statistic, row in solved.items()
        if sum(key.has(*declaration.variables) for key in row) == 1
    }


def _combine_rows(*scaled_rows: tuple[sp.Expr | int, LinearCombination]) -> LinearCombination:
    total = add_combinations(
        {key: scale * c for key, c in row.items()} for scale, row in scaled_rows
    )
    return add_combinations({key: factor_expression(c)} for key, c in total.items())


def _compute_degree(atom: sp.Expr) -> sp.Expr:
    powers = (factor.as_base_exp()[1] for factor in sp.Mul.make_args(atom) if factor != 1)
    return sum(abs(power) if power.is_number else 1 for power in powers)
