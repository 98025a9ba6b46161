"""Diagnostic plots of a fit. They require Matplotlib."""
