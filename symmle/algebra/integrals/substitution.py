"""Integration by substitutions that reduce an integrand to standard integrals."""

from collections.abc import Iterator
from functools import lru_cache

import sympy as sp
from sympy.functions.elementary.hyperbolic import InverseHyperbolicFunction

from symmle.algebra.conditions import (
    Conditional,
    UndecidedConditionError,
    build_positivity_condition,
    extend_region,
    find_constant_sign,
)
from symmle.algebra.domain import Domain
from symmle.algebra.equations.monotone_branches import (
    Branch,
    build_identity_branch,
    find_monotone_branches,
)
from symmle.algebra.integrals.monomials import (
    ExpansionLimitError,
    Monomial,
    MonomialExpander,
    MonomialSum,
)
from symmle.algebra.integrals.standard import series, table
from symmle.algebra.integrals.standard.common import (
    StandardIntegral,
    get_affine_coefficients,
    is_affine,
)
from symmle.algebra.region import Region
from symmle.algebra.simplification.linear_combinations import (
    add_combinations,
    multiply_combinations,
)

_MAX_CANDIDATE_COUNT = 12
"""The number of substitutions that are tried for one integral."""
_STANDARD_FUNCTIONS = {sp.exp, sp.log, sp.cos, sp.sin, sp.gamma, sp.erf}
_POSITIVE = sp.Dummy("u", positive=True)
_REAL = sp.Dummy("u", real=True)


def integrate_by_substitution(
    weight: sp.Expr, factor: sp.Expr, x: sp.Symbol, domain: Domain, region: Region
) -> Conditional | None:
    """Integrate weight × factor by the first substitution that gives only standard integrals.

    `x` ranges over `domain`, and the other symbols over `region`. Return None if no substitution
    applies. Raise `UndecidedConditionError` if one from `weight` needs a case split.
    """
    weight_substitutions = [x] if domain.integer else _list_substitutions(weight, x)
    factor_substitutions = (
        []
        if domain.integer
        else [h for h in _list_substitutions(factor, x) if h not in weight_substitutions]
    )
    first_error = None
    for h in (weight_substitutions + factor_substitutions)[:_MAX_CANDIDATE_COUNT]:
        try:
            for changes in _find_changes_of_variable(weight, h, x, domain, region):
                if (result := _integrate_branches(changes, factor, region)) is not None:
                    return result
        except UndecidedConditionError as error:
            first_error = first_error or (error if h in weight_substitutions else None)
        except ExpansionLimitError:
            continue
    if first_error:
        raise first_error
    return None


class ChangeOfVariable:
    """One branch of a substitution x → u, with the weight and Jacobian in terms of u."""

    def __init__(
        self, weight: sp.Expr, x: sp.Symbol, branch: Branch, is_integer: bool, region: Region
    ) -> None:
        if not is_integer and _find_bound_sign(branch.upper, region) in (-1, 0):
            branch = branch.compose_with(lambda t: -t, lambda u: -u, -1)
        self.branch, self.region = branch, region
        self.is_nonnegative = _find_bound_sign(branch.lower, region) in (0, 1)
        self.domain = Domain(branch.lower, branch.upper, not is_integer, not is_integer, is_integer)
        self.u = u = _POSITIVE if self.is_nonnegative and not is_integer else _REAL
        self.expander = MonomialExpander(
            x, branch.inverse(u), u, extend_region(region, u, self.domain)
        )
        self.weight = self.expander.to_product(
            weight * branch.direction * branch.inverse(u).diff(u)
        )

    def integrate_factor(self, factor: sp.Expr) -> StandardIntegral | None:
        """Return the integral of the weight times `factor` on this branch, or None."""
        expander = self.expander
        parts = expander.to_sum(factor)
        calls = {base.func for monomial in parts for base, _ in monomial if base.is_Function}
        if not calls <= _STANDARD_FUNCTIONS:
            return None
        parts = expander.simplify_coefficients(self._expand_partial_fractions(parts))
        monomial, scale = self.weight
        terms = expander.simplify_coefficients(
            expander.expand_sum_powers(multiply_combinations(parts, {monomial: sp.S.One}))
        )
        integrate_term = series.sum_monomial if self.domain.integer else table.integrate_monomial
        values: list[sp.Expr] = []
        convergence_margins: list[sp.Expr] = []
        for monomial, coefficient in terms.items():
            integral = integrate_term(dict(monomial), self.u, self.domain, self.region)
            if integral is None or any(self._can_vanish(*power) for power in monomial):
                return None
            values.append(coefficient * integral.value)
            convergence_margins += integral.convergence_margins
        return StandardIntegral(scale * sp.Add(*values), tuple(convergence_margins))

    def find_natural_branches(self) -> list[Branch] | None:
        """Return the branches of a v for which the weight has exp(-v) or a power of 1 ± v."""
        for base, exponent in sorted(self.weight[0], key=_get_complexity_key):
            if isinstance(base, sp.exp):
                v = exponent * base.exp
            elif base.is_Add and len(base.args) == 2 and not _is_positive_integer(exponent):
                v = base.as_independent(self.u)[1]
            else:
                continue
            sign = find_constant_sign(v.as_independent(self.u)[0], self.region)
            if sign and (
                branches := find_monotone_branches(sign * v, self.u, self.branch, self.region)
            ):
                return (
                    [self._map_below_one(branch) for branch in branches]
                    if base.is_Add
                    else branches
                )
        return None

    def _can_vanish(self, base: sp.Expr, exponent: sp.Expr) -> bool:
        """Return whether `base` may have a singular zero inside the domain.

        The standard integrals test for divergence only at the bounds.
        """
        is_singular = (base.is_Add or base == self.u) and not _is_positive_integer(exponent)
        return is_singular and find_constant_sign(base, self.expander.region) != 1

    def _map_below_one(self, branch: Branch) -> Branch:
        """Return the branch of 1/v if v ≥ 1 on `branch`, and else `branch`."""
        if find_constant_sign(branch.lower - 1, self.region) not in (0, 1):
            return branch
        return branch.compose_with(lambda v: 1 / v, lambda v: 1 / v, -1)

    def _expand_partial_fractions(self, terms: MonomialSum) -> MonomialSum:
        """Split each u**i / (a + b u)**j into partial fractions, which cannot cancel at a bound."""
        u, parts = self.u, []
        for monomial, coefficient in terms.items():
            powers = dict(monomial)
            i = powers.get(u, sp.S.Zero)
            affine_base = next(
                (b for b, j in monomial if is_affine(b, u) and j.is_Integer and j < 0), None
            )
            if affine_base is None or not i.is_Integer or i == 0:
                parts.append({monomial: coefficient})
                continue
            a, b = get_affine_coefficients(affine_base, u)
            affine_monomial, u_monomial = (
                Monomial.from_powers({affine_base: 1}),
                Monomial.from_powers({u: 1}),
            )
            unity = (
                {affine_monomial * u_monomial**-1: 1 / b, u_monomial**-1: -a / b}
                if i > 0
                else {affine_monomial: 1 / a, u_monomial: -b / a}
            )
            parts.append(multiply_combinations({monomial: coefficient}, unity))
        result = add_combinations(parts)
        return result if result.keys() == terms.keys() else self._expand_partial_fractions(result)


