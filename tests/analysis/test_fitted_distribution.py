"""`fit.distribution`, numeric quantiles and samples, against SciPy, mpmath and closed forms."""

import math
from functools import partial

import mpmath
import numpy as np
import pytest
from scipy import special, stats

from symmle import Model, models
from symmle.analysis.scipy_distribution import _build_family
from symmle.runtime.distribution import density
from symmle.runtime.kernel_names import KernelName

approx = partial(pytest.approx, rel=1e-9, abs=0)
LEVELS = np.array([1e-300, 1e-100, 1e-18, 1e-6, 0.3, 0.8])


def freeze_distribution(name, *args):
    """Return the distribution of a fit of the catalogue model `name` with the estimates `args`."""
    kernel = getattr(models, name).estimator().kernels[KernelName.DISTRIBUTION]
    return _build_family(kernel, len(args), name)(*map(np.float64, args))


@pytest.mark.parametrize(
    ("name", "args", "expected"),
    [
        ("normal", (170, 7), stats.norm(170, 7)),
        ("normal", (1e-99, 1e-100), stats.norm(1e-99, 1e-100)),
        ("exponential", (1e-50,), stats.expon(scale=1e50)),
        ("weibull", (2.5, 1e9), stats.weibull_min(2.5, scale=1e9)),
        ("gamma", (3.5, 2), stats.gamma(3.5, scale=2)),
        ("logistic", (-3, 0.5), stats.logistic(-3, 0.5)),
        ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
        ("lognormal", (-1, 6), stats.lognorm(6, scale=np.exp(-1))),
        ("lomax", (5, 2), stats.lomax(5, scale=2)),
    ],
)
def test_continuous_methods_match_scipy(name, args, expected):
    actual = freeze_distribution(name, *args)
    for method in "ppf", "isf":
        assert getattr(actual, method)(LEVELS) == approx(getattr(expected, method)(LEVELS))
    x = np.r_[expected.ppf(LEVELS), expected.isf(LEVELS)]
    for method in "logpdf", "cdf", "logcdf", "sf", "logsf":
        assert getattr(actual, method)(x) == approx(getattr(expected, method)(x), abs=1e-305)
    for method in "median", "mean", "var", "std", "entropy", "support":
        assert getattr(actual, method)() == approx(getattr(expected, method)())
    assert actual.stats("sk") == approx(expected.stats("sk"), abs=1e-10)
    assert actual.expect() == approx(expected.mean())
    assert actual.moment(2) == approx(expected.var() + expected.mean() ** 2)
    tail = (1 - (1 - 1e-15)) / 2
    assert actual.interval(1 - 1e-15) == approx((expected.ppf(tail), expected.isf(tail)))


@pytest.mark.parametrize(
    ("name", "args", "expected"),
    [
        ("poisson", (4000,), stats.poisson(4000)),
        ("binomial", (0.3, 50), stats.binom(50, 0.3)),
        ("geometric", (1e-3,), stats.geom(1e-3)),
        ("logarithmic", (0.6,), stats.logser(0.6)),
    ],
)
def test_discrete_methods_match_sums_of_scipy_pmf(name, args, expected):
    actual, (lower, upper) = freeze_distribution(name, *args), expected.support()
    k = np.arange(lower, min(upper, 10**6 if name == "geometric" else 10**4) + 1.0)
    pmf = expected.pmf(k)
    cdf, sf = np.cumsum(pmf), np.r_[np.cumsum(pmf[::-1])[-2::-1], 0]
    levels = LEVELS[1:] * 1.01
    assert np.array_equal(actual.ppf(levels), k[cdf.searchsorted(levels)])
    assert np.array_equal(actual.isf(levels), k[(-sf).searchsorted(-levels)])
    index = np.r_[cdf.searchsorted(levels), (-sf).searchsorted(-levels)]
    assert actual.pmf(k[index]) == approx(pmf[index])
    assert actual.cdf(k[index] + 0.5) == approx(cdf[index])
    assert actual.sf(k[index]) == approx(sf[index])
    inner = k[cdf.searchsorted([1e-30, 0.5, 1 - 1e-12])]
    assert np.array_equal(actual.ppf(actual.cdf(inner)), inner)
    assert actual.stats("mvsk") == approx(expected.stats("mvsk"), abs=1e-9)
    assert actual.entropy() == approx(special.entr(pmf).sum())
    assert actual.expect(np.sqrt, lb=2) == approx((np.sqrt(k) * pmf)[k >= 2].sum())
    assert actual.support() == (lower, upper)
    assert actual.rvs(3, random_state=0).dtype == np.int64


