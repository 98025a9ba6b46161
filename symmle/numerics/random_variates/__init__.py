"""Quantiles and random variates of an arbitrary density."""
