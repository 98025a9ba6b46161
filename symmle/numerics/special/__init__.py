"""Special functions that SciPy lacks, or evaluates with overflow or cancellation."""
