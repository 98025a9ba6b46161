"""Exact sampling theory, against textbook results and against simulation."""

from functools import partial

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, stats

from symmle import catalogue
from symmle.algebra.reductions import Median, Total
from symmle.declaration.build import declare_density
from symmle.declaration.parsing.parser import map_by_name, parse_formula
from symmle.errors import ModelError
from symmle.theory.custom_estimator import parse_custom_estimates
from symmle.theory.sampling import derive_sampling_distribution
from symmle.theory.sampling.sample_statistics import expand_sample_sums

REAL, POSITIVE = "(-oo, oo)", "(0, oo)"
SAMPLE_VARIANCE = "mean((x - mean(x))^2)"
MODELS = {
    "normal_variance": ("exp(-(x-mu)^2/(2*v))/sqrt(2*pi*v)", REAL, {"mu": REAL, "v": POSITIVE}),
    "normal_about_3": ("exp(-(x-3)^2/(2*s^2))/sqrt(2*pi*s^2)", REAL, {"s": POSITIVE}),
    "laplace_about_0": ("exp(-abs(x)/b)/(2*b)", REAL, {"b": POSITIVE}),
    "weibull_cubic": ("3*x^2/s^3*exp(-(x/s)^3)", POSITIVE, {"s": POSITIVE}),
    "gumbel_unit": ("exp(-(x-mu) - exp(-(x-mu)))", REAL, {"mu": REAL}),
    "interval": ("1/(b-a)", "[a, b]", {"a": REAL, "b": "(a, oo)"}),
    "symmetric": ("1/(2*h)", "[-h, h]", {"h": POSITIVE}),
    "power_up_to_b": ("a*x^(a-1)/b^a", "(0, b]", {"a": POSITIVE, "b": POSITIVE}),
    "exponential_up_to_1": ("lam*exp(-lam*x)/(1-exp(-lam))", "(0, 1)", {"lam": POSITIVE}),
}


def build_declaration(name):
    if name not in MODELS:
        return catalogue.build_declaration(name)
    density, support, params = MODELS[name]
    return declare_density(density, support=support, params=params)


def derive_distribution(declaration, param, formula):
    (estimate,) = parse_custom_estimates(declaration, {param: formula}).items()
    return derive_sampling_distribution(declaration, (estimate,)), estimate[0]


def is_equivalent(declaration, actual, expected):
    return (
        sp.simplify(
            actual
            - parse_formula(expected, map_by_name(declaration.sample_size, *declaration.params))
        )
        == 0
    )


@pytest.mark.parametrize(
    ("name", "param", "formula", "bias", "variance", "efficiency"),
    [
        ("bernoulli", "p", "mean(x)", "0", "p*(1-p)/n", "1"),
        ("bernoulli", "p", "(sum(x)+1/2)/(n+1)", "(1/2-p)/(n+1)", "n*p*(1-p)/(n+1)^2", "1"),
        ("bernoulli", "p", "(sum(x)+1)/(n+2)", "(1-2*p)/(n+2)", "n*p*(1-p)/(n+2)^2", "1"),
        ("poisson", "lam", "mean(x)", "0", "lam/n", "1"),
        (
            "poisson",
            "lam",
            f"n/(n-1)*{SAMPLE_VARIANCE}",
            "0",
            "lam/n+2*lam^2/(n-1)",
            "(n-1)/(n-1+2*n*lam)",
        ),
        ("normal_variance", "mu", "mean(x)", "0", "v/n", "1"),
        ("normal_variance", "v", SAMPLE_VARIANCE, "-v/n", "2*(n-1)*v^2/n^2", "(n-1)/n"),
        ("exponential", "lam", "1/mean(x)", "lam/(n-1)", "(n*lam/(n-1))^2/(n-2)", "(n-2)/n"),
        ("uniform", "theta", "max(x)", "-theta/(n+1)", "n*theta^2/((n+1)^2*(n+2))", None),
        ("uniform", "theta", "2*mean(x)", "0", "theta^2/(3*n)", None),
        ("uniform", "theta", "(n+1)/n*max(x)", "0", "theta^2/(n*(n+2))", None),
        ("pareto", "a", "1/mean(log(x/min(x)))", "2*a/(n-2)", "(n*a/(n-2))^2/(n-3)", None),
    ],
)
def test_textbook_results(name, param, formula, bias, variance, efficiency):
    declaration = build_declaration(name)
    distribution, symbol = derive_distribution(declaration, param, formula)
    assert is_equivalent(declaration, distribution.bias[symbol], bias)
    assert is_equivalent(declaration, distribution.variance[symbol], variance)
    assert (
        is_equivalent(declaration, distribution.efficiency[symbol], efficiency)
        if efficiency
        else not distribution.efficiency
    )


