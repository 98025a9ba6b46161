"""The individual steps of interval estimation and of the grid search, against theory."""

from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
from pytest import approx
from scipy import stats

from symmle.runtime.inference.boundary_calibration import ErrorDecomposition, calibrate_roots
from symmle.runtime.inference.profile_crossing import find_crossings
from symmle.runtime.inference.profile_path import ProfilePoint
from symmle.runtime.inference.profile_penalty import QuadraticPenalty
from symmle.runtime.inference.quantity import Quantity
from symmle.runtime.inference.quantity_range import compute_quantity_range
from symmle.runtime.optimize.nonsmooth.grid_search import refine_grid, select_best_optimum
from symmle.runtime.optimize.optimum import Optimum


def create_quantity(indices, value, derivatives=None):
    quantity = Quantity()
    quantity.parameter_indices, quantity.evaluate_formula, quantity.evaluate_derivatives = (
        indices,
        value,
        derivatives,
    )
    return quantity


def create_path(compute_drop, branch_count):
    """Return a path whose quantity is the position, with the profile `compute_drop(position)`."""

    def evaluate_point(branches, position, start):
        is_true = np.ones(len(branches), bool)
        return ProfilePoint([position], position, compute_drop(position), is_true, ~is_true)

    return SimpleNamespace(
        origin=evaluate_point(range(branch_count), np.zeros(branch_count), None),
        signs=np.ones(branch_count),
        can_leave_support=True,
        evaluate_point=evaluate_point,
        compute_lag=lambda *_: 0.0,
        compute_limit=lambda *_: np.inf,
        is_gap_empty=lambda *_: False,
    )


@pytest.mark.parametrize(
    ("compute_drop", "expected"),
    [
        pytest.param(lambda t: t**4 / 2, [1, 2**0.5], id="smooth"),
        pytest.param(lambda t: -np.expm1(-t), [np.log(2), np.inf], id="asymptote"),
        pytest.param(lambda t: np.where(t < 1.5, t**2 / 2, np.inf), [1, 1.5], id="jump"),
    ],
)
def test_crossing_search_inverts_the_likelihood_root(compute_drop, expected):
    with np.errstate(all="ignore"):
        crossings = find_crossings(create_path(compute_drop, 2), np.array([1.0, 2.0]))
    assert crossings == approx(expected)


@pytest.mark.parametrize(
    ("sigma", "coefficients", "degrees_of_freedom"),
    [(1.0, [0.0, 0.0], 1), (1e-12, [1.0, 0.0], 2), (1e-12, [1.0, 1.0], 4)],
)
def test_calibrated_root_is_a_chi_square_quantile(sigma, coefficients, degrees_of_freedom):
    error = ErrorDecomposition(np.array([sigma]), np.array([coefficients]))
    with np.errstate(all="ignore"):
        (root,) = calibrate_roots(error, stats.norm.ppf([0.975]))
    assert root**2 == approx(stats.chi2.ppf(0.95, degrees_of_freedom), rel=2e-3)


def test_penalty_derivatives_match_mpmath():
    product = create_quantity(
        (0, 1), lambda t: t[0] * t[1], lambda t: (t[0] * t[1], [t[1], t[0]], [[0, 1], [1, 0]])
    )
    theta = [1.5, 2.5]
    _, gradient, hessian, _ = QuadraticPenalty(product, 1.0, 0.5, 3.0).evaluate_derivatives(theta)

    def evaluate_penalty(a, b):
        return 8 * (4 * mpmath.asinh((a * b - 1) / 2) - 3) ** 2

    orders = [(1, 0), (0, 1), (2, 0), (1, 1), (1, 1), (0, 2)]
    expected = [float(mpmath.diff(evaluate_penalty, theta, order)) for order in orders]
    assert [*gradient, *np.ravel(hessian)] == approx(expected)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        pytest.param(lambda t: -t[0], [-3, 0], id="monotone"),
        pytest.param(lambda t: (t[0] - 1.1) ** 2, [0, 1.9**2], id="interior minimum"),
        pytest.param(lambda t: 1 / (t[0] - 1.1), [-np.inf, np.inf], id="pole"),
    ],
)
def test_quantity_range_covers_the_parameter_interval(function, expected):
    quantity, interval = create_quantity((0,), function), np.array([[0.0], [3.0]])
    assert compute_quantity_range(quantity, [np.array([2.0])], interval)[:, 0] == approx(expected)


def test_grid_refinement_finds_the_integer_minimum_with_few_evaluations():
    def minimize_at_integers(start, k):
        zeros = np.zeros(len(k))
        return Optimum([k], [k], (k - 73_921.3) ** 2, zeros, [[zeros]], [zeros], zeros, zeros)

    grid, optima = refine_grid(minimize_at_integers, [0.0], np.linspace(0, 1e6, 11), 8)
    assert select_best_optimum(optima).params == [73_921]
    assert len(grid) < 1000
