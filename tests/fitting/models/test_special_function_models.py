"""Models whose special functions SciPy lacks or restricts, against direct sums and peers."""

import runpy

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from symmle import Model
from symmle.runtime.data.sample import Sample
from symmle.runtime.objective.terms import Term

REAL, POSITIVE, UNIT = "(-oo, oo)", "(0, oo)", "(0, 1)"
INDICES = np.arange(1.0, 3001)


def normalize_on_indices(log_weight):
    return lambda x, t: log_weight(x, t) - special.logsumexp(log_weight(INDICES, t))


def normalize_on_interval(log_weight, lower, upper):
    def compute_log_density(x, t):
        total, _ = integrate.quad(lambda u: np.exp(log_weight(u, t)), lower, upper, epsrel=1e-12)
        return log_weight(x, t) - np.log(total)

    return compute_log_density


def compute_sibuya_log_mass(x, t):
    return np.log(t * special.poch(x + 1, -t - 1) / special.gamma(1 - t))


# Density, support, domain of t, true t, known values, reference log-density.
MODELS = {
    "zipf": (
        *("x^(-t)/harmonic(N, t)", "{1..N}", "[0, oo)", 1, {"N": 10**6}),
        lambda x, t: stats.zipfian.logpmf(x, t, 10**6),
    ),
    "zipf_mandelbrot": (
        *("(x + 5/2)^(-t)/(zeta(t, 7/2) - zeta(t, 3003.5))", "{1..3000}", REAL, 1, {}),
        normalize_on_indices(lambda x, t: -t * np.log(x + 2.5)),
    ),
    "power_law_with_cutoff": (
        *("x^(-t)*(9/10)^x/polylog(t, 9/10)", "{1..oo}", REAL, 0, {}),
        normalize_on_indices(lambda x, t: x * np.log(0.9) - t * np.log(x)),
    ),
    "fermi_dirac": (
        *("-sqrt(x)/(gamma(3/2)*polylog(3/2, -exp(t))*(exp(x - t) + 1))", POSITIVE, REAL, 3, {}),
        normalize_on_interval(lambda x, t: np.log(x) / 2 - np.logaddexp(x - t, 0), 0, 60),
    ),
    "negative_binomial": (
        *("binomial(-r, x)*(t - 1)^x*t^r", "{0..oo}", UNIT, 0.4, {"r": 3}),
        lambda x, t: stats.nbinom.logpmf(x, 3, t),
    ),
    "negative_binomial_size": (
        *("binomial(-t, x)*(-1/2)^x/2^t", "{0..oo}", POSITIVE, 3, {}),
        lambda x, t: stats.nbinom.logpmf(x, t, 0.5),
    ),
    "sibuya": ("(-1)^(x + 1)*binomial(t, x)", "{1..oo}", UNIT, 0.7, {}, compute_sibuya_log_mass),
    "polygamma": (
        "(-1)^(m + 1)*x^m*exp(-t*x)/((1 - exp(-x))*polygamma(m, t))",
        *(POSITIVE, POSITIVE, 1.5, {"m": 2}),
        normalize_on_interval(lambda x, t: np.log(x**2 / -np.expm1(-x)) - t * x, 0, 90),
    ),
    "tapered_pareto": (
        *("x^(t - 1)*exp(-x)/uppergamma(t, 1/10)", "[1/10, oo)", REAL, 0, {}),
        normalize_on_interval(lambda x, t: (t - 1) * np.log(x) - x, 0.1, 60),
    ),
    "exponential_integral": (
        *("x^(-t)*exp(-x/10)/expint(t, 1/10)", "[1, oo)", REAL, 2, {}),
        normalize_on_interval(lambda x, t: -t * np.log(x) - x / 10, 1, 500),
    ),
    "sine_integral": (
        *("sin(t*x)/(x*Si(t))", UNIT, "(0, pi)", 2.5, {}),
        normalize_on_interval(lambda x, t: np.log(np.sin(t * x) / x), 0, 1),
    ),
    "von_mises": (
        *("exp(t*cos(x))/(2*pi*besseli(0, t))", "(-pi, pi)", REAL, 0, {}),
        normalize_on_interval(lambda x, t: t * np.cos(x), -np.pi, np.pi),
    ),
}


