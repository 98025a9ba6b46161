"""Formulas, as text or as SymPy expressions. The entry points are in `parser`."""
