"""The derivation steps that several methods share."""
