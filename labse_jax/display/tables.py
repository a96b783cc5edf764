"""Formats rows of results as plain-text or Markdown tables.

A row maps column names to values. The first row decides the columns and their order.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

# Decimal places by column name. Other columns, which are mostly percentages, get one.
_DECIMALS = {
    "auc": 3,
    "characters_per_token": 2,
    "frequency_loss": 2,
    "gain": 3,
    "high": 3,
    "least_cosine": 3,
    "loss": 2,
    "low": 3,
    "mean_cosine": 3,
    "other_r": 3,
    "r": 3,
    "threshold": 3,
    "unknown_percent": 2,
}
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&!#~]")


def plain_table(rows: Sequence[Mapping[str, Any]], literal_header: bool = False) -> str:
    """Formats rows for a terminal, with the first column aligned left and the others right.

    Args:
        rows: At least one row.
        literal_header: Whether column names keep their underscores, which otherwise become spaces.
    """
    header = [printable(column) for column in rows[0]] if literal_header else _header(rows)
    lines = [header, *_body(rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    padded = []
    for label, *values in lines:
        cells = [label.ljust(widths[0]), *map(str.rjust, values, widths[1:])]
        padded.append("  ".join(cells))
    return "\n".join(padded)


def markdown_table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Formats at least one row as a Markdown table."""
    header = [markdown_text(cell) for cell in _header(rows)]
    body = [[markdown_text(cell) for cell in cells] for cells in _body(rows)]
    lines = [header, ["---"] * len(header), *body]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def printable(text: str) -> str:
    """Makes a user's text safe to print: replaces the control characters that a terminal obeys."""
    # A file name that is not UTF-8 arrives with surrogates, which cannot be printed.
    text = text.encode(errors="backslashreplace").decode()
    return _CONTROL_CHARACTER.sub(" ", text)


def markdown_text(text: str) -> str:
    """Escapes a user's text, so that Markdown shows it literally."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(text))


def _header(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Returns the column names, with spaces for underscores."""
    return [column.replace("_", " ") for column in rows[0]]


def _body(rows: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """Formats each row's value for each column."""
    return [[_format_cell(column, row.get(column)) for column in rows[0]] for row in rows]


def _format_cell(column: str, value: Any) -> str:
    """Formats one value by its type. The column's name decides a float's decimal places."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.{_DECIMALS.get(column, 1)}f}"
    if isinstance(value, int):
        return f"{value:,}"
    return printable(str(value))
