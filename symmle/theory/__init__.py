"""What follows from a declaration: likelihood, information, estimators and sampling theory."""

import symmle.sources  # noqa: F401  (it must run before this layer loads)
