"""The Kullback-Leibler divergence from the true distribution to each of many fitted ones."""

from collections.abc import Callable

import numpy as np

from symmle.analysis.random_variates import draw_columns
from symmle.analysis.study import Components
from symmle.compiler.kernels.joint_density import load_joint_density
from symmle.compiler.pipeline import load_kernel
from symmle.declaration.declaration import Declaration
from symmle.numerics.array_types import BoolArray, FloatArray
from symmle.numerics.batch_operations import Vector
from symmle.numerics.quadrature.adaptive import build_density_rule
from symmle.runtime.kernel_names import KernelName

_MONTE_CARLO_NODE_COUNT = 32
"""The new observations over which each estimate of a joint density is averaged."""
_BLOCK_SIZE = 1 << 15
"""The (node, estimate) pairs that are evaluated at once, so that temporaries fit in the cache."""
_INWARD_FRACTION = 2.0**-50
"""The fraction of the way to an interior point at which a limit is taken: a few rounding errors."""


def evaluate_log_density(
    declaration: Declaration, columns: Components, args: Components
) -> FloatArray:
    """Return the log-density at the variables' values `columns`: -inf outside the support.

    `args` are the parameters, then the known values.
    """
    kernel = load_joint_density(declaration)
    log_density = kernel.log_density(*args, *columns)
    if (is_undefined := np.isnan(log_density)).any():
        # On the domain's boundary the formula may evaluate to 0·log 0: take the limit.
        interior = declaration.parameter_region.points[0]
        shifted = [
            value + (interior[param] - value) * _INWARD_FRACTION
            for param, value in zip(declaration.params, args, strict=False)
        ]
        limit = kernel.log_density(*shifted, *args[len(shifted) :], *columns)
        log_density = np.where(is_undefined, limit, log_density)
    for index, x in enumerate(columns):
        lower, upper = kernel.compute_support_bounds(index, *args, *columns[:index])
        log_density = np.where((x < lower) | (x > upper), -np.inf, log_density)
    return np.asarray(log_density)


def build_divergence_function(
    declaration: Declaration, theta: Vector, known: Vector, count: int, rng: np.random.Generator
) -> Callable[[FloatArray], FloatArray]:
    """Return a function from estimates, of shape (parameters, count), to their divergences.

    Parameters
    ----------
    theta, known
        The true parameters and a new observation's known values. Each broadcasts to (count,).
    rng
        Draws new observations of a joint density, whose noise is part of the Monte Carlo error. A
        single variable is integrated by quadrature.
    """
    true_args = [*theta, *known]
    nodes, weights = _build_expectation_rule(declaration, true_args, count, rng)
    true_log_density = evaluate_log_density(declaration, nodes, true_args)
    shape, block_width = (len(weights), count), max(_BLOCK_SIZE // len(weights), 1)
    arrays = [np.broadcast_to(array, shape) for array in (weights, true_log_density, *nodes)]

    def compute_block(block: slice, fitted_args: FloatArray) -> FloatArray:
        weight, log_density, *columns = (array[:, block] for array in arrays)
        # Terms in the data alone are evaluated once for nodes that all the estimates share.
        columns = [column if column.strides[1] else column[:, :1] for column in columns]
        log_ratio = log_density - evaluate_log_density(declaration, columns, fitted_args)
        return np.asarray(np.where(weight > 0, weight * log_ratio, 0).sum(0))

    def compute_divergence(estimate: FloatArray) -> FloatArray:
        fitted_args = np.array(np.broadcast_arrays(*estimate, *known))
        blocks = (slice(start, start + block_width) for start in range(0, count, block_width))
        divergence = np.concatenate([compute_block(b, fitted_args[:, b]) for b in blocks])
        is_infinite = _is_support_narrower(declaration, true_args, fitted_args)
        return np.where(is_infinite, np.inf, divergence)

    return compute_divergence


def _build_expectation_rule(
    declaration: Declaration, args: Vector, count: int, rng: np.random.Generator
) -> tuple[list[FloatArray], FloatArray]:
    """Return each variable's nodes, and their weights, for means under the density at `args`."""
    if len(declaration.variables) > 1:
        shape = (_MONTE_CARLO_NODE_COUNT, count)
        nodes = draw_columns(declaration, shape, [np.float64(arg.item()) for arg in args], rng)
        return nodes, np.full((_MONTE_CARLO_NODE_COUNT, 1), 1 / _MONTE_CARLO_NODE_COUNT)
    density = load_kernel(declaration, KernelName.DENSITY)
    (lower, upper), breaks = density.ends(*args), density.breaks(*args)
    x, weights = build_density_rule(
        density.log_density, lower, upper, args, integer=declaration.is_discrete, breaks=breaks
    )
    return [x], weights


def _is_support_narrower(
    declaration: Declaration, true_args: Vector, fitted_args: FloatArray
) -> BoolArray:
    """Return whether each fitted support omits part of the true one, however improbable."""
    kernel = load_joint_density(declaration)
    true_lower, true_upper = kernel.compute_support_bounds(0, *true_args)
    lower, upper = kernel.compute_support_bounds(0, *fitted_args)
    return np.asarray((lower > true_lower) | (upper < true_upper))
