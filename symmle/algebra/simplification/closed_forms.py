"""Fast simplification of closed forms to their conventional notation."""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from itertools import permutations
from typing import Any

import sympy as sp

from symmle.algebra.conditions import find_constant_sign
from symmle.algebra.region import Region
from symmle.algebra.simplification.factoring import count_nodes, factor_expression
from symmle.algebra.simplification.gamma_functions import align_gamma_arguments
from symmle.algebra.simplification.linear_combinations import (
    LinearCombination,
    add_combinations,
    join_terms,
    to_linear_combination,
)
from symmle.algebra.simplification.logarithms import expand_log, rewrite_with_gamma
from symmle.algebra.simplification.powers import combine_powers, split_power
from symmle.algebra.work_limit import cache_counted

_MAX_TERM_COUNT = 24
"""A sum with more terms is not rearranged."""
_REWRITTEN_EXPONENTS = range(2, 7)
"""The powers of sin and cosh to which the Pythagorean identities are applied."""
_REDUCED_BESSEL_ORDERS = range(2, 6)
_EXPANDED_BESSEL_ORDERS = range(13)
"""The values of n for which K(n + 1/2) is written as a sum of n + 1 elementary terms."""
_MAX_SIGNED_NODE_COUNT = 5
_MAX_SIGNED_EXCESS_NODE_COUNT = 3
"""Only a small sum such as 1 - p has its sign evaluated: one within the first limit, or one with a
constant term whose nodes exceed its terms by at most the second."""


class _Atomic(sp.Function):
    """The identity function, which hides its argument from rewriting rules."""

    nargs = 1
    is_real = True

    def _print_argument(self, printer: Any) -> str:
        return f"({printer._print(self.args[0])})"

    _mpmathcode = _print_argument


def mark_atomic(expression: sp.Expr) -> sp.Expr:
    """Mark `expression` so that `simplify_closed_form` keeps it intact unless that is longer."""
    return expression if expression.is_Atom or expression.is_number else _Atomic(expression)


@cache_counted(maxsize=2048)
def simplify_closed_form(expression: sp.Expr, region: Region) -> sp.Expr:
    """Return the shortest of several forms of `expression` that are equal in `region`.

    Related gamma functions and powers are merged.
    """
    forms = [
        _simplify_form(form, region)
        for form in dict.fromkeys([expression, _remove_atomic_marks(expression)])
    ]
    if (rewritten := apply_pythagorean_identities(forms[0])) != forms[0]:
        forms.append(_simplify_form(rewritten, region))
    return min(forms, key=count_nodes)


