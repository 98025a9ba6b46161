"""Means of the log-density's derivatives: the Fisher information and higher-order tensors."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import combinations, combinations_with_replacement, product

import sympy as sp

from symmle.algebra.conditions import simplify_conjunction
from symmle.algebra.integrals.verification import is_odd_integrand
from symmle.algebra.limits.singularities import fill_singularities
from symmle.algebra.reductions import ExpectedValue, Total
from symmle.algebra.simplification.closed_forms import simplify_closed_form
from symmle.algebra.simplification.factoring import count_nodes, factor_expression
from symmle.algebra.work_limit import call_with_work_limit
from symmle.declaration.declaration import Declaration
from symmle.declaration.defective import compute_mass_at_infinity, map_cases
from symmle.errors import ModelError
from symmle.theory.boundaries import check_regularity, derive_boundary_condition
from symmle.theory.density import derive_log_density
from symmle.theory.expectation import (
    Expectation,
    build_unevaluated_mean,
    expand_expected_values,
    find_closed_form_mean,
)
from symmle.theory.regularity import analyze_regularity

Index = tuple[int, ...]
Tensor = dict[Index, sp.Expr]

_SIMPLIFICATION_WORK_LIMIT = 2_000_000
"""Simplification is optional, so it is abandoned after this many calls."""
_MAX_CUMULANT_NODES = 120
"""Bias cumulants are numerous, so only the small ones are simplified."""
_MAX_SIMPLIFIED_NODES = 1500
"""A larger result is too slow to simplify."""


@lru_cache(maxsize=256)
def derive_fisher_information(declaration: Declaration) -> Expectation:
    """Return the covariance matrix of one observation's score, and the condition for it to exist.

    Raises ModelError if it exists for no parameter values.
    """
    check_regularity(declaration)
    derive_entry = (
        _derive_defective_information_entry if declaration.defective else _derive_information_entry
    )
    entries, condition = _collect_tensor(
        declaration,
        {ij: derive_entry(declaration, ij) for ij in _list_sorted_indices(declaration, 2)},
        "the Fisher information",
    )
    param_count = len(declaration.params)
    matrix = sp.ImmutableMatrix(
        param_count, param_count, lambda i, j: entries[min(i, j), max(i, j)]
    )
    return Expectation(matrix, condition)


@lru_cache(maxsize=256)
def derive_fourth_derivative_means(declaration: Declaration) -> tuple[Tensor, sp.Basic]:
    """Return G = E[-∂⁴ log f] by sorted index, and the condition for it to exist."""
    _check_smooth(declaration)
    means = {
        index: _find_derivative_mean(declaration, index)
        or _build_numeric_mean(declaration, -_differentiate_log_density(declaration, index), 4)
        for index in _list_sorted_indices(declaration, 4)
    }
    return _collect_tensor(declaration, means, "the mean fourth derivative")


@lru_cache(maxsize=256)
def derive_bias_cumulants(declaration: Declaration) -> tuple[Tensor, sp.Basic]:
    """Return E[l_jkl]/2 + E[l_jk l_l] for each (j, k, l), and the condition for them to exist."""
    _check_smooth(declaration)
    indices = product(range(len(declaration.params)), repeat=3)
    means: dict[Index, Expectation] = {
        (j, k, m): _derive_bias_cumulant(declaration, (min(j, k), max(j, k)), m)
        for j, k, m in indices
    }
    return _collect_tensor(declaration, means, "the first-order bias")


@lru_cache(maxsize=256)
def derive_first_order_bias(declaration: Declaration) -> dict[sp.Symbol, sp.Expr]:
    """Return the Cox-Snell bias, Σ K_sj K_kl (E[l_jkl]/2 + E[l_jk l_l]), for the whole sample."""
    return _contract_bias(
        declaration,
        derive_fisher_information(declaration).value,
        derive_bias_cumulants(declaration)[0],
    )


@lru_cache(maxsize=256)
def fill_bias_singularities(declaration: Declaration) -> dict[sp.Symbol, sp.Expr]:
    """Return the first-order bias, with a case for each removable singularity of its means.

    The means' limits are taken before the contraction, whose result may be very large.
    """

    def fill_mean(mean: sp.Expr) -> sp.Expr:
        return fill_singularities(
            expand_expected_values(declaration, mean), declaration.parameter_region
        )

    biases, information = (
        derive_first_order_bias(declaration),
        derive_fisher_information(declaration).value.applyfunc(fill_mean),
    )
    cumulants = {
        index: fill_mean(mean) for index, mean in derive_bias_cumulants(declaration)[0].items()
    }
    equalities = sp.Tuple(*information, *cumulants.values()).atoms(sp.Eq)
    cases = []
    for equality in sp.ordered(
        equality
        for equality in equalities
        if equality.lhs in declaration.params and not equality.has(*declaration.data_symbols)
    ):
        limits = {index: mean.subs(*equality.args) for index, mean in cumulants.items()}
        with suppress(ModelError):  # The information is singular there.
            cases.append(
                (_contract_bias(declaration, information.subs(*equality.args), limits), equality)
            )
    return {
        param: sp.Piecewise(*((limit[param], equality) for limit, equality in cases), (bias, True))
        for param, bias in biases.items()
    }


def _contract_bias(
    declaration: Declaration, information: sp.Matrix, cumulants: Tensor
) -> dict[sp.Symbol, sp.Expr]:
    n, indices = declaration.sample_size, range(len(declaration.params))

    def compute_sample_average(mean: sp.Expr) -> sp.Expr:
        return sum_observation_term(declaration, mean) / n

    inverse = _invert_information(information.applyfunc(compute_sample_average))
    contracted = [
        factor_expression(
            sum(
                inverse[km] * compute_sample_average(cumulants[j, *km])
                for km in product(indices, repeat=2)
            )
        )
        for j in indices
    ]
    biases = (sum(inverse[s, j] * contracted[j] for j in indices) for s in indices)
    return {
        p: _simplify_if_small(declaration, bias) / n
        for p, bias in zip(declaration.params, biases, strict=True)
    }


def sum_observation_term(
    declaration: Declaration, term: sp.Expr, is_observed: bool = False
) -> sp.Expr:
    """Return the sum of `term` over the sample, with constant factors outside the sum.

    `term` is a mean, which varies only with the known values, unless `is_observed`.
    """
    varying = declaration.data_symbols if is_observed else declaration.known
    if term.free_symbols.isdisjoint(varying):
        return declaration.sample_size * term
    constant_factor, varying_factor = term.as_independent(*varying, as_Add=False)
    return constant_factor * Total(varying_factor)


@lru_cache(maxsize=4096)
def _differentiate_log_density(declaration: Declaration, index: Index) -> sp.Expr:
    """Return the log-density's derivative in the parameters `index`, away from its kinks."""
    if not index:
        return derive_log_density(declaration)
    derivative = _differentiate_log_density(declaration, index[:-1]).diff(
        declaration.params[index[-1]]
    )
    return derivative.xreplace(dict.fromkeys(derivative.atoms(sp.DiracDelta), sp.S.Zero))


