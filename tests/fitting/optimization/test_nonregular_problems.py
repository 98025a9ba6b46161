"""Non-regular problems: boundary optima, non-smooth terms, integer parameters and mixtures."""

import numpy as np
import pytest
from scipy import optimize, stats

from symmle import FitError, Model, ModelError, models

REAL, POSITIVE = "(-oo, oo)", "(0, oo)"
DATA = np.array([2.7, 0.4, 6.3, 5.1, 3.9, 1.8])


@pytest.mark.parametrize(
    ("density", "support", "params", "expected"),
    [
        ("1/(b - a)", "[a, b]", {"a": REAL, "b": "(a, oo)"}, {"a": 0.4, "b": 6.3}),
        ("1/w", "[a, a + w]", {"a": REAL, "w": POSITIVE}, {"a": 0.4, "w": 5.9}),
        ("1/(2*w)", "[m - w, m + w]", {"m": REAL, "w": POSITIVE}, {"m": 3.35, "w": 2.95}),
        ("1/(2*t)", "[-t, t]", {"t": POSITIVE}, {"t": 6.3}),
        (
            "exp(-(x - m)/s)/s",
            "[m, oo)",
            {"m": REAL, "s": POSITIVE},
            {"m": 0.4, "s": DATA.mean() - 0.4},
        ),
        (
            "a*x**(a - 1)/t**a",
            "(0, t]",
            {"a": POSITIVE, "t": POSITIVE},
            {"a": 1 / np.log(6.3 / DATA).mean(), "t": 6.3},
        ),
    ],
)
def test_optimum_on_support_boundary_has_boundary_status(density, support, params, expected):
    fit = Model(density, support=support, params=params).fit(DATA)
    assert (fit.params, fit.status) == (pytest.approx(expected, rel=1e-10), "boundary")
    assert np.isnan(list(fit.stderr.values())).any()


def test_threshold_model_returns_regular_local_optimum():
    model = Model(
        "k/s*((x - c)/s)**(k - 1)*exp(-((x - c)/s)**k)",
        support="(c, oo)",
        params={"c": REAL, "k": POSITIVE, "s": POSITIVE},
    )
    x = stats.weibull_min(2.5, 100, 7).rvs(80, random_state=1)
    k, c, s = stats.weibull_min.fit(x, 2.5, loc=100, scale=7)
    assert model.fit(x).params == pytest.approx({"c": c, "k": k, "s": s}, rel=1e-4)


def test_median_of_even_sample_is_midpoint():
    fit = models.laplace.fit(DATA)
    b = np.abs(DATA - 3.3).mean()
    assert fit.params == pytest.approx({"mu": 3.3, "b": b})
    assert fit.stderr == pytest.approx({"mu": b / 6**0.5, "b": b / 6**0.5})


def test_asymmetric_laplace_location_is_sample_quantile():
    density = "3/(16*s)*exp(-Piecewise(((x - m)/4, x >= m), (3*(m - x)/4, True))/s)"
    x = np.random.default_rng(0).normal(size=1001)
    fit = Model(density, support=REAL, params={"m": REAL, "s": POSITIVE}).fit(x)
    assert fit.params["m"] == np.sort(x)[250]


@pytest.mark.parametrize("power", [0.8, 1.3, 3.0])
def test_generalized_normal_fit_reaches_scipy_likelihood(power):
    params = {"m": REAL, "s": POSITIVE, "p": POSITIVE}
    model = Model("p/(2*s*gamma(1/p))*exp(-(Abs(x - m)/s)**p)", support=REAL, params=params)
    x = stats.gennorm(power, 5, 2).rvs(200, random_state=2)
    fit = model.fit(x)
    m, s, p = fit.params.values()
    assert fit.loglik == pytest.approx(stats.gennorm(p, m, s).logpdf(x).sum())
    assert fit.loglik >= stats.gennorm.logpdf(x, *stats.gennorm.fit(x)).sum() - 1e-8


def test_least_absolute_deviations_match_linear_program():
    params = {"a": REAL, "b": REAL, "s": POSITIVE}
    model = Model("exp(-Abs(x - a - b*z)/s)/(2*s)", support=REAL, params=params, known={"z": REAL})
    z = np.arange(15.0)
    x = 3 + 2 * z + stats.laplace.rvs(size=15, random_state=3)
    design = np.c_[np.ones(15), z, np.eye(15), -np.eye(15)]
    bounds = [(None, None)] * 2 + [(0, None)] * 30
    solution = optimize.linprog([0, 0] + [1] * 30, A_eq=design, b_eq=x, bounds=bounds)
    expected = {"a": solution.x[0], "b": solution.x[1], "s": solution.fun / 15}
    assert model.fit(x, known={"z": z}).params == pytest.approx(expected, rel=1e-6)


