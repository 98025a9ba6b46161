"""Layout of derivation steps, and the LaTeX, Markdown and plain text output formats."""
