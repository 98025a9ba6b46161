"""Non-smooth, constrained, multimodal and divergent maximum-likelihood problems."""
