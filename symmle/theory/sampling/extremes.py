"""Rules for estimates that depend on the sample minimum or maximum."""

from collections.abc import Iterator
from functools import partial

import sympy as sp

from symmle.algebra.reductions import SampleMaximum, SampleMinimum, Total
from symmle.algebra.region import Region
from symmle.algebra.simplification.factoring import factor_expression
from symmle.algebra.simplification.logarithms import expand_log
from symmle.declaration.declaration import Declaration
from symmle.steps import Probability, Step, build_equation, build_step
from symmle.theory.distribution import derive_cdf, derive_quantile, derive_survival
from symmle.theory.expectation import Expectation
from symmle.theory.sampling.density_kernels import find_gamma_kernel
from symmle.theory.sampling.distributions import (
    Representation,
    StatisticDistribution,
    build_beta_distribution,
    build_gamma_distribution,
    find_independent_mean,
)
from symmle.theory.sampling.sample_statistics import find_random_reductions
from symmle.theory.sampling.simplification import simplify_density
from symmle.theory.sampling.sums import list_candidate_terms, substitute_sums


def match_single_extreme(declaration: Declaration, estimate: sp.Expr) -> Iterator[Representation]:
    """Yield a representation if `estimate` depends on the data only through one extreme."""
    for extreme in (SampleMinimum(*declaration.variables), SampleMaximum(*declaration.variables)):
        if find_random_reductions(declaration, estimate) == [extreme] and (
            derivation := _derive_extreme_distribution(declaration, extreme)
        ):
            distribution, reason = derivation
            yield Representation(
                estimate.xreplace({extreme: distribution.symbol}), (distribution,), (reason,)
            )


def match_both_extremes(declaration: Declaration, estimate: sp.Expr) -> Iterator[Representation]:
    """Yield a representation if `estimate` depends only on the sample minimum and maximum."""
    minimum, maximum, n = (
        SampleMinimum(*declaration.variables),
        SampleMaximum(*declaration.variables),
        declaration.sample_size,
    )
    if (
        set(find_random_reductions(declaration, estimate)) != {minimum, maximum}
        or not _is_identically_distributed(declaration)
        or declaration.is_discrete
    ):
        return
    r, u = (
        declaration.create_fresh_symbol("R", positive=True),
        declaration.create_fresh_symbol("U", positive=True),
    )
    if (inverse := derive_quantile(declaration, u)) is None:
        return
    distributions = (
        build_beta_distribution(r, n - 1, sp.Integer(2)),
        build_beta_distribution(u, sp.S.One, sp.S.One),
    )
    low, high = (sp.Function("F")(extreme) for extreme in (minimum, maximum))
    reason = build_step(
        "The cdf {cdf} makes the sample uniform. The range of a uniform sample has a beta law, "
        "and lies anywhere in the room that it leaves. So, independently,",
        distributions[0].build_statement(high - low),
        distributions[1].build_statement(low / (1 - r)),
        cdf=build_equation(sp.Function("F")(*declaration.variables), derive_cdf(declaration)),
    )
    levels = {minimum: u * (1 - r), maximum: u * (1 - r) + r}
    values = {extreme: inverse.xreplace({u: level}) for extreme, level in levels.items()}
    yield Representation(factor_expression(estimate.xreplace(values)), distributions, (reason,))


def match_exponential_excess(
    declaration: Declaration, estimate: sp.Expr
) -> Iterator[Representation]:
    """Yield a representation of `estimate` in one extreme and a sum of exponential terms.

    The exponential distribution is memoryless, so the excess is independent of the extreme.
    """
    (x,), g, n = (
        declaration.variables,
        declaration.create_fresh_symbol("G", positive=True),
        declaration.sample_size,
    )
    extremes = [
        part
        for part in find_random_reductions(declaration, estimate)
        if not isinstance(part, Total)
    ]
    if (
        extremes not in ([SampleMinimum(x)], [SampleMaximum(x)])
        or not _is_identically_distributed(declaration)
        or declaration.is_discrete
    ):
        return
    (extreme,) = extremes
    for term in list_candidate_terms(declaration, estimate):
        kernel = find_gamma_kernel(declaration, term)
        if not (kernel and kernel.shape == 1 and kernel.is_one_to_one):
            continue
        direction = 1 if isinstance(extreme, SampleMinimum) else -1
        if declaration.region.estimate_sign(term.diff(x) / kernel.scale) != direction:
            continue
        if not (derivation := _derive_extreme_distribution(declaration, extreme)):
            return
        extreme_distribution, excess_distribution = (
            derivation[0],
            build_gamma_distribution(g, n - 1),
        )
        at_extreme = term.xreplace({x: extreme_distribution.symbol})
        reason = build_step(
            "The variable {u} is exponential, and so has no memory: beyond its smallest value, "
            "the other {rest} observations are exponential again, whatever that value is. "
            "So, independently of {extreme},",
            excess_distribution.build_statement(
                (Total(term) - n * term.xreplace({x: extreme})) / kernel.scale
            ),
            u=(term - kernel.origin) / kernel.scale,
            rest=n - 1,
            extreme=extreme,
        )
        substituted = estimate.xreplace({extreme: extreme_distribution.symbol})
        expression = substitute_sums(
            declaration, substituted, {term: n * at_extreme + kernel.scale * g}
        )
        if not find_random_reductions(declaration, expression):
            steps = (
                (derivation[1], reason)
                if expression.has(extreme_distribution.symbol)
                else (reason,)
            )
            yield Representation(expression, (excess_distribution, extreme_distribution), steps)


