"""Rewrite an expression so that it neither overflows nor cancels where its value is moderate.

The pass lowers SymPy's functions to the primitives that kernels call. A *wide-range* factor is one
that may overflow or underflow by itself, such as an exponential or a gamma function. Products and
sums of those are evaluated in logarithms.
"""

from collections.abc import Callable, Collection
from functools import partial, reduce

import sympy as sp

from symmle.algebra import primitives as f
from symmle.algebra.domain import Domain
from symmle.algebra.reductions import ExpectedValue, Quantile
from symmle.algebra.region import Region
from symmle.algebra.simplification.error_functions import rewrite_with_erfc
from symmle.algebra.simplification.logarithms import expand_log, rewrite_with_gamma
from symmle.compiler.passes.cancellation import (
    match_normal_probability,
    match_root_sum,
    merge_exponential_differences,
    merge_log_gamma_differences,
    merge_zeta_differences,
    reflect_gamma_differences,
    split_zero_times_log,
)
from symmle.compiler.passes.meijer import rewrite_as_integrals
from symmle.compiler.passes.removable_singularities import cancel_log_singularities
from symmle.compiler.passes.unevaluated_derivatives import expand_derivative

_QUADRATURE_NODES = (sp.Integral, sp.Sum, ExpectedValue, Quantile)
_GAMMA_RATIOS = (sp.factorial, sp.binomial, sp.beta, sp.RisingFactorial, sp.FallingFactorial)
_WIDE_RANGE_FUNCTIONS = (sp.exp, sp.gamma, sp.cosh, sp.besselk, sp.erfc, *_GAMMA_RATIOS)
_INCOMPLETE_GAMMAS = (sp.lowergamma, sp.uppergamma)
_BESSEL_ARGUMENT_OFFSET = sp.Rational(1, 10**30)
"""Keeps I₁(u)/u, in the second derivative of I₀, finite at u = 0."""
_MAX_SCALED_BESSEL_ORDER = 10
"""A Bessel function of a lower order stays in range once it is scaled by exp(±u)."""
_MAX_PLAIN_EXPONENT = 200
"""A Hessian squares an exponential, and the square must not overflow."""


