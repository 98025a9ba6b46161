"""Table entries: the gamma function and its relatives."""

import sympy as sp
from scipy import special

from symmle.algebra.primitives.elementary import floor, power, where
from symmle.algebra.primitives.table import (
    NATURAL,
    POSITIVE,
    REAL,
    UNIT_INTERVAL,
    define_composite,
    define_opaque,
)
from symmle.numerics.special import float_functions, gamma, incomplete_gamma, mpmath_functions

_MAX_EVALUATED_LOGGAMMA = 20
"""For a larger rational constant, SymPy would compute every digit of the factorial."""


def _build_loggamma(u: sp.Expr) -> sp.Expr:
    return sp.loggamma(u, evaluate=not (u.is_Rational and u > _MAX_EVALUATED_LOGGAMMA))


def _build_gamma_integrand(a: sp.Expr, z: sp.Expr) -> sp.Expr:
    return z ** (a - 1) * sp.exp(-z)


def _divide_gamma_density(a: sp.Expr, z: sp.Expr, log_divisor: sp.Expr) -> sp.Expr:
    """Return the gamma density of shape `a` at `z`, divided by exp(`log_divisor`)."""
    return sp.exp((a - 1) * sp.log(z) - z - gammaln(a) - log_divisor)


polygamma: sp.FunctionClass = define_opaque(
    "polygamma",
    (NATURAL, REAL),
    "polygamma",
    sympy_function=sp.polygamma,
    lowering=lambda order, u: polygamma(order, u) if order else digamma(u),
    definition=sp.polygamma,
    partials=lambda order, u: (None, polygamma(order + 1, u)),
    numpy=gamma.polygamma,
    floats=float_functions.evaluate_float_polygamma,
    mpmath=mpmath_functions.evaluate_mp_polygamma,
)
digamma: sp.FunctionClass = define_opaque(
    "digamma",
    (REAL,),
    "digamma psi",
    sympy_function=sp.digamma,
    definition=lambda u: sp.polygamma(0, u),
    partials=lambda u: (polygamma(1, u),),
    numpy=special.psi,
    floats=float_functions.evaluate_float_digamma,
    mpmath="digamma",
)
define_composite(sp.trigamma, (REAL,), "trigamma", lowering=lambda u: polygamma(1, u))
gammaln: sp.FunctionClass = define_opaque(
    "gammaln",
    (REAL,),
    "loggamma lgamma gammaln",
    sympy_function=sp.loggamma,
    definition=_build_loggamma,
    partials=lambda u: (digamma(u),),
    numpy=special.gammaln,
    floats=float_functions.evaluate_float_gammaln,
    mpmath=mpmath_functions.evaluate_mp_gammaln,
)
gamma_function: sp.FunctionClass = define_opaque(
    "gamma_function",
    (REAL,),
    "gamma Gamma",
    sympy_function=sp.gamma,
    definition=sp.gamma,
    partials=lambda u: (gamma_function(u) * digamma(u),),
    numpy=special.gamma,
    mpmath=mpmath_functions.evaluate_mp_gamma,
)
gamma_sign = define_opaque(
    "gamma_sign",
    (REAL,),
    partials=lambda u: (sp.S.Zero,),
    expansion=lambda u: where(u < 0, power(-1, floor(u)), 1),
)
log_pochhammer = define_opaque(
    "log_pochhammer",
    None,  # The third argument must be gammaln of the first.
    definition=lambda u, a, gammaln_u: sp.loggamma(u + a) - gammaln_u,
    partials=lambda u, a, gammaln_u: (digamma(u + a), digamma(u + a), -sp.S.One),
    numpy=gamma.log_pochhammer,
    mpmath=mpmath_functions.evaluate_mp_log_pochhammer,
)

# Ratios of gamma functions, which kernels evaluate in logarithms.

define_composite(
    sp.factorial,
    (REAL,),
    "factorial",
    numpy=lambda n: gamma.evaluate_gamma_with_poles(n + 1),
    mpmath=lambda mp, n: mpmath_functions.evaluate_mp_gamma(mp, n + 1),
)
define_composite(
    sp.binomial,
    (REAL, REAL),
    "binomial choose binom",
    numpy=gamma.evaluate_binomial,
    mpmath=mpmath_functions.evaluate_mp_binomial,
)
define_composite(
    sp.RisingFactorial, (REAL, REAL), "RisingFactorial rf poch", numpy=special.poch, mpmath="rf"
)
define_composite(
    sp.FallingFactorial,
    (REAL, REAL),
    "FallingFactorial ff",
    numpy=lambda z, k: special.poch(z - k + 1, k),
    mpmath="ff",
)
define_composite(sp.beta, (REAL, REAL), "beta Beta", numpy=special.beta)

# Incomplete gamma functions. They have no closed derivative in the shape `a`.

lowergamma = define_opaque(
    "lowergamma",
    (REAL, POSITIVE),
    "lowergamma",
    sympy_function=sp.lowergamma,
    partials=lambda a, z: (None, _build_gamma_integrand(a, z)),
    numpy=incomplete_gamma.lowergamma,
    mpmath=mpmath_functions.evaluate_mp_lowergamma,
)
uppergamma = define_opaque(
    "uppergamma",
    (REAL, POSITIVE),
    "uppergamma",
    sympy_function=sp.uppergamma,
    partials=lambda a, z: (None, -_build_gamma_integrand(a, z)),
    numpy=incomplete_gamma.uppergamma,
    mpmath=mpmath_functions.evaluate_mp_uppergamma,
)
log_uppergamma: sp.FunctionClass = define_opaque(
    "log_uppergamma",
    (REAL, POSITIVE),
    partials=lambda a, z: (None, -sp.exp((a - 1) * sp.log(z) - z - log_uppergamma(a, z))),
    numpy=incomplete_gamma.log_uppergamma,
    mpmath=mpmath_functions.evaluate_mp_log_uppergamma,
)
log_gammainc: sp.FunctionClass = define_opaque(
    "log_gammainc",
    (POSITIVE, POSITIVE),
    partials=lambda a, z: (None, _divide_gamma_density(a, z, log_gammainc(a, z))),
    numpy=incomplete_gamma.log_gammainc,
    mpmath=mpmath_functions.evaluate_mp_log_gammainc,
)
log_gammaincc: sp.FunctionClass = define_opaque(
    "log_gammaincc",
    (POSITIVE, POSITIVE),
    partials=lambda a, z: (None, -_divide_gamma_density(a, z, log_gammaincc(a, z))),
    numpy=incomplete_gamma.log_gammaincc,
    mpmath=mpmath_functions.evaluate_mp_log_gammaincc,
)

# Incomplete beta functions. SymPy's take both limits of integration, and SciPy's only the upper.

betainc = define_opaque(
    "betainc",
    (POSITIVE, POSITIVE, UNIT_INTERVAL),
    numpy=special.betainc,
    mpmath=mpmath_functions.evaluate_mp_betainc,
)
define_composite(
    sp.betainc_regularized,
    (POSITIVE, POSITIVE, UNIT_INTERVAL, UNIT_INTERVAL),
    "betainc_regularized",
    numpy=gamma.evaluate_beta_probability,
    mpmath=lambda mp, *args: mp.betainc(*args, regularized=True),
)
define_composite(
    sp.betainc,
    (POSITIVE, POSITIVE, UNIT_INTERVAL, UNIT_INTERVAL),
    lowering=lambda a, b, *limits: sp.beta(a, b) * sp.betainc_regularized(a, b, *limits),
)
