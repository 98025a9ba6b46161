"""The `evaluate_*` methods of `Model` and of `symmle.estimators`."""

from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symmle.errors import DataError
from symmle.numerics.batch_operations import Value, Vector
from symmle.runtime.distribution.parameter_point import (
    check_domains,
    read_point,
    shift_off_singularities,
)
from symmle.runtime.distribution.pointwise_differences import differentiate_log_density
from symmle.runtime.distribution.pointwise_evaluation import (
    PointwiseFunction,
    VectorFunction,
    evaluate_in_blocks,
    evaluate_on_support,
    evaluate_with_limits,
)
from symmle.runtime.distribution.pointwise_kernel import PointwiseDensity
from symmle.runtime.function_table import bind_mpmath_functions
from symmle.runtime.kernel_names import KernelName

Point = Mapping[Any, ArrayLike]

_ignore_float_errors = np.errstate(all="ignore")


class NumericFunctions:
    """Vectorised functions of one observation.

    `at` maps each parameter and known value to a number or an array; `fit.params` is one. `x` is a
    number or an array, or for a joint density a mapping from each variable to one. All of them
    broadcast. A NaN among them gives NaN, and a parameter at an end of its domain gives the limit.
    """

    __slots__ = ()

    def _load_kernel(self, name: KernelName) -> Any:
        """Return one compiled kernel. These functions fit nothing, so they need no solver plan."""
        raise NotImplementedError

    @_ignore_float_errors
    def evaluate_log_density(self, x: Any, at: Point) -> Value:
        """Return the logarithm of the pdf or pmf at `x`: -inf outside the support."""
        return self._evaluate_derivative(KernelName.LOG_DENSITY, "log_density", 0, x, at)

    @_ignore_float_errors
    def evaluate_score(self, x: Any, at: Point) -> Value:
        """Return the log-density's gradient in the parameters, along a trailing axis.

        It is NaN outside the support, and for an integer parameter.
        """
        return self._evaluate_derivative(KernelName.SCORE, "score", 1, x, at)

    @_ignore_float_errors
    def evaluate_observed_information(self, x: Any, at: Point) -> Value:
        """Return minus the log-density's Hessian in the parameters, along two trailing axes.

        It is NaN outside the support, and for an integer parameter.
        """
        return self._evaluate_derivative(KernelName.SCORE, "observed_information", 2, x, at)

    @_ignore_float_errors
    def evaluate_fisher(self, at: Point) -> Value:
        """Return one observation's expected information, along two trailing axes.

        It is NaN at a point where it does not exist. A model that has none raises `ModelError`.
        """
        kernel, args = self._get_log_density_kernel(), self._read_inputs({}, at)
        function = _bind_function(kernel, self._load_kernel(KernelName.FISHER), "fisher", 2)
        evaluate = partial(evaluate_with_limits, kernel, function)
        return evaluate_in_blocks(evaluate, args, (len(kernel.params),) * 2)

    @_ignore_float_errors
    def evaluate_cdf(self, x: ArrayLike, at: Point) -> Value:
        """Return P(X ≤ x), to full relative accuracy in the lower tail."""
        return self._evaluate_tail(x, at, 0)

    @_ignore_float_errors
    def evaluate_survival(self, x: ArrayLike, at: Point) -> Value:
        """Return P(X > x), to full relative accuracy in the upper tail."""
        return self._evaluate_tail(x, at, 1)

    @_ignore_float_errors
    def evaluate_quantile(self, p: ArrayLike, at: Point) -> Value:
        """Return the least x at which the cdf reaches `p`, which lies in [0, 1]."""
        density = self._load_kernel(KernelName.DISTRIBUTION)
        level, args = self._read_distribution_inputs(p, at, "p")
        if np.any(is_invalid := (level < 0) | (level > 1)):
            raise DataError(f"p must lie in [0, 1], but is {np.asarray(level)[is_invalid][0]:g}")
        return density.compute_quantile(level, args)

    def _get_log_density_kernel(self) -> PointwiseDensity:
        kernel: PointwiseDensity = self._load_kernel(KernelName.LOG_DENSITY)
        return kernel

    def _evaluate_derivative(
        self, kernel_name: KernelName, method_name: str, order: int, x: Any, at: Point
    ) -> Value:
        """Evaluate the kernel's method that differentiates the log-density `order` times."""
        kernel = self._get_log_density_kernel()
        function = _bind_function(kernel, self._load_kernel(kernel_name), method_name, order)
        inputs = self._read_inputs(_split_variables(kernel, x), at)
        evaluate = partial(evaluate_on_support, kernel, function, np.nan if order else -np.inf)
        return evaluate_in_blocks(evaluate, inputs, (len(kernel.params),) * order)

    def _evaluate_tail(self, x: ArrayLike, at: Point, side: int) -> Value:
        """Return the probability of the lower (`side` 0) or the upper tail."""
        density = self._load_kernel(KernelName.DISTRIBUTION)
        values, args = self._read_distribution_inputs(x, at)

        def evaluate_block(inputs: Vector, _: int) -> Value:
            log_tail = density.compute_log_tails(inputs[0], inputs[1:])[side]
            return np.exp(log_tail).reshape(-1, 1)

        return evaluate_in_blocks(evaluate_block, [values, *args], ())

    def _read_inputs(self, leading: Mapping[str, Any], at: Point) -> list[Value]:
        kernel = self._get_log_density_kernel()
        inputs = read_point(kernel, at, leading)
        check_domains(kernel, inputs[len(leading) :], accepts_estimates=True)
        return inputs

    def _read_distribution_inputs(
        self, values: ArrayLike, at: Point, label: str = "x"
    ) -> tuple[Value, Vector]:
        """Return `values` in the result's shape, NaN where `at` is, and the arguments in `at`."""
        array, *args = self._read_inputs({label: values}, at)
        array = array + 0 * sum(args)
        return array, shift_off_singularities(self._get_log_density_kernel(), args)


def _bind_function(
    density: PointwiseDensity, kernel: Any, method_name: str, order: int
) -> PointwiseFunction:
    """Return a method of `kernel` with `order` parameter axes, or else finite differences."""

    def get_method(instance: Any) -> VectorFunction | None:
        method: VectorFunction | None = instance and getattr(instance, method_name)
        return (lambda *inputs: [method(*inputs)]) if method and not order else method

    def apply_finite_differences(*inputs: Value) -> Vector:
        return differentiate_log_density(density, *inputs)[order - 1]

    columns = product(density.params, repeat=order)
    return PointwiseFunction(
        get_method(kernel) or apply_finite_differences,
        lambda: get_method(bind_mpmath_functions(kernel)),
        is_derivative=order > 0,
        defined_columns=[
            i for i, axes in enumerate(columns) if not any(p.is_integer for p in axes)
        ],
    )


def _split_variables(kernel: PointwiseDensity, x: Any) -> dict[str, Any]:
    """Return each variable's values, by the label that an error message gives them."""
    names = [variable.name for variable in kernel.variables]
    if (x is None) == bool(names):
        raise DataError("x is missing" if names else "x must be None: the likelihood has its data")
    if len(names) == 1:
        return {"x": x}
    try:
        return {f"x[{name!r}]": x[name] for name in names}
    except Exception:  # Each kind of table has its own error for a missing column.
        raise DataError(f"x needs a column for each of {', '.join(names)}") from None
