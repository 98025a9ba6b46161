"""The terms from which several methods build their objectives and estimating equations."""
