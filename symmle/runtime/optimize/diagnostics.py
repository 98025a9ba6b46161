"""Error messages that say why an objective has no minimum."""

import numpy as np

from symmle.errors import DataError
from symmle.numerics.batch_operations import Vector
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.sample import Sample
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.kernel_names import KernelName
from symmle.runtime.objective.problem import Problem
from symmle.runtime.objective.terms import Term
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import DIVERGES, UNBOUNDED, UNDEFINED, Status

_MIN_MAGNITUDE, _MAX_MAGNITUDE = 1e-50, 1e50
"""Derivatives contain high powers of the data, which overflow or underflow outside this range."""


def explain_failure(problem: Problem, optimum: Optimum, objective: str, trend: str) -> str:
    """Return the message for one sample's failed `optimum`.

    `objective` names what was optimised, and `trend` is its verb: "rises" or "falls".
    """
    transform, status = problem.transform, Status(int(optimum.status))
    params, direction = transform.metadata.params, optimum.divergence_direction
    names = [param.name for param, sign in zip(params, direction, strict=True) if sign]
    names = names or [param.name for param in params]
    if (
        problem.plan.has_parameter_dependent_support
        and status is UNDEFINED
        and not transform.metadata.contains_extremes(optimum.theta, *transform.extremes)
    ):
        minimum, maximum = transform.extremes
        return (
            f"no value of {join_words(names)} was found at which the support contains all the"
            f" data, from {minimum:.10g} to {maximum:.10g}"
        )
    limits = _describe_limits(problem, optimum) if status in (DIVERGES, UNBOUNDED) else []
    return status.message.format(
        objective=objective,
        trend=trend,
        names=join_words(names),
        verb="be identified separately" if len(names) > 1 else "be identified",
        cause=join_words(limits) or f"{join_words(names)} approach a degenerate point",
    )


def _describe_limits(problem: Problem, optimum: Optimum) -> list[str]:
    """Return a phrase for each diverging parameter that names its limit."""
    phrases, params = [], problem.transform.metadata.params
    bounds = problem.transform.get_bounds([*map(np.float64, optimum.theta)])
    for param, sign, (lower, upper) in zip(
        params, optimum.divergence_direction, bounds, strict=True
    ):
        limit = upper if sign > 0 else lower
        if sign and np.isinf(limit):
            phrases.append(f"{param.name} runs to {'' if limit > 0 else 'minus '}infinity")
        elif sign:
            phrases.append(f"{param.name} tends to {limit:.10g}")
    return phrases


def check_observations_possible(kernels: KernelRegistry, dataset: Dataset, theta: Vector) -> None:
    """Raise `DataError` if some observations, but not all, have density 0 at `theta`.

    Such an observation lies in a gap of a fixed support, which the declared range cannot express.
    """
    variables, sample = dataset.metadata.variables, dataset.representative_sample
    if (
        dataset.plan.uses_support_constraints
        or not (variables and dataset.is_complete)
        or sample.is_large
    ):
        return
    rows = Sample([column[:, None] for column in sample.columns])
    points = [np.full(len(rows.columns[0]), value) for value in theta]
    values = Term(kernels[KernelName.LIKELIHOOD], rows).evaluate_objective(points)
    if np.any(values == np.inf) and np.any(values < np.inf):
        row = np.argmax(values == np.inf)
        pairs = zip(variables, sample.columns, strict=False)
        point = ", ".join(f"{variable.name} = {column[row]:.10g}" for variable, column in pairs)
        raise DataError(f"the density is 0 at {point}, for every parameter value that was tried")


def describe_extreme_magnitude(dataset: Dataset) -> str | None:
    """Return a message if the data are so large or small that no other diagnosis is reliable."""
    if not dataset.metadata.variables or not dataset.representative_sample.n:
        return None
    magnitude = np.abs(dataset.representative_sample.compute_extremes()).max()
    if magnitude > _MAX_MAGNITUDE or 0 < magnitude < _MIN_MAGNITUDE:
        return f"the data are of size {magnitude:.0e}, outside 1e-50 to 1e50; change their units"
    return None


def join_words(words: list[str]) -> str:
    """Return the words as an English list: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
