"""The steps from an objective's derivatives to the estimate, and the check of the optimum."""

from collections.abc import Callable, Iterator

import sympy as sp

from symmle.algebra.equations.elimination import Substitution
from symmle.algebra.equations.roots import QuadraticRoot
from symmle.algebra.simplification.factoring import (
    count_nodes,
    factor_expression,
    simplify_by_factoring,
)
from symmle.algebra.simplification.grouping import group_terms
from symmle.algebra.straight_line_program import simplify_if_small
from symmle.declaration.declaration import Declaration
from symmle.steps import Equation, Hat, Mean, Step, build_equation, build_step
from symmle.theory.centring import find_centred_sums
from symmle.theory.notation import (
    MAX_DISPLAYED_NODES,
    add_hats,
    build_ordered_sum,
    format_expression,
    make_monic,
    normalize_factor_signs,
    rewrite_sums_as_means,
)
from symmle.theory.solving.constraints import restore_indicators
from symmle.theory.solving.stationary_point import StationaryPoint, find_radicand
from symmle.theory.statistic_signs import prove_statistic_sign

_MAX_CHAIN_NODES = 8
"""A longer estimate is shown in sums only, without its equivalent in means."""
_MAX_HESSIAN_NODES = 60
"""A larger Hessian is neither shown nor proved positive definite."""
_MAX_HESSIAN_DIMENSION = 3
"""The same limit on its dimension, since the minors are expanded symbolically."""
_MAX_CONDITION_NODES = 30
"""A larger existence condition is omitted as unreadable."""


def build_solution_steps(point: StationaryPoint) -> Iterator[Step]:
    """Yield the steps from the gradient to the minimiser: roots, constraints and numeric search."""
    yield from build_root_steps(point)
    if point.active_constraints:
        yield from _build_constraint_steps(point)
    yield from build_numeric_steps(point)


def build_root_steps(point: StationaryPoint) -> Iterator[Step]:
    """Yield the steps that give the roots of the estimating equations, ignoring the domain."""
    declaration, unsolved = point.declaration, tuple(point.unsolved)
    for param, root in point.roots.items():
        if isinstance(root, QuadraticRoot):
            a, b, c = _rewrite_root_in_means(declaration, root).args
            yield build_step(
                "Cleared of fractions, the equation for {param} is a quadratic, and the estimate "
                "is the root at which its left side rises.",
                build_equation(
                    build_ordered_sum(
                        *(
                            format_expression(declaration, term)
                            for term in (a * param**2, b * param, c)
                        )
                    ),
                    0,
                ),
                param=param,
            )
    equations = [
        build_equation(*(add_hats(side, point.fixed_estimates) for side in estimate.sides))
        for estimate in build_estimate_equations(declaration, point.roots)
    ]
    if point.roots and unsolved:
        yield build_step(
            "For given {unsolved}, setting the derivative to zero gives {solved} in closed form.",
            *equations,
            unsolved=unsolved,
            solved=tuple(point.roots),
        )
    elif point.roots:
        yield build_step("The solution is", *equations)


def _build_constraint_steps(point: StationaryPoint) -> Iterator[Step]:
    declaration, values = point.declaration, point.minimizer
    params = tuple(dict.fromkeys(constraint.param for constraint in point.active_constraints))
    changed = [p for p in values if point.closed_form[p] != point.root_formulas.get(p)]
    reason = "That is the estimate only if it lies in the domain of {params}."
    if changed:
        reason += " Otherwise the optimum is on the boundary. In general,"
    equations = (
        build_equation(
            Hat(p),
            add_hats(format_clipped(declaration, values[p]), [*values, *point.fixed_estimates]),
        )
        for p in changed
    )
    yield build_step(reason, *equations, params=params)
    if numeric := tuple(param for param in point.roots if param not in values):
        yield build_step(
            "No formula that also holds on the boundary was found for {numeric}, so the optimum "
            "is found numerically.",
            numeric=numeric,
        )


def build_existence_steps(declaration: Declaration, condition: sp.Basic) -> Iterator[Step]:
    """Yield a step that states `condition`, for a method with no estimate outside the domain."""
    reason = "The method gives no estimate where that leaves the domain."
    if count_nodes(condition) > _MAX_CONDITION_NODES:
        yield build_step(reason)
    elif condition != sp.true:
        clauses = (
            build_equation(_format_condition(declaration, clause))
            for clause in sp.And.make_args(condition)
        )
        yield build_step(f"{reason} It needs", *clauses)


def format_clipped(declaration: Declaration, value: sp.Expr) -> sp.Expr:
    """Return the estimate `value`, which may be clipped to its domain, in textbook notation."""
    if isinstance(value, sp.Max | sp.Min):
        return value.func(
            *(format_clipped(declaration, part) for part in value.args), evaluate=False
        )
    if isinstance(value, sp.Piecewise):
        return sp.Piecewise(
            *(
                (format_clipped(declaration, case_value), _format_condition(declaration, condition))
                for case_value, condition in value.args
            )
        )
    if (square := find_radicand(value)) is not None:
        return sp.Pow(format_expression(declaration, square), sp.S.Half, evaluate=False)
    return format_expression(declaration, make_monic(normalize_factor_signs(declaration, value)))


def _format_condition(declaration: Declaration, condition: sp.Basic) -> sp.Basic:
    if not condition.is_Relational:
        return condition
    return condition.func(
        *(format_expression(declaration, restore_indicators(side)) for side in condition.args),
        evaluate=False,
    )


