"""Distributions of statistics, and means of functions of independent statistics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.simplification.factoring import count_nodes, factor_expression
from symmle.algebra.simplification.linear_combinations import to_linear_combination
from symmle.algebra.work_limit import cache_uncounted
from symmle.steps import Equation, Family, Step, build_equation
from symmle.theory.expectation import Expectation
from symmle.theory.sampling.simplification import separate_factors

_POWERS = (sp.Dummy("p", real=True), sp.Dummy("q", real=True))
_P, _Q = _POWERS
_POSITIVE = Domain(sp.S.Zero, sp.oo)


@dataclass(frozen=True)
class StatisticDistribution:
    """The distribution of the statistic that `symbol` stands for."""

    symbol: sp.Symbol
    density: sp.Expr
    domain: Domain
    find_mean: Callable[[sp.Expr], Expectation | None]
    """Returns the mean of a function of `symbol`, or None if it has no closed form."""
    label: sp.Expr | None = None

    def build_statement(self, statistic: sp.Expr) -> Equation:
        """Return the statement ``symbol = statistic ~ label``."""
        return build_equation(
            sp.Eq(self.symbol, statistic, evaluate=False), self.label, relation="~"
        )


@dataclass(frozen=True)
class Representation:
    """An estimate in the symbols of independent statistics, with the steps that justify it."""

    expression: sp.Expr
    distributions: tuple[StatisticDistribution, ...]
    steps: tuple[Step, ...]


def find_independent_mean(
    expression: sp.Expr, distributions: Sequence[StatisticDistribution]
) -> Expectation | None:
    """Return the mean of `expression` in independent statistics, factor by factor, or None."""
    if not distributions:
        return Expectation(expression)
    distribution, *other_distributions = distributions
    values, conditions = [], []
    for atom, coefficient in to_linear_combination(
        separate_factors(expression), [distribution.symbol]
    ).items():
        if atom.has(*(other.symbol for other in other_distributions)):
            return None
        atom_mean = Expectation(atom) if atom == 1 else distribution.find_mean(atom)
        if (
            atom_mean is None
            or (coefficient_mean := find_independent_mean(coefficient, other_distributions)) is None
        ):
            return None
        values.append(atom_mean.value * coefficient_mean.value)
        conditions += [atom_mean.condition, coefficient_mean.condition]
    condition = sp.And(*conditions)
    return None if condition == sp.false else Expectation(sp.Add(*values), condition)


@cache_uncounted(maxsize=256)
def build_gamma_distribution(
    symbol: sp.Symbol, shape: sp.Expr, scale: int = 1
) -> StatisticDistribution:
    """Return the gamma distribution of `symbol`. With `scale` 2 it is labelled χ²."""
    density = symbol ** (shape - 1) * sp.exp(-symbol / scale) / (sp.gamma(shape) * scale**shape)
    transform = (
        scale**_P * sp.gamma(shape + _P) / sp.gamma(shape) * (1 - scale * _Q) ** (-shape - _P)
    )
    find_mean = partial(
        _find_mean_from_transform, (symbol, sp.exp(symbol)), transform, (shape + _P, 1 - scale * _Q)
    )
    label = (
        _build_label("χ²", 2 * shape)
        if scale == 2
        else _build_label("Gamma", shape, sp.Integer(scale))
    )
    return StatisticDistribution(symbol, density, _POSITIVE, find_mean, label)


@cache_uncounted(maxsize=256)
def build_normal_distribution(
    symbol: sp.Symbol, centre: sp.Expr, variance: sp.Expr
) -> StatisticDistribution:
    """Return the normal distribution of `symbol`, with the mean `centre`."""
    density = sp.exp(-((symbol - centre) ** 2) / (2 * variance)) / sp.sqrt(2 * sp.pi * variance)
    transform = sp.exp(centre * _P + variance * _P**2 / 2)
    find_mean = partial(_find_mean_from_transform, (sp.exp(symbol),), transform, ())
    return StatisticDistribution(
        symbol, density, Domain(), find_mean, _build_label("N", centre, variance)
    )


def build_beta_distribution(symbol: sp.Symbol, a: sp.Expr, b: sp.Expr) -> StatisticDistribution:
    """Return the Beta(a, b) distribution of `symbol`."""

    def build_beta_function(a: sp.Expr, b: sp.Expr) -> sp.Expr:
        return sp.gamma(a) * sp.gamma(b) / sp.gamma(a + b)

    density = (
        symbol ** (a - 1)
        * (1 - symbol) ** (b - 1)
        / _cancel_gamma_functions(build_beta_function(a, b))
    )
    transform = build_beta_function(a + _P, b + _Q) / build_beta_function(a, b)
    find_mean = partial(
        _find_mean_from_transform, (symbol, 1 - symbol), transform, (a + _P, b + _Q)
    )
    return StatisticDistribution(
        symbol, density, Domain(sp.S.Zero, sp.S.One), find_mean, _build_label("Beta", a, b)
    )


def build_poisson_distribution(symbol: sp.Symbol, rate: sp.Expr) -> StatisticDistribution:
    """Return the Poisson distribution of `symbol`, with the mean `rate`."""
    pmf = rate**symbol * sp.exp(-rate) / sp.factorial(symbol)
    return _build_count_distribution(
        symbol, pmf, sp.exp(rate * (sp.exp(_P) - 1)), _build_label("Poisson", rate)
    )


def build_binomial_distribution(
    symbol: sp.Symbol, trial_count: sp.Expr, p: sp.Expr
) -> StatisticDistribution:
    """Return the distribution of the successes in `trial_count` trials of probability `p`."""
    q = sp.together(1 - p)
    pmf = sp.binomial(trial_count, symbol) * p**symbol * q ** (trial_count - symbol)
    transform = (1 - p + p * sp.exp(_P)) ** trial_count
    distribution = _build_count_distribution(
        symbol, pmf, transform, _build_label("Binomial", trial_count, p)
    )
    return replace(
        distribution, domain=replace(distribution.domain, upper=trial_count, upper_open=False)
    )


def build_negative_binomial_distribution(
    symbol: sp.Symbol, r: sp.Expr, p: sp.Expr
) -> StatisticDistribution:
    """Return the distribution of the failures before the r-th success of probability `p`."""
    pmf = sp.binomial(symbol + r - 1, symbol) * p**r * sp.together(1 - p) ** symbol
    denominator = 1 - (1 - p) * sp.exp(_P)
    return _build_count_distribution(
        symbol, pmf, (p / denominator) ** r, _build_label("NegBinomial", r, p), denominator
    )


def _build_count_distribution(
    symbol: sp.Symbol, pmf: sp.Expr, transform: sp.Expr, label: sp.Expr, *positive_terms: sp.Expr
) -> StatisticDistribution:
    find_mean = partial(_find_mean_from_transform, (sp.exp(symbol),), transform, positive_terms)
    return StatisticDistribution(
        symbol, pmf, Domain(sp.S.Zero, lower_open=False, integer=True), find_mean, label
    )


def _build_label(name: str, *parameters: sp.Expr) -> sp.Expr:
    return Family(sp.Symbol(name), *parameters)


def _find_mean_from_transform(
    bases: tuple[sp.Expr, ...],
    transform: sp.Expr,
    positive_terms: tuple[sp.Expr, ...],
    atom: sp.Expr,
) -> Expectation | None:
    """Return the mean of `atom`, a product of powers and logarithms of `bases` u and v, or None.

    `transform` is E[u^p v^q], which exists where `positive_terms` are positive. Each logarithm is
    one derivative of it.
    """
    (symbol,) = bases[0].free_symbols
    powers, logs, constant = dict.fromkeys(_POWERS, sp.S.Zero), [], sp.S.One
    for factor in sp.Mul.make_args(atom):
        base, exponent = factor.as_base_exp()
        for u, power in zip(bases, _POWERS, strict=False):
            if isinstance(u, sp.exp) and not base.has(symbol) and not base.is_negative:
                rate = exponent.diff(symbol)
                powers[power] += rate * sp.log(base)
                constant *= base ** sp.expand_mul(exponent - rate * symbol)
            elif not (multiple := factor_expression(base / u)).has(symbol) and not isinstance(
                u, sp.exp
            ):
                powers[power] += exponent
                constant *= multiple**exponent
            elif base == sp.log(u) and exponent.is_Integer and exponent > 0:
                logs += [power] * int(exponent)
            else:
                continue
            break
        else:
            return None
    if sp.Tuple(constant, *powers.values()).has(symbol):
        return None
    unused = {power: 0 for power in _POWERS if power not in logs and powers[power] == 0}
    value = _cancel_gamma_functions(transform.xreplace(unused))
    value = (value.diff(*logs) if logs else value).xreplace(powers)
    value = value.xreplace(
        {p: 1 for p in value.atoms(sp.Pow) if factor_expression(p.base - 1) == 0}
    )
    condition = sp.And(
        *(_format_positivity_condition(term.xreplace(powers)) for term in positive_terms)
    )
    return Expectation(constant * _cancel_gamma_functions(value), condition)


def _format_positivity_condition(expression: sp.Expr) -> sp.Basic:
    """Return ``expression > 0`` without fractions or negative terms: a n > 1 for n - 1/a."""
    numerator, denominator = expression.as_numer_denom()
    terms = sp.Add.make_args(numerator if denominator.is_positive else expression)
    negative_terms, positive_terms = sp.sift(
        terms, lambda term: term.could_extract_minus_sign(), binary=True
    )
    return sp.Add(*positive_terms) > -sp.Add(*negative_terms)


def _cancel_gamma_functions(expression: sp.Expr) -> sp.Expr:
    """Return `expression` with gamma functions cancelled where arguments differ by integers."""
    shifted = sp.expand_func(expression.replace(sp.gamma, lambda z: sp.gamma(sp.expand_mul(z))))
    return min(expression, shifted, key=lambda form: (len(form.atoms(sp.gamma)), count_nodes(form)))
