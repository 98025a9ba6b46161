"""Compare censored and left-truncated fits, and their times, with those of lifelines."""

import warnings

import lifelines
import numpy as np

from benchmarks.timing import format_milliseconds, format_table, time_call
from symmle import models

PEERS = {
    "weibull": (lifelines.WeibullFitter, lambda f: [f.rho_, f.lambda_]),
    "lognormal": (lifelines.LogNormalFitter, lambda f: [f.mu_, f.sigma_]),
    "log_logistic": (lifelines.LogLogisticFitter, lambda f: [f.alpha_, f.beta_]),
}
"""A lifelines fitter, and a function that reads its estimates in symmle's order."""


def build_scenarios(rng):
    """Return label -> symmle's arguments, and the same fit by a lifelines fitter."""
    lifetimes = 30 * rng.weibull(1.7, 2000)
    entry, censoring_time = rng.uniform([[0], [20]], [[15], [60]], (2, 2000))
    lifetimes, entry, censoring_time = (
        column[lifetimes > entry] for column in (lifetimes, entry, censoring_time)
    )
    x, censored = np.minimum(lifetimes, censoring_time), lifetimes > censoring_time
    lower = 5 * np.floor(lifetimes / 5)
    return {
        "censored": ({"data": x, "censored": censored}, lambda f: f.fit(x, ~censored)),
        "censored, left-truncated": (
            {"data": x, "censored": censored, "entry": entry},
            lambda f: f.fit(x, ~censored, entry=entry),
        ),
        "intervals": (
            {"data": lower, "upper": lower + 5},
            lambda f: f.fit_interval_censoring(lower + 1e-12, lower + 5),
        ),
    }


def measure_scenario(name, label, arguments, peer_fit):
    """Return the table row for the catalogue model `name` on the scenario `label`."""
    model, (fitter, get_estimates) = getattr(models, name), PEERS[name]
    model.fit(**arguments)
    symmle_seconds, fit = time_call(lambda: model.fit(**arguments))
    lifelines_seconds, peer = time_call(lambda: peer_fit(fitter()))
    relative_difference = np.abs(np.divide(get_estimates(peer), [*fit.params.values()]) - 1).max()
    loglik_difference = fit.loglik - peer.log_likelihood_
    return [
        name,
        label,
        f"{relative_difference:.0e}",
        f"{loglik_difference:+.0e}",
        format_milliseconds(symmle_seconds),
        format_milliseconds(lifelines_seconds),
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cases = build_scenarios(np.random.default_rng(0))
    header = ["model", "data", "estimates differ by", "log-likelihood, less lifelines'", "ms"]
    rows = [measure_scenario(name, label, *case) for name in PEERS for label, case in cases.items()]
    print(format_table([*header, "lifelines, ms"], rows))
