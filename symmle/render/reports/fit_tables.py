"""The tables and notes that describe a fit, as strings. Summaries and derivations share them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from symmle.declaration.declaration import Declaration
from symmle.declaration.priors import resolve_prior
from symmle.method_table import METHOD_TABLE
from symmle.numerics.array_types import BoolArray
from symmle.runtime.data.arguments import WeightType
from symmle.runtime.inference.fit_record import FitRecord
from symmle.runtime.kernel_names import KernelName
from symmle.runtime.optimize.status import STATUS_LABELS, Status
from symmle.runtime.result import Result

Rows = Sequence[Sequence[str]]
"""The cells of a table."""

_MAX_LISTED_SAMPLES, _ABRIDGED_ROW_COUNT = 12, 5
"""A table of more samples lists only this number of rows at each end."""
# Numbers of significant digits. A double represents every integer of 15 digits exactly.
_MIN_ESTIMATE_DIGITS, _MAX_ESTIMATE_DIGITS = 6, 16
_STDERR_DIGITS = 4
_STATISTIC_DIGITS = 7
_INTEGER_DIGITS = 15

_WEIGHT_DESCRIPTIONS: dict[str, str] = {
    WeightType.FREQUENCY: "frequency",
    WeightType.SAMPLING: "sampling (sandwich standard errors; weights scaled to mean 1)",
}
_FAILURE_DESCRIPTIONS = {
    STATUS_LABELS[Status.DIVERGES]: "a parameter diverges without reaching an optimum",
    STATUS_LABELS[Status.UNBOUNDED]: "the objective improves without bound",
    STATUS_LABELS[Status.UNIDENTIFIABLE]: "the parameters are not identifiable",
    STATUS_LABELS[Status.UNDEFINED]: "the objective or the formula has no finite value",
    STATUS_LABELS[Status.IMPRECISE]: "rounding error prevents locating the optimum",
    STATUS_LABELS[Status.EMPTY]: "the sample has no observations",
}


class FitProperty(NamedTuple):
    """A labelled value that describes the fit as a whole, such as its log-likelihood."""

    label: str
    value: str


def build_estimate_table(fit: Result) -> Rows:
    """Return a header and a row per parameter, or a row per sample if `fit` is batched.

    The table is empty for a single sample of a model without parameters.
    """
    record = fit.record
    if record.observations.shape:
        return _build_batch_table(fit)
    rows = [
        [parameter.name, *_format_estimate(record, index, 0)]
        for index, parameter in enumerate(record.metadata.params)
    ]
    return [["parameter", "estimate", "std. error"], *rows] if rows else []


def format_sample_labels(fit: Result, sample_indices: Sequence[int]) -> list[str]:
    """Return the group label, or the position in the result, of each flat sample index."""
    if fit.groups is not None:
        return [str(fit.groups[index]) for index in sample_indices]
    shape = fit.record.observations.shape
    return [", ".join(map(str, np.unravel_index(index, shape))) for index in sample_indices]


def iterate_fit_properties(fit: Result, declaration: Declaration) -> Iterator[FitProperty]:
    """Yield the counts, criteria, status and prior of `fit`, whose model is `declaration`."""
    observations = fit.record.observations
    if observations.shape:
        status_counts = Counter(fit.status.ravel().tolist()).most_common()
        breakdown = ", ".join(f"{count} {status}" for status, count in status_counts)
        yield FitProperty("samples", f"{fit.status.size} ({breakdown})")
    if declaration.variables:
        yield FitProperty("observations", _describe_observations(fit))
    if observations.weight_type is not None:
        yield FitProperty("weights", _WEIGHT_DESCRIPTIONS[observations.weight_type])
    if not observations.shape:
        criteria = {"log-likelihood": fit.record.loglik[0], "AIC": fit.aic}
        criteria["BIC"] = fit.bic if declaration.variables else None
        for label, value in criteria.items():
            if value is not None:
                yield FitProperty(label, _format_number(value, _STATISTIC_DIGITS))
        if fit.message_length is not None:
            length = _format_number(fit.message_length, _STATISTIC_DIGITS)
            yield FitProperty("message length", f"{length} nats")
        if fit.region is not None:
            endpoints = np.reshape(fit.region, (-1, 2))
            intervals = (f"[{lower:.6g}, {upper:.6g}]" for lower, upper in endpoints)
            yield FitProperty("coding region", ", ".join(intervals))
        yield FitProperty("status", fit.status)
    if fit.method in METHOD_TABLE and METHOD_TABLE[fit.method].uses_prior:
        prior = resolve_prior(declaration)
        origin = "default, " if prior.is_default else ""
        propriety = "proper" if prior.is_proper else "improper: no message length"
        yield FitProperty("prior", f"{prior.density} ({origin}{propriety})")


def iterate_fit_notes(fit: Result) -> Iterator[str]:
    """Yield a sentence for each missing standard error and for each kind of failure."""
    record = fit.record
    for index, parameter in enumerate(record.metadata.params):
        is_missing = np.isnan(record.cov[index, index]) & ~np.isnan(record.params[index])
        if is_missing.any():
            scope = f" in {is_missing.sum()} of the samples" if record.observations.shape else ""
            reason = _explain_missing_stderr(fit, index, is_missing)
            yield f"{parameter.name} has no standard error{scope}: {reason}."
    for status, count in Counter(np.ravel(fit.status).tolist()).items():
        if reason := _FAILURE_DESCRIPTIONS.get(status, ""):
            yield f"No estimate for {count} of the samples ({status}): {reason}."


def _explain_missing_stderr(fit: Result, param_index: int, is_missing: BoolArray) -> str:
    """Return why a parameter has no standard error in the samples that `is_missing` selects."""
    if fit.method == KernelName.CUSTOM_ESTIMATOR:
        return 'no formula is assumed for it; use conf_int(method="bootstrap")'
    if fit.record.metadata.params[param_index].integer:
        return "it is an integer; use conf_int()"
    if (np.ravel(fit.status)[is_missing] == STATUS_LABELS[Status.BOUNDARY]).all():
        return "the estimate is on the boundary, where the usual one is invalid; use conf_int()"
    if param_index in fit.record.kernels.plan.kink_indices and fit.method == "mle":
        return "the likelihood has a kink and no expected information; use conf_int()"
    return "the information is singular or does not exist at the estimate"


def _build_batch_table(fit: Result) -> Rows:
    record = fit.record
    sample_count = len(record.loglik)
    sample_indices = list(range(sample_count))
    if is_abridged := sample_count > _MAX_LISTED_SAMPLES:
        del sample_indices[_ABRIDGED_ROW_COUNT:-_ABRIDGED_ROW_COUNT]
    header = ["sample" if fit.groups is None else "group", "n"]
    header += [cell for param in record.metadata.params for cell in (param.name, "std. error")]
    header += ["log-likelihood", "status"]
    rows = []
    for index, label in zip(sample_indices, format_sample_labels(fit, sample_indices), strict=True):
        row = [label, _format_count(fit.n.flat[index])]
        for param_index in range(len(record.params)):
            row += _format_estimate(record, param_index, index)
        loglik = _format_number(record.loglik[index], _STATISTIC_DIGITS)
        rows.append([*row, loglik, str(fit.status.flat[index])])
    if is_abridged:
        rows.insert(_ABRIDGED_ROW_COUNT, ["..."] * len(header))
    return [header, *rows]


def _describe_observations(fit: Result) -> str:
    """Return the number of observations, and how many are exact, censored and left-truncated."""
    observations, total = fit.record.observations, np.sum(fit.n)
    is_complete = not (observations.is_censored or observations.is_left_truncated)
    counts = Counter(exact=total) if is_complete else _count_observation_kinds(fit.record)
    truncated_count, exact_count = counts.pop("left-truncated", 0), counts.pop("exact", 0)
    censored = [f"{_format_count(count)} {kind}" for kind, count in counts.items() if count]
    breakdown = ", ".join([f"{_format_count(exact_count)} exact", *(censored or ["0 censored"])])
    if truncated_count:
        breakdown += f"; {_format_count(truncated_count)} left-truncated"
    return f"{_format_count(total)} ({breakdown})"


def _count_observation_kinds(record: FitRecord) -> Counter[str]:
    """Return the weighted count of each kind of observation of one variable, over all samples."""
    counts: Counter[str] = Counter()
    variable, upper_index = record.metadata.variables[0], 1 + len(record.metadata.known)
    exclusive_lower = variable.lower - variable.integer
    with np.errstate(all="ignore"):
        for _, dataset in record.iterate_datasets():
            columns, weights = dataset.table.columns, dataset.table.weights_or_ones
            if record.observations.weight_type == WeightType.SAMPLING:
                weights = weights > 0
            x, upper = columns[0], columns[upper_index if dataset.is_censored else 0]
            is_exact = x == upper
            is_right_censored = (x < upper) & (upper >= variable.supremum)
            is_left_censored = ~is_exact & ~is_right_censored & (x <= exclusive_lower)
            masks = {
                "exact": is_exact,
                "right-censored": is_right_censored,
                "left-censored": is_left_censored,
                "interval-censored": ~(is_exact | is_right_censored | is_left_censored),
            }
            if dataset.is_left_truncated:
                masks["left-truncated"] = columns[-1] > exclusive_lower
            counts.update({kind: weights[mask].sum() for kind, mask in masks.items()})
    return counts


def _format_estimate(record: FitRecord, param_index: int, sample_index: int) -> list[str]:
    """Return an estimate, to at least the second digit of its standard error, and that error."""
    value = record.params[param_index, sample_index]
    stderr = record.stderr[param_index, sample_index]
    if record.metadata.params[param_index].integer:
        digit_count = _INTEGER_DIGITS
    else:
        required_digits = np.log10(abs(value) / stderr) + 3 if stderr > 0 and value else 0
        digit_count = int(np.clip(required_digits, _MIN_ESTIMATE_DIGITS, _MAX_ESTIMATE_DIGITS))
    return [_format_number(value, digit_count), _format_number(stderr, _STDERR_DIGITS)]


def _format_count(count: float) -> str:
    is_integer = float(count).is_integer()
    return _format_number(count, _INTEGER_DIGITS if is_integer else _STATISTIC_DIGITS)


def _format_number(value: float, digit_count: int) -> str:
    # Adding 0.0 converts -0.0 to 0.0.
    return "NaN" if np.isnan(value) else f"{value + 0.0:.{digit_count}g}"
