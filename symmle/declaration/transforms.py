"""Transformations of a declaration: a new prior, fixing, truncation and reparametrisation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.numeric import evaluate_at_point
from symmle.algebra.region import Region
from symmle.declaration import priors
from symmle.declaration.declaration import Declaration, SymbolDomains
from symmle.declaration.defective import compute_mass_at_infinity
from symmle.declaration.domains import (
    check_not_empty,
    has_piecewise_bounds,
    parse_domain,
    restrict_to_integers,
)
from symmle.declaration.inequalities import intersect_domains, solve_condition
from symmle.declaration.normalization.symbolic_mass import derive_total_mass
from symmle.declaration.parsing.parser import map_by_name, parse_formula, substitute_within_limits
from symmle.declaration.parsing.vocabulary import look_up
from symmle.declaration.product_form import factor_parameter_sums
from symmle.declaration.substitution import (
    Substitution,
    attach_transformed_prior,
    rebuild_declaration,
    substitute_or_take_limit,
)
from symmle.declaration.symbol_table import (
    check_distinct_names,
    extend_region,
    parse_symbol_entries,
    parse_variable_entries,
    split_symbols_and_domains,
)
from symmle.declaration.validation import format_point, validate_declaration
from symmle.errors import ModelError

_MAX_SUBTRACTED_TERM_COUNT = 2
"""A truncation that removes at most this many leading values of a pmf subtracts their mass."""
_IMAGE_PROBE_COUNT = 20
"""The number of points at which new parameters must map into the old parameters' domains."""


class _Truncation(NamedTuple):
    probability: sp.Expr
    """Of the truncated support, under the original distribution."""
    cdf: sp.Expr | None = None
    """Of the truncated distribution, if the original cdf was declared."""
    is_integrated: bool = False
    """Whether `probability` is a total over the truncated support, rather than a complement."""


def replace_prior(declaration: Declaration, prior: object) -> Declaration:
    """Return `declaration` with the formula `prior`, up to a factor; None selects the default."""
    try:
        symbols = map_by_name(*declaration.known, *declaration.params)
        return replace(declaration, prior=None if prior is None else parse_formula(prior, symbols))
    except ModelError as error:
        raise ModelError(f"in the prior: {error}") from None


def fix_parameters(declaration: Declaration, values: Mapping[str, object]) -> Declaration:
    """Return `declaration` with some parameters or known values set to constants.

    `values` maps names to numbers or constant formulas. The prior is conditioned on them.
    """
    fixed_values = {
        _find_parameter(name, declaration.params + declaration.known): parse_formula(value, {})
        for name, value in values.items()
    }
    domains = {
        symbol: domain.substitute_symbols(fixed_values)
        for symbol, domain in declaration.parameter_region.domains
    }
    for symbol, value in fixed_values.items():
        domain = domains.pop(symbol)
        has_valid_type = value.is_finite and (value.is_integer or not domain.integer)
        if not has_valid_type or domain.contains_value(value) == sp.false:
            raise ModelError(f"{symbol} = {value} is outside its domain, {domain}")
    for symbol, domain in declaration.parameter_region.domains:
        if symbol in fixed_values:
            condition = domain.substitute_symbols(fixed_values).contains_value(fixed_values[symbol])
            _restrict_domains(domains, condition)
    result = rebuild_declaration(declaration, fixed_values, tuple(domains.items()))
    if declaration.prior is None and not any(domain.free_symbols for domain in declaration.domains):
        return result
    prior = substitute_within_limits(_get_prior_density(declaration), fixed_values)
    if prior == 0 or prior.has(sp.zoo, sp.nan):
        prior = _drop_fixed_factors(priors.resolve_prior(declaration).density, fixed_values)
    return attach_transformed_prior(result, prior, was_default=declaration.prior is None)


