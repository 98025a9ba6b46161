"""The kernel that simulates and enumerates one or more variables."""

from functools import lru_cache

from symmle.compiler.kernels.builder import KernelBuilder
from symmle.declaration.declaration import Declaration
from symmle.runtime.distribution.joint_density import JointDensity, format_bounds_method
from symmle.theory.density import derive_log_density


@lru_cache(maxsize=256)
def load_joint_density(declaration: Declaration) -> JointDensity:
    """Return the `JointDensity`, which is compiled on first use.

    Unlike `pipeline.load_kernel`, this does not validate `declaration`, which may be a model's
    prior: that would integrate it over all the parameters again.
    """
    builder = KernelBuilder(declaration, "joint", JointDensity, "A joint density.")
    args, variables = declaration.params + declaration.known, declaration.variables
    builder.add_formula("log_density", args + variables, derive_log_density(declaration))
    for index, support in enumerate(declaration.supports):
        builder.add_formula(
            format_bounds_method(index), args + variables[:index], [support.lower, support.upper]
        )
    kernel: JointDensity = builder.load_kernel()
    return kernel
