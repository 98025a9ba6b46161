"""Minimum message length estimators: they minimise the negative log-likelihood plus a penalty.

The methods differ only in their kernels, and in how the prior's width limits the coding region.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from symmle.numerics.batch_operations import (
    Matrix,
    Value,
    choose_tree,
    is_any_true,
    take_rows,
    update_where,
    where,
)
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.rounded_dataset import RoundedDataset
from symmle.runtime.data.start_argument import UserStart
from symmle.runtime.estimators.covariance import compute_expected_covariance
from symmle.runtime.estimators.estimate import Estimate
from symmle.runtime.estimators.mle import maximize_likelihood
from symmle.runtime.estimators.preconditions import require_complete_data
from symmle.runtime.estimators.prior import read_hyperparameters
from symmle.runtime.estimators.prior_width import (
    CodingKernel,
    CodingPoint,
    compute_coding_axes,
    compute_fourth_order_excess,
    compute_second_order_excess,
)
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.kernel_names import KernelName
from symmle.runtime.objective.likelihood import build_problem, build_term
from symmle.runtime.objective.problem import Problem
from symmle.runtime.objective.terms import Term
from symmle.runtime.optimize.diagnostics import explain_failure
from symmle.runtime.optimize.driver import minimize_with_plan, wrap_periodic_parameters
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.multiprecision import refine_with_multiprecision
from symmle.runtime.optimize.multistart import SearchStrategy
from symmle.runtime.optimize.nonsmooth.prior_breakpoints import minimize_at_kinks
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import BOUNDARY, is_failure, is_success
from symmle.runtime.plan import Modality

_FOURTH_ORDER_AXIS_THRESHOLD = 0.5**0.5
"""The fourth-order region is at most √2 times as wide as the second-order one."""


def minimize_message_length(
    kernels: KernelRegistry, dataset: Dataset, method: str, start: UserStart
) -> Estimate:
    """Return the estimate of the kernel `method`, with its length if the prior is proper."""
    if not isinstance(dataset, RoundedDataset):
        require_complete_data(dataset, method)
    if not dataset.metadata.params:  # With no parameter to encode, the message is the data alone.
        mle = maximize_likelihood(kernels, dataset, "mle", None)
        return mle._replace(message_length=-mle.loglik)
    kernel = kernels[method]
    likelihood = [Term(kernels[name], sample, sign) for name, sample, sign in dataset.components]
    known = read_hyperparameters(kernel, dataset)
    problem, optimum = _solve_method(kernels, dataset, method, start, likelihood)
    theta = problem.to_scalars(optimum.theta)
    cov = compute_expected_covariance(kernels, dataset, theta)
    loglik, length = -sum(term.evaluate_objective(theta) for term in likelihood), None
    if kernel.proper:
        point = CodingPoint(theta, known, cov, problem.transform.get_bounds(theta))
        penalty = optimum.value + loglik
        length = optimum.value + _compute_excess(kernels, dataset, method, point, penalty)
        if is_any_true((length < -loglik) & is_success(optimum.status)):
            # The mean of L over a region is not below its minimum, though a series for it may be.
            mle = maximize_likelihood(kernels, dataset, "mle", None)
            length = where(is_success(mle.status), np.fmax(length, -mle.loglik), length)
    explain = partial(_describe_failure, kernels, dataset, method, problem, optimum)
    return Estimate(
        optimum.params, optimum.theta, optimum.status, cov, loglik, length, explain_failure=explain
    )


class MessageLengthKernel(CodingKernel):
    """The base class of the kernels that compute a message length."""

    run = staticmethod(minimize_message_length)
    needs: tuple[str, ...] = (KernelName.INFORMATION,)
    has_convex_prior = True
    """The prior cannot add a local optimum to those of the likelihood."""
    is_penalty_only = False
    """The kernel omits the likelihood, which has exact derivatives where the penalty has none."""
    uses_order_statistics = True
    """The penalty does not depend on the parameters whose MLE is an order statistic, so their
    closed forms apply."""
    compute_prior_breakpoints: Callable[..., Matrix] | None = None
    """(known values) -> for each parameter, the values at which the prior has a kink."""
    start_method: str | None = None
    """If set, the estimate is the local minimum that is reached from this method's estimate."""


