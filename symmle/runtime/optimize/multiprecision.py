"""Rerun the solver on mpmath numbers, for optima that double precision cannot resolve."""

import copy
import importlib.util
from functools import partial
from typing import Any

import numpy as np

from symmle.numerics.batch_operations import (
    Value,
    Vector,
    is_all_true,
    logical_not,
    map_leaves,
    map_rows,
    take_rows,
    update_where,
    where,
)
from symmle.runtime.data.sample import Sample
from symmle.runtime.function_table import (
    MULTIPRECISION_DIGITS,
    bind_mpmath_functions,
    get_mpmath_context,
)
from symmle.runtime.kernel import Kernel
from symmle.runtime.objective.problem import NewtonIterate, Problem
from symmle.runtime.objective.terms import Term
from symmle.runtime.optimize.identifiability import check_identifiability
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import (
    BOUNDARY,
    DIVERGES,
    IMPRECISE,
    OK,
    UNBOUNDED,
    UNDEFINED,
    UNIDENTIFIABLE,
    is_success,
)

# Thresholds on `Optimum.rounding_error`, the relative error that rounding leaves in the covariance.
_NEGLIGIBLE_ERROR = 1e-10
_MAX_SUCCESS_ERROR = 2e-7
"""An optimum with a larger error is recomputed."""
_MAX_FAILURE_ERROR = 1e-5
"""A failure with a larger error is recomputed, since rounding may have caused it."""
_MAX_USABLE_ERROR = 1e-3
"""An optimum with a larger error is not reported as one."""
_MAX_CONDITION_NUMBER = 1e29
"""The data are doubles, so an optimum that amplifies rounding by more depends on their last bit."""

_MAX_OBSERVATIONS = 2_000
"""The most distinct observations that mpmath can sum at every iterate in acceptable time."""
_MAX_SUFFICIENT_OBSERVATIONS = 50_000
"""The same limit for a kernel with sufficient statistics, which sums the observations once."""
_MIN_ITERATIONS, _MAX_ITERATIONS, _OBSERVATION_BUDGET = 8, 60, 4000
"""Between these limits, the iteration count is the budget divided by the sample size."""
_MAX_SUFFICIENT_ITERATIONS = 200
_DIVERGENT_LOG_MAGNITUDE = 40
"""A bounded parameter whose logarithm exceeds this in magnitude is taken to diverge."""
_MIN_IMPROVEMENT = 1e-6
"""A smaller decrease of the objective does not justify replacing a diagnosis."""


class MultiprecisionProblem(Problem):
    """A problem on mpmath numbers, which raise on a division by zero where NumPy gives NaN."""

    epsilon = 10.0 ** (5 - MULTIPRECISION_DIGITS)
    pivot_tolerance = 256 * epsilon

    @staticmethod
    def to_scalar(value: Any) -> Any:
        return get_mpmath_context().mpf(value)

    def evaluate_iterate(self, theta: Vector) -> NewtonIterate:
        try:
            return self._evaluate_iterate(self.to_scalars(theta))
        except ZeroDivisionError:
            nans = self.to_scalars([np.nan] * len(theta))
            return NewtonIterate(
                nans, np.inf, [nans] * len(theta), nans, nans, np.nan, np.nan, np.nan
            )

    def evaluate_objective(self, theta: Vector) -> Value:
        try:
            return super().evaluate_objective(theta)
        except ZeroDivisionError:
            return np.inf


def refine_with_multiprecision(problem: Problem, optimum: Optimum) -> Optimum:
    """Return `optimum`, recomputed for each sample whose result rounding may have decided."""
    if is_all_true(optimum.rounding_error < _NEGLIGIBLE_ERROR):
        return optimum

    def check_samples(rows: Value) -> Optimum:
        return check_identifiability(problem.select_samples(rows), take_rows(optimum, rows))

    error = optimum.rounding_error
    is_ill_conditioned = (error > _NEGLIGIBLE_ERROR) & (error < _MAX_FAILURE_ERROR)
    optimum = update_where(optimum, (optimum.status == OK) & is_ill_conditioned, check_samples)
    has_sufficient_statistics = all(
        isinstance(term, Term) and term.kernel.compute_output_sums is None for term in problem.terms
    )
    tolerance = where(is_success(optimum.status), _MAX_SUCCESS_ERROR, _MAX_FAILURE_ERROR)
    needs_refinement = (
        logical_not(optimum.rounding_error < tolerance)
        & (optimum.status != UNDEFINED)
        & ((optimum.status != DIVERGES) | has_sufficient_statistics)
    )

    def refine_sample(row: Value) -> Optimum:
        sample_optimum = take_rows(optimum, row)
        return _refine_optimum(
            problem.select_samples(row), sample_optimum, has_sufficient_statistics
        )

    return update_where(optimum, needs_refinement, partial(map_rows, refine_sample))


