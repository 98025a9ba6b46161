"""Limits by Laurent series whose coefficients are computed on demand.

SymPy's `limit` and `series` take minutes on a ratio of long sums of gamma functions.
"""

from collections.abc import Callable
from functools import cache, reduce

import sympy as sp
from sympy.concrete.expr_with_limits import AddWithLimits

from symmle.algebra.reductions import Quantile
from symmle.algebra.simplification.logarithms import rewrite_with_gamma
from symmle.algebra.work_limit import cache_uncounted

_MAX_CANCELLED_TERMS = 24
"""A series with this number of leading zeros may be identically zero, and is rejected."""
_MAX_SHARED_DEGREE = 6
"""Taylor coefficients up to this degree are cached between work-limited calls. A higher derivative
may be very long, so its work is counted."""
_Z = sp.Dummy("z", real=True)


class _Series:
    """The sum over k >= 0 of `series[k] * h**(order + k)`."""

    def __init__(self, order: int, compute_coefficient: Callable[[int], sp.Expr]) -> None:
        self.order = order
        self._coefficient = cache(compute_coefficient)

    def __getitem__(self, index: int) -> sp.Expr:
        return self._coefficient(index) if index >= 0 else sp.S.Zero

    def __mul__(self, other: "_Series") -> "_Series":
        return _Series(
            self.order + other.order,
            lambda k: sp.Add(*(_multiply_termwise(self[j], other[k - j]) for j in range(k + 1))),
        )

    def get_coefficient(self, power: int) -> sp.Expr:
        return self[power - self.order]

    def get_limit(self) -> sp.Expr:
        """Return the limit as h → 0; raise NotImplementedError at a pole."""
        if self.order < 0:
            raise NotImplementedError("the series has a pole")
        return self.get_coefficient(0)


def compute_limit(
    expression: sp.Expr, symbol: sp.Symbol, point: sp.Expr, is_zero: Callable[[sp.Expr], bool]
) -> sp.Expr | None:
    """Return the finite two-sided limit of `expression` as `symbol` tends to `point`.

    Return None at a pole, a branch point or an unsupported function. `is_zero` decides whether a
    coefficient vanishes identically.
    """
    try:
        return _Expander(symbol, point, is_zero).expand(rewrite_with_gamma(expression)).get_limit()
    except NotImplementedError:
        return None


