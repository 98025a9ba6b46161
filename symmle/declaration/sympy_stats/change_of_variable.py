"""The distribution of a strictly monotone function of a random variable."""

from dataclasses import replace

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.region import Region
from symmle.declaration.domains import open_infinite_bounds
from symmle.errors import ModelError


def transform_density(
    density: sp.Expr, variable: sp.Symbol, support: Domain, function: sp.Expr, region: Region
) -> tuple[sp.Expr, Domain]:
    """Return the density and the support of `function` of `variable`, again in `variable`.

    `density` and `support` are those of `variable`, and `region` is the domain of the parameters.
    The operations of `function` are applied innermost first.
    """
    if function == variable:
        return density, support
    if support.integer:
        slope = function.diff(variable)
        return transform_pmf(density, variable, support, slope, function.subs(variable, 0))
    operands = [argument for argument in function.args if argument.has(variable)]
    if len(operands) != 1:
        raise ModelError(f"cannot invert {function}: the random variable must occur once")
    density, support = transform_density(density, variable, support, operands[0], region)
    operation = function.func(
        *(variable if argument == operands[0] else argument for argument in function.args)
    )
    inverse = _invert_operation(operation, variable)
    joint_region = Region((*region.domains, (variable, support)))
    direction = joint_region.estimate_sign(operation.diff(variable))
    is_real = (
        not _needs_positive_operand(operation, variable)
        or joint_region.estimate_sign(variable) == 1
    )
    if inverse is None or not direction or not is_real:
        raise ModelError(
            f"{operation} is not known to be real and strictly monotone for {variable} in {support}"
            " and the parameters in their domains"
        )
    lower, upper = (
        _evaluate_at_endpoint(operation, variable, endpoint, side * direction)
        for side, endpoint in ((-1, support.lower), (1, support.upper))
    )
    image = _order_bounds(replace(support, lower=lower, upper=upper), direction)
    return density.xreplace({variable: inverse}) * direction * inverse.diff(variable), image


def transform_pmf(
    pmf: sp.Expr, variable: sp.Symbol, support: Domain, slope: sp.Expr, offset: sp.Expr
) -> tuple[sp.Expr, Domain]:
    """Return the pmf and the support of `slope*variable + offset`, again in `variable`."""
    if not (slope.is_Integer and slope != 0) or offset.is_integer is False:
        raise ModelError(
            "the values of a pmf must be integers with a constant spacing, "
            f"but the spacing is {slope} and the offset is {offset}"
        )
    pmf = pmf.xreplace({variable: (variable - offset) / slope})
    if abs(slope) > 1:
        pmf = sp.Piecewise((pmf, sp.Eq(sp.Mod(variable - offset, abs(slope)), 0)), (0, True))
    lower, upper = (slope * endpoint + offset for endpoint in (support.lower, support.upper))
    return pmf, _order_bounds(replace(support, lower=lower, upper=upper), sp.sign(slope))


def _invert_operation(operation: sp.Expr, variable: sp.Symbol) -> sp.Expr | None:
    """Return the inverse of one sum, product, power or logarithm of `variable`, else None."""
    if operation.is_Add or operation.is_Mul:
        constant = operation.as_independent(variable)[0]
        return variable - constant if operation.is_Add else variable / constant
    if isinstance(operation, sp.log):
        return sp.exp(variable)
    base, exponent = operation.as_base_exp()
    if exponent == variable:
        return sp.log(variable) / sp.log(base)
    return variable ** (1 / exponent) if base == variable else None


def _needs_positive_operand(operation: sp.Expr, variable: sp.Symbol) -> bool:
    return isinstance(operation, sp.log) or (operation.is_Pow and operation.base == variable)


def _evaluate_at_endpoint(
    operation: sp.Expr, variable: sp.Symbol, endpoint: sp.Expr, side: int
) -> sp.Expr:
    """Return the limit of `operation` at an `endpoint` of the support.

    `side` is -1 if that limit is the infimum of the image, and 1 if it is the supremum.
    """
    if endpoint.is_infinite or (endpoint == 0 and _needs_positive_operand(operation, variable)):
        is_power = isinstance(operation, (sp.Pow, sp.exp))
        return sp.S.Zero if is_power and side == -1 else side * sp.oo
    return operation.xreplace({variable: endpoint})


def _order_bounds(image: Domain, direction: int) -> Domain:
    """Return `image` as a valid Domain, with its bounds swapped if `direction` is -1."""
    if direction == -1:
        image = Domain(image.upper, image.lower, image.upper_open, image.lower_open, image.integer)
    return open_infinite_bounds(image)
