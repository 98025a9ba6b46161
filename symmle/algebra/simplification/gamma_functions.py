"""Gamma and polygamma functions, related by their recurrences."""

from collections import defaultdict
from functools import lru_cache

import sympy as sp

from symmle.algebra.conditions import find_constant_sign
from symmle.algebra.region import Region
from symmle.algebra.simplification.factoring import factor_expression

_MAX_SHIFT = 24
"""Each step of a recurrence adds a factor or a term."""


def align_gamma_arguments(expression: sp.Expr, region: Region) -> sp.Expr:
    """Shift gamma and polygamma arguments that differ by integers to the smallest positive one."""
    half_integer_calls = (
        call for call in expression.atoms(sp.polygamma) if (2 * call.args[1]).is_Integer
    )
    expression = expression.xreplace(
        {call: _evaluate_at_half_integer(call) for call in half_integer_calls}
    )
    classes = defaultdict(list)
    for call in expression.atoms(sp.gamma, sp.polygamma):
        offset, fractional_part = _split_integer_part(call.args[-1])
        classes[call.func, fractional_part].append((offset, call))
    replacements = {}
    for (_, fractional_part), members in classes.items():
        offsets = sorted(offset for offset, _ in members)
        target_offset = next(
            (
                offset
                for offset in offsets
                if find_constant_sign(fractional_part + offset, region) == 1
            ),
            offsets[-1],
        )
        for offset, call in members:
            if abs(offset - target_offset) <= _MAX_SHIFT:
                replacements[call] = apply_recurrence(
                    call, fractional_part + target_offset, offset - target_offset
                )
    return expression.xreplace(replacements)


def apply_recurrence(call: sp.Expr, z: sp.Expr, shift: int) -> sp.Expr:
    """Return a gamma or polygamma `call` at z + shift in terms of the same function at `z`."""
    direction = 1 if shift > 0 else -1
    intermediate_arguments = [z + i for i in range(min(shift, 0), max(shift, 0))]
    if isinstance(call, sp.gamma):
        return sp.gamma(z) * sp.Mul(*intermediate_arguments) ** direction
    n = call.args[0]
    increment = sp.Add(*(y ** (-n - 1) for y in intermediate_arguments))
    return sp.polygamma(n, z) + direction * (-1) ** n * sp.factorial(n) * increment


def compute_limit_at_poles(value: sp.Expr, step: sp.Symbol) -> sp.Expr:
    """Return the limit of `value` as `step` → 0, where poles of gamma functions cancel."""
    replacements = {}
    for call in value.atoms(sp.gamma, sp.polygamma):
        pole = factor_expression(call.args[-1].subs(step, 0))
        if pole.is_Integer and pole <= 0:
            replacements[call] = apply_recurrence(
                call, 1 + call.args[-1].diff(step) * step, int(pole) - 1
            )
    total = sp.S.Zero
    for term in sp.Add.make_args(
        sp.expand_mul(sp.expand_multinomial(value.xreplace(replacements)))
    ):
        term = factor_expression(term, step)
        order = max(-int(term.as_powers_dict().get(step, 0)), 0)
        total += (term * step**order).diff(step, order).subs(step, 0) / sp.factorial(order)
    return total


def _evaluate_at_half_integer(call: sp.Expr) -> sp.Expr:
    """Return a polygamma `call` at a half-integer in terms of its value at 1."""
    (n, z), half = call.args, sp.S.Half
    if not n.is_Integer or z.is_Integer or abs(z) > _MAX_SHIFT:
        return call
    value = (2 ** (n + 1) - 1) * sp.polygamma(n, 1)
    return apply_recurrence(call, half, int(z - half)).xreplace({sp.polygamma(n, half): value})


@lru_cache(maxsize=1024)
def _split_integer_part(argument: sp.Expr) -> tuple[int, sp.Expr]:
    """Return the floor of the constant term of `argument`, and the remainder."""
    numerator, denominator = factor_expression(argument).as_numer_denom()
    if any(factor.as_base_exp()[0].is_Add for factor in sp.Mul.make_args(denominator)):
        quotient, remainder = sp.div(numerator, denominator)
        argument = quotient + factor_expression(remainder / denominator)
    else:
        argument = sp.expand_mul(numerator / denominator)
    offset = int(argument.as_coeff_Add(rational=True)[0] // 1)
    return offset, argument - offset
