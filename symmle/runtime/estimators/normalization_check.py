"""The check that a density's total mass is 1 at the estimate."""

import importlib.util
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from symmle.errors import ModelError
from symmle.numerics.array_types import FloatArray, IndexArray
from symmle.numerics.batch_operations import Value, Vector
from symmle.numerics.quadrature.adaptive import compute_log_integral
from symmle.numerics.quadrature.product_rule import Axis, ProductRule, build_centred_product_rule
from symmle.numerics.quadrature.total_mass import (
    TOTAL_TOLERANCE,
    TotalMass,
    add_masses,
    bound_joint_mass,
    measure_mass,
)
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.sample import Sample
from symmle.runtime.estimators.estimate import Estimate
from symmle.runtime.function_table import bind_mpmath_functions, get_mpmath_context
from symmle.runtime.optimize.status import is_success

# Only this many of the most deviant points get the slow measurement with an error bound.
_CONFIRMED_POINT_COUNT = 3
# A pmf needs no quadrature if this many leading terms sum to 1 within the tolerance.
_LEADING_TERM_COUNT = 128
_LEADING_SUM_TOLERANCE = 1e-9
# The sizes of the product rules that screen a joint density, and that confirm a deviation.
_SCREENING_RULE_SIZE = 5_000
_CONFIRMING_RULE_SIZES = (80_000, 250_000)
# Without known values, the observations only locate a product rule, so a subsample is enough.
_SUBSAMPLE_SIZE = 256
# The numbers of evenly spaced points that are kept in addition to the extreme ones.
_EXTRA_POINTS_PER_BLOCK = 16
_EXTRA_POINTS = 8


