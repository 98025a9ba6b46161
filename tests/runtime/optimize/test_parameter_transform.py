"""The log and logit coordinates, against their formulas and against numerical derivatives."""

from math import inf

import numpy as np
import pytest
from pytest import approx
from scipy import special

from symmle.runtime.metadata import ModelMetadata, Parameter
from symmle.runtime.objective.parameter_transform import ParameterTransform
from symmle.runtime.plan import ParameterRole, SolverPlan
from tests.runtime.optimize.analytic_problems import (
    POSITIVE,
    REAL,
    UNIT,
    build_transform,
    evaluate_rosenbrock,
)


class SimplexMetadata(ModelMetadata):
    """0 < a < 1 and 0 < b < 1 - a."""

    params = Parameter("a", True, True), Parameter("b", True, True)

    def compute_bounds(self, theta, minimum, maximum):
        return [0.0, 1.0], [0.0, 1 - theta[0]]

    def compute_bound_gradients(self, theta, minimum, maximum):
        return [], [[0.0, -1.0]]


SIMPLEX_PLAN = SolverPlan((ParameterRole.SHAPE,) * 2, has_dependent_bounds=True)
SIMPLEX = ParameterTransform(SimplexMetadata(), SIMPLEX_PLAN)


@pytest.mark.parametrize("step", [-20.0, -0.3, 0.0, 5.0])
@pytest.mark.parametrize(
    ("domain", "compute_expected"),
    [
        (REAL, lambda step: 3 + step),
        ((1.0, inf), lambda step: 1 + 2 * np.exp(step)),
        ((-inf, 7.0), lambda step: 7 - 4 * np.exp(-step)),
        ((2.0, 6.0), lambda step: 2 + 4 * special.expit(special.logit(0.25) + step)),
    ],
)
def test_step_is_additive_in_log_or_logit(domain, compute_expected, step):
    transform = build_transform([domain])
    theta = transform.apply_step([3.0], [step])
    assert theta == approx([compute_expected(step)], rel=1e-14)
    assert transform.contains_point(theta)


@pytest.mark.parametrize("domain", [POSITIVE, (-inf, -2.0), UNIT])
def test_only_infeasible_points_are_moved_to_interior(domain):
    transform, values = build_transform([domain]), np.array([-5.0, -2.0, 0.0, 0.25, 1.0, 9.0])
    (moved,) = transform.move_to_interior([values])
    assert transform.contains_point([moved]).all()
    assert ((moved == values) == ((domain[0] < values) & (values < domain[1]))).all()


def test_fixed_parameter_may_equal_its_bound_and_does_not_move():
    transform = build_transform([UNIT, REAL])
    fixed = transform.fix_parameters(frozenset([0]))
    assert fixed.contains_point([1.0, 0.0]) and not transform.contains_point([1.0, 0.0])
    assert fixed.apply_step([0.5, 0.0], [1.0, 1.0]) == [0.5, 1.0]


@pytest.mark.parametrize("domains", [[POSITIVE, UNIT], [(-inf, 2.0), REAL]])
def test_pull_back_differentiates_composition(domains):
    transform, theta, h = build_transform(domains), [0.7, 0.4], 1e-4

    def evaluate_composition(step):
        return evaluate_rosenbrock(*transform.apply_step(theta, step))[0]

    gradient, hessian = transform.pull_back(theta, *evaluate_rosenbrock(*theta)[1:])
    steps = h * np.eye(2)
    for i, u in enumerate(steps):
        slope = (evaluate_composition(u) - evaluate_composition(-u)) / (2 * h)
        assert gradient[i] == approx(slope, rel=1e-6)
        for j, v in enumerate(steps[: i + 1]):
            corners = [evaluate_composition(step) for step in (u + v, u - v, v - u, -u - v)]
            assert hessian[i][j] == approx(np.dot(corners, [1, -1, -1, 1]) / (4 * h * h), rel=1e-5)


def test_dependent_parameter_keeps_its_fraction_of_range():
    a, b = SIMPLEX.apply_step([0.2, 0.6], [4.0, 0.0])
    assert a == approx(special.expit(special.logit(0.2) + 4))
    assert b / (1 - a) == approx(0.75)


def test_jacobian_includes_dependent_bounds():
    """a = expit(u) and b = (1 - a) expit(v)."""
    expected = [[0.2 * 0.8, 0], [-0.75 * 0.2 * 0.8, 0.8 * 0.75 * 0.25]]
    assert np.array(SIMPLEX.compute_jacobian([0.2, 0.6])) == approx(np.array(expected))


def test_bound_collapses_dependent_range():
    assert SIMPLEX.move_toward_bound([0.2, 0.6], 0, True, 0.0) == [1.0, 0.0]
    assert SIMPLEX.contains_point(SIMPLEX.move_toward_bound([0.2, 0.6], 0, True, 1e-30))
