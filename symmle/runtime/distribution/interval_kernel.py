"""The probabilities of intervals under a pdf whose cdf has no closed form."""

import numpy as np

from symmle.numerics.batch_operations import Value
from symmle.runtime.distribution.density import Density
from symmle.runtime.kernel import Kernel


class QuadratureIntervalKernel(Kernel, Density):
    """One quadrature over each interval is much cheaper than four over its tails."""

    def integrate_interval(self, lower: Value, upper: Value, *args: Value) -> Value:
        """Return log P(lower < X ≤ upper). `args` are the parameters, then the known values."""
        is_tail = lower <= self.ends(*args)[0]
        log_mass = self.integrate_log_probability(np.where(is_tail, upper, lower), upper, args)
        if np.any(is_tail):  # With a common lower limit, the tails share their work.
            tails = self.integrate_log_probability(-np.inf, np.where(is_tail, upper, -np.inf), args)
            return np.where(is_tail, tails, log_mass)
        return log_mass
