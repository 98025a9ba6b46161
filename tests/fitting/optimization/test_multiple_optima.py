"""A multimodal likelihood gives its global optimum, and a non-isolated optimum raises."""

import numpy as np
import pytest
from scipy import optimize, stats

from symmle import FitError, Model, models

REAL, POSITIVE = "(-oo, oo)", "(0, oo)"


def build_normal_model(mean, deviation, params, known=None):
    density = f"exp(-(x - ({mean}))**2/(2*({deviation})**2))/(({deviation})*sqrt(2*pi))"
    return Model(density, support=REAL, params=params, known=known)


@pytest.mark.parametrize(
    ("mean", "deviation", "build_distribution"),
    [
        ("m", "sqrt(1 + m**2)", lambda m: stats.norm(m, np.hypot(1, m))),
        ("m**3 - 3*m", "1", lambda m: stats.norm(m**3 - 3 * m)),
    ],
)
def test_curved_family_fit_reaches_grid_maximum(mean, deviation, build_distribution):
    x = np.random.default_rng(0).normal(np.linspace(-8, 8, 9)[:, None], 3, (9, 80))
    grid_maximum = (
        build_distribution(np.linspace(-12, 12, 481)[:, None, None])
        .logpdf(x)
        .sum(axis=2)
        .max(axis=0)
    )
    assert (
        build_normal_model(mean, deviation, {"m": REAL}).fit(x, axis=1).loglik > grid_maximum - 1e-9
    ).all()


@pytest.mark.parametrize("n", [120, 70_000])
def test_transmuted_family_fit_escapes_suboptimal_stationary_point(n):
    base_cdf = "(1/(1 + (x/s)**(-k)))"
    params = {"l": "[-1, 1]", "k": POSITIVE, "s": POSITIVE}
    model = Model.from_cdf(f"(1 + l)*{base_cdf} - l*{base_cdf}**2", support=POSITIVE, params=params)
    x = 5 * np.random.default_rng(1).weibull(2, n)

    def compute_negative_loglik(theta):  # At l = 1, the global optimum for these data.
        distribution = stats.fisk(theta[0], scale=theta[1])
        return -np.sum(distribution.logpdf(x) + np.log(2 * distribution.sf(x)))

    reference = optimize.minimize(
        compute_negative_loglik, [2.5, 5.5], method="Nelder-Mead", options={"xatol": 1e-3}
    )
    assert model.fit(x).loglik > -reference.fun - 1e-6


def test_fit_locates_narrow_peak_at_large_covariate_value():
    t = np.linspace(400, 700, 100)

    def evaluate_peak(t, height, m, w, c):
        return height * np.exp(-((t - m) ** 2) / (2 * w * w)) + c

    y = evaluate_peak(t, 10, 620, 8, 2) + np.random.default_rng(1).normal(0, 0.5, 100)
    params = {"A": POSITIVE, "m": REAL, "w": POSITIVE, "c": REAL, "s": POSITIVE}
    model = build_normal_model("A*exp(-(t - m)**2/(2*w**2)) + c", "s", params, {"t": REAL})
    estimates = [*model.fit(y, known={"t": t}).params.values()]
    assert estimates[:4] == pytest.approx(
        optimize.curve_fit(evaluate_peak, t, y, [10, 620, 8, 2])[0], rel=1e-5
    )


def test_curve_of_optima_is_reported_as_unidentifiable():
    with pytest.raises(FitError, match="mu and s cannot be identified separately"):
        models.cauchy.fit([1, 2])
    with pytest.raises(FitError, match="k and lam cannot be identified separately"):
        models.weibull.fit([0, 0, 5, 5, 5], upper=[5, 5, np.inf, np.inf, np.inf])
    with pytest.warns(RuntimeWarning, match="1 of 2") as caught:
        fit = models.cauchy.fit([[1, 1, 2, 2], [1, 2, 4, 8]], axis=1)
    assert list(fit.status) == ["unidentifiable", "ok"]
    assert caught[0].filename == __file__


def test_collinearity_and_zero_residuals_are_detected_despite_rounding_error():
    params = {"a": REAL, "b": REAL, "c": REAL, "s": POSITIVE}
    model, i = (
        build_normal_model("a + b*t + c*u", "s", params, {"t": REAL, "u": REAL}),
        np.arange(30),
    )
    with pytest.raises(FitError, match="cannot be identified separately"):
        model.fit(np.sin(i), known={"t": 0.1 * i, "u": 0.3 * i + 0.7})
    with pytest.raises(FitError, match="s tends to 0"):
        model.fix(c=0).fit(0.3 * i + 0.7, known={"t": 0.1 * i, "u": 0})


def test_curve_of_optima_reaching_boundary_is_reported_as_unidentifiable():
    """The model has three parameters, but the distribution has two degrees of freedom."""
    model = Model(
        "binomial(2, x)*(w*p^x*(1 - p)^(2 - x) + (1 - w)*q^x*(1 - q)^(2 - x))",
        support="{0..2}",
        params=dict.fromkeys("wpq", "(0, 1)"),
    )
    with pytest.raises(FitError, match="cannot be identified separately"):
        model.fit([0, 1, 2], weights=[30, 20, 50])
    with pytest.warns(RuntimeWarning, match="2 unidentifiable"):
        model.fit([[0, 1, 2]] * 2, weights=[[30, 20, 50], [25, 10, 5]], axis=1)


def test_location_with_zero_density_is_searched_between_all_adjacent_observations():
    model = Model(
        "k/(2*s) * (abs(x - mu)/s)^(k - 1) * exp(-(abs(x - mu)/s)^k)",
        support=REAL,
        params={"mu": REAL, "s": POSITIVE, "k": POSITIVE},
    ).fix(k=2)
    samples = np.sort(stats.dweibull(1.5, 2, 3).rvs((20, 100), random_state=0))
    batch_logliks = model.fit(samples, axis=1).loglik
    for x, loglik in zip(samples, batch_logliks, strict=True):
        mu = (x[:-1] + np.diff(x) * np.linspace(0.05, 0.95, 19)[:, None]).reshape(-1, 1)
        s = np.sqrt(np.mean((x - mu) ** 2, axis=1, keepdims=True))
        assert loglik >= stats.dweibull.logpdf(x, 2, mu, s).sum(axis=1).max() - 1e-9
        assert model.fit(x).loglik == pytest.approx(loglik)


def test_error_suggests_rescaling_data_outside_supported_range():
    with pytest.raises(FitError, match="change their units"):
        models.cauchy.fit(1e120 * np.array([1, 2, 4, 5, 9]))
