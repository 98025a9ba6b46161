"""The means of the sufficient statistics over the posterior predictive, in closed form."""

from collections import defaultdict
from typing import NamedTuple

import sympy as sp

from symmle.algebra.conditions import (
    Conditional,
    add_missing_symbols,
    build_positivity_condition,
    restrict_region,
    simplify_conjunction,
)
from symmle.algebra.domain import Domain
from symmle.algebra.equations.elimination import Substitution
from symmle.algebra.integrals.integration import integrate_product
from symmle.algebra.reductions import Total
from symmle.algebra.region import Region
from symmle.algebra.simplification.closed_forms import simplify_closed_form
from symmle.algebra.simplification.factoring import simplify_by_factoring
from symmle.algebra.simplification.linear_combinations import to_linear_combination
from symmle.declaration.declaration import Declaration
from symmle.theory.centring import derive_centred_log_likelihood
from symmle.theory.expectation import find_closed_form_mean
from symmle.theory.information import sum_observation_term
from symmle.theory.likelihood import build_summation, derive_score
from symmle.theory.objectives.message_length import build_log_prior
from symmle.theory.statistic_signs import prove_statistic_sign
from symmle.theory.sufficiency import find_natural_statistics

_MAX_PARAMETER_COUNT = 3
"""Each parameter adds a nested symbolic integration."""


class PredictiveMeans(NamedTuple):
    """The posterior predictive means of the sufficient statistics."""

    totals: Substitution
    """Maps each sum in the score to its mean over future samples of the same design."""
    condition: sp.Basic
    """The condition on the data for the integrals to converge."""


def derive_predictive_means(declaration: Declaration) -> PredictiveMeans | None:
    """Return the means for an exponential family with standard posterior integrals, or None."""
    if (
        find_natural_statistics(declaration) is None
        or not 0 < len(declaration.params) <= _MAX_PARAMETER_COUNT
    ):
        return None
    totals = sorted(derive_score(declaration).atoms(Total), key=sp.default_sort_key)
    if any(total.has(*declaration.params) for total in totals):
        return None
    posterior, means, conditions = _Posterior(declaration), {}, []
    for total in (total for total in totals if total.has(*declaration.variables)):
        conditional_mean = find_closed_form_mean(declaration, total.args[0])
        if conditional_mean is None or conditional_mean.condition != sp.true:
            return None
        mean = posterior.derive_mean(
            build_summation(declaration).expand_totals(
                sum_observation_term(declaration, conditional_mean.value)
            )
        )
        if mean is None:
            return None
        means[total] = mean.value
        conditions.append(mean.condition)
    return PredictiveMeans(means, _simplify_size_bounds(sp.And(*conditions)))


def _simplify_size_bounds(condition: sp.Basic) -> sp.Basic:
    """Return `condition` with only the tightest of its bounds on the sample size."""
    size_conditions = [clause for clause in sp.And.make_args(condition) if not clause.has(Total)]
    region = add_missing_symbols(Region(()), sp.And(*size_conditions).free_symbols)
    bounds = (
        build_positivity_condition(clause.gts - clause.lts, region)
        for clause in size_conditions
        if clause.is_Relational
    )
    return sp.And(
        simplify_conjunction(bounds, region),
        *set(sp.And.make_args(condition)) - set(size_conditions),
    )


def _rewrite_regularized_beta(a: sp.Expr, b: sp.Expr, *limits: sp.Expr) -> sp.Expr:
    """Return the unregularised form: a regularised ratio is 0/0 where a count in a or b is zero."""
    return sp.betainc(a, b, *limits) * sp.gamma(a + b) / (sp.gamma(a) * sp.gamma(b))


class _Posterior:
    """The unnormalised posterior density, with a symbol for each data-dependent coefficient."""

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self.placeholders: Substitution = {}
        logarithm = derive_centred_log_likelihood(declaration) + build_log_prior(declaration)
        coefficients: Substitution = defaultdict(int)
        for term in sp.Add.make_args(logarithm):
            coefficient, parameter_factor = term.as_independent(*declaration.params, as_Add=False)
            coefficients[parameter_factor] += coefficient
        coefficients.pop(sp.S.One, None)
        self.density = sp.Mul(
            *(
                sp.exp(
                    self._assign_placeholder(coefficient)
                    * parameter_factor.replace(Total, lambda t: self._assign_placeholder(Total(t)))
                )
                if not isinstance(parameter_factor, sp.log)
                else parameter_factor.args[0] ** self._assign_placeholder(coefficient)
                for parameter_factor, coefficient in coefficients.items()
            )
        )

    def derive_mean(self, function: sp.Expr) -> Conditional | None:
        """Return the posterior mean of `function`, or None if no closed form is found."""
        total, conditions = sp.S.Zero, []
        for atom, coefficient in to_linear_combination(function, self.declaration.params).items():
            numerator = self._integrate_density(atom)
            if numerator is None or (denominator := self._integrate_density(sp.S.One)) is None:
                return None
            region = add_missing_symbols(Region(()), self.placeholders.values())
            conditions += [numerator.condition, denominator.condition]
            ratio = (numerator.value / denominator.value).replace(
                sp.betainc_regularized, _rewrite_regularized_beta
            )
            total += coefficient * simplify_closed_form(
                ratio, restrict_region(region, sp.And(*conditions))
            )
        originals = {placeholder: value for value, placeholder in self.placeholders.items()}
        condition = simplify_conjunction(conditions, add_missing_symbols(Region(()), originals))
        return Conditional(
            simplify_by_factoring(total.xreplace(originals)), condition.xreplace(originals)
        )

    def _assign_placeholder(self, value: sp.Expr) -> sp.Expr:
        if value.is_number:
            return value
        sign = prove_statistic_sign(self.declaration, value)
        placeholder = sp.Symbol(
            f"_a{len(self.placeholders)}", real=True, positive=bool(sign) or None
        )
        return (sign or 1) * self.placeholders.setdefault((sign or 1) * value, placeholder)

    def _integrate_density(self, factor: sp.Expr) -> Conditional | None:
        """Return the integral of `factor` times the density over all parameters, or None.

        A location parameter is integrated first, since that leaves a gamma kernel in its scale.
        """
        axes = list(zip(self.declaration.params, self.declaration.domains, strict=True))
        weight, condition = self.density, sp.true
        while axes:
            param, domain = next((axis for axis in axes if axis[1] == Domain()), axes[-1])
            axes.remove((param, domain))
            region = add_missing_symbols(Region(tuple(axes)), weight.free_symbols - {param})
            factor, inner_factor = factor.as_independent(param, as_Add=False)
            integral = integrate_product(
                weight, inner_factor, param, domain, restrict_region(region, condition), False
            )
            if (
                integral is None
                or integral.condition == sp.false
                or integral.condition.has(*self.declaration.params)
            ):
                return None
            weight, condition = integral.value, condition & integral.condition
        return Conditional(factor * weight, condition)
