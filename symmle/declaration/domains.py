"""The parser of domains and supports: text, SymPy sets, conditions and symbol assumptions."""

import re
from dataclasses import replace
from itertools import accumulate

import sympy as sp
from sympy.logic.boolalg import Boolean

from symmle.algebra.domain import Domain
from symmle.algebra.region import Region
from symmle.declaration.inequalities import solve_condition
from symmle.declaration.parsing.parser import Symbols, map_by_name, parse_condition, parse_formula
from symmle.errors import ModelError

_ACCEPTED_FORMS = "'(0, oo)', '[0, 1]', '{0..oo}', a condition such as 'x > 0', or a SymPy set"
_MAX_EXPONENT = 1000
"""Of a power in a bound, which SymPy may expand in order to round or compare the bound."""
_NAMED_SETS = {
    sp.S.Reals: Domain(),
    sp.S.Integers: Domain(integer=True),
    sp.S.Naturals: Domain(sp.S.One, lower_open=False, integer=True),
    sp.S.Naturals0: Domain(sp.S.Zero, lower_open=False, integer=True),
}


def parse_domain(
    specification: object, symbol: sp.Symbol, region: Region
) -> tuple[Domain, Boolean | None]:
    """Return the domain of `symbol`, and the parsed condition if `specification` is a condition.

    `specification` is text, a SymPy set, a condition, a Domain, or None for the domain that the
    symbol's assumptions imply. Its bounds may depend on the symbols of `region`.
    """
    symbols = map_by_name(*(earlier_symbol for earlier_symbol, _ in region.domains))
    condition = None
    try:
        if specification is None:
            domain = _infer_from_assumptions(symbol)
        elif _is_condition(specification):
            unsigned_symbol = sp.Symbol(symbol.name, real=True)
            condition = parse_condition(specification, symbols | map_by_name(unsigned_symbol))
            domain = solve_condition(condition, unsigned_symbol, region)
            domain = restrict_to_integers(domain) if symbol.is_integer else domain
        elif isinstance(specification, str):
            domain = _parse_domain_text(specification.strip(), symbols)
        else:
            domain = _convert_set(specification, symbols)
    except ModelError as error:
        raise ModelError(f"in the domain of {symbol}: {error}") from None
    check_not_empty(symbol, domain)
    return domain, condition


def check_not_empty(symbol: sp.Symbol, domain: Domain) -> None:
    """Raise a ModelError if the `domain` of `symbol` is provably empty, or a single real point."""
    width = domain.upper - domain.lower
    if width is sp.nan or width.is_extended_negative or (width.is_zero and not domain.integer):
        raise ModelError(f"the domain of {symbol}, {domain}, is empty or has zero length")


def has_piecewise_bounds(domain: Domain) -> bool:
    """Return whether a bound of `domain` has cases, as when it depends on a parameter's sign."""
    return bool(domain.lower.has(sp.Piecewise) or domain.upper.has(sp.Piecewise))


def create_symbol_in_domain(name: str, domain: Domain) -> sp.Symbol:
    """Return a symbol with the assumptions that are true on all of `domain`, bounds included."""
    assumptions = {"integer" if domain.integer else "real": True}
    if domain.lower.is_positive or (domain.lower_open and domain.lower.is_nonnegative):
        assumptions["positive"] = True
    elif domain.lower.is_nonnegative:
        assumptions["nonnegative"] = True
    elif domain.upper.is_negative or (domain.upper_open and domain.upper.is_nonpositive):
        assumptions["negative"] = True
    elif domain.upper.is_nonpositive:
        assumptions["nonpositive"] = True
    return sp.Symbol(name, **assumptions)


def restrict_to_integers(domain: Domain) -> Domain:
    """Return the integer domain of the integers in the interval `domain`."""
    lower = sp.floor(domain.lower) + 1 if domain.lower_open else sp.ceiling(domain.lower)
    upper = sp.ceiling(domain.upper) - 1 if domain.upper_open else sp.floor(domain.upper)
    return _build_interval(lower, upper, integer=True)


def open_infinite_bounds(domain: Domain) -> Domain:
    """Return `domain` with each infinite bound marked as open, as `Domain` requires."""
    return replace(
        domain,
        lower_open=domain.lower_open or domain.lower == -sp.oo,
        upper_open=domain.upper_open or domain.upper == sp.oo,
    )


def _build_interval(
    lower: sp.Expr,
    upper: sp.Expr,
    lower_open: bool = False,
    upper_open: bool = False,
    integer: bool = False,
) -> Domain:
    """Return a Domain whose finite bounds are closed by default."""
    return open_infinite_bounds(Domain(lower, upper, lower_open, upper_open, integer))


def _parse_bound(formula: object, symbols: Symbols) -> sp.Expr:
    """Return a real bound. Forms that SymPy expands without limit to compare them are rejected."""
    bound = parse_formula(formula, symbols)
    if bound.is_extended_real is False:
        raise ModelError(f"the bound {bound} is not real")
    if any(power.exp.is_Number and abs(power.exp) > _MAX_EXPONENT for power in bound.atoms(sp.Pow)):
        raise ModelError(f"a constant exponent in a bound must be at most {_MAX_EXPONENT:,}")
    totals = bound.atoms(sp.Sum, sp.Integral)
    if any(not total.free_symbols and total.has(sp.oo, -sp.oo) for total in totals):
        raise ModelError("a bound cannot be a constant infinite Sum or Integral: give its value")
    return bound


