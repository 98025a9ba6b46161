"""The base class of the kernel that simulates and enumerates one or more variables."""

from collections.abc import Callable

from symmle.numerics.batch_operations import Value, Vector


class JointDensity:
    """A log-density whose support is given one variable at a time.

    `args` are the parameters, then the known values. All arguments broadcast.
    """

    log_density: Callable[..., Value]
    """(*args, *x) -> the log-density, for x in the support."""

    def compute_support_bounds(self, index: int, *inputs: Value) -> Vector:
        """Return the lower and upper bound of the variable `index`.

        `inputs` are `args`, then the preceding variables.
        """
        bounds: Vector = getattr(self, format_bounds_method(index))(*inputs)
        return bounds


def format_bounds_method(index: int) -> str:
    """Return the name of the generated method that bounds the variable `index`."""
    return f"support_bounds_{index}"
