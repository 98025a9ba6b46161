"""Closed-form roots of an expression, found from its structure and without a search."""

from itertools import permutations

import sympy as sp

from symmle.algebra.region import Region
from symmle.algebra.simplification.factoring import factor_expression, simplify_by_factoring
from symmle.algebra.simplification.linear_combinations import LinearCombination, add_combinations

_INVERSES = {sp.exp: sp.log, sp.log: sp.exp, sp.sinh: sp.asinh, sp.tanh: sp.atanh}
_SINUSOIDS = (sp.cos, sp.sin)


class QuadraticRoot(sp.Function):
    """The root of a z² + b z + c at which it increases, for any signs of a, b and c."""

    nargs = 3
    is_real = True

    def as_radical(self) -> sp.Expr:
        """Return the root by the quadratic formula."""
        a, b, c = self.args
        return (sp.sqrt(simplify_by_factoring(b**2 - 4 * a * c)) - b) / (2 * a)

    def as_stable_radical(self) -> sp.Expr:
        """Return the root in a form in which the square root and b never cancel."""
        a, b, c = self.args
        root = sp.sqrt(b**2 - 4 * a * c)
        return sp.Piecewise((-2 * c / (root + b), b > 0), ((root - b) / (2 * a), True))


def find_upcrossing(expression: sp.Expr, unknown: sp.Symbol, region: Region) -> sp.Expr | None:
    """Return the unique `unknown` at which `expression` crosses zero upward, or None.

    The numerator must be linear or quadratic in an invertible function of `unknown`, or a sum of a
    cosine and a sine. Symbols outside `region` may have either sign.
    """
    calls = (call for call in expression.atoms(sp.Function) if unknown in call.free_symbols)
    if not all(isinstance(call, (*_INVERSES, *_SINUSOIDS)) for call in calls):
        return None
    factors = sp.Mul.make_args(factor_expression(expression, unknown))
    vanishing_factors = [factor for factor in factors if _can_vanish(factor, unknown, region)]
    if len(vanishing_factors) != 1:
        return None
    terms = _collect_terms(vanishing_factors[0], unknown)
    other_factors = [factor for factor in factors if factor != vanishing_factors[0]]
    if {atom.func for atom in terms} == set(_SINUSOIDS):
        return _solve_sinusoid(terms, other_factors, unknown, region)
    if len(terms) == 3:
        return _solve_quadratic(terms, other_factors, unknown, region)
    if len(terms) == 1:
        return solve_by_inversion(next(iter(terms)), sp.S.Zero, unknown, region)
    if len(terms) != 2:
        return None
    (low_atom, a), (high_atom, b) = sorted(
        terms.items(), key=lambda term: sp.count_ops(term[0]) + (term[0] != 1)
    )
    inner_function = _divide_powers(high_atom, low_atom)
    if (
        estimate_product_sign(
            sp.Mul(*other_factors, low_atom, b, inner_function.diff(unknown)), region
        )
        == -1
    ):
        return None
    return solve_by_inversion(inner_function, simplify_by_factoring(-a / b), unknown, region)


def estimate_product_sign(product: sp.Expr, region: Region) -> int | None:
    """Return the sign of `product` in `region`, or None if it is not constant.

    Only the bases of odd powers are tested, so other factors may have symbols outside `region`.
    """
    sign = 1
    for factor in sp.Mul.make_args(product):
        base, exponent = factor.as_base_exp()
        if exponent.is_odd:
            if (base_sign := region.estimate_sign(base)) is None:
                return None
            sign *= base_sign
    return sign


def _can_vanish(factor: sp.Expr, unknown: sp.Symbol, region: Region) -> bool:
    if unknown not in factor.free_symbols or isinstance(factor, sp.exp):
        return False
    if factor.is_Pow and not (factor.exp.is_Integer and factor.exp > 0):
        return False
    return region.estimate_sign(factor) is None


def _collect_terms(polynomial: sp.Expr, unknown: sp.Symbol) -> LinearCombination:
    """Return `polynomial` as a linear combination of functions of `unknown`."""
    pairs = (term.as_independent(unknown, as_Add=False) for term in sp.Add.make_args(polynomial))
    terms = add_combinations(
        {_divide_powers(atom, sp.S.One): coefficient} for coefficient, atom in pairs
    )
    return {
        atom: shortened
        for atom, value in terms.items()
        if (shortened := simplify_by_factoring(value)) != 0
    }


