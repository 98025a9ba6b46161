"""Minima at which parameters lie on kinks of the prior, as under exp(-|θ|)."""

from itertools import product

import numpy as np

from symmle.numerics.batch_operations import Matrix, Value, Vector, choose_tree, is_any_true, where
from symmle.runtime.objective.problem import Problem
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import is_success

_PROBE_STEP = 1e-7
"""The step that tests a kink for a local minimum: relative above magnitude 1, absolute below."""


def minimize_at_kinks(problem: Problem, optimum: Optimum, start: Vector, kinks: Matrix) -> Optimum:
    """Return the best of `optimum` and the local minima with some parameters fixed at kinks.

    `kinks[i]` lists the kinks of parameter i. The free parameters are minimised from `start`.
    """
    for choice in product(*([None, *values] for values in kinks)):
        fixed = [index for index, kink in enumerate(choice) if kink is not None]
        if not fixed:
            continue
        restricted = problem.fix_parameters(fixed)
        theta = [t if kink is None else kink + 0 * t for t, kink in zip(start, choice, strict=True)]
        candidate = minimize_and_classify(restricted, restricted.transform.move_to_interior(theta))
        best_value = where(is_success(optimum.status), optimum.value, np.inf)
        is_better = is_success(candidate.status) & (candidate.value < best_value)
        for index in fixed if is_any_true(is_better) else ():
            is_better = is_better & _is_minimum_along(problem, candidate, index)
        optimum = choose_tree(is_better, candidate, optimum)
    return optimum


def _is_minimum_along(problem: Problem, candidate: Optimum, index: int) -> Value:
    """Return whether no small step in parameter `index` lowers the objective."""
    theta, step = list(candidate.theta), _PROBE_STEP * (1 + abs(candidate.theta[index]))
    is_minimum: Value = True
    for offset in step, -step:
        theta[index] = candidate.theta[index] + offset
        is_minimum = is_minimum & (problem.evaluate_objective(theta) >= candidate.value)
    return is_minimum