def test_likelihood_without_data_is_maximized_over_integers():
    fit = Model.from_likelihood("(k - 1)*(k - 2)/k**3", params={"k": "{3..oo}"}).fit()
    assert (fit.params["k"], fit.loglik) == (5, pytest.approx(np.log(12 / 125)))


def test_genetic_linkage_estimate_matches_closed_form():
    fit = Model.from_likelihood("(2 + t)**125*(1 - t)**38*t**34", params={"t": "(0, 1)"}).fit()
    assert fit.params["t"] == pytest.approx((15 + 53809**0.5) / 394, rel=1e-12)


UNKNOWN_TRIALS_MODEL = Model(
    "binomial(N, x)*p**x*(1 - p)**(N - x)", support="{0..N}", params={"N": "{1..oo}", "p": "(0, 1)"}
)


def test_binomial_trial_count_matches_enumeration_or_diverges():
    x, trials = np.array([16, 18, 22, 25, 27]), np.arange(27, 2000)
    profile = stats.binom.logpmf(x[:, None], trials, x.mean() / trials).sum(axis=0)
    fit = UNKNOWN_TRIALS_MODEL.fit(x)
    assert (fit.params["N"], fit.loglik) == (trials[profile.argmax()], pytest.approx(profile.max()))
    with pytest.raises(FitError, match="N runs to infinity"):
        UNKNOWN_TRIALS_MODEL.fit([1, 9, 2, 14, 0])


def test_batch_estimates_integer_parameter_per_sample():
    fit = UNKNOWN_TRIALS_MODEL.fit([[16, 18, 22, 25, 27], [5, 5, 6, 6, 6]], axis=1)
    assert fit.params["N"].tolist() == [99, 6]


def test_empty_categories_give_estimate_on_simplex_boundary():
    for counts in [10, 0, 0, 0], [0, 10, 0, 0], [3, 0, 5, 2], [3, 1, 6, 0], [0, 0, 10, 0]:
        fit = models.categorical(4).fit([1, 2, 3, 4], weights=counts)
        assert list(fit.params.values()) == pytest.approx(np.array(counts[:3]) / 10, abs=1e-9)
        assert fit.status == "boundary"


def test_mixture_fit_returns_best_regular_optimum():
    format_normal_density = "exp(-(x - m{0})**2/(2*s{0}**2))/(s{0}*sqrt(2*pi))".format
    params = {"w": "(0, 1)", "m1": REAL, "m2": REAL, "s1": POSITIVE, "s2": POSITIVE}
    model = Model(
        f"w*{format_normal_density(1)} + (1 - w)*{format_normal_density(2)}",
        support=REAL,
        params=params,
    )
    rng = np.random.default_rng(4)
    groups = rng.normal(1e6, 10, 30), rng.normal(1e6 + 500, 30, 170)
    fit = model.fit(np.concatenate(groups))
    assert sorted(fit.params[m] for m in ("m1", "m2")) == pytest.approx(
        [group.mean() for group in groups], rel=1e-10
    )
    assert sorted(fit.params[s] for s in ("s1", "s2")) == pytest.approx(
        [group.std() for group in groups]
    )


def test_periodic_estimate_wraps_into_domain():
    density = "(1 - r**2)/(2*pi*(1 + r**2 - 2*r*cos(x - m)))"
    model = Model(density, support="[0, 2*pi)", params={"m": "[0, 2*pi)", "r": "(0, 1)"})
    x = (np.array([-0.5, -0.2, -0.1, 0.0, 0.1, 0.2, 0.5]) - 0.05) % (2 * np.pi)
    assert model.fit(x).params["m"] == pytest.approx(2 * np.pi - 0.05)


@pytest.mark.parametrize(
    ("density", "params"),
    [
        ("a*b*exp(-a*b*x)", {"a": POSITIVE, "b": POSITIVE}),
        ("exp(a + b - x*exp(a + b))", {"a": REAL, "b": REAL}),
        ("exp(a + b**3 - x*exp(a + b**3))", {"a": REAL, "b": REAL}),
        ("(a + b)*exp(-(a + b)*x)", {"a": POSITIVE, "b": POSITIVE}),
    ],
)
def test_error_names_unidentifiable_parameters(density, params):
    with pytest.raises(FitError, match="a and b cannot be identified separately"):
        Model(density, support=POSITIVE, params=params).fit(DATA)


