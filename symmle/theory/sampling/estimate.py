"""The sampling distribution of one estimate."""

from dataclasses import dataclass, replace

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.equations.roots import solve_by_inversion
from symmle.algebra.reductions import ExpectedValue
from symmle.algebra.region import Region
from symmle.algebra.work_limit import call_with_work_limit, counted_cached_property
from symmle.declaration.declaration import Declaration
from symmle.errors import ModelError
from symmle.theory.expectation import Expectation
from symmle.theory.information import derive_fisher_information
from symmle.theory.regularity import analyze_regularity
from symmle.theory.sampling import distributions, extremes, sums
from symmle.theory.sampling.distributions import Representation, StatisticDistribution
from symmle.theory.sampling.moments import find_median_mean, find_polynomial_mean
from symmle.theory.sampling.reduced_models import reduce_model
from symmle.theory.sampling.sample_statistics import (
    evaluate_on_constant_sample,
    find_random_reductions,
    sum_over_sample,
)
from symmle.theory.sampling.simplification import simplify_density, simplify_for_display

_CONTINUOUS_RULES = (sums.match_normal_sum, sums.match_gamma_sum, sums.match_normal_squares)
_DISCRETE_RULES = (sums.match_count_sum,)
_EXTREME_RULES = (
    extremes.match_single_extreme,
    extremes.match_exponential_excess,
    extremes.match_both_extremes,
)


