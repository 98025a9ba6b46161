"""Maximum likelihood."""

from contextlib import suppress

from symmle.errors import FitError, ModelError
from symmle.numerics.batch_operations import choose_tree, is_any_true, where
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.start_argument import UserStart
from symmle.runtime.estimators.covariance import compute_expected_covariance
from symmle.runtime.estimators.estimate import Estimate
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.kernel_names import KernelName
from symmle.runtime.objective.likelihood import build_likelihood
from symmle.runtime.optimize.diagnostics import check_observations_possible, explain_failure
from symmle.runtime.optimize.driver import minimize_with_plan
from symmle.runtime.optimize.limit_search import compare_with_limits
from symmle.runtime.optimize.multistart import SearchStrategy
from symmle.runtime.optimize.status import BOUNDARY, DIVERGES, OK, UNDEFINED, is_success
from symmle.runtime.plan import Modality

_ZERO_LOGLIK_TOLERANCE = 1e-10
"""Data that are certain on a boundary have a log-likelihood of exactly 0. It is evaluated just
inside the boundary, where it is below this per observation."""


def maximize_likelihood(
    kernels: KernelRegistry, dataset: Dataset, method: str, start: UserStart
) -> Estimate:
    """Return the MLE of each sample in `dataset`. `start` is the user's additional start."""
    params, plan = dataset.metadata.params, dataset.plan
    if not dataset.components:
        raise FitError(
            "every observation is censored over the whole support, so the likelihood is constant"
        )
    problem = build_likelihood(kernels, dataset)
    if not params:
        return Estimate([], [], OK, [], -sum(term.evaluate_objective([]) for term in problem.terms))
    modality = plan.modality
    if plan.uses_global_search and dataset.is_left_truncated and modality is Modality.UNIMODAL:
        modality = Modality.PROBABLY_UNIMODAL  # Dividing by a survival function may add optima.
    optimum = minimize_with_plan(kernels, dataset, problem, SearchStrategy(modality), start)
    if not dataset.is_batched and optimum.status == UNDEFINED:
        check_observations_possible(kernels, dataset, optimum.theta)
    if (
        plan.uses_global_search
        and modality is not Modality.UNIMODAL
        and not _has_closed_form(kernels, dataset)
    ):
        optimum = compare_with_limits(problem, optimum)
    cov, loglik = optimum.cov, -optimum.value
    if plan.has_kinks and dataset.is_complete:
        # Without an expected information, a parameter with a kink has no standard error.
        with suppress(ModelError):
            expected_cov = compute_expected_covariance(kernels, dataset, optimum.theta)
            cov = choose_tree(optimum.status == OK, expected_cov, cov)
    if is_any_true(optimum.status == BOUNDARY):
        loglik = where(abs(loglik) < _ZERO_LOGLIK_TOLERANCE * dataset.n, 0.0, loglik)

    def explain_result() -> str:
        message = explain_failure(problem, optimum, "the likelihood", "rises")
        if (
            plan.uses_global_search
            and modality is not Modality.UNIMODAL
            and optimum.status == DIVERGES
        ):
            strategy = SearchStrategy(modality, accepts_limits=False)
            local = minimize_with_plan(kernels, dataset, problem, strategy, start)
            if is_success(local.status):
                pairs = zip(params, local.params, strict=True)
                point = ", ".join(f"{param.name} = {value:.6g}" for param, value in pairs)
                message += (
                    f". The log-likelihood tends to about {loglik:.7g} there, which is above the"
                    f" {-local.value:.7g} of the best local maximum, at {point}"
                )
        return message

    return Estimate(
        optimum.params, optimum.theta, optimum.status, cov, loglik, explain_failure=explain_result
    )


def _has_closed_form(kernels: KernelRegistry, dataset: Dataset) -> bool:
    """Return whether elimination gives every parameter, so that the optimum is unique."""
    if not dataset.is_complete:
        return False
    return len(kernels[KernelName.LIKELIHOOD].eliminated_indices) == len(dataset.metadata.params)
