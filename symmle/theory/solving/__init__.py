"""Symbolic solution of estimating equations: roots, domain constraints and non-smooth cases."""
