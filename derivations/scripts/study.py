"""Five MML estimators of a binomial probability, compared as in Lam's thesis."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np
import sympy as sp
from matplotlib.figure import Figure as MatplotlibFigure

import symmle
from symmle.algebra.reductions import ExpectedValue
from symmle.steps import Equation, Figure, Hat, Section, Step, Table, build_equation, build_step

MODEL = symmle.models.bernoulli
METHODS = ("mekld", "wf87", "wf87obs", "fourth", "mmld")
METHOD_LABELS = {"mle": "ML", "mekld": "MEKLD", "wf87": "WF87", "wf87obs": "WF87obs"}
METHOD_LABELS |= {"fourth": "4th order", "mmld": "MMLD"}
MEASURE_LABELS = {"kl": "KL", "rms": "RMS"}
TRIAL_COUNT = 30
SAMPLE_SIZES = range(1, TRIAL_COUNT + 1)
THETA_PERCENTAGES = (1, 2, 5, 10, 15, 20, 25, 30, 35, 40, 45, 50)

N, m, theta = sp.symbols("N m theta")

Risks = dict[str, dict[str, np.ndarray]]
"""Measure -> method -> an array of risks."""


@cache
def compute_risks_by_size() -> Risks:
    """Return the risks at each of `SAMPLE_SIZES`, averaged over the uniform prior."""
    comparison = symmle.compare(MODEL, METHODS, SAMPLE_SIZES)
    return {measure: getattr(comparison, measure) for measure in MEASURE_LABELS}


def compute_risks_by_theta(values: Sequence[float]) -> Risks:
    """Return the risks in `TRIAL_COUNT` trials, at each true probability in `values`."""
    comparisons = [symmle.compare(MODEL, METHODS, TRIAL_COUNT, at={"p": value}) for value in values]
    return {
        measure: {
            method: np.concatenate(
                [getattr(comparison, measure)[method] for comparison in comparisons]
            )
            for method in METHODS
        }
        for measure in MEASURE_LABELS
    }


def build_estimate_table(methods: Sequence[str], trial_count: int) -> Table:
    """Return each method's estimate for each number of successes in `trial_count` trials."""
    successes = range(trial_count + 1)
    samples = [[1] * count + [0] * (trial_count - count) for count in successes]
    estimates = {name: MODEL.fit(samples, name, axis=1).params["p"] for name in methods}
    return _build_table(m, successes, estimates)


def build_document() -> symmle.Derivation:
    """Return the report of the study. It refers to the images of `plot_figures`."""
    sections = {
        "The study": _describe_study(),
        "The estimators": _describe_estimators(),
        f"Risk against the true probability, in {TRIAL_COUNT} trials": _build_theta_steps(),
        "Mean risk against the number of trials": _build_size_steps(),
        "Findings": _summarize_findings(),
    }
    return symmle.Derivation(
        "Five MML estimators of a binomial probability",
        [Section(title, tuple(steps)) for title, steps in sections.items()],
    )


def plot_figures() -> dict[str, MatplotlibFigure]:
    """Return the figures of the report, by their paths relative to it."""
    grid = np.linspace(0.005, 0.995, 199)
    by_theta, by_size = compute_risks_by_theta(grid), compute_risks_by_size()
    excess = {
        measure: {name: 100 * (risk / risks["mekld"] - 1) for name, risk in risks.items()}
        for measure, risks in by_size.items()
    }
    figures = {}
    for measure, label in MEASURE_LABELS.items():
        panels = {f"{label} risk": by_theta[measure]}
        figures[_get_figure_path(measure, "theta")] = _plot_panels(
            grid, "true probability θ", panels
        )
        panels = {f"mean {label}": by_size[measure], "excess over MEKLD (%)": excess[measure]}
        figures[_get_figure_path(measure, "size")] = _plot_panels(SAMPLE_SIZES, "trials N", panels)
    return figures


def _describe_study() -> Iterator[Step]:
    yield build_step(
        "Edmund Lam's thesis, Improved Approximations in MML (Monash University, 2000), compares "
        "five estimators of a probability {theta} from {m} successes in {N} trials. This document "
        "repeats that comparison, with a uniform prior. Every number is symmle's own: the thesis's "
        "tables were not available, and the definitions of WF87obs and of MMLD's point estimate "
        "are inferred from its text.",
        theta=theta,
        m=m,
        N=N,
    )
    hat = Hat(theta)
    divergence = theta * sp.log(theta / hat) + (1 - theta) * sp.log((1 - theta) / (1 - hat))
    yield build_step(
        "There are two measures of risk. One is the Kullback-Leibler divergence from the true "
        "model to the fitted one, in nats a trial. The other is the root-mean-square distance "
        "over the parameters, which for one parameter is the absolute error. Each mean is an "
        "exact sum over {m}, so nothing is simulated.",
        build_equation(sp.Symbol("KL"), ExpectedValue(divergence)),
        build_equation(sp.Symbol("RMS"), ExpectedValue(abs(hat - theta))),
        m=m,
    )


