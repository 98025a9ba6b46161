"""Plots of the fitted distribution of one sample against its empirical distribution."""

from typing import TYPE_CHECKING

import numpy as np

from symmle.analysis.empirical import estimate_empirical_distribution
from symmle.numerics.array_types import FloatArray
from symmle.render.plots.fitted_mixture import GRID_SIZE, FittedMixture
from symmle.runtime.inference.fit_record import FitRecord

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DATA_COLOR, MODEL_COLOR = "0.35", "C0"

_MIN_BIN_COUNT, _MAX_BIN_COUNT = 5, 50
"""The bounds on Rice's rule for the number of bins."""
_MAX_INTEGER_BAR_COUNT = 80
"""Over a wider range, integers are binned and the pmf is drawn as a line."""
_UNBOUNDED_INTERVAL_WIDTH = 1e6
"""In plot widths. It replaces an infinite lower endpoint, at which interpolation would fail."""
_MAX_DENSITY_RATIO = 3
"""The axis clips a density that exceeds this multiple of the tallest bar, as at a pole."""
_MAX_CDF_POINT_COUNT = 4000
"""A larger empirical cdf is thinned, which is invisible at the figure's resolution."""
_TAIL_POINT_COUNT = 50
"""A Q-Q plot keeps this number of points in each tail, and thins the others."""
_NEGLIGIBLE_MASS, _MIN_TAIL_MASS = 1e-6, 0.1
"""In observations. A Q-Q plot omits a point with less mass, or with less mass above it."""
_MIN_POINTS_FOR_OUTLIERS, _OUTLIER_DISTANCE = 10, 4
"""With more points, the axis omits those this many interdecile ranges beyond the outer deciles."""


