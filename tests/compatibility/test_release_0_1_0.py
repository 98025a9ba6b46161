"""Programs, model files and pickles of version 0.1.0 (commit e7b47db) keep working.

release_0_1_0/ has the code blocks of that version's manual, its example model file, and models
that it pickled. Those files are never edited.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, special, stats

from symmle import Model, models
from tests.manual_examples import run_examples

RELEASE = Path(__file__).parent / "release_0_1_0"
POSITIVE = np.array([0.6, 1.1, 1.4, 1.9, 2.3, 2.8, 3.9, 0.9, 1.6, 5.2])
COUNTS = np.array([1, 2, 1, 3, 1, 2, 2, 1, 1, 3])


def load_pickle(name):
    return pickle.loads((RELEASE / "pickles" / f"{name}.pickle").read_bytes())


def maximize_scalar(log_density):
    result = optimize.minimize_scalar(
        lambda t: -log_density(t).sum(), bounds=(0.01, 10), options={"xatol": 1e-10}
    )
    return [result.x]


def fit_reference_weibull():
    x = POSITIVE
    k = optimize.brentq(lambda k: 1 / k + np.log(x).mean() - x**k @ np.log(x) / sum(x**k), 0.1, 9)
    return [k, np.mean(x**k) ** (1 / k)]


EXPECTED_ESTIMATES = {
    "weibull": (POSITIVE, fit_reference_weibull()),
    "from_hazard": (POSITIVE, [2 / np.mean(POSITIVE**2)]),
    "normalized": (POSITIVE, [3 / POSITIVE.mean()]),
    "joint": ({"x": POSITIVE, "y": 2 * POSITIVE}, [1 / POSITIVE.mean(), 0.5 / POSITIVE.mean()]),
    "from_likelihood": (None, [0.3]),
    "categorical": (COUNTS, [0.5, 0.3]),
    "zipf": (COUNTS, maximize_scalar(lambda s: stats.zipfian.logpmf(COUNTS, s, 10))),
    "truncated_normal": (
        POSITIVE,
        maximize_scalar(lambda mu: stats.truncnorm.logpdf(POSITIVE, -mu, np.inf, mu)),
    ),
    "series_normalizer": (
        COUNTS,
        maximize_scalar(lambda lam: COUNTS * np.log(lam) - np.log(special.i0(2 * np.sqrt(lam)))),
    ),
}


@pytest.mark.parametrize("page", sorted(RELEASE.glob("manual/*.md")), ids=lambda page: page.stem)
def test_manual_examples_run(page, run_command, capsys):
    run_examples(page, run_command, capsys)


def test_model_file_loads_and_fits():
    fit = Model.from_file(RELEASE / "weibull.toml").fit(POSITIVE)
    assert [*fit.params.values()] == pytest.approx(fit_reference_weibull(), rel=1e-9)


@pytest.mark.parametrize("name", EXPECTED_ESTIMATES)
def test_pickled_model_loads_and_fits(name):
    data, expected = EXPECTED_ESTIMATES[name]
    assert [*load_pickle(name).fit(data).params.values()] == pytest.approx(expected, rel=1e-6)


def test_pickled_model_equals_the_same_declaration():
    assert load_pickle("weibull") == models.weibull


def test_pickled_model_keeps_its_support_condition():
    at = {"mu": 1.0, "sigma": 2.0, "xi": 0.5}
    x = [-4.0, 0.0, 3.0]
    actual = load_pickle("gev").evaluate_log_density(x, at)
    assert actual == pytest.approx(stats.genextreme.logpdf(x, -0.5, 1, 2))


def test_pickled_model_keeps_its_prior_and_known_values():
    fit = load_pickle("binomial_with_prior").fit([3], "wf87", known={"N": 10})
    assert fit.params["p"] == pytest.approx((3 + 1.5) / (10 + 3))


def test_pickled_model_keeps_a_nested_integral():
    density = load_pickle("nested_integral").declaration.density
    assert density.has(sp.Integral) and density.has(sp.Sum)
