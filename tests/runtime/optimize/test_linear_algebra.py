"""The entry-wise LDLᵀ routines, against LAPACK."""

import numpy as np
import pytest
from pytest import approx

from symmle.numerics.linear_algebra import compute_congruence, factorize_ldl, invert_ldl, solve_ldl

TOLERANCE = 1e-14


def draw_system(size, seed=0):
    """Return a positive definite matrix and a right-hand side."""
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(size, size + 2))
    return factor @ factor.T, rng.normal(size=size)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_solution_and_inverse_match_lapack(size):
    matrix, right_side = draw_system(size)
    factors, min_pivot_ratio = factorize_ldl(np.tril(matrix).tolist(), TOLERANCE)
    solution, inner_product = solve_ldl(factors, right_side.tolist())
    expected = np.linalg.solve(matrix, right_side)
    assert solution == approx(expected, rel=1e-11)
    assert inner_product == approx(expected @ right_side, rel=1e-11)
    assert np.array(invert_ldl(factors)) == approx(np.linalg.inv(matrix), rel=1e-11)
    assert min_pivot_ratio == approx(
        min(np.diag(np.linalg.cholesky(matrix)) ** 2 / np.diag(matrix))
    )


@pytest.mark.parametrize("scale", [1.0, 1e-40, 1e40])
def test_pivot_ratio_does_not_depend_on_units(scale):
    _, min_pivot_ratio = factorize_ldl([[scale * scale], [0.6 * scale, 1.0]], TOLERANCE)
    assert min_pivot_ratio == approx(1 - 0.6**2)


@pytest.mark.parametrize(
    "matrix", [[[1.0], [2.0, 1.0]], [[1.0], [1.0, 1.0]], [[-1.0], [0.0, -3.0]], [[0.0], [0.0, 0.0]]]
)
def test_matrix_that_is_not_definite_still_gives_descent_direction(matrix):
    factors, min_pivot_ratio = factorize_ldl(matrix, TOLERANCE)
    solution, _ = solve_ldl(factors, [1.0, -2.0])
    assert min_pivot_ratio <= 0
    assert 0 < np.dot(solution, [1.0, -2.0]) < np.inf


def test_batch_equals_single_systems():
    systems = [draw_system(3, seed) for seed in range(4)]
    matrices, right_sides = (np.stack(arrays, axis=-1) for arrays in zip(*systems, strict=True))
    batch, _ = solve_ldl(factorize_ldl(matrices, TOLERANCE)[0], right_sides)
    for row, (matrix, right_side) in enumerate(systems):
        single, _ = solve_ldl(factorize_ldl(matrix, TOLERANCE)[0], right_side)
        assert [entry[row] for entry in batch] == single


def test_congruence_matches_matrix_product():
    inner, outer = draw_system(3)[0], np.arange(6.0).reshape(2, 3)
    assert np.array(compute_congruence(outer, inner)) == approx(outer @ inner @ outer.T)
