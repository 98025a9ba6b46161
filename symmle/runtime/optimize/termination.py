"""When Newton's method stops, and what its last iterate says if it did not converge.

`has_converged` is the convergence test. Every function takes one sample or a batch.
"""

import numpy as np

from symmle.numerics.batch_operations import Value, logical_not, minimum, where
from symmle.numerics.linear_algebra import MIN_DIAGONAL, factorize_ldl, invert_ldl
from symmle.runtime.objective.problem import NewtonIterate, Problem
from symmle.runtime.optimize.status import DIVERGES, OK, UNBOUNDED, UNDEFINED, UNIDENTIFIABLE
from symmle.runtime.optimize.tolerances import (
    CONFOUNDED_PIVOT_FRACTION,
    DECREMENT_EPSILONS,
    EXACT_DECREMENT_EXPONENT,
    FINITE_LIMIT_DECREMENT,
    FINITE_LIMIT_DECREMENT_PER_OBSERVATION,
    FLAT_DECREMENT,
    MAX_NOISE_DECREMENT,
    MAX_STALL_COUNT,
    MIN_TRUST_RADIUS,
    MOVING_DECREMENT_FRACTION,
    MOVING_RELATIVE_STEP,
    MOVING_STEP_FRACTION,
    NOISE_DECREMENT,
    NOISE_EPSILONS,
    NOISE_STEP_NORM,
    QUADRATIC_RATE,
    ROUNDING_NOISE_FACTOR,
    SQUARED_STEP_EPSILONS,
    STALL_DECREMENT,
    STALL_RATE,
    STATIONARY_STEP_NORM,
    VALUE_EPSILONS,
    WELL_CONDITIONED_FACTOR,
)


def has_converged(problem: Problem, iterate: NewtonIterate, previous_decrement: Value) -> Value:
    """Return whether `iterate` is within one negligible Newton step of a regular minimum.

    The value must be finite, the Hessian positive definite, and the decrement and the step small
    enough to leave the Hessian unchanged, however ill-conditioned it is. The decrement also
    vanishes towards an optimum at infinity, so it must have shrunk at a quadratic rate from
    `previous_decrement`, which is that of the last accepted step, or 0 before the first.
    """
    epsilon, decrement = problem.epsilon, iterate.decrement
    mean_decrement = decrement / problem.n
    conditioning_factor = minimum(WELL_CONDITIONED_FACTOR * iterate.min_pivot_ratio, 1.0)
    tolerance = DECREMENT_EPSILONS * epsilon * conditioning_factor * conditioning_factor
    is_quadratic = decrement < QUADRATIC_RATE * previous_decrement
    return (
        (iterate.min_pivot_ratio > problem.pivot_tolerance)
        & (iterate.value < np.inf)
        & (mean_decrement < tolerance)
        & (iterate.step_norm * iterate.step_norm < SQUARED_STEP_EPSILONS * epsilon)
        & (is_quadratic | (mean_decrement < epsilon**EXACT_DECREMENT_EXPONENT))
    )


def has_stalled(decrement: Value, previous_decrement: Value) -> Value:
    """Return whether one step left a small decrement, yet reduced it only at a linear rate."""
    return (
        (decrement < STALL_DECREMENT)
        & (decrement <= previous_decrement)
        & (decrement >= STALL_RATE * previous_decrement)
    )


def has_stopped_progressing(iterate: NewtonIterate, stall_count: Value, radius: Value) -> Value:
    """Return whether steps stall, the trust `radius` has collapsed, or the value is infinite."""
    return (
        (stall_count >= MAX_STALL_COUNT) | (radius < MIN_TRUST_RADIUS) | (iterate.value == np.inf)
    )


def is_below_rounding_noise(problem: Problem, iterate: NewtonIterate) -> Value:
    """Return whether the step is long but its predicted decrease is close to rounding error."""
    scales, _ = problem.transform.compute_scales(iterate.theta)
    magnitudes = iterate.hessian_magnitudes
    magnitude = sum(abs(magnitudes[i]) * scales[i] * scales[i] for i in problem.bounded_indices)
    noise = NOISE_EPSILONS * problem.epsilon * magnitude
    return (iterate.step_norm > NOISE_STEP_NORM) & (iterate.decrement < noise)


def classify_termination(problem: Problem, iterate: NewtonIterate, rounding_error: Value) -> Value:
    """Return the status of a last iterate that failed the convergence test.

    It is OK if rounding explains the remaining decrement. `rounding_error` is the relative error
    of the covariance at the iterate.
    """
    decrement = iterate.decrement
    is_definite = iterate.min_pivot_ratio > problem.pivot_tolerance
    # Floating-point spacing limits the decrement: a location of 1e12 moves only in steps of 1e-4.
    resolution: Value = 0.0
    for i, is_frozen in enumerate(problem.transform.get_frozen_mask()):
        step = VALUE_EPSILONS * problem.epsilon * iterate.theta[i]
        resolution = resolution + where(is_frozen, 0.0, abs(iterate.hessian[i][i]) * step * step)
    noise = problem.n * (NOISE_DECREMENT + ROUNDING_NOISE_FACTOR * rounding_error * rounding_error)
    is_negligible = decrement < minimum(noise + resolution, MAX_NOISE_DECREMENT)
    if not problem.plan.uses_global_search and problem.bounded_indices:
        # No other run will follow. The objective is unimodal in one parameter, so a short step
        # means an optimum, and the remaining decrement is the error of finite differences.
        is_negligible = is_negligible | (decrement < STALL_DECREMENT)
    is_stationary = is_negligible & is_definite & (iterate.step_norm < STATIONARY_STEP_NORM)
    limit_decrement = FINITE_LIMIT_DECREMENT + FINITE_LIMIT_DECREMENT_PER_OBSERVATION * problem.n
    status = where(is_stationary, OK, where(decrement < limit_decrement, DIVERGES, UNBOUNDED))
    status = where(logical_not(is_definite) & (decrement < FLAT_DECREMENT), UNIDENTIFIABLE, status)
    return where(iterate.value < np.inf, status, UNDEFINED)


def find_divergence_direction(
    problem: Problem, iterate: NewtonIterate, status: Value
) -> list[Value]:
    """Return the sign of each parameter's motion at the last iterate, or 0 if it has converged.

    Where `status` is UNIDENTIFIABLE, return 1 for each parameter in the flat direction instead.
    """
    zero_gradient = [0.0] * len(iterate.theta)
    _, hessian = problem.transform.pull_back(iterate.theta, zero_gradient, iterate.hessian)
    inverse = invert_ldl(factorize_ldl(hessian, problem.pivot_tolerance)[0])
    direction = []
    for i, (theta_i, ascent) in enumerate(zip(iterate.theta, iterate.ascent_step, strict=True)):
        curvature = abs(hessian[i][i])
        if i in problem.bounded_indices:
            is_moving = abs(ascent) > MOVING_STEP_FRACTION * iterate.step_norm
        else:
            min_relative_step = MOVING_RELATIVE_STEP * minimum(iterate.step_norm + 0.1, 1.0)
            is_moving = (
                ascent * ascent * curvature > MOVING_DECREMENT_FRACTION * iterate.decrement
            ) & (-ascent * theta_i > min_relative_step * theta_i * theta_i)
        variance_inflation = inverse[i][i] * (curvature + MIN_DIAGONAL)
        is_confounded = variance_inflation > CONFOUNDED_PIVOT_FRACTION / problem.pivot_tolerance
        sign = where(is_moving, where(ascent > 0, -1.0, 1.0), 0.0)
        direction.append(where(status == UNIDENTIFIABLE, is_confounded * 1.0, sign))
    return direction
