"""Simpler models for an estimate that uses one variable, or only its absolute value."""

from dataclasses import replace
from typing import NamedTuple

import sympy as sp

from symmle.algebra.integrals.integration import integrate_expression
from symmle.algebra.reductions import SampleMaximum, SampleMinimum
from symmle.algebra.region import Region
from symmle.declaration.declaration import Declaration
from symmle.steps import Step, build_equation, build_step
from symmle.theory.sampling.sample_statistics import (
    find_random_reductions,
    rewrite_monotone_extremes,
)


class ReducedModel(NamedTuple):
    """A model of one variable, and the estimate in that variable."""

    declaration: Declaration
    statistic: sp.Expr
    steps: tuple[Step, ...] = ()


def reduce_model(declaration: Declaration, statistic: sp.Expr) -> ReducedModel | None:
    """Return a univariate model in which `statistic` has the same distribution, or None."""
    model = (
        ReducedModel(declaration, statistic)
        if len(declaration.variables) == 1
        else _build_marginal_model(declaration, statistic)
    )
    return model and _fold_about_zero(
        model._replace(statistic=rewrite_monotone_extremes(model.declaration, statistic))
    )


def _build_marginal_model(declaration: Declaration, statistic: sp.Expr) -> ReducedModel | None:
    axes = list(zip(declaration.variables, declaration.supports, strict=True))
    kept = [(x, support) for x, support in axes if statistic.has(x)]
    is_rectangular = declaration.condition is None and not any(
        s.free_symbols & set(declaration.variables) for s in declaration.supports
    )
    if len(kept) != 1 or not is_rectangular:
        return None
    density = declaration.density
    for dropped in [axis for axis in axes if axis not in kept]:
        axes.remove(dropped)
        region = Region(declaration.parameter_region.domains + tuple(axes))
        if (density := integrate_expression(density, *dropped, region)) is None:
            return None
    ((x, support),) = kept
    reason = build_step(
        "Taken alone, {x} has the law", build_equation(sp.Function("f")(x), density), x=x
    )
    marginal = replace(declaration, density=density, variables=(x,), supports=(support,), cdf=None)
    return ReducedModel(marginal, statistic, (reason,))


def _fold_about_zero(model: ReducedModel) -> ReducedModel:
    """Return the model of |x| if the statistic depends only on max |x|, and otherwise `model`."""
    declaration, ((x,), (support,)) = (
        model.declaration,
        (model.declaration.variables, model.declaration.supports),
    )
    if declaration.is_discrete or support.lower != -support.upper:
        return model
    y = declaration.create_fresh_symbol("y", positive=True)
    absolute_maxima = (sp.Max(SampleMaximum(x), -SampleMinimum(x)), SampleMaximum(abs(x)))
    statistic = model.statistic.xreplace(dict.fromkeys(absolute_maxima, SampleMaximum(y)))
    if find_random_reductions(declaration, statistic):
        return model
    density = declaration.density.xreplace({x: y}) + declaration.density.xreplace({x: -y})
    reason = build_step(
        "The size {y} has the density",
        build_equation(sp.Function("f")(y), density),
        y=build_equation(y, abs(x)),
    )
    folded_supports = (replace(support, lower=sp.S.Zero, lower_open=True),)
    folded = replace(
        declaration,
        density=density,
        variables=(y,),
        supports=folded_supports,
        condition=None,
        cdf=None,
    )
    return ReducedModel(folded, statistic, (*model.steps, reason))