def apply_pythagorean_identities(expression: sp.Expr) -> sp.Expr:
    """Return `expression` with sin² as 1 - cos², and cosh² as 1 + sinh²."""
    squares = {call: 1 - sp.cos(*call.args) ** 2 for call in expression.atoms(sp.sin)}
    squares |= {call: 1 + sp.sinh(*call.args) ** 2 for call in expression.atoms(sp.cosh)}
    return expression.xreplace(
        {
            call**k: call ** (k % 2) * square ** (k // 2)
            for call, square in squares.items()
            for k in _REWRITTEN_EXPONENTS
        }
    )


def _remove_atomic_marks(expression: sp.Expr) -> sp.Expr:
    return expression.replace(_Atomic, lambda inner: inner)


def _simplify_form(expression: sp.Expr, region: Region) -> sp.Expr:
    normalized = align_gamma_arguments(
        _expand_logs(_resolve_absolute_values(rewrite_with_gamma(expression), region), region),
        region,
    )
    normalized = _reduce_bessel_orders(normalized)
    to_dummies, from_dummies = _replace_transcendentals(normalized)
    expanded = to_linear_combination(normalized.xreplace(to_dummies), from_dummies)
    merged = sp.Add(
        *(
            coefficient * combine_powers(atom.xreplace(from_dummies), region)
            for atom, coefficient in expanded.items()
        )
    )
    to_dummies, from_dummies = _replace_transcendentals(merged)
    forms = _list_equivalent_forms(merged.xreplace(to_dummies), set(from_dummies))
    shortest = min(
        (
            normalize_signs(combine_powers(form.xreplace(from_dummies), region), region)
            for form in forms
        ),
        key=count_nodes,
    )
    return _resolve_absolute_values(_remove_atomic_marks(shortest), region)


def factor_if_shorter(expression: sp.Expr) -> sp.Expr:
    """Return the factorisation of `expression` if it is shorter, and else `expression`."""
    if not expression.free_symbols:
        return expression
    return min(
        expression, sp.Mul(*sp.Mul.make_args(factor_expression(expression))), key=count_nodes
    )


def factor_termwise(expression: sp.Expr) -> sp.Expr:
    """Return `expression` factored; a sum that is too large is accumulated term by term."""
    product = factor_expression(expression)
    if product == expression and product.is_Add and len(product.args) > 2:
        return reduce(lambda total, term: factor_expression(total + term), product.args)
    return product


def _reduce_bessel_orders(expression: sp.Expr) -> sp.Expr:
    """Lower Bessel orders by their recurrences, and make K of half-integer order elementary."""
    forms = {
        call: sp.expand_func(call, deep=False)
        for call in expression.atoms(sp.besseli, sp.besselk)
        if call.order in _REDUCED_BESSEL_ORDERS
    }
    for call in expression.atoms(sp.besselk):
        if (n := abs(call.order) - sp.S.Half) in _EXPANDED_BESSEL_ORDERS:
            z = call.argument
            terms = (sp.rf(n - i + 1, 2 * i) / sp.factorial(i) / (2 * z) ** i for i in range(n + 1))
            forms[call] = sp.sqrt(sp.pi / (2 * z)) * sp.exp(-z) * sp.Add(*terms)
    return expression.xreplace(forms)


def _resolve_absolute_values(expression: sp.Expr, region: Region) -> sp.Expr:
    signs = {call: find_constant_sign(call.args[0], region) for call in expression.atoms(sp.Abs)}
    return expression.xreplace({call: sign * call.args[0] for call, sign in signs.items() if sign})


def _expand_logs(expression: sp.Expr, region: Region) -> sp.Expr:
    products = {call: factor_expression(call.args[0]) for call in expression.atoms(sp.log)}
    return expression.xreplace(
        {
            call: expand_log(product, region)
            for call, product in products.items()
            if region.estimate_sign(product) == 1
        }
    )


def _replace_transcendentals(expression: sp.Expr) -> tuple[LinearCombination, LinearCombination]:
    """Return a substitution of dummies that makes `expression` rational, and its inverse.

    Powers share their dummies: exp(2 a + b) is A² B, and c**(1 - a/2) is c/C.
    """
    dummies: dict[sp.Expr, sp.Expr] = defaultdict(sp.Dummy)
    to_dummies = {}
    for part in sp.ordered(set(_find_transcendentals(expression))):
        base, exponent = part.as_base_exp()
        factors = []
        for term in sp.Add.make_args(exponent):
            number, symbolic_part = term.as_coeff_Mul(rational=True)
            if symbolic_part == 1 and not any(_find_transcendentals(base)):
                factors.append(base ** (number // 1))
                number %= 1
            factors.append(dummies[base ** (symbolic_part / number.q)] ** number.p)
        to_dummies[part] = sp.Mul(*factors)
    return to_dummies, {dummy: part for part, dummy in dummies.items()}


def _find_transcendentals(expression: sp.Expr) -> Iterator[sp.Expr]:
    """Yield the maximal subexpressions that are not rational operations, symbols or rationals."""
    if expression.is_Add or expression.is_Mul or (expression.is_Pow and expression.exp.is_Integer):
        for argument in expression.args:
            yield from _find_transcendentals(argument)
    elif not (expression.is_Rational or expression.is_Symbol):
        yield expression


def _list_equivalent_forms(expression: sp.Expr, dummies: set[sp.Symbol]) -> list[sp.Expr]:
    terms = _collect_terms(expression, dummies)
    if len(terms) > _MAX_TERM_COUNT:
        return [_extract_common_factor(join_terms(terms))]
    product = factor_expression(join_terms(terms))
    regrouped = sp.Mul(
        *(_group_polynomial(f, dummies) if f.is_Add else f for f in sp.Mul.make_args(product))
    )
    return [product, regrouped, _group_polynomial(join_terms(terms), dummies), expression]


def _collect_terms(expression: sp.Expr, dummies: set[sp.Symbol]) -> LinearCombination:
    return add_combinations(
        {atom: factor_termwise(coefficient)}
        for atom, coefficient in to_linear_combination(expression, dummies).items()
    )


def _group_polynomial(expression: sp.Expr, dummies: set[sp.Symbol]) -> sp.Expr:
    """Return the polynomial in `dummies` grouped by coefficient, or with a square completed."""
    terms = _collect_terms(expression, dummies)
    forms = [
        _extract_common_factor(join_terms(terms)),
        _extract_common_factor(_group_by_coefficient(terms)),
    ]
    for dummy in sp.ordered(dummies):
        dependent_atoms = [atom for atom in terms if atom.has(dummy)]
        if dummy**2 in terms and all(
            (atom / dummy).is_Symbol or atom == dummy for atom in dependent_atoms
        ):
            leading_coefficient = terms[dummy**2]
            shift = sp.Add(
                *(
                    atom / dummy * factor_expression(terms[atom] / leading_coefficient)
                    for atom in dependent_atoms
                    if atom != dummy**2
                )
            )
            if shift != 0:
                remainder = _group_polynomial(
                    join_terms(terms) - leading_coefficient * (dummy + shift / 2) ** 2, dummies
                )
                square = leading_coefficient * (dummy + shift / 2) ** 2
                remainder_terms = sp.Add.make_args(sp.expand_mul(remainder, deep=False))
                forms += [
                    _extract_common_factor(square + remainder),
                    _extract_common_factor(sp.Add(square, *remainder_terms)),
                ]
                break
    return min(forms, key=count_nodes)


def _group_by_coefficient(terms: LinearCombination) -> sp.Expr:
    groups = defaultdict(list)
    for atom, coefficient in terms.items():
        number, symbolic_part = coefficient.as_coeff_Mul()
        groups[symbolic_part].append(number * atom)
    return sp.Add(
        *(
            symbolic_part * _extract_common_factor(sp.Add(*atoms))
            for symbolic_part, atoms in groups.items()
        )
    )


def _extract_common_factor(total: sp.Expr) -> sp.Expr:
    monomials = [dict(map(split_power, sp.Mul.make_args(term))) for term in sp.Add.make_args(total)]
    common = sp.S.One
    for base in monomials[0] if len(monomials) > 1 else ():
        exponents = [sp.S(monomial.get(base, 0)) for monomial in monomials]
        if not base.is_Number and all(exponent * exponents[0] > 0 for exponent in exponents):
            common *= base ** min(exponents, key=abs)
    return common * sp.Add(*(term / common for term in sp.Add.make_args(total)))


@cache_counted(maxsize=4096)
def normalize_signs(expression: sp.Expr, region: Region) -> sp.Expr:
    """Return `expression` with positive sums as factors (1 - p, not p - 1), and aᵏ/bᵏ as (a/b)ᵏ."""
    if expression.is_Add:
        return sp.Add(*(normalize_signs(term, region) for term in expression.args))
    exponents: LinearCombination = defaultdict(lambda: sp.S.Zero)
    sign = 1
    for base, exponent in map(split_power, sp.Mul.make_args(expression)):
        if base.is_Add and exponent.is_Integer:
            base = normalize_signs(base, region)
            base_sign = -1 if base.is_Add and _should_negate(base, region) else 1
            base, sign = base_sign * base, sign * base_sign**exponent
        exponents[base] += exponent
    for numerator, denominator in permutations(
        [base for base, exponent in exponents.items() if not exponent.is_number], 2
    ):
        power = exponents[numerator]
        if power == -exponents[denominator] and power != 0 and not power.could_extract_minus_sign():
            exponents |= {
                numerator: sp.S.Zero,
                denominator: sp.S.Zero,
                numerator / denominator: power,
            }
    return sign * sp.Mul(*(base**exponent for base, exponent in exponents.items()))


def _should_negate(total: sp.Expr, region: Region) -> bool:
    """Return whether `total` is negative in `region`, or else mostly has minus signs."""
    is_short = (
        count_nodes(total) <= len(total.args) + _MAX_SIGNED_EXCESS_NODE_COUNT
        and total.args[0].is_Number
    )
    if (
        (is_short or count_nodes(total) <= _MAX_SIGNED_NODE_COUNT)
        and total.free_symbols
        and (sign := find_constant_sign(total, region))
    ):
        return sign == -1
    return 2 * sum(term.could_extract_minus_sign() for term in total.args) > len(total.args)
