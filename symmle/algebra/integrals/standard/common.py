"""The result type and generic exponents of the standard integrals, and the power integral."""

from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from symmle.algebra.simplification.closed_forms import mark_atomic

Powers = dict[sp.Expr, sp.Expr]
"""A monomial: base -> exponent."""
Pair = tuple[sp.Expr, sp.Expr]

P, Q, LOG_A, LOG_B = sp.symbols("p q log_a log_b", cls=sp.Dummy)
SMALL_INTEGERS = range(13)
"""The exponents that are handled by recurrences or finite sums, whose size grows with them."""
ZERO = sp.S.Zero


class StandardIntegral(NamedTuple):
    """The value of an integral or a series, with its convergence condition."""

    value: sp.Expr
    convergence_margins: tuple[sp.Expr, ...] = ()
    """The integral converges where all of these are positive."""


def integrate_power(p: sp.Expr, log_power: int, bounds: Pair) -> StandardIntegral:
    """Return ∫ u**(p - 1) log(u)**log_power du between `bounds`."""

    def evaluate_antiderivative(u: sp.Expr) -> sp.Expr:
        if u == 0 or u.is_infinite:
            return ZERO
        if p == 0:
            return sp.log(u) ** (log_power + 1) / (log_power + 1)
        terms = (
            sp.ff(log_power, i) * sp.log(u) ** (log_power - i) / (-p) ** i
            for i in range(int(log_power) + 1)
        )
        return mark_atomic(u) ** p * sp.Add(*terms) / p

    convergence_margins = [
        p if bound == 0 else -p for bound in bounds if bound == 0 or bound.is_infinite
    ]
    return StandardIntegral(
        evaluate_antiderivative(bounds[1]) - evaluate_antiderivative(bounds[0]),
        tuple(convergence_margins),
    )


@lru_cache(maxsize=256)
def compute_derivative_ratio(log_integral: sp.Expr, p_order: int, q_order: int) -> sp.Expr:
    """Return the derivative of exp(log_integral) in P and Q, divided by exp(log_integral)."""
    if not (p_order or q_order):
        return sp.S.One
    symbol, lower_orders = (P, (p_order - 1, q_order)) if p_order else (Q, (p_order, q_order - 1))
    ratio = compute_derivative_ratio(log_integral, *lower_orders)
    return ratio.diff(symbol) + ratio * log_integral.diff(symbol)


def is_affine(base: sp.Expr, u: sp.Symbol) -> bool:
    """Return whether `base` is a sum a + b u, where a and b do not depend on `u`."""
    return bool(base.is_Add) and not get_affine_coefficients(base, u)[1].has(*u.free_symbols)


@lru_cache(maxsize=1024)
def get_affine_coefficients(expression: sp.Expr, u: sp.Expr) -> Pair:
    """Return (a, b) such that `expression` is a + b u."""
    constant, linear_term = expression.as_independent(*u.free_symbols, as_Add=True)
    return constant, linear_term / u
