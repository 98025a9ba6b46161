"""The total mass of a density or a prior, in closed form or by quadrature."""
