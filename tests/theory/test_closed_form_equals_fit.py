"""Each closed form equals the fit, also on samples that put the estimate on a boundary.

SYMMLE_EVERY_MODEL=1 checks every catalogue model and every variant with every method.
"""

import os
from functools import cache

import numpy as np
import pytest
import sympy as sp

from symmle import FitError, Model, catalogue, models
from symmle.theory.methods import METHODS

REAL, POSITIVE, NONNEGATIVE, UNIT = "(-oo, oo)", "(0, oo)", "[0, oo)", "(0, 1)"
EVERY_MODEL = bool(os.environ.get("SYMMLE_EVERY_MODEL"))
ALL_METHODS = ["mle", "wf87", "wf87obs", "fourth", "mekld", "firth", "cox_snell"]
SAMPLE_SIZES = (2, 3, 4, 5, 2, 3, 6, 7, 20) if EVERY_MODEL else (2, 3, 4, 5)

NORMAL = "exp(-(x - m)^2/(2*s^2))/(s*sqrt(2*pi))", REAL
LAPLACE = "exp(-abs(x - m)/b)/(2*b)", REAL
LOG_LAPLACE = "exp(-abs(log(x) - m)/b)/(2*b*x)", POSITIVE
BERNOULLI = "p^x*(1 - p)^(1 - x)", "{0, 1}"
POISSON = "r^x*exp(-r)/factorial(x)", "{0..oo}"
REGRESSION = "exp(-(x - a - b*t)^2/(2*v))/sqrt(2*pi*v)", REAL
TRINOMIAL = "Piecewise((p, Eq(x, 0)), (q, Eq(x, 1)), (1 - p - q, True))", "{0..2}"
HURDLE = "Piecewise((w, Eq(x, 0)), ((1 - w)*p*(1 - p)^(x - 1), True))", "{0..oo}"
UNIFORM = "1/(b - a)", "[a, b]"

VARIANTS = {
    # Name: (density, support), domains, the parameters whose MLE must have a formula.
    "normal_mean": (NORMAL, {"m": NONNEGATIVE, "s": POSITIVE}, "ms"),
    "normal_scale": (NORMAL, {"m": REAL, "s": "[1, oo)"}, "ms"),
    "normal_box": (NORMAL, {"m": "[-1/2, 1/2]", "s": "[1/2, 1]"}, "ms"),
    "normal_coupled": (NORMAL, {"s": POSITIVE, "m": "[-s, s]"}, "m"),
    "normal_noise": (("exp(-x^2/(2 + 2*s^2))/sqrt(2*pi*(1 + s^2))", REAL), {"s": NONNEGATIVE}, ""),
    "variance_component": (
        ("exp(-x^2/(2 + 2*v))/sqrt(2*pi*(1 + v))", REAL),
        {"v": NONNEGATIVE},
        "v",
    ),
    "regression_slope": (REGRESSION, {"a": REAL, "b": NONNEGATIVE, "v": POSITIVE}, "abv"),
    "regression_quadrant": (REGRESSION, {"a": NONNEGATIVE, "b": NONNEGATIVE, "v": POSITIVE}, "v"),
    "bernoulli_half": (BERNOULLI, {"p": "(0, 1/2)"}, "p"),
    "bernoulli_odds": (("r^x/(1 + r)", "{0, 1}"), {"r": "[1/2, 2]"}, "r"),
    "bernoulli_logit": (("exp(x*h)/(1 + exp(h))", "{0, 1}"), {"h": "[-1, 1]"}, "h"),
    "poisson_interval": (POISSON, {"r": "[1, 3]"}, "r"),
    "poisson_background": (
        ("(r + 2)^x*exp(-r - 2)/factorial(x)", "{0..oo}"),
        {"r": NONNEGATIVE},
        "r",
    ),
    "geometric_rate": (("exp(-a*x) - exp(-a*(x + 1))", "{0..oo}"), {"a": "(0, 2]"}, "a"),
    "trinomial": (TRINOMIAL, {"p": "[0, 1/4]", "q": "[0, 1 - p]"}, "q"),
    "trinomial_ordered": (TRINOMIAL, {"p": "(0, 1/2)", "q": "(0, p]"}, ""),
    "hurdle": (HURDLE, {"w": "[1/4, 1/2]", "p": "[1/4, 3/4]"}, "wp"),
    "exponential_rate": (("r*exp(-r*x)", NONNEGATIVE), {"r": "[1/2, 2]"}, "r"),
    "lindley_unit": (("h^2*(1 + x)*exp(-h*x)/(1 + h)", POSITIVE), {"h": "(0, 1]"}, "h"),
    "gamma_scale": (
        ("x^(a - 1)*exp(-x/s)/(gamma(a)*s^a)", POSITIVE),
        {"a": POSITIVE, "s": "[1, oo)"},
        "s",
    ),
    "inverse_gaussian_mean": (
        ("sqrt(k/(2*pi*x^3))*exp(-k*(x - m)^2/(2*m^2*x))", POSITIVE),
        {"m": "[1, oo)", "k": POSITIVE},
        "mk",
    ),
    "pareto_box": (("a*c^a/x^(a + 1)", "[c, oo)"), {"a": "[2, oo)", "c": "(0, 1]"}, "ac"),
    "shifted_exponential_box": (
        ("exp((m - x)/s)/s", "[m, oo)"),
        {"m": "(-oo, 0]", "s": "[1, 2]"},
        "ms",
    ),
    "uniform_end": (("1/b", "[0, b]"), {"b": "[2, 5]"}, "b"),
    "uniform_box": (UNIFORM, {"a": "[-2, 0]", "b": "[1, 3]"}, "ab"),
    "uniform_width": (UNIFORM, {"a": REAL, "b": "[a + 1, oo)"}, ""),
    "laplace_location": (LAPLACE, {"m": "[-1/2, 1/2]", "b": POSITIVE}, "mb"),
    "laplace_scale": (LAPLACE, {"m": REAL, "b": "[1, oo)"}, "mb"),
    "log_laplace": (LOG_LAPLACE, {"m": REAL, "b": POSITIVE}, "mb"),
    "log_laplace_location": (LOG_LAPLACE, {"m": NONNEGATIVE, "b": POSITIVE}, "mb"),
    "von_mises_arc": (("exp(cos(x - m))/(2*pi*besseli(0, 1))", "[-pi, pi]"), {"m": "[0, 1]"}, ""),
}
QUICK_MLE_CASES = [
    "normal_box",
    "normal_coupled",
    "bernoulli_odds",
    "hurdle",
    "trinomial",
    "uniform_box",
    "uniform_width",
    "log_laplace_location",
    "lindley_unit",
    "zero_inflated_poisson",
]
QUICK_METHOD_CASES = ["bernoulli_half", "poisson"]


