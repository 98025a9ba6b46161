"""The log-likelihood of a sample and its derivatives, in terms of sums over the data."""

from functools import lru_cache
from itertools import count

import sympy as sp

from symmle.algebra.order_statistics import Maximum, Minimum, SampleMedian
from symmle.algebra.reductions import Median, SampleMaximum, SampleMinimum, Total
from symmle.algebra.sample_sums import Summation
from symmle.algebra.simplification.grouping import group_terms
from symmle.algebra.unfolded import OuterSum
from symmle.declaration.declaration import Declaration
from symmle.theory.density import derive_log_density
from symmle.theory.expectation import expand_expected_values

_INDEXED_REDUCTIONS = {
    Total: sp.Sum,
    SampleMinimum: Minimum,
    SampleMaximum: Maximum,
    Median: SampleMedian,
}


def build_summation(declaration: Declaration) -> Summation:
    """Return the `Summation` that sums a term over this model's sample."""
    return Summation(
        declaration.data_symbols,
        declaration.sample_size if declaration.variables else sp.S.One,
        declaration.region,
    )


@lru_cache(maxsize=256)
def derive_log_likelihood(declaration: Declaration) -> sp.Expr:
    """Return the log-likelihood, valid where the support contains all the data."""
    return group_terms(
        build_summation(declaration)(derive_log_density(declaration)), declaration.params
    )


@lru_cache(maxsize=1024)
def differentiate_log_likelihood(declaration: Declaration, *params: sp.Symbol) -> sp.Expr:
    """Return the log-likelihood differentiated once in each of `params`."""
    if not params:
        return derive_log_likelihood(declaration)
    return group_terms(
        build_summation(declaration).expand_totals(
            differentiate_log_likelihood(declaration, *params[:-1]).diff(params[-1])
        ),
        declaration.params,
    )


def derive_score(declaration: Declaration) -> sp.ImmutableMatrix:
    """Return the gradient of the log-likelihood, as a column vector."""
    return sp.ImmutableMatrix(
        len(declaration.params),
        1,
        [differentiate_log_likelihood(declaration, param) for param in declaration.params],
    )


def derive_observed_information(declaration: Declaration) -> sp.ImmutableMatrix:
    """Return the Hessian of the negative log-likelihood."""

    def derive_entry(i: int, j: int) -> sp.Expr:
        return -differentiate_log_likelihood(
            declaration, declaration.params[min(i, j)], declaration.params[max(i, j)]
        )

    return sp.ImmutableMatrix(len(declaration.params), len(declaration.params), derive_entry)


def build_observation_symbols(
    declaration: Declaration,
) -> sp.IndexedBase | tuple[sp.IndexedBase, ...]:
    """Return the symbol for the data, indexed from 1, or a tuple of them for a joint density."""
    columns = tuple(map(build_indexed_base, declaration.variables))
    return columns[0] if len(columns) == 1 else columns


def build_indexed_base(symbol: sp.Symbol) -> sp.IndexedBase:
    """Return the indexed symbol for the sample's values of `symbol`.

    Its label is a different symbol, so that substituting for one does not affect the other.
    """
    return sp.IndexedBase(sp.Symbol(symbol.name))


def to_indexed_form(declaration: Declaration, expression: sp.Basic) -> sp.Basic:
    """Return `expression` in the public notation, with plain SymPy sums and integrals.

    `Total(x)` becomes `Sum(x[i], (i, 1, n))`, and `ExpectedValue` becomes an integral.
    """

    def rewrite_reduction(reduction: sp.Expr) -> sp.Expr:
        [term] = reduction.args
        used_symbols = term.atoms(sp.Symbol)
        names = (f"i_{depth}" if depth > 1 else "ij"[depth] for depth in count())
        index = next(
            i
            for name in names
            if (i := declaration.create_fresh_symbol(name, integer=True)) not in used_symbols
        )
        term = _replace_free_symbols(
            term, {symbol: build_indexed_base(symbol)[index] for symbol in declaration.data_symbols}
        )
        is_nested = isinstance(reduction, Total) and term.has(sp.Sum, sp.Integral)
        return (OuterSum if is_nested else _INDEXED_REDUCTIONS[reduction.func])(
            term, (index, 1, declaration.sample_size)
        )

    return expand_expected_values(declaration, expression).replace(
        lambda part: part.func in _INDEXED_REDUCTIONS, rewrite_reduction
    )


def _replace_free_symbols(term: sp.Basic, replacements: dict[sp.Symbol, sp.Expr]) -> sp.Basic:
    """Return ``term.xreplace(replacements)``, except for variables bound by an integral or sum."""
    if not term.has(sp.Integral, sp.Sum):
        return term.xreplace(replacements)
    bound = term.variables if isinstance(term, (sp.Integral, sp.Sum)) else ()
    free = {
        symbol: replacement for symbol, replacement in replacements.items() if symbol not in bound
    }
    return term.func(*(_replace_free_symbols(argument, free) for argument in term.args))