class GoodnessOfFitPlotter:
    """Draws the histogram, cdf and Q-Q plot for a `record` of one univariate sample.

    The empirical distribution is Kaplan and Meier's or Turnbull's if the data are incomplete.
    """

    def __init__(self, record: FitRecord) -> None:
        ((_, dataset),) = record.iterate_datasets()
        table = dataset.table
        self._variable, self._sample_size = (
            record.metadata.variables[0],
            max(table.n, table.shape[0]),
        )
        self._empirical, self._fitted = (
            estimate_empirical_distribution(dataset),
            FittedMixture(record, dataset),
        )
        left, right, _ = self._empirical
        values = np.concatenate([table.columns[0], right])
        finite_values = values[np.isfinite(values)]
        self._data_min, self._data_max = finite_values.min(), finite_values.max()
        self._data_label = "data"
        if not dataset.is_complete:
            self._data_label = "Kaplan-Meier" if (left == right).all() else "Turnbull"

    def draw_histogram(self, axes: "Axes") -> None:
        """Draw the fitted pdf or pmf over a histogram of the empirical distribution."""
        lower, upper = self._compute_plot_range()
        edges, heights = self._compute_histogram(lower, upper)
        axes.bar(
            edges[:-1],
            heights,
            np.diff(edges),
            align="edge",
            color="0.8",
            edgecolor="white",
            linewidth=0.5,
            label=self._data_label,
        )
        x, is_discrete = self._fitted.build_grid(lower, upper), self._variable.integer
        density = self._fitted.evaluate_density(x)
        style = "o" if is_discrete and len(x) <= _MAX_INTEGER_BAR_COUNT else "-"
        axes.plot(x, density, style, color=MODEL_COLOR, markersize=4, label="fitted")
        max_height = _MAX_DENSITY_RATIO * heights.max() or None
        y_max = np.clip(np.nanmax(density, initial=0), heights.max(), max_height)
        axes.set_ylim(0, 1.25 * y_max or None)
        axes.legend(frameon=False, fontsize="small")
        self._label_axes(axes, "Probabilities" if is_discrete else "Density", self._variable.name)

    def draw_cdf(self, axes: "Axes") -> None:
        """Draw the fitted and the empirical cdf."""
        left, right, mass = self._empirical
        x = np.r_[self._data_min, np.column_stack([left, right]).ravel(), self._data_max]
        y = np.repeat(np.r_[0.0, np.cumsum(mass)], 2)
        step = len(x) // _MAX_CDF_POINT_COUNT | 1  # Odd, to alternate between the ends of jumps.
        axes.plot(x[::step], y[::step], color=DATA_COLOR, label=self._data_label)
        lower, upper = self._compute_plot_range()
        x = self._fitted.build_grid(lower, upper)
        style = "steps-post" if self._variable.integer else "default"
        cdf = self._fitted.evaluate_cdf(x)
        axes.plot(x, cdf, color=MODEL_COLOR, drawstyle=style, label="fitted")
        margin = 0.04 * (upper - lower)
        axes.set_xlim(lower - margin, upper + margin)
        axes.legend(frameon=False, fontsize="small", loc="lower right")
        self._label_axes(axes, "Distribution function", self._variable.name)

    def draw_quantiles(self, axes: "Axes") -> None:
        """Draw the Q-Q plot of the observed against the fitted quantiles."""
        has_mass = self._empirical.mass > _NEGLIGIBLE_MASS / self._sample_size
        left, right, mass = (array[has_mass] for array in self._empirical)
        # The data determine the cdf at an interval's end, but at a point only to within its jump.
        is_point = (left == right) | self._variable.integer
        probabilities = np.cumsum(mass) - np.where(is_point, mass / 2, 0)
        ranks = np.arange(len(mass))
        is_in_tail = np.minimum(ranks, ranks[::-1]) < _TAIL_POINT_COUNT
        ranks = ranks[is_in_tail | (ranks % (len(mass) // GRID_SIZE + 1) == 0)]
        ranks = ranks[probabilities[ranks] < 1 - _MIN_TAIL_MASS / self._sample_size]
        if len(ranks):
            quantiles = self._fitted.compute_quantiles(probabilities[ranks], self._data_max)
            axes.plot(quantiles, right[ranks], "o", color=DATA_COLOR, markersize=3)
            axes.axline((right[0], right[0]), slope=1, color=MODEL_COLOR, linewidth=1)
        self._label_axes(axes, "Q-Q plot", "fitted quantile", "observed")

    def _compute_histogram(self, lower: float, upper: float) -> tuple[FloatArray, FloatArray]:
        """Return the bin edges from `lower` to `upper`, and the empirical density in each bin."""
        left, right, mass = self._empirical
        effective_size = min(self._sample_size, 8 * len(mass))  # Tied data need fewer bins.
        bin_count = int(np.clip(2 * effective_size ** (1 / 3), _MIN_BIN_COUNT, _MAX_BIN_COUNT))
        if self._variable.integer:
            has_unit_bins = upper - lower < min(_MAX_INTEGER_BAR_COUNT, 10 + self._sample_size)
            bin_width = 1 if has_unit_bins else np.ceil((upper - lower + 1) / bin_count)
            edges = np.arange(lower - 0.5, upper + bin_width, bin_width)
            left, right = np.minimum(left + 1, right) - 0.5, right + 0.5
        else:
            edges = np.linspace(lower, upper, bin_count + 1)
            endpoints = np.unique(np.clip([left, right], lower, upper))
            if (left < right).all() and 2 < len(endpoints) < 2 * bin_count:
                edges = endpoints  # The data are already binned.
        # Each mass is distributed uniformly over its interval.
        left = np.maximum(left, self._data_min - _UNBOUNDED_INTERVAL_WIDTH * (upper - lower))
        knots = np.column_stack([left, right]).ravel()
        knot_cdf = np.repeat(np.r_[0.0, np.cumsum(mass)], 2)[1:-1]
        exclusive_edges = np.r_[np.nextafter(edges[0], -np.inf), edges[1:]]
        cdf = np.interp(exclusive_edges, knots, knot_cdf) if len(mass) else 0 * edges
        return edges, np.diff(cdf) / np.diff(edges)

    def _compute_plot_range(self) -> tuple[float, float]:
        """Return the range of the data, without outliers that would compress the other values."""
        lower, upper, (_, right, mass) = self._data_min, self._data_max, self._empirical
        if len(mass) > _MIN_POINTS_FOR_OUTLIERS:
            first_decile, last_decile = np.interp([0.1, 0.9], np.cumsum(mass) / mass.sum(), right)
            if last_decile > first_decile:
                distance = _OUTLIER_DISTANCE * (last_decile - first_decile)
                lower = max(lower, first_decile - distance)
                upper = min(upper, last_decile + distance)
        if self._variable.integer:
            lower, upper = np.floor(lower) - 1, np.ceil(upper) + 1
            return max(lower, self._variable.lower), min(upper, self._variable.upper)
        margin = (abs(lower) or 1) / 2 * (lower == upper)
        return lower - margin, upper + margin

    def _label_axes(self, axes: "Axes", title: str, x_label: str, y_label: str = "") -> None:
        variable, min_entry = self._variable, self._fitted.min_entry
        if min_entry > variable.lower - variable.integer:
            title += f", given {variable.name} > {min_entry:.4g}"
        axes.set_title(title, fontsize="medium")
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.locator_params("x", nbins=6, integer=variable.integer)
