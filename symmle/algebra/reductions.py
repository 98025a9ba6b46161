"""Reductions over a sample, in the symbols of one observation: Total(x**2) is Σxᵢ²."""

import sympy as sp


class Reduction(sp.Function):
    """A real function of all observations, whose argument is the term for one observation."""

    nargs = 1
    is_real = True


class Total(Reduction):
    """The sum over the sample."""

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        derivative = self.args[0].diff(symbol)
        return sp.S.Zero if derivative == 0 else Total(derivative)


class SampleMinimum(Reduction):
    """The smallest value in the sample."""


class SampleMaximum(Reduction):
    """The largest value in the sample."""


class Median(Reduction):
    """The middle value, or the midpoint of the two middle values."""


class ExpectedValue(Reduction):
    """The expectation over one observation's distribution, where it has no closed form."""


class Quantile(sp.Function):
    """Quantile(Lambda(x, density), level, lower, upper, integer): an unevaluated inverse cdf."""

    nargs = 5
    is_real = True
