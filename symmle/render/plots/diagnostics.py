"""The figure of a fit: goodness of fit and profile likelihoods, or the estimates of a batch."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from symmle.errors import ModelError
from symmle.numerics.array_types import FloatArray
from symmle.render.optional_dependencies import import_optional
from symmle.render.plots.goodness_of_fit import DATA_COLOR, MODEL_COLOR, GoodnessOfFitPlotter
from symmle.render.reports.fit_tables import format_sample_labels
from symmle.runtime.inference.fit_record import FitRecord
from symmle.runtime.inference.profile_interval import (
    compute_profile_intervals,
    evaluate_multimodal_profile,
)
from symmle.runtime.inference.quantity import ParameterQuantity
from symmle.runtime.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Panel = Callable[["Axes"], None]
"""A function that draws one subplot."""

_Z_95 = 1.959963984540054
"""The z-score of a two-sided 95% interval."""
_PROFILE_Z_SCORES = np.r_[np.linspace(0.1, 1.8, 10), _Z_95, 2.1, 2.3, 2.5, 2.7]
"""A profile is drawn through the endpoints of the intervals at these z-scores."""
_PROFILE_GRID_SIZE = 200
"""A multimodal profile is evaluated on a grid, since interval endpoints do not trace it."""
_MAX_AXIS_HALF_WIDTH = 10
"""For an unbounded interval, in multiples of the distance to its nearer endpoint."""
_MAX_LISTED_SAMPLES = 40
"""The estimates of more samples are drawn as a histogram, since their labels would overlap."""
_MAX_BIN_COUNT = 60


def plot_fit(fit: Result) -> "Figure":
    """Return a Matplotlib figure of `fit`. Raise `ModelError` if there is nothing to draw."""
    pyplot = import_optional("matplotlib.pyplot")
    with np.errstate(all="ignore"), pyplot.rc_context({"text.parse_math": False}):
        panels = _build_panels(fit)
        if not panels:
            raise ModelError("this model has no parameters, so there is nothing to plot")
        column_count = 2 if len(panels) == 4 else min(len(panels), 3)
        row_count = math.ceil(len(panels) / column_count)
        size = 3.8 * column_count, 3.1 * row_count + 0.3
        figure: Figure = pyplot.figure(figsize=size, layout="constrained")
        for index, draw_panel in enumerate(panels, 1):
            axes = figure.add_subplot(row_count, column_count, index)
            axes.spines[["top", "right"]].set_visible(False)
            draw_panel(axes)
        figure.suptitle(f"{fit.record.metadata.name}, fitted by {fit.method}")
    return figure


def _build_panels(fit: Result) -> list[Panel]:
    record = fit.record
    param_indices = range(len(record.params))
    if record.observations.shape:
        return [partial(_draw_batch_estimates, fit, i) for i in param_indices]
    panels: list[Panel] = []
    if len(record.metadata.variables) == 1:
        plotter = GoodnessOfFitPlotter(record)
        panels += [plotter.draw_histogram, plotter.draw_cdf, plotter.draw_quantiles]
    if param_indices:
        endpoints, drops = compute_profile_intervals(
            record, [*map(ParameterQuantity, param_indices)], _PROFILE_Z_SCORES
        )
        panels += [
            partial(_draw_profile, record, i, endpoints[i][..., 0], drops[i][:, 0])
            for i in param_indices
        ]
    return panels


def _draw_profile(
    record: FitRecord, param_index: int, endpoints: FloatArray, drops: FloatArray, axes: "Axes"
) -> None:
    """Draw a parameter's profile log-likelihood, with its 95% threshold.

    `endpoints` has a row of lower and a row of upper endpoints, and `drops` has the drop in the
    log-likelihood at them. Both have an entry for each of `_PROFILE_Z_SCORES`.
    """
    parameter, estimate = record.metadata.params[param_index], record.params[param_index, 0]
    (lower, upper), level_index = endpoints, np.searchsorted(_PROFILE_Z_SCORES, _Z_95)
    maximizer = estimate if record.method == "mle" else np.nan
    x, y = np.r_[lower[::-1], maximizer, upper], -np.r_[drops[::-1], 0.0, drops]
    # A repeated endpoint is at a boundary or at the same integer, and is not on the profile.
    is_distinct = np.diff(endpoints, prepend=maximizer) != 0
    is_drawn = np.isfinite(x) & np.r_[is_distinct[0, ::-1], True, is_distinct[1]]
    x, y = curve = x[is_drawn], y[is_drawn]
    if len(x):
        grid = np.linspace(x.min(), x.max(), _PROFILE_GRID_SIZE)
        grid = np.unique(grid.round()) if parameter.integer else grid
        grid_drops = evaluate_multimodal_profile(record, param_index, grid, drops[-1])
        if grid_drops is not None:
            curve = grid, -grid_drops
    axes.plot(*curve, ".-" if parameter.integer else "-", color=MODEL_COLOR)
    axes.axhline(-drops[level_index], color=DATA_COLOR, linestyle="--", linewidth=0.8)
    axes.axvline(estimate, color=DATA_COLOR, linewidth=0.8)
    lower_95, upper_95 = endpoints[:, level_index]
    if len(x) and not np.isfinite(upper_95 - lower_95):
        # A profile with a horizontal asymptote would stretch the axis without limit.
        distance = min(abs(lower_95 - estimate), abs(upper_95 - estimate), abs(x - estimate).max())
        half_width = _MAX_AXIS_HALF_WIDTH * distance or 1.0
        axes.set_xlim(*np.clip(axes.get_xlim(), estimate - half_width, estimate + half_width))
    axes.set_title(f"Profile: 95% in [{lower_95:.4g}, {upper_95:.4g}]", fontsize="medium")
    axes.set(xlabel=parameter.name, ylabel="log-likelihood less its maximum")
    axes.locator_params("x", nbins=5)


def _draw_batch_estimates(fit: Result, param_index: int, axes: "Axes") -> None:
    """Draw a parameter's estimate in each sample, with Wald intervals or as a histogram."""
    record = fit.record
    name, estimates = record.metadata.params[param_index].name, record.params[param_index]
    if len(estimates) > _MAX_LISTED_SAMPLES:
        finite_estimates = estimates[np.isfinite(estimates)]
        bin_count = min(int(len(finite_estimates) ** 0.5) + 1, _MAX_BIN_COUNT)
        axes.hist(finite_estimates, bin_count, color=MODEL_COLOR)
        axes.set(xlabel=name, ylabel="samples")
        title = "Estimates"
    else:
        indices, half_widths = range(len(estimates)), _Z_95 * record.stderr[param_index]
        axes.errorbar(
            estimates, indices, xerr=half_widths, fmt="o", color=MODEL_COLOR, markersize=4
        )
        labels = format_sample_labels(fit, indices)
        axes.set_yticks(indices, labels, fontsize=min(10, 170 / len(estimates)))
        axes.set(xlabel=name, ylim=(len(estimates) - 0.5, -0.5))
        title = "Estimates, with 95% Wald intervals"
    if failure_count := np.isnan(estimates).sum():
        title += f"\n({failure_count} samples have none)"
    axes.set_title(title, fontsize="medium")
