"""Give a pmf's lower endpoint a separate formula, where a power such as (x - 1)ᵇ vanishes.

This occurs in a pmf that is a difference of survival functions. Its derivatives in the parameters
would evaluate to 0·log 0 at the endpoint.
"""

import sympy as sp

from symmle.algebra.numeric import evaluate_at_point
from symmle.algebra.simplification.logarithms import expand_log
from symmle.declaration.declaration import Declaration
from symmle.theory.density import derive_log_density

_ENDPOINT_OFFSET = sp.Rational(1, 10**40)
"""The distance above the endpoint at which the pmf's formula approximates its limit."""
_LIMIT_TOLERANCE = 1e-6
"""The relative error allowed in that approximation, which converges as a power of the offset."""
_TEST_POINT_COUNT = 3


def build_kernel_log_density(declaration: Declaration) -> sp.Expr:
    """Return the log-density, with a branch for the lower endpoint if that is singular."""
    if not _has_singular_endpoint(declaration):
        return derive_log_density(declaration)
    endpoint_mass = _substitute_endpoint(declaration, declaration.density)
    return _build_branches(
        declaration, expand_log(endpoint_mass, declaration.region), derive_log_density(declaration)
    )


def split_at_lower_endpoint(declaration: Declaration, expression: sp.Expr) -> sp.Expr:
    """Return `expression`, a function of the log-density's derivatives, with a branch for the
    lower endpoint if that is singular."""
    if not _has_singular_endpoint(declaration):
        return expression
    return _build_branches(declaration, _substitute_endpoint(declaration, expression), expression)


def _build_branches(declaration: Declaration, at_endpoint: sp.Expr, elsewhere: sp.Expr) -> sp.Expr:
    is_endpoint = sp.Le(declaration.variables[0], declaration.supports[0].lower, evaluate=False)
    return sp.Piecewise((at_endpoint, is_endpoint), (elsewhere, True), evaluate=False)


def _has_singular_endpoint(declaration: Declaration) -> bool:
    """Return whether a power with a parameter in its exponent has base 0 at the lower endpoint."""
    if len(declaration.variables) != 1 or not declaration.is_discrete:
        return False
    pmf, (x,), endpoint = declaration.density, declaration.variables, declaration.supports[0].lower
    if not endpoint.is_Integer or pmf.has(sp.Piecewise, sp.Sum):
        return False
    bases = (power.base for power in pmf.atoms(sp.Pow) if power.exp.has(*declaration.params))
    if all(_substitute_endpoint(declaration, base) != 0 for base in bases):
        return False
    # The convention 0·∞ = 0 is right for derivatives, but has to be checked for the pmf itself.
    ratio = pmf.xreplace({x: endpoint + _ENDPOINT_OFFSET}) / _substitute_endpoint(declaration, pmf)
    points = declaration.region.points[:_TEST_POINT_COUNT]
    return all(abs(evaluate_at_point(ratio - 1, point)) < _LIMIT_TOLERANCE for point in points)


def _substitute_endpoint(declaration: Declaration, expr: sp.Expr) -> sp.Expr:
    """Return `expr` at the lower endpoint of the support, with the convention 0·∞ = 0."""
    if not expr.has(*declaration.variables) or expr.is_Symbol:
        return expr.xreplace({declaration.variables[0]: declaration.supports[0].lower})
    args = [_substitute_endpoint(declaration, arg) for arg in expr.args]
    estimate_sign = declaration.region.estimate_sign
    if expr.is_Mul and 0 in args:
        return sp.S.Zero
    if expr.is_Mul and any(arg.is_infinite for arg in args):
        return sp.oo * sp.Mul(*(estimate_sign(arg) or sp.nan for arg in args))
    if expr.is_Pow and (args[0] in (0, sp.oo) or args[1].is_infinite):
        base, exponent = args
        sign_of_log = (estimate_sign(base - 1) or 0) * (estimate_sign(exponent) or 0)
        return {1: sp.oo, -1: sp.S.Zero, 0: sp.nan}[sign_of_log]
    return -sp.oo if isinstance(expr, sp.log) and args[0] == 0 else expr.func(*args)
