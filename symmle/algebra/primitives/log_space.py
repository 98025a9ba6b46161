"""Table entries: the compositions that the stabilisation pass substitutes for unstable ones."""

import math

import numpy as np
import sympy as sp
from scipy import special

from symmle.algebra.primitives.elementary import maximum, minimum
from symmle.algebra.primitives.table import (
    NEGATIVE,
    POSITIVE,
    REAL,
    declare_function,
    define_opaque,
)
from symmle.numerics.special import log_space, mpmath_functions
from symmle.runtime.data import log_sums

_MIN_EXPONENT = -80
"""exp of this is negligible next to 1, and does not underflow in single precision."""
_LOG_OF_ZERO = -(10**30)
"""The value of `clamped_log` at 0. It is finite in single precision, so its product with 0 is 0."""
_RECIPROCAL_OFFSET = sp.Rational(1, 10**100)
"""Keeps the derivatives of `clamped_log` finite at 0."""

_unevaluated_exp = declare_function("exp")


def _build_exp_clipped_above(u: sp.Expr) -> sp.Expr:
    """Return the one exponential that `softplus` and its derivatives share. It cannot overflow."""
    return _unevaluated_exp(_clip_exponent(u))


def _build_exp_clipped_below(w: sp.Expr) -> sp.Expr:
    return _unevaluated_exp(maximum(w, _MIN_EXPONENT))


def _build_normal_log_pdf(u: sp.Expr) -> sp.Expr:
    return -(u**2) / 2 - sp.log(2 * sp.pi) / 2


def _build_normal_cdf(u: sp.Expr) -> sp.Expr:
    return sp.erfc(-u / sp.sqrt(2)) / 2


# Logarithms and exponentials.

log1p = define_opaque(
    "log1p",
    (REAL,),
    definition=lambda u: sp.log(1 + u),
    partials=lambda u: (1 / (1 + u),),
    numpy=np.log1p,
    floats=math.log1p,
    mpmath="log1p",
)
expm1 = define_opaque(
    "expm1",
    (REAL,),
    definition=lambda u: sp.exp(u) - 1,
    partials=lambda u: (sp.exp(u),),
    numpy=np.expm1,
    floats=math.expm1,
    mpmath="expm1",
)
odds_from_log: sp.FunctionClass = define_opaque(  # p/(1 - p), given u = log p.
    "odds_from_log",
    (NEGATIVE,),
    definition=lambda u: 1 / (sp.exp(-u) - 1),
    partials=lambda u: (odds_from_log(u) + odds_from_log(u) ** 2,),
    expansion=lambda u: 1 / expm1(-u),
)
log1mexp = define_opaque(
    "log1mexp",
    (NEGATIVE,),
    definition=lambda u: sp.log(1 - sp.exp(u)),
    partials=lambda u: (-odds_from_log(u),),
    numpy=log_space.log1mexp,
    mpmath=mpmath_functions.evaluate_mp_log1mexp,
)
clamped_log = define_opaque(
    "clamped_log",
    (POSITIVE,),
    definition=sp.log,
    partials=lambda u: (1 / (u + _RECIPROCAL_OFFSET),),
    expansion=lambda u: maximum(sp.log(u), _LOG_OF_ZERO),
)

# The logistic function, with its integral and its derivative.

_clip_exponent = define_opaque("clip_exponent", (REAL,), numpy=log_space.clip_exponent)
logistic_pdf: sp.FunctionClass = define_opaque(
    "logistic_pdf",
    (REAL,),
    definition=lambda u: sp.exp(u) / (1 + sp.exp(u)) ** 2,
    partials=lambda u: (logistic_pdf(u) * (1 - 2 * expit(u)),),
    expansion=lambda u: expit(u) / (1 + _build_exp_clipped_above(u)),
)
expit: sp.FunctionClass = define_opaque(
    "expit",
    (REAL,),
    definition=lambda u: 1 / (1 + sp.exp(-u)),
    partials=lambda u: (logistic_pdf(u),),
    expansion=lambda u: _build_exp_clipped_above(u) / (1 + _build_exp_clipped_above(u)),
)
softplus = define_opaque(
    "softplus",
    (REAL,),
    definition=lambda u: sp.log(1 + sp.exp(u)),
    partials=lambda u: (expit(u),),
    expansion=lambda u: maximum(log1p(_build_exp_clipped_above(u)), u),
)
logaddexp = define_opaque(
    "logaddexp",
    (REAL, REAL),
    definition=lambda a, b: sp.log(sp.exp(a) + sp.exp(b)),
    partials=lambda a, b: (expit(a - b), expit(b - a)),
    numpy=np.logaddexp,
    mpmath=mpmath_functions.evaluate_mp_logaddexp,
)

