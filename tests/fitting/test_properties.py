"""General properties of fits: equivariance, invariance, numerical accuracy and memory use."""

import pickle
import tracemalloc

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from symmle import Model, models

quick_settings = settings(max_examples=15, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**32 - 1)


@pytest.mark.parametrize("name", ["normal", "logistic", "gumbel", "cauchy", "laplace", "moyal"])
@quick_settings
@given(seeds, st.integers(-14, 15), st.floats(-1e7, 1e7))
def test_fit_is_location_scale_equivariant(name, seed, exponent, offset):
    model, unit = getattr(models, name), 10.0**exponent
    x = np.random.default_rng(seed).logistic(size=25)
    (location, scale), transformed_fit = (
        model.fit(x).params.values(),
        model.fit((x + offset) * unit),
    )
    new_location, new_scale = transformed_fit.params.values()
    assert new_location / unit - offset == pytest.approx(location, abs=1e-6)
    assert new_scale / unit == pytest.approx(scale, rel=1e-6)


WEIBULL = models.weibull.with_prior("exp(-k - lam)")
REPARAMETRIZED_WEIBULL = WEIBULL.reparametrize(
    {"k": "1/s", "lam": "exp(m)"}, params={"m": "(-oo, oo)", "s": "(0, oo)"}
)


@pytest.mark.parametrize("method", ["mle", "wf87"])
@quick_settings
@given(seeds)
def test_estimate_is_invariant_under_reparametrization(method, seed):
    x = 2 * np.random.default_rng(seed).weibull(1.5, 12)
    original, reparametrized = WEIBULL.fit(x, method), REPARAMETRIZED_WEIBULL.fit(x, method)
    assert {
        "k": 1 / reparametrized.params["s"],
        "lam": np.exp(reparametrized.params["m"]),
    } == pytest.approx(original.params)
    assert reparametrized.message_length == pytest.approx(original.message_length)


@pytest.mark.parametrize("method", ["wf87obs", "fourth"])
def test_wf87obs_and_fourth_are_not_invariant_under_reparametrization(method):
    x = [0.4, 1.3, 0.8, 2.9, 0.2]
    assert 1 / REPARAMETRIZED_WEIBULL.fit(x, method).params["s"] != pytest.approx(
        WEIBULL.fit(x, method).params["k"], rel=1e-3
    )


@pytest.mark.parametrize(
    ("name", "at"),
    [
        ("weibull", {"k": 0.7, "lam": 5.0}),
        ("gamma", {"a": 3.0, "s": 2.0}),
        ("student_t", {"mu": 1.0, "s": 2.0, "nu": 4.0}),
        ("laplace", {"mu": 1.0, "b": 2.0}),
        ("pareto", {"a": 2.0, "xm": 3.0}),
        ("negative_binomial", {"r": 2.0, "p": 0.3}),
    ],
)
def test_large_sample_matches_frequency_weighted_fit(name, at):
    model, rng = getattr(models, name), np.random.default_rng(0)
    values = model.sample(500, at, rng=rng)
    counts = rng.integers(100, 900, 500)
    expanded_fit, weighted_fit = (
        model.fit(np.repeat(values, counts)),
        model.fit(values, weights=counts),
    )
    assert expanded_fit.params == pytest.approx(weighted_fit.params, rel=1e-9)
    assert expanded_fit.stderr == pytest.approx(weighted_fit.stderr, rel=1e-6, nan_ok=True)
    assert expanded_fit.loglik == pytest.approx(weighted_fit.loglik, rel=1e-12)


def test_large_sample_fit_includes_outlier_absent_from_subsample():
    x = np.random.default_rng(1).gumbel(size=100_000)
    x[7] = -3000

    def evaluate_score_equation(b):
        weights = np.exp(-(x - x.min()) / b)
        return b - x.mean() + weights @ x / weights.sum()

    assert models.gumbel.fit(x).params["b"] == pytest.approx(
        optimize.brentq(evaluate_score_equation, 1, 1e4)
    )