class _Expander:
    """Expands expressions in h = symbol - point, each with a nonzero leading coefficient."""

    def __init__(
        self, symbol: sp.Symbol, point: sp.Expr, is_zero: Callable[[sp.Expr], bool]
    ) -> None:
        self.symbol, self.point, self.is_zero = symbol, point, is_zero
        self.expand = cache(self._expand_expression)

    def _expand_expression(self, expression: sp.Expr) -> _Series:
        if self.symbol not in expression.free_symbols:
            return _build_polynomial(expression)
        if expression == self.symbol:
            return self._strip_zeros(_build_polynomial(self.point, sp.S.One))
        if expression.is_Add:
            return self._expand_sum(expression.args)
        if expression.is_Mul:
            return reduce(_Series.__mul__, map(self.expand, expression.args))
        if expression.is_Pow:
            return self._expand_power(*expression.args)
        if isinstance(expression, AddWithLimits):
            return self._expand_termwise(expression)
        if isinstance(expression, Quantile):
            density, *others = expression.args
            density = sp.Lambda(density.variables, self.expand(density.expr).get_limit())
            others = [other.subs(self.symbol, self.point) for other in others]
            return _build_leading_term(0, expression.func(density, *others))
        return self._expand_call(expression)

    def _expand_sum(self, summands: tuple[sp.Expr, ...]) -> _Series:
        terms = [self.expand(summand) for summand in summands]
        order = min(term.order for term in terms)
        total = _Series(order, lambda k: sp.Add(*(t.get_coefficient(order + k) for t in terms)))
        return self._strip_zeros(total)

    def _expand_power(self, base: sp.Expr, exponent: sp.Expr) -> _Series:
        if exponent.has(self.symbol):
            return self._compose_series(sp.exp, self.expand(exponent * sp.log(base)))
        series = self.expand(base)
        if exponent.is_Integer and exponent > 0:
            return reduce(_Series.__mul__, [series] * int(exponent))
        if series.order and not exponent.is_Integer:
            raise NotImplementedError("the power has a branch point")
        unit = self._compose_series(lambda z: z**exponent, _Series(0, series.__getitem__))
        return _Series(int(series.order * exponent), unit.__getitem__)

    def _expand_termwise(self, total: AddWithLimits) -> _Series:
        """Expand an integral or a sum. If its limits vary, only the leading term is known."""
        series = self.expand(total.function)
        limits = [limit.subs(self.symbol, self.point) for limit in total.limits]
        if sp.Tuple(*total.limits).has(self.symbol):
            return _build_leading_term(series.order, total.func(series[0], *limits))
        return _Series(series.order, lambda k: series[k] and total.func(series[k], *limits))

    def _expand_call(self, call: sp.Expr) -> _Series:
        z, *others = (argument for argument in call.args if argument.has(self.symbol))
        if others or not (isinstance(call, sp.Function) and isinstance(z, sp.Expr)):
            raise NotImplementedError(f"{call.func} is not a function of one expression")
        center = self.expand(z).get_limit()
        if center.is_Integer and center <= 0:  # A recurrence moves the argument off the pole.
            if isinstance(call, sp.gamma):
                return self.expand(sp.gamma(z + 1) / z)
            if isinstance(call, sp.polygamma) and (k := call.args[0]) != z:
                return self.expand(sp.polygamma(k, z + 1) + sp.factorial(k) / (-z) ** (k + 1))
        if center == 0 and isinstance(call, sp.Abs | sp.sign):
            raise NotImplementedError(f"{call.func} is not analytic at 0")
        return self._compose_series(
            lambda w: call.func(*(w if argument == z else argument for argument in call.args)),
            self.expand(z),
        )

    def _compose_series(self, function: Callable[[sp.Expr], sp.Expr], inner: _Series) -> _Series:
        """Return the Taylor series of `function` about the limit of `inner`, composed with it."""
        center, outer = inner.get_limit(), function(_Z)
        increment = _Series(1, lambda k: inner.get_coefficient(k + 1))

        @cache
        def compute_term(degree: int) -> tuple[sp.Expr, _Series]:
            is_cheap = degree <= _MAX_SHARED_DEGREE
            derive = _get_shared_coefficient if is_cheap else _derive_taylor_coefficient
            value = derive(outer, center, degree)
            if value.has(sp.nan, sp.zoo, sp.oo, -sp.oo, sp.Derivative):
                raise NotImplementedError(f"the function has no Taylor series at {center}")
            power = (
                compute_term(degree - 1)[1] * increment if degree else _build_polynomial(sp.S.One)
            )
            return value, power

        def compute_coefficient(k: int) -> sp.Expr:
            terms = map(compute_term, range(k + 1))
            return sp.Add(
                *(_multiply_termwise(value, power.get_coefficient(k)) for value, power in terms)
            )

        return self._strip_zeros(_Series(0, compute_coefficient))

    def _strip_zeros(self, series: _Series) -> _Series:
        """Return `series` with its order raised to that of its first nonzero coefficient."""
        indices = (k for k in range(_MAX_CANCELLED_TERMS) if not self.is_zero(series[k]))
        if (offset := next(indices, None)) is None:
            raise NotImplementedError("the series has no leading term")
        return _Series(series.order + offset, lambda k: series[k + offset]) if offset else series


def _derive_taylor_coefficient(function: sp.Expr, center: sp.Expr, degree: int) -> sp.Expr:
    return function.diff(_Z, degree).subs(_Z, center) / sp.factorial(degree)


_get_shared_coefficient = cache_uncounted(maxsize=1024)(_derive_taylor_coefficient)


def _multiply_termwise(left: sp.Expr, right: sp.Expr) -> sp.Expr:
    """Return the product, term by term. SymPy's `expand` would also expand denominators."""
    return sp.Add(*(a * b for a in sp.Add.make_args(left) for b in sp.Add.make_args(right)))


def _build_polynomial(*coefficients: sp.Expr) -> _Series:
    return _Series(0, lambda k: coefficients[k] if k < len(coefficients) else sp.S.Zero)


def _build_leading_term(order: int, coefficient: sp.Expr) -> _Series:
    def get_coefficient(k: int) -> sp.Expr:
        if k:
            raise NotImplementedError("only the leading coefficient is known")
        return coefficient

    return _Series(order, get_coefficient)
