"""Closed-form roots of estimating equations, verified on synthetic samples."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.equations.elimination import (
    Substitution,
    solve_stationary_equations,
    substitute_solutions,
)
from symmle.algebra.equations.roots import QuadraticRoot
from symmle.algebra.numeric import mp
from symmle.algebra.reductions import ExpectedValue, Total
from symmle.algebra.simplification.factoring import count_nodes, simplify_by_factoring
from symmle.algebra.simplification.grouping import group_terms
from symmle.algebra.straight_line_program import Definitions, inline_definitions
from symmle.declaration.declaration import Declaration
from symmle.theory.centring import centre_sums, derive_centred_log_likelihood, expand_centred_sums
from symmle.theory.likelihood import build_summation
from symmle.theory.notation import make_monic, normalize_factor_signs
from symmle.theory.numeric_verification import SyntheticSample, generate_synthetic_samples
from symmle.theory.regularity import analyze_regularity
from symmle.theory.solving.constraints import (
    Constraint,
    find_active_constraints,
    minimize_in_domain,
)

_TOLERANCE = 1e-12
"""The rounding error allowed in a multiprecision residual or minor."""
_MAX_EXPLICIT_NODES = 500
"""A larger formula is too slow to solve symbolically."""


class _PositiveTotal(Total):
    """A sum that SymPy knows to be positive, so that its roots and powers combine."""

    is_positive = True


def differentiate_negative_log_likelihood(declaration: Declaration, param: sp.Symbol) -> sp.Expr:
    """Return the derivative of the negative log-likelihood in `param`, in centred sums."""
    return group_terms(
        build_summation(declaration).expand_totals(
            -derive_centred_log_likelihood(declaration).diff(param)
        ),
        declaration.params,
    )


def add_penalty_term(
    declaration: Declaration, likelihood_term: sp.Expr, penalty_term: sp.Expr
) -> sp.Expr:
    """Return `likelihood_term` + `penalty_term` in centred sums, in its shortest grouping."""
    total = likelihood_term + centre_sums(declaration, penalty_term)
    return min(
        group_terms(total, declaration.params),
        centre_sums(declaration, total),
        total,
        key=count_nodes,
    )


def list_smooth_params(declaration: Declaration, fixed_estimates: Substitution) -> list[sp.Symbol]:
    """Return the parameters with an estimating equation, other than those in `fixed_estimates`."""
    return [
        p
        for p in declaration.params
        if p
        not in (
            *fixed_estimates,
            *analyze_regularity(declaration).integer_params,
            *analyze_regularity(declaration).nonsmooth_params,
        )
    ]


def build_explicit_formula(
    declaration: Declaration, expression: sp.Expr, definitions: Definitions
) -> sp.Expr | None:
    """Return `expression` with `definitions` inlined, or None if large or not in closed form."""
    formula = inline_definitions(expression, definitions)
    if count_nodes(formula) > _MAX_EXPLICIT_NODES or formula.has(ExpectedValue):
        return None
    return build_summation(declaration).expand_totals(formula)


def build_estimating_equations(
    residuals: Substitution, fixed_estimates: Substitution
) -> tuple[sp.Eq, ...]:
    """Return ``residual = 0`` for each of `residuals`, then ``param = value`` for the others."""
    sides = [*((left, 0) for left in residuals.values()), *fixed_estimates.items()]
    return tuple(sp.Eq(left, right, evaluate=False) for left, right in sides)


@dataclass(frozen=True)
class StationaryPoint:
    """The point at which the gradient of an objective is zero."""

    declaration: Declaration
    gradient: Substitution
    """The derivative in each parameter in which the objective is smooth and explicit."""
    fixed_estimates: Substitution
    """The estimates that do not come from the gradient, such as order statistics."""

    @cached_property
    def roots(self) -> Substitution:
        """The closed-form roots, in terms of the data and the fixed and unsolved parameters."""
        support_params = analyze_regularity(self.declaration).support_params
        gradient = {
            p: self._mark_positive_sums(s)
            for p, s in self.gradient.items()
            if p not in support_params
        }
        sums = (
            s
            for s in sp.Tuple(*gradient.values()).atoms(Total)
            if not s.has(*self.declaration.params)
        )
        placeholders = {
            s: sp.Symbol(f"_sum{k}", real=True, positive=s.is_positive)
            for k, s in enumerate(sp.ordered(sums))
        }
        originals = {
            placeholder: _remove_positive_marks(total)
            for total, placeholder in placeholders.items()
        }
        gradient = {
            param: component.xreplace(placeholders) for param, component in gradient.items()
        }
        solved = solve_stationary_equations(gradient, self.declaration.parameter_region)
        values = {
            p: simplify_by_factoring(substitute_solutions(p, solved))
            for p in self.declaration.params
            if p in solved
        }
        roots = {
            param: _remove_positive_marks(value).xreplace(originals)
            for param, value in values.items()
        }
        return roots if self._verify_roots(roots) else {}

    @property
    def unsolved(self) -> list[sp.Symbol]:
        """The parameters that are neither solved in closed form nor fixed."""
        return [
            p
            for p in self.declaration.params
            if p not in self.roots and p not in self.fixed_estimates
        ]

    @cached_property
    def root_formulas(self) -> Substitution:
        """The roots in raw sums, without regard to the domain."""
        return {
            p: to_public_formula(self.declaration, root).xreplace(self.fixed_estimates)
            for p, root in self.roots.items()
        }

    @cached_property
    def minimizer(self) -> Substitution:
        """The minimiser inside the domain. A value may use the others, but never cyclically."""
        return minimize_in_domain(self.declaration, self.gradient, self._find_roots)

    @cached_property
    def closed_form(self) -> Substitution:
        """The minimiser and the fixed estimates, in raw sums and the unsolved parameters."""
        values = {
            p: to_public_formula(self.declaration, value) for p, value in self.minimizer.items()
        } | self.fixed_estimates
        while any(value.has(*values) for value in values.values()):
            values = {param: value.xreplace(values) for param, value in values.items()}
        return {param: values[param] for param in self.declaration.params if param in values}

    @cached_property
    def active_constraints(self) -> list[Constraint]:
        """The constraints that the roots may violate."""
        return find_active_constraints(
            self.declaration, self.gradient, self._find_roots(tuple(self.gradient))
        )

    def substitute_roots(self, expression: sp.Expr) -> sp.Expr:
        """Return `expression` with each solved parameter replaced by its root."""
        values = {
            param: self._mark_positive_sums(expand_quadratic_roots(root))
            for param, root in self.roots.items()
        }
        return _remove_positive_marks(self._mark_positive_sums(expression).xreplace(values))

    def derive_hessian(self, params: Collection[sp.Symbol]) -> sp.Matrix:
        """Return the objective's second derivatives in `params`."""
        return sp.Matrix([self.gradient[param] for param in params]).jacobian(list(params))

    def _find_roots(self, params: tuple[sp.Symbol, ...]) -> Substitution:
        gradient = {param: self.gradient[param] for param in params}
        point = self if gradient == self.gradient else replace(self, gradient=gradient)
        return {param: expand_quadratic_roots(root) for param, root in point.roots.items()}

    def _mark_positive_sums(self, expression: sp.Expr) -> sp.Expr:
        def mark_sum(term: sp.Expr) -> sp.Expr:
            return (_PositiveTotal if self.declaration.region.estimate_sign(term) == 1 else Total)(
                term
            )

        return expression.replace(Total, mark_sum)

    def _evaluate_roots(self, roots: Substitution) -> list[SyntheticSample]:
        values = self.fixed_estimates | {
            p: expand_centred_sums(self.declaration, expand_quadratic_roots(root))
            for p, root in roots.items()
        }
        return [
            sample.substitute_params(values)
            for sample in generate_synthetic_samples(self.declaration)
        ]

    def _verify_roots(self, roots: Substitution) -> bool:
        """Return whether `roots` is a minimum on each synthetic sample where it is interior."""
        declaration, samples = self.declaration, self._evaluate_roots(roots)
        if not roots or not any(all(mp.isfinite(sample(p)) for p in roots) for sample in samples):
            return False
        interior = sp.And(*map(_build_interior_condition, declaration.domains, declaration.params))
        gradient_terms = [
            sp.Add.make_args(expand_centred_sums(declaration, self.gradient[param]))
            for param in roots
        ]
        hessian = expand_centred_sums(declaration, self.derive_hessian(roots)).tolist()
        return all(
            all(_is_sum_negligible([sample(term) for term in terms]) for terms in gradient_terms)
            and _can_be_positive_definite([[sample(entry) for entry in row] for row in hessian])
            for sample in samples
            if sample(interior) == 1
        )