def truncate_support(declaration: Declaration, support: object) -> Declaration:
    """Return the distribution given that the observation lies in `support`.

    `support` has any form that `declare_density` accepts.
    """
    validate_declaration(declaration)
    if not declaration.variables:
        raise ModelError("a likelihood with the data in it has no support to truncate")
    axes: SymbolDomains = ()
    conditions, is_defective = [], declaration.defective
    entries = parse_variable_entries(declaration.variables, support, {})
    for (x, old_support), (_, specification) in zip(
        declaration.variables_with_supports, entries, strict=True
    ):
        region = Region(declaration.parameter_region.domains + axes)
        interval = (
            old_support if specification is None else parse_domain(specification, x, region)[0]
        )
        if interval.integer and not old_support.integer:
            raise ModelError(f"{x} is continuous, and cannot be truncated to integers")
        if old_support.integer:
            intersection = intersect_domains(old_support, restrict_to_integers(interval), region)
            new_support = restrict_to_integers(intersection)
        else:
            new_support = intersect_domains(old_support, interval, region)
        check_not_empty(x, new_support)
        axes += ((x, new_support),)
        conditions.append(interval.contains_value(x))
        is_defective &= specification is None or interval.upper == sp.oo
    truncation = _derive_truncation(declaration, axes, is_defective)
    if truncation.probability == 0:
        raise ModelError(f"the model has no probability in {support}")
    condition = (
        None if declaration.condition is None else sp.And(declaration.condition, *conditions)
    )
    result = replace(
        declaration,
        density=declaration.density / truncation.probability,
        supports=split_symbols_and_domains(axes)[1],
        cdf=truncation.cdf,
        condition=condition,
        defective=is_defective,
        is_normalized=declaration.is_normalized or truncation.is_integrated,
    )
    return rebuild_declaration(result, {}, declaration.parameter_region.domains)


def reparametrize_model(
    declaration: Declaration, substitutions: Mapping[object, object], params: object
) -> Declaration:
    """Return `declaration` in new parameters, with the prior transformed by the Jacobian.

    `substitutions` maps old parameters to formulas in the new ones, and `params` declares the new
    parameters as in `declare_density`.
    """
    if not isinstance(substitutions, Mapping) or not substitutions:
        raise ModelError(
            "reparametrize takes a dict from old parameters to expressions in new ones"
        )
    formulas = {
        _find_parameter(name, declaration.params): formula
        for name, formula in substitutions.items()
    }
    region = _build_new_parameter_region(declaration, formulas, params)
    symbols = map_by_name(*(symbol for symbol, _ in region.domains))
    values = {
        param: parse_formula(formulas.get(param, param), symbols) for param in declaration.params
    }
    domains = tuple(
        (symbol, domain.substitute_symbols(values)) for symbol, domain in region.domains
    )
    result = rebuild_declaration(declaration, values, domains)
    symbols = map_by_name(*result.known, *result.params)
    values = {param: parse_formula(value, symbols) for param, value in values.items()}
    _check_image(declaration, values, result.parameter_region)
    result = replace(result, density=factor_parameter_sums(result.density, result.data_symbols))

    # Integer parameters do not contribute to the Jacobian.
    old_values = [value for param, value in values.items() if not param.is_integer]
    new_params = [param for param in result.params if not param.is_integer]
    if len(old_values) != len(new_params) or len(declaration.params) != len(result.params):
        if declaration.prior is not None:
            raise ModelError(
                "a prior can be transformed only to as many new parameters as old ones"
            )
        return result
    jacobian = sp.S.One
    if new_params:
        jacobian = sp.factor(sp.Matrix(old_values).jacobian(new_params).det("berkowitz"))
    if jacobian == 0:
        raise ModelError("the new parameters are not identifiable: the Jacobian is zero")
    sign = result.parameter_region.estimate_sign(jacobian)
    absolute_jacobian = sp.Abs(jacobian) if sign is None else sign * jacobian
    prior = substitute_within_limits(_get_prior_density(declaration), values) * absolute_jacobian
    return attach_transformed_prior(result, prior, was_default=declaration.prior is None)


def _get_prior_density(declaration: Declaration) -> sp.Expr:
    """Return the prior as it was declared, or else the density of the default prior."""
    if declaration.prior is None:
        return priors.resolve_prior(declaration).density
    return declaration.prior


def _find_parameter(name: object, symbols: tuple[sp.Symbol, ...]) -> sp.Symbol:
    """Return the element of `symbols` called `name`, or raise a ModelError that lists them."""
    if (symbol := look_up(str(name), map_by_name(*symbols))) is None:
        names = ", ".join(map(str, symbols)) or "none"
        raise ModelError(f"the model has no parameter {str(name)!r} (it has: {names})")
    return symbol


