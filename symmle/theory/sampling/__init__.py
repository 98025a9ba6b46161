"""Exact sampling theory, by rules for sums, extremes and transforms of a sample."""

from collections.abc import Callable
from dataclasses import dataclass

import sympy as sp

from symmle.algebra.work_limit import cache_counted, counted_cached_property
from symmle.declaration.declaration import Declaration
from symmle.steps import Section
from symmle.theory.notation import build_fixed_design_steps
from symmle.theory.sampling import steps as narrative
from symmle.theory.sampling.estimate import SamplingEstimate
from symmle.theory.sampling.sample_statistics import expand_sample_sums

Formulas = dict[sp.Symbol, sp.Expr]


@dataclass(frozen=True)
class SamplingDistribution:
    """The exact sampling results of an estimator, each derived on first use.

    A result contains the parameters for which it can be derived. A bias or variance is valid where
    it exists, as `section` states: λ/(n - 1) needs n > 1.
    """

    estimates: tuple[SamplingEstimate, ...]

    @property
    def bias(self) -> Formulas:
        return self._collect_formulas(lambda estimate: estimate.bias)

    @property
    def variance(self) -> Formulas:
        return self._collect_formulas(lambda estimate: estimate.variance)

    @property
    def efficiency(self) -> Formulas:
        """The Cramér-Rao bound for estimates with the same mean, divided by the variance."""
        return self._collect_formulas(lambda estimate: estimate.efficiency)

    @property
    def density(self) -> Formulas:
        """A pdf, or a pmf for counts, valid at the values that the estimate can take."""
        return self._collect_formulas(lambda estimate: estimate.density)

    @counted_cached_property
    def section(self) -> Section:
        """The derivation of the results. It has no steps if nothing can be derived."""
        steps = [
            step for estimate in self.estimates for step in narrative.build_sampling_steps(estimate)
        ]
        distribution_steps = [
            s
            for estimate in self.estimates
            if estimate.representation
            for s in estimate.representation.steps
        ]
        unique_steps = [
            s for i, s in enumerate(steps) if s not in distribution_steps or s not in steps[:i]
        ]
        preface = build_fixed_design_steps(self.estimates[0].declaration) if steps else []
        return Section("Sampling distribution", (*preface, *unique_steps))

    def _collect_formulas(
        self, get_formula: Callable[[SamplingEstimate], sp.Expr | None]
    ) -> Formulas:
        formulas = {estimate.param: get_formula(estimate) for estimate in self.estimates}
        return {param: value for param, value in formulas.items() if value is not None}


@cache_counted(maxsize=256)
def derive_sampling_distribution(
    declaration: Declaration, estimates: tuple[tuple[sp.Symbol, sp.Expr], ...]
) -> SamplingDistribution:
    """Return the sampling results of `estimates`, which are (parameter, formula) pairs.

    A formula is in terms of sample reductions and the sample size, and may use the estimates before
    it. One that depends on an unsolved parameter is omitted.
    """
    explicit: Formulas = {}
    # The rules assume finite observations, which a defective distribution does not guarantee.
    for param, estimate in () if declaration.defective else estimates:
        if (
            not (estimate := estimate.xreplace(explicit)).has(*declaration.params)
            and declaration.variables
        ):
            explicit[param] = estimate
    return SamplingDistribution(
        tuple(
            SamplingEstimate(declaration, p, expand_sample_sums(declaration, explicit[p]))
            for p in declaration.params
            if p in explicit
        )
    )
