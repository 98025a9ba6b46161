"""The catalogue page of the manual, docs/catalogue.md."""

from collections.abc import Iterator

import sympy as sp

from symmle import Derivation, ModelError, catalogue
from symmle.declaration.declaration import Declaration
from symmle.steps import Section, Step, build_equation, build_step
from symmle.theory.information import derive_fisher_information
from symmle.theory.methods.mle import find_likelihood_maximum
from symmle.theory.notation import (
    add_hats,
    build_membership,
    build_notation_definitions,
    normalize_factor_signs,
)
from symmle.theory.steps.information import build_condition_steps
from symmle.theory.steps.solution import build_estimate_equations, unwrap_scalar

INTRODUCTION = """\
# The catalogue

Each model is `symmle.models.<name>`, and `symmle.estimators.<name>` when compiled. An entry
declares only a formula and its domains. The estimates and the information on this page are derived
from that by `python -m derivations`, and `symmle derive <name>` shows the steps.

`F` is the Fisher information of one observation, in the order of the parameters. A mean `E[...]`
has no closed form that symmle can find, and is computed numerically. Where a formula is 0/0, its
limit is meant. A bar is a mean over the sample.

`symmle.models.categorical(M)` is a function. Its model takes the values 1 to `M`, with the
probabilities `p1`, `p2`, ... and whatever those leave for the last."""


def build_page() -> str:
    """Return the Markdown of the whole page."""
    entries = map(build_entry, catalogue.list_names())
    return "\n\n".join([INTRODUCTION, build_index(), *entries]) + "\n"


def build_index() -> str:
    """Return the Markdown table that links to equation model's entry."""
    rows = ["| model | description | in `scipy.stats` |", "|---|---|---|"]
    for name in catalogue.list_names():
        description, scipy_name, _ = catalogue.get_entry(name)
        scipy_cell = f"`{scipy_name}`" if scipy_name else ""
        rows.append(f"| [`{name}`](#{name}) | {description} | {scipy_cell} |")
    return "\n".join(rows)


def build_entry(name: str) -> str:
    """Return the Markdown section with the density, MLE and information of the model `name`."""
    declaration = catalogue.build_declaration(name)
    steps = (
        _build_density_step(declaration),
        *_build_estimate_steps(declaration),
        *_build_information_steps(declaration),
    )
    document = Derivation("", [Section(name, steps)], declaration.variables, declaration.known)
    _title, _section_title, body = document.markdown().strip().split("\n\n", 2)
    names = ", ".join(f"`{param}`" for param in declaration.params)
    return f"## {name}\n\n{catalogue.get_entry(name).description}. Parameters: {names}.\n\n{body}"


def _build_density_step(declaration: Declaration) -> Step:
    support = tuple(map(build_membership, declaration.variables, declaration.supports))
    known_clause = ", and known {known}" if declaration.known else ""
    density_name = "pmf" if declaration.is_discrete else "pdf"
    return build_step(
        f"With {{params}}{known_clause}, the {density_name} for {{support}} is",
        build_equation(sp.Function("f")(*declaration.variables), declaration.density),
        params=tuple(map(build_membership, declaration.params, declaration.domains)),
        known=tuple(map(build_membership, declaration.known, declaration.known_domains)),
        support=support if declaration.condition is None else declaration.condition,
    )


def _build_estimate_steps(declaration: Declaration) -> Iterator[Step]:
    maximum = find_likelihood_maximum(declaration)
    roots = maximum.minimizer if maximum.active_constraints else maximum.roots
    solved = maximum.fixed_estimates | roots
    unsolved = tuple(param for param in declaration.params if param not in solved)
    if not solved:
        yield build_step("The MLE is found numerically.")
        return
    reason = "The MLE of {unsolved} is found numerically, and then" if unsolved else "The MLE is"
    equations = [
        build_equation(
            equation.sides[0], *(add_hats(side, declaration.params) for side in equation.sides[1:])
        )
        for equation in build_estimate_equations(declaration, solved)
    ]
    sides = sp.Tuple(*(side for equation in equations for side in equation.sides))
    yield build_step(reason, *equations, unsolved=unsolved)
    if definitions := tuple(
        equation
        for equation in build_notation_definitions(declaration)
        if sides.has(equation.sides[0])
    ):
        yield build_step("where {definitions}.", definitions=definitions)


def _build_information_steps(declaration: Declaration) -> Iterator[Step]:
    try:
        matrix, condition = derive_fisher_information(declaration)
    except ModelError:
        yield build_step(
            "There is no Fisher information, since the support depends on a parameter."
        )
        return
    matrix = matrix.applyfunc(lambda entry: normalize_factor_signs(declaration, entry))
    equation = build_equation(declaration.create_fresh_symbol("F"), unwrap_scalar(matrix))
    yield build_step("The Fisher information is", equation)
    yield from build_condition_steps(condition)