@pytest.mark.parametrize(("name", "args"), [("cauchy", (0, 1)), ("student_t", (0, 1, 1))])
def test_heavy_tails_are_accurate_up_to_largest_double(name, args):
    actual, x = freeze_distribution(name, *args), 1 / np.tan(np.pi * LEVELS)
    assert actual.isf(LEVELS) == approx(x)
    assert actual.ppf(LEVELS) == approx(-x)
    assert actual.sf(x) == approx(LEVELS)
    assert actual.logpdf(1e200) == approx(-np.log(np.pi) - 400 * np.log(10))
    assert actual.entropy() == approx(np.log(4 * np.pi))
    assert np.isnan([*actual.stats("mvsk"), actual.std(), actual.moment(2)]).all()
    assert actual.isf(1e-310) == np.inf


def test_heavy_discrete_tail_without_closed_form():
    actual, levels = freeze_distribution("yule_simon", 1.5), np.array([1e-300, 1e-100, 1e-24])
    # The survival function is k·B(k, ρ + 1), which tends to Γ(ρ + 1)/k^ρ.
    assert actual.isf(levels) == approx((special.gamma(2.5) / levels) ** (1 / 1.5))
    assert actual.sf(1e9) == approx(1e9 * special.beta(1e9, 2.5))


def test_light_tails_without_closed_form_match_mpmath():
    actual = freeze_distribution("inverse_gaussian", 1, 2)
    with mpmath.workdps(400):

        def compute_cdf(x):
            x, root = mpmath.mpf(x), mpmath.sqrt(2 / mpmath.mpf(x))
            return mpmath.ncdf(root * (x - 1)) + mpmath.exp(4) * mpmath.ncdf(-root * (x + 1))

        assert [float(compute_cdf(x)) for x in actual.ppf(LEVELS)] == approx(LEVELS)
        assert [float(1 - compute_cdf(x)) for x in actual.isf(LEVELS)] == approx(LEVELS)


def test_tails_that_decay_as_powers_of_logarithm():
    model = Model("s/(pi*x*(log(x)^2 + s^2))", support="(0, oo)", params={"s": "(0, oo)"})
    actual, levels = model.fit([1 / np.e, np.e]).distribution, np.array([0.01, 0.3, 0.9])
    assert actual.ppf(levels) == approx(np.exp(stats.cauchy.ppf(levels)), rel=1e-6)
    assert actual.isf(1e-9) == np.inf


def test_closed_form_cdf_with_cancellation_is_accurate():
    cdf = "1 - (1 + x/s + (x/s)^2/2)*exp(-x/s)"
    fit = Model.from_cdf(cdf, support="(0, oo)", params={"s": "(0, oo)"}).fit([2, 4])
    x = np.geomspace(1e-30, 600, 200)
    assert fit.distribution.cdf(x) == approx(stats.gamma.cdf(x, 3))
    assert fit.distribution.sf(x) == approx(stats.gamma.sf(x, 3))


@pytest.mark.parametrize("name", ["normal", "weibull", "cauchy"])
def test_closed_forms_need_no_quadrature(name, monkeypatch):
    actual = getattr(models, name).fit([1, 2, 4, 5, 9]).distribution
    monkeypatch.delattr(density, "compute_log_integral")
    assert actual.sf(actual.isf(LEVELS)) == approx(LEVELS)
    assert actual.cdf(actual.ppf(LEVELS[2:])) == approx(LEVELS[2:])


def test_location_far_from_zero():
    actual = freeze_distribution("normal", 1e9, 1e-3)
    assert actual.std() == approx(1e-3, rel=1e-7)
    assert actual.entropy() == approx(stats.norm(0, 1e-3).entropy(), rel=1e-7)
    x = 1e9 + np.array([-0.03, 0, 0.01])
    assert actual.cdf(x) == approx(stats.norm(1e9, 1e-3).cdf(x))


