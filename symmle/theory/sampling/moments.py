"""Means of statistics that follow from the moments of one observation."""

import math

import sympy as sp
from sympy.utilities.iterables import multiset_partitions

from symmle.algebra.numeric import evaluate_at_point
from symmle.algebra.reductions import ExpectedValue, Median, Reduction, Total
from symmle.algebra.simplification.linear_combinations import to_linear_combination
from symmle.declaration.declaration import Declaration
from symmle.theory.expectation import Expectation, derive_expectation
from symmle.theory.sampling.sample_statistics import find_random_reductions, sum_over_sample

_MAX_DEGREE = 6
"""The number of set partitions grows faster than exponentially with the degree."""
_SYMMETRY_TOLERANCE = 1e-12
"""The rounding error allowed in the ratio of a density to its reflection."""
_NO_CLOSED_FORM = (ExpectedValue, sp.Integral, sp.Sum, sp.oo, -sp.oo, sp.zoo, sp.nan)


def find_polynomial_mean(declaration: Declaration, statistic: sp.Expr) -> Expectation | None:
    """Return the mean of a polynomial in sample sums, or None if a moment has no closed form."""
    sums = {sp.Dummy(): part for part in find_random_reductions(declaration, statistic)}
    if not all(isinstance(s, Total) and not s.args[0].has(Reduction) for s in sums.values()):
        return None
    polynomial = statistic.xreplace({part: symbol for symbol, part in sums.items()})
    if not polynomial.is_polynomial(*sums) and sums:
        return None
    moments: list[Expectation] = []

    def derive_moment(terms: list[sp.Expr]) -> sp.Expr:
        moments.append(derive_expectation(declaration, sp.Mul(*terms)))
        return moments[-1].value

    def derive_joint_cumulant(terms: list[sp.Expr]) -> sp.Expr:
        """Return the sums' joint cumulant, which adds over independent observations."""
        return sum_over_sample(
            declaration,
            sum(
                (-1) ** (len(blocks) - 1)
                * math.factorial(len(blocks) - 1)
                * sp.Mul(*map(derive_moment, blocks))
                for blocks in _list_set_partitions(terms)
            ),
        )

    mean = sp.S.Zero
    for monomial, coefficient in to_linear_combination(polynomial, sums).items():
        powers = [f.as_base_exp() for f in sp.Mul.make_args(monomial) if f != 1]
        is_monomial = all(base in sums and k.is_Integer and k > 0 for base, k in powers)
        if not is_monomial or sum(k for _, k in powers) > _MAX_DEGREE:
            return None
        terms = [sums[base].args[0] for base, k in powers for _ in range(k)]
        products = (
            sp.Mul(*map(derive_joint_cumulant, blocks)) for blocks in _list_set_partitions(terms)
        )
        mean += coefficient * sp.Add(*products)
    condition = sp.And(*(moment.condition for moment in moments))
    if condition == sp.false or any(moment.value.has(*_NO_CLOSED_FORM) for moment in moments):
        return None
    return Expectation(mean, condition)


def find_median_mean(declaration: Declaration, statistic: sp.Expr) -> Expectation | None:
    """Return the mean of the sample median of a symmetric distribution, and otherwise None."""
    if (
        declaration.known
        or len(declaration.variables) != 1
        or statistic != Median(*declaration.variables)
    ):
        return None
    (x,), (support,) = declaration.variables, declaration.supports
    centre = derive_expectation(declaration, x)
    if centre.value.has(*_NO_CLOSED_FORM):
        return None
    mirrored = declaration.density.xreplace({x: 2 * centre.value - x})
    is_support_symmetric = support.lower == sp.expand(2 * centre.value - support.upper)
    relative_errors = (
        evaluate_at_point(mirrored / declaration.density - 1, point)
        for point in declaration.region.points
    )
    return (
        centre
        if is_support_symmetric
        and not any(abs(error) > _SYMMETRY_TOLERANCE for error in relative_errors)
        else None
    )


def _list_set_partitions(items: list[sp.Expr]) -> list[list[list[sp.Expr]]]:
    """Return every partition of `items` into blocks, with equal items treated as distinct."""
    partitions = multiset_partitions(len(items)) if items else [[]]
    return [[[items[i] for i in block] for block in blocks] for blocks in partitions]
