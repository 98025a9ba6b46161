"""Minimisation: Newton's method, termination, multistart and constraints."""
