import numpy as np
import pytest
from numpy import inf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from symmle import models
from symmle.errors import ModelError
from symmle.numerics.random_variates.multivariate import draw_joint_variates
from symmle.numerics.random_variates.univariate import compute_quantiles, draw_variates

CONTINUOUS = [
    stats.norm(1e6, 1e-3),
    stats.cauchy(0, 1e-12),
    stats.gamma(0.02),
    stats.beta(0.5, 0.3),
    stats.pareto(0.3),
    stats.uniform(-2, 5),
    stats.weibull_max(3),
]
DISCRETE = [stats.poisson(0.4), stats.poisson(1e5), stats.binom(40, 0.9), stats.geom(1e-6)]


@pytest.fixture(autouse=True)
def ignore_floating_point_errors():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def get_distribution_name(distribution):
    return distribution.dist.name


def assert_distributed_as(sample, distribution):
    assert stats.kstest(np.ravel(sample), distribution.cdf).pvalue > 1e-3


@pytest.mark.parametrize("distribution", CONTINUOUS, ids=get_distribution_name)
def test_continuous_quantiles_and_draws(distribution, rng):
    p = np.array([0, 0.01, 0.3, 0.51, 0.99, 1])
    assert_allclose(
        compute_quantiles(distribution.logpdf, p, *distribution.support(), ()),
        distribution.ppf(p),
        1e-9,
    )
    assert_distributed_as(
        draw_variates(distribution.logpdf, 30_000, *distribution.support(), (), rng), distribution
    )


@pytest.mark.parametrize("distribution", DISCRETE, ids=get_distribution_name)
def test_discrete_quantiles_and_draws(distribution, rng):
    p = np.array([1e-9, 0.01, 0.3, 0.5, 0.99, 1 - 1e-6])
    assert_array_equal(
        compute_quantiles(distribution.logpmf, p, *distribution.support(), (), integer=True),
        distribution.ppf(p),
    )
    x = draw_variates(distribution.logpmf, 30_000, *distribution.support(), (), rng, integer=True)
    assert_distributed_as(
        distribution.cdf(x) - rng.random(len(x)) * distribution.pmf(x), stats.uniform
    )


def test_quantiles_broadcast_and_are_accurate_in_extreme_tails():
    p, shape = np.array([[1e-100], [0.4], [1 - 1e-13], [2]]), np.array([0.7, 3, 200])
    quantiles = compute_quantiles(stats.gamma.logpdf, p, 0, inf, (shape,))
    assert_allclose(quantiles, stats.gamma.ppf(p, shape), 1e-10)


def test_draws_include_tails_outside_the_mesh(rng):
    x = draw_variates(lambda x: -1.1 * np.log(x), 50_000, 1, inf, (), rng, integer=True)
    assert_allclose((x > 1e20).mean(), 10 * 1e-2 / 10.5844, 0.15)
    x = draw_variates(stats.beta(0.1, 0.1).logpdf, 50_000, 0, 1, (), rng)
    assert_allclose((x > 1 - 1e-14).mean(), stats.beta.cdf(1e-14, 0.1, 0.1), 0.1)
    assert x.max() < 1


def test_parameters_broadcast_over_rows(rng):
    centre = rng.normal(size=(300, 1)) * 100
    x = draw_variates(
        lambda x, m: -abs(x - m), (300, 50), -inf, inf, (centre,), rng, breaks=(centre,)
    )
    assert_distributed_as(x - centre, stats.laplace)


def test_joint_draws_with_dependent_bounds(rng):
    axes = [(lambda: (0, 1), False), (lambda a: (0, 1 - a), False)]
    a, b = draw_joint_variates(lambda a, b: np.log(a**-0.5 * b**2), 20_000, axes, rng)
    assert_distributed_as(a, stats.beta(0.5, 4))
    assert_distributed_as(b / (1 - a), stats.beta(3, 1))


def test_joint_draws_of_real_and_integer_variables_far_from_the_origin(rng):
    def compute_log_density(m, s, k):
        return stats.norm.logpdf(m, 1e4, s) + stats.halfcauchy.logpdf(s) - k

    axes = [(lambda: (-inf, inf), False), (lambda m: (0, inf), False)]
    m, s, k = draw_joint_variates(
        compute_log_density, 5000, [*axes, (lambda m, s: (0, inf), True)], rng
    )
    assert_distributed_as(s, stats.halfcauchy)
    assert_distributed_as((m - 1e4) / s, stats.norm)
    assert_allclose((k == 0).mean(), 1 - np.exp(-1), 0.04)


def test_joint_density_without_mass_is_refused(rng):
    with pytest.raises(ModelError, match="mass"):
        draw_joint_variates(lambda a: np.full_like(a, -inf), 5, [(lambda: (0, 1), False)], rng)


def test_variates_that_round_to_an_open_end_stay_inside_the_support():
    variates = models.logit_normal.sample(20_000, {"mu": 0.5, "sigma": 14}, rng=0)
    assert variates.max() < 1
    expected = stats.norm.sf(special.logit(1 - 1e-12), 0.5, 14)
    assert np.mean(variates > 1 - 1e-12) == pytest.approx(expected, abs=0.004)
