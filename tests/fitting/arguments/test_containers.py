"""Masks, group labels and unusual containers: each is read correctly or raises a DataError."""

import array
import collections
import datetime
import enum
import runpy
from decimal import Decimal
from fractions import Fraction

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import sparse

from symmle import DataError, estimators, models


class MaskedSubclass(np.ma.MaskedArray):
    pass


TreatmentArm = enum.Enum("TreatmentArm", {"A": "a", "B": "b"}, type=str)
MASKED = np.ma.array([1, 2, 99, 6], mask=[0, 0, 1, 0])
DAYS = np.array([1, 2, 6], "m8[D]")


@pytest.mark.parametrize(
    "data",
    [
        MASKED.view(MaskedSubclass),
        list(MASKED),
        np.array([1, 2, np.ma.masked, 6], object),
        np.ma.array(["1", "2", "?", "6"], mask=MASKED.mask),
        da.from_array(MASKED, 2),
        da.concatenate([da.from_array(np.array([1, 2])), da.from_array(MASKED[2:])]),
        xr.DataArray(MASKED).chunk(2),
        [1, 2, pd.NA, 6],
        [Decimal(1), Fraction(2), Decimal("NaN"), "6"],
        *(
            pd.Series([1, 2, None, 6], dtype=dtype)
            for dtype in ("Int64", "Float32", "category", "string")
        ),
        *(
            pl.Series([1, 2, None, 6]).cast(dtype)
            for dtype in (pl.UInt8, pl.Decimal(9, 2), pl.String)
        ),
        pd.arrays.SparseArray([1, 2, np.nan, 6]),
    ],
    ids=lambda data: type(data).__name__,
)
def test_missing_value_raises_or_is_omitted(data):
    fit = models.poisson.fit(data, nan_policy="omit")
    assert (fit.n, fit.params["lam"]) == (3, pytest.approx(3))
    with pytest.raises(DataError, match=r"data\[2\] is nan, a missing value"):
        models.poisson.fit(data)


@pytest.mark.parametrize(
    "rows",
    [
        (MASKED, [3, 3, 3, 3]),
        ([3, 3, 3, 3], MASKED),
        [[MASKED], [MASKED]],
        [list(MASKED), list(MASKED)],
        collections.deque([MASKED, MASKED]),
        [da.from_array(MASKED), pd.Series([3] * 4)],
    ],
)
def test_nested_sequences_keep_masks(rows):
    assert_allclose(models.poisson.fit(rows, axis=-1, nan_policy="omit").params["lam"], 3)


def test_masked_arguments_omit_their_rows():
    data, mask = [1, 2, 50, 6], MASKED.mask
    for name, value in {"weights": 1, "censored": False, "entry": 0, "by": 7}.items():
        arguments = {name: np.ma.array([value] * 4, mask=mask)}
        fit = models.exponential.fit(data, nan_policy="omit", **arguments)
        assert_allclose(fit.params["lam"], 1 / 3)
        with pytest.raises(DataError, match=rf"{name}\[2\] is .*missing"):
            models.exponential.fit(data, **arguments)
    known = {"N": list(np.ma.array([10, 10, 60, 10], mask=mask))}
    fit = models.binomial.fit(data, known=known, nan_policy="omit")
    assert fit.params["p"] == pytest.approx(0.3)


def test_compiled_estimators_keep_masks_and_compare_indexes(tmp_path):
    models.poisson.export(tmp_path / "exported.py")
    for estimate in estimators.poisson.mle, runpy.run_path(tmp_path / "exported.py")["mle"]:
        assert estimate(da.from_array(MASKED, 2), nan_policy="omit").params["lam"] == 3
        with pytest.raises(ValueError, match="different indexes"):
            estimate(pd.Series([1, 2]), weights=pd.Series([1, 2])[::-1])
        fit = estimate([1, 3], weights=[0.1, 0.1], weight_type="sampling")
        assert fit.stderr["lam"] == pytest.approx(0.5**0.5)


