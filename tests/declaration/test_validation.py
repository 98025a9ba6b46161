"""Validation of the sign and the total of densities, cdfs, hazards, priors and likelihoods."""

import pytest

from symmle.declaration.build import (
    declare_cdf,
    declare_density,
    declare_hazard,
    declare_likelihood,
)
from symmle.declaration.validation import validate_declaration
from symmle.errors import ModelError
from tests.cases import load_cases
from tests.declaration.helpers import COUNTS, POSITIVE, REAL, UNIT, declare_model


@pytest.mark.parametrize("name", ["models", "hard", "datasets", "mml", "bias"])
def test_reference_cases_are_valid(name):
    for case in load_cases(name):
        arguments = {key: case.get(key) for key in ("density", "support", "params", "prior")}
        validate_declaration(declare_density(**arguments))


ILL_CONDITIONED_DENSITIES = [
    ("(w*exp(-5000*(x - 1000)^2)*100 + (1 - w)*exp(-x^2/2))/sqrt(2*pi)", {"w": UNIT}, REAL),
    ("exp(-x/(1e15*s))/(1e15*s)", "s", POSITIVE),
    ("exp(-x/(1e-12*s))/(1e-12*s)", "s", POSITIVE),
    ("x^(a + 9999)*exp(-x)/gamma(a + 10000)", "a", POSITIVE),
    ("x^(a/100 - 1)*(1 - x)^(b/100 - 1)/beta(a/100, b/100)", "a b", UNIT),
    ("a/100*(1 + x)^(-a/100 - 1)", "a", POSITIVE),
    ("s/(pi*x*(s^2 + log(x)^2))", "s", POSITIVE),
    ("1/(4*sqrt(|x - m|))", "m", "[m - 1, m + 1]"),
    ("x/s^2*exp(-(x^2 + v^2)/(2*s^2))*besseli(0, x*v/s^2)", "s v", POSITIVE),
    ("a*exp(-x)*(1 - exp(-x))^(a - 1)", "a", POSITIVE),
    ("1/(b - a)", {"a": REAL, "b": REAL}, "[a, b]"),
    ("(1e6*m)^x*exp(-1e6*m)/x!", "m", COUNTS),
    ("binomial(10^7, x)*p^x*(1 - p)^(10^7 - x)", {"p": UNIT}, "{0..10^7}"),
    ("exp(-a - b)*(a/b)^(x/2)*besseli(|x|, 2*sqrt(a*b))", "a b", "{-oo..oo}"),
    ("(x + 1)^-a - (x + 2)^-a", "a", COUNTS),
]


@pytest.mark.parametrize(("density", "params", "support"), ILL_CONDITIONED_DENSITIES)
def test_ill_conditioned_density_is_accepted_and_twice_it_is_rejected(density, params, support):
    validate_declaration(declare_model(density, params, support))
    with pytest.raises(ModelError, match=r"to (2|2\.0000\d|1\.9999\d) over"):
        validate_declaration(declare_model(f"2*({density})", params, support))


@pytest.mark.parametrize(
    ("density", "params", "support"),
    [
        ("1/(pi*(1 + (x - 1e12 - m)^2))", "m", REAL),
        ("sin(a*x)^2/(pi*a*x^2)", "a", REAL),
        ("(1 - exp(-a))*exp(-a*floor(x))", "a", POSITIVE),
        ("x^-s/Sum(k^-s, (k, 1, 50))", "s", "{1..50}"),
    ],
)
def test_density_with_inconclusive_total_is_accepted(density, params, support):
    validate_declaration(declare_model(density, params, support))


@pytest.mark.parametrize(
    ("density", "params", "support", "message"),
    [
        ("exp(-a*x)", "a", POSITIVE, "normalize=True"),
        ("a*exp(a*x)", "a", POSITIVE, "integrates to inf"),
        ("a/(1 + x)", "a", POSITIVE, "integrates to inf"),
        ("p*(1 - p)^x", {"p": UNIT}, "{1..oo}", "sums to 0"),
        ("(1 + a*x)/2", {"a": "(-1.1, 1.1)"}, "[-1, 1]", "negative"),
        ("p^x*(1 - p)^(1 - x)", "p", "{0, 1}", "negative"),
        ("x^(a - 1)*exp(-x)/gamma(a)", "a", REAL, "no real value"),
        ("a*lowergamma(x, -1)", "a", POSITIVE, "no real value"),
        ("a*LambertW(x)*exp(-x)", "a", POSITIVE, "integrates to"),
        ("a*erfcinv(x)", "a", UNIT, "integrates to"),
        ("a*expint(2, x)", "a", POSITIVE, "integrates to"),
        ("Sum(a*exp(-k*a*x), (k, 1, 3))", "a", POSITIVE, "integrates to 1.83333"),
        ("exp(-x)", "a", POSITIVE, "parameter a does not appear"),
        ("0", "", POSITIVE, "zero everywhere"),
    ],
)
def test_invalid_density_raises_model_error(density, params, support, message):
    with pytest.raises(ModelError, match=message):
        validate_declaration(declare_model(density, params, support))


@pytest.mark.parametrize(
    ("density", "support"),
    [
        ("a^2*exp(-a*y)", {"x": POSITIVE, "y": "(x, oo)"}),
        ("a^(x + y)*exp(-2*a)/(x!*y!)", {"x": COUNTS, "y": COUNTS}),
        ("a*exp(-a*x)*x^y*exp(-x)/y!", {"x": POSITIVE, "y": COUNTS}),
    ],
)
def test_joint_density_total_is_checked(density, support):
    validate_declaration(declare_model(density, "a", support, variable=("x", "y")))
    with pytest.raises(ModelError, match="to 3 over"):
        validate_declaration(declare_model(f"3*{density}", "a", support, variable=("x", "y")))


@pytest.mark.parametrize(
    ("formula", "constructor", "message"),
    [
        ("exp(-a*x)", declare_cdf, "cdf implies is negative"),
        ("2 - exp(-a*x)", declare_cdf, "from 1 to 2"),
        ("1 - exp(-a*x)/2", declare_cdf, r"to 0\.5"),
        ("a - x", declare_hazard, "hazard is negative"),
    ],
)
def test_invalid_cdf_or_hazard_raises_model_error(formula, constructor, message):
    with pytest.raises(ModelError, match=message):
        validate_declaration(declare_model(formula, "a", constructor=constructor))


def test_negative_prior_or_likelihood_raises_model_error():
    with pytest.raises(ModelError, match="prior is negative"):
        validate_declaration(declare_model("a*exp(-a*x)", "a", prior="1 - a"))
    validate_declaration(declare_likelihood("(k - 1)*(k - 2)/k^3", params={"k": "{3..oo}"}))
    with pytest.raises(ModelError, match="likelihood is negative"):
        validate_declaration(declare_likelihood("p*(1 - p)", params={"p": POSITIVE}))
