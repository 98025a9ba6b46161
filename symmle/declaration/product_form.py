"""Densities derived from a cdf or a hazard, as products whose logarithms expand into sums."""

import sympy as sp

from symmle.algebra.numeric import evaluate_at_point
from symmle.algebra.simplification.closed_forms import factor_if_shorter
from symmle.algebra.simplification.factoring import MAX_COEFFICIENT
from symmle.algebra.work_limit import call_with_work_limit
from symmle.declaration.declaration import Declaration
from symmle.declaration.parsing.parser import substitute_within_limits

_MAX_EXPONENT_SHIFT = 12
"""The largest k for which b**(x + k) is factored as b**k * b**x; k is a polynomial's degree."""
_PROBE_COUNT = 4
"""The number of parameter points at which a cdf is tested for being 0 below the support."""
_ZERO_TOLERANCE = 1e-20
"""A smaller multiprecision value of that cdf is rounding error."""


def differentiate_cdf(cdf: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Return the pdf, in a form that neither cancels in a tail nor vanishes at a breakpoint."""
    density = cdf.diff(x).replace(sp.DiracDelta, lambda *_: sp.S.Zero)
    density = density.replace(
        sp.sign, lambda z: -sp.sign(-z) if z.could_extract_minus_sign() else sp.sign(z)
    )
    squares = {sign**2: sp.S.One for sign in density.atoms(sp.sign)}
    squares |= {tanh**2: 1 - sp.cosh(tanh.args[0]) ** -2 for tanh in density.atoms(sp.tanh)}
    return rewrite_as_product(density.xreplace(squares))


def derive_pmf_from_cdf(cdf: sp.Expr, declaration: Declaration) -> sp.Expr:
    """Return the backward difference of `cdf` in the variable of `declaration`.

    The lower bound of the support is a separate case unless the formula is 0 just below it.
    """
    x, support = declaration.variables_with_supports[0]
    difference = rewrite_as_product(cdf - cdf.xreplace({x: x - 1}))
    if support.lower.is_infinite:
        return difference
    cdf_below_support = substitute_within_limits(cdf, {x: support.lower - 1})
    points = declaration.parameter_region.points[:_PROBE_COUNT]
    if not cdf_below_support.has(sp.zoo, sp.nan) and all(
        abs(evaluate_at_point(cdf_below_support, point)) < _ZERO_TOLERANCE for point in points
    ):
        return difference
    first_mass = substitute_within_limits(cdf, {x: support.lower})
    return sp.Piecewise((first_mass, sp.Eq(x, support.lower)), (difference, True))


def rewrite_as_product(expression: sp.Expr) -> sp.Expr:
    """Return `expression` with common factors extracted, and powers of equal bases combined."""
    if isinstance(expression, sp.Piecewise):
        return sp.Piecewise(
            *((rewrite_as_product(value), condition) for value, condition in expression.args)
        )
    product = sp.Mul(*map(_factor_sum, sp.Mul.make_args(sp.factor_terms(expression))))
    powers: dict[sp.Expr, tuple[sp.Expr, sp.Expr]] = {}
    for factor in sp.Mul.make_args(product):
        base, exponent = factor.as_base_exp()
        key = sp.expand_mul(base)
        if -key in powers and exponent.is_Integer:
            key, base = -key, -base
            powers[sp.Dummy()] = (sp.S.NegativeOne, exponent)
        base, previous_exponent = powers.get(key, (base, 0))
        powers[key] = (base, previous_exponent + exponent)
    return sp.Mul(*(base**exponent for base, exponent in powers.values()))


def factor_parameter_sums(expression: sp.Expr, data_symbols: tuple[sp.Symbol, ...]) -> sp.Expr:
    """Return `expression` with each sum free of `data_symbols` factored, if that shortens it."""
    return expression.replace(
        lambda node: node.is_Add and not node.has(*data_symbols, sp.Dummy, sp.Integral, sp.Sum),
        factor_if_shorter,
    )


def build_exponential(exponent: sp.Expr) -> sp.Expr:
    """Return exp(`exponent`), with each term c*log(b) of the exponent as a factor b**c."""
    powers, other_terms = [], []
    for term in sp.Add.make_args(sp.expand_mul(exponent, deep=False)):
        coefficient, logarithm = term.as_independent(sp.log, as_Add=False)
        if isinstance(logarithm, sp.log):
            powers.append(logarithm.args[0] ** coefficient)
        else:
            other_terms.append(term)
    return sp.Mul(*powers) * sp.exp(sp.Add(*other_terms))


def _factor_sum(expression: sp.Expr) -> sp.Expr:
    """Return a sum factored as a polynomial in its functions and powers, unless that is longer."""
    if not expression.is_Add:
        return expression
    # Each generator is one indeterminate, so (x/s)**k keeps its form and q**(x - 1) is q**x/q.
    indeterminates: dict[sp.Expr, sp.Dummy] = {}
    replacements = {}
    for node in sp.ordered(expression.atoms(sp.Pow, sp.Function)):
        base, exponent = node.as_base_exp()
        if not (node.is_Pow and exponent.is_Integer):
            shift, remainder = exponent.as_coeff_Add()
            if not (node.is_Pow and shift.is_Integer and abs(shift) <= _MAX_EXPONENT_SHIFT):
                shift, remainder = 0, exponent
            replacements[node] = base**shift * indeterminates.setdefault(
                base**remainder, sp.Dummy()
            )
    polynomial = expression.xreplace(replacements)
    coefficients = polynomial.atoms(sp.Rational)
    if any(max(abs(number.p), number.q) > MAX_COEFFICIENT for number in coefficients):
        return expression
    product = call_with_work_limit(sp.factor, polynomial)
    if product is None or product.is_Add:
        return expression
    product = product.xreplace({dummy: generator for generator, dummy in indeterminates.items()})
    return min(product, expression, key=sp.count_ops)
