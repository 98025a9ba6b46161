"""Rewrite the Meijer G-functions in which SymPy expresses derivatives of Γ(a, z) in a."""

import sympy as sp

from symmle.errors import ModelError

_S, _T, _Z = (sp.Dummy(name, positive=True) for name in "stz")


def rewrite_as_integrals(call: sp.meijerg) -> sp.Expr:
    """Return the G-function `call` as a sum of elementary terms and one-dimensional integrals.

    Its Mellin transform must be Γ(a + s) times a Laurent polynomial in s, or `ModelError` is
    raised. Γ(a + s) alone is the transform of z^a exp(-z). A factor s corresponds to -z d/dz, and
    1/s^(m + 1) to the integral against log(t)^m / m! over the multiples t·z with t > 1.
    """
    integers, shapes = sp.sift(call.bm, lambda b: b.is_Integer, binary=True)
    gamma_ratio = sp.Mul(
        *(sp.gamma(_S + b) for b in integers), *(1 / sp.gamma(_S + b) for b in call.aother)
    )
    laurent_polynomial = sp.expand(sp.expand_func(gamma_ratio))
    monomials = [term.as_coeff_exponent(_S) for term in sp.Add.make_args(laurent_polynomial)]
    is_laurent = not any(coefficient.has(_S) for coefficient, _ in monomials)
    if call.an or call.bother or len(shapes) != 1 or not is_laurent:
        raise ModelError(f"{call} has no counterpart in NumPy or SciPy")
    terms = (
        coefficient * _invert_mellin_transform(shapes[0], degree)
        for coefficient, degree in monomials
    )
    return sp.Add(*terms).xreplace({_Z: call.argument})


def _invert_mellin_transform(a: sp.Expr, degree: sp.Integer) -> sp.Expr:
    """Return the function of `_Z` whose Mellin transform is s^degree Γ(a + s)."""
    if degree < 0:
        weight = sp.log(_T) ** (-degree - 1) / sp.factorial(-degree - 1)
        return _Z**a * sp.Integral(_T ** (a - 1) * sp.exp(-_Z * _T) * weight, (_T, 1, sp.oo))
    function = _Z**a * sp.exp(-_Z)
    for _ in range(degree):
        function = -_Z * function.diff(_Z)
    return function
