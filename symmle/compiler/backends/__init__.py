"""Code generation from the kernel IR: one Python printer, and a backend for each number type."""
