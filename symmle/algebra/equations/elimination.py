"""Closed-form minimisers, found by eliminating one unknown at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, islice

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.equations.roots import QuadraticRoot, find_upcrossing
from symmle.algebra.region import Region
from symmle.algebra.simplification.factoring import (
    count_nodes,
    factor_expression,
    simplify_by_factoring,
)
from symmle.algebra.simplification.linear_combinations import to_linear_combination

_MAX_DERIVATIVE_NODE_COUNT = 600
"""A larger derivative is too slow to factor."""
_MAX_ROOT_NODE_COUNT = 60
"""A larger root would make the other derivatives too large when substituted."""
_MAX_COUPLED_UNKNOWN_COUNT = 3
"""Limits the searches whose cost grows quickly with the number of unknowns."""

Substitution = dict[sp.Symbol, sp.Expr]


def eliminate_unknowns(
    objective: sp.Expr, unknowns: Sequence[sp.Symbol], region: Region
) -> Substitution:
    """Minimise `objective` over those `unknowns` that have a closed form in `region`.

    Each value is numerically stable, and may depend on other symbols, on unsolved unknowns and on
    unknowns earlier in the result. It is the only local minimum along its unknown, so where it lies
    outside the domain the minimum is on the boundary.
    """
    gradient = {unknown: objective.diff(unknown) for unknown in unknowns}
    return {
        unknown: value.replace(
            QuadraticRoot, lambda *coefficients: QuadraticRoot(*coefficients).as_stable_radical()
        )
        for unknown, value in solve_stationary_equations(gradient, region).items()
    }


def solve_stationary_equations(gradient: Substitution, region: Region) -> Substitution:
    """Return the solutions of `eliminate_unknowns`, given each unknown's derivative.

    The root of a quadratic remains a `QuadraticRoot`.
    """
    domains = dict(region.domains)
    gradient = {
        u: derivative for u, derivative in gradient.items() if not domains.get(u, Domain()).integer
    }
    solutions = _solve_by_remainder(gradient, region) or _solve_sequentially(gradient, region)
    for unknown in [unknown for unknown in gradient if unknown not in solutions]:
        # Substitution may have enlarged a formula that is small in the solved unknowns.
        is_unreferenced = not any(unknown in value.free_symbols for value in solutions.values())
        if (
            solutions
            and is_unreferenced
            and (value := find_upcrossing(gradient[unknown], unknown, region)) is not None
        ):
            solutions[unknown] = value
    return {u: _wrap_angle(value, domains.get(u, Domain())) for u, value in solutions.items()}


def _solve_sequentially(
    gradient: Substitution, region: Region, *, can_use_ratios: bool = True
) -> Substitution:
    """Solve for the least coupled unknown, and recurse on the gradient of the profile."""

    def measure_coupling(root: tuple[sp.Symbol, sp.Expr]) -> tuple[bool, int]:
        return root[1].has(QuadraticRoot), len(root[1].free_symbols & gradient.keys())

    best = None
    for root in islice(_generate_roots(gradient, region), _MAX_COUPLED_UNKNOWN_COUNT):
        best = root if best is None else min(best, root, key=measure_coupling)
        if not any(measure_coupling(best)):
            break
    has_no_simple_root = best is None or best[1].has(QuadraticRoot)
    if has_no_simple_root and can_use_ratios and (solutions := _solve_by_ratio(gradient, region)):
        return solutions
    if best is None:
        return {}
    unknown, value = best
    profile_gradient = {
        u: _substitute_root(derivative, unknown, value)
        for u, derivative in gradient.items()
        if u != unknown
    }
    solutions = _solve_sequentially(profile_gradient, region, can_use_ratios=can_use_ratios)
    return solutions | {unknown: _apply_back_substitution(value, solutions)}


def _generate_roots(gradient: Substitution, region: Region) -> Iterator[tuple[sp.Symbol, sp.Expr]]:
    """Yield each unknown whose own derivative has a small, finite, real root, with that root."""
    for unknown, derivative in gradient.items():
        value = (
            find_upcrossing(derivative, unknown, region)
            if count_nodes(derivative) < _MAX_DERIVATIVE_NODE_COUNT
            else None
        )
        if value is None or value.has(sp.zoo, sp.nan, sp.oo, -sp.oo, sp.I):
            continue
        if count_nodes(value := simplify_by_factoring(value)) <= _MAX_ROOT_NODE_COUNT:
            yield unknown, value


def _substitute_root(derivative: sp.Expr, unknown: sp.Symbol, value: sp.Expr) -> sp.Expr:
    """Substitute `value` for `unknown`. A small result is not shortened, to keep its centring."""
    result = derivative.xreplace({unknown: value})
    return (
        simplify_by_factoring(result)
        if _MAX_ROOT_NODE_COUNT < count_nodes(result) < _MAX_DERIVATIVE_NODE_COUNT
        else result
    )


def substitute_solutions(expression: sp.Expr, solutions: Substitution) -> sp.Expr:
    """Return `expression` with `solutions` substituted until no solved unknown remains."""
    for unknown in reversed(solutions):
        expression = expression.xreplace({unknown: solutions[unknown]})
    return expression


def _apply_back_substitution(value: sp.Expr, solutions: Substitution) -> sp.Expr:
    """Substitute `solutions` into `value` unless it grows: a factor that cancels may be 0/0."""
    substituted = substitute_solutions(value, solutions)
    substituted = (
        simplify_by_factoring(substituted)
        if count_nodes(substituted) < _MAX_DERIVATIVE_NODE_COUNT
        else substituted
    )
    return substituted if count_nodes(substituted) <= count_nodes(value) else value


def _solve_by_remainder(gradient: Substitution, region: Region) -> Substitution:
    """Solve for unknowns that are coupled only through a remainder such as 1 - Σpᵢ.

    Each solution is a constant multiple of that remainder.
    """
    bases = {power.base for derivative in gradient.values() for power in derivative.atoms(sp.Pow)}
    sums = [base for base in bases if base.free_symbols == gradient.keys()]
    if (
        len(gradient) <= _MAX_COUPLED_UNKNOWN_COUNT
        or not sums
        or not (sign := region.estimate_sign(sums[0]))
    ):
        return {}
    remainder, remainder_symbol = sign * sums[0], sp.Dummy(positive=True)
    extended_region = Region(
        (*region.domains, (remainder_symbol, Domain(sp.S.Zero))), region.condition
    )
    ratios = {}
    for unknown, derivative in gradient.items():
        root = find_upcrossing(
            derivative.xreplace({remainder: remainder_symbol, -remainder: -remainder_symbol}),
            unknown,
            extended_region,
        )
        if root is None or (ratio := factor_expression(root / remainder_symbol)).has(
            remainder_symbol, *gradient
        ):
            return {}
        ratios[unknown] = ratio
    terms = to_linear_combination(remainder, gradient)
    total = terms.pop(sp.S.One, 0)
    if not total or terms.keys() != gradient.keys():
        return {}
    remainder_value = factor_expression(
        total / (1 - sum(coefficient * ratios[unknown] for unknown, coefficient in terms.items()))
    )
    return {
        unknown: simplify_by_factoring(ratio * remainder_value) for unknown, ratio in ratios.items()
    }


def _solve_by_ratio(gradient: Substitution, region: Region) -> Substitution:
    """Solve for two coupled scale parameters by a change to one scale and their ratio."""
    is_algebraic = all(
        call.free_symbols.isdisjoint(gradient)
        for derivative in gradient.values()
        for call in derivative.atoms(sp.Function)
    )
    scales = [unknown for unknown in gradient if unknown.is_positive]
    if len(scales) < 2 or len(gradient) > _MAX_COUPLED_UNKNOWN_COUNT or not is_algebraic:
        return {}
    gradient, abbreviations = _replace_coefficient_sums(gradient)
    ratio = sp.Dummy(positive=True)
    extended_region = Region((*region.domains, (ratio, Domain(sp.S.Zero))), region.condition)
    for first, second in combinations(scales, 2):
        transformed_gradient = {
            u: derivative.xreplace({second: ratio * first}) for u, derivative in gradient.items()
        }
        derivative_in_second = transformed_gradient.pop(second)
        transformed_gradient |= {
            first: transformed_gradient[first] + ratio * derivative_in_second,
            ratio: first * derivative_in_second,
        }
        solutions = _solve_sequentially(transformed_gradient, extended_region, can_use_ratios=False)
        if len(solutions) == len(gradient):
            values = {
                u: substitute_solutions(ratio * first if u == second else u, solutions)
                for u in gradient
            }
            for scale in first, second:
                numerator, denominator = map(
                    sp.expand, sp.fraction(factor_expression(values[scale] ** 2))
                )
                values[scale] = sp.sqrt(simplify_by_factoring(numerator / denominator))
            return {
                unknown: simplify_by_factoring(value).xreplace(abbreviations)
                for unknown, value in values.items()
            }
    return {}


def _replace_coefficient_sums(gradient: Substitution) -> tuple[Substitution, Substitution]:
    """Return `gradient` with a dummy for each sum in its coefficients, and the dummies' values."""
    dummies: defaultdict[sp.Expr, sp.Symbol] = defaultdict(lambda: sp.Dummy(real=True))

    def replace_sums(coefficient: sp.Expr) -> sp.Expr:
        powers = (
            factor.as_base_exp() for factor in sp.Mul.make_args(factor_expression(coefficient))
        )
        return sp.Mul(
            *((dummies[base] if base.is_Add else base) ** power for base, power in powers)
        )

    abbreviated = {
        unknown: sp.Add(
            *(
                replace_sums(coefficient) * atom
                for atom, coefficient in to_linear_combination(derivative, gradient).items()
            )
        )
        for unknown, derivative in gradient.items()
    }
    return abbreviated, {dummy: part for part, dummy in dummies.items()}


def _wrap_angle(value: sp.Expr, domain: Domain) -> sp.Expr:
    """Return the angle `value`, shifted into the first period above `domain.lower`."""
    if len(phases := value.atoms(sp.atan2)) != 1 or not domain.lower.is_finite:
        return value
    offset, phase_term = value.as_independent(*phases, as_Add=True)
    period = 2 * sp.pi * phase_term / phases.pop()
    if not period.is_number or offset - abs(period) / 2 == domain.lower:
        return value
    return value - abs(period) * sp.floor((value - domain.lower) / abs(period))
