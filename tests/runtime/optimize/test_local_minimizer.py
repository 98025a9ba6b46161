"""The status, covariance and message of a local minimisation, and multistart on top of it."""

import numpy as np
import pytest
from pytest import approx

from symmle.runtime.data.sample import Sample
from symmle.runtime.optimize.diagnostics import explain_failure
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.multistart import SearchStrategy, minimize_with_multistart
from symmle.runtime.optimize.status import Status
from symmle.runtime.plan import Modality
from tests.runtime.optimize.analytic_problems import (
    POSITIVE,
    REAL,
    UNIT,
    build_problem,
    evaluate_binomial,
    evaluate_double_well,
    evaluate_negative_log,
    evaluate_poisson,
    evaluate_quadratic,
    evaluate_reciprocal,
    evaluate_squared_sum,
)


def test_covariance_is_inverse_hessian():
    optimum = minimize_and_classify(build_problem(evaluate_quadratic, [REAL, REAL]), [0.0, 0.0])
    assert optimum.status is Status.OK
    assert np.array(optimum.cov) == approx(np.array([[2, -1], [-1, 4]]) / 7)


def test_fixed_parameter_keeps_its_value_and_has_no_variance():
    problem = build_problem(evaluate_quadratic, [REAL, REAL])
    problem = problem.replace_transform(problem.transform.fix_parameters(frozenset([1])))
    optimum = minimize_and_classify(problem, [5.0, 2.0])
    assert optimum.params == approx([0, 2])
    assert optimum.cov[0][0] == approx(1 / 4) and np.isnan(optimum.cov[1][1])


@pytest.mark.parametrize(("successes", "failures", "bound"), [(0.0, 5.0, 0.0), (5.0, 0.0, 1.0)])
def test_boundary_optimum_is_exact(successes, failures, bound):
    problem = build_problem(evaluate_binomial, [UNIT], successes, failures)
    optimum = minimize_and_classify(problem, [0.5])
    assert (optimum.status, optimum.params) == (Status.BOUNDARY, [bound])
    assert 0 < optimum.theta[0] < 1 and np.isnan(optimum.cov[0][0])


def test_free_parameter_is_optimised_on_boundary():
    optimum = minimize_and_classify(build_problem(evaluate_quadratic, [REAL, POSITIVE]), [3.0, 1.0])
    assert optimum.status is Status.BOUNDARY
    assert optimum.params == [approx(0.5), 0.0]
    assert optimum.cov[0][0] == approx(1 / 4)


@pytest.mark.parametrize(
    ("function", "domains", "start", "status", "message"),
    [
        (
            evaluate_reciprocal,
            [POSITIVE],
            [1.0],
            Status.DIVERGES,
            "f falls towards a limit as a runs to infinity",
        ),
        (
            evaluate_negative_log,
            [POSITIVE],
            [1.0],
            Status.UNBOUNDED,
            "f falls without bound as a runs to infinity",
        ),
        (
            evaluate_squared_sum,
            [REAL, REAL],
            [3.0, 1.0],
            Status.UNIDENTIFIABLE,
            "a and b cannot be identified separately",
        ),
        (
            evaluate_negative_log,
            [REAL],
            [-1.0],
            Status.UNDEFINED,
            "f is not finite at any value of a",
        ),
    ],
)
def test_failure_is_classified_and_explained(function, domains, start, status, message):
    problem = build_problem(function, domains)
    optimum = minimize_and_classify(problem, start)
    assert optimum.status is status
    assert explain_failure(problem, optimum, "f", "falls").startswith(message)


def test_batch_mixes_interior_and_boundary_optima():
    counts = np.array([2.0, 0.0, 7.0])
    problem = build_problem(evaluate_poisson, [POSITIVE], counts)
    optimum = minimize_and_classify(problem, [np.ones(3)])
    assert optimum.status.tolist() == [Status.OK, Status.BOUNDARY, Status.OK]
    assert optimum.params[0] == approx(counts, rel=1e-12, abs=0)
    assert optimum.cov[0][0] == approx([2, np.nan, 7], nan_ok=True, rel=1e-6)


@pytest.mark.parametrize(
    ("modality", "uses_global_search", "expected"),
    [
        (Modality.MULTIMODAL, True, -2),
        (Modality.UNIMODAL, True, 1),
        (Modality.MULTIMODAL, False, 1),
    ],
)
def test_multistart_runs_only_if_planned(modality, uses_global_search, expected):
    problem = build_problem(evaluate_double_well, [REAL], uses_global_search=uses_global_search)
    optimum = minimize_with_multistart(problem, [0.8], Sample([]), SearchStrategy(modality))
    assert optimum.params == approx([expected])
