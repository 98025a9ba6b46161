"""Special functions that take and return Python floats, on which arithmetic is fastest."""

import math

from scipy import special

from symmle.numerics.special.gamma import polygamma


def evaluate_float_gammaln(x: float) -> float:
    """Return log|Γ(x)|."""
    return float(special.gammaln(x))


def evaluate_float_digamma(x: float) -> float:
    """Return the derivative of log|Γ(x)|."""
    return float(special.psi(x))


def evaluate_float_polygamma(order: float, x: float) -> float:
    """Return the polygamma function of any real `order`."""
    if type(order) is int and order > 0 and x > 0:
        sign = 1 if order % 2 else -1
        return sign * math.factorial(order) * float(special.zeta(order + 1.0, x))
    return float(polygamma(float(order), x))
