"""A total mass that differs from 1 only at the scale of the data is detected at the estimate."""

import re
import runpy

import dask.array as da
import numpy as np
import pytest
from scipy import stats

import symmle
from symmle import Model, ModelError, catalogue
from symmle.compiler.kernels.normalization import build_normalization_kernel

REAL, POSITIVE = "(-oo, oo)", "(0, oo)"
EXPONENTIAL = Model("exp(-x/m)/m", support="[0, 365]", params={"m": POSITIVE})
POISSON = Model("l^x*exp(-l)/x!", support="{0..50}", params={"l": POSITIVE})
DAYS = np.array([30.0, 100, 200, 310, 50, 120])


def parse_total_mass(error):
    """Return the total probability mass that the message of `error` reports."""
    return float(re.search(r"(?:integrates|sums) to (\S+)", str(error.value))[1])


def test_error_reports_total_mass_estimate_and_normalize_option():
    message = r"over \[0, 365\] at the estimate m = 135, not 1; normalize=True"
    with pytest.raises(ModelError, match=message) as error:
        EXPONENTIAL.fit(DAYS)
    assert parse_total_mass(error) == pytest.approx(stats.expon.cdf(365, scale=135), abs=1e-6)


def test_error_does_not_depend_on_earlier_fits():
    for _ in range(2):
        assert POISSON.fit([1, 2, 6]).params["l"] == pytest.approx(3)
        with pytest.raises(ModelError) as error:
            POISSON.fit([38, 40, 42])
        assert parse_total_mass(error) == pytest.approx(stats.poisson.cdf(50, 40), abs=1e-6)


def test_normal_on_positive_half_line_raises_if_mass_is_lost():
    density = "exp(-(x - m)^2/(2*s^2))/(s*sqrt(2*pi))"
    model = Model(density, support=POSITIVE, params={"m": "(500, oo)", "s": POSITIVE})
    assert model.fit([990, 1010]).params["s"] == pytest.approx(10)
    with pytest.raises(ModelError) as error:
        model.fit([200, 1800])
    assert parse_total_mass(error) == pytest.approx(stats.norm.sf(0, 1000, 800), abs=1e-6)


@pytest.mark.parametrize("method", ["wf87", "firth", "mekld", {"m": "mean(x)"}], ids=str)
def test_other_methods_are_checked(method):
    with pytest.raises(ModelError, match="at the estimate"):
        EXPONENTIAL.fit(DAYS, method)


def test_censored_fit_is_checked():
    with pytest.raises(ModelError, match="at the estimate"):
        EXPONENTIAL.fit(DAYS, censored=DAYS > 300)


def test_one_extreme_sample_of_a_batch_raises():
    data = np.random.default_rng(0).exponential(3, (3000, 6))
    assert EXPONENTIAL.fit(data, axis=1).params["m"] == pytest.approx(data.mean(1))
    data[1234] = DAYS
    with pytest.raises(ModelError, match="m = 135"):
        EXPONENTIAL.fit(data, axis=1)
    with pytest.raises(ModelError, match="m = 135"):
        EXPONENTIAL.fit(data.ravel(), by=np.repeat(range(3000), 6))


def test_failed_samples_of_a_batch_are_skipped():
    with pytest.warns(RuntimeWarning, match="no estimate"):
        fit = POISSON.fit([[1, 3], [np.nan, np.nan]], axis=1, nan_policy="omit")
    assert fit.params["l"][0] == pytest.approx(2)


@pytest.mark.parametrize("size", [500, 100_000])
@pytest.mark.parametrize("convert", [np.asarray, lambda x: da.from_array(x, chunks=40_000)])
def test_one_extreme_row_of_known_values_raises(size, convert):
    arguments = {"support": "{0..200}", "params": {"r": POSITIVE}, "known": {"t": "(0, 30)"}}
    model = Model("(r*t/20)^x*exp(-r*t/20)/x!", **arguments)
    counts, exposures = np.full(size, 8), np.ones(size)
    counts[123], exposures[123] = 190, 23.75
    with pytest.raises(ModelError, match=r"r = 160, t = 23\.75") as error:
        model.fit(convert(counts), known={"t": exposures})
    assert parse_total_mass(error) == pytest.approx(stats.poisson.cdf(200, 190), abs=1e-6)
    weights = np.arange(size) != 123
    fit = model.fit(convert(counts), known={"t": exposures}, weights=weights.astype(int))
    assert fit.params["r"] == pytest.approx(160)


def test_dask_batch_is_checked():
    with pytest.raises(ModelError, match="m = 135"):
        EXPONENTIAL.fit(da.from_array(np.tile(DAYS, (12_000, 1)), chunks=(6000, 6)), axis=1)


def test_select_excludes_unnormalized_candidate():
    ranking = symmle.select(DAYS + 0.5, {"wrong": EXPONENTIAL, "right": "exponential"})
    assert [list(fit.params) for fit in ranking] == [["lam"]]


def test_exported_module_is_checked(tmp_path):
    EXPONENTIAL.export(tmp_path / "exported.py")
    module = runpy.run_path(str(tmp_path / "exported.py"))
    assert module["mle"]([1, 2, 6]).params["m"] == pytest.approx(3)
    with pytest.raises(module["ModelError"], match="m = 135"):
        module["mle"](DAYS)


def test_cdf_with_limit_below_one_at_estimate_raises():
    model = Model.from_cdf("1 - exp(-x/m)", support="[0, 365]", params={"m": POSITIVE})
    with pytest.raises(ModelError, match="cdf implies integrates to"):
        model.fit(DAYS)


def test_joint_density_is_checked():
    density = "exp(-x/m)/m*exp(-(y - a)^2/2)/sqrt(2*pi)"
    supports, params = {"x": "[0, 3650]", "y": REAL}, {"m": POSITIVE, "a": REAL}
    model = Model(density, variable=("x", "y"), support=supports, params=params)
    with pytest.raises(ModelError) as error:
        model.fit({"x": 10 * DAYS, "y": [169, 170, 171, 170.5, 168, 172]})
    assert parse_total_mass(error) == pytest.approx(stats.expon.cdf(3650, scale=1350), abs=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        Model("exp(-x/m)", support="[0, 365]", params={"m": POSITIVE}, normalize=True),
        Model("exp(-x/m)/m/(1 - exp(-365/m))", support="[0, 365]", params={"m": POSITIVE}),
        symmle.models.normal.truncate("[1000, oo)").fix(sigma=2),
        Model.from_hazard(
            "exp(a + b*(z - 2000))",
            support=POSITIVE,
            params=dict.fromkeys("ab", REAL),
            known={"z": REAL},
        ),
        *(getattr(symmle.models, name) for name in catalogue.list_names()),
    ],
    ids=lambda model: model.name,
)
def test_exactly_normalized_model_has_no_normalization_kernel(model):
    assert not build_normalization_kernel(model.declaration)
