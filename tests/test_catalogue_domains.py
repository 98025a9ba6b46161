"""The catalogue's supports and domains admit what each family's definition admits."""

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, stats

from symmle import catalogue, models
from symmle.runtime.plan import Modality

UNIVARIATE_PDFS = [
    name
    for name in catalogue.list_names()
    if isinstance(support := catalogue.get_entry(name).arguments["support"], str)
    and support[0] in "(["
]


def maximize_loglik(build_distribution, data, start):
    """Return the parameters and maximum log-likelihood of a SciPy family, by Nelder-Mead."""
    with np.errstate(all="ignore"):
        result = optimize.minimize(
            lambda theta: -build_distribution(*theta).logpdf(data).sum(),
            start,
            method="Nelder-Mead",
            options={"xatol": 1e-6, "fatol": 1e-9},
        )
    return result.x, -result.fun


@pytest.mark.parametrize(("xi", "size", "unit"), [(0.5, 30, 1), (1.5, 200, 1e-6), (5, 2000, 1e7)])
def test_generalized_pareto_fits_heavy_tails(xi, size, unit):
    data = stats.genpareto.rvs(xi, size=size, random_state=0)
    (shape, _), loglik = maximize_loglik(lambda c, s: stats.genpareto(c, 0, s), data, [xi, 1])
    fit = models.generalized_pareto.fit(data * unit)
    assert fit.params["xi"] == pytest.approx(shape, abs=1e-4)
    assert fit.loglik == pytest.approx(loglik - size * np.log(unit), abs=1e-6)


@pytest.mark.parametrize(("xi", "size", "unit"), [(1.2, 15, 1), (1.5, 200, 1e-6), (2, 60, 1e7)])
def test_gev_fits_heavy_tails(xi, size, unit):
    """The likelihood is unbounded for xi > size - 1, and the regular optimum is the estimate."""
    data = stats.genextreme.rvs(-xi, size=size, random_state=0)
    (shape, _, _), loglik = maximize_loglik(stats.genextreme, data, [-xi, 0, 1])
    fit = models.gev.fit((data + 5) * unit)
    assert fit.params["xi"] == pytest.approx(-shape, abs=1e-4)
    assert fit.loglik == pytest.approx(loglik - size * np.log(unit), abs=1e-6)


@pytest.mark.parametrize(("xi", "size", "unit"), [(3, 1000, 1e-6), (5, 200, 1), (5, 100, 1e7)])
def test_gev_fits_sample_whose_minimum_is_near_support_endpoint(xi, size, unit):
    """The reference is a Fréchet fit in the log of the gap from the endpoint to the minimum."""
    data = stats.genextreme.rvs(-xi, size=size, random_state=0)

    def build_frechet(log_gap, shape, scale):
        return stats.invweibull(1 / shape, -np.exp(log_gap), scale)

    start = [np.log(data.min() + 1 / xi), xi, 1 / xi]
    (_, shape, _), loglik = maximize_loglik(build_frechet, data - data.min(), start)
    fit = models.gev.fit(data * unit)
    assert fit.params["xi"] == pytest.approx(shape, abs=1e-4)
    assert fit.loglik == pytest.approx(loglik - size * np.log(unit), abs=1e-6)


@pytest.mark.parametrize("name", ["gev", "generalized_pareto"])
def test_extreme_value_fits_need_no_multistart_by_default(name):
    assert getattr(models, name).estimator().kernels.plan.modality is Modality.PROBABLY_UNIMODAL


@pytest.mark.parametrize("name", UNIVARIATE_PDFS)
def test_support_is_open_only_where_density_can_be_zero_or_infinite(name):
    declaration = catalogue.build_declaration(name)
    (support,), (variable,) = declaration.supports, declaration.variables
    for endpoint, is_open in (
        (support.lower, support.lower_open),
        (support.upper, support.upper_open),
    ):
        if is_open and endpoint.is_finite:
            points = declaration.parameter_region.points[:4]
            values = [declaration.density.subs(point).subs(variable, endpoint) for point in points]
            assert not all(value.is_positive and value is not sp.oo for value in values)


@pytest.mark.parametrize(
    ("name", "family", "shape"), [("lomax", stats.lomax, 3), ("gompertz", stats.gompertz, 0.3)]
)
def test_exact_zero_is_fitted(name, family, shape):
    data = np.r_[0, family.rvs(shape, size=80, random_state=0)]
    _, loglik = maximize_loglik(lambda c, s: family(c, 0, s), data, [shape, 1])
    assert getattr(models, name).fit(data).loglik == pytest.approx(loglik, abs=1e-6)


def test_binomial_row_with_zero_trials_does_not_affect_fit():
    fit = models.binomial.fit([0, 1, 2], known={"N": [0, 3, 4]})
    assert fit.params["p"] == pytest.approx(3 / 7)
    assert fit.loglik == pytest.approx(stats.binom.logpmf([1, 2], [3, 4], 3 / 7).sum())


def test_von_mises_without_concentration_is_uniform():
    fit = models.von_mises.fix(mu=0, kappa=0).fit([-1.0, 2.0])
    assert fit.loglik == pytest.approx(-2 * np.log(2 * np.pi))
