"""The best local optimum of a smooth objective, by Newton's method from many starts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symmle.numerics.batch_operations import (
    Value,
    Vector,
    choose_tree,
    is_any_true,
    logical_not,
    map_leaves,
    maximum,
    take_rows,
    update_where,
    where,
)
from symmle.runtime.data.sample import BLOCK_SIZE, Sample
from symmle.runtime.objective.initial_values import generate_gap_starts, generate_scattered_starts
from symmle.runtime.objective.parameter_transform import ParameterTransform
from symmle.runtime.objective.problem import Problem
from symmle.runtime.optimize.identifiability import check_boundary_identifiability
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.log_margin import retry_in_log_margin
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import (
    BOUNDARY,
    DIVERGES,
    OK,
    UNDEFINED,
    UNIDENTIFIABLE,
    is_failure,
    is_success,
)
from symmle.runtime.optimize.subsampling import (
    build_subsample_problem,
    has_parameter_dependent_sums,
    refine_on_full_sample,
)
from symmle.runtime.optimize.tolerances import (
    DISTINCT_OPTIMUM_TOLERANCE,
    IMPROVEMENT_TOLERANCE,
    LIMIT_TOLERANCE,
    MAX_LIMIT_ROUNDING_ERROR,
)
from symmle.runtime.plan import Modality, ParameterRole, SolverPlan

SMALL_SAMPLE_SIZE_PER_PARAMETER = 10
"""With fewer observations per parameter, even a probably unimodal likelihood is searched."""
_MODERATE_SAMPLE_SIZE_PER_PARAMETER = 15
"""With fewer, it is searched if a log or logit coordinate has a standard error above 1."""
_MIN_SIGN_VARIANCE, _SIGN_SQUARED_Z_SCORE = 0.1, 9
"""An unbounded shape with a larger variance, within 3 standard errors of 0, may have a second
optimum of the opposite sign."""
_FAILURE_MERIT = 1e300
"""Above every objective value, and still finite when multiplied by a status code."""
_SCREENED_FRACTION = 0.6
"""Half of the runs start from points spread over this best fraction, to reach other basins."""
_SUBSAMPLE_SIZE, _THOROUGH_SUBSAMPLE_SIZE = 1024, 2048
"""A long sample is searched on a subsample, which must be larger to rank several optima."""
_MAX_SUBSAMPLE_DEFICIT, _MAX_SUBSAMPLE_CANDIDATES = 10, 3
"""The full sample may prefer an optimum whose subsample objective is this far above the best.
Each such candidate costs passes over the full sample, so only a few are refined."""
_THOROUGH_MODALITIES = Modality.MULTIMODAL, Modality.HIGHLY_MULTIMODAL


class SearchStrategy(NamedTuple):
    """The options of the global search that depend on the objective as well as on the model."""

    modality: Modality
    """That of the plan, unless truncation or a prior can add optima to the likelihood's."""
    accepts_limits: bool = True
    """A finite limit below every optimum means that there is no estimate."""

    @property
    def is_thorough(self) -> bool:
        return self.modality in _THOROUGH_MODALITIES


class MultistartOptions(NamedTuple):
    """The size of one round of multistart, for each sample."""

    screened_count: int
    """The number of starts at which the objective is evaluated."""
    run_count: int
    """The number of those from which Newton's method runs. It must be even."""
    generate_starts: Callable[[ParameterTransform, Sample, Vector, int], list[Value]] = (
        generate_scattered_starts
    )


THOROUGH_OPTIONS = MultistartOptions(128, 24)
_SURVEY_OPTIONS = MultistartOptions(32, 6)
_COVARIATE_OPTIONS = MultistartOptions(1024, 24)
_GAP_OPTIONS = MultistartOptions(512, 24, generate_gap_starts)


def minimize_with_multistart(
    problem: Problem, start: Vector, sample: Sample, strategy: SearchStrategy
) -> Optimum:
    """Minimise from `start`, and from more starts for each sample that may have a better optimum.

    `sample` has one representative value of each observation, from which starts are generated. A
    long sample is searched on a subsample.
    """
    is_long = sample.is_large or (
        strategy.is_thorough and not sample.is_batched and sample.shape[-1] > BLOCK_SIZE
    )
    if is_long and has_parameter_dependent_sums(problem):
        optimum = _minimize_with_subsample(problem, start, sample, strategy)
        if optimum.status != UNDEFINED:
            return optimum
    optimum = _minimize_from_start(problem, start, sample)
    if problem.plan.uses_global_search:
        return _search_where_needed(problem, optimum, sample, strategy)
    return optimum


