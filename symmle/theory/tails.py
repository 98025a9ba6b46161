"""Tail probabilities as unevaluated integrals, for models without a closed form."""

from dataclasses import replace

import sympy as sp

from symmle.algebra.unfolded import build_unevaluated_integral
from symmle.declaration.declaration import Declaration
from symmle.errors import ModelError


def build_density_lambda(declaration: Declaration) -> sp.Lambda:
    """Return the density as a function of a dummy variable. Raise ModelError if it is joint."""
    if len(declaration.variables) != 1:
        raise ModelError("a cdf or a quantile needs a density of a single variable")
    t = sp.Dummy("t", **declaration.variables[0].assumptions0)
    return sp.Lambda(t, declaration.density.xreplace({declaration.variables[0]: t}))


def build_tail_integral(declaration: Declaration, upper: bool) -> sp.Expr:
    """Return P(X > x) if `upper`, and else P(X ≤ x), as an Integral or a Sum."""
    if upper and declaration.defective:
        return 1 - build_tail_integral(declaration, upper=False)
    (t,), density = build_density_lambda(declaration).args
    (x,), (support,) = declaration.variables, declaration.supports
    bound = {"lower": x + int(declaration.is_discrete)} if upper else {"upper": x}
    return build_unevaluated_integral(density, t, replace(support, **bound))
