"""Selection of a model's `SolverPlan` from the results of the other analyses."""

from collections.abc import Collection

import sympy as sp

from symmle.compiler.analysis.concavity import has_proportional_hazards
from symmle.compiler.analysis.equivariance import analyze_equivariance
from symmle.compiler.analysis.multimodality_test import (
    detect_limit_directions,
    detect_multiple_optima,
)
from symmle.compiler.analysis.smoothness import (
    find_switching_functions,
    has_density_zero_at_observation,
)
from symmle.compiler.analysis.support import (
    find_barrier_parameters,
    find_order_statistic_estimates,
)
from symmle.compiler.kernels.likelihood import is_support_decided_by_extremes
from symmle.declaration.declaration import Declaration
from symmle.runtime.distribution.density import Density
from symmle.runtime.kernel import Kernel
from symmle.runtime.metadata import ModelMetadata
from symmle.runtime.optimize.limit_search import list_directions
from symmle.runtime.plan import Modality, ParameterRole, SolverPlan
from symmle.theory.regularity import analyze_regularity


def select_solver_plan(
    declaration: Declaration, metadata: ModelMetadata, density: Density | None, likelihood: Kernel
) -> SolverPlan:
    """Return the plan for a model. This may fit trial samples.

    Parameters
    ----------
    metadata, likelihood
        The model's compiled metadata, and its kernel for maximum likelihood.
    density
        The compiled density, or None unless the model has exactly one variable.
    """
    plan = _select_local_algorithms(declaration, metadata, density)
    # A declared prior may add optima to the message length, which shares this plan.
    if (
        not plan.nonsmooth_indices
        and has_proportional_hazards(declaration)
        and declaration.prior is None
    ):
        return plan._replace(modality=Modality.UNIMODAL, uses_global_search=False)
    modality = analyze_equivariance(declaration, density).modality
    if modality is not Modality.HIGHLY_MULTIMODAL and detect_multiple_optima(
        declaration, metadata, plan, density, likelihood
    ):
        modality = Modality.MULTIMODAL
    # Left truncation can give a unimodal likelihood a limit in any direction.
    directions = (
        tuple(list_directions(plan))
        if modality is Modality.UNIMODAL
        else detect_limit_directions(declaration, metadata, plan, density, likelihood)
    )
    return plan._replace(modality=modality, limit_directions=directions)


def _select_local_algorithms(
    declaration: Declaration, metadata: ModelMetadata, density: Density | None
) -> SolverPlan:
    """Return a plan with every field that can be chosen without running the solver."""
    params, equivariance = declaration.params, analyze_equivariance(declaration, density)

    def get_indices(selected: Collection[sp.Symbol]) -> tuple[int, ...]:
        return tuple(i for i, param in enumerate(params) if param in selected)

    kinks = analyze_regularity(declaration).nonsmooth_params if declaration.variables else ()
    switching_functions = find_switching_functions(declaration)
    change_points = [
        param
        for param in params
        if param not in kinks and any(function.has(param) for function in switching_functions)
    ]
    integers = [
        param for param, domain in zip(params, declaration.domains, strict=True) if domain.integer
    ]
    gap_params = [
        param
        for param, role in zip(params, equivariance.roles, strict=True)
        if role is ParameterRole.LOCATION and has_density_zero_at_observation(declaration, param)
    ]
    return SolverPlan(
        parameter_roles=tuple(equivariance.roles),
        has_heavy_tails=equivariance.has_heavy_tails,
        uses_start_rescaling=metadata.rescale_start is not None,
        gap_search_indices=get_indices(gap_params),
        order_statistic_indices=get_indices(find_order_statistic_estimates(declaration)),
        nonsmooth_indices=get_indices([*integers, *kinks, *change_points]),
        kink_indices=get_indices(kinks),
        change_point_indices=get_indices(change_points),
        uses_active_set=metadata.evaluate_switching_functions is not None,
        periodic_indices=tuple(metadata.periods),
        has_dependent_bounds=metadata.compute_bound_gradients is not None,
        has_parameter_dependent_support=is_support_decided_by_extremes(declaration),
        uses_support_constraints=metadata.compute_support_margins is not None,
        barrier_indices=get_indices(find_barrier_parameters(declaration)),
    )
