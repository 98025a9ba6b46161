"""Fit seeded samples from every catalogue model, and check each fit against two references.

A fit reported as good must reach the log-likelihood of the true parameters, and that of a
multi-start Nelder-Mead search that ends at a regular optimum. A FitError is wrong where that search
finds one, unless a limit is higher. The references use SymPy's own `lambdify` of the density, and
mpmath confirms each discrepancy.

    python benchmarks/sweep.py [fits] [model]...
"""

import sys
import warnings
from collections import Counter
from typing import NamedTuple

import mpmath
import numpy as np
import sympy as sp
from scipy import optimize, special, stats

import symmle
from symmle import catalogue
from symmle.runtime.data.arguments import DataArguments
from symmle.runtime.data.observations import Observations
from symmle.runtime.kernel_names import KernelName
from symmle.runtime.optimize.status import DIVERGES
from symmle.runtime.plan import ParameterRole

LOGLIK_TOLERANCE = 1e-6
"""A log-likelihood counts as higher only by more than this."""
LOGLIK_RTOL = 1e-6
"""The error allowed in a reported log-likelihood, relative to n plus its magnitude."""
STATIONARITY_TOLERANCE = 0.01
"""The largest Newton step, and Newton decrement squared, at a stationary point."""
MIN_CURVATURE = 1e-6
"""The least eigenvalue of the observed information at a regular optimum."""
MPMATH_DIGITS, FINITE_DIFFERENCE_STEP = 100, "1e-15"
"""At this precision, second differences with this step have negligible rounding error."""


class Trial(NamedTuple):
    """The result of fitting one sample."""

    outcome: str
    """The fit's status, or why there is none. It starts with WRONG if a reference refutes it."""
    scipy_shortfall: float | None
    """symmle's log-likelihood minus that of SciPy's default fit, if both exist."""
    description: str


class Reference:
    """A model's log-likelihood, computed without symmle's kernels.

    `columns` has an array for each variable and known value.
    """

    def __init__(self, model):
        declaration = model.declaration
        # G stands for gamma, and its logarithm becomes loggamma, which does not overflow.
        log_density = model.log_density.replace(sp.gamma, sp.Function("G")).replace(
            lambda call: isinstance(call, sp.log) and str(call.args[0].func) == "G",
            lambda call: sp.loggamma(call.args[0].args[0], evaluate=False),
        )
        symbols = declaration.data_symbols + declaration.params
        self.float_log_density = sp.lambdify(
            symbols, log_density, [{"G": special.gamma, "zeta": special.zeta}, "scipy"]
        )
        self.mpmath_log_density = sp.lambdify(symbols, log_density, [{"G": mpmath.gamma}, "mpmath"])
        self.is_in_support = sp.lambdify(symbols, declaration.in_support, "numpy")
        self.bounds = [(float(domain.lower), float(domain.upper)) for domain in declaration.domains]
        roles = model.estimator().kernels.plan.parameter_roles
        self.is_shape = [role is ParameterRole.SHAPE for role in roles]

    def compute_units(self, columns, theta):
        """Return each unbounded parameter's unit. A shape's is independent of the data's spread."""
        magnitudes = np.maximum(np.abs(theta), 1.0)
        return np.where(self.is_shape, magnitudes, np.std(columns[0]) or 1.0).tolist()

    def apply_step(self, origin, step, units, exp=np.exp):
        """Return the parameters `origin` moved by `step` on the logit, log or linear scale."""
        theta = []
        for value, delta, unit, (lower, upper) in zip(
            origin, step, units, self.bounds, strict=True
        ):
            if np.isfinite(upper):
                odds = (value - lower) / (upper - value) * exp(delta)
                theta.append(lower + (upper - lower) * odds / (1 + odds))
            elif np.isfinite(lower):
                theta.append(lower + (value - lower) * exp(delta))
            else:
                theta.append(value + delta * unit)
        return theta

    def compute_loglik(self, columns, theta):
        """Return the log-likelihood in double precision; -inf where it is not finite."""
        loglik = np.sum(self.float_log_density(*columns, *theta) + 0 * columns[0])
        is_valid = np.all(self.is_in_support(*columns, *theta)) and np.isfinite(loglik)
        return loglik if is_valid else -np.inf

    def compute_mpmath_loglik(self, columns, theta):
        """Return the log-likelihood at mpmath's working precision."""
        if not np.all(self.is_in_support(*columns, *map(float, theta))):
            return -np.inf
        counts = Counter(zip(*(map(mpmath.mpf, column) for column in columns), strict=True))
        theta = [*map(mpmath.mpf, theta)]
        return mpmath.re(
            sum(count * self.mpmath_log_density(*row, *theta) for row, count in counts.items())
        )

    def maximize_loglik(self, columns, start, rng):
        """Return the best (log-likelihood, theta) of Nelder-Mead runs from `start` and from two
        random points near it."""
        units, size = self.compute_units(columns, start), len(start)
        optima = []
        for spread in 0.0, 1.0, 1.0:
            offset = spread * rng.normal(size=size)
            options = {"initial_simplex": offset + np.vstack([np.zeros(size), 0.3 * np.eye(size)])}
            result = optimize.minimize(
                lambda step: -self.compute_loglik(columns, self.apply_step(start, step, units)),
                offset,
                method="Nelder-Mead",
                options=options | {"xatol": 1e-5, "fatol": 1e-9, "maxfev": 250 * size},
            )
            optima.append((-result.fun, self.apply_step(start, result.x, units)))
        return max(optima, key=lambda optimum: optimum[0])

    def is_regular_optimum(self, columns, theta):
        """Return whether `theta` is a stationary point with a negative definite Hessian."""
        units, h = self.compute_units(columns, theta), mpmath.mpf(FINITE_DIFFERENCE_STEP)
        origin, axes = [*map(mpmath.mpf, theta)], np.eye(len(theta), dtype=int)

        def evaluate_at(direction):
            point = self.apply_step(origin, h * direction, units, mpmath.exp)
            return self.compute_mpmath_loglik(columns, point)

        def compute_second_difference(a, b):
            return (
                evaluate_at(a + b) - evaluate_at(a - b) - evaluate_at(b - a) + evaluate_at(-a - b)
            )

        try:
            gradient = np.array([(evaluate_at(a) - evaluate_at(-a)) / (2 * h) for a in axes], float)
            differences = np.array([[compute_second_difference(a, b) for a in axes] for b in axes])
            information = -np.array(differences / (4 * h * h), float)
            step = np.linalg.solve(information, gradient)
            # Near the support's end the Newton step is short even where the likelihood still rises.
            is_stationary = (
                abs(step).max() < STATIONARITY_TOLERANCE
                and gradient @ step < STATIONARITY_TOLERANCE
            )
            return np.linalg.eigvalsh(information)[0] > MIN_CURVATURE and is_stationary
        except (ZeroDivisionError, np.linalg.LinAlgError):
            return False


