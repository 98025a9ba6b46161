"""The command line."""

import gc
import io
import sys
import warnings

from symmle.cli.commands import app
from symmle.cli.reporting import print_diagnostic


def main() -> None:
    """Run the command line, and report an input error as one line with exit status 1.

    Typer handles Ctrl-C and a closed pipe.
    """
    gc.set_threshold(1_000_000)  # Garbage collection otherwise dominates reading a large file.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_diagnostic(f"warning: {message}")
        try:
            app(prog_name="symmle")
        except OSError as error:
            print_diagnostic(
                f"error: {f'{error.filename}: {error.strerror}' if error.filename else error}"
            )
        except (ValueError, ModuleNotFoundError, MemoryError) as error:
            print_diagnostic(f"error: {error}")
    sys.exit(1)
