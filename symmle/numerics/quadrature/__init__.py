"""Numerical integration and summation.

`adaptive` has the entry points for arrays of integrals, `estimation` the one for a single integral
that may diverge, and `total_mass` a density's total with a bound on rounding error. All three use
one adaptive rule: `panels`, `mesh` and `tail_extrapolation`. `product_rule` integrates over
several variables, where nesting the adaptive rule is too slow.
"""
