"""The methods that integrate over the posterior: MEKLD and MMLD."""
