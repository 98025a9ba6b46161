"""The kernels of one observation's distribution, with its closed forms."""

from functools import reduce

import sympy as sp

from symmle.algebra import primitives as f
from symmle.algebra.simplification.logarithms import expand_log
from symmle.compiler.ir import KernelIR
from symmle.compiler.kernels.builder import KernelBuilder
from symmle.declaration.declaration import Declaration
from symmle.declaration.defective import compute_mass_at_infinity, map_cases
from symmle.errors import ModelError
from symmle.runtime.distribution.density import Density
from symmle.runtime.kernel_names import KernelName
from symmle.theory import distribution
from symmle.theory.density import derive_log_density

_PROBABILITY = sp.Dummy("probability", positive=True)
_QUADRATURE_ERROR = sp.Rational(1, 10**10)
"""A probability from a quadrature that is below this cannot be distinguished from 0."""
_SAFE_MAGNITUDE = sp.Float("1e290")
"""A sum between this and its reciprocal has not overflowed, and has no subnormal rounding."""


def build_density_kernel(declaration: Declaration, name: str) -> KernelIR:
    """Return the `Density`, with closed forms if `name` is `KernelName.DISTRIBUTION`.

    `KernelName.DENSITY` omits them, because every first fit compiles it.
    """
    if len(declaration.variables) != 1:
        raise ModelError("this needs a density of a single variable")
    builder = KernelBuilder(declaration, name, Density, "One observation's distribution.")
    if name == KernelName.DENSITY:
        builder.add_density_functions()
    else:
        builder.add_density_functions(
            guard_logarithms(derive_log_density(declaration), declaration)
        )
        _add_closed_forms(builder)
    if declaration.defective:
        log_mass = map_cases(_take_log, compute_mass_at_infinity(declaration))
        builder.add_formula(
            "log_mass_at_infinity", declaration.params + declaration.known, log_mass
        )
    return builder.build_ir()


def guard_logarithms(expression: sp.Expr, declaration: Declaration) -> sp.Expr:
    """Return `expression` with logarithms of sums, such as log(1 + x²), in a form that is finite
    where the sum overflows or underflows."""
    region, variables = declaration.region, declaration.variables

    def is_at_risk(call: sp.Expr) -> bool:
        (total,) = call.args
        is_sum = (
            total.is_Add
            and total.has(*variables)
            and not total.has(sp.Function, sp.Integral, sp.Sum)
        )
        return is_sum and all(region.estimate_sign(term) == 1 for term in total.args)

    def guard_logarithm(call: sp.Expr) -> sp.Expr:
        (total,) = call.args
        in_range = sp.And(
            sp.Lt(total, _SAFE_MAGNITUDE, evaluate=False),
            sp.Gt(total, 1 / _SAFE_MAGNITUDE, evaluate=False),
        )
        logarithms = (expand_log(term, region) for term in total.args)
        return f.where(in_range, call, reduce(f.logaddexp, logarithms))

    calls = filter(is_at_risk, expression.atoms(sp.log))
    return expression.xreplace({call: guard_logarithm(call) for call in calls})


def _add_closed_forms(builder: KernelBuilder) -> None:
    declaration = builder.declaration
    (x,), arguments = declaration.variables, declaration.params + declaration.known
    formulas = {}
    tails = {"log_cdf": distribution.derive_cdf, "log_survival": distribution.derive_survival}
    for name, derive in tails.items():
        if (tail := derive(declaration)) is not None:
            logarithm = expand_log(_rewrite_arctangents(tail), declaration.region)
            formulas[name] = x, guard_logarithms(logarithm, declaration)
    for name, level in ("inverse_cdf", _PROBABILITY), ("inverse_survival", 1 - _PROBABILITY):
        if (quantile := distribution.derive_quantile(declaration, level)) is not None:
            formulas[name] = _PROBABILITY, quantile
    for name, (variable, formula) in formulas.items():
        # If SciPy lacks one of its functions, the runtime uses quadrature.
        builder.add_optional_formula(name, [variable, *arguments], formula)


def _rewrite_arctangents(expression: sp.Expr) -> sp.Expr:
    """Replace c·(π/2 ∓ atan u), which cancels for large |u|, by c·atan2(1, ±u)."""

    def rewrite_sum(total: sp.Expr) -> sp.Expr:
        for term in total.args:
            coefficient, call = term.as_independent(sp.atan, as_Add=False)
            for side in (1, -1) if isinstance(call, sp.atan) else ():
                if total - term == -side * coefficient * sp.pi / 2:
                    return -side * coefficient * sp.atan2(1, side * call.args[0], evaluate=False)
        return total

    return expression.replace(lambda part: part.is_Add and part.has(sp.atan), rewrite_sum)


def _take_log(probability: sp.Expr) -> sp.Expr:
    if probability.has(sp.Integral, sp.Sum):
        is_resolved = sp.Gt(probability, _QUADRATURE_ERROR, evaluate=False)
        return f.where(is_resolved, f.declare_function("log")(probability), -sp.oo)
    return -sp.oo if probability == 0 else sp.log(probability)
