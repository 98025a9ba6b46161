"""Normal forms of an expression: one for taking means, and others for display."""

import sympy as sp

from symmle.algebra.simplification.factoring import (
    count_nodes,
    factor_expression,
    simplify_by_factoring,
)
from symmle.algebra.work_limit import cache_counted, cache_uncounted
from symmle.declaration.declaration import Declaration
from symmle.theory.notation import normalize_factor_signs


@cache_counted(maxsize=1024)
def separate_factors(expression: sp.Expr) -> sp.Expr:
    """Return `expression` cancelled, with each power, logarithm and exponential split up."""
    if not isinstance(expression, sp.Add | sp.Mul | sp.Pow | sp.exp | sp.log):
        return expression
    arguments = [separate_factors(argument) for argument in expression.args]
    if isinstance(expression, sp.log):
        return sp.expand_log(sp.log(_factor_if_product(arguments[0])))
    if isinstance(expression, sp.exp):
        return sp.Mul(*map(sp.exp, sp.Add.make_args(sp.expand_mul(arguments[0]))))
    if expression.is_Pow:
        return sp.expand_power_base(_factor_if_product(arguments[0]) ** arguments[1], deep=False)
    return expression.func(*arguments)


def simplify_for_display(declaration: Declaration, expression: sp.Expr) -> sp.Expr:
    """Return a short form of `expression` with positive factors: p(1 - p), not -p(p - 1)."""
    forms = (simplify_by_factoring(expression), factor_expression(expression))
    return min((normalize_factor_signs(declaration, form) for form in forms), key=count_nodes)


@cache_uncounted(maxsize=256)
def simplify_density(density: sp.Expr) -> sp.Expr:
    """Return `density` with powers combined. No base is factored, since its sign could change."""
    split = sp.expand_power_base(density)
    combined = sp.powsimp(split, combine="exp")
    combined = combined.replace(sp.exp, lambda power: sp.exp(simplify_by_factoring(power)))
    combined = combined.replace(sp.Pow, lambda base, power: sp.together(base) ** power.expand())
    combined = combined.replace(
        sp.binomial, lambda *arguments: sp.binomial(*map(sp.expand, arguments))
    )
    return min(combined, density, key=count_nodes)


def _factor_if_product(expression: sp.Expr) -> sp.Expr:
    """Return `expression` factored, unless that only extracts a sign or a number from a sum."""
    number, remainder = factor_expression(expression).as_coeff_Mul()
    return number * remainder
