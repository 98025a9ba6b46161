"""Alignment of arguments by pandas index and xarray dimension name."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import symmle
from symmle import DataError, Model, models

# The expected exponential rates below are the event count divided by the total time.
FRAME = pd.DataFrame(
    {"x": [5.0, 3, 8, 2], "y": [1.0, 4, 2, 2], "flag": [0, 1, 0, 0], "N": [9, 8, 9, 4]},
    index=[10, 11, 12, 13],
).assign(note=list("abab"), entry=0.5, upper=9.0)
EXPOSURE_MODEL = Model(
    "(r*t)^x*exp(-r*t)/x!", support="{0..oo}", params={"r": "(0, oo)"}, known={"t": "(0, oo)"}
)


@pytest.mark.parametrize(
    ("argument", "column"),
    {"weights": "N", "censored": "flag", "upper": "upper", "entry": "entry", "by": "note"}.items(),
)
def test_each_argument_must_share_the_data_index(argument, column):
    with pytest.raises(DataError, match=rf"data and {argument} have different indexes.*to_numpy"):
        models.weibull.fit(FRAME.x.sort_values(), **{argument: FRAME[column]})


def test_indexes_are_compared_between_any_two_arguments():
    with pytest.raises(DataError, match="censored and weights have different indexes"):
        models.exponential.fit([5, 3, 8, 2], censored=FRAME.flag, weights=FRAME.N[::-1])
    with pytest.raises(DataError, match="x and y have different indexes"):
        models.bivariate_normal.fit({"x": FRAME.x, "y": FRAME.y[::-1]})
    with pytest.raises(DataError, match="indexes, of lengths 3 and 4"):
        models.exponential.fit(FRAME.x[1:], weights=FRAME.N)
    for known in FRAME[::-1], {"N": FRAME.N[::-1]}:
        with pytest.raises(DataError, match="data and N have different indexes"):
            models.binomial.fit(FRAME.x, known=known)


def test_equal_indexes_and_unlabelled_arguments_pair_by_position():
    nullable_index_flags = FRAME.flag.set_axis(FRAME.index.astype("Int64"))
    for flags in (
        nullable_index_flags,
        FRAME.flag.to_numpy(),
        pd.Index(FRAME.flag),
        pl.Series([0, 1, 0, 0]),
    ):
        assert models.exponential.fit(FRAME.x, censored=flags).params["lam"] == pytest.approx(1 / 6)


@pytest.mark.parametrize("axis", [0, 1])
def test_frames_are_compared_along_both_axes(axis):
    times = pd.DataFrame([[1.0, 2], [3, 4]], index=["u", "v"], columns=["a", "b"])
    weights = pd.Series([1, 3], index=["u", "v"])
    times = times.T if axis else times
    fit = models.exponential.fit(times, weights=weights, censored=times > 9, axis=axis)
    assert_allclose(fit.params["lam"], [4 / 10, 4 / 14])
    for misaligned_weights in (
        weights[::-1],
        weights.set_axis(["a", "b"]),
        times[::-1],
        times.iloc[:, ::-1],
    ):
        with pytest.raises(DataError, match="different indexes"):
            models.exponential.fit(times, weights=misaligned_weights, axis=axis)


def test_series_in_a_list_are_compared_row_by_row():
    rows = [FRAME.x, FRAME.y[::-1]]
    fit = models.exponential.fit(rows, censored=[FRAME.flag, FRAME.flag[::-1]], axis=1)
    assert_allclose(fit.params["lam"], [3 / 18, 3 / 9])
    for arguments in {"censored": [FRAME.flag] * 2}, {"censored": FRAME.flag}, {"axis": 0}:
        with pytest.raises(DataError, match=r"data\[1\].* different indexes"):
            models.exponential.fit(rows, **{"axis": 1} | arguments)


def test_single_column_frame_broadcasts_regardless_of_column_name():
    fit = models.exponential.fit(FRAME[["x", "y"]], censored=FRAME[["flag"]], axis=0)
    assert_allclose(fit.params["lam"], [3 / 18, 3 / 9])


def test_xarray_arguments_broadcast_by_dimension_name():
    rng, names = np.random.default_rng(0), ("a", "b", "c")
    counts = xr.DataArray(rng.integers(1, 9, (3, 3, 3)), dims=names)
    for ndim in range(4):
        for dims in itertools.permutations(names, ndim):
            exposure = xr.DataArray(rng.uniform(1, 2, (3,) * ndim), dims=dims)
            expected = counts.sum("b") / (exposure + 0 * counts).sum("b")
            fit = EXPOSURE_MODEL.fit(counts, known={"t": exposure}, axis=1)
            assert_allclose(fit.params["r"], expected.transpose("a", "c"))


def test_xarray_variables_of_a_joint_density_align():
    x, y = np.random.default_rng(0).normal(size=(2, 5, 5))
    data = xr.Dataset({"x": (("row", "site"), x), "y": (("site", "row"), y.T)})
    means = list(models.bivariate_normal.fit(data, axis=0).params.values())[:2]
    assert_allclose(means, [x.mean(0), y.mean(0)])


def test_mismatched_xarray_coordinates_raise():
    times = xr.DataArray([[1.0, 2], [3, 4]], coords={"unit": [0, 1], "site": ["a", "b"]})
    for weights, message in [
        (times.isel(site=[1, 0]).T, "different indexes along axis 'site'"),
        (times.isel(site=[0]), "lengths 2 and 1, along axis 'site'"),
        (pd.Series([1, 2], index=[1, 0]), "different indexes along axis 'unit'"),
        (times.rename(site="town"), "dimension 'town'"),
        (times.to_dataset(name="w"), "Dataset"),
    ]:
        with pytest.raises(DataError, match=message):
            models.exponential.fit(times, weights=weights, axis=0)


@pytest.mark.parametrize(
    "known",
    [FRAME, pl.DataFrame(FRAME.to_dict("list")), FRAME.to_xarray(), FRAME.to_records()],
    ids=["pandas", "polars", "xarray", "structured"],
)
def test_unused_columns_of_a_known_frame_are_ignored(known):
    assert models.binomial.fit(FRAME.x, known=known).params["p"] == pytest.approx(18 / 30)
    assert models.poisson.fit(FRAME.x, known=known).params["lam"] == pytest.approx(4.5)
    with pytest.raises(DataError, match="needs the known value t"):
        EXPOSURE_MODEL.fit(FRAME.x, known=known)


def test_select_reads_frames_and_compares_indexes():
    ranking = symmle.select(FRAME.x, [models.binomial, models.poisson], known=FRAME)
    assert len(ranking) == 2
    with pytest.raises(DataError, match="different indexes"):
        symmle.select(FRAME.x, [models.poisson], weights=FRAME.N[::-1])


def test_known_and_start_may_be_series_of_named_values():
    fit = models.binomial.fit([1, 4], known=pd.Series({"N": 10}), start=pd.Series({"p": 0.9}))
    assert fit.params["p"] == pytest.approx(0.25)
    with pytest.raises(DataError, match="mapping or a data frame"):
        models.binomial.fit([1, 4], known=[10, 10])


def test_start_accepts_one_value_per_sample():
    data = {"data": FRAME.x, "by": list("baaa")}
    fit = models.poisson.fit(**data, start={"lam": pd.Series({"a": 1, "b": 2})})
    assert_allclose(fit.params["lam"], [13 / 3, 5])
    for start, message in [
        ({"lam": pd.Series({"b": 1, "a": 2})}, "different indexes"),
        ({"lam": [1, 2, 3]}, "shape"),
        ({"lam": "high"}, "not a number"),
        ([1.0], "must map names"),
    ]:
        with pytest.raises(DataError, match=message):
            models.poisson.fit(**data, start=start)
    with pytest.raises(DataError, match="different indexes"):
        models.poisson.fit(FRAME[["x", "y"]], axis=0, start={"lam": FRAME[["y", "x"]].mean()})


def test_sample_aligns_parameter_values():
    mean = xr.DataArray([[0.0, 10], [20, 30]], dims=("a", "b"))
    scale = xr.DataArray([1e-9, 1e3], dims="a")
    draws = models.normal.sample((2, 2), at={"mu": mean, "sigma": scale}, rng=0)
    assert (abs(draws - mean.values) < 1e-6).tolist() == [[True, True], [False, False]]
    assert models.normal.sample(2, at=pd.Series({"mu": 7, "sigma": 1e-9})) == pytest.approx(7)
    with pytest.raises(DataError, match="different indexes"):
        models.normal.sample(4, at={"mu": FRAME.x, "sigma": FRAME.y[::-1]})
    with pytest.raises(DataError, match="mu = nan"):
        models.normal.sample(2, at={"mu": np.ma.array([1, 2], mask=[0, 1]), "sigma": 1})