def _is_identically_distributed(declaration: Declaration) -> bool:
    """Return whether the observations share one distribution, which known values may prevent."""
    return not declaration.known


def _derive_extreme_distribution(
    declaration: Declaration, extreme: sp.Expr
) -> tuple[StatisticDistribution, Step] | None:
    is_maximum = isinstance(extreme, SampleMaximum)
    if (
        not _is_identically_distributed(declaration)
        or (tail := derive_cdf(declaration) if is_maximum else derive_survival(declaration)) is None
    ):
        return None
    (x,), (support,), n = declaration.variables, declaration.supports, declaration.sample_size
    m, t = (
        declaration.create_fresh_symbol("M" if is_maximum else "m", **x.assumptions0),
        declaration.create_fresh_symbol("t", real=True),
    )
    if declaration.is_discrete:
        density = (tail**n - tail.xreplace({x: x - 1}) ** n) * (1 if is_maximum else -1)
    else:
        density = simplify_density(n * declaration.density * tail ** (n - 1))
    density = density.xreplace({x: m})
    extreme_cdf = (tail**n if is_maximum else 1 - tail**n).xreplace({x: m})
    find_mean = (
        partial(_find_mean_by_parts, declaration, m, extreme_cdf)
        if declaration.is_discrete
        else partial(_find_mean_by_quantile, declaration, m, is_maximum)
    )
    build_event = partial(sp.Le if is_maximum else sp.Gt, rhs=t, evaluate=False)
    reason = build_step(
        "The {which} observation, {m}, is {side} {t} just when all {n} of them are. "
        "Its {kind} follows.",
        build_equation(
            Probability(build_event(m)),
            Probability(build_event(x)) ** n,
            sp.Pow(tail.xreplace({x: t}), n, evaluate=False),
        ),
        build_equation(sp.Function(f"f_{m}")(t), density.xreplace({m: t})),
        which="largest" if is_maximum else "smallest",
        side="at most" if is_maximum else "above",
        kind="pmf" if declaration.is_discrete else "density",
        m=build_equation(m, extreme),
        t=t,
        n=n,
    )
    return StatisticDistribution(m, density, support, find_mean), reason


def _find_mean_by_quantile(
    declaration: Declaration, m: sp.Symbol, is_maximum: bool, atom: sp.Expr
) -> Expectation | None:
    """Return the mean of `atom`, a function of the extreme `m` of a continuous sample.

    The probability on the data's side of the extreme has a Beta(n, 1) distribution.
    """
    probability = sp.Dummy("u", positive=True)
    if (inverse := derive_quantile(declaration, probability)) is None:
        return None
    value = inverse if is_maximum else inverse.xreplace({probability: 1 - probability})
    distribution = build_beta_distribution(probability, declaration.sample_size, sp.S.One)
    region = Region((*declaration.parameter_region.domains, (probability, distribution.domain)))
    value = value.replace(sp.log, lambda argument: expand_log(argument, region))
    return find_independent_mean(atom.xreplace({m: value}), [distribution])


def _find_mean_by_parts(
    declaration: Declaration, m: sp.Symbol, cdf: sp.Expr, atom: sp.Expr
) -> Expectation | None:
    """Return the mean of `atom`, a polynomial in the count `m`, from its `cdf` by parts."""
    (support,) = declaration.supports
    if not (support.is_bounded and atom.is_polynomial(m)):
        return None
    increment = sp.expand(atom.xreplace({m: m + 1}) - atom)
    correction = sp.Sum(increment * cdf, (m, support.lower, support.upper - 1))
    return Expectation(atom.xreplace({m: support.upper}) - correction)