@dataclass(frozen=True)
class SamplingEstimate:
    """The estimate `statistic` of `param`. Each property is None if no rule derives it."""

    declaration: Declaration
    param: sp.Symbol
    statistic: sp.Expr

    @counted_cached_property
    def representation(self) -> Representation | None:
        """The estimate as a function of independent statistics with known distributions."""
        if not find_random_reductions(self.declaration, self.statistic) or not (
            reduced_model := reduce_model(self.declaration, self.statistic)
        ):
            return None
        declaration, statistic, steps = reduced_model
        if any(
            len(find_random_reductions(declaration, part)) > 1
            for part in find_random_reductions(declaration, statistic)
        ):
            return None
        rules = (
            sums.match_indicator_sum,
            *(_DISCRETE_RULES if declaration.is_discrete else _CONTINUOUS_RULES),
            *_EXTREME_RULES,
        )
        representation = next(
            (representation for rule in rules for representation in rule(declaration, statistic)),
            None,
        )
        if representation is None:
            return None
        used_distributions = tuple(
            distribution
            for distribution in representation.distributions
            if representation.expression.has(distribution.symbol)
        )
        return (
            Representation(
                representation.expression, used_distributions, steps + representation.steps
            )
            if used_distributions
            else None
        )

    @counted_cached_property
    def mean(self) -> Expectation | None:
        mean = self._derive_moment(1) or find_median_mean(self.declaration, self.statistic)
        if mean is None and self.statistic.is_Add:  # Means add even where the terms are dependent.
            term_means = [replace(self, statistic=term).mean for term in self.statistic.args]
            if known_means := [
                term_mean for term_mean in term_means if term_mean and None not in term_means
            ]:
                values, conditions = zip(*known_means, strict=True)
                mean = Expectation(sp.Add(*values), sp.And(*conditions))
        return mean and Expectation(
            simplify_for_display(self.declaration, mean.value), mean.condition
        )

    @counted_cached_property
    def bias(self) -> sp.Expr | None:
        return self.mean and simplify_for_display(self.declaration, self.mean.value - self.param)

    @counted_cached_property
    def mean_square(self) -> Expectation | None:
        moment = self.mean and self._derive_moment(2)
        return moment and Expectation(
            simplify_for_display(self.declaration, moment.value), moment.condition
        )

    @counted_cached_property
    def variance(self) -> sp.Expr | None:
        if self.mean is None or self.mean_square is None:
            return None
        return simplify_for_display(self.declaration, self.mean_square.value - self.mean.value**2)

    @counted_cached_property
    def cramer_rao_bound(self) -> sp.Expr | None:
        """The Cramér-Rao bound g' F⁻¹ g, where g is the gradient of the estimate's mean."""
        declaration, regularity = self.declaration, analyze_regularity(self.declaration)
        if (
            self.mean is None
            or self.variance is None
            or regularity.integer_params
            or regularity.support_params
        ):
            return None
        try:
            information = derive_fisher_information(declaration).value
        except ModelError:
            return None
        if information.has(ExpectedValue):
            return None
        sample_information = information.applyfunc(
            lambda entry: sum_over_sample(declaration, entry)
        )
        gradient = sp.Matrix([self.mean.value]).jacobian(declaration.params)
        bound = call_with_work_limit(
            lambda: simplify_for_display(
                self.declaration, (gradient * sample_information.LUsolve(gradient.T))[0]
            )
        )
        return None if bound is None or bound.has(sp.nan, sp.zoo) else bound

    @counted_cached_property
    def efficiency(self) -> sp.Expr | None:
        if self.cramer_rao_bound is None or self.variance is None or self.variance == 0:
            return None
        return simplify_for_display(self.declaration, self.cramer_rao_bound / self.variance)

    @counted_cached_property
    def density(self) -> sp.Lambda | None:
        """The pdf or pmf, if the estimate is a one-to-one function of one statistic."""
        if self.representation is None or len(self.representation.distributions) != 1:
            return None
        (distribution,), expression = (
            self.representation.distributions,
            self.representation.expression,
        )
        is_positive = expression.is_positive or None
        t = self.declaration.create_fresh_symbol(
            "t", real=True, **({"positive": True} if is_positive else {})
        )
        direction = self._estimate_sign(distribution, expression.diff(distribution.symbol))
        if direction is None or (inverse := self.solve_for_statistic(t)) is None:
            return None
        jacobian = 1 if distribution.domain.integer else direction * inverse.diff(t)
        return sp.Lambda(
            t,
            simplify_density(
                distribution.density.xreplace({distribution.symbol: inverse}) * jacobian
            ),
        )

    def solve_for_statistic(self, value: sp.Expr) -> sp.Expr | None:
        """Return the statistic's value at which the estimate equals `value`, if it is unique."""
        if self.representation is None or len(self.representation.distributions) != 1:
            return None
        (distribution,), expression = (
            self.representation.distributions,
            self.representation.expression,
        )
        even_power_bases = (power.base for power in expression.atoms(sp.Pow) if power.exp.is_even)
        if any(
            base.has(distribution.symbol) and not base.is_nonnegative for base in even_power_bases
        ):
            return None
        if (
            expression.is_rational_function(distribution.symbol)
            and expression.count(distribution.symbol) > 1
        ):
            expression = sp.apart(
                expression, distribution.symbol
            )  # So that the symbol occurs once.
        inverse = solve_by_inversion(
            sp.powsimp(expression), value, distribution.symbol, self._build_region(distribution)
        )
        return None if inverse is None else simplify_for_display(self.declaration, inverse)

    def _derive_moment(self, order: int) -> Expectation | None:
        representation = self.representation
        moment = representation and distributions.find_independent_mean(
            representation.expression**order, representation.distributions
        )
        return moment or find_polynomial_mean(self.declaration, self.statistic**order)

    def _build_region(self, distribution: StatisticDistribution) -> Region:
        sizes = Domain(sp.Integer(4), sp.oo, lower_open=False, integer=True)
        domain = replace(
            distribution.domain,
            upper=evaluate_on_constant_sample(self.declaration, distribution.domain.upper),
        )
        extra_domains = ((self.declaration.sample_size, sizes), (distribution.symbol, domain))
        return Region(self.declaration.parameter_region.domains + extra_domains)

    def _estimate_sign(
        self, distribution: StatisticDistribution, expression: sp.Expr
    ) -> int | None:
        constant_sample_value = evaluate_on_constant_sample(self.declaration, expression)
        return (
            None
            if constant_sample_value == 0
            else self._build_region(distribution).estimate_sign(constant_sample_value)
        )
