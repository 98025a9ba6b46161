"""An interval of reals or integers whose bounds may be expressions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import sympy as sp


@dataclass(frozen=True)
class Domain:
    """An infinite bound is open, and a finite bound of an integer domain is closed."""

    lower: sp.Expr = -sp.oo
    upper: sp.Expr = sp.oo
    lower_open: bool = True
    upper_open: bool = True
    integer: bool = False

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return set(self.lower.free_symbols | self.upper.free_symbols)

    @property
    def is_bounded(self) -> bool:
        return not (self.lower.has(-sp.oo) or self.upper.has(sp.oo))

    def contains_value(self, value: sp.Expr) -> sp.Basic:
        """Return the condition that `value` lies between the bounds; integrality is not tested."""
        lower_relation = sp.Gt if self.lower_open else sp.Ge
        upper_relation = sp.Lt if self.upper_open else sp.Le
        return sp.And(
            self.lower == -sp.oo or lower_relation(value, self.lower),
            self.upper == sp.oo or upper_relation(value, self.upper),
        )

    def substitute_symbols(self, values: Mapping[sp.Symbol, sp.Expr]) -> "Domain":
        """Return the domain with `values` substituted into its bounds."""
        return replace(self, lower=self.lower.xreplace(values), upper=self.upper.xreplace(values))

    def __str__(self) -> str:
        if self.integer:
            return f"{{{self.lower}..{self.upper}}}"
        left, right = "(" if self.lower_open else "[", ")" if self.upper_open else "]"
        return f"{left}{self.lower}, {self.upper}{right}"
