"""One observation's distribution: by closed forms where they are accurate, else by quadrature."""

from collections.abc import Callable
from typing import Any

import numpy as np

from symmle.numerics.batch_operations import EPSILON, Value, Vector
from symmle.numerics.limits import estimate_limit
from symmle.numerics.quadrature.adaptive import (
    compute_expectations,
    compute_log_integral,
    integrate_subintervals,
    split_at_breakpoints,
)
from symmle.numerics.random_variates.univariate import (
    clip_to_support,
    draw_variates,
    estimate_quantiles,
    invert_cdf,
)
from symmle.numerics.special.log_space import log1mexp

_LOG_HALF = np.log(0.5)
_TAIL_CHECK_FRACTION = 1e-7
"""The step of `_verify_tail`, relative to the tail's length scale: the trapezoid rule is exact."""
_TAIL_CHECK_TOLERANCE = 3e-13
"""The largest relative error at which a closed-form tail is used."""
_MAX_TAIL_ROUNDING = 1e-10
"""If rounding x changes a tail by more than this, the tail's closed form cannot be verified."""
_FLAT_DENSITY_TOLERANCE = 0.01
"""A log-density that changes by less over a tail is insensitive to the rounding of the nodes."""
_LOG_SMALLEST_WEIGHT = -700
"""A smaller weight underflows."""
_SUMMATION_RANGE, _QUADRATURE_RANGE = 1e6, 1e200
"""The distances from 0 beyond which the nodes of a sum, and of an integral, miss a heavy tail."""
_MIN_LIMIT_STEP = 1e-200
_SAMPLING_MASS_TOLERANCE, _ENTROPY_MASS_TOLERANCE = 0.01, 1e-4
"""The largest errors in the log of the total mass at which a mesh is used for these purposes."""
_FLAT_PMF_TOLERANCE = 1e-5
"""If the log-pmf changes by less from x to x + 1, its sum equals the midpoint integral."""
_POWER_LAW_RATIO, _POWER_LAW_TOLERANCE = 256, 1e-9
"""A tail is a power law if its log-density is linear in log x at points with this ratio."""


