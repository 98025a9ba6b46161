"""Compiled kernels against mpmath and SciPy, at points where the formulas are unstable."""

import mpmath
import numpy as np
import pytest
import sympy as sp
from scipy import stats

from symmle import Model, models
from symmle.numerics.special.gamma import polygamma
from symmle.numerics.special.incomplete_gamma import log_gammaincc
from symmle.runtime.data.sample import Sample
from symmle.runtime.objective.terms import Term

REAL, POSITIVE = "(-oo, oo)", "(0, oo)"
TWO_POSITIVE = {"a": POSITIVE, "b": POSITIVE}

# Each point is one at which the formula, taken literally, overflows or cancels.
FORMULAS = [
    ("1/(pi*b*cosh((x - a)/b))", REAL, TWO_POSITIVE, (1, 0.01), [-30, 2, 40]),
    ("2/(pi*b*(exp((x - a)/b) + exp((a - x)/b)))", REAL, TWO_POSITIVE, (1, 0.01), [-30, 2, 40]),
    ("sech((x - a)/(2*b))**2/(4*b)", REAL, TWO_POSITIVE, (1, 0.01), [-30, 1.02, 40]),
    ("a*x**(a - 1)/b**a*exp(-x**a/b**a)", POSITIVE, TWO_POSITIVE, (40, 3e15), [2.9e15, 3.1e15]),
    ("a*b*exp(-b*x)*(1 - exp(-b*x))**(a - 1)", POSITIVE, TWO_POSITIVE, (2, 1), [1e-18, 1, 60]),
    (
        "x/b**2*exp(-(x**2 + a**2)/(2*b**2))*besseli(0, x*a/b**2)",
        POSITIVE,
        TWO_POSITIVE,
        (40, 1),
        [39, 42],
    ),
    ("exp(-a*sqrt(b**2 + x**2))/(2*b*besselk(1, a*b))", REAL, TWO_POSITIVE, (30, 30), [-1, 2]),
    (
        "a/2*exp(a*(a*b**2 - 2*x)/2)*erfc((a*b**2 - x)/(sqrt(2)*b))",
        REAL,
        TWO_POSITIVE,
        (30, 2),
        [-1, 3],
    ),
    (
        "sqrt(2/pi)*exp(-(x - a)**2/(2*b**2))/(b*(erf((1 - a)/(b*sqrt(2))) + erf(a/(b*sqrt(2)))))",
        "[0, 1]",
        TWO_POSITIVE,
        (12, 1),
        [0.8, 0.9],
    ),
    ("(a*exp(-a*x) + b*exp(-b*x))/2", POSITIVE, TWO_POSITIVE, (2, 3), [0.1, 900]),
    (
        "binomial(x + a - 1, x)*(b/(1 + b))**x/(1 + b)**a",
        "{0..oo}",
        TWO_POSITIVE,
        (300, 2),
        [0, 550, 700],
    ),
    (
        "Piecewise((a/(1 + a), Eq(x, 0)), (b**x/((1 + a)*x!*(exp(b) - 1)), True))",
        "{0..oo}",
        TWO_POSITIVE,
        (1, 800),
        [0, 790],
    ),
    (
        "exp(-a - b)*(a/b)**(x/2)*besseli(x, 2*sqrt(a*b))",
        "{-oo..oo}",
        TWO_POSITIVE,
        (900, 5),
        [880, -3],
    ),
    (
        "(a/b)**100*x**199*exp(-a*x - b/x)/(2*besselk(200, 2*sqrt(a*b)))",
        POSITIVE,
        TWO_POSITIVE,
        (1, 1),
        [190],
    ),
    (
        "b*(1 - exp(-(x - a)**2/(2*b**2)))/(sqrt(2*pi)*(x - a)**2)",
        REAL,
        TWO_POSITIVE,
        (1, 2),
        [1 + 1e-9, 3],
    ),
    ("2*(x - a)/(pi**2*b**2*sinh((x - a)/b))", REAL, TWO_POSITIVE, (1, 2), [1 - 1e-9, 1.03, -4]),
    (
        "(1 - exp(-a*(x + 1)))**b - (1 - exp(-a*x))**b",
        "{0..oo}",
        TWO_POSITIVE,
        (1, 0.7),
        [0, 2, 60],
    ),
]


