import mpmath
import numpy as np
import pytest
from numpy import inf, log, nan, pi
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import betaln, gammaln, log_ndtr, polygamma, psi, zeta

from symmle.numerics.quadrature.adaptive import (
    build_density_rule,
    compute_expectations,
    compute_integral,
    compute_log_integral,
)


@pytest.fixture(autouse=True)
def ignore_floating_point_errors():
    with np.errstate(all="ignore"):
        yield


def compute_normal_logpdf(x, mean=0.0, scale=1.0):
    return -(((x - mean) / scale) ** 2) / 2 - log(scale * np.sqrt(2 * pi))


def compute_gamma_logpdf(x, shape, scale=1.0):
    return (shape - 1) * log(x / scale) - x / scale - gammaln(shape) - log(scale)


def compute_poisson_logpmf(x, mean):
    return x * log(mean) - mean - gammaln(x + 1)


def assert_total_and_means(log_f, g, lower, upper, args, means, rtol=1e-10, **options):
    assert_allclose(compute_log_integral(log_f, lower, upper, args, **options), 0, atol=rtol)
    assert_allclose(compute_expectations(log_f, g, lower, upper, args, **options), means, rtol=rtol)


@pytest.mark.parametrize("args", [(0.3, 1.2), (1e6, 1e-3), (5e-12, 1e-12), (-1e15, 1e14)])
def test_means_at_extreme_locations_and_scales(args):
    assert_total_and_means(
        compute_normal_logpdf, lambda x, m, s: [((x - m) / s) ** 4], -inf, inf, args, [3]
    )
    cauchy = stats.cauchy.logpdf
    assert_total_and_means(
        cauchy, lambda x, m, s: [1 / (1 + ((x - m) / s) ** 2), x], -inf, inf, args, [0.5, nan]
    )


@pytest.mark.parametrize("scale", [1, 1e-12])
@pytest.mark.parametrize("shape", [0.02, 0.5, 1, 2.5, 1e4])
def test_singularity_at_zero(shape, scale):
    means = [shape * scale, polygamma(1, shape), 1 / (shape - 1) if shape > 1 else nan]
    g = lambda x, a, s: [x, (log(x / s) - psi(a)) ** 2, s / x]  # noqa: E731
    assert_total_and_means(compute_gamma_logpdf, g, 0, inf, (shape, scale), means)


@pytest.mark.parametrize(("a", "b", "rtol"), [(0.1, 0.1, 1e-7), (0.5, 0.5, 1e-10), (2, 1.1, 1e-10)])
def test_singularity_at_nonzero_end(a, b, rtol):
    assert_total_and_means(
        lambda x: (a - 1) * log(x) + (b - 1) * np.log1p(-x) - betaln(a, b),
        lambda x: [(np.log1p(-x) - psi(b) + psi(a + b)) ** 2, 1 / (1 - x)],
        *(0, 1, ()),
        [polygamma(1, b) - polygamma(1, a + b), (a + b - 1) / (b - 1) if b > 1 else nan],
        rtol,
    )


def test_heavy_tails_for_an_array_of_parameters():
    a = np.array([0.05, 1, 1.02, 2.5])
    means = [2 / a**2, np.where(a > 1, a / (a - 1), nan)]
    assert_total_and_means(
        lambda x, a: log(a) - (a + 1) * log(x), lambda x, a: [log(x) ** 2, x], 1, inf, (a,), means
    )


def test_formula_that_overflows_in_the_tail():
    means = [0.99 * pi / np.sin(0.99 * pi), nan]
    assert_total_and_means(
        lambda x: log(10 * x**9 / (1 + x**10) ** 2), lambda x: [x**9.9, x**11], 0, inf, (), means
    )


@pytest.mark.parametrize(("mean", "scale"), [(4, 1), (100, 0.1), (256.9, 0.01), (1e5, 1)])
def test_both_mixture_components_are_resolved(mean, scale):
    def compute_mixture_logpdf(x):
        return np.logaddexp(compute_normal_logpdf(x), compute_normal_logpdf(x, mean, scale)) - log(
            2
        )

    assert_total_and_means(compute_mixture_logpdf, lambda x: [x], -inf, inf, (), [mean / 2])


@pytest.mark.parametrize("breaks", [(), (3.3,), (3.3, 3.3, -inf)])
def test_kink_with_and_without_breakpoints(breaks):
    laplace = stats.laplace(3.3).logpdf
    assert_total_and_means(
        laplace, lambda x: [abs(x - 3.3), x > 3.3], -inf, inf, (), [1, 0.5], breaks=breaks
    )


