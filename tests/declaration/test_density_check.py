"""Valid densities are accepted, and their mutants with a wrong total are refused."""

import numpy as np
import pytest

from symmle import Model, ModelError
from symmle.compiler.kernels.builder import load_kernel_ir
from symmle.compiler.kernels.normalization import build_normalization_kernel
from tests.declaration.valid_densities import CASES, POSITIVE, REAL


def run_checks(density, case):
    """The checks of a first fit whose estimate is `case.point`, without the optimisation."""
    declaration = Model(density, **case.arguments).declaration
    if kernel := build_normalization_kernel(declaration):
        args = [[case.point[symbol.name]] for symbol in declaration.params + declaration.known]
        variables = None
        if len(declaration.variables) > 1:
            sample = Model(case.density, **case.arguments).sample(20, case.point, rng=0)
            variables = np.array(list(sample.values()), float)
        load_kernel_ir(kernel).check_points(np.array(args), variables)


@pytest.mark.parametrize("name", CASES)
def test_valid_density_is_accepted_and_mutant_is_refused(name):
    case = CASES[name]
    run_checks(case.density, case)
    with pytest.raises(ModelError, match="not 1"):
        run_checks(case.mutant, case)


@pytest.mark.parametrize(
    ("kernel", "support", "params", "known"),
    [
        ("exp(-x/exp(200*a))", POSITIVE, {"a": POSITIVE}, None),
        ("exp(-x*exp(a + b*(z - 2000)))", POSITIVE, {"a": REAL, "b": REAL}, {"z": REAL}),
        ("exp(x*(a + b*z))/x!", "{0..oo}", {"a": REAL, "b": REAL}, {"z": REAL}),
        ("exp(-a*x^k)", POSITIVE, {"a": POSITIVE, "k": POSITIVE}, None),
        ("x^(k - 1)*exp(-a*x^(k/10))", POSITIVE, {"a": POSITIVE, "k": POSITIVE}, None),
        ("a^x/x!^v", "{0..oo}", {"a": POSITIVE, "v": POSITIVE}, None),
        ("binomial(x + 1000, x)/(1 + exp(-m))^x", "{0..oo}", {"m": POSITIVE}, None),
        ("exp(1000*b*x - x^2)", REAL, {"b": REAL}, None),
        ("exp(b*x - a*x^2)", REAL, {"a": POSITIVE, "b": REAL}, None),
        ("exp(-(x - a*exp(b*t))^2)", REAL, {"a": REAL, "b": REAL}, {"t": REAL}),
    ],
)
def test_integrable_kernel_is_not_reported_as_divergent(kernel, support, params, known):
    assert Model(kernel, support=support, params=params, known=known, normalize=True).declaration


def test_cancellation_is_not_reported_as_a_negative_density():
    density = "(exp(a + 80)*(exp(x/10^30) - 1) - exp(a + 80)*x/10^30)*2*10^60*exp(-a - 80 - x)/2"
    assert Model(density, support=POSITIVE, params={"a": POSITIVE}).declaration
