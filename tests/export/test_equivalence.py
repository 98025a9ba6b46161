"""An export against a fit in this process, on the rare paths of each kind of solver plan."""

import ast
import importlib.resources
import warnings

import numpy as np
import pytest

import symmle
from symmle import Model
from tests.export.helpers import assert_self_contained, get_parameter_values, import_export

RESULT_ATTRIBUTES = "params stderr cov loglik n method aic bic message_length region status groups"


def generate_cases(model, point, known):
    """Yield (name, the fit's arguments, the methods of its confidence intervals)."""
    x = model.sample(24, point | known, rng=1)
    yield "plain", {"data": x}, ["profile", "wald", "bootstrap"]
    yield "start", {"data": x, "start": point}, []
    yield "groups", {"data": x, "by": ["a"] * 14 + ["b"] * 9 + ["c"]}, ["profile"]
    yield "weights", {"data": x, "weights": np.arange(24) % 3}, ["bootstrap"]
    sampling_weights = {"weights": np.linspace(0.5, 2, 24), "weight_type": "sampling"}
    yield "sampling weights", {"data": x} | sampling_weights, [None, "profile"]
    if isinstance(x, dict):
        return
    least, is_censored = x.min(), np.arange(24) % 4 == 0
    yield "constant", {"data": [least] * 3}, ["profile"]
    yield "zeros", {"data": [0, 0]}, ["profile"]
    yield "tiny", {"data": x * 1e-200}, []
    yield "missing", {"data": [*x, np.nan]}, []
    yield "omitted", {"data": [*x, np.nan], "nan_policy": "omit"}, []
    yield "batch", {"data": [x[:12], x[12:], [least] * 12], "axis": 1}, ["profile", "wald"]
    yield "censored", {"data": x, "censored": is_censored}, ["profile"]
    yield "all censored", {"data": x, "censored": np.ones(24, bool)}, ["profile"]
    yield "interval", {"data": x, "upper": x + is_censored}, ["wald"]
    yield "truncated", {"data": x, "entry": np.where(is_censored, x - 1, -np.inf)}, ["profile"]
    large = np.tile(x, 2800)
    yield "large", {"data": large}, ["wald"]
    yield "large interval", {"data": large, "upper": large + np.tile(is_censored, 2800)}, []


def record_outcome(function, *args, **kwargs):
    """Return the function's result or None, and the messages of its exception and warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return function(*args, **kwargs), [str(warning.message) for warning in caught]
        except ValueError as error:
            return None, [type(error).__name__, str(error)]


def describe_fit(estimator, arguments, interval_methods):
    fit, messages = record_outcome(estimator, **arguments)
    if fit is None:
        return messages
    values = {name: getattr(fit, name) for name in RESULT_ATTRIBUTES.split()}
    intervals = [record_outcome(fit.conf_int, 0.9, m, rng=0, reps=8) for m in interval_methods]
    return messages, values, intervals


def assert_equivalent(model, path, point=None, case_names=None, method="mle"):
    exported = getattr(import_export(model, path, [method]), method)
    assert_self_contained(path.read_text("utf-8"))
    default_point, known = get_parameter_values(model)
    for name, arguments, interval_methods in generate_cases(model, point or default_point, known):
        if case_names is None or name in case_names:
            actual, expected = (
                describe_fit(estimator, arguments | {"known": known}, interval_methods)
                for estimator in (exported, model.estimator(method))
            )
            np.testing.assert_equal(actual, expected, err_msg=name)


@pytest.mark.parametrize("name", ["exponential", "binomial", "uniform", "bivariate_normal"])
def test_an_export_agrees_in_every_case(name, tmp_path):
    assert_equivalent(getattr(symmle.models, name), tmp_path / "model.py")


@pytest.mark.parametrize(
    "name", ["laplace", "cauchy", "generalized_pareto", "von_mises", "zero_inflated_poisson"]
)
def test_an_export_keeps_the_optional_algorithms_of_its_plan(name, tmp_path):
    case_names = "plain", "constant", "censored"
    assert_equivalent(getattr(symmle.models, name), tmp_path / "model.py", case_names=case_names)


def test_an_export_keeps_the_integer_search(tmp_path):
    model = Model("x^(k - 1)*exp(-x)/gamma(k)", support="(0, oo)", params={"k": "{1..oo}"})
    assert_equivalent(model, tmp_path / "model.py", {"k": 3}, ["plain", "batch", "constant"])


@pytest.mark.parametrize(("name", "formula"), [("exponential", "1/lam"), ("normal", "mu + sigma")])
def test_exported_quantities_agree_with_transformed_estimates(name, formula, tmp_path):
    model, data = getattr(symmle.models, name), [0.4, 1.3, 0.8, 2.9, 0.2, 1.6]
    result = import_export(model, tmp_path / "model.py", quantities={"q": formula}).mle(data)
    actual, expected = result.quantities["q"], model.fit(data).transform(formula)
    assert (actual.value, actual.stderr) == (expected.value, expected.stderr)
    for method in "profile", "wald", "bootstrap":
        interval = expected.conf_int(method=method, rng=0, reps=8)
        assert actual.conf_int(method=method, rng=0, reps=8) == interval


def test_the_runtime_never_modifies_what_the_linker_treats_as_constant():
    fact_names = "plan", "metadata", "kernel", "quantity"
    for path in importlib.resources.files("symmle.runtime").rglob("*.py"):
        text = path.read_text("utf-8")
        for node in ast.walk(ast.parse(text)) if any(n in text for n in fact_names) else ():
            if isinstance(node, ast.Attribute) and (
                isinstance(node.ctx, ast.Store) or node.attr == "_replace"
            ):
                assert ast.unparse(node.value).split(".")[-1] not in fact_names, path
            if isinstance(node, ast.ClassDef) and "Quantity" in map(ast.unparse, node.bases):
                assert node.name == "ParameterQuantity", path