class Stabilizer:
    """The stabilisation pass. Calling it on an expression returns the stable form.

    Parameters
    ----------
    region
        The domains of the symbols, from which signs are estimated.
    data
        The symbols that vary between observations.
    quadrature
        ``quadrature(node, is_log)`` returns the call that computes an integral, a sum, an
        expected value or a quantile, or its logarithm if `is_log` is true.
    vanishing
        The symbols of `data` for which 0 is an ordinary value.
    """

    def __init__(
        self,
        region: Region,
        data: Collection[sp.Symbol],
        quadrature: Callable[[sp.Expr, bool], sp.Expr],
        vanishing: Collection[sp.Symbol] = (),
    ) -> None:
        self.region, self.data, self.quadrature = region, set(data), quadrature
        self.vanishing = vanishing
        self.rewritten: dict[sp.Basic, sp.Basic] = {}
        """The stable form of each expression so far. A caller may add entries to impose a form."""

    def __call__(self, expr: sp.Basic) -> sp.Basic:
        if expr not in self.rewritten:
            self.rewritten[expr] = self._rewrite_node(expr) if expr.args else expr
        return self.rewritten[expr]

    def _rewrite_node(self, expr: sp.Basic) -> sp.Basic:
        if isinstance(expr, _QUADRATURE_NODES):
            return self.quadrature(expr, False)
        if isinstance(expr, (sp.Derivative, sp.Subs)):
            return self(expand_derivative(expr))
        if isinstance(expr, sp.meijerg):
            return self(rewrite_as_integrals(expr))
        if isinstance(expr, sp.log):
            return self._rewrite_log(expr.args[0])
        if isinstance(expr, sp.Piecewise):
            return self._rewrite_piecewise(expr)
        if self._needs_log_space(expr):
            return self._build_sign(expr) * sp.exp(self._build_log_magnitude(expr))
        if expr.is_Mul:
            return self._rewrite_product(expr)
        if expr.is_Add:
            regularized = cancel_log_singularities(expr, self.region)
            return self._rewrite_sum(expr) if regularized == expr else self(regularized)
        if (rewritten := self._rewrite_special_function(expr)) is not None:
            return rewritten
        if (lowered := f.lower_call(expr)) is not None:
            return self(lowered)
        if expr.is_Relational:  # Evaluation would assume that an infinite observation is finite.
            return expr.func(*map(self, expr.args), evaluate=False)
        return expr.func(*map(self, expr.args))

    def _rewrite_piecewise(self, piecewise: sp.Piecewise) -> sp.Expr:
        result = sp.nan
        for value, condition in reversed(piecewise.args):
            if condition == sp.true:
                result = self(value)
            else:
                result = f.where(self(condition), self(value), result)
        return result

    def _needs_log_space(self, expr: sp.Basic) -> bool:
        """Return whether `expr` is evaluated through its logarithm even outside a product."""
        if isinstance(expr, _GAMMA_RATIOS):
            return True
        if self._is_wide_range_power(expr) and self._depends_on_data(expr):
            return True
        # 1/Γ is 0 at the poles of Γ.
        is_gamma_power = expr.is_Pow and isinstance(expr.base, sp.gamma)
        return is_gamma_power and not self._is_nonnegative(*expr.base.args)

    # Special functions whose lowering depends on the signs of their arguments.

    def _rewrite_special_function(self, call: sp.Basic) -> sp.Expr | None:
        """Return the stable form of `call`, or None if the table of primitives determines it."""
        if isinstance(call, sp.erfc) and (u := self(call.args[0])).could_extract_minus_sign():
            return f.unevaluated_erfc(u)
        if isinstance(call, sp.besselk):
            order, u = map(self, call.args)
            if _is_low_order(order):
                return sp.exp(-u) * f.scaled_bessel_k(order, u)
            return sp.exp(f.log_scaled_bessel_k(order, u) - u)
        if isinstance(call, sp.besseli):
            return self._rewrite_bessel_i(*call.args)
        if isinstance(call, _INCOMPLETE_GAMMAS):
            return self._rewrite_incomplete_gamma(call)
        if isinstance(call, sp.betainc_regularized):
            return self._rewrite_incomplete_beta(*call.args)
        return None

    def _rewrite_bessel_i(self, order: sp.Expr, u: sp.Expr) -> sp.Expr:
        parity, magnitude = sp.S.One, self(u)
        if not self._is_nonnegative(u):
            sign = f.where(sp.Lt(magnitude, 0, evaluate=False), -1, 1)
            parity = sp.S.One if order.is_even else sign ** self(order)
            magnitude = sign * magnitude + _BESSEL_ARGUMENT_OFFSET * int(order == 0)
        if not _is_low_order(order) and self._has_positive_bessel_i(order):
            order = sp.Abs(order) if order.is_integer else order
            return parity * sp.exp(magnitude + f.log_scaled_bessel_i(self(order), magnitude))
        return parity * sp.exp(magnitude) * f.scaled_bessel_i(self(order), magnitude)

    def _rewrite_incomplete_gamma(self, call: sp.Expr) -> sp.Expr:
        (a, z), is_upper = map(self, call.args), isinstance(call, sp.uppergamma)
        if self._is_nonnegative(*call.args):
            log_regularized = f.log_gammaincc if is_upper else f.log_gammainc
            return sp.exp(f.gammaln(a) + log_regularized(a, z))
        if is_upper and self._is_nonnegative(call.args[1]):
            return sp.exp(f.log_uppergamma(a, z))
        return (f.uppergamma if is_upper else f.lowergamma)(a, z)

    def _rewrite_incomplete_beta(
        self, a: sp.Expr, b: sp.Expr, lower: sp.Expr, upper: sp.Expr
    ) -> sp.Expr:
        if upper == 1:  # By symmetry, since 1 - betainc(a, b, lower) cancels.
            return f.betainc(self(b), self(a), self(sp.factor_terms(sp.together(1 - lower))))
        return self(f.betainc(a, b, upper) - (f.betainc(a, b, lower) if lower != 0 else 0))

    # Products and sums.

    def _rewrite_product(self, product: sp.Expr) -> sp.Expr:
        split = split_zero_times_log(product, self.region, self.data)
        if split is None:
            return self._multiply_in_log_space(product)
        singular = split.singular_part
        singular = self._multiply_in_log_space(singular) if singular.is_Mul else self(singular)
        is_zero = sp.Eq(self(split.coefficient), 0, evaluate=False)
        return f.where(is_zero, 0, singular) + self(split.regular_part)

    def _multiply_in_log_space(self, product: sp.Expr) -> sp.Expr:
        """Return `product` with two or more wide-range factors combined into one exponential."""
        wide_factors = [factor for factor in product.args if self._is_wide_range(factor)]
        if len(wide_factors) < 2:
            return sp.Mul(*map(self, product.args))
        return sp.Mul(
            *(self(factor) for factor in product.args if factor not in wide_factors),
            *map(self._build_sign, wide_factors),
            sp.exp(sp.Add(*map(self._build_log_magnitude, wide_factors))),
        )

    def _build_sign(self, factor: sp.Expr) -> sp.Expr:
        """Return the sign of a wide-range `factor`, which `_build_log_magnitude` omits."""
        base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
        if not isinstance(base, (sp.gamma, *_GAMMA_RATIOS)):
            return sp.S.One
        powers = rewrite_with_gamma(base, partial(sp.gamma, evaluate=False)).as_powers_dict()
        signs = (
            f.gamma_sign(self(call.args[0])) ** abs(multiplicity)
            for call, multiplicity in powers.items()
            if isinstance(call, sp.gamma) and not self._is_nonnegative(call.args[0])
        )
        return sp.Mul(*signs) ** self(exponent)

    def _rewrite_sum(self, total: sp.Expr) -> sp.Expr:
        if root_sum := match_root_sum(total):
            larger, smaller, gap = map(self, (root_sum.larger, root_sum.smaller, root_sum.gap))
            would_cancel = sp.Lt(smaller, 0, evaluate=False)
            return root_sum.sign * f.where(would_cancel, gap / (larger - smaller), larger + smaller)
        terms = set(map(self, sp.Add.make_args(rewrite_with_erfc(total))))
        terms = merge_exponential_differences(terms)
        terms = merge_zeta_differences(terms, self.region)
        terms = reflect_gamma_differences(terms, self.region, self.data)
        result = sp.Add(*merge_log_gamma_differences(terms, self.data))
        if result.has(f.scaled_bessel_i) and not self._depends_on_data(total):
            return sp.factor_terms(result)  # The terms share the factor exp(u), which may overflow.
        return result

    # Logarithms.

    def _build_log_magnitude(self, expr: sp.Expr) -> sp.Expr:
        """Return the stable form of log|`expr`|."""
        logarithm = self(expand_log(expr, self.region))
        if not expr.is_Pow:
            return logarithm
        # The derivatives of u^p contain 0·log 0 where u is 0.
        bases = {call.args[0] for call in logarithm.atoms(sp.log)}
        vanishing_bases = [u for u in bases if u.func == f.absolute or u in self.vanishing]
        return logarithm.xreplace({sp.log(u): f.clamped_log(u) for u in vanishing_bases})

    def _rewrite_log(self, argument: sp.Expr) -> sp.Expr:
        """Return the stable form of log(`argument`)."""
        if isinstance(argument, (sp.Integral, sp.Sum)):
            return self.quadrature(argument, True)
        if not argument.free_symbols <= {symbol for symbol, _ in self.region.domains}:
            return self._build_plain_log(argument)  # No sign can be estimated.
        if argument.is_Add:
            return self._rewrite_log_of_sum(argument)
        match argument:
            case sp.erfc(args=(u,)):
                return f.log_ndtr(-sp.sqrt(2) * self(u)) + sp.log(2)
            case sp.cosh(args=(u,)):
                return f.softplus(2 * self(u)) - self(u) - sp.log(2)
            case sp.sinh(args=(u,)):
                return f.log1mexp(-2 * self(u)) + self(u) - sp.log(2)
            case sp.sech(args=(u,)):
                return -self._rewrite_log(sp.cosh(u))
            case sp.csch(args=(u,)):
                return -self._rewrite_log(sp.sinh(u))
            case sp.gamma(args=(u,)):
                return f.gammaln(self(u))
        if (argument.is_Mul or argument.is_Pow) and self._is_nonnegative(argument):
            expanded = expand_log(argument, self.region)
            if not isinstance(expanded, sp.log) or expanded.args[0] not in (
                argument,
                abs(argument),
            ):
                return self(expanded)
        is_magnitude = isinstance(argument, sp.Abs)
        exponents, factors = _split_exponentials(
            self(argument.args[0] if is_magnitude else argument)
        )
        cofactor = f.absolute(sp.Mul(*factors)) if is_magnitude and factors else sp.Mul(*factors)
        logarithm = sp.Add(*exponents, sp.log(cofactor))
        return self._guard_overflow(argument.args[0], logarithm) if is_magnitude else logarithm

    def _build_plain_log(self, argument: sp.Expr) -> sp.Expr:
        if argument.is_Add and sp.S.One in argument.args:
            return f.log1p(self(argument - 1))
        return sp.log(self(argument))

    def _rewrite_log_of_sum(self, total: sp.Expr) -> sp.Expr:
        if (root_sum := match_root_sum(total)) and root_sum.sign == 1:
            scale = sp.sqrt(root_sum.gap)
            return self._build_log_magnitude(scale) + sp.asinh(self(root_sum.smaller / scale))
        if total.has(sp.erf, sp.erfc):
            in_erfc = rewrite_with_erfc(total)
            if not in_erfc.is_Add:
                return self._build_log_magnitude(in_erfc)
            if probability := match_normal_probability(total):
                return self._build_log_magnitude(probability.factor) + f.log_ndtr_difference(
                    self(probability.lower), self(probability.upper)
                )
            total = in_erfc
        signs = {term: self.region.estimate_sign(term) for term in total.args}
        factors = (factor for term in total.args for factor in sp.Mul.make_args(term))
        if None not in signs.values() and any(map(self._is_wide_range, factors)):
            positive_logs, negative_logs = (
                [self._build_log_magnitude(term) for term in total.args if signs[term] == sign]
                for sign in (1, -1)
            )
            if positive_logs:
                log_positive = reduce(self._add_in_log_space, positive_logs)
                if not negative_logs:
                    return log_positive
                log_negative = reduce(self._add_in_log_space, negative_logs)
                return log_positive + _build_log1mexp(log_negative - log_positive)
        return self._guard_overflow(total, self._build_plain_log(total))

    def _guard_overflow(self, total: sp.Expr, logarithm: sp.Expr) -> sp.Expr:
        """Return `logarithm`, which is log|`total`|, with a branch for extreme exponentials.

        That branch factors out the largest one. It is for a normalising constant whose terms have
        unknown signs.
        """
        if not total.is_Add or self._depends_on_data(total):
            return logarithm
        terms = [_split_exponentials(self(term)) for term in total.args]
        exponents = [sp.Add(*term_exponents) for term_exponents, _ in terms]
        if all(exponent.is_number for exponent in exponents):
            return logarithm
        largest = reduce(lambda a, b: f.where(sp.Gt(a, b, evaluate=False), a, b), exponents)
        scaled_terms = (
            sp.Mul(*factors) * sp.exp(exponent - largest)
            for exponent, (_, factors) in zip(exponents, terms, strict=True)
        )
        is_moderate = sp.Lt(f.absolute(largest), _MAX_PLAIN_EXPONENT, evaluate=False)
        return f.where(is_moderate, logarithm, largest + sp.log(f.absolute(sp.Add(*scaled_terms))))

    def _add_in_log_space(self, a: sp.Expr, b: sp.Expr) -> sp.Expr:
        """Return log(exp(a) + exp(b)). Factoring out a term is faster, but not if it may be -∞."""
        for base, other in (a, b), (b, a):
            if base.is_number or not (self._depends_on_data(base) or base.has(sp.log, f.log1p)):
                return base + f.softplus(other - base)
        return f.logaddexp(a, b)

    # Predicates.

    def _depends_on_data(self, expr: sp.Basic) -> bool:
        return not self.data.isdisjoint(expr.free_symbols)

    def _is_nonnegative(self, *expressions: sp.Expr) -> bool:
        return all(self.region.estimate_sign(expr) == 1 for expr in expressions)

    def _has_positive_bessel_i(self, order: sp.Expr) -> bool:
        """Return whether I(`order`, u) > 0 for all u > 0."""
        return bool(order.is_integer or self._is_nonnegative(order + 1))

    def _is_wide_range_power(self, expr: sp.Basic) -> bool:
        return bool(expr.is_Pow and not expr.exp.is_number and self._is_nonnegative(expr.base))

    def _is_wide_range(self, factor: sp.Expr) -> bool:
        """Return whether `factor` may leave the range of doubles, and has a usable logarithm."""
        base = factor.base if factor.is_Pow and factor.exp.is_number else factor
        if isinstance(base, (sp.Integral, sp.Sum)):
            return _add_bound_variables(self.region, base).estimate_sign(base.function) == 1
        if isinstance(base, sp.besseli):
            return self._is_nonnegative(base.argument) and self._has_positive_bessel_i(base.order)
        if isinstance(base, _INCOMPLETE_GAMMAS):
            a, z = base.args
            is_upper = isinstance(base, sp.uppergamma)
            return self._is_nonnegative(z) and (is_upper or self._is_nonnegative(a))
        return isinstance(base, _WIDE_RANGE_FUNCTIONS) or self._is_wide_range_power(base)


def _split_exponentials(product: sp.Expr) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """Return the arguments of the factors of `product` that are exponentials, and the others."""
    exponentials, factors = sp.sift(
        sp.Mul.make_args(product), lambda factor: isinstance(factor, sp.exp), binary=True
    )
    return [exponential.exp for exponential in exponentials], factors


def _build_log1mexp(u: sp.Expr) -> sp.Expr:
    """Return log(1 - exp(u)), in a form that is finite for u = -exp(w) if exp(w) underflows."""
    exponents, factors = _split_exponentials(-u)
    if not exponents or not all(factor.is_positive for factor in factors):
        return f.log1mexp(u)
    return f.log_gumbel_cdf(sp.Add(*exponents, *map(sp.log, factors)))


def _is_low_order(order: sp.Expr) -> bool:
    return bool(order.is_number and abs(order) < _MAX_SCALED_BESSEL_ORDER)


def _add_bound_variables(region: Region, node: sp.Expr) -> Region:
    """Return `region` extended by the variables over which `node` integrates or sums."""
    is_sum = isinstance(node, sp.Sum)
    axes = ((t, Domain(lower, upper, integer=is_sum)) for t, lower, upper in reversed(node.limits))
    return Region((*region.domains, *axes), region.condition)
