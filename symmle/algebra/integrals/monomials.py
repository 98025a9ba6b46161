"""An expression in one symbol as a sum of coefficient × product of powers.

The bases are the symbol, irreducible sums, logarithms of those, exponentials and other calls.
Exponents may be symbolic: exp(-a u) is exp(u) to the power -a. So equal expressions have the same
normal form, however they were written.
"""

from collections.abc import Mapping
from functools import reduce

import sympy as sp
from sympy.functions.elementary.hyperbolic import HyperbolicFunction, InverseHyperbolicFunction

from symmle.algebra.conditions import find_constant_sign
from symmle.algebra.region import Region
from symmle.algebra.simplification.closed_forms import factor_termwise
from symmle.algebra.simplification.factoring import factor_expression
from symmle.algebra.simplification.linear_combinations import (
    add_combinations,
    multiply_combinations,
)
from symmle.algebra.simplification.powers import combine_powers

_MAX_ANGLE_MULTIPLE = 20
"""Of an angle that is expanded: SymPy writes sin(n*t) as a polynomial of degree n."""
_EXPANDED_EXPONENTS = range(1, 13)
"""The powers of a sum that are expanded."""
_MAX_PRODUCT_COUNT = 4000
"""Of the pairs of terms in one product of two sums."""


class ExpansionLimitError(Exception):
    """A product of two sums has more than `_MAX_PRODUCT_COUNT` pairs of terms."""


class Monomial(frozenset[tuple[sp.Expr, sp.Expr]]):
    """A product of powers, as a set of (base, exponent) pairs."""

    @classmethod
    def from_powers(cls, powers: Mapping[sp.Expr, sp.Expr | int]) -> "Monomial":
        exponents = ((base, factor_expression(sp.S(exponent))) for base, exponent in powers.items())
        return cls((base, exponent) for base, exponent in exponents if exponent != 0)

    def __mul__(self, other: "Monomial") -> "Monomial":
        if not (self and other):
            return self or other
        powers = dict(self)
        return Monomial.from_powers(
            powers | {base: powers.get(base, 0) + exponent for base, exponent in other}
        )

    def __pow__(self, power: sp.Expr | int) -> "Monomial":
        return Monomial.from_powers({base: exponent * power for base, exponent in self})

    def as_expr(self) -> sp.Expr:
        return sp.Mul(*(base**exponent for base, exponent in self))


ONE = Monomial()
MonomialSum = dict[Monomial, sp.Expr]
Term = tuple[Monomial, sp.Expr]


