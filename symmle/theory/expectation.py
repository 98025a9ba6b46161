"""The expected value of a function of one observation."""

from functools import lru_cache

import sympy as sp

from symmle.algebra.conditions import Conditional, add_missing_symbols, simplify_conjunction
from symmle.algebra.domain import Domain
from symmle.algebra.integrals.integration import has_large_factorial, integrate_product
from symmle.algebra.limits.asymptotics import find_upper_limit
from symmle.algebra.reductions import ExpectedValue
from symmle.algebra.region import Region
from symmle.algebra.simplification.closed_forms import simplify_closed_form
from symmle.algebra.simplification.linear_combinations import to_linear_combination
from symmle.algebra.unfolded import build_unevaluated_integral
from symmle.declaration.declaration import Declaration
from symmle.declaration.defective import compute_mass_at_infinity, map_cases
from symmle.errors import ModelError
from symmle.theory.identities import (
    find_mean_by_partial_fractions,
    find_mean_by_recurrence,
    find_mean_by_score_identities,
)

Expectation = Conditional
"""A mean and its existence condition. One that never exists is infinite, or NaN without a sign."""


def derive_expectation(declaration: Declaration, expression: sp.Expr) -> Expectation:
    """Return the mean of `expression`, including any mass at infinity.

    Without a closed form, the value is a single `ExpectedValue`, since its terms might diverge
    separately.
    """
    if declaration.defective and not expression.has(*declaration.variables):
        return Expectation(expression)
    mean = find_closed_form_mean(declaration, expression) or Expectation(
        build_unevaluated_mean(declaration, expression)
    )
    if not declaration.defective:
        return mean
    (x,) = declaration.variables
    limit = find_upper_limit(expression, x, Domain(), declaration.parameter_region)
    if limit is None:
        raise ModelError(
            f"the model has probability mass at infinity, where no limit of {expression} was found"
        )

    def add_mass_at_infinity(probability: sp.Expr) -> sp.Expr:
        def add_limit(value: sp.Expr) -> sp.Expr:
            return value if value.is_infinite else mean.value + probability * value

        return mean.value if probability == 0 else map_cases(add_limit, limit)

    return mean._replace(
        value=map_cases(add_mass_at_infinity, compute_mass_at_infinity(declaration))
    )


@lru_cache(maxsize=4096)
def find_closed_form_mean(
    declaration: Declaration, expression: sp.Expr, is_thorough: bool = True
) -> Expectation | None:
    """Return the mean of `expression` in closed form, or None if none is found.

    Like `ExpectedValue`, it is an integral over the support, without any mass at infinity. SymPy's
    integrator is tried only if `is_thorough`.
    """
    if has_large_factorial(declaration.density):
        return None
    region = add_missing_symbols(
        declaration.parameter_region, expression.free_symbols - set(declaration.variables)
    )
    if not expression.has(*declaration.variables):
        return Expectation(
            simplify_closed_form(expression, region) * (1 - compute_mass_at_infinity(declaration))
        )
    if len(declaration.variables) > 1:
        return _find_joint_mean(declaration, expression, region, is_thorough)
    ((x, support),) = declaration.variables_with_supports
    if declaration.defective:  # The identities assume that the density's total is 1.
        return integrate_product(declaration.density, expression, x, support, region, is_thorough)
    if (mean := find_mean_by_score_identities(declaration, expression, region)) is not None:
        return Expectation(mean)
    return (
        find_mean_by_recurrence(declaration, expression, region)
        or integrate_product(
            declaration.density,
            expression,
            x,
            support,
            region,
            is_thorough,
        )
        or find_mean_by_partial_fractions(declaration, expression, region)
    )


def build_unevaluated_mean(declaration: Declaration, expression: sp.Expr) -> sp.Expr:
    """Return the mean of `expression` as a constant factor times an `ExpectedValue`."""
    constant, varying = expression.as_independent(*declaration.variables, as_Add=False)
    return constant * ExpectedValue(varying)


def expand_expected_values(declaration: Declaration, expression: sp.Basic) -> sp.Basic:
    """Return `expression` with each `ExpectedValue` replaced by its integral or sum."""

    def build_integral(argument: sp.Expr) -> sp.Expr:
        factors = sp.Mul.make_args(argument * declaration.density)
        constants = [
            f for f in factors if f.has(sp.Sum, sp.Integral) and not f.has(*declaration.variables)
        ]
        integrand = sp.Mul(*(factor for factor in factors if factor not in constants))
        for variable, support in reversed(declaration.variables_with_supports):
            integrand = build_unevaluated_integral(integrand, variable, support)
        return sp.Mul(*constants, integrand)

    return _guard_logarithms_at_zero(declaration, expression).replace(ExpectedValue, build_integral)


def _guard_logarithms_at_zero(declaration: Declaration, expression: sp.Basic) -> sp.Basic:
    """Return `expression` with xᵏ log x, the k-derivative of xᵏ, equal to 0 at a count of 0."""
    lower_bounds = {
        x: support.lower
        for x, support in declaration.variables_with_supports
        if support.integer and support.lower.is_Integer
    }
    clamped = {x: sp.Max(x, lower + 1) for x, lower in lower_bounds.items()}
    powers = [p for p in declaration.density.atoms(sp.Pow) if p.exp.has(*declaration.params)]
    if not (powers := [p for p in powers if p.base.xreplace(lower_bounds) == 0]):
        return expression

    def guard_product(product: sp.Expr) -> sp.Expr:
        logs = [log for log in product.atoms(sp.log) if not log.has(sp.Sum)]
        logs = [log for log in logs if log.args[0].xreplace(lower_bounds) == 0]
        return product.xreplace({log: log.xreplace(clamped) for log in logs})

    return expression.replace(lambda part: part.is_Mul and part.has(*powers), guard_product)


def _find_joint_mean(
    declaration: Declaration, expression: sp.Expr, region: Region, is_thorough: bool
) -> Expectation | None:
    terms, conditions = [], []
    for atom, coefficient in to_linear_combination(expression, declaration.variables).items():
        mean = (
            Expectation(atom)
            if atom == 1
            else _integrate_iteratively(declaration, atom, is_thorough)
        )
        if mean is None or mean.condition == sp.false:
            return None
        terms.append(coefficient * mean.value)
        conditions.append(mean.condition)
    return Expectation(
        simplify_closed_form(sp.Add(*terms), region), simplify_conjunction(conditions, region)
    )


@lru_cache(maxsize=1024)
def _integrate_iteratively(
    declaration: Declaration, atom: sp.Expr, is_thorough: bool
) -> Expectation | None:
    """Return the mean of `atom` under a joint density, integrating the last variable first."""
    weight, condition = declaration.density, sp.true
    for index, (variable, support) in reversed(
        list(enumerate(declaration.variables_with_supports))
    ):
        outer_region = Region(
            declaration.parameter_region.domains + declaration.variables_with_supports[:index]
        )
        atom, inner_factor = atom.as_independent(variable, as_Add=False)
        integral = integrate_product(
            weight, inner_factor, variable, support, outer_region, is_thorough
        )
        if integral is None or integral.condition.has(*declaration.variables):
            return None
        weight, condition = integral.value, condition & integral.condition
    return Expectation(atom * weight, condition)