def test_density_of_uniform_sample_maximum():
    declaration = build_declaration("uniform")
    distribution, theta = derive_distribution(declaration, "theta", "max(x)")
    t, n = sp.Symbol("t", positive=True), declaration.sample_size
    assert distribution.density[theta](t) == n * t ** (n - 1) / theta**n


def test_the_normal_variance_is_a_scaled_chi_squared():
    declaration = build_declaration("normal_variance")
    distribution, v = derive_distribution(declaration, "v", SAMPLE_VARIANCE)
    actual = distribution.density[v](sp.Float(1.3)).subs({v: 2, declaration.sample_size: 7})
    assert float(actual) == pytest.approx(stats.chi2(6, scale=2 / 7).pdf(1.3))


def evaluate_with_numpy(formula, x):
    """Return `formula` for each row of `x`, evaluated independently of symmle."""
    rowwise = {
        name: partial(getattr(np, name), axis=1, keepdims=True)
        for name in ("sum", "mean", "min", "max")
    }
    names = {"x": x, "n": x.shape[1], "sqrt": np.sqrt, "log": np.log, "exp": np.exp, **rowwise}
    return eval(formula.replace("^", "**"), names).ravel()


LOGNORMAL = ("lognormal", (1, 0.5), stats.lognorm(0.5, scale=np.e))


@pytest.mark.parametrize(
    ("name", "truth", "source", "param", "formula"),
    [
        ("normal", (1, 2), stats.norm(1, 2), "sigma", f"sqrt({SAMPLE_VARIANCE})"),
        ("normal_about_3", (2,), stats.norm(3, 2), "s", "sqrt(mean((x-3)^2))"),
        (*LOGNORMAL, "sigma", "sqrt(mean(log(x)^2) - mean(log(x))^2)"),
        (*LOGNORMAL, "mu", "exp(mean(log(x)))"),
        ("rayleigh", (2,), stats.rayleigh(scale=2), "sigma", "sqrt(mean(x^2)/2)"),
        ("levy", (2,), stats.levy(scale=2), "c", "sqrt(1/mean(1/x))"),
        ("laplace_about_0", (2,), stats.laplace(scale=2), "b", "mean(abs(x))"),
        ("weibull_cubic", (2,), stats.weibull_min(3, scale=2), "s", "mean(x^3)^(1/3)"),
        ("gumbel_unit", (2,), stats.gumbel_r(2), "mu", "-log(mean(exp(-x)))"),
        ("pareto", (3, 2), stats.pareto(3, scale=2), "xm", "min(x)"),
        ("exponential", (2,), stats.expon(scale=0.5), "lam", "max(x)"),
        ("shifted_exponential", (-1, 2), stats.expon(-1, 2), "s", "mean(x) - min(x)"),
        ("interval", (-1, 2), stats.uniform(-1, 3), "a", "min(x)"),
        ("interval", (-1, 2), stats.uniform(-1, 3), "b", "max(x) - min(x)"),
        ("symmetric", (2,), stats.uniform(-2, 4), "h", "max(abs(x))"),
        ("power_up_to_b", (3, 2), stats.powerlaw(3, scale=2), "a", "-1/mean(log(x/max(x)))"),
        ("poisson", (2,), stats.poisson(2), "lam", "(1 - 1/n)^sum(x)"),
        ("geometric", (0.3,), stats.geom(0.3), "p", "mean(x)"),
        ("discrete_uniform", (30,), stats.randint(1, 31), "k", "max(x)"),
    ],
)
def test_against_simulation(name, truth, source, param, formula):
    declaration, size, replicate_count = build_declaration(name), 12, 40_000
    distribution, symbol = derive_distribution(declaration, param, formula)
    point = dict(zip(declaration.params, map(sp.nsimplify, truth), strict=True)) | {
        declaration.sample_size: size
    }
    draws = evaluate_with_numpy(
        formula, source.rvs((replicate_count, size), random_state=np.random.default_rng(1))
    )

    def is_within_sampling_error(values, exact):
        return abs(values.mean() - float(exact)) < 4.5 * values.std() / replicate_count**0.5

    assert is_within_sampling_error(
        draws - float(point[symbol]), distribution.bias[symbol].subs(point).doit()
    )
    assert is_within_sampling_error(
        (draws - draws.mean()) ** 2, distribution.variance[symbol].subs(point).doit()
    )
    density = distribution.density[symbol].subs(point)
    if declaration.is_discrete:
        median = np.quantile(draws, 0.5, method="lower")
        assert is_within_sampling_error(
            np.isclose(draws, median), density(sp.Float(median)).evalf()
        )
    else:
        low, high = np.quantile(draws, [0.2, 0.7])
        pdf = sp.lambdify(density.variables, density.expr, "mpmath")
        assert is_within_sampling_error(
            (low < draws) & (draws < high), integrate.quad(pdf, low, high)[0]
        )


