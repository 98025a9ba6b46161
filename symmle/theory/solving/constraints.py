"""The bounds of the parameters' domains, and estimates that satisfy them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import sympy as sp

from symmle.algebra.equations.elimination import Substitution
from symmle.algebra.reductions import Total
from symmle.algebra.sample_sums import build_indicator
from symmle.algebra.simplification.factoring import factor_expression
from symmle.declaration.declaration import Declaration
from symmle.theory.centring import expand_centred_sums, find_centred_sums
from symmle.theory.statistic_signs import prove_statistic_sign

_MAX_CLIPPED_COUNT = 3
"""The search over the order of elimination is exponential in the number of clipped parameters."""


class Constraint(NamedTuple):
    """A finite bound of one parameter's domain."""

    param: sp.Symbol
    bound: sp.Expr
    direction: int
    """1 for a lower bound, -1 for an upper bound."""

    @property
    def slack(self) -> sp.Expr:
        return self.direction * (self.param - self.bound)


def list_constraints(declaration: Declaration) -> list[Constraint]:
    """Return a `Constraint` for each finite bound of each parameter's domain."""
    return [
        Constraint(param, bound, direction)
        for param, domain in zip(declaration.params, declaration.domains, strict=True)
        for bound, direction in ((domain.lower, 1), (domain.upper, -1))
        if not bound.is_infinite
    ]


def find_violable_constraints(
    declaration: Declaration, values: Substitution, constraints: list[Constraint]
) -> list[Constraint]:
    """Return the `constraints` that the estimates `values` are not proved to always satisfy."""
    return [
        constraint
        for constraint in constraints
        if constraint.slack.has(*values)
        and prove_statistic_sign(declaration, constraint.slack.xreplace(values)) != 1
    ]


def find_active_constraints(
    declaration: Declaration, gradient: Substitution, roots: Substitution
) -> list[Constraint]:
    """Return the constraints that may be active at the minimum of an objective.

    `gradient` maps parameters to the objective's derivatives, and `roots` to their zeros. A
    constraint is inactive if the roots satisfy it, or if the objective always decreases from its
    bound into the domain.
    """

    def is_descent_inward(constraint: Constraint) -> bool:
        if constraint.param not in gradient:
            return False
        derivative = _evaluate_at_bound(
            _drop_signed_factors(declaration, gradient[constraint.param]), constraint
        )
        return (
            derivative is not None
            and prove_statistic_sign(declaration, -constraint.direction * derivative) == 1
        )

    return [
        c
        for c in find_violable_constraints(declaration, roots, list_constraints(declaration))
        if not is_descent_inward(c)
    ]


def build_feasibility_condition(
    declaration: Declaration, values: Substitution, constraints: list[Constraint]
) -> sp.Basic:
    """Return the condition that the estimates `values` satisfy `constraints`."""
    slacks = (_drop_signed_factors(declaration, c.slack.xreplace(values)) for c in constraints)
    return sp.And(*(_build_inequality(slack) for slack in slacks))


def restrict_formulas(
    declaration: Declaration, formulas: Substitution, condition: sp.Basic
) -> Substitution:
    """Return `formulas`, made undefined on the samples that violate `condition`.

    A condition on the sample size alone, or on a parameter that is solved numerically, is only
    stated in the derivation, as the conditions of a bias are.
    """
    clauses = (expand_centred_sums(declaration, clause) for clause in sp.And.make_args(condition))
    condition = sp.And(
        *(
            clause
            for clause in clauses
            if clause.has(*declaration.variables) and not clause.has(*declaration.params)
        )
    )
    if (condition := _rewrite_indicators(condition)).has(sp.Piecewise):
        return {}
    return {param: sp.Piecewise((formula, condition)) for param, formula in formulas.items()}


def restore_indicators(expression: sp.Basic) -> sp.Basic:
    """Return `expression` with each Kronecker delta rewritten as a Piecewise indicator."""
    return expression.replace(
        sp.KroneckerDelta, lambda *pair: build_indicator(sp.Eq(*pair).canonical)
    )


def _rewrite_indicators(condition: sp.Basic) -> sp.Basic:
    """Return `condition` with each indicator of an equality as a Kronecker delta.

    SymPy lifts a Piecewise out of a condition, even from inside a sum.
    """
    equalities = condition.atoms(sp.Eq)
    return condition.xreplace(
        {build_indicator(equality): sp.KroneckerDelta(*equality.args) for equality in equalities}
    )


