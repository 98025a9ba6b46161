"""Fits of particular classes of model: regressions, censoring, priors and special functions."""
