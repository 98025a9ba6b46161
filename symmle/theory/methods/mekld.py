"""Minimum expected Kullback-Leibler divergence, the mean being over the posterior."""

from collections.abc import Iterator
from functools import lru_cache

import sympy as sp

from symmle.algebra.reductions import Total
from symmle.algebra.simplification.factoring import simplify_by_factoring
from symmle.algebra.simplification.linear_combinations import to_linear_combination
from symmle.declaration.declaration import Declaration
from symmle.steps import Equation, Section, Step, build_equation, build_step
from symmle.theory import preconditions
from symmle.theory.centring import expand_centred_sums, find_centred_sums
from symmle.theory.likelihood import differentiate_log_likelihood
from symmle.theory.method import Method, Solution
from symmle.theory.methods import mle
from symmle.theory.notation import (
    format_expression,
    format_indicators,
    make_monic,
    normalize_factor_signs,
)
from symmle.theory.objectives.posterior import (
    build_divergence_equations,
    build_expected_divergence,
    build_projection_steps,
)
from symmle.theory.objectives.predictive import PredictiveMeans, derive_predictive_means
from symmle.theory.solving.constraints import restore_indicators
from symmle.theory.solving.stationary_point import build_estimating_equations, to_public_formula
from symmle.theory.steps.prior import build_prior_section
from symmle.theory.steps.solution import build_estimate_equations


@lru_cache(maxsize=256)
def build_solution(declaration: Declaration) -> Solution:
    """Return the estimator, in closed form if the predictive means and the MLE have one."""
    objective, predictive_means = (
        build_expected_divergence(declaration),
        derive_predictive_means(declaration),
    )
    steps = [
        build_step(
            "The estimate is the model that is closest to the true one in Kullback-Leibler "
            "divergence, on average over the posterior."
        ),
        *build_projection_steps(declaration),
    ]
    if predictive_means is None:
        steps.append(
            build_step(
                "The integrals are found numerically. The estimate does not exist where they "
                "diverge, as they often do under an improper prior."
            )
        )
        system, values = build_divergence_equations(declaration, objective), {}
    else:
        # The predictive mean of a single statistic lies between its means at the domain's bounds.
        is_scalar = len(declaration.params) == len(predictive_means.totals) == 1
        mle_formulas = (
            mle.find_likelihood_maximum(declaration).root_formulas
            if is_scalar
            else mle.build_solution(declaration).closed_form
        )
        # The condition of a clipped estimate writes its indicators as Kronecker deltas.
        totals = sp.Tuple(*mle_formulas.values()).atoms(Total)
        means = {
            total: restore_indicators(total).xreplace(predictive_means.totals) for total in totals
        }
        values = {
            p: simplify_by_factoring(value.xreplace(means)) for p, value in mle_formulas.items()
        }
        matched_scores = {
            p: expand_centred_sums(
                declaration,
                differentiate_log_likelihood(declaration, p).xreplace(predictive_means.totals),
            )
            for p in declaration.params
        }
        system = build_estimating_equations(matched_scores, {})
        steps += _build_moment_steps(declaration, predictive_means)
        if values:
            steps.append(build_step("This gives", *build_estimate_equations(declaration, values)))
    closed_form = {param: to_public_formula(declaration, value) for param, value in values.items()}
    return Solution(
        objective,
        system,
        closed_form,
        (build_prior_section(declaration), Section(METHOD.title, tuple(steps))),
    )


def _build_moment_steps(
    declaration: Declaration, predictive_means: PredictiveMeans
) -> Iterator[Step]:
    def build_mean_equation(total: sp.Expr, mean: sp.Expr) -> Equation:
        operator = sp.Function("E_q")
        if declaration.known:
            return build_equation(
                operator(format_indicators(total)),
                format_expression(declaration, normalize_factor_signs(declaration, mean)),
            )
        terms = to_linear_combination(
            mean, [centred_sum.symbol for centred_sum in find_centred_sums(declaration)]
        ).items()
        observation_mean = sp.Add(
            *(
                make_monic(
                    normalize_factor_signs(
                        declaration, simplify_by_factoring(c / declaration.sample_size)
                    )
                )
                * s
                for s, c in terms
            )
        )
        return build_equation(
            operator(format_indicators(total.args[0])),
            format_expression(declaration, observation_mean),
        )

    yield build_step(
        "In an exponential family that is the usual maximum-likelihood estimate, with each "
        "sufficient statistic replaced by its predictive mean. Integrating over the posterior,",
        *(build_mean_equation(*pair) for pair in predictive_means.totals.items()),
    )
    if predictive_means.condition != sp.true:
        yield build_step(
            "The integrals converge only if {condition}.", condition=predictive_means.condition
        )


METHOD = Method(
    "mekld",
    "Minimum expected Kullback-Leibler divergence",
    preconditions.diagnose_divergence,
    build_solution,
)