def is_finite_limit(optimum: Optimum) -> Value:
    """Return whether a run that found no optimum converged in value."""
    has_converged = (optimum.status == DIVERGES) | (optimum.status == UNIDENTIFIABLE)
    return has_converged & (optimum.rounding_error < MAX_LIMIT_ROUNDING_ERROR)


def compute_merit(optimum: Optimum, accepts_limits: bool) -> Value:
    """Return a key that sorts results from best to worst.

    Failures come last, in the order of their status, except finite limits if `accepts_limits`.
    """
    is_limit = accepts_limits & is_finite_limit(optimum)
    failure_merit = where(
        is_limit, optimum.value + LIMIT_TOLERANCE, _FAILURE_MERIT * (1.0 + optimum.status)
    )
    return where(is_success(optimum.status), optimum.value, failure_merit)


def list_local_optima(problem: Problem, best: Vector, sample: Sample) -> Optimum:
    """Return equally many multistart results for each sample in turn, whose optimum is `best`."""
    is_thorough = SearchStrategy(problem.plan.modality).is_thorough
    options = _select_thorough_options(problem.plan) if is_thorough else _SURVEY_OPTIONS
    if (
        sample.is_batched
        or sample.shape[-1] <= BLOCK_SIZE
        or not has_parameter_dependent_sums(problem)
    ):
        return run_multistart(problem, best, sample, options)
    subproblem = build_subsample_problem(problem, _THOROUGH_SUBSAMPLE_SIZE)
    subsample = sample.take_subsample(_THOROUGH_SUBSAMPLE_SIZE)
    pilot = minimize_and_classify(subproblem, best)
    candidates = _find_subsample_candidates(subproblem, pilot, subsample, options)
    optima = [refine_on_full_sample(problem, candidate) for candidate in candidates]
    optima = optima or [minimize_and_classify(problem, best, max_iterations=0)]
    stacked: Optimum = map_leaves(lambda *leaves: np.array(leaves), *optima)
    return stacked


def run_multistart(
    problem: Problem, theta: Vector, sample: Sample, options: MultistartOptions
) -> Optimum:
    """Screen generated starts by value, and minimise from the best and from some of the others.

    Fixed parameters keep their values in `theta`. The result is a batch with `options.run_count`
    consecutive rows for each sample.
    """
    count, half = options.screened_count, options.run_count // 2
    sample_indices = np.arange(np.size(theta[0]))
    repeated = problem.select_samples(np.repeat(sample_indices, count))
    starts = repeated.eliminate_parameters(
        options.generate_starts(repeated.transform, sample, theta, count)
    )
    order = np.argsort(repeated.evaluate_objective(starts).reshape(-1, count), kind="stable")
    ranks = np.r_[:half, np.linspace(half + 1, count * _SCREENED_FRACTION, half).astype(int)]
    rows = (order[:, ranks] + count * sample_indices[:, None]).ravel()
    return minimize_and_classify(repeated.select_samples(rows), take_rows(starts, rows))


def has_distinct_optima(best: Optimum, runs: Optimum) -> Value:
    """Return whether, for each sample, one of the multistart `runs` found an optimum not `best`."""
    values = np.where(is_success(runs.status), runs.value, np.nan).reshape(np.size(best.value), -1)
    is_distinct = abs(values.T - best.value) > DISTINCT_OPTIMUM_TOLERANCE
    return is_distinct.any(axis=0).reshape(np.shape(best.value))[()]


def _minimize_from_start(problem: Problem, start: Vector, sample: Sample) -> Optimum:
    optimum = minimize_and_classify(problem, start)
    if problem.plan.has_parameter_dependent_support:
        return retry_in_log_margin(problem, sample, optimum)
    return optimum


def _minimize_with_subsample(
    problem: Problem, start: Vector, sample: Sample, strategy: SearchStrategy
) -> Optimum:
    """Refine a subsample's best optimum, and any others that the full sample may prefer."""
    size = _THOROUGH_SUBSAMPLE_SIZE if strategy.is_thorough else _SUBSAMPLE_SIZE
    subproblem, subsample = build_subsample_problem(problem, size), sample.take_subsample(size)
    pilot = minimize_with_multistart(subproblem, start, subsample, strategy)
    candidates = [pilot] if is_success(pilot.status) else []
    if problem.plan.uses_global_search and strategy.is_thorough:
        candidates += _find_subsample_candidates(subproblem, pilot, subsample, THOROUGH_OPTIONS)
    optima = [refine_on_full_sample(problem, candidate) for candidate in candidates]
    if all(optimum.status > DIVERGES for optimum in optima) or is_failure(pilot.status):
        optima.append(_minimize_from_start(problem, start, sample))
    return min(optima, key=lambda optimum: compute_merit(optimum, strategy.accepts_limits))