def _describe_estimators() -> Iterator[Step]:
    def build_estimate_equation(method: str) -> Equation:
        estimate = MODEL.estimator(method).closed_form["p"]
        return build_equation(
            Hat(theta), estimate.replace(sp.Sum, lambda *_: m).subs(MODEL.sample_size, N)
        )

    yield build_step(
        "MEKLD has the least expected Kullback-Leibler divergence under the posterior:",
        build_estimate_equation("mekld"),
    )
    yield build_step(
        "WF87 minimises Wallace and Freeman's message length, a Taylor series to the second order:",
        build_estimate_equation("wf87"),
    )
    yield build_step(
        "WF87obs takes the cost of rounding from the observed information, and the fourth-order "
        "estimator keeps two more terms of the series. MMLD uses no series: it finds the coding "
        "region with the shortest message. These three are found numerically. In {trials} trials "
        "the five estimates are",
        build_estimate_table(METHODS, 10),
        trials=10,
    )


def _build_theta_steps() -> Iterator[Step]:
    values = np.array(THETA_PERCENTAGES) / 100
    risks = compute_risks_by_theta(values)
    for measure, label in MEASURE_LABELS.items():
        reason = f"The {label} risk is symmetric about one half, so the table stops there."
        yield build_step(
            reason,
            Figure(_get_figure_path(measure, "theta"), f"{label} risk in {TRIAL_COUNT} trials."),
            _build_table(theta, [f"{value:.2f}" for value in values], risks[measure]),
        )


def _build_size_steps() -> Iterator[Step]:
    for measure, label in MEASURE_LABELS.items():
        yield build_step(
            f"Averaged over the prior, the {label} risk is as follows.",
            Figure(
                _get_figure_path(measure, "size"),
                f"Mean {label} risk. The curves lie close, so the right panel shows their ratios.",
            ),
            _build_table(N, SAMPLE_SIZES, compute_risks_by_size()[measure]),
        )


def _summarize_findings() -> Iterator[Step]:
    """Yield a table of counts, which are computed so that they always agree with the risks."""
    rows = []
    for name in METHODS:
        row = [METHOD_LABELS[name]]
        for risks in compute_risks_by_size().values():
            min_risk = np.min(list(risks.values()), axis=0)
            row += [int(np.sum(risks[name] == min_risk)), int(np.sum(risks[name] < risks["wf87"]))]
        rows.append(tuple(row))
    header = [
        f"{label} {suffix}" for label in MEASURE_LABELS.values() for suffix in ("least", "< WF87")
    ]
    yield build_step(
        "The table counts the sample sizes, out of {sizes}, at which an estimator's mean risk is "
        "the least of the five, and at which it is below that of WF87. MEKLD minimises the mean "
        "KL risk by definition, so its figure is a lower bound for the others.",
        Table(("estimator", *header), tuple(rows)),
        sizes=len(SAMPLE_SIZES),
    )


def _get_figure_path(measure: str, axis: str) -> str:
    return f"figures/{measure}_against_{axis}.png"


def _build_table(
    key: sp.Symbol, keys: Sequence[object], columns: Mapping[str, np.ndarray]
) -> Table:
    """Return a table with `keys` in a column headed `key`, and a column per method."""
    # Rounding twice prevents platform-dependent rounding errors from deciding an exact tie.
    cells = ([f"{round(value, 11):.5f}" for value in column] for column in columns.values())
    return Table((key, *map(METHOD_LABELS.get, columns)), tuple(zip(keys, *cells, strict=True)))


def _plot_panels(
    x: Sequence[float], xlabel: str, panels: Mapping[str, Mapping[str, np.ndarray]]
) -> MatplotlibFigure:
    """Return a figure from `panels`, which maps a y label to each method's curve over `x`."""
    figure = MatplotlibFigure(figsize=(7.2, 3.3), layout="constrained")
    for index, (ylabel, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), index, xlabel=xlabel, ylabel=ylabel)
        axes.spines[["top", "right"]].set_visible(False)
        for (name, y), line_style in zip(curves.items(), ("-", "--", "-.", ":", "-"), strict=True):
            axes.plot(x, y, line_style, linewidth=1.3, label=METHOD_LABELS[name])
    figure.legend(handles=axes.lines, loc="outside upper center", ncols=5, frameon=False)
    return figure
