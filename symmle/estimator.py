"""One method applied to one model: its formulas, its sampling theory and its function."""

from collections.abc import Mapping
from functools import cached_property, lru_cache, partial
from typing import Any

import sympy as sp

from symmle.algebra.limits.singularities import fill_singularities
from symmle.compiler.kernels.custom_estimator import generate_custom_estimator_source
from symmle.compiler.loading import load_kernel_source
from symmle.compiler.pipeline import load_kernel
from symmle.compiler.registry import build_kernel_registry
from symmle.declaration.declaration import Declaration
from symmle.declaration.validation import validate_declaration
from symmle.errors import ModelError
from symmle.fit import Fit
from symmle.runtime.data.arguments import DataArguments
from symmle.runtime.data.start_argument import UserStart
from symmle.runtime.estimator_function import EstimatorFunction
from symmle.runtime.fitting import fit_data
from symmle.runtime.kernel import KernelRegistry
from symmle.runtime.kernel_names import KernelName
from symmle.theory.custom_estimator import parse_custom_estimates
from symmle.theory.expectation import expand_expected_values
from symmle.theory.information import fill_bias_singularities
from symmle.theory.likelihood import to_indexed_form
from symmle.theory.method import Solution
from symmle.theory.methods import METHODS
from symmle.theory.sampling import SamplingDistribution, derive_sampling_distribution

Formulas = dict[str, sp.Expr]


@lru_cache(maxsize=256)
def compile_model(declaration: Declaration) -> KernelRegistry:
    """Return the metadata, solver plan and kernels of `declaration`, shared by its estimators."""
    return build_kernel_registry(partial(load_kernel, declaration))


def require_method(declaration: Declaration, method: str) -> str:
    """Return `method`, or raise `ModelError` unless it names a method that applies to the model."""
    if not isinstance(method, str) or method not in METHODS:
        raise ModelError(f"there is no method {method!r}; the methods are {', '.join(METHODS)}")
    validate_declaration(declaration)
    METHODS[method].check_preconditions(declaration)
    return method


class Estimator(EstimatorFunction[Fit]):
    """Made by `Model.estimator`. Call it with the arguments of `Model.fit` to get a `Fit`.

    Each formula is derived on first use. The dictionaries contain only the parameters that have
    a result. `bias`, `variance`, `efficiency`, `density` and `first_order_bias` take known
    values as fixed: they do not hold if one is a lagged observation, as in an autoregression.
    """

    def __init__(self, declaration: Declaration, method: str | Mapping[str, object]) -> None:
        self.declaration, self._custom_estimates = declaration, None
        if isinstance(method, Mapping):
            validate_declaration(declaration)
            self.method, self._custom_estimates = (
                KernelName.CUSTOM_ESTIMATOR.value,
                parse_custom_estimates(declaration, method),
            )
        else:
            self.method = require_method(declaration, method)
        self.__name__ = self.method

    @cached_property
    def kernels(self) -> KernelRegistry:  # type: ignore[override]
        """The compiled model. Reading only an estimator's formulas compiles nothing."""
        if self._custom_estimates is None:
            return compile_model(self.declaration)
        return build_kernel_registry(
            partial(_load_with_custom_estimator, self.declaration, self._custom_estimates)
        )

    def _fit_data(self, data: Any, start: UserStart, arguments: DataArguments) -> Fit:
        fit: Any = fit_data
        if type(data).__module__.startswith("dask.array"):
            from symmle.runtime.dask_fitting import fit_dask_array as fit
        return Fit(fit(self.kernels, self.method, data, start, arguments), self.declaration)

    def __repr__(self) -> str:
        return f"<Estimator {self.method} of {self.declaration.name or self.declaration.density}>"

    @property
    def objective(self) -> sp.Expr | None:
        """The function that is minimised: the negative log-likelihood, or the message length."""
        objective = self._solution.objective
        return None if objective is None else self._format_expression(objective)

    @property
    def equations(self) -> tuple[sp.Eq, ...]:
        return tuple(map(self._format_expression, self._solution.equations))

    @property
    def closed_form(self) -> Formulas:
        """The estimates, in terms of the data and of any parameters that are solved numerically."""
        return self._format_by_name(self._solution.closed_form)

    @property
    def bias(self) -> Formulas:
        """The exact bias, in the sample size and the parameters."""
        return self._format_moments(self._sampling_distribution.bias)

    @property
    def variance(self) -> Formulas:
        return self._format_moments(self._sampling_distribution.variance)

    @property
    def efficiency(self) -> Formulas:
        """The Cramér-Rao bound over the variance, where the bound applies."""
        return self._format_moments(self._sampling_distribution.efficiency)

    @property
    def density(self) -> Formulas:
        """Each estimate's exact sampling density, as a Lambda."""
        return self._format_by_name(self._sampling_distribution.density)

    @property
    def first_order_bias(self) -> Formulas:
        """The MLE's bias to order 1/n (Cox and Snell)."""
        if self.method != "mle":
            raise ModelError(f"the first-order bias is derived for the MLE, not for {self.method}")
        require_method(self.declaration, "cox_snell")
        return self._format_by_name(fill_bias_singularities(self.declaration))

    @cached_property
    def _solution(self) -> Solution:
        if self._custom_estimates is None:
            return METHODS[self.method].derive_solution(self.declaration)
        equations = tuple(sp.Eq(*pair, evaluate=False) for pair in self._custom_estimates.items())
        return Solution(None, equations, self._custom_estimates, ())

    @property
    def _sampling_distribution(self) -> SamplingDistribution:
        return derive_sampling_distribution(
            self.declaration, tuple(self._solution.closed_form.items())
        )

    def _format_expression(self, expression: sp.Basic) -> sp.Basic:
        return to_indexed_form(
            self.declaration, expand_expected_values(self.declaration, expression)
        )

    def _format_moments(self, moments: Mapping[sp.Symbol, sp.Expr]) -> Formulas:
        region = self.declaration.parameter_region
        return {
            name: fill_singularities(e, region) for name, e in self._format_by_name(moments).items()
        }

    def _format_by_name(self, formulas: Mapping[sp.Symbol, sp.Expr]) -> Formulas:
        return {
            p.name: self._format_expression(formulas[p])
            for p in self.declaration.params
            if p in formulas
        }


def _load_with_custom_estimator(
    declaration: Declaration, estimates: Mapping[sp.Symbol, sp.Expr], name: str
) -> Any:
    return (
        load_kernel_source(generate_custom_estimator_source(declaration, estimates))
        if name == KernelName.CUSTOM_ESTIMATOR
        else load_kernel(declaration, name)
    )
