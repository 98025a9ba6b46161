"""Confidence intervals for parameters and for functions of them: the choice of method, and Wald."""

import numbers
import warnings
from enum import Enum

import numpy as np
import scipy.special

from symmle.numerics.array_types import BoolArray, FloatArray
from symmle.numerics.batch_operations import Value
from symmle.runtime.inference.bootstrap import Seed, compute_bootstrap_intervals
from symmle.runtime.inference.fit_record import FitRecord
from symmle.runtime.inference.profile_interval import LikelihoodRegion, compute_profile_intervals
from symmle.runtime.inference.quantity import Quantity
from symmle.runtime.optimize.diagnostics import join_words

ConfidenceInterval = tuple[Value, Value]
"""The lower and the upper endpoint."""

DEFAULT_RESAMPLE_COUNT = 2000
"""Leaves 50 resamples beyond each endpoint of a 95% bootstrap interval."""


class IntervalMethod(Enum):
    """The values of the `method` argument of `conf_int`."""

    PROFILE = "profile"
    WALD = "wald"
    BOOTSTRAP = "bootstrap"


def compute_confidence_intervals(
    record: FitRecord,
    quantities: list[Quantity],
    level: float,
    method: str | None,
    rng: Seed,
    reps: int,
) -> list[ConfidenceInterval]:
    """Return an interval for each quantity. The last four arguments are those of `conf_int`."""
    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    interval_method = _parse_interval_method(record, method)
    if not (isinstance(reps, numbers.Integral) and reps > 0):
        raise ValueError(f"reps must be a positive integer, not {reps!r}")
    if not quantities:
        return []
    z_score = -scipy.special.ndtri((1 - level) / 2)
    with np.errstate(all="ignore"):
        if interval_method is IntervalMethod.PROFILE:
            endpoints = _compute_profile_endpoints(record, quantities, z_score)
            _warn_of_missing_endpoints(record, endpoints)
        else:
            is_nonregular = np.zeros((len(quantities), 2, len(record.loglik)), bool)
            if record.kernels.plan.uses_support_constraints and record.method == "mle":
                is_nonregular |= _detect_nonregular(record, quantities, interval_method)[:, None]
            if is_nonregular.all():
                endpoints = np.full(is_nonregular.shape, np.nan)
            elif interval_method is IntervalMethod.BOOTSTRAP:
                endpoints = compute_bootstrap_intervals(record, quantities, level, reps, rng)
            else:
                endpoints = _compute_wald_endpoints(record, quantities, z_score)
            endpoints = np.where(is_nonregular, np.nan, endpoints)
    return [
        (record.reshape_to_result(lower), record.reshape_to_result(upper))
        for lower, upper in endpoints
    ]


class TransformedEstimate:
    """A function of the parameters at the estimates: floats for one sample, and arrays for many.

    `value` is the plug-in estimate, and `stderr` its standard error by the delta method.
    """

    def __init__(self, record: FitRecord, quantity: Quantity) -> None:
        self.record, self.quantity = record, quantity
        with np.errstate(all="ignore"):
            self.value, self.stderr = map(
                record.reshape_to_result, _estimate_quantity(record, quantity)
            )

    def conf_int(
        self,
        level: float = 0.95,
        method: str | None = None,
        *,
        rng: Seed = None,
        reps: int = DEFAULT_RESAMPLE_COUNT,
    ) -> ConfidenceInterval:
        """Return (low, high). The arguments are those of a fit's `conf_int`."""
        quantities = [self.quantity]
        return compute_confidence_intervals(self.record, quantities, level, method, rng, reps)[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(value={self.value!r}, stderr={self.stderr!r})"


def _parse_interval_method(record: FitRecord, method: str | None) -> IntervalMethod:
    if method is None:
        is_pseudo_likelihood = record.has_sampling_weights
        return IntervalMethod.WALD if is_pseudo_likelihood else IntervalMethod.PROFILE
    try:
        return IntervalMethod(method)
    except ValueError:
        message = f'method must be "profile", "wald" or "bootstrap", not {method!r}'
        raise ValueError(message) from None


def _estimate_quantity(record: FitRecord, quantity: Quantity) -> tuple[FloatArray, FloatArray]:
    """Return the plug-in estimate and its standard error, for each sample."""
    estimate = quantity.evaluate_at_estimate(record.params, record.theta)
    return estimate, quantity.compute_standard_error(record.params, record.cov)


def _compute_wald_endpoints(record: FitRecord, quantities: list[Quantity], z: float) -> FloatArray:
    """Return the endpoints, of shape (quantity, side, sample), for the normal quantile `z`."""
    estimates = (_estimate_quantity(record, quantity) for quantity in quantities)
    return np.array([(value - z * error, value + z * error) for value, error in estimates])


def _compute_profile_endpoints(
    record: FitRecord, quantities: list[Quantity], z: float
) -> FloatArray:
    """Return the endpoints, of shape (quantity, side, sample), for the normal quantile `z`."""
    endpoints = compute_profile_intervals(record, quantities, np.array([z])).endpoints[:, :, 0]
    for interval, quantity in zip(endpoints, quantities, strict=True):
        if quantity.finite_margin is not None:
            # A profile cannot be followed into or out of a region where the quantity is infinite.
            (margin_interval,) = _compute_profile_endpoints(record, [quantity.finite_margin], z)
            interval[0, np.isinf(quantity.evaluate_points(record.params))] = np.nan
            interval[margin_interval[::-1] <= 0] = np.inf
    return endpoints


def _warn_of_missing_endpoints(record: FitRecord, endpoints: FloatArray) -> None:
    has_estimate = ~np.isnan(record.params).all(axis=0)
    if count := np.isnan(endpoints[..., has_estimate]).sum():
        message = f"the profile likelihood search failed for {count} endpoints, which are NaN"
        warnings.warn(message, RuntimeWarning, stacklevel=4)


def _detect_nonregular(
    record: FitRecord, quantities: list[Quantity], method: IntervalMethod
) -> BoolArray:
    """Return, by quantity and sample, whether a support endpoint sets the estimate. Warn if so."""
    is_nonregular = np.zeros((len(quantities), len(record.loglik)), bool)
    for sample_indices, dataset in record.iterate_datasets():
        region = LikelihoodRegion(record, sample_indices, dataset)
        is_nonregular[:, sample_indices] = [*map(region.is_nonregular, quantities)]
    names = [
        record.metadata.params[quantity.parameter_indices[0]].name
        if quantity.is_parameter
        else "the function"
        for quantity, flags in zip(quantities, is_nonregular, strict=True)
        if flags.any()
    ]
    if names:
        message = (
            f"the {method.value} interval of {join_words(names)} is NaN: the estimate is set by an"
            " end of the support, where neither the normal approximation nor the bootstrap is"
            ' valid; use method="profile"'
        )
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    return is_nonregular
