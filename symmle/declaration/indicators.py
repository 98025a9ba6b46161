"""Simplification of a density's conditions: indicators of the support, and special cases."""

from contextlib import suppress
from dataclasses import replace

import sympy as sp

from symmle.algebra.numeric import evaluate_at_point
from symmle.declaration.declaration import Declaration
from symmle.declaration.domains import has_piecewise_bounds, restrict_to_integers
from symmle.declaration.inequalities import intersect_domains, solve_condition
from symmle.declaration.substitution import rebuild_declaration
from symmle.errors import ModelError

_LIMIT_PROBE_COUNT = 4
"""The number of sample points at which a special case is compared with the general formula."""
_LIMIT_OFFSET, _LIMIT_TOLERANCE = 1e-12, 1e-6
"""At this distance from the special value, a limit agrees with the formula to this tolerance."""


def move_indicators_to_support(declaration: Declaration) -> Declaration:
    """Return `declaration` with its support restricted to where the density is nonzero.

    Conditions that are constant on that support are removed from the density. A joint density, or
    one whose support is a `condition`, is returned unchanged.
    """
    if len(declaration.variables) != 1 or declaration.condition is not None:
        return declaration
    ((x, support),), region = declaration.variables_with_supports, declaration.parameter_region
    for factor in sp.Mul.make_args(declaration.density):
        with suppress(ModelError):  # Raised unless the factor is nonzero on a single interval.
            interval = solve_condition(_get_nonzero_condition(factor), x, region)
            if not has_piecewise_bounds(interval):
                interval = restrict_to_integers(interval) if support.integer else interval
                support = intersect_domains(support, interval, region)
    if support != declaration.supports[0]:
        support = restrict_to_integers(support) if declaration.is_discrete else support
        declaration = rebuild_declaration(
            replace(declaration, supports=(support,)), {}, region.domains
        )
    density = declaration.density.xreplace(_find_constant_conditions(declaration))
    if declaration.is_discrete:
        density = _split_by_value(density, *declaration.variables)
    return replace(declaration, density=density)


def remove_limit_cases(declaration: Declaration) -> Declaration:
    """Return `declaration` without each case `parameter == c` that is the general case's limit."""
    for condition in sp.ordered(declaration.density.atoms(sp.Eq, sp.Ne)):
        param, value = condition.lhs, condition.rhs
        if param in declaration.params and not param.is_integer and value.is_Rational:
            general_case = declaration.density.xreplace({condition: isinstance(condition, sp.Ne)})
            special_case = declaration.density.subs(param, value)
            shifted_ratio = (general_case / special_case).xreplace({param: param + value})
            ratios = (
                evaluate_at_point(shifted_ratio, point | {param: _LIMIT_OFFSET})
                for point in declaration.region.points[:_LIMIT_PROBE_COUNT]
            )
            if all(abs(ratio - 1) < _LIMIT_TOLERANCE for ratio in ratios):
                declaration = replace(declaration, density=general_case)
    return declaration


def _split_by_value(pmf: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Return `pmf` as a Piecewise with a case for each integer that it compares with `x`.

    The logarithm of each case then expands into a sum.
    """
    comparisons = [
        relation
        for relation in sp.ordered(pmf.atoms(sp.Eq, sp.Ne))
        if relation.lhs == x and relation.rhs.is_Integer
    ]
    if not comparisons or isinstance(pmf, sp.Piecewise):
        return pmf
    cases = []
    for value in sorted({relation.rhs for relation in comparisons}):
        # Relations are evaluated first, so that a term whose indicator is 0 cannot divide by zero.
        case = pmf.xreplace({relation: relation.subs(x, value) for relation in pmf.atoms(sp.Rel)})
        cases.append((case.subs(x, value), sp.Eq(x, value)))
    default = pmf.xreplace({relation: isinstance(relation, sp.Ne) for relation in comparisons})
    return sp.Piecewise(*cases, (default, True))


def _get_nonzero_condition(factor: sp.Expr) -> sp.Basic:
    """Return a condition outside which `factor` is 0, or true if it is not an indicator."""
    if isinstance(factor, sp.Heaviside):
        return factor.args[0] >= 0
    if isinstance(factor, sp.Piecewise) and len(factor.args) == 2:
        (if_true, condition), (if_false, _) = factor.args
        return condition if if_false == 0 else ~condition if if_true == 0 else sp.true
    return sp.true


def _find_constant_conditions(declaration: Declaration) -> dict[sp.Basic, sp.Basic]:
    """Return the value on the support of each inequality or step that changes at its boundary."""
    ((x, support),) = declaration.variables_with_supports

    def estimate_interior_sign(slack: sp.Expr) -> int | None:
        """Return the sign of `slack` if it is linear in x and 0 at a bound, and otherwise None."""
        boundary_values = (slack.subs(x, bound) for bound in (support.lower, support.upper))
        if slack.diff(x).is_number and 0 in boundary_values:
            return declaration.region.estimate_sign(slack)
        return None

    values = {}
    for inequality in declaration.density.atoms(sp.Lt, sp.Le, sp.Gt, sp.Ge):
        sign = estimate_interior_sign(inequality.gts - inequality.lts)
        is_true_on_boundary = isinstance(inequality, (sp.Le, sp.Ge))
        if sign and (not support.integer or (sign == 1) == is_true_on_boundary):
            values[inequality] = sp.true if sign == 1 else sp.false
    for step in declaration.density.atoms(sp.Heaviside):
        if not support.integer and estimate_interior_sign(step.args[0]) == 1:
            values[step] = sp.S.One
    return values
