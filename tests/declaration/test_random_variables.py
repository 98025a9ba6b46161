"""Each constructor of sympy.stats gives the correct model, or a ModelError with the reason."""

import math

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats
from sympy import stats as st
from sympy.stats import crv_types, drv_types

from symmle import Model, ModelError
from tests.declaration.helpers import POSITIVE, REAL, UNIT, evaluate_expression

a, b, c, d, p, n, t, y = sp.symbols("a b c d p n t y")
r, s = sp.symbols("r s", positive=True)
k = sp.Symbol("k", integer=True, positive=True)
A, B, C, D, P, N, R, S = 0.4, 1.5, 2.5, 3.0, 0.3, 30, 1.2, 0.7
POINT = {"a": A, "b": B, "c": C, "d": D, "p": P, "n": N, "r": R, "s": S, "k": 5}
NONNEGATIVE, CLOSED_UNIT = "[0, oo)", "[0, 1]"
IDENTITY = [[1, 0], [0, 1]]


def differentiate_cdf(cdf):
    return lambda x: (cdf(x + 1e-6) - cdf(x - 1e-6)) / 2e-6


def compute_noncentral_beta_pdf(x):
    return sum(stats.poisson.pmf(j, C / 2) * stats.beta.pdf(x, A + j, B) for j in range(40))


def compute_hermite_pmf(x):
    return sum(stats.poisson.pmf(j, B) * stats.poisson.pmf(x - 2 * j, A) for j in range(x))


