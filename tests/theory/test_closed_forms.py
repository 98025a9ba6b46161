"""The estimates that textbooks give, from the formulas alone."""

import pytest
import sympy as sp

from symmle import catalogue
from symmle.algebra.reductions import Median, SampleMaximum, SampleMinimum, Total
from symmle.declaration.build import declare_density, declare_likelihood
from symmle.declaration.transforms import replace_prior
from symmle.theory.likelihood import build_observation_symbols, to_indexed_form
from symmle.theory.methods import METHODS

REAL, POSITIVE = "(-oo, oo)", "(0, oo)"
HALF = sp.S.Half
build_declaration = catalogue.build_declaration


def derive_closed_form(declaration, method="mle"):
    return {
        str(p): value
        for p, value in METHODS[method].derive_solution(declaration).closed_form.items()
    }


def assert_formulas_equal(actual, **expected):
    assert actual.keys() == expected.keys()
    assert all(sp.simplify(actual[name] - value) == 0 for name, value in expected.items())


def build_centred_sum(declaration, x, y):
    return Total(x * y) - Total(x) * Total(y) / declaration.sample_size


@pytest.mark.parametrize(
    ("method", "successes", "trials"), [("mle", 0, 0), ("wf87", HALF, 1), ("mekld", 1, 2)]
)
def test_binomial(method, successes, trials):
    single, grouped = build_declaration("bernoulli"), build_declaration("binomial")
    for declaration, size in (single, single.sample_size), (grouped, Total(*grouped.known)):
        assert derive_closed_form(declaration, method) == {
            "p": (Total(*declaration.variables) + successes) / (size + trials)
        }


@pytest.mark.parametrize("categories", [3, 4, 7])
def test_categorical(categories):
    declaration = catalogue.declare_categorical(categories)
    [x], n = declaration.variables, declaration.sample_size
    counts = {
        f"p{j}": Total(sp.Piecewise((1, sp.Eq(x, j)), (0, True))) for j in range(1, categories)
    }
    assert derive_closed_form(declaration) == {name: count / n for name, count in counts.items()}
    assert derive_closed_form(declaration, "wf87") == {
        p: (m + HALF) / (n + HALF * categories) for p, m in counts.items()
    }


def test_poisson_with_an_exponential_prior():
    declaration = replace_prior(build_declaration("poisson"), "exp(-lam/5)/5")
    total, exposure = Total(*declaration.variables), declaration.sample_size + sp.Rational(1, 5)
    assert derive_closed_form(declaration, "wf87") == {"lam": (total + HALF) / exposure}
    assert derive_closed_form(declaration, "mekld") == {"lam": (total + 1) / exposure}


@pytest.mark.parametrize(
    ("method", "factor"),
    [
        ("mle", lambda n: 1 / n),
        ("wf87", lambda n: 1 / (n - 1)),
        ("fourth", lambda n: 1 / (n - 1)),
        ("mekld", lambda n: (n + 1) / (n * (n - 3))),
        ("cox_snell", lambda n: (1 + 3 / (4 * n)) ** 2 / n),
    ],
)
def test_normal(method, factor):
    declaration = build_declaration("normal")
    [x], n, actual = (
        declaration.variables,
        declaration.sample_size,
        derive_closed_form(declaration, method),
    )
    assert actual["mu"] == Total(x) / n
    assert sp.cancel(actual["sigma"] ** 2 - factor(n) * build_centred_sum(declaration, x, x)) == 0


def test_bivariate_normal():
    declaration = build_declaration("bivariate_normal")
    (x, y), n, actual = (
        declaration.variables,
        declaration.sample_size,
        derive_closed_form(declaration),
    )
    xx, yy = build_centred_sum(declaration, x, x), build_centred_sum(declaration, y, y)
    assert (actual["mu_x"], actual["mu_y"]) == (Total(x) / n, Total(y) / n)
    assert (actual["sigma_x"] ** 2, actual["sigma_y"] ** 2) == (xx / n, yy / n)
    assert actual["rho"] == build_centred_sum(declaration, x, y) / (sp.sqrt(xx) * sp.sqrt(yy))


def test_regression_on_a_known_covariate():
    declaration = declare_density(
        "exp(-(x - a - b*t)**2/(2*v))/sqrt(2*pi*v)",
        support=REAL,
        params={"a": REAL, "b": REAL, "v": POSITIVE},
        known={"t": REAL},
    )
    (x, t), n = declaration.data_symbols, declaration.sample_size
    slope = build_centred_sum(declaration, x, t) / build_centred_sum(declaration, t, t)
    residual = build_centred_sum(declaration, x, x) - slope * build_centred_sum(declaration, x, t)
    intercept = (Total(x) - slope * Total(t)) / n
    assert_formulas_equal(
        derive_closed_form(declaration, "wf87"), a=intercept, b=slope, v=residual / (n - 2)
    )


