"""Choose the identifier of each symbol in generated code.

The model's symbols keep their names. A temporary is named after its value if that gives a short
name (`log_x`, `inv_s2`, `half_nu`), and is otherwise numbered (`t1`). Digits at the end of any
other name are an exponent. An array that appears in products gets a short name (`residual`, `u`),
so that a sum can be named after its monomial (`sum_residual2_u`).
"""

import keyword
import re
import unicodedata
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from itertools import chain, count

import sympy as sp

from symmle.algebra import primitives as f
from symmle.compiler.ir import Function, KernelIR, SampleFunction, SequenceArgument

_RESERVED = frozenset(
    {
        *keyword.kwlist,
        *f.KERNEL_PRIMITIVES,
        *("inf", "nan", "pi", "euler_gamma", "self", "xp", "_"),
        *("theta", "centres", "statistics", "sums", "features", "total", "dot", "sample"),
    }
)
_MAX_NAME_LENGTH = 20
_MAX_SUM_NAME_LENGTH = 28
_MAX_FACTOR_NAME_LENGTH = 10
_ARRAY_LETTERS = "uvwpqrgh"
_FUNCTION_WORDS = {"clip_exponent": "clipped"}
_NUMBER_WORDS = {1: "one", 2: "two", 3: "three", 4: "four", sp.S.Half: "half"}


def assign_local_names(kernel: KernelIR) -> KernelIR:
    """Return `kernel` with the `identifiers` of each function filled in.

    Identifiers are valid in Python, and distinct from each other and from the primitives. The
    arrays and sums of the sample function have the same names in all functions.
    """
    scope = _Scope()
    for symbol, name in kernel.model_symbols.items():
        scope.assign_name(symbol, name)
    if kernel.sample_function is not None:
        _assign_sample_names(scope, kernel.sample_function)
    functions = tuple(
        _assign_function_names(copy(scope), function) for function in kernel.functions
    )
    return replace(kernel, functions=functions)


def _assign_function_names(scope: "_Scope", function: Function) -> Function:
    for argument in function.arguments:
        if isinstance(argument, sp.Symbol):
            scope.assign_name(argument, argument.name)
        elif isinstance(argument, SequenceArgument):
            for symbol in argument.elements:
                scope.assign_name(symbol, symbol.name)
    for target, _, name in function.assignments:
        if name is not None:
            scope.assign_name(target, name)
    for target, value, _ in function.assignments:
        scope.assign_temporary_name(target, value)
    return replace(function, identifiers=scope.names)


def _assign_sample_names(scope: "_Scope", sample: SampleFunction) -> None:
    for column in sample.columns:
        scope.assign_name(column, column.name)
    scope.monomials = {array: array for array in sample.arrays}
    factors = set().union(
        *(summand.free_symbols for _, summand in sample.reductions if not summand.is_Symbol)
    )

    def assign_array_name(symbol: sp.Symbol, name: str | None) -> None:
        names = [name] if name and len(name) <= _MAX_NAME_LENGTH else []
        if symbol in factors:
            names = [name for name in names if _is_factor_name(name)]
        scope.assign_first_free(
            symbol, chain(names, _ARRAY_LETTERS, _generate_numbered_names("term"))
        )

    for target, value, _ in sample.features:
        assign_array_name(target, scope.describe_value(value))
    for feature, centred, centre in sample.centrings:
        scope.assign_name(centre, f"centre_{scope.names[feature]}")
        is_only_factor = centred in factors and len(sample.centrings) == 1
        assign_array_name(
            centred, "deviation" if is_only_factor else f"centred_{scope.names[feature]}"
        )
    data = set(sample.columns) | {feature.target for feature in sample.features}
    # Hoisting has replaced each reciprocal of a parameter by a symbol of the prologue.
    scales = {
        *sample.theta,
        *(item.target for item in sample.prologue if _is_reciprocal(item.value)),
    }
    for target, value, _ in sample.body:
        if _is_residual(value, data, scope.monomials):
            assign_array_name(target, "residual")
            data.add(target)
            continue
        if scope.standardized is None:
            scope.standardized = _find_standardized(value, data, scales)
        assign_array_name(target, scope.describe_value(value))
    for target, summand in sample.reductions:
        name = f"sum_{scope.describe_monomial(summand)}"
        names = [name] if len(name) <= _MAX_SUM_NAME_LENGTH else []
        scope.assign_first_free(target, chain(names, _generate_numbered_names("sum")))


