import runpy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

from symmle import FitError, Model, ModelError, models
from tests.cases import load_cases, run_for_each_case

REAL, POSITIVE = "(-oo, oo)", "(0, oo)"
DATA = np.array([0.42, 1.31, 0.77, 2.95, 0.18, 1.64, 0.93, 3.7])
for_both_methods = pytest.mark.parametrize("method", ["mekld", "mmld"])


def get_estimates(fit):
    return np.array(list(fit.params.values()))


def compute_mmld_on_grid(loss, cell_mass):
    """Return MMLD's length and posterior weights, by trying every threshold on a grid."""
    order = np.argsort(loss, axis=None)
    ordered, mass = loss.ravel()[order], np.broadcast_to(cell_mass, loss.shape).ravel()[order]
    lengths = np.cumsum(mass * ordered) / np.cumsum(mass) - np.log(np.cumsum(mass))
    weights = np.exp(-loss) * cell_mass * (loss <= ordered[lengths.argmin()])
    return lengths.min(), weights / weights.sum()


@run_for_each_case("binomial")
def test_binomial_study(case):
    data = np.tri(case["N"] + 1, case["N"], -1)
    for method in "mekld", "mmld":
        fit = models.bernoulli.fit(data, method, axis=1)
        assert_allclose(fit.params["p"], case["estimates"][method], 1e-7)
    assert_allclose(list(fit.region), case["mmld_region"], 1e-7)


@for_both_methods
@pytest.mark.parametrize(
    "case",
    [case for case in load_cases("mml") if "mmld" in case["expect"]],
    ids=lambda case: case["id"],
)
def test_one_parameter(case, method):
    model = Model(case["density"], **{key: case[key] for key in ("support", "params", "prior")})
    fit = model.fit(case["data"], method)
    for name, expected in case["expect"][method].items():
        assert getattr(fit, name) == pytest.approx(expected, rel=case["rtol"])


@pytest.mark.parametrize(("n", "shift", "scale"), [(4, 0, 1), (8, 1e9, 1), (8, 0, 1e-12)])
def test_normal_mekld(n, shift, scale):
    x = shift + scale * DATA[:n]
    expected = [x.mean(), np.sqrt(x.var() * (n + 1) / (n - 3))]
    assert_allclose(get_estimates(models.normal.fit(x, "mekld")), expected, 1e-6)


def test_three_parameters_with_dependent_domains():
    fit = models.categorical(4).fit([1, 2, 2, 4, 2, 2], "mekld")
    assert_allclose(get_estimates(fit), [0.2, 0.5, 0.1], 1e-6)


def test_divergence_is_summed_over_known_values():
    model = Model(
        "exp(-(x - a - b*z)**2/(2*s**2))/(s*sqrt(2*pi))",
        support=REAL,
        params={"a": REAL, "b": REAL, "s": POSITIVE},
        known={"z": REAL},
    )
    z = np.arange(8.0) // 2
    (b, a), (residual,), *_ = np.polyfit(z, DATA, 1, full=True)
    expected = [a, b, np.sqrt(residual * (8 + 2) / (8 * (8 - 4)))]
    assert_allclose(get_estimates(model.fit(DATA, "mekld", known={"z": z})), expected, 1e-6)


def test_censored_data():
    fit = models.exponential.fit(DATA, "mekld", censored=DATA > 2)
    assert_allclose(fit.params["lam"], (6 - 1) / DATA.sum(), 1e-8)


def test_vague_prior_with_no_events():
    model = models.poisson.with_prior("lam**(-999/1000)*exp(-lam/1000)")
    assert_allclose(model.fit([0, 0, 0], "mekld").params["lam"], 0.001 / 3.001, 1e-6)


def test_region_in_two_parameters_that_touches_the_boundary():
    p, fraction = np.meshgrid(*[(np.arange(1500) + 0.5) / 1500] * 2)
    q = (1 - p) * fraction
    length, weights = compute_mmld_on_grid(
        -2 * np.log(q) - 3 * np.log(1 - p - q), 2 * (1 - p) / 1500**2
    )
    fit = models.categorical(3).fit([2, 2, 3, 3, 3], "mmld")
    assert_allclose(fit.message_length, length, 1e-6)
    assert_allclose(get_estimates(fit), [(weights * p).sum(), (weights * q).sum()], 2e-4)


@pytest.mark.parametrize("gap", [10, 1000])
def test_disconnected_region(gap):
    x = np.array([-gap, 0.5 - gap, gap, gap + 0.3])
    model = models.cauchy.fix(s=1).with_prior("1/(1 + (mu/2000)**2)")
    mu = np.add.outer([-gap, gap], np.arange(-5, 5, 1e-4)).ravel()
    loss = -stats.cauchy.logpdf(x, mu[:, None]).sum(1)
    length, weights = compute_mmld_on_grid(loss, stats.cauchy.pdf(mu, 0, 2000) * 1e-4)
    fit = model.fit(x, "mmld")
    assert_allclose(fit.message_length, length, 1e-8)
    assert_allclose(fit.region, mu[np.flatnonzero(np.diff(weights > 0))], atol=3e-4)

    # The divergence between two Cauchy distributions of scale 1 is log(1 + d²/4).
    def compute_risk(estimate):
        return weights @ np.log1p((mu - estimate) ** 2 / 4)

    optimum = optimize.minimize_scalar(
        compute_risk, bounds=(gap - 2, gap + 2), options={"xatol": 1e-8}
    )
    assert_allclose(fit.params["mu"], optimum.x, atol=2e-4)


