"""Domain constants and helpers that the declaration tests share."""

from symmle.algebra.numeric import evaluate_at_point
from symmle.declaration.build import declare_density

POSITIVE, REAL, UNIT, COUNTS = "(0, oo)", "(-oo, oo)", "(0, 1)", "{0..oo}"


def declare_model(formula, params, support=POSITIVE, constructor=declare_density, **arguments):
    """Return a declaration. A string `params` lists the names of positive parameters."""
    params = dict.fromkeys(params.split(), POSITIVE) if isinstance(params, str) else params
    return constructor(formula, support=support, params=params, **arguments)


def evaluate_expression(expression, **values):
    """Return `expression` as a float, with `values` for its symbols by name."""
    return float(
        evaluate_at_point(
            expression, {symbol: values[symbol.name] for symbol in expression.free_symbols}
        )
    )
