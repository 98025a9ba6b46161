"""Profile, Wald and bootstrap confidence intervals."""
