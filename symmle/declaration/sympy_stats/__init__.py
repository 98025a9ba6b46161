"""Models from the random variables of sympy.stats. The entry point is in `random_variables`."""
