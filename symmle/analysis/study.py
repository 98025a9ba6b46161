"""The setting of a comparison of estimators, and the losses whose means are their risks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from symmle.analysis.random_variates import draw_columns, read_valid_point
from symmle.compiler.pipeline import load_kernel
from symmle.declaration.declaration import Declaration
from symmle.declaration.priors import resolve_prior
from symmle.errors import DataError, ModelError
from symmle.numerics.array_types import BoolArray, FloatArray
from symmle.numerics.batch_operations import Matrix, Value, Vector
from symmle.runtime.data.arguments import DataArguments, WeightType
from symmle.runtime.data.observations import Observations
from symmle.runtime.distribution.pointwise_kernel import PointwiseDensity
from symmle.runtime.fitting import fit_observations
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.kernel_names import KernelName
from symmle.runtime.optimize.status import is_success

Components = Vector | FloatArray
"""A number or an array for each parameter or variable, along the first axis."""

DIVERGENCE_INDEX, FIRST_ERROR_INDEX = 0, 2
"""Indices into the result of `compute_losses`."""


class CompiledEstimator(NamedTuple):
    """A model's kernels, and the name of the one that computes the estimate."""

    kernels: KernelRegistry
    method: str


class Risk(NamedTuple):
    """The mean losses of one estimator at one sample size."""

    means: FloatArray
    """In the order of `compute_losses`, over the samples that have an estimate."""
    failure_probability: float
    """The probability that a sample has no estimate."""
    standard_errors: FloatArray | None = None
    """The Monte Carlo standard errors of `means`; None for an exact sum."""


RiskTable = dict[int, dict[str, Risk]]
"""Sample size -> estimator's label -> risk."""


def compute_losses(
    theta: Components, estimate: Components, divergence: FloatArray
) -> list[FloatArray]:
    """Return `divergence`, the RMS distance, each parameter's error, and the squared errors."""
    errors = [value - true_value for value, true_value in zip(estimate, theta, strict=True)]
    squares = [error * error for error in errors]
    return [divergence, np.sqrt(sum(squares) / len(squares)), *errors, *squares]


@dataclass(frozen=True)
class Study:
    """A model, the estimators to compare, and the values from which samples are generated."""

    declaration: Declaration
    estimators: Mapping[str, CompiledEstimator]
    """By label."""
    true_params: Vector | None
    """None if the parameters are distributed by the prior."""
    known: Vector
    """Each is a number, or an array with one entry for each observation."""

    @classmethod
    def from_point(
        cls,
        declaration: Declaration,
        estimators: Mapping[str, CompiledEstimator],
        at: Mapping[Any, Any],
    ) -> "Study":
        """Return the study at the values in `at`, or over the prior if `at` has no parameter."""
        if not declaration.variables or not declaration.params:
            raise ModelError("risks need a model of observations, with a parameter to estimate")
        kernel = load_kernel(declaration, KernelName.LOG_DENSITY)
        param_count = len(declaration.params)
        if {str(name) for name in at} - {symbol.name for symbol in declaration.known}:
            args = read_valid_point(kernel, at)
            if any(map(np.ndim, args[:param_count])):
                raise DataError("`at` takes one value for each parameter")
            return cls(declaration, estimators, args[:param_count], args[param_count:])
        if not (prior := resolve_prior(declaration)).is_proper:
            raise ModelError(
                f"risks cannot be averaged over the improper prior {prior.density}: give the values"
                f" of {', '.join(map(str, declaration.params))} with `at`, or give a proper prior"
            )
        return cls(declaration, estimators, None, _read_known_values(kernel, at))

    @cached_property
    def prior(self) -> Declaration:
        """The prior as a model whose variables are the parameters."""
        declaration = self.declaration
        used_symbols = resolve_prior(declaration).density.free_symbols.union(
            *(domain.free_symbols for domain in declaration.domains)
        )
        known = dict(zip(declaration.known, self.known, strict=True))
        known = {symbol: value for symbol, value in known.items() if symbol in used_symbols}
        if any(map(np.ndim, known.values())):
            raise DataError("a known value on which the prior depends must be a single number")
        values = {symbol: sp.Rational(float(value)) for symbol, value in known.items()}
        domains = tuple(domain.substitute_symbols(values) for domain in declaration.domains)
        if values and declaration.prior is not None:
            # Substitute before normalising: the exact constant could be a very long expression.
            prior = declaration.prior.xreplace(values)
            declaration = replace(declaration, prior=prior, domains=domains)
        density = resolve_prior(declaration).density.xreplace(values)
        return Declaration(density, declaration.params, domains, (), ())

    @property
    def has_varying_known_values(self) -> bool:
        """Whether a known value has one entry for each observation."""
        return any(map(np.ndim, self.known))

    def draw_true_params(self, count: int, rng: np.random.Generator) -> list[FloatArray]:
        """Return an array for each parameter: `count` draws from the prior, or its one value."""
        if self.true_params is not None:
            return [np.full(1, value) for value in self.true_params]
        return draw_columns(self.prior, count, [], rng)

    def fit_samples(
        self, estimator: CompiledEstimator, columns: Vector, counts: FloatArray | None = None
    ) -> tuple[FloatArray, BoolArray]:
        """Return the estimates, of shape (parameters, samples), and whether each fit succeeded.

        `columns` has an array of shape (samples, n) for each variable, and `counts` gives the
        frequency of each entry.
        """
        (kernels, method), declaration = estimator, self.declaration
        named_columns = dict(zip(map(str, declaration.variables), columns, strict=True))
        arguments = DataArguments(
            axis=1,
            weights=counts,
            weight_type=WeightType.FREQUENCY,
            known=dict(zip(map(str, declaration.known), self.known, strict=True)),
        )
        data = named_columns if len(columns) > 1 else columns[0]
        observations = Observations(kernels.metadata, kernels.plan, data, arguments)
        record = fit_observations(kernels, method, observations)
        return record.params, is_success(record.estimate.status)


def _read_known_values(kernel: PointwiseDensity, at: Mapping[Any, Any]) -> Vector:
    """Return the known values in `at`, which has no parameter, checked against their domains."""
    param_count = len(kernel.params)

    def compute_known_bounds(*known: Value) -> Matrix:
        # These bounds depend on no parameter, so NaN can stand for each one.
        return kernel.argument_bounds(*[np.nan] * param_count, *known)[param_count:]

    known_only = PointwiseDensity()
    known_only.params, known_only.known = (), kernel.known
    known_only.argument_bounds = compute_known_bounds
    return read_valid_point(known_only, at)
