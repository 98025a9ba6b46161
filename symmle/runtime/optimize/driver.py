"""The solver's entry point, which runs the algorithms that the model's `SolverPlan` names."""

import numpy as np

from symmle.numerics.batch_operations import (
    Value,
    Vector,
    choose_tree,
    is_all_true,
    map_rows,
    take_rows,
    update_where,
    where,
)
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.start_argument import UserStart
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.kernel_names import KernelName
from symmle.runtime.objective.initial_values import compute_initial_point
from symmle.runtime.objective.problem import Problem
from symmle.runtime.objective.terms import Term
from symmle.runtime.optimize.active_constraints import select_constraint_rows
from symmle.runtime.optimize.log_barrier import apply_support_constraints
from symmle.runtime.optimize.multiprecision import refine_with_multiprecision
from symmle.runtime.optimize.multistart import (
    SearchStrategy,
    compute_merit,
    minimize_with_multistart,
)
from symmle.runtime.optimize.nonsmooth.coordinate_search import minimize_by_coordinate_search
from symmle.runtime.optimize.nonsmooth.grid_search import mark_boundary_status
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.order_statistics import (
    estimate_from_order_statistics,
    is_outside_bounds,
)
from symmle.runtime.optimize.status import BOUNDARY, OK, is_success
from symmle.runtime.optimize.tolerances import IMPROVEMENT_TOLERANCE


def minimize_with_plan(
    kernels: KernelRegistry,
    dataset: Dataset,
    problem: Problem,
    strategy: SearchStrategy,
    user_start: UserStart = None,
    use_order_statistics: bool = True,
) -> Optimum:
    """Return the best optimum of `problem`, whatever kinds of parameter the model has.

    Parameters
    ----------
    kernels, dataset
        The model, and the data from which the initial values are computed.
    strategy
        When to run multistart, and whether a finite limit can overrule an optimum.
    user_start
        One more start. It cannot make the result worse.
    use_order_statistics
        Whether the closed forms of the plan's `order_statistic_indices` minimise this objective.
    """
    if dataset.plan.order_statistic_indices and use_order_statistics and dataset.is_complete:
        optimum = _minimize_with_order_statistics(kernels, dataset, problem, strategy, user_start)
    else:
        optimum = _minimize_free_parameters(kernels, dataset, problem, strategy, user_start, {})
    return wrap_periodic_parameters(optimum, dataset) if dataset.plan.periodic_indices else optimum


def wrap_periodic_parameters(optimum: Optimum, dataset: Dataset) -> Optimum:
    """Return `optimum` with each periodic parameter reduced to its declared domain."""
    params = list(optimum.params)
    for i, (lower, upper) in dataset.metadata.periods.items():
        is_inside = (lower < params[i]) & (params[i] <= upper)
        params[i] = where(is_inside, params[i], lower + (params[i] - lower) % (upper - lower))
    return optimum._replace(params=params)


def _minimize_with_order_statistics(
    kernels: KernelRegistry,
    dataset: Dataset,
    problem: Problem,
    strategy: SearchStrategy,
    user_start: UserStart,
) -> Optimum:
    """Fix the order-statistic estimates, and optimise the other parameters.

    Such an estimate satisfies only the bound from which it was derived. A sample in which it
    violates another bound is solved again with every parameter free.
    """
    plan, estimates = dataset.plan, estimate_from_order_statistics(dataset)
    restricted = problem.replace_transform(problem.transform.fix_parameters(frozenset(estimates)))
    optimum = _minimize_free_parameters(
        kernels, dataset, restricted, strategy, user_start, estimates
    )
    if plan.has_kinks:
        optimum = mark_boundary_status(restricted, optimum, [*plan.order_statistic_indices])
    if not all(i in plan.kink_indices for i in estimates):
        optimum = optimum._replace(status=where(optimum.status == OK, BOUNDARY, optimum.status))

    def minimize_unrestricted(rows: Value) -> Optimum:
        start = user_start and {name: take_rows(value, rows) for name, value in user_start.items()}
        return _minimize_free_parameters(
            kernels, dataset.select_rows(rows), problem.select_samples(rows), strategy, start, {}
        )

    is_infeasible = is_outside_bounds(dataset, optimum.params, estimates)
    return update_where(optimum, is_infeasible & is_success(optimum.status), minimize_unrestricted)


