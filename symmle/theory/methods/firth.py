"""Firth (1993): the root of score - F b, where b is the first-order bias of the MLE."""

from collections.abc import Iterator
from functools import lru_cache

import sympy as sp

from symmle.algebra.equations.elimination import Substitution
from symmle.algebra.equations.roots import QuadraticRoot
from symmle.algebra.simplification.factoring import count_nodes
from symmle.algebra.straight_line_program import inline_definitions
from symmle.declaration.declaration import Declaration
from symmle.steps import Section, Step, build_equation, build_step
from symmle.theory import preconditions
from symmle.theory.likelihood import differentiate_log_likelihood
from symmle.theory.method import Adjustment, Method, Solution
from symmle.theory.notation import MAX_DISPLAYED_NODES, format_expression, get_parameter_symbol
from symmle.theory.objectives.contractions import Contractions
from symmle.theory.solving.constraints import build_feasibility_condition, restrict_formulas
from symmle.theory.solving.stationary_point import (
    StationaryPoint,
    add_penalty_term,
    build_estimating_equations,
    build_explicit_formula,
    differentiate_negative_log_likelihood,
    expand_quadratic_roots,
)
from symmle.theory.steps.information import (
    build_bias_section,
    build_information_section,
    build_tensor_entry,
)
from symmle.theory.steps.solution import (
    build_existence_steps,
    build_numeric_steps,
    build_root_steps,
)


@lru_cache(maxsize=256)
def derive_adjustment(declaration: Declaration) -> Adjustment:
    """Return F b, which is subtracted from the score."""
    contractions = Contractions(declaration)
    entries = contractions.derive_score_adjustment()
    return Adjustment(
        entries, contractions.program.collect_definitions(*entries), contractions.condition
    )


@lru_cache(maxsize=256)
def build_solution(declaration: Declaration) -> Solution:
    """Return the adjusted score equations, with the roots that have a closed form."""
    entries, definitions, _ = derive_adjustment(declaration)
    adjustments = dict(zip(declaration.params, entries, strict=True))
    gradient = {
        param: add_penalty_term(
            declaration, differentiate_negative_log_likelihood(declaration, param), formula
        )
        for param, adjustment in adjustments.items()
        if (formula := build_explicit_formula(declaration, adjustment, definitions)) is not None
    }
    point = StationaryPoint(declaration, gradient, {})
    scores = {
        p: differentiate_log_likelihood(declaration, p)
        - inline_definitions(adjustment, definitions)
        for p, adjustment in adjustments.items()
    }
    return Solution(
        None,
        build_estimating_equations(scores, {}),
        restrict_formulas(declaration, _get_unique_roots(point), _build_existence_condition(point)),
        (
            build_information_section(declaration),
            build_bias_section(declaration),
            Section(METHOD.title, tuple(_build_steps(point))),
        ),
    )


def _get_unique_roots(point: StationaryPoint) -> Substitution:
    """Return the roots, or none if a bound may exclude them while the domain contains another.

    Only quadratic and trigonometric equations have a second root.
    """
    has_second_root = sp.Tuple(*point.roots.values()).has(QuadraticRoot, sp.atan2)
    is_unique = not has_second_root or point.roots.keys() <= point.minimizer.keys()
    return point.root_formulas if is_unique else {}


def _build_existence_condition(point: StationaryPoint) -> sp.Basic:
    """Return the condition that the roots are in the domain. No objective can replace them."""
    roots = {param: expand_quadratic_roots(root) for param, root in point.roots.items()}
    return build_feasibility_condition(point.declaration, roots, point.active_constraints)


def _build_steps(point: StationaryPoint) -> Iterator[Step]:
    declaration = point.declaration
    U, F, b, ell = map(declaration.create_fresh_symbol, ("U", "F", "b", "ell"))
    yield build_step(
        "Firth (1993) corrects the score in place of the estimate. The root of {U} has no bias of "
        "order {order}, and often exists where the likelihood has no maximum.",
        build_equation(U, sp.Derivative(ell, get_parameter_symbol(declaration)) - F * b),
        U=U,
        order=1 / declaration.sample_size,
    )
    if (
        len(point.gradient) < len(declaration.params)
        or sum(map(count_nodes, point.gradient.values())) > MAX_DISPLAYED_NODES
    ):
        yield build_step(
            "The root is found numerically, starting from the maximum of the likelihood."
        )
        return
    labels = (
        [U]
        if len(declaration.params) == 1
        else [build_tensor_entry(U, param) for param in declaration.params]
    )
    sides = (format_expression(declaration, -component) for component in point.gradient.values())
    yield build_step("For this model,", *map(build_equation, labels, sides))
    yield from build_root_steps(point)
    yield from build_existence_steps(declaration, _build_existence_condition(point))
    yield from build_numeric_steps(point)


METHOD = Method(
    "firth",
    "Firth's estimator",
    preconditions.diagnose_higher_derivatives,
    build_solution,
    derive_adjustment=derive_adjustment,
)
