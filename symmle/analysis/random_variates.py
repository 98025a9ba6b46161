"""Random variates from any declared model."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symmle.compiler.kernels.joint_density import load_joint_density
from symmle.compiler.pipeline import load_kernel
from symmle.declaration.declaration import Declaration
from symmle.errors import ModelError
from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Vector
from symmle.numerics.quadrature.product_rule import Axis
from symmle.numerics.random_variates.multivariate import draw_joint_variates
from symmle.runtime.distribution.parameter_point import (
    check_domains,
    read_point,
    shift_off_singularities,
)
from symmle.runtime.distribution.pointwise_kernel import PointwiseDensity
from symmle.runtime.kernel_names import KernelName

_MAX_INTEGER_VARIATE = 2**62
"""A float of smaller magnitude converts to int64 without overflow."""

Shape = int | tuple[int, ...]


def draw_sample(
    declaration: Declaration, size: Shape, at: Mapping[str, Any], rng: Any
) -> NDArray[Any] | dict[str, FloatArray]:
    """Return an array of shape `size`, or for a joint density a dict with one for each variable.

    Parameters
    ----------
    at
        Name -> value, for the parameters and the known values. If there is a single variable, a
        value may be an array that broadcasts to `size`.
    rng
        A generator or a seed.
    """
    if not declaration.variables:
        raise ModelError("a likelihood that contains its data has no variable to sample")
    args = read_valid_point(load_kernel(declaration, KernelName.LOG_DENSITY), at)
    columns = draw_columns(declaration, size, args, np.random.default_rng(rng))
    if len(columns) == 1:
        return convert_to_integers(columns[0]) if declaration.is_discrete else columns[0]
    return {x.name: column for x, column in zip(declaration.variables, columns, strict=True)}


@np.errstate(all="ignore")
def read_valid_point(kernel: PointwiseDensity, at: Mapping[Any, Any]) -> Vector:
    """Return the parameters and then the known values in `at`, checked against their domains."""
    args = read_point(kernel, at)
    check_domains(kernel, args, accepts_estimates=False)
    return args


@np.errstate(all="ignore")
def draw_columns(
    declaration: Declaration, size: Shape, args: Vector, rng: np.random.Generator
) -> list[FloatArray]:
    """Return an array of shape `size` for each variable.

    `args` are the parameters and then the known values, which must be in their domains.
    """
    formula_args = args
    if declaration.params:
        kernel = load_kernel(declaration, KernelName.LOG_DENSITY)
        formula_args = shift_off_singularities(kernel, args)
    if len(declaration.variables) == 1:
        density = load_kernel(declaration, KernelName.DENSITY)
        if density.exceeds_quadrature_range(formula_args):
            density = load_kernel(declaration, KernelName.DISTRIBUTION)
        return [density.draw_variates(size, args, rng, formula_args)]
    joint = load_joint_density(declaration)
    axes = [
        Axis(partial(joint.compute_support_bounds, index, *args), support.integer)
        for index, support in enumerate(declaration.supports)
    ]
    return draw_joint_variates(partial(joint.log_density, *formula_args), size, axes, rng)


def convert_to_integers(variates: FloatArray) -> NDArray[Any]:
    """Return `variates` as int64, or unchanged if one is infinite or too large."""
    return variates.astype(np.int64) if (abs(variates) < _MAX_INTEGER_VARIATE).all() else variates
