"""Transformations of expressions and of the kernel IR."""