def _minimize_free_parameters(
    kernels: KernelRegistry,
    dataset: Dataset,
    problem: Problem,
    strategy: SearchStrategy,
    user_start: UserStart,
    fixed_values: dict[int, Value],
) -> Optimum:
    """Optimise the parameters whose indices are not keys of `fixed_values`."""
    plan = dataset.plan
    start = _compute_start(kernels, dataset, problem, fixed_values)
    nonsmooth_indices = [i for i in plan.nonsmooth_indices if i not in fixed_values]

    def minimize_from(theta: Vector) -> Optimum:
        if plan.nonsmooth_indices and nonsmooth_indices:
            return _search_nonsmooth_rows(problem, theta, dataset, nonsmooth_indices)
        optimum = minimize_with_multistart(problem, theta, dataset.representative_sample, strategy)
        return refine_with_multiprecision(problem, optimum)

    optimum = minimize_from(start)
    if user_start:
        theta = [
            fixed_values.get(i, user_start.get(param.name, start[i]))
            for i, param in enumerate(dataset.metadata.params)
        ]
        candidate = minimize_from(_make_feasible(problem, theta, dataset))
        candidate_merit = compute_merit(candidate, strategy.accepts_limits)
        merit = compute_merit(optimum, strategy.accepts_limits)
        optimum = choose_tree(merit < candidate_merit - IMPROVEMENT_TOLERANCE, optimum, candidate)
    if (
        plan.uses_support_constraints
        and (not fixed_values or {*plan.barrier_indices} - {*fixed_values})
        and not nonsmooth_indices
        and not is_all_true(optimum.status == OK)
    ):
        return apply_support_constraints(problem, select_constraint_rows(dataset), start, optimum)
    return optimum


def _compute_start(
    kernels: KernelRegistry, dataset: Dataset, problem: Problem, fixed_values: dict[int, Value]
) -> list[Value]:
    """Return a feasible start that has the `fixed_values`."""
    sample, transform = dataset.representative_sample, problem.transform
    eliminated = (
        problem.elimination_term.kernel.eliminated_indices if problem.elimination_term else ()
    )
    start = compute_initial_point(dataset.metadata, dataset.plan, sample, eliminated)
    if fixed_values:
        start = [fixed_values.get(i, value) for i, value in enumerate(start)]
    start = _make_feasible(problem, start, dataset)
    if (
        len(problem.terms) > 1
        and kernels[KernelName.LIKELIHOOD].eliminated_indices
        and not sample.is_large
    ):
        # A sum of terms has no closed form, but the complete-data likelihood's is a close start.
        complete = Problem([Term(kernels[KernelName.LIKELIHOOD], sample)], transform, sample.n)
        solved = complete.replace_transform(transform).eliminate_parameters(start)
        return _make_feasible(problem, solved, dataset)
    return start


def _make_feasible(problem: Problem, theta: Vector, dataset: Dataset) -> list[Value]:
    """Return `theta`, broadcast to the batch and moved into the interior of the domain."""
    if dataset.is_batched:
        theta = [np.full(dataset.table.shape[0], value, float) for value in theta]
    if is_all_true(problem.transform.contains_point(theta)):
        return list(theta)
    return problem.transform.move_to_interior(theta)


def _search_nonsmooth_rows(
    problem: Problem, start: Vector, dataset: Dataset, indices: list[int]
) -> Optimum:
    """Run the coordinate search, which takes no batch, on each sample."""

    def search_row(row: Value) -> Optimum:
        sample = dataset.select_rows(row).representative_sample
        return minimize_by_coordinate_search(
            problem.select_samples(row), take_rows(start, row), sample, indices
        )

    return map_rows(search_row, range(len(start[0])) if dataset.is_batched else None)
