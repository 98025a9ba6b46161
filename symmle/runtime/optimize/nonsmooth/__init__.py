"""Minimisation over integer parameters and parameters with breakpoints."""
