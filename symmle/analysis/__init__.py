"""Random variates, the risks of estimators, and the numerics of model selection."""