def draw_true_params(model, reference, rng):
    """Return parameters whose shapes span 2 to 4 orders of magnitude, and units 16 or more."""
    metadata = model.estimator().kernels.metadata
    if metadata.transform_variable(np.e) == 1:  # The location and spread are those of log x.
        centre = metadata.compute_start(rng.uniform(-25, 25), 10 ** rng.uniform(-2, 0.4))
    else:
        spread = 10 ** rng.uniform(-8, 8)
        centre = metadata.compute_start(spread * rng.normal() * 10 ** rng.uniform(0, 4), spread)
    max_step = 5 if all(reference.is_shape) else 2.3
    steps = [rng.uniform(-2.3, max_step) * is_shape for is_shape in reference.is_shape]
    # On a half-line that contains 0, such as the extreme-value shape's, this spans -0.8 to 5.
    factors = [
        0.6 if np.isfinite(upper) else 0.74 if -np.inf < lower < 0 else 1
        for lower, upper in reference.bounds
    ]
    theta = reference.apply_step(centre, np.multiply(steps, factors), [2.0] * len(steps))
    for index, param in enumerate(metadata.params):
        value = rng.uniform(*param.period) if param.period else theta[index]
        theta[index] = float(round(value) if param.integer else value)
    return theta


def compute_scipy_loglik(name, model, x):
    """Return the log-likelihood of SciPy's default fit, or None if it has no equivalent model.

    The location or scale is fixed where the model has none.
    """
    formula = catalogue.get_entry(name).scipy or ""
    family = getattr(stats, formula.partition("(")[0], None)
    if (
        not hasattr(family, "fit")
        or len(model.declaration.data_symbols) > 1
        or name == "logit_normal"
    ):
        return None
    fixed = {f"f{k}": v for k, v in (("loc", 0), ("scale", 1)) if f"{k}=" not in formula}
    if family.numargs + 2 - len(fixed) != len(model.declaration.params):
        return None
    try:
        return family.logpdf(x, *family.fit(x, **fixed)).sum()
    except Exception:  # Any exception counts as a failed fit.
        return -np.inf