class MonomialExpander:
    """Converts expressions to normal form in `u`, after substituting `value` for `x`."""

    def __init__(self, x: sp.Symbol, value: sp.Expr, u: sp.Symbol, region: Region) -> None:
        self.u, self.region = u, region
        self._x, self._value = x, value
        self._sum_cache: dict[sp.Expr, MonomialSum] = {}
        self._product_cache: dict[sp.Expr, Term] = {}
        self._is_varying: dict[sp.Expr, bool] = {x: True, u: True}

    def to_sum(self, expression: sp.Expr) -> MonomialSum:
        """Return `expression` as an expanded sum of monomials."""
        if expression not in self._sum_cache:
            self._sum_cache[expression] = self._build_sum(expression)
        return self._sum_cache[expression]

    def to_product(self, expression: sp.Expr) -> Term:
        """Return `expression` as one monomial and its coefficient, with sums factored."""
        if expression not in self._product_cache:
            self._product_cache[expression] = self._build_product(expression)
        return self._product_cache[expression]

    def expand_sum_powers(self, terms: MonomialSum) -> MonomialSum:
        """Return `terms` with small integer powers of sums expanded."""
        parts = []
        for monomial, coefficient in terms.items():
            sums = {
                (base, power)
                for base, power in monomial
                if (base.is_Add or base.is_Mul) and power in _EXPANDED_EXPONENTS
            }
            factors = (self.to_sum(base**exponent) for base, exponent in sums)
            parts.append(reduce(_multiply_sums, factors, {Monomial(monomial - sums): coefficient}))
        return add_combinations(parts)

    def simplify_coefficients(self, terms: MonomialSum) -> MonomialSum:
        """Return `terms` with simplified coefficients, and without those that vanish."""
        return add_combinations(
            {monomial: factor_termwise(combine_powers(coefficient, self.region))}
            for monomial, coefficient in terms.items()
        )

    def _is_constant(self, expression: sp.Basic) -> bool:
        if expression not in self._is_varying:
            self._is_varying[expression] = not all(map(self._is_constant, expression.args))
        return not self._is_varying[expression]

    def _build_sum(self, expression: sp.Expr) -> MonomialSum:
        if self._is_constant(expression):
            return {ONE: expression}
        if expression == self._x != self.u:
            return self.to_sum(self._value)
        if expression.is_Add:
            return add_combinations(map(self.to_sum, expression.args))
        if expression.is_Mul:
            return reduce(_multiply_sums, map(self.to_sum, expression.args))
        if expression.is_Pow and expression.exp in _EXPANDED_EXPONENTS:
            return reduce(_multiply_sums, [self.to_sum(expression.base)] * int(expression.exp))
        if isinstance(expression, sp.log):
            return self._expand_logarithm(expression.args[0])
        if isinstance(expression, HyperbolicFunction):
            return self.to_sum(expression.rewrite(sp.exp, deep=False))
        if isinstance(expression, InverseHyperbolicFunction):
            return self.to_sum(expression.rewrite(sp.log, deep=False))
        if expression.is_Pow or isinstance(expression, sp.exp):
            return self.expand_sum_powers(dict([self.to_product(expression)]))
        call = self._normalize_call(expression)
        return (
            {Monomial.from_powers({call: 1}): sp.S.One} if call == expression else self.to_sum(call)
        )

    def _normalize_call(self, call: sp.Expr) -> sp.Expr:
        if not call.is_Function or not all(isinstance(argument, sp.Expr) for argument in call.args):
            return call.xreplace({self._x: self._value})
        call = call.func(
            *(
                _join_terms(self.simplify_coefficients(self.to_sum(argument)))
                for argument in call.args
            )
        )
        if isinstance(call, sp.erfc):
            return call.rewrite(sp.erf)
        if not isinstance(call, (sp.cos, sp.sin)):
            return call
        multiples = (term.as_coeff_Mul()[0] for term in sp.Add.make_args(call.args[0]))
        is_large = any(n.is_Integer and abs(n) > _MAX_ANGLE_MULTIPLE for n in multiples)
        return call if is_large else sp.expand_trig(call)

    def _build_product(self, expression: sp.Expr) -> Term:
        if self._is_constant(expression):
            return ONE, expression
        if expression.is_Mul:
            return _multiply_terms(*map(self.to_product, expression.args))
        if isinstance(expression, sp.exp):
            return self._factor_exponential(self.to_sum(expression.exp))
        if not expression.is_Pow:
            return self._factor_sum(self.to_sum(expression))
        base, exponent = expression.args
        if not self._is_constant(exponent):
            return self._factor_exponential(
                _multiply_sums(self.to_sum(exponent), self._expand_logarithm(base))
            )
        monomial, coefficient = (
            self.to_product(base) if exponent.is_Integer else self._to_positive_product(base)
        )
        return monomial**exponent, combine_powers(coefficient**exponent, self.region)

    def _to_positive_product(self, expression: sp.Expr) -> Term:
        """Return a product with positive bases, over which powers and logarithms distribute."""
        monomial, coefficient = self.to_product(expression)
        indefinite_part = Monomial(
            pair for pair in monomial if find_constant_sign(pair[0], self.region) != 1
        )
        if not indefinite_part:
            return monomial, coefficient
        merged_base = coefficient * indefinite_part.as_expr()
        return Monomial(monomial - indefinite_part) * Monomial.from_powers(
            {merged_base: 1}
        ), sp.S.One

    def _expand_logarithm(self, argument: sp.Expr) -> MonomialSum:
        monomial, coefficient = self._to_positive_product(argument)
        logs = (
            _multiply_sums(self.to_sum(base.exp), {ONE: exponent})
            if isinstance(base, sp.exp)
            else {Monomial.from_powers({sp.log(base): 1}): exponent}
            for base, exponent in monomial
        )
        return add_combinations([{ONE: sp.log(coefficient)}, *logs])

    def _factor_exponential(self, argument: MonomialSum) -> Term:
        factors: list[Term] = []
        for monomial, coefficient in self.simplify_coefficients(
            self.expand_sum_powers(argument)
        ).items():
            atom = monomial.as_expr()
            if not monomial:
                factors.append((ONE, combine_powers(sp.exp(coefficient), self.region)))
            else:
                base = atom.args[0] if isinstance(atom, sp.log) else sp.exp(atom)
                factors.append((Monomial.from_powers({base: coefficient}), sp.S.One))
        return _multiply_terms(*factors)

    def _factor_sum(self, terms: MonomialSum) -> Term:
        terms = self.simplify_coefficients(terms) if len(terms) > 1 else terms
        if len(terms) < 2:
            return next(iter(terms.items()), (ONE, sp.S.Zero))
        bases = {base for monomial in terms for base, _ in monomial}
        exponents = {base: {dict(m).get(base, sp.S.Zero) for m in terms} for base in bases}
        common = Monomial.from_powers(
            {base: self._find_min_exponent(exponents[base]) for base in bases}
        )
        if common:
            quotient = self.expand_sum_powers(_multiply_sums(terms, {common**-1: sp.S.One}))
            return _multiply_terms((common, sp.S.One), self._factor_sum(quotient))
        if len(terms) > 2 and len(factors := _factor_as_polynomial(terms, exponents)) > 1:
            return _multiply_terms(*map(self.to_product, factors))
        scale = terms.get(ONE, sp.S.One)
        scale = scale if find_constant_sign(scale, self.region) else sp.S.One
        base = _join_terms({m: factor_termwise(c / scale) for m, c in terms.items()})
        sign = find_constant_sign(base, self.region) or 1
        return Monomial.from_powers({sign * base: 1}), sign * scale

    def _find_min_exponent(self, exponents: set[sp.Expr]) -> sp.Expr:
        """Return the minimum of `exponents`; if it is undecided, prefer zero."""
        ordered = sorted(
            exponents, key=lambda exponent: (exponent != 0, sp.default_sort_key(exponent))
        )
        minima = (
            exponent
            for exponent in ordered
            if all(find_constant_sign(other - exponent, self.region) in (0, 1) for other in ordered)
        )
        return next(minima, ordered[0])


