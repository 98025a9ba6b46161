"""Estimates that are order statistics: at a support boundary or a kink, the score is not zero."""

from collections.abc import Iterator
from functools import lru_cache

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.equations.elimination import Substitution
from symmle.algebra.equations.roots import solve_by_inversion
from symmle.algebra.reductions import Median, Reduction
from symmle.algebra.simplification.linear_combinations import to_linear_combination
from symmle.declaration.declaration import Declaration
from symmle.steps import Equation, Hat, Step, build_equation, build_step
from symmle.theory.density import derive_log_density
from symmle.theory.likelihood import differentiate_log_likelihood
from symmle.theory.notation import format_expression
from symmle.theory.regularity import SupportEndpoint, analyze_regularity, find_dependent_endpoints
from symmle.theory.solving.constraints import find_violable_constraints, list_constraints
from symmle.theory.statistic_signs import prove_observation_sign, prove_statistic_sign


@lru_cache(maxsize=256)
def find_boundary_estimates(declaration: Declaration) -> Substitution:
    """Return the estimates at which an endpoint of the support meets the data.

    That is the maximum if the likelihood increases as the endpoint moves inward.
    """
    endpoints = find_dependent_endpoints(declaration)
    if any(
        endpoint.position.has(sp.Piecewise, *declaration.data_symbols) for endpoint in endpoints
    ):
        return {}
    estimates: Substitution = {}
    for param in analyze_regularity(declaration).support_params:
        dependent_endpoints = [
            endpoint for endpoint in endpoints if param in endpoint.position.free_symbols
        ]
        if all(endpoint.position.free_symbols == {param} for endpoint in dependent_endpoints):
            value = _solve_single_boundary_parameter(declaration, param, dependent_endpoints)
            estimates |= (
                {} if value is None else {param: _clip_to_domain(declaration, param, value)}
            )
    return estimates or _solve_boundary_parameter_pair(declaration, endpoints)


@lru_cache(maxsize=256)
def find_median_estimates(declaration: Declaration) -> Substitution:
    """Return the estimates that minimise a sum of equally weighted absolute deviations.

    Each is a median. For an even sample, that is the midpoint of the minimisers inside the domain.
    """
    estimates = {
        param: Median(_clip_to_domain(declaration, param, centre))
        for param in analyze_regularity(declaration).nonsmooth_params
        if param
        not in analyze_regularity(declaration).support_params
        + analyze_regularity(declaration).integer_params
        for centre in _find_centres(declaration, param)
    }
    return drop_infeasible(declaration, estimates)


def drop_infeasible(declaration: Declaration, estimates: Substitution) -> Substitution:
    """Return `estimates` without those that may violate a bound that depends on another symbol."""
    coupling = [c for c in list_constraints(declaration) if not c.bound.is_number]
    slacks = sp.Tuple(
        *(c.slack for c in find_violable_constraints(declaration, estimates, coupling))
    )
    feasible = {param: value for param, value in estimates.items() if not slacks.has(param)}
    return estimates if feasible == estimates else drop_infeasible(declaration, feasible)


def _solve_single_boundary_parameter(
    declaration: Declaration, param: sp.Symbol, endpoints: list[SupportEndpoint]
) -> sp.Expr | None:
    """Return the estimate of `param`, the only parameter in `endpoints`, or None."""
    limits: dict[int, list[sp.Expr]] = {1: [], -1: []}
    for endpoint in endpoints:
        rate = declaration.region.estimate_sign(endpoint.position.diff(param))
        limit = solve_by_inversion(endpoint.position, endpoint.extreme, param, declaration.region)
        if rate is None or limit is None:
            return None
        direction = rate * endpoint.inward_sign
        if param in analyze_regularity(declaration).integer_params and not (
            declaration.is_discrete and _is_integer_valued(limit)
        ):
            if _is_open(declaration, endpoint):  # The integer must differ from the limit.
                limit = sp.ceiling(limit) - 1 if direction == 1 else sp.floor(limit) + 1
            else:
                limit = sp.floor(limit) if direction == 1 else sp.ceiling(limit)
        limits[direction].append(limit)
    highest, lowest = sp.Min(*limits[1]), sp.Max(*limits[-1])
    score = derive_log_density(declaration).diff(param)
    if score == 0:
        return (lowest + highest) / 2 if all(limits.values()) and not param.is_integer else None
    score_sign = declaration.region.estimate_sign(score)
    if score_sign is None or not limits[score_sign]:
        return None
    return highest if score_sign == 1 else lowest


