"""Declarations from the random variables of sympy.stats."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import sympy as sp
from sympy.logic.boolalg import Boolean

from symmle.algebra.domain import Domain
from symmle.algebra.region import Region
from symmle.algebra.work_limit import call_with_work_limit
from symmle.declaration.build import declare_density
from symmle.declaration.declaration import Declaration
from symmle.declaration.domains import parse_domain
from symmle.declaration.normalization.symbolic_mass import derive_total_mass
from symmle.declaration.parsing.parser import map_by_name, parse_condition, parse_formula
from symmle.declaration.parsing.size_limits import MAX_WORK
from symmle.declaration.symbol_table import (
    check_distinct_names,
    extend_region,
    parse_symbol_entries,
)
from symmle.declaration.sympy_stats.change_of_variable import transform_density
from symmle.declaration.sympy_stats.constraints import restrict_region
from symmle.declaration.sympy_stats.distributions import (
    list_supports,
    read_constraints,
    read_density,
)
from symmle.declaration.validation import validate_declaration
from symmle.errors import ModelError

_MAX_COMPONENTS = 4
"""The total of a density in more variables cannot be checked."""


@dataclass
class _JointDistribution:
    """The joint density of the observed variables and a compound distribution's latent ones."""

    density: sp.Expr = sp.S.One
    supports: dict[str, sp.Set | Domain] = field(default_factory=dict)
    parameters: list[sp.Symbol] = field(default_factory=list)
    inequalities: list[Boolean] = field(default_factory=list)
    integers: list[sp.Expr] = field(default_factory=list)
    latent_symbols: dict[sp.Basic, sp.Symbol] = field(default_factory=dict)

    def add_factor(self, distribution: Any, names: list[str]) -> "_JointDistribution":
        """Multiply in `distribution` over variables called `names`, and its random parameters."""
        random_arguments = _list_random_symbols(sp.Tuple(*distribution.args))
        new_symbols = {
            random_symbol: sp.Symbol(f"_latent{index}", real=True)
            for index, random_symbol in enumerate(
                [argument for argument in random_arguments if argument not in self.latent_symbols],
                len(self.latent_symbols),
            )
        }
        self.latent_symbols |= new_symbols
        distribution = distribution.xreplace(self.latent_symbols)
        density, supports = read_density(distribution, names)
        constraints = read_constraints(distribution, density, names)
        self.density *= density
        self.supports |= dict(zip(names, supports, strict=True))
        self.inequalities += constraints.inequalities
        self.integers += constraints.integers
        used_symbols = density.free_symbols.union(*(support.free_symbols for support in supports))
        self.parameters += _list_symbols(distribution.args, used_symbols)
        for random_symbol, symbol in new_symbols.items():
            latent_distribution = _get_distribution(random_symbol)
            if _count_components(latent_distribution) > 1:
                raise ModelError(f"the random parameter {random_symbol} must be a scalar")
            self.add_factor(latent_distribution, [symbol.name])
        return self


def declare_random_variable(expression: object, **arguments: Any) -> Declaration:
    """Return the model of `expression`: a sympy.stats variable, or a monotone function of one.

    `arguments` are those of `declare_density`. Their supports and domains override SymPy's.
    """
    user_arguments = {key: value for key, value in arguments.items() if value is not None}
    try:
        density, derived_arguments = _derive_arguments(expression, user_arguments)
    except ModelError as error:
        raise ModelError(f"cannot declare a model from {expression!r}: {error}") from None
    declaration = declare_density(density, **(user_arguments | derived_arguments))
    try:
        validate_declaration(declaration)
    except ModelError as error:
        raise ModelError(
            f"SymPy's density for {expression} is not valid on SymPy's support and the parameters' "
            f"domains, which `support` and `params` override: {error}"
        ) from None
    return declaration


