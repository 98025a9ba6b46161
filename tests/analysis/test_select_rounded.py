"""`select` on integer data, where a pdf is scored by the probability of (x - 1/2, x + 1/2]."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

from symmle import Model, models, select

HEIGHTS = np.random.default_rng(0).normal(170, 7, 200).round()
COUNTS = np.random.default_rng(1).gamma(1.2, 2, 150).round()
EXPONENTIAL_AND_POISSON = [models.exponential, models.poisson]


def maximize_loglik(compute_loglik, start):
    options = {"xatol": 1e-9, "fatol": 1e-11}
    result = optimize.minimize(
        lambda theta: -compute_loglik(*theta), start, method="Nelder-Mead", options=options
    )
    return result.x, -result.fun


def compute_log_mass(distribution, data):
    return np.log(distribution.sf(data - 0.5) - distribution.sf(data + 0.5))


@pytest.mark.parametrize(
    ("model", "data", "family", "start"),
    [
        (models.normal, HEIGHTS, stats.norm, [170, 7]),
        (models.logistic, HEIGHTS, stats.logistic, [170, 4]),
        (models.normal, (1e4 * np.log(HEIGHTS / 150)).round(), stats.norm, [1250, 400]),
        (models.gamma, COUNTS, lambda a, s: stats.gamma(a, scale=s), [1, 2]),
    ],
)
def test_pdf_maximizes_interval_likelihood(model, data, family, start):
    params, loglik = maximize_loglik(lambda *t: compute_log_mass(family(*t), data).sum(), start)
    ranking = select(data, [models.poisson, model])
    fit = ranking[0]
    assert_allclose(list(fit.params.values()), params, rtol=1e-5)
    assert_allclose(ranking.scores[model.name], 4 - 2 * loglik)
    assert fit.n == len(data)
    grid = np.arange(data.min() - 1, data.max() + 1)
    differences = family(*params).cdf(grid + 0.5) - (data <= grid[:, None]).mean(1)
    assert_allclose(ranking.distances[model.name], abs(differences).max(), atol=1e-5)
    assert "unit interval" in " ".join(str(ranking).split())


@pytest.mark.parametrize("scale", [300, 1e4, 1e7])
def test_support_end_at_outer_limit_of_interval(scale):
    data = np.random.default_rng(2).uniform(0, scale, 50).round()
    fit = select(data, [models.poisson, models.uniform])[0]
    assert_allclose(fit.params["theta"], data.max() + 0.5, rtol=0, atol=1e-3)


def test_pdf_without_closed_form_cdf():
    quartic = Model(
        "exp(-x^2/s^2 - x^4/s^4)/(s*exp(1/8)*besselk(1/4, 1/8)/4)",
        support="(0, oo)",
        params={"s": "(0, oo)"},
    )
    fit = select(COUNTS, {"quartic": quartic, "poisson": models.poisson})["quartic"]
    scale = fit.params["s"]

    def integrate_kernel(lower, upper):
        return integrate.quad(lambda t: np.exp(-t * t - t**4), lower / scale, upper / scale)[0]

    masses = [integrate_kernel(max(x - 0.5, 0), x + 0.5) for x in COUNTS]
    assert_allclose(fit.loglik, np.log(np.divide(masses, integrate_kernel(0, np.inf))).sum())


def test_returned_fit_has_intervals_and_can_be_pickled():
    fit = pickle.loads(pickle.dumps(select(HEIGHTS, [models.normal, models.poisson])[0]))
    expected = stats.norm.interval(0.95, HEIGHTS.mean(), HEIGHTS.std() / np.sqrt(200))
    assert_allclose(fit.conf_int()["mu"], expected, atol=0.02)


def test_pdfs_alone_are_scored_by_density():
    ranking = select(HEIGHTS, [models.normal])
    assert_allclose(ranking[0].loglik, stats.norm.logpdf(HEIGHTS, *stats.norm.fit(HEIGHTS)).sum())


def test_pmf_ranks_before_equivalent_bounded_pdf():
    power = Model("a*x^(a - 1)", support="(0, 1)", params={"a": "(0, oo)"})
    ranking = select([0, 1, 1, 1, 0, 1, 1], {"power": power, "coin": models.bernoulli})
    assert list(ranking.fits) == ["coin", "power"]
    assert_allclose(ranking["power"].params["a"], np.log2(7 / 2))
    assert_allclose(*ranking.scores.values())


def test_interval_outside_support_excludes_pdf():
    ranking = select([-1, 0, 2, 1, 3], [*EXPONENTIAL_AND_POISSON, models.normal])
    assert list(ranking.fits) == ["normal"]
    assert "-1, which is outside the support" in ranking.left_out["exponential"]


def test_censoring_entry_and_weights_follow_integer_conventions():
    data, entry = np.array([0, 2, 3, 5, 5, 1, 2]), np.array([-1, 0.7, 1, 2, -1, -1, -1])
    upper, weights = np.array([0, 2, 3, np.inf, 5, 4, 2]), np.array([2, 1, 3, 1, 1, 2, 4])

    def compute_loglik(rate):
        survival = stats.expon(scale=1 / rate).sf
        mass = survival(np.where(data == upper, data - 0.5, data + 0.5)) - survival(upper + 0.5)
        return weights @ np.log(mass / survival(np.floor(entry) + 0.5))

    ranking = select(data, EXPONENTIAL_AND_POISSON, upper=upper, entry=entry, weights=weights)
    assert_allclose(ranking["exponential"].loglik, maximize_loglik(compute_loglik, [0.5])[1])


def test_sampling_weights_give_sandwich_error():
    weights = np.linspace(0.1, 0.9, len(COUNTS))
    ranking = select(COUNTS, EXPONENTIAL_AND_POISSON, weights=weights, weight_type="sampling")
    fit, step = ranking["exponential"], 1e-4
    rates = fit.params["lam"] + step * np.array([[-1], [0], [1]])
    low, middle, high = weights * compute_log_mass(stats.expon(scale=1 / rates), COUNTS)
    information = (2 * middle - low - high).sum() / step**2
    expected = np.linalg.norm((high - low) / (2 * step)) / information
    assert_allclose(fit.stderr["lam"], expected, rtol=1e-4)
    assert fit.n == len(COUNTS)


@pytest.mark.parametrize("criterion", ["bic", "wf87"])
def test_batch_scores_are_sums_over_samples(criterion):
    candidates = [model.with_prior("exp(-lam)") for model in EXPONENTIAL_AND_POISSON]
    rows = COUNTS.reshape(3, 50)
    expected = sum(
        select(row, candidates, criterion=criterion).scores["exponential"] for row in rows
    )
    for data, arguments in (rows, {"axis": 1}), (COUNTS, {"by": np.arange(150) // 50}):
        ranking = select(data, candidates, criterion=criterion, **arguments)
        assert_allclose(ranking.scores["exponential"], expected)


@pytest.mark.parametrize("criterion", ["wf87", "wf87obs", "fourth", "mmld"])
def test_message_length_is_near_marginal_length(criterion):
    candidates = [model.with_prior("exp(-lam)") for model in EXPONENTIAL_AND_POISSON]
    rates, step = np.linspace(0.1, 1, 500, retstep=True)
    loglik = compute_log_mass(stats.expon(scale=1 / rates[:, None]), COUNTS).sum(1)
    expected = -special.logsumexp(loglik - rates) - np.log(step)
    ranking = select(COUNTS, candidates, criterion=criterion)
    assert_allclose(ranking.scores["exponential"], expected, atol=0.25)


def test_row_with_missing_known_value_is_omitted_for_every_model():
    exposed = Model(
        "exp(-x/(m*t))/(m*t)", support="(0, oo)", params={"m": "(0, oo)"}, known={"t": "(0, oo)"}
    )
    exposure = np.where(np.arange(150) < 50, np.nan, 2)
    candidates = {"exposed": exposed, "plain": models.exponential, "poisson": models.poisson}
    ranking = select(COUNTS, candidates, known={"t": exposure}, nan_policy="omit")
    assert [fit.n for fit in ranking] == [100] * 3
    assert_allclose(ranking.scores["exposed"], ranking.scores["plain"])
    assert models.poisson.fit(COUNTS).n == 150
