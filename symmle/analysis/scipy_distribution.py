"""A compiled density as a SciPy distribution."""

from functools import lru_cache
from typing import Any

import numpy as np
import scipy.stats

from symmle.analysis.random_variates import convert_to_integers
from symmle.errors import ModelError
from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Value, Vector
from symmle.runtime.distribution.density import Density
from symmle.runtime.inference.fit_record import FitRecord
from symmle.runtime.kernel_names import KernelName

_TEST_PROBABILITIES = 0.01, 0.5, 0.99
_LOG_DENSITY_TOLERANCE = 1e-6
"""A formula is valid on a boundary if, at these quantiles, it is this close to its limit."""
_SEED_BYTE_COUNT = 16
"""The bytes that seed a `Generator` from SciPy's `random_state`, which may be a `RandomState`."""

_ignore_float_errors = np.errstate(all="ignore")


def build_fitted_distribution(record: FitRecord) -> Any:
    """Return the fitted model as a frozen SciPy distribution, with array arguments for a batch."""
    density, known = record.kernels[KernelName.DISTRIBUTION], record.get_known_values()
    if record.observations.shape and any(np.ndim(value) for value in known):
        raise ModelError(
            "a batch of samples whose known values differ has no common distribution;"
            " fit one sample at a time"
        )
    args = [*map(record.reshape_to_result, _select_parameters(record, density, known)), *known]
    return _build_family(density, len(args), record.metadata.name)(*args)


@_ignore_float_errors
def _select_parameters(record: FitRecord, density: Density, known: Vector) -> FloatArray:
    """Return the estimates, or an adjacent interior point where the formula evaluates 0·log 0."""
    theta = record.theta.copy()
    if (index := np.flatnonzero((abs(record.params - theta) > 0).any(axis=0))).size:
        boundary, interior = ([*point[:, index], *known] for point in (record.params, theta))
        x = density.compute_quantile(np.array(_TEST_PROBABILITIES)[:, None], interior)
        is_equal = np.isclose(
            density.evaluate_log_density(x, boundary),
            density.evaluate_log_density(x, interior),
            atol=_LOG_DENSITY_TOLERANCE,
        )
        index = index[is_equal.reshape(-1, len(index)).all(axis=0)]
        theta[:, index] = record.params[:, index]
    return theta


@lru_cache(maxsize=256)
def _build_family(density: Density, arg_count: int, name: str) -> Any:
    """Return a SciPy distribution with `arg_count` shape arguments.

    `density` is an attribute of a new class, because SciPy instantiates the class again when it
    freezes a distribution.
    """
    discrete, continuous = scipy.stats.rv_discrete, scipy.stats.rv_continuous
    bases = (_DiscreteDensityMixin, discrete) if density.integer else (_DensityMixin, continuous)
    members = {
        "density": density,
        "__reduce__": lambda _: (_build_family, (density, arg_count, name)),
    }
    shapes = ", ".join(f"arg{i}" for i in range(arg_count))
    family = type("FittedModel", bases, members)(name="model", shapes=shapes or None)
    family.name = name
    return family


class _DensityMixin:
    """Overrides of the methods of SciPy's base classes, under SciPy's names.

    The public methods replace those whose generic versions lose accuracy or drop a mass at
    infinity. A frozen distribution calls them with its shape arguments only.
    """

    density: Density

    def _argcheck(self, *args: Value) -> Value:
        return ~np.isnan(sum(args, 0.0))

    @_ignore_float_errors
    def _get_support(self, *args: Value) -> tuple[Value, Value]:
        args = tuple(map(np.asarray, args))
        lower, upper = self.density.ends(*args)
        if self.density.integer:
            lower, upper = np.ceil(lower), np.floor(upper)
        upper = np.where(self.density.log_mass_at_infinity(*args) > -np.inf, np.inf, upper)
        lower, upper, *_ = np.broadcast_arrays(lower, upper, *args)
        return lower[()], upper[()]

    @_ignore_float_errors
    def _logpdf(self, x: Value, *args: Value) -> Value:
        return self.density.evaluate_log_density(x, args)

    def _pdf(self, x: Value, *args: Value) -> Value:
        return np.exp(self._logpdf(x, *args))

    _logpmf, _pmf = _logpdf, _pdf

    @_ignore_float_errors
    def _logcdf(self, x: Value, *args: Value) -> Value:
        return self.density.compute_log_tails(x, args)[0]

    @_ignore_float_errors
    def _logsf(self, x: Value, *args: Value) -> Value:
        return self.density.compute_log_tails(x, args)[1]

    def _cdf(self, x: Value, *args: Value) -> Value:
        return np.exp(self._logcdf(x, *args))

    def _sf(self, x: Value, *args: Value) -> Value:
        return np.exp(self._logsf(x, *args))

    @_ignore_float_errors
    def _ppf(self, p: Value, *args: Value) -> Value:
        return self.density.compute_quantile(p, args)

    @_ignore_float_errors
    def _isf(self, p: Value, *args: Value) -> Value:
        return self.density.compute_quantile(p, args, upper_tail=True)

    @_ignore_float_errors
    def _stats(self, *args: Value) -> tuple[Value, ...]:
        mean, deviation, skewness, kurtosis = self.density.compute_moments(args)
        return mean, deviation**2, skewness, kurtosis

    @_ignore_float_errors
    def std(self, *args: Value) -> Value:
        return self.density.compute_moments(_convert_to_arrays(args))[1][()]

    @_ignore_float_errors
    def moment(self, order: int, *args: Value) -> Value:
        if order < 0 or order % 1:
            raise ValueError(f"order must be a non-negative integer, not {order}")
        return self.density.compute_raw_moment(order, _convert_to_arrays(args))[()]

    @_ignore_float_errors
    def entropy(self, *args: Value) -> Value:
        return self.density.compute_entropy(_convert_to_arrays(args))[()]

    @_ignore_float_errors
    def expect(self, func: Any, args: tuple[Value, ...], *options: Any, **_: Any) -> Value:
        """Return E[func(X)]. `options` are loc, scale if continuous, lb, ub and conditional."""
        lower, upper, is_conditional = options[-3:]
        mean, probability = self.density.compute_partial_mean(
            func or float,
            -np.inf if lower is None else lower,
            np.inf if upper is None else upper,
            _convert_to_arrays(args),
        )
        is_empty = (probability == 0) & self._argcheck(*args)
        return (mean if is_conditional else np.where(is_empty, 0.0, mean * probability))[()]

    def interval(self: Any, confidence: Value, *args: Value) -> tuple[Value, Value]:
        if np.any(np.less(confidence, 0) | np.greater(confidence, 1)):
            raise ValueError(f"confidence must be between 0 and 1, not {confidence}")
        tail = np.subtract(1, confidence) / 2
        return self.ppf(tail, *args), self.isf(tail, *args)

    @_ignore_float_errors
    def _rvs(self, *args: Value, size: Any = None, random_state: Any = None) -> Value:
        return self.density.draw_variates(
            size, args, np.random.default_rng([*random_state.bytes(_SEED_BYTE_COUNT)])
        )


class _DiscreteDensityMixin(_DensityMixin):
    def rvs(self: Any, *args: Value, **options: Any) -> Value:
        """Return variates. SciPy's cast to int64 would corrupt an infinite or huge variate."""
        generic: Any = super(scipy.stats.rv_discrete, self)
        variates = generic.rvs(*args, **options)
        return convert_to_integers(np.asarray(variates))[()]


def _convert_to_arrays(args: tuple[Value, ...]) -> list[Value]:
    return [np.asarray(arg, float)[()] for arg in args]
