"""The table of the functions that formulas and kernels may call, with one entry for each.

An entry gives a function's names in formulas, its SymPy function, its domain, its derivatives and
its implementation in each backend: see `table.Primitive`. The entries are in `elementary`,
`gamma`, `special` and `log_space`. To add a function, call `define_opaque` in one of them. A
numerical routine that SciPy or mpmath lacks goes in `symmle.numerics.special`.
"""

from symmle.algebra.primitives.elementary import absolute, floor, item, maximum, where, zeros_like
from symmle.algebra.primitives.gamma import (
    betainc,
    digamma,
    gamma_sign,
    gammaln,
    log_gammainc,
    log_gammaincc,
    log_pochhammer,
    log_uppergamma,
    lowergamma,
    polygamma,
    uppergamma,
)
from symmle.algebra.primitives.log_space import (
    clamped_log,
    expm1,
    fuse_log_sum,
    log1mexp,
    log1p,
    log_gumbel_cdf,
    log_interval,
    log_ndtr,
    log_ndtr_difference,
    logaddexp,
    softplus,
    unevaluated_erfc,
)
from symmle.algebra.primitives.operations import (
    Backend,
    Routine,
    expand_primitives,
    get_partial_derivative,
    get_routine,
    lower_call,
    match_sympy_call,
    rewrite_in_sympy_functions,
)
from symmle.algebra.primitives.special import (
    hurwitz_zeta,
    log_scaled_bessel_i,
    log_scaled_bessel_k,
    power_sum,
    scaled_bessel_i,
    scaled_bessel_k,
)
from symmle.algebra.primitives.table import KERNEL_PRIMITIVES, PRIMITIVES, declare_function

__all__ = [
    "KERNEL_PRIMITIVES",
    "PRIMITIVES",
    "Backend",
    "Routine",
    "absolute",
    "betainc",
    "clamped_log",
    "declare_function",
    "digamma",
    "expand_primitives",
    "expm1",
    "floor",
    "fuse_log_sum",
    "gamma_sign",
    "gammaln",
    "get_partial_derivative",
    "get_routine",
    "hurwitz_zeta",
    "item",
    "log1mexp",
    "log1p",
    "log_gammainc",
    "log_gammaincc",
    "log_gumbel_cdf",
    "log_interval",
    "log_ndtr",
    "log_ndtr_difference",
    "log_pochhammer",
    "log_scaled_bessel_i",
    "log_scaled_bessel_k",
    "log_uppergamma",
    "logaddexp",
    "lower_call",
    "lowergamma",
    "match_sympy_call",
    "maximum",
    "polygamma",
    "power_sum",
    "rewrite_in_sympy_functions",
    "scaled_bessel_i",
    "scaled_bessel_k",
    "softplus",
    "unevaluated_erfc",
    "uppergamma",
    "where",
    "zeros_like",
]
