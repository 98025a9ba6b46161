"""The inverse of an expression on each interval where it is monotone."""

from collections.abc import Callable
from typing import NamedTuple

import sympy as sp

from symmle.algebra.conditions import compare_values, determine_sign
from symmle.algebra.region import Region
from symmle.algebra.simplification.closed_forms import factor_if_shorter
from symmle.algebra.simplification.factoring import factor_expression

_INVERSE_PAIRS = ((sp.exp, sp.log), (sp.sinh, sp.asinh), (sp.tanh, sp.atanh))
_INVERSES = {f: g for pair in _INVERSE_PAIRS for f, g in (pair, pair[::-1])}
_INVERSES |= {sp.atan: sp.tan, sp.asin: sp.sin, sp.erf: sp.erfinv}
_INVERSES |= {sp.erfc: lambda u: -sp.erfinv(u - 1)}

_MAX_OCCURRENCE_COUNT = 4
"""Of the variable in a rational function that may reduce to a quadratic or a Möbius map."""

Transform = Callable[[sp.Expr], sp.Expr]


class Branch(NamedTuple):
    """An interval of x, parametrised as x = inverse(u) for u from `lower` to `upper`."""

    inverse: Transform
    lower: sp.Expr
    upper: sp.Expr
    direction: int = 1
    """1 if x increases with u, and -1 if it decreases."""

    def compose_with(self, forward: Transform, backward: Transform, direction: int) -> "Branch":
        """Return the branch in v = forward(u), where u = backward(v).

        `direction` is 1 if `forward` is increasing, and -1 if it is decreasing.
        """
        lower, upper = (
            factor_if_shorter(forward(bound)) for bound in (self.lower, self.upper)[::direction]
        )
        return Branch(lambda u: self.inverse(backward(u)), lower, upper, self.direction * direction)


def build_identity_branch(lower: sp.Expr, upper: sp.Expr) -> Branch:
    """Return the branch u = x from `lower` to `upper`."""
    return Branch(lambda x: x, lower, upper)


def find_monotone_branches(
    h: sp.Expr, x: sp.Symbol, start: Branch, region: Region
) -> list[Branch] | None:
    """Return the branches of u = h(x) that cover `start`, or None if `h` cannot be inverted.

    Raise `UndecidedConditionError` if they depend on a sign that varies in `region`.
    """
    if h == x:
        return [start]
    dependent_arguments = [argument for argument in h.args if argument.has(x)]
    if len(dependent_arguments) > 1:
        rewritten = _rewrite_with_single_occurrence(h, x)
        return (
            None if rewritten in (None, h) else find_monotone_branches(rewritten, x, start, region)
        )
    if not (h.is_Add or h.is_Mul or h.is_Pow or h.func in _INVERSES):
        return None
    inner_branches = find_monotone_branches(dependent_arguments[0], x, start, region)
    if inner_branches is None:
        return None
    return [
        result
        for branch in inner_branches
        for result in _apply_outer_operation(h, x, branch, region)
    ]


def _apply_outer_operation(
    h: sp.Expr, x: sp.Symbol, branch: Branch, region: Region
) -> list[Branch]:
    """Return the branches of `h`, given a `branch` of its only argument that depends on `x`."""
    if h.is_Add:
        shift = h.as_independent(x)[0]
        return [
            branch.compose_with(lambda t: t if t.is_infinite else t + shift, lambda u: u - shift, 1)
        ]
    if h.is_Mul:
        return [_scale_branch(branch, h.as_independent(x)[0], region)]
    if h.is_Pow and h.exp.has(x):
        return [_scale_branch(branch, sp.log(h.base), region).compose_with(sp.exp, sp.log, 1)]
    if h.is_Pow:
        return [
            _raise_branch(half, sign, h.exp, region)
            for half, sign in _split_at_zero(branch, h, region)
        ]
    if isinstance(h, sp.log):
        return [branch.compose_with(lambda t: -sp.oo if t == 0 else sp.log(t), sp.exp, 1)]
    return [branch.compose_with(h.func, _INVERSES[h.func], -1 if h.func == sp.erfc else 1)]


