"""Symbolic algorithms on SymPy expressions, independent of any statistical model."""

import symmle.sources  # noqa: F401  (it must run before this layer loads)
