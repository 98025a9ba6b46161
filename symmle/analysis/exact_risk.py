"""Risks as sums over the values of a sufficient statistic, integrated over the prior."""

from collections.abc import Callable, Iterator

import numpy as np

from symmle.analysis.divergence import evaluate_log_density
from symmle.analysis.outcomes import Outcomes
from symmle.analysis.study import (
    DIVERGENCE_INDEX,
    FIRST_ERROR_INDEX,
    CompiledEstimator,
    Components,
    Risk,
    Study,
    compute_losses,
)
from symmle.compiler.kernels.joint_density import load_joint_density
from symmle.compiler.pipeline import load_kernel
from symmle.numerics.array_types import BoolArray, FloatArray, IndexArray
from symmle.numerics.batch_operations import Vector
from symmle.numerics.quadrature.adaptive import integrate_subintervals, split_at_breakpoints
from symmle.numerics.quadrature.range_transform import map_from_real_line
from symmle.runtime.kernel_names import KernelName

_MASS_TOLERANCE = 1e-7
"""A quadrature is accepted if the outcomes' probabilities sum to 1 within this tolerance."""
_MAX_OPERATION_COUNT = 300_000_000
"""The limit on nodes × outcomes × support points. Above it the risk is simulated."""
_ADAPTIVE_NODE_COUNT = 1500
"""The nodes that are budgeted for the adaptive quadrature over one parameter."""
_STEP_COUNTS = 12, 24, 48, 96
"""The steps on each side of 0 in the successively finer double-exponential rules."""
_DOUBLE_EXPONENTIAL_LIMIT = 3
"""The rule covers [-3, 3], whose ends map to within 1e-13 of the ends of a unit interval."""
_BLOCK_SIZE = 1 << 18
"""The (outcome, node) pairs that are evaluated at once, which limits the memory."""
_ZERO_BIAS_RTOL = 1e-11
"""A bias below this multiple of the RMS error is rounding error, and is reported as 0."""
_MIN_LOG_WEIGHT = -700
"""A smaller weight would underflow, although a rare outcome can make a risk infinite."""

Integrand = Callable[[Components, IndexArray], tuple[FloatArray, Vector]]
"""(theta, outcome) -> the outcome's log-probability, and the factors to average.

The factors are 1, the number of support points with an infinite loss, and then the losses.
"""


def compute_exact_risk(
    study: Study, estimator: CompiledEstimator, outcomes: Outcomes
) -> Risk | None:
    """Return the risk of `estimator` at the sample size of `outcomes`.

    Returns None if the integral over the prior exceeds the work limit or misses probability mass.
    """
    max_node_count = _MAX_OPERATION_COUNT / outcomes.counts.size
    if study.true_params is None and max_node_count < _ADAPTIVE_NODE_COUNT:
        return None
    columns = [np.broadcast_to(values, outcomes.counts.shape) for values in outcomes.support]
    estimate, has_estimate = study.fit_samples(estimator, columns, outcomes.counts)
    integrand = _build_integrand(study, outcomes, estimate)
    for integrals in _approximate_integrals(study, integrand, estimate, max_node_count):
        mass = integrals[0]
        if abs(mass.sum() - 1) < _MASS_TOLERANCE:
            means = _compute_mean_losses(integrals, estimate, has_estimate)
            return Risk(means, float(mass[~has_estimate].sum()))
    return None


def _approximate_integrals(
    study: Study, integrand: Integrand, estimate: FloatArray, max_node_count: float
) -> Iterator[FloatArray]:
    """Yield successively finer integrals over theta, each of shape (factors, outcomes)."""
    param_count, outcome_count = estimate.shape
    if study.true_params is not None:
        theta = [np.full(outcome_count, value) for value in study.true_params]
        yield _apply_weights(*integrand(theta, np.arange(outcome_count)))
    elif param_count == 1:
        yield _integrate_adaptively(study, integrand, estimate)
    else:
        for step_count in _STEP_COUNTS:
            if (4 * step_count + 2) ** param_count <= max_node_count:
                yield _integrate_by_product_rule(study, integrand, estimate, step_count)


def _compute_mean_losses(
    integrals: FloatArray, estimate: FloatArray, has_estimate: BoolArray
) -> FloatArray:
    """Return the mean of each loss over the outcomes that have an estimate."""
    mass, infinite_mass, *loss_integrals = integrals
    means = np.array(loss_integrals)[:, has_estimate].sum(1) / mass[has_estimate].sum()
    # The integral of a non-negative loss is unresolved only if it diverges. An error of -1 shows
    # which losses can be negative.
    trial_losses = np.array(compute_losses(estimate + 1, estimate, estimate.sum(0) * 0))
    is_non_negative = (trial_losses[:, has_estimate] >= 0).all(1)
    means[np.isnan(means) & is_non_negative & has_estimate.any()] = np.inf
    bias, mean_square = np.split(means[FIRST_ERROR_INDEX:], 2)  # These are views of `means`.
    rms_error = np.sqrt(mean_square)
    bias[(np.abs(bias) < _ZERO_BIAS_RTOL * rms_error) & (rms_error < np.inf)] = 0
    if not (infinite_mass[has_estimate] == 0).all():
        means[DIVERGENCE_INDEX] = np.inf if (infinite_mass[has_estimate] > 0).any() else np.nan
    return np.asarray(means)


