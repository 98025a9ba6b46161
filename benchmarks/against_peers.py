"""Time maximum-likelihood fits on three shapes of data, against four peer libraries."""

from typing import NamedTuple

import numpy as np

import symmle
from benchmarks.peers import PEERS, build_generic_estimators, build_jax_estimator
from benchmarks.timing import (
    compute_geometric_mean,
    format_milliseconds,
    format_number,
    format_table,
    time_call,
)

SHAPES = {
    "100 values": (100,),
    "1,000,000 values": (1_000_000,),
    "10,000 samples of 50": (10_000, 50),
}
TOOLS = ["symmle", "SciPy", "JAX", "statsmodels", "iminuit"]
CORE_MODELS = ["gamma", "weibull", "logistic", "gumbel", "log_logistic"]
LOOP_SAMPLE_COUNT = 40
"""A peer that fits one sample at a time is timed on this many, and the time is extrapolated."""
OPTIMALITY_TOLERANCE = 1e-6
"""If a peer's log-likelihood exceeds symmle's by more, the benchmark fails."""
AGREEMENT_TOLERANCE = 1e-2
"""Fits whose log-likelihoods differ by less count as the same optimum."""


class Measurement(NamedTuple):
    seconds: float
    agreement: float
    """The fraction of samples on which the log-likelihood matches symmle's."""


def measure_tools(name, shape):
    """Return tool -> `Measurement`, for the catalogue model `name` and data of `shape`."""
    peer, model, is_batched = PEERS[name], getattr(symmle.models, name), len(shape) > 1
    x = peer.draw_sample(shape).astype(float)
    model.fit(x[:2] if is_batched else x[:100], axis=-1)
    seconds, fit = time_call(lambda: model.fit(x, axis=-1))
    symmle_estimates = np.atleast_2d(np.transpose(list(fit.params.values())))
    samples = x[:LOOP_SAMPLE_COUNT] if is_batched else [x]

    def compute_agreement(peer_estimates):
        fits = zip(samples, symmle_estimates, np.atleast_2d(peer_estimates), strict=False)
        differences = [
            peer.evaluate_log_density(sample, theta).sum()
            - peer.evaluate_log_density(sample, peer_theta).sum()
            for sample, theta, peer_theta in fits
            if np.isfinite(theta).all()
        ]
        is_peer_better = np.nanmin([0, *differences]) < -OPTIMALITY_TOLERANCE
        assert not is_peer_better, f"a peer has a higher log-likelihood for {name}"
        return np.mean(np.abs(differences) < AGREEMENT_TOLERANCE)

    measurements = {"symmle": Measurement(seconds, 1.0)}
    jax_estimator = build_jax_estimator(peer, is_batched)
    jax_estimator(x)
    seconds, estimates = time_call(lambda: jax_estimator(x))
    measurements["JAX"] = Measurement(seconds, compute_agreement(estimates))
    for tool, estimator in {"SciPy": peer.scipy_fit, **build_generic_estimators(peer)}.items():
        if estimator:
            seconds, estimates = time_call(lambda f=estimator: [f(sample) for sample in samples])
            seconds *= len(x) / LOOP_SAMPLE_COUNT if is_batched else 1
            measurements[tool] = Measurement(seconds, compute_agreement(estimates))
    return measurements


def format_speedup(by_model, tool, names):
    """Return the geometric mean, over the models `names`, of `tool`'s time over symmle's."""
    speedup = compute_geometric_mean(
        by_model[name][tool].seconds / by_model[name]["symmle"].seconds
        for name in names
        if tool in by_model[name]
    )
    return format_number(speedup) + "x"


def build_report(plot_path):
    """Run every measurement, save the plot at `plot_path`, and return the Markdown blocks."""
    results = {
        label: {name: measure_tools(name, shape) for name in PEERS}
        for label, shape in SHAPES.items()
    }
    summary = [
        [f"{label}, {group}", *(format_speedup(by_model, tool, names) for tool in TOOLS[1:])]
        for label, by_model in results.items()
        for group, names in (("first five models", CORE_MODELS), ("all twelve", PEERS))
    ]
    blocks = [
        "### How many times faster symmle is",
        format_table(["geometric mean", *TOOLS[1:]], summary),
    ]
    for label, by_model in results.items():
        rows = [
            [name, *(format_measurement(by_tool.get(tool)) for tool in TOOLS)]
            for name, by_tool in by_model.items()
        ]
        blocks += [f"### {label}, in milliseconds", format_table(["model", *TOOLS], rows)]
    save_plot(results, plot_path)
    return blocks


def format_measurement(measurement):
    """Return a table cell: the time, and the percentage of fits that miss the optimum, if any."""
    seconds, agreement = measurement or (None, 1)
    return format_milliseconds(seconds) + ("" if agreement == 1 else f" ({1 - agreement:.0%} off)")


def save_plot(results, path):
    """Plot `results`, which map shape label -> model -> tool -> `Measurement`."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.2), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True)
    for axes, (label, by_model) in zip(panels, results.items(), strict=True):
        for tool, marker in zip(TOOLS, "os^x+", strict=True):
            times = [
                1e3 * by_tool[tool].seconds if tool in by_tool else np.nan
                for by_tool in by_model.values()
            ]
            zorder = 3 if tool == "symmle" else 2
            axes.semilogx(times, list(by_model), marker, label=tool, zorder=zorder)
        axes.set(title=label, xlabel="milliseconds")
        axes.grid(alpha=0.3)
    panels[0].invert_yaxis()
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(TOOLS)
    )
    figure.savefig(path, dpi=90)
