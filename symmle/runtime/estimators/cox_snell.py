"""The Cox-Snell estimator: the MLE minus its first-order bias."""

import numpy as np

from symmle.numerics.batch_operations import where
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.start_argument import UserStart
from symmle.runtime.estimators.covariance import compute_expected_covariance
from symmle.runtime.estimators.estimate import Estimate
from symmle.runtime.estimators.mle import maximize_likelihood
from symmle.runtime.estimators.preconditions import require_complete_data
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.objective.likelihood import build_likelihood, build_term
from symmle.runtime.optimize.status import OK, UNDEFINED


def subtract_bias(
    kernels: KernelRegistry, dataset: Dataset, method: str, start: UserStart
) -> Estimate:
    """Return the MLE minus the bias that the kernel `method` computes. `start` is for the MLE."""
    require_complete_data(dataset, method)
    bias_term = build_term(kernels, dataset, method)
    mle = maximize_likelihood(kernels, dataset, "mle", start)
    if not dataset.metadata.params:
        return mle
    problem = build_likelihood(kernels, dataset)
    mle_theta = problem.to_scalars(mle.theta)
    biases = bias_term.evaluate_outputs(mle_theta)
    theta = [value - bias for value, bias in zip(mle_theta, biases, strict=True)]
    loglik = -problem.evaluate_objective(theta)
    status = where((mle.status == OK) & (loglik > -np.inf), OK, UNDEFINED)

    def describe_failure() -> str:
        if mle.status != OK:
            cause = "the MLE is on a boundary or does not exist, so it has no bias to remove"
        else:
            cause = "the bias at the MLE is undefined, or moves the estimate outside the domain"
        return f"{cause}; try firth"

    cov = compute_expected_covariance(kernels, dataset, theta)
    return Estimate(theta, theta, status, cov, loglik, explain_failure=describe_failure)
