"""Sums and integrals whose constructors do not apply `piecewise_fold`.

SymPy's constructors move each Piecewise to the top of the integrand, even out of an inner sum over
the symbol that its conditions test, which changes the value.
"""

from typing import Any

import sympy as sp

from symmle.algebra.domain import Domain


class _Unfolded(sp.Expr):
    is_commutative = True

    def __new__(cls, function: sp.Expr, *limits: Any) -> Any:
        return sp.Expr.__new__(cls, function, *(sp.Tuple(*limit) for limit in limits))


class OuterSum(_Unfolded, sp.Sum):
    """A sum whose summand contains sums or integrals."""


class OuterIntegral(_Unfolded, sp.Integral):
    """An integral whose integrand contains sums or integrals."""


def build_unevaluated_integral(function: sp.Expr, symbol: sp.Symbol, domain: Domain) -> sp.Expr:
    """Return the integral of `function` over `symbol` in `domain`; a sum if that is integer."""
    sympy_class, outer_class = (
        (sp.Sum, OuterSum) if domain.integer else (sp.Integral, OuterIntegral)
    )
    is_nested = function.has(sp.Piecewise) and function.has(sp.Sum, sp.Integral)
    return (outer_class if is_nested else sympy_class)(
        function, (symbol, domain.lower, domain.upper)
    )