def _is_factor_name(name: str) -> bool:
    """Return whether `name` stays clear as one of several factors in the name of a product."""
    is_compound = name.count("_") > 1 or name.startswith(("inv_", "minus_"))
    return len(name) <= _MAX_FACTOR_NAME_LENGTH and not is_compound


def _is_reciprocal(value: sp.Basic) -> bool:
    return bool(value.is_Pow and value.exp == -1 and value.base.is_Symbol)


def _is_residual(value: sp.Basic, data: set[sp.Symbol], arrays: Iterable[sp.Symbol]) -> bool:
    """Return whether `value` is the difference of one of `data` and a scalar symbol."""
    if not value.is_Add or len(value.args) != 2:
        return False
    symbols = value.free_symbols
    is_difference = len(symbols) == 2 and all(
        term in symbols or -term in symbols for term in value.args
    )
    return is_difference and len(symbols & data) == len(symbols.intersection(arrays)) == 1


def _find_standardized(
    value: sp.Basic, data: set[sp.Symbol], scales: set[sp.Symbol]
) -> sp.Expr | None:
    """Return the first product of one of `data` and one of `scales` in `value`, if there is one."""
    for part in sp.preorder_traversal(value):
        if part.is_Mul and len(part.args) == 2 and data & {*part.args} and scales & {*part.args}:
            return part
    return None


def _generate_numbered_names(stem: str) -> Iterator[str]:
    return (f"{stem}{number}" for number in count(1))


