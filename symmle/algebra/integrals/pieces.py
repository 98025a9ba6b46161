"""A domain split at the breakpoints of an integrand, and the formula on each piece."""

from collections.abc import Callable
from dataclasses import replace
from functools import cmp_to_key, lru_cache, partial
from itertools import pairwise

import sympy as sp
from sympy.core.relational import Relational

from symmle.algebra.breakpoints import EXTREMUM_FUNCTIONS, SIGN_FUNCTIONS
from symmle.algebra.conditions import (
    build_positivity_condition,
    compare_values,
    determine_sign,
    extend_region,
    is_true_throughout,
    resolve_condition,
)
from symmle.algebra.domain import Domain
from symmle.algebra.equations.monotone_branches import build_identity_branch, find_monotone_branches
from symmle.algebra.numeric import evaluate_at_point, mp
from symmle.algebra.region import Region

SignFunction = Callable[[sp.Expr], int | None]


def resolve_bounds(domain: Domain, region: Region) -> Domain:
    """Return `domain` with each piecewise bound replaced by the case that applies in `region`."""
    lower, upper = (
        _resolve_cases(bound, partial(determine_sign, region=region))
        for bound in (domain.lower, domain.upper)
    )
    return replace(domain, lower=lower, upper=upper)


@lru_cache(maxsize=1024)
def split_domain(
    switching_functions: frozenset[sp.Expr], x: sp.Symbol, domain: Domain, region: Region
) -> list[Domain] | None:
    """Return the intervals of `domain` between the zeros in `x` of `switching_functions`.

    In an integer domain, each zero is a separate piece. Return None if a function cannot be
    inverted.
    """
    zeros = set()
    for function in sp.ordered(switching_functions):
        start = build_identity_branch(domain.lower, domain.upper)
        branches = find_monotone_branches(function, x, start, region)
        if branches is None and function.is_Add and len(function.args) == 2:
            branches = find_monotone_branches(
                1 + sp.powsimp(function.args[0] / function.args[1]), x, start, region
            )
        if branches is None:
            return None
        for branch in branches:
            signs = [
                compare_values(bound, sp.S.Zero, region) for bound in (branch.lower, branch.upper)
            ]
            if signs[0] * signs[1] < domain.integer:
                zeros.add(sp.expand_mul(branch.inverse(sp.S.Zero)))
    breakpoints = sorted(zeros, key=cmp_to_key(lambda a, b: compare_values(a, b, region)))
    if not domain.integer:
        return [Domain(*bounds) for bounds in pairwise([domain.lower, *breakpoints, domain.upper])]
    starts = [start for zero in breakpoints for start in (sp.ceiling(zero), sp.floor(zero) + 1)]
    return [
        replace(domain, lower=start, upper=stop - 1)
        for start, stop in pairwise([domain.lower, *starts, domain.upper + 1])
        if compare_values(start, stop, region) < 0
    ]


@lru_cache(maxsize=1024)
def restrict_to_piece(expression: sp.Expr, x: sp.Symbol, piece: Domain, region: Region) -> sp.Expr:
    """Return the smooth formula of `expression` for `x` in a `piece` from `split_domain`."""
    if piece.lower == piece.upper:
        return expression.subs(x, piece.lower)
    piece_region = extend_region(region, x, piece)

    def find_sign(switch: sp.Expr) -> int | None:
        if not switch.has(x):
            return next(
                (
                    sign
                    for sign in (1, -1)
                    if build_positivity_condition(sign * switch, region) == sp.true
                ),
                None,
            )
        values = (evaluate_at_point(switch, point) for point in piece_region.points)
        return next((int(mp.sign(value)) for value in values if abs(value) > 0), None)

    relations = [
        relation for relation in expression.atoms(sp.Lt, sp.Le, sp.Gt, sp.Ge) if not relation.has(x)
    ]
    truth_values = {relation: is_true_throughout(relation, region) for relation in relations}
    truth_values = {
        relation: is_true
        for relation, is_true in truth_values.items()
        if is_true or is_true_throughout(~relation, region)
    }
    return _resolve_cases(expression.xreplace(truth_values), find_sign)


def _resolve_cases(part: sp.Expr, find_sign: SignFunction) -> sp.Expr:
    """Return `part` with each case resolved whose switching function has a known sign."""
    if isinstance(part, (sp.Integral, sp.Sum)) or not part.has(
        *SIGN_FUNCTIONS, *EXTREMUM_FUNCTIONS, sp.Piecewise
    ):
        return part
    if isinstance(part, sp.Piecewise):
        relations = {
            relation: _evaluate_relation(relation, find_sign) for relation in part.atoms(Relational)
        }
        cases = [(value, relation.xreplace(relations)) for value, relation in part.args]
        selected_case = next((case for case in cases if case[1] != sp.false), (sp.S.Zero, sp.true))
        resolve_condition(selected_case[1])
        return _resolve_cases(selected_case[0], find_sign)
    arguments = [_resolve_cases(argument, find_sign) for argument in part.args]
    if isinstance(part, EXTREMUM_FUNCTIONS):
        required_sign = 1 if isinstance(part, sp.Max) else -1
        extremes = (
            a
            for a in arguments
            if all(a == b or find_sign(a - b) == required_sign for b in arguments)
        )
        return next(extremes, part.func(*arguments))
    if isinstance(part, SIGN_FUNCTIONS) and (sign := find_sign(arguments[0])):
        return sign * arguments[0] if isinstance(part, sp.Abs) else part.func(sign)
    return part.func(*arguments)


def _evaluate_relation(relation: Relational, find_sign: SignFunction) -> sp.Basic:
    """Return the truth value of `relation` almost everywhere, or `relation` if it is unknown."""
    if isinstance(relation, (sp.Eq, sp.Ne)):
        return sp.S(isinstance(relation, sp.Ne))
    sign = find_sign(relation.lhs - relation.rhs)
    return relation if sign is None else relation.func(sign, 0)
