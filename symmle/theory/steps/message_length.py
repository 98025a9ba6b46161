"""The symbolic solution of a penalised likelihood, with the steps to its message length."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import sympy as sp

from symmle.algebra.simplification.factoring import count_nodes
from symmle.algebra.simplification.grouping import group_terms
from symmle.algebra.straight_line_program import inline_definitions
from symmle.declaration.declaration import Declaration
from symmle.declaration.priors import resolve_prior
from symmle.steps import Equation, Hat, Section, Step, build_equation, build_step
from symmle.theory.centring import derive_centred_log_likelihood
from symmle.theory.likelihood import derive_log_likelihood, differentiate_log_likelihood
from symmle.theory.method import Penalty, Solution
from symmle.theory.notation import (
    MAX_DISPLAYED_NODES,
    build_ordered_sum,
    format_expression,
    get_parameter_symbol,
)
from symmle.theory.objectives.message_length import get_lattice_constant
from symmle.theory.solving.order_statistic_estimators import (
    build_order_statistic_steps,
    find_median_estimates,
)
from symmle.theory.solving.stationary_point import (
    StationaryPoint,
    add_penalty_term,
    build_estimating_equations,
    build_explicit_formula,
    differentiate_negative_log_likelihood,
    list_smooth_params,
)
from symmle.theory.steps.information import build_determinant_symbol, build_information_section
from symmle.theory.steps.prior import build_prior_section
from symmle.theory.steps.solution import build_curvature_steps, build_solution_steps

_MAX_UNSOLVED_NODES = 100
"""Larger equations are omitted as unreadable, unless they have a closed-form solution."""


def solve_message_length(
    declaration: Declaration, title: str, penalty: Penalty, definition_steps: Iterable[Step]
) -> Solution:
    """Return the `Solution` that minimises the negative log-likelihood plus `penalty`.

    Its last section is named `title`, and starts with `definition_steps`, which lead from the
    Taylor series to the method's general formula.
    """
    formula = build_explicit_formula(declaration, penalty.expression, penalty.definitions)
    if formula is None:
        penalty_term, point = (
            inline_definitions(penalty.expression, penalty.definitions),
            StationaryPoint(declaration, {}, {}),
        )
        penalty_gradient = {
            param: sp.Derivative(penalty_term, param)
            for param in list_smooth_params(declaration, {})
        }
    else:
        penalty_term, fixed_estimates = (
            formula,
            {
                p: value
                for p, value in find_median_estimates(declaration).items()
                if not formula.has(p)
            },
        )
        penalty_gradient = {
            param: group_terms(penalty_term.diff(param), declaration.params)
            for param in list_smooth_params(declaration, fixed_estimates)
        }
        gradient = {
            p: add_penalty_term(
                declaration,
                differentiate_negative_log_likelihood(declaration, p),
                penalty_gradient[p],
            )
            for p in penalty_gradient
        }
        point = StationaryPoint(declaration, gradient, fixed_estimates)
    steps = (
        *definition_steps,
        *_build_minimization_steps(point, formula),
        *_build_width_limit_steps(declaration),
    )
    return Solution(
        penalty_term - derive_log_likelihood(declaration),
        build_estimating_equations(
            {
                p: penalty_derivative - differentiate_log_likelihood(declaration, p)
                for p, penalty_derivative in penalty_gradient.items()
            },
            point.fixed_estimates,
        ),
        point.closed_form,
        (
            build_information_section(declaration),
            build_prior_section(declaration),
            _build_series_section(declaration),
            Section(title, steps),
        ),
    )


def build_length_equation(declaration: Declaration, *rounding_terms: sp.Expr) -> Equation:
    """Return the general formula I = L - log h + ½ log det F + `rounding_terms`."""
    length, L, h = map(declaration.create_fresh_symbol, "ILh")
    return build_equation(
        length,
        build_ordered_sum(
            L, -sp.log(h), sp.log(build_determinant_symbol(declaration)) / 2, *rounding_terms
        ),
    )


def build_lattice_symbol(declaration: Declaration) -> sp.Symbol:
    """Return the symbol κ_d for the model's number of parameters d."""
    return declaration.create_fresh_symbol(f"kappa_{len(declaration.params)}")


def build_lattice_steps(declaration: Declaration) -> Iterator[Step]:
    """Yield the step from one parameter to several, if the model has several."""
    if (param_count := len(declaration.params)) > 1:
        yield build_step(
            f"With {param_count} parameters the regions are the cells of a lattice, {{F}} becomes "
            "its determinant, and 1/12 becomes the best lattice's mean squared error, {constant}.",
            constant=build_equation(
                build_lattice_symbol(declaration), get_lattice_constant(param_count)
            ),
            F=declaration.create_fresh_symbol("F"),
        )


