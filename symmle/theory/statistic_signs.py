"""Proofs of a statistic's sign that hold for every sample and all parameters in their domains."""

from functools import lru_cache

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.reductions import Median, Reduction, SampleMaximum, SampleMinimum, Total
from symmle.algebra.sign_proof import SignProver
from symmle.algebra.simplification.factoring import factor_expression
from symmle.algebra.simplification.linear_combinations import to_linear_combination
from symmle.declaration.declaration import Declaration
from symmle.theory.centring import expand_centred_sums, find_centred_sums


@lru_cache(maxsize=4096)
def prove_statistic_sign(declaration: Declaration, statistic: sp.Expr) -> int | None:
    """Return 1 if `statistic` is proved never negative, -1 if never positive, and else None."""
    if (sign := _prove_by_ranges(declaration, statistic)) is not None:
        return sign
    sign = 1
    for factor in sp.Mul.make_args(factor_expression(statistic)):
        base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
        if not exponent.is_even:
            base_sign = _prove_by_ranges(declaration, base) or _prove_by_constant_samples(
                declaration, base
            )
            if base_sign is None or (base_sign == -1 and not exponent.is_odd):
                return None
            sign *= base_sign
    return sign


def prove_observation_sign(declaration: Declaration, expression: sp.Expr) -> int | None:
    """Return the proved sign, or None, of a function of one observation and the sample size."""
    return SignProver(_list_domains(declaration)).prove_sign(expression)


def _list_domains(declaration: Declaration) -> list[tuple[sp.Expr, Domain]]:
    return [*declaration.region.domains, (declaration.sample_size, Domain(sp.S.One))]


def _prove_by_constant_samples(declaration: Declaration, statistic: sp.Expr) -> int | None:
    """Prove the sign of an affine function of sums: the mean of its values on constant samples."""
    statistic = expand_centred_sums(declaration, statistic)
    placeholders = {total: sp.Dummy() for total in statistic.atoms(Total)}
    terms = to_linear_combination(statistic.xreplace(placeholders), placeholders.values())
    terms = {atom: value for atom, value in terms.items() if factor_expression(value) != 0}
    if not terms.keys() <= {sp.S.One, *placeholders.values()}:
        return None
    constant_totals = {
        placeholder: declaration.sample_size * total.args[0]
        for total, placeholder in placeholders.items()
    }
    constant_sample_value = sp.Add(
        *(value * atom.xreplace(constant_totals) for atom, value in terms.items())
    )
    return (
        None
        if constant_sample_value.has(Reduction)
        else prove_observation_sign(declaration, constant_sample_value)
    )


def _prove_by_ranges(declaration: Declaration, statistic: sp.Expr) -> int | None:
    """Prove the sign with each reduction treated as a symbol that has a known range."""
    domains = _list_domains(declaration)
    norms = {t: sp.Dummy(positive=True) for _, t, _ in find_centred_sums(declaration)}
    replacements = {}
    for symbol, t, u in find_centred_sums(declaration):  # The Cauchy-Schwarz inequality.
        cosine = sp.Dummy(real=True)
        domains.append((cosine, Domain(sp.S.NegativeOne, sp.S.One)))
        replacements[symbol] = norms[t] * norms[u] * (1 if t == u else cosine)
    for x, domain in zip(
        declaration.data_symbols, declaration.supports + declaration.known_domains, strict=True
    ):
        if domain.free_symbols.isdisjoint(declaration.data_symbols):
            domains.append((SampleMinimum(x), domain))
            domains.append((SampleMaximum(x), Domain(SampleMinimum(x), domain.upper)))
            domains.append((Median(x), Domain(SampleMinimum(x), SampleMaximum(x))))
        domains.append(
            (
                Total(x),
                Domain(
                    _sum_bound(declaration, domain.lower), _sum_bound(declaration, domain.upper)
                ),
            )
        )
    # A sum is opaque to the prover, which would otherwise split on the conditions inside it.
    for total in statistic.atoms(Total) - {Total(x) for x in declaration.data_symbols}:
        sign = prove_observation_sign(declaration, total.args[0])
        replacements[total] = (sign or 1) * sp.Dummy(real=True, positive=bool(sign) or None)
    for x in declaration.variables:
        if x.is_positive:  # The harmonic mean is at most the arithmetic mean.
            replacements[Total(1 / x)] = declaration.sample_size**2 / Total(x) + sp.Dummy(
                positive=True
            )
    return SignProver(domains).prove_sign(statistic.xreplace(replacements))


def _sum_bound(declaration: Declaration, bound: sp.Expr) -> sp.Expr:
    if bound.is_infinite:
        return bound
    return (
        declaration.sample_size * bound
        if bound.free_symbols.isdisjoint(declaration.data_symbols)
        else Total(bound)
    )
