"""Scheduling: split a sample function into the methods that `runtime.kernel.Kernel` specifies.

Sums that do not depend on the parameters become `statistics`, which are computed once. A sum of a
product becomes a dot product, and a sum of logarithms a fused call.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import sympy as sp

from symmle.algebra import primitives as f
from symmle.compiler.ir import (
    Argument,
    Assignment,
    Attribute,
    Function,
    KernelIR,
    ObjectArgument,
    Outputs,
    Reduction,
    SampleFunction,
    SequenceArgument,
    find_dependencies,
    flatten_outputs,
    select_assignments,
)
from symmle.compiler.passes.temporaries import create_temporary

_TOTAL, _DOT = ObjectArgument("total"), ObjectArgument("dot")
_MAX_FACTORIZATIONS = 32
"""Their number is exponential, so a monomial with more only has one factor split off."""
_MAX_PRODUCT_LABEL_LENGTH = 32


def split_sample_function(kernel: KernelIR) -> KernelIR:
    """Return `kernel` with the functions and attributes for its lowered sample function."""
    sample = kernel.sample_function
    assert sample is not None
    schedule = _Schedule(sample)
    counts = {"centred_count": len(sample.centrings), "statistic_count": len(schedule.statistics)}
    attributes = [Attribute(name, count) for name, count in counts.items() if count]
    if sample.solutions:
        indices = sorted(sample.theta.index(solution.target) for solution in sample.solutions)
        attributes.append(Attribute("eliminated_indices", tuple(indices)))
    return replace(
        kernel,
        attributes=(*kernel.attributes, *attributes),
        functions=(
            *kernel.functions,
            *schedule.build_array_functions(),
            *schedule.build_scalar_functions(),
        ),
        supports_multiprecision=sample.derivatives is not None,
    )


class _Schedule:
    """The reductions of a sample function, grouped by when they are computed.

    `output_sums` is a prefix of `sums`, so a function that needs the former accepts either.
    """

    def __init__(self, sample: SampleFunction) -> None:
        self.sample = sample
        solutions = [solution.value for solution in sample.solutions]
        for_outputs = sample.find_reductions([*sample.outputs, *solutions])
        for_derivatives = sample.find_reductions([*flatten_outputs(sample.derivatives or ())])
        self.reductions = list(dict.fromkeys(for_outputs + for_derivatives))
        static_arrays = sample.static_arrays
        self.statistics = [
            reduction
            for reduction in self.reductions
            if reduction.summand.free_symbols <= static_arrays
        ]
        self.output_sums = [item for item in for_outputs if item not in self.statistics]
        self.sums = [item for item in self.reductions if item not in self.statistics]
        self.fused_calls = self._find_fused_calls()

    def build_array_functions(self) -> Iterator[Function]:
        """Yield the function for the features, and those that reduce the features to sums."""
        sample = self.sample
        summands = [self.fused_calls.get(target, summand) for target, summand in self.reductions]
        used = find_dependencies(summands, sample.body + sample.prologue)
        candidates = (*sample.columns, *(feature.target for feature in sample.features))
        uncentred = [symbol for symbol in candidates if symbol in used]
        outputs = (*(centring.feature for centring in sample.centrings), *uncentred)
        yield _build_function("compute_features", sample.columns, sample.features, outputs)

        features = (*(centring.centred for centring in sample.centrings), *uncentred)
        arguments = SequenceArgument("features", features), _TOTAL, _DOT
        theta = SequenceArgument("theta", sample.theta)
        if self.statistics:
            yield self._build_reducer("compute_statistics", arguments, self.statistics)
        if self.output_sums:
            yield self._build_reducer("compute_output_sums", (theta, *arguments), self.output_sums)
        if self.sums and sample.derivatives:
            yield self._build_reducer("compute_derivative_sums", (theta, *arguments), self.sums)

    def build_scalar_functions(self) -> Iterator[Function]:
        """Yield the functions of the parameters and of the sums."""
        sample = self.sample

        def list_arguments(theta: Sequence[sp.Symbol], sums: list[Reduction]) -> list[Argument]:
            return [
                SequenceArgument("theta", tuple(theta)),
                sample.sample_size,
                SequenceArgument("centres", tuple(item.centre for item in sample.centrings)),
                SequenceArgument("statistics", tuple(item.target for item in self.statistics)),
                SequenceArgument("sums", tuple(item.target for item in sums), is_prefix=True),
            ]

        if sample.solutions:
            solved = {solution.target for solution in sample.solutions}
            theta = [sp.Dummy() if symbol in solved else symbol for symbol in sample.theta]
            arguments = list_arguments(theta, self.output_sums)
            function = _build_function(
                "eliminate_parameters", arguments, sample.solutions, sample.theta
            )
            yield replace(function, accepts_floats=True)
        arguments = list_arguments(sample.theta, self.output_sums)
        yield _build_function("evaluate_outputs", arguments, sample.scalars, sample.outputs)
        if sample.derivatives:
            arguments = list_arguments(sample.theta, self.sums)
            function = _build_function(
                "evaluate_derivatives", arguments, sample.scalars, sample.derivatives
            )
            yield replace(function, accepts_floats=True)

    def _find_fused_calls(self) -> dict[sp.Symbol, sp.Expr]:
        """Return a fused call for each sum of a logarithm whose elements nothing else reads."""
        sample, calls = self.sample, {}
        nodes = sample.features + sample.body
        values = {node.target: node.value for node in nodes}
        for target, summand in self.reductions:
            if summand in values and (call := f.fuse_log_sum(values[summand])) is not None:
                readers = [other.summand for other in self.reductions if other.summand != summand]
                readers += [centring.feature for centring in sample.centrings]
                if summand not in find_dependencies(readers, nodes):
                    calls[target] = call
        return calls

    def _build_reducer(
        self, name: str, arguments: Sequence[Argument], reductions: list[Reduction]
    ) -> Function:
        products = _ProductTable()
        summands = sorted((reduction.summand for reduction in reductions), key=_compute_degree)
        factors = {summand: products.factorize_monomial(summand) for summand in summands}
        outputs = tuple(
            self.fused_calls.get(target, products.build_sum(summand, factors[summand]))
            for target, summand in reductions
        )
        assignments = (*self.sample.body, *self.sample.prologue, *products.assignments)
        return _build_function(name, arguments, assignments, outputs)


def _build_function(
    name: str, arguments: Sequence[Argument], assignments: Sequence[Assignment], outputs: Outputs
) -> Function:
    selected = select_assignments(flatten_outputs(outputs), assignments)
    return Function(name, tuple(arguments), selected, outputs)


class _ProductTable:
    """The products of arrays from which each monomial's sum is one dot product."""

    def __init__(self) -> None:
        self.assignments: list[Assignment] = []
        self._products: dict[sp.Expr, sp.Symbol] = {}

    def factorize_monomial(self, monomial: sp.Expr) -> tuple[sp.Symbol, ...]:
        """Return one or two arrays whose product is `monomial`, with the fewest new products."""
        if monomial.is_Symbol:
            return (monomial,)
        cheapest = min(
            _list_factorizations(monomial),
            key=lambda pair: (
                sum(map(self._estimate_cost, set(pair))),
                max(map(_compute_degree, pair)),
            ),
        )
        return tuple(map(self._add_product, cheapest))

    def build_sum(self, monomial: sp.Expr, factors: tuple[sp.Symbol, ...]) -> sp.Expr:
        """Return the call that sums `monomial`, given its `factors`."""
        if monomial in self._products:
            factors = (self._products[monomial],)
        return f.declare_function((_DOT if len(factors) == 2 else _TOTAL).name)(*factors)

    def _estimate_cost(self, monomial: sp.Expr) -> int:
        """Return roughly how many array multiplications `monomial` still needs."""
        if self._is_available(monomial):
            return 0
        pairs = _list_factorizations(monomial)
        is_one_product = any(all(map(self._is_available, pair)) for pair in pairs)
        return 1 if is_one_product else _compute_degree(monomial)

    def _is_available(self, monomial: sp.Expr) -> bool:
        return monomial.is_Symbol or monomial in self._products

    def _add_product(self, monomial: sp.Expr) -> sp.Symbol:
        if not self._is_available(monomial):
            target = create_temporary(monomial, _MAX_PRODUCT_LABEL_LENGTH)
            value = sp.Mul(*self.factorize_monomial(monomial))
            self.assignments.append(Assignment(target, value))
            self._products[monomial] = target
        return self._products.get(monomial, monomial)


def _compute_degree(monomial: sp.Expr) -> int:
    return int(sum(monomial.as_powers_dict().values()))


def _list_factorizations(monomial: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Yield pairs of monomials whose product is `monomial`."""
    powers = monomial.as_powers_dict()
    if math.prod(power + 1 for power in powers.values()) > _MAX_FACTORIZATIONS:
        yield from ((node, monomial / node) for node in powers)
        return
    for exponents in product(*(range(power + 1) for power in powers.values())):
        if 0 < 2 * sum(exponents) <= sum(powers.values()):
            factor = sp.Mul(*(node**k for node, k in zip(powers, exponents, strict=True)))
            yield factor, monomial / factor
