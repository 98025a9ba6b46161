"""Invalid data and options raise errors that identify the argument and the index."""

import numpy as np
import pytest

from symmle import DataError, ModelError, models


@pytest.mark.parametrize(
    ("name", "data", "options", "message"),
    [
        ("weibull", [], {}, "empty"),
        ("weibull", None, {}, "no data"),
        ("weibull", [1, np.nan, 2], {}, r"data\[1\] is nan"),
        ("weibull", [1, -2, np.nan], {}, r"data\[1\] is -2, outside the support \(0, oo\)"),
        ("weibull", [1, None, 2], {}, r"data\[1\] is nan"),
        ("weibull", np.ma.array([1, 2, 3], mask=[0, 0, 1]), {}, r"data\[2\]"),
        ("normal", [1, np.inf], {}, r"data\[1\] is inf"),
        ("normal", [1, "two"], {}, r"data\[1\] is 'two'"),
        ("normal", [1j, 2], {}, "real numbers"),
        ("normal", [[1, 2], [3]], {}, "differ in length"),
        ("normal", [[1, 2], [3, 4]], {}, "axis="),
        ("normal", [[1, 2], [3, np.nan]], {"axis": 0}, r"data\[1, 1\]"),
        ("normal", [1, 2], {"axis": 1}, "no axis 1"),
        ("normal", [np.nan], {"nan_policy": "omit"}, "no observations"),
        ("poisson", [1, 2.5], {}, r"data\[1\] is 2.5, not an integer"),
        ("poisson", np.r_[np.ones(100_000), 0.5], {}, r"data\[100000\] is 0.5"),
        ("poisson", [1, 2], {"weights": [1]}, "shape"),
        ("poisson", [1, 2], {"weights": [1, -1]}, r"weights\[1\] is -1"),
        ("poisson", [1, 2], {"by": [1.0, np.nan]}, r"by\[1\] is missing"),
        ("poisson", [1, 2], {"known": {"t": 1}}, "no known value 't'"),
        ("poisson", [1, 2], {"start": {"mu": 1}}, "not a parameter"),
        ("binomial", [1, 2], {}, "needs the known value N"),
        ("binomial", [1, 7], {"known": {"N": 5}}, r"data\[1\] is 7, outside the support"),
        ("binomial", [1, 2], {"known": {"N": [3, 2.5]}}, r"N\[1\] is 2.5"),
        ("pareto", [1, -1], {}, r"data\[1\] is -1"),
        ("weibull", [1, 2], {"censored": [0, 2]}, r"censored\[1\] is 2"),
        ("weibull", [1, 2], {"upper": [1, 1]}, r"upper\[1\] is 1, below"),
        ("weibull", [1, 2], {"entry": [0, 3]}, r"entry\[1\] is 3"),
        ("beta", [0.5, 1], {"censored": [0, 1]}, "no room"),
        ("bivariate_normal", {"x": [1, 2]}, {}, "a column for each of x, y"),
    ],
)
def test_data_error_identifies_invalid_argument(name, data, options, message):
    with pytest.raises(DataError, match=message):
        getattr(models, name).fit(data, **options)


def test_unknown_method_error_lists_valid_methods():
    with pytest.raises(ModelError, match="wf87obs"):
        models.poisson.fit([1], "mml")


def test_observation_with_zero_weight_is_ignored():
    assert models.poisson.fit([2, -1, np.nan, 4], weights=[1, 0, 0, 1]).params["lam"] == 3


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.float16, np.float32])
@pytest.mark.parametrize("repeats", [1, 100_000])
def test_narrow_dtypes_are_computed_in_float64(dtype, repeats):
    x = np.tile(np.array([100, 120, 127], dtype), repeats)
    x.flags.writeable = False
    assert models.poisson.fit(x).params["lam"] == pytest.approx(347 / 3, rel=1e-13)
    assert models.rayleigh.fit(x).params["sigma"] == pytest.approx((40529 / 6) ** 0.5, rel=1e-13)
    assert models.laplace.fit(x).params == pytest.approx({"mu": 120, "b": 9}, rel=1e-13)
