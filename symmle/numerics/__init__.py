"""Numerical methods that depend on neither SymPy nor statistics."""

import symmle.sources  # noqa: F401  (it must run before this layer loads)