class Density:
    """The distribution of a single variable. Generated code defines a subclass for each model.

    `args` are the parameters, then the known values. All arguments broadcast.

    A defective distribution has the remaining probability mass at +infinity.
    """

    integer = False
    log_density: Callable[..., Value]
    """(x, *args), inside the support."""
    ends: Callable[..., Vector]
    """(*args) -> the lower and upper end of the support."""
    breaks: Callable[..., Vector]
    """(*args) -> the points at which the formula changes."""
    log_cdf: Callable[..., Value] | None = None
    log_survival: Callable[..., Value] | None = None
    """(x, *args), inside the support. A closed form may cancel, so each value is verified."""
    inverse_cdf: Callable[..., Value] | None = None
    inverse_survival: Callable[..., Value] | None = None
    """(probability, *args). The value is the first iterate of a Newton solver."""

    def log_mass_at_infinity(self, *args: Value) -> Value:
        return -np.inf

    def evaluate_log_density(self, x: Value, args: Vector) -> Value:
        """Return the log-density at `x`: its limit at an end of the support, and -inf outside."""
        lower, upper = self.ends(*args)
        is_outside = (x < lower) | (x > upper) | np.isinf(x) | self.integer & (x > np.floor(x))
        value = self.log_density(x, *args)
        # At an end of the support the formula may evaluate to 0·∞: take the limit.
        is_singular = np.isnan(value) & ((x == lower) | (x == upper)) & (not self.integer)
        if np.any(is_singular):
            step = np.where(x == lower, 1, -1) * np.maximum(np.spacing(abs(x)), _MIN_LIMIT_STEP)
            near, far = self.log_density(x + step, *args), self.log_density(x + 2 * step, *args)
            value = np.where(is_singular, estimate_limit(near, far), value)
        return np.where(is_outside, -np.inf, value)

    def integrate_log_probability(
        self, lower_limit: Value, upper_limit: Value, args: Vector
    ) -> Value:
        """Return log P(lower_limit < X ≤ upper_limit), by quadrature."""
        limits = self.get_quadrature_range(args)
        limits["lower"] = np.maximum(
            np.floor(lower_limit) + 1 if self.integer else lower_limit, limits["lower"]
        )
        limits["upper"] = np.minimum(upper_limit, limits["upper"])
        log_finite = compute_log_integral(self.log_density, args=args, **limits)
        has_infinity = (upper_limit == np.inf) & (lower_limit < np.inf)
        log_infinite = np.where(has_infinity, self.log_mass_at_infinity(*args), -np.inf)
        return np.logaddexp(log_finite, log_infinite)

    def compute_log_tails(self, x: Value, args: Vector) -> tuple[Value, Value]:
        """Return log P(X ≤ x) and log P(X > x), each to full relative accuracy."""
        shape, (x, *args) = flatten_arguments([x, *args])
        x = np.full(np.prod(shape, dtype=int), np.floor(x) if self.integer else x)
        lower, upper = self.ends(*args)
        log_infinite = self.log_mass_at_infinity(*args)
        is_below, is_above = x < lower if self.integer else x <= lower, x >= upper
        is_below = is_below | (x == -np.inf)
        tails = np.empty((2, len(x)))
        tails[0] = np.where(is_below, -np.inf, np.where(x == np.inf, 0.0, log1mexp(log_infinite)))
        tails[1] = np.where(is_below, 0.0, np.where(x == np.inf, -np.inf, log_infinite))
        if (index := np.flatnonzero(~(is_below | is_above))).size:
            tails[:, index] = self._compute_interior_tails(x[index], select_rows(args, index))
        return tails[0].reshape(shape)[()], tails[1].reshape(shape)[()]

    def compute_quantile(self, p: Value, args: Vector, upper_tail: bool = False) -> Value:
        """Return the least x at which the cdf reaches `p`, or the `upper_tail` falls to it."""
        p = np.asarray(p, float)
        cdf, survival = (1 - p, p) if upper_tail else (p, 1 - p)
        lower, upper = self.ends(*args)
        log_infinite = self.log_mass_at_infinity(*args)
        finite_mass = -np.expm1(log_infinite)
        is_infinite = np.where(cdf < 0.5, cdf > finite_mass, np.log(survival) < log_infinite)
        is_infinite = is_infinite | (upper == np.inf) & (np.log(survival) == log_infinite)
        start: Value = np.nan
        if self.inverse_cdf and self.inverse_survival:
            lower_quantile, upper_quantile = (
                self.inverse_cdf(cdf, *args),
                self.inverse_survival(survival, *args),
            )
            start = np.where(cdf > 0.5, upper_quantile, lower_quantile)
        is_usable = (lower < start) & (start < upper)
        if not np.all(is_usable | is_infinite):
            estimate = estimate_quantiles(
                self.log_density, cdf / finite_mass, args=args, **self.get_quadrature_range(args)
            )
            start = np.where(is_usable, start, estimate)
        if self.integer and not upper_tail:  # A cdf near 1 is rounded to this resolution.
            survival = np.where(survival > 0, survival + EPSILON / 4, survival)

        def compute_log_tail(x: Value, is_upper: Value) -> Value:
            log_cdf, log_survival = self.compute_log_tails(x, args)
            return np.where(is_upper, log_survival, log_cdf)

        def log_density(x: Value) -> Value:
            return self.log_density(x, *args)

        cdf = np.where(is_infinite, np.nan, cdf)
        x = invert_cdf(
            compute_log_tail, log_density, cdf, survival, start, lower, upper, self.integer
        )
        return np.where(is_infinite, np.inf, x)[()]

    def draw_variates(
        self,
        size: int | tuple[int, ...],
        args: Vector,
        rng: np.random.Generator,
        formula_args: Vector | None = None,
    ) -> Value:
        """Return variates of shape `size`. `formula_args` stand in for singular `args`."""
        formula_args = formula_args or args
        if (self.log_cdf or self.log_survival) and self.exceeds_quadrature_range(formula_args):
            variates = self.compute_quantile(1 - rng.random(size), formula_args, upper_tail=True)
            lower, upper = self.ends(*args)
            inside = clip_to_support(variates, lower, upper, self.integer)
            return np.where(np.isinf(variates), variates, inside)
        variates = draw_variates(
            self.log_density, size, args=formula_args, rng=rng, **self.get_quadrature_range(args)
        )
        if np.any(probability := np.exp(self.log_mass_at_infinity(*args))):
            return np.where(rng.random(size) < probability, np.inf, variates)
        return variates

    def exceeds_quadrature_range(self, args: Vector) -> bool:
        """Return whether the quadrature's mesh misses mass, at a few of the rows of `args`."""
        _, rows = flatten_arguments(args)
        rows = [row[:: max(len(row) // 8, 1)] if np.ndim(row) else row for row in rows]
        return not np.all(
            abs(self.integrate_log_probability(-np.inf, np.inf, rows)) < _SAMPLING_MASS_TOLERANCE
        )

    def compute_moments(self, args: Vector) -> tuple[Value, Value, Value, Value]:
        """Return the mean, standard deviation, skewness and excess kurtosis; NaN if divergent."""
        median, width = self._estimate_location_and_scale(args)
        log_scale, first = self._integrate_power(1, median, width, args)
        mean = median + np.exp(log_scale) * first
        orders = np.arange(1, 5).reshape(4, *[1] * np.ndim(mean))
        log_scales, moments = self._integrate_power(orders, mean, width, args)
        log_unit = (log_scales[1] + np.log(moments[1])) / 2
        # The first moment about the mean is its rounding error.
        offset, _, third, fourth = moments * np.exp(log_scales - orders * log_unit)
        variance = 1 - offset**2
        skewness = (third - 3 * offset + 2 * offset**3) / variance**1.5
        kurtosis = (fourth - 4 * offset * third + 6 * offset**2 - 3 * offset**4) / variance**2
        deviation = np.where(
            log_unit == -np.inf, 0 * abs(mean), np.exp(log_unit) * np.sqrt(variance)
        )
        is_defective = self.log_mass_at_infinity(*args) > -np.inf
        return (
            np.where(is_defective, np.inf, mean),
            np.where(is_defective, np.inf, deviation),
            np.where(is_defective, np.nan, skewness),
            np.where(is_defective, np.nan, kurtosis - 3),
        )

    def compute_raw_moment(self, order: int, args: Vector) -> Value:
        if order == 0:
            return np.ones(np.broadcast_shapes(*map(np.shape, args)))
        median, width = self._estimate_location_and_scale(args)
        log_scale, moment = self._integrate_power(order, 0.0, np.hypot(median, width), args)
        is_defective = self.log_mass_at_infinity(*args) > -np.inf
        return np.where(is_defective, np.inf, np.exp(log_scale) * moment)

    def compute_entropy(self, args: Vector) -> Value:
        """Return the entropy in nats. A mass q at infinity contributes -q log q."""
        (mean,) = compute_expectations(
            self.log_density,
            lambda *at: [-self.log_density(*at)],
            args=args,
            **self.get_quadrature_range(args),
        )
        log_infinite = self.log_mass_at_infinity(*args)
        at_infinity = np.where(log_infinite > -np.inf, np.exp(log_infinite) * log_infinite, 0)
        is_resolved = (
            abs(self.integrate_log_probability(-np.inf, np.inf, args)) < _ENTROPY_MASS_TOLERANCE
        )
        return np.where(is_resolved, -np.expm1(log_infinite) * mean - at_infinity, np.nan)[()]

    def compute_partial_mean(
        self, function: Callable[[Value], Value], low: float, high: float, args: Vector
    ) -> tuple[Value, Value]:
        """Return the mean of a scalar `function` given low ≤ X ≤ high, and that probability."""
        limits = self.get_quadrature_range(args)
        limits["lower"] = np.maximum(low, limits["lower"])
        limits["upper"] = np.minimum(high, limits["upper"])
        log_finite = compute_log_integral(self.log_density, args=args, **limits)

        def evaluate_function(x: Value, *values: Value) -> list[Value]:
            # The function may overflow, or raise, where its weight is negligible.
            log_weight = self.log_density(x, *values[:-1]) + np.log(abs(x) + self.integer)
            log_weight = log_weight - values[-1]
            is_relevant = np.broadcast_to(log_weight > _LOG_SMALLEST_WEIGHT, x.shape)
            result = np.zeros(x.shape)
            result[is_relevant] = [function(point) for point in x[is_relevant]]
            return [result]

        (mean,) = compute_expectations(
            lambda x, *values: self.log_density(x, *values[:-1]),
            evaluate_function,
            args=(*args, log_finite),
            **limits,
        )
        log_infinite = self.log_mass_at_infinity(*args) if high == np.inf else -np.inf
        log_total = np.logaddexp(log_finite, log_infinite)
        if np.any(log_infinite > -np.inf):
            share, limit = np.exp(log_infinite - log_total), function(np.float64(np.inf))
            mean = np.where(share < 1, (1 - share) * mean, 0) + np.where(share, share * limit, 0)
        return mean, np.exp(log_total)

    def get_quadrature_range(self, args: Vector) -> dict[str, Value]:
        """Return the support, as keyword arguments of the quadrature functions."""
        lower, upper = self.ends(*args)
        return {
            "lower": lower,
            "upper": upper,
            "integer": self.integer,
            "breaks": self.breaks(*args),
        }

    def _estimate_location_and_scale(self, args: Vector) -> tuple[Value, Value]:
        levels = np.reshape([0.1, 0.5, 0.9], (3, *[1] * max(map(np.ndim, args), default=0)))
        low, median, high = estimate_quantiles(
            self.log_density, levels, args=args, **self.get_quadrature_range(args)
        )
        return median, np.where(high > low, high - low, 1.0)

    def _integrate_power(
        self, order: Value, centre: Value, width: Value, args: Vector
    ) -> tuple[Value, Value]:
        """Return (s, m) with E(X - centre)^order = m·exp(s), given that X is finite."""

        def compute_terms(
            x: Value, order: Value, centre: Value, width: Value, *model_args: Value
        ) -> Any:
            # The power's magnitude goes into the log-weight, where it cannot overflow.
            radius = np.hypot(x - centre, width)
            log_weight = self.log_density(x, *model_args) + order * np.log(radius)
            return log_weight, [((x - centre) / radius) ** order]

        limits = self.get_quadrature_range(args)
        ranges = split_at_breakpoints(compute_terms, args=(order, centre, width, *args), **limits)
        log_scale, (moment,) = integrate_subintervals(ranges, self.integer)
        return log_scale - compute_log_integral(self.log_density, args=args, **limits), moment

    def _compute_interior_tails(self, x: Value, args: Vector) -> Value:
        """The smaller tail is computed, and the larger one is its complement."""
        closed_survival = self._evaluate_closed_tail(x, args, 1)
        tails = np.full((2, len(x)), np.nan)
        is_upper_smaller = closed_survival < _LOG_HALF
        for sides in is_upper_smaller, ~is_upper_smaller:
            for side in 0, 1:
                is_pending = ~(np.fmin(*tails) <= _LOG_HALF) & (sides == side) & (x == x)
                if (index := np.flatnonzero(is_pending)).size:
                    rows = select_rows(args, index)
                    tails[side, index] = self._compute_tail(x[index], rows, side)
        is_upper = tails[1] < np.fmin(tails[0], np.inf)
        smaller = np.minimum(np.where(is_upper, tails[1], tails[0]), 0)
        return np.where([~is_upper, is_upper], smaller, log1mexp(smaller))

    def _compute_tail(self, x: Value, args: Vector, side: int) -> Value:
        """Return the log of the lower (`side` 0) or upper tail, by its closed form if accurate."""
        tail = self._evaluate_closed_tail(x, args, side)
        if (index := np.flatnonzero(~self._verify_tail(x, args, side, tail))).size:
            numeric = self._integrate_tail(x[index], select_rows(args, index), side)
            tail[index] = np.where(np.isnan(numeric), tail[index], numeric)
        return tail

    def _integrate_tail(self, x: Value, args: Vector, side: int) -> Value:
        tail = (
            self.integrate_log_probability(x, np.inf, args)
            if side
            else self.integrate_log_probability(-np.inf, x, args)
        )
        distance = np.where(np.isinf(self.ends(*args)[side]), x if side else -x, 0.0)
        if (index := np.flatnonzero(distance > _SUMMATION_RANGE)).size:
            rows = select_rows(args, index)
            remote = self._integrate_remote_tail(x[index], rows, side)
            remote = np.logaddexp(remote, self.log_mass_at_infinity(*rows) if side else -np.inf)
            tail[index] = np.where(np.isnan(remote), tail[index], remote)
        return tail

    def _integrate_remote_tail(self, x: Value, args: Vector, side: int) -> Value:
        """Return the log of a heavy tail beyond the quadrature's nodes; NaN for any other."""
        log_height, tail = self.log_density(x, *args), np.full(len(x), np.nan)
        if self.integer:
            is_flat = abs(self.log_density(x + 1, *args) - log_height) < _FLAT_PMF_TOLERANCE
            midpoint = np.where(is_flat, x + 0.5, np.nan)
            lower, upper = (midpoint, np.inf) if side else (-np.inf, midpoint)
            tail = compute_log_integral(self.log_density, lower, upper, args)
        # Near the largest double, extrapolate a power law whose exponent is constant.
        near, nearer = (
            self.log_density(x / ratio, *args) for ratio in (_POWER_LAW_RATIO, _POWER_LAW_RATIO**2)
        )
        exponent = (near - log_height) / np.log(_POWER_LAW_RATIO) - 1
        is_power_law = (abs(x) > _QUADRATURE_RANGE) & (
            abs(nearer - 2 * near + log_height) < _POWER_LAW_TOLERANCE
        )
        return np.where(is_power_law, log_height + np.log(abs(x)) - np.log(exponent), tail)

    def _evaluate_closed_tail(self, x: Value, args: Vector, side: int) -> Value:
        """Return a log-tail by its closed form, or else as the other's complement, or else NaN."""
        formula, other = (self.log_cdf, self.log_survival)[:: -1 if side else 1]
        tail = np.full(len(x), formula(x, *args) if formula else np.nan, float)
        if other and np.isnan(tail).any():
            return np.where(np.isnan(tail), log1mexp(other(x, *args)), tail)
        return tail

    def _verify_tail(self, x: Value, args: Vector, side: int, log_tail: Value) -> Value:
        """Return whether a closed form's increment over a short step is the density's integral.

        Cancellation leaves errors that differ between the ends of the step, so the discrepancy
        estimates the relative error of the tail.
        """
        if np.isnan(log_tail).all():
            return np.zeros(len(x), bool)
        length = np.exp(log_tail - self.log_density(x, *args))
        step = np.fmax(_TAIL_CHECK_FRACTION * length, np.maximum(np.spacing(abs(x)), self.integer))
        step = np.round(step) if self.integer else step
        # The step is away from the tail, unless it would leave the support.
        neighbour = x - step if side else x + step
        lower, upper = self.ends(*args)
        is_inside = (lower <= neighbour) & (neighbour < upper)
        neighbour = np.where(is_inside, neighbour, x + step if side else x - step)
        left, right = np.minimum(x, neighbour), np.maximum(x, neighbour)
        log_heights = self.log_density(left + self.integer, *args), self.log_density(right, *args)
        increment = np.exp(np.logaddexp(*log_heights) + np.log((right - left) / 2) - log_tail)
        expected = np.log1p(np.where(is_inside, increment, -increment))
        actual = self._evaluate_closed_tail(neighbour, args, side) - log_tail
        # The last term is the effect of rounding x, which no method avoids.
        rounding = 16 * EPSILON * abs(log_tail) + 64 * EPSILON * abs(x) / length
        is_accurate = abs(actual - expected) <= _TAIL_CHECK_TOLERANCE + rounding
        # Beside an end that term is large, but a nearly constant density integrates exactly.
        if not self.integer and np.any(is_unresolved := rounding > _MAX_TAIL_ROUNDING):
            end_height = self.log_density(np.asarray((lower, upper)[side], float), *args)
            is_constant = abs(end_height - log_heights[0]) < _FLAT_DENSITY_TOLERANCE
            is_accurate = is_accurate & ~(is_unresolved & is_constant)
        return is_accurate & np.isfinite(rounding)


def flatten_arguments(arrays: Vector) -> tuple[tuple[int, ...], list[Value]]:
    """Return the common shape of `arrays`, and each of them broadcast and flattened.

    A constant array becomes a scalar, so that its work is shared between points.
    """
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    flat = [np.asarray(array, float) for array in arrays]
    return shape, [
        array.flat[0]
        if array.size and (array == array.flat[0]).all()
        else np.broadcast_to(array, shape).ravel()
        for array in flat
    ]


def select_rows(args: Vector, index: Value) -> list[Value]:
    """Return the entries at `index` of each flat array in `args`, and each scalar as it is."""
    return [arg[index] if np.ndim(arg) else arg for arg in args]