def _is_condition(specification: object) -> bool:
    if isinstance(specification, str):
        return bool(re.search("[<>≤≥]", specification)) and not _is_bracketed(specification.strip())
    return isinstance(specification, Boolean) and not isinstance(specification, sp.Expr)


def _is_bracketed(text: str) -> bool:
    """Return whether `text` has the form of an interval, `(a, b]`, or of a set, `{...}`."""
    is_interval = re.fullmatch(r"[(\[].*[)\]]", text, re.DOTALL) and len(_split_items(text)) == 2
    return bool(is_interval) or (text.startswith("{") and text.endswith("}"))


def _split_items(text: str) -> list[str]:
    """Return the content of the outer brackets, split at commas outside inner parentheses."""
    content = text[1:-1]
    depths = accumulate((character == "(") - (character == ")") for character in content)
    commas = [i for i, depth in enumerate(depths) if depth == 0 and content[i] == ","]
    spans = zip([-1, *commas], [*commas, None], strict=True)
    return [content[start + 1 : stop].strip() for start, stop in spans]


def _parse_domain_text(text: str, symbols: Symbols) -> Domain:
    """Return the domain written as `(a, b]`, `{a..b}`, `{0, 1, ..., b}` or `{0, 1, 2}`."""
    if not _is_bracketed(text):
        raise ModelError(f"cannot read {text!r}: write {_ACCEPTED_FORMS}")
    items = _split_items(text.replace("…", "..."))
    if text[0] != "{":
        lower, upper = (_parse_bound(item, symbols) for item in items)
        return _build_interval(lower, upper, text[0] == "(", text[-1] == ")")
    if len(items) == 1 and len(bounds := re.split(r"\.{2,3}", items[0])) == 2:
        first, last = bounds
    elif "..." in items[1:][-2:]:
        leading_items = items[: items.index("...")]
        # Only for its check that the leading items are consecutive.
        _build_integer_range([_parse_bound(item, symbols) for item in leading_items])
        first, last = items[0], "oo" if items[-1] == "..." else items[-1]
    else:
        return _build_integer_range([_parse_bound(item, symbols) for item in items])
    return restrict_to_integers(
        _build_interval(_parse_bound(first, symbols), _parse_bound(last, symbols))
    )


def _build_integer_range(values: list[sp.Expr]) -> Domain:
    """Return the domain of `values`, which must be consecutive integers in any order."""
    values = sorted(values, key=sp.default_sort_key)
    if not all(value.is_integer and value - values[0] == i for i, value in enumerate(values)):
        raise ModelError(f"the values {values} are not consecutive integers")
    return _build_interval(values[0], values[-1], integer=True)


def _convert_set(value_set: object, symbols: Symbols) -> Domain:
    """Return the Domain of a SymPy set or another Domain, with its bounds in `symbols`."""
    if isinstance(value_set, Domain):
        lower, upper = (
            _parse_bound(value_set.lower, symbols),
            _parse_bound(value_set.upper, symbols),
        )
        return replace(value_set, lower=lower, upper=upper)
    if isinstance(value_set, sp.Set) and value_set in _NAMED_SETS:
        return _NAMED_SETS[value_set]
    if isinstance(value_set, sp.Interval):
        lower, upper = _parse_bound(value_set.start, symbols), _parse_bound(value_set.end, symbols)
        return _build_interval(lower, upper, bool(value_set.left_open), bool(value_set.right_open))
    if isinstance(value_set, sp.Range) and value_set.step == 1:
        lower = _parse_bound(value_set.start, symbols)
        upper = _parse_bound(value_set.stop - 1, symbols)
        return _build_interval(lower, upper, integer=True)
    if isinstance(value_set, sp.FiniteSet):
        return _build_integer_range([_parse_bound(value, symbols) for value in value_set.args])
    if isinstance(value_set, sp.Intersection):
        domains = [_convert_set(operand, symbols) for operand in value_set.args]
        if any(domain.integer for domain in domains):
            domains = [restrict_to_integers(domain) for domain in domains]
            lower = sp.Max(*(domain.lower for domain in domains))
            upper = sp.Min(*(domain.upper for domain in domains))
            return _build_interval(lower, upper, integer=True)
    raise ModelError(
        f"{value_set!r} is not an interval of reals or of integers: write {_ACCEPTED_FORMS}"
    )


def _infer_from_assumptions(symbol: sp.Symbol) -> Domain:
    """Return the domain that the sign and integrality assumptions of `symbol` imply."""
    domain = Domain()
    if symbol.is_nonnegative:
        domain = replace(domain, lower=sp.S.Zero, lower_open=bool(symbol.is_positive))
    elif symbol.is_nonpositive:
        domain = replace(domain, upper=sp.S.Zero, upper_open=bool(symbol.is_negative))
    return restrict_to_integers(domain) if symbol.is_integer else domain
