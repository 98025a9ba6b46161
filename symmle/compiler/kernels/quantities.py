"""The kernel of a function of the parameters."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

import sympy as sp

from symmle.algebra.numeric import evaluate_at_point, mp
from symmle.algebra.reductions import Quantile
from symmle.compiler.backends.python_module import format_class_name
from symmle.compiler.ir import KernelIR
from symmle.compiler.kernels.builder import KernelBuilder, compile_kernel
from symmle.compiler.passes.differentiation import Differentiator, NotDifferentiableError
from symmle.declaration.declaration import Declaration
from symmle.declaration.parsing.parser import map_by_name, parse_formula
from symmle.errors import ModelError
from symmle.runtime.inference.quantity import Quantity

_EXACT_DIGITS = 4
"""A constant call is evaluated in mpmath if a denominator in it has more digits than this."""


def parse_quantity(
    declaration: Declaration, formula: object, known: Mapping[sp.Symbol, float] | None = None
) -> sp.Expr:
    """Return `formula` as an expression in the parameters, with the `known` values substituted."""
    values = {symbol.name: parse_formula(value, {}) for symbol, value in (known or {}).items()}
    expression = parse_formula(
        formula, map_by_name(*declaration.data_symbols, *declaration.params) | values
    )
    if data_names := sorted(
        symbol.name for symbol in expression.free_symbols - set(declaration.params)
    ):
        raise ModelError(
            f"a function of the parameters cannot hold {', '.join(data_names)}, which may differ"
            " between observations; substitute a number"
        )
    return expression


def generate_quantity_sources(
    declaration: Declaration, formulas: Mapping[str, object]
) -> dict[str, tuple[str, str]]:
    """Map each name in `formulas` to its kernel's class name and source.

    Neither contains the user's name, which could be arbitrary code.
    """
    if not isinstance(formulas, Mapping) or not all(isinstance(name, str) for name in formulas):
        raise ModelError('quantities maps names to formulas, such as {"mean": "1/lam"}')
    sources = {}
    for number, (name, formula) in enumerate(formulas.items(), 1):
        if name in map_by_name(*declaration.params):
            raise ModelError(f"the quantity {name!r} has the name of a parameter; choose another")
        kernel = f"quantity_{number}"
        source = generate_quantity_source(declaration, parse_quantity(declaration, formula), kernel)
        sources[str(name)] = format_class_name(kernel), source
    return sources


@lru_cache(maxsize=256)
def generate_quantity_source(
    declaration: Declaration, expression: sp.Expr, name: str = "quantity"
) -> str:
    """Return the source of the `Quantity` kernel `name`, which evaluates `expression`."""
    return compile_kernel(build_quantity_kernel(declaration, expression, name))


def build_quantity_kernel(declaration: Declaration, expression: sp.Expr, name: str) -> KernelIR:
    """Return the `Quantity` for `expression`, with its derivatives if they have a closed form."""
    builder = KernelBuilder(declaration, name, Quantity, "A function of the parameters.")
    builder.set_attribute(
        "parameter_indices", tuple(i for i, p in enumerate(declaration.params) if expression.has(p))
    )
    jumps = expression.atoms(sp.floor, sp.ceiling)
    jumps |= {quantile for quantile in expression.atoms(Quantile) if quantile.args[-1]}
    if any(jump.free_symbols for jump in jumps):
        builder.set_attribute("is_piecewise_constant", True)
    if expression in declaration.params:
        builder.set_attribute("is_parameter", True)
    value = builder.stabilize(_evaluate_constants(expression))
    theta = [("theta", declaration.params)]
    builder.add_function("evaluate_formula", theta, value)
    differentiate = Differentiator().differentiate_expression
    with suppress(NotDifferentiableError):  # It is then differentiated numerically.
        gradient = [differentiate(value, p) for p in declaration.params]
        hessian = [[differentiate(entry, p) for p in declaration.params] for entry in gradient]
        builder.add_function("evaluate_derivatives", theta, [value, gradient, hessian])
    if (margin := _find_finite_margin(expression)) is not None:
        margin_kernel = build_quantity_kernel(declaration, margin, f"{name}_margin")
        builder.set_attribute("finite_margin", margin_kernel)
    return builder.build_ir()


def _evaluate_constants(expression: sp.Expr) -> sp.Expr:
    """Evaluate constant calls such as erfinv(1 - 10⁻¹⁸) before their arguments are rounded."""
    values = {}
    for call in expression.atoms(sp.Function, sp.Pow):
        digits = max((len(str(number.q)) for number in call.atoms(sp.Rational)), default=0)
        if digits > _EXACT_DIGITS and not (call.free_symbols or call.has(Quantile)):
            with mp.workdps(mp.dps + digits):
                if mp.isfinite(value := evaluate_at_point(call, {})):
                    values[call] = sp.Float(float(value), 17)
    return expression.xreplace(values)


def _find_finite_margin(expression: sp.Expr) -> sp.Expr | None:
    """Return the slack of the inequality outside which `expression` is +infinity, or None."""
    if not isinstance(expression, sp.Piecewise):
        return None
    values, conditions = zip(*expression.args, strict=True)
    if values[1:] == (sp.oo,) and hasattr(conditions[0], "gts"):
        return conditions[0].gts - conditions[0].lts
    margins = [*map(_find_finite_margin, values)]
    if not any(margins):
        return None
    return sp.Piecewise(*zip((margin or 1 for margin in margins), conditions, strict=True))
