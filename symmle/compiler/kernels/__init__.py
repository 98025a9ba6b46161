"""Builders of the IR for each kind of kernel."""
