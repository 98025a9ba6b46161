"""Enumerate the values of a sample's sufficient statistic, for a model with a finite support."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symmle.algebra.numeric import evaluate_at_point
from symmle.algebra.reductions import Reduction, SampleMaximum, SampleMinimum, Total
from symmle.analysis.divergence import evaluate_log_density
from symmle.analysis.study import Study
from symmle.compiler.kernels.joint_density import load_joint_density
from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Vector
from symmle.runtime.kernel_names import KernelName
from symmle.theory.sufficiency import find_sufficient_statistics

# Beyond any of these four limits, the risks are simulated.
_MAX_SUPPORT_SIZE = 2000
_MAX_OUTCOME_COUNT = 20_000
_MAX_ARRAY_SIZE = 3_000_000
"""The entries of an array at one sample size, which limits the memory."""
_MAX_TOTAL_ARRAY_SIZE = 30_000_000
"""Their sum over all sample sizes, which limits the time."""
_PRIOR_DRAW_COUNT = 256
"""The draws from the prior over which the union of the supports is taken."""
_STATISTIC_DECIMALS = 9
"""Values of a statistic that agree to this many decimals differ only by rounding error."""


class Outcomes(NamedTuple):
    """One representative sample for each value of the statistic, which is called an outcome."""

    support: FloatArray
    """The support's points, of shape (variables, points)."""
    counts: FloatArray
    """The frequency of each point in each representative, of shape (outcomes, points)."""
    log_multiplicity: FloatArray
    """The log of the outcome's probability over its representative's, for any parameters."""


def enumerate_outcomes(study: Study) -> Iterator[Outcomes]:
    """Yield the outcomes for samples of 1, 2, ... observations, until a limit is exceeded."""
    declaration = study.declaration
    if not declaration.is_discrete or study.has_varying_known_values:
        return
    args = [*study.draw_true_params(_PRIOR_DRAW_COUNT, np.random.default_rng(0)), *study.known]
    if (support := _enumerate_support(study, args)) is None:
        return
    log_pmfs = evaluate_log_density(declaration, support[..., None], args)
    is_possible = (log_pmfs > -np.inf).any(1)
    support, log_pmfs = support[:, is_possible], log_pmfs[is_possible]
    # The multiplicities can be computed at any parameters that make every point possible.
    log_pmf = log_pmfs[:, log_pmfs.min(0).argmax()]
    if np.isfinite(log_pmf).all():
        yield from _iterate_sample_sizes(support, log_pmf, *_tabulate_statistics(study, support))


def _iterate_sample_sizes(
    support: FloatArray, log_pmf: FloatArray, sum_terms: FloatArray, maximum_terms: FloatArray
) -> Iterator[Outcomes]:
    """Repeatedly extend each outcome by each support point, and merge equal statistics."""
    point_count, sum_count = sum_terms.shape
    counts: FloatArray = np.zeros((1, point_count))
    sums: FloatArray = np.zeros((1, sum_count))
    maxima: FloatArray = np.full((1, maximum_terms.shape[1]), -np.inf)
    log_probability, total_array_size = np.zeros(1), 0
    while (array_size := len(counts) * point_count * (1 + sum_count)) <= _MAX_ARRAY_SIZE:
        parent, point = np.divmod(np.arange(len(counts) * point_count), point_count)
        sums = sums[parent] + sum_terms[point]
        maxima = np.maximum(maxima[parent], maximum_terms[point])
        keys = np.hstack([sums, maxima]).round(_STATISTIC_DECIMALS) + 0.0  # -0.0 becomes 0.0.
        _, first, outcome = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        outcome_count, total_array_size = len(first), total_array_size + array_size
        if (
            outcome_count > _MAX_OUTCOME_COUNT
            or outcome_count * point_count > _MAX_ARRAY_SIZE
            or total_array_size > _MAX_TOTAL_ARRAY_SIZE
        ):
            return
        log_extensions = log_probability[parent] + log_pmf[point]
        log_probability = np.full(outcome_count, -np.inf)
        np.logaddexp.at(log_probability, outcome.ravel(), log_extensions)
        sums, maxima, counts = sums[first], maxima[first], counts[parent[first]]
        counts[np.arange(outcome_count), point[first]] += 1
        yield Outcomes(support, counts, log_probability - counts @ log_pmf)


def _enumerate_support(study: Study, args: Vector) -> FloatArray | None:
    """Return an integer grid that covers the support at all `args`, or None if it is too large."""
    kernel, grid = load_joint_density(study.declaration), np.empty((0, 1))
    for index in range(len(study.declaration.variables)):
        lower, upper = kernel.compute_support_bounds(index, *args, *grid[..., None])
        minimum, maximum = np.ceil(np.min(lower)), np.max(upper)
        if not (maximum - minimum) * grid.shape[1] < _MAX_SUPPORT_SIZE:
            return None
        axis = np.arange(minimum, np.floor(maximum) + 1)
        grid = np.vstack([grid.repeat(len(axis), 1), np.tile(axis, grid.shape[1])])
    return grid


def _tabulate_statistics(study: Study, support: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each point's terms in the statistics that are sums, and in those that are maxima.

    A minimum is the maximum of the negated terms. Without a usable sufficient statistic, the sums
    are the frequencies of the points.
    """
    declaration, point_count = study.declaration, support.shape[1]
    statistics = find_sufficient_statistics(declaration)
    # A custom estimator may depend on more than the sufficient statistic.
    methods = [estimator.method for estimator in study.estimators.values()]
    if (
        KernelName.CUSTOM_ESTIMATOR in methods
        or statistics is None
        or not all(isinstance(statistic, Reduction) for statistic in statistics)
    ):
        return np.eye(point_count), np.empty((point_count, 0))
    points = [
        dict(zip(declaration.data_symbols, [*values, *study.known], strict=True))
        for values in support.T
    ]

    def tabulate_terms(*reductions: type) -> FloatArray:
        terms = [
            (-1 if statistic.func is SampleMinimum else 1) * statistic.args[0]
            for statistic in statistics
            if statistic.func in reductions
        ]
        return np.array(
            [[float(evaluate_at_point(term, point)) for term in terms] for point in points]
        )

    return tabulate_terms(Total), tabulate_terms(SampleMinimum, SampleMaximum)
