"""Proofs of an expression's sign on a region, where `Region.estimate_sign` only samples it.

Each symbol and each function call is replaced by a rational function of positive dummies that
covers its range. A polynomial in those has a sign if all its terms share one. The inequalities are
not strict, so by continuity they also hold on the boundary of the region.
"""

from collections.abc import Iterable

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.simplification.factoring import count_nodes, factor_expression

_MAX_NODE_COUNT = 400
"""Of an expression that is factored to find its sign."""
_MAX_CASE_DEPTH = 32
"""Bounds the number of Piecewise cases, which can be exponential in the number of conditions."""
_RANGES = {
    sp.atan2: (-sp.pi, sp.pi),
    sp.atan: (-sp.pi / 2, sp.pi / 2),
    sp.erfc: (sp.S.Zero, sp.Integer(2)),
    **dict.fromkeys((sp.sin, sp.cos, sp.tanh, sp.erf, sp.sign), (sp.S.NegativeOne, sp.S.One)),
}


class SignProver:
    """Proves signs over `domains`, each of which may depend on the symbols before it."""

    def __init__(self, domains: Iterable[tuple[sp.Expr, Domain]]) -> None:
        self._domains = dict(domains)
        self._images: dict[sp.Expr, sp.Expr] = {}

    def prove_sign(self, expression: sp.Expr) -> int | None:
        """Return 1 if `expression` is proved never negative, -1 if never positive, else None."""
        signs = set()
        for case in _split_cases(expression, _MAX_CASE_DEPTH):
            if case != 0:
                signs.add(self._prove_case(case))
            if None in signs or len(signs) > 1:
                return None
        return signs.pop() if signs else 1

    def _prove_case(self, expression: sp.Expr) -> int | None:
        image = self._get_image(expression)
        return None if image.has(sp.nan, sp.zoo) else _prove_rational_sign(image)

    def _get_image(self, expression: sp.Expr) -> sp.Expr:
        """Return a rational function of dummies whose range includes that of `expression`.

        Return NaN if `expression` may not be real.
        """
        if expression not in self._images:
            self._images[expression] = self._build_image(expression)
        return self._images[expression]

    def _build_image(self, expression: sp.Expr) -> sp.Expr:
        if expression.is_number:
            return expression if expression.is_extended_real else sp.nan
        if (domain := self._domains.get(expression)) is not None:
            return _build_interval_image(*map(self._get_image, (domain.lower, domain.upper)))
        if expression.is_Add or expression.is_Mul:
            return expression.func(*map(self._get_image, expression.args))
        if expression.is_Pow and expression.exp.is_Integer:
            return self._get_image(expression.base) ** expression.exp
        if expression.is_Pow or isinstance(expression, sp.exp):
            base, exponent = expression.as_base_exp()
            if self.prove_sign(base) != 1:
                return sp.nan
            return self._build_exponential_image(exponent * (base - 1))
        if isinstance(expression, sp.log):
            [argument] = expression.args
            if self.prove_sign(argument) != 1:
                return sp.nan
            return _build_signed_image(self.prove_sign(argument - 1))
        if isinstance(expression, sp.floor):
            return self._get_image(expression.args[0]) - _build_interval_image(sp.S.Zero, sp.S.One)
        if isinstance(expression, sp.ceiling):
            return self._get_image(expression.args[0]) + _build_interval_image(sp.S.Zero, sp.S.One)
        if isinstance(expression, sp.Max | sp.Min):
            direction = 1 if isinstance(expression, sp.Max) else -1
            return self._get_image(expression.args[-1]) + _build_signed_image(direction)
        if expression.func in _RANGES:
            return _build_interval_image(*_RANGES[expression.func])
        return _build_signed_image(1 if expression.is_nonnegative else None)

    def _build_exponential_image(self, direction: sp.Expr) -> sp.Expr:
        """Return a positive value that is above 1 where `direction` is positive, else below 1."""
        sign, offset = self.prove_sign(direction), sp.Dummy(positive=True)
        return offset if sign is None else (1 + offset) ** sign


def _build_interval_image(lower: sp.Expr, upper: sp.Expr) -> sp.Expr:
    """Return a rational function of a new dummy whose range is (`lower`, `upper`)."""
    distance = sp.Dummy(positive=True)
    if lower == -sp.oo:
        return sp.Dummy(real=True) if upper == sp.oo else upper - distance
    return lower + distance if upper == sp.oo else (lower + upper * distance) / (1 + distance)


def _build_signed_image(sign: int | None) -> sp.Expr:
    return sp.Dummy(real=True) if sign is None else sign * sp.Dummy(positive=True)


def _split_cases(expression: sp.Expr, depth: int) -> Iterable[sp.Expr]:
    """Yield `expression` under each truth value of the conditions of its Piecewise parts."""
    relations = expression.atoms(sp.core.relational.Relational)
    if not relations or not depth:
        yield expression
        return
    relation = min(relations, key=sp.default_sort_key)
    if isinstance(relation, sp.Eq) and relation.lhs.is_Symbol and relation.rhs.is_number:
        yield from _split_cases(expression.xreplace({relation.lhs: relation.rhs}), depth - 1)
    else:
        depth //= 2  # Both branches keep the other conditions, so the case count doubles.
        yield from _split_cases(expression.xreplace({relation: sp.true}), depth)
    yield from _split_cases(expression.xreplace({relation: sp.false}), max(depth - 1, 0))


def _prove_rational_sign(function: sp.Expr) -> int | None:
    sign = _read_sign(function)
    if sign is None and count_nodes(function) <= _MAX_NODE_COUNT:
        product = factor_expression(function)
        sign = _read_sign(product)
        if sign is None and count_nodes(product) <= _MAX_NODE_COUNT:
            sign = _read_sign(sp.Mul(*map(_extract_squares, sp.Mul.make_args(product))))
    return sign


def _extract_squares(factor: sp.Expr) -> sp.Expr:
    """Return the square-free decomposition of a polynomial `factor` whose sign is unknown."""
    base, exponent = factor.as_base_exp()
    is_candidate = base.is_Add and base.is_polynomial() and not base.is_number
    return sp.sqf(base) ** exponent if is_candidate and _read_sign(factor) is None else factor


def _read_sign(function: sp.Expr) -> int | None:
    """Return the sign of a rational function if the signs of its terms and factors imply it."""
    if function.is_number or function.is_Symbol:
        if function.is_extended_nonnegative:
            return 1
        return -1 if function.is_extended_negative else None
    if function.is_Pow:
        return 1 if function.exp.is_even else _read_sign(function.base)
    signs = [_read_sign(argument) for argument in function.args]
    if None in signs:
        return None
    if function.is_Mul:
        return -1 if signs.count(-1) % 2 else 1
    return signs[0] if function.is_Add and len(set(signs)) == 1 else None