def _derive_arguments(
    expression: Any, user_arguments: dict[str, Any]
) -> tuple[sp.Expr, dict[str, Any]]:
    """Return the density of `expression`, and the other arguments of `declare_density`."""
    random_symbols = _list_random_symbols(expression) if isinstance(expression, sp.Expr) else []
    if len(random_symbols) != 1:
        raise ModelError(
            "expected a function of a single random variable of sympy.stats, "
            f"but found {len(random_symbols)} random variables"
        )
    (random_symbol,) = random_symbols
    distribution = _get_distribution(random_symbol)
    names = _get_variable_names(user_arguments.get("variable"), _count_components(distribution))
    if len(names) > 1 and expression != random_symbol:
        raise ModelError("a joint random variable can only be used whole")
    placeholder = sp.Dummy(names[0], real=True)
    function = expression.xreplace({random_symbol: placeholder})
    joint = call_with_work_limit(
        _JointDistribution().add_factor, distribution, names, work_limit=MAX_WORK
    )
    if joint is None:
        raise ModelError(f"its density exceeds the limit of {MAX_WORK:,} SymPy calls")
    joint.parameters += _list_symbols([function], function.free_symbols - {placeholder})
    region, known_count = _derive_parameter_region(joint, names, user_arguments)

    joint_region = extend_region(
        region, [(sp.Symbol(name), support) for name, support in joint.supports.items()]
    )
    observed_count = len(region.domains) + len(names)
    symbols = map_by_name(*(symbol for symbol, _ in joint_region.domains))
    density = parse_formula(joint.density, symbols)
    if joint.latent_symbols:
        _check_latent_constraints(joint, joint_region)
        density = derive_total_mass(
            density,
            joint_region.domains[observed_count:],
            Region(joint_region.domains[:observed_count]),
        )
    domains = {symbol.name: domain for symbol, domain in joint_region.domains}
    if expression != random_symbol:
        # The assumptions of the variable do not hold for its image.
        variable = sp.Symbol(names[0], **{"integer" if domains[names[0]].integer else "real": True})
        symbols |= map_by_name(variable)
        density, domains[names[0]] = transform_density(
            parse_formula(density, symbols),
            variable,
            domains[names[0]],
            parse_formula(function, symbols),
            region,
        )
    parameter_domains = [(symbol.name, domain) for symbol, domain in region.domains]
    return density, {
        "variable": names,
        "support": user_arguments.get("support", {name: domains[name] for name in names}),
        "known": dict(parameter_domains[:known_count]),
        "params": dict(parameter_domains[known_count:]),
    }


def _derive_parameter_region(
    joint: _JointDistribution, names: list[str], user_arguments: dict[str, Any]
) -> tuple[Region, int]:
    """Return the region of the known values and the parameters, and the number of known values."""
    latent_symbols = set(joint.latent_symbols.values())
    parameters = [
        symbol for symbol in dict.fromkeys(joint.parameters) if symbol not in latent_symbols
    ]
    parameters_by_name = map_by_name(*parameters)
    if conflicting_names := parameters_by_name.keys() & names:
        raise ModelError(
            f"{min(conflicting_names)!r} is a parameter here: "
            "give the observation another `variable`"
        )
    check_distinct_names(symbol.name for symbol in parameters)
    known_entries = parse_symbol_entries(user_arguments.get("known"), parameters_by_name)
    entries = known_entries + parse_symbol_entries(user_arguments.get("params"), parameters_by_name)
    listed_names = [symbol.name for symbol, _ in entries]
    check_distinct_names(listed_names)
    entries += [(symbol, None) for symbol in parameters if symbol.name not in listed_names]

    inequalities = [
        inequality
        for inequality in joint.inequalities
        if not inequality.free_symbols & latent_symbols
    ]
    integer_names = set()
    for name, support in joint.supports.items():
        if support.free_symbols & latent_symbols:
            raise ModelError("its support depends on a random parameter")
        domain, _ = parse_domain(support, sp.Symbol(name), extend_region(Region(()), entries))
        if domain.is_bounded:
            inequalities.append((sp.Le if domain.integer else sp.Lt)(domain.lower, domain.upper))
        # A pdf on a fixed support is also valid between the integers, as for degrees of freedom.
        if domain.integer or domain.free_symbols:
            counts = [*joint.integers, domain.upper] if domain.integer else joint.integers
            integer_names |= {count.name for count in counts if count.is_Symbol}
    entries = [
        (
            _make_integer(symbol) if symbol.name in integer_names and domain is None else symbol,
            domain,
        )
        for symbol, domain in entries
    ]
    region = extend_region(Region(()), entries)
    symbols = map_by_name(*(symbol for symbol, _ in region.domains))
    fixed_symbols = {symbols[symbol.name] for symbol, domain in entries if domain is not None}
    constraints = [parse_condition(inequality, symbols) for inequality in inequalities]
    if sp.false in constraints:
        raise ModelError(f"the constraint {inequalities[constraints.index(sp.false)]} cannot hold")
    region = restrict_region(region, constraints, fixed_symbols)
    return extend_region(Region(()), list(region.domains)), len(known_entries)