# The log cdf of the Gumbel distribution for minima, and its derivative.

gumbel_reversed_hazard: sp.FunctionClass = define_opaque(
    "gumbel_reversed_hazard",
    (REAL,),
    definition=lambda w: sp.exp(w) / (sp.exp(sp.exp(w)) - 1),
    partials=lambda w: (gumbel_reversed_hazard(w) * (1 - sp.exp(w) - gumbel_reversed_hazard(w)),),
    expansion=lambda w: _build_exp_clipped_below(w) / expm1(_build_exp_clipped_below(w)),
)
log_gumbel_cdf = define_opaque(
    "log_gumbel_cdf",
    (REAL,),
    definition=lambda w: sp.log(1 - sp.exp(-sp.exp(w))),
    partials=lambda w: (gumbel_reversed_hazard(w),),
    expansion=lambda w: log1mexp(-_build_exp_clipped_below(w)) + minimum(w - _MIN_EXPONENT, 0),
)

# The tails of the normal distribution.

unevaluated_erfc = define_opaque(  # SymPy rewrites erfc(-u) as 2 - erfc(u), which cancels.
    "unevaluated_erfc",
    (REAL,),
    definition=sp.erfc,
    partials=lambda u: (-2 * sp.exp(-(u**2)) / sp.sqrt(sp.pi),),
    expansion=declare_function("erfc"),
)
erfcx = define_opaque(
    "erfcx", (REAL,), numpy=special.erfcx, mpmath=mpmath_functions.evaluate_mp_erfcx
)
inverse_mills_ratio: sp.FunctionClass = define_opaque(
    "inverse_mills_ratio",
    (REAL,),
    definition=lambda u: sp.exp(_build_normal_log_pdf(u)) / _build_normal_cdf(u),
    partials=lambda u: (-inverse_mills_ratio(u) * (u + inverse_mills_ratio(u)),),
    expansion=lambda u: sp.sqrt(2 / sp.pi) / erfcx(-u / sp.sqrt(2)),
)
log_ndtr = define_opaque(
    "log_ndtr",
    (REAL,),
    definition=lambda u: sp.log(_build_normal_cdf(u)),
    partials=lambda u: (inverse_mills_ratio(u),),
    numpy=special.log_ndtr,
    mpmath=mpmath_functions.evaluate_mp_log_ndtr,
)
log_ndtr_difference: sp.FunctionClass = define_opaque(
    "log_ndtr_difference",
    (REAL, REAL),
    definition=lambda a, b: sp.log(_build_normal_cdf(b) - _build_normal_cdf(a)),
    partials=lambda a, b: (
        -sp.exp(_build_normal_log_pdf(a) - log_ndtr_difference(a, b)),
        sp.exp(_build_normal_log_pdf(b) - log_ndtr_difference(a, b)),
    ),
    numpy=log_space.log_ndtr_difference,
    mpmath=mpmath_functions.evaluate_mp_log_ndtr_difference,
)

# Log-probabilities of intervals. They have no derivatives, so only the NumPy backend calls them.

log_interval = define_opaque("log_interval", None, numpy=log_space.log_interval)
define_opaque("log_narrow_interval", None, numpy=log_space.log_narrow_interval)

# Sums of logarithms over a sample. The last argument is the kernel's summation function.

_sum_log = define_opaque("sum_log", None, numpy=log_sums.sum_log)
_sum_log1p = define_opaque("sum_log1p", None, numpy=log_sums.sum_log1p)
_sum_softplus = define_opaque("sum_softplus", None, numpy=log_sums.sum_softplus)


def fuse_log_sum(term: sp.Expr) -> sp.Expr | None:
    """Return one call that sums `term` over a sample, or None if `term` is not a logarithm."""
    total = declare_function("total")()
    if term.func == softplus:
        return _sum_softplus(*term.args, _build_exp_clipped_above(*term.args), total)
    if term.func == log1p:
        return _sum_log1p(*term.args, total)
    return _sum_log(*term.args, total) if term.func == sp.log else None
