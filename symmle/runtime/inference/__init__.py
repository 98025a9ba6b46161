"""Confidence intervals and covariance estimates."""
