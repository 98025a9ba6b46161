"""The parameter value that minimises the posterior mean of the Kullback-Leibler divergence.

It is the MLE for data that follow the posterior predictive density. In an exponential family only
the means of the sufficient statistics matter; otherwise a quadrature rule represents those data.
"""

from collections.abc import Callable

import numpy as np

from symmle.numerics.array_types import BoolArray, FloatArray, IndexArray
from symmle.numerics.batch_operations import Matrix, Value, Vector, update_where
from symmle.numerics.quadrature.adaptive import (
    build_density_rule,
    build_significant_mesh,
    split_at_breakpoints,
)
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.sample import Sample
from symmle.runtime.estimators.posterior.integration import QuadratureRule
from symmle.runtime.estimators.prior import PriorKernel
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.objective.likelihood import build_likelihood, build_problem
from symmle.runtime.objective.terms import Term
from symmle.runtime.optimize.driver import minimize_with_plan
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.multistart import SearchStrategy
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import IMPRECISE, is_failure

# The number of array elements that are evaluated together, which bounds the memory in use.
_BLOCK_SIZE = 1 << 15
# An infinite log-density is replaced by this magnitude.
_MAX_LOG_DENSITY = 1e300
# A panel with a larger relative error contains mass that doubles cannot resolve.
_MAX_PANEL_ERROR = 0.01
# A divergence is infinite if a panel's log-scale exceeds the first limit, or exceeds the second at
# the outermost edge of the mesh.
_MAX_LOG_SCALE = 600
_MAX_OUTERMOST_LOG_SCALE = 40
_OUTERMOST_EDGE = 1e149
# Smaller relative log-terms of a mixture are raised to this, since subnormal numbers are slow.
_MIN_RELATIVE_LOG_TERM = -99
# A node that adds less to the cross-entropy is dropped, since it could make a derivative overflow.
_NEGLIGIBLE_CONTRIBUTION = 1e-18
# The rule is dense only near the kinks of the current estimate, so it is rebuilt this many times.
_KINK_ITERATIONS = 5
# A node is at the limit of the rule's range if its magnitude exceeds these, or if its distance from
# an end of moderate magnitude is below the reciprocal or the relative gap.
_EXTREME_INTEGER = 1e12
_EXTREME_REAL = 1e120
_EXTREME_RELATIVE_GAP = 1e-12
_MAX_MODERATE_END = 1e6
# The largest fraction of the cross-entropy that such nodes may contribute.
_MAX_EXTREME_FRACTION = 1e-4


class PosteriorKernel(PriorKernel):
    """The prior; and for an exponential family, the cross-entropy as a function of moments."""

    needs = ("information", "density")
    log_prior: Callable[..., Value]
    """(theta, known values) -> the logarithm of the prior density."""
    prior_centres: Callable[..., Matrix] | None = None
    """(known values) -> for each parameter, the values at which the prior may have a spike."""
    moments: Callable[..., Vector] | None = None
    """(theta, known values) -> the means of the statistics, and then some covariances."""
    pairs: tuple[tuple[int, int], ...] = ()
    """The indices of the two statistics of each covariance."""


class Projection:
    """The projection onto the model, for samples that have the same design.

    `known` has a column for each distinct vector of known values (a design point), and `fractions`
    gives the fraction of the observations at each.
    """

    def __init__(
        self,
        kernels: KernelRegistry,
        kernel: PosteriorKernel,
        known: FloatArray,
        fractions: FloatArray,
    ) -> None:
        self.kernels, self.kernel, self.known, self.fractions = kernels, kernel, known, fractions

    def _build_sample(self, columns: FloatArray, weights: FloatArray) -> Sample:
        """Return a weighted sample from arrays of shape (samples, design points, nodes)."""
        known = [np.broadcast_to(values[:, None], weights.shape) for values in self.known]
        table = np.reshape(
            [*columns, *known, weights * self.fractions[:, None]],
            (-1, len(weights), weights[0].size),
        )
        return Sample(list(table[:-1]), table[-1])

    def _build_dataset(self, sample: Sample) -> Dataset:
        return Dataset(self.kernels.metadata, self.kernels.plan, sample, False, False)


