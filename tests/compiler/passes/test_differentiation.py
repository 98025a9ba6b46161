"""Differentiation against SymPy's derivatives."""

from dataclasses import replace

import pytest

from symmle.algebra import primitives as f
from symmle.algebra.reductions import Total
from symmle.compiler.passes.differentiation import (
    Differentiator,
    NotDifferentiableError,
    add_derivatives,
)
from symmle.compiler.passes.reduction_lowering import lower_reductions
from tests.compiler.ir_evaluation import (
    DATA,
    POINT,
    SUMMANDS,
    a,
    b,
    build_sample_function,
    compute_reference,
    evaluate_expression,
    rewrite_in_sympy,
    run_sample_function,
    x,
)


def differentiate_output(output, **fields):
    function = replace(build_sample_function(output, needs_derivatives=True), **fields)
    return add_derivatives(lower_reductions(function))


@pytest.mark.parametrize("name", SUMMANDS)
def test_scalar_derivative_matches_sympy(name):
    expression, point = SUMMANDS[name], POINT | {x: DATA[3]}
    for variable in a, b:
        actual = evaluate_expression(
            Differentiator().differentiate_expression(expression, variable), point
        )
        expected = rewrite_in_sympy(expression).diff(variable).xreplace(point)
        assert float(actual) == pytest.approx(float(expected), rel=1e-14)


@pytest.mark.parametrize("name", SUMMANDS)
def test_gradient_and_hessian_match_sympy(name):
    output = Total(SUMMANDS[name])
    function = differentiate_output(output)
    values, derivatives = run_sample_function(function), function.derivatives
    actual = [derivatives.value, *derivatives.gradient, *sum(derivatives.hessian, ())]
    variables = [(), (a,), (b,), (a, a), (a, b), (b, a), (b, b)]
    expected = [compute_reference(output, *entry) for entry in variables]
    assert [float(values[symbol]) for symbol in actual] == pytest.approx(expected, rel=1e-13)
    for i, magnitude in enumerate(derivatives.magnitudes):
        assert float(values[magnitude]) >= abs(float(values[derivatives.hessian[i][i]])) - 1e-13


def test_weibull_hessian_needs_three_parameter_dependent_sums():
    # They are the sums of u^j·exp(b·u) for j = 0, 1, 2.
    function = differentiate_output(Total(SUMMANDS["weibull"]))
    summands = [summand for _, summand in function.reductions]
    assert sum(not term.free_symbols <= function.static_arrays for term in summands) == 3


def test_derivative_in_integer_parameter_is_zero():
    output = Total(f.log_gammainc(a, b * x))
    first, second = build_sample_function(output).parameters
    function = differentiate_output(output, parameters=(first._replace(is_integer=True), second))
    definitions = {target: value for target, value, _ in function.epilogue}
    assert definitions[function.derivatives.gradient[0]] == 0
    assert definitions[function.derivatives.gradient[1]] != 0


def test_missing_closed_form_leaves_no_derivatives():
    expression = f.log_gammainc(a, b * x)
    with pytest.raises(NotDifferentiableError, match="log_gammainc"):
        Differentiator().differentiate_expression(expression, a)
    assert differentiate_output(Total(expression)).derivatives is None
