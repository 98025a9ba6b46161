"""Builders of the generated documents and images, which `python -m derivations` writes."""