# Constructor -> its arguments, the expected domains that are not (0, oo), and a reference.
CONTINUOUS = {
    "Arcsin": ((a, b), {"a": REAL, "b": "(a, oo)"}, stats.arcsine(A, B - A)),
    "Benini": (
        (b, c, a),
        {},
        differentiate_cdf(lambda x: -math.exp(-B * math.log(x / A) - C * math.log(x / A) ** 2)),
    ),
    "Beta": ((a, b), {}, stats.beta(A, B)),
    "BetaNoncentral": ((a, b, c), {"c": NONNEGATIVE}, compute_noncentral_beta_pdf),
    "BetaPrime": ((a, b), {}, stats.betaprime(A, B)),
    "BoundedPareto": ((c, a, b), {"b": "(a, oo)"}, stats.truncpareto(C, B / A, scale=A)),
    "Cauchy": ((a, b), {"a": REAL}, stats.cauchy(A, B)),
    "Chi": ((b,), {}, stats.chi(B)),
    "ChiNoncentral": ((d, b), {}, lambda x: 2 * x * stats.ncx2.pdf(x * x, D, B * B)),
    "ChiSquared": ((b,), {}, stats.chi2(B)),
    "Dagum": ((a, b, c), {}, stats.burr(B, A, scale=C)),
    "Erlang": ((d, b), {}, stats.gamma(D, scale=1 / B)),
    "ExGaussian": ((a, b, c), {"a": REAL}, stats.exponnorm(1 / (B * C), A, B)),
    "Exponential": ((a,), {}, stats.expon(scale=1 / A)),
    "ExponentialPower": ((a, b, c), {"a": REAL}, stats.gennorm(C, A, B)),
    "FDistribution": ((b, c), {}, stats.f(B, C)),
    "FisherZ": ((b, c), {}, differentiate_cdf(lambda x: stats.f.cdf(math.exp(2 * x), B, C))),
    "Frechet": ((a, b), {}, stats.invweibull(A, scale=B)),
    "Gamma": ((a, b), {}, stats.gamma(A, scale=B)),
    "GammaInverse": ((a, b), {}, stats.invgamma(A, scale=B)),
    "GaussianInverse": ((a, b), {}, stats.invgauss(A / B, scale=B)),
    "Gompertz": ((a, b), {}, stats.gompertz(B, scale=1 / A)),
    "Gumbel": ((a, b), {"b": REAL}, stats.gumbel_r(B, A)),
    "Laplace": ((a, b), {"a": REAL}, stats.laplace(A, B)),
    "Levy": ((a, b), {"a": REAL}, stats.levy(A, B)),
    "LogCauchy": ((a, b), {"a": REAL}, lambda x: stats.cauchy.pdf(math.log(x), A, B) / x),
    "Logistic": ((a, b), {"a": REAL}, stats.logistic(A, B)),
    "LogLogistic": ((a, b), {}, stats.fisk(B, scale=A)),
    "LogitNormal": ((a, b), {"a": REAL}, stats.johnsonsb(-A / B, 1 / B)),
    "LogNormal": ((a, b), {"a": REAL}, stats.lognorm(B, scale=math.exp(A))),
    "Lomax": ((a, b), {}, stats.lomax(A, scale=B)),
    "Maxwell": ((a,), {}, stats.maxwell(scale=A)),
    "Moyal": ((a, b), {"a": REAL}, stats.moyal(A, B)),
    "Nakagami": ((b, c), {"b": "[1/2, oo)"}, stats.nakagami(B, scale=C**0.5)),
    "Normal": ((a, b), {"a": REAL}, stats.norm(A, B)),
    "Pareto": ((a, b), {}, stats.pareto(B, scale=A)),
    "PowerFunction": ((c, a, b), {"a": REAL, "b": "(a, oo)"}, stats.powerlaw(C, A, B - A)),
    "QuadraticU": (
        (a, b),
        {"a": REAL, "b": "(a, oo)"},
        differentiate_cdf(lambda x: ((2 * x - A - B) / (B - A)) ** 3 / 2),
    ),
    "RaisedCosine": ((a, b), {"a": REAL}, stats.cosine(A, B / math.pi)),
    "Rayleigh": ((a,), {}, stats.rayleigh(scale=A)),
    "Reciprocal": ((a, b), {"b": "(a, oo)"}, stats.loguniform(A, B)),
    "ShiftedGompertz": (
        (a, b),
        {},
        differentiate_cdf(lambda x: -math.expm1(-A * x) * math.exp(-B * math.exp(-A * x))),
    ),
    "StudentT": ((a,), {}, stats.t(A)),
    "Trapezoidal": (
        (a, b, c, d),
        {"a": REAL, "b": "[a, oo)", "c": "(b, oo)", "d": "[c, oo)"},
        stats.trapezoid((B - A) / (D - A), (C - A) / (D - A), A, D - A),
    ),
    "Triangular": (
        (a, c, b),
        {"a": REAL, "c": "(a, oo)", "b": "[a, c]"},
        stats.triang((B - A) / (C - A), A, C - A),
    ),
    "Uniform": ((a, b), {"a": REAL, "b": "(a, oo)"}, stats.uniform(A, B - A)),
    "UniformSum": ((d,), {"d": "{1..oo}"}, lambda x: x * x / 2),
    "VonMises": ((a, b), {"a": REAL}, lambda x: stats.vonmises.pdf(x, B, A)),
    "Wald": ((a, b), {}, stats.invgauss(A / B, scale=B)),
    "Weibull": ((a, b), {}, stats.weibull_min(B, scale=A)),
    "WignerSemicircle": ((b,), {}, stats.semicircular(scale=B)),
}
DISCRETE = {
    "FlorySchulz": ((p,), {"p": UNIT}, stats.nbinom(2, P, loc=1)),
    "Geometric": ((p,), {"p": "(0, 1]"}, stats.geom(P)),
    "Hermite": ((a, b), {"a": NONNEGATIVE, "b": NONNEGATIVE}, compute_hermite_pmf),
    "Logarithmic": ((p,), {"p": UNIT}, stats.logser(P)),
    "NegativeBinomial": ((b, sp.S.Half), {}, stats.nbinom(B, 0.5)),
    "Poisson": ((a,), {}, stats.poisson(A)),
    "Skellam": ((a, b), {"a": NONNEGATIVE, "b": NONNEGATIVE}, stats.skellam(A, B)),
    "YuleSimon": ((a,), {}, stats.yulesimon(A)),
    "Zeta": ((b,), {"b": "(1, oo)"}, stats.zipf(B)),
    "Die": ((n,), {"n": "{1..oo}"}, stats.randint(1, N + 1)),
    "Bernoulli": ((p, 3, 2), {"p": CLOSED_UNIT}, stats.bernoulli(P, loc=2)),
    "Binomial": ((n, p), {"n": "{0..oo}", "p": CLOSED_UNIT}, stats.binom(N, P)),
    "BetaBinomial": ((9, a, b), {}, stats.betabinom(9, A, B)),
    "Hypergeometric": ((n, 20, 8), {"n": "{20..oo}"}, stats.hypergeom(N, 20, 8)),
    "DiscreteUniform": (([4, 2, 3],), {}, stats.randint(2, 5)),
    "IdealSoliton": ((k,), {"k": "{1..oo}"}, lambda x: 1 / (x * (x - 1))),
    "FiniteRV": (
        ({2: p**2, 3: 2 * p * (1 - p), 4: (1 - p) ** 2},),
        {"p": CLOSED_UNIT},
        stats.binom(2, 1 - P, loc=2),
    ),
}


