"""The numeric part of each estimation method."""