class MomentProjection(Projection):
    """The projection for an exponential family, which matches the sufficient statistics' means."""

    def estimate_log_divergence(self, theta: FloatArray, other: FloatArray) -> FloatArray:
        """Return log(1 + KL(theta, other)) for each pair of columns."""
        weights = np.ones((len(theta.T), 1))
        cross_entropy, entropy = (
            self._build_cross_entropy(
                QuadratureRule(points[..., None], weights)
            ).evaluate_objective(list(other))
            for points in (theta, other)
        )
        return np.asarray(np.fmin(np.log1p(np.abs(cross_entropy - entropy)), np.inf))

    def minimize_divergence(self, rule: QuadratureRule, is_multimodal: bool) -> Optimum:
        """Return the minimum of the mean divergence from the nodes of `rule`."""
        term = self._build_cross_entropy(rule)
        problem = build_problem(self._build_dataset(term.sample), [term])
        optimum = minimize_and_classify(problem, list(rule.theta[..., 0]))

        # In a narrow domain the node of largest weight may be too near a boundary to start from.
        def minimize_from_mean(rows: IndexArray) -> Optimum:
            mean = np.vecdot(rule.weights[rows], rule.theta[:, rows])
            return minimize_and_classify(problem.select_samples(rows), list(mean))

        return update_where(optimum, is_failure(optimum.status), minimize_from_mean)

    def _build_cross_entropy(self, rule: QuadratureRule) -> Term:
        """Return the objective whose data are the moments of the mixture over `rule`."""
        assert self.kernel.moments is not None
        theta, weights = rule.theta[:, :, None], rule.weights[:, None]
        step, blocks = max(_BLOCK_SIZE // weights.size, 1), []
        for start in range(0, len(self.fractions), step):
            block = slice(start, start + step)
            moments = self.kernel.moments(theta, *self.known[:, block, None])
            moments = np.broadcast_arrays(weights, self.fractions[block, None], *moments)[2:]
            means = [np.vecdot(weights, moment)[..., None] for moment in moments]
            # By the law of total covariance, add the covariance of the conditional means.
            for k, (i, j) in enumerate(self.kernel.pairs, len(means) - len(self.kernel.pairs)):
                products = (moments[i] - means[i]) * (moments[j] - means[j])
                means[k] += np.vecdot(weights, products)[..., None]
            blocks.append(means)
        columns = np.concatenate(blocks, 2)
        return Term(self.kernel, self._build_sample(columns, np.ones(columns.shape[1:])))


class PredictiveProjection(Projection):
    """The general projection, which fits the model to a rule for the predictive density."""

    def estimate_log_divergence(self, theta: FloatArray, other: FloatArray) -> FloatArray:
        """Return about log(1 + KL(theta, other)) for each pair of columns, at extreme designs."""
        density, dimension = self.kernels["density"], len(theta)
        extremes = np.unique(np.r_[0, self.known.argmin(1), self.known.argmax(1)])
        known = self.known[:, extremes, None]

        def evaluate_integrand(y: FloatArray, *args: FloatArray) -> tuple[Value, Vector]:
            log_loss = np.abs(density.log_density(y, *args[dimension:]))
            log_density = density.log_density(y, *args[:dimension], *args[2 * dimension :])
            return log_density + np.log1p(np.fmin(log_loss, _MAX_LOG_DENSITY)), [1.0]

        (lower, upper), breaks = density.ends(*theta, *known), density.breaks(*theta, *known)
        subintervals = split_at_breakpoints(
            evaluate_integrand, lower, upper, (*theta, *other, *known), density.integer, breaks
        )
        mesh = build_significant_mesh(subintervals, density.integer)
        # Mass that doubles cannot resolve is omitted, unless it is evidently infinite.
        is_resolved = mesh.errors[0] < _MAX_PANEL_ERROR * mesh.magnitudes[0]
        log_masses = np.where(is_resolved, mesh.log_scale + np.log(mesh.magnitudes[0]), -np.inf)
        is_outermost = np.maximum(-mesh.left, mesh.right) > _OUTERMOST_EDGE
        is_infinite = mesh.log_scale > np.where(
            is_outermost, _MAX_OUTERMOST_LOG_SCALE, _MAX_LOG_SCALE
        )
        log_divergence = np.zeros(len(theta.T))
        column = mesh.row // subintervals.count_per_problem % len(log_divergence)
        np.logaddexp.at(log_divergence, column, np.where(is_infinite, np.inf, log_masses))
        return log_divergence

    def minimize_divergence(self, rule: QuadratureRule, is_multimodal: bool) -> Optimum:
        """Return the minimum of the mean divergence from the nodes of `rule`.

        The search is global if the posterior `is_multimodal`.
        """
        plan, theta = self.kernels.plan, rule.theta[..., 0]
        for _ in range(_KINK_ITERATIONS if plan.has_kinks else 1):
            dataset = self._build_dataset(self._build_predictive_sample(rule, theta))
            problem = build_likelihood(self.kernels, dataset)
            if plan.has_kinks or is_multimodal:
                optimum = minimize_with_plan(
                    self.kernels, dataset, problem, SearchStrategy(plan.modality)
                )
            else:
                optimum = minimize_and_classify(problem, list(theta))
            theta = np.array(optimum.theta)
        is_truncated = self._is_rule_truncated(dataset.table, theta)
        return optimum._replace(status=np.where(is_truncated, IMPRECISE, optimum.status))

    def _build_predictive_sample(self, rule: QuadratureRule, theta: FloatArray) -> Sample:
        """Return a rule for the predictive density that resolves the log-density at `theta`."""
        density, log_weights = self.kernels["density"], np.log(rule.weights)
        samples, designs = np.ix_(range(len(log_weights)), range(len(self.fractions)))

        def compute_log_predictive(
            y: FloatArray, sample: IndexArray, design: IndexArray
        ) -> FloatArray:
            log_predictive = np.empty(y.shape)
            step = max(_BLOCK_SIZE // (len(y) * log_weights.shape[1]), 1)
            for start in range(0, len(sample), step):
                block = slice(start, start + step)
                args = *rule.theta[:, sample[block]], *self.known[:, design[block], None]
                log_terms = (
                    density.log_density(y[:, block, None], *args) + log_weights[sample[block]]
                )
                maximum = np.fmax.reduce(log_terms, 2, keepdims=True)
                terms = np.exp(np.fmax(log_terms - maximum, _MIN_RELATIVE_LOG_TERM))
                log_predictive[:, block] = maximum[..., 0] + np.log(terms.sum(2))
            return log_predictive

        def compute_log_density(y: FloatArray, sample: IndexArray, design: IndexArray) -> Vector:
            log_density = density.log_density(y, *theta[:, sample], *self.known[:, design])
            return [np.nan_to_num(log_density, posinf=0, neginf=0)]

        args = *theta[:, samples], *self.known[:, designs]
        lower, upper = density.ends(*args)
        y, weights = build_density_rule(
            compute_log_predictive,
            lower,
            upper,
            (samples, designs),
            integer=density.integer,
            breaks=density.breaks(*args),
            g=compute_log_density,
        )
        (log_density,) = compute_log_density(y, samples, designs)
        is_significant = weights * (1 + np.abs(log_density)) > _NEGLIGIBLE_CONTRIBUTION
        y = np.where(is_significant, y, np.take_along_axis(y, weights.argmax(0)[None], 0))
        weights = np.where(is_significant, weights, 0)
        return self._build_sample(np.moveaxis(y, 0, -1)[None], np.moveaxis(weights, 0, -1))

    def _is_rule_truncated(self, predictive: Sample, theta: FloatArray) -> BoolArray:
        """Return whether the rule's extreme nodes contribute significantly to the cross-entropy."""
        density, (y, *known) = self.kernels["density"], predictive.columns
        args = *theta[..., None], *known
        is_extreme = np.abs(y) > (_EXTREME_INTEGER if density.integer else _EXTREME_REAL)
        for end in () if density.integer else density.ends(*args):
            is_near = np.abs(y - end) < 1 / _EXTREME_REAL + _EXTREME_RELATIVE_GAP * np.abs(end)
            is_extreme |= is_near & (np.abs(end) < _MAX_MODERATE_END)
        terms = predictive.weights * (1 + np.abs(density.log_density(y, *args)))
        extreme_total = np.nansum(terms * is_extreme, 1)
        return np.asarray(extreme_total > _MAX_EXTREME_FRACTION * np.nansum(terms, 1))
