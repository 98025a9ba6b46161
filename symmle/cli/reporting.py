"""The commands' output: diagnostics, JSON, CSV and saved files."""

import io
import json
import math
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import typer

from symmle.files import write_atomically
from symmle.runtime.result import Result

DOCUMENT_SUFFIXES = (".tex", ".md", ".txt", ".pdf")
IMAGE_SUFFIXES = (".png", ".svg", ".pdf")
# A spreadsheet in another locale also starts a cell after a semicolon, a tab or a line break.
_FORMULA_START = re.compile(r"^(?=[\t\r\n])|(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@＝＋－＠])")


def print_diagnostic(message: str) -> None:
    """Print `message` to standard error, with control characters replaced by spaces."""
    typer.echo("symmle: " + "".join(c if c.isprintable() else " " for c in message), err=True)


def check_output_path(
    output_path: Path | None, suffixes: Collection[str], inputs: Iterable[str]
) -> None:
    """Raise if `output_path` is one of `inputs`, lacks one of `suffixes`, or has no directory."""
    if output_path is None:
        return
    if output_path.exists() and any(
        os.path.exists(path) and output_path.samefile(path) for path in inputs
    ):
        raise ValueError(f"{output_path} is an input, so it will not be overwritten")
    if output_path.suffix.lower() not in suffixes:
        raise ValueError(f"cannot save {output_path}: the name must end in {', '.join(suffixes)}")
    if not output_path.parent.is_dir():
        raise ValueError(f"cannot save {output_path}: there is no directory {output_path.parent}")


def save_plot(figure: Any, output_path: Path) -> None:
    image = io.BytesIO()
    figure.savefig(image, format=output_path.suffix[1:].lower(), dpi=150)
    write_atomically(output_path, image.getvalue())


def save_report(report: Any, output_path: Path) -> None:
    if output_path.suffix.lower() == ".csv":
        write_atomically(output_path, format_csv(report.to_frame()))
    else:
        report.save(output_path)


def format_csv(frame: Any) -> str:
    """Return a data frame's columns as CSV in which no text can start a spreadsheet formula."""
    escaped = frame.map(_escape_formula).rename(columns=_escape_formula)
    return str(escaped.to_csv(index=False))


def _escape_formula(cell: Any) -> Any:
    return _FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell


def print_json(value: Any) -> None:
    typer.echo(json.dumps(_convert_to_json(value), indent=2, allow_nan=False))


def build_fit_records(fit: Result) -> Any:
    """Return the fit's fields as a dict, or as a list with one dict for each group."""
    names = "params", "stderr", "loglik", "n", "status", "method", "aic", "bic", "message_length"
    record = {name: value for name in names if (value := getattr(fit, name)) is not None}
    if fit.groups is None:
        return record

    def select_group(value: Any, index: int) -> Any:
        if isinstance(value, dict):
            return {name: select_group(entry, index) for name, entry in value.items()}
        return value[index] if np.ndim(value) else value

    return [{"group": label, **select_group(record, i)} for i, label in enumerate(fit.groups)]


def format_estimates(fit: Result) -> str:
    """Return one sample's estimates, each rounded at the third digit of its standard error."""
    parts = []
    for name, value in fit.params.items():
        if 0 < (error := fit.stderr[name]) < math.inf:
            exponent = math.floor(math.log10(error)) - 2
            digits = max(math.floor(math.log10(abs(value) or error)) - exponent + 1, 1)
            format_spec = f".{-exponent}f" if -9 < exponent <= 0 else f".{min(digits, 17)}g"
            parts.append(f"{name} = {value:{format_spec}} ± {error:#.3g}".rstrip("."))
        else:
            parts.append(f"{name} = {value:.6g}")
    return ", ".join(parts)


def _convert_to_json(value: Any) -> Any:
    """Return `value` in built-in types. NaN and infinity, which JSON lacks, become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _convert_to_json(entry) for name, entry in value.items()}
    if isinstance(value, list):
        return list(map(_convert_to_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
