"""Optima on a support endpoint, under several parametrisations of the endpoint."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

from symmle import DataError, FitError, Model

REAL, POSITIVE = "(-oo, oo)", "(0, oo)"


@pytest.mark.parametrize("shift", [0, -1e4, 4e9, 1.7e12])
@pytest.mark.parametrize("order", ["rc", "cr"])
def test_shifted_exponential_is_exact_at_large_offset(shift, order):
    params = {name: {"r": POSITIVE, "c": REAL}[name] for name in order}
    model = Model("r*exp(-r*(x - c))", support="[c, oo)", params=params)
    fit = model.fit(shift + np.array([0.5, 1.25, 0.75, 3.5, 6.0]))
    assert (fit.params["r"], fit.params["c"]) == (approx(1 / 1.9), shift + 0.5)


@pytest.mark.parametrize("unit", [1, 1e-7, 1e3])
@pytest.mark.parametrize(
    ("density", "support", "params"),
    [
        ("1/(2*sqrt(3*v))", "[m - sqrt(3*v), m + sqrt(3*v)]", {"m": REAL, "v": POSITIVE}),
        ("exp(-v)", "[a, a + exp(v)]", {"a": REAL, "v": REAL}),
        ("1/(s*(c - 1))", "[s, c*s]", {"c": "(1, oo)", "s": POSITIVE}),
        ("1/(2*m*c)", "[m*(1 - c), m*(1 + c)]", {"m": POSITIVE, "c": "(0, 1)"}),
    ],
)
def test_uniform_with_nonlinear_endpoints_spans_sample_range(density, support, params, unit):
    data = unit * (1 + np.random.default_rng(0).uniform(size=40))
    fit = Model(density, support=support, params=params).fit(data)
    assert (fit.loglik, fit.status) == (approx(-40 * np.log(np.ptp(data))), "boundary")


@pytest.mark.parametrize("order", ["sb", "bs"])
def test_truncated_exponential_has_estimate_and_standard_error(order):
    params = dict.fromkeys(order, POSITIVE)
    model = Model("exp(-x/s)/(s*(1 - exp(-b)))", support="[0, b*s]", params=params)
    samples = stats.truncexpon.rvs(3, size=(2, 80), random_state=1)
    fit = model.fit(samples, axis=1)
    for index, data in enumerate(samples):
        endpoint = data.max()
        s = optimize.brentq(
            lambda s, endpoint=endpoint, data=data: (
                s - endpoint / np.expm1(endpoint / s) - data.mean()
            ),
            0.3,
            9,
        )
        information = 80 * stats.truncexpon.var(endpoint / s, scale=s) / s**4
        assert (fit.params["s"][index], fit.params["b"][index]) == approx((s, endpoint / s))
        assert fit.stderr["s"][index] == approx(information**-0.5)


@pytest.mark.parametrize("order", ["sbc", "cbs"])
def test_truncated_pareto_endpoints_equal_sample_extremes(order):
    params = {name: "(1, oo)" if name == "c" else POSITIVE for name in order}
    model = Model("b/(1 - c^-b)/(x/s)^(b + 1)/s", support="[s, c*s]", params=params)
    data = stats.truncpareto.rvs(2, 5, scale=7, size=60, random_state=2)
    fit, ratio = model.fit(data), data.max() / data.min()
    b = optimize.brentq(
        lambda b: 1 / b - np.log(ratio) / (ratio**b - 1) - np.log(data / data.min()).mean(), 0.1, 9
    )
    assert fit.params == approx({"s": data.min(), "b": b, "c": ratio})


def test_observation_in_a_gap_of_the_support_raises():
    density = "Piecewise((p, x == 1), (1 - p, x == -1), (0, True))"
    model = Model(density, support="{-1..1}", params={"p": "(0, 1)"})
    with pytest.raises(DataError, match="density is 0 at x = 0"):
        model.fit([1, -1, 0])
    with pytest.warns(RuntimeWarning, match="1 undefined"):
        assert model.fit([[1, -1, 0], [1, -1, 1]], axis=1).params["p"][1] == approx(2 / 3)


def test_u_shaped_density_reaches_loglik_at_sample_extremes():
    params = {"a": REAL, "b": "(a, oo)"}
    model = Model("12*(x - (a + b)/2)^2/(b - a)^3", support="[a, b]", params=params)
    samples = 2.5 + 1.5 * np.cbrt(np.random.default_rng(0).uniform(-1, 1, (40, 150)))
    fit = model.fit(samples, axis=1)
    a, b = samples.min(axis=1, keepdims=True), samples.max(axis=1, keepdims=True)
    loglik_at_extremes = np.log(12 * (samples - (a + b) / 2) ** 2 / (b - a) ** 3).sum(axis=1)
    assert (fit.loglik >= loglik_at_extremes - 1e-6).all()


LIFETIMES, IS_CENSORED = np.array([0.5, 1.0, 1.25, 2.25, 3.0]), [0, 0, 0, 1, 1]


@pytest.mark.parametrize("shift", [1.7e9, 1.7e12])
def test_censored_shifted_exponential_is_exact_at_large_offset(shift):
    model = Model("exp(-(x - m)/s)/s", support="[m, oo)", params={"m": REAL, "s": POSITIVE})
    fit = model.fit(shift + LIFETIMES, censored=IS_CENSORED)
    assert (fit.params["m"], fit.params["s"]) == (shift + 0.5, approx(5.5 / 3))


@pytest.mark.parametrize("order", ["bs", "sb"])
def test_product_endpoint_at_large_offset_is_exact_or_raises_precision_error(order):
    params = {name: {"b": REAL, "s": POSITIVE}[name] for name in order}
    model = Model("exp(b - x/s)/s", support="[b*s, oo)", params=params)
    assert model.fit(1e4 + LIFETIMES).params["s"] == approx(1.1)
    assert model.fit(1e3 + LIFETIMES, censored=IS_CENSORED).params["s"] == approx(5.5 / 3)
    with pytest.raises(FitError, match="double precision cannot resolve"):
        model.fit(4e9 + LIFETIMES)
