"""Parameters whose MLE is a function of the sample's minimum, maximum or median."""

import numpy as np

from symmle.numerics.batch_operations import EPSILON, Value, Vector, is_all_true
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.sample import Sample
from symmle.runtime.optimize.tolerances import VALUE_EPSILONS


def estimate_from_order_statistics(dataset: Dataset) -> dict[int, Value]:
    """Return the MLE of each of the plan's `order_statistic_indices`, for complete data."""
    plan, sample = dataset.plan, dataset.representative_sample

    def evaluate_estimates(median: Value) -> dict[int, Value]:
        values = dataset.metadata.compute_order_statistic_estimates(*dataset.extremes, median)
        return dict(zip(plan.order_statistic_indices, values, strict=True))

    median = sample.compute_median() if plan.has_kinks else None
    estimates = evaluate_estimates(median)
    for i in plan.kink_indices:
        if i not in estimates or all(
            is_all_true(evaluate_estimates(x)[i] == x) for x in (median, *dataset.extremes)
        ):
            continue
        # The midpoint of an even sample's median is taken on the parameter's own scale.
        transformed = evaluate_estimates(np.asarray(sample.columns[0], float).T)[i]
        if np.ndim(transformed) == np.ndim(sample.columns[0]):  # Otherwise it uses no median.
            estimates[i] = Sample([transformed.T], sample.weights).compute_median()
    return estimates


def is_outside_bounds(dataset: Dataset, params: Vector, estimates: dict[int, Value]) -> Value:
    """Return whether any of `estimates` violates its bounds at `params` by more than rounding."""
    minimum, maximum = dataset.extremes
    slack = VALUE_EPSILONS * EPSILON * (abs(minimum) + abs(maximum))
    bounds = dataset.metadata.compute_bounds(params, minimum + slack, maximum - slack)
    is_outside: Value = False
    for i, estimate in estimates.items():
        (lower, upper), slack = bounds[i], VALUE_EPSILONS * EPSILON * abs(estimate)
        is_outside = is_outside | (estimate + slack < lower) | (estimate - slack > upper)
    return is_outside
