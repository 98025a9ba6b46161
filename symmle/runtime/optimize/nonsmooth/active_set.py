"""An active-set method for kinks that depend on several parameters, as in quantile regression.

At a *vertex*, as many switching functions are zero as there are parameters in them. The optimum is
often a vertex, so the search moves between vertices along edges, as the simplex method does.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from symmle.numerics.array_types import FloatArray
from symmle.numerics.batch_operations import Vector
from symmle.runtime.data.sample import Sample
from symmle.runtime.objective.problem import Problem
from symmle.runtime.optimize.local_minimizer import minimize_and_classify
from symmle.runtime.optimize.multistart import SearchStrategy, minimize_with_multistart
from symmle.runtime.optimize.nonsmooth.grid_search import (
    MAX_GRID_ITERATIONS,
    compute_grid_merit,
    compute_tie_tolerance,
)
from symmle.runtime.optimize.nonsmooth.switching_functions import RANK_TOLERANCE, SwitchingFunctions
from symmle.runtime.optimize.optimum import Optimum
from symmle.runtime.optimize.status import UNIDENTIFIABLE, is_failure, is_success
from symmle.runtime.plan import Modality

_BREAKPOINT_LEVELS = np.linspace(0.05, 0.95, 12)
"""The quantiles of its breakpoints at which a parameter starts."""
_LINEARIZATION_COUNT = 3
"""Newton steps on the switching functions. One is exact if they are linear."""
_RANDOM_START_COUNT, _RETAINED_START_COUNT = 48, 4
"""Random starts are minimised as one batch. Only the best begin a serial vertex search."""
_SIMPLEX_SIZES = np.maximum(3.0 ** -np.arange(60), 1e-3)
"""The sizes of successive Nelder-Mead restarts, in units of the search basis."""
_MAX_RESTART_STALL_COUNT = 3
"""The restarts end after this many in a row have made no progress."""
_SIMPLEX_TOLERANCE = 1e-9
"""Nelder-Mead's tolerance in the step and the value. A vertex search then adds the last digits."""
_MAX_SMOOTH_ITERATIONS = 40
"""Limits the final Newton iteration, which cannot converge if the optimum is on a kink."""
_STALLS_PER_PARAMETER = 8
"""Limits the bases that are tried at a degenerate vertex, to prevent cycling."""
_TIE_BREAKING_NOISE = 1e-9
"""Added to distances, so that repeated visits to a degenerate vertex choose different bases."""
_INDEPENDENCE_TOLERANCE = 1e-6
"""A unit normal with a smaller component outside the active normals' span is dependent."""
_ZERO_TOLERANCE, _ROUNDING_TOLERANCE = 1e-9, 1e-14
"""A constraint is zero below these fractions of its typical size and of the size of its terms."""
_NULL_STEP, _FLATNESS_FACTOR = 0.01, 1e3
"""The objective is flat if this step along a null axis changes it by so many tie tolerances."""
_NULL_COMPONENT_TOLERANCE = 1e-6
"""A parameter with a smaller relative component in a flat direction is identifiable."""


class Vertex(NamedTuple):
    theta: FloatArray
    edges: FloatArray
    """As columns, the steps that change one active constraint by 1 and keep the others at 0."""
    is_degenerate: bool
    """More constraints are zero than the vertex needs, so another basis has other edges."""


