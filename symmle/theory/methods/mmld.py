"""MMLD: the shortest message over all coding regions, and the MEKLD estimate within its region."""

from functools import lru_cache

import sympy as sp

from symmle.declaration.declaration import Declaration
from symmle.declaration.priors import resolve_prior
from symmle.steps import Indicator, Section, Step, build_equation, build_step
from symmle.theory import preconditions
from symmle.theory.likelihood import derive_log_likelihood
from symmle.theory.method import Method, Solution
from symmle.theory.notation import get_parameter_symbol
from symmle.theory.objectives.posterior import (
    build_divergence_equations,
    build_expected_divergence,
    build_projection_steps,
    build_true_value_symbols,
    integrate_over_parameters,
)
from symmle.theory.steps.prior import build_prior_section


@lru_cache(maxsize=256)
def build_solution(declaration: Declaration) -> Solution:
    """Return the estimator. Its objective is a function of the level t of the region {L ≤ t}."""
    level, negative_log_likelihood = (
        declaration.create_fresh_symbol("t", real=True),
        -derive_log_likelihood(declaration),
    )
    region = sp.Heaviside(level - negative_log_likelihood, 1, evaluate=False)
    mass, cost = (
        integrate_over_parameters(
            declaration,
            (region * resolve_prior(declaration).density * factor).xreplace(
                build_true_value_symbols(declaration)
            ),
        )
        for factor in (1, negative_log_likelihood)
    )
    boundary = sp.Eq(level, cost / mass + 1, evaluate=False)
    return Solution(
        cost / mass - sp.log(mass),
        (
            boundary,
            *build_divergence_equations(
                declaration, build_expected_divergence(declaration, region)
            ),
        ),
        {},
        (build_prior_section(declaration), Section(METHOD.title, _build_steps(declaration))),
    )


def _build_steps(declaration: Declaration) -> tuple[Step, ...]:
    theta, (length, R, t) = (
        get_parameter_symbol(declaration),
        map(declaration.create_fresh_symbol, "IRt"),
    )
    h, L = (sp.Function(declaration.create_fresh_symbol(name).name)(theta) for name in "hL")
    mass, cost = (sp.Integral(Indicator(sp.Le(L, t)) * f, theta) for f in (h, h * L))
    return (
        build_step(
            "No series is used. The message names a region {R} of parameters, at a cost of minus "
            "the logarithm of its prior mass. The data then cost the prior's mean over {R} of {L}. "
            "Among regions of equal mass the best is where {inside}, for some level {t}, so",
            build_equation(length, cost / mass - sp.log(mass)),
            R=R,
            L=build_equation(
                declaration.create_fresh_symbol("L"), -declaration.create_fresh_symbol("ell")
            ),
            inside=sp.Le(declaration.create_fresh_symbol("L"), t),
            t=t,
        ),
        build_step(
            "Adding a point to the region shortens the message if its {L} is less than the mean "
            "plus 1. So the best level solves the equation below; of several solutions, the one "
            "with the shortest message counts.",
            build_equation(t, cost / mass + 1),
            L=declaration.create_fresh_symbol("L"),
        ),
        build_step(
            "The estimate is the model that is closest to the true one in Kullback-Leibler "
            "divergence, on average over the posterior restricted to {R}.",
            R=R,
        ),
        *build_projection_steps(declaration),
        build_step("The region and the integrals are found numerically."),
    )


METHOD = Method("mmld", "The MMLD estimator", preconditions.diagnose_divergence, build_solution)