@pytest.mark.parametrize(
    "labels",
    [
        *(
            ["a", missing_value, "a", "b"]
            for missing_value in (np.nan, None, pd.NA, pd.NaT, np.ma.masked)
        ),
        (1, np.float32("nan"), 1, 2),
        [np.False_, None, np.False_, np.True_],
        [("a", 1), ("a", np.nan), ("a", 1), ("b", 1)],
        np.array(["2020", "NaT", "2020", "2021"], "M8[Y]"),
        np.array(["a", None, "a", "b"], np.dtypes.StringDType(na_object=None)),
        np.ma.array(list("aaab"), mask=[0, 1, 0, 0]),
        da.from_array(np.ma.array([1, 1, 1, 2], mask=[0, 1, 0, 0]), 2),
        *(pd.Series(["a", None, "a", "b"], dtype=dtype) for dtype in ("str", "string", "category")),
        pd.Series([2**53, None, 2**53, 2**53 + 1], dtype="Int64"),
        pd.array([2**53, None, 2**53, 2**53 + 1], dtype="Int64"),
        pd.to_datetime(["2020", None, "2020", "2021"], utc=True),
        pd.cut([1, 9, 1, 3], [0, 2, 4]),
        pl.Series([2**53, None, 2**53, 2**53 + 1]),
        pl.Series(["a", None, "a", "b"], dtype=pl.Categorical),
        pl.Series([False, None, False, True]),
        xr.DataArray([1, np.nan, 1, 2]),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_missing_label_raises_or_is_omitted(labels):
    with pytest.raises(DataError, match=r"by\[1\] is missing"):
        models.poisson.fit([1, 50, 3, 7], by=labels)
    for arguments in {"nan_policy": "omit"}, {"weights": [1, 0, 1, 1]}:
        assert_allclose(
            models.poisson.fit([1, 50, 3, 7], by=labels, **arguments).params["lam"], [2, 7]
        )


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["nan", "None", "nan"], ["None", "nan"]),
        (["a", 1, "a"], ["1", "a"]),
        ([2**63 + 1, -1, 2**63], [-1, 2**63, 2**63 + 1]),
        ([2**53 + 1, 0.5, 2**53], [0.5, 2**53, 2**53 + 1]),
        ([1, 1.0, 2], [1, 2]),
        ([TreatmentArm.B, TreatmentArm.A, TreatmentArm.B], ["a", "b"]),
        (list(xr.DataArray([2, 1, 2])), [1, 2]),
    ],
)
def test_labels_merge_only_if_equal(labels, expected):
    assert models.poisson.fit([1, 2, 3], by=labels).groups.tolist() == expected


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1, "1", 2], "both 1 and '1'"),
        (pd.Series([1, "1", 2]), "both 1 and '1'"),
        ([None] * 3, "every label"),
        ([[1], [2], [3]], "one label for each"),
        ({"a", "b", "c"}, "set"),
        ("abc", "shape"),
    ],
)
def test_invalid_labels_raise(labels, message):
    with pytest.raises(DataError, match=message):
        models.poisson.fit([1, 2, 3], by=labels, nan_policy="omit")


@pytest.mark.parametrize(
    "data",
    [
        range(1, 6, 2),
        array.array("i", [1, 2, 6]),
        [True, 2, np.float32(6)],
        np.array([1, 2, 6], ">i4"),
        np.array(["1", "2", "6"], np.dtypes.StringDType()),
        pd.Categorical([1, 2, 6], categories=[6, 2, 1]),
        pd.Series([1, 2, 6], index=["mask", "dims", "compute"]),
        list(xr.DataArray([1, 2, 6])),
    ],
    ids=lambda data: type(data).__name__,
)
def test_container_is_read_by_value(data):
    assert models.poisson.fit(data).params["lam"] == pytest.approx(3)


def test_matrix_and_polars_frame_are_two_dimensional():
    rows = [[1, 2], [3, 8]]
    for data in np.array(rows).view(np.matrix), pl.DataFrame(rows, orient="row"):
        assert_allclose(models.poisson.fit(data, axis=0).params["lam"], [2, 5])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({1, 2, 6}, "not set"),
        ({1: 5, 2: 3}, "not dict"),
        ((value for value in [1, 2]), "not generator"),
        (sparse.csr_array([[1, 2]]), "toarray"),
        (DAYS, "timedelta64.*unit"),
        (pd.Series(DAYS), "timedelta64"),
        ([np.timedelta64(1, "ns"), 2.5], "not a number"),
        (pl.Series([datetime.date(2020, 1, 1)]), "datetime64"),
        (pl.DataFrame({"t": [datetime.timedelta(1)], "x": [1.0]}), "timedelta64"),
        (np.array([np.complex128(1 + 2j), 2], object), "not a number"),
        (np.zeros(2, [("x", float)]), "real numbers"),
        (np.ma.zeros(2, [("x", float)]), "real numbers"),
        (np.ones((3, 1)), r"shape \(3, 1\)"),
        ([10**400, 1], "not a number"),
        (2**60 + np.arange(3), r"2\^53"),
        ([10**20, 10**20 + 1], r"2\^53"),
        ([np.nan, 2**53, 2**53 + 1], r"2\^53"),
        (pd.array([None, 2**53, 2**53 + 1], dtype="Int64"), r"2\^53"),
        (pl.Series([None, 2**53, 2**53 + 1]), r"2\^53"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unconvertible_data_raise(data, message):
    with pytest.raises(DataError, match=message):
        models.normal.fit(data, nan_policy="omit")


def test_large_integers_are_accepted_if_rounding_is_negligible():
    fit = models.normal.fit([10**18 + 1, 3 * 10**18 + 1])
    assert fit.params == pytest.approx({"mu": 2e18, "sigma": 1e18})
