"""The result of `select`: ranked fits as a table, a data frame and a plot."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast, overload

import numpy as np

from symmle.analysis.calibration import compute_pp_curve
from symmle.render.derivation import Derivation
from symmle.render.optional_dependencies import import_optional
from symmle.render.reports.report import Report
from symmle.runtime.optimize.status import STATUS_LABELS, Status
from symmle.runtime.result import Result
from symmle.steps import Section, Step, Table, build_step

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

FitType = TypeVar("FitType", bound=Result)

# The plot shows only the best models, so that it stays legible.
_MAX_BAR_COUNT = 15
_MAX_CURVE_COUNT = 4


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Report, Generic[FitType]):
    """The fits of the candidate models, best first. Index it by rank, from 0, or by model name."""

    criterion: str
    fits: dict[str, FitType]
    scores: dict[str, float]
    """Model name -> the criterion, summed over the samples if there are several."""
    distances: dict[str, float]
    """Model name -> the Kolmogorov distance between the data and the fitted model."""
    left_out: dict[str, str]
    """Model name -> the reason why it is not ranked."""
    has_rounded_fits: bool = False
    """Whether the data are integers and each pdf is fitted to the intervals (x - 1/2, x + 1/2]."""

    @overload
    def __getitem__(self, key: int | str) -> FitType: ...

    @overload
    def __getitem__(self, key: slice) -> list[FitType]: ...

    def __getitem__(self, key: int | slice | str) -> FitType | list[FitType]:
        return self.fits[key] if isinstance(key, str) else list(self)[key]

    def __iter__(self) -> Iterator[FitType]:
        return iter(self.fits.values())

    def __len__(self) -> int:
        return len(self.fits)

    def build_document(self) -> Derivation:
        sections = [Section("Ranking", tuple(self._build_ranking_steps()))]
        names_by_reason = defaultdict(list)
        for name, reason in self.left_out.items():
            names_by_reason[reason].append(name)
        if exclusion_steps := tuple(
            build_step(f"{', '.join(names)}: {reason}.")
            for reason, names in names_by_reason.items()
        ):
            sections.append(Section("Left out", exclusion_steps))
        return Derivation(f"Models ranked by {self._criterion_label}", sections)

    def to_records(self) -> list[dict[str, Any]]:
        """Return a dict for each ranked model, with the columns of `to_frame` as its keys."""
        return [
            {
                "model": name,
                self.criterion: self.scores[name],
                "delta": self.scores[name] - min(self.scores.values()),
                "loglik": float(np.sum(fit.loglik)),
                "ks": self.distances[name],
                "status": fit.status,
                "params": fit.params,
            }
            for name, fit in self.fits.items()
        ]

    def to_frame(self) -> "DataFrame":
        """Return a pandas data frame with a row for each ranked model."""
        return import_optional("pandas").DataFrame(self.to_records())

    def plot(self) -> "Figure":
        """Return a Matplotlib figure of the criterion, and of the best fits' errors in the cdf."""
        figure, (bar_axes, curve_axes) = import_optional("matplotlib.pyplot").subplots(
            1, 2, figsize=(10, 4.2), layout="constrained"
        )
        records = self.to_records()[:_MAX_BAR_COUNT]
        names, positions = [record["model"] for record in records], range(len(records))
        bar_axes.barh(positions, [record["delta"] for record in records])
        bar_axes.set_yticks(positions, names, parse_math=False)
        bar_axes.set_xlabel(f"{self._criterion_label}, less the best")
        bar_axes.invert_yaxis()
        curve_axes.axhline(0, color="0.6", linewidth=0.8)
        curve_axes.set(xlabel="fitted probability", ylabel="observed less fitted", xlim=(0, 1))
        if names := [
            name for name in names[:_MAX_CURVE_COUNT] if np.isfinite(self.distances[name])
        ]:
            curves = (compute_pp_curve(self.fits[name]) for name in names)
            lines = [
                curve_axes.plot(fitted, observed - fitted, linewidth=1)[0]
                for fitted, observed in curves
            ]
            legend = figure.legend(lines, names, loc="outside upper right", ncols=4, frameon=False)
            for text in legend.get_texts():
                text.set_parse_math(False)
        return cast("Figure", figure)

    @property
    def _criterion_label(self) -> str:
        is_message_length = self.criterion not in ("aic", "bic")
        return f"{self.criterion} length" if is_message_length else self.criterion.upper()

    def _build_ranking_steps(self) -> Iterator[Step]:
        boundary_names = {
            name
            for name, fit in self.fits.items()
            if np.any(fit.status == STATUS_LABELS[Status.BOUNDARY])
        }
        header = ("model", self._criterion_label, "Δ", "log-lik.", "KS", "estimates")
        rows = tuple(
            (
                record["model"] + "*" * (record["model"] in boundary_names),
                f"{record[self.criterion]:.2f}",
                f"{record['delta']:.2f}",
                f"{record['loglik']:.2f}",
                f"{record['ks']:.3f}",
                ", ".join(
                    f"{name} = {value:.4g}"
                    for name, value in record["params"].items()
                    if not np.ndim(value)
                ),
            )
            for record in self.to_records()
        )
        yield build_step(
            "Δ is the excess over the best, and KS is the Kolmogorov distance from the data.",
            Table(header, rows),
        )
        if self.has_rounded_fits:
            yield build_step(
                "The data are integers, so a pdf is fitted and scored by the probability that it"
                " gives to the unit interval around each value."
            )
        if boundary_names:
            yield build_step(
                "A star marks an estimate on a boundary, where the criterion is only a guide."
            )
