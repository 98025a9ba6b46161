"""Fixing parameters, truncation and reparametrisation."""

import math

import pytest
from scipy import stats

from symmle.catalogue import build_declaration, declare_categorical
from symmle.declaration.build import declare_cdf
from symmle.declaration.priors import resolve_prior
from symmle.declaration.transforms import (
    fix_parameters,
    reparametrize_model,
    replace_prior,
    truncate_support,
)
from symmle.declaration.validation import validate_declaration
from symmle.errors import ModelError
from tests.declaration.helpers import POSITIVE, REAL, UNIT, declare_model, evaluate_expression


def test_fix_may_leave_no_parameters():
    declaration = fix_parameters(build_declaration("binomial"), {"N": 5000, "p": 0.25})
    validate_declaration(declaration)
    assert (declaration.params, declaration.known, str(declaration.supports[0])) == (
        (),
        (),
        "{0..5000}",
    )
    assert evaluate_expression(declaration.density, x=1240) == pytest.approx(
        stats.binom(5000, 0.25).pmf(1240)
    )


def test_fix_preserves_full_double_precision():
    a = 2.123456789012347
    declaration = fix_parameters(build_declaration("gamma"), {"a": a, "s": 54})
    assert evaluate_expression(declaration.density, x=9) == pytest.approx(
        stats.gamma(a, scale=54).pdf(9), rel=1e-13
    )


def test_fix_conditions_the_prior():
    declaration = fix_parameters(
        replace_prior(build_declaration("normal"), "exp(-mu^2/(2*sigma^2) - sigma)"), {"sigma": 2}
    )
    assert evaluate_expression(resolve_prior(declaration).density, mu=1) == pytest.approx(
        stats.norm(0, 2).pdf(1)
    )


def test_fix_restricts_domains_of_earlier_parameters():
    declaration = fix_parameters(declare_categorical(4), {"p3": 0.3})
    assert list(map(str, declaration.domains)) == ["(0, 7/10)", "(0, 7/10 - p1)"]
    assert float(resolve_prior(declaration).density) == pytest.approx(2 / 0.7**2)


def test_fix_takes_limit_at_removable_singularity():
    declaration = fix_parameters(build_declaration("gev"), {"xi": 0})
    assert (str(declaration.supports[0]), declaration.condition) == (REAL, None)
    assert evaluate_expression(declaration.density, x=1, mu=2, sigma=3) == pytest.approx(
        stats.gumbel_r(2, 3).pdf(1)
    )


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("normal", {"sigma": 0}, "outside its domain"),
        ("normal", {"mu": math.nan}, "nan"),
        ("normal", {"tau": 1}, "no parameter 'tau'"),
        ("binomial", {"N": 2.5}, "outside its domain"),
        ("weibull", {"k": 10**9, "lam": 9}, "exponent"),
    ],
)
def test_fix_with_invalid_value_raises_model_error(name, values, message):
    with pytest.raises(ModelError, match=message):
        fix_parameters(build_declaration(name), values)


@pytest.mark.parametrize(
    ("name", "support", "point", "expected"),
    [
        ("poisson", "x > 0", {"lam": 3}, 4.5 / math.expm1(3)),
        ("poisson", "{1..3}", {"lam": 3}, 4.5 / 12),
        ("normal", "[0, oo)", {"mu": 1, "sigma": 2}, stats.truncnorm(-0.5, math.inf, 1, 2).pdf(2)),
        ("uniform", "(0, 1000)", {"theta": 4000}, 1 / 1000),
    ],
)
def test_truncated_density_is_renormalized(name, support, point, expected):
    declaration = truncate_support(build_declaration(name), support)
    validate_declaration(declaration)
    assert evaluate_expression(declaration.density, x=2, **point) == pytest.approx(expected)


def test_truncate_transforms_declared_cdf():
    declaration = truncate_support(
        declare_model("1 - exp(-a*x)", "a", constructor=declare_cdf), "x > 2"
    )
    assert evaluate_expression(declaration.cdf, x=3, a=1) == pytest.approx(1 - math.exp(-1))


def test_truncate_to_empty_support_raises_model_error():
    with pytest.raises(ModelError, match="empty"):
        truncate_support(build_declaration("gamma"), "(-5, -1)")


def test_reparametrize_transforms_default_prior():
    declaration = reparametrize_model(
        build_declaration("bernoulli"), {"p": "1/(1 + exp(-t))"}, {"t": REAL}
    )
    validate_declaration(declaration)
    assert resolve_prior(declaration).is_proper
    assert evaluate_expression(resolve_prior(declaration).density, t=1) == pytest.approx(
        stats.logistic.pdf(1)
    )
    assert evaluate_expression(declaration.density, x=1, t=1) == pytest.approx(
        stats.logistic.cdf(1)
    )


def test_reparametrize_transforms_declared_prior():
    original = replace_prior(build_declaration("beta"), "exp(-a - b)")
    declaration = reparametrize_model(
        original, {"a": "m*f", "b": "(1 - m)*f"}, {"m": UNIT, "f": POSITIVE}
    )
    assert evaluate_expression(resolve_prior(declaration).density, m=0.3, f=2) == pytest.approx(
        stats.gamma(2).pdf(2)
    )


def test_new_parameter_has_index_of_replaced_parameter():
    declaration = reparametrize_model(build_declaration("gamma"), {"a": "m/s"}, {"m": POSITIVE})
    assert [symbol.name for symbol in declaration.params] == ["m", "s"]


def test_reparametrize_substitutes_into_support():
    declaration = reparametrize_model(
        build_declaration("uniform"), {"theta": "exp(theta)"}, {"theta": REAL}
    )
    validate_declaration(declaration)
    assert str(declaration.supports[0]) == "[0, exp(theta)]"


def test_reparametrize_outside_original_domain_raises_model_error():
    with pytest.raises(ModelError, match="leaves its domain"):
        reparametrize_model(build_declaration("normal"), {"sigma": "v"}, {"v": REAL})
