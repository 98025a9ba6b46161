"""The compiler from a declaration to a solver plan and numeric kernels."""

import symmle.sources  # noqa: F401  (it must run before this layer loads)