def minimize_in_domain(
    declaration: Declaration,
    gradient: Substitution,
    find_roots: Callable[[tuple[sp.Symbol, ...]], Substitution],
) -> Substitution:
    """Return the constrained minimiser, for the parameters whose formula is proved correct.

    `gradient` maps parameters to the objective's derivatives. `find_roots` returns the
    unconstrained minimiser in some parameters, for given values of the others. A value in the
    result may use other parameters, but never cyclically.
    """

    @cache
    def minimize_subset(params: tuple[sp.Symbol, ...]) -> Substitution:
        roots = find_roots(params)
        if not (active := find_active_constraints(declaration, gradient, roots)):
            return roots

        def minimize_others(excluded: Collection[sp.Symbol]) -> Substitution:
            return minimize_subset(
                tuple(p for p in declaration.params if p in roots and p not in excluded)
            )

        if coupled := [p for p in roots if any(c.bound.has(p) for c in active)]:
            return minimize_others(coupled)
        clipped = [p for p in roots if any(c.param == p for c in active)]
        if len(clipped) > _MAX_CLIPPED_COUNT:
            return minimize_others(clipped)
        for param in clipped:
            other_estimates = minimize_others([param])
            if len(roots) > 1 and (conditional := minimize_subset((param,))):
                is_cyclic = conditional[param].has(*other_estimates) and sp.Tuple(
                    *other_estimates.values()
                ).has(param)
                if not is_cyclic:
                    return conditional | other_estimates
            # If the others stay inside their domains, the profile in `param` is unconstrained.
            if len(other_estimates) == len(roots) - 1 and other_estimates == find_roots(
                tuple(other_estimates)
            ):
                profile = _Profile(declaration, param, gradient[param], other_estimates)
                value = profile.clip_root(roots[param], [c for c in active if c.param == param])
                if value is not None:
                    return {param: value} | other_estimates
        return max((minimize_others([param]) for param in clipped), key=len)

    return minimize_subset(tuple(gradient))


@dataclass(frozen=True)
class _Profile:
    """An objective in `param`, with the parameters in `other_estimates` at their minimisers."""

    declaration: Declaration
    param: sp.Symbol
    derivative: sp.Expr
    other_estimates: Substitution

    def clip_root(self, root: sp.Expr, constraints: list[Constraint]) -> sp.Expr | None:
        """Return the minimiser between the bounds if the profile is proved unimodal, or None."""
        declaration = self.declaration
        numerator = _drop_signed_factors(declaration, self.derivative).xreplace(
            self.other_estimates
        )
        numerator = _drop_signed_factors(declaration, numerator)
        if any(
            c.bound.has(*declaration.data_symbols) for c in constraints
        ) or not self._is_unimodal(numerator):
            return None
        if _is_always_real(declaration, root):
            for constraint in constraints:
                clamp = sp.Max if constraint.direction == 1 else sp.Min
                root = clamp(root, constraint.bound, evaluate=False)
            return root
        # Past a pole or a branch point, the root does not show which bound is the minimiser.
        cases = []
        for constraint in constraints:
            bound_derivative = _evaluate_at_bound(numerator, constraint)
            if bound_derivative is None or (
                bound_derivative := _rewrite_indicators(bound_derivative)
            ).has(sp.Piecewise):
                return None
            is_active = _build_inequality(constraint.direction * bound_derivative)
            cases.append((constraint.bound, is_active))
        return sp.Piecewise(*cases, (root, True))

    def _is_unimodal(self, numerator: sp.Expr) -> bool:
        """Return whether some positive multiple of the derivative is proved to be increasing."""
        multiples = [numerator, self.derivative.xreplace(self.other_estimates)]
        if sign := prove_statistic_sign(self.declaration, self.param):
            multiples += [numerator / (sign * self.param) ** power for power in (1, 2)]
        return any(
            prove_statistic_sign(self.declaration, m.diff(self.param)) == 1 for m in multiples
        )


def _drop_signed_factors(declaration: Declaration, expression: sp.Expr) -> sp.Expr:
    """Return an expression with the sign of `expression`, and without its poles at the bounds."""
    factors = []
    for factor in sp.Mul.make_args(factor_expression(expression)):
        base, exponent = factor.as_base_exp()
        factors.append(
            prove_statistic_sign(declaration, factor) or (base if exponent.is_odd else factor)
        )
    return sp.Mul(*factors)


def _evaluate_at_bound(derivative: sp.Expr, constraint: Constraint) -> sp.Expr | None:
    """Return `derivative` at the bound, or None if that value does not give its sign nearby."""
    value = derivative.xreplace({constraint.param: constraint.bound})
    return (
        None if value.has(sp.nan, sp.zoo, sp.oo, -sp.oo) or factor_expression(value) == 0 else value
    )


def _build_inequality(difference: sp.Expr) -> sp.Basic:
    """Return ``difference >= 0``, with the negative terms moved to the right side."""
    terms = sp.Add.make_args(difference)
    negative, positive = sp.sift(terms, sp.Expr.could_extract_minus_sign, binary=True)
    return sp.Ge(sp.Add(*positive), -sp.Add(*negative))


def _is_always_real(declaration: Declaration, root: sp.Expr) -> bool:
    """Return whether `root` is real and finite on every sample, including ties and zeros."""

    def build_dummy(term: sp.Expr) -> sp.Dummy:
        return sp.Dummy(real=True, positive=term.is_positive, nonnegative=term.is_nonnegative)

    dummies = {total: build_dummy(total.args[0]) for total in root.atoms(Total)}
    for symbol, first, second in find_centred_sums(declaration):
        if first.has(*declaration.variables):
            dummies[symbol] = sp.Dummy(real=True, nonnegative=first == second or None)
    for base in (power.base for power in root.atoms(sp.Pow)):
        # A sum of parameters that has a proved sign is nonzero inside the domain.
        if base.is_Add and base.free_symbols <= set(declaration.params):
            sign = prove_statistic_sign(declaration, base)
            dummies[base] = sign * sp.Dummy(positive=True) if sign else base
    return bool(root.xreplace(dummies).is_real)
