"""Random formulas, to test the printer and line breaking beyond the catalogue's expressions."""

import sympy as sp

SYMBOLS = sp.symbols("a b k m w", positive=True)


def generate_formula(rng, depth, functions=(sp.exp, sp.sqrt)):
    """Return a formula in `SYMBOLS` and `functions`, with at most `depth` levels of nesting."""
    if depth == 0:
        number = sp.Rational(rng.choice((-7, -1, 2, 3)), rng.choice((1, 1, 2, 5)))
        return rng.choice((*SYMBOLS, *SYMBOLS, number))

    def generate_operand():
        return generate_formula(rng, rng.randrange(max(depth - 2, 0), depth), functions)

    builders = (
        lambda: generate_operand() + generate_operand() - generate_operand(),
        lambda: generate_operand() + generate_operand(),
        lambda: generate_operand() * generate_operand(),
        lambda: generate_operand() * generate_operand() / (generate_operand() or 1),
        lambda: (
            (generate_operand() or 1)
            ** rng.choice((2, -2, -sp.S.Half, -SYMBOLS[2], SYMBOLS[0] - 1))
        ),
        lambda: rng.choice(functions)(generate_operand() + SYMBOLS[3]),
    )
    return rng.choice(builders)()
