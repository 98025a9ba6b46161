"""The local model of an objective at a point where inequality constraints are active.

A constraint is a margin m(θ) ≥ 0: the distance from an observation to an endpoint of the support,
or from a parameter to a bound of its domain. Arrays here have the sample as their first axis.
"""

from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import BoolArray, FloatArray, IndexArray
from symmle.numerics.batch_operations import EPSILON, Value, Vector, stack_entries
from symmle.runtime.data.dataset import Dataset
from symmle.runtime.data.sample import Sample
from symmle.runtime.kernel_names import KernelName
from symmle.runtime.objective.problem import Problem

_ACTIVE_DISTANCE = 1e-3
"""A constraint is active within this distance, in units that change the objective by about 1."""
_RANK_TOLERANCE = 1e-9
"""Smaller components of unit normals, and smaller scaled multipliers, are rounding error."""
_CURVATURE_TOLERANCE = 1e-13
"""Relatively smaller eigenvalues of the reduced Hessian belong to the constrained directions."""


class ActiveSet(NamedTuple):
    """With d parameters there are d slots for constraints. An unused slot contains zeros."""

    indices: IndexArray
    """The index of each constraint, and -1 in an unused slot."""
    gradient: FloatArray
    """The gradient of the objective."""
    hessian: FloatArray
    """The Hessian of the Lagrangian."""
    margins: FloatArray
    rounding_errors: FloatArray
    """The absolute rounding error of each margin."""
    multipliers: FloatArray
    is_support: BoolArray
    """Whether the constraint is an endpoint of the support, and not a parameter's bound."""
    directions: FloatArray
    """Column j is the change of the parameters that increases margin j alone by 1."""
    tangents: FloatArray
    """Its columns span the subspace that keeps every active margin constant."""
    covariance: FloatArray
    """The inverse of `hessian` on that subspace."""
    scales: FloatArray
    """For each parameter, a change that changes the objective by about 1."""


class Constraints(NamedTuple):
    """Every constraint at one point. The leading axes are (sample, constraint)."""

    margins: FloatArray
    gradients: FloatArray
    hessians: FloatArray
    is_support: BoolArray
    spreads: FloatArray
    """The range of the margin over the observations."""


def select_constraint_rows(dataset: Dataset) -> Sample:
    """Return the uncensored observations that an endpoint of the support can meet."""
    exact = next(
        (part for name, part, _ in dataset.components if name == KernelName.LIKELIHOOD),
        dataset.representative_sample,
    )
    if dataset.plan.has_parameter_dependent_support:
        return Sample([np.stack(exact.compute_extremes(), axis=-1)])
    return exact


def find_active_set(
    problem: Problem, rows: Sample, theta: Vector, previous: ActiveSet | None = None
) -> ActiveSet:
    """Return the linearisation of the constraints that are active at `theta`.

    Parameters
    ----------
    problem
        The objective. Parameters that its transform fixes are held constant.
    rows
        The observations whose margins count, from `select_constraint_rows`.
    theta
        One array per parameter, with an entry for each sample.
    previous
        Its constraints stay active, although a step along a curved one has left it.
    """
    gradient, hessian = _evaluate_objective_derivatives(problem, theta)
    constraints = _evaluate_constraints(problem, rows, theta)
    scales = _compute_parameter_scales(problem, gradient, hessian, constraints)
    term_sizes = abs(constraints.gradients * np.transpose(theta)[:, None]).sum(axis=2)
    rounding_errors = 4 * EPSILON * term_sizes
    normals = constraints.gradients * scales[:, None]
    norms = np.linalg.norm(normals, axis=2)
    normals = np.nan_to_num(normals / norms[..., None])
    distances = (constraints.margins - 4 * rounding_errors) / norms
    if previous is not None:
        retained = np.nonzero(previous.indices >= 0)[0], previous.indices[previous.indices >= 0]
        distances[retained] = np.minimum(distances[retained], 0.0)
    indices, is_active = _choose_independent(normals, distances)

    def gather_active(values: Value) -> Value:
        selected = values[np.arange(len(indices))[:, None], indices]
        return np.where(is_active.T, selected.T, 0).T

    while True:
        active_normals = gather_active(normals)
        inverse = np.linalg.pinv(active_normals, _RANK_TOLERANCE)
        directions = scales[..., None] * inverse * gather_active(1 / norms)[:, None]
        multipliers = np.einsum("si,sij->sj", gradient, directions)
        # A satisfied constraint with a negative multiplier is released, the most negative first.
        is_satisfied = gather_active(distances) > -_ACTIVE_DISTANCE
        scaled = np.where(is_satisfied, multipliers * gather_active(norms), 0.0)
        is_released = (scaled < -_RANK_TOLERANCE) & (scaled == scaled.min(axis=1, keepdims=True))
        if not is_released.any():
            break
        is_active = is_active & ~is_released
    hessian = hessian - np.einsum("sj,sjab->sab", multipliers, gather_active(constraints.hessians))
    projector = np.eye(len(theta)) - inverse @ active_normals
    tangents = scales[..., None] * np.where(abs(projector) > _RANK_TOLERANCE, projector, 0.0)
    reduced_hessian = np.nan_to_num(tangents.mT @ hessian @ tangents)
    reduced_inverse = np.linalg.pinv(reduced_hessian, _CURVATURE_TOLERANCE, hermitian=True)
    return ActiveSet(
        indices=np.where(is_active, indices, -1),
        gradient=gradient,
        hessian=hessian,
        margins=gather_active(constraints.margins),
        rounding_errors=gather_active(rounding_errors),
        multipliers=multipliers,
        is_support=gather_active(constraints.is_support).astype(bool),
        directions=directions,
        tangents=tangents,
        covariance=tangents @ reduced_inverse @ tangents.mT,
        scales=scales,
    )


