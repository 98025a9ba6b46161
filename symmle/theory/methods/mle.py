"""Maximum likelihood: minimise L, the negative log-likelihood."""

from collections.abc import Iterator
from functools import lru_cache

import sympy as sp

from symmle.algebra.equations.elimination import Substitution
from symmle.algebra.reductions import Median
from symmle.algebra.simplification.factoring import count_nodes
from symmle.algebra.simplification.grouping import group_terms
from symmle.declaration.declaration import Declaration
from symmle.steps import Hat, Section, Step, build_equation, build_step
from symmle.theory.likelihood import (
    build_summation,
    derive_log_likelihood,
    differentiate_log_likelihood,
)
from symmle.theory.method import Method, Penalty, Solution
from symmle.theory.notation import MAX_DISPLAYED_NODES, format_expression, get_parameter_symbol
from symmle.theory.solving.integer_maximum import build_integer_maximum_steps, find_integer_maximum
from symmle.theory.solving.order_statistic_estimators import (
    build_order_statistic_steps,
    drop_infeasible,
    find_boundary_estimates,
    find_median_estimates,
)
from symmle.theory.solving.stationary_point import (
    StationaryPoint,
    build_estimating_equations,
    differentiate_negative_log_likelihood,
    list_smooth_params,
)
from symmle.theory.steps.solution import build_curvature_steps, build_solution_steps, unwrap_scalar


def derive_penalty(declaration: Declaration) -> Penalty:
    """Return zero: the objective is the negative log-likelihood itself."""
    return Penalty(sp.S.Zero)


def derive_order_statistic_estimates(declaration: Declaration) -> Substitution:
    """Return the estimates that are functions of the sample's extremes or its median.

    The runtime checks them against bounds that depend on other parameters, and takes the midpoint
    of an even sample on the parameter's scale.
    """
    medians = {x: Median(x) for x in declaration.variables}
    return find_boundary_estimates(declaration) | {
        p: median.args[0].xreplace(medians)
        for p, median in find_median_estimates(declaration).items()
    }


@lru_cache(maxsize=256)
def find_likelihood_maximum(declaration: Declaration) -> StationaryPoint:
    """Return the stationary point of the likelihood, given its order-statistic estimates."""
    fixed_estimates = drop_infeasible(
        declaration, find_boundary_estimates(declaration)
    ) | find_median_estimates(declaration)
    return StationaryPoint(
        declaration,
        {
            p: differentiate_negative_log_likelihood(declaration, p)
            for p in list_smooth_params(declaration, fixed_estimates)
        },
        fixed_estimates,
    )


@lru_cache(maxsize=256)
def build_solution(declaration: Declaration) -> Solution:
    """Return the likelihood equations, with the estimates that have a closed form."""
    if integer_maximum := find_integer_maximum(declaration):
        section = Section(
            METHOD.title,
            (
                *build_integer_maximum_steps(declaration, integer_maximum),
                _build_invariance_step(declaration),
            ),
        )
        fixed_estimates = {declaration.params[0]: integer_maximum.value}
        return Solution(
            -derive_log_likelihood(declaration),
            build_estimating_equations({}, fixed_estimates),
            fixed_estimates,
            (section,),
        )
    point = find_likelihood_maximum(declaration)
    return Solution(
        -derive_log_likelihood(declaration),
        build_estimating_equations(
            {param: differentiate_log_likelihood(declaration, param) for param in point.gradient},
            point.fixed_estimates,
        ),
        point.closed_form,
        (Section(METHOD.title, tuple(_build_steps(point))),),
    )


def _build_steps(point: StationaryPoint) -> Iterator[Step]:
    declaration, ell = point.declaration, point.declaration.create_fresh_symbol("ell")
    if not declaration.params:
        yield build_step("The model has no parameters, so there is nothing to estimate.")
        return
    yield from build_order_statistic_steps(declaration, point.fixed_estimates)
    if point.gradient:
        yield build_step(
            "At a maximum inside the domain the score, the derivative of {ell}, is zero.",
            *(
                build_equation(sp.Derivative(ell, p), format_expression(declaration, -s))
                for p, s in point.gradient.items()
            ),
            ell=ell,
        )
    yield from build_solution_steps(point)
    yield from build_curvature_steps(
        point,
        sp.Function(declaration.create_fresh_symbol("J").name)(
            Hat(get_parameter_symbol(declaration))
        ),
        "maximum",
    )
    if point.unsolved and point.gradient:
        yield _build_information_step(point)
    yield _build_invariance_step(declaration)


def _build_information_step(point: StationaryPoint) -> Step:
    declaration, params = point.declaration, list(point.gradient)

    def derive_entry(i: int, j: int) -> sp.Expr:
        curvature = point.gradient[params[min(i, j)]].diff(params[max(i, j)])
        return group_terms(
            build_summation(declaration).expand_totals(curvature), declaration.params
        )

    reason = (
        "A root is a maximum if the observed information {J}, the matrix of second derivatives of "
        "{L}, is positive definite there. The fit checks this"
    )
    matrix, J = (
        sp.Matrix(len(params), len(params), derive_entry),
        declaration.create_fresh_symbol("J"),
    )
    inline = {"J": J, "L": -declaration.create_fresh_symbol("ell")}
    if sum(map(count_nodes, matrix)) > 3 * MAX_DISPLAYED_NODES:
        return build_step(reason + ".", **inline)
    formatted = unwrap_scalar(matrix.applyfunc(lambda value: format_expression(declaration, value)))
    return build_step(reason + ", with", build_equation(J, formatted), **inline)


def _build_invariance_step(declaration: Declaration) -> Step:
    g, theta = (
        sp.Function(declaration.create_fresh_symbol("g").name),
        get_parameter_symbol(declaration),
    )
    return build_step(
        "Relabelling the parameters does not move the maximum, so for any function {g} the "
        "maximum-likelihood estimate of {value} is {estimate}.",
        g=declaration.create_fresh_symbol("g"),
        value=g(theta),
        estimate=g(Hat(theta)),
    )


METHOD = Method(
    "mle", "Maximum likelihood", lambda _: None, build_solution, derive_penalty=derive_penalty
)