def _solve_method(
    kernels: KernelRegistry, dataset: Dataset, method: str, start: UserStart, likelihood: list[Term]
) -> tuple[Problem, Optimum]:
    """Return the objective of `method` and its minimum, given the terms of the `likelihood`."""
    kernel, term = kernels[method], build_term(kernels, dataset, method)
    if kernel.is_penalty_only:
        terms = [*likelihood, term]
    elif isinstance(dataset, RoundedDataset):
        # The intervals' probabilities replace the densities that the kernel includes.
        terms = [*likelihood, term, Term(kernels[KernelName.LIKELIHOOD], term.sample, -1.0)]
    else:
        terms = [term]
    problem, modality = build_problem(dataset, terms), dataset.plan.modality
    if modality is Modality.UNIMODAL and not kernel.has_convex_prior:
        modality = Modality.PROBABLY_UNIMODAL
    # Near a large sample's only optimum, every method's estimate leads to the same minimum.
    if not kernel.start_method or (
        modality is Modality.UNIMODAL and dataset.representative_sample.is_large
    ):
        strategy = SearchStrategy(modality, accepts_limits=False)
        optimum = minimize_with_plan(
            kernels, dataset, problem, strategy, start, kernel.uses_order_statistics
        )
    else:
        _, origin = _solve_method(kernels, dataset, kernel.start_method, start, likelihood)
        optimum = _minimize_from_estimate(problem, origin)
        if dataset.plan.periodic_indices:
            optimum = wrap_periodic_parameters(optimum, dataset)
    if kernel.compute_prior_breakpoints:
        kinks = kernel.compute_prior_breakpoints(*read_hyperparameters(kernel, dataset))
        mle = maximize_likelihood(kernels, dataset, "mle", None)
        theta = choose_tree(is_success(optimum.status), optimum.theta, mle.theta)
        optimum = minimize_at_kinks(problem, optimum, theta, kinks)
    return problem, optimum


def _minimize_from_estimate(problem: Problem, origin: Optimum) -> Optimum:
    """Return the local minimum that is reached from `origin`, or the failure of `origin`."""
    optimum = refine_with_multiprecision(problem, minimize_and_classify(problem, origin.theta))

    def retry_from_interior(rows: Value) -> Optimum:
        selected = problem.select_samples(rows)
        start = selected.transform.move_to_interior(take_rows(origin.params, rows))
        return refine_with_multiprecision(selected, minimize_and_classify(selected, start))

    # At a boundary the log or logit transform is singular, so the objective may appear flat.
    has_stalled = (origin.status == BOUNDARY) & is_failure(optimum.status)
    optimum = update_where(optimum, has_stalled, retry_from_interior)
    return optimum._replace(status=where(is_failure(origin.status), origin.status, optimum.status))


def _compute_excess(
    kernels: KernelRegistry, dataset: Dataset, method: str, point: CodingPoint, penalty: Value
) -> Value:
    """Return the increase in the length when the coding region is limited to the prior's width."""
    threshold = _FOURTH_ORDER_AXIS_THRESHOLD if method == "fourth" else 1.0
    axes = compute_coding_axes(kernels[method], point, threshold)
    if axes is None:
        return 0.0
    if method == "fourth":
        excess = compute_fourth_order_excess(axes, penalty)
    elif method == "wf87obs":
        likelihood = build_problem(dataset, [build_term(kernels, dataset, KernelName.LIKELIHOOD)])
        excess = compute_second_order_excess(axes, likelihood.evaluate_derivatives(point.theta)[2])
    else:
        excess = compute_second_order_excess(axes)
    return excess if dataset.is_batched else excess[0]


def _describe_failure(
    kernels: KernelRegistry, dataset: Dataset, method: str, problem: Problem, optimum: Optimum
) -> str:
    """Return why a single sample's message length has no minimum."""
    cause = explain_failure(problem, optimum, "the message length", "falls")
    if is_failure(maximize_likelihood(kernels, dataset, "mle", None).status):
        return f"{cause}; the likelihood has no maximum either"
    return (
        f"{cause}. The likelihood has a maximum, so the cause is the prior,"
        f" {kernels[method].prior}, or the method's series expansion, which fails where the"
        " information tends to 0 or the fourth-order term leaves no optimal width"
    )
