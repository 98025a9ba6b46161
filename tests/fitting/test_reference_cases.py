"""Fits of the reference cases in tests/cases, and a subset of the benchmark sweep."""

import pytest

import symmle
from benchmarks.sweep import run_sweep
from symmle import catalogue
from tests.cases import run_for_each_case
from tests.fitting import assert_case_outcome, build_case_model


@run_for_each_case("models")
def test_mle_from_density_formula_matches_reference(case):
    assert_case_outcome(build_case_model(case).fit, case, symmle)


@run_for_each_case("hard")
def test_ill_conditioned_case_matches_reference(case):
    assert_case_outcome(build_case_model(case).fit, case, symmle)


@run_for_each_case("datasets")
def test_published_dataset_matches_reference(case):
    assert_case_outcome(build_case_model(case).fit, case, symmle)


@run_for_each_case("families")
def test_families_outside_the_catalogue_reach_the_reference_likelihood(case):
    model = symmle.Model(
        case["density"], support=case["support"], params=case["params"], known=case.get("known")
    )
    fit = model.fit(case["data"], known=case.get("known_values"))
    assert fit.loglik >= case["expect"]["loglik_at_least"] - 1e-8


@run_for_each_case("mml")
def test_message_length_estimates_match_reference(case):
    model = build_case_model(case)
    for method in {"wf87", "wf87obs", "fourth"} & case["expect"].keys():
        fit, expected = model.fit(case["data"], method), case["expect"][method]
        assert fit.params == pytest.approx(expected["params"], rel=case["rtol"])
        assert fit.message_length == pytest.approx(expected.get("message_length"))


@run_for_each_case("binomial")
def test_binomial_message_length_estimates_match_reference(case):
    trials = case["N"]
    samples = [[1] * m + [0] * (trials - m) for m in range(trials + 1)]
    for method in "wf87", "wf87obs", "fourth":
        fit = symmle.models.bernoulli.fit(samples, method, axis=1)
        assert fit.params["p"] == pytest.approx(case["estimates"][method], rel=1e-7)


@pytest.mark.parametrize("name", catalogue.list_names())
def test_sweep_subset_has_no_wrong_outcome(name):
    assert [case for outcome, _, case in run_sweep([name], 4) if outcome.startswith("WRONG")] == []
