"""The tolerances of Newton's method, of the classification of its results, and of their comparison.

The objective is minus a log-likelihood or a message length, in nats. The decrement is twice the
decrease that a Newton step predicts. A step norm is measured in the log or logit coordinates of
the bounded parameters, so it is a relative change. A name that ends in `_EPSILONS` is a multiple
of `Problem.epsilon`, and so applies in multiple precision too.
"""

# The convergence test.

DECREMENT_EPSILONS = 500
"""At convergence the decrement per observation is below this. The estimate is then accurate to
about the square root of epsilon, and the final step squares that error."""
SQUARED_STEP_EPSILONS = 1000
"""At convergence the squared step norm is below this. Towards a boundary the decrement vanishes
but the step does not."""
WELL_CONDITIONED_FACTOR = 10
"""A Hessian whose smallest pivot ratio is below the inverse of this must meet a tighter test."""
QUADRATIC_RATE = 0.01
"""A decrement that shrinks by this factor in one step shows quadratic convergence. Towards an
optimum at infinity it shrinks only by a constant factor, typically 1/e."""
EXACT_DECREMENT_EXPONENT = 1.5
"""A decrement per observation below epsilon to this power needs no evidence of the rate."""
CLOSED_FORM_DECREMENT = 1e-27
"""Below this per observation, a final step would only add rounding error to an exact solution."""

# Stopping without convergence.

STALL_DECREMENT = 1e-7
"""A step can stall only if it leaves a decrement below this, so that little is left to gain."""
STALL_RATE = 0.1
"""Such a step stalls if the decrement keeps this fraction of its value: convergence is linear."""
MAX_STALL_COUNT = 3
"""A regular optimum may stall once or twice on the way to its quadratic region."""
MIN_TRUST_RADIUS = 1e-9
"""About 15 consecutive rejections reach this radius, after which no step is likely to succeed."""
NOISE_STEP_NORM = 0.3
"""Only a step with a larger norm is tested for being decided by rounding error."""
NOISE_EPSILONS = 100
"""It is, if its decrement is below this times the size of the terms that cancel in the Hessian."""
NOISE_TEST_FIRST_ITERATION = 6
"""Earlier iterations skip that test: a poor start also has long steps and large terms."""

# Accepting a step.

INITIAL_TRUST_RADIUS, MAX_TRUST_RADIUS = 2.0, 16.0
"""A bounded parameter changes by a factor of at most e² at first, and of about 1e7 later."""
VALUE_EPSILONS = 4
"""The relative rounding error allowed in an objective value or a parameter."""
GRADIENT_ACCEPTANCE_TOLERANCE = 1e-4
"""Below this decrement, a step that halves it is accepted if the value rises by less than this."""

# Classifying a result that did not converge.

NOISE_DECREMENT = 1e-16
"""The minimum rounding noise in the decrement per observation."""
ROUNDING_NOISE_FACTOR = 1e4
"""That noise grows by this times the squared relative rounding error of the covariance."""
MAX_NOISE_DECREMENT = 1e-2
"""A larger decrement is a tenth of a standard error, and is never attributed to rounding."""
STATIONARY_STEP_NORM = 1e-3
"""A point whose decrement is noise is an optimum only if its step is also below this."""
FINITE_LIMIT_DECREMENT, FINITE_LIMIT_DECREMENT_PER_OBSERVATION = 1e-3, 1e-7
"""Towards a finite limit the decrement vanishes; on an unbounded path it stays of order 1."""
FLAT_DECREMENT = 1e-12
"""Below this, a singular Hessian means a flat direction and not a slope towards a limit."""
MOVING_STEP_FRACTION = 0.02
"""A bounded parameter is diverging if its step is at least this fraction of the longest."""
MOVING_DECREMENT_FRACTION = 1e-3
"""An unbounded parameter is diverging only if it accounts for this fraction of the decrement."""
MOVING_RELATIVE_STEP = 2e-3
"""It must also move away from 0 by this fraction of its value, in a step of norm 1."""
CONFOUNDED_PIVOT_FRACTION = 1e-4
"""A parameter lies in a flat direction if its variance inflation exceeds this fraction of the
largest that the pivot tolerance allows."""
RELIABLE_ROUNDING_ERROR = 1e-6
"""An optimum with a larger rounding error in its covariance may be an artefact of rounding."""
MAX_LIMIT_ROUNDING_ERROR = 1e3
"""Beyond this even the objective's value is noise, so it is no evidence of a finite limit."""

# Boundaries.

BOUNDARY_DISTANCE_FRACTION = 1e-12
"""A parameter that is held at a boundary keeps this fraction of its distance, so that the
objective can still be evaluated."""
COLLAPSED_RANGE_FRACTION = 1e-3
"""A range that shrinks below this fraction when an earlier parameter reaches its bound is empty."""
UNDETERMINED_RELATIVE_VARIANCE = 1e10
"""A parameter with a larger variance, relative to its squared size, no longer affects the fit."""

# Comparing optima.

IMPROVEMENT_TOLERANCE = 1e-9
"""Objective values that differ by less are equal, so rounding error never replaces an optimum."""
LIMIT_TOLERANCE = 1e-6
"""A finite limit replaces an optimum only if its objective is lower by more than this."""
DISTINCT_OPTIMUM_TOLERANCE = 1e-4
"""Converged values that differ by more than this belong to different optima."""
