"""The stabilisation pass, at points where the expression as written overflows or cancels."""

import pytest
import sympy as sp

from symmle.algebra import primitives as f
from symmle.algebra.domain import Domain
from symmle.algebra.region import Region
from symmle.compiler.passes.stabilization import Stabilizer
from symmle.errors import ModelError
from tests.compiler.lowered_evaluation import assert_close, evaluate_lowered, mp

x, u = sp.symbols("x u", real=True)
y, a, t = sp.symbols("y a t", positive=True)
REAL, POSITIVE = Domain(), Domain(lower=sp.S.Zero)
REGION = Region(((a, POSITIVE), (u, REAL), (x, REAL), (y, POSITIVE)))
integral, log_integral = sp.symbols("integral log_integral", real=True)


def stabilize_expression(expression, vanishing=()):
    def replace_quadrature(node, is_log):
        return log_integral if is_log else integral

    return Stabilizer(REGION, [x, y], replace_quadrature, vanishing)(expression)


CASES = {
    "log1p": (sp.log(1 + y), {y: 1e-20}, mp.log1p),
    "expm1": (sp.exp(x) - 1, {x: 1e-20}, mp.expm1),
    "softplus": (sp.log(1 + sp.exp(x)), {x: 900}, lambda x: mp.log1p(mp.exp(x))),
    "logaddexp": (
        sp.log(sp.exp(-y) + sp.exp(x)),
        {x: -2000, y: 2001},
        lambda x, y: mp.log(mp.exp(-y) + mp.exp(x)),
    ),
    "log1mexp": (sp.log(1 - sp.exp(-y)), {y: 1e-30}, lambda y: mp.log(-mp.expm1(-y))),
    "log_gumbel_cdf": (
        sp.log(1 - sp.exp(-sp.exp(x))),
        {x: -900},
        lambda x: mp.log(-mp.expm1(-mp.exp(x))),
    ),
    "log_cosh": (sp.log(sp.cosh(x)), {x: -1000}, lambda x: mp.log(mp.cosh(x))),
    "log_csch": (sp.log(sp.csch(y)), {y: 1000}, lambda y: mp.log(mp.csch(y))),
    "log_erfc": (sp.log(sp.erfc(x)), {x: 40}, lambda x: mp.log(mp.erfc(x))),
    "normal_lower_tail": (1 + sp.erf(x), {x: -9}, lambda x: mp.erfc(-x)),
    "normal_interval": (
        sp.log(sp.erf(x + a) - sp.erf(x)),
        {x: 40, a: 0.5},
        lambda x, a: mp.log(mp.erfc(x) - mp.erfc(x + a)),
    ),
    "root_sum": (x + sp.sqrt(x**2 + 1), {x: -1e12}, lambda x: mp.exp(mp.asinh(x))),
    "log_root_sum": (sp.log(x + sp.sqrt(x**2 + 1)), {x: -1e12}, mp.asinh),
    "poisson_mass": (
        a**y * sp.exp(-a) / sp.factorial(y),
        {a: 900, y: 1000},
        lambda a, y: a**y * mp.exp(-a) / mp.factorial(y),
    ),
    "negative_gamma_ratio": (
        sp.gamma(x) / sp.gamma(u),
        {x: -200.5, u: -199.25},
        lambda x, u: mp.gamma(x) / mp.gamma(u),
    ),
    "reciprocal_gamma_at_pole": (1 / sp.gamma(x), {x: -3}, mp.rgamma),
    "log_pochhammer": (
        sp.loggamma(y + a) - sp.loggamma(y),
        {y: 1e15, a: 0.5},
        lambda y, a: mp.log(mp.rf(y, a)),
    ),
    "log_bessel_i": (sp.log(sp.besseli(0, y)), {y: 5000}, lambda y: mp.log(mp.besseli(0, y))),
    "log_bessel_k_high_order": (
        sp.log(sp.besselk(a, y)),
        {a: 400.5, y: 0.1},
        lambda a, y: mp.log(mp.besselk(a, y)),
    ),
    "odd_bessel_i": (sp.besseli(1, x), {x: -3}, lambda x: mp.besseli(1, x)),
    "log_uppergamma": (
        sp.log(sp.uppergamma(a, y)),
        {a: 2.5, y: 3000},
        lambda a, y: mp.log(mp.gammainc(a, y)),
    ),
    "beta_upper_tail": (
        sp.betainc_regularized(2, a, y / (1 + y), 1),
        {a: 3.5, y: 1e20},
        lambda a, y: mp.betainc(a, 2, 0, 1 / (1 + y), regularized=True),
    ),
    "derivative_of_zeta": (
        sp.Derivative(sp.zeta(a), a),
        {a: 2.5},
        lambda a: mp.zeta(a, derivative=1),
    ),
}


@pytest.mark.parametrize(("expression", "point", "reference"), CASES.values(), ids=CASES)
def test_stable_form_agrees_with_mpmath(expression, point, reference):
    expected = reference(*map(mp.mpf, point.values()))
    assert_close(evaluate_lowered(stabilize_expression(expression), point), expected, 1e-11)


def test_derivative_in_bessel_order_is_a_finite_difference():
    stable = stabilize_expression(sp.Derivative(sp.besselk(a, y), a))
    expected = mp.diff(lambda order: mp.besselk(order, 2), 1.5)
    assert_close(evaluate_lowered(stable, {a: 1.5, y: 2}), expected, 1e-10)


def test_derivative_without_closed_form_is_rejected():
    with pytest.raises(ModelError, match="no counterpart in NumPy or SciPy"):
        stabilize_expression(sp.Derivative(sp.expint(a, y), a))


@pytest.mark.parametrize(("value", "expected"), [(-1, 0), (0.5, 0.5), (2, 4)])
def test_piecewise_selects_the_first_true_branch(value, expected):
    stable = stabilize_expression(sp.Piecewise((0, x < 0), (x, x < 1), (x**2, True)))
    assert evaluate_lowered(stable, {x: value}) == expected


def test_logarithm_of_integral_is_one_quadrature():
    node = sp.Integral(sp.exp(-(t**a)), (t, 0, y))
    assert stabilize_expression(node + sp.log(node)) == integral + log_integral


def test_power_of_vanishing_symbol_uses_clamped_logarithm():
    assert stabilize_expression(y**a) == sp.exp(a * sp.log(y))
    assert stabilize_expression(y**a, vanishing=[y]) == sp.exp(a * f.clamped_log(y))
