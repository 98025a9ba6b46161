"""The covariance of an estimate from the expected information."""

import numpy as np

from symmle.numerics.batch_operations import Matrix, Vector, choose_tree
from symmle.numerics.linear_algebra import factorize_ldl, invert_ldl
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.kernel_names import KernelName
from symmle.runtime.objective.likelihood import build_term

_PIVOT_TOLERANCE = 1e-15
"""An expected information with a smaller pivot ratio is singular to working precision."""


def compute_expected_covariance(kernels: KernelRegistry, dataset: Dataset, theta: Vector) -> Matrix:
    """Return the inverse of the expected information at `theta`, or NaN where it is singular."""
    point = [np.asarray(value, float)[()] for value in theta]
    entries = iter(build_term(kernels, dataset, KernelName.INFORMATION).evaluate_outputs(point))
    information = [[next(entries) for _ in range(i + 1)] for i in range(len(theta))]
    factors, min_pivot_ratio = factorize_ldl(information, _PIVOT_TOLERANCE)
    undefined = [[np.nan] * len(theta)] * len(theta)
    cov: Matrix = choose_tree(min_pivot_ratio > _PIVOT_TOLERANCE, invert_ldl(factors), undefined)
    return cov
