"""Arguments of `fit`: validation, containers, alignment, weights and batches."""
