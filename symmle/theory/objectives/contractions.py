"""The whole sample's Fisher information, and its contractions with higher-order tensors."""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property, partial
from itertools import combinations_with_replacement, product

import sympy as sp

from symmle.algebra.equations.roots import estimate_product_sign
from symmle.algebra.reductions import ExpectedValue
from symmle.algebra.simplification.logarithms import expand_log
from symmle.algebra.straight_line_program import StraightLineProgram, format_entry_name
from symmle.declaration.declaration import Declaration
from symmle.theory.density import derive_log_density
from symmle.theory.information import (
    derive_bias_cumulants,
    derive_fisher_information,
    derive_fourth_derivative_means,
    sum_observation_term,
)

Index = tuple[int, ...]


class Contractions:
    """The information F, its inverse K and their contractions, in the symbols of `program`.

    `condition` accumulates the existence conditions of the means that have been used.
    """

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self.program = StraightLineProgram(partial(declaration.create_fresh_symbol, real=True))
        self.indices = range(len(declaration.params))
        self.condition = derive_fisher_information(declaration).condition

    @cached_property
    def information(self) -> sp.Matrix:
        pairs = combinations_with_replacement(self.indices, 2)
        entries = self._define_sample_sums(
            "F", {pair: derive_fisher_information(self.declaration).value[pair] for pair in pairs}
        )
        size = len(self.indices)
        return sp.Matrix(size, size, lambda i, j: entries[min(i, j), max(i, j)])

    @cached_property
    def inverse(self) -> sp.Matrix:
        return self.program.invert_matrix(self.information)

    @cached_property
    def determinant(self) -> sp.Expr:
        return self.program.compute_determinant(self.information)

    def derive_log_determinant(self) -> sp.Expr:
        """Return log det F, split over its factors of known sign. It is NaN where det F < 0."""
        region, factors = self.declaration.parameter_region, sp.Mul.make_args(self.determinant)
        pivots = self.program.decompose_ldl(self.information)[1]
        signed_factors = [
            f for f in factors if estimate_product_sign(f, region) is not None or f in pivots
        ]
        remainder = sp.Mul(*(factor for factor in factors if factor not in signed_factors))
        sign = math.prod(estimate_product_sign(factor, region) or 1 for factor in signed_factors)
        logs = (
            sp.log(f) if estimate_product_sign(f, region) is None else expand_log(f, region)
            for f in signed_factors
        )
        return sp.Add(*logs, sp.log(sign * remainder))

    def derive_observed_trace(self) -> sp.Expr:
        """Return tr(K J), where J is the observed information."""
        terms = []
        for i, j in combinations_with_replacement(self.indices, 2):
            curvature = -derive_log_density(self.declaration).diff(
                self.declaration.params[i], self.declaration.params[j]
            )
            entry = self.program.define_symbol(
                format_entry_name("J", i, j),
                sum_observation_term(self.declaration, curvature, True),
            )
            terms.append((1 + (i != j)) * self.inverse[i, j] * entry)
        return sp.Add(*terms)

    def derive_quartic_term(self) -> sp.Expr:
        """Return Q = Σ G_ijkl K_ij K_kl, where G is the mean of the fourth derivatives."""
        tensor, condition = derive_fourth_derivative_means(self.declaration)
        self.condition &= condition
        weights = defaultdict(list)
        for i, j, k, m in product(self.indices, repeat=4):
            weights[tuple(sorted((i, j, k, m)))].append(self.inverse[i, j] * self.inverse[k, m])
        terms = (
            g * sp.Add(*weights[index])
            for index, g in self._define_sample_sums("G", tensor).items()
        )
        return self.program.define_if_large("Q", sp.Add(*terms))

    def derive_score_adjustment(self) -> tuple[sp.Expr, ...]:
        """Return F b, whose entry j is Σ K_kl (E[l_jkl]/2 + E[l_jk l_l])."""
        tensor, condition = derive_bias_cumulants(self.declaration)
        self.condition &= condition
        cumulants, pairs = (
            self._define_sample_sums("C", tensor),
            list(product(self.indices, repeat=2)),
        )
        sums = (sum(self.inverse[km] * cumulants[j, *km] for km in pairs) for j in self.indices)
        return tuple(
            self.program.define_if_large(format_entry_name("A", j), total)
            for j, total in enumerate(sums)
        )

    def derive_bias(self) -> tuple[sp.Expr, ...]:
        """Return b, the first-order bias of the maximum likelihood estimate."""
        entries = self.inverse * sp.Matrix(len(self.indices), 1, self.derive_score_adjustment())
        return tuple(
            self.program.define_if_large(format_entry_name("bias", j), b)
            for j, b in enumerate(entries)
        )

    def _define_sample_sums(
        self, prefix: str, means: Mapping[Index, sp.Expr]
    ) -> dict[Index, sp.Expr]:
        """Return `means` summed over the sample. An integral gets a symbol, to be computed once."""
        return {
            index: (
                self.program.define_symbol
                if mean.has(ExpectedValue)
                else self.program.define_if_large
            )(format_entry_name(prefix, *index), sum_observation_term(self.declaration, mean))
            for index, mean in means.items()
        }