def build_estimate_equations(
    declaration: Declaration,
    values: Substitution,
    build_label: Callable[[sp.Symbol], sp.Expr] = Hat,
) -> list[Equation]:
    """Return an equation ``build_label(param) = value`` for each item of `values`."""
    return [
        _build_estimate_equation(declaration, build_label(param), value)
        for param, value in values.items()
    ]


def build_curvature_steps(
    point: StationaryPoint, label: sp.Expr, optimum_name: str
) -> Iterator[Step]:
    """Yield the second-order check, if every parameter has a closed form.

    `label` is the symbol for the Hessian, and `optimum_name` is the noun that ends the sentence.
    """
    if point.unsolved or not point.roots:
        return
    declaration, matrix = point.declaration, point.derive_hessian(point.roots)
    if len(point.roots) <= _MAX_HESSIAN_DIMENSION and not any(
        root.has(QuadraticRoot) for root in point.roots.values()
    ):
        matrix = matrix.applyfunc(lambda entry: simplify_if_small(point.substitute_roots(entry)))
    is_short = (
        len(point.roots) <= _MAX_HESSIAN_DIMENSION
        and sum(map(count_nodes, matrix)) <= _MAX_HESSIAN_NODES
    )
    property_name = "positive" if len(matrix) == 1 else "positive definite"
    if is_short and _is_proved_definite(declaration, matrix):
        reason = f"At an estimate inside the domain the curvature is {property_name}, so this is a"
    else:
        reason = (
            f"The curvature at this point was checked to be {property_name} on test samples, "
            "which is evidence, not proof, that it is a"
        )
    if not is_short:
        yield build_step(f"{reason} {optimum_name}.")
        return
    matrix = add_hats(
        matrix.applyfunc(lambda entry: format_expression(declaration, entry)), declaration.params
    )
    yield build_step(f"{reason} {optimum_name}.", build_equation(label, unwrap_scalar(matrix)))


def _is_proved_definite(declaration: Declaration, matrix: sp.Matrix) -> bool:
    """Return whether Sylvester's criterion holds for `matrix` on all non-degenerate samples."""
    minors = (factor_expression(matrix[:k, :k].det("laplace")) for k in range(1, matrix.rows + 1))
    return all(minor != 0 and prove_statistic_sign(declaration, minor) == 1 for minor in minors)


def unwrap_scalar(matrix: sp.Matrix) -> sp.Basic:
    """Return the only entry of a 1×1 `matrix`, or else the matrix."""
    return matrix[0] if len(matrix) == 1 else sp.ImmutableMatrix(matrix)


def build_numeric_steps(point: StationaryPoint) -> Iterator[Step]:
    """Yield the step that states the equations that are solved numerically."""
    declaration = point.declaration
    remaining = tuple(param for param in point.unsolved if param in point.gradient)
    if not remaining:
        return
    scores = (-point.substitute_roots(point.gradient[param]) for param in remaining)
    profile = [
        min(group_terms(score, declaration.params), simplify_if_small(score), key=count_nodes)
        for score in scores
    ]
    if (
        point.roots
        and not point.active_constraints
        and sum(map(count_nodes, profile)) < MAX_DISPLAYED_NODES
    ):
        count_phrase = "one equation" if len(remaining) == 1 else f"{len(remaining)} equations"
        yield build_step(
            f"Substituting this leaves {count_phrase} in {{remaining}}, to be solved numerically.",
            *(
                build_equation(
                    add_hats(format_expression(declaration, score), point.fixed_estimates), 0
                )
                for score in profile
            ),
            remaining=remaining,
        )
    else:
        yield build_step(
            "No closed form was found for {remaining}, so the estimate is found numerically.",
            remaining=remaining,
        )


def _build_estimate_equation(declaration: Declaration, label: sp.Expr, value: sp.Expr) -> Equation:
    """Return ``label = value`` in sums, in means, or in both. A square root is shown squared."""
    if isinstance(value, sp.Max | sp.Min | sp.Piecewise):
        return build_equation(label, format_clipped(declaration, value))
    if value.has(QuadraticRoot):
        value = value.replace(
            QuadraticRoot,
            lambda *abc: _rewrite_root_in_means(declaration, QuadraticRoot(*abc)).as_radical(),
        )
        return build_equation(label, format_expression(declaration, value))
    if (square := find_radicand(value)) is not None:
        label, value = label**2, square
    value = make_monic(normalize_factor_signs(declaration, value))
    in_sums, in_sample_means = (
        format_expression(declaration, value),
        format_expression(
            declaration, simplify_by_factoring(rewrite_sums_as_means(declaration, value))
        ),
    )
    if find_centred_sums(declaration) or count_nodes(in_sample_means) >= count_nodes(in_sums):
        return build_equation(label, min(in_sums, in_sample_means, key=count_nodes))
    if count_nodes(in_sums) > _MAX_CHAIN_NODES:
        return build_equation(label, in_sample_means)
    is_short = all(mean.args[0].is_Symbol for mean in in_sample_means.atoms(Mean))
    return (
        build_equation(label, in_sums, in_sample_means)
        if is_short
        else build_equation(label, in_sums)
    )


def _rewrite_root_in_means(declaration: Declaration, root: QuadraticRoot) -> QuadraticRoot:
    """Return `root` with its coefficients in means, if the sample size then cancels."""
    coefficients = [
        simplify_by_factoring(rewrite_sums_as_means(declaration, part) / declaration.sample_size)
        for part in root.args
    ]
    return (
        root
        if any(part.has(declaration.sample_size) for part in coefficients)
        else QuadraticRoot(*coefficients)
    )
