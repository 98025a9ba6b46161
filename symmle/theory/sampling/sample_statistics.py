"""The normal form of an estimate: sums of functions of one observation, and sample extremes."""

import sympy as sp

from symmle.algebra.reductions import Reduction, SampleMaximum, SampleMinimum, Total
from symmle.declaration.declaration import Declaration
from symmle.theory.likelihood import build_summation


def expand_sample_sums(declaration: Declaration, expression: sp.Expr) -> sp.Expr:
    """Return `expression` with every sum expanded, so that Σ(x - x̄)² is Σx² - (Σx)²/n."""
    return expression.replace(Total, lambda term: sum_over_sample(declaration, term))


def sum_over_sample(declaration: Declaration, term: sp.Expr) -> sp.Expr:
    """Return the sum of `term` over the sample, treating the reductions in it as constants."""
    placeholders = {
        inner: _build_placeholder(declaration, inner) for inner in term.atoms(Reduction)
    }
    originals = {placeholder: inner for inner, placeholder in placeholders.items()}
    return build_summation(declaration)(term.xreplace(placeholders)).xreplace(originals)


def find_random_reductions(
    declaration: Declaration, expression: sp.Expr, kind: type = Reduction
) -> list[sp.Expr]:
    """Return the reductions of type `kind` in `expression` that depend on a random variable."""
    reductions = (
        reduction for reduction in expression.atoms(kind) if reduction.has(*declaration.variables)
    )
    return sorted(reductions, key=sp.default_sort_key)


def evaluate_on_constant_sample(declaration: Declaration, expression: sp.Expr) -> sp.Expr:
    """Return `expression` for a constant sample, so that a `Region` can estimate its sign."""
    return expression.replace(
        lambda part: isinstance(part, Reduction),
        lambda part: part.args[0] * (declaration.sample_size if isinstance(part, Total) else 1),
    )


def _build_placeholder(declaration: Declaration, reduction: sp.Expr) -> sp.Dummy:
    term = evaluate_on_constant_sample(declaration, reduction.args[0])
    return (
        sp.Dummy(positive=True)
        if declaration.region.estimate_sign(term) == 1
        else sp.Dummy(real=True)
    )


def rewrite_monotone_extremes(declaration: Declaration, estimate: sp.Expr) -> sp.Expr:
    """Return `estimate` with each extreme of a monotone function as that function of an extreme."""
    (x,) = declaration.variables

    def rewrite_extreme(extreme: sp.Expr) -> sp.Expr:
        term = extreme.args[0]
        is_univariate = term.free_symbols == {x} and not term.has(Reduction)
        slope = term.diff(x) if is_univariate else sp.nan
        if not (term.is_finite and (slope.is_positive or slope.is_negative)):
            return extreme
        is_at_maximum = isinstance(extreme, SampleMaximum) == bool(slope.is_positive)
        return term.xreplace({x: SampleMaximum(x) if is_at_maximum else SampleMinimum(x)})

    return estimate.replace(
        lambda part: isinstance(part, SampleMinimum | SampleMaximum), rewrite_extreme
    )
