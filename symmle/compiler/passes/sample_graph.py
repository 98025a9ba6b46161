"""The polynomial form of sums over a sample, which lowering and differentiation share.

Every function of an observation becomes a polynomial in *nodes*: named arrays such as exp(k·u).
A node's derivative is again such a polynomial, so the sum of any derivative is a combination of
few distinct sums of monomials, with coefficients that depend on the parameters alone.
"""

from dataclasses import replace

import sympy as sp

from symmle.algebra import primitives as f
from symmle.algebra.simplification.linear_combinations import to_linear_combination
from symmle.compiler.ir import (
    Assignment,
    Centring,
    Reduction,
    SampleFunction,
    select_assignments,
)
from symmle.compiler.passes.constant_folding import fold_selection
from symmle.compiler.passes.temporaries import create_temporary, label_expression

_MAX_DEGREE = 12
"""A higher power is one node: the cost of factoring a monomial grows steeply with its degree."""
_MAX_SUM_LABEL_LENGTH = 40


class SampleGraph:
    """A mutable copy of a `SampleFunction`, to which a pass adds nodes, sums and scalars.

    Equal nodes and equal sums are created once.
    """

    def __init__(self, function: SampleFunction) -> None:
        self._function = function
        self._columns = set(function.columns)
        self.arrays, self.static_arrays = function.arrays, function.static_arrays
        self.definitions = {
            assignment.target: assignment
            for assignment in function.features + function.body + function.scalars
        }
        self.summands: dict[sp.Symbol, sp.Expr] = dict(function.reductions)
        self._centrings = {centring.feature: centring for centring in function.centrings}
        self._nodes = {value: node for node, value, _ in function.features + function.body}
        self._sums = {summand: target for target, summand in function.reductions}

    def build_function(self) -> SampleFunction:
        """Return the sample function with everything that was added to the graph."""
        features, body, scalars = [], [], []
        for assignment in self.definitions.values():
            if assignment.target not in self.arrays:
                scalars.append(assignment)
            elif assignment.value.free_symbols <= self._columns:
                features.append(assignment)
            else:
                body.append(assignment)
        prologue = select_assignments([node.value for node in body], scalars)
        return replace(
            self._function,
            features=tuple(features),
            centrings=tuple(self._centrings.values()),
            prologue=prologue,
            body=tuple(body),
            reductions=tuple(Reduction(*pair) for pair in self.summands.items()),
            epilogue=tuple(scalar for scalar in scalars if scalar not in prologue),
        )

    def add_scalar(self, assignment: Assignment) -> sp.Symbol:
        """Add or replace the definition of a scalar, and return its symbol."""
        self.definitions[assignment.target] = assignment
        return assignment.target

    def sum_polynomial(self, polynomial: sp.Expr) -> sp.Expr:
        """Return the sum of `polynomial` over the sample, as a combination of reductions."""
        terms = []
        for monomial, coefficient in to_linear_combination(polynomial, self.arrays).items():
            if monomial == 1:
                terms.append(coefficient * self._function.sample_size)
                continue
            if monomial not in self._sums:
                label = label_expression(monomial, _MAX_SUM_LABEL_LENGTH)
                self._sums[monomial] = sp.Dummy(f"sum_{label}", real=True)
                self.summands[self._sums[monomial]] = monomial
            terms.append(coefficient * self._sums[monomial])
        return sp.Add(*terms)

    def separate_parameters(self, expression: sp.Expr, is_root: bool = False) -> sp.Expr:
        """Return `expression` as a polynomial whose nodes depend on as few parameters as possible.

        Moving mu out of (x - mu)², exp((x - mu)/b) or cos(x - mu) is stable once x is centred.
        `is_root` marks the whole summand, whose own terms need no centring.
        """
        if not self._is_array(expression):
            return expression
        if expression.is_Add and not is_root:
            centred = self._centre_affine(expression, needs_parameter_offset=True)
            if centred is not None:
                return centred
        if expression.is_Add or (
            expression.is_Mul and all(map(self._is_separable, expression.args))
        ):
            return expression.func(*map(self.separate_parameters, expression.args))
        if _is_low_power(expression) and not expression.free_symbols <= self.static_arrays:
            # A selection cannot be centred, so expanding its power would cancel.
            convert = (
                self._to_monomial if expression.base.has(f.where) else self.separate_parameters
            )
            return convert(expression.base) ** expression.exp
        if isinstance(expression, (sp.exp, sp.cos, sp.sin)):
            is_trigonometric = not isinstance(expression, sp.exp)
            argument = self._centre_affine(expression.args[0], is_trigonometric)
            if argument is not None:
                return self._apply_addition_formula(expression.func, argument)
        return self.to_polynomial(expression)

    def to_polynomial(self, expression: sp.Expr) -> sp.Expr:
        """Return `expression` as a polynomial in nodes, without separating its parameters."""
        if not self._is_array(expression):
            return expression
        if expression.is_Add:
            return sp.Add(*map(self.to_polynomial, expression.args))
        if expression.is_Mul:  # Expanding x - mu would lose the digits that the two share.
            return sp.Mul(
                *(
                    self._to_monomial(factor)
                    if self._is_residual(factor)
                    else self.to_polynomial(factor)
                    for factor in expression.args
                )
            )
        if expression.func == f.where:
            condition, if_true, if_false = expression.args
            condition = self._to_monomial(condition)
            if condition in (sp.true, sp.false):
                return self.to_polynomial(if_true if condition else if_false)
            return self._mask_polynomial(condition, if_true) + self._mask_polynomial(
                ~condition, if_false
            )
        return self._to_monomial(expression)

    def _apply_addition_formula(self, function: sp.FunctionClass, argument: sp.Expr) -> sp.Expr:
        """Return exp, cos or sin of the affine `argument`, with its offset outside the nodes."""
        terms = to_linear_combination(argument, self.arrays)
        offset = terms.pop(sp.S.One, sp.S.Zero)
        u = sp.Add(*(coefficient * array for array, coefficient in terms.items()))
        if function is sp.exp:
            return sp.exp(offset) * self._add_node(sp.exp(self._to_monomial(u)))
        cos, sin = self._to_monomial(sp.cos(u)), self._to_monomial(sp.sin(u))
        first, second = (cos, -sin) if function is sp.cos else (sin, cos)
        return first * sp.cos(offset) + second * sp.sin(offset)

    def _is_separable(self, factor: sp.Expr) -> bool:
        base = factor.base if _is_low_power(factor) else factor
        is_separate = not self._is_array(base) or base.free_symbols <= self.static_arrays
        return bool(is_separate or base.is_Add or isinstance(base, (sp.exp, sp.cos, sp.sin)))

    def _centre_affine(self, expression: sp.Expr, needs_parameter_offset: bool) -> sp.Expr | None:
        """Return an affine function of static arrays in terms of centred arrays, or else None.

        With `needs_parameter_offset`, also return None if the offset is a constant.
        """

        def extract_features(part: sp.Expr) -> sp.Expr:
            if not self._is_array(part) or part.is_Symbol:
                return part
            if part.is_Add or part.is_Mul:
                return part.func(*map(extract_features, part.args))
            return self._add_node(part) if part.free_symbols <= self._columns else part

        if expression.free_symbols <= self.static_arrays or expression.has(f.clamped_log):
            return None
        expression = extract_features(expression)
        terms = to_linear_combination(expression, self.arrays)
        offset = terms.pop(sp.S.One, sp.S.Zero)
        if not set(terms) <= self.static_arrays or (
            needs_parameter_offset and not offset.free_symbols
        ):
            return None
        return expression.xreplace({feature: self._centre_feature(feature) for feature in terms})

    def _centre_feature(self, feature: sp.Symbol) -> sp.Expr:
        """Return `feature` as the sum of a centred array and a scalar centre."""
        if feature not in self._centrings:
            centred = sp.Dummy(f"centred_{feature.name}", real=True)
            centre = sp.Dummy(f"centre_{feature.name}", real=True)
            self._centrings[feature] = Centring(feature, centred, centre)
            self.arrays.add(centred)
            self.static_arrays.add(centred)
        return self._centrings[feature].centred + self._centrings[feature].centre

    def _is_residual(self, expression: sp.Expr) -> bool:
        """Return whether `expression` is a static array plus a function of the parameters."""
        offset, array = expression.as_independent(*self.arrays, as_Add=True)
        is_static = array.free_symbols <= self.static_arrays
        return bool(offset.free_symbols and expression.is_Add and is_static)

    def _mask_polynomial(self, condition: sp.Basic, expression: sp.Expr) -> sp.Expr:
        """Return the polynomial that is `expression` where `condition` is true, and else 0."""

        def mask_monomial(monomial: sp.Expr) -> sp.Expr:
            zero = sp.S.Zero
            if self._is_array(monomial) and not self._is_array(condition):
                # A scalar condition selects a whole branch, which must be an array to be summed.
                zero = self._add_node(f.zeros_like(self._function.columns[0]))
            return self._add_node(f.where(condition, monomial, zero))

        if expression.is_infinite or expression is sp.nan:
            return mask_monomial(expression)
        terms = to_linear_combination(self.to_polynomial(expression), self.arrays)
        return sp.Add(
            *(coefficient * mask_monomial(monomial) for monomial, coefficient in terms.items())
        )

    def _to_monomial(self, expression: sp.Basic) -> sp.Basic:
        """Return `expression` as a scalar coefficient times a monomial in nodes."""
        if not self._is_array(expression) or expression.is_Symbol:
            return expression
        if expression.is_Mul or not isinstance(expression, sp.Expr):
            return expression.func(*map(self._to_monomial, expression.args))
        if _is_low_power(expression):
            return self._to_monomial(expression.base) ** expression.exp
        if expression.free_symbols <= self._columns:
            return self._add_node(expression)
        if (
            expression.is_Pow
            and expression.exp.is_Rational
            and abs(expression.exp.p) <= _MAX_DEGREE
        ):
            root = self._to_monomial(expression.base)
            if expression.exp.q > 1:
                root = self._add_node(
                    sp.Pow(self._add_node(root), sp.Rational(1, expression.exp.q))
                )
            if expression.exp < 0:
                root = self._add_node(1 / self._add_node(root))
            return root ** abs(expression.exp.p)
        # SymPy may decide a condition when it is rebuilt.
        rebuilt = fold_selection(expression.func(*map(self._to_monomial, expression.args)))
        if rebuilt.is_Add and rebuilt.could_extract_minus_sign():
            return -self._add_node(-rebuilt)
        return self._add_node(rebuilt)

    def _add_node(self, value: sp.Expr) -> sp.Expr:
        """Return the node for an array `value`. Symbols and scalars are returned unchanged."""
        if value.is_Symbol or not self._is_array(value):
            return value
        if value not in self._nodes:
            node = self._nodes[value] = create_temporary(value)
            self.definitions[node] = Assignment(node, value)
            self.arrays.add(node)
            if value.free_symbols <= self.static_arrays:
                self.static_arrays.add(node)
        return self._nodes[value]

    def _is_array(self, expression: sp.Basic) -> bool:
        return not self.arrays.isdisjoint(expression.free_symbols)


def _is_low_power(expression: sp.Basic) -> bool:
    return bool(
        expression.is_Pow and expression.exp.is_Integer and 0 < expression.exp <= _MAX_DEGREE
    )
