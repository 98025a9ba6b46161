"""The standard integrals and series to which a substitution reduces an integrand."""