@lru_cache(maxsize=1024)
def _derive_information_entry(declaration: Declaration, pair: Index) -> Expectation:
    """Return the entry `pair` of the Fisher information.

    The second derivative more often has a closed-form mean, and the product of scores is better
    conditioned for quadrature.
    """
    score_product = _differentiate_log_density(declaration, pair[:1]) * _differentiate_log_density(
        declaration, pair[1:]
    )
    if any(declaration.params[i] in analyze_regularity(declaration).nonsmooth_params for i in pair):
        return find_closed_form_mean(declaration, score_product, False) or _build_numeric_mean(
            declaration, score_product, 2
        )
    return _find_derivative_mean(declaration, pair) or _build_numeric_mean(
        declaration, score_product, 2
    )


def _derive_defective_information_entry(declaration: Declaration, pair: Index) -> Expectation:
    """Return the entry `pair`, including the outcome X = ∞, of probability q and score ∇q/q."""
    mass_at_infinity, (first, second) = (
        compute_mass_at_infinity(declaration),
        (declaration.params[i] for i in pair),
    )
    if mass_at_infinity.has(sp.Integral, sp.Sum):
        raise ModelError(
            "the Fisher information needs a closed form for the probability at infinity, and "
            "none was found"
        )
    curvature = (
        None
        if analyze_regularity(declaration).nonsmooth_params
        else _find_derivative_mean(declaration, pair)
    )
    score_product = _differentiate_log_density(declaration, pair[:1]) * _differentiate_log_density(
        declaration, pair[1:]
    )
    mean = curvature or _build_numeric_mean(declaration, score_product, 2)

    def add_mass_at_infinity(q: sp.Expr) -> sp.Expr:
        finite_part = mean.value.xreplace({mass_at_infinity: q})
        if q == 0:
            return finite_part
        # ∫ f l′l′ = -∫ f l″ + ∫ f″, and the last is -q″.
        correction = q.diff(first, second) if curvature else 0
        return _simplify_if_small(
            declaration, finite_part - correction + q.diff(first) * q.diff(second) / q
        )

    return mean._replace(value=map_cases(add_mass_at_infinity, mass_at_infinity))


