"""The section that states the prior, for every method that uses one."""

import sympy as sp

from symmle.declaration.declaration import Declaration
from symmle.declaration.priors import resolve_prior
from symmle.steps import Section, build_equation, build_step


def build_prior_section(declaration: Declaration) -> Section:
    """Return the section that states the prior density, and whether it is proper."""
    density, is_proper, is_default = resolve_prior(declaration)
    reason = "The prior density is the one declared."
    if is_default:
        reason = (
            "No prior was declared, so the default is used: uniform on a bounded domain, flat on "
            "the whole line, and flat in the logarithm on a half-line."
        )
    h = (
        sp.Function(declaration.create_fresh_symbol("h").name)(*declaration.params)
        if 0 < len(declaration.params) < 4
        else declaration.create_fresh_symbol("h")
    )
    steps = [build_step(reason, build_equation(h, density, relation="=" if is_proper else "∝"))]
    for symbol in filter(density.has, declaration.known):
        sentence = "All observations of a sample must share one value of {symbol}, its sample mean."
        steps.append(build_step(sentence, symbol=symbol))
    if not is_proper:
        verdict = (
            "This prior is improper" if is_default else "No finite total was found for this prior"
        )
        steps.append(build_step(f"{verdict}: it gives estimates, but no message length."))
    return Section("The prior", tuple(steps))
