"""Polynomials in place of 0/0, at and around the singularity."""

import pytest
import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.region import Region
from symmle.compiler.passes.removable_singularities import (
    cancel_log_singularities,
    find_singular_points,
    interpolate_removable_singularities,
)
from symmle.declaration.declaration import Declaration
from tests.compiler.lowered_evaluation import assert_close, evaluate_lowered, mp

u, xi = sp.symbols("u xi", real=True)
scale = sp.Symbol("scale", positive=True)
REAL, POSITIVE = Domain(), Domain(lower=sp.S.Zero)
REGION = Region(((scale, POSITIVE), (u, REAL)))


def make_declaration(shape_domain=REAL):
    return Declaration(sp.S.One, (), (), (xi, scale), (shape_domain, POSITIVE))


@pytest.mark.parametrize(
    ("domain", "expected"),
    [
        (REAL, [-1, 0, 2]),
        (Domain(lower=sp.S.Zero, lower_open=False), [2]),
        (Domain(integer=True), []),
    ],
)
def test_singular_points_are_interior_to_a_continuous_domain(domain, expected):
    expression = sp.log(sp.Abs(xi + 1)) / (xi * (xi - 2)) + 1 / (xi + scale)
    assert find_singular_points(make_declaration(domain), expression, xi) == expected


@pytest.mark.parametrize("shape", [0, 1e-9, -0.05, 0.0999, 0.5])
def test_interpolant_agrees_with_mpmath(shape):
    expression = (sp.exp(xi) - 1 - xi) / (xi * scale) ** 2
    interpolated = interpolate_removable_singularities(make_declaration(), expression)
    expected = mp.hyp1f1(1, 3, shape) / 2 / 9
    assert_close(evaluate_lowered(interpolated, {xi: shape, scale: 3}), expected, 1e-11)


@pytest.mark.parametrize("shape", [1e-12, 0.02])
def test_interpolation_radius_shrinks_near_a_true_pole(shape):
    expression = sp.sin(xi) / (xi * (12 * xi - 1))
    interpolated = interpolate_removable_singularities(make_declaration(), expression)
    assert interpolated.has(sp.Piecewise)
    expected = mp.sinc(shape) / (12 * mp.mpf(shape) - 1)
    assert_close(evaluate_lowered(interpolated, {xi: shape}), expected, 1e-10)


def test_true_pole_is_not_interpolated():
    expression = sp.exp(xi) / xi
    assert interpolate_removable_singularities(make_declaration(), expression) == expression


@pytest.mark.parametrize("value", [0, 1e-200, -1e-3, 0.009, 0.011, -1.2])
@pytest.mark.parametrize(
    ("numerator", "power", "reference"),
    [
        (sp.sin(scale * u), 1, lambda z: 2 * mp.sinc(2 * z)),
        (1 - sp.cos(scale * u), 2, lambda z: 2 * mp.sinc(z) ** 2),
    ],
)
def test_log_quotient_agrees_with_mpmath(numerator, power, reference, value):
    total = sp.log(sp.Abs(numerator)) - power * sp.log(sp.Abs(u)) + scale
    regularized = cancel_log_singularities(total, REGION)
    expected = mp.log(reference(value)) + 2
    assert_close(evaluate_lowered(regularized, {u: value, scale: 2}), expected, 1e-11)


@pytest.mark.parametrize(
    "total",
    [
        sp.log(sp.Abs(sp.sin(u))) - 2 * sp.log(sp.Abs(u)),
        sp.log(sp.Abs(sp.cos(u))) - sp.log(sp.Abs(u)),
        sp.log(sp.sinh(scale)) - sp.log(scale),
    ],
)
def test_sum_without_an_interior_removable_singularity_is_unchanged(total):
    assert cancel_log_singularities(total, REGION) == total
