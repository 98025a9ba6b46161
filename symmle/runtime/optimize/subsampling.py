"""The optimum of a long sample in about two passes, with Newton's method run on a subsample."""

from operator import add
from typing import NamedTuple

import numpy as np

from symmle.numerics.batch_operations import Matrix, Value, Vector
from symmle.numerics.linear_algebra import compute_inner_product
from symmle.runtime.data.sample import BLOCK_SIZE
from symmle.runtime.objective.problem import Problem
from symmle.runtime.objective.terms import Derivatives, SinglePrecisionTerm, Term
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import BOUNDARY, is_failure, is_success

_MAX_PASS_COUNT = 4
"""If this many corrections do not converge, Newton's method runs on the full sample."""
_MAX_SURROGATE_ITERATIONS = 40
"""Each run starts close to its optimum, so one that takes longer has failed."""
_INTERIOR_STEP = 20.0
"""A step in log or logit coordinates that undoes most of `BOUNDARY_DISTANCE_FRACTION`."""
_SINGLE_PRECISION_DECREMENT = 1e-10
"""Single precision is used if its error at the optimum has a smaller decrement per observation."""
_CONVERGED_DECREMENT = 1e-9
"""A correction with a smaller decrement per observation leaves a negligible third-order error."""


class QuadraticTerm(NamedTuple):
    """The summand that has this value, gradient and Hessian at `centre`, and is quadratic."""

    centre: Vector
    constant: Value
    gradient: Vector
    hessian: Matrix
    is_differentiable: bool = True

    def select_samples(self, rows: Value) -> "QuadraticTerm":
        return self

    def evaluate_objective(self, theta: Vector) -> Value:
        return self.evaluate_derivatives(theta)[0]

    def evaluate_derivatives(self, theta: Vector) -> Derivatives:
        step = [value - centre for value, centre in zip(theta, self.centre, strict=True)]
        gradient_change = [compute_inner_product(row, step) for row in self.hessian]
        value = (
            self.constant
            + compute_inner_product(self.gradient, step)
            + compute_inner_product(gradient_change, step) / 2
        )
        return value, [*map(add, self.gradient, gradient_change)], self.hessian, [0.0] * len(step)


def has_parameter_dependent_sums(problem: Problem) -> bool:
    """Return whether each evaluation passes over the data, so that subsampling saves time."""
    return any(isinstance(term, Term) and term.kernel.compute_output_sums for term in problem.terms)


def build_subsample_problem(problem: Problem, size: int) -> Problem:
    """Return an estimate of the objective from about `size` observations of each term."""
    terms = list(problem.terms)
    for i, term in enumerate(terms):
        if isinstance(term, Term):
            subsample = term.sample.take_subsample(size)
            terms[i] = Term(term.kernel, subsample, term.scale * term.n / subsample.n)
    return Problem(terms, problem.transform, problem.n).replace_transform(problem.transform)


def refine_on_full_sample(problem: Problem, pilot: Optimum) -> Optimum:
    """Return the optimum of `problem` near `pilot`, the optimum of a subsample.

    Each pass over the full sample measures, to second order, how its objective differs from a
    subsample's. With that difference added, the subsample's objective is wrong only in its third
    derivatives, and in those only by sampling error. So its optimum is accepted once a correction
    barely moves it. The first pass need only come close, which single precision does in half the
    time.
    """
    surrogate = build_subsample_problem(problem, BLOCK_SIZE)

    def compute_start(optimum: Optimum) -> Vector:
        """Move into the interior: the log and logit transforms are singular on the boundary."""
        if optimum.status != BOUNDARY:
            return optimum.theta
        direction = optimum.divergence_direction
        return problem.transform.apply_step(optimum.theta, direction, -_INTERIOR_STEP)

    def minimize_corrected(centre: Optimum, full: Derivatives, partial: Derivatives) -> Optimum:
        difference = [np.subtract(a, b).tolist() for a, b in zip(full[:3], partial, strict=False)]
        corrected = surrogate.add_term(QuadraticTerm(centre.theta, *difference))
        return minimize_and_classify(corrected, compute_start(centre), _MAX_SURROGATE_ITERATIONS)

    optimum = minimize_and_classify(surrogate, compute_start(pilot), _MAX_SURROGATE_ITERATIONS)
    if (
        any(isinstance(t, Term) and t.kernel.compute_derivative_sums for t in problem.terms)
        and all(term.is_differentiable for term in problem.terms)
        and is_success(optimum.status)
    ):
        partial = _evaluate_in_single_precision(surrogate, optimum.theta)
        decrement: Value = partial[1] @ np.nan_to_num(optimum.cov) @ partial[1]
        if decrement < _SINGLE_PRECISION_DECREMENT * problem.n:
            full = _evaluate_in_single_precision(problem, optimum.theta)
            candidate = minimize_corrected(optimum, full, partial)
            optimum = candidate if is_success(candidate.status) else optimum
    for _ in range(_MAX_PASS_COUNT):
        if is_failure(optimum.status):
            break
        pilot, full = optimum, problem.evaluate_derivatives(optimum.theta)
        optimum = minimize_corrected(pilot, full, surrogate.evaluate_derivatives(pilot.theta))
        step = np.subtract(optimum.theta, pilot.theta)
        decrement = abs(step @ np.nan_to_num(full[2]) @ step)
        if is_success(optimum.status) and decrement < _CONVERGED_DECREMENT * problem.n:
            return optimum
    return minimize_and_classify(problem, compute_start(pilot))


def _evaluate_in_single_precision(problem: Problem, theta: Vector) -> Derivatives:
    terms = [
        SinglePrecisionTerm(term) if isinstance(term, Term) else term for term in problem.terms
    ]
    return Problem(terms, problem.transform, problem.n).evaluate_derivatives(theta)