@pytest.mark.parametrize(("density", "support", "params", "theta", "data"), FORMULAS)
def test_likelihood_derivatives_match_mpmath(density, support, params, theta, data):
    model = Model(density, support=support, params=params)
    f = sp.lambdify(list(model.symbols.values()), model.declaration.density, "mpmath")
    kernel = model.estimator().kernels["mle"]
    with np.errstate(all="ignore"):
        term = Term(kernel, Sample([np.array(data, float)]))
        value, gradient, hessian, _ = term.evaluate_derivatives([*map(np.float64, theta)])

    def compute_reference(*orders):
        def evaluate_loss(u, v):
            return -sum(mpmath.log(f(mpmath.mpf(x), u * theta[0], v * theta[1])) for x in data)

        with mpmath.workdps(80):
            return pytest.approx(
                float(mpmath.diff(evaluate_loss, (1, 1), orders)), rel=1e-7, abs=1e-7
            )

    assert value == compute_reference(0, 0)
    assert list(np.multiply(gradient, theta)) == [compute_reference(1, 0), compute_reference(0, 1)]
    scaled = np.array(hessian) * np.outer(theta, theta)
    assert list(scaled.flat) == [
        compute_reference(2, 0),
        compute_reference(1, 1),
        compute_reference(1, 1),
        compute_reference(0, 2),
    ]


@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_polygamma_on_arrays(order):
    x = np.geomspace(1e-4, 1e9, 300)
    expected = [float(mpmath.polygamma(order, value)) for value in x[::13]]
    np.testing.assert_allclose(polygamma(order, x)[::13], expected, rtol=1e-13)


def test_log_incomplete_gamma_is_finite_beyond_underflow():
    expected = float(mpmath.log(mpmath.gammainc(3.5, 2000, regularized=True)))
    with np.errstate(divide="ignore"):
        assert log_gammaincc(3.5, np.float64(2000)) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize(
    ("name", "theta"),
    [
        ("gev", (1, 2, 1e-7)),
        ("gev", (1, 2, -0.03)),
        ("kumaraswamy", (3, 2 + 1e-9)),
        ("exponentiated_exponential", (1 - 1e-9, 5)),
    ],
)
def test_information_is_accurate_at_removable_singularity(name, theta):
    model = getattr(models, name)
    point = dict(zip(model.declaration.params, map(sp.Rational, theta), strict=True))
    expected = np.array(model.fisher.subs(point).evalf(30), float)[np.tril_indices(len(theta))]
    with np.errstate(all="ignore"):
        term = Term(model.estimator().kernels["information"], Sample([np.array([0.5])]))
        np.testing.assert_allclose(
            term.evaluate_outputs([*map(np.float64, theta)]), expected, rtol=1e-9
        )


def evaluate_information(model, theta):
    with np.errstate(all="ignore"):
        term = Term(model.estimator().kernels["information"], Sample([np.array([2.0])]))
        return term.evaluate_outputs([*map(np.float64, theta)])


@pytest.mark.parametrize(
    ("survival", "first", "theta"),
    [
        ("exp(-a*x**b)", 0, (0.1, 3)),
        ("exp(-a*(x - 1)**b)", 1, (1.5, 0.8)),
        ("1 - (1 - exp(-a*x))**b", 0, (0.8, 0.7)),
        ("1/(1 + (x/a)**b)", 0, (2, 8)),
        ("1 - exp(-a*(x - 1)**(-b))", 1, (20, 9)),
    ],
)
def test_information_of_difference_of_survival_functions(survival, first, theta):
    next_survival = (
        survival.replace("*x", "*(x + 1)").replace("(x/", "((x + 1)/").replace("x - 1", "x")
    )
    model = Model(
        f"{survival} - ({next_survival})", support=f"{{{first}..oo}}", params=TWO_POSITIVE
    )
    tail = sp.lambdify(sp.symbols("x a b"), sp.sympify(survival), "mpmath")
    expected = np.zeros(3)
    with mpmath.workdps(40):
        for x in map(mpmath.mpf, range(first, 100)):

            def evaluate_mass(a, b, x=x):
                return (1 if x == first else tail(x, a, b)) - tail(x + 1, a, b)

            if (p := evaluate_mass(*map(mpmath.mpf, theta))) > 1e-25:
                u, v = (mpmath.diff(evaluate_mass, theta, orders) for orders in ((1, 0), (0, 1)))
                expected += np.array([u * u / p, u * v / p, v * v / p], float)
    np.testing.assert_allclose(evaluate_information(model, theta), expected, rtol=1e-8)


