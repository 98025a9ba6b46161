"""Limits of expressions, at removable singularities and at the upper bound of a domain."""