def stack_finite_entries(entries: Value, shape: tuple[int, ...]) -> FloatArray:
    """Return `stack_entries(entries, shape)`, with 0 for each infinite or undefined value."""
    stacked: FloatArray = np.nan_to_num(stack_entries(entries, shape), posinf=0, neginf=0)
    return stacked


def _evaluate_objective_derivatives(
    problem: Problem, theta: Vector
) -> tuple[FloatArray, FloatArray]:
    """Return the gradient and the Hessian. An integer parameter's slope is a unit difference."""
    _, gradient_entries, hessian_entries, _ = problem.evaluate_derivatives(theta)
    shape = (len(theta[0]),)
    gradient = stack_finite_entries(gradient_entries, shape)
    for i, parameter in enumerate(problem.transform.metadata.params):
        if parameter.integer:
            gradient[:, i] = _compute_unit_difference(problem, theta, i)
    return gradient, stack_finite_entries(hessian_entries, shape)


def _compute_unit_difference(problem: Problem, theta: Vector, index: int) -> FloatArray:
    """Return the slope in integer parameter `index`, on a side where the objective is finite."""
    fixed = problem.fix_parameters(range(len(theta)))
    below, value, above = (
        fixed.evaluate_objective([*theta[:index], theta[index] + step, *theta[index + 1 :]])
        for step in (-1, 0, 1)
    )
    return stack_finite_entries(np.where(above < np.inf, above - value, value - below), value.shape)


def _evaluate_constraints(problem: Problem, rows: Sample, theta: Vector) -> Constraints:
    """Return the support's constraints for each of `rows`, followed by the domain's."""
    metadata, parameters = problem.transform.metadata, [t[:, None] for t in theta]
    assert metadata.compute_support_margins is not None
    columns = [np.asarray(column, float) for column in rows.columns]
    groups = []
    for is_support, constraints in (
        (True, metadata.compute_support_margins(parameters, *columns)),
        (False, metadata.compute_domain_margins(parameters)),
    ):
        shape = len(theta[0]), rows.shape[-1] if is_support else 1
        for constraint in constraints:
            margin, gradient, hessian = (stack_finite_entries(part, shape) for part in constraint)
            spread = np.broadcast_to(np.ptp(margin, axis=1, keepdims=True), shape)
            groups.append((margin, gradient, hessian, np.full(shape, is_support), spread))
    return Constraints(*(np.concatenate(parts, axis=1) for parts in zip(*groups, strict=True)))


def _compute_parameter_scales(
    problem: Problem, gradient: FloatArray, hessian: FloatArray, constraints: Constraints
) -> FloatArray:
    """Return, for each parameter, a change that changes the objective by about 1, or 0 if fixed."""
    # An endpoint that moves by 1/n of the data's range passes about one observation.
    spreads = constraints.spreads
    rates = np.where(spreads > 0, np.reshape(problem.n, (-1, 1)) / spreads, 0.0)
    inverse_scales = abs(gradient) + np.sqrt(abs(np.diagonal(hessian, 0, 1, 2)))
    inverse_scales += (abs(constraints.gradients) * rates[..., None]).max(axis=1)
    scales = np.where(inverse_scales > 0, 1 / inverse_scales, 0.0)
    scales[:, [*problem.transform.fixed_indices]] = 0.0
    return scales


def _choose_independent(normals: FloatArray, distances: FloatArray) -> tuple[IndexArray, BoolArray]:
    """Return, by sample and slot, the nearest independent constraints and which are active."""
    samples, indices, is_active = np.arange(len(normals)), [], []
    for _ in range(normals.shape[2]):  # Gram-Schmidt, with the nearest constraint as the pivot.
        norms = np.linalg.norm(normals, axis=2)
        is_candidate = (norms > _RANK_TOLERANCE) & (distances < _ACTIVE_DISTANCE)
        indices.append(index := np.where(is_candidate, distances, np.inf).argmin(axis=1))
        is_active.append(is_candidate[samples, index])
        pivot = np.nan_to_num(normals[samples, index] / norms[samples, index, None])
        normals = normals - (normals @ pivot[..., None]) * pivot[:, None]
    return np.transpose(indices), np.transpose(is_active)
