"""The result of `compare`: the risks of estimators as tables, a data frame and a plot."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import cycle
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
import sympy as sp

from symmle.analysis.study import Risk, Study
from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Vector
from symmle.render.derivation import Derivation
from symmle.render.optional_dependencies import import_optional
from symmle.render.reports.report import Report
from symmle.steps import Equation, Section, Step, Table, build_equation, build_step

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class Measure(StrEnum):
    """A measure of risk. Its value names its field of `RiskMeasures`."""

    KL = "kl"
    RMS = "rms"
    BIAS = "bias"
    RMSE = "rmse"


class RiskKey(NamedTuple):
    """Identifies one table or panel: a measure, with its parameter for a bias or an RMSE."""

    measure: Measure
    param: sp.Symbol | None = None


_TITLES = {
    Measure.KL: "Kullback-Leibler risk",
    Measure.RMS: "RMS distance",
    Measure.BIAS: "Bias",
    Measure.RMSE: "Root mean squared error",
}
_DESCRIPTIONS = {
    Measure.KL: (
        "The mean divergence of the fitted model from the true one, in nats an observation."
    ),
    Measure.RMS: "The mean, over samples, of the root mean square of the parameters' errors.",
    Measure.BIAS: "The mean error in {param}.",
    Measure.RMSE: "The root of the mean squared error in {param}.",
}
_RMSE_RANGE = 1e-300, 1e300
"""An RMSE is clipped to this range as a divisor, which avoids 0/0 where it is zero."""
_MARKERS = "osD^vP*X"


@dataclass(frozen=True, eq=False, repr=False)
class RiskMeasures:
    """Arrays with an entry per sample size, by method and, for `bias` and `rmse`, by parameter."""

    kl: dict[str, FloatArray]
    rms: dict[str, FloatArray]
    bias: dict[str, dict[str, FloatArray]]
    rmse: dict[str, dict[str, FloatArray]]

    def get_values(self, key: RiskKey) -> dict[str, FloatArray]:
        """Return method -> the values of the risk that `key` identifies."""
        by_method = getattr(self, key.measure)
        return {
            method: values if key.param is None else values[key.param.name]
            for method, values in by_method.items()
        }


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(RiskMeasures, Report):
    """The risks of several estimators at the sample sizes `n`. The means exclude failed fits."""

    n: FloatArray
    failed: dict[str, FloatArray]
    """Method -> the fraction of samples that had no estimate."""
    stderr: RiskMeasures | None
    """Monte Carlo standard errors, which are 0 where a risk is exact; None if all are exact."""
    simulated: FloatArray
    """For each sample size, the number of samples drawn: 0 where the risks are exact sums."""
    study: Study

    @classmethod
    def from_risks(
        cls, study: Study, sizes: Sequence[int], risks: Mapping[int, Mapping[str, Risk]], reps: int
    ) -> "Comparison":
        """Return the comparison of the estimators in `study`.

        Parameters
        ----------
        sizes
            The sample sizes, in the order in which they are reported.
        risks
            Sample size -> method -> its mean losses.
        reps
            The number of samples in each simulation.
        """
        names = [param.name for param in study.declaration.params]
        means, stderrs, failed = {}, {}, {}
        for method in study.estimators:
            method_risks = [risks[n][method] for n in sizes]
            failed[method] = np.array([risk.failure_probability for risk in method_risks])
            means[method] = mean = np.transpose([risk.means for risk in method_risks])
            stderrs[method] = stderr = np.transpose(
                [
                    np.zeros(len(mean)) if risk.standard_errors is None else risk.standard_errors
                    for risk in method_risks
                ]
            )
            stderr[~np.isfinite(mean)] = 0
            # The last rows are mean squared errors. The delta method gives their roots' errors.
            mean[-len(names) :] **= 0.5
            stderr[-len(names) :] /= 2 * np.clip(mean[-len(names) :], *_RMSE_RANGE)
        simulated = reps * np.array([risk.standard_errors is not None for risk in method_risks])
        return cls(
            **vars(_split_measures(means, names)),
            n=np.array(sizes),
            failed=failed,
            stderr=_split_measures(stderrs, names) if simulated.any() else None,
            simulated=simulated,
            study=study,
        )

    def build_document(self) -> Derivation:
        sections = [Section("The study", tuple(self._describe_study()))]
        for measure, title in _TITLES.items():
            steps = (
                build_step(_DESCRIPTIONS[measure], self._build_table(key), param=key.param)
                for key in self._list_keys()
                if key.measure is measure
            )
            sections.append(Section(title, tuple(steps)))
        name = self.study.declaration.name
        return Derivation(f"Risks in the model “{name}”" if name else "Risks", sections)

    def to_frame(self) -> "DataFrame":
        """Return a pandas data frame with a row for each method and sample size."""
        values_by_label = {}
        for key in self._list_keys():
            label = key.measure.value + ("" if key.param is None else f"_{key.param}")
            values_by_label[label] = self.get_values(key)
            if self.stderr:
                values_by_label[f"{label}_stderr"] = self.stderr.get_values(key)
        values_by_label["failed"] = self.failed
        methods = list(self.kl)
        columns = {"method": np.repeat(methods, len(self.n)), "n": np.tile(self.n, len(methods))}
        for label, by_method in values_by_label.items():
            columns[label] = np.concatenate(list(by_method.values()))
        return import_optional("pandas").DataFrame(columns)

    def plot(self) -> "Figure":
        """Return a Matplotlib figure of each risk against n, with bars of two standard errors."""
        keys, order = self._list_keys(), np.argsort(self.n)
        figure, axes_grid = import_optional("matplotlib.pyplot").subplots(
            len(keys) // 2, 2, figsize=(9, 1.6 * len(keys)), layout="constrained"
        )
        for axes, key in zip(axes_grid.flat, keys, strict=True):
            for (method, values), marker in zip(self.get_values(key).items(), cycle(_MARKERS)):
                error_bars = None
                if self.stderr:
                    error_bars = 2 * _mask_infinities(self.stderr.get_values(key)[method][order])
                label = method + " (∞ not shown)" * bool(np.isinf(values).any())
                if max_failure_rate := self.failed[method].max():
                    label += f" (up to {100 * max_failure_rate:.3g}% failed)"
                style = {"marker": marker, "markersize": 3.5, "linewidth": 1, "label": label}
                axes.errorbar(self.n[order], _mask_infinities(values[order]), error_bars, **style)
            title = _TITLES[key.measure] + (f" of {key.param}" if key.param else "")
            axes.set_title(title, parse_math=False, fontsize="medium")
            axes.set_xlabel("sample size")
            axes.locator_params("x", integer=True)
        for text in axes_grid.flat[0].legend(frameon=False, fontsize="small").get_texts():
            text.set_parse_math(False)
        return cast("Figure", figure)

    def _list_keys(self) -> list[RiskKey]:
        keys = [RiskKey(Measure.KL), RiskKey(Measure.RMS)]
        for param in self.study.declaration.params:
            keys += [RiskKey(Measure.BIAS, param), RiskKey(Measure.RMSE, param)]
        return keys

    def _describe_study(self) -> Iterator[Step]:
        """Yield the steps that state the true values and how the risks were computed."""
        study, declaration = self.study, self.study.declaration
        if study.true_params is None:
            prior = build_equation(sp.Function("h")(*declaration.params), study.prior.density)
            yield build_step("Risks are averaged over the prior density", prior)
        else:
            true_values = _build_value_equations(declaration.params, study.true_params)
            yield build_step("The true values are {values}.", values=true_values)
        if known_values := _build_value_equations(declaration.known, study.known):
            yield build_step("The known values are {values}.", values=known_values)
        if not self.stderr:
            yield build_step("Each risk is an exact sum over the values of a sufficient statistic.")
            return
        yield build_step(
            "Each risk with a Monte Carlo standard error (±) is a mean over {reps} simulated"
            " samples, the same for every method.",
            reps=int(self.simulated.max()),
        )
        if self._has_infinite_value(self):
            yield build_step(
                "A risk is ∞ if a possible sample has an infinite loss, or if a longer simulation"
                " shows the losses to have a tail with no mean."
            )
        if self._has_infinite_value(self.stderr):
            yield build_step(
                "An error of ∞ marks losses so heavy-tailed that their mean is unreliable:"
                " the risk may be infinite."
            )

    def _has_infinite_value(self, measures: RiskMeasures) -> bool:
        return any(
            np.isinf(values).any()
            for key in self._list_keys()
            for values in measures.get_values(key).values()
        )

    def _build_table(self, key: RiskKey) -> Table:
        header, columns = ["n"], [self.n.tolist()]
        for method, values in self.get_values(key).items():
            header.append(method)
            if self.stderr:
                stderrs = self.stderr.get_values(key)[method]
                header.append("±")
                columns.append(list(map(_round_to_stderr, values, stderrs)))
                columns.append([float(f"{stderr:.2g}") for stderr in stderrs])
            else:
                columns.append(values.tolist())
            if self.failed[method].any():
                header.append("failed")
                columns.append([f"{100 * rate:.3g}%" for rate in self.failed[method]])
        return Table(tuple(header), tuple(zip(*columns, strict=True)))


def _split_measures(arrays: Mapping[str, FloatArray], names: Sequence[str]) -> RiskMeasures:
    """Split each method's array, which has a row per loss, for the parameters called `names`."""

    def select_param_rows(start: int) -> dict[str, dict[str, FloatArray]]:
        return {
            method: dict(zip(names, rows[start:], strict=False)) for method, rows in arrays.items()
        }

    kl, rms = ({method: rows[i] for method, rows in arrays.items()} for i in (0, 1))
    return RiskMeasures(kl, rms, select_param_rows(2), select_param_rows(2 + len(names)))


def _build_value_equations(symbols: Sequence[sp.Symbol], values: Vector) -> tuple[Equation, ...]:
    """Return ``symbol = value`` for each scalar in `values`."""
    return tuple(
        build_equation(symbol, int(value) if value % 1 == 0 else float(value))
        for symbol, value in zip(symbols, values, strict=True)
        if not np.ndim(value)
    )


def _round_to_stderr(value: float, stderr: float) -> float:
    """Round `value` at the second significant digit of `stderr`, if that is finite and positive."""
    if not 0 < stderr < np.inf:
        return value
    return round(float(value), 1 - int(np.floor(np.log10(stderr))))


def _mask_infinities(values: FloatArray) -> FloatArray:
    """Replace infinities by NaN, which Matplotlib does not draw."""
    return np.where(np.isfinite(values), values, np.nan)
