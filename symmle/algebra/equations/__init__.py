"""Closed-form solutions of equations: roots, inverse functions and elimination of unknowns."""
