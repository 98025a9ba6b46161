"""The rewrites of sums that cancel, at the points where they would."""

import pytest
import sympy as sp

from symmle.algebra import primitives as f
from symmle.algebra.domain import Domain
from symmle.algebra.region import Region
from symmle.compiler.passes.cancellation import (
    match_normal_probability,
    match_root_sum,
    merge_exponential_differences,
    merge_log_gamma_differences,
    merge_zeta_differences,
    reflect_gamma_differences,
    split_zero_times_log,
)
from tests.compiler.lowered_evaluation import assert_close, evaluate_lowered, mp

u, v = sp.symbols("u v", real=True)
a, s = sp.symbols("a s", positive=True)
exposure = sp.Symbol("exposure", nonnegative=True)
k = sp.Symbol("k", integer=True, nonnegative=True)
POSITIVE = Domain(lower=sp.S.Zero)
REGION = Region(
    (
        *((a, POSITIVE), (s, POSITIVE), (u, Domain()), (v, Domain())),
        (exposure, Domain(lower=sp.S.Zero, lower_open=False)),
        (k, Domain(lower=sp.S.Zero, lower_open=False, integer=True)),
    )
)


def evaluate_terms(terms, point):
    return evaluate_lowered(sp.Add(*terms), point)


def test_exponential_minus_one_is_accurate_near_zero():
    terms = merge_exponential_differences({a * sp.exp(u), -a})
    assert_close(evaluate_terms(terms, {a: 3, u: 1e-20}), 3 * mp.expm1(1e-20))


def test_power_minus_one_is_accurate_near_one():
    terms = merge_exponential_differences({(1 + a) ** u, -sp.S.One})
    assert_close(evaluate_terms(terms, {a: 1e-20, u: 2.5}), mp.powm1(1 + mp.mpf(1e-20), 2.5))


def test_terms_with_different_coefficients_are_not_merged():
    exponentials = {2 * sp.exp(u), -sp.S.One}
    zetas = {2 * f.hurwitz_zeta(s, 1, 0), -f.hurwitz_zeta(s, a, 0)}
    assert merge_exponential_differences(exponentials) == exponentials
    assert merge_zeta_differences(zetas, REGION) == zetas


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("exponent", [0.5, 1, 1 + 1e-10])
def test_zeta_difference_is_finite_at_the_pole(sign, exponent):
    terms = {sign * f.hurwitz_zeta(s, a, 0), -sign * f.hurwitz_zeta(s, a + 100, 0)}
    expected = sign * mp.fsum(mp.power(1.5 + j, -exponent) for j in range(100))
    point = {s: exponent, a: 1.5}
    assert_close(evaluate_terms(merge_zeta_differences(terms, REGION), point), expected)


@pytest.mark.parametrize("sign", [1, -1])
def test_log_gamma_difference_is_accurate_for_a_huge_observation(sign):
    terms = {sign * f.gammaln(k + a), -sign * f.gammaln(k)}
    value = evaluate_terms(merge_log_gamma_differences(terms, {k}), {k: 1e16, a: 2.5})
    assert_close(value, sign * mp.log(mp.rf(1e16, 2.5)))


@pytest.mark.parametrize("start", [-7, -6.5, 2.25])
@pytest.mark.parametrize("order", [0, 1, 2])
def test_gamma_ratio_and_derivatives_are_finite_between_poles(order, start):
    function = [f.gammaln, f.digamma, lambda z: f.polygamma(1, z)][order]
    terms = reflect_gamma_differences({function(u + k), -function(u)}, REGION, {k})
    expected = mp.diff(lambda z: mp.log(abs(z * (z + 1) * (z + 2))), start, order)
    assert_close(evaluate_terms(terms, {u: start, k: 3}), expected)


def test_zero_times_log_separates_the_logarithm_that_data_can_make_infinite():
    product = k * (sp.log(exposure) + sp.log(a))
    split = split_zero_times_log(product, REGION, {k, exposure})
    assert split == (k, k * sp.log(exposure), k * sp.log(a))
    assert split_zero_times_log(k * sp.log(a), REGION, {k, exposure}) is None


@pytest.mark.parametrize(
    ("total", "reference"),
    [
        (u + sp.sqrt(u**2 + a), lambda z: z + mp.sqrt(z**2 + 2)),
        (-u - sp.sqrt(u**2 + a), lambda z: -z - mp.sqrt(z**2 + 2)),
        (1 + u / sp.sqrt(u**2 + a), lambda z: 1 + z / mp.sqrt(z**2 + 2)),
    ],
)
def test_root_sum_has_a_conjugate_form_without_cancellation(total, reference):
    match = match_root_sum(total)
    conjugate_form = match.sign * match.gap / (match.larger - match.smaller)
    assert_close(evaluate_lowered(conjugate_form, {u: -1e12, a: 2}), reference(mp.mpf(-1e12)))


@pytest.mark.parametrize("total", [a + sp.sqrt(a**2 + 1), u + sp.sqrt(u**2 + v), u + v])
def test_root_sum_is_not_matched_without_cancellation_or_a_positive_gap(total):
    assert match_root_sum(total) is None


@pytest.mark.parametrize(
    ("total", "reference"),
    [
        (sp.erf(u) - sp.erf(v), lambda u, v: mp.erf(u) - mp.erf(v)),
        (3 * sp.erf(u) + 3 * sp.erf(v), lambda u, v: 3 * (mp.erf(u) + mp.erf(v))),
        (sp.erfc(u) - sp.erfc(v), lambda u, v: mp.erfc(u) - mp.erfc(v)),
    ],
)
def test_normal_probability_has_the_value_of_the_error_functions(total, reference):
    factor, lower, upper = (
        evaluate_lowered(part, {u: 0.75, v: -0.25}) for part in match_normal_probability(total)
    )
    assert_close(factor * (mp.ncdf(upper) - mp.ncdf(lower)), reference(0.75, -0.25))


def test_normal_probability_needs_equal_coefficients():
    assert match_normal_probability(2 * sp.erf(u) - sp.erf(v)) is None
