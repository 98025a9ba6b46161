"""Build a `KernelIR` from a declaration's formulas."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, TypeAlias

import sympy as sp

from symmle.algebra import primitives as f
from symmle.algebra.breakpoints import solve_breakpoints
from symmle.algebra.domain import Domain
from symmle.algebra.numeric import evaluate_at_point, mp
from symmle.algebra.reductions import ExpectedValue, Quantile, Total
from symmle.algebra.region import Region
from symmle.algebra.simplification.logarithms import expand_log
from symmle.algebra.straight_line_program import Definitions
from symmle.compiler.backends.python_module import emit_module
from symmle.compiler.ir import (
    Argument,
    Assignment,
    Attribute,
    Expectation,
    Function,
    IntervalProbability,
    KernelIR,
    Quadrature,
    QuadratureKind,
    RuntimeCall,
    SampleFunction,
    SampleParameter,
    SequenceArgument,
    build_method_call,
    map_outputs,
)
from symmle.compiler.loading import load_kernel_source
from symmle.compiler.passes.differentiation import Differentiator, NotDifferentiableError
from symmle.compiler.passes.manager import run_passes
from symmle.compiler.passes.removable_singularities import interpolate_removable_singularities
from symmle.compiler.passes.stabilization import Stabilizer
from symmle.compiler.passes.support_endpoint import split_at_lower_endpoint
from symmle.declaration.declaration import Declaration
from symmle.declaration.defective import compute_mass_at_infinity
from symmle.errors import ModelError
from symmle.theory.density import derive_log_density
from symmle.theory.regularity import find_period

Formulas: TypeAlias = "sp.Basic | Sequence[Formulas]"
"""An expression, or nested lists of expressions, which the kernel returns as tuples."""
ArgumentSpec: TypeAlias = Argument | tuple[str, Sequence[sp.Symbol]]
"""A pair is short for a `SequenceArgument`."""

_LOG_DENSITY, _SUPPORT, _BREAKPOINTS = "log_density", "ends", "breaks"
"""The methods that `runtime.distribution.density.Density` requires."""
_EXPECTATIONS = "expectations"
_ZERO_TEST_POINT_COUNT = 6


class KernelBuilder:
    """Collects the attributes and functions of one kernel.

    Parameters
    ----------
    declaration
        The model, whose domains decide how formulas are stabilised.
    name, base, docstring, supports_multiprecision
        The fields of the `KernelIR`.
    """

    def __init__(
        self,
        declaration: Declaration,
        name: str,
        base: type,
        docstring: str,
        supports_multiprecision: bool = False,
    ) -> None:
        self.declaration = declaration
        self._create_ir = partial(
            KernelIR, name, base, docstring, supports_multiprecision=supports_multiprecision
        )
        self.stabilize = Stabilizer(
            declaration.region,
            declaration.data_symbols,
            self._add_quadrature,
            _find_zero_data(declaration),
        )
        """Rewrites a formula in stable primitives, and adds the quadratures that it needs."""
        self._attributes: dict[str, object] = {}
        self._functions: dict[str, Function] = {}
        self._runtime_calls: dict[str, RuntimeCall] = {}
        self._sample_function: SampleFunction | None = None
        self._expected_values: list[sp.Expr] = []
        self._quadrature_count = 0
        self._density_arguments = declaration.params + declaration.known

    def build_ir(self) -> KernelIR:
        """Return the kernel as it is now."""
        if self._expected_values:
            self._add_expectations()
        declaration = self.declaration
        symbols = {symbol: symbol.name for symbol in declaration.params + declaration.data_symbols}
        return self._create_ir(
            attributes=tuple(Attribute(*pair) for pair in self._attributes.items()),
            functions=tuple(self._functions.values()),
            runtime_calls=tuple(self._runtime_calls.values()),
            sample_function=self._sample_function,
            model_symbols=symbols | {declaration.sample_size: "n"},
        )

    def load_kernel(self) -> Any:
        """Compile the kernel as it is now, and return an instance."""
        return load_kernel_ir(self.build_ir())

    def set_attribute(self, name: str, value: object) -> None:
        """Set a class attribute. `ir.Attribute` lists the types of `value`."""
        self._attributes[name] = value

    def add_function(self, name: str, arguments: Sequence[ArgumentSpec], outputs: Formulas) -> None:
        """Add a method that returns `outputs`, which are stabilised already."""
        typed_arguments = tuple(
            SequenceArgument(argument[0], tuple(argument[1]))
            if type(argument) is tuple
            else argument
            for argument in arguments
        )
        self._functions[name] = Function(
            name, typed_arguments, (), map_outputs(sp.sympify, outputs)
        )

    def add_formula(self, name: str, arguments: Sequence[ArgumentSpec], outputs: Formulas) -> None:
        """Add a method that returns the stabilised `outputs`."""
        stable = map_outputs(lambda output: self.stabilize(sp.sympify(output)), outputs)
        self.add_function(name, arguments, stable)

    def add_optional_formula(
        self, name: str, arguments: Sequence[ArgumentSpec], outputs: Formulas
    ) -> None:
        """Like `add_formula`, but add nothing if the backend lacks a function in `outputs`."""
        state = self._functions, self._runtime_calls, self.stabilize.rewritten
        self._functions, self._runtime_calls = dict(state[0]), dict(state[1])
        self.stabilize.rewritten = dict(state[2])
        try:
            self.add_formula(name, arguments, outputs)
            compile_kernel(self.build_ir())
        except ModelError:
            self._functions, self._runtime_calls, self.stabilize.rewritten = state

    def set_sample_function(
        self,
        outputs: Sequence[sp.Expr],
        definitions: Definitions = (),
        *,
        columns: Sequence[sp.Symbol] | None = None,
        needs_derivatives: bool = False,
        eliminable: Collection[sp.Symbol] = (),
    ) -> SampleFunction:
        """Make the kernel a `runtime.kernel.Kernel` that computes `outputs`, and return their IR.

        Parameters
        ----------
        outputs
            Formulas in the parameters, in `Total`s over the sample and in the defined symbols.
        definitions
            Pairs of a symbol and such a formula, which may be a `Derivative` of one.
        columns
            The arrays that the kernel takes. The default is the declaration's data.
        needs_derivatives
            Whether the first output is an objective to differentiate.
        eliminable
            The parameters that a closed-form minimiser of the first output may replace.
        """
        declaration = self.declaration
        parameters = []
        for symbol, domain in zip(declaration.params, declaration.domains, strict=True):
            is_bounded = domain.lower.is_number and domain.lower.is_finite and not domain.integer
            uses_log = needs_derivatives and is_bounded and not find_period(declaration, symbol)
            origin = domain.lower if uses_log else None
            parameters.append(SampleParameter(symbol, domain.integer, origin, symbol in eliminable))
        epilogue = tuple(
            Assignment(symbol, self._stabilize_definition(value), symbol.name)
            for symbol, value in definitions
        )
        self._sample_function = SampleFunction(
            tuple(parameters),
            declaration.parameter_region,
            tuple(columns or declaration.data_symbols),
            declaration.sample_size,
            tuple(self.stabilize(sp.sympify(output)) for output in outputs),
            needs_derivatives,
            epilogue=epilogue,
        )
        return self._sample_function

    def add_density_functions(self, formula: sp.Expr | None = None) -> None:
        """Add what a `Density` requires. `formula` is another form of the log-density."""
        declaration, arguments = self.declaration, self._density_arguments
        x, support = declaration.variables[0], declaration.supports[0]
        self.set_attribute("integer", declaration.is_discrete)
        formula = derive_log_density(declaration) if formula is None else formula
        self.add_formula(_LOG_DENSITY, [*declaration.variables, *arguments], formula)
        self.add_formula(_SUPPORT, arguments, [support.lower, support.upper])
        breakpoints = solve_breakpoints(derive_log_density(declaration), x, declaration.region)
        self.add_formula(_BREAKPOINTS, arguments, breakpoints)

    def add_interval_probability(
        self, log_tails: Sequence[sp.Expr], endpoints: Sequence[sp.Symbol]
    ) -> sp.Expr:
        """Return the call of an `ir.IntervalProbability` with these arguments."""
        declaration, arguments = self.declaration, self._density_arguments
        self.add_formula(
            _LOG_DENSITY, [*declaration.variables, *arguments], derive_log_density(declaration)
        )
        call = IntervalProbability("log_probability", _LOG_DENSITY)
        self._runtime_calls[call.name] = call
        return build_method_call(call.name, *log_tails, *endpoints, *arguments)

    def _stabilize_definition(self, value: sp.Expr) -> sp.Expr:
        """Stabilise `value`. A derivative of sums is left to lowering, if that can take it."""
        if isinstance(value, sp.Derivative) and value.has(Total):
            stable = self.stabilize(value.expr)
            if _is_differentiable(stable.replace(Total, lambda summand: summand), value.variables):
                return sp.Derivative(stable, *value.variables)
            value = value.expr.diff(*value.variables)
        return self.stabilize(interpolate_removable_singularities(self.declaration, value))

    def _add_quadrature(
        self, node: sp.Expr, is_logarithm: bool, region: Region | None = None
    ) -> sp.Expr:
        """Return a call that computes an integral, series, quantile or mean, or its logarithm.

        `region` includes the variables of the enclosing quadratures, if there are any.
        """
        if isinstance(node, ExpectedValue):
            self._expected_values.append(node.args[0])
            means = build_method_call(_EXPECTATIONS, *self._density_arguments)
            # The quadrature divides by the density's total.
            total = self.stabilize(1 - compute_mass_at_infinity(self.declaration))
            return f.item(means, len(self._expected_values) - 1) * total
        levels: tuple[sp.Expr, ...] = ()
        if isinstance(node, Quantile):
            kind = QuadratureKind.QUANTILE
            density, level, lower, upper, is_discrete = node.args
            ((t,), integrand), levels = density.args, (level, 1 - level)
        else:
            kind = QuadratureKind.LOG_INTEGRAL if is_logarithm else QuadratureKind.INTEGRAL
            *inner_limits, (t, lower, upper) = node.limits
            integrand = node.func(node.function, *inner_limits) if inner_limits else node.function
            is_discrete = isinstance(node, sp.Sum)
        outer, domain = (
            region or self.declaration.region,
            Domain(lower, upper, integer=bool(is_discrete)),
        )
        inner = Region((*outer.domains, (t, domain)), outer.condition)
        if (
            kind is QuadratureKind.LOG_INTEGRAL
            and inner.estimate_sign(integrand) is None
            and not integrand.has(sp.Integral, sp.Sum)
        ):
            return sp.log(self._add_quadrature(node, False, region))
        if kind is not QuadratureKind.INTEGRAL:
            integrand = expand_log(integrand, inner)

        self._quadrature_count += 1
        name = f"{kind.value}_{self._quadrature_count}"
        call = Quadrature(name, kind, f"{name}_integrand", None, bool(is_discrete))
        arguments = sorted(integrand.free_symbols - {t}, key=sp.default_sort_key)
        stabilize = self._create_stabilizer(inner, [t])
        self.add_function(call.integrand, [t, *arguments], stabilize(integrand))
        if breakpoints := solve_breakpoints(integrand, t, inner):
            call = call._replace(breakpoints=f"{name}_breakpoints")
            self.add_function(f"{name}_breakpoints", arguments, [*map(stabilize, breakpoints)])
        self._runtime_calls[name] = call
        stabilize = self.stabilize if region is None else self._create_stabilizer(region, ())
        return build_method_call(name, *map(stabilize, (*levels, lower, upper)), *arguments)

    def _create_stabilizer(self, region: Region, variables: Collection[sp.Symbol]) -> Stabilizer:
        add_quadrature = partial(self._add_quadrature, region=region)
        return Stabilizer(region, {*self.declaration.data_symbols, *variables}, add_quadrature)

    def _add_expectations(self) -> None:
        """Add one quadrature for all the expected values, which share their nodes."""
        declaration = self.declaration
        if len(declaration.variables) > 1:
            raise ModelError("an expectation under this joint density has no closed form")
        self.add_density_functions()
        # A score is divided by sums that cancel in the tails, whereas their logarithms do not.
        stabilize = self._create_stabilizer(declaration.region, ())
        for logarithm in derive_log_density(declaration).atoms(sp.log):
            if (total := logarithm.args[0]).is_Add:
                stabilize.rewritten[total] = sp.exp(self.stabilize(sp.log(total)))
        integrands = [
            stabilize(split_at_lower_endpoint(declaration, value))
            for value in self._expected_values
        ]
        name = f"{_EXPECTATIONS}_integrand"
        self.add_function(name, [*declaration.variables, *self._density_arguments], integrands)
        self._runtime_calls[_EXPECTATIONS] = Expectation(
            _EXPECTATIONS, name, _LOG_DENSITY, _SUPPORT, _BREAKPOINTS, declaration.is_discrete
        )


def compile_kernel(kernel: KernelIR) -> str:
    """Return the Python module for a `kernel` as built."""
    return emit_module(run_passes(kernel))


def load_kernel_ir(kernel: KernelIR) -> Any:
    """Compile a `kernel` as built, and return an instance of its class."""
    return load_kernel_source(compile_kernel(kernel))


def _is_differentiable(expression: sp.Expr, variables: Sequence[sp.Symbol]) -> bool:
    differentiator = Differentiator()
    try:
        for variable in variables:
            expression = differentiator.differentiate_expression(expression, variable)
    except NotDifferentiableError:
        return False
    return True


def _find_zero_data(declaration: Declaration) -> list[sp.Symbol]:
    """Return the data for which 0 is an ordinary value, with a positive and finite density."""
    candidates = [x for x in declaration.data_symbols if x.is_nonnegative and not x.is_positive]
    points = declaration.region.points[:_ZERO_TEST_POINT_COUNT]
    return [
        x
        for x in candidates
        if all(0 < evaluate_at_point(declaration.density, p | {x: 0}) < mp.inf for p in points)
    ]
