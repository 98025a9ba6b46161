"""Fits of Dask arrays on a local cluster equal in-memory fits."""

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

from symmle import DataError, models


@pytest.fixture(scope="module", autouse=True)
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "scheduler_port": 0}
    with (
        LocalCluster(processes=True, dashboard_address=None, **options) as local_cluster,
        Client(local_cluster),
    ):
        yield


def assert_fits_equal(chunked, in_memory):
    for name in in_memory.params:
        np.testing.assert_allclose(chunked.params[name], in_memory.params[name], rtol=1e-9)
    np.testing.assert_allclose(chunked.cov, in_memory.cov, rtol=1e-5, atol=1e-12)
    np.testing.assert_allclose(chunked.loglik, in_memory.loglik, rtol=1e-12)
    np.testing.assert_equal([chunked.n, chunked.status], [in_memory.n, in_memory.status])


def test_chunked_sample_matches_in_memory_fit():
    rng = np.random.default_rng(0)
    x = 5 * rng.weibull(1.5, 200_000)
    for name in "weibull", "gamma", "laplace", "pareto":
        model = getattr(models, name)
        assert_fits_equal(model.fit(da.from_array(x, 70_000)), model.fit(x))
    assert_fits_equal(
        models.weibull.fit(da.from_array(x, 70_000), "wf87"), models.weibull.fit(x, "wf87")
    )

    x[::1000] = np.nan
    options = {"weights": rng.integers(0, 3, len(x)), "nan_policy": "omit"}
    chunked = models.weibull.fit(da.from_array(x, 70_000), censored=da.from_array(x > 7), **options)
    assert_fits_equal(chunked, models.weibull.fit(x, censored=x > 7, **options))

    options = {"weights": rng.uniform(size=len(x)), "weight_type": "sampling", "nan_policy": "omit"}
    chunked = models.weibull.fit(da.from_array(x, 70_000), **options)
    assert_fits_equal(chunked, models.weibull.fit(x, **options))

    x[150_001] = -1
    with pytest.raises(DataError, match=r"data\[150001\] is -1"):
        models.weibull.fit(da.from_array(x, 70_000), nan_policy="omit")


def test_chunked_batch_matches_in_memory_fit():
    grid = np.random.default_rng(1).gumbel(size=(40, 50, 36))
    chunked = models.gumbel.fit(da.from_array(grid, (15, 50, 20)), axis=1)
    in_memory = models.gumbel.fit(grid, axis=1)
    assert_fits_equal(chunked, in_memory)
    np.testing.assert_allclose(chunked.conf_int()["b"], in_memory.conf_int()["b"])
