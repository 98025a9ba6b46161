"""Objective functions: terms, parameter transforms and initial values."""
