"""Rules for estimates that depend on the data through one sum, or a normal sample's two."""

from collections.abc import Iterator

import sympy as sp

from symmle.algebra.reductions import ExpectedValue, Total
from symmle.algebra.simplification.factoring import factor_expression
from symmle.declaration.declaration import Declaration
from symmle.steps import Mean, build_equation, build_step
from symmle.theory.density import derive_log_density
from symmle.theory.expectation import derive_expectation
from symmle.theory.sampling import distributions
from symmle.theory.sampling.density_kernels import (
    CountKernel,
    find_count_kernel,
    find_gamma_kernel,
    find_normal_kernel,
)
from symmle.theory.sampling.distributions import (
    Representation,
    StatisticDistribution,
    build_gamma_distribution,
    build_normal_distribution,
)
from symmle.theory.sampling.sample_statistics import find_random_reductions, sum_over_sample
from symmle.theory.sampling.simplification import separate_factors, simplify_for_display
from symmle.theory.sufficiency import find_natural_statistics


def match_gamma_sum(declaration: Declaration, estimate: sp.Expr) -> Iterator[Representation]:
    """Yield a representation of `estimate` for each sum of gamma terms that determines it."""
    g = declaration.create_fresh_symbol("G", positive=True)
    for term in list_candidate_terms(declaration, estimate):
        if not _depends_only_on(declaration, estimate, term) or not (
            kernel := find_gamma_kernel(declaration, term)
        ):
            continue
        if kernel.scale.has(*declaration.known):
            continue
        standardized = (term - kernel.origin) / kernel.scale
        distribution = build_gamma_distribution(g, sum_over_sample(declaration, kernel.shape))
        reason = build_step(
            "As a function of {u}, the density is a gamma kernel of shape {shape}. "
            "The shapes of independent gamma variables add, so",
            distribution.build_statement(Total(term - kernel.origin) / kernel.scale),
            u=standardized,
            shape=kernel.shape,
        )
        value = sum_over_sample(declaration, kernel.origin) + kernel.scale * g
        yield Representation(
            substitute_sums(declaration, estimate, {term: value}), (distribution,), (reason,)
        )


def match_normal_sum(declaration: Declaration, estimate: sp.Expr) -> Iterator[Representation]:
    """Yield a representation of `estimate` for each sum of normal terms that determines it."""
    y, n = declaration.create_fresh_symbol("Y", real=True), declaration.sample_size
    for term in list_candidate_terms(declaration, estimate):
        if _depends_only_on(declaration, estimate, term) and (
            kernel := find_normal_kernel(declaration, term)
        ):
            distribution = build_normal_distribution(
                y,
                sum_over_sample(declaration, kernel.centre) / n,
                sum_over_sample(declaration, kernel.variance) / n**2,
            )
            reason = build_step(
                "As a function of {term}, the density is a normal kernel. "
                "A mean of independent normal variables is normal, so",
                distribution.build_statement(Mean(term)),
                term=term,
            )
            yield Representation(
                substitute_sums(declaration, estimate, {term: n * y}), (distribution,), (reason,)
            )


def match_normal_squares(declaration: Declaration, estimate: sp.Expr) -> Iterator[Representation]:
    """Yield representations of `estimate` in a normal sample's mean and sum of squares."""
    y, q, n = (
        declaration.create_fresh_symbol("Y", real=True),
        declaration.create_fresh_symbol("Q", positive=True),
        declaration.sample_size,
    )
    for term in list_candidate_terms(declaration, estimate):
        if not _depends_only_on(declaration, estimate, term, term**2):
            continue
        if not (kernel := find_normal_kernel(declaration, term)) or sp.Tuple(*kernel).has(
            *declaration.known
        ):
            continue
        mean_distribution, squares_distribution = (
            build_normal_distribution(y, kernel.centre, kernel.variance / n),
            build_gamma_distribution(q, (n - 1) / 2, 2),
        )
        squares = Total((term - Mean(term)) ** 2) / kernel.variance
        reason = build_step(
            "As a function of {term}, the density is a normal kernel. Rotate the sample so that "
            "one axis carries its mean: the other {rest} coordinates are independent of it and "
            "normal about zero, and they hold the centred sum of squares. So, independently,",
            mean_distribution.build_statement(Mean(term)),
            squares_distribution.build_statement(squares),
            term=term,
            rest=n - 1,
        )
        values = {term: n * y, term**2: kernel.variance * q + n * y**2}
        yield Representation(
            substitute_sums(declaration, estimate, values),
            (mean_distribution, squares_distribution),
            (reason,),
        )