def _solve_boundary_parameter_pair(
    declaration: Declaration, endpoints: list[SupportEndpoint]
) -> Substitution:
    """Return the estimates if two endpoints are linear in two parameters, such as m ± w."""
    params = analyze_regularity(declaration).support_params
    if not len(endpoints) == len(params) == 2:
        return {}
    positions = sp.Matrix([endpoint.position for endpoint in endpoints])
    jacobian = positions.jacobian(params)
    if jacobian.free_symbols or jacobian.det() == 0:
        return {}
    if analyze_regularity(declaration).integer_params and abs(jacobian.det()) != 1:
        return {}
    inverse = jacobian.inv()
    scores = (
        sp.Matrix([[derive_log_density(declaration).diff(param) for param in params]]) * inverse
    )
    if any(
        declaration.region.estimate_sign(score) != endpoint.inward_sign
        for score, endpoint in zip(scores, endpoints, strict=True)
    ):
        return {}
    offset = positions.xreplace(dict.fromkeys(params, sp.S.Zero))
    values = inverse * (sp.Matrix([endpoint.extreme for endpoint in endpoints]) - offset)
    estimates = dict(zip(params, values, strict=True))
    return (
        estimates
        if all(_clip_to_domain(declaration, p, value) == value for p, value in estimates.items())
        else {}
    )


def _find_centres(declaration: Declaration, param: sp.Symbol) -> Iterator[sp.Expr]:
    """Yield c(x) if the log-density depends on `param` only by a term -w |param - c|, w > 0."""
    terms = to_linear_combination(derive_log_density(declaration), [param])
    terms.pop(sp.S.One, None)
    if len(terms) != 1:
        return
    [(distance, weight)] = terms.items()
    if (
        not isinstance(distance, sp.Abs)
        or weight.has(*declaration.data_symbols)
        or declaration.region.estimate_sign(weight) != -1
    ):
        return
    [deviation] = distance.args
    centre = solve_by_inversion(deviation, sp.S.Zero, param, declaration.region)
    if centre is None or deviation.diff(param).has(*declaration.data_symbols):
        return
    for x in declaration.variables:
        if centre.free_symbols == {x} and declaration.region.estimate_sign(centre.diff(x)):
            yield centre


def _is_open(declaration: Declaration, endpoint: SupportEndpoint) -> bool:
    support = dict(declaration.variables_with_supports)[endpoint.extreme.args[0]]
    return support.lower_open if endpoint.inward_sign == 1 else support.upper_open


def _is_integer_valued(limit: sp.Expr) -> bool:
    return bool(limit.replace(Reduction, lambda _: sp.Dummy(integer=True)).is_integer)


def _clip_to_domain(declaration: Declaration, param: sp.Symbol, value: sp.Expr) -> sp.Expr:
    """Return `value`, clipped at each constant bound of `param` that the data could exceed."""
    domain: Domain = declaration.domains[declaration.params.index(param)]
    observation_value = value.replace(Reduction, lambda x: x)
    for bound, direction, clamp in (domain.lower, 1, sp.Max), (domain.upper, -1, sp.Min):
        if (
            bound.is_number
            and bound.is_finite
            and prove_observation_sign(declaration, direction * (observation_value - bound)) != 1
        ):
            value = clamp(value, bound)
    return value


def build_order_statistic_steps(
    declaration: Declaration, estimates: Substitution
) -> Iterator[Step]:
    """Yield the reasoning for each irregular parameter, whether or not it is in `estimates`."""

    def format_estimates(values: Substitution) -> list[Equation]:
        return [
            build_equation(Hat(param), value)
            for param, value in values.items()
            if param in estimates
        ]

    def list_unsolved(params: tuple[sp.Symbol, ...]) -> tuple[sp.Symbol, ...]:
        return tuple(param for param in params if param not in estimates)

    ell = declaration.create_fresh_symbol("ell")
    if boundary_equations := format_estimates(find_boundary_estimates(declaration)):
        scores = {
            param: differentiate_log_likelihood(declaration, param)
            for param in find_boundary_estimates(declaration)
            if param in estimates
        }
        if any(scores.values()):
            is_proved = all(prove_statistic_sign(declaration, score) for score in scores.values())
            yield build_step(
                "The likelihood only grows as the support closes in on the data, so no derivative "
                "in {params} marks its maximum."
                + ("" if is_proved else " This was checked at test points, not proved."),
                *(
                    build_equation(sp.Derivative(ell, p), format_expression(declaration, s))
                    for p, s in scores.items()
                ),
                params=tuple(scores),
            )
            yield build_step(
                "It drops to zero once an observation is left outside, so", *boundary_equations
            )
        else:
            yield build_step(
                "The likelihood is the same wherever the support holds all the data. Every such "
                "value is a maximum, and the estimate is the middle one.",
                *boundary_equations,
            )
    if median_equations := format_estimates(find_median_estimates(declaration)):
        yield build_step(
            "A sum of distances has a corner at each observation. Between them its slope is "
            "proportional to the number of observations below less the number above, so it is "
            "least at the median.",
            *median_equations,
        )
    if params := list_unsolved(analyze_regularity(declaration).integer_params):
        yield build_step(
            "There is no derivative in an integer, so the maximum over {params} is found by "
            "comparing the values of the profile likelihood.",
            params=params,
        )
    if params := list_unsolved(analyze_regularity(declaration).nonsmooth_params):
        yield build_step(
            "The derivative in {params} is not defined at the observations, so the optimum may be "
            "at one of them, and is found by comparing values.",
            params=params,
        )
    if params := tuple(
        p for p in list_unsolved(analyze_regularity(declaration).support_params) if not p.is_integer
    ):
        yield build_step(
            "The support depends on {params}, so only values at which it holds all the data count.",
            params=params,
        )