@lru_cache(maxsize=1024)
def _derive_bias_cumulant(declaration: Declaration, pair: Index, last_index: int) -> Expectation:
    """Return one bias cumulant. E[l_jk l_l] = ∂E[l_jk]/∂θ_l - E[l_jkl] saves an integral."""
    triple, information = (
        tuple(sorted((*pair, last_index))),
        _derive_information_entry(declaration, pair),
    )
    third_derivative_mean = (
        None if information.value.has(ExpectedValue) else _find_derivative_mean(declaration, triple)
    )
    if third_derivative_mean is None:
        products = _differentiate_log_density(declaration, pair) * _differentiate_log_density(
            declaration, (last_index,)
        )
        return _build_numeric_mean(
            declaration, _differentiate_log_density(declaration, triple) / 2 + products, 3
        )
    value = third_derivative_mean.value / 2 - information.value.diff(declaration.params[last_index])
    value = (
        simplify_closed_form(value, declaration.parameter_region)
        if count_nodes(value) < _MAX_CUMULANT_NODES
        else value
    )
    return Expectation(value, third_derivative_mean.condition & information.condition)


def _find_derivative_mean(declaration: Declaration, index: Index) -> Expectation | None:
    """Return E[-∂ log f] in the parameters `index`, or None if no closed form is found.

    The search is skipped if no information entry in those parameters has a closed form.
    """
    information_entries = (
        _derive_information_entry(declaration, pair) for pair in combinations(index, 2)
    )
    if len(index) > 2 and all(entry.value.has(ExpectedValue) for entry in information_entries):
        return None
    return find_closed_form_mean(
        declaration, -_differentiate_log_density(declaration, index), False
    )


def _build_numeric_mean(declaration: Declaration, expression: sp.Expr, order: int) -> Expectation:
    """Return the unevaluated mean of `expression`, a term of `order` derivatives, or 0 if odd."""
    is_odd = len(declaration.variables) == 1 and is_odd_integrand(
        expression * declaration.density,
        *declaration.variables_with_supports[0],
        declaration.parameter_region,
    )
    return Expectation(
        sp.S.Zero if is_odd else build_unevaluated_mean(declaration, expression),
        derive_boundary_condition(declaration, order),
    )


def _collect_tensor(
    declaration: Declaration, means: dict[Index, Expectation], description: str
) -> tuple[Tensor, sp.Basic]:
    """Return the values of `means` and their joint condition. Raise ModelError if one diverges."""
    for index, mean in means.items():
        if mean.condition == sp.false:
            params = ", ".join(str(declaration.params[i]) for i in sorted(set(index)))
            raise ModelError(f"{description} does not exist: its term in {params} diverges")
    condition = simplify_conjunction(
        (mean.condition for mean in means.values()), declaration.parameter_region
    )
    return {index: mean.value for index, mean in means.items()}, condition


def _check_smooth(declaration: Declaration) -> None:
    check_regularity(declaration)
    if nonsmooth_params := analyze_regularity(declaration).nonsmooth_params:
        raise ModelError(
            f"the log-density has no higher derivatives at its kink in {nonsmooth_params[0]}"
        )


def _list_sorted_indices(declaration: Declaration, order: int) -> Iterable[Index]:
    return combinations_with_replacement(range(len(declaration.params)), order)


def _simplify_if_small(declaration: Declaration, value: sp.Expr) -> sp.Expr:
    if (
        value.has(ExpectedValue, Total, sp.Integral, sp.Sum)
        or count_nodes(value) > _MAX_SIMPLIFIED_NODES
    ):
        return value
    simplified = call_with_work_limit(
        simplify_closed_form,
        value,
        declaration.parameter_region,
        work_limit=_SIMPLIFICATION_WORK_LIMIT,
    )
    return value if simplified is None else simplified


def _invert_information(information: sp.Matrix) -> sp.Matrix:
    """Return the inverse by the sweep operator. SymPy's inverse is slow in its tests for zero."""
    swept = information
    for p in range(information.rows):
        if swept[p, p] == 0:
            raise ModelError(
                "the Fisher information is singular: the parameters are not identifiable"
            )
        pivot_column = [-1 if i == p else swept[i, p] for i in range(swept.rows)]
        swept = sp.Matrix(
            [
                [
                    factor_expression(
                        (0 if p in (i, j) else swept[i, j])
                        - pivot_column[i] * pivot_column[j] / swept[p, p]
                    )
                    for j in range(swept.cols)
                ]
                for i in range(swept.rows)
            ]
        )
    return -swept