def _find_subsample_candidates(
    subproblem: Problem, best: Optimum, subsample: Sample, options: MultistartOptions
) -> list[Optimum]:
    """Return the other optima of a subsampled problem that the full sample may prefer to `best`."""
    runs = run_multistart(subproblem, best.theta, subsample, options)
    # Rounding merges the runs that reached the same optimum.
    deficits = ((runs.value - best.value) * subsample.n / subproblem.n).round(4)
    is_close = (deficits != 0) & (deficits < _MAX_SUBSAMPLE_DEFICIT)
    rows = np.flatnonzero(is_success(runs.status) & is_close)
    distinct_rows = rows[np.unique(deficits[rows], return_index=True)[1]]
    return [take_rows(runs, row) for row in distinct_rows[:_MAX_SUBSAMPLE_CANDIDATES]]


def _select_thorough_options(plan: SolverPlan) -> MultistartOptions:
    return _COVARIATE_OPTIONS if plan.uses_start_rescaling else THOROUGH_OPTIONS


def _search_where_needed(
    problem: Problem, optimum: Optimum, sample: Sample, strategy: SearchStrategy
) -> Optimum:
    def search_rows(rows: Value) -> Optimum:
        selected = sample if rows is None else sample.select_rows(rows)
        return _search_globally(
            problem.select_samples(rows), take_rows(optimum, rows), selected, strategy
        )

    is_needed = strategy.is_thorough or _needs_search(problem, optimum, strategy)
    if sample.is_batched:
        is_needed = np.broadcast_to(is_needed, sample.shape[:1])
    return update_where(optimum, is_needed, search_rows)


def _needs_search(problem: Problem, optimum: Optimum, strategy: SearchStrategy) -> Value:
    """Return whether the first result of an objective that seldom has two optima is suspect."""
    if strategy.modality is Modality.UNIMODAL:
        return optimum.status > (DIVERGES if strategy.accepts_limits else BOUNDARY)
    # Where a second optimum exists, the first is usually far from its quadratic approximation.
    size_per_parameter = problem.n / len(optimum.theta)
    is_suspect = (
        (optimum.status != OK)
        | logical_not(optimum.converged_quadratically)
        | (size_per_parameter < SMALL_SAMPLE_SIZE_PER_PARAMETER)
    )
    is_moderate = size_per_parameter < _MODERATE_SAMPLE_SIZE_PER_PARAMETER
    if is_any_true(is_moderate):
        scales, _ = problem.transform.compute_scales(optimum.theta)
        for i in problem.bounded_indices:
            is_suspect = is_suspect | is_moderate & (optimum.cov[i][i] > scales[i] * scales[i])
    for i, role in enumerate(problem.plan.parameter_roles):
        if role is ParameterRole.SHAPE and i not in problem.bounded_indices:
            sign_variance = np.square(optimum.theta[i]) / _SIGN_SQUARED_Z_SCORE
            is_suspect = is_suspect | (
                optimum.cov[i][i] > maximum(_MIN_SIGN_VARIANCE, sign_variance)
            )
    return is_suspect


def _search_globally(
    problem: Problem, incumbent: Optimum, sample: Sample, strategy: SearchStrategy
) -> Optimum:
    """Run a thorough search if the strategy asks for one, or if a survey finds several optima."""

    def run_round(
        rows: Value, best: Optimum, options: MultistartOptions
    ) -> tuple[Optimum, Optimum]:
        """Return the best result after one round of multistart, and all the runs."""
        selected = sample if rows is None else sample.select_rows(rows)
        runs = run_multistart(problem.select_samples(rows), best.theta, selected, options)
        merits = compute_merit(runs, strategy.accepts_limits)
        offsets = merits.reshape(-1, options.run_count).argmin(axis=1)
        best_rows = offsets + options.run_count * np.arange(len(offsets))
        best_rows = best_rows if sample.is_batched else best_rows[0]
        threshold = compute_merit(best, strategy.accepts_limits) - IMPROVEMENT_TOLERANCE
        best = choose_tree(merits[best_rows] < threshold, take_rows(runs, best_rows), best)
        return check_boundary_identifiability(best, runs), runs

    thorough_options = _select_thorough_options(problem.plan)
    if strategy.is_thorough:
        best, _ = run_round(None, incumbent, thorough_options)
        return run_round(None, best, _GAP_OPTIONS)[0] if problem.plan.gap_search_indices else best
    best, runs = run_round(None, incumbent, _SURVEY_OPTIONS)
    return update_where(
        best,
        has_distinct_optima(incumbent, runs),
        lambda rows: run_round(rows, take_rows(best, rows), thorough_options)[0],
    )
