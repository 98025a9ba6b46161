"""A quantile with no closed form, as a SymPy expression that evaluates numerically."""

import numpy as np
import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.reductions import Quantile
from symmle.compiler.kernels.builder import KernelBuilder
from symmle.compiler.kernels.distribution import guard_logarithms
from symmle.declaration.declaration import Declaration
from symmle.runtime.distribution.density import Density
from symmle.runtime.kernel_names import KernelName
from symmle.theory.density import derive_log_density
from symmle.theory.distribution import extend_quantile
from symmle.theory.tails import build_density_lambda

_LOG_TOTAL_DECIMALS = 12
"""Rounding to these makes the logarithm of a total of 1 exactly 0."""


class InverseCdf(Quantile):
    """A `Quantile` whose `evalf` compiles the density and inverts its cdf."""

    @classmethod
    def from_declaration(cls, declaration: Declaration, level: sp.Expr) -> sp.Expr:
        """Return the quantile at `level` of the univariate `declaration`."""
        density, support = build_density_lambda(declaration), declaration.supports[0]
        support_args = support.lower, support.upper, int(support.integer)
        # The node normalises its density, so its level is conditional on a finite value.
        return extend_quantile(
            declaration,
            level,
            lambda total: cls(density, level / total, *support_args, evaluate=False),
        )

    @property
    def is_number(self) -> bool:
        return not self.free_symbols

    def _eval_evalf(self, precision: int) -> sp.Float | None:
        if self.free_symbols:
            return None
        density, level, lower, upper, is_discrete = self.args
        support = Domain(lower, upper, integer=bool(is_discrete))
        declaration = Declaration(density.expr, density.variables, (support,), (), ())
        is_upper = bool(level > sp.S.Half)
        with np.errstate(all="ignore"):
            log_total = float(
                _compile_density(declaration, 0.0).integrate_log_probability(-np.inf, np.inf, ())
            )
            if not np.isfinite(log_total):
                return None
            kernel = _compile_density(declaration, round(log_total, _LOG_TOTAL_DECIMALS))
            x = kernel.compute_quantile(float(1 - level if is_upper else level), (), is_upper)
        return sp.Float(float(x), precision=precision)


def _compile_density(declaration: Declaration, log_total: float) -> Density:
    """Return the kernel of the declared density divided by exp(`log_total`)."""
    builder = KernelBuilder(
        declaration, KernelName.DENSITY, Density, "A distribution with no parameters."
    )
    builder.add_density_functions(
        guard_logarithms(derive_log_density(declaration), declaration) - sp.Rational(log_total)
    )
    kernel: Density = builder.load_kernel()
    return kernel