def _build_integrand(study: Study, outcomes: Outcomes, estimate: FloatArray) -> Integrand:
    """Return the `Integrand` for `estimate`, which has a column for each of `outcomes`."""
    declaration, known, support = study.declaration, study.known, outcomes.support
    fitted_args = [*estimate[..., None], *known]
    fitted_log_pmfs = evaluate_log_density(declaration, support[:, None], fitted_args)

    def evaluate_integrand(theta: Components, outcome: IndexArray) -> tuple[FloatArray, Vector]:
        true_args = [*(values[..., None] for values in theta), *known]
        log_pmf = evaluate_log_density(declaration, support, true_args)
        counts, fitted = outcomes.counts[outcome], fitted_log_pmfs[outcome]
        loglik = np.where(counts > 0, counts * log_pmf, 0).sum(-1)
        is_possible = log_pmf > -np.inf
        # An infinite term, or NaN for an estimate outside the domain, is a separate factor.
        is_infinite = np.where(np.isnan(fitted), np.nan, fitted == -np.inf)
        infinite_count = np.where(is_possible, is_infinite, 0).sum(-1)
        terms = np.where(is_possible & np.isfinite(fitted), np.exp(log_pmf) * (log_pmf - fitted), 0)
        losses = compute_losses(theta, estimate[:, outcome], terms.sum(-1))
        return loglik + outcomes.log_multiplicity[outcome], [1.0, infinite_count, *losses]

    return evaluate_integrand


def _apply_weights(log_weight: FloatArray, factors: Vector) -> FloatArray:
    """Return each factor times exp(log_weight), which is 0 only if `log_weight` is -inf."""
    weight = np.exp(np.maximum(log_weight, _MIN_LOG_WEIGHT))
    return np.array([np.where(log_weight > -np.inf, weight * factor, 0) for factor in factors])


def _integrate_adaptively(study: Study, integrand: Integrand, estimate: FloatArray) -> FloatArray:
    """Integrate over one parameter. The estimate is a breakpoint: the distance has a kink there."""
    prior = load_kernel(study.prior, KernelName.DENSITY)

    def evaluate_with_prior(theta: FloatArray, outcome: IndexArray) -> tuple[FloatArray, Vector]:
        log_probability, factors = integrand([theta], outcome)
        return log_probability + prior.log_density(theta), factors

    outcomes, breakpoints = np.arange(estimate.shape[1]), [estimate[0], *prior.breaks()]
    lower, upper = prior.ends()
    subintervals = split_at_breakpoints(
        evaluate_with_prior, lower, upper, [outcomes], prior.integer, breakpoints
    )
    log_scale, integrals = integrate_subintervals(subintervals, prior.integer)
    return _apply_weights(log_scale, list(integrals))


def _integrate_by_product_rule(
    study: Study, integrand: Integrand, estimate: FloatArray, step_count: int
) -> FloatArray:
    """Integrate over each parameter by a double-exponential rule on either side of its estimate."""
    prior = load_joint_density(study.prior)
    u = np.linspace(-_DOUBLE_EXPONENTIAL_LIMIT, _DOUBLE_EXPONENTIAL_LIMIT, 2 * step_count + 1)
    abscissae, log_steps = np.pi * np.sinh(u), np.log(np.pi * np.cosh(u) * (u[1] - u[0]))
    nodes_per_param = 2 * len(abscissae)

    def integrate_block(outcome: IndexArray) -> FloatArray:
        theta: FloatArray = np.empty((0, len(outcome), 1))
        log_weight: FloatArray = np.zeros((len(outcome), 1))
        for index, value in enumerate(np.nan_to_num(estimate[:, outcome, None, None])):
            lower, upper = prior.compute_support_bounds(index, *theta[..., None])
            split_point = np.clip(value, lower, upper) + 0 * log_weight[..., None]
            sides = (
                map_from_real_line(abscissae, lower, split_point),
                map_from_real_line(abscissae, split_point, upper),
            )
            nodes = np.concatenate([x for x, _ in sides], -1).reshape(len(outcome), -1)
            log_widths = np.concatenate([slope + log_steps + 0 * x for x, slope in sides], -1)
            log_weight = (log_weight[..., None] + log_widths).reshape(nodes.shape)
            theta = np.concatenate([theta.repeat(nodes_per_param, -1), [nodes]])
        log_probability, factors = integrand(theta, outcome[:, None])
        log_weight += log_probability + prior.log_density(*theta)
        log_weight = np.where(log_weight < np.inf, log_weight, -np.inf)
        return np.asarray(_apply_weights(log_weight, factors).sum(-1))

    param_count, outcome_count = estimate.shape
    pair_count = outcome_count * nodes_per_param**param_count
    block_count = min(1 + pair_count // _BLOCK_SIZE, outcome_count)
    blocks = np.array_split(np.arange(outcome_count), block_count)
    return np.hstack([integrate_block(block) for block in blocks])
