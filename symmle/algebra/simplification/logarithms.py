"""The logarithm of a product, written as a sum."""

from collections.abc import Callable
from functools import partial

import sympy as sp

from symmle.algebra.region import LONG_SUM_TERM_COUNT, Region

_MAX_EVALUATED_LOGGAMMA = 20
"""SymPy evaluates loggamma of an integer as the logarithm of an exact factorial."""

_GAMMA_FORMS: dict[type, Callable[..., sp.Expr]] = {
    sp.factorial: lambda gamma, a: gamma(a + 1),
    sp.binomial: lambda gamma, a, b: gamma(a + 1) / (gamma(b + 1) * gamma(a - b + 1)),
    sp.beta: lambda gamma, a, b: gamma(a) * gamma(b) / gamma(a + b),
    sp.RisingFactorial: lambda gamma, a, b: gamma(a + b) / gamma(a),
    sp.FallingFactorial: lambda gamma, a, b: gamma(a + 1) / gamma(a - b + 1),
}


def _reflect_arguments(call: sp.Expr, region: Region) -> sp.Expr:
    """Return a call of equal magnitude whose gamma functions have larger arguments, or `call`.

    As a ratio of gamma functions, binomial(-3, k) would be ∞/∞.
    """
    if call.func not in (sp.binomial, sp.rf, sp.ff) or not call.args[1].is_integer:
        return call
    n, k = call.args
    if call.func == sp.rf:
        return sp.rf(1 - n - k, k, evaluate=False) if region.estimate_sign(n) == -1 else call
    is_below_count = region.estimate_sign(n - k + 1) != 1 and region.estimate_sign(k - n) == 1
    return call.func(k - n - 1, k, evaluate=False) if is_below_count else call


def rewrite_with_gamma(
    expression: sp.Expr, gamma: Callable[[sp.Expr], sp.Expr] = sp.gamma
) -> sp.Expr:
    """Return `expression` with factorials, binomials and beta functions in terms of `gamma`."""
    calls = expression.atoms(*_GAMMA_FORMS)
    return expression.xreplace({call: _GAMMA_FORMS[call.func](gamma, *call.args) for call in calls})


def expand_log(expression: sp.Expr, region: Region) -> sp.Expr:
    """Return log|expression|, split over each product and power of constant sign in `region`."""
    if expression.is_Rational:
        return sp.log(abs(expression))
    if expression.is_Mul:
        indefinite_factors = [
            factor for factor in expression.args if _estimate_factor_sign(factor, region) is None
        ]
        if len(indefinite_factors) < 2:
            return sp.Add(*(expand_log(factor, region) for factor in expression.args))
        definite_product = sp.Mul(
            *(factor for factor in expression.args if factor not in indefinite_factors)
        )
        return expand_log(definite_product, region) + _build_log_abs(
            sp.Mul(*indefinite_factors), region
        )
    if isinstance(expression, sp.exp):
        return expression.exp
    if expression.is_Pow:
        return expression.exp * expand_log(expression.base, region)
    if isinstance(expression, sp.Piecewise):
        return sp.Piecewise(
            *(
                (expand_log(value, region) if value != 0 else -sp.oo, condition)
                for value, condition in expression.args
            )
        )
    if expression.func in _GAMMA_FORMS:  # Unevaluated, or binomial(5000, x) would compute 5000!.
        call = _reflect_arguments(expression, region)
        return expand_log(rewrite_with_gamma(call, partial(sp.gamma, evaluate=False)), region)
    if isinstance(expression, sp.gamma):  # Every evaluator takes loggamma as log|Γ|.
        return sp.loggamma(
            z := expression.args[0], evaluate=bool(z.is_number and 0 < z <= _MAX_EVALUATED_LOGGAMMA)
        )
    if len(expression.args) >= LONG_SUM_TERM_COUNT and region.estimate_sign(expression) == 1:
        return sp.log(expression, evaluate=False)
    if expression.is_Add and (factored := sp.factor_terms(expression, clear=False)).is_Mul:
        common, cofactor = factored.as_independent(*(f for f in factored.args if f.is_Add))
        if not common.is_number and cofactor != expression:
            return expand_log(common, region) + expand_log(cofactor, region)
    if expression.is_Add and (quotient := _divide_by_shared_powers(expression)) is not None:
        return expand_log(quotient[0], region) + expand_log(quotient[1], region)
    return _build_log_abs(expression, region)


def _divide_by_shared_powers(total: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """Return two factors of `total` if its terms share the powers whose exponents have a symbol.

    For exp(-a*x) - exp(-a*(x + 1)) they are exp(-a*x) and 1 - exp(-a).
    """

    def list_exponents(term: sp.Expr) -> sp.Tuple:
        return sp.Tuple(*(factor.as_base_exp()[1] for factor in sp.Mul.make_args(term)))

    symbols = set.intersection(*(list_exponents(term).free_symbols for term in total.args))
    for symbol in sp.ordered(symbols):
        parts = [_split_powers(term).as_independent(symbol, as_Add=False) for term in total.args]
        if len({shared for _, shared in parts}) == 1:
            return parts[0][1], sp.Add(*(coefficient for coefficient, _ in parts))
    return None


def _split_powers(term: sp.Expr) -> sp.Expr:
    """Return `term` as an unevaluated product, with one power for each term of each exponent."""
    powers = (factor.as_base_exp() for factor in sp.Mul.make_args(term))
    return sp.Mul(
        *(
            base**summand
            for base, exponent in powers
            for summand in sp.Add.make_args(sp.expand_mul(exponent))
        ),
        evaluate=False,
    )


def _estimate_factor_sign(factor: sp.Expr, region: Region) -> int | None:
    if isinstance(factor, (sp.exp, sp.Piecewise, sp.Integral, sp.Sum, sp.gamma, *_GAMMA_FORMS)):
        return 1
    if factor.is_Pow:
        return _estimate_factor_sign(factor.base, region) if factor.exp.is_odd else 1
    return region.estimate_sign(factor)


def _build_log_abs(expression: sp.Expr, region: Region) -> sp.Expr:
    sign = _estimate_factor_sign(expression, region)
    return sp.log(sign * expression if sign else sp.Abs(expression))
