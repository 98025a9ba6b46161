"""Tables and data frames of fits, estimator comparisons and model selections."""