def assert_model_matches(model, domains, reference):
    declaration = model.declaration
    actual_domains = {str(s): str(domain) for s, domain in declaration.parameter_region.domains}
    assert actual_domains == dict.fromkeys(actual_domains, POSITIVE) | domains
    (support,) = declaration.supports
    if hasattr(reference, "support"):
        bounds = [evaluate_expression(bound, **POINT) for bound in (support.lower, support.upper)]
        assert bounds == pytest.approx(list(reference.support()))
        reference = reference.pmf if support.integer else reference.pdf
    for x in (2, 3) if support.integer else (0.55, 0.9):
        values = {symbol: (POINT | {"x": x})[name] for name, symbol in model.symbols.items()}
        values = {s: sp.S(v if v % 1 else int(v)) for s, v in values.items()}
        density = declaration.density.xreplace(values).replace(
            sp.Sum, lambda term, limits: sp.Sum(term, (*limits[:2], min(limits[2], 30))).doit()
        )
        assert evaluate_expression(density) == pytest.approx(reference(x), rel=1e-6)


@pytest.mark.parametrize("name", CONTINUOUS | DISCRETE)
def test_constructor_matches_reference(name):
    arguments, domains, reference = (CONTINUOUS | DISCRETE)[name]
    assert_model_matches(Model.from_sympy(getattr(st, name)("X", *arguments)), domains, reference)


def test_every_univariate_constructor_is_tested():
    tested_separately = {"ContinuousRV", "DiscreteRV", "Davis", "Kumaraswamy"}
    assert {*crv_types.__all__, *drv_types.__all__} <= {*CONTINUOUS, *DISCRETE, *tested_separately}


