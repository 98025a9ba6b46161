"""Small synthetic samples, on which symbolic results are checked numerically."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from symmle.algebra.numeric import Point, evaluate_at_point, mp
from symmle.algebra.reductions import Median, Reduction, SampleMaximum, SampleMinimum, Total
from symmle.algebra.region import Region
from symmle.algebra.work_limit import mark_uncounted
from symmle.declaration.declaration import Declaration

_SAMPLE_COUNT = 5
"""Each sample has different parameter values, and is evaluated in slow multiprecision."""
_ROW_COUNT = 11
"""Odd, so that the median is one of the observations."""
_REDUCERS: dict[type, Callable[[list[Any]], Any]] = {
    Total: mp.fsum,
    SampleMinimum: min,
    SampleMaximum: max,
    Median: lambda values: sorted(values)[len(values) // 2],
}


@dataclass(frozen=True)
class SyntheticSample:
    """Parameter values and observations. Calling it evaluates an expression on them."""

    point: Point
    """The parameters and the sample size."""
    rows: tuple[Point, ...]
    _reduction_cache: dict[object, Any] = field(default_factory=dict)

    @mark_uncounted
    def __call__(self, expression: sp.Basic, row: Point | None = None) -> Any:
        """Return the value of `expression`, with the data outside reductions taken from `row`.

        The value is NaN if it is undefined or would need quadrature.
        """
        placeholders = {
            part: _get_placeholder(k)
            for k, part in enumerate(_find_outermost_reductions(expression))
        }
        values = {
            placeholder: self._evaluate_reduction(part)
            for part, placeholder in placeholders.items()
        }
        scalar_expression, point = (
            expression.xreplace(placeholders),
            self.point | (row or {}) | values,
        )
        symbols = scalar_expression.free_symbols
        return evaluate_at_point(
            scalar_expression, {symbol: point[symbol] for symbol in point if symbol in symbols}
        )

    def substitute_params(self, values: dict[sp.Symbol, sp.Expr]) -> "SyntheticSample":
        """Return a copy with each parameter in `values` set, in order, to that expression."""
        sample = self
        for symbol, value in values.items():
            sample = replace(sample, point=sample.point | {symbol: sample(value)})
        return sample

    def _evaluate_reduction(self, reduction: sp.Expr) -> Any:
        if reduction.func not in _REDUCERS:
            return mp.nan
        symbols = reduction.free_symbols
        key = reduction, *(value for symbol, value in self.point.items() if symbol in symbols)
        if key not in self._reduction_cache:
            terms = [self(reduction.args[0], row) for row in self.rows]
            self._reduction_cache[key] = _REDUCERS[reduction.func](terms)
        return self._reduction_cache[key]


@lru_cache(maxsize=256)
def generate_synthetic_samples(declaration: Declaration) -> tuple[SyntheticSample, ...]:
    """Return samples at several parameter values, each with rows from the support there."""
    samples = []
    for k, point in enumerate(declaration.parameter_region.points[:_SAMPLE_COUNT]):
        params = {param: point[param] for param in declaration.params}
        param_values = {param: sp.sympify(value) for param, value in params.items()}
        domains = zip(
            declaration.known + declaration.variables,
            declaration.known_domains + declaration.supports,
            strict=True,
        )
        rows = Region(
            tuple((x, domain.substitute_symbols(param_values)) for x, domain in domains)
        ).points[2 * k :]
        if len(rows) >= _ROW_COUNT:
            samples.append(
                SyntheticSample(params | {declaration.sample_size: _ROW_COUNT}, rows[:_ROW_COUNT])
            )
    return tuple(samples)


def estimate_sample_sign(declaration: Declaration, expression: sp.Expr) -> int | None:
    """Return the sign, 1 or -1, that `expression` has on all synthetic samples, or None."""
    if not expression.free_symbols <= {
        *declaration.params,
        *declaration.data_symbols,
        declaration.sample_size,
    } or expression.atoms(AppliedUndef):
        return None
    values = [
        sample(expression, sample.rows[0]) for sample in generate_synthetic_samples(declaration)
    ]
    signs = {1 if value > 0 else -1 for value in values if value > 0 or value < 0}
    return signs.pop() if len(signs) == 1 else None


@lru_cache(maxsize=256)
def _get_placeholder(index: int) -> sp.Symbol:
    return sp.Dummy(f"reduction{index}", real=True)


def _find_outermost_reductions(expression: sp.Basic) -> list[sp.Expr]:
    if isinstance(expression, Reduction):
        return [expression]
    return list(
        dict.fromkeys(r for part in expression.args for r in _find_outermost_reductions(part))
    )