def to_public_formula(declaration: Declaration, value: sp.Expr) -> sp.Expr:
    """Return the closed form `value` in raw sums, without the derivation's auxiliary symbols."""
    if isinstance(value, sp.Max | sp.Min):
        return value.func(
            *(to_public_formula(declaration, argument) for argument in value.args), evaluate=False
        )
    if isinstance(value, sp.Piecewise):
        return sp.Piecewise(
            *(
                (
                    to_public_formula(declaration, case_value),
                    expand_centred_sums(declaration, condition),
                )
                for case_value, condition in value.args
            )
        )
    if (square := find_radicand(value := expand_quadratic_roots(value))) is not None:
        return sp.sqrt(
            expand_centred_sums(declaration, normalize_factor_signs(declaration, square))
        )
    return expand_centred_sums(declaration, make_monic(normalize_factor_signs(declaration, value)))


def find_radicand(value: sp.Expr) -> sp.Expr | None:
    """Return the square of `value` if it is a product of square roots and positive factors."""
    powers = [factor.as_base_exp() for factor in sp.Mul.make_args(value)]
    is_root_by_factor = [(2 * exponent).is_odd for _, exponent in powers]
    is_positive = all(
        is_root or base.is_positive
        for is_root, (base, _) in zip(is_root_by_factor, powers, strict=True)
    )
    return simplify_by_factoring(value**2) if any(is_root_by_factor) and is_positive else None


def expand_quadratic_roots(value: sp.Expr) -> sp.Expr:
    """Return `value` with each `QuadraticRoot` written by the quadratic formula."""
    return value.replace(
        QuadraticRoot, lambda *coefficients: QuadraticRoot(*coefficients).as_radical()
    )


def _remove_positive_marks(expression: sp.Expr) -> sp.Expr:
    return expression.replace(_PositiveTotal, Total)


def _build_interior_condition(domain: Domain, param: sp.Symbol) -> sp.Basic:
    return replace(domain, lower_open=True, upper_open=True).contains_value(param)


def _is_sum_negligible(terms: list[Any]) -> bool:
    return not abs(sum(terms)) > _TOLERANCE * (1 + sum(map(abs, terms)))


def _can_be_positive_definite(rows: list[list[Any]]) -> bool:
    if not all(mp.isfinite(entry) for row in rows for entry in row):
        return True
    minors = (mp.det(mp.matrix(rows)[:k, :k]) for k in range(1, len(rows) + 1))
    return all(minor > -_TOLERANCE for minor in minors)
