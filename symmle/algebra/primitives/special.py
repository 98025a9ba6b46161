"""Table entries: error, Bessel, zeta and hypergeometric functions, and special integrals."""

import math
from collections.abc import Callable

import sympy as sp
from scipy import special

from symmle.algebra.domain import Domain
from symmle.algebra.primitives.elementary import where
from symmle.algebra.primitives.gamma import digamma
from symmle.algebra.primitives.log_space import expm1
from symmle.algebra.primitives.table import (
    NATURAL,
    POSITIVE,
    REAL,
    define_composite,
    define_native,
    define_opaque,
)
from symmle.numerics.special import (
    bessel,
    incomplete_gamma,
    mpmath_functions,
    polylog,
    scipy_wrappers,
    zeta,
)

_BELOW_ONE = Domain(upper=sp.S.One)

# Error functions.

define_native(sp.erf, (REAL,), "erf", special.erf, floats=math.erf)
define_native(sp.erfc, (REAL,), "erfc", special.erfc, floats=math.erfc)
define_native(sp.erfi, (REAL,), "", special.erfi)
define_native(sp.erfinv, (Domain(sp.S.NegativeOne, sp.S.One),), "erfinv", special.erfinv)
define_native(
    sp.erfcinv,
    (Domain(sp.S.Zero, sp.Integer(2)),),
    "erfcinv",
    special.erfcinv,
    mpmath=mpmath_functions.evaluate_mp_erfcinv,
)

# Bessel functions. They have no closed derivative in the order.


def _differentiate_scaled_bessel_i(order: sp.Expr, u: sp.Expr) -> sp.Expr:
    if order == 1:  # Keep to orders 0 and 1, which SciPy computes much faster than the others.
        return scaled_bessel_i(0, u) - scaled_bessel_i(1, u) * (1 + 1 / u)
    return scaled_bessel_i(order + 1, u) + scaled_bessel_i(order, u) * (order / u - 1)


def _differentiate_scaled_bessel_k(order: sp.Expr, u: sp.Expr) -> sp.Expr:
    previous_order = abs(order - 1) if order.is_number else order - 1  # K is even in its order.
    return scaled_bessel_k(order, u) * (1 - order / u) - scaled_bessel_k(previous_order, u)


def _build_relative_increment(log_bessel: sp.FunctionClass, order: sp.Expr, u: sp.Expr) -> sp.Expr:
    """Return B(order + 1, u)/B(order, u) - 1, where `log_bessel` is the logarithm of B."""
    return expm1(log_bessel(order + 1, u) - log_bessel(order, u))


bessel_j: sp.FunctionClass = define_opaque(
    "bessel_j",
    (REAL, POSITIVE),
    "besselj jv",
    sympy_function=sp.besselj,
    partials=lambda order, u: (None, (bessel_j(order - 1, u) - bessel_j(order + 1, u)) / 2),
    numpy=special.jv,
    mpmath="besselj",
)
bessel_y: sp.FunctionClass = define_opaque(
    "bessel_y",
    (REAL, POSITIVE),
    "bessely yv",
    sympy_function=sp.bessely,
    partials=lambda order, u: (None, (bessel_y(order - 1, u) - bessel_y(order + 1, u)) / 2),
    numpy=special.yv,
    mpmath="bessely",
)
define_composite(
    sp.besseli,
    (REAL, POSITIVE),
    "besseli iv",
    numpy=special.iv,
    mpmath=mpmath_functions.evaluate_mp_bessel_i,
)
define_composite(sp.besselk, (REAL, POSITIVE), "besselk kv", numpy=special.kv)
scaled_bessel_i: sp.FunctionClass = define_opaque(
    "scaled_bessel_i",
    (REAL, POSITIVE),
    definition=lambda order, u: sp.besseli(order, u) * sp.exp(-u),
    partials=lambda order, u: (None, _differentiate_scaled_bessel_i(order, u)),
    numpy=bessel.scaled_bessel_i,
    mpmath=mpmath_functions.evaluate_mp_scaled_bessel_i,
)
scaled_bessel_k: sp.FunctionClass = define_opaque(
    "scaled_bessel_k",
    (REAL, POSITIVE),
    definition=lambda order, u: sp.besselk(order, u) * sp.exp(u),
    partials=lambda order, u: (None, _differentiate_scaled_bessel_k(order, u)),
    numpy=bessel.scaled_bessel_k,
    mpmath=mpmath_functions.evaluate_mp_scaled_bessel_k,
)
log_scaled_bessel_i: sp.FunctionClass = define_opaque(
    "log_scaled_bessel_i",
    (Domain(lower=sp.S.NegativeOne), POSITIVE),
    definition=lambda order, u: sp.log(sp.besseli(order, u)) - u,
    partials=lambda order, u: (
        None,
        order / u + _build_relative_increment(log_scaled_bessel_i, order, u),
    ),
    numpy=bessel.log_scaled_bessel_i,
    mpmath=mpmath_functions.evaluate_mp_log_scaled_bessel_i,
)
log_scaled_bessel_k: sp.FunctionClass = define_opaque(
    "log_scaled_bessel_k",
    (REAL, POSITIVE),
    definition=lambda order, u: sp.log(sp.besselk(order, u)) + u,
    partials=lambda order, u: (
        None,
        order / u - _build_relative_increment(log_scaled_bessel_k, order, u),
    ),
    numpy=bessel.log_scaled_bessel_k,
    mpmath=mpmath_functions.evaluate_mp_log_scaled_bessel_k,
)

