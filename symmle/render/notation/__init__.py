"""Printing of SymPy expressions as TeX and Unicode text, in textbook notation."""
