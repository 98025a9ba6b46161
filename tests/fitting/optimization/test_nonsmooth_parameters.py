"""Integer parameters, breakpoints, change points and support bounds, against exhaustive search."""

import itertools
import runpy

import numpy as np
import pytest
from scipy import optimize, stats

from symmle import FitError, Model

REAL, POSITIVE = "(-oo, oo)", "(0, oo)"
format_normal_density = "exp(-(x - ({}))**2/(2*s**2))/(s*sqrt(2*pi))".format
format_laplace_density = "exp(-Abs(x - ({}))/s)/(2*s)".format
YEARS = np.arange(1901.0, 1941)


def build_regression_model(density, names, known="t", **domains):
    """Return a model with real parameters `names`, further parameters `domains` and a scale s."""
    params = dict.fromkeys(names, REAL) | domains | {"s": POSITIVE}
    return Model(density, support=REAL, params=params, known=dict.fromkeys(known, REAL))


def compute_least_squares_loglik(x, *columns):
    """Return the maximum normal log-likelihood of `x` regressed on `columns` and an intercept."""
    design = np.column_stack([np.ones(len(x)), *columns])
    residuals = x - design @ np.linalg.lstsq(design, x)[0]
    return stats.norm(0, residuals.std()).logpdf(residuals).sum()


def solve_least_absolute_deviations(x, design, bounds):
    """Return the coefficients and the mean absolute residual, by linear programming."""
    n, coefficient_count = design.shape
    constraint_matrix = np.c_[design, np.eye(n), -np.eye(n)]
    costs, bounds = [0] * coefficient_count + [1] * 2 * n, bounds + [(0, None)] * 2 * n
    solution = optimize.linprog(costs, A_eq=constraint_matrix, b_eq=x, bounds=bounds)
    return [*solution.x[:coefficient_count], solution.fun / n]


@pytest.mark.parametrize(
    ("density", "support", "params"),
    [
        ("1/t", "[t, 2*t]", {"t": POSITIVE}),
        ("1", "[t, t + 1]", {"t": REAL}),
        ("1/(t + 1)", "{t..2*t}", {"t": "{1..oo}"}),
        ("1/t**2", "[t, t + t**2]", {"t": POSITIVE}),
        ("1/(b - a)", "[a, b]", {"a": REAL, "b": "(a, a + 1]"}),
    ],
)
def test_fit_raises_if_no_support_contains_data(density, support, params):
    with pytest.raises(FitError, match="support contains all the data, from 1 to 5"):
        Model(density, support=support, params=params).fit([1, 5])


def test_fit_finds_single_feasible_support():
    model = Model("1", support="[t, t + 1]", params={"t": REAL})
    with pytest.warns(RuntimeWarning):
        fit = model.fit([[0.001, 1.001], [0.1, 1.1], [1, 2.0001]], axis=1)
    assert fit.params["t"] == pytest.approx([0.001, 0.1, np.nan], nan_ok=True)


def test_estimate_respects_open_and_noninvertible_endpoints():
    assert Model("1/t", support="(0, t)", params={"t": "{1..oo}"}).fit([1, 3]).params["t"] == 4
    fit = Model("1/t**2", support="[t, t + t**2]", params={"t": POSITIVE}).fit([2, 3, 3.5])
    assert (fit.params["t"], fit.status) == (pytest.approx((15**0.5 - 1) / 2), "boundary")


def test_median_estimate_respects_bounds_and_log_scale():
    model = Model(format_laplace_density("m"), support=REAL, params={"m": "[0, oo)", "s": POSITIVE})
    fit = model.fit([[-3, -1, -2, 4], [1, 2, 3, 4]], axis=1)
    assert (list(fit.params["m"]), list(fit.status)) == ([0, 2.5], ["boundary", "ok"])
    params = {"m": REAL, "s": POSITIVE}
    model = Model("exp(-Abs(log(x) - m)/s)/(2*s*x)", support=POSITIVE, params=params)
    assert model.fit([1, 2, 8, 9]).params["m"] == pytest.approx(np.log(4))


@pytest.mark.parametrize("seed", range(3))
def test_hazard_change_point_takes_higher_one_sided_limit(seed):
    params = dict.fromkeys("abt", POSITIVE)
    model = Model.from_hazard("Piecewise((a, x < t), (b, True))", support=POSITIVE, params=params)
    x = np.sort(10 * np.random.default_rng(seed).weibull(0.7, 40))
    t = np.r_[x[:-1] + 1e-12, x[1:-1]][:, None]
    event_count, exposure = (x < t).sum(axis=1), np.minimum(x, t).sum(axis=1)
    segments = (event_count, exposure), (40 - event_count, x.sum() - exposure)
    profile = sum(count * np.log(count / time) - count for count, time in segments)
    assert model.fit(x).loglik == pytest.approx(profile.max(), abs=1e-7)


@pytest.mark.parametrize("domain", [REAL, "(1901, 1940)"])
def test_change_point_is_midpoint_of_adjacent_known_values(domain, tmp_path):
    density = "Piecewise((a**x*exp(-a)/x!, t <= k), (b**x*exp(-b)/x!, True))"
    params = {"a": POSITIVE, "b": POSITIVE, "k": domain}
    model = Model(density, support="{0..oo}", params=params, known={"t": REAL})
    x = np.random.default_rng(0).poisson(np.where(YEARS < 1915, 4, 2), (3, 40))

    def compute_profile_loglik(row, k):
        return sum(
            stats.poisson(segment.mean()).logpmf(segment).sum() for segment in np.split(row, [k])
        )

    expected = [
        1900.5 + max(range(1, 40), key=lambda k: compute_profile_loglik(row, k)) for row in x
    ]
    model.export(tmp_path / "exported.py")
    for fit in model.fit, runpy.run_path(tmp_path / "exported.py")["mle"]:
        assert list(fit(x, axis=1, known={"t": YEARS}).params["k"]) == expected
    fit = model.fit(x.ravel(), by=np.repeat([0, 1, 2], 40), known={"t": np.tile(YEARS, 3)})
    assert list(fit.params["k"]) == expected
    with pytest.raises(FitError, match="k cannot be identified"):
        model.fit(np.ones(40), known={"t": YEARS})