@pytest.mark.parametrize(("mean", "rtol"), [(1e-9, 1e-10), (3, 1e-10), (1e3, 1e-10), (1e7, 1e-8)])
def test_series_with_small_or_large_mode(mean, rtol):
    assert_total_and_means(
        compute_poisson_logpmf,
        lambda x, m: [x, (x - m) ** 2],
        0,
        inf,
        (mean,),
        [mean] * 2,
        rtol,
        integer=True,
    )


@pytest.mark.parametrize("s", [1.1, 2, 2.5])
def test_series_with_a_power_tail(s):
    means = [zeta(s - 1) / zeta(s) if s > 2 else nan, -float(mpmath.zeta(s, 1, 1)) / zeta(s)]
    assert_total_and_means(
        lambda x: -log(x**s * zeta(s)), lambda x: [x, log(x)], 1, inf, (), means, integer=True
    )


def test_series_with_rounding_noise_in_distant_terms():
    def compute_yule_logpmf(x):
        return log(1.5) + gammaln(x) + gammaln(2.5) - gammaln(x + 2.5)

    assert_total_and_means(compute_yule_logpmf, lambda x: [x], 1, inf, (), [3], 1e-9, integer=True)


def test_array_of_limits_for_one_density():
    x, scale = np.random.default_rng(0).normal(size=2000) * 20, np.array([[1.0], [3.0]])
    x[:3] = x[3], 1e6, nan
    assert_allclose(
        compute_log_integral(compute_normal_logpdf, x, inf, (0, scale)),
        log_ndtr(-x / scale),
        1e-11,
        1e-12,
    )
    assert_allclose(
        compute_log_integral(compute_normal_logpdf, -inf, x, (0, scale)),
        log_ndtr(x / scale),
        1e-11,
        1e-12,
    )


def test_tails_of_a_series():
    k = np.array([5, 0, 5, 90, 2.5])
    tails = compute_log_integral(compute_poisson_logpmf, k, inf, (3,), integer=True)
    assert_allclose(tails, stats.poisson.logsf(np.ceil(k) - 1, 3), atol=1e-11)
    lower_tails = compute_log_integral(compute_poisson_logpmf, 0, k, (3,), integer=True)
    assert_allclose(lower_tails, stats.poisson.logcdf(k, 3), atol=1e-11)


def test_empty_interval_has_zero_mass():
    assert (
        compute_log_integral(compute_normal_logpdf, 2, 1, ())
        == compute_log_integral(compute_normal_logpdf, inf, inf, ())
        == -inf
    )
    assert list(compute_log_integral(compute_poisson_logpmf, [4, 9], 3, (1,), integer=True)) == [
        -inf,
        -inf,
    ]


def test_signed_integrands():
    assert_allclose(
        compute_integral(lambda x, a: np.sin(a * x) * np.exp(-x), 0, inf, (-2,)), -0.4, 1e-10
    )
    assert_allclose(compute_integral(lambda x: x, -3, 100, (), integer=True), 5044, 1e-13)


def test_result_is_smooth_enough_for_finite_differences():
    step = 5e-3 * 0.7
    shapes = 0.7 + step * np.arange(-2, 3)
    (mean,) = compute_expectations(compute_gamma_logpdf, lambda x, a: [log(x)], 0, inf, (shapes,))
    assert_allclose(mean @ [-1, 16, -30, 16, -1] / (12 * step**2), polygamma(2, 0.7), 1e-7)


def test_nested_calls_integrate_a_joint_density():
    def compute_inner_log_density(y, x):
        return -y + 0 * x

    (mean,) = compute_expectations(
        lambda x: compute_log_integral(compute_inner_log_density, x, inf, (x,)),
        lambda x: compute_expectations(
            compute_inner_log_density, lambda y, x: [x * y], x, inf, (x,)
        ),
        *(0, inf, ()),
    )
    assert_allclose(mean, 3, 1e-9)


def test_density_rule_reproduces_variance():
    mean = np.array([0.5, 40, 3000])
    for log_f, integer in [(compute_gamma_logpdf, False), (compute_poisson_logpmf, True)]:
        x, weights = build_density_rule(log_f, 0, inf, (mean,), integer=integer)
        assert_allclose((weights * (x - mean) ** 2).sum(0), mean, 1e-8)
