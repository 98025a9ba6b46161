"""The summary of a fit, as text and as HTML."""

from html import escape

from symmle.declaration.declaration import Declaration
from symmle.render.reports.fit_tables import (
    Rows,
    build_estimate_table,
    iterate_fit_notes,
    iterate_fit_properties,
)
from symmle.runtime.result import Result
from symmle.theory.methods import METHODS


class Summary(str):
    """A string that is displayed without quotes at a prompt, and as `html` in a notebook."""

    html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def summarize_fit(fit: Result, declaration: Declaration) -> Summary:
    """Return the title, estimates, properties and notes of `fit`, whose model is `declaration`."""
    method = METHODS[fit.method].title if fit.method in METHODS else "Your own estimator"
    title = f"{declaration.name}: {method[0].lower()}{method[1:]}" if declaration.name else method
    properties = list(iterate_fit_properties(fit, declaration))
    estimates, notes = build_estimate_table(fit), list(iterate_fit_notes(fit))
    text_blocks = [
        _sanitize_text(title),
        _format_text_table(estimates, is_right_aligned=True),
        _format_text_table(properties),
        "\n".join(notes),
    ]
    html_blocks = [
        f"<p><b>{_escape_html(title)}</b></p>",
        _format_html_table(estimates[:1], estimates[1:]),
        _format_html_table([], properties),
        *(f"<p>{_escape_html(note)}</p>" for note in notes),
    ]
    summary = Summary("\n\n".join(filter(None, text_blocks)))
    summary.html = f"<div>{''.join(html_blocks)}</div>"
    return summary


def _sanitize_text(text: str) -> str:
    """Replace the control characters that a terminal would interpret."""
    return "".join(character if character.isprintable() else " " for character in text)


def _format_text_table(rows: Rows, is_right_aligned: bool = False) -> str:
    """Return `rows` in aligned columns. The first column is always left-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if is_right_aligned and index else cell.ljust(width)
            for index, (cell, width) in enumerate(
                zip(map(_sanitize_text, row), widths, strict=True)
            )
        ).rstrip()
        for row in rows
    )


def _escape_html(text: str) -> str:
    # A notebook typesets the text between two dollar signs in one element as a formula.
    return escape(text).replace("$", "<span>$</span>")


def _format_html_table(header: Rows, body: Rows) -> str:
    html_rows = [
        "".join(f"<{tag}>{_escape_html(cell)}</{tag}>" for cell in row)
        for tag, rows in (("th", header), ("td", body))
        for row in rows
    ]
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in html_rows) + "</table>"
