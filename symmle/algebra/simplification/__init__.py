"""Rewrites of an expression into an equal form: factored, expanded, grouped or shorter."""
