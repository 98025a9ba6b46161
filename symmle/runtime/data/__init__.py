"""Validation, batching and block reduction of the data arguments."""