def _make_integer(symbol: sp.Symbol) -> sp.Symbol:
    """Return an integer symbol with the name and the sign assumptions of `symbol`."""
    signs = {key: True for key in ("positive", "nonnegative") if symbol.assumptions0.get(key)}
    return sp.Symbol(symbol.name, integer=True, **signs)


def _check_latent_constraints(joint: _JointDistribution, region: Region) -> None:
    """Raise a ModelError unless each constraint on a latent variable is true on its support."""
    symbols = map_by_name(*(symbol for symbol, _ in region.domains))
    random_symbols = {
        symbol: random_symbol for random_symbol, symbol in joint.latent_symbols.items()
    }
    for inequality in joint.inequalities:
        is_random = not inequality.free_symbols.isdisjoint(random_symbols)
        if (
            is_random
            and region.estimate_sign(parse_formula(inequality.gts - inequality.lts, symbols)) != 1
        ):
            raise ModelError(
                f"the constraint {inequality.xreplace(random_symbols)} does not hold for every "
                "value of the random parameter"
            )


def _get_distribution(random_symbol: Any) -> Any:
    """Return the SymPy distribution of `random_symbol`, which must be scalar and have a density."""
    distribution: Any = getattr(random_symbol.pspace, "distribution", None)
    if type(distribution).__name__ == "CompoundDistribution":
        distribution = distribution.args[0]
    if random_symbol.is_Matrix or (distribution is not None and distribution.has(sp.MatrixSymbol)):
        raise ModelError("observations and parameters must be scalars, not matrices")
    if not (hasattr(distribution, "pdf") or hasattr(distribution, "pmf")):
        raise ModelError(f"SymPy has no density for {random_symbol}")
    return distribution


def _count_components(distribution: Any) -> int:
    return 1 if hasattr(distribution, "pmf") else len(list_supports(distribution))


def _get_variable_names(variable: object, component_count: int) -> list[str]:
    """Return the names in `variable`, or by default x, or x1, x2, ... for a joint distribution."""
    if component_count > _MAX_COMPONENTS:
        raise ModelError(
            f"SymPy's density cannot be verified for more than {_MAX_COMPONENTS} components"
        )
    if variable is None:
        return ["x"] if component_count == 1 else [f"x{i + 1}" for i in range(component_count)]
    entries = parse_symbol_entries(
        variable if isinstance(variable, (list, tuple)) else [variable], {}
    )
    if len(entries) != component_count:
        raise ModelError(f"`variable` needs {component_count} names, not {len(entries)}")
    check_distinct_names(symbol.name for symbol, _ in entries)
    return [symbol.name for symbol, _ in entries]


def _list_random_symbols(expression: sp.Basic) -> list[sp.Basic]:
    """Return the random variables in `expression`, excluding those in another's parameters."""
    if hasattr(expression, "pspace"):
        return [expression]
    if isinstance(expression, sp.Expr) and type(expression).__module__.startswith("sympy.stats"):
        raise ModelError(f"{expression} is not a random variable")
    symbols = (symbol for argument in expression.args for symbol in _list_random_symbols(argument))
    return list(dict.fromkeys(symbols))


def _list_symbols(arguments: Iterable[sp.Basic], used_symbols: set[sp.Basic]) -> list[sp.Symbol]:
    """Return the `used_symbols` of `arguments`, in the order of arguments and matrix elements."""
    elements = [
        element
        for argument in arguments
        for element in (argument if argument.is_Matrix else [argument])
    ]
    symbols = [
        symbol for element in elements for symbol in sp.ordered(element.free_symbols & used_symbols)
    ]
    if non_symbols := [symbol for symbol in symbols if not isinstance(symbol, sp.Symbol)]:
        raise ModelError(f"the parameter {non_symbols[0]} must be a Symbol")
    return symbols