def minimize_by_active_set(
    problem: Problem,
    start: Vector,
    indices: list[int],
    sample: Sample,
    breakpoints: Mapping[int, FloatArray],
) -> Optimum:
    """Return the minimum, for one sample, over the parameters that share kinks.

    Parameters
    ----------
    problem, start
        The objective, in which the parameters in `indices` are fixed, and an initial point.
    indices
        The parameters on which the switching functions depend.
    breakpoints
        For those of them that also have kinks that depend on no other parameter, these kinks.
    """
    switches = SwitchingFunctions(problem, sample, indices)
    released = problem.restore_free_parameters(indices)
    starts = [*_generate_least_squares_starts(switches, np.array(start, float), breakpoints)]
    if not problem.plan.has_kinks:  # With no kink in the variable, the objective is mostly smooth.
        interior = released.transform.move_to_interior(start)
        strategy = SearchStrategy(Modality.HIGHLY_MULTIMODAL)
        smooth = minimize_with_multistart(released, interior, sample, strategy)
        starts += [np.array(smooth.theta, float), *_find_random_starts(switches, starts[0])]
    vertices = (_search_vertices(switches, point) for point in starts)
    theta = min(vertices, key=switches.evaluate_objective)
    best = _check_null_directions(switches, minimize_and_classify(problem, [*theta]))
    if best.status == UNIDENTIFIABLE:
        return best
    best = _refine_with_restarts(switches, best, theta)
    smooth = minimize_and_classify(released, best.theta, _MAX_SMOOTH_ITERATIONS)
    max_merit = compute_grid_merit(best) + compute_tie_tolerance(problem, best.value)
    return smooth if compute_grid_merit(smooth) <= max_merit else best


def _generate_least_squares_starts(
    switches: SwitchingFunctions, start: FloatArray, breakpoints: Mapping[int, FloatArray]
) -> Iterator[FloatArray]:
    """Yield `start`, and least-squares zeros of the switching functions.

    The parameters that have `breakpoints` are held at a Latin hypercube of their quantiles.
    """
    yield start
    transform = switches.problem.restore_free_parameters(switches.indices).transform
    is_free = np.array([i not in breakpoints for i in switches.indices])
    rng = np.random.default_rng(0)
    quantiles = {
        i: rng.permutation(np.quantile(values, _BREAKPOINT_LEVELS))
        for i, values in breakpoints.items()
    }
    for k in range(len(_BREAKPOINT_LEVELS) if breakpoints else 1):
        theta = np.array([quantiles[i][k] if i in quantiles else t for i, t in enumerate(start)])
        for _ in range(_LINEARIZATION_COUNT):
            residuals = np.nan_to_num(switches.evaluate_switches(theta), posinf=0.0, neginf=0.0)
            jacobian = switches.compute_jacobian(theta)[: len(residuals)] * is_free
            norms = np.linalg.norm(jacobian, axis=0) + 1e-300
            solution = np.linalg.lstsq(jacobian / norms, residuals, RANK_TOLERANCE)[0]
            theta = switches.apply_step(theta, -solution / norms)
        yield np.array(transform.move_to_interior([*theta]), float)


def _find_random_starts(switches: SwitchingFunctions, start: FloatArray) -> FloatArray:
    """Return, as rows, the best minima from random points at which a switching function is zero."""
    rng, problem = (
        np.random.default_rng(0),
        switches.problem.restore_free_parameters(switches.indices),
    )
    values, (axes, is_null) = switches.evaluate_switches(start), switches.compute_basis(start)
    rows = rng.integers(len(values), size=_RANDOM_START_COUNT)
    normals = (switches.compute_jacobian(start)[rows] @ axes * ~is_null).T
    steps = rng.normal(size=normals.shape) * ~is_null[:, None]
    steps -= normals * (values[rows] + (normals * steps).sum(0)) / (normals**2).sum(0)
    points = problem.transform.move_to_interior([*switches.apply_step(start, axes @ steps)])
    optima = minimize_and_classify(problem, points, MAX_GRID_ITERATIONS)
    return np.transpose(optima.theta)[np.argsort(optima.value)[:_RETAINED_START_COUNT]]


