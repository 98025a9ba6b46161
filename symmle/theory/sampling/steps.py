"""The steps from the distributions of statistics to an estimate's density, bias and variance."""

from collections.abc import Iterator

import sympy as sp

from symmle.algebra.reductions import ExpectedValue, Median, Total
from symmle.algebra.simplification.factoring import count_nodes
from symmle.steps import Equation, Hat, Step, Variance, build_equation, build_step
from symmle.theory.numeric_verification import generate_synthetic_samples
from symmle.theory.sampling.estimate import SamplingEstimate

_ZERO_BIAS_TOLERANCE = 1e-18
"""A multiprecision bias below this is zero up to rounding error."""


def build_sampling_steps(estimate: SamplingEstimate) -> Iterator[Step]:
    """Yield the steps for each sampling result of `estimate` that can be derived."""
    for build_steps in (
        _build_distribution_steps,
        _build_bias_steps,
        _build_variance_steps,
        _build_efficiency_steps,
    ):
        yield from build_steps(estimate)


def _build_distribution_steps(estimate: SamplingEstimate) -> Iterator[Step]:
    if (representation := estimate.representation) is None:
        return
    yield from representation.steps
    hat, distribution = Hat(estimate.param), representation.distributions[0]
    equations = [build_equation(hat, representation.expression)]
    if representation.expression == distribution.symbol and distribution.label is None:
        return
    if (density := estimate.density) is None:
        yield build_step("In these terms, the estimate is", *equations)
        return
    (t,) = density.variables
    is_statistic = representation.expression == distribution.symbol
    has_pivot = (
        distribution.label is not None and not is_statistic and not distribution.domain.integer
    )
    if has_pivot and (pivot := estimate.solve_for_statistic(t)) is not None:
        equations.append(build_equation(pivot.xreplace({t: hat}), distribution.label, relation="~"))
    yield build_step(
        "The estimate {hat} is {statistic} itself, and so has the {kind}"
        if is_statistic
        else "The estimate {hat} is a one-to-one function of {statistic}. That gives its {kind} "
        "{g}, at each value {t} that it can take.",
        *(() if is_statistic else equations),
        build_equation(sp.Function("g")(t), density.expr),
        hat=hat,
        statistic=distribution.symbol,
        kind="pmf" if distribution.domain.integer else "density",
        g=sp.Symbol("g"),
        t=t,
    )


def _build_bias_steps(estimate: SamplingEstimate) -> Iterator[Step]:
    if estimate.mean is None:
        return
    hat, n = Hat(estimate.param), estimate.declaration.sample_size
    mean = build_equation(ExpectedValue(hat), *_build_mean_integrals(estimate), estimate.mean.value)
    bias = build_equation(ExpectedValue(hat) - estimate.param, estimate.bias)
    source = "By this law" if estimate.representation else "By the moments of one observation"
    if isinstance(estimate.statistic, Median):
        source = "By symmetry"
    if estimate.declaration.known:
        source += ", with the known values fixed"
    if estimate.bias == 0:
        yield _build_conditional_step(
            f"{source}, {{hat}} is unbiased", estimate.mean.condition, mean, hat=hat
        )
    else:
        is_asymptotically_unbiased = _is_vanishing_in_limit(estimate.bias, n)
        verdict = ", though the bias tends to 0 as {n} grows" if is_asymptotically_unbiased else ""
        # A formula that did not simplify to 0 may still be 0.
        is_zero = all(
            abs(sample(estimate.bias)) < _ZERO_BIAS_TOLERANCE
            for sample in generate_synthetic_samples(estimate.declaration)
        )
        claim = "has this mean" if is_zero else f"is biased{verdict}"
        reason = f"{source}, {{hat}} {claim}"
        yield _build_conditional_step(reason, estimate.mean.condition, mean, bias, hat=hat, n=n)


def _build_mean_integrals(estimate: SamplingEstimate) -> list[sp.Expr]:
    """Return the mean as an integral, in a list, if the distribution is continuous and unnamed."""
    representation = estimate.representation
    if representation is None or len(representation.distributions) != 1:
        return []
    (distribution,), t = (
        representation.distributions,
        estimate.declaration.create_fresh_symbol("t", real=True),
    )
    if distribution.label is not None or distribution.domain.integer:
        return []
    integrand = sp.Mul(
        *(
            part.xreplace({distribution.symbol: t})
            for part in (representation.expression, distribution.density)
        )
    )
    return [sp.Integral(integrand, (t, distribution.domain.lower, distribution.domain.upper))]


def _is_vanishing_in_limit(bias: sp.Expr, n: sp.Symbol) -> bool:
    if bias.has(Total) or not bias.is_rational_function(n):
        return False
    numerator, denominator = bias.as_numer_denom()
    return bool(sp.degree(numerator, n) < sp.degree(denominator, n))


def _build_variance_steps(estimate: SamplingEstimate) -> Iterator[Step]:
    if estimate.mean_square is None:
        return
    hat = Hat(estimate.param)
    is_mean_square_shorter = estimate.bias != 0 and count_nodes(
        estimate.mean_square.value
    ) < count_nodes(estimate.variance)
    equations = (
        [build_equation(ExpectedValue(hat**2), estimate.mean_square.value)]
        if is_mean_square_shorter
        else []
    )
    equations.append(build_equation(Variance(hat), estimate.variance))
    yield _build_conditional_step(
        "Its second moment gives the variance", estimate.mean_square.condition, *equations
    )


def _build_efficiency_steps(estimate: SamplingEstimate) -> Iterator[Step]:
    if estimate.efficiency is None:
        return
    bound = build_equation(Variance(Hat(estimate.param)), estimate.cramer_rao_bound, relation=">=")
    if estimate.efficiency == 1:
        yield build_step(
            "That attains the Cramér-Rao bound: no estimate with this mean varies less."
        )
    else:
        yield build_step(
            "The Cramér-Rao bound for estimates with this mean gives the efficiency.",
            bound,
            build_equation(sp.Function("eff")(Hat(estimate.param)), estimate.efficiency),
        )


def _build_conditional_step(
    claim: str, condition: sp.Basic, *equations: Equation, **inline: object
) -> Step:
    if condition == sp.true:
        return build_step(f"{claim}.", *equations, **inline)
    return build_step(
        f"{claim}. This holds for {{condition}}.", *equations, condition=condition, **inline
    )
