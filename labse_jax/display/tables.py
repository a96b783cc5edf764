"""Tables for people to read."""

from collections.abc import Mapping, Sequence
from typing import Any

_DECIMALS = {
    "threshold": 3,
    "auc": 3,
    "unknown_percent": 2,
    "characters_per_token": 2,
    "loss": 2,
    "frequency_loss": 2,
} | dict.fromkeys(("r", "other_r", "gain", "low", "high", "mean_cosine", "least_cosine"), 3)


def _cell(column: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.{_DECIMALS.get(column, 1)}f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "-" if value is None else printable(str(value))


def printable(text: str) -> str:
    """Users' text, without the control characters that a terminal would obey."""
    # A file's name need not be UTF-8.
    text = text.encode(errors="backslashreplace").decode()
    return "".join(" " if ord(c) < 32 or 127 <= ord(c) < 160 else c for c in text)


def _cells(rows: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    columns = list(rows[0])
    body = [[_cell(column, row.get(column)) for column in columns] for row in rows]
    return [[column.replace("_", " ") for column in columns], *body]


def plain_table(rows: Sequence[Mapping[str, Any]], literal_header: bool = False) -> str:
    cells = _cells(rows)
    if literal_header:
        cells[0] = list(map(printable, rows[0]))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
        for line in cells
    )


def markdown_table(rows: Sequence[Mapping[str, Any]]) -> str:
    header, *body = [[markdown_text(cell) for cell in line] for line in _cells(rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *body))


def markdown_text(text: str) -> str:
    return "".join(f"\\{c}" if c in "\\`*_[]<>|&!#~" else c for c in printable(text))
