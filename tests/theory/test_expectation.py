import pytest
import sympy as sp

from symmle import catalogue
from symmle.algebra.reductions import ExpectedValue
from symmle.declaration.build import declare_density
from symmle.theory.expectation import derive_expectation, expand_expected_values

r = sp.Symbol("r", real=True)


def build_model_symbols(name):
    declaration = catalogue.build_declaration(name)
    return declaration, *declaration.variables, *declaration.params


def test_moment_of_symbolic_order_has_existence_condition():
    declaration, x, k, lam = build_model_symbols("weibull")
    assert derive_expectation(declaration, x**r) == (lam**r * sp.gamma(1 + r / k), k + r > 0)


def test_a_heavy_tail_limits_the_moments():
    declaration, x, a, b = build_model_symbols("log_logistic")
    value, condition = derive_expectation(declaration, x**2)
    assert condition == (b > 2)
    assert value.subs({a: 3, b: 4}).evalf() == pytest.approx((9 * sp.pi / 2).evalf())


def test_divergent_mean_has_false_condition():
    declaration, x, *_ = build_model_symbols("cauchy")
    assert derive_expectation(declaration, x) == (sp.nan, sp.false)
    assert derive_expectation(declaration, x**2) == (sp.oo, sp.false)


def test_score_identities_need_no_summable_kernel():
    declaration, x, mu = build_model_symbols("borel")
    assert (
        sp.cancel(
            derive_expectation(declaration, (x - 1 / (1 - mu)) ** 2).value - mu / (1 - mu) ** 3
        )
        == 0
    )


def test_a_joint_density():
    declaration, x, y, *params = build_model_symbols("bivariate_normal")
    params_by_name = {p.name: p for p in params}
    covariance = derive_expectation(
        declaration, (x - params_by_name["mu_x"]) * (y - params_by_name["mu_y"])
    ).value
    assert (
        covariance == params_by_name["rho"] * params_by_name["sigma_x"] * params_by_name["sigma_y"]
    )


def test_no_closed_form_stays_an_integral():
    declaration, x, lam = build_model_symbols("exponential")
    value = derive_expectation(declaration, sp.gamma(1 + 1 / (1 + x))).value
    assert value.has(ExpectedValue)
    assert isinstance(expand_expected_values(declaration, value), sp.Integral)
    assert expand_expected_values(declaration, value).free_symbols == {lam}


POSITIVE, UNIT, COUNTS = "(0, oo)", "(0, 1)", "{0..oo}"


@pytest.mark.parametrize(
    ("test", "domain", "inside", "outside"),
    [
        ("g == 7", "{0..50}", 7, 8),
        ("g != 0", "[0, oo)", 1, 0),
        ("g < 50", "{0..50}", 49, 50),
        ("g >= 1", "{0, 1}", 1, 0),
    ],
)
def test_a_case_for_one_known_value_is_kept(test, domain, inside, outside):
    rate = f"(a + ({test}))"
    declaration = declare_density(
        f"{rate}*exp(-{rate}*x)", support=POSITIVE, params={"a": POSITIVE}, known={"g": domain}
    )
    mean, (a,), (g,) = (
        derive_expectation(declaration, *declaration.variables).value,
        declaration.params,
        declaration.known,
    )
    assert [mean.subs(g, value) for value in (inside, outside)] == [1 / (a + 1), 1 / a]


def test_moments_of_counts_from_the_ratio_of_their_probabilities():
    declaration, x, a, b = build_model_symbols("beta_binomial")
    assert derive_expectation(declaration, x) == (declaration.known[0] * a / (a + b), sp.true)
    declaration, x, rho = build_model_symbols("yule_simon")
    assert derive_expectation(declaration, x**2) == (rho**2 / ((rho - 1) * (rho - 2)), rho > 2)


def test_characteristic_functions():
    declaration, x, mu, sigma = build_model_symbols("normal")
    assert derive_expectation(declaration, sp.cos(x)).value == sp.exp(-(sigma**2) / 2) * sp.cos(mu)
    declaration, x, lam = build_model_symbols("exponential")
    assert derive_expectation(declaration, sp.sin(r * x)).value == lam * r / (lam**2 + r**2)


def test_divergent_oscillating_mean_is_not_analytically_continued():
    declaration, x, _ = build_model_symbols("exponential")
    assert derive_expectation(declaration, sp.exp(2 * x) * sp.cos(x)).value.has(ExpectedValue)


def test_piecewise_stays_inside_the_integral_that_binds_it():
    supports = {"x": "{0, 1}", "y": UNIT}
    density = "Piecewise((p, y < (x + 1)/3), (1 - p, True))"
    declaration = declare_density(
        density, variable=("x", "y"), support=supports, params={"p": UNIT}
    )
    integral = expand_expected_values(declaration, ExpectedValue(declaration.variables[1]))
    assert integral.free_symbols == set(declaration.params)
    assert integral.subs(*declaration.params, 1).doit() == sp.Rational(1 + 4, 18)
