"""Definite integrals and sums in closed form. The entry points are in `integration`."""
