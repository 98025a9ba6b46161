"""The minimum, maximum and median of indexed terms, which `doit` evaluates like a `Sum`."""

from typing import Any

import sympy as sp
from sympy.concrete.expr_with_limits import ExprWithLimits


class ExplicitMedian(sp.Function):
    """The median of its arguments, evaluated once they are all numbers."""

    is_real = True

    @classmethod
    def eval(cls, *values: sp.Expr) -> sp.Expr | None:
        if not all(value.is_comparable for value in values):
            return None
        ordered = sorted(values)
        return (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


class OrderStatistic(ExprWithLimits):
    """The base class of expressions such as ``Minimum(x[i], (i, 1, n))``."""

    is_real = True
    reduce_terms: type[sp.Expr]
    operator_name: str

    def doit(self, **hints: Any) -> sp.Expr:
        [(index, first, last)] = self.limits
        if not (last - first).is_Integer:
            return self
        terms = (self.function.subs(index, first + k) for k in range(last - first + 1))
        return self.reduce_terms(*(term.doit(**hints) for term in terms))

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr | None:
        return None if symbol in self.free_symbols else sp.S.Zero

    def _latex(self, printer: Any) -> str:
        index, first, last = map(printer._print, self.limits[0])
        term = printer.parenthesize(self.function, sp.printing.precedence.PRECEDENCE["Mul"])
        return rf"\operatorname*{{{self.operator_name}}}_{{{first} \le {index} \le {last}}} {term}"


class Minimum(OrderStatistic):
    reduce_terms, operator_name = sp.Min, "min"


class Maximum(OrderStatistic):
    reduce_terms, operator_name = sp.Max, "max"


class SampleMedian(OrderStatistic):
    reduce_terms, operator_name = ExplicitMedian, "median"