# Zeta functions. The last argument, `order`, is the order of a derivative in s.


def _differentiate_in_start(
    function: Callable[[sp.Expr, sp.Expr], sp.Expr], s: sp.Expr, order: sp.Expr
) -> sp.Expr:
    """Return the derivative in `start` of `function(s, order)`, a sum of (start + k)^-s."""
    return -s * function(s + 1, order) - order * function(s + 1, order - 1)


def _lower_harmonic(n: sp.Expr, s: sp.Expr = sp.S.One) -> sp.Expr:
    return digamma(n + 1) + sp.EulerGamma if s == 1 and not n.is_number else power_sum(s, 1, n, 0)


hurwitz_zeta: sp.FunctionClass = define_opaque(
    "hurwitz_zeta",
    (REAL, POSITIVE, NATURAL),
    "zeta",
    sympy_function=sp.zeta,
    lowering=lambda s, start=1: hurwitz_zeta(s, start, 0),
    partials=lambda s, start, order: (
        hurwitz_zeta(s, start, order + 1),
        _differentiate_in_start(lambda t, m: hurwitz_zeta(t, start, m), s, order),
        None,
    ),
    numpy=zeta.hurwitz_zeta,
    mpmath=mpmath_functions.evaluate_mp_hurwitz_zeta,
)
power_sum: sp.FunctionClass = define_opaque(
    "power_sum",
    (REAL, POSITIVE, POSITIVE, NATURAL),
    partials=lambda s, start, count, order: (
        power_sum(s, start, count, order + 1),
        _differentiate_in_start(lambda t, m: power_sum(t, start, count, m), s, order),
        -_differentiate_in_start(lambda t, m: hurwitz_zeta(t, start + count, m), s, order),
        None,
    ),
    numpy=zeta.power_sum,
    mpmath=mpmath_functions.evaluate_mp_power_sum,
)
define_composite(
    sp.harmonic,
    (POSITIVE, REAL),
    "harmonic",
    lowering=_lower_harmonic,
    numpy=lambda n, s=1.0: zeta.power_sum(s, 1.0, n),
    mpmath=lambda mp, n, s=1: mpmath_functions.evaluate_mp_power_sum(mp, s, 1, n),
)
polylogarithm: sp.FunctionClass = define_opaque(
    "polylog",
    (REAL, _BELOW_ONE, NATURAL),
    "polylog",
    sympy_function=sp.polylog,
    lowering=lambda s, z: polylogarithm(s, z, 0),
    partials=lambda s, z, order: (
        polylogarithm(s, z, order + 1),
        polylogarithm(s - 1, z, order) / z,
        None,
    ),
    numpy=polylog.polylog,
    mpmath=mpmath_functions.evaluate_mp_polylog,
)

# Exponential and trigonometric integrals, and Lambert's function.

expint: sp.FunctionClass = define_opaque(
    "expint",
    (REAL, POSITIVE),
    "expint",
    sympy_function=sp.expint,
    definition=sp.expint,
    partials=lambda order, u: (None, -expint(order - 1, u)),
    numpy=incomplete_gamma.expint,
    mpmath="expint",
)
define_opaque(
    "expi",
    (REAL,),
    "Ei expi",
    sympy_function=sp.Ei,
    definition=sp.Ei,
    partials=lambda u: (sp.exp(u) / u,),
    numpy=special.expi,
    mpmath="ei",
)
define_opaque(
    "sine_integral",
    (REAL,),
    "Si",
    sympy_function=sp.Si,
    partials=lambda u: (where(sp.Eq(u, 0), 1, sp.sin(u) / u),),
    numpy=scipy_wrappers.sine_integral,
    mpmath="si",
)
lambert_w: sp.FunctionClass = define_opaque(
    "lambert_w",
    (Domain(lower=-1 / sp.E), Domain(sp.S.NegativeOne, sp.S.Zero, False, False, integer=True)),
    "LambertW lambertw",
    sympy_function=sp.LambertW,
    lowering=lambda u, branch=0: lambert_w(u, branch),
    partials=lambda u, branch: (sp.exp(-lambert_w(u, branch)) / (1 + lambert_w(u, branch)), None),
    numpy=scipy_wrappers.lambert_w,
    mpmath=mpmath_functions.evaluate_mp_lambert_w,
)

# Hypergeometric functions. A call of `sp.hyper` with p and q parameters is the entry `hyp{p}f{q}`.

define_opaque("hyp1f1", (REAL, POSITIVE, REAL), numpy=special.hyp1f1, mpmath="hyp1f1")
define_opaque("hyp2f1", (REAL, REAL, POSITIVE, _BELOW_ONE), numpy=special.hyp2f1, mpmath="hyp2f1")