def test_information_with_derivatives_in_bessel_order():
    density = "(a/b)**(p/2)/(2*besselk(p, sqrt(a*b)))*x**(p - 1)*exp(-(a*x + b/x)/2)"
    model = Model(density, support=POSITIVE, params=TWO_POSITIVE | {"p": REAL})
    peer = stats.geninvgauss(0.7, 1.4)
    scores = [lambda x: -x / 2, lambda x: -1 / (2 * x), np.log]
    expected = [
        peer.expect(lambda x, u=u, v=v: u(x) * v(x)) - peer.expect(u) * peer.expect(v)
        for i, u in enumerate(scores)
        for v in scores[: i + 1]
    ]
    np.testing.assert_allclose(evaluate_information(model, (1.4, 1.4, 0.7)), expected, rtol=1e-7)


def test_fit_finds_higher_of_two_distant_modes():
    peaks = Model.from_likelihood("exp(-(t - 1000)**2) + 2*exp(-(t + 500)**2)", params={"t": REAL})
    assert peaks.fit().params["t"] == pytest.approx(-500)


def test_observed_information_in_message_length_is_accurate_in_tails():
    term = Term(models.logistic.estimator().kernels["wf87obs"], Sample([np.array([-900.0, 900])]))
    # Both values have a density of exp(-900), and add 1799 each to the scale's curvature.
    scale_information = 2 * (3 + np.pi**2) / 9
    lattice = np.log(5 / (36 * np.sqrt(3)))
    expected = 1800 + np.log(2 / 3 * scale_information) / 2 + lattice + 1799 / scale_information
    assert term.evaluate_objective([np.float64(0), np.float64(1)]) == pytest.approx(
        expected, rel=1e-12
    )


def test_piecewise_condition_on_parameters_alone():
    density = "Piecewise((exp(-x/s)/s, Abs(k) < 1e-8), ((1 + k*x/s)**(-1/k - 1)/s, True))"
    model = Model(density, support="(0, oo)", params={"k": "[0, 1)", "s": "(0, oo)"})
    x = np.random.default_rng(0).pareto(3, 50)
    k, _, s = stats.genpareto.fit(x, floc=0)
    assert model.fit(x).params == pytest.approx({"k": k, "s": s}, rel=1e-3)


def test_ratio_of_overflowing_sums_is_finite():
    fit = models.poisson.truncate("{0..500}").fit([499, 498, 500], "wf87")
    x, lam = np.arange(501), fit.params["lam"]
    mass = np.exp(stats.poisson.logpmf(x, lam) - stats.poisson.logpmf(500, lam))
    variance = np.cov(x, aweights=mass, ddof=0)
    assert fit.stderr["lam"] == pytest.approx(lam / np.sqrt(3 * variance))


def test_multiprecision_fit_survives_division_by_exact_zero():
    # With n = 2 the closed form for s divides by n - 2; the message then falls as s grows.
    params = {"m": "[-1/2, 1/2]", "s": "[1/2, 1]"}
    model = Model("exp(-(x - m)^2/(2*s^2))/(s*sqrt(2*pi))", support=REAL, params=params)
    assert model.fit([-0.3, 0.9], "wf87").params == pytest.approx({"m": 0.3, "s": 1})