def build_model(name):
    density, support, domain, _, known, _ = MODELS[name]
    domains = {key: POSITIVE if key == "r" else "{1..oo}" for key in known}
    return Model(density, support=support, params={"t": domain}, known=domains)


@pytest.mark.parametrize("name", MODELS)
def test_sample_estimate_and_interval_agree_with_reference(name):
    *_, true_value, known, log_density = MODELS[name]
    model = build_model(name)
    data = model.sample(300, {"t": true_value} | known, rng=1)
    fit = model.fit(data, known=known)
    estimate, stderr = fit.params["t"], fit.stderr["t"]

    def compute_loglik(t):
        return log_density(data.astype(float), t).sum()

    assert abs(estimate - true_value) < 4 * stderr
    assert fit.loglik == pytest.approx(compute_loglik(estimate), rel=1e-9)
    step = stderr / 100
    left, right = compute_loglik(estimate - step), compute_loglik(estimate + step)
    assert abs(right - left) / (2 * step) * stderr < 1e-4
    for endpoint in fit.conf_int()["t"]:
        assert 2 * (fit.loglik - compute_loglik(endpoint)) == pytest.approx(3.841459, abs=1e-3)


@pytest.mark.parametrize("name", ["zipf", "power_law_with_cutoff", "tapered_pareto"])
def test_export_reproduces_fit(name, tmp_path):
    model, known, data = build_model(name), MODELS[name][4], [1, 1, 2, 3, 5, 8, 40]
    model.export(tmp_path / "exported.py")
    exported = runpy.run_path(str(tmp_path / "exported.py"))["mle"](data, known=known)
    assert exported.params == model.fit(data, known=known).params


def test_normalized_zipf_fit_agrees_with_scipy_at_and_below_exponent_one():
    model = Model("x^(-s)", normalize=True, support="{1..1000000}", params={"s": POSITIVE})
    data = [1, 40, 900, 20_000, 300_000, 750_000]
    expected = optimize.minimize_scalar(
        lambda s: -stats.zipfian.logpmf(data, s, 10**6).sum(), bounds=(0.1, 2)
    )
    assert model.fit(data).params["s"] == pytest.approx(expected.x, rel=1e-4)
    loglik = model.fix(s=1).fit(data).loglik
    assert loglik == pytest.approx(stats.zipfian.logpmf(data, 1, 10**6).sum())


def test_binomial_of_negative_integer_whose_sign_is_not_declared():
    model = Model(
        "binomial(n, x)*(n/abs(n)*w)^x/(1 + n/abs(n)*w)^n",
        support="{0..oo}",
        params={"w": UNIT},
        known={"n": "{-oo..oo}"},
    )
    data = [0, 2, 3, 7, 5]
    expected = stats.nbinom.logpmf(data, 3, 3 / 6.4).sum()
    assert model.fit(data, known={"n": -3}).loglik == pytest.approx(expected)


@pytest.mark.parametrize(
    ("density", "support", "theta"),
    [
        ("x^(a - 1)*exp(-b*x)*b^a/uppergamma(a, b)", (1, np.inf), (-0.5, 0.7)),
        ("x^(a - 1)*exp(-b*x)*b^a/lowergamma(a, b)", (0, 1), (1.5, 0.7)),
    ],
)
def test_information_includes_derivatives_of_incomplete_gamma_in_its_shape(density, support, theta):
    params = {"a": REAL if support[0] else POSITIVE, "b": POSITIVE}
    model = Model(density, support="({}, {})".format(*support), params=params)

    def integrate_moment(function):
        def evaluate_integrand(x):
            return function(x) * x ** (theta[0] - 1) * np.exp(-theta[1] * x)

        return integrate.quad(evaluate_integrand, *support)[0]

    def compute_mean(function):
        return integrate_moment(function) / integrate_moment(np.ones_like)

    expected = [
        compute_mean(lambda x, u=u, v=v: u(x) * v(x)) - compute_mean(u) * compute_mean(v)
        for u, v in [(np.log, np.log), (np.log, np.negative), (np.negative, np.negative)]
    ]
    with np.errstate(all="ignore"):
        term = Term(model.estimator().kernels["information"], Sample([np.array([1.0])]))
        np.testing.assert_allclose(
            term.evaluate_outputs([*map(np.float64, theta)]), expected, rtol=1e-6
        )
