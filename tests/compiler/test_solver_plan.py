"""The analyses that choose a model's solver plan, and the hand-over of the plan to the runtime."""

import pickle

import numpy as np
import pytest
from pytest import approx

from symmle import Model, models
from symmle.compiler import pipeline
from symmle.compiler.analysis import solver_plan
from symmle.compiler.analysis.concavity import has_proportional_hazards
from symmle.compiler.registry import build_kernel_registry
from symmle.runtime.estimator_function import EstimatorFunction
from symmle.runtime.plan import Modality, ParameterRole, SolverPlan

REAL, POSITIVE = "(-oo, oo)", "(0, oo)"
LOCATION, SCALE, SHAPE = ParameterRole


def get_plan(model):
    return model.estimator().kernels.plan


def test_smooth_location_scale_model_needs_no_optional_algorithm():
    plan = get_plan(models.logistic)
    expected = SolverPlan((LOCATION, SCALE), Modality.UNIMODAL)
    assert plan._replace(limit_directions=()) == expected


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("cauchy", {"has_heavy_tails": True, "parameter_roles": (LOCATION, SCALE)}),
        ("poisson", {"modality": Modality.UNIMODAL, "parameter_roles": (SHAPE,)}),
        (
            "laplace",
            {"kink_indices": (0,), "nonsmooth_indices": (0,), "order_statistic_indices": (0,)},
        ),
        ("von_mises", {"periodic_indices": (0,)}),
        ("uniform", {"has_parameter_dependent_support": True, "order_statistic_indices": (0,)}),
    ],
)
def test_catalogue_structure_is_detected(name, fields):
    plan = get_plan(getattr(models, name))
    assert {field: getattr(plan, field) for field in fields} == fields


def test_integer_parameter_is_nonsmooth():
    plan = get_plan(Model("1/m", support="{1..m}", params={"m": "{1..oo}"}))
    assert plan.nonsmooth_indices == (0,) and not plan.has_kinks


def test_nonlinear_support_needs_barrier():
    support = "[m - sqrt(3*v), m + sqrt(3*v)]"
    plan = get_plan(Model("1/(2*sqrt(3*v))", support=support, params={"m": REAL, "v": POSITIVE}))
    assert plan.barrier_indices == (0, 1) and plan.uses_support_constraints


def test_change_point_is_distinguished_from_kink():
    density = "exp(-(x - Max(t - c, 0))**2/2)/sqrt(2*pi)"
    plan = get_plan(Model(density, support=REAL, params={"c": REAL}, known={"t": REAL}))
    assert (plan.change_point_indices, plan.kink_indices) == ((0,), ())


def test_density_zero_at_location_needs_gap_search():
    density = "(x - m)**2*exp(-(x - m)**2/2)/sqrt(2*pi)"
    assert get_plan(Model(density, support=REAL, params={"m": REAL})).gap_search_indices == (0,)


def test_heavy_tailed_location_with_fixed_scale_is_multimodal():
    plan = get_plan(Model("1/(pi*(1 + (x - m)**2))", support=REAL, params={"m": REAL}))
    assert plan.modality is Modality.HIGHLY_MULTIMODAL


@pytest.mark.parametrize(
    ("density", "support", "expected"),
    [
        ("a*exp(-a*x)", POSITIVE, True),
        ("exp(-x/a)/a", POSITIVE, True),
        ("3*x**2*exp(-(x/a)**3)/a**3", POSITIVE, True),
        ("a/x**(a + 1)", "(1, oo)", True),
        ("a*(1 - x)**(a - 1)", "(0, 1)", True),
        # These are exponential families too, but their hazards are not proportional.
        ("a**2*x*exp(-a*x)", POSITIVE, False),
        ("a*x**(a - 1)", "(0, 1)", False),
        ("a*exp(-a*x)/(1 - exp(-a))", "(0, 1)", False),
        # The hazard is not monotone in a, so the likelihood may have two optima.
        ("(2 + sin(a))*exp(-(2 + sin(a))*x)", POSITIVE, False),
        ("a*x**(a - 1)*exp(-x**a)", POSITIVE, False),
        ("a/x**2", "[a, oo)", False),
    ],
)
def test_proportional_hazards_are_proved(density, support, expected):
    declaration = Model(density, support=support, params={"a": POSITIVE}).estimator().declaration
    assert has_proportional_hazards(declaration) == expected


def test_restricted_hazard_keeps_global_search():
    model = Model("a*exp(-a*x)", support=POSITIVE, params={"a": "(1, 2)"})
    assert get_plan(model).uses_global_search


def test_declared_prior_restores_global_search():
    assert not get_plan(models.exponential).uses_global_search
    model = Model("a*exp(-a*x)", support=POSITIVE, params={"a": POSITIVE})
    assert get_plan(model.with_prior("exp(-a)")).uses_global_search


@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e30])
def test_model_without_global_search_fits_censored_truncated_data(unit):
    """The MLE of a constant hazard is the number of events over the total time at risk."""
    x, entry = unit * np.array([3.0, 5.0, 9.0]), unit * np.array([2.5, 0.0, 8.0])
    fit = models.exponential.fit(x, censored=[False, True, False], entry=entry)
    assert fit.params["lam"] == approx(2 / (6.5 * unit), rel=1e-10, abs=0)


def test_plan_is_immutable_and_pickles():
    plan = get_plan(models.laplace)
    assert pickle.loads(pickle.dumps(plan)) == plan
    with pytest.raises(AttributeError):
        plan.modality = Modality.MULTIMODAL


def test_fit_loads_only_kernels_after_registry_is_built():
    declaration, loaded_names = models.laplace.estimator().declaration, []

    def load_kernel(name):
        loaded_names.append(name)
        return pipeline.load_kernel(declaration, name)

    kernels = build_kernel_registry(load_kernel)
    assert loaded_names == ["metadata", "plan"]
    EstimatorFunction(kernels, "mle")([0.0, 1.0, 5.0]).conf_int()
    assert {"metadata", "plan"}.isdisjoint(loaded_names[2:])


def test_closed_form_does_not_select_plan(monkeypatch):
    monkeypatch.setattr(solver_plan, "_select_local_algorithms", lambda *_: pytest.fail("compiled"))
    estimator = Model("7*q*exp(-7*q*x)", support=POSITIVE, params={"q": POSITIVE}).estimator()
    assert "q" in estimator.closed_form
    assert "kernels" not in vars(estimator)
