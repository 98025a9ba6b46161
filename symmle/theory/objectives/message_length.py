"""The terms that the Wallace-Freeman message length and its refinements share."""

import sympy as sp

from symmle.algebra.reductions import Total
from symmle.algebra.simplification.logarithms import expand_log
from symmle.declaration.declaration import Declaration
from symmle.declaration.priors import resolve_prior
from symmle.theory.method import Penalty
from symmle.theory.objectives.contractions import Contractions

_LATTICE_CONSTANTS = (
    sp.Rational(1, 12),
    5 / (36 * sp.sqrt(3)),
    19 / (192 * sp.cbrt(2)),
    13 / (120 * sp.sqrt(2)),
    2641 / (23040 * 2 ** sp.Rational(3, 5)),
    12619 / (68040 * 3 ** sp.Rational(5, 6)),
    21361 / (161280 * 2 ** sp.Rational(6, 7)),
    sp.Rational(929, 12960),
)


def get_lattice_constant(dimension: int) -> sp.Expr:
    """Return κ_d, the mean squared error of the best known quantising lattice in `dimension`.

    Above 8 dimensions, this is its asymptotic approximation.
    """
    if dimension <= len(_LATTICE_CONSTANTS):
        return _LATTICE_CONSTANTS[dimension - 1]
    root = (sp.pi * dimension * sp.exp(-2 * sp.EulerGamma)) ** sp.Rational(1, dimension)
    return root / (2 * sp.pi * sp.E)


def build_log_prior(declaration: Declaration) -> sp.Expr:
    """Return the log prior density. A known value in it is constant, and written as its mean."""
    means = {symbol: Total(symbol) / declaration.sample_size for symbol in declaration.known}
    return expand_log(resolve_prior(declaration).density, declaration.parameter_region).xreplace(
        means
    )


def build_message_penalty(contractions: Contractions, rounding_cost: sp.Expr) -> Penalty:
    """Return the cost of encoding the parameters, plus the expected `rounding_cost`."""
    declaration = contractions.declaration
    # An integrand cannot contain a sum over the sample, so each sum gets a symbol.
    totals = {
        Total(symbol): contractions.program.define_symbol(f"total_{symbol}", Total(symbol))
        for symbol in declaration.known
    }
    parameter_cost = contractions.derive_log_determinant() / 2 - build_log_prior(
        declaration
    ).xreplace(totals)
    expression = (
        parameter_cost
        + len(declaration.params) * sp.log(get_lattice_constant(len(declaration.params))) / 2
        + rounding_cost
    )
    return Penalty(
        expression, contractions.program.collect_definitions(expression), contractions.condition
    )