def match_count_sum(declaration: Declaration, estimate: sp.Expr) -> Iterator[Representation]:
    """Yield a representation if `estimate` is a function of a sum of counts in Panjer's class."""
    (x,), s = (
        declaration.variables,
        declaration.create_fresh_symbol("S", integer=True, nonnegative=True),
    )
    if not _depends_only_on(declaration, estimate, x) or not (
        kernel := find_count_kernel(declaration)
    ):
        return
    if (distribution := _derive_count_sum_distribution(declaration, s, kernel)) is None:
        return
    f, k = sp.Function("f"), x - kernel.origin
    ratio = simplify_for_display(declaration, (kernel.start + kernel.growth * k) / (k + 1))
    reason = build_step(
        "Successive probabilities have the ratio {ratio}. A sum of independent counts of this "
        "kind has the same ratio with the constant terms added, which gives",
        distribution.build_statement(sum_over_sample(declaration, k)),
        ratio=build_equation(f(x + 1) / f(x), ratio),
    )
    value = s + sum_over_sample(declaration, kernel.origin)
    yield Representation(
        substitute_sums(declaration, estimate, {x: value}), (distribution,), (reason,)
    )


def _derive_count_sum_distribution(
    declaration: Declaration, s: sp.Symbol, kernel: CountKernel
) -> StatisticDistribution | None:
    start, growth = sum_over_sample(declaration, kernel.start), kernel.growth
    if growth == 0:
        return distributions.build_poisson_distribution(s, start)
    if growth.has(*declaration.known) or (sign := declaration.region.estimate_sign(growth)) is None:
        return None
    if sign == 1:
        return distributions.build_negative_binomial_distribution(
            s,
            simplify_for_display(declaration, start / growth),
            simplify_for_display(declaration, 1 - growth),
        )
    return distributions.build_binomial_distribution(
        s,
        simplify_for_display(declaration, -start / growth),
        simplify_for_display(declaration, growth / (growth - 1)),
    )


def match_indicator_sum(declaration: Declaration, estimate: sp.Expr) -> Iterator[Representation]:
    """Yield a representation if `estimate` is a function of one sum of 0-or-1 terms."""
    s, parts = (
        declaration.create_fresh_symbol("S", integer=True, nonnegative=True),
        find_random_reductions(declaration, estimate),
    )
    if len(parts) != 1 or not isinstance(parts[0], Total):
        return
    (term,) = parts[0].args
    if not _is_zero_or_one(declaration, term):
        return
    if not (p := derive_expectation(declaration, term).value).has(
        ExpectedValue, *declaration.known
    ):
        distribution = distributions.build_binomial_distribution(s, declaration.sample_size, p)
        reason = build_step(
            "Each {term} is 1 with the same probability, and otherwise 0, so",
            distribution.build_statement(parts[0]),
            term=term,
        )
        yield Representation(estimate.xreplace({parts[0]: s}), (distribution,), (reason,))


def _is_zero_or_one(declaration: Declaration, term: sp.Expr) -> bool:
    if isinstance(term, sp.Piecewise):
        return {case.expr for case in term.args} == {0, 1}
    (support,) = declaration.supports
    return (
        term in declaration.variables
        and declaration.is_discrete
        and (support.lower, support.upper) == (0, 1)
    )


def list_candidate_terms(declaration: Declaration, estimate: sp.Expr) -> list[sp.Expr]:
    """Return the functions of one observation whose sums may determine `estimate`.

    They are its summands, the log-density's terms and squared bases, and the natural statistics.
    """
    formula = derive_log_density(declaration)
    terms = [part.args[0] for part in find_random_reductions(declaration, estimate, Total)]
    squared_terms = (power.base for power in formula.atoms(sp.Pow) if power.exp == 2)
    for part in sorted([*squared_terms, *sp.Add.make_args(formula)], key=sp.default_sort_key):
        for is_additive in (False, True, False):
            part = part.as_independent(*declaration.variables, as_Add=is_additive)[1]
        terms.append(part)
    terms += [statistic.args[0] for statistic in find_natural_statistics(declaration) or ()]
    return [term for term in dict.fromkeys(terms) if term.has(*declaration.variables)]


def substitute_sums(
    declaration: Declaration, estimate: sp.Expr, sums: dict[sp.Expr, sp.Expr]
) -> sp.Expr:
    """Return `estimate` given that the sample sum of each key of `sums` equals its value."""
    for term, value in sums.items():
        difference = sum_over_sample(declaration, term) - value
        for unknown in find_random_reductions(declaration, difference, Total)[-1:]:
            at_zero, at_one = (difference.xreplace({unknown: argument}) for argument in (0, 1))
            estimate = estimate.xreplace({unknown: at_zero / sp.expand_mul(at_zero - at_one)})
    return factor_expression(separate_factors(estimate))


def _depends_only_on(declaration: Declaration, estimate: sp.Expr, *terms: sp.Expr) -> bool:
    sums = {term: sp.Dummy(real=True) for term in terms}
    return not find_random_reductions(declaration, substitute_sums(declaration, estimate, sums))
