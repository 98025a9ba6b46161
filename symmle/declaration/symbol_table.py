"""The symbols of a model and their domains, from the arguments that declare them."""

from collections import Counter
from collections.abc import Iterable, Mapping

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.region import Region
from symmle.declaration.declaration import Declaration, SymbolDomains
from symmle.declaration.domains import create_symbol_in_domain, has_piecewise_bounds, parse_domain
from symmle.declaration.parsing.size_limits import check_tree_size
from symmle.declaration.parsing.syntax import KEYWORDS
from symmle.errors import ModelError

SymbolEntries = list[tuple[sp.Symbol, object]]
"""The user's symbols, each with its unparsed domain specification or None."""


def declare_symbols(
    formula: object, variable: object, support: object, params: object, known: object
) -> Declaration:
    """Return a declaration with all its symbols and domains, and the placeholder density 1.

    The arguments are those of `declare_density`. If `formula` is a SymPy expression, its
    symbols supply omitted parameters, and their assumptions supply omitted domains.
    """
    formula_symbols = _collect_sympy_symbols(formula, support)
    variable_entries = parse_variable_entries(variable, support, formula_symbols)
    known_entries = parse_symbol_entries(known, formula_symbols)
    if params is None:
        data_names = {symbol.name for symbol, _ in variable_entries + known_entries}
        params = sorted(formula_symbols.keys() - data_names)
    param_entries = parse_symbol_entries(params, formula_symbols)
    entries = known_entries + param_entries + variable_entries
    check_distinct_names(symbol.name for symbol, _ in entries)

    region = extend_region(Region(()), known_entries + param_entries)
    condition = None
    if len(variable_entries) == 1:
        ((symbol, specification),) = variable_entries
        domain, condition = parse_domain(specification, symbol, region)
        condition = condition if has_piecewise_bounds(domain) and not domain.integer else None
        # A sign assumption on the variable would simplify away a part of the condition.
        x = create_symbol_in_domain(symbol.name, domain if condition is None else Domain())
        supports: SymbolDomains = ((x, domain),)
    else:
        supports = extend_region(region, variable_entries).domains[len(region.domains) :]
    return Declaration(
        sp.S.One,
        *split_symbols_and_domains(supports),
        *split_symbols_and_domains(region.domains[len(known_entries) :]),
        *split_symbols_and_domains(region.domains[: len(known_entries)]),
        condition=condition,
    )


def extend_region(region: Region, entries: SymbolEntries) -> Region:
    """Return `region` with the symbols of `entries`, each with the assumptions of its domain."""
    for symbol, specification in entries:
        domain, _ = parse_domain(specification, symbol, region)
        region = Region((*region.domains, (create_symbol_in_domain(symbol.name, domain), domain)))
    return region


def parse_symbol_entries(
    argument: object, formula_symbols: Mapping[str, sp.Symbol]
) -> SymbolEntries:
    """Return the entries of `argument`: a dict from names to domains, a list of symbols, or None.

    A name in `formula_symbols` resolves to that symbol, with its assumptions.
    """
    if argument is None:
        return []
    if isinstance(argument, Mapping):
        return [
            (_resolve_symbol(name, formula_symbols), domain) for name, domain in argument.items()
        ]
    if isinstance(argument, (list, tuple)):
        return [(_resolve_symbol(name, formula_symbols), None) for name in argument]
    raise ModelError(
        f"expected a dict from names to domains, like {{'a': '(0, oo)'}}: {argument!r}"
    )


def parse_variable_entries(
    variable: object, support: object, formula_symbols: Mapping[str, sp.Symbol]
) -> SymbolEntries:
    """Return each variable with its support, from the arguments of `declare_density`."""
    names = variable if isinstance(variable, (list, tuple)) else [variable]
    symbols = [symbol for symbol, _ in parse_symbol_entries(names, formula_symbols)]
    if not isinstance(support, Mapping):
        if len(symbols) > 1 and support is not None:
            raise ModelError("a joint density takes a dict as its support, one entry per variable")
        return [(symbol, support) for symbol in symbols]
    supports = {
        symbol.name: specification
        for symbol, specification in parse_symbol_entries(support, formula_symbols)
    }
    if unknown_names := supports.keys() - {symbol.name for symbol in symbols}:
        raise ModelError(f"the support names {min(unknown_names)!r}, which is not in `variable`")
    return [(symbol, supports.get(symbol.name)) for symbol in symbols]


def check_distinct_names(names: Iterable[str]) -> None:
    """Raise a ModelError if `names` contains a duplicate."""
    for name, count in Counter(names).items():
        if count > 1:
            raise ModelError(f"the name {name!r} is declared more than once")


def split_symbols_and_domains(
    pairs: SymbolDomains,
) -> tuple[tuple[sp.Symbol, ...], tuple[Domain, ...]]:
    """Return the symbols and the domains of `pairs` as two tuples."""
    return tuple(symbol for symbol, _ in pairs), tuple(domain for _, domain in pairs)


def _resolve_symbol(name: object, formula_symbols: Mapping[str, sp.Symbol]) -> sp.Symbol:
    """Return the symbol for `name`, which is an identifier or already a Symbol."""
    text = name.name if isinstance(name, sp.Symbol) else name
    if not isinstance(text, str) or not text.isidentifier() or text in KEYWORDS:
        raise ModelError(f"{text!r} cannot be a name: use letters, digits and underscores")
    return name if isinstance(name, sp.Symbol) else formula_symbols.get(text, sp.Symbol(text))


def _collect_sympy_symbols(formula: object, support: object) -> dict[str, sp.Symbol]:
    """Return the free symbols of a SymPy `formula` and its `support` by name; none for text."""
    if not isinstance(formula, sp.Basic):
        return {}
    check_tree_size(formula)
    sources = [formula, *(support.values() if isinstance(support, Mapping) else [support])]
    expressions = [source for source in sources if isinstance(source, sp.Basic)]
    symbols = {symbol for expression in expressions for symbol in expression.free_symbols}
    return {symbol.name: symbol for symbol in sp.ordered(symbols)}
