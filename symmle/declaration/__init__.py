"""The front end: formulas, domains, priors and model files, converted to a `Declaration`."""

import symmle.sources  # noqa: F401  (it must run before this layer loads)