def test_special_arguments_follow_scipy():
    actual, expected = freeze_distribution("gamma", 1, 2), stats.expon(scale=2)
    x, p = [-np.inf, -1, 0, 3, np.inf, np.nan], [-1, 0, 0.2, 1, np.nan]
    for method, values in ("pdf", x), ("logcdf", x), ("sf", x), ("ppf", p), ("isf", p), ("cdf", []):
        np.testing.assert_allclose(
            getattr(actual, method)(values), getattr(expected, method)(values)
        )
    assert freeze_distribution("lognormal", 0, 1).logpdf(0) == -np.inf
    assert freeze_distribution("normal", 0, 1).expect(math.exp) == approx(np.exp(0.5))


def test_batch_broadcasts_against_arguments():
    with pytest.warns(RuntimeWarning, match="no estimate"):
        actual = models.normal.fit([[-1, 1], [5, 5], [10, 30]], axis=1).distribution
    expected, levels = stats.norm([0, np.nan, 20], [1, np.nan, 10]), LEVELS[:, None]
    np.testing.assert_allclose(actual.isf(levels), expected.isf(levels))
    for method in "var", "std", "entropy":
        np.testing.assert_allclose(getattr(actual, method)(), getattr(expected, method)())
    np.testing.assert_allclose(actual.expect(np.square), [1, np.nan, 500])


def test_known_values_give_one_distribution_for_each_row():
    actual = models.binomial.fit([1, 5], known={"N": [4, 16]}).distribution
    expected = stats.binom([4, 16], 0.3)
    assert actual.sf([[0], [3]]) == approx(expected.sf([[0], [3]]))
    assert actual.moment(3) == approx(expected.moment(3))
    assert actual.entropy() == approx(expected.entropy())
    assert np.array_equal(actual.isf(1e-18), [4, 16])


def test_boundary_estimates():
    actual = models.uniform.fit([1, 4.5]).distribution
    assert [actual.pdf(4.5), actual.isf(1e-18), actual.entropy()] == approx(
        [2 / 9, 4.5, np.log(4.5)]
    )
    actual = models.poisson.fit([0, 0]).distribution
    assert [*actual.stats(), actual.entropy(), actual.isf(1e-9)] == approx([0] * 4, abs=1e-15)


@pytest.mark.parametrize("level", ["1e-18", "1e-300"])
def test_symbolic_quantile_is_accurate_in_both_tails(level):
    fit = models.gamma.fit([1, 2, 4])
    expected = stats.gamma(fit.params["a"], scale=fit.params["s"])
    assert fit.transform(models.gamma.quantile(level)).value == approx(expected.ppf(float(level)))
    upper = models.gamma.quantile(f"1 - {level}")
    assert fit.transform(upper).value == approx(expected.isf(float(level)))
    standard = models.gamma.fix(a=3, s=1).quantile(f"1 - {level}")
    assert float(standard) == approx(stats.gamma.isf(float(level), 3))
    closed = models.normal.fit([-1, 1]).transform(models.normal.quantile(level))
    assert closed.value == approx(stats.norm.ppf(float(level)))


@pytest.mark.parametrize(
    ("name", "at", "expected"),
    [
        ("normal", {"mu": 1e9, "sigma": 1e-2}, stats.norm(1e9, 1e-2)),
        ("gamma", {"a": 0.02, "s": 1e100}, stats.gamma(0.02, scale=1e100)),
        ("lognormal", {"mu": 0, "sigma": 50}, stats.lognorm(50)),
        ("exponential", {"lam": 1e-200}, stats.expon(scale=1e200)),
        ("geometric", {"p": 1e-15}, stats.expon(scale=1e15)),
        ("gev", {"mu": 0, "sigma": 1, "xi": 0}, stats.gumbel_r()),
    ],
)
def test_sample_in_extreme_units(name, at, expected):
    assert stats.kstest(getattr(models, name).sample(5000, at, rng=0), expected.cdf).pvalue > 1e-3


def test_sample_at_closed_end_of_domain():
    model = Model("p^x*(1 - p)^(1 - x)", support="{0..1}", params={"p": "[0, 1]"})
    assert [*model.sample(4, {"p": [0, 1, 1, 0]}, rng=0)] == [0, 1, 1, 0]
    assert model.fix(p=1).fit([1, 1]).loglik == 0
