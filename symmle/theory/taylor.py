"""The Taylor series of the negative log-likelihood about the parameters."""

import math
import numbers
from collections import Counter
from itertools import combinations_with_replacement

import sympy as sp

from symmle.declaration.declaration import Declaration
from symmle.errors import ModelError
from symmle.theory.likelihood import differentiate_log_likelihood


def build_displacement(declaration: Declaration) -> sp.Symbol | sp.ImmutableMatrix:
    """Return the series' variable δ: a symbol for one parameter, and a vector for several."""
    symbols = _build_displacement_symbols(declaration)
    return symbols[0] if len(symbols) == 1 else sp.ImmutableMatrix(len(symbols), 1, symbols)


def derive_taylor_series(declaration: Declaration, order: int) -> sp.Expr:
    """Return the series of the negative log-likelihood L(θ + δ), up to degree `order` in δ."""
    if not isinstance(order, numbers.Integral) or order < 0:
        raise ModelError(
            f"the order of a Taylor series must be a non-negative integer, not {order!r}"
        )
    displacements = dict(
        zip(declaration.params, _build_displacement_symbols(declaration), strict=True)
    )
    return sp.Add(
        *(
            -differentiate_log_likelihood(declaration, *params)
            * math.prod(displacements[p] ** k / sp.factorial(k) for p, k in Counter(params).items())
            for degree in range(order + 1)
            for params in combinations_with_replacement(declaration.params, degree)
        )
    )


def _build_displacement_symbols(declaration: Declaration) -> list[sp.Symbol]:
    names = (
        ["delta"]
        if len(declaration.params) == 1
        else [f"delta_{param}" for param in declaration.params]
    )
    return [declaration.create_fresh_symbol(name, real=True) for name in names]