def test_known_values_may_differ_between_observations():
    declaration = build_declaration("binomial")
    distribution, p = derive_distribution(declaration, "p", "sum(x)/sum(N)")
    assert distribution.bias == {p: 0}
    assert sp.simplify(distribution.variance[p] - p * (1 - p) / Total(*declaration.known)) == 0
    assert distribution.efficiency == {p: 1}


def test_a_weighted_mean_of_normal_observations():
    declaration = declare_density(
        "exp(-(x-b*z)^2/2)/sqrt(2*pi)", support=REAL, params={"b": REAL}, known={"z": REAL}
    )
    distribution, b = derive_distribution(declaration, "b", "sum(x*z)/sum(z^2)")
    assert (distribution.bias, distribution.variance) == (
        {b: 0},
        {b: 1 / Total(declaration.known[0] ** 2)},
    )


def test_one_variable_of_a_joint_density_has_its_marginal_distribution():
    declaration = build_declaration("bivariate_normal")
    distribution, sigma = derive_distribution(declaration, "sigma_x", SAMPLE_VARIANCE)
    assert is_equivalent(declaration, distribution.bias[sigma] + sigma, "(n-1)*sigma_x^2/n")
    assert sigma in distribution.density


def test_the_median_is_unbiased_only_under_symmetry():
    for name, biases in [("laplace", [0]), ("gumbel", [])]:
        declaration = build_declaration(name)
        distribution = derive_sampling_distribution(
            declaration, ((declaration.params[0], Median(*declaration.variables)),)
        )
        assert list(distribution.bias.values()) == biases


@pytest.mark.parametrize(
    ("name", "param", "formula"),
    [
        ("cauchy", "mu", "mean(x)"),
        ("levy", "c", "mean(x)"),
        ("normal", "mu", "1/mean(x)"),
        ("poisson", "lam", "1/mean(x)"),
        ("bernoulli", "p", "log(mean(x))"),
        ("exponential", "lam", "1/(n*min(x))"),
    ],
)
def test_nonexistent_mean_is_omitted(name, param, formula):
    distribution, _ = derive_distribution(build_declaration(name), param, formula)
    assert not distribution.bias
    assert not distribution.variance


@pytest.mark.parametrize(
    ("name", "param", "formula"),
    [
        ("exponential_up_to_1", "lam", "mean(x)"),
        ("zero_truncated_poisson", "lam", "mean(x)"),
        ("normal", "mu", "mean(x^2)"),
        ("normal", "mu", "(mean(x) - 1000)^2"),
        ("laplace", "mu", "mean(x)"),
    ],
)
def test_truncated_or_noninjective_kernel_gives_no_density(name, param, formula):
    assert not derive_distribution(build_declaration(name), param, formula)[0].density


def test_estimate_that_depends_on_unsolved_parameter_is_omitted():
    declaration = build_declaration("gamma")
    (a, s), (x,) = declaration.params, declaration.variables
    distribution = derive_sampling_distribution(
        declaration, ((s, Total(x) / (declaration.sample_size * a)),)
    )
    assert not distribution.bias
    assert not distribution.section.steps


def test_nested_means_become_plain_sums():
    declaration = build_declaration("normal")
    (x,), n = declaration.variables, declaration.sample_size
    (estimate,) = parse_custom_estimates(
        declaration, {"sigma": "sum((x - mean(x))**2)/(n - 1)"}
    ).values()
    assert (
        sp.simplify(
            expand_sample_sums(declaration, estimate) - (Total(x**2) - Total(x) ** 2 / n) / (n - 1)
        )
        == 0
    )


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        ({"tau": "mean(x)"}, "'tau' is not a parameter"),
        ({"mu": "x"}, "must be inside"),
        ({"mu": "mean(x)/sigma"}, "unknown sigma"),
        ({"mu": "mean(y)"}, "'y' is not declared"),
        ({"mu": "mean(x, x)"}, "cannot apply"),
        ({}, "needs a formula"),
    ],
)
def test_invalid_formulas_raise_model_error(formulas, message):
    with pytest.raises(ModelError, match=message):
        parse_custom_estimates(build_declaration("normal"), formulas)


@pytest.mark.parametrize(
    ("density", "support", "estimate", "bias"),
    [
        ("2*a*(1-x)*x^(a-1)*(2-x)^(a-1)", "(0, 1)", "-1/mean(log(x) + log(2-x))", "a/(n-1)"),
        ("binomial(x+2, x)*(3/(3+a))^3*(a/(3+a))^x", "{0..oo}", "mean(x)", "0"),
        ("exp(-a)*a^x/x!", "{0..oo}", "mean(x == 0)", "exp(-a) - a"),
    ],
)
def test_bias_is_derived_for_nonstandard_forms_of_the_density(density, support, estimate, bias):
    declaration = declare_density(density, support=support, params={"a": POSITIVE})
    distribution, a = derive_distribution(declaration, "a", estimate)
    assert sp.expand(distribution.bias[a]) == parse_formula(
        bias, map_by_name(a, declaration.sample_size)
    )