def _divide_powers(numerator: sp.Expr, denominator: sp.Expr) -> sp.Expr:
    ratio = numerator / denominator
    return sp.powsimp(ratio, combine="exp") if ratio.is_Mul else ratio


def _find_sign_factor(factors: list[sp.Expr], unknown: sp.Symbol, region: Region) -> sp.Expr | None:
    """Return an expression free of `unknown` with the sign of the product of `factors`."""
    signs = [
        estimate_product_sign(factor, region) or factor
        for factor in sp.Mul.make_args(sp.Mul(*factors))
    ]
    product = sp.Mul(*signs)
    return None if unknown in product.free_symbols else product


def _solve_quadratic(
    terms: LinearCombination, other_factors: list[sp.Expr], unknown: sp.Symbol, region: Region
) -> sp.Expr | None:
    """Return the upcrossing of three `terms` whose atoms form a geometric progression."""
    for low, middle, high in permutations(sorted(terms, key=lambda atom: atom != 1)):
        inner_function = _divide_powers(middle, low)
        if (
            _divide_powers(high, middle) == inner_function
            and inner_function.as_numer_denom()[0] != 1
        ):
            scale = _find_sign_factor(
                [*other_factors, low, inner_function.diff(unknown)], unknown, region
            )
            if scale is None:
                return None
            root = QuadraticRoot(*(scale * terms[atom] for atom in (high, middle, low)))
            is_rational = not root.as_radical().has(sp.Abs, sp.S.Half)
            return solve_by_inversion(
                inner_function,
                simplify_by_factoring(root.as_radical()) if is_rational else root,
                unknown,
                region,
            )
    return None


def _solve_sinusoid(
    terms: LinearCombination, other_factors: list[sp.Expr], unknown: sp.Symbol, region: Region
) -> sp.Expr | None:
    """Return the upcrossing of a cos(t) + b sin(t), where t is linear in `unknown`."""
    angle = next(iter(terms)).args[0]
    frequency = angle.diff(unknown)
    scale = _find_sign_factor([*other_factors, frequency], unknown, region)
    if (
        set(terms) != {sinusoid(angle) for sinusoid in _SINUSOIDS}
        or scale is None
        or frequency.has(unknown)
    ):
        return None
    frequency_sign = region.estimate_sign(frequency) or 1
    phase = sp.atan2(-frequency_sign * scale * terms[sp.cos(angle)], scale * terms[sp.sin(angle)])
    return solve_by_inversion(frequency_sign * angle, phase, unknown, region)


def solve_by_inversion(
    expression: sp.Expr, value: sp.Expr, unknown: sp.Symbol, region: Region
) -> sp.Expr | None:
    """Solve `expression` = `value` for `unknown` by inverting one operation at a time.

    Return None if an operation has no unique inverse in `region`.
    """
    if expression == unknown:
        return value
    if value.has(sp.zoo, sp.nan):
        return None
    if expression.is_Add or expression.is_Mul:
        constant, dependent = expression.as_independent(unknown)
        if dependent != expression:
            return solve_by_inversion(
                dependent,
                value - constant if expression.is_Add else value / constant,
                unknown,
                region,
            )
        collected = sp.factor_terms(expression)
        has_common_factor = expression.is_Add and collected.is_Mul
        return (
            solve_by_inversion(collected, value, unknown, region)
            if has_common_factor and unknown in collected.args
            else None
        )
    if expression.func in _INVERSES:
        return solve_by_inversion(
            expression.args[0], _INVERSES[expression.func](value), unknown, region
        )
    if not expression.is_Pow:
        return None
    base, exponent = expression.args
    if unknown not in base.free_symbols:
        return solve_by_inversion(exponent, sp.log(value) / sp.log(base), unknown, region)
    if exponent.could_extract_minus_sign():
        return solve_by_inversion(base**-exponent, 1 / value, unknown, region)
    if unknown in exponent.free_symbols or not (
        base_sign := region.estimate_sign(base) if exponent.is_Integer else 1
    ):
        return None
    magnitude = value if base_sign == 1 else base_sign**exponent * value
    return solve_by_inversion(base, base_sign * magnitude ** (1 / exponent), unknown, region)
