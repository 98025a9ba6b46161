"""Analyses of a model's structure, which determine its solver plan."""