@pytest.mark.parametrize("name", ["weibull", "logistic", "laplace", "poisson"])
def test_memory_mapped_fit_allocates_under_a_tenth_of_data_size(name, tmp_path):
    x = np.memmap(tmp_path / "x", float, "w+", shape=4_000_000)
    x[:] = np.random.default_rng(2).weibull(2, len(x)) * 9
    x[:] = x.round() if name == "poisson" else x
    model = getattr(models, name)
    model.fit(x[:100])
    tracemalloc.start()
    model.fit(x)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 0.1 * x.nbytes


def test_model_is_hashable_picklable_and_immutable():
    arguments = {"support": "(0, oo)", "params": {"lambda": "(0, oo)"}}
    model = Model("lambda*exp(-lambda*x)", **arguments)
    assert {
        model,
        Model("lambda*exp(-lambda*x)", **arguments),
        pickle.loads(pickle.dumps(model)),
    } == {model}
    assert pickle.loads(pickle.dumps(model.estimator()))([1, 3]).params == {"lambda": 0.5}
    with pytest.raises(AttributeError):
        model.name = "other"


@pytest.mark.parametrize(
    "name", ["n", "theta", "exp", "self", "total", "sums", "value", "class", "λ", "inf_"]
)
def test_parameter_name_does_not_collide_with_generated_code(name):
    model = Model(f"2*x/{name}*E**(-x**2/{name})", support="(0, oo)", params={name: "(0, oo)"})
    assert model.fit([1, 2, 3]).params[name] == pytest.approx(14 / 3)
    assert model.fit([1, 2, 3], censored=[0, 0, 1]).params[name] == pytest.approx(7)


def test_distant_start_does_not_change_estimate():
    x = stats.cauchy.rvs(size=20, random_state=0)
    assert models.cauchy.fit(x, start={"mu": 1e9}).params == pytest.approx(
        models.cauchy.fit(x).params
    )


def test_quantile_without_closed_form_evaluates_numerically():
    quantile = models.gamma.quantile(0.99).subs(
        {models.gamma.symbols["a"]: 3, models.gamma.symbols["s"]: 2}
    )
    assert float(quantile) == pytest.approx(stats.gamma(3, scale=2).ppf(0.99), rel=1e-9)


def test_gamma_function_ratio_avoids_cancellation_for_large_counts():
    x = [1, 1, 2, 3, 5, 40, 900, 10**9, 10**14]
    fit = models.yule_simon.fit(x)
    with mpmath.workdps(50):

        def compute_loglik(rho):
            return sum(mpmath.log(rho * mpmath.beta(k, rho + 1)) for k in x)

        rho = mpmath.findroot(lambda rho: mpmath.diff(compute_loglik, rho), 0.1)
        assert (fit.params["rho"], fit.loglik) == pytest.approx(
            (rho, compute_loglik(rho)), rel=1e-9
        )


def test_breakpoint_is_detected_in_domain_far_from_zero():
    model = Model("exp(-Abs(x - m))/2", support="(-oo, oo)", params={"m": "(1851, 1962)"})
    assert model.fisher[0] == 1
    assert model.fit([1900, 1910, 1925]).params == {"m": 1910}


@pytest.mark.parametrize("mean", ["Piecewise((a, g == 0), (b, True))", "a + b*g"])
def test_large_regression_is_accurate_at_large_offset(mean):
    params = {"a": "(-oo, oo)", "b": "(-oo, oo)", "s": "(0, oo)"}
    density = f"exp(-(x - ({mean}))^2/(2*s^2))/(s*sqrt(2*pi))"
    model = Model(density, support="(-oo, oo)", params=params, known={"g": "{0..1}"})
    noise = np.random.default_rng(0).normal(size=(30_000, 2))
    fit = model.fit(1e7 + noise.ravel(), known={"g": np.tile([0, 1], 30_000)})
    assert fit.params["s"] == pytest.approx(np.sqrt(noise.var(axis=0).mean()), rel=1e-8)