@pytest.mark.parametrize(
    ("variable", "domains", "reference"),
    [
        (st.Gumbel("X", a, b, minimum=True), {"b": REAL}, stats.gumbel_l(B, A)),
        (st.Binomial("X", 5, s, succ=0, fail=1), {"s": "(0, 1]"}, stats.binom(5, 1 - S)),
        (st.Binomial("X", 3, p, 1, -1), {"p": CLOSED_UNIT}, lambda x: P**3 * (x == 3)),
        (st.Binomial("X", 10**6, p / 10**5), {"p": "[0, 100000]"}, stats.binom(10**6, P / 10**5)),
        (st.Rademacher("X") + 2, {}, lambda x: 0.5 * (x == 3)),
        (st.ContinuousRV(y, 1 / b, sp.Interval(0, b)), {}, stats.uniform(0, B)),
        (
            st.DiscreteRV(y, (1 - sp.exp(-r)) * sp.exp(-r * y), sp.S.Naturals0),
            {},
            stats.planck(R),
        ),
        # Constraints on expressions.
        (st.Normal("X", 0, sp.sqrt(b)), {}, stats.norm(0, B**0.5)),
        (st.Gamma("X", a, b / a), {}, stats.gamma(A, scale=B / A)),
        (st.Beta("X", p * r, (1 - p) * r), {"p": UNIT}, stats.beta(P * R, (1 - P) * R)),
        (st.Uniform("X", a - b, a + b), {"a": REAL}, stats.uniform(A - B, 2 * B)),
        (st.Uniform("X", a, 5), {"a": "(-oo, 5)"}, stats.uniform(A, 5 - A)),
        (st.Poisson("X", sp.exp(a)), {"a": REAL}, stats.poisson(math.exp(A))),
        (st.Poisson("X", sp.log(b)), {"b": "(1, oo)"}, stats.poisson(math.log(B))),
        (st.Exponential("X", 1000 - r), {"r": "(0, 1000)"}, stats.expon(scale=1 / (1000 - R))),
        # Functions of a random variable.
        (sp.exp(st.Normal("X", a, b)), {"a": REAL}, stats.lognorm(B, scale=math.exp(A))),
        (a + s * st.StudentT("X", c), {"a": REAL}, stats.t(C, A, S)),
        (1 / st.Gamma("X", a, b), {}, stats.invgamma(A, scale=1 / B)),
        (-sp.log(st.Exponential("X", a)), {}, stats.gumbel_r(math.log(A))),
        (s * st.Exponential("X", 1) ** r, {}, stats.weibull_min(1 / R, scale=S)),
        (2 ** -st.Exponential("X", r), {}, stats.powerlaw(R / math.log(2))),
        (1 - st.Beta("X", a, b), {}, stats.beta(B, A)),
        (st.Poisson("X", a) + 1, {}, stats.poisson(A, loc=1)),
        # Compound distributions.
        (st.Poisson("X", st.Gamma("G", a, b)), {}, stats.nbinom(A, 1 / (1 + B))),
        (st.Binomial("X", 7, st.Beta("G", a, b)), {}, stats.betabinom(7, A, B)),
        (st.Normal("X", st.Normal("G", a, b), 1), {"a": REAL}, stats.norm(A, math.hypot(B, 1))),
        (
            st.Normal("X", st.Bernoulli("G", p), 1),
            {"p": CLOSED_UNIT},
            lambda x: P * stats.norm.pdf(x, 1) + (1 - P) * stats.norm.pdf(x),
        ),
        # Stochastic processes at one time.
        (st.PoissonProcess("X", r)(2), {}, stats.poisson(2 * R)),
        (st.WienerProcess("X")(r), {}, stats.norm(0, R**0.5)),
        (st.GammaProcess("X", r, s)(3), {}, stats.gamma(3 * S, scale=1 / R)),
        (st.BernoulliProcess("X", 0.25, 3, 2)[1], {}, stats.bernoulli(0.25, loc=2)),
    ],
)
def test_derived_variable_matches_reference(variable, domains, reference):
    assert_model_matches(Model.from_sympy(variable), domains, reference)


