"""The immutable, normalised form of a user's model."""

from dataclasses import dataclass, field
from functools import cached_property

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.region import Region

SymbolDomains = tuple[tuple[sp.Symbol, Domain], ...]
"""Pairs of a symbol and its domain. A domain may depend on the symbols before it."""


@dataclass(frozen=True)
class Declaration:
    """A model's density, symbols and domains. Every derived result is a cached function of it.

    Symbols are real and carry the assumptions that their domains imply. A joint likelihood that
    already contains its data has no variables.

    A pickled `Model` stores the fields and the cached properties by name, so those names and this
    module's path must not change.
    """

    density: sp.Expr
    variables: tuple[sp.Symbol, ...]
    supports: tuple[Domain, ...]
    """The domain of each variable. A bound that depends on a parameter's sign is a Piecewise."""
    params: tuple[sp.Symbol, ...]
    domains: tuple[Domain, ...]
    """The domain of each parameter."""
    known: tuple[sp.Symbol, ...] = ()
    """The symbols whose values are given with the data, such as covariates."""
    known_domains: tuple[Domain, ...] = ()
    condition: sp.Basic | None = None
    """The condition that declared the support, if the bounds that solve it are piecewise."""
    prior: sp.Expr | None = None
    """The user's prior density, up to a constant factor."""
    cdf: sp.Expr | None = None
    """The cdf inside the support, if the model was declared by its cdf or its hazard."""
    name: str | None = None
    defective: bool = False
    """The density's total may be below 1: the remaining probability mass is at +infinity."""
    is_normalized: bool = field(default=False, compare=False)
    """The density was divided by its total, so that total needs no check at an estimate."""

    @property
    def data_symbols(self) -> tuple[sp.Symbol, ...]:
        """The variables and the known values: the symbols that may differ between observations."""
        return self.variables + self.known

    @property
    def variables_with_supports(self) -> SymbolDomains:
        return tuple(zip(self.variables, self.supports, strict=True))

    @property
    def params_with_domains(self) -> SymbolDomains:
        return tuple(zip(self.params, self.domains, strict=True))

    @property
    def known_region(self) -> Region:
        """The joint domain of the known values."""
        return Region(tuple(zip(self.known, self.known_domains, strict=True)))

    @property
    def is_discrete(self) -> bool:
        """Whether every variable is integer-valued."""
        return all(support.integer for support in self.supports)

    @cached_property
    def in_support(self) -> sp.Basic:
        """The condition that the variables lie within the bounds of their supports."""
        if self.condition is not None:
            return self.condition
        return sp.And(*map(Domain.contains_value, self.supports, self.variables))

    @cached_property
    def parameter_region(self) -> Region:
        """The joint domain of the known values and the parameters, in that order."""
        return Region(self.known_region.domains + self.params_with_domains)

    @cached_property
    def region(self) -> Region:
        """The joint domain of the known values, the parameters and the variables, in that order."""
        return Region(self.parameter_region.domains + self.variables_with_supports)

    @cached_property
    def sample_size(self) -> sp.Symbol:
        """The symbol for the number of observations."""
        return self.create_fresh_symbol("n", integer=True, positive=True)

    def create_fresh_symbol(self, name: str, **assumptions: bool) -> sp.Symbol:
        """Return a symbol `name`, with underscores appended until no declared symbol has that name.

        `assumptions` are passed to `sympy.Symbol`.
        """
        declared_names = {symbol.name for symbol in self.data_symbols + self.params}
        while name in declared_names:
            name += "_"
        return sp.Symbol(name, **assumptions)