def _factor_as_polynomial(
    terms: MonomialSum, exponents: Mapping[sp.Expr, set[sp.Expr]]
) -> list[sp.Expr]:
    """Return the factors of `terms` if it is a reducible polynomial in one power of each base."""
    units = {}
    for base, base_exponents in exponents.items():
        first = next(sp.ordered(base_exponents - {0}))
        ratios = [factor_expression(exponent / first) for exponent in base_exponents]
        if not all(ratio.is_Rational for ratio in ratios):
            return []
        units[base] = sp.Dummy(), first * sp.gcd(ratios)
    polynomial = sp.Add(
        *(
            coefficient
            * sp.Mul(
                *(
                    units[base][0] ** factor_expression(exponent / units[base][1])
                    for base, exponent in monomial
                )
            )
            for monomial, coefficient in terms.items()
        )
    )
    powers = {dummy: base**unit for base, (dummy, unit) in units.items()}
    factors = sp.Mul.make_args(factor_expression(polynomial))
    degree = sum(factor.as_base_exp()[1] for factor in factors if factor.has(*powers))
    return [sp.S.One, *(factor.xreplace(powers) for factor in factors)] if degree > 1 else []


def _multiply_sums(left: MonomialSum, right: MonomialSum) -> MonomialSum:
    if len(left) * len(right) > _MAX_PRODUCT_COUNT:
        raise ExpansionLimitError
    return multiply_combinations(left, right)


def _multiply_terms(*terms: Term) -> Term:
    return reduce(Monomial.__mul__, (m for m, _ in terms), ONE), sp.Mul(*(c for _, c in terms))


def _join_terms(terms: MonomialSum) -> sp.Expr:
    return sp.Add(*(coefficient * monomial.as_expr() for monomial, coefficient in terms.items()))
