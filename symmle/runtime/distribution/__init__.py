"""Numeric functions of one observation's distribution."""
