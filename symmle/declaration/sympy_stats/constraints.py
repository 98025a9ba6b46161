"""Parameter domains from inequalities, such as those that a SymPy distribution checks."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import sympy as sp
from sympy.logic.boolalg import Boolean

from symmle.algebra.domain import Domain
from symmle.algebra.region import Region
from symmle.declaration.domains import check_not_empty, has_piecewise_bounds, restrict_to_integers
from symmle.declaration.inequalities import intersect_domains, solve_condition
from symmle.errors import ModelError


def restrict_region(
    region: Region, constraints: Iterable[Boolean], fixed_symbols: Collection[sp.Symbol]
) -> Region:
    """Return `region` with each inequality of `constraints` as a bound on its last symbol.

    The domains of `fixed_symbols` are not changed.
    """
    domains = dict(region.domains)
    symbols = list(domains)

    def list_indices(expression: sp.Basic) -> list[int]:
        return sorted(map(symbols.index, expression.free_symbols), reverse=True)

    # For each symbol, constants come first and then its nearest predecessor, which tends to
    # imply the bounds by earlier symbols.
    def get_priority(constraint: Boolean) -> tuple[int, ...]:
        last_index, *other_indices = list_indices(constraint)
        return last_index, *(-index for index in other_indices)

    pending = sorted(
        (constraint for constraint in constraints if constraint.free_symbols), key=get_priority
    )
    failure_count = 0
    while pending:
        constraint = pending.pop(0)
        slack = _simplify_slack(constraint.gts - constraint.lts, region)
        if slack.is_number and slack < 0:
            raise ModelError(f"the constraint {constraint} cannot hold")
        if slack.is_number or (symbol := symbols[list_indices(slack)[0]]) in fixed_symbols:
            continue
        old_domain, is_strict = domains[symbol], isinstance(constraint, (sp.Gt, sp.Lt))
        if (new_domain := _restrict_domain(old_domain, symbol, slack, is_strict, region)) is None:
            # Another constraint may yet determine the sign of a factor.
            pending.append(constraint)
            if (failure_count := failure_count + 1) >= len(pending):
                raise ModelError(
                    f"cannot solve the constraint {constraint} for one interval of {symbol}: "
                    "give its domain in `params`"
                )
            continue
        check_not_empty(symbol, new_domain)
        domains[symbol], failure_count = new_domain, 0
        region = Region(tuple(domains.items()))
        relation = sp.Le if new_domain.integer else sp.Lt
        nonempty_condition = relation(new_domain.lower, new_domain.upper)
        if new_domain != old_domain and new_domain.is_bounded and nonempty_condition.free_symbols:
            pending.append(nonempty_condition)
    return region


def _restrict_domain(
    domain: Domain, symbol: sp.Symbol, slack: sp.Expr, is_strict: bool, region: Region
) -> Domain | None:
    """Return the part of `domain` where `slack` is positive, or None if it cannot be solved.

    Unless `is_strict`, the zeros of `slack` are included.
    """
    relation = sp.Gt if is_strict else sp.Ge
    # The symbol's assumptions would evaluate the relation.
    unknown = sp.Dummy(symbol.name, real=True)
    try:
        solution = solve_condition(relation(slack.xreplace({symbol: unknown}), 0), unknown, region)
    except ModelError:
        return None
    if has_piecewise_bounds(solution):
        return None
    if domain.integer:
        return restrict_to_integers(
            intersect_domains(domain, restrict_to_integers(solution), region)
        )
    result = intersect_domains(domain, solution, region)
    return replace(
        result,
        lower_open=result.lower_open or (result.lower == solution.lower and solution.lower_open),
        upper_open=result.upper_open or (result.upper == solution.upper and solution.upper_open),
    )


def _simplify_slack(slack: sp.Expr, region: Region) -> sp.Expr:
    """Return `slack` without the factors of known sign.

    A constant bound on one symbol is kept, because it may make a closed bound open.
    """
    if len(slack.free_symbols) == 1 and slack.diff().is_number:
        return slack
    factors = sp.Mul.make_args(sp.factor(slack))
    return sp.Mul(*(_reduce_to_sign(factor, region) for factor in factors))


def _reduce_to_sign(factor: sp.Expr, region: Region) -> sp.Expr:
    """Return a simpler expression that is positive where `factor` is real and positive."""
    base, exponent = factor.as_base_exp()
    if exponent.is_even:
        return sp.S.One
    if isinstance(base, sp.log):
        base = base.args[0] - 1
    sign = region.estimate_sign(base)
    return base if sign is None else sp.Integer(sign)
