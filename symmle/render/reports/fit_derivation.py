"""The derivation of a fit: the model's derivation, followed by its values for the data."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import sympy as sp

from symmle.algebra.reductions import SampleMaximum, SampleMinimum, Total
from symmle.compiler.kernels.builder import KernelBuilder
from symmle.declaration.declaration import Declaration
from symmle.render.derivation import Derivation, build_derivation
from symmle.render.reports.fit_tables import (
    build_estimate_table,
    iterate_fit_notes,
    iterate_fit_properties,
)
from symmle.runtime.data.arguments import WeightType
from symmle.runtime.data.observations import Observations
from symmle.runtime.inference.fit_record import FitRecord
from symmle.runtime.kernel import Kernel
from symmle.runtime.result import Result
from symmle.steps import Equation, Hat, Section, Step, Table, build_equation, build_step
from symmle.theory.methods import METHODS
from symmle.theory.notation import add_hats, format_expression
from symmle.theory.steps.solution import format_clipped
from symmle.theory.sufficiency import find_sufficient_statistics

_MAX_COVARIANCE_SIZE = 4
"""The covariance matrix of more parameters is too wide for the line, and is omitted."""
_MIN_CORRELATION = 1e-10
"""A smaller correlation is rounding error, and its covariance is printed as 0."""
_MAX_PRINTED_INTEGER = 1e15
"""Larger doubles are integers mostly because of rounding, so they are printed as floats."""


def build_fit_derivation(fit: Result, declaration: Declaration) -> Derivation:
    """Return the derivation of `fit.method` for `declaration`, and a section of fitted values."""
    derivation = build_derivation(declaration, [fit.method] if fit.method in METHODS else [])
    section = Section("The numbers", tuple(_build_result_steps(fit, declaration)))
    return replace(derivation, sections=(*derivation.sections, section))


def _build_result_steps(fit: Result, declaration: Declaration) -> Iterator[Step]:
    record, observations = fit.record, fit.record.observations
    is_batched = bool(observations.shape)
    is_complete = not (observations.is_censored or observations.is_left_truncated)
    if not is_complete:
        yield from _build_incomplete_data_steps(declaration, observations)
    elif not is_batched and declaration.variables:
        size = build_equation(declaration.sample_size, _convert_to_sympy(fit.n))
        yield build_step("These data have", size, *_evaluate_statistics(record, declaration))
    if not is_batched and declaration.params:
        yield _build_estimate_step(record, declaration, is_complete)
        yield from _build_covariance_steps(record, declaration)
    yield build_step("In summary:", *_build_summary_tables(fit, declaration))
    yield from (build_step("{note}", note=note) for note in iterate_fit_notes(fit))


def _build_estimate_step(record: FitRecord, declaration: Declaration, is_complete: bool) -> Step:
    """Return the step with each estimate, after its closed form if that applies to the data."""
    closed_form: Mapping[sp.Symbol, sp.Expr] = {}
    if is_complete and record.method in METHODS:
        closed_form = METHODS[record.method].derive_solution(declaration).closed_form
    equations = []
    for param, value in zip(declaration.params, record.params[:, 0], strict=True):
        sides = [Hat(param), _convert_to_sympy(value)]
        if param in closed_form and not (formula := closed_form[param]).is_Integer:
            format_formula = format_clipped if formula.is_Piecewise else format_expression
            sides.insert(1, add_hats(format_formula(declaration, formula), declaration.params))
        equations.append(build_equation(*sides))
    is_solved = len(closed_form) == len(declaration.params)
    reason = "The formulas give" if is_solved else "A numerical solution gives"
    return build_step(reason, *equations)


def _build_covariance_steps(record: FitRecord, declaration: Declaration) -> Iterator[Step]:
    """Yield a step with the covariance matrix, if it is finite, small and not a scalar."""
    cov, stderr = record.cov[..., 0], record.stderr[:, 0]
    cov = np.where(abs(cov) < _MIN_CORRELATION * np.outer(stderr, stderr), 0.0, cov)
    if not (np.isfinite(cov).all() and 1 < len(cov) <= _MAX_COVARIANCE_SIZE):
        return
    is_observed = record.method == "mle" and not record.kernels.plan.has_kinks
    information = f"{'observed' if is_observed else 'expected'} information"
    subject = f"The inverse of the {information}"
    if record.observations.weight_type == WeightType.SAMPLING:
        subject = f"The sandwich of the {information} and the weighted scores"
    matrix = sp.ImmutableMatrix(cov).applyfunc(_convert_to_sympy)
    yield build_step(
        f"{subject} there estimates their covariance. The standard errors are the square"
        " roots of its diagonal.",
        build_equation(declaration.create_fresh_symbol("V"), matrix),
    )


def _build_summary_tables(fit: Result, declaration: Declaration) -> Iterator[Table]:
    if estimates := build_estimate_table(fit):
        header, *rows = map(tuple, estimates)
        if not fit.record.observations.shape:  # Typeset the parameters' names as symbols.
            rows = [(param, *row[1:]) for param, row in zip(declaration.params, rows, strict=True)]
        yield Table(header, tuple(rows))
    yield Table(("of the fit", "value"), tuple(iterate_fit_properties(fit, declaration)))


def _build_incomplete_data_steps(
    declaration: Declaration, observations: Observations
) -> Iterator[Step]:
    """Yield the steps that explain how censoring and left truncation change the likelihood."""
    survival, (x,) = sp.Function(declaration.create_fresh_symbol("S").name), declaration.variables
    upper, entry = declaration.create_fresh_symbol("u"), declaration.create_fresh_symbol("t")
    yield build_step(
        "The formulas above are for complete data. Here the likelihood also holds {S}, the"
        " probability of exceeding {x}.",
        S=survival(x),
        x=x,
    )
    if observations.is_censored:
        yield build_step(
            "An observation that is only known to exceed {x} gives the factor {S} in place of its"
            " density, and one that lies above {x} and not above {u} gives {mass}.",
            x=x,
            u=upper,
            S=survival(x),
            mass=survival(x) - survival(upper),
        )
    if observations.is_left_truncated:
        yield build_step(
            "The factor of one that could only be seen above {t} is divided by {S}.",
            t=entry,
            S=survival(entry),
        )


def _evaluate_statistics(record: FitRecord, declaration: Declaration) -> Iterator[Equation]:
    """Yield the value of each sum, minimum and maximum in the sufficient statistics."""
    reductions = [
        reduction
        for statistic in find_sufficient_statistics(declaration) or ()
        for reduction in sp.ordered(statistic.atoms(Total, SampleMinimum, SampleMaximum))
    ]
    if not reductions:
        return
    builder = KernelBuilder(declaration, "statistics", Kernel, "The operands of the reductions.")
    operands = [reduction.args[0] for reduction in reductions]
    builder.add_formula("features", declaration.data_symbols, operands)
    with np.errstate(all="ignore"):
        ((_, dataset),) = record.iterate_datasets()
        table = dataset.table
        columns = (np.asarray(column, float) for column in table.columns)
        features = builder.load_kernel().features(*columns)
    for reduction, values in zip(reductions, features, strict=True):
        if isinstance(reduction, Total):
            value = np.sum(values * table.weights_or_ones)
        else:
            value = np.min(values) if isinstance(reduction, SampleMinimum) else np.max(values)
        formula = format_expression(declaration, reduction)
        if formula.has(declaration.sample_size):  # The sum is formatted as n times a mean.
            formula, value = formula / declaration.sample_size, value / table.n
        yield build_equation(formula, _convert_to_sympy(value))


def _convert_to_sympy(value: float) -> sp.Expr:
    """Return `value` as an exact integer, or else as a float of six digits."""
    is_integer = float(value).is_integer() and abs(value) < _MAX_PRINTED_INTEGER
    return sp.Integer(int(value)) if is_integer else sp.Float(f"{value:.6g}", 6)