@pytest.mark.parametrize(
    ("variable", "observation", "expected"),
    [
        (
            st.MultivariateNormal("X", [a, 0], [[b, p], [p, c]]),
            [1, 2],
            stats.multivariate_normal([A, 0], [[B, P], [P, C]]).pdf([1, 2]),
        ),
        (
            st.MultivariateT("X", [a, b], IDENTITY, r),
            [1, 2],
            stats.multivariate_t([A, B], df=R).pdf([1, 2]),
        ),
        (st.MultivariateLaplace("X", [0, 0], IDENTITY), [1, 1], special.k0(2) / math.pi),
        (
            st.NormalGamma("X", a, b, c, d),
            [1, 2],
            stats.norm.pdf(1, A, (2 * B) ** -0.5) * stats.gamma.pdf(2, C, scale=1 / D),
        ),
        (
            st.Multinomial("X", 5, a, p, 1 - a - p),
            [1, 2, 2],
            stats.multinomial.pmf([1, 2, 2], 5, [A, P, 1 - A - P]),
        ),
        (
            st.NegativeMultinomial("X", r, a, p),
            [1, 2],
            stats.nbinom.pmf(3, R, 1 - A - P) * stats.binom.pmf(1, 3, A / (A + P)),
        ),
        (st.MultivariateEwens("X", 2, a), [2, 0], A / (A + 1)),
        (
            st.JointRV("z", r * sp.exp(-abs(r * sp.Indexed("z", 0)) - abs(sp.Indexed("z", 1))) / 4),
            [1, 2],
            stats.laplace.pdf(1, scale=1 / R) * stats.laplace.pdf(2),
        ),
    ],
)
def test_joint_variable_matches_reference(variable, observation, expected):
    density = Model.from_sympy(variable).declaration.density
    values = {f"x{index}": x for index, x in enumerate(observation, 1)}
    assert evaluate_expression(density, **values, **POINT) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("variable", "message"),
    [
        # SymPy's sets for these are wrong.
        (st.Kumaraswamy("X", a, b), "not valid on SymPy's support"),
        (st.Kumaraswamy("X", a, 3), "not valid on SymPy's support"),
        (st.Davis("X", a, b, c), "not valid on SymPy's support"),
        (st.Frechet("X", a, b, c), "not valid on SymPy's support"),
        (st.Frechet("X", a, b, -1), "not valid on SymPy's support"),
        (st.Dirichlet("X", [a, b]), "not valid on SymPy's support"),
        (st.Dirichlet("X", [a, b, c, d, r]), "more than 4 components"),
        (st.FiniteRV("X", {0: a, 1: b}), "sums to"),
        (st.Coin("X", p), r"integer constants, not \[H, T\]"),
        (st.Binomial("X", 5, p, sp.S.Half), "spacing is 1/2"),
        (st.RobustSoliton("X", k, 0.5, r), "numeric parameters"),
        (st.Beta("X", a * b, (1 - a) * b), "give its domain in `params`"),
        (st.Normal("X", sp.Symbol("x"), 1), "another `variable`"),
        (st.Normal("X", a, 1) ** 2, "monotone"),
        (st.Normal("X", a, 1) + st.Normal("Y", 0, b), "2 random variables"),
        (st.Expectation(st.Normal("X", a, 1)), "not a random variable"),
        (st.Normal("X", 0, st.Normal("G", a, b)), "G > 0 does not hold"),
        (st.Uniform("X", 0, st.Exponential("G", a)), "depends on a random parameter"),
        (st.NormalGamma("X", a, b, c, d)[0], "whole"),
        (st.MultivariateEwens("X", k, a), "number of components"),
        (st.Wishart("X", r, IDENTITY), "matrices"),
        (st.GaussianUnitaryEnsemble("X", 2), "matrices"),
        (st.DiscreteMarkovChain("X", [0, 1], sp.Matrix(IDENTITY))[1], "no density"),
        (st.PoissonProcess("X", r), "single random variable"),
        ("X", "single random variable"),
    ],
    ids=lambda argument: argument if isinstance(argument, str) else "",
)
def test_unsupported_variable_raises_model_error(variable, message):
    with pytest.raises(ModelError, match=message):
        Model.from_sympy(variable)


def test_given_support_and_domains_override_sympy():
    model = Model.from_sympy(st.Kumaraswamy("X", a, b), support=UNIT, params={"b": "(1, 9)"})
    assert_model_matches(model, {"b": "(1, 9)"}, differentiate_cdf(lambda x: 1 - (1 - x**A) ** B))


def test_fit_counts_values_rather_than_successes():
    reversed_count = Model.from_sympy(st.Binomial("X", n, s, succ=0, fail=1), known=[n])
    assert reversed_count.fit([0, 1, 1], known={"n": 5}).params["s"] == pytest.approx(13 / 15)
    signs = Model.from_sympy(st.Bernoulli("X", p, 1, -1))
    assert signs.fit([1, -1, 1, 1]).params["p"] == pytest.approx(0.75)


def test_joint_fit_uses_given_variable_names():
    data = {"u": np.array([1, 0, 3]), "v": np.array([2, 4, 1]), "w": np.array([2, 1, 1])}
    model = Model.from_sympy(st.Multinomial("X", 5, a, b, 1 - a - b), variable=tuple(data))
    assert model.fit(data).params == pytest.approx({"a": 4 / 15, "b": 7 / 15})