def _build_width_limit_steps(declaration: Declaration) -> Iterator[Step]:
    if not (declaration.params and resolve_prior(declaration).is_proper):
        return
    h, s = map(declaration.create_fresh_symbol, "hs")
    multivariate_note = (
        " With several parameters this applies to each principal axis of the region, in"
        " coordinates that make the prior uniform on a unit cube."
    )
    yield build_step(
        "A region's prior mass {mass} cannot exceed 1. If it would at the estimate, the reported "
        "length takes the width {width} in place of the best one, and the estimate is unchanged."
        + multivariate_note
        * (len(declaration.params) > 1),
        mass=h * s,
        width=build_equation(s, 1 / h),
    )


def _build_minimization_steps(
    point: StationaryPoint, penalty_term: sp.Expr | None
) -> Iterator[Step]:
    declaration, length = point.declaration, point.declaration.create_fresh_symbol("I")
    if penalty_term is None or (
        sum(map(count_nodes, point.gradient.values())) > _MAX_UNSOLVED_NODES and not point.roots
    ):
        yield build_step(
            "The estimate is the best stationary minimum of {length}, and is found numerically.",
            length=length,
        )
        return
    total = add_penalty_term(declaration, -derive_centred_log_likelihood(declaration), penalty_term)
    constant, varying = total.as_independent(*declaration.params, as_Add=True)
    if count_nodes(varying) < MAX_DISPLAYED_NODES // 2:
        terms = sorted(
            format_expression(declaration, varying).as_ordered_terms(),
            key=sp.Expr.could_extract_minus_sign,
        )
        formula = build_ordered_sum(*terms, sp.Symbol("constant") * int(constant != 0))
        yield build_step("For this model and prior,", build_equation(length, formula))
    yield from build_order_statistic_steps(declaration, point.fixed_estimates)
    if point.gradient:
        yield build_step(
            "At a minimum the derivative of {length} is zero.",
            *(
                build_equation(sp.Derivative(length, p), format_expression(declaration, s))
                for p, s in point.gradient.items()
            ),
            length=length,
        )
    yield from build_solution_steps(point)
    curvature = sp.Function(f"{length}''")(Hat(get_parameter_symbol(declaration)))
    yield from build_curvature_steps(point, curvature, "minimum")


@lru_cache(maxsize=256)
def _build_series_section(declaration: Declaration) -> Section:
    theta, orders = get_parameter_symbol(declaration), range(1, 5)
    length, L, h, s, delta, kappa = map(
        declaration.create_fresh_symbol, ("I", "L", "h", "s", "delta", "kappa_1")
    )
    derivatives = {k: sp.Derivative(L, (theta, k)) for k in orders}
    series = build_ordered_sum(
        L, *(derivative * delta**k / sp.factorial(k) for k, derivative in derivatives.items())
    )
    rounded = build_ordered_sum(theta, delta)

    def build_mean_length(second: sp.Expr, fourth: sp.Expr) -> Equation:
        terms = (
            term * (s / 2) ** k / sp.factorial(k + 1) for k, term in ((2, second), (4, fourth))
        )
        return build_equation(length, build_ordered_sum(L, -sp.log(h * s), *terms), relation="≈")

    prefix = "Take one parameter first. " if len(declaration.params) > 1 else ""
    steps = (
        build_step(
            f"{prefix}A message states {{theta}} to within a region of width {{s}}, at a cost of "
            "{cost} nats. It then states the data as if the rounded value {rounded} were true. "
            "With {L}, the Taylor series of that second part is",
            build_equation(sp.Function(L.name)(rounded), series, relation="≈"),
            theta=theta,
            s=s,
            cost=-sp.log(h * s),
            rounded=rounded,
            L=build_equation(L, -declaration.create_fresh_symbol("ell")),
        ),
        build_step(
            "The rounding error {delta} is uniform over the region. Its odd powers average to "
            "zero, its square to {square} with {constant}, and its fourth power to {fourth}. So "
            "the whole message has the mean length",
            build_mean_length(derivatives[2], derivatives[4]),
            delta=delta,
            square=kappa * s**2,
            constant=build_equation(kappa, get_lattice_constant(1)),
            fourth=s**4 / 80,
        ),
        build_step(
            "The receiver must know {s} before seeing the data, so the second and fourth "
            "derivatives give way to their means {F} and {G}.",
            build_mean_length(
                declaration.create_fresh_symbol("F"), declaration.create_fresh_symbol("G")
            ),
            s=s,
            F=declaration.create_fresh_symbol("F"),
            G=declaration.create_fresh_symbol("G"),
        ),
    )
    return Section("The length of a message", steps)
