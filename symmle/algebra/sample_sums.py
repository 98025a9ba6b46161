"""Sums over a sample, with every factor that is constant over the sample moved outside."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import sympy as sp

from symmle.algebra.reductions import Total
from symmle.algebra.region import Region
from symmle.algebra.simplification.linear_combinations import (
    EXPANDED_EXPONENTS,
    LinearCombination,
    add_combinations,
    multiply_combinations,
    to_linear_combination,
)
from symmle.algebra.simplification.logarithms import expand_log


@dataclass(frozen=True)
class Summation:
    """The operator Σ over a sample of `count` observations whose symbols lie in `region`."""

    data: tuple[sp.Symbol, ...]
    """The symbols that vary over the sample."""
    count: sp.Expr
    region: Region

    def __call__(self, term: sp.Expr) -> sp.Expr:
        """Return the sum of `term` over the sample, as a linear combination of `Total`s."""
        terms = self.separate_terms(term)
        return sp.Add(
            *(
                coefficient * (self.count if atom == 1 else Total(atom))
                for atom, coefficient in terms.items()
            )
        )

    def expand_totals(self, expression: sp.Expr) -> sp.Expr:
        """Return `expression` with the constant factors moved out of each `Total`."""
        return expression.replace(Total, self)

    def separate_terms(self, term: sp.Expr) -> LinearCombination:
        """Return `term` as a linear combination of functions of the data.

        A product is expanded only if that removes a non-data symbol from the summands.
        """
        if term.free_symbols.isdisjoint(self.data):
            return to_linear_combination(term, self.data)
        constant, varying = term.as_independent(*self.data, as_Add=False)
        if varying.is_Add:
            parts = add_combinations(map(self.separate_terms, varying.args))
        else:
            parts = self._expand_factor(varying)
            other_symbols = varying.free_symbols - set(self.data)
            if other_symbols and any(other_symbols <= atom.free_symbols for atom in parts):
                parts = {varying: sp.S.One}
        return {atom: constant * coefficient for atom, coefficient in parts.items()}

    def _expand_factor(self, part: sp.Expr) -> LinearCombination:
        """Return `part` as a linear combination of functions of the data, fully expanded."""
        if part.free_symbols.isdisjoint(self.data) or part.is_Atom:
            return to_linear_combination(part, self.data)
        if part.is_Add:
            return add_combinations(map(self._expand_factor, part.args))
        if part.is_Mul:
            return reduce(multiply_combinations, map(self._expand_factor, part.args))
        if isinstance(part, sp.Piecewise) and self._has_data_conditions(part):
            return add_combinations(self._expand_cases(part))
        if isinstance(part, sp.log) and not part.free_symbols <= set(self.data):
            return to_linear_combination(expand_log(part.args[0], self.region), self.data)
        if isinstance(part, (sp.sin, sp.cos)):
            return self._expand_sinusoid(part)
        if part.is_Pow or isinstance(part, sp.exp):
            return self._expand_power(part)
        return {part: sp.S.One}

    def _expand_power(self, power: sp.Expr) -> LinearCombination:
        base, exponent = power.as_base_exp()
        if exponent in EXPANDED_EXPONENTS:
            return reduce(multiply_combinations, [self._expand_factor(base)] * int(exponent))
        if base.free_symbols.isdisjoint(self.data):
            constant, varying = self._split_constant(exponent)
            return {base**varying: base**constant}
        constant_base, varying_base = base.as_independent(*self.data, as_Add=False)
        can_split = self.region.estimate_sign(constant_base) == 1 or exponent.is_Integer
        if can_split and exponent.free_symbols.isdisjoint(self.data):
            return {varying_base**exponent: constant_base**exponent}
        return {power: sp.S.One}

    def _expand_sinusoid(self, call: sp.Expr) -> LinearCombination:
        """Apply the angle addition formula to a sine or cosine."""
        constant, varying = self._split_constant(call.args[0])
        cos_coefficient, sin_coefficient = call.func(constant), call.func(constant + sp.pi / 2)
        return to_linear_combination(
            cos_coefficient * sp.cos(varying) + sin_coefficient * sp.sin(varying), self.data
        )

    def _split_constant(self, argument: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """Return the constant term of `argument` and the sum of its data-dependent terms."""
        terms = self._expand_factor(argument)
        constant = terms.pop(sp.S.One, sp.S.Zero)
        return constant, sp.Add(*(coefficient * atom for atom, coefficient in terms.items()))

    def _has_data_conditions(self, cases: sp.Piecewise) -> bool:
        return all(condition.free_symbols <= set(self.data) for _, condition in cases.args)

    def _expand_cases(self, cases: sp.Piecewise) -> Iterator[LinearCombination]:
        """Yield the terms of each branch, restricted to the observations that select it.

        A branch that applies to all but a few values is summed over all observations, and its terms
        at those values are subtracted.
        """
        earlier_conditions: list[sp.Basic] = []
        for formula, condition in cases.args:
            for atom, coefficient in self.separate_terms(formula).items():
                exceptions = [_restrict_to_points(atom, case) for case in earlier_conditions]
                if (
                    None not in exceptions
                    and (selected := _restrict_to_points(atom, condition)) is not None
                ):
                    summand = selected - sp.Add(*exceptions) if condition == sp.true else selected
                else:
                    summand = sp.Piecewise(
                        (atom, sp.And(condition, *map(sp.Not, earlier_conditions))), (0, True)
                    )
                yield multiply_combinations(
                    {sp.S.One: coefficient}, to_linear_combination(summand, self.data)
                )
            earlier_conditions += sp.Or.make_args(condition)


def _restrict_to_points(atom: sp.Expr, condition: sp.Basic) -> sp.Expr | None:
    """Return `atom` times the indicator of `condition`, evaluated at each selected value.

    Return None unless `condition` is true or selects finitely many values at which `atom` is
    finite.
    """
    if condition == sp.true:
        return atom
    parts = []
    for case in sp.Or.make_args(condition):
        if not (isinstance(case, sp.Eq) and case.lhs.is_Symbol and case.rhs.is_number):
            return None
        parts.append(atom.xreplace({case.lhs: case.rhs}) * build_indicator(case))
    result = sp.Add(*parts)
    return None if result.has(sp.nan, sp.zoo, sp.oo, -sp.oo) else result


def build_indicator(condition: sp.Basic) -> sp.Expr:
    """Return the expression that is 1 where `condition` is true and 0 elsewhere."""
    return sp.Piecewise((1, condition), (0, True))
