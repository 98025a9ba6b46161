"""The sections on the Fisher information and on the first-order bias."""

from collections.abc import Iterator
from functools import lru_cache

import sympy as sp

from symmle.algebra.reductions import ExpectedValue
from symmle.algebra.simplification.factoring import count_nodes
from symmle.algebra.straight_line_program import inline_definitions, simplify_if_small
from symmle.declaration.declaration import Declaration
from symmle.steps import Section, Step, build_equation, build_step
from symmle.theory.information import (
    Tensor,
    derive_bias_cumulants,
    derive_fisher_information,
    sum_observation_term,
)
from symmle.theory.notation import (
    MAX_DISPLAYED_NODES,
    build_fixed_design_steps,
    build_ordered_sum,
    normalize_factor_signs,
)
from symmle.theory.objectives.contractions import Contractions
from symmle.theory.regularity import analyze_regularity
from symmle.theory.steps.solution import unwrap_scalar

INFORMATION_TITLE = "The Fisher information"
_MAX_RESULT_NODES = 90
"""A larger determinant, bias or contraction is omitted as unreadable."""


def format_if_short(contractions: Contractions, expression: sp.Expr) -> sp.Expr | None:
    """Return `expression`, a result of `contractions`, as a short closed form, or None."""
    value = simplify_if_small(
        inline_definitions(expression, contractions.program.collect_definitions(expression))
    )
    return (
        None
        if count_nodes(value) > _MAX_RESULT_NODES or value.has(ExpectedValue)
        else normalize_factor_signs(contractions.declaration, value)
    )


def build_tensor_entry(symbol: sp.Symbol, *index: object) -> sp.Expr:
    """Return `symbol` with the subscripts `index`."""
    return sp.IndexedBase(symbol)[index]


def build_index_symbols(declaration: Declaration, letters: str) -> list[sp.Symbol]:
    """Return an index symbol for each of `letters`, replacing those that the model uses."""
    spare_letters = (
        letter for letter in "mrqtvw" if declaration.create_fresh_symbol(letter).name == letter
    )
    names = (
        preferred
        if declaration.create_fresh_symbol(preferred).name == preferred
        else next(spare_letters, preferred)
        for preferred in letters
    )
    return [declaration.create_fresh_symbol(letter, integer=True) for letter in names]


def build_tensor_steps(
    declaration: Declaration, symbol: sp.Symbol, tensor: Tensor
) -> Iterator[Step]:
    """Yield a step with the whole sample's nonzero entries of `tensor`, if they are short."""
    equations = [
        build_equation(
            symbol
            if len(declaration.params) == 1
            else build_tensor_entry(symbol, *(i + 1 for i in index)),
            sum_observation_term(declaration, normalize_factor_signs(declaration, mean)),
        )
        for index, mean in tensor.items()
        if mean != 0
    ]
    if equations and sum(map(count_nodes, tensor.values())) < 2 * MAX_DISPLAYED_NODES:
        omitted = ", leaving out the entries that are zero" * (len(equations) < len(tensor))
        yield build_step(f"For this model{omitted},", *equations)


def build_condition_steps(condition: sp.Basic) -> Iterator[Step]:
    """Yield a step that states the existence `condition` of some means, unless it is trivial."""
    if condition != sp.true:
        yield build_step("These means exist only where {condition}.", condition=condition)