@pytest.mark.parametrize(("method", "lost_degrees"), [("mle", 0), ("wf87", 1)])
def test_laplace(method, lost_degrees):
    declaration = build_declaration("laplace")
    [x] = declaration.variables
    mean_deviation = Total(abs(x - Median(x))) / (declaration.sample_size - lost_degrees)
    assert derive_closed_form(declaration, method) == {"mu": Median(x), "b": mean_deviation}


def test_firth_in_the_log_odds():
    declaration = declare_density(
        "exp(x*eta)/(1 + exp(eta))", support="{0..1}", params={"eta": REAL}
    )
    p = (Total(*declaration.variables) + HALF) / (declaration.sample_size + 1)
    assert sp.cancel(sp.exp(derive_closed_form(declaration, "firth")["eta"]) - p / (1 - p)) == 0


def test_lindley():
    declaration, mean = build_declaration("lindley"), sp.Symbol("mean", positive=True)
    theta = derive_closed_form(declaration)["theta"].subs(
        Total(*declaration.variables), declaration.sample_size * mean
    )
    assert sp.simplify(mean * theta**2 + (mean - 1) * theta - 2) == 0
    assert theta.subs({mean: 3, declaration.sample_size: 7}) > 0


def test_weibull_scale_has_closed_form_given_shape():
    declaration = build_declaration("weibull")
    [x], (k, _) = declaration.variables, declaration.params
    assert derive_closed_form(declaration) == {
        "lam": (Total(x**k) / declaration.sample_size) ** (1 / k)
    }


def test_pareto():
    declaration = build_declaration("pareto")
    [x], n = declaration.variables, declaration.sample_size
    assert_formulas_equal(
        derive_closed_form(declaration),
        xm=SampleMinimum(x),
        a=n / (Total(sp.log(x)) - n * sp.log(SampleMinimum(x))),
    )


def test_shifted_exponential():
    declaration = build_declaration("shifted_exponential")
    [x] = declaration.variables
    assert_formulas_equal(
        derive_closed_form(declaration),
        mu=SampleMinimum(x),
        s=Total(x) / declaration.sample_size - SampleMinimum(x),
    )


@pytest.mark.parametrize(
    ("density", "support", "params", "expected"),
    [
        ("1/t", "[0, t]", {"t": POSITIVE}, [8]),
        ("1/t", "{1..t}", {"t": "{1..oo}"}, [8]),
        ("1/(b - a)", "[a, b]", {"a": REAL, "b": "(a, oo)"}, [5, 8]),
        ("1/(2*w)", "[m - w, m + w]", {"m": REAL, "w": POSITIVE}, [6.5, 1.5]),
        ("1/(2*w)", "[-w, w]", {"w": POSITIVE}, [8]),
        ("1/t", "[t, 2*t]", {"t": POSITIVE}, [4]),
        ("1/4", "[m, m + 4]", {"m": REAL}, [4.5]),
        ("1/t", "[0, t]", {"t": "[10, oo)"}, [10]),
        ("2*(t - x)/t**2", "[0, t]", {"t": POSITIVE}, []),
        ("exp(-abs(x - m)/b)/(2*b)", REAL, {"m": REAL, "b": POSITIVE}, [6.5, 1]),
        ("r*exp(-r*x)", POSITIVE, {"r": "[1, oo)"}, [1]),
    ],
)
def test_order_statistic_estimates_on_data(density, support, params, expected):
    declaration = declare_density(density, support=support, params=params)
    data = {
        build_observation_symbols(declaration)[i]: value for i, value in enumerate([6, 8, 5, 7], 1)
    }
    values = (
        to_indexed_form(declaration, value).subs(declaration.sample_size, 4).doit()
        for value in derive_closed_form(declaration).values()
    )
    assert [float(value.subs(data)) for value in values] == expected


@pytest.mark.parametrize(
    ("likelihood", "domain", "expected"),
    [
        ("(k - 1)*(k - 2)/k**3", "{3..oo}", {"k": 5}),
        ("binomial(k - 200, 130)/binomial(k, 153)", "{330..oo}", {"k": 200 * 153 // 23}),
        ("(k - 1)*(k - 2)/k**2", "{3..oo}", {}),
        ("(2 + k)**125*(1 - k)**38*k**34", "(0, 1)", {"k": (15 + sp.sqrt(53809)) / 394}),
    ],
)
def test_likelihood_without_observations(likelihood, domain, expected):
    assert derive_closed_form(declare_likelihood(likelihood, params={"k": domain})) == expected


def test_uniform_upper_bound_is_sample_maximum():
    declaration = build_declaration("uniform")
    assert derive_closed_form(declaration) == {"theta": SampleMaximum(*declaration.variables)}


@pytest.mark.parametrize(("name", "method"), [("cauchy", "mle"), ("gamma", "mekld")])
def test_no_closed_form(name, method):
    assert derive_closed_form(build_declaration(name), method) == {}
