"""Regressions whose link function overflows at some of the compiler's probe points."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from symmle import Model
from tests.declaration.valid_densities import CASES


def fit_case(name, data, **known):
    return Model(CASES[name].density, **CASES[name].arguments).fit(data, known=known)


def test_saturating_mean_matches_least_squares():
    times, data = np.array([1.0, 2, 3, 5, 8, 13]), [27, 44, 60, 77, 92, 97]
    expected = optimize.curve_fit(lambda t, a, b: -a * np.expm1(-b * t), times, data, [99, 0.3])[0]
    fit = fit_case("saturation", data, t=times)
    assert [fit.params["a"], fit.params["b"]] == pytest.approx(expected, rel=1e-5)


def test_poisson_rate_with_calendar_year_covariate_matches_closed_form():
    fit = fit_case("poisson_rate", [900, 1100, 2000], t=1e6, z=[2000, 2000, 2010])
    assert [fit.params["a"], fit.params["b"]] == pytest.approx([np.log(1e-3), np.log(2) / 10])


def test_hurdle_probability_matches_proportion_of_zeros():
    fit = fit_case("hurdle_poisson", [0, 2, 3, 1, 0, 0, 4, 5], z=[0, 0, 0, 0, 1, 1, 1, 1])
    assert fit.params["g"] == pytest.approx(np.log(np.log(4)))


def test_beta_regression_loglik_matches_scipy():
    data, z = [0.1, 0.3, 0.2, 0.5, 0.6, 0.35, 0.7, 0.8], np.arange(8) * 10
    fit = fit_case("beta_regression", data, z=z)
    a, b, precision = fit.params.values()
    mean = special.expit(a + b * z)
    expected = stats.beta.logpdf(data, precision * mean, precision * (1 - mean)).sum()
    assert fit.loglik == pytest.approx(expected)