@lru_cache(maxsize=256)
def build_information_section(declaration: Declaration) -> Section:
    """Return the section that states the sample's Fisher information."""
    F, contractions = declaration.create_fresh_symbol("F"), Contractions(declaration)
    matrix = derive_fisher_information(declaration).value.applyfunc(
        lambda mean: sum_observation_term(declaration, normalize_factor_signs(declaration, mean))
    )
    reason = "The Fisher information {F} is the covariance of the score"
    if analyze_regularity(declaration).is_regular:
        reason += ", and equals the mean of the second derivatives of {L}"
    reason += ". It adds over the observations."
    if len(declaration.params) > 1:
        reason += " Its rows and columns are in the order {params}."
    steps = [
        build_step(
            reason,
            build_equation(F, unwrap_scalar(matrix)),
            F=F,
            L=-declaration.create_fresh_symbol("ell"),
            params=declaration.params,
        )
    ]
    if matrix.has(ExpectedValue):
        steps.append(
            build_step("A mean for which no closed form was found is computed numerically.")
        )
    steps += build_condition_steps(contractions.condition)
    if (
        len(declaration.params) > 1
        and (determinant := format_if_short(contractions, contractions.determinant)) is not None
    ):
        steps.append(
            build_step(
                "Its determinant is",
                build_equation(build_determinant_symbol(declaration), determinant),
            )
        )
    steps.append(
        build_step(
            "In a large sample the estimates are close to normal, with the inverse of {F} as "
            "their covariance.",
            F=F,
        )
    )
    return Section(INFORMATION_TITLE, tuple(steps))


def build_determinant_symbol(declaration: Declaration) -> sp.Expr:
    """Return the symbol for det F, or F itself for one parameter."""
    F, param_count = declaration.create_fresh_symbol("F"), len(declaration.params)
    return (
        F if param_count == 1 else sp.Determinant(sp.MatrixSymbol(F.name, param_count, param_count))
    )


@lru_cache(maxsize=256)
def build_bias_section(declaration: Declaration) -> Section:
    """Return the section that derives the first-order bias of the maximum likelihood estimate."""
    b, C, K, ell = map(declaration.create_fresh_symbol, ("b", "C", "K", "ell"))
    if len(declaration.params) == 1:
        score, second, third = (
            sp.Derivative(ell, (*declaration.params, order)) for order in (1, 2, 3)
        )
        formula, cumulant, inline = (
            build_equation(b, C / declaration.create_fresh_symbol("F") ** 2),
            C,
            {},
        )
        note = ""
    else:
        s, j, k, m = build_index_symbols(declaration, "sjkl")
        score, second, third = (
            build_tensor_entry(ell, m),
            build_tensor_entry(ell, j, k),
            build_tensor_entry(ell, j, k, m),
        )
        cumulant = build_tensor_entry(C, j, k, m)
        limits = [(index, 1, len(declaration.params)) for index in (m, k, j)]
        formula = build_equation(
            build_tensor_entry(b, s),
            sp.Sum(build_tensor_entry(K, s, j) * build_tensor_entry(K, k, m) * cumulant, *limits),
        )
        inline = {"K": K, "F": declaration.create_fresh_symbol("F"), "ell": ell}
        note = " Here {K} is the inverse of {F}, and subscripts on {ell} are derivatives."
    steps = [
        build_step(
            "Expanding the score about the true value and taking means gives the bias of the "
            "maximum-likelihood estimate, to first order in {order} (Cox and Snell 1968)." + note,
            formula,
            build_equation(
                cumulant, build_ordered_sum(ExpectedValue(third) / 2, ExpectedValue(second * score))
            ),
            order=1 / declaration.sample_size,
            **inline,
        )
    ]
    cumulants, condition = derive_bias_cumulants(declaration)
    steps += build_tensor_steps(declaration, C, cumulants)
    steps += build_condition_steps(condition)
    contractions = Contractions(declaration)
    labels = (
        [b]
        if len(declaration.params) == 1
        else [build_tensor_entry(b, param) for param in declaration.params]
    )
    values = [format_if_short(contractions, value) for value in contractions.derive_bias()]
    if equations := [
        build_equation(*pair) for pair in zip(labels, values, strict=True) if pair[1] is not None
    ]:
        steps.append(build_step("So the bias is", *equations))
    steps += build_fixed_design_steps(declaration)
    return Section("The bias of the maximum-likelihood estimate", tuple(steps))