def test_label_switching_doubles_the_region():
    model = Model(
        "(exp(-(x - a)**2/2) + exp(-(x - b)**2/2))/sqrt(8*pi)",
        support=REAL,
        params={"a": "(-100, 100)", "b": "(-100, 100)"},
    )
    x = np.r_[DATA, DATA + 60]
    # Each component is a disc of radius² 4/8, over which L averages its minimum plus 1.
    min_loss = -2 * (stats.norm.logpdf(DATA, DATA.mean()) - np.log(2)).sum()
    expected = min_loss + 1 - np.log(2 * np.pi * 0.5 / 200**2)
    assert_allclose(model.fit(x, "mmld").message_length, expected, 1e-8)
    assert_allclose(np.sort(get_estimates(model.fit(x, "mekld"))), DATA.mean() + np.r_[0, 60], 1e-6)


def test_mekld_with_a_kink():
    mu, log_b = np.meshgrid(np.linspace(-25, 27, 3001), np.linspace(-2, 4, 121))
    b = np.exp(log_b)
    weights = np.exp(-8 * log_b - sum(abs(x - mu) for x in DATA) / b)
    weights /= weights.sum()

    def compute_mean_distance(centre):
        return (weights * (abs(mu - centre) + b * np.exp(-abs(mu - centre) / b))).sum()

    optimum = optimize.minimize_scalar(compute_mean_distance, bounds=(0, 3))
    assert_allclose(
        get_estimates(models.laplace.fit(DATA, "mekld")), [optimum.x, optimum.fun], 1e-3
    )


def test_periodic_region_wraps_around():
    fit = models.von_mises.fix(kappa=2).fit([2.9, -3.1], "mmld")
    mean = (2.9 + 2 * np.pi - 3.1) / 2
    assert_allclose(fit.params["mu"], mean, 1e-8)
    assert_allclose(fit.region[::3], [-np.pi, np.pi])
    assert_allclose(fit.region[1] + 2 * np.pi + fit.region[2], 2 * mean, 1e-8)


LOGISTIC = models.logistic.with_prior("exp(-mu**2/8 - s)")
REPARAMETRIZED_LOGISTIC = LOGISTIC.reparametrize(
    {"mu": "log(m)", "s": "1/r"}, params={"m": POSITIVE, "r": POSITIVE}
)
LOG_ODDS_GEOMETRIC = models.geometric.reparametrize({"p": "1/(1 + exp(-t))"}, params={"t": REAL})


@for_both_methods
@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 40), min_size=6, max_size=12, unique=True))
def test_invariance_under_reparametrisation(method, counts):
    x = np.array(counts) / 10
    fit, other = LOGISTIC.fit(x, method), REPARAMETRIZED_LOGISTIC.fit(x, method)
    assert_allclose(get_estimates(fit), [np.log(other.params["m"]), 1 / other.params["r"]], 1e-6)
    assert_allclose(other.message_length or 0, fit.message_length or 0, 1e-7)
    p, t = (
        models.geometric.fit(counts, method).params["p"],
        LOG_ODDS_GEOMETRIC.fit(counts, method).params["t"],
    )
    assert_allclose(np.log(p / (1 - p)), t, 1e-7)


def test_long_flat_tail_is_not_a_divergence():
    fit, logs = models.log_logistic.fit(DATA, "mekld"), models.logistic.fit(np.log(DATA), "mekld")
    expected = sorted([np.exp(logs.params["mu"]), 1 / logs.params["s"]])
    assert_allclose(sorted(get_estimates(fit)), expected, 1e-5)


@pytest.mark.parametrize(
    ("name", "n"),
    [("normal", 2), ("normal", 3), ("gamma", 8), ("gamma", 5000), ("weibull", 8), ("weibull", 500)],
)
def test_divergent_mean_is_refused(name, n):
    x = np.random.default_rng(0).gamma(2, size=n)
    with pytest.raises(FitError, match=r"mmld.*bounded"):
        getattr(models, name).fit(x, "mekld")
    assert getattr(models, name).fit(x, "mmld").status == "ok"


@for_both_methods
@pytest.mark.parametrize(
    ("name", "data"),
    [("poisson", [0, 0]), ("normal", [1.5]), ("lomax", DATA), ("birnbaum_saunders", DATA)],
)
def test_improper_posterior_is_refused(name, data, method):
    with pytest.raises(FitError, match="improper"):
        getattr(models, name).fit(data, method)


def test_mmld_is_not_advised_for_separated_data():
    odds, t = "exp(x*(a + b*t))/(1 + exp(a + b*t))", np.arange(30.0)
    model = Model(odds, support="{0..1}", params={"a": REAL, "b": REAL}, known={"t": REAL})
    with pytest.raises(FitError, match="improper"):
        model.fit(t > 12, "mekld", known={"t": t})


@for_both_methods
def test_more_than_three_parameters_are_refused(method):
    with pytest.raises(ModelError, match="1 to 3 parameters"):
        models.categorical(5).fit([1, 2], method)


@for_both_methods
def test_one_failure_does_not_affect_other_samples(method):
    with pytest.warns(RuntimeWarning, match="1 of 3"):
        fit = models.poisson.fit([0, 0, 1, 4, 7], method, by=[0, 0, 1, 1, 2])
    assert_allclose(fit.params["lam"], [np.nan, 2.5, 7], 1e-7)


def test_exported_module_agrees(tmp_path):
    model = models.half_logistic.with_prior("exp(-s)")
    model.export(tmp_path / "exported.py", ["mekld", "mmld"])
    module = runpy.run_path(tmp_path / "exported.py")
    for method in "mekld", "mmld":
        assert_allclose(
            get_estimates(module[method](DATA)), get_estimates(model.fit(DATA, method)), 1e-13
        )
