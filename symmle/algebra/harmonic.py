"""The generalised harmonic number, without SymPy's expansion into one term per index."""

from typing import Any

import sympy as sp

from symmle.algebra.numeric import mp
from symmle.numerics.special.mpmath_functions import evaluate_mp_power_sum

_MAX_EXPANDED_TERMS = 30
"""A harmonic number with more terms remains a function call."""


class harmonic(sp.harmonic):
    """`sympy.harmonic`, which stays a call for a large integer `n`. The printers use the name."""

    @classmethod
    def eval(cls, n: sp.Expr, m: sp.Expr | None = None) -> Any:
        is_polynomial = m is not None and m.is_Integer and m.is_nonpositive
        if n.is_Integer and n > _MAX_EXPANDED_TERMS and not is_polynomial:
            return None
        return super().eval(n, m)

    def _eval_is_extended_positive(self) -> bool | None:
        return True if self.args[0].is_positive and self.args[-1].is_real else None

    def _eval_evalf(self, precision: int) -> sp.Expr | None:
        if not self.is_number:
            return None
        with mp.workprec(precision):
            count, exponent, *_ = (
                mp.mpf(arg._to_mpmath(precision)) for arg in (*self.args, sp.S.One)
            )
            return sp.Expr._from_mpmath(evaluate_mp_power_sum(mp, exponent, 1, count), precision)
