"""`select`, against SciPy and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from symmle import DataError, Model, ModelError, estimators, models, select
from symmle.runtime.kernel_names import KernelName

X = np.random.default_rng(0).lognormal(1, 0.8, 60)
COUNTS = np.random.default_rng(1).negative_binomial(2, 0.3, 200)
CANDIDATES = [models.normal, models.exponential, models.lognormal]


@pytest.fixture(autouse=True)
def temporary_cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("SYMMLE_CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize(("criterion", "penalty"), [("aic", 2), ("bic", np.log(60))])
def test_scores_and_distances_agree_with_scipy(criterion, penalty):
    peers = {
        "lognormal": (stats.lognorm(*stats.lognorm.fit(X, floc=0)), 2),
        "exponential": (stats.expon(0, X.mean()), 1),
        "normal": (stats.norm(X.mean(), X.std()), 2),
    }
    ranking = select(X, CANDIDATES, criterion=criterion)
    assert list(ranking.fits) == list(peers)
    assert ranking[0] is ranking["lognormal"] is next(iter(ranking))
    for name, (peer, param_count) in peers.items():
        assert_allclose(ranking.scores[name], penalty * param_count - 2 * peer.logpdf(X).sum())
        assert_allclose(ranking.distances[name], stats.kstest(X, peer.cdf).statistic)


def test_pmfs_and_pdfs_are_ranked_together_on_counts():
    values, weights = np.unique(COUNTS, return_counts=True)
    ranking = select(values, ["normal", "poisson", "negative_binomial", "zeta"], weights=weights)
    assert list(ranking.fits) == ["negative_binomial", "normal", "poisson"]
    assert "outside the support" in ranking.left_out["zeta"]
    grid = np.arange(COUNTS.max() + 1)
    differences = stats.poisson.cdf(grid, COUNTS.mean()) - (grid[:, None] >= COUNTS).mean(1)
    assert_allclose(ranking.distances["poisson"], np.abs(differences).max())


def test_default_is_catalogue_and_each_model_takes_its_declared_known_values():
    ranking = select(np.random.default_rng(2).binomial(8, 0.6, 300), known={"N": 8})
    assert ranking.scores["binomial"] < min(ranking.scores.values()) + 4
    assert "poisson" in ranking.fits
    assert "weibull" in ranking.fits
    assert "beta" in ranking.left_out


def test_estimate_at_open_end_of_domain_is_excluded():
    rising = Model("(1 + a*(2*x - 1))", support="(0, 1)", params={"a": "(-1, 1)"})
    ranking = select([0.7, 0.8, 0.9, 0.95], {"rising": rising, "flat": rising.fix(a=0)})
    assert list(ranking.fits) == ["flat"]
    assert "degenerate" in ranking.left_out["rising"]


@pytest.mark.parametrize("limit", [10, [10, 11, 12]])
def test_boundary_fit_is_ranked_when_domain_depends_on_known_value(limit):
    model = Model("1/b", support="(0, b)", params={"b": "(0, c)"}, known={"c": "(0, oo)"})
    ranking = select([1.5, 2, 3], {"uniform": model}, known={"c": limit})
    assert_allclose(ranking.scores["uniform"], 2 + 2 * 3 * np.log(3))


def test_estimate_at_sample_maximum_loads_no_domain_kernel(monkeypatch):
    kernels = estimators.uniform.mle.kernels
    monkeypatch.delitem(kernels, KernelName.LOG_DENSITY, raising=False)
    assert select(X, "uniform")[0].status == "boundary"
    assert KernelName.LOG_DENSITY not in kernels


def test_message_length_requires_proper_prior():
    priors = {"near": "exp(-lam/5)", "far": "exp(-20*lam)"}
    candidates = {name: models.poisson.with_prior(prior) for name, prior in priors.items()}
    ranking = select(COUNTS, candidates | {"improper": models.poisson}, criterion="wf87")
    n, total = len(COUNTS), COUNTS.sum()
    lam = (total + 0.5) / (n + 1 / 5)
    length = -stats.poisson.logpmf(COUNTS, lam).sum() - stats.expon.logpdf(lam, 0, 5)
    assert_allclose(ranking.scores["near"], length + (np.log(n / lam / 12) + 1) / 2)
    assert list(ranking.fits) == ["near", "far"]
    assert "proper prior" in ranking.left_out["improper"]


def test_grouped_scores_are_sums_over_groups():
    grouped = select(X, CANDIDATES, by=np.arange(60) < 25)
    parts = [select(part, CANDIDATES) for part in (X[:25], X[25:])]
    for name, score in grouped.scores.items():
        assert_allclose(score, sum(part.scores[name] for part in parts))


def test_true_model_has_small_distance_under_censoring_and_left_truncation():
    rng = np.random.default_rng(3)
    lifetimes, entry = rng.weibull(3, 40_000), rng.uniform(0, 1, 40_000)
    lifetimes, entry = lifetimes[lifetimes > entry], entry[lifetimes > entry]
    data = {"censored": lifetimes > entry + 0.6, "entry": entry}
    ranking = select(
        np.minimum(lifetimes, entry + 0.6), [models.exponential, models.weibull], **data
    )
    assert ranking.distances["weibull"] < 0.01 < ranking.distances["exponential"]


def test_displays_escape_model_labels():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    ranking = select(X, {"_a$^$b": models.lognormal, "counts": models.poisson})
    assert "_a$^$b" in str(ranking)
    assert "$^$" not in ranking.latex()
    assert "not an integer" in ranking.latex()
    assert list(ranking.to_frame()["model"]) == ["_a$^$b"]
    figure = ranking.plot()
    figure.draw_without_rendering()
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("arguments", "error", "pattern"),
    [
        ({"data": [1.5, np.nan]}, DataError, r"data\[1\]"),
        ({"criterion": "mekld"}, ModelError, "criterion"),
        ({"criterion": "wf87"}, ModelError, "proper prior"),
        ({"models": []}, ModelError, "at least one"),
        ({"models": ["weibul"]}, ModelError, "weibull"),
        ({"known": {"N": 3}}, DataError, "known value"),
    ],
)
def test_invalid_arguments_raise(arguments, error, pattern):
    with pytest.raises(error, match=pattern):
        select(**{"data": X, "models": CANDIDATES} | arguments)
