"""Dask arrays that are long enough to be fitted chunk by chunk, with arguments of every kind."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from symmle import DataError, models

SIZE = 100_000
RNG = np.random.default_rng(0)
TIMES, WEIGHTS = RNG.exponential(size=SIZE), RNG.uniform(size=SIZE)
TRIALS = RNG.integers(5, 9, SIZE)
COUNTS = RNG.binomial(TRIALS, 0.3)


@pytest.fixture(autouse=True)
def use_synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


def build_array_with_unknown_chunks(values, chunk_size):
    """Return `values` as a Dask array with unknown chunk sizes and an empty first chunk."""
    padded = np.r_[values[:chunk_size], values]
    is_selected = da.arange(len(padded), chunks=chunk_size) >= chunk_size
    return da.from_array(padded, chunk_size)[is_selected]


@pytest.mark.parametrize("is_data_chunked", [True, False])
def test_arguments_may_have_unknown_chunk_sizes(is_data_chunked):
    data = build_array_with_unknown_chunks(COUNTS, 30_000) if is_data_chunked else COUNTS
    trials = build_array_with_unknown_chunks(TRIALS, 40_000)
    fit = models.binomial.fit(data, known={"N": trials}, weights=trials - 4)
    assert fit.params["p"] == pytest.approx(COUNTS @ (TRIALS - 4) / (TRIALS @ (TRIALS - 4)))
    assert np.isnan(trials.size)
    fit = models.poisson.fit(data, by=trials)
    assert_allclose(fit.params["lam"], pd.Series(COUNTS).groupby(TRIALS).mean())


@pytest.mark.parametrize("size", [10, SIZE])
@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_known_values_may_be_a_data_frame(frame_type, size):
    known = frame_type({"N": TRIALS[:size], "unused": TIMES[:size]})
    fit = models.binomial.fit(da.from_array(COUNTS[:size], 30_000), known=known)
    assert fit.params["p"] == pytest.approx(COUNTS[:size].sum() / TRIALS[:size].sum())
    low, high = fit.conf_int()["p"]
    assert low < fit.params["p"] < high


@pytest.mark.parametrize("shape", [(SIZE,), (4, SIZE // 4)])
def test_scalar_arguments_broadcast_over_chunks(shape):
    data, trials = da.from_array(COUNTS.reshape(shape), 9000), da.from_array(TRIALS).max()
    fit = models.binomial.fit(data, known={"N": trials}, weights=2, axis=-1)
    assert_allclose(fit.params["p"], COUNTS.reshape(shape).mean(-1) / 8)
    assert np.sum(fit.n) == 2 * SIZE


def test_chunk_sizes_may_be_unknown_along_either_axis():
    rows = build_array_with_unknown_chunks(COUNTS.reshape(-1, 50), 600)
    for axis in 0, 1:
        fit = models.poisson.fit(rows, weights=rows + 1, axis=axis)
        counts = COUNTS.reshape(-1, 50)
        assert_allclose(fit.params["lam"], np.average(counts, axis, counts + 1))


def test_dask_series_are_compared_by_index():
    dask_dataframe = pytest.importorskip("dask.dataframe")
    frame = dask_dataframe.from_pandas(pd.DataFrame({"x": COUNTS, "N": TRIALS}), npartitions=3)
    expected = COUNTS.sum() / TRIALS.sum()
    for data in frame.x, frame.x.values:
        assert models.binomial.fit(data, known=frame).params["p"] == pytest.approx(expected)
    with pytest.raises(DataError, match="different indexes"):
        models.poisson.fit(frame.x, weights=pd.Series(TRIALS)[::-1])


def test_indexes_of_other_arguments_are_compared():
    trials = pd.Series(TRIALS)
    with pytest.raises(DataError, match="weights and N have different indexes"):
        models.binomial.fit(da.from_array(COUNTS), weights=trials, known={"N": trials[::-1]})


def test_masks_are_preserved_by_rechunking_and_broadcasting():
    grid = np.ma.masked_greater(COUNTS.reshape(-1, 4), 4)
    weights = np.ma.masked_equal(TRIALS[: len(grid)], 6)
    fit = models.poisson.fit(
        da.from_array(grid, (9000, 3)),
        weights=da.from_array(weights, 7000),
        axis=0,
        nan_policy="omit",
        start={"lam": [1, 2, 3, 4]},
    )
    assert_allclose(fit.params["lam"], np.ma.average(grid, 0, weights.filled(0)))


def test_xarray_arguments_align_with_each_other():
    grid = TIMES.reshape(-1, 4)
    is_censored = xr.DataArray(grid > 2, dims=("unit", "site")).chunk(unit=9000)
    entry = xr.DataArray(grid / 2, dims=("unit", "site")).T
    fit = models.exponential.fit(da.from_array(grid), censored=is_censored, entry=entry, axis=0)
    assert_allclose(fit.params["lam"], (grid <= 2).sum(0) / (grid / 2).sum(0))


@pytest.mark.parametrize("shape", [(SIZE,), (4, SIZE // 4)])
def test_sampling_weights_give_sandwich_standard_errors(shape):
    times, weights = TIMES.reshape(shape), (WEIGHTS * (TRIALS > 5)).reshape(shape)
    data, is_event = da.from_array(times, 30_000), times < 2
    arguments = {"censored": ~is_event, "weights": weights, "axis": -1}
    fit = models.exponential.fit(data, weight_type="sampling", **arguments)
    rate = (weights * is_event).sum(-1, keepdims=True) / (weights * times).sum(-1, keepdims=True)
    scores = weights * (is_event / rate - times)
    expected = np.linalg.norm(scores, axis=-1) / (weights * is_event / rate**2).sum(-1)
    assert_allclose(fit.stderr["lam"], expected)
    np.testing.assert_equal(fit.n, np.count_nonzero(weights, axis=-1))
    with pytest.raises(DataError, match="weight_type"):
        models.exponential.fit(data, **arguments)
