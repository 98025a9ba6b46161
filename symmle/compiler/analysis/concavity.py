"""A symbolic proof that a likelihood is unimodal under every kind of censoring and truncation."""

import sympy as sp

from symmle.declaration.declaration import Declaration
from symmle.theory.density import derive_log_density
from symmle.theory.regularity import analyze_regularity


def has_proportional_hazards(declaration: Declaration) -> bool:
    """Return whether the survival function is provably exp(-g(θ) H(x)), for a bijection g.

    An exact observation then adds log g - g H to the log-likelihood, right censoring and left
    truncation add terms that are linear in g, and an interval adds a linear term and
    log(1 - exp(-g ΔH)). All are concave in g, so every local maximum is the global one.
    g must be monotone and onto (0, ∞). A narrower range allows an optimum on a boundary with a
    nonzero slope, where finite differences can fail and multistart is the fallback.

    The proof needs no integral. If T = g(θ) H(x) is minus the part of the log-density that depends
    on both x and θ, then the density must be proportional to T' exp(-T) as a function of x, and T
    must be infinite at the upper end of a fixed support.
    """
    if len(declaration.params) != 1 or len(declaration.variables) != 1:
        return False
    (theta,), (x,), (support,) = declaration.params, declaration.variables, declaration.supports
    if (
        declaration.is_discrete
        or declaration.defective
        or analyze_regularity(declaration).support_params
    ):
        return False
    formula = sp.expand_mul(derive_log_density(declaration))
    if formula.has(sp.Piecewise, sp.Integral, sp.Sum):
        return False
    interaction = -sp.Add(
        *(term for term in sp.Add.make_args(formula) if term.has(x) and term.has(theta))
    )
    baseline, rate = sp.factor_terms(interaction).as_independent(theta, as_Add=False)
    if rate.has(*declaration.data_symbols) or not baseline.subs(x, support.upper).is_infinite:
        return False
    (domain,) = declaration.domains
    if {abs(rate.subs(theta, end)) for end in (domain.lower, domain.upper)} != {sp.S.Zero, sp.oo}:
        return False
    slope, hazard = rate.diff(theta), baseline.diff(x)
    if not (slope.is_positive or slope.is_negative):
        return False
    return bool(sp.cancel((formula + interaction).diff(x) - hazard.diff(x) / hazard) == 0)
