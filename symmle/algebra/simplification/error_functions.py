"""Sums that contain one error function, rewritten to avoid cancellation."""

from functools import lru_cache

import sympy as sp


@lru_cache(maxsize=4096)
def rewrite_with_erfc(total: sp.Expr) -> sp.Expr:
    """Replace c ± c·erf(u) by c·erfc(∓u), unevaluated, or SymPy would restore the difference."""
    if sum(term.has(sp.erf, sp.erfc) for term in total.args) != 1:
        return total
    terms = set(sp.Add.make_args(total.replace(sp.erfc, lambda u: 1 - sp.erf(u))))
    for term in list(terms):
        for call in sp.Mul.make_args(term):
            for sign in (1, -1) if isinstance(call, sp.erf) else ():
                if (constant := sign * term / call) in terms:
                    tail = sp.erfc(-sign * call.args[0], evaluate=False)
                    return sp.Add(*terms - {term, constant}, constant * tail)
    return total