def test_wf87_rejects_parameter_dependent_support():
    with pytest.raises(ModelError, match="support"):
        models.uniform.fit(DATA, "wf87")


def test_model_without_parameters_reports_loglik():
    fit = models.normal.fix(mu=3, sigma=2).fit(DATA)
    assert (fit.params, fit.loglik) == ({}, pytest.approx(stats.norm(3, 2).logpdf(DATA).sum()))


def test_custom_estimator_evaluates_its_formulas():
    fit = models.uniform.estimator({"theta": "(n + 1)/n*max(x)"})([DATA, 2 * DATA], axis=1)
    assert fit.params["theta"] == pytest.approx([7.35, 14.7])
    formulas = {"mu": "mean(x)", "sigma": "sqrt(sum((x - mean(x))**2)/(n - 1))"}
    assert models.normal.fit(DATA + 1e9, formulas).params["sigma"] == pytest.approx(
        DATA.std(ddof=1)
    )


@pytest.mark.parametrize(
    "name",
    [
        "pareto",
        "shifted_exponential",
        "normal",
        "lognormal",
        "gamma",
        "inverse_gaussian",
        "laplace",
        "von_mises",
        "beta",
        "logistic",
    ],
)
def test_constant_sample_raises_regardless_of_rounding(name):
    for value, size in (0.55, 2), (0.1, 3), (0.7, 7), (1 / 3, 49):
        with pytest.raises(FitError):
            getattr(models, name).fit([value] * size)


def test_fit_reports_divergence_when_step_is_below_rounding_error():
    data = stats.uniform.rvs(size=(40, 150), random_state=0)
    with pytest.warns(RuntimeWarning):
        assert set(models.student_t.fit(data, axis=1).status) == {"diverges"}


def test_frontier_regression_matches_linear_program():
    z = np.linspace(1, 3, 40)
    x = 1 + 2 * z + np.random.default_rng(0).exponential(size=(2, 40))
    params = {"a": REAL, "b": REAL, "s": POSITIVE}
    model = Model(
        "exp(-(x - a - b*z)/s)/s", support="[a + b*z, oo)", params=params, known={"z": REAL}
    )
    fit = model.fit(x, axis=1, known={"z": z})
    for i, row in enumerate(x):
        a, b = optimize.linprog([-1, -z.mean()], np.c_[np.ones(40), z], row, bounds=(None, None)).x
        estimates = [value[i] for value in fit.params.values()]
        assert estimates == pytest.approx([a, b, np.mean(row - a - b * z)], rel=1e-8)
    assert list(fit.status) == ["boundary"] * 2


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_joint_support_estimate_is_smallest_region_containing_data(unit):
    data = {"x": unit * DATA, "y": unit * DATA[::-1] / 2}
    half_chord = "sqrt(r**2 - x**2)"
    support = {"x": "[-r, r]", "y": f"[-{half_chord}, {half_chord}]"}
    disc = Model("1/(pi*r**2)", variable=("x", "y"), support=support, params={"r": POSITIVE})
    assert disc.fit(data).params["r"] / np.hypot(*data.values()).max() == pytest.approx(1, 1e-9)
    side_params, support = {"a": POSITIVE, "b": POSITIVE}, {"x": "[0, a]", "y": "[0, b]"}
    fit = Model("1/(a*b)", variable=("x", "y"), support=support, params=side_params).fit(data)
    assert np.divide([*fit.params.values()], unit) == pytest.approx([6.3, 3.15], rel=1e-9)


def test_categorical_estimates_equal_proportions_for_all_small_count_tables():
    counts = np.array(list(np.ndindex(5, 5, 5, 5)))[1:]
    values = np.broadcast_to([1, 2, 3, 4], counts.shape)
    fit = models.categorical(4).fit(values, axis=1, weights=counts)
    proportions = counts / counts.sum(axis=1, keepdims=True)
    assert np.transpose([*fit.params.values()]) == pytest.approx(proportions[:, :3], abs=1e-9)
    assert ((fit.status == "ok") == counts.all(axis=1)).all()
    assert models.categorical(3).fit([1, 1, 2]).params == pytest.approx({"p1": 2 / 3, "p2": 1 / 3})