class _Scope:
    """The identifiers that have been assigned so far."""

    def __init__(self) -> None:
        self.names: dict[sp.Symbol, str] = {}
        self.monomials: dict[sp.Symbol, sp.Expr] = {}
        """Each array as a monomial in the sample function's arrays."""
        self.standardized: sp.Expr | None = None
        """The scaled observation, which is called z."""
        self._used_names = set(_RESERVED)
        self._numbered: set[sp.Symbol] = set()

    def __copy__(self) -> "_Scope":
        scope = _Scope()
        scope.names, scope.monomials = dict(self.names), dict(self.monomials)
        scope.standardized, scope._used_names = self.standardized, set(self._used_names)
        return scope

    def assign_name(self, symbol: sp.Symbol, name: str) -> None:
        """Name `symbol`, unless it has a name. Only letters, digits and underscores are kept."""
        stem = re.sub(r"\W", "", unicodedata.normalize("NFKC", name))
        stem = stem if stem.isidentifier() and not stem.startswith("__") else "value"
        stem += "_" * (stem in _RESERVED and stem != "_")
        self.assign_first_free(symbol, chain([stem], (f"{stem}_{number}" for number in count(2))))

    def assign_first_free(self, symbol: sp.Symbol, names: Iterable[str]) -> None:
        """Give `symbol` the first of `names` that is not in use, unless it has a name."""
        if symbol not in self.names:
            self.names[symbol] = next(name for name in names if name not in self._used_names)
            self._used_names.add(self.names[symbol])

    def assign_temporary_name(self, symbol: sp.Symbol, value: sp.Basic) -> None:
        """Name `symbol` after `value`, or number it, unless it has a name."""
        if symbol in self.names:
            return
        if self._is_monomial(value):
            self.monomials[symbol] = value.xreplace(self.monomials)
            name: str | None = self.describe_monomial(self.monomials[symbol])
        else:
            name = self.describe_value(value)
        if name and len(name) <= _MAX_NAME_LENGTH and name not in self._used_names:
            self.assign_first_free(symbol, [name])
            return
        # If the model has a symbol t, then t2 would read as its square.
        stem = "t" if isinstance(value, sp.Expr) else "mask"
        self.assign_first_free(
            symbol, _generate_numbered_names("tmp" if stem in self._used_names else stem)
        )
        self._numbered.add(symbol)

    def describe_monomial(self, monomial: sp.Expr) -> str:
        """Return the names of the factors of `monomial`, each with its exponent."""
        powers = sorted(
            (self.names[array].rstrip("_") or "x", int(power))
            for array, power in monomial.as_powers_dict().items()
        )
        return "_".join(_describe_power(name, power) for name, power in powers)

    def describe_value(self, value: sp.Basic) -> str | None:
        """Return a name for one operation on named operands, or None if there is no clear one."""
        if value == self.standardized and "z" not in self._used_names:
            return "z"
        if value.is_Pow:
            return self._describe_power(value)
        if value.is_Mul:
            return self._describe_product(value)
        if value.is_Add:
            return self._describe_sum(value)
        return self._describe_call(value) if isinstance(value, sp.Function) else None

    def _is_monomial(self, value: sp.Basic) -> bool:
        return isinstance(value, sp.Expr) and all(
            base in self.monomials and power.is_Integer and power > 0
            for base, power in (factor.as_base_exp() for factor in sp.Mul.make_args(value))
        )

    def _describe_operand(self, operand: sp.Basic, max_words: int = 1) -> str | None:
        if operand == self.standardized and "z" not in self.names.values():
            return "z"
        if operand.is_Number:
            return _NUMBER_WORDS.get(operand)
        if not operand.is_Symbol:
            name = self.describe_value(operand) if max_words > 1 else None
        else:
            name = None if operand in self._numbered else self.names.get(operand, "").rstrip("_")
        return name if name and name.count("_") < max_words else None

    def _describe_power(self, power: sp.Expr) -> str | None:
        exponent = abs(power.exp)
        base = self._describe_operand(power.base, max_words=2)
        if base is None or not (power.exp.is_Integer or exponent == sp.S.Half):
            return None
        name = _describe_power(base, int(exponent)) if exponent.is_Integer else f"sqrt_{base}"
        return f"inv_{name}" if power.exp < 0 else name

    def _describe_product(self, product: sp.Expr) -> str | None:
        coefficient, factors = product.as_coeff_mul()
        if len(factors) == 1:
            word = "minus" if coefficient == -1 else _NUMBER_WORDS.get(coefficient)
            name = self._describe_operand(factors[0], max_words=2)
            return f"{word}_{name}" if word and name else None
        names = [self._describe_operand(factor, max_words=2) for factor in factors]
        if coefficient != 1 or len(names) != 2 or not all(names):
            return None
        first, second = sorted(filter(None, names), key=lambda name: name.startswith("inv_"))
        if "_" in first:
            return None
        if second.startswith("inv_"):
            return f"{first}_over_{second.removeprefix('inv_')}"
        return None if "_" in second else f"{first}_{second}"

    def _describe_sum(self, total: sp.Expr) -> str | None:
        if len(total.args) != 2:
            return None
        first, second = sorted(total.args, key=lambda term: term.could_extract_minus_sign())
        is_difference = second.could_extract_minus_sign()
        names = [
            self._describe_operand(term) for term in (first, -second if is_difference else second)
        ]
        return (
            f"{names[0]}_{'minus' if is_difference else 'plus'}_{names[1]}" if all(names) else None
        )

    def _describe_call(self, call: sp.Expr) -> str | None:
        function, operands = call.func.__name__, call.args
        if function == "polygamma" and operands[0] == 1:
            function, operands = "trigamma", operands[1:]
        function = _FUNCTION_WORDS.get(function, function)
        name = self._describe_operand(operands[0], max_words=3) if len(operands) == 1 else None
        return f"{function}_{name}" if name else None


def _describe_power(name: str, exponent: int) -> str:
    if exponent == 1:
        return name
    if "_" in name or name[-1].isdigit():
        return f"{name}_{ {2: 'squared', 3: 'cubed'}.get(exponent, f'pow{exponent}') }"
    return f"{name}{exponent}"
