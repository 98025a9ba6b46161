import pytest
import sympy as sp
from sympy import binomial, cos, exp, factorial, gamma, log, oo, pi, sqrt

from symmle.algebra.domain import Domain
from symmle.algebra.integrals.integration import integrate_expression
from symmle.algebra.integrals.verification import verify_integral
from symmle.algebra.region import Region

x, mu = sp.symbols("x mu", real=True)
a, b, t = sp.symbols("a b t", positive=True)
k, n = sp.Symbol("k", integer=True), sp.Symbol("n", integer=True, positive=True)


def compute_integral(expression, lower, upper):
    is_integer = expression.has(k)
    domain = Domain(sp.S(lower), sp.S(upper), not is_integer, not is_integer, is_integer)
    return integrate_expression(expression, k if is_integer else x, domain, Region(()))


@pytest.mark.parametrize(
    ("expression", "lower", "upper", "expected"),
    [
        (x ** (a - 1) * (1 - x) ** (b - 1), 0, 1, gamma(a) * gamma(b) / gamma(a + b)),
        (x**n * exp(-a * x), 0, oo, gamma(n + 1) / a ** (n + 1)),
        (exp(-a * (x - mu) ** 2), -oo, oo, sqrt(pi / a)),
        (exp(-((x - 1000) ** 2)), -oo, oo, sqrt(pi)),
        (log(x) / (1 - x), 0, 1, -(pi**2) / 6),
        (log(x) / (1 + x), 0, 1, -(pi**2) / 12),
        (exp(a * cos(x - mu)), -pi, pi, 2 * pi * sp.besseli(0, a)),
        (sqrt(a**2 - x**2), -a, a, pi * a**2 / 2),
        (a + b * exp(x), 0, t, a * t + b * (exp(t) - 1)),
        ((1 + 3 * x**2) * exp(-x - x**3), 0, t, 1 - exp(-t - t**3)),
        (a**k / factorial(k), 2, oo, exp(a) - 1 - a),
        (binomial(n, k) * a**k, 0, n, (1 + a) ** n),
        (k**2, 1, n, n * (n + 1) * (2 * n + 1) / 6),
        (1 / (k * (k + 1)), 1, oo, 1),
    ],
    ids=str,
)
def test_integral_has_expected_closed_form(expression, lower, upper, expected):
    difference = compute_integral(expression, lower, upper) - expected
    assert abs(difference.subs({a: 1.3, b: 0.7, t: 2.1, mu: -0.4, n: 5}).evalf()) < 1e-12


@pytest.mark.parametrize(
    ("expression", "lower", "upper"), [(1 / x, 0, oo), (1 / (x * (1 - x)), 0, 1), (1 / k, 1, oo)]
)
def test_divergent_integral_is_infinite(expression, lower, upper):
    assert compute_integral(expression, lower, upper) == oo


def test_divergent_range_is_not_analytically_continued():
    assert compute_integral(x**mu, 0, 1) == sp.Piecewise((1 / (mu + 1), mu > -1), (oo, True))
    assert compute_integral(1 / x**2, mu, mu + a) is None


def test_case_far_from_origin_is_kept():
    value = compute_integral(exp(-abs(x - mu)), -1000, 1000)
    assert value.subs(mu, 1001).evalf() == pytest.approx(exp(-1).evalf())


def test_verification_rejects_small_relative_error():
    half_line = Domain(sp.S.Zero, oo)
    integral_arguments = (x ** (a - 1) * exp(-x), x, half_line, Region(((a, half_line),)))
    assert verify_integral(gamma(a), *integral_arguments)
    assert not verify_integral(gamma(a) * sp.Rational(100_001, 100_000), *integral_arguments)


def test_algebraic_sigmoid_reduces_to_beta_integral():
    sigmoid = x / sqrt(t + x**2)
    actual = compute_integral(
        (1 + sigmoid) ** (a + 1) * (1 - sigmoid) ** (b + 1) / sqrt(t + x**2), -oo, oo
    )
    expected = 2 ** (a + b + 1) * sp.beta(a + 1, b + 1)
    assert abs((actual - expected).subs({a: 1.3, b: 0.7, t: 2.1}).evalf()) < 1e-12
