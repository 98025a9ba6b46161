"""The sections of a derivation, from the model to each requested estimator."""

import re
from collections.abc import Iterator, Sequence

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.reductions import Total
from symmle.declaration.declaration import Declaration
from symmle.declaration.defective import compute_mass_at_infinity
from symmle.errors import ModelError
from symmle.steps import Indicator, SampleProduct, Section, Step, build_equation, build_step
from symmle.theory.centring import derive_centred_log_likelihood
from symmle.theory.methods import METHODS
from symmle.theory.notation import (
    build_count_symbols,
    build_membership,
    build_notation_definitions,
    format_expression,
    format_indicators,
)
from symmle.theory.regularity import find_dependent_endpoints
from symmle.theory.steps.information import INFORMATION_TITLE, build_information_section
from symmle.theory.sufficiency import find_sufficient_statistics


def build_sections(declaration: Declaration, methods: Sequence[str]) -> tuple[Section, ...]:
    """Return the sections for the model and for each of the method names `methods`.

    A section that several methods share appears once, before the first of them.
    """
    sections = [Section("The model", tuple(_build_model_steps(declaration)))]
    sections.append(Section("The likelihood", tuple(_build_likelihood_steps(declaration))))
    if declaration.variables and declaration.params:
        sections.append(Section("Sufficiency", (_build_sufficiency_step(declaration),)))
    for name in methods:
        sections += METHODS[name].derive_solution(declaration).sections
        if name == "mle" and declaration.variables and declaration.params:
            sections.append(_explain_information(declaration))
    return tuple({section.title: section for section in sections}.values())


def _explain_information(declaration: Declaration) -> Section:
    """Return the section on the Fisher information, or one that says why it does not exist."""
    try:
        return build_information_section(declaration)
    except ModelError as error:
        # One-letter names stay plain text, because "a" may be the English article.
        params_by_name = {p.name: p for p in declaration.params if len(p.name) > 1}
        tokens = {
            f"w{i}": params_by_name.get(word, word)
            for i, word in enumerate(re.split(r"(\w+)", str(error)))
        }
        reason = "".join(f"{{{key}}}" for key in tokens)
        explanation = build_step(
            f"The usual standard errors do not apply, since {reason}.", **tokens
        )
        return Section(INFORMATION_TITLE, (explanation,))


def _build_density_symbol(declaration: Declaration) -> sp.Expr:
    return sp.Function(declaration.create_fresh_symbol("f").name)(*declaration.variables)


def _build_likelihood_symbol(declaration: Declaration) -> sp.Expr:
    return (
        sp.Function("like")(*declaration.params)
        if 0 < len(declaration.params) < 4
        else sp.Symbol("like")
    )


def _build_model_steps(declaration: Declaration) -> Iterator[Step]:
    if not declaration.variables:
        yield build_step(
            "The data have the likelihood",
            build_equation(_build_likelihood_symbol(declaration), declaration.density),
        )
    else:
        kind = "probability mass function" if declaration.is_discrete else "density"
        prefix = "Given the known values, there" if declaration.known else "There"
        yield build_step(
            f"{prefix} are {{n}} independent observations, each with the {kind}",
            build_equation(_build_density_symbol(declaration), declaration.density),
            n=declaration.sample_size,
        )
        if declaration.condition is None:
            yield _build_domain_step("Its support is", declaration.variables, declaration.supports)
        else:
            yield build_step("Its support is where", build_equation(declaration.condition))
        if declaration.cdf is not None:
            cdf = sp.Function("cdf")(*declaration.variables)
            yield build_step(
                "There, its distribution function is", build_equation(cdf, declaration.cdf)
            )
        if declaration.defective:
            yield build_step(
                "The distribution is defective: the {kind} may total less than 1, and the "
                "remaining probability, {mass}, is at infinity.".replace("{kind}", kind),
                mass=compute_mass_at_infinity(declaration),
            )
    if declaration.params:
        yield _build_domain_step(
            f"The unknown {_format_subject('parameter', declaration.params)}",
            declaration.params,
            declaration.domains,
        )
    if declaration.known:
        prefix = f"Known for each observation {'is' if len(declaration.known) == 1 else 'are'}"
        yield _build_domain_step(prefix, declaration.known, declaration.known_domains)


def _format_subject(noun: str, items: Sequence[object]) -> str:
    return f"{noun} is" if len(items) == 1 else f"{noun}s are"


def _build_domain_step(
    prefix: str, symbols: Sequence[sp.Symbol], domains: Sequence[Domain]
) -> Step:
    return build_step(
        f"{prefix} {{ranges}}.", ranges=tuple(map(build_membership, symbols, domains))
    )


def _build_likelihood_steps(declaration: Declaration) -> Iterator[Step]:
    ell, log_likelihood_formula = (
        declaration.create_fresh_symbol("ell"),
        format_expression(declaration, derive_centred_log_likelihood(declaration)),
    )
    if not declaration.variables:
        yield build_step(
            "Its logarithm has the same maximum, and is a sum.",
            build_equation(ell, log_likelihood_formula),
        )
        return
    is_constant = declaration.density.free_symbols.isdisjoint(declaration.data_symbols)
    product = (
        declaration.density**declaration.sample_size
        if is_constant
        else SampleProduct(_build_density_symbol(declaration))
    )
    reason = "By independence, the likelihood is the product of the observations' "
    reason += "probabilities." if declaration.is_discrete else "densities."
    if endpoints := find_dependent_endpoints(declaration):
        reason += " It is zero unless the support holds them all."
        if declaration.condition is None and not any(
            endpoint.position.has(*declaration.data_symbols) for endpoint in endpoints
        ):
            product *= sp.Mul(*(Indicator(endpoint.constraint) for endpoint in endpoints))
        else:
            product = SampleProduct(
                _build_density_symbol(declaration) * Indicator(declaration.in_support)
            )
    yield build_step(reason, build_equation(_build_likelihood_symbol(declaration), product))
    if notation_equations := build_notation_definitions(declaration):
        yield build_step("To keep the formulas short, write", *notation_equations)
    yield build_step(
        "The log-likelihood has the same maximum, and turns the product into a sum"
        + (". Where the likelihood is positive," if endpoints else "."),
        build_equation(
            ell, Total(sp.log(_build_density_symbol(declaration))), log_likelihood_formula
        ),
    )


def _build_sufficiency_step(declaration: Declaration) -> Step:
    statistics = find_sufficient_statistics(declaration)
    if statistics is None:
        return build_step(
            "No factorisation that separates the parameters from the sums over the data was found, "
            "so the likelihood is evaluated from every observation. A fixed set of sufficient "
            "statistics may still exist."
        )
    formatted = [
        format_indicators(statistic.xreplace(build_count_symbols(declaration)))
        for statistic in statistics
    ]
    T = declaration.create_fresh_symbol("T")
    return build_step(
        "The likelihood is a function of {theta} and {T}, times a factor that is free of {theta}. "
        "By the factorisation criterion {T} is sufficient, and the estimates depend on the data "
        "only through it.",
        build_equation(T, formatted[0] if len(formatted) == 1 else sp.Tuple(*formatted)),
        theta=declaration.params,
        T=T,
    )
