"""End-to-end tests of fitting through the public interface, and their shared helpers."""

import numpy as np
import pytest

from symmle import Model


def build_case_model(case):
    """Return the `Model` that a reference case declares."""
    return Model(
        case["density"], support=case["support"], params=case["params"], prior=case.get("prior")
    )


def build_fit_arguments(case):
    """Return the keyword arguments of `fit` for the data of a reference case."""
    data, censored_values = case["data"], case.get("right_censored")
    if censored_values:
        return {
            "data": data + censored_values,
            "censored": [False] * len(data) + [True] * len(censored_values),
        }
    return {"data": data, "weights": case.get("counts")}


def assert_case_outcome(fit_function, case, error_module):
    """Assert that `fit_function` returns the estimate or raises the error that `case` expects.

    `error_module` defines FitError and DataError: it is symmle or an exported module.
    """
    expected = case["expect"]
    if "mle" not in expected:
        with pytest.raises(
            error_module.DataError if "error" in expected else error_module.FitError
        ):
            fit_function(**build_fit_arguments(case))
        return
    fit, rtol = fit_function(**build_fit_arguments(case)), expected["rtol"]
    for name, value in expected["mle"].items():
        tolerance = expected.get("atol", {}).get(name, rtol * abs(value))
        assert abs(fit.params[name] - value) <= tolerance
    for name, value in expected.get("stderr", {}).items():
        assert fit.stderr[name] == pytest.approx(value, rel=rtol, abs=0)
    assert fit.loglik == pytest.approx(expected["loglik"], rel=rtol, abs=0)
    assert fit.status == "ok" or "on_edge" in expected


def assert_matches_single_fit(batch_fit, index, single_fit, rtol=1e-6):
    """Assert that sample `index` of `batch_fit` equals `single_fit`, a fit of that sample alone."""
    for name, value in single_fit.params.items():
        np.testing.assert_allclose(batch_fit.params[name][index], value, rtol=rtol, atol=1e-9)
        np.testing.assert_allclose(
            batch_fit.stderr[name][index], single_fit.stderr[name], rtol=10 * rtol
        )
    np.testing.assert_allclose(batch_fit.loglik[index], single_fit.loglik, rtol=1e-8, atol=1e-9)
    assert (batch_fit.status[index], batch_fit.n[index]) == (
        single_fit.status,
        pytest.approx(single_fit.n),
    )