def _refine_with_restarts(
    switches: SwitchingFunctions, best: Optimum, theta: FloatArray
) -> Optimum:
    """Alternate Nelder-Mead and the vertex search, from `best`, or from `theta` if that failed."""
    problem, rng, stall_count = switches.problem, np.random.default_rng(0), 0
    for size in _SIMPLEX_SIZES:
        theta = np.array(best.theta if is_success(best.status) else theta, float)
        theta = _search_vertices(switches, _minimize_nelder_mead(switches, theta, size, rng))
        candidate = minimize_and_classify(problem, [*theta])
        decrease = compute_grid_merit(best) - compute_grid_merit(candidate)
        if decrease > compute_tie_tolerance(problem, candidate.value):
            best, stall_count = candidate, 0
        elif (stall_count := stall_count + 1) == _MAX_RESTART_STALL_COUNT:
            break
    return best


def _search_vertices(switches: SwitchingFunctions, start: FloatArray) -> FloatArray:
    """Descend along edges from the vertex nearest `start`. Return `start` if that is better."""
    rng, problem = np.random.default_rng(0), switches.problem
    theta = best = start = np.array(problem.eliminate_parameters([*start]), float)
    basis = switches.compute_basis(start)
    axes, best_value, stall_count = basis.axes[:, ~basis.is_null], np.inf, 0
    while axes.size and stall_count < _STALLS_PER_PARAMETER * len(axes):
        vertex = _find_nearest_vertex(switches, theta, axes, rng)
        value = switches.evaluate_objective(vertex.theta)
        if not value < np.inf:
            break
        tolerance = compute_tie_tolerance(problem, value)
        stall_count = 0 if value < best_value - tolerance else stall_count + 1
        if value <= best_value + tolerance:
            best, best_value = vertex.theta, value
        steps = _list_edge_steps(switches, vertex)
        if not steps.size:
            break
        values = switches.evaluate_objective(switches.apply_step(vertex.theta, steps))
        if values.min() < value - tolerance:
            theta = switches.apply_step(vertex.theta, steps[:, values.argmin()])
        elif not vertex.is_degenerate:
            flat_steps = steps[:, values <= value + tolerance]
            center = _find_face_center(switches, vertex, flat_steps, best_value + tolerance)
            best = best if center is None else center
            break
    max_value = switches.evaluate_objective(start) + compute_tie_tolerance(problem, best_value)
    return best if best_value <= max_value < np.inf else start


def _find_face_center(
    switches: SwitchingFunctions, vertex: Vertex, flat_steps: FloatArray, max_value: float
) -> FloatArray | None:
    """Return a central point of a flat optimal face, like an even median's midpoint, or None."""
    if flat_steps.size:
        for step in flat_steps.sum(axis=1) / 2, flat_steps.mean(axis=1) / 2:
            center = switches.apply_step(vertex.theta, step)
            if switches.evaluate_objective(center) <= max_value:
                return center
    return None


def _find_nearest_vertex(
    switches: SwitchingFunctions, theta: FloatArray, axes: FloatArray, rng: np.random.Generator
) -> Vertex:
    """Return the vertex of the linearly independent constraints that are nearest to `theta`."""
    jacobian = switches.compute_jacobian(theta) @ axes
    norms = np.linalg.norm(jacobian, axis=1)
    normals = jacobian / norms[:, None]
    distances = abs(switches.evaluate_constraints(theta)) / norms
    distances += _TIE_BREAKING_NOISE * rng.random(len(norms))
    active = []
    for _ in axes.T:  # Gram-Schmidt, with the nearest constraint as the pivot.
        is_independent = np.linalg.norm(normals, axis=1) > _INDEPENDENCE_TOLERANCE
        row = np.argmin(np.where(is_independent & np.isfinite(distances), distances, np.inf))
        active.append(row)
        pivot = normals[row] / np.linalg.norm(normals[row])
        normals = normals - np.outer(normals @ pivot, pivot)
    for _ in range(_LINEARIZATION_COUNT):
        edges = axes @ np.linalg.pinv(switches.compute_jacobian(theta)[active] @ axes)
        theta = switches.apply_step(theta, -edges @ switches.evaluate_constraints(theta)[active])
    bounds = switches.problem.transform.get_bounds([*theta])
    first_bound_row = len(norms) - len(switches.finite_bounds)
    for bound_row, (i, side) in enumerate(switches.finite_bounds, first_bound_row):
        if bound_row in active:
            theta[i] = bounds[i][side]
    zero_count = np.sum(abs(switches.evaluate_constraints(theta)) < _ZERO_TOLERANCE * norms)
    return Vertex(theta, edges, bool(zero_count > len(active)))


