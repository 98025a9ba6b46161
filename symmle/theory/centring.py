"""Sums of squares and products about the sample means: Σx² = S_xx + n x̄²."""

from functools import lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import sympy as sp

from symmle.algebra.reductions import Total
from symmle.algebra.simplification.grouping import group_terms
from symmle.algebra.simplification.linear_combinations import to_linear_combination
from symmle.declaration.declaration import Declaration
from symmle.theory.density import derive_log_density
from symmle.theory.likelihood import derive_log_likelihood


class CentredSum(NamedTuple):
    """A symbol for the sum of (first - its mean) × (second - its mean)."""

    symbol: sp.Symbol
    first: sp.Expr
    second: sp.Expr


@lru_cache(maxsize=256)
def find_centred_sums(declaration: Declaration) -> tuple[CentredSum, ...]:
    """Return a `CentredSum` for each sum of squares or products in the log-likelihood."""
    summands = {total.args[0] for total in derive_log_likelihood(declaration).atoms(Total)}
    summands = {summand for summand in summands if not summand.has(*declaration.params)}
    squared_terms = sorted((t for t in summands if t != t**2 in summands), key=sp.default_sort_key)
    subscripts = {
        t: str(t) if t.is_Symbol else "uvw"[k % 3] * (k // 3 + 1)
        for k, t in enumerate(squared_terms)
    }
    return tuple(
        CentredSum(
            declaration.create_fresh_symbol(
                f"S_{subscripts[t]}{subscripts[u]}", **{"positive" if t == u else "real": True}
            ),
            t,
            u,
        )
        for t, u in combinations_with_replacement(squared_terms, 2)
        if t * u in summands
    )


def centre_sums(declaration: Declaration, expression: sp.Expr) -> sp.Expr:
    """Return `expression` with a term for each centred sum, and the other squares completed."""
    n = declaration.sample_size
    replacements = {
        Total(t * u): s + Total(t) * Total(u) / n for s, t, u in find_centred_sums(declaration)
    }
    terms = to_linear_combination(
        expression.xreplace(replacements),
        [centred_sum.symbol for centred_sum in find_centred_sums(declaration)],
    )
    return sp.Add(
        *(
            group_terms(coefficient, declaration.params) * atom
            for atom, coefficient in terms.items()
        )
    )


def expand_centred_sums(declaration: Declaration, expression: sp.Expr) -> sp.Expr:
    """Return `expression` with each centred sum's symbol replaced by raw sums."""
    n = declaration.sample_size
    return expression.xreplace(
        {s: Total(t * u) - Total(t) * Total(u) / n for s, t, u in find_centred_sums(declaration)}
    )


@lru_cache(maxsize=256)
def derive_centred_log_likelihood(declaration: Declaration) -> sp.Expr:
    """Return the log-likelihood in terms of centred sums, if the model has any."""
    if not find_centred_sums(declaration):
        return derive_log_likelihood(declaration)
    centred = centre_sums(declaration, derive_log_likelihood(declaration))
    remainder, centred_terms = centred.as_independent(
        *(s for s, _, _ in find_centred_sums(declaration)), as_Add=True
    )
    summands = {total.args[0] for total in remainder.atoms(Total)}
    if summands != set(declaration.data_symbols) or not derive_log_density(
        declaration
    ).is_polynomial(*declaration.data_symbols):
        return centred
    # The remainder is n times the log-density at the mean, which keeps the declared form.
    log_density_at_means = derive_log_density(declaration).xreplace(
        {x: Total(x) / declaration.sample_size for x in declaration.data_symbols}
    )
    return centred_terms + sp.Add(
        *(declaration.sample_size * term for term in sp.Add.make_args(log_density_at_means))
    )