def _integrate_branches(
    changes: list[ChangeOfVariable], factor: sp.Expr, region: Region
) -> Conditional | None:
    values, convergence_margins = [], set()
    for change in changes:
        if (integral := change.integrate_factor(factor)) is None:
            return None
        values.append(integral.value)
        convergence_margins |= set(integral.convergence_margins)
    return Conditional(
        sp.Add(*values),
        sp.And(*(build_positivity_condition(margin, region) for margin in convergence_margins)),
    )


@lru_cache(maxsize=1024)
def _find_changes_of_variable(
    weight: sp.Expr, h: sp.Expr, x: sp.Symbol, domain: Domain, region: Region
) -> list[list[ChangeOfVariable]]:
    """Return a list with the branches of u = h(x) or of its natural variable.

    The list is empty unless `weight` is a standard integrand in one of those variables.
    """
    branches = find_monotone_branches(
        h, x, build_identity_branch(domain.lower, domain.upper), region
    )
    if branches is None:
        return []
    direct_changes = [
        ChangeOfVariable(weight, x, branch, domain.integer, region) for branch in branches
    ]
    if domain.integer:
        return [direct_changes]
    if _is_standard_integral(direct_changes):
        return [direct_changes]
    natural_changes = []
    for change in direct_changes:
        if (natural_branches := change.find_natural_branches()) is None:
            return []
        natural_changes += [
            ChangeOfVariable(weight, x, branch, False, region) for branch in natural_branches
        ]
    return [natural_changes] if _is_standard_integral(natural_changes) else []


def _is_standard_integral(changes: list[ChangeOfVariable]) -> bool:
    return all(change.integrate_factor(sp.S.One) is not None for change in changes)


def _list_substitutions(expression: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """Return the arguments, bases and exponents that depend on `x`, outermost first."""
    substitutions: dict[sp.Expr, sp.Expr] = {}
    sums = [factor for factor in sp.Mul.make_args(expression) if factor.is_Add]
    for part in (*_generate_inner_expressions(expression, x), x, *sums):
        if part.has(x):
            substitutions.setdefault(part.as_independent(x, as_Add=False)[1], part)
    return list(substitutions.values())


def _generate_inner_expressions(expression: sp.Expr, x: sp.Symbol) -> Iterator[sp.Expr]:
    level = [expression]
    while level:
        level = [part for part in level if isinstance(part, sp.Expr) and part.has(x)]
        for part in sorted(level, key=lambda part: not isinstance(part, sp.exp)):
            if isinstance(part, (sp.log, InverseHyperbolicFunction)):
                yield part
            if part.is_Function or part.is_Pow:
                yield from (a for a in part.args if isinstance(a, sp.Expr))
        level = [argument for part in level for argument in part.args]


def _find_bound_sign(bound: sp.Expr, region: Region) -> int | None:
    return int(sp.sign(bound)) if bound.is_infinite else find_constant_sign(bound, region)


def _is_positive_integer(exponent: sp.Expr) -> bool:
    return bool(exponent.is_Integer and exponent > 0)


def _get_complexity_key(power: tuple[sp.Expr, sp.Expr]) -> tuple[object, ...]:
    """Return a sort key that puts the most complex base first."""
    return -sp.count_ops(power[0]), sp.default_sort_key(power[0])
