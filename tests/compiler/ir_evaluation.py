"""Construct IR, and interpret it by SymPy substitution, independently of any backend."""

import sympy as sp

from symmle.algebra import primitives as f
from symmle.algebra.domain import Domain
from symmle.algebra.reductions import Total
from symmle.algebra.region import Region
from symmle.compiler.ir import (
    Assignment,
    Function,
    KernelIR,
    SampleFunction,
    SampleParameter,
    flatten_outputs,
)
from symmle.runtime.kernel import Kernel

x, a = sp.symbols("x a", real=True)
b, n = sp.symbols("b n", positive=True)
DATA = [sp.Rational(k, 4) for k in (1, 3, 4, 9, 14)]
POINT = {a: sp.Rational(7, 10), b: sp.Rational(13, 10)}
CENTRE = sp.Rational(3, 2)
"""Any value is valid as a centre."""

SUMMANDS = {
    "normal": (x - a) ** 2 / (2 * b**2) + sp.log(b),
    "gumbel": sp.exp((a - x) / b) + (x - a) / b + sp.log(b),
    "weibull": sp.exp(b * (sp.log(x) - a)) - b * (sp.log(x) - a) - sp.log(b),
    "cauchy": f.log1p((x - a) ** 2 / b**2) + sp.log(b),
    "logistic": 2 * f.softplus((a - x) / b) + (x - a) / b + sp.log(b),
    "von_mises": -b * sp.cos(x - a),
    "gamma": x * b - a * sp.log(x) + f.gammaln(a + 1),
    "fractional_power": sp.sqrt(1 + b * x) ** 3 / (a + x),
    "data_condition": f.where(x > 1, sp.exp(-b * x), a * x**2),
    "parameter_condition": f.where(a > 1, sp.exp(-b * x), a * b * x),
}


def build_sample_function(output, eliminable=(), **fields):
    """Return the IR of `output`, a function of a, b and of `Total`s of x."""
    parameters = tuple(SampleParameter(p, is_eliminable=p in eliminable) for p in (a, b))
    region = Region(((a, Domain()), (b, Domain(lower=sp.S.Zero))))
    return SampleFunction(parameters, region, (x,), n, (output,), **fields)


def build_function(outputs, assignments=(), arguments=(x, a, b), **fields):
    """Return a function named `evaluate`. `assignments` are tuples of an `Assignment`'s fields."""
    assignments = tuple(Assignment(*assignment) for assignment in assignments)
    return Function("evaluate", tuple(arguments), assignments, outputs, **fields)


def build_kernel(*functions, **fields):
    """Return a kernel with `functions`, in which the symbols of this module keep their names."""
    names = {symbol: symbol.name for symbol in (x, a, b, n)}
    return KernelIR("test", Kernel, "A test.", functions=functions, model_symbols=names, **fields)


def rewrite_in_sympy(expression):
    """Return `expression` with SymPy's own functions in place of the primitives."""
    expression = expression.replace(f.zeros_like, lambda _: sp.S.Zero)
    expression = expression.replace(f.where, lambda c, u, v: sp.Piecewise((u, c), (v, True)))
    return f.rewrite_in_sympy_functions(expression)


def evaluate_expression(expression, values):
    """Return `expression` at `values`, to 30 digits unless it is a condition."""
    value = rewrite_in_sympy(expression).xreplace(values)
    return value.evalf(30) if isinstance(value, sp.Expr) else value


def expand_totals(expression):
    """Return `expression` in SymPy's functions, with each `Total` written out over `DATA`."""
    expression = rewrite_in_sympy(expression).xreplace({n: sp.Integer(len(DATA))})
    return expression.replace(Total, lambda term: sum(term.xreplace({x: v}) for v in DATA))


def run_assignments(assignments, values):
    """Execute `assignments` in order, and return `values` extended by their targets."""
    values = dict(values)
    for target, value, _ in assignments:
        assert value.free_symbols <= values.keys(), f"{target} reads an unassigned symbol"
        values[target] = evaluate_expression(value, values)
    return values


def run_function(function, values):
    """Return the outputs of `function` at `values` as a flat list of floats."""
    values = run_assignments(function.assignments, values)
    return [float(evaluate_expression(item, values)) for item in flatten_outputs(function.outputs)]


def run_sample_function(function):
    """Return the values of the scalars of a lowered `function`, on `DATA` at `POINT`."""
    scalars = POINT | {n: sp.Integer(len(DATA))}
    scalars |= {centring.centre: CENTRE for centring in function.centrings}
    scalars = run_assignments(function.prologue, scalars)
    sums = {reduction.target: sp.S.Zero for reduction in function.reductions}
    for observation in DATA:
        arrays = run_assignments(function.features, {x: observation})
        arrays |= {item.centred: arrays[item.feature] - CENTRE for item in function.centrings}
        arrays = run_assignments(function.body, scalars | arrays)
        for target, summand in function.reductions:
            sums[target] += summand.xreplace(arrays)
    return run_assignments(function.epilogue, scalars | sums)


def evaluate_first_output(function):
    """Return the first output of a lowered `function`, on `DATA` at `POINT`."""
    return float(evaluate_expression(function.outputs[0], run_sample_function(function)))


def compute_reference(expression, *variables):
    """Return SymPy's derivative in `variables` of an expression in `Total`s, at `POINT`."""
    expression = expand_totals(expression)
    return float((expression.diff(*variables) if variables else expression).xreplace(POINT))
