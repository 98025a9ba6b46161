"""The convergence test and the classification of iterates, one criterion at a time."""

import numpy as np
import pytest

from symmle.runtime.objective.problem import NewtonIterate
from symmle.runtime.optimize.status import STATUS_LABELS, Status, is_failure, is_success
from symmle.runtime.optimize.termination import (
    classify_termination,
    has_converged,
    has_stalled,
    has_stopped_progressing,
    is_below_rounding_noise,
)
from tests.runtime.optimize.analytic_problems import (
    POSITIVE,
    build_problem,
    evaluate_poisson,
)

PROBLEM = build_problem(evaluate_poisson, [POSITIVE], 1.0)
CONVERGED = NewtonIterate(
    theta=[1.0],
    value=1.0,
    hessian=[[1.0]],
    hessian_magnitudes=[1.0],
    ascent_step=[1e-8],
    decrement=1e-16,
    step_norm=1e-8,
    min_pivot_ratio=1.0,
)


def test_converged_iterate_passes():
    assert has_converged(PROBLEM, CONVERGED, previous_decrement=1e-8)


@pytest.mark.parametrize(
    "fields",
    [
        {"value": np.inf},
        {"min_pivot_ratio": -1.0},
        {"min_pivot_ratio": 1e-6},
        {"decrement": 1e-11},
        {"decrement": np.nan},
        {"step_norm": 1e-3},
    ],
    ids=str,
)
def test_each_criterion_is_necessary(fields):
    assert not has_converged(PROBLEM, CONVERGED._replace(**fields), previous_decrement=1e-8)


def test_linear_rate_is_not_convergence():
    assert not has_converged(PROBLEM, CONVERGED, previous_decrement=np.e * CONVERGED.decrement)


def test_exact_solution_needs_no_previous_step():
    assert has_converged(PROBLEM, CONVERGED._replace(decrement=0.0), previous_decrement=0.0)


def test_batch_is_tested_row_by_row():
    batch = CONVERGED._replace(step_norm=np.array([1e-8, 1.0]))
    assert has_converged(PROBLEM, batch, 1e-8).tolist() == [True, False]


@pytest.mark.parametrize(
    ("decrement", "previous_decrement", "expected"),
    [(1e-9, 3e-9, True), (1e-12, 1e-6, False), (1.0, 3.0, False), (3e-9, 1e-9, False)],
)
def test_stall_is_a_small_decrement_at_a_linear_rate(decrement, previous_decrement, expected):
    assert has_stalled(decrement, previous_decrement) == expected


def test_progress_stops_on_stalls_or_collapsed_radius():
    assert not has_stopped_progressing(CONVERGED, stall_count=1, radius=1.0)
    assert has_stopped_progressing(CONVERGED, stall_count=10, radius=1.0)
    assert has_stopped_progressing(CONVERGED, stall_count=0, radius=1e-15)


def test_rounding_noise_needs_a_long_step_and_large_terms():
    iterate = CONVERGED._replace(step_norm=1.0, decrement=1e-6)
    assert not is_below_rounding_noise(PROBLEM, iterate)
    iterate = iterate._replace(hessian_magnitudes=[1e12])
    assert is_below_rounding_noise(PROBLEM, iterate)
    assert not is_below_rounding_noise(PROBLEM, iterate._replace(step_norm=1e-3))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"decrement": 1e-20}, Status.OK),
        ({"decrement": 1e-9, "step_norm": 1.0}, Status.DIVERGES),
        ({"decrement": 1.0, "step_norm": 1.0}, Status.UNBOUNDED),
        ({"min_pivot_ratio": 0.0}, Status.UNIDENTIFIABLE),
        ({"value": np.inf}, Status.UNDEFINED),
    ],
)
def test_last_iterate_is_classified(fields, expected):
    assert classify_termination(PROBLEM, CONVERGED._replace(**fields), 0.0) is expected


def test_stall_with_short_step_is_optimum_if_no_search_follows():
    """Finite differences leave this much noise in the decrement at a minimum."""
    problem = build_problem(evaluate_poisson, [POSITIVE], 1.0, uses_global_search=False)
    iterate = CONVERGED._replace(decrement=1e-13, step_norm=5e-7)
    assert classify_termination(problem, iterate, 0.0) is Status.OK
    assert classify_termination(problem, iterate._replace(step_norm=1.0), 0.0) is Status.DIVERGES


def test_only_ok_and_boundary_are_successes():
    codes = np.array(list(Status))
    assert np.array(STATUS_LABELS)[is_success(codes)].tolist() == ["ok", "boundary"]
    assert (is_failure(codes) != is_success(codes)).all()
