"""The joint domain of several symbols, and signs estimated at seeded sample points in it."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from symmle.algebra.domain import Domain
from symmle.algebra.numeric import Point, evaluate_at_point
from symmle.algebra.reductions import Reduction
from symmle.algebra.work_limit import cache_uncounted

_POINT_COUNT = 32
_MAX_ATTEMPT_COUNT = 2000
"""Of rejection sampling, for a region whose condition is rarely true."""
_INITIAL_LOG_SPREAD, _LOG_SPREAD_STEP, _MAX_LOG_SPREAD = 0.7, 0.15, 5.0
"""The range of log|coordinate| widens with each attempt, so the first points are moderate."""
_INTEGER_MAGNITUDE = 3
"""The typical magnitude of an integer coordinate; at 1, most would round to the same values."""
_DECADE_MARGIN = 1.5
"""The number of decades by which an additional sampling scale exceeds a constant."""
_MAX_DECADE = 100
"""Constants beyond this power of ten add no sampling scale."""
LONG_SUM_TERM_COUNT = 40
"""From this number of terms, SymPy's assumption queries on a sum are slow."""


@dataclass(frozen=True)
class Region:
    """Symbols with their domains, restricted to where `condition` is true.

    Each domain may depend on the symbols before it.
    """

    domains: tuple[tuple[sp.Symbol, Domain], ...]
    condition: sp.Basic = sp.true

    @cached_property
    def points(self) -> tuple[Point, ...]:
        """Interior sample points, in order of increasing spread."""
        return _sample_points(self, 1.0)

    def estimate_sign(self, expression: sp.Expr) -> int | None:
        """Return 1 if `expression` is never negative, -1 if never positive, else None.

        The sign is sampled, not proved; see `sign_proof`.
        """
        return _estimate_sign(self, expression)

    def draw_point(
        self, rng: random.Random, log_spread: float, scale: float
    ) -> Iterator[tuple[sp.Symbol, float]]:
        """Yield each symbol with a random value; stop early at an empty domain.

        The logarithm of a value's magnitude, or of its distance from a bound, is uniform within
        ±`log_spread`. With probability 1/2 the magnitude is multiplied by `scale`.
        """
        point: Point = {}
        for symbol, domain in self.domains:
            lower, upper = (
                float(evaluate_at_point(bound, point)) for bound in (domain.lower, domain.upper)
            )
            if not (lower < upper or (lower == upper and domain.integer)):
                return
            typical_magnitude = _INTEGER_MAGNITUDE if domain.integer else 1
            magnitude = math.exp(rng.uniform(-log_spread, log_spread)) * typical_magnitude
            magnitude *= scale if scale == 1 or rng.random() < 0.5 else 1
            if math.isfinite(lower) and math.isfinite(upper):
                value = lower + (upper - lower) * (magnitude / (magnitude + typical_magnitude))
            elif math.isfinite(lower) or math.isfinite(upper):
                value = lower + magnitude if math.isfinite(lower) else upper - magnitude
            else:
                value = rng.choice((-1, 1)) * magnitude
            if domain.integer:
                value = round(value)
                value += (value < lower) - (value > upper)
            point[symbol] = value
            yield symbol, value


@cache_uncounted(maxsize=1024)
def _sample_points(region: Region, scale: float) -> tuple[Point, ...]:
    """Return seeded points whose coordinates are of order 1 or `scale`, equally likely."""
    rng = random.Random(0)
    points: list[Point] = []
    for attempt in range(_MAX_ATTEMPT_COUNT):
        log_spread = min(_INITIAL_LOG_SPREAD + _LOG_SPREAD_STEP * attempt, _MAX_LOG_SPREAD)
        point = dict(region.draw_point(rng, log_spread, scale))
        if len(point) == len(region.domains) and evaluate_at_point(region.condition, point) == 1:
            points.append(point)
        if len(points) == _POINT_COUNT:
            break
    return tuple(points)


def _find_extreme_scales(region: Region, expression: sp.Expr) -> set[float]:
    """Return scales beyond the constants that the default points never cross, as in x - 1900."""
    bounds = [bound for _, domain in region.domains for bound in (domain.lower, domain.upper)]
    terms = [
        term
        for part in (expression, *bounds)
        for total in part.atoms(sp.Add)
        for term in total.args
    ]
    constants = (abs(term.as_coeff_Mul()[0]) for term in (*terms, *bounds))
    decades = [
        round(math.log10(value.p) - math.log10(value.q))
        for value in constants
        if value.is_Rational and value
    ]
    extreme_decades = min(decades, default=0), max(decades, default=0)
    return {
        10 ** (k + math.copysign(_DECADE_MARGIN, k))
        for k in extreme_decades
        if 1 < abs(k) < _MAX_DECADE
    }


@cache_uncounted(maxsize=4096)
def _estimate_sign(region: Region, expression: sp.Expr) -> int | None:
    is_short = len(expression.args) < LONG_SUM_TERM_COUNT
    if is_short and (expression.is_nonnegative or expression.is_nonpositive):
        return 1 if expression.is_nonnegative else -1
    symbols = {symbol for symbol, _ in region.domains}
    if not expression.free_symbols <= symbols or expression.has(Reduction):
        return None
    signs: set[int] = set()
    for scale in 1.0, *_find_extreme_scales(region, expression):
        values = (evaluate_at_point(expression, point) for point in _sample_points(region, scale))
        signs |= {1 if value > 0 else -1 for value in values if value > 0 or value < 0}
    return signs.pop() if len(signs) == 1 else None
