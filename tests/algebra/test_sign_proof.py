"""A proved sign holds everywhere in the region."""

import random

import pytest
import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.numeric import evaluate_at_point
from symmle.algebra.region import Region
from symmle.algebra.sign_proof import SignProver

a, p, x, y = sp.symbols("a p x y", real=True)
DOMAINS = (
    (a, Domain(sp.S.Zero)),
    (p, Domain(sp.S.Zero, sp.S.One)),
    (x, Domain(a)),
    (y, Domain()),
)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (x - a, 1),
        (p**2 - p, -1),
        (x**2 - 2 * x * y + y**2, 1),
        (sp.exp(-a * x) - 1, -1),
        (sp.log(1 - p**a), -1),
        (
            1
            - sp.Piecewise((1, sp.Eq(y, 0)), (0, True))
            - sp.Piecewise((p, sp.Eq(y, 1)), (0, True)),
            1,
        ),
        (y, None),
        (x - sp.Rational(1, 10**30), None),
        ((y - 1000) ** 2 - sp.Rational(1, 10**9), None),
        (sp.sqrt(y), None),
    ],
)
def test_prove_sign(expression, expected):
    assert SignProver(DOMAINS).prove_sign(expression) == expected


def generate_expression(rng, depth):
    if not depth:
        return rng.choice([a, p, x, y, sp.S.One, sp.S.Half])
    left, right = (generate_expression(rng, rng.randrange(depth)) for _ in range(2))
    return rng.choice(
        [
            left + right,
            left - right,
            left * right,
            left / (1 + right**2),
            sp.exp(-left),
            sp.log(1 + left),
            p**left,
        ]
    )


def test_proved_sign_agrees_with_evaluation():
    rng, points, proof_count = random.Random(0), Region(DOMAINS).points, 0
    for _ in range(100):
        expression = generate_expression(rng, 3)
        if sign := SignProver(DOMAINS).prove_sign(expression):
            proof_count += 1
            assert not any(sign * evaluate_at_point(expression, point) < -1e-20 for point in points)
    assert proof_count > 20
