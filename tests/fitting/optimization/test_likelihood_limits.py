"""There is no estimate if a finite limit of the likelihood exceeds every local maximum."""

import re

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

from symmle import FitError, Model, models

REAL, POSITIVE = "(-oo, oo)", "(0, oo)"
pytestmark = pytest.mark.filterwarnings("ignore:.*samples have no estimate")


def compute_half_normal_loglik(x):
    scales = [np.sqrt(np.mean((x - endpoint) ** 2)) for endpoint in (x.min(), x.max())]
    return len(x) * (np.log(2 / np.pi) / 2 - np.log(min(scales)) - 0.5)


def compute_shifted_exponential_loglik(x):
    return -len(x) * (1 + np.log(x.mean() - x.min()))


def compute_power_function_loglik(x):
    return compute_shifted_exponential_loglik(-np.log(x)) - np.log(x).sum()


def test_error_gives_the_limit_and_the_local_maximum():
    data = np.array([0.9548, 1.9441, 0.0227, 0.0153, 1.2593])
    local_optimum = optimize.minimize(
        lambda v: -stats.lomax.logpdf(data, v[0], 0, v[1]).sum(), [0.5, 0.05]
    )
    with pytest.raises(FitError, match="runs to infinity") as error:
        models.lomax.fit(data)
    reported = re.search(r"about (\S+) there, which is above the (\S+) of", str(error.value))
    expected = stats.expon.logpdf(data, scale=data.mean()).sum(), -local_optimum.fun
    assert [*map(float, reported.groups())] == approx(expected, abs=1e-4)


def test_skew_normal_diverges_iff_half_normal_limit_is_higher():
    samples = stats.skewnorm.rvs(4, size=(16, 30), random_state=0)
    fit = models.skew_normal.fit(samples, axis=1)
    assert set(fit.status) == {"ok", "diverges"}
    for data, status, loglik in zip(samples, fit.status, fit.loglik, strict=True):
        limit = compute_half_normal_loglik(data)
        scipy_loglik = stats.skewnorm.logpdf(data, *stats.skewnorm.fit(data)).sum()
        assert (
            loglik >= max(limit, scipy_loglik) - 1e-6 if status == "ok" else scipy_loglik <= limit
        )
    with pytest.raises(FitError, match="towards a limit"):
        models.skew_normal.fit(samples[fit.status == "diverges"][0])


EXPONENTIAL_NORMAL = Model(
    "r/2*exp(r*(m - x) + (r*s)^2/2)*erfc((m + r*s^2 - x)/(sqrt(2)*s))",
    support=REAL,
    params={"m": REAL, "s": POSITIVE, "r": POSITIVE},
)
ASYMMETRIC_LAPLACE = Model(
    "exp(-Piecewise((k*(x - m)/s, x >= m), ((m - x)/(k*s), True)))/(s*(k + 1/k))",
    support=REAL,
    params={"m": REAL, "s": POSITIVE, "k": POSITIVE},
)


@pytest.mark.parametrize(
    ("model", "at", "compute_limit"),
    [
        (models.dagum, {"c": 4, "k": 0.6, "s": 2e5}, compute_power_function_loglik),
        (models.generalized_gamma, {"a": 2, "d": 2, "p": 3}, compute_power_function_loglik),
        (EXPONENTIAL_NORMAL, {"m": 9, "s": 0.4, "r": 1}, compute_shifted_exponential_loglik),
        (ASYMMETRIC_LAPLACE, {"m": 0, "s": 1, "k": 0.5}, compute_shifted_exponential_loglik),
    ],
)
def test_estimates_exceed_loglik_of_limit_with_truncated_support(model, at, compute_limit):
    samples = model.sample((12, 12), at, rng=0)
    fit = model.fit(samples, axis=1)
    limits, is_ok = np.array([*map(compute_limit, samples)]), fit.status == "ok"
    assert 0 < is_ok.sum() < 12
    assert (fit.loglik[is_ok] > limits[is_ok] + 1e-6).all()


def test_regular_maximum_is_returned_despite_unbounded_likelihood():
    for seed in range(8):
        data = stats.genextreme.rvs(-0.8, size=12, random_state=seed)
        c = stats.genextreme.fit(data, -0.8, loc=0, scale=1)[0]
        if -2 < c < 0:
            assert models.gev.fit(data).params["xi"] == approx(-c, abs=2e-3)


def test_circular_mean_may_lie_on_branch_cut():
    fit = models.von_mises.fit([2, -2, 2.5, -2.5])
    expected = stats.vonmises.fit([2, -2, 2.5, -2.5], fscale=1)[0]
    assert (abs(fit.params["mu"]), fit.params["kappa"]) == approx((np.pi, expected))