def _restrict_domains(domains: dict[sp.Symbol, Domain], condition: sp.Basic) -> None:
    """Restrict `domains` in place so that `condition` is true.

    Each inequality bounds its last symbol, and then earlier ones so that its domain is not empty.
    """
    for inequality in sp.And.make_args(condition):
        if inequality == sp.false:
            raise ModelError("these values make the domain of another parameter empty")
        if symbols := [symbol for symbol in domains if inequality.has(symbol)]:
            symbol, region = symbols[-1], Region(tuple(domains.items()))
            old_domain = domains[symbol]
            solution = solve_condition(inequality, symbol, region)
            domain = intersect_domains(old_domain, solution, region)
            domains[symbol] = domain = (
                restrict_to_integers(domain) if old_domain.integer else domain
            )
            if domain.is_bounded and domain != old_domain:
                relation = sp.Le if domain.integer else sp.Lt
                _restrict_domains(domains, relation(domain.lower, domain.upper))


def _drop_fixed_factors(density: sp.Expr, fixed_values: Substitution) -> sp.Expr:
    """Return `density` at `fixed_values`, without the factors that depend on no other symbol."""
    factors = (
        factor for factor in sp.Mul.make_args(density) if factor.free_symbols - fixed_values.keys()
    )
    return substitute_or_take_limit(sp.Mul(*factors), fixed_values)


def _derive_truncation(
    declaration: Declaration, axes: SymbolDomains, includes_infinity: bool
) -> _Truncation:
    """Return the probability of the truncated supports `axes`, and the truncated cdf.

    With `includes_infinity`, a defective distribution keeps its mass at +infinity.
    """
    (x, old_support), (_, new_support) = declaration.variables_with_supports[0], axes[0]
    density, cdf, region = declaration.density, declaration.cdf, declaration.parameter_region
    mass_at_infinity = compute_mass_at_infinity(declaration)
    total = sp.S.One if includes_infinity else 1 - mass_at_infinity
    has_same_upper = new_support.upper == old_support.upper
    if cdf is not None and not has_piecewise_bounds(old_support):
        lower_cdf = sp.S.Zero
        if new_support.lower != old_support.lower:
            last_excluded = new_support.lower - int(old_support.integer)
            lower_cdf = substitute_within_limits(cdf, {x: last_excluded})
        upper_cdf = (
            total if has_same_upper else substitute_within_limits(cdf, {x: new_support.upper})
        )
        return _Truncation(upper_cdf - lower_cdf, (cdf - lower_cdf) / (upper_cdf - lower_cdf))
    if axes == declaration.variables_with_supports:
        return _Truncation(total, None if cdf is None else cdf / total)
    if (
        len(axes) == 1
        and old_support.integer
        and has_same_upper
        and new_support.lower - old_support.lower in range(1, _MAX_SUBTRACTED_TERM_COUNT + 1)
    ):
        excluded = replace(old_support, upper=new_support.lower - 1, upper_open=False)
        return _Truncation(total - derive_total_mass(density, ((x, excluded),), region))
    finite_mass = derive_total_mass(density, axes, region)
    return _Truncation(finite_mass + mass_at_infinity * int(includes_infinity), is_integrated=True)


def _build_new_parameter_region(
    declaration: Declaration, formulas: Mapping[sp.Symbol, object], params: object
) -> Region:
    """Return the region of the known values and the parameters after a reparametrisation.

    Each new parameter takes the position of one that `formulas` replaces. If `params` also lists
    all the retained parameters, its order is used instead.
    """
    pending = parse_symbol_entries(params, {})
    listed_names = {symbol.name for symbol, _ in pending}
    retained_names = [symbol.name for symbol in declaration.params if symbol not in formulas]
    region = declaration.known_region
    if not listed_names.issuperset(retained_names):
        for symbol, domain in declaration.params_with_domains:
            if symbol in formulas:
                region, pending = extend_region(region, pending[:1]), pending[1:]
            else:
                region = Region((*region.domains, (symbol, domain)))
    region = extend_region(region, pending)
    symbols = split_symbols_and_domains(region.domains)[0] + declaration.variables
    check_distinct_names(symbol.name for symbol in symbols)
    return region


def _check_image(declaration: Declaration, values: Substitution, region: Region) -> None:
    """Raise a ModelError if `values` maps a sample point of `region` outside the old domains."""
    for point in region.points[:_IMAGE_PROBE_COUNT]:
        image = point | {param: evaluate_at_point(value, point) for param, value in values.items()}
        for param, domain in declaration.params_with_domains:
            lower, upper = (
                evaluate_at_point(bound, image) for bound in (domain.lower, domain.upper)
            )
            if not lower <= image[param] <= upper or (domain.integer and image[param] % 1):
                raise ModelError(
                    f"{param} = {values[param]} leaves its domain, {domain},{format_point(point)}"
                )
