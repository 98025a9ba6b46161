"""The numbers that a fit returns to the user."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from symmle.numerics.batch_operations import Value
from symmle.runtime.inference.fit_record import FitRecord
from symmle.runtime.inference.intervals import (
    DEFAULT_RESAMPLE_COUNT,
    ConfidenceInterval,
    TransformedEstimate,
    compute_confidence_intervals,
)
from symmle.runtime.inference.quantity import ParameterQuantity, Quantity
from symmle.runtime.optimize.status import STATUS_LABELS


@dataclass(eq=False, init=False)
class Result:
    """Floats for one sample, and arrays for many, with NaN where `status` names a failure.

    The attributes are copies of the numbers in `record`, so a caller may change them.
    `quantities` are functions of the parameters, which `params` and `stderr` then include.
    """

    method: str
    params: dict[str, Value]
    stderr: dict[str, Value]
    cov: Value = field(repr=False)
    """In the order of `params`, along the last two axes."""
    loglik: Value
    n: Value
    status: Value
    message_length: Value
    region: Any = field(repr=False)

    def __init__(self, record: FitRecord, quantities: Mapping[str, Quantity] | None = None) -> None:
        self.record, self.method = record, record.method
        if record.observations.shape:
            self._copy_arrays(record.observations.shape)
        else:
            self._copy_scalars()
        self.quantities: dict[str, TransformedEstimate] = {}
        for name, quantity in quantities.items() if quantities else ():
            self.quantities[name] = transformed = TransformedEstimate(record, quantity)
            self.params[name], self.stderr[name] = transformed.value, transformed.stderr

    def conf_int(
        self,
        level: float = 0.95,
        method: str | None = None,
        *,
        rng: Any = None,
        reps: int = DEFAULT_RESAMPLE_COUNT,
    ) -> dict[str, ConfidenceInterval]:
        """Return name -> (low, high).

        Parameters
        ----------
        level
            The confidence level.
        method
            ``"profile"``: the values that a likelihood-ratio test would not reject, whichever
            method made the fit. An end may be the domain's boundary, or infinite. ``"wald"``: the
            estimate plus and minus a multiple of its standard error. ``"bootstrap"``: percentiles
            of refits, by the same method, to observations drawn with replacement. The default
            is the profile, or Wald for a fit with sampling weights.
        rng, reps
            The bootstrap's generator or seed, and its number of resamples.
        """
        quantities: dict[str, Quantity] = {
            param.name: ParameterQuantity(i) for i, param in enumerate(self.record.metadata.params)
        }
        quantities |= {name: estimate.quantity for name, estimate in self.quantities.items()}
        options = level, method, rng, reps
        intervals = compute_confidence_intervals(self.record, [*quantities.values()], *options)
        return dict(zip(quantities, intervals, strict=True))

    @property
    def groups(self) -> Value:
        return self.record.observations.groups

    @property
    def aic(self) -> Value:
        count = len(self.record.metadata.params)
        return 2 * count - 2 * self.loglik if self.method == "mle" else None

    @property
    def bic(self) -> Value:
        if self.method != "mle":
            return None
        log_n = np.log(np.where(self.n, self.n, np.nan))
        return len(self.record.metadata.params) * log_n - 2 * self.loglik

    def _copy_scalars(self) -> None:
        estimate, n = self.record.estimate, float(self.record.n)
        self.params, self.stderr = {}, {}
        for i, param in enumerate(self.record.metadata.params):
            self.params[param.name], variance = float(estimate.params[i]), estimate.cov[i][i]
            self.stderr[param.name] = math.sqrt(variance) if variance >= 0 else math.nan
        self.cov = np.array(estimate.cov, float) if self.params else np.empty((0, 0))
        self.loglik, self.n = float(estimate.loglik), int(n) if n.is_integer() else n
        self.status, self.region = STATUS_LABELS[estimate.status], estimate.region
        length = estimate.message_length
        self.message_length = None if length is None else float(length)

    @np.errstate(all="ignore")
    def _copy_arrays(self, shape: tuple[int, ...]) -> None:
        record, estimate, reshape = self.record, self.record.estimate, self.record.reshape_to_result
        names, n = [param.name for param in record.metadata.params], record.n
        self.params = dict(zip(names, map(reshape, estimate.params), strict=True))
        self.stderr = {name: reshape(np.sqrt(estimate.cov[i][i])) for i, name in enumerate(names)}
        self.cov = np.moveaxis(np.array(estimate.cov), -1, 0).reshape(*shape, *[len(names)] * 2)
        self.loglik = reshape(estimate.loglik)
        self.n = reshape(n.astype(int) if (n == np.floor(n)).all() else n)
        self.status = np.array(STATUS_LABELS)[estimate.status].reshape(shape)
        self.message_length, self.region = (
            None if values is None else reshape(values)
            for values in (estimate.message_length, estimate.region)
        )
