"""Fits of trial samples, which show whether a likelihood tends to have several optima or limits.

Without this test, most fits would spend nearly all their time searching for a second optimum that
does not exist. Each function takes the model's declaration, metadata, provisional plan, compiled
density (None unless it has one variable) and likelihood kernel.
"""

from functools import lru_cache
from itertools import compress

import numpy as np

from symmle.declaration.declaration import Declaration
from symmle.numerics.batch_operations import take_rows
from symmle.numerics.random_variates.univariate import compute_quantiles, estimate_quantiles
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.sample import Sample
from symmle.runtime.distribution.density import Density
from symmle.runtime.kernel import Kernel
from symmle.runtime.metadata import ModelMetadata
from symmle.runtime.objective.initial_values import compute_initial_point
from symmle.runtime.objective.likelihood import build_problem
from symmle.runtime.objective.problem import Problem
from symmle.runtime.objective.terms import Term
from symmle.runtime.optimize.limit_search import follow_paths, list_directions
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.multistart import THOROUGH_OPTIONS, has_distinct_optima, run_multistart
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import OK, is_success
from symmle.runtime.optimize.tolerances import RELIABLE_ROUNDING_ERROR
from symmle.runtime.plan import Direction, SolverPlan

_SAMPLE_COUNT, _SAMPLE_SIZE = 12, 60
"""The trial samples are fitted as one batch, which must stay a small part of a first fit."""
_LIMIT_SAMPLE_SIZE = 24
"""Limits above a local maximum are most common in small samples."""
_MIN_FITTED_COUNT = _SAMPLE_COUNT // 4
"""Fewer successful fits are too little evidence to exclude a direction."""
_SKEW_EXPONENTS = (1, 0.4, 2)
"""Uniform levels are raised to these powers in turn, so that most samples are misspecified."""


@np.errstate(all="ignore")
def detect_multiple_optima(
    declaration: Declaration,
    metadata: ModelMetadata,
    plan: SolverPlan,
    density: Density | None,
    likelihood: Kernel,
) -> bool:
    """Return whether multistart finds a second optimum in a trial sample, or none can be drawn."""
    if _has_closed_form(metadata, likelihood) or not _is_smooth(plan, likelihood):
        return False
    if density is None or declaration.defective:  # No trial samples of finite values can be drawn.
        return True
    samples = _draw_trial_samples(declaration, density)
    problem, optimum = _fit_trial_samples(metadata, plan, likelihood, samples)
    runs = run_multistart(problem, optimum.theta, samples, THOROUGH_OPTIONS)
    if plan.has_parameter_dependent_support:
        # Near an end of the support, runs stall at inexact values, which are not distinct optima.
        # A fit whose first run ends there is searched in any case.
        optimum = optimum._replace(value=np.where(optimum.status == OK, optimum.value, np.nan))
        is_reliable = runs.rounding_error < RELIABLE_ROUNDING_ERROR
        runs = runs._replace(value=np.where(is_reliable, runs.value, np.nan))
    return bool(has_distinct_optima(optimum, runs).any())


@np.errstate(all="ignore")
def detect_limit_directions(
    declaration: Declaration,
    metadata: ModelMetadata,
    plan: SolverPlan,
    density: Density | None,
    likelihood: Kernel,
) -> tuple[Direction, ...]:
    """Return the directions along which a trial sample's profile likelihood falls and rises again.

    If trial samples cannot be drawn or fitted, return every direction.
    """
    directions = tuple(list_directions(plan))
    if not directions or _has_closed_form(metadata, likelihood):
        return ()
    if density is None or declaration.defective or not _is_smooth(plan, likelihood):
        return directions
    samples = _draw_trial_samples(declaration, density).select_rows(np.s_[:, :_LIMIT_SAMPLE_SIZE])
    problem, optimum = _fit_trial_samples(metadata, plan, likelihood, samples)
    fitted_rows = np.flatnonzero(is_success(np.broadcast_to(optimum.status, _SAMPLE_COUNT)))
    if len(fitted_rows) < _MIN_FITTED_COUNT:
        return directions
    rows = fitted_rows.repeat(len(directions))
    indices, signs = np.tile(directions, (len(fitted_rows), 1)).T
    paths = follow_paths(problem.select_samples(rows), take_rows(optimum, rows), indices, signs)
    has_valley = map(np.any, paths.has_valley.reshape(len(fitted_rows), -1).T)
    return tuple(compress(directions, has_valley))


def _has_closed_form(metadata: ModelMetadata, likelihood: Kernel) -> bool:
    return len(likelihood.eliminated_indices) == len(metadata.params)


def _is_smooth(plan: SolverPlan, likelihood: Kernel) -> bool:
    """Return whether Newton's method, with exact derivatives, optimises every parameter."""
    has_special_parameters = plan.nonsmooth_indices or plan.order_statistic_indices
    return not has_special_parameters and likelihood.evaluate_derivatives is not None


def _fit_trial_samples(
    metadata: ModelMetadata, plan: SolverPlan, likelihood: Kernel, samples: Sample
) -> tuple[Problem, Optimum]:
    dataset = Dataset(metadata, plan, samples, is_censored=False, is_left_truncated=False)
    problem = build_problem(dataset, [Term(likelihood, samples)])
    start = compute_initial_point(metadata, plan, samples)
    start = [np.full(_SAMPLE_COUNT, value, float) for value in start]
    return problem, minimize_and_classify(problem, problem.transform.move_to_interior(start))


@lru_cache(maxsize=1)
def _draw_trial_samples(declaration: Declaration, density: Density) -> Sample:
    """Return a batch with one sample from each of several points of the parameter space."""
    rng, points = np.random.default_rng(0), declaration.parameter_region.points
    theta = [
        np.array([[float(point[param])] for point in points[:_SAMPLE_COUNT]])
        for param in declaration.params
    ]
    rows = [points[i % len(points)] for i in range(_SAMPLE_SIZE)]
    known = [
        np.tile([float(row[symbol]) for row in rows], (_SAMPLE_COUNT, 1))
        for symbol in declaration.known
    ]
    exponents = np.resize(_SKEW_EXPONENTS, (_SAMPLE_COUNT, 1))
    levels, args = rng.random((_SAMPLE_COUNT, _SAMPLE_SIZE)) ** exponents, [*theta, *known]
    # With known values each row has its own distribution, and exact quantiles would take seconds.
    invert_cdf = estimate_quantiles if known else compute_quantiles
    x = invert_cdf(density.log_density, levels, args=args, **density.get_quadrature_range(args))
    return Sample([x, *known])