class NormalizationCheck:
    """The base class of the kernel that checks a density's total mass.

    In its methods, `args` has a row for each parameter and known value, and possibly a column for
    each point. `variables` has a row of observed values for each variable, which locate the product
    rule of a joint density; it may be None for a univariate one.
    """

    argument_names: tuple[str, ...]
    integer: tuple[bool, ...]
    """Whether each variable is an integer."""
    message: tuple[str, str, str]
    """The error message before the total, between the total and the point, and after the point."""
    defective = False
    """Whether a total below 1 is valid."""
    has_quadrature = False
    """Whether the density contains an integral or a series, which has no multiprecision value."""
    component_count = 1
    log_components: Callable[..., Vector]
    """(*variables, *args) -> the logarithm of each additive term of the density."""
    support_ends: Callable[..., Sequence[Vector]]
    """(*variables, *args) -> each variable's ends, which may depend on the preceding variables."""
    breaks: Callable[..., Vector]
    """(*args) -> the values at which the formula of a univariate density changes."""

    def check_estimate(self, dataset: Dataset, estimate: Estimate) -> None:
        """Check the extreme estimates of a batch and the extreme rows of the known values."""
        sample = dataset.representative_sample
        if not dataset.metadata.known:
            sample = sample.take_subsample(_SUBSAMPLE_SIZE)
        select_points = partial(
            _select_points,
            theta=estimate.theta,
            has_estimate=is_success(estimate.status),
            variable_count=len(self.integer),
        )
        points = np.hstack(sample.map_blocks(select_points))
        is_slow = self.has_quadrature or len(self.integer) > 1
        points = points[:, _find_extreme_columns(points, 0 if is_slow else _EXTRA_POINTS)]
        args, variables = np.split(points, [len(self.argument_names)])
        if args.size:
            self.check_points(np.unique(args, axis=1), variables, "the estimate ")

    def check_points(self, args: FloatArray, variables: Value, label: str = "") -> None:
        """Raise a ModelError if the total is provably not 1 at a column of `args`.

        `label` precedes the point in the error message.
        """
        deviations = np.nan_to_num(self.compute_deviations(args, variables), nan=TOTAL_TOLERANCE)
        for index in np.argsort(-deviations)[:_CONFIRMED_POINT_COUNT]:
            if deviations[index] < TOTAL_TOLERANCE:
                return
            if total := self.find_wrong_total(args[:, index], variables):
                values = zip(self.argument_names, args[:, index], strict=True)
                point = ", ".join(f"{name} = {value:.6g}" for name, value in values)
                subject, support, remedy = self.message
                location = f" at {label}{point}" * bool(point)
                raise ModelError(f"{subject} {total} {support}{location}, not 1{remedy}")

    def find_wrong_total(self, args: FloatArray, variables: Value) -> TotalMass | None:
        """Return the total at the single point `args` if it is provably not 1, and else None."""
        total = self._measure_total(args, variables)
        is_wrong = total.is_inconsistent_with(1) and not (self.defective and total.value < 1)
        return total if is_wrong else None

    @np.errstate(all="ignore")
    def compute_deviations(self, args: FloatArray, variables: Value = None) -> FloatArray:
        """Return |total - 1| for each column of `args`, with no error bound; NaN if unresolved."""
        components = [partial(self._evaluate_component, i) for i in range(self.component_count)]
        if len(self.integer) > 1:
            totals = np.zeros(args.shape[1])
            for index, point in enumerate(args.T):
                rule = self._build_rule(point, variables, _SCREENING_RULE_SIZE)
                totals[index] = sum(_sum_finite_terms(rule, f, point) for f in components)
        else:
            ((lower, upper),) = self.support_ends(0.0, *args)
            if self.integer[0]:  # Most pmfs need only their first terms.
                x = lower + np.arange(_LEADING_TERM_COUNT)[:, None]
                terms = sum(np.exp(f(x, *args)) for f in components) * (x <= upper)
                if ((deviations := abs(terms.sum(0) - 1)) < _LEADING_SUM_TOLERANCE).all():
                    return np.asarray(deviations)
            is_integer, breaks = self.integer[0], self.breaks(*args)
            log_masses = [
                compute_log_integral(f, lower, upper, list(args), integer=is_integer, breaks=breaks)
                for f in components
            ]
            totals = sum(map(np.exp, log_masses), np.zeros(1))
        excess = np.atleast_1d(totals - 1)
        return np.asarray(np.maximum(excess, 0) if self.defective else abs(excess))

    def _evaluate_component(self, index: int, *values: Value) -> Value:
        return self.log_components(*values)[index]

    def _evaluate_at_args(self, index: int, args: FloatArray, *variables: Value) -> Value:
        return self.log_components(*variables, *args)[index]

    def _evaluate_precisely(self, index: int, args: FloatArray, *variables: float) -> float:
        """Return the logarithm of component `index` in multiprecision, or NaN if it has none."""
        if self.has_quadrature or not importlib.util.find_spec("mpmath"):
            return math.nan
        if (kernel := bind_mpmath_functions(self)) is None:
            return math.nan
        try:
            values = map(get_mpmath_context().mpf, map(float, (*variables, *args)))
            return float(kernel.log_components(*values)[index])
        except (ArithmeticError, TypeError):  # Or a function has no multiprecision version.
            return math.nan

    @np.errstate(all="ignore")
    def _measure_total(self, args: FloatArray, variables: Value) -> TotalMass:
        if len(self.integer) > 1:
            return add_masses(self._measure_joint_masses(args, variables))
        ((lower, upper),) = self.support_ends(0.0, *args)
        masses = [
            measure_mass(
                partial(self._evaluate_at_args, index, args),
                partial(self._evaluate_precisely, index, args),
                lower,
                upper,
                self.integer[0],
                self.breaks(*args),
            )
            for index in range(self.component_count)
        ]
        return add_masses(masses)

    def _measure_joint_masses(self, args: FloatArray, variables: FloatArray) -> list[TotalMass]:
        rules = [self._build_rule(args, variables, size) for size in _CONFIRMING_RULE_SIZES]
        masses = []
        for index in range(self.component_count):
            component = partial(self._evaluate_component, index)
            coarse, fine = (_sum_finite_terms(rule, component, args) for rule in rules)
            log_density = partial(self._evaluate_at_args, index, args)
            precise = partial(self._evaluate_precisely, index, args)
            masses.append(
                bound_joint_mass(fine, abs(fine - coarse), log_density, precise, rules[1])
            )
        return masses

    def _build_rule(self, args: FloatArray, variables: FloatArray, size: int) -> ProductRule:
        """Return a product rule of about `size` nodes, centred on the observed `variables`."""

        def compute_bounds(*preceding: FloatArray) -> Vector:
            padding = [np.float64(0)] * (len(self.integer) - len(preceding))
            return self.support_ends(*preceding, *padding, *args)[len(preceding)]

        axes = [Axis(compute_bounds, is_integer) for is_integer in self.integer]
        return build_centred_product_rule(axes, size, variables)


def _sum_finite_terms(rule: ProductRule, log_f: Callable[..., Value], args: FloatArray) -> float:
    """Return the sum of `rule` for `exp(log_f(*variables, *args))`, without overflowed terms."""
    masses = np.exp(log_f(*rule.nodes, *args) + rule.log_weights)
    return float(masses.sum(where=masses < np.inf))


def _select_points(
    block: Sample, theta: Vector, has_estimate: Value, variable_count: int
) -> FloatArray:
    """Return columns of (parameters, known values, variables) for a block's extreme rows."""
    is_used = (block.weights_or_ones > 0) & np.expand_dims(has_estimate, -1)
    variables, known = block.columns[:variable_count], block.columns[variable_count:]
    rows = [*(np.expand_dims(value, -1) for value in theta), *known, *variables]
    points = np.array([np.broadcast_to(row, block.shape)[is_used] for row in rows], float)
    return points[:, _find_extreme_columns(points, _EXTRA_POINTS_PER_BLOCK)]


def _find_extreme_columns(points: FloatArray, extra_count: int) -> IndexArray:
    """Return the columns of each row's minimum and maximum, and `extra_count` evenly spaced."""
    if not points.size:
        return np.empty(0, int)
    evenly_spaced = np.linspace(0, points.shape[1] - 1, extra_count).astype(int)
    return np.unique(np.concatenate([points.argmin(1), points.argmax(1), evenly_spaced]))
