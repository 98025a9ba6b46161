"""Sufficient statistics, by the factorisation criterion."""

from functools import lru_cache

import sympy as sp

from symmle.algebra.reductions import Total
from symmle.algebra.sample_sums import build_indicator
from symmle.algebra.simplification.factoring import factor_expression
from symmle.algebra.simplification.logarithms import expand_log
from symmle.algebra.work_limit import call_with_work_limit
from symmle.declaration.declaration import Declaration
from symmle.theory.density import derive_log_density
from symmle.theory.likelihood import build_summation
from symmle.theory.regularity import find_dependent_endpoints

_MAX_COUNT_STATISTICS = 30
"""A longer list of counts is no useful summary of a sample."""


@lru_cache(maxsize=256)
def find_sufficient_statistics(declaration: Declaration) -> sp.ImmutableMatrix | None:
    """Return a column of sufficient statistics, or None if no fixed set is found.

    They are sufficient given the sample size and the known values.
    """
    totals = find_natural_statistics(declaration)
    if totals is None:
        return _build_count_statistics(declaration)
    if not declaration.variables or any(
        endpoint.position.has(*declaration.data_symbols)
        for endpoint in find_dependent_endpoints(declaration)
    ):
        return None
    statistics = [
        *totals,
        *(endpoint.extreme for endpoint in find_dependent_endpoints(declaration)),
    ]
    return sp.ImmutableMatrix(len(statistics), 1, statistics)


@lru_cache(maxsize=256)
def find_natural_statistics(declaration: Declaration) -> tuple[sp.Expr, ...] | None:
    """Return the sums T in ℓ = Σ η(θ) T + A(θ) + B(data), or None if that form is not found."""
    statistics = _extract_statistics(declaration, derive_log_density(declaration))
    if (
        statistics is None
        and (formula := call_with_work_limit(_factor_logarithms, declaration)) is not None
    ):
        return _extract_statistics(declaration, formula)
    return statistics


def _factor_logarithms(declaration: Declaration) -> sp.Expr:
    """Return the log-density, with each logarithm of a sum split by complete factorisation."""

    def split_logarithm(argument: sp.Expr) -> sp.Expr:
        if not (argument.has(*declaration.variables) and argument.has(*declaration.params)):
            return sp.log(argument)
        exponentials = argument.rewrite([sp.sinh, sp.cosh, sp.tanh], sp.exp)
        return expand_log(sp.factor(sp.expand(exponentials)), declaration.region)

    return derive_log_density(declaration).replace(sp.log, split_logarithm)


def _extract_statistics(declaration: Declaration, formula: sp.Expr) -> tuple[sp.Expr, ...] | None:
    summands: dict[sp.Expr, sp.Expr] = {}
    for atom, coefficient in build_summation(declaration).separate_terms(formula).items():
        if atom.free_symbols.isdisjoint(declaration.variables):
            continue
        if not atom.free_symbols.isdisjoint(declaration.params):
            return None
        varying = sp.expand_mul(coefficient).as_independent(*declaration.params, as_Add=True)[1]
        if varying != 0:
            # Atoms whose coefficients are proportional make one statistic.
            ratios = ((eta, factor_expression(varying / eta)) for eta in summands)
            eta, weight = next(
                ((candidate, ratio) for candidate, ratio in ratios if ratio.is_number), (varying, 1)
            )
            summands[eta] = summands.get(eta, 0) + weight * atom
    return tuple(sorted(map(Total, summands.values()), key=sp.default_sort_key))


def _build_count_statistics(declaration: Declaration) -> sp.ImmutableMatrix | None:
    """Return the frequency of each value but the last, if the support is small and finite."""
    if len(declaration.data_symbols) != 1 or not declaration.is_discrete:
        return None
    [x], [support] = declaration.variables, declaration.supports
    if not (width := support.upper - support.lower).is_Integer or width > _MAX_COUNT_STATISTICS:
        return None
    return sp.ImmutableMatrix(
        [Total(build_indicator(sp.Eq(x, support.lower + k))) for k in range(width)]
    )
