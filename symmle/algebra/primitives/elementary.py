"""Table entries: exponentials, trigonometric functions, step functions and selection."""

import math
from functools import reduce

import numpy as np
import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.primitives.table import (
    POSITIVE,
    REAL,
    declare_function,
    define_composite,
    define_native,
    define_opaque,
)
from symmle.numerics import batch_operations

_SYMMETRIC_UNIT_INTERVAL = Domain(sp.S.NegativeOne, sp.S.One)

# Selection and array operations. NumPy's implementations also work on mpmath's numbers.

where = define_opaque("where", None, numpy=batch_operations.where)
minimum = define_opaque("minimum", (REAL, REAL), numpy=np.minimum)
maximum = define_opaque("maximum", (REAL, REAL), numpy=np.maximum)
logical_not = define_opaque("logical_not", None, numpy=np.logical_not)
zeros_like = define_opaque("zeros_like", None, numpy=np.zeros_like)
item = declare_function("item")
"""`item(sequence, index)`, which a backend prints as a subscript."""

# Powers and logarithms. A backend prints `sp.Pow` with `sqrt` and `power`.

define_native(sp.exp, (REAL,), "exp", np.exp, floats=math.exp)
define_native(sp.log, (POSITIVE,), "log ln", np.log, floats=math.log)
define_opaque("sqrt", (POSITIVE,), numpy=np.sqrt, floats=math.sqrt, mpmath="sqrt")
power = define_opaque(
    "power", (POSITIVE, REAL), numpy=np.float_power, floats=math.pow, mpmath="power"
)

# Trigonometric and hyperbolic functions.

define_native(sp.sin, (REAL,), "sin", np.sin, floats=math.sin)
define_native(sp.cos, (REAL,), "cos", np.cos, floats=math.cos)
define_native(sp.tan, (REAL,), "tan", np.tan, floats=math.tan)
define_native(sp.asin, (_SYMMETRIC_UNIT_INTERVAL,), "asin arcsin", np.arcsin)
define_native(sp.acos, (_SYMMETRIC_UNIT_INTERVAL,), "acos arccos", np.arccos)
define_native(sp.atan, (REAL,), "atan arctan", np.arctan, floats=math.atan)
define_native(sp.atan2, (REAL, REAL), "atan2 arctan2", np.arctan2)
define_native(sp.sinh, (REAL,), "sinh", np.sinh)
define_native(sp.cosh, (REAL,), "cosh", np.cosh)
define_native(sp.tanh, (REAL,), "tanh", np.tanh, floats=math.tanh)
define_native(sp.asinh, (REAL,), "asinh arcsinh", np.arcsinh)
define_native(sp.acosh, (Domain(lower=sp.S.One),), "acosh arccosh", np.arccosh)
define_native(sp.atanh, (_SYMMETRIC_UNIT_INTERVAL,), "atanh arctanh", np.arctanh)

define_composite(
    sp.sec, (REAL,), "sec", lowering=lambda u: 1 / sp.cos(u), numpy=lambda u: 1 / np.cos(u)
)
define_composite(
    sp.csc, (REAL,), "csc", lowering=lambda u: 1 / sp.sin(u), numpy=lambda u: 1 / np.sin(u)
)
define_composite(
    sp.cot, (REAL,), "cot", lowering=lambda u: 1 / sp.tan(u), numpy=lambda u: 1 / np.tan(u)
)
define_composite(
    sp.acot, (REAL,), "acot", lowering=lambda u: sp.atan(1 / u), numpy=lambda u: np.arctan(1 / u)
)
define_composite(
    sp.sech, (REAL,), "sech", lowering=lambda u: 1 / sp.cosh(u), numpy=lambda u: 1 / np.cosh(u)
)
define_composite(
    sp.csch, (REAL,), "csch", lowering=lambda u: 1 / sp.sinh(u), numpy=lambda u: 1 / np.sinh(u)
)
define_composite(
    sp.coth, (REAL,), "coth", lowering=lambda u: 1 / sp.tanh(u), numpy=lambda u: 1 / np.tanh(u)
)

# Piecewise functions. Their derivatives omit the Dirac deltas at the breakpoints.

signum: sp.FunctionClass = define_opaque(
    "sign",
    (REAL,),
    "sign",
    sympy_function=sp.sign,
    definition=sp.sign,
    partials=lambda u: (sp.S.Zero,),
    numpy=np.sign,
    mpmath="sign",
)
absolute = define_opaque(
    "abs",
    (REAL,),
    "Abs abs absolute fabs",
    sympy_function=sp.Abs,
    definition=sp.Abs,
    partials=lambda u: (signum(u),),
    numpy=abs,
)
floor = define_opaque(
    "floor",
    (REAL,),
    "floor",
    sympy_function=sp.floor,
    definition=sp.floor,
    partials=lambda u: (sp.S.Zero,),
    numpy=np.floor,
    mpmath="floor",
)
define_composite(sp.ceiling, (REAL,), "ceiling ceil", lowering=lambda u: -floor(-u), numpy=np.ceil)
define_composite(
    sp.Mod, (REAL, REAL), "Mod mod", lowering=lambda a, b: a - b * floor(a / b), numpy=np.mod
)
define_composite(
    sp.Heaviside,
    (REAL, REAL),
    "Heaviside",
    lowering=lambda u, value_at_zero: where(u > 0, 1, where(u < 0, 0, value_at_zero)),
    numpy=np.heaviside,
)
define_composite(
    sp.Max,
    None,
    "Max max maximum fmax pmax",
    lowering=lambda *args: reduce(lambda a, b: where(sp.Gt(a, b, evaluate=False), a, b), args),
    numpy=lambda *args: reduce(np.maximum, args),
)
define_composite(
    sp.Min,
    None,
    "Min min minimum fmin pmin",
    lowering=lambda *args: reduce(lambda a, b: where(sp.Lt(a, b, evaluate=False), a, b), args),
    numpy=lambda *args: reduce(np.minimum, args),
)

# Functions that only SymPy introduces. Every value in a kernel is real.

define_composite(sp.KroneckerDelta, None, lowering=lambda a, b: where(sp.Eq(a, b), 1, 0))
define_composite(sp.DiracDelta, None, lowering=lambda *args: sp.S.Zero)
define_composite(sp.re, (REAL,), lowering=lambda u: u)
define_composite(sp.conjugate, (REAL,), lowering=lambda u: u)
define_composite(sp.im, (REAL,), lowering=lambda u: sp.S.Zero)
