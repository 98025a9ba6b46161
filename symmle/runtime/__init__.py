"""The numeric side of a fit. It imports no SymPy, and is copied into exported modules."""

import symmle.sources  # noqa: F401  (it must run before this layer loads)