def _scale_branch(branch: Branch, scale: sp.Expr, region: Region) -> Branch:
    sign = determine_sign(scale, region)
    return branch.compose_with(
        lambda t: t * (sign if t.is_infinite else scale), lambda u: u / scale, sign
    )


def _split_at_zero(branch: Branch, power: sp.Expr, region: Region) -> list[tuple[Branch, int]]:
    """Return the negative and positive parts of `branch`, each with its sign."""
    zero = sp.S.Zero
    if not power.exp.is_Integer or compare_values(branch.lower, zero, region) >= 0:
        return [(branch, 1)]
    if compare_values(branch.upper, zero, region) <= 0:
        return [(branch, -1)]
    return [(branch._replace(upper=zero), -1), (branch._replace(lower=zero), 1)]


def _raise_branch(branch: Branch, sign: int, exponent: sp.Expr, region: Region) -> Branch:
    """Return the branch of u**exponent, where u has the constant `sign` on `branch`."""
    direction = determine_sign(exponent, region)
    limits = {sp.S.Zero: sp.S.Zero**direction, sp.oo: sp.oo**direction}
    magnitude = _scale_branch(branch, sp.S(sign), region).compose_with(
        lambda t: abs(limits[t]) if t in limits else t**exponent,
        lambda u: u ** (1 / exponent),
        direction,
    )
    return _scale_branch(magnitude, sp.S(sign) ** exponent, region)


def _rewrite_with_single_occurrence(h: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """Return `h` in a form in which `x` occurs once, or None.

    It handles a quadratic, a ratio of linear functions, z/√(c + z²) and a difference of logarithms.
    """
    constant, dependent = h.as_independent(x)
    logs = [term.as_independent(x, as_Add=False) for term in sp.Add.make_args(dependent)]
    if len(logs) == 2 and logs[0][0] == -logs[1][0] and {f.func for _, f in logs} == {sp.log}:
        return constant + logs[0][0] * sp.log(logs[0][1].args[0] / logs[1][1].args[0])
    for radicand in (p.base for p in sp.Mul.make_args(h) if p.is_Pow and p.exp == -sp.S.Half):
        (c, square), z = radicand.as_independent(x, as_Add=True), dependent * sp.sqrt(radicand)
        if c.is_positive and (k := factor_expression(square / z**2)).is_positive and not k.has(x):
            sigmoid = sp.tanh(sp.asinh(sp.sqrt(k / c) * z), evaluate=False)
            return constant / sp.sqrt(k) * sigmoid
    inner = _find_nonrational_part(h, x)
    w = sp.Dummy()
    outer = h.xreplace({inner: w})
    if outer.has(x) or not outer.is_rational_function(w) or outer.count(w) > _MAX_OCCURRENCE_COUNT:
        return None
    numerator, denominator = (sp.Poly(part, w).all_coeffs() for part in outer.as_numer_denom())
    if len(denominator) == 1 and len(numerator) == 3:
        a, b, c = (coefficient / denominator[0] for coefficient in numerator)
        return factor_expression(a) * (
            inner + factor_expression(b / (2 * a))
        ) ** 2 + factor_expression(c - b**2 / (4 * a))
    if len(numerator) == 2 and len(denominator) <= 2:
        (a, b), (c, d) = numerator, [0, *denominator][-2:]
        if c == 0:
            return factor_expression(a / d) * inner + factor_expression(b / d)
        return factor_expression(a / c) + factor_expression(b - a * d / c) / (c * inner + d)
    return None


def _find_nonrational_part(h: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Return the first subexpression that depends on `x` and is not an arithmetic operation."""
    parts = (part for part in sp.preorder_traversal(h) if part.has(x))
    return next(p for p in parts if not (p.is_Add or p.is_Mul or (p.is_Pow and p.exp.is_Integer)))
