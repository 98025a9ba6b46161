"""Cox and Snell (1968): the MLE minus its first-order bias b, evaluated at the MLE."""

from functools import lru_cache

import sympy as sp

from symmle.algebra.simplification.factoring import factor_expression
from symmle.algebra.straight_line_program import simplify_if_small
from symmle.declaration.declaration import Declaration
from symmle.steps import Hat, Section, build_equation, build_step
from symmle.theory import preconditions
from symmle.theory.method import Adjustment, Method, Solution
from symmle.theory.methods import mle
from symmle.theory.notation import get_parameter_symbol
from symmle.theory.objectives.contractions import Contractions
from symmle.theory.solving.constraints import (
    build_feasibility_condition,
    find_violable_constraints,
    list_constraints,
    restrict_formulas,
)
from symmle.theory.solving.stationary_point import (
    build_explicit_formula,
    expand_quadratic_roots,
    to_public_formula,
)
from symmle.theory.steps.information import build_bias_section, build_information_section
from symmle.theory.steps.solution import build_estimate_equations, build_existence_steps


@lru_cache(maxsize=256)
def derive_adjustment(declaration: Declaration) -> Adjustment:
    """Return the first-order bias b."""
    contractions = Contractions(declaration)
    bias = contractions.derive_bias()
    return Adjustment(bias, contractions.program.collect_definitions(*bias), contractions.condition)


@lru_cache(maxsize=256)
def build_solution(declaration: Declaration) -> Solution:
    """Return the corrected estimates, in closed form where the MLE and the bias have one."""
    mle_solution, (entries, definitions, _) = (
        mle.build_solution(declaration),
        derive_adjustment(declaration),
    )
    point = mle.find_likelihood_maximum(declaration)
    biases = {
        p: build_explicit_formula(declaration, b, definitions)
        for p, b in zip(declaration.params, entries, strict=True)
    }
    corrected = {
        param: simplify_if_small(
            point.substitute_roots(param) - factor_expression(point.substitute_roots(bias))
        )
        for param, bias in biases.items()
        if bias is not None and param in point.roots
    }
    corrected = {
        param: value for param, value in corrected.items() if not value.has(*declaration.params)
    }
    roots = {param: expand_quadratic_roots(root) for param, root in point.roots.items()}
    violable = find_violable_constraints(declaration, corrected, list_constraints(declaration))
    condition = build_feasibility_condition(declaration, roots, point.active_constraints)
    condition &= build_feasibility_condition(declaration, corrected, violable)
    theta = get_parameter_symbol(declaration)
    steps = [
        build_step(
            "Subtracting the bias, evaluated at the maximum-likelihood estimate {mle}, leaves a "
            "bias of order {order}.",
            build_equation(
                _build_corrected_symbol(theta),
                Hat(theta) - sp.Function(declaration.create_fresh_symbol("b").name)(Hat(theta)),
            ),
            mle=Hat(theta),
            order=declaration.sample_size**-2,
        )
    ]
    if corrected:
        steps.append(
            build_step(
                "For this model,",
                *build_estimate_equations(declaration, corrected, _build_corrected_symbol),
            )
        )
        steps += build_existence_steps(declaration, condition)
    return Solution(
        None,
        mle_solution.equations,
        restrict_formulas(
            declaration,
            {p: to_public_formula(declaration, value) for p, value in corrected.items()},
            condition,
        ),
        (
            *mle_solution.sections,
            build_information_section(declaration),
            build_bias_section(declaration),
            Section(METHOD.title, tuple(steps)),
        ),
    )


def _build_corrected_symbol(param: sp.Symbol) -> sp.Symbol:
    return sp.Symbol(f"{param}_tilde")


METHOD = Method(
    "cox_snell",
    "The Cox-Snell correction",
    preconditions.diagnose_higher_derivatives,
    build_solution,
    derive_adjustment=derive_adjustment,
)
