"""The coverage of 95% confidence intervals: python benchmarks/coverage.py [samples]"""

import sys

import numpy as np

from symmle import models
from symmle.declaration.parsing.parser import parse_formula

CASES = {
    "weibull": ({"k": 2.0, "lam": 80.0}, "lam*log(100)^(1/k)"),
    "gamma": ({"a": 2.5, "s": 3.0}, "a*s"),
    "lognormal": ({"mu": 1.0, "sigma": 0.7}, "exp(mu + sigma^2/2)"),
    "logistic": ({"mu": -4.0, "s": 2.0}, "mu + s*log(99)"),
    "gumbel": ({"mu": 10.0, "b": 3.0}, "mu - b*log(-log(0.99))"),
}
"""The true parameters, and a function of them: the mean or the 99% quantile."""
BOUNDARY_CASES = {
    "uniform": ({"theta": 3.0}, "theta/2"),
    "pareto": ({"a": 2.0, "xm": 5.0}, "xm*2^(1/a)"),
    "shifted_exponential": ({"mu": -3.0, "s": 2.0}, "mu + s/100"),
}
"""Models whose support ends at a parameter, each with its median or a low quantile."""


def estimate_coverage(name, samples, method="profile", n=50):
    """Return the fraction of intervals that contain each true parameter, and the true function.

    The intervals are by `method`, on `samples` simulated samples of size `n`.
    """
    model, (true_params, function) = getattr(models, name), (CASES | BOUNDARY_CASES)[name]
    fit = model.fit(model.sample((samples, n), true_params, rng=0), axis=1)
    intervals = fit.conf_int(method=method) | {
        function: fit.transform(function).conf_int(method=method)
    }
    expected = true_params | {
        function: float(
            parse_formula(function, {k: parse_formula(v, {}) for k, v in true_params.items()})
        )
    }
    return {
        k: np.mean((low <= expected[k]) & (expected[k] <= high))
        for k, (low, high) in intervals.items()
    }


if __name__ == "__main__":
    samples = int(sys.argv[1]) if sys.argv[1:] else 20_000
    print("| model | quantity | profile | Wald |\n|---|---|---|---|")
    for name in CASES:
        profile, wald = estimate_coverage(name, samples), estimate_coverage(name, samples, "wald")
        for key in profile:
            print(f"| {name} | `{key}` | {profile[key]:.1%} | {wald[key]:.1%} |", flush=True)
    print("\n| model | quantity | profile, n = 40 |\n|---|---|---|")
    for name in BOUNDARY_CASES:
        for key, coverage in estimate_coverage(name, samples, n=40).items():
            print(f"| {name} | `{key}` | {coverage:.1%} |", flush=True)
