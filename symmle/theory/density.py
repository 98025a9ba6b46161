"""The log-density of one observation."""

from functools import lru_cache

import sympy as sp

from symmle.algebra.simplification.logarithms import expand_log
from symmle.declaration.declaration import Declaration


@lru_cache(maxsize=256)
def derive_log_density(declaration: Declaration) -> sp.Expr:
    """Return the log-density inside the support, with logarithms of products expanded."""
    return expand_log(declaration.density, declaration.region)
