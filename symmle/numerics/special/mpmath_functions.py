"""Special functions in multiprecision, where mpmath lacks them, is slow or fails.

Each function takes an mpmath context `mp` first, and evaluates at that context's precision the
primitive whose name follows ``evaluate_mp_``. This module does not import mpmath, which an
exported module may lack.
"""

from functools import partial
from typing import Any

Context = Any
"""An `mpmath.MPContext`."""
Number = Any
"""A number of a `Context`, or a Python number."""

_MIN_EXPONENT = -150
"""Below this `s`, zeta and polylog are NaN: they are slow, and as a rule overflow doubles."""
_MIN_ASYMPTOTIC_RATIO = 1e30
"""Above this x/(1 + |a|), Γ(a, x) is its leading asymptotic term to 30 digits."""
_MAX_UPPERGAMMA_ARGUMENT = 1e300
"""Above this x, Γ(a, x) is taken as 0, since even exp(-x) is expensive."""
_MAX_ERFCINV_TAIL = 1e-5
"""Below this x, erfinv(1 - x) loses digits to the subtraction."""


def evaluate_mp_log1mexp(mp: Context, x: Number) -> Number:
    return mp.log(-mp.expm1(x)) if x > -1 else mp.log1p(-mp.exp(x))


def evaluate_mp_logaddexp(mp: Context, a: Number, b: Number) -> Number:
    return max(a, b) + mp.log1p(mp.exp(-abs(a - b)))


def evaluate_mp_erfcx(mp: Context, x: Number) -> Number:
    return mp.exp(x * x) * mp.erfc(x)


def evaluate_mp_erfcinv(mp: Context, x: Number) -> Number:
    if not 0 < x < _MAX_ERFCINV_TAIL:
        return mp.erfinv(1 - x)
    return mp.findroot(lambda root: mp.log(mp.erfc(root)) / mp.log(x) - 1, mp.sqrt(-mp.log(x)))


def evaluate_mp_log_ndtr(mp: Context, x: Number) -> Number:
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def evaluate_mp_log_ndtr_difference(mp: Context, a: Number, b: Number) -> Number:
    return mp.log(mp.ncdf(-a) - mp.ncdf(-b) if a + b > 0 else mp.ncdf(b) - mp.ncdf(a))


def evaluate_mp_lambert_w(mp: Context, x: Number, branch: Number = 0) -> Number:
    return mp.lambertw(x, int(branch))


def evaluate_mp_gamma(mp: Context, x: Number) -> Number:
    return mp.inf if mp.isnpint(x) else mp.gamma(x)


def evaluate_mp_gammaln(mp: Context, x: Number) -> Number:
    return mp.inf if mp.isnpint(x) else mp.re(mp.loggamma(x))


def evaluate_mp_log_pochhammer(mp: Context, u: Number, a: Number, gammaln_u: Number) -> Number:
    return evaluate_mp_gammaln(mp, u + a) - gammaln_u


def evaluate_mp_binomial(mp: Context, n: Number, k: Number) -> Number:
    return 0 if k < 0 and mp.isint(k) else mp.binomial(n, k)


def evaluate_mp_polygamma(mp: Context, order: Number, x: Number) -> Number:
    """Return polygamma for any real `order`, which mpmath would truncate to an integer."""
    if order == 0:
        return mp.digamma(x)
    if order > 0 and mp.isint(order):
        if x > 0:
            return mp.polygamma(order, x)
        return -((-1) ** order) * mp.factorial(order) * _evaluate_zeta(mp, order + 1, x)
    zeta = partial(evaluate_mp_hurwitz_zeta, mp, order + 1, x)
    return (zeta(1) + (mp.euler + mp.digamma(-order)) * zeta(0)) * mp.rgamma(-order)


def evaluate_mp_lowergamma(mp: Context, a: Number, x: Number) -> Number:
    if x <= 0:  # mpmath's gammainc recurses without end for x < 0.
        return mp.power(x, a) / a * mp.hyp1f1(a, a + 1, -x)
    return mp.gammainc(a, 0, x)


def evaluate_mp_uppergamma(mp: Context, a: Number, x: Number) -> Number:
    if x > _MIN_ASYMPTOTIC_RATIO * (1 + abs(a)):  # mpmath's working precision grows with log(x).
        return mp.zero if x > _MAX_UPPERGAMMA_ARGUMENT else x ** (a - 1) * mp.exp(-x)
    return mp.inf if x == 0 and a <= 0 else mp.gammainc(a, x)


def evaluate_mp_log_uppergamma(mp: Context, a: Number, x: Number) -> Number:
    return mp.log(evaluate_mp_uppergamma(mp, a, x))


def evaluate_mp_log_gammainc(mp: Context, a: Number, x: Number) -> Number:
    return mp.log(mp.gammainc(a, 0, x, regularized=True))


def evaluate_mp_log_gammaincc(mp: Context, a: Number, x: Number) -> Number:
    return mp.log(mp.gammainc(a, x, regularized=True))


def evaluate_mp_betainc(mp: Context, a: Number, b: Number, x: Number) -> Number:
    return mp.betainc(a, b, 0, x, regularized=True)


