"""Compilation of LaTeX source to PDF with an installed TeX engine."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

_ENGINES = ("pdflatex", "lualatex", "xelatex")
_TIMEOUT_SECONDS = 300


def compile_pdf(source: str, figure_directory: Path) -> bytes:
    """Return the PDF of the LaTeX `source`, whose figure paths are relative to `figure_directory`.

    Raise `FileNotFoundError` if no TeX engine is installed, and `OSError` if the engine fails.
    """
    engine = next(filter(None, map(shutil.which, _ENGINES)), None)
    if engine is None:
        raise FileNotFoundError(
            f"a PDF needs a TeX engine, and none of {', '.join(_ENGINES)} is on the path; "
            "install TeX Live, or save as .tex, .md or .txt"
        )
    with tempfile.TemporaryDirectory() as output_directory:
        path = Path(output_directory, "derivation.tex")
        path.write_text(source, encoding="utf-8")
        flags = ["-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error"]
        # TeX parses its file argument as markup, in which ~, % and spaces are special. So it gets
        # the bare name, which it looks up in the output directory first.
        command = [engine, *flags, f"-output-directory={output_directory}", path.name]
        # A longtable needs a second run, which uses the column widths measured in the first.
        for _ in range(2 if r"\begin{longtable}" in source else 1):
            _run_engine(command, figure_directory if figure_directory.is_dir() else path.parent)
        return path.with_suffix(".pdf").read_bytes()


def _run_engine(command: list[str], working_directory: Path) -> None:
    try:
        process = subprocess.run(
            command,
            cwd=working_directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(
            f"{command[0]} did not finish within {_TIMEOUT_SECONDS} s; save as .tex and compile"
            " that, or save as .md or .txt"
        ) from None
    if process.returncode:
        error_line = re.search(r"^!.*", process.stdout, re.MULTILINE)
        raise OSError(f"{command[0]} failed: {error_line[0] if error_line else process.stderr}")