def _list_edge_steps(switches: SwitchingFunctions, vertex: Vertex) -> FloatArray:
    """Return, as columns, steps along each edge to the 1st, 2nd, 4th, ... constraint it meets."""
    theta, edges, _ = vertex
    values, jacobian = switches.evaluate_constraints(theta), switches.compute_jacobian(theta)
    rounding_errors = _ROUNDING_TOLERANCE * abs(jacobian) @ abs(theta[switches.indices])
    is_inactive = abs(values) > _ZERO_TOLERANCE * np.median(abs(values)) + rounding_errors
    steps = [edges[:, :0]]
    for edge in (*edges.T, *-edges.T):
        slopes = jacobian @ edge
        lengths = -values / slopes
        lengths = np.sort(lengths[is_inactive & (abs(slopes) > RANK_TOLERANCE) & (lengths > 0)])
        steps.append(np.outer(edge, lengths[2 ** np.arange(len(lengths).bit_length()) - 1]))
    return np.hstack(steps)


def _minimize_nelder_mead(
    switches: SwitchingFunctions, theta: FloatArray, size: float, rng: np.random.Generator
) -> FloatArray:
    """Return the Nelder-Mead minimum from a random simplex of this `size` around `theta`.

    This finds optima that are not vertices, and moves the smooth parameters at the same time.
    """
    from scipy.optimize import minimize

    problem, transform = switches.problem, switches.problem.transform
    eliminated = (
        problem.elimination_term.kernel.eliminated_indices if problem.elimination_term else ()
    )
    smooth = [i for i in range(len(theta)) if i not in {*transform.fixed_indices, *eliminated}]
    smooth_axes = np.diag(np.where(switches.is_bounded, 1.0, switches.length_scales))[:, smooth]
    axes = switches.compute_basis(theta).axes

    def to_point(step: FloatArray) -> FloatArray:
        kink_step, smooth_step = step[: len(axes)], step[len(axes) :]
        point = transform.apply_step([*theta], [*smooth_axes @ smooth_step]) if smooth else theta
        return switches.apply_step(np.array(point), axes @ kink_step)

    dimension = len(axes) + len(smooth)
    simplex = np.vstack([np.zeros(dimension), size * rng.normal(size=(dimension, dimension))])
    result = minimize(
        lambda step: switches.evaluate_objective(to_point(step)),
        simplex[0],
        method="Nelder-Mead",
        tol=_SIMPLEX_TOLERANCE,
        options={"initial_simplex": simplex, "adaptive": dimension > 1},
    )
    return to_point(result.x)


def _check_null_directions(switches: SwitchingFunctions, best: Optimum) -> Optimum:
    """Return `best`, as UNIDENTIFIABLE if the objective is flat along a null axis.

    Collinear covariates give such an axis.
    """
    if is_failure(best.status):
        return best
    theta = np.array(best.theta, float)
    axes, is_null = switches.compute_basis(theta)
    norms = np.linalg.norm(switches.compute_jacobian(theta), axis=0) + 1e-300
    tolerance = _FLATNESS_FACTOR * compute_tie_tolerance(switches.problem, best.value)
    for axis in axes[:, is_null].T:
        points = switches.apply_step(theta, _NULL_STEP * np.outer(axis, [1, -1]))
        if np.any(abs(switches.evaluate_objective(points) - best.value) < tolerance):
            components, direction = abs(axis) * norms, np.zeros(len(theta))
            direction[switches.indices] = components > _NULL_COMPONENT_TOLERANCE * components.max()
            return best._replace(status=UNIDENTIFIABLE, divergence_direction=[*direction])
    return best