def is_below_limit(model, reference, data, known, columns, optimum):
    """Return whether the fit diverges, and a search from its last iterate exceeds `optimum`."""
    kernels = model.estimator().kernels
    observations = Observations(kernels.metadata, kernels.plan, data, DataArguments(known=known))
    ((_, dataset),) = observations.iterate_datasets()
    estimate = kernels[KernelName.LIKELIHOOD].run(kernels, dataset, KernelName.LIKELIHOOD, None)
    _, continued = reference.maximize_loglik(columns, estimate.theta, np.random.default_rng(0))
    *limit_logliks, optimum_loglik = (
        reference.compute_mpmath_loglik(columns, theta)
        for theta in (estimate.theta, continued, optimum)
    )
    return estimate.status == DIVERGES and max(limit_logliks) > optimum_loglik


def run_trial(name, model, reference, seed):
    """Return the `Trial` for one random parameter point and sample size of the model `name`."""
    rng, declaration = np.random.default_rng([seed, *name.encode()]), model.declaration
    true_params, n = draw_true_params(model, reference, rng), round(5 * 200 ** rng.random())
    known = {symbol.name: float(rng.integers(2, 60)) for symbol in declaration.known}
    at = dict(zip(map(str, declaration.params), true_params, strict=True)) | known
    data = model.sample(n, at, rng=rng)
    columns = [*(data.values() if isinstance(data, dict) else [data]), *known.values()]
    columns = [np.broadcast_to(column, n).astype(float) for column in columns]
    case = f"{name} seed={seed} n={n} true_params={true_params}"
    optimum_loglik, optimum = reference.maximize_loglik(columns, true_params, rng)
    try:
        fit = model.fit(data, known=known)
    except symmle.DataError:
        return Trial("draws rounded out of the support", None, case)
    except symmle.FitError as error:
        is_regular = np.isfinite(optimum_loglik) and reference.is_regular_optimum(columns, optimum)
        if is_regular and is_below_limit(model, reference, data, known, columns, optimum):
            return Trial("refused for a higher limit", None, case)
        outcome = "WRONG refusal" if is_regular else "refused"
        return Trial(outcome, None, f"{case} reference={optimum} {error}")
    theta = [float(value) for value in fit.record.estimate.theta]
    for label, point in ("the truth", true_params), ("the search", optimum):
        if reference.compute_loglik(columns, point) > fit.loglik + LOGLIK_TOLERANCE:
            loglik, fit_loglik = (
                reference.compute_mpmath_loglik(columns, params) for params in (point, theta)
            )
            if loglik - fit_loglik > LOGLIK_TOLERANCE and (
                point is true_params or reference.is_regular_optimum(columns, point)
            ):
                description = f"{case} reference={optimum} fit={fit.params}"
                return Trial(f"WRONG, below {label}", None, description)
    if not any(
        abs(compute_loglik(columns, theta) - fit.loglik) < LOGLIK_RTOL * (n + abs(fit.loglik))
        for compute_loglik in (reference.compute_loglik, reference.compute_mpmath_loglik)
    ):
        return Trial("WRONG log-likelihood", None, f"{case} fit={fit.params}")
    if (scipy_loglik := compute_scipy_loglik(name, model, columns[0])) is None:
        return Trial(fit.status, None, case)
    return Trial(fit.status, fit.loglik - np.nan_to_num(scipy_loglik, nan=-np.inf), case)


def run_sweep(names, repeats):
    """Yield a `Trial` for each of `repeats` seeds of each catalogue model in `names`."""
    with warnings.catch_warnings(), np.errstate(all="ignore"), mpmath.workdps(MPMATH_DIGITS):
        warnings.simplefilter("ignore")
        for name in names:
            model = getattr(symmle.models, name)
            reference = Reference(model)
            for seed in range(repeats):
                yield run_trial(name, model, reference, seed)


def main(fit_count="10000", *names):
    names = names or catalogue.list_names()
    outcomes, shortfalls = Counter(), []
    for trial in run_sweep(names, -(-int(fit_count) // len(names))):
        outcomes[trial.outcome] += 1
        if trial.scipy_shortfall is not None:
            shortfalls.append(trial.scipy_shortfall)
        if trial.outcome.startswith("WRONG"):
            print(trial.outcome, trial.description, flush=True)
    print(f"{outcomes.total()} fits: {dict(outcomes)}")
    for threshold in LOGLIK_TOLERANCE, 1e-2, 1:
        count = sum(shortfall > threshold for shortfall in shortfalls)
        print(f"SciPy's default fit is over {threshold:g} lower on {count} of {len(shortfalls)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
