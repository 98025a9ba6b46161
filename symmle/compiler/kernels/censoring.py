"""The kernels of the likelihood of censored observations."""

import sympy as sp

from symmle.algebra import primitives as f
from symmle.algebra.reductions import Total
from symmle.algebra.simplification.logarithms import expand_log
from symmle.compiler.ir import KernelIR, build_method_call
from symmle.compiler.kernels.builder import KernelBuilder
from symmle.declaration.declaration import Declaration
from symmle.runtime.distribution.interval_kernel import QuadratureIntervalKernel
from symmle.runtime.kernel import Kernel
from symmle.theory import distribution
from symmle.theory.tails import build_tail_integral

_LOWER, _UPPER = sp.Dummy("lower", real=True), sp.Dummy("upper", real=True)


def build_survival_kernel(declaration: Declaration, name: str) -> KernelIR:
    """Return the kernel for right-censored or left-truncated observations."""
    docstring = "The negative log-probability of exceeding each value."
    builder = KernelBuilder(declaration, name, Kernel, docstring)
    (x,), (support,) = declaration.variables, declaration.supports
    log_survival = builder.stabilize(_derive_log_tail(declaration, is_upper=True))
    if declaration.defective and support.upper != sp.oo:
        log_survival = log_survival.xreplace({x: _clip_to_support(builder, x)})
    if support.lower.free_symbols:
        is_below = builder.stabilize(_build_below_support_test(declaration, x))
        log_survival = f.where(is_below, 0, log_survival)
    builder.set_sample_function([-Total(log_survival)], needs_derivatives=True)
    return builder.build_ir()


def build_interval_kernel(declaration: Declaration, name: str) -> KernelIR:
    """Return the kernel for interval-censored observations, whose columns are the lower endpoints,
    the known values and the upper endpoints."""
    docstring = "The negative log-probability of each interval (lower, upper]."
    if (
        not declaration.is_discrete
        and distribution.derive_cdf(declaration) is None
        and distribution.derive_survival(declaration) is None
    ):
        builder = KernelBuilder(declaration, name, QuadratureIntervalKernel, docstring)
        builder.add_density_functions()
        arguments = _LOWER, _UPPER, *declaration.params, *declaration.known
        log_probability = build_method_call("integrate_interval", *arguments)
    else:
        builder = KernelBuilder(declaration, name, Kernel, docstring)
        log_tails = [*_build_log_tails(builder, True), *_build_log_tails(builder, False)]
        if declaration.is_discrete:
            log_probability = f.log_interval(*log_tails)
        else:
            log_probability = builder.add_interval_probability(log_tails, (_LOWER, _UPPER))
    columns = _LOWER, *declaration.known, _UPPER
    builder.set_sample_function([-Total(log_probability)], columns=columns)
    return builder.build_ir()


def _build_log_tails(builder: KernelBuilder, is_upper: bool) -> list[sp.Expr]:
    """Return the log of one tail at both endpoints, which may lie outside the support."""
    declaration = builder.declaration
    (x,), (support,) = declaration.variables, declaration.supports
    below_support, above_support = (0, -sp.oo) if is_upper else (-sp.oo, 0)
    log_tail, values = builder.stabilize(_derive_log_tail(declaration, is_upper)), []
    for endpoint in _LOWER, _UPPER:
        if declaration.defective:
            value = log_tail.xreplace({x: _clip_to_support(builder, endpoint)})
        else:
            is_above = sp.Ge(endpoint, support.upper, evaluate=False)
            value = f.where(is_above, above_support, log_tail.xreplace({x: endpoint}))
        values.append(
            f.where(_build_below_support_test(declaration, endpoint), below_support, value)
        )
    return values


def _build_below_support_test(declaration: Declaration, x: sp.Symbol) -> sp.Basic:
    """Return the condition that an observation exceeds `x` with probability 1."""
    relation = sp.Lt if declaration.is_discrete else sp.Le
    return relation(x, declaration.supports[0].lower, evaluate=False)


def _clip_to_support(builder: KernelBuilder, x: sp.Symbol) -> sp.Expr:
    """Both tails of a defective distribution are constant beyond the support's upper end."""
    upper = builder.stabilize(builder.declaration.supports[0].upper)
    return x if upper == sp.oo else f.where(sp.Gt(x, upper, evaluate=False), upper, x)


def _derive_log_tail(declaration: Declaration, is_upper: bool) -> sp.Expr:
    """Return the log of the survival function or of the cdf, as a closed form or an integral."""
    tail = (
        distribution.derive_survival(declaration)
        if is_upper
        else distribution.derive_cdf(declaration)
    )
    if tail is None:
        tail = build_tail_integral(declaration, is_upper)
    return expand_log(tail, declaration.region)
