"""Unevaluated integrals over the posterior distribution."""

import sympy as sp

from symmle.algebra.equations.elimination import Substitution
from symmle.algebra.reductions import ExpectedValue, Total
from symmle.algebra.unfolded import OuterIntegral
from symmle.declaration.declaration import Declaration
from symmle.declaration.priors import resolve_prior
from symmle.steps import Step, build_equation, build_step
from symmle.theory.density import derive_log_density
from symmle.theory.expectation import expand_expected_values
from symmle.theory.likelihood import derive_log_likelihood
from symmle.theory.solving.stationary_point import build_estimating_equations


def build_true_value_symbols(declaration: Declaration) -> Substitution:
    """Map each parameter to the variable of integration that stands for its true value."""
    return {
        param: declaration.create_fresh_symbol(f"{param}_true", **param.assumptions0)
        for param in declaration.params
    }


def integrate_over_parameters(declaration: Declaration, integrand: sp.Expr) -> sp.Expr:
    """Return the unevaluated integral of `integrand` over the parameters' true values."""
    true_values = build_true_value_symbols(declaration)
    domains = [domain.substitute_symbols(true_values) for domain in declaration.domains]
    limits = [
        (t, domain.lower, domain.upper)
        for t, domain in zip(true_values.values(), domains, strict=True)
    ]
    return OuterIntegral(integrand, *reversed(limits)) if limits else integrand


def build_expected_divergence(
    declaration: Declaration, region_indicator: sp.Expr = sp.S.One
) -> sp.Expr:
    """Return the posterior mean of KL(f(·|true) ‖ f(·|θ)), as a function of θ.

    The posterior is restricted to the region where `region_indicator` is 1.
    """
    true_values = build_true_value_symbols(declaration)
    swap = true_values | {true: param for param, true in true_values.items()}
    log_ratio = derive_log_density(declaration) - derive_log_density(declaration).xreplace(
        true_values
    )
    divergence = expand_expected_values(declaration, ExpectedValue(log_ratio)).xreplace(swap)
    weight = (
        region_indicator
        * resolve_prior(declaration).density
        * sp.exp(derive_log_likelihood(declaration), evaluate=False)
    ).xreplace(true_values)
    divergence = Total(divergence) if declaration.known else divergence
    return integrate_over_parameters(declaration, weight * divergence) / integrate_over_parameters(
        declaration, weight
    )


def build_divergence_equations(declaration: Declaration, divergence: sp.Expr) -> tuple[sp.Eq, ...]:
    """Return the equations that set each derivative of `divergence` to zero."""
    return build_estimating_equations(
        {param: sp.Derivative(divergence, param) for param in declaration.params}, {}
    )


def build_projection_steps(declaration: Declaration) -> tuple[Step, ...]:
    """Return the step that equates minimum divergence with fitting the predictive distribution."""
    f, q = (
        sp.Function(declaration.create_fresh_symbol(name).name)(*declaration.variables)
        for name in "fq"
    )
    objective = q * sp.log(f)
    for variable, support in reversed(declaration.variables_with_supports):
        operation = sp.Sum if support.integer else sp.Integral
        objective = operation(objective, (variable, support.lower, support.upper))
    return (
        build_step(
            "Let {q} be the mean of {f} over that posterior: the predictive distribution of a new "
            "observation. Only one term of the divergence depends on the estimate, which therefore "
            "maximises a log-likelihood with {q} in place of the data.",
            build_equation(Total(objective) if declaration.known else objective),
            q=q,
            f=f,
        ),
    )
