"""Construction of objectives from a dataset and a model's kernels."""

import numpy as np

from symmle.numerics.batch_operations import where
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.kernel_names import KernelName
from symmle.runtime.objective.initial_values import compute_initial_point, compute_length_scales
from symmle.runtime.objective.parameter_transform import ParameterTransform
from symmle.runtime.objective.problem import Problem
from symmle.runtime.objective.terms import Term
from symmle.runtime.plan import ParameterRole

_CURVATURE_SAMPLE_SIZE = 1024


def build_likelihood(kernels: KernelRegistry, dataset: Dataset) -> Problem:
    """Return the problem of minimising the negative log-likelihood of `dataset`."""
    terms = [Term(kernels[name], sample, sign) for name, sample, sign in dataset.components]
    problem = build_problem(dataset, terms)
    if dataset.metadata.known and not all(term.is_differentiable for term in terms):
        _rescale_coefficient_lengths(dataset, kernels, problem.transform)
    return problem


def build_problem(dataset: Dataset, terms: list[Term]) -> Problem:
    """Return the problem of minimising the sum of `terms` over the domain that `dataset` allows."""
    metadata, plan = dataset.metadata, dataset.plan
    transform = ParameterTransform(metadata, plan, *dataset.extremes)
    if plan.has_kinks or not all(term.is_differentiable for term in terms):
        sample = dataset.representative_sample
        transform.length_scales = compute_length_scales(metadata, plan, sample)
    return Problem(terms, transform, dataset.n)


def build_term(kernels: KernelRegistry, dataset: Dataset, kernel_name: str) -> Term:
    """Return the named kernel bound to the exact observations of `dataset`."""
    return Term(kernels[kernel_name], dataset.exact_sample)


def _rescale_coefficient_lengths(
    dataset: Dataset, kernels: KernelRegistry, transform: ParameterTransform
) -> None:
    """Make the finite-difference steps of known values' coefficients follow those values' units.

    Each length becomes one observation's standard error, under the likelihood of exact data.
    """
    sample = dataset.representative_sample.take_subsample(_CURVATURE_SAMPLE_SIZE)
    if kernels[KernelName.LIKELIHOOD].evaluate_derivatives is None or not transform.length_scales:
        return
    start = compute_initial_point(dataset.metadata, dataset.plan, sample)
    theta = [np.full(sample.shape[:-1], value, float)[()] for value in start]
    hessian = Term(kernels[KernelName.LIKELIHOOD], sample).evaluate_derivatives(theta)[2]
    lengths = list(transform.length_scales)
    for i, role in enumerate(dataset.plan.parameter_roles):
        length = np.sqrt(sample.n / np.abs(hessian[i][i]))
        if role is ParameterRole.SHAPE:
            lengths[i] = where((length > 0) & (length < np.inf), length, lengths[i])
    transform.length_scales = lengths
