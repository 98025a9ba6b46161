import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from symmle.algebra.domain import Domain
from symmle.algebra.equations.elimination import eliminate_unknowns, substitute_solutions
from symmle.algebra.region import Region
from symmle.algebra.simplification.factoring import factor_expression

n = sp.Symbol("n", positive=True, integer=True)
c, S1, S2, mu = sp.symbols("c S1 S2 mu", real=True)
k, lam, sigma = sp.symbols("k lam sigma", positive=True)
POSITIVE = Domain(sp.S.Zero)
REGION = Region(((mu, Domain()), (k, POSITIVE), (lam, POSITIVE), (sigma, POSITIVE)))
NORMAL = n * sp.log(sigma) + (S2 - 2 * (mu - c) * S1 + n * (mu - c) ** 2) / (2 * sigma**2)


def test_centring_constant_cancels_from_scale():
    solutions = eliminate_unknowns(NORMAL, [sigma, mu], REGION)
    assert solutions[mu] == c + S1 / n
    assert not solutions[sigma].has(c, mu)
    assert sp.expand(solutions[sigma] ** 2) == S2 / n - S1**2 / n**2


def test_centred_difference_is_not_expanded():
    value = sp.lambdify((mu, c, n, S1, S2), eliminate_unknowns(NORMAL, [sigma], REGION)[sigma])
    assert value(1e12 + 1, 1e12, 4, 4.0, 40.0) == pytest.approx(3)


def test_scale_is_computed_in_log_space():
    objective = n * k * sp.log(lam) + sp.exp(k * (c - sp.log(lam))) * S2
    value = sp.lambdify((c, k, n, S2), eliminate_unknowns(objective, [lam], REGION)[lam])
    assert value(600.0, 50.0, 3, 3.0) == pytest.approx(float(sp.exp(600)))


@pytest.mark.parametrize("total", [1e-12, 1.0, 1e12])
def test_quadratic_root_has_no_cancellation(total):
    objective = n * sp.log(1 + k) - 2 * n * sp.log(k) + k * S1
    actual = sp.lambdify((n, S1), eliminate_unknowns(objective, [k], REGION)[k], "math")(1, total)
    mean = sp.Float(total, 60)
    expected = (1 - mean + sp.sqrt((mean - 1) ** 2 + 8 * mean)) / (2 * mean)
    assert actual == pytest.approx(float(expected), rel=1e-14, abs=0)


@pytest.mark.parametrize("direction", [0.3, 2.0, 4.0, 6.0])
def test_angle_is_minimum_within_its_domain(direction):
    region = Region(((mu, Domain(sp.S.Zero, 2 * sp.pi)), (k, POSITIVE)))
    objective = sp.log(sp.besseli(0, k)) - k * (sp.cos(mu - c) * S1 + sp.sin(mu - c) * S2)
    solutions = eliminate_unknowns(objective, [mu, k], region)
    point = {c: 1, S1: sp.cos(direction - 1), S2: sp.sin(direction - 1)}
    assert list(solutions) == [mu]
    assert float(solutions[mu].subs(point)) == pytest.approx(direction)


def test_multinomial_solution_has_no_removable_singularity():
    probabilities, counts = sp.symbols("p1:6", positive=True), sp.symbols("n1:6", real=True)
    domains = [Domain(sp.S.Zero, 1 - sp.Add(*probabilities[:j])) for j in range(5)]
    objective = -sum(m * sp.log(p) for m, p in zip(counts, probabilities, strict=True))
    objective -= (n - sum(counts)) * sp.log(1 - sum(probabilities))
    solutions = eliminate_unknowns(
        objective, probabilities, Region(tuple(zip(probabilities, domains, strict=True)))
    )
    assert [solutions[p] for p in probabilities] == [m / n for m in counts]


def test_large_linear_system_is_partially_solved():
    slopes = sp.symbols("b:5", real=True)
    gram = sp.Matrix(6, 6, lambda i, j: sp.Symbol(f"S{min(i, j)}{max(i, j)}", real=True))
    vector = sp.Matrix([*slopes, -1])
    objective = n * sp.log(sigma) + (vector.T * gram * vector)[0] / (2 * sigma**2)
    region = Region((*((b, Domain()) for b in slopes), (sigma, POSITIVE)))
    solutions = eliminate_unknowns(objective, [*slopes, sigma], region)
    hilbert = {gram[i, j]: sp.Rational(1, i + j + 1) for i in range(6) for j in range(6)}
    point = hilbert | {n: sp.Integer(9)} | dict.fromkeys(slopes, sp.S.Half)
    assert sigma in solutions
    assert all(
        substitute_solutions(objective.diff(u), solutions).xreplace(point) == 0 for u in solutions
    )


@pytest.mark.parametrize("objective", [-((mu - c) ** 2), mu**4 + c * mu**2 + mu, sp.Abs(mu - c)])
def test_objective_without_unique_smooth_minimum_is_not_solved(objective):
    assert eliminate_unknowns(objective, [mu], REGION) == {}


RATIONAL_EXPRESSIONS = st.recursive(
    st.sampled_from([c, S1, S2, mu, sp.sqrt(k), sp.Integer(2), sp.S.NegativeOne]),
    lambda inner: st.builds(
        lambda a, b, operation_index: (a + b, a * b, a - b, a / (b**2 + 1))[operation_index],
        inner,
        inner,
        st.integers(0, 3),
    ),
    max_leaves=10,
)


@given(RATIONAL_EXPRESSIONS)
@settings(max_examples=100, deadline=None, derandomize=True)
def test_factoring_preserves_value(expression):
    point = dict(zip((c, S1, S2, mu, k), map(sp.Integer, (3, -5, 7, 11, 169)), strict=True))
    assert factor_expression(expression).subs(point) == expression.subs(point)