def evaluate_mp_bessel_i(mp: Context, order: Number, x: Number) -> Number:
    # mpmath's series is slow or fails for a negative integer order.
    return mp.besseli(abs(order) if mp.isint(order) else order, x)


def evaluate_mp_scaled_bessel_i(mp: Context, order: Number, x: Number) -> Number:
    return evaluate_mp_bessel_i(mp, order, x) * mp.exp(-abs(x))


def evaluate_mp_scaled_bessel_k(mp: Context, order: Number, x: Number) -> Number:
    return mp.besselk(order, x) * mp.exp(x)


def evaluate_mp_log_scaled_bessel_i(mp: Context, order: Number, x: Number) -> Number:
    return mp.log(evaluate_mp_bessel_i(mp, order, x)) - x


def evaluate_mp_log_scaled_bessel_k(mp: Context, order: Number, x: Number) -> Number:
    return mp.log(mp.besselk(order, x)) + x


def evaluate_mp_hurwitz_zeta(mp: Context, s: Number, start: Number = 1, order: int = 0) -> Number:
    return evaluate_mp_power_sum(mp, s, start, mp.inf, order)


def evaluate_mp_power_sum(
    mp: Context, s: Number, start: Number, count: Number, order: int = 0
) -> Number:
    """Return ζ(s, start) - ζ(s, start + count), or its derivative of that `order` in s."""
    if order:
        return mp.diff(lambda t: evaluate_mp_power_sum(mp, t, start, count), s, int(order))
    if count == mp.inf:
        return _evaluate_zeta(mp, s, start)
    if s == 1:
        return mp.digamma(start + count) - mp.digamma(start)
    with mp.extraprec(30 + max(0, -mp.mag(s - 1))):  # The poles at s = 1 cancel.
        return _evaluate_zeta(mp, s, start) - _evaluate_zeta(mp, s, start + count)


def evaluate_mp_polylog(mp: Context, s: Number, z: Number, order: int = 0) -> Number:
    """Return the derivative of Li_s(z) of that `order` in s, or NaN where it is not real."""
    if order:
        return mp.diff(lambda t: evaluate_mp_polylog(mp, t, z), s, int(order))
    if not s > _MIN_EXPONENT:
        return mp.nan
    if z > 1 and not mp.isnpint(s):
        return mp.nan
    if mp.isint(s) or abs(z) < 0.5 or z == 1 or s > -_MIN_EXPONENT:
        return mp.re(mp.polylog(s, z))
    # Jonquière's formula (DLMF 25.12.13) is much faster than mpmath's series in zeta functions.
    with mp.extraprec(20 - mp.mag(s - mp.nint(s))):  # Its poles at integer s cancel.
        log_magnitude = mp.log(abs(z))
        start = mp.mpc(1 if z > 0 else 0.5, log_magnitude / (2 * mp.pi))
        total = 2 * mp.re((2j * mp.pi) ** (s - 1) * _sum_euler_maclaurin(mp, 1 - s, start))
        return mp.gamma(1 - s) * (total + (-log_magnitude) ** (s - 1) if z > 0 else total)


def _evaluate_zeta(mp: Context, s: Number, start: Number) -> Number:
    """Return ζ(s, start), or NaN where it is not real.

    `mp.zeta` takes `start` steps for s < 0, and bounds only the absolute error for s > 0.
    """
    s, start = mp.mpf(s), mp.mpf(start)
    if s == 1 or (s > 0 and mp.isnpint(start)):
        return mp.inf
    if not (s > _MIN_EXPONENT and mp.isfinite(start)) or (start < 0 and not mp.isint(s)):
        return mp.nan
    if mp.isnpint(s):
        return mp.bernpoly(int(1 - s), start) / (s - 1)
    if start < 0:
        count = mp.ceil(-start)
        negative_terms = (-1) ** s * evaluate_mp_power_sum(mp, s, 1 - count - start, count)
        return negative_terms + _evaluate_zeta(mp, s, start + count)
    return _sum_euler_maclaurin(mp, s, start)


def _sum_euler_maclaurin(mp: Context, s: Number, start: Number) -> Number:
    """Return ζ(s, start), for a real or complex `start` with a nonnegative real part."""
    min_start, term_count = (mp.dps + max(s, 0)) / 2, int(3 * mp.dps - min(s, 0))
    # For s < 0 the leading terms cancel against the remainder, by a factor below exp(2π min_start).
    with mp.extraprec(10 + int(min(10 * min_start, 10 * max(1 - s, 0)))):
        total = mp.zero
        while abs(start) < min_start:
            term = start**-s
            total, start = total + term, start + 1
            if s > 2 and abs(term * start) < mp.eps * abs(total):
                return total
        series, factor = start / (s - 1) + 0.5, s / (2 * start)
        for k in range(2, term_count, 2):  # DLMF 25.11.43.
            series += (term := mp.bernoulli(k) * factor)
            if abs(term) < mp.eps * abs(series):
                break
            factor *= (s + k - 1) * (s + k) / ((k + 1) * (k + 2) * start**2)
        return total + series * start**-s