def test_two_change_points_match_enumeration():
    model = build_regression_model(
        format_normal_density("Piecewise((a, t < j), (b, t < k), (c, True))"), "abcj", k="(j, oo)"
    )
    t = np.arange(25.0)
    x = 1.5 * (t > 7) - 2 * (t > 17) + np.random.default_rng(0).normal(size=25)
    pairs = itertools.combinations(t[:-1], 2)
    max_loglik = max(compute_least_squares_loglik(x, t > j, t > k) for j, k in pairs)
    assert model.fit(x, known={"t": t}).loglik == pytest.approx(max_loglik)


@pytest.mark.parametrize(
    ("mean", "hinge"), [("a + b*Max(t - c, 0)", np.maximum), ("Min(a + b*t, c)", np.minimum)]
)
def test_segmented_regression_matches_grid_search(mean, hinge):
    model, rng = (
        build_regression_model(format_normal_density(mean), "abc"),
        np.random.default_rng(1),
    )
    for x in 0.5 * hinge(YEARS - 1925, 0) + rng.normal(size=(3, 40)):
        breakpoints = np.linspace(1902, 1939, 741)
        max_loglik = max(compute_least_squares_loglik(x, hinge(YEARS - c, 0)) for c in breakpoints)
        fit = model.fit(x, known={"t": YEARS})
        assert max_loglik - 1e-8 < fit.loglik < max_loglik + 1e-3
        assert np.isfinite([*fit.stderr.values()]).all()


def test_nonsmooth_fit_with_zero_residuals_raises():
    segmented_case = (
        build_regression_model(format_normal_density("a + b*Max(t - c, 0)"), "abc"),
        np.maximum(YEARS - 1925.3, 0),
    )
    for model, x in (
        segmented_case,
        (build_regression_model(format_laplace_density("a + b*t"), "ab"), 0.3 * YEARS - 570),
    ):
        with pytest.raises(FitError):
            model.fit(x, known={"t": YEARS})


@pytest.mark.parametrize("seed", range(3))
def test_bounded_least_absolute_deviations_match_linear_program(seed):
    model = build_regression_model(
        format_laplace_density("a + b*t + c*u + d*v"), "abc", known="tuv", d="[0, oo)"
    )
    rng = np.random.default_rng(seed)
    design = np.c_[np.ones(40), YEARS, rng.normal(size=(40, 2)) * [1e-3, 100]]
    x = design @ [-500, 0.3, 200, 0] + rng.standard_t(3, 40)
    expected = solve_least_absolute_deviations(x, design, [(None, None)] * 3 + [(0, None)])
    fit = model.fit(x, known=dict(zip("tuv", design.T[1:], strict=True)))
    assert [*fit.params.values()] == pytest.approx(expected, rel=1e-8)
    assert fit.status == ("ok" if expected[3] else "boundary")
    with pytest.raises(FitError, match="b and c cannot be identified separately"):
        model.fit(x, known={"t": YEARS, "u": 2 * YEARS, "v": design[:, 3]})


@pytest.mark.parametrize("domain", ["{-oo..oo}", "{0..oo}"])
def test_integer_location_is_exact_at_large_offset(domain):
    model = Model(format_normal_density("m"), support=REAL, params={"m": domain, "s": POSITIVE})
    offsets = np.array([1e3, 1e7, 1e12])
    fit = model.fit(offsets[:, None] + [1, 5, 9, 2], axis=1)
    assert list(fit.params["m"] - offsets) == [4] * 3


def test_large_integer_estimate_is_unaffected_by_rounding_error():
    density = "binomial(20000, x)*binomial(N - 20000, 15000 - x)/binomial(N, 15000)"
    model = Model(density, support="{0..15000}", params={"N": "{35000..oo}"})
    recaptured = np.array([1, 7, 901])
    estimates = model.fit(recaptured[:, None], axis=1).params["N"]
    assert list(estimates) == list(20000 * 15000 // recaptured)
    params = {"k": "{1..oo}", "r": POSITIVE}
    erlang = Model("r**k*x**(k - 1)*exp(-r*x)/(k - 1)!", support=POSITIVE, params=params)
    x = np.random.default_rng(0).gamma(1e6, 1e-6, 30)
    assert erlang.fit(x).params["k"] == pytest.approx(stats.gamma.fit(x, floc=0)[0], abs=1)


def test_correlated_integer_parameters_match_enumeration():
    params = dict.fromkeys("ab", "{1..oo}")
    model = Model("x**(a - 1)*(1 - x)**(b - 1)/beta(a, b)", support="(0, 1)", params=params)
    x = np.random.default_rng(0).beta(60, 140, 30)
    profile = stats.beta.logpdf(x[:, None, None], *np.ogrid[1:150, 1:350]).sum(axis=0)
    assert [*model.fit(x).params.values()] == list(np.argwhere(profile == profile.max())[0] + 1)