def build_model(name):
    if name not in VARIANTS:
        return getattr(models, name)
    (density, support), params, _ = VARIANTS[name]
    known = {"t": REAL} if density == REGRESSION[0] else None
    return Model(density, support=support, params=params, known=known)


def list_cases():
    if EVERY_MODEL:
        names = [*VARIANTS, *catalogue.list_names()]
        return [(name, method) for name in names for method in ALL_METHODS]
    cases = [(name, "mle") for name in QUICK_MLE_CASES]
    other_methods = ("wf87", "firth", "cox_snell")
    return cases + [(name, method) for name in QUICK_METHOD_CASES for method in other_methods]


def generate_samples(model):
    """Random samples, then each with ties; a discrete model also gets its extreme samples."""
    declaration, rng = model.declaration, np.random.default_rng(0)
    for size, point in zip(SAMPLE_SIZES, declaration.parameter_region.points, strict=False):
        values_by_name = {symbol.name: value for symbol, value in point.items()}
        known = {
            symbol.name: np.full(size, values_by_name[symbol.name]) for symbol in declaration.known
        }
        if "t" in known:
            known["t"] = rng.normal(size=size)
        sample = model.sample(size, values_by_name | known, rng=rng)
        columns = sample if isinstance(sample, dict) else {declaration.variables[0].name: sample}
        yield columns, known
        indices = np.minimum(np.arange(size), size - 2)
        yield {name: np.asarray(values)[indices] for name, values in columns.items()}, known
        [(name, values), *_], support = columns.items(), declaration.supports[0]
        if declaration.is_discrete:
            for endpoint in (support.lower, support.upper):
                if endpoint.is_Integer:
                    yield {name: np.full(size, int(endpoint))}, known
        elif support.lower == -sp.oo and support.upper == sp.oo and len(columns) == 1:
            yield {name: -abs(values)}, known


@cache
def expand_sums(formula, sample_size_symbol, size):
    return formula.subs(sample_size_symbol, size).doit()


def evaluate_formula(model, formula, columns, params):
    values = {model.symbols[name]: sp.Float(value, 80) for name, value in params.items()}
    for name, column in columns.items():
        base = sp.IndexedBase(name)
        values |= {
            base[index]: sp.Float(float(x), 80) if x % 1 else sp.Integer(x)
            for index, x in enumerate(column, 1)
        }
    # SymPy may rewrite atan2 with a complex logarithm, which leaves an imaginary rounding error.
    return complex(expand_sums(formula, model.sample_size, len(column)).xreplace(values))


@pytest.mark.parametrize(("name", "method"), list_cases())
def test_closed_form_equals_fit(name, method):
    model = build_model(name)
    if METHODS[method].find_unmet_precondition(model.declaration):
        pytest.skip("the method does not apply")
    estimator = model.estimator(method)
    formulas = estimator.closed_form
    if method == "mle" and name in VARIANTS:
        assert set(formulas) >= set(VARIANTS[name][2])
    fit_count = 0
    for columns, known in generate_samples(model) if formulas else ():
        data = columns if len(columns) > 1 else next(iter(columns.values()))
        try:
            fit = estimator(data, known=known or None)
        except FitError:
            continue
        fit_count += 1
        unsolved = {param: value for param, value in fit.params.items() if param not in formulas}
        if 0 in unsolved.values():  # A degenerate model, in which the others are unidentifiable.
            continue
        for param, formula in formulas.items():
            actual = evaluate_formula(model, formula, columns | known, unsolved)
            assert actual == pytest.approx(fit.params[param], rel=1e-5, abs=1e-6), (param, columns)
    assert fit_count or not formulas or method != "mle"
