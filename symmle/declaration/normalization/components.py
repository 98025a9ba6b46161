"""A density as a sum of non-negative terms, such as a mixture's components or a splice's pieces."""

from collections.abc import Collection
from itertools import product, zip_longest

import sympy as sp

from symmle.algebra.region import Region

_MAX_COMPONENTS = 12
"""Each component costs one quadrature, so a density with more is not split."""


def split_components(
    density: sp.Expr, variables: Collection[sp.Symbol], region: Region
) -> list[sp.Expr]:
    """Return terms that sum to `density`; quadrature of the sum can miss a narrow or distant one.

    Only expressions in `variables` are split, and `region` is the domain of all symbols.
    """
    if not isinstance(density, (sp.Add, sp.Mul, sp.Piecewise)) or not density.has(*variables):
        return [density]
    if isinstance(density, sp.Piecewise):
        branches = [split_components(pair.expr, variables, region) for pair in density.args]
        conditions = [pair.cond for pair in density.args]
        if any(condition.has(*variables) for condition in conditions):
            branch_values = [
                [term if i == index else sp.S.Zero for i in range(len(branches))]
                for index, terms in enumerate(branches)
                for term in terms
                if term != 0
            ]
        else:  # Only one branch has mass at a given point.
            branch_values = [*map(list, zip_longest(*branches, fillvalue=sp.S.Zero))]
        if not 1 < len(branch_values) <= _MAX_COMPONENTS:
            return [density]
        return [sp.Piecewise(*zip(values, conditions, strict=True)) for values in branch_values]
    if density.is_Add and (
        len(density.args) > _MAX_COMPONENTS
        or density.is_polynomial(*variables)
        or any(region.estimate_sign(term) != 1 for term in density.args)
    ):
        return [density]
    components = [sp.S.One] if density.is_Mul else []
    for argument in density.args:
        terms = split_components(argument, variables, region)
        if density.is_Add:
            components += terms
        else:
            components = [left * right for left, right in product(components, terms)]
        if len(components) > _MAX_COMPONENTS:
            return [density]
    return components if len(components) > 1 else [density]
