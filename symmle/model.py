"""`Model`, the public interface to a declaration and to what is derived from it."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import sympy as sp

from symmle.algebra.limits.singularities import fill_singularities
from symmle.analysis.random_variates import draw_sample
from symmle.compiler.inverse_cdf import InverseCdf
from symmle.compiler.pipeline import load_kernel
from symmle.declaration import build, transforms
from symmle.declaration.declaration import Declaration
from symmle.declaration.model_files import read_model_file
from symmle.declaration.parsing.parser import map_by_name, parse_formula
from symmle.declaration.sympy_stats.random_variables import declare_random_variable
from symmle.declaration.validation import validate_declaration
from symmle.errors import ModelError
from symmle.estimator import Estimator, require_method
from symmle.export.module import generate_module_source
from symmle.files import write_atomically
from symmle.fit import Fit
from symmle.runtime.distribution.numeric_functions import NumericFunctions
from symmle.runtime.kernel_names import KernelName
from symmle.theory import distribution, likelihood, taylor
from symmle.theory.density import derive_log_density
from symmle.theory.expectation import Expectation, derive_expectation, expand_expected_values
from symmle.theory.information import derive_fisher_information
from symmle.theory.sufficiency import find_sufficient_statistics
from symmle.theory.tails import build_tail_integral

if TYPE_CHECKING:
    from symmle.render.derivation import Derivation

Methods = str | Sequence[str]


class Model(NumericFunctions):
    """A pdf or pmf, from which everything else is derived, once and on first use.

    Parameters
    ----------
    density
        A SymPy expression or a string. A string is parsed, never executed.
    variable
        The observation's name; a tuple of names for a joint density.
    support
        Such as ``"(0, oo)"``, ``"[0, theta]"``, ``"{0..N}"`` or a condition. An integer support
        makes the density a pmf.
    params
        Name -> domain, in the order of every vector and matrix.
    known
        Name -> domain, for values that come with the data.
    prior
        The parameters' joint prior density, for the MML methods.
    normalize
        Derive the constant of a density that is given up to a factor.
    defective
        Accept a total below 1: the remaining probability is at +infinity, as for a cure fraction.
    name
        For summaries and documents.
    """

    __slots__ = ("_declared", "_estimators")
    _declared: Declaration
    _estimators: dict[str, Estimator]

    def __new__(
        cls,
        density: Any,
        *,
        variable: Any = "x",
        support: Any = None,
        params: Any = None,
        known: Any = None,
        prior: Any = None,
        normalize: bool = False,
        defective: bool = False,
        name: str | None = None,
    ) -> "Model":
        arguments = {"variable": variable, "support": support, "params": params, "known": known}
        return cls.of(
            build.declare_density(
                density,
                prior=prior,
                normalize=normalize,
                defective=defective,
                name=name,
                **arguments,
            )
        )

    @classmethod
    def of(cls, declaration: Declaration) -> "Model":
        """Wrap `declaration`. Pickled models refer to this method by name."""
        model = object.__new__(cls)
        model._declared, model._estimators = declaration, {}
        return model

    @classmethod
    def from_cdf(cls, cdf: Any, **arguments: Any) -> "Model":
        """Declare a model by P(X ≤ x) inside the support, with the other arguments of `Model`."""
        return cls.of(build.declare_cdf(cdf, **arguments))

    @classmethod
    def from_hazard(cls, hazard: Any, **arguments: Any) -> "Model":
        """Declare a model by its hazard rate, with the other arguments of `Model`."""
        return cls.of(build.declare_hazard(hazard, **arguments))

    @classmethod
    def from_likelihood(cls, expression: Any, params: Any = None, **arguments: Any) -> "Model":
        """Declare a model by a likelihood that contains its data. `fit` then takes no data."""
        return cls.of(build.declare_likelihood(expression, params=params, **arguments))

    @classmethod
    def from_sympy(cls, random_variable: Any, **arguments: Any) -> "Model":
        """Declare a model with the density and support of a `sympy.stats` variable."""
        return cls.of(declare_random_variable(random_variable, **arguments))

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> "Model":
        """Read a model from a TOML file whose keys are the arguments of `Model`."""
        return cls.of(read_model_file(path))

    def fix(self, /, **values: Any) -> "Model":
        """Return the model with some parameters fixed. The prior is conditioned on their values."""
        return self.of(transforms.fix_parameters(self._declared, values))

    def truncate(self, support: Any) -> "Model":
        """Return the model conditioned on the observation lying in `support`."""
        return self.of(transforms.truncate_support(self.declaration, support))

    def with_prior(self, prior: Any) -> "Model":
        """Return the model with the prior density `prior`, which may be unnormalised."""
        return self.of(transforms.replace_prior(self._declared, prior))

    def reparametrize(self, substitutions: Mapping[Any, Any], params: Any = None) -> "Model":
        """Return the model in new `params`. `substitutions` gives each old parameter in them.

        The prior is transformed with the Jacobian.
        """
        return self.of(transforms.reparametrize_model(self._declared, substitutions, params))

    @property
    def declaration(self) -> Declaration:
        """The declaration, validated as a density."""
        validate_declaration(self._declared)
        return self._declared

    @property
    def name(self) -> str | None:
        return self._declared.name

    @property
    def symbols(self) -> dict[str, sp.Symbol]:
        """The variables, parameters and known values, by name."""
        declaration = self._declared
        return map_by_name(*declaration.variables, *declaration.params, *declaration.known)

    @property
    def sample_size(self) -> sp.Symbol:
        return self._declared.sample_size

    @property
    def observations(self) -> Any:
        """The indexed data, as they appear in sums over the sample."""
        return likelihood.build_observation_symbols(self._declared)

    @property
    def displacement(self) -> Any:
        """The step in `taylor`."""
        return taylor.build_displacement(self._declared)

    @property
    def log_density(self) -> sp.Expr:
        return derive_log_density(self.declaration)

    @property
    def cdf(self) -> sp.Expr:
        """P(X ≤ x) inside the support: an Integral or a Sum if no closed form is found."""
        closed = distribution.derive_cdf(self.declaration)
        value = build_tail_integral(self.declaration, upper=False) if closed is None else closed
        return fill_singularities(value, self.declaration.region)

    def quantile(self, p: Any) -> sp.Expr:
        """Return the least x at which the cdf reaches `p`, as an expression in the parameters.

        If it has no closed form, the expression still evaluates numerically.
        """
        level = parse_formula(p, self.symbols, allow_undeclared=True)
        if level.is_number and not 0 < level < 1:
            raise ValueError(f"a quantile's probability lies between 0 and 1, not at {p}")
        closed = (
            distribution.derive_quantile(self.declaration, level)
            if self._declared.variables
            else None
        )
        value = InverseCdf.from_declaration(self.declaration, level) if closed is None else closed
        return fill_singularities(value, self.declaration.parameter_region)

    @property
    def log_likelihood(self) -> sp.Expr:
        return self._convert_to_indexed(likelihood.derive_log_likelihood(self.declaration))

    @property
    def score(self) -> sp.ImmutableMatrix:
        return self._convert_to_indexed(likelihood.derive_score(self.declaration))

    @property
    def observed_information(self) -> sp.ImmutableMatrix:
        return self._convert_to_indexed(likelihood.derive_observed_information(self.declaration))

    @property
    def sufficient_statistics(self) -> sp.ImmutableMatrix | None:
        """The factorisation theorem's statistics, or None if no fixed-size set was found."""
        statistics = find_sufficient_statistics(self.declaration)
        return None if statistics is None else self._convert_to_indexed(statistics)

    @property
    def fisher(self) -> sp.ImmutableMatrix:
        """One observation's expected information."""
        matrix, condition = derive_fisher_information(self.declaration)
        return matrix.applyfunc(
            lambda entry: self._attach_existence_condition(Expectation(entry, condition))
        )

    def expect(self, expression: Any) -> sp.Expr:
        """Return the mean of a function of one observation, such as ``"x**r"`` with r free."""
        return self._attach_existence_condition(
            derive_expectation(
                self.declaration, parse_formula(expression, self.symbols, allow_undeclared=True)
            )
        )

    def taylor(self, order: int) -> sp.Expr:
        """Return the negative log-likelihood's Taylor polynomial in `displacement`."""
        return self._convert_to_indexed(taylor.derive_taylor_series(self.declaration, order))

    def estimator(self, method: str | Mapping[str, Any] = "mle") -> Estimator:
        """Return the estimator for a method's name, or for formulas: ``{"theta": "2*mean(x)"}``."""
        if not isinstance(method, str):
            return Estimator(self._declared, method)
        if method not in self._estimators:
            self._estimators[method] = Estimator(self._declared, method)
        return self._estimators[method]

    def fit(
        self, data: Any = None, method: str | Mapping[str, Any] = "mle", **arguments: Any
    ) -> Fit:
        """Estimate the parameters. No starting values or bounds are needed.

        Parameters
        ----------
        data
            Anything that NumPy reads as an array, or a Dask array. For a joint density, a mapping
            or data frame with a column for each variable.
        method
            mle, mekld, wf87, wf87obs, fourth, mmld, cox_snell or firth.
        axis
            The axis that holds the observations; the others are separate samples.
        by
            A group label for each observation.
        weights
            How many times each value was seen: integers, unless `weight_type` is given.
        weight_type
            ``"frequency"`` allows fractional counts. With ``"sampling"`` only the weights' ratios
            matter, `n` counts rows, and the covariance is the sandwich estimate.
        censored
            True where the observation is only known to exceed its value.
        upper
            The observation lies in ``(data, upper]``, or is exact where the two are equal.
        entry
            The observation could only be seen above this value.
        known
            Name -> one value, or one for each observation; or a data frame with those columns.
        start
            Name -> value: an additional starting point for the search.
        nan_policy
            ``"omit"`` leaves out rows with a missing value or group label.

        Raises
        ------
        DataError
            If the data cannot have come from the model.
        FitError
            If a single sample has no estimate. One of many gets NaN and a status instead.
        """
        return self.estimator(method)(data, **arguments)

    def sample(
        self, size: int | tuple[int, ...], at: Mapping[str, Any] | None = None, *, rng: Any = None
    ) -> Any:
        """Draw data, with the parameters and known values `at`. A joint density gives a dict."""
        return draw_sample(self.declaration, size, {} if at is None else at, rng)

    def derivation(self, methods: Methods = ("mle",)) -> "Derivation":
        """Return the derivation of the likelihood, the information and each of `methods`."""
        from symmle.render.derivation import build_derivation

        return build_derivation(self.declaration, self._check_methods(methods))

    def export(
        self,
        path: str | os.PathLike[str],
        methods: Methods = ("mle",),
        quantities: Mapping[str, Any] | None = None,
    ) -> None:
        """Write one Python module, with a function for each method, that needs no symmle.

        `quantities` names functions of the parameters, which each result then also estimates.
        """
        write_atomically(
            path, generate_module_source(self.declaration, self._check_methods(methods), quantities)
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._declared == other._declared

    def __hash__(self) -> int:
        return hash(self._declared)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, (self._declared,)

    def __repr__(self) -> str:
        declaration = self._declared
        domains = ", ".join(
            f"{p} in {domain}"
            for p, domain in zip(declaration.params, declaration.domains, strict=True)
        )
        prefix = f"{declaration.name}: " if declaration.name else ""
        return f"<Model {prefix}{declaration.density}{'; ' * bool(domains)}{domains}>"

    def _load_kernel(self, name: KernelName) -> Any:
        return load_kernel(self._declared, name)

    def _check_methods(self, methods: Methods) -> tuple[str, ...]:
        names = dict.fromkeys([methods] if isinstance(methods, str) else methods)
        if not names:
            raise ModelError("name at least one method")
        return tuple(require_method(self._declared, name) for name in names)

    def _convert_to_indexed(self, expression: sp.Basic) -> Any:
        return likelihood.to_indexed_form(self._declared, expression)

    def _attach_existence_condition(self, mean: Expectation) -> sp.Expr:
        value = expand_expected_values(self._declared, mean.value)
        value = fill_singularities(value, self._declared.parameter_region)
        return (
            value
            if mean.condition in (sp.true, sp.false)
            else sp.Piecewise((value, mean.condition))
        )
