"""Every function of the vocabulary against mpmath, along each route that evaluates it."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, reduce
from itertools import product
from typing import NamedTuple

import mpmath
import numpy as np
import pytest
import sympy as sp

from symmle.algebra.arrays import evaluate_on_arrays
from symmle.algebra.domain import Domain
from symmle.algebra.numeric import evaluate_at_point
from symmle.algebra.simplification.logarithms import expand_log
from symmle.compiler.kernels.builder import KernelBuilder, load_kernel_ir
from symmle.compiler.kernels.quantities import build_quantity_kernel
from symmle.compiler.passes.differentiation import Differentiator, NotDifferentiableError
from symmle.declaration.declaration import Declaration
from symmle.declaration.domains import create_symbol_in_domain
from symmle.declaration.parsing.aliases import ALIASES
from symmle.declaration.parsing.parser import map_by_name, parse_formula
from symmle.declaration.parsing.vocabulary import FUNCTIONS
from symmle.errors import ModelError
from symmle.runtime.function_table import (
    bind_float_functions,
    bind_mpmath_functions,
    get_mpmath_context,
)
from symmle.runtime.inference.quantity import Quantity

mp = mpmath.MPContext()
mp.dps = 45


class Case(NamedTuple):
    formula: str
    reference: object
    grids: tuple
    """The values of each argument. `k` is declared as an integer."""
    arguments: str = "u"
    is_smooth: bool = True
    is_composite: bool = False
    is_slow: bool = False
    """Whether the reference is so slow that derivatives are compared on part of the grid."""
    has_stable_log: bool = False
    """Whether its logarithm must be right where the value overflows or underflows."""


def define_elementary(name, reference=None, values=None, **options):
    return Case(f"{name}(u)", reference or getattr(mp, name), (values or LINE,), **options)


def define_binary(name, reference, first, second, arguments="vu", **options):
    formula = f"{name}({', '.join(arguments)})"
    return Case(formula, reference, (first, second), arguments, **options)


def multiply_terms(start, count, step):
    """start (start + step) ... with `count` factors, or the reciprocal product for `count` < 0."""
    if count < 0:
        return 1 / mp.fprod(start - step * j for j in range(1, 1 - int(count)))
    return mp.fprod(start + step * j for j in range(int(count)))


def compute_binomial(n, k):
    return multiply_terms(n, k, -1) / mp.factorial(k) if k >= 0 else mp.zero


def compute_polygamma(order, x):
    if mp.isint(order) and order >= 0:
        return mp.polygamma(int(order), x)
    zeta, derivative = mp.zeta(order + 1, x), mp.zeta(order + 1, x, 1)
    return (derivative + (mp.euler + mp.digamma(-order)) * zeta) * mp.rgamma(-order)


def compute_harmonic(n, s):
    if s == 1:
        return mp.harmonic(n)
    with mp.extraprec(mp.prec):
        return mp.zeta(s) - mp.zeta(s, n + 1)


def compute_polylog(s, z):
    if abs(z) < 0.75:
        return z * mp.polyval([(k + 1) ** -s for k in map(mp.mpf, range(300, -1, -1))], z)
    with mp.extraprec(40):
        if mp.isint(s) or z == 1:
            value = mp.polylog(s, z)
        else:  # Jonquière's formula, DLMF 25.12.13.
            t, shift = 1 - s, mp.log(-z) / (2j * mp.pi)
            value = mp.j**t * mp.zeta(t, 0.5 + shift) + mp.j**-t * mp.zeta(t, 0.5 - shift)
            value *= mp.gamma(t) / (2 * mp.pi) ** t
    return value.real if z <= 1 or mp.isnpint(s) else mp.nan


def compute_lowergamma(a, x):
    return x**a / a * mp.hyp1f1(a, a + 1, -x)


def compute_erfcinv(x):
    with mp.extradps(100):
        return mp.erfinv(1 - x)


LINE = (-800, -30, -2.5, -1, -0.3, -1e-9, 0, 1e-9, 0.3, 1, 2.5, 30, 800)
FAR_LINE = (-1e12, -30, -1e-9, 0.3, 1e12)
GAMMA_LINE = (-200.5, -3, -2.5, -1, -0.3, -1e-9, 0, 1e-9, 1, 2.5, 30, 1e5)
UPPER = (-40, -3, -2.5, -1, -0.3, 0, 0.4, 3, 7.5, 400)
COUNTS = (-2, 0, 1, 2, 5, 300)
FRACTIONS = (-3.25, -0.75, 0.125, 4.25)
ORDERS = (-12, -3, -1.5, 0, 0.5, 1, 2, 150.5)
BESSEL_LINE = (-30, -0.7, 0, 1e-6, 0.7, 30, 2000)
SHAPES = (-20.5, -2, -0.5, 0, 1e-7, 1, 3, 4.5, 160)
LIMITS = (-2.5, 0, 1e-9, 0.4, 3, 60, 2000)
EXPONENTS = (-12.5, -2, -0.5, 0, 0.7, 1 - 1e-9, 1, 2, 3.5, 40)
STEPPED = {"is_smooth": False}
STABLE = {"has_stable_log": True}

CASES = [
    *map(define_elementary, ["log", "sqrt", "sin", "cos", "tan", "cot", "sec", "csc"]),
    *map(define_elementary, ["asin", "acos", "atan", "erf", "erfinv"]),
    define_elementary("acot", values=(-800, -0.3, 1e-9, 2.5)),
    *map(define_elementary, ["sinh", "tanh", "coth", "csch", "asinh", "acosh", "atanh"]),
    *(define_elementary(name, **STABLE) for name in ("exp", "cosh", "sech", "erfc")),
    *(define_elementary(name, **STEPPED) for name in ("sign", "floor", "ceil")),
    define_elementary("cbrt", lambda u: mp.sign(u) * mp.cbrt(abs(u)), (-8, -1e-9, 0.3, 1e9)),
    define_elementary("Abs", abs, **STEPPED),
    define_elementary("Heaviside", lambda u: (mp.sign(u) + 1) / 2, **STEPPED),
    define_elementary("Phi", mp.ncdf, **STABLE),
    define_elementary("erfcinv", compute_erfcinv, (-1, 0, 1e-60, 0.3, 1, 1.9, 2, 3)),
    define_elementary("Ei", mp.ei),
    define_elementary("Si", mp.si, (-800, -2.5, -1e-3, 0, 0.3, 30)),
    define_elementary("LambertW", mp.lambertw, (-1, -0.3678, -1e-9, 0, 0.3, 1e200)),
    Case("LambertW(u, -1)", lambda u: mp.lambertw(u, -1), ((-1, -0.3678, -0.1, -1e-90, 0.3),)),
    # Compositions that cancel or overflow as written. Only the kernels rewrite them.
    *(
        Case(formula, reference, (values,), is_composite=True, **STABLE)
        for formula, reference, values in [
            ("expm1(u)", mp.expm1, LINE[:-1]),
            ("log1p(u)", mp.log1p, (-1, -1e-20, 1e-20, 0.3)),
            ("expm1(log1p(u^2)/2)", lambda u: mp.expm1(mp.log1p(u**2) / 2), (-1e-9, 3)),
            ("log(u + sqrt(u^2 + 1))", mp.asinh, FAR_LINE),
            ("sqrt(u^2 + 4) - u", lambda u: 2 * mp.exp(-mp.asinh(u / 2)), FAR_LINE),
            ("1 + u/sqrt(u^2 + 1)", lambda u: mp.exp(mp.asinh(u)) / mp.hypot(u, 1), FAR_LINE),
            ("log(1 - exp(-exp(u)))", lambda u: mp.log(-mp.expm1(-mp.exp(u))), (-900, -400, 0, 3)),
        ]
    ),
    define_binary("atan2", mp.atan2, (-2, 0.5, 1e9), (-3, 0, 1e-9)),
    define_binary("Min", min, (-2, 0, 3), (-3, 0, 1), **STEPPED),
    define_binary("Max", max, (-2, 0, 3), (-3, 0, 1), **STEPPED),
    define_binary("KroneckerDelta", lambda v, u: mp.mpf(v == u), (-2, 0), (-2, 1), **STEPPED),
    define_binary("Mod", mp.fmod, (-2.5, 0, 7), (-2, 0.75), **STEPPED),
    Case(
        "betainc(v, 3/2, u)",
        lambda v, u: mp.betainc(v, 1.5, 0, u, regularized=True),
        ((0.5, 40), (0, 1e-5, 0.7, 1)),
        "vu",
    ),
    Case(
        "betaincc(v, 3/2, u)",
        lambda v, u: mp.betainc(1.5, v, 0, 1 - u, regularized=True),
        ((0.5, 40), (0, 0.7, 1 - 1e-9, 1)),
        "vu",
    ),
    Case(
        "hyp1f1(v, 3/2, u)",
        lambda v, u: mp.hyp1f1(v, 1.5, u),
        ((-3, -0.5, 2.25), (-300, -2, 0, 40)),
        "vu",
    ),
    Case(
        "hyp2f1(v, 2, 3/2, u)",
        lambda v, u: mp.hyp2f1(v, 2, 1.5, u),
        ((-3, -0.25, 2.25), (-300, -1, 0, 0.99, 3)),
        "vu",
    ),
    Case("erfcx(u)", lambda u: mp.exp(u**2) * mp.erfc(u), ((-20, 0, 0.3, 20),)),
    Case("v^k", mp.power, ((-2.5, -1, 0.3), (-3, 0, 1, 4)), "vk"),
    *(define_elementary(name, values=GAMMA_LINE, **STABLE) for name in ("gamma", "factorial")),
    Case("1/gamma(u)", mp.rgamma, (GAMMA_LINE,), **STABLE),
    Case(
        "exp(-u)*factorial(u)", lambda u: mp.exp(-u) * mp.factorial(u), (GAMMA_LINE[1:],), **STABLE
    ),
    define_elementary("loggamma", lambda u: mp.log(abs(mp.gamma(u))), GAMMA_LINE),
    define_elementary("digamma", values=GAMMA_LINE),
    define_elementary("trigamma", lambda u: mp.polygamma(1, u), GAMMA_LINE),
    define_binary("polygamma", compute_polygamma, (0, 1, 2, 9), (-2.3, -1, 1e-6, 1e8), "ku"),
    define_binary("polygamma", compute_polygamma, (-2, -1, 1.5), (0.3,)),
    define_binary("binomial", compute_binomial, UPPER, COUNTS[1:], "vk", **STABLE),
    define_binary("rf", lambda v, k: multiply_terms(v, k, 1), UPPER, COUNTS, "vk", **STABLE),
    define_binary("ff", lambda v, k: multiply_terms(v, k, -1), UPPER, COUNTS, "vk", **STABLE),
    *(
        define_binary(name, getattr(mp, name), (-2.5, -0.3, 0.4, 400), FRACTIONS)
        for name in ("binomial", "rf", "ff", "beta")
    ),
    define_binary("lowergamma", compute_lowergamma, SHAPES, LIMITS),
    define_binary(
        "uppergamma",
        lambda a, x: x**a * mp.expint(1 - a, x) if x else mp.gamma(max(a, 0)),
        SHAPES,
        LIMITS,
    ),
    define_binary("expint", mp.expint, (-20.5, -2, 0, 0.5, 1, 1 + 1e-7, 3, 4.5), LIMITS),
    define_binary("expint", mp.expint, (90,), LIMITS[1:]),
    define_binary("besselj", mp.besselj, ORDERS, BESSEL_LINE),
    define_binary("besselk", mp.besselk, ORDERS, (1e-6, 0.7, 300)),
    define_binary("bessely", mp.bessely, ORDERS, (-30, 1e-6, 0.7, 2000)),
    define_binary("besseli", mp.besseli, (-0.5, 0, 2, 40.5), (0, 1e-3, 0.7, 300)),
    Case("besseli(301/2, u)", lambda u: mp.besseli(150.5, u), ((1e-6, 0.7, 2000),), **STABLE),
    Case("besseli(-3/2, u)*exp(-u)", lambda u: mp.besseli(-1.5, u) * mp.exp(-u), ((0.7, 30),)),
    define_binary(
        "besseli", lambda k, u: mp.besseli(abs(k), u), (-12, -3, 0, 1), BESSEL_LINE, "ku"
    ),
    Case("besseli(0, u)", lambda u: mp.besseli(0, u), (BESSEL_LINE,), **STABLE),
    Case("besseli(1, u)", lambda u: mp.besseli(1, u), (BESSEL_LINE,), **STABLE),
    Case("besselk(1, u)", lambda u: mp.besselk(1, u), ((1e-6, 30, 1e10),), **STABLE),
    define_elementary("zeta", values=EXPONENTS),
    define_binary("zeta", mp.zeta, EXPONENTS, (0.01, 4.5, 300.3), is_slow=True),
    define_binary("zeta", mp.zeta, (-2, 2, 3), (-40.3, -2.3), "ku"),
    define_elementary("harmonic", values=(-2.5, -1, -0.5, 0, 0.3, 7, 1e12)),
    define_binary(
        "harmonic", compute_harmonic, (-0.5, 1, 3, 40.3, 1e6 + 0.3), EXPONENTS, is_slow=True
    ),
    define_binary(
        "polylog",
        compute_polylog,
        (-7.5, -2, 0, 0.5, 1, 12.5),
        (-1e8, -1, -0.4, 0, 1e-9, 0.6, 1 - 1e-9),
        is_slow=True,
    ),
    define_binary("polylog", compute_polylog, (-3, -2, 2), (-5, 3), "ku"),
    Case("polylog(7/2, u)", lambda u: compute_polylog(mp.mpf(3.5), u), ((1, 3),), is_smooth=False),
]
STENCILS = [[(0, 1)], [(-1, -0.5), (1, 0.5)], [(-1, 1), (0, -2), (1, 1)]]
"""(offset, weight) pairs, by the order of the derivative."""


def parse_case(case, domains):
    symbols = tuple(map(create_symbol_in_domain, case.arguments, domains))
    return parse_formula(case.formula, map_by_name(*symbols)), symbols


def choose_domains(case, point, is_signed):
    """The real line or the integers, or else the half of it that holds each value."""
    for name, value in zip(case.arguments, point, strict=True):
        lower = sp.S.Zero if is_signed and value > 0 else -sp.oo
        upper = sp.S.Zero if is_signed and value < 0 else sp.oo
        yield Domain(lower, upper, integer=name == "k")


@cache
def compute_reference(case, point):
    """NaN at a pole and where the function is not real."""
    try:
        value = case.reference(*map(mp.mpf, point))
    except (ValueError, ZeroDivisionError):
        return mp.nan
    is_real = abs(mp.im(value)) <= 1e-30 * abs(value) and mp.isfinite(value)
    return mp.re(value) if is_real else mp.nan


def differentiate_reference(case, point, orders):
    """By central differences, with steps far below the distance to a singularity at 0 or 1."""
    axes = []
    for value, order in zip(map(mp.mpf, point), orders, strict=True):
        step = 1e-7 * min(abs(value) or 1, abs(value - 1) or 1, mp.one)
        axes.append([(weight / step**order, value + j * step) for j, weight in STENCILS[order]])
    nodes = (zip(*node, strict=True) for node in product(*axes))
    return mp.fsum(mp.fprod(weights) * compute_reference(case, at) for weights, at in nodes)


def evaluate_routes(declaration, expression, points):
    """Yield each route with its values at the points; None marks a point that it skips."""
    symbols, columns = declaration.params, [*np.array(points, float).T]
    yield "arrays", evaluate_on_arrays(expression, dict(zip(symbols, columns, strict=True)))
    stride = 1 + len(points) // 8  # mpmath is slow, so it takes a part of a large grid.
    yield (
        "mpmath",
        [
            None
            if index % stride
            else evaluate_at_point(expression, dict(zip(symbols, point, strict=True)))
            for index, point in enumerate(points)
        ],
    )
    quantity = build_quantity_kernel(declaration, expression, "quantity")
    functions = tuple(replace(function, accepts_floats=True) for function in quantity.functions)
    kernel = load_kernel_ir(replace(quantity, functions=functions, supports_multiprecision=True))
    yield "kernel", kernel.evaluate_formula(columns)
    yield "float32", kernel.evaluate_formula([column.astype(np.float32) for column in columns])
    yield "scalars", [kernel.evaluate_formula([*map(np.float64, point)]) for point in points]
    for route, other, convert in (
        ("floats", bind_float_functions(kernel), float),
        ("multiprecision", bind_mpmath_functions(kernel), get_mpmath_context().mpf),
    ):
        values = [None] * len(points)
        for index in range(0, len(points), 1 if convert is float else stride):
            # The solver repeats an evaluation on NumPy's numbers after these errors.
            with suppress(ArithmeticError, ValueError):
                values[index] = other.evaluate_formula([*map(convert, points[index])])
        yield route, values


def compute_derivatives(declaration, expression, points):
    """Yield the orders and values of each first and second derivative that has a closed form."""
    count, columns = len(declaration.params), [*np.array(points, float).T]
    free = [i for i, domain in enumerate(declaration.domains) if not domain.integer]
    for indices in (free, free[-1:]):  # An order or a shape may have no derivative.
        builder = KernelBuilder(declaration, "derivatives", Quantity, "")
        differentiate, value = (
            Differentiator().differentiate_expression,
            builder.stabilize(expression),
        )
        axes = [(i,) for i in indices] + [(i, j) for i in indices for j in indices if j <= i]
        with suppress(NotDifferentiableError):
            entries = [
                reduce(differentiate, [declaration.params[i] for i in a], value) for a in axes
            ]
            builder.add_function("value", [("theta", declaration.params)], entries)
            for a, values in zip(axes, builder.load_kernel().value(columns), strict=True):
                yield tuple(map(a.count, range(count))), np.broadcast_to(values, len(points))
            return


def find_mismatches(case, domains, points):
    expression, symbols = parse_case(case, domains)
    if expression.is_number:
        return
    declaration = Declaration(expression, (), (), symbols, domains)
    references = [compute_reference(case, point) for point in points]
    # Only the kernels take the limit of two poles where the domains leave the signs open.
    has_open_sign = case.arguments == "vk" and (domains[1].lower < 0 or symbols[0].is_zero is None)
    logarithm = expand_log(expression, declaration.region)
    for is_log, formula in enumerate([expression, logarithm]):
        for route, values in evaluate_routes(declaration, formula, points):
            if route in ("arrays", "mpmath") and (case.is_composite or (is_log and has_open_sign)):
                continue
            values = np.broadcast_to(np.array(values, object), len(points))
            for point, reference, value in zip(points, references, values, strict=True):
                if value is not None and not is_close_to_reference(
                    case, route, is_log, point, reference, float(value)
                ):
                    yield route, "log" * is_log, point, float(value), mp.nstr(reference, 12)
    if not case.is_smooth:
        return
    grid = [*product(*case.grids)]
    differentiated = grid[:: 7 if case.is_slow else 1]
    for orders, values in compute_derivatives(declaration, expression, points):
        for point, reference, value in zip(points, references, values, strict=True):
            if (
                point in differentiated
                and 1e-200 < abs(reference) < 1e200
                and (0 not in point or len(point) == 1)
            ):
                expected = differentiate_reference(case, point, orders)
                scale = mp.fprod(
                    min(abs(a) or 1, 1) ** n for a, n in zip(point, orders, strict=True)
                )
                if (
                    not mp.isnan(expected)
                    and not abs(value - expected)
                    <= 1e-7 * abs(expected) + 1e-10 * abs(reference) / scale
                ):
                    yield "derivative", orders, point, value, mp.nstr(expected, 12)


def is_close_to_reference(case, route, is_log, point, reference, value):
    is_moderate = all(a in (0, 1) or (0.1 < abs(a) < 10 and abs(a - 1) > 0.01) for a in point)
    if route == "float32" and not is_moderate:  # Its results are only a start for the solver.
        return True
    tolerance = 1e-3 if route == "float32" else 1e-9
    if mp.isnan(reference):
        return is_log or not np.isfinite(value)
    if reference == 0:
        return value < -20 if is_log else abs(value) < 1e-3 * tolerance
    if not 1e-290 < abs(reference) < 1e290 and not (
        is_log and case.has_stable_log and route != "arrays"
    ):
        return True
    if is_log:
        expected = mp.log(abs(reference))
        return abs(value - expected) <= tolerance * max(1, abs(expected) / 100)
    return abs(value - reference) <= tolerance * abs(reference)


def collect_mismatches(case):
    groups = {}
    for point, is_signed in product(product(*case.grids), (False, True)):
        groups.setdefault(tuple(choose_domains(case, point, is_signed)), {})[point] = None
    with np.errstate(all="ignore"):
        return [
            (*mismatch, ", ".join(map(str, domains)))
            for domains, points in groups.items()
            for mismatch in find_mismatches(case, domains, [*points])
        ]


def find_function_classes(expression):
    """Without the conditions and branches, which only select a value."""
    return {type(call).__name__ for call in expression.atoms(sp.Function)} - {"Piecewise"}


def test_every_function_in_the_vocabulary_has_a_case():
    tested = set()
    for case in CASES:
        domains = [Domain(-sp.oo, sp.oo, integer=name == "k") for name in case.arguments]
        tested |= find_function_classes(parse_case(case, domains)[0])
    symbols, used = map_by_name(*sp.symbols("a b c d", real=True)), set()
    for name, count in product(FUNCTIONS | ALIASES, range(1, 5)):
        with suppress(ModelError):  # Another number of arguments, or not a numeric function.
            used |= find_function_classes(
                parse_formula(f"{name}({', '.join('abcd'[:count])})", symbols)
            )
    assert used == tested


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.formula)
def test_function_agrees_with_mpmath(case):
    assert collect_mismatches(case) == []