def convert_to_multiprecision(problem: Problem) -> Problem | None:
    """Return a single sample's `problem` on mpmath numbers.

    Returns None if the sample is too long, if a term contains a quadrature or has no closed-form
    derivatives, or in an export that runs without mpmath.
    """
    terms = [
        _merge_duplicates(term)
        for term in problem.terms
        if isinstance(term, Term) and term.is_differentiable
    ]
    cost = sum(
        term.sample.shape[-1]
        / (_MAX_OBSERVATIONS if term.kernel.compute_output_sums else _MAX_SUFFICIENT_OBSERVATIONS)
        for term in terms
    )
    if len(terms) < len(problem.terms) or cost > 1 or not importlib.util.find_spec("mpmath"):
        return None
    # The bounds and the support are functions of the parameters too.
    metadata = bind_mpmath_functions(problem.transform.metadata)
    kernels = [kernel for term in terms if (kernel := bind_mpmath_functions(term.kernel))]
    if metadata is None or len(kernels) < len(terms):
        return None
    transform = copy.copy(problem.transform)
    transform.metadata = metadata
    converted = MultiprecisionProblem([*map(_convert_term, terms, kernels)], transform, problem.n)
    return converted.replace_transform(transform)


def round_to_doubles(optimum: Optimum) -> Optimum:
    """Return a multiprecision `optimum` with Python floats in place of its mpmath numbers."""
    rounded: Optimum = map_leaves(float, optimum)
    return rounded._replace(status=int(optimum.status))


def _refine_optimum(problem: Problem, optimum: Optimum, has_sufficient_statistics: bool) -> Optimum:
    """Return the multiprecision result for one sample, or `optimum` if that is more reliable."""
    if converted := convert_to_multiprecision(problem):
        iteration_limit = _MAX_SUFFICIENT_ITERATIONS
        if not has_sufficient_statistics:
            iteration_limit = min(_MAX_ITERATIONS, int(_OBSERVATION_BUDGET / problem.n))
            iteration_limit = max(_MIN_ITERATIONS, iteration_limit)
        start = [*map(float, optimum.theta)]
        refined = round_to_doubles(minimize_and_classify(converted, start, iteration_limit))
        if _is_unresolved(refined):
            # An optimum that moves outwards with every added digit is an artefact of rounding.
            direction = [
                np.sign(size)
                * (abs(size) > _DIVERGENT_LOG_MAGNITUDE and i in problem.bounded_indices)
                for i, size in enumerate(np.log(np.abs(refined.theta)))
            ]
            refined = refined._replace(status=UNBOUNDED, divergence_direction=direction)
        is_spurious = (
            is_success(refined.status)
            and refined.rounding_error > _MAX_CONDITION_NUMBER * converted.epsilon
        )
        is_flat = refined.status == UNBOUNDED and refined.value > optimum.value - _MIN_IMPROVEMENT
        if (is_spurious or is_flat) and optimum.status in (UNBOUNDED, UNIDENTIFIABLE):
            return optimum
        if is_success(refined.status) or (
            optimum.status != BOUNDARY and refined.status != UNDEFINED
        ):
            return refined
    return optimum._replace(status=IMPRECISE) if _is_unresolved(optimum) else optimum


def _is_unresolved(optimum: Optimum) -> bool:
    return bool(is_success(optimum.status) and not optimum.rounding_error < _MAX_USABLE_ERROR)


def _merge_duplicates(term: Term) -> Term:
    """Return `term` on its distinct observations, each weighted by its count."""
    if not term.sample.columns or term.sample.is_large:
        return term
    columns, indices = np.unique(term.sample.columns, axis=1, return_inverse=True)
    counts = np.bincount(indices.ravel(), term.sample.weights_or_ones)
    return Term(term.kernel, Sample([*columns], counts), term.scale)


def _convert_term(term: Term, kernel: Kernel) -> Term:
    """Return `term` with the multiprecision `kernel`, and its sample in mpmath numbers."""
    convert = np.frompyfunc(get_mpmath_context().mpf, 1, 1)
    sample = Sample(term.sample.columns, term.sample.weights)
    sample.columns = [convert(column) for column in sample.columns]
    sample.weights = convert(term.sample.weights_or_ones.astype(float))
    sample.n = sample.weights.sum()
    return Term(kernel, sample, term.scale)
