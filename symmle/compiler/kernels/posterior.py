"""The kernel of a method that projects a posterior onto the model."""

from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

import sympy as sp

from symmle.algebra import primitives as f
from symmle.algebra.domain import Domain
from symmle.algebra.equations.roots import solve_by_inversion
from symmle.algebra.reductions import Total
from symmle.algebra.simplification.linear_combinations import join_terms, to_linear_combination
from symmle.algebra.simplification.logarithms import expand_log
from symmle.compiler.ir import KernelIR
from symmle.compiler.kernels.builder import KernelBuilder
from symmle.compiler.kernels.prior import add_prior_attributes
from symmle.declaration.declaration import Declaration
from symmle.declaration.priors import resolve_prior
from symmle.errors import ModelError
from symmle.method_table import METHOD_TABLE
from symmle.runtime.estimators.posterior.methods import MAX_POSTERIOR_PARAMETERS
from symmle.runtime.estimators.posterior.projection import PosteriorKernel
from symmle.theory.density import derive_log_density
from symmle.theory.expectation import find_closed_form_mean


class Moments(NamedTuple):
    """The mean log-density of an exponential family, under other parameter values."""

    mean_log_density: sp.Expr
    values: dict[sp.Symbol, sp.Expr]
    """The means of the statistics under those values, and then the covariances of the pairs."""
    pairs: tuple[tuple[int, int], ...]


def build_posterior_kernel(declaration: Declaration, name: str) -> KernelIR:
    """Return the `PosteriorKernel` of the method `name`."""
    density = resolve_prior(declaration).density
    if not 0 < len(declaration.params) <= MAX_POSTERIOR_PARAMETERS:
        raise ModelError(
            f"{name!r} integrates over 1 to {MAX_POSTERIOR_PARAMETERS} parameters, and this"
            f" model has {len(declaration.params)}; use 'wf87'"
        )
    moments = _derive_moments(declaration)
    if moments is None and len(declaration.variables) > 1:
        raise ModelError(f"{name!r} needs a joint density's moments in closed form")
    if moments:
        declaration = replace(
            declaration,
            variables=(*moments.values,),
            supports=(Domain(),) * len(moments.values),
            condition=None,
        )
    builder = KernelBuilder(
        declaration, name, PosteriorKernel, f"The prior and the moments that {name} needs."
    )
    builder.set_attribute("run", METHOD_TABLE[name].load_runtime_function())
    add_prior_attributes(builder)
    theta = ("theta", declaration.params)
    builder.add_formula(
        "log_prior", [theta, *declaration.known], expand_log(density, declaration.parameter_region)
    )
    if declaration.prior is not None:
        builder.add_formula(
            "prior_centres",
            declaration.known,
            [_find_centres(declaration, density, p) for p in declaration.params],
        )
    if moments:
        if moments.pairs:
            builder.set_attribute("pairs", moments.pairs)
        builder.add_formula("moments", [theta, *declaration.known], list(moments.values.values()))
        builder.set_sample_function([-Total(moments.mean_log_density)], needs_derivatives=True)
    return builder.build_ir()


def _find_centres(declaration: Declaration, density: sp.Expr, param: sp.Symbol) -> list[sp.Expr]:
    """Return 0 and the roots of the sums in `param` in the prior `density`, such as m for
    (param - m)^2."""
    sums = [
        node
        for node in density.atoms(sp.Add)
        if node.free_symbols - {*declaration.known} == {param}
    ]
    sums = [node for node in sums if node.count(param) == 1]
    roots = {
        solve_by_inversion(node, sp.S.Zero, param, declaration.parameter_region) for node in sums
    } | {sp.S.Zero}
    real_roots = (root for root in roots if root is not None and root.is_real)
    return sorted(real_roots, key=sp.default_sort_key) if density.has(param) else []


def _derive_moments(declaration: Declaration) -> Moments | None:
    """Return the moments, or None unless the density's statistics are independent of the
    parameters and have closed-form means."""
    formula = sp.Add(
        *(
            term
            for term in sp.Add.make_args(derive_log_density(declaration))
            if term.has(*declaration.params)
        )
    )
    terms = to_linear_combination(formula, declaration.variables)
    atoms = sorted(terms.keys() - {1}, key=sp.default_sort_key)
    if any(atom.has(*declaration.params) for atom in atoms):
        return None
    means = {}
    for atom in atoms:
        if (mean := find_closed_form_mean(declaration, atom)) is None:
            return None
        value, condition = mean
        means[atom] = value if condition == sp.true else f.where(condition, value, sp.oo)

    # A square or product enters by its covariance, which does not cancel at a large location.
    products = {a * b for a, b in combinations_with_replacement(atoms, 2)}
    linear_atoms = [atom for atom in atoms if atom not in products] or atoms
    symbols = {atom: sp.Dummy("mean", real=True) for atom in linear_atoms}
    values, pairs, covariances = {symbols[atom]: means[atom] for atom in linear_atoms}, [], {}
    for (i, a), (j, b) in combinations_with_replacement(enumerate(linear_atoms), 2):
        if a * b in means.keys() - symbols.keys():
            symbol = sp.Dummy("covariance", real=True)
            values[symbol] = sp.expand(means[a * b] - means[a] * means[b])
            symbols[a * b], covariances[symbol] = symbols[a] * symbols[b], terms[a * b]
            pairs.append((i, j))
    if symbols.keys() != means.keys():
        return None
    expanded = {symbols.get(atom, atom): coefficient for atom, coefficient in terms.items()}
    mean_formula = formula.xreplace(symbols)
    if (
        mean_formula.has(*declaration.variables)
        or to_linear_combination(mean_formula, list(values)) != expanded
    ):
        mean_formula = join_terms(expanded)
    return Moments(mean_formula + join_terms(covariances), values, tuple(pairs))
